//! The query that fills a job's table for bad rows, or its table for late ones.

use std::rc::Rc;

use isobar_dataflow::Reject;
use isobar_types::{Field, Type};

use super::Catalog;
use crate::Position;
use crate::error::{At, BindError, Result, suggest, wrong};
use crate::plan::{Column, Operation, Plan, Query, rejected_rows};

impl Catalog<'_> {
    /// The table has any of the stream's columns, by name.
    pub(super) fn rejects_into(&self, name: &str, stream: usize) -> Result<Query> {
        let Some(Operation::Scan(table)) = self.relations.get(name).map(|plan| &plan.operation) else {
            let rows = rejected_rows(stream);
            let advice = suggest(name, self.relations.keys().map(String::as_str));
            return wrong(Position::START, format!("there is no table `{name}` for {rows} rows; {advice}"));
        };
        let table = Rc::new(table.written());
        let columns = Reject::fields().map(|field| Column::plain(field.name, field.kind));
        let rejects = Plan::new(Operation::Rejects(stream), Vec::new(), columns.into());
        let output = |Field { name: column, kind }: &Field| {
            let at = rejects
                .columns
                .iter()
                .position(|known| known.name == *column && (known.kind == *kind || *kind == Type::String));
            let at = at.ok_or_else(|| {
                format!("`{name}` cannot have `{column}` {kind}; its columns are any of component, position, payload and cause, \
                         each a STRING, though the payload may be BYTES")
            })?;
            Ok((column.clone(), rejects.column(at).cast(kind)?))
        };
        let plan =
            rejects.project(table.stored.iter().map(output).collect::<Result<_, BindError>>().at(table.at)?);
        Ok(Query::into_table(table.at, plan, table))
    }
}
