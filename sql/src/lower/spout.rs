//! One spout for each table that is read, with the columns that any query uses.

use std::rc::Rc;
use std::time::Duration;

use isobar_dataflow::{
    Alignment, Changes, Component, ComponentId, EventTime, Operator, Role, TableSpec, TableUse,
};
use isobar_relational::{Expr, Project, Values};
use isobar_types::{display, units};
use serde::Serialize;
use xxhash_rust::xxh3::xxh3_64;

use super::readers::Source;
use super::stream::Stream;
use super::{ColumnSet, Lowering, bolt};
use crate::error::{At, Result, wrong};
use crate::plan::{ALIGNMENT_GROUP, IDLE_TIMEOUT, MAX_DRIFT, Plan, Table, TableColumn};

/// What the keys of the options that say where a source starts begin with.
const STARTUP_OPTIONS: &str = "scan.startup.";

/// In batch mode a watermark trails by 20,000 years, which is more than any two timestamps differ by.
const BATCH_DELAY: Duration = Duration::from_hours(20_000 * 366 * 24);

/// A table that is read, and all the columns that have been asked of it so far.
pub struct Scan {
    table: Rc<Table>,
    columns: ColumnSet,
    /// The spout that gives those columns, once it is built.
    spout: Option<Spout>,
}

#[derive(Clone, Copy)]
struct Spout {
    id: ComponentId,
    bounded: bool,
}

impl Scan {
    /// The same columns, for another pass to build its own spout.
    pub fn unbuilt(self) -> Self {
        Self { spout: None, ..self }
    }
}

impl Lowering<'_> {
    /// A spout that gives the rows of `VALUES`.
    pub(super) fn values(&mut self, plan: &Plan, rows: &[Vec<Expr>]) -> Stream {
        let types = plan.columns.iter().map(|column| column.kind.clone()).collect();
        let operator = Operator::new(Values::KIND, &Values { types, rows: rows.to_vec() });
        let spout = Component {
            role: Role::Spout { event_time: None },
            max_executors: 1,
            identity: Some(digest(rows).into()),
            ..bolt(operator, vec![format!("give {} rows", rows.len())], Vec::new())
        };
        Stream::new(self.add("values", spout), 0..plan.columns.len(), true)
    }

    /// An upsert does not say which row it replaces, so a bolt keeps each key's last one.
    pub(super) fn scan(&mut self, plan: &Plan, table: &Rc<Table>, needed: &ColumnSet) -> Result<Stream> {
        if table.changes != Changes::Upserts {
            return self.read(table, needed);
        }
        let kept = needed.iter().copied().chain(table.key()).collect();
        let stream = self.read(table, &kept)?;
        Ok(self.latest(plan, stream, &kept, &table.key(), true))
    }

    /// Uses the table's spout, or adds one if that lacks a needed column.
    fn read(&mut self, table: &Rc<Table>, needed: &ColumnSet) -> Result<Stream> {
        let at = self.scans.iter().position(|scan| Rc::ptr_eq(&scan.table, table)).unwrap_or_else(|| {
            let columns = table.watermark.iter().map(|watermark| watermark.column).collect();
            self.scans.push(Scan { table: table.clone(), columns, spout: None });
            self.scans.len() - 1
        });
        let columns = &self.scans[at].columns | needed;
        let spout = match self.scans[at].spout {
            Some(spout) if columns == self.scans[at].columns => spout,
            _ => self.spout(table, &columns)?,
        };
        self.scans[at] = Scan { table: table.clone(), columns: columns.clone(), spout: Some(spout) };
        Ok(Stream::new(spout.id, columns.into_iter(), spout.bounded))
    }

    fn spout(&mut self, table: &Rc<Table>, columns: &ColumnSet) -> Result<Spout> {
        let exprs: Vec<&Expr> = columns.iter().map(|at| &table.columns[*at].expr).collect();
        let stored = Vec::from_iter(exprs.iter().flat_map(|expr| expr.columns()).collect::<ColumnSet>());
        // Not `table.changes`, which a join with the table's versions sets to appends.
        let is_changelog = self.connectors.changes(&table.spec()) != Changes::Appends;
        let filters = if is_changelog { Vec::new() } else { self.filters.of(table) };
        let computed = exprs.iter().filter(|expr| expr.as_column().is_none());
        let computed_from = computed.flat_map(|expr| expr.columns()).collect();
        let source = self
            .connectors
            .source(&TableSpec { filters, computed_from, takes_dictionaries: true, ..table.spec() }, &stored)
            .map_err(|error| table.locate(error))?;

        if self.options.is_batch && !source.bounded {
            let advice = "bound it, or remove 'execution.runtime-mode'";
            return wrong(
                table.at,
                format!("in batch mode every table must end, and `{}` may never; {advice}", table.name),
            );
        }
        if let Some(input) = source.exclusive
            && let Some(other) =
                self.exclusive.insert(input.clone(), table.clone()).filter(|other| !Rc::ptr_eq(other, table))
        {
            // A hint, or a join with a table's versions, reads the table apart from its other uses.
            let advice = if other.name == table.name {
                "declare a second table for the other use, with an input of its own"
            } else {
                "use that table in both places, or give this one an input of its own"
            };
            return wrong(table.at, format!("`{}` already reads {input}; {advice}", other.name));
        }

        let name = |at: usize| table.stored[at].name.clone();
        let decoded: Vec<_> = stored.iter().map(|at| name(*at)).collect();
        let mut description = vec![
            source.description,
            format!("decode {} of {} columns: {}", stored.len(), table.stored.len(), decoded.join(", ")),
        ];
        let mut transforms = Vec::new();
        if !exprs.iter().map(|expr| expr.as_column()).eq(stored.iter().copied().map(Some)) {
            let position = |column| stored.partition_point(|at| *at < column);
            let project =
                Project { columns: exprs.iter().map(|expr| expr.with_columns(&position)).collect() };
            transforms.push(Operator::new(Project::KIND, &project));
            for expr in exprs.iter().filter(|expr| expr.as_column().is_none()) {
                description.push(format!("compute {}", expr.to_sql(&name)));
            }
        }

        let event_time = self.event_time(table, columns)?;
        if let Some(EventTime { delay, column_name, .. }) = &event_time {
            description.push(match self.options.is_batch {
                true => format!("no {column_name} is late"),
                false => format!("watermark {} behind {column_name}", display::exact_duration(*delay)),
            });
        }
        let options = table.spec().options.into_iter();
        let start = options
            .filter(|(key, _)| key.starts_with(STARTUP_OPTIONS))
            .map(|(key, value)| format!("{key}={value}"));
        let spout = Component {
            identity: Some(source.identity),
            table: Some(TableUse::Source {
                columns: stored.iter().map(|at| table.stored[*at].clone()).collect(),
                is_changelog,
                start: Some(Vec::from_iter(start).join(" ")),
            }),
            role: Role::Spout { event_time },
            transforms,
            ..bolt(source.operator, description, Vec::new())
        };
        let id = self.add(&table.name, spout);
        if source.backlogged {
            self.backlogged.push(id);
        }
        let pinned =
            table.spec().parallelism(TableSpec::SCAN_PARALLELISM).map_err(|error| table.locate(error))?;
        self.sources.insert(id, Source::new(source.splitting, source.bounded, is_changelog, pinned));
        Ok(Spout { id, bounded: source.bounded })
    }

    /// How the watermark of a spout that gives these columns of the table follows its rows.
    fn event_time(&self, table: &Table, columns: &ColumnSet) -> Result<Option<EventTime>> {
        // As in Flink, zero turns the timeout off.
        let idle_timeout =
            duration(table, IDLE_TIMEOUT)?.or(self.options.idle_timeout).filter(|timeout| !timeout.is_zero());
        let group = table.option(ALIGNMENT_GROUP).map(|option| format!("named {}", option.value));
        let drift = duration(table, MAX_DRIFT)?.unwrap_or_default();
        let Some(watermark) = table.watermark else { return Ok(None) };
        let TableColumn { column, expr } = &table.columns[watermark.column];
        Ok(Some(EventTime {
            max_ahead: EventTime::MAX_AHEAD,
            column: columns.range(..watermark.column).count(),
            column_name: column.name.clone(),
            origin: Some(digest((expr.to_sql(&|at| table.stored[at].name.clone()), &expr.kind))),
            delay: if self.options.is_batch { BATCH_DELAY } else { watermark.delay },
            idle_timeout,
            alignment: Some(Alignment { strict: group.is_some(), group: group.unwrap_or_default(), drift }),
        }))
    }

    /// Puts in one group the spouts whose rows meet in some bolt, unless their tables name groups.
    pub(super) fn align(&mut self) {
        let mut groups = Vec::from_iter(0..self.topology.components.len());
        for (id, component) in
            self.topology.iter().filter(|(_, component)| matches!(component.role, Role::Bolt))
        {
            for input in component.inputs.iter().filter(|input| input.stream == 0) {
                let old = groups[input.from.0];
                let new = groups[id.0];
                for group in groups.iter_mut().filter(|group| **group == old) {
                    *group = new;
                }
            }
        }
        for (component, group) in self.topology.components.iter_mut().zip(groups) {
            if let Role::Spout { event_time: Some(EventTime { alignment: Some(alignment), .. }) } =
                &mut component.role
                && !alignment.strict
            {
                alignment.group = group.to_string();
            }
        }
    }
}

/// Sixteen hex digits that stand for the value's JSON. Checkpoints hold them, so what goes in must keep its form.
pub(super) fn digest(parts: impl Serialize) -> String {
    format!("{:016x}", xxh3_64(&serde_json::to_vec(&parts).expect("invariant: a plan is plain data")))
}

fn duration(table: &Table, key: &str) -> Result<Option<Duration>> {
    table.option(key).map(|option| units::parse_duration(&option.value).at(option.at)).transpose()
}

#[cfg(test)]
mod tests {
    use crate::testing::{assert_cases, topology};

    #[test]
    fn a_spout_decodes_its_event_time_and_the_columns_that_any_query_uses() {
        let cases = [
            ("SELECT COUNT(*) FROM t", "decode 1 of 3 columns: ts"),
            ("SELECT name FROM (SELECT * FROM t)", "decode 2 of 3 columns: name, ts"),
            (
                "INSERT INTO log (name) SELECT name FROM t; SELECT id FROM t",
                "decode 3 of 3 columns: id, name, ts",
            ),
            ("SELECT place.zip FROM nested", "decode 1 of 2 columns: place"),
        ];
        assert_cases(&cases, |statements| Ok(topology(statements)?.components[0].description[1].clone()));
    }
}
