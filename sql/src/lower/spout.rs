//! One spout for each table that is read, with the columns that any query uses.

use std::rc::Rc;
use std::time::Duration;

use isobar_dataflow::{Alignment, Changes, Component, ComponentId, EventTime, Operator, Role};
use isobar_relational::{Expr, Project};
use isobar_types::units;

use super::identity::digest;
use super::stream::Stream;
use super::{Lowering, Needed, bolt, place};
use crate::error::{At, Result, wrong};
use crate::plan::{ALIGNMENT_GROUP, IDLE_TIMEOUT, MAX_DRIFT, Plan, Table};

pub struct Scan {
    table: Rc<Table>,
    columns: Needed,
    /// The spout that gives those columns, and whether it is bounded.
    spout: Option<(ComponentId, bool)>,
}

impl Scan {
    pub fn unbuilt(self) -> Self {
        Self { spout: None, ..self }
    }
}

impl Lowering<'_> {
    /// An upsert does not say which row it replaces, so a bolt keeps each key's last one.
    pub(super) fn scan(&mut self, plan: &Plan, table: &Rc<Table>, needed: &Needed) -> Result<Stream> {
        if table.changes != Changes::Upserts {
            return self.read(table, needed);
        }
        let kept = needed.iter().copied().chain(table.key()).collect();
        let stream = self.read(table, &kept)?;
        Ok(self.latest(plan, stream, &kept, &table.key(), true))
    }

    fn read(&mut self, table: &Rc<Table>, needed: &Needed) -> Result<Stream> {
        let at = self.scans.iter().position(|scan| Rc::ptr_eq(&scan.table, table)).unwrap_or_else(|| {
            let columns = table.watermark.iter().map(|(time, _)| *time).collect();
            self.scans.push(Scan { table: table.clone(), columns, spout: None });
            self.scans.len() - 1
        });
        let columns = &self.scans[at].columns | needed;
        let (id, bounded) = match self.scans[at].spout {
            Some(spout) if columns == self.scans[at].columns => spout,
            _ => self.spout(table, &columns)?,
        };
        self.scans[at] = Scan { table: table.clone(), columns: columns.clone(), spout: Some((id, bounded)) };
        Ok(Stream::new(id, columns.into_iter(), bounded))
    }

    fn spout(&mut self, table: &Rc<Table>, columns: &Needed) -> Result<(ComponentId, bool)> {
        let exprs: Vec<&Expr> = columns.iter().map(|at| &table.columns[*at].1).collect();
        let stored = Vec::from_iter(exprs.iter().flat_map(|expr| expr.columns()).collect::<Needed>());
        let source = self.connectors.source(&table.spec(), &stored).map_err(|error| place(error, table))?;

        if let Some(input) = source.exclusive
            && let Some(other) =
                self.exclusive.insert(input, table.clone()).filter(|other| !Rc::ptr_eq(other, table))
        {
            return wrong(
                table.at,
                format!("`{}` already reads {input}; use that table in both places", other.name),
            );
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
            description.extend(
                exprs
                    .iter()
                    .filter(|it| it.as_column().is_none())
                    .map(|it| format!("compute {}", it.to_sql(&name))),
            );
        }

        // As in Flink, zero turns the timeout off.
        let idle_timeout =
            duration(table, IDLE_TIMEOUT)?.or(self.options.idle_timeout).filter(|it| !it.is_zero());
        let (group, drift) = (
            table.option(ALIGNMENT_GROUP).map(|it| format!("named {}", it.value)),
            duration(table, MAX_DRIFT)?,
        );
        let alignment = Alignment {
            strict: group.is_some(),
            group: group.unwrap_or_default(),
            drift: drift.unwrap_or_default(),
        };
        let event_time = table.watermark.map(|(time, delay)| EventTime {
            max_ahead: EventTime::MAX_AHEAD,
            column: columns.range(..time).count(),
            column_name: table.columns[time].0.name.clone(),
            origin: Some(digest((table.columns[time].1.to_sql(&name), &table.columns[time].1.kind))),
            delay,
            idle_timeout,
            alignment: Some(alignment),
        });
        description.extend(
            event_time
                .iter()
                .map(|it| format!("watermark {} behind {}", units::spell(it.delay), it.column_name)),
        );
        let spout = Component {
            identity: Some(source.identity),
            role: Role::Spout { event_time },
            transforms,
            ..bolt(source.operator, description, Vec::new())
        };
        let id = self.add(&table.name, spout);
        self.backlogged.extend(source.backlogged.then_some(id));
        // Not `table.changes`, which a join with the table's versions sets to appends.
        self.changelogs.extend((self.connectors.changes(&table.spec()) != Changes::Appends).then_some(id));
        Ok((id, source.bounded))
    }

    /// Puts in one group the spouts whose rows meet in some bolt, unless their tables name groups.
    pub(super) fn align(&mut self) {
        let mut groups = Vec::from_iter(0..self.topology.components.len());
        for (id, component) in self.topology.iter().filter(|(_, it)| matches!(it.role, Role::Bolt)) {
            for input in component.inputs.iter().filter(|input| input.stream == 0) {
                let (old, new) = (groups[input.from.0], groups[id.0]);
                groups.iter_mut().filter(|group| **group == old).for_each(|group| *group = new);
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
