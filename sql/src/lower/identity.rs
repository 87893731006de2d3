//! What a bolt's state means, as a hash that a changed script keeps for as long as that state stays right.
//!
//! The hash follows each column back to its table, so aliases, other queries and unused columns do not
//! count. Nor does a filter on rows that are never retracted: it decides only which rows come next.
//!
//! Each stored column has a hash of its own. Version 1 had one for the whole, which missed some time zones
//! and the types inside an expression. It is worked out too, to know that version's state by.
//!
//! Checkpoints find their state by these hashes, so all that goes into [`digest`] is a stored format: the
//! order and nesting of each tuple, the text constants, and the serialized names of what is in them.

use std::collections::{BTreeMap, BTreeSet};

use isobar_dataflow::{ComponentId, Identity, Topology};
use isobar_relational::{Aggregate, Analytic, Expr};
use isobar_types::{SortKey, Type};
use serde::Serialize;
use xxhash_rust::xxh3::xxh3_64;

use crate::plan::{Column, Join, Lookup, Operation, Plan, Unnesting, Windows};

/// Hashes that stand for where a plan's rows come from, and for each of its columns.
pub struct Lineage {
    pub rows: String,
    pub columns: Vec<String>,
}

/// The format of checkpoints whose hashes are wanted.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Version {
    One,
    Two,
}

/// The identity of state that holds these columns of the plan's rows.
pub fn of_columns(plan: &Plan, columns: impl IntoIterator<Item = usize>) -> Identity {
    let columns = Vec::from_iter(columns);
    let origin = Lineage::of(plan, Version::Two);
    Identity::State {
        parts: columns.iter().map(|at| origin.columns[*at].clone()).collect(),
        subject: origin.rows,
        version_1: Lineage::of(plan, Version::One).identity(columns),
    }
}

/// The same for state that is about more than the rows, by a subject and a name in version 1 that `describe`
/// gives.
pub fn described(parts: Vec<String>, describe: impl Fn(Version) -> String) -> Identity {
    Identity::State { subject: describe(Version::Two), parts, version_1: describe(Version::One) }
}

/// Sixteen hex digits that stand for the value's JSON.
pub fn digest(parts: impl Serialize) -> String {
    format!("{:016x}", xxh3_64(&serde_json::to_vec(&parts).expect("invariant: a plan is plain data")))
}

impl Lineage {
    /// Follows the plan down to its tables.
    pub fn of(plan: &Plan, version: Version) -> Self {
        let mut inputs: Vec<_> = plan.inputs.iter().map(|input| Self::of(input, version)).collect();
        let numbered = |stem: &str, count: usize| (0..count).map(|at| digest((stem, at))).collect::<Vec<_>>();
        match &plan.operation {
            Operation::Scan(table) => {
                let columns = table.stored.iter().map(|field| digest((&table.name, field))).collect();
                let stored = Self { rows: digest(&table.name), columns };
                Self {
                    columns: table
                        .columns
                        .iter()
                        .map(|declared| stored.expr(&declared.expr, version))
                        .collect(),
                    ..stored
                }
            }
            Operation::Values(rows) => {
                Self { columns: numbered(&digest(rows), plan.columns.len()), rows: digest(rows) }
            }
            Operation::Project(exprs) => {
                let input = inputs.remove(0);
                Self { columns: exprs.iter().map(|expr| input.expr(expr, version)).collect(), ..input }
            }
            Operation::Filter(condition) if plan.updating => Self {
                rows: digest((&inputs[0].rows, inputs[0].expr(condition, version))),
                ..inputs.remove(0)
            },
            Operation::Filter(_) => inputs.remove(0),
            Operation::Union => {
                let column = |at: usize| digest(Vec::from_iter(inputs.iter().map(|side| &side.columns[at])));
                let rows = digest(Vec::from_iter(inputs.iter().map(|side| &side.rows)));
                Self { rows, columns: (0..plan.columns.len()).map(column).collect() }
            }
            Operation::Window { time, windows } => {
                let mut input = inputs.remove(0);
                input.rows = digest((&input.rows, input.windows(*time, windows)));
                input.columns.extend(numbered(&input.rows, Column::WINDOW_COLUMNS));
                input
            }
            Operation::Aggregate { keys, aggregates, window } => {
                let input = &inputs[0];
                let retracting = plan.inputs[0].updating;
                let windows = window.as_ref().map(|window| input.windows(window.time, &window.windows));
                let rows = digest((&input.rows, &input.columns[..*keys], windows, retracting));
                let result = |Aggregate { function, argument, filter, distinct, result }: &Aggregate| {
                    let read =
                        [argument.as_ref().map(|(at, _)| *at), *filter].map(|at| Some(&input.columns[at?]));
                    digest((&rows, function, read, distinct, result))
                };
                let columns = input.columns[..*keys].iter().cloned().chain(aggregates.iter().map(result));
                Self {
                    columns: columns
                        .chain(numbered(&rows, Column::WINDOW_COLUMNS))
                        .take(plan.columns.len())
                        .collect(),
                    rows,
                }
            }
            Operation::Clock(_) => inputs.remove(0),
            Operation::Sample(_) => inputs.remove(0).appending([digest("weight")]),
            Operation::Lookup(Lookup { table, keys, .. }) => {
                let keys = Vec::from_iter(keys.iter().map(|key| (&inputs[0].columns[key.probe], key.stored)));
                let found = digest((&table.name, &table.stored, keys));
                inputs.remove(0).appending([found])
            }
            Operation::Rejects(stream) => {
                Self { columns: numbered(&digest(stream), plan.columns.len()), rows: digest(stream) }
            }
            Operation::LocalTime(time) => {
                let local = digest((&inputs[0].columns[*time], &plan.inputs[0].columns[*time].kind));
                inputs.remove(0).appending([local])
            }
            Operation::Unnest(Unnesting { list, outer, .. }) => {
                let rows = digest((&inputs[0].rows, &inputs[0].columns[*list], outer));
                let added = numbered(&rows, plan.columns.len() - inputs[0].columns.len());
                Self { rows, ..inputs.remove(0) }.appending(added)
            }
            Operation::Join(join) => Self::of_join(plan, join, &inputs, version),
            Operation::Rank(rank) => {
                let rows = digest((
                    inputs[0].ordered(&rank.partition, &rank.order),
                    rank.ties,
                    rank.offset,
                    rank.limit,
                ));
                Self { rows: rows.clone(), ..inputs.remove(0) }.appending([rows])
            }
            Operation::Over(over) => {
                let input = inputs.remove(0);
                let rows = digest((input.ordered(&over.partition, &over.order), plan.updating));
                let result = |function: &Analytic| {
                    let mut read = Vec::new();
                    let function = function.with_columns(&mut |at| {
                        read.push(&input.columns[at]);
                        0
                    });
                    digest((&rows, function, read))
                };
                let results: Vec<_> = over.functions.iter().map(result).collect();
                Self { rows, ..input }.appending(results)
            }
            Operation::Recognize { keys, order, pattern } => {
                let rows = digest((inputs[0].ordered(&[], order), &inputs[0].columns, keys, pattern));
                Self { columns: numbered(&rows, plan.columns.len()), rows }
            }
        }
    }

    fn of_join(plan: &Plan, join: &Join, inputs: &[Self], version: Version) -> Self {
        let of_side = |side: usize| inputs[side].columns.iter().map(move |column| digest((side, column)));
        let mut pair = Self { rows: String::new(), columns: of_side(0).chain(of_side(1)).collect() };
        let conditions =
            Vec::from_iter(join.conditions.iter().map(|condition| pair.expr(condition, version)));
        let sides = [0, 1].map(|side| (&inputs[side].rows, plan.inputs[side].updating));
        pair.rows = digest((sides, join.kind, join.retention, join.as_of.is_some(), conditions));
        if !join.kind.gives_pairs() {
            pair.columns.truncate(inputs[0].columns.len());
            pair.columns.push(pair.rows.clone());
        }
        pair.columns.truncate(plan.columns.len());
        pair
    }

    /// The identity of state that holds these columns of each row.
    pub fn identity(&self, columns: impl IntoIterator<Item = usize>) -> String {
        digest((&self.rows, Vec::from_iter(columns.into_iter().map(|at| &self.columns[at]))))
    }

    fn appending(mut self, columns: impl IntoIterator<Item = String>) -> Self {
        self.columns.extend(columns);
        self
    }

    /// Stands for the rows, in these partitions and this order.
    fn ordered(&self, partition: &[usize], order: &[SortKey]) -> String {
        let order = order.iter().map(|key| (&self.columns[key.column], key.descending, key.nulls_first));
        digest((self.identity(partition.iter().copied()), Vec::from_iter(order)))
    }

    fn expr(&self, expr: &Expr, version: Version) -> String {
        let column = |at: usize| self.columns[at].clone();
        if let Some(at) = expr.as_column() {
            return column(at);
        }
        if version == Version::One {
            return digest((expr.to_sql(&column), &expr.kind));
        }
        let kinds: Vec<&Type> = expr.parts().map(|part| &part.kind).collect();
        digest((expr.to_sql(&column), kinds))
    }

    fn windows(&self, time: usize, windows: &Windows) -> String {
        match windows {
            Windows::Fixed(fixed) => digest((&self.columns[time], fixed)),
            Windows::Session { gap, partition } => {
                let partition = partition.iter().map(|at| self.columns.get(*at));
                digest((&self.columns[time], gap, Vec::from_iter(partition)))
            }
        }
    }
}

/// A bolt that takes retractions must have seen the rows that they retract. So it and the bolts that
/// send them keep their state together, or not at all. `relays` gives the sender for a bolt that only passes them on.
pub fn link_changelogs(
    topology: &mut Topology,
    senders: &BTreeSet<ComponentId>,
    relays: &BTreeMap<ComponentId, ComponentId>,
) {
    let stateful = topology.iter().filter(|(_, reader)| reader.identity.is_some());
    let edges = stateful.flat_map(|(id, reader)| reader.inputs.iter().map(move |input| (input.from, id)));
    let edges = edges.map(|(from, to)| (*relays.get(&from).unwrap_or(&from), to));
    let edges: Vec<_> = edges.filter(|(from, _)| senders.contains(from)).collect();
    for (from, to) in edges.iter().copied().chain(edges.iter().rev().map(|(from, to)| (*to, *from))) {
        let Some(Identity::State { subject: other, parts: other_parts, version_1: other_version_1 }) =
            topology[from].identity.clone()
        else {
            continue;
        };
        if let Some(Identity::State { subject, version_1, .. }) = &mut topology.components[to.0].identity {
            *subject = digest((&subject, other, other_parts));
            *version_1 = digest((&version_1, other_version_1));
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::SqlError;
    use crate::testing::{assert_cases, topology};

    /// One hash for the identities of all the job's components, in both versions.
    fn identities(statements: &str) -> Result<String, SqlError> {
        let components = topology(statements)?.components;
        Ok(digest(Vec::from_iter(components.iter().filter_map(|component| component.identity.as_ref()))))
    }

    /// If one of these changes, existing checkpoints no longer find their state. Mend the code.
    #[test]
    fn identities_stay_as_checkpoints_have_them() {
        let cases = [
            ("SELECT * FROM (VALUES (1), (2))", "4176e14c0787cddb"),
            ("SELECT id + 1, COUNT(*), MAX(name) FROM t GROUP BY id + 1", "6b5ed10759ad5879"),
            ("SELECT id, COUNT(*) FROM t GROUP BY id HAVING MAX(name) > 'a'", "48dca04296ef0741"),
            ("SELECT COUNT(*) FROM t GROUP BY TUMBLE(pt, INTERVAL '1' HOUR)", "e30182c4c75ab924"),
            ("SELECT COUNT(*) FROM t GROUP BY SESSION(ts, INTERVAL '1' HOUR), id", "54062a6e72031576"),
            (
                "SELECT * FROM SESSION(TABLE u PARTITION BY id, DESCRIPTOR(ts), INTERVAL '1' HOUR)",
                "11559c6bec17ce6f",
            ),
            ("SELECT name FROM t LEFT JOIN u ON t.id = u.id AND price > t.id", "d3ddb27a644f0d9a"),
            ("SELECT id NOT IN (SELECT id FROM u) FROM t", "334346659f41179c"),
            ("SELECT rate FROM t JOIN rates FOR SYSTEM_TIME AS OF t.ts AS r USING (id)", "613d31cb2545fec9"),
            (
                "SELECT MAX(n.name) FROM t JOIN names FOR SYSTEM_TIME AS OF pt AS n USING (id)",
                "92e68f364d118db8",
            ),
            ("SELECT id FROM t EXCEPT ALL SELECT id FROM u", "b451ba1039da757a"),
            ("SELECT id FROM t ORDER BY name LIMIT 3 OFFSET 1", "f68968af04ee668b"),
            ("SELECT LAG(name) OVER (PARTITION BY id ORDER BY ts) FROM t", "b26b061b3baad8c1"),
            (
                "SELECT * FROM t MATCH_RECOGNIZE (ORDER BY ts MEASURES A.id AS a PATTERN (A B))",
                "1eb3e5f6858e47d5",
            ),
            ("SELECT AVG(id) FROM sampled", "8069ba0836fc59fa"),
            ("SELECT rate FROM rates", "fbb1934db5c17a82"),
            ("INSERT INTO rates SELECT MAX(id), COUNT(*), ts FROM t GROUP BY ts", "257680c47b339a18"),
        ];
        assert_cases(&cases, identities);
    }

    #[test]
    fn an_edit_keeps_state_only_if_that_stays_right() {
        let original = identities("SELECT id, MAX(name) FROM t GROUP BY id").unwrap();
        for (edited, keeps_state) in [
            ("SELECT a.id AS k, MAX(a.name) AS last_name FROM t AS a GROUP BY a.id", true),
            ("SELECT id, MAX(name) FROM t WHERE id > 0 GROUP BY id", true),
            ("SELECT id, MAX(name) FROM (SELECT ts, name, id FROM t) GROUP BY id", true),
            ("SELECT id, MIN(name) FROM t GROUP BY id", false),
            ("SELECT id, MAX(UPPER(name)) FROM t GROUP BY id", false),
            ("SELECT id, MAX(name) FROM t GROUP BY id, ts", false),
            ("SELECT id, MAX(name) FROM names GROUP BY id", false),
        ] {
            assert_eq!(identities(edited).unwrap() == original, keeps_state, "{edited}");
        }
    }
}
