//! `isobar explain --for flink`: a script as Flink takes it, and what in it only isobar has.

use isobar_sql::{Piece, pieces};

use crate::planning::settings::Settings;

const PARALLELISM: &str = "parallelism.default";
/// The settings that isobar shares with Flink start with one of these.
const SHARED_SETTINGS: [&str; 2] = ["table.", "execution."];
const OWN_FUNCTIONS: [&str; 3] = ["ERROR_BOUND", "SAMPLE_RATE", "COUNT_CHAR"];
const OWN_CONNECTORS: [&str; 1] = ["stdin"];
/// Each may have a format's name before it, and that `key.` or `value.`.
const OWN_OPTIONS: [&str; 18] = [
    "avro.schema",
    "csv.decimal-separator",
    "csv.defuse-formulas",
    "csv.header",
    "csv.skip-empty-rows",
    "csv.skip-lines",
    "date-pattern",
    "encoding",
    "first-event.time",
    "lookup.max-connections",
    "protobuf.schema",
    "protobuf.schema-file",
    "scan.sample.initial-rate",
    "scan.sample.max-rate",
    "scan.sample.min-rate",
    "scan.sample.seed",
    "sink.compression",
    "timestamp-pattern",
];

pub struct Export {
    pub script: String,
    /// What only isobar has, each with its line.
    pub own: Vec<String>,
}

/// isobar's settings are left out. Anything else of its own stays, since leaving it out would change the result.
pub fn for_flink(text: &str, overrides: &[(String, String)], parallelism: usize) -> Export {
    // The last statement needs no semicolon here, but does in Flink's client.
    let text = format!("{text}\n;");
    let mut script =
        format!("SET '{PARALLELISM}' = '{parallelism}';\nSET 'jobmanager.scheduler' = 'adaptive';\n");
    for (key, value) in overrides.iter().filter(|(key, _)| is_shared(key)) {
        script += &format!("SET {} = {};\n", literal(key), literal(value));
    }
    let mut own = Vec::new();
    let mut line = 1;
    let mut previous_start = 0;
    for piece in pieces(&text).0 {
        let start = piece.text.as_ptr().addr() - text.as_ptr().addr();
        line += text[previous_start..start].matches('\n').count();
        previous_start = start;
        match setting(&piece) {
            Some(key) if key == PARALLELISM || overrides.iter().any(|(given, _)| given == key) => continue,
            Some(key) if Settings::knows(key) && !is_shared(key) => {
                own.push(format!("line {line}: the setting '{key}', which is left out"));
                continue;
            }
            _ => {}
        }
        let found = (0..piece.words.len()).filter_map(|at| own_at(&piece.words[at..]));
        own.extend(found.map(|what| format!("line {line}: {what}")));
        script += &format!("\n{}\n", piece.text);
    }
    Export { script, own }
}

fn setting<'a>(piece: &'a Piece) -> Option<&'a str> {
    piece.words.get(1).filter(|_| piece.starts_with(&["SET"])).map(|key| key.trim_matches('\''))
}

/// The function, connector, secret or option that these words start with, if only isobar has it.
fn own_at(words: &[String]) -> Option<String> {
    let [first, second, third, ..] = words else { return None };
    let key = first.trim_matches('\'');
    let value = third.trim_matches('\'');
    match second.as_str() {
        "(" if OWN_FUNCTIONS.contains(&first.to_uppercase().as_str()) => {
            Some(format!("the function {first}"))
        }
        "=" if first == "'connector'" && OWN_CONNECTORS.contains(&value) => {
            Some(format!("the connector {third}"))
        }
        "=" if value.contains("${ISOBAR_SECRET_") => Some(format!("the secret in {first}")),
        "=" if first.starts_with('\'') && is_own_option(key) => Some(format!("the option {first}")),
        _ => None,
    }
}

fn is_own_option(key: &str) -> bool {
    // Flink's own takes the pattern of a partition's time.
    !key.starts_with("partition.")
        && OWN_OPTIONS
            .iter()
            .any(|own| key.strip_suffix(own).is_some_and(|prefix| prefix.is_empty() || prefix.ends_with('.')))
}

fn is_shared(key: &str) -> bool {
    SHARED_SETTINGS.iter().any(|prefix| key.starts_with(prefix))
}

fn literal(text: &str) -> String {
    format!("'{}'", text.replace('\'', "''"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn what_only_isobar_has_is_named_with_its_statement() {
        let Export { script, own } = for_flink(
            "SET 'slo.latency' = '1 s'; SET 'parallelism.default' = '9';\nSET 'table.exec.state.ttl' = '1 h';
             CREATE TABLE t (n INT) WITH ('connector' = 'stdin', 'csv.header' = 'true');
             SELECT error_bound(COUNT(*)) FROM t -- the end",
            &[],
            2,
        );
        let expected = [
            "line 1: the setting 'slo.latency', which is left out",
            "line 3: the connector 'stdin'",
            "line 3: the option 'csv.header'",
            "line 4: the function error_bound",
        ];
        assert_eq!(own, expected);
        assert!(
            script.starts_with("SET 'parallelism.default' = '2';") && script.ends_with("-- the end\n;\n")
        );
        assert!(
            script.contains("'table.exec.state.ttl'") && !script.contains("slo.") && !script.contains("'9'")
        );
    }

    #[test]
    fn settings_that_were_given_take_the_place_of_the_scripts() {
        let given = [("table.exec.state.ttl".into(), "2 h".into()), ("slo.latency".into(), "1 s".into())];
        let Export { script, .. } = for_flink("SET 'table.exec.state.ttl' = '1 h'; SELECT 1", &given, 1);
        assert!(script.contains("SET 'table.exec.state.ttl' = '2 h';"), "{script}");
        assert!(!script.contains("1 h") && !script.contains("slo."), "{script}");
    }

    #[test]
    fn an_option_is_known_under_any_format() {
        let keys = ["csv.date-pattern", "value.debezium-json.encoding", "key.csv.header", "csv.null-literal"];
        assert_eq!(keys.map(is_own_option), [true, true, true, false]);
    }
}
