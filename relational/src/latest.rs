//! Keeps one row for each key, and emits how that row changes.
//!
//! After an upsert source, it supplies the rows that updates and deletions take back. Before an upsert
//! sink, it puts changes in order that came by different ways: a key's new row may overtake the
//! retraction of its old one, which would then delete it.

use std::time::Duration;

use isobar_dataflow::{Batch, Bolt, Context, Emit, Result, RowKind};
use isobar_operator_state::Stored;
use serde::{Deserialize, Serialize};

use crate::Lifetime;
use crate::rows::{Output, Row, RowLayout, emit_difference, reject_incomplete};

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Latest {
    pub keeping: RowLayout,
    /// Whether a row replaces, or deletes, all of its key's. Otherwise a retraction names the one that goes.
    pub upserts: bool,
    pub lifetime: Lifetime,
}

impl Latest {
    pub const KIND: &str = "latest";
}

/// The rows that a key has, oldest first.
#[derive(Clone, Default)]
pub struct Claims(pub(crate) Vec<Row>);

impl Stored for Claims {
    fn is_vacant(&self) -> bool {
        self.0.is_empty()
    }

    fn heap_bytes(&self) -> usize {
        self.0.iter().map(Row::size).sum()
    }
}

impl Bolt for Latest {
    type Entry = Claims;

    fn poll(&mut self, context: &mut Context<Claims>) -> Result<Option<Duration>> {
        self.lifetime.poll(context.state)
    }

    fn process(&mut self, batch: Batch, context: &mut Context<Claims>) -> Result<()> {
        let mut output = Output::new(self.keeping.kinds.clone(), context.effects.batches());
        let mut reader = self.keeping.reader(&batch);
        let mut incomplete = Vec::new();
        context.state.update_each(batch.rows_by_key().iter(), |_, rows, Claims(claims)| {
            let before = claims.last().cloned();
            for row in rows.iter().map(|row| *row as usize) {
                match (batch.kind(row).weight() > 0, self.upserts) {
                    (true, true) => match self.keeping.completed(reader.row(row), claims.last()) {
                        Some(whole) => {
                            claims.clear();
                            claims.push(whole);
                        }
                        None => incomplete.push(row),
                    },
                    (true, false) => claims.push(reader.row(row)),
                    (false, true) => claims.clear(),
                    (false, false) => {
                        if let Some(at) = claims.iter().position(|it| it.values() == reader.values(row)) {
                            claims.remove(at);
                        }
                    }
                }
            }
            let [before, after] =
                [before.as_ref(), claims.last()].map(|it| Vec::from_iter(it.map(Row::values)));
            if !before.is_empty() && before == after && self.lifetime.ttl().is_some() {
                // What follows must hear that the row is alive.
                output.push(RowKind::UpdateBefore, &before);
                output.push(RowKind::UpdateAfter, &after);
            } else {
                emit_difference(before, after, &mut output);
            }
        });
        output.flush();
        reject_incomplete(&batch, &incomplete, context.effects)
    }
}
