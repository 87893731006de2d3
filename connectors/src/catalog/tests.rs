//! What holds for every connector and format. Planning touches nothing outside.

use std::collections::BTreeSet;

use isobar_types::{Field, Type};

use super::*;
use crate::format::testing::{refusal, table};
use crate::{DefaultValue, OptionSpec};

const FILES: [(&str, &str); 3] = [("connector", "filesystem"), ("path", "rows"), ("format", "csv")];
const KAFKA: [(&str, &str); 5] = [
    ("connector", "kafka"),
    ("topic", "rows"),
    ("format", "json"),
    ("properties.bootstrap.servers", "broker"),
    ("properties.group.id", "group"),
];
const POSTGRES: [(&str, &str); 3] =
    [("connector", "jdbc"), ("url", "jdbc:postgresql://database/shop"), ("table-name", "rows")];

fn table_with(options: &[(&str, &str)]) -> TableSpec {
    table(&[Field::new("id", Type::Int)], options)
}

fn source(options: &[(&str, &str)]) -> Planned<SourcePlan> {
    Catalog::default().source(&table_with(options), &[0])
}

fn sink(options: &[(&str, &str)]) -> Planned<SinkPlan> {
    Catalog::default().sink(&table_with(options))
}

/// The options of each connector and each format, by its name.
fn declared() -> Vec<(&'static str, Vec<OptionSpec>)> {
    let of_connectors = connectors().into_iter().map(|connector| (connector.name(), connector.options()));
    let of_formats = format::FORMATS.iter().map(|format| (format.name(), format::options_of(*format)));
    of_connectors.chain(of_formats).collect()
}

/// Listing an option checks its default, in [`TableOption::spec`](crate::TableOption::spec).
#[test]
fn every_option_has_a_default_of_its_type_a_meaning_and_keys_of_its_own() {
    for (name, specs) in declared() {
        let mut keys = BTreeSet::new();
        for spec in specs {
            assert!(!spec.has_effect || !spec.meaning.is_empty(), "{name}: {}", spec.key);
            for key in std::iter::once(spec.key).chain(spec.older_key) {
                assert!(keys.insert(key.clone()), "{name}: {key}");
            }
        }
    }
}

#[test]
fn giving_a_default_or_an_ignored_option_changes_no_plan() {
    for base in [&FILES[..], &KAFKA, &POSTGRES, &[("connector", "datagen")]] {
        let plain = source(base).unwrap().operator.parameters;
        let is_used = |name: &str| base.iter().any(|(_, value)| *value == name);
        for spec in declared().into_iter().filter(|(name, _)| is_used(name)).flat_map(|(_, specs)| specs) {
            let value = match spec.default {
                DefaultValue::Text(text) => text,
                _ if !spec.has_effect => "1",
                _ => continue,
            };
            // These are for columns of other types.
            if spec.key.ends_with("var-len") || spec.key.ends_with("max-past") {
                continue;
            }
            let key = spec.named("id").key;
            let planned = source(&[base, &[(&key, value)]].concat())
                .unwrap_or_else(|error| panic!("{}", error.message));
            assert_eq!(planned.operator.parameters, plain, "{key}");
        }
    }
}

#[test]
fn older_keys_give_the_same_plan() {
    let older = source(&[("connector", "filesystem"), ("connector.path", "rows"), ("format.type", "csv")]);
    assert_eq!(older.unwrap().operator.parameters, source(&FILES).unwrap().operator.parameters);
    assert!(sink(&[("connector.type", "blackhole")]).is_ok());
    let exact = sink(&[&KAFKA[..], &[("sink.semantic", "exactly-once")]].concat()).unwrap();
    assert!(exact.description.ends_with("exactly once"));
}

#[test]
fn a_connector_that_cannot_do_it_is_refused_with_those_that_can() {
    assert_eq!(refusal(source(&[])), "the table needs the option 'connector'; add it to WITH (…)");
    assert!(
        refusal(source(&[("connector", "print")]))
            .starts_with("it is not supported to read from the connector 'print'")
    );
    let lookup = refusal(Catalog::default().lookup(&table_with(&FILES), &[(0, 0)]));
    assert_eq!(lookup, "it is not supported to look up the connector 'filesystem'; use one of 'jdbc'");
    assert!(Catalog::default().looks_up(&table_with(&POSTGRES)));
}

#[test]
fn an_option_of_another_format_or_connector_is_refused() {
    for key in ["json.ignore-parse-errors", "topic"] {
        let error = source(&[&FILES[..], &[(key, "true")]].concat()).err().unwrap();
        assert_eq!(error.option, key);
    }
    let far_off = refusal(source(&[&KAFKA[..], &[("colour", "red")]].concat()));
    assert!(far_off.ends_with("and docs/reference/options.md has them all"), "{far_off}");
}

#[test]
fn every_option_that_holds_a_credential_is_a_secret() {
    let secrets = secret_options();
    for key in
        ["password", "sasl.jaas.config", "ssl.keystore.key", "basic-auth.user-info", "bearer-auth.token"]
    {
        assert!(secrets.iter().any(|secret| secret == key), "{key}");
    }
    for spec in declared().into_iter().flat_map(|(_, specs)| specs) {
        assert!(spec.is_secret || !spec.key.contains("password"), "{}", spec.key);
    }
}

#[test]
fn a_name_that_is_taken_cannot_be_added() {
    let error = add_connector(blackhole::Blackhole).unwrap_err();
    assert_eq!(
        error.to_string(),
        "there is a connector called 'blackhole' already; give this one another name"
    );
}

#[test]
fn a_postgres_table_with_a_sinks_guarantee_can_be_read() {
    let table = table_with(&[&POSTGRES[..], &[("sink.delivery-guarantee", "at-least-once")]].concat());
    assert!(Catalog::default().source(&table, &[0]).is_ok());
    assert!(Catalog::default().lookup(&table, &[(0, 0)]).is_ok());
}
