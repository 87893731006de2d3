//! Everything that the connectors and the lowering refuse in a script, and not only the first.

use std::rc::Rc;

use isobar_dataflow::{Connectors, OptionError, TableSpec};

use super::lower;
use crate::bind::BoundScript;
use crate::optimize::Sharing;
use crate::plan::{Lookup, Operation, Table};
use crate::{PlanOptions, SqlError};

/// In no order, and perhaps with repeats.
pub fn faults(bound: &BoundScript, options: &PlanOptions, connectors: &dyn Connectors) -> Vec<SqlError> {
    let as_source = |table: &Table| {
        option_faults(table, |spec| connectors.source(spec, &Vec::from_iter(0..spec.columns.len())).map(drop))
    };
    let as_sink = |table: &Table| option_faults(table, |spec| connectors.sink(spec).map(drop));
    let mut faults = Vec::new();
    let mut used = Vec::new();
    for query in &bound.queries {
        let before = faults.len();
        for part in query.plan.parts() {
            if let Operation::Scan(table) | Operation::Lookup(Lookup { table, .. }) = &part.operation {
                faults.extend(as_source(table));
                used.push(table.at);
            }
        }
        if let Some(table) = &query.into {
            faults.extend(as_sink(table));
            used.push(table.at);
        }
        let needs_others = query.plan.parts().any(|part| matches!(part.operation, Operation::Rejects(_)));
        if faults.len() == before && bound.faults.is_empty() && !needs_others {
            faults.extend(lower(std::slice::from_ref(query), &Sharing::default(), options, connectors).err());
        }
    }
    if faults.is_empty() && bound.faults.is_empty() {
        faults.extend(lower(&bound.queries, &Sharing::default(), options, connectors).err());
    }
    // Nothing tells whether an unused table would be read or written, so the better of the two counts.
    let unused = bound.tables.iter().map(Rc::as_ref).filter(|table| !used.contains(&table.at));
    faults.extend(unused.flat_map(|table| {
        let connector = table.option("connector").map(|option| option.at);
        let severity =
            |faults: &Vec<SqlError>| (faults.iter().any(|fault| Some(fault.at) == connector), faults.len());
        std::cmp::min_by_key(as_source(table), as_sink(&table.written()), severity)
    }));
    faults
}

/// Leaves out each option that is refused, and asks again.
fn option_faults(table: &Table, ask: impl Fn(&TableSpec) -> Result<(), OptionError>) -> Vec<SqlError> {
    let mut spec = table.spec();
    let mut faults = Vec::new();

    while let Err(error) = ask(&spec) {
        let was_there = spec.options.remove(&error.option).is_some();
        let was_left_out = !was_there && table.options.iter().any(|option| option.key == error.option);
        if !was_left_out {
            faults.push(table.locate(error));
        }
        if !was_there {
            break;
        }
    }
    faults
}

#[cfg(test)]
mod tests {
    use crate::PlanOptions;
    use crate::testing::{FakeConnectors, assert_cases, script};

    #[test]
    fn every_fault_is_found_and_none_that_only_follows_from_another() {
        let cases = [
            ("SELECT id FROM t", ""),
            ("SELECT ONE(id), TWO(id) FROM t; USE other", "2:8 2:17 2:33"),
            ("CREATE VIEW v AS SELECT nope FROM t; SELECT * FROM v", "2:25"),
            ("CREATE TABLE a (n INT) WITH ('x' = '1', 'y' = '2')", "2:30 2:41"),
        ];
        assert_cases(&cases, |statements| {
            let faults = script(statements).faults(&PlanOptions::default(), &FakeConnectors);
            Ok(Vec::from_iter(faults.iter().map(|fault| format!("{}:{}", fault.at.line, fault.at.column)))
                .join(" "))
        });
    }
}
