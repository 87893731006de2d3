//! One spout for each table that is read, with the columns that any query uses.

use std::rc::Rc;
use std::time::Duration;

use isobar_dataflow::{Component, ComponentId, EventTime, Operator, Role, units};
use isobar_relational::{Expr, Project};

use super::stream::Stream;
use super::{Lowering, Needed, bolt, place};
use crate::error::{At, Result, wrong};
use crate::plan::Table;

/// Flink's option for one table's idle timeout. It is the planner's, not a connector's.
pub const IDLE_TIMEOUT: &str = "scan.watermark.idle-timeout";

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
    pub(super) fn scan(&mut self, table: &Rc<Table>, needed: &Needed) -> Result<Stream> {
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
        let mut spec = table.spec();
        spec.options.remove(IDLE_TIMEOUT);
        let source = self.connectors.source(&spec, &stored).map_err(|error| place(error, table))?;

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

        let idle_timeout = self.idle_timeout(table)?;
        let event_time = table.watermark.map(|(time, delay)| EventTime {
            column: columns.range(..time).count(),
            column_name: table.columns[time].0.name.clone(),
            delay,
            idle_timeout,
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
        Ok((id, source.bounded))
    }

    /// As in Flink, zero turns it off.
    fn idle_timeout(&self, table: &Table) -> Result<Option<Duration>> {
        let own = table.options.iter().rfind(|option| option.key == IDLE_TIMEOUT);
        let own = own.map(|option| units::parse_duration(&option.value).at(option.at)).transpose()?;
        Ok(own.or(self.options.idle_timeout).filter(|timeout| !timeout.is_zero()))
    }
}
