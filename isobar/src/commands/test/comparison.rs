//! How what a job has written differs from what a test expects.
//!
//! A sink's expected rows are its final table, in any order. If they say which change each is, they are its changes, in order.

use std::collections::BTreeMap;

use isobar_dataflow::RowKind;
use isobar_types::Value;

use super::case::Expectation;
use super::rows::{self, CHANGE, Row, WrittenRow};
use super::tables::Sink;
use crate::failure::Failure;

/// What a test's job has done.
pub struct Outcome {
    pub sinks: BTreeMap<String, Sink>,
    pub late_rows: u64,
    pub bad_rows: u64,
}

impl Outcome {
    /// Some indented lines for each, and none if it is as expected.
    pub fn differences(&self, expected: &Option<Expectation>) -> Result<String, Failure> {
        let Some(expected) = expected else {
            return Err(Failure::refused("it has no `expect:`; add that, or have --write add it"));
        };
        if let Some(unknown) = expected.sinks.keys().find(|name| !self.sinks.contains_key(*name)) {
            let names = Vec::from_iter(self.sinks.keys().map(String::as_str)).join(", ");
            return Err(Failure::Refused(format!(
                "expect has rows for `{unknown}`, and the script writes only {names}"
            )));
        }
        let mut text = String::new();
        for (name, sink) in &self.sinks {
            let written = expected.sinks.get(name).map_or(&[][..], Vec::as_slice);
            let rows = rows::read(&sink.columns, written)
                .map_err(|why| Failure::Refused(format!("expect for `{name}`, {why}")))?;
            let lines =
                if is_changelog(written) { compare_changes(sink, &rows) } else { compare_tables(sink, rows) };
            if !lines.is_empty() {
                text += &format!("  {name}:\n{lines}");
            }
        }
        for (key, count, wanted) in [
            ("_late_rows", self.late_rows, expected.late_rows),
            ("_bad_rows", self.bad_rows, expected.bad_rows),
        ] {
            if count != wanted {
                text += &format!("  {key}: expected {wanted}, got {count}\n");
            }
        }
        Ok(text)
    }

    /// The lines under `expect:` that it meets. A sink keeps the form that it has in the `old` expectation.
    pub fn as_expectation(&self, old: &Option<Expectation>) -> String {
        let mut text = String::new();
        for (name, sink) in &self.sinks {
            let shows_changes =
                old.as_ref().and_then(|old| old.sinks.get(name)).is_some_and(|rows| is_changelog(rows));
            let rows = if shows_changes { sink.changes.clone() } else { final_table(sink) };
            text += &format!("  {}:{}\n", rows::write_name(name), if rows.is_empty() { " []" } else { "" });
            text.extend(
                rows.iter().map(|row| format!("    - {}\n", rows::write(&sink.columns, row, shows_changes))),
            );
        }
        let counts = [("_late_rows", self.late_rows), ("_bad_rows", self.bad_rows)];
        text.extend(
            counts.iter().filter(|(_, count)| *count > 0).map(|(key, count)| format!("  {key}: {count}\n")),
        );
        text
    }
}

fn is_changelog(rows: &[WrittenRow]) -> bool {
    rows.iter().any(|row| row.contains_key(CHANGE))
}

/// Sorted.
fn final_table(sink: &Sink) -> Vec<Row> {
    let mut by_key = BTreeMap::<Vec<&Value>, Vec<&Row>>::new();
    for row in &sink.changes {
        let key = sink
            .key
            .as_ref()
            .map_or(row.values.iter().collect(), |key| key.iter().map(|at| &row.values[*at]).collect());
        let copies = by_key.entry(key).or_default();
        if row.kind.weight() < 0 || sink.key.is_some() {
            copies.pop();
        }
        copies.extend((row.kind.weight() > 0).then_some(row));
    }
    by_key.into_values().flatten().map(|row| Row { kind: RowKind::Insert, ..row.clone() }).collect()
}

fn compare_tables(sink: &Sink, expected: Vec<Row>) -> String {
    let mut surplus = BTreeMap::<_, isize>::new();
    for (rows, weight) in [(expected, -1), (final_table(sink), 1)] {
        for row in rows {
            *surplus.entry(row.values).or_default() += weight;
        }
    }
    let lines = |(values, count): (Vec<Value<'static>>, isize)| {
        let row = rows::write(&sink.columns, &Row { kind: RowKind::Insert, values }, false);
        format!("    {} {row}\n", if count < 0 { "missing   " } else { "unexpected" })
            .repeat(count.unsigned_abs())
    };
    surplus.into_iter().map(lines).collect()
}

/// Shows the first that differs, since all later ones then may.
fn compare_changes(sink: &Sink, expected: &[Row]) -> String {
    let found = &sink.changes;
    let Some(at) = (0..found.len().max(expected.len())).find(|at| found.get(*at) != expected.get(*at)) else {
        return String::new();
    };
    let [expected, found] = [expected, found]
        .map(|rows| rows.get(at).map_or("no more".into(), |row| rows::write(&sink.columns, row, true)));
    format!("    change {}\n    expected {expected}\n    got      {found}\n", at + 1)
}
