//! Aggregates over sessions: runs of one key's rows that are at most a gap apart.
//!
//! A row exactly at a session's end still joins it, so a session closes when the watermark reaches its
//! end, a millisecond later than a fixed window. A row joins no session that its own watermark had
//! closed, even if this task has yet to fire it.

use std::collections::VecDeque;

use isobar_dataflow::{Batch, Bolt, Context, Divert, Emit, Result, RowKind, Watermark};
use isobar_operator_state::Stored;
use isobar_types::Value;
use isobar_types::time::MILLISECOND;
use serde::{Deserialize, Serialize};

use crate::aggregate::{Aggregation, Arguments, Group};
use crate::rows;

/// An aggregate over session windows. It emits each session once, as it closes.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct SessionAggregate {
    /// What it computes for each session. Its input may only insert.
    pub aggregation: Aggregation,
    /// The input's column of event time.
    pub time: usize,
    /// How long a session lasts after its last row, in microseconds.
    pub gap: i64,
}

impl SessionAggregate {
    /// Its name in a topology and in the registry.
    pub const KIND: &str = "session-aggregate";
}

#[derive(Clone)]
pub(crate) struct Session {
    pub(crate) start: i64,
    pub(crate) end: i64,
    pub(crate) group: Group,
}

/// One key's sessions that have not been emitted.
#[derive(Clone, Default)]
pub struct Sessions {
    /// In order of their ends.
    pub(crate) sessions: VecDeque<Session>,
    pub(crate) group_bytes: usize,
}

impl Stored for Sessions {
    fn is_vacant(&self) -> bool {
        self.sessions.is_empty()
    }

    fn heap_bytes(&self) -> usize {
        self.sessions.len() * size_of::<Session>() + self.group_bytes
    }

    fn timer(&self) -> Option<i64> {
        self.sessions.front().map(|session| session.end)
    }
}

impl Sessions {
    fn remove(&mut self, at: usize) -> Option<Session> {
        self.sessions.remove(at).inspect(|session| self.group_bytes -= session.group.heap_bytes())
    }

    /// Takes out the open sessions that touch `start..=end`, as one that covers it too.
    fn take_touching(
        &mut self,
        start: i64,
        end: i64,
        watermark: Watermark,
        aggregation: &Aggregation,
    ) -> Option<Session> {
        let at = self.sessions.partition_point(|session| session.end < start || session.end <= watermark.0);
        let mut joined: Option<Session> = None;
        while self.sessions.get(at).is_some_and(|session| session.start <= end) {
            let mut next = self.remove(at)?;
            if let Some(mut earlier) = joined {
                earlier.group.merge(aggregation, &next.group);
                next.start = earlier.start.min(next.start);
                next.group = earlier.group;
            }
            joined =
                Some(Session { start: next.start.min(start), end: next.end.max(end), group: next.group });
        }
        joined
    }

    fn insert(&mut self, session: Session) {
        self.group_bytes += session.group.heap_bytes();
        self.sessions.insert(self.sessions.partition_point(|other| other.end <= session.end), session);
    }
}

impl Bolt for SessionAggregate {
    type Entry = Sessions;

    fn process(&mut self, batch: Batch, context: &mut Context<Sessions>) -> Result<()> {
        let times = rows::times(&batch, self.time);
        let arguments = Arguments::new(&self.aggregation, &batch);
        context.state.update_each(batch.rows_by_key().iter(), |_, rows, sessions| {
            for &row in rows {
                let watermark = batch.watermark(row as usize).max(context.watermark);
                let start = times[row as usize];
                let end = start + self.gap;
                let new_session = || {
                    (end > watermark.0).then(|| Session { start, end, group: Group::new(&self.aggregation) })
                };
                match sessions.take_touching(start, end, watermark, &self.aggregation).or_else(new_session) {
                    Some(mut session) => {
                        session.group.add(&arguments, &[row]);
                        sessions.insert(session);
                    }
                    None => context.effects.drop_late([row]),
                }
            }
        });
        Ok(())
    }

    fn advance(&mut self, context: &mut Context<Sessions>) -> Result<()> {
        let mut results = self.aggregation.output(true, context.effects.batches());
        let has_more = context.state.fire(context.watermark.0, |key, sessions| {
            if let Some(Session { start, end, group }) = sessions.remove(0) {
                let bounds = [start, end].map(Value::from);
                results.push_values(RowKind::Insert, key, group.results(&self.aggregation).chain(bounds));
            }
        });
        results.flush();
        context.effects.set_has_more(has_more);
        Ok(())
    }

    /// A result's time is a millisecond before its session's end, and must stay ahead of the watermark.
    fn output_watermark(&self, input: Watermark) -> Watermark {
        Watermark(input.0.saturating_sub(MILLISECOND))
    }
}
