//! What the unit tests share: fake connectors, a few tables, and assertions over tables of cases.

use isobar_dataflow::Splitting;
use isobar_dataflow::{
    Changes, ColumnFilter, Connectors, Identity, LookupPlan, Operator, OptionError, ResultSpec, SinkPlan,
    SourcePlan, TableSpec, Topology,
};

use crate::plan::{Operation, Plan};
use crate::{PlanOptions, Script, SqlError, bind};

/// Line 1 of every script, so that a case is on line 2.
const TABLES: &str = "\
    CREATE TABLE t (id INT, name STRING, ts TIMESTAMP(3), pt AS PROCTIME(), WATERMARK FOR ts AS ts);\
    CREATE TABLE u (id INT, price DECIMAL(5, 2), ts TIMESTAMP(3), WATERMARK FOR ts AS ts);\
    CREATE TABLE nested (tags ARRAY<STRING>, place ROW<city STRING, zip INT>) WITH ('is' = 'bounded');\
    CREATE TABLE rates (id INT PRIMARY KEY NOT ENFORCED, rate DOUBLE, ts TIMESTAMP(3), \
        WATERMARK FOR ts AS ts) WITH ('is' = 'upserts');\
    CREATE TABLE names (id INT PRIMARY KEY NOT ENFORCED, name STRING) WITH ('is' = 'indexed');\
    CREATE TABLE sampled (id INT) WITH ('scan.sample.min-rate' = '0.1');\
    CREATE TABLE log (id BIGINT, name STRING) WITH ('is' = 'append-only');";

/// Its tables have one option, `is`: `bounded`, `upserts`, `indexed` or `append-only`.
pub struct FakeConnectors;

fn is(table: &TableSpec, kind: &str) -> bool {
    table.options.get("is").is_some_and(|value| value == kind)
}

fn check_options(table: &TableSpec) -> Result<(), OptionError> {
    match table.options.keys().find(|key| *key != "is" && *key != TableSpec::SCAN_PARALLELISM) {
        Some(key) => Err(OptionError { option: key.clone(), message: format!("no option '{key}'") }),
        None => Ok(()),
    }
}

impl Connectors for FakeConnectors {
    fn source(&self, table: &TableSpec, wanted: &[usize]) -> Result<SourcePlan, OptionError> {
        check_options(table)?;
        Ok(SourcePlan {
            operator: Operator::new("source", &wanted),
            description: ColumnFilter::describe(&table.filters)
                .map_or("read".into(), |names| format!("read by {names}")),
            identity: Identity::from("source".to_owned()),
            bounded: is(table, "bounded"),
            backlogged: is(table, "bounded"),
            exclusive: None,
            splitting: Splitting::Ordered,
        })
    }

    fn sink(&self, table: &TableSpec) -> Result<SinkPlan, OptionError> {
        check_options(table)?;
        Ok(SinkPlan {
            identity: Some("sink".into()),
            append_only: is(table, "append-only"),
            upserts: is(table, "upserts"),
            ..SinkPlan::stateless(Operator::new("sink", &()), "write")
        })
    }

    fn changes(&self, table: &TableSpec) -> Changes {
        if is(table, "upserts") { Changes::Upserts } else { Changes::Appends }
    }

    fn looks_up(&self, table: &TableSpec) -> bool {
        is(table, "indexed")
    }

    fn lookup(&self, _table: &TableSpec, keys: &[(usize, usize)]) -> Result<LookupPlan, OptionError> {
        Ok(LookupPlan {
            operator: Operator::new("lookup", &keys),
            description: "ask".into(),
            subject: "a table".into(),
            max_executors: 4,
        })
    }

    fn results(&self, _result: &ResultSpec) -> SinkPlan {
        SinkPlan {
            identity: Some("results".into()),
            ..SinkPlan::stateless(Operator::new("print", &()), "print")
        }
    }
}

/// The statements, after those that declare the shared tables.
pub fn script(statements: &str) -> Script {
    Script::parse(&format!("{TABLES}\n{statements}"))
}

/// The job that the statements come to, with the default settings.
pub fn topology(statements: &str) -> Result<Topology, SqlError> {
    Ok(script(statements).plan(&PlanOptions::default(), &FakeConnectors)?.topology)
}

/// Checks what `observe` makes of each case's statements, and reports every case that differs.
#[track_caller]
pub fn assert_cases(cases: &[(&str, &str)], observe: impl Fn(&str) -> Result<String, SqlError>) {
    let mut failures = String::new();
    for (statements, expected) in cases {
        let actual = observe(statements).unwrap_or_else(|error| error.to_string());
        if actual != *expected {
            failures += &format!("\n{statements}\n  expected: {expected}\n  actual:   {actual}");
        }
    }
    assert!(failures.is_empty(), "{failures}");
}

/// Each case must be refused at its `^`, with a message that has the expected words.
#[track_caller]
pub fn assert_refused(cases: &[(&str, &str)]) {
    let mut failures = String::new();
    for (marked, words) in cases {
        let column = marked.chars().position(|character| character == '^').unwrap() + 1;
        let place = format!("line 2, column {column}: ");
        let actual =
            topology(&marked.replace('^', "")).err().map_or("no error".into(), |error| error.to_string());
        if !actual.starts_with(&place) || !actual.contains(words) {
            failures += &format!("\n{marked}\n  expected: {place}… {words}\n  actual:   {actual}");
        }
    }
    assert!(failures.is_empty(), "{failures}");
}

/// Checks the names and types of the columns of each case's first query.
#[track_caller]
pub fn assert_columns(cases: &[(&str, &str)]) {
    assert_cases(cases, |statements| {
        describe_plan(statements, |plan| {
            Vec::from_iter(plan.columns.iter().map(|column| format!("{} {}", column.name, column.kind)))
                .join(", ")
        })
    });
}

/// Checks the operators of each case's first query, leaving out projections.
#[track_caller]
pub fn assert_plans(cases: &[(&str, &str)]) {
    assert_cases(cases, |statements| describe_plan(statements, outline));
}

/// Checks the names of the components of each case's job.
#[track_caller]
pub fn assert_components(cases: &[(&str, &str)]) {
    assert_cases(cases, |statements| {
        Ok(Vec::from_iter(topology(statements)?.components.into_iter().map(|component| component.name))
            .join(" "))
    });
}

fn describe_plan(statements: &str, describe: impl Fn(&Plan) -> String) -> Result<String, SqlError> {
    topology(statements)?;
    let bound = bind::script(&script(statements), &PlanOptions::default(), &FakeConnectors);
    Ok(describe(&bound.queries[0].plan))
}

fn outline(plan: &Plan) -> String {
    let inputs = Vec::from_iter(plan.inputs.iter().map(|input| outline(input))).join(", ");
    let operator = match &plan.operation {
        Operation::Project(_) => return inputs,
        Operation::Scan(table) => return table.name.clone(),
        Operation::Join(join) => &format!("{:?}Join", join.kind),
        Operation::Aggregate { window: None, .. } => "Aggregate",
        Operation::Aggregate { .. } => "WindowAggregate",
        Operation::Values(_) => "Values",
        Operation::Filter(_) => "Filter",
        Operation::Union => "Union",
        Operation::Window { .. } => "Window",
        Operation::Clock(_) => "Clock",
        Operation::LocalTime(_) => "LocalTime",
        Operation::Rank(_) => "Rank",
        Operation::Over(_) => "Over",
        Operation::Recognize { .. } => "Recognize",
        Operation::Unnest(_) => "Unnest",
        Operation::Lookup(_) => "Lookup",
        Operation::Rejects(_) => "Rejects",
        Operation::Sample(_) => "Sample",
    };
    format!("{operator}({inputs})")
}
