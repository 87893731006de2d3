//! Aggregates over sessions: runs of one key's rows that are at most a gap apart.
//!
//! A row exactly at a session's end still joins it, so a session closes when the watermark reaches its
//! end, a millisecond later than a fixed window. A row joins no session that its own watermark had
//! closed, even if this task has yet to fire it.

use std::collections::BTreeMap;

use isobar_dataflow::{Batch, Bolt, Context, Converter, Divert, Emit, KeyGroup, Result, RowKind, Watermark};
use isobar_operator_state::{KeyedState, Runs, Stored};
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
    pub(crate) sessions: ByEnd,
    pub(crate) group_bytes: usize,
}

/// Sessions in order of their ends. Most keys have one, and most rows join the last.
#[derive(Clone, Default)]
pub(crate) struct ByEnd {
    /// By end, and then by start.
    earlier: BTreeMap<(i64, i64), Session>,
    last: Option<Session>,
}

impl ByEnd {
    pub fn iter(&self) -> impl Iterator<Item = &Session> {
        self.earlier.values().chain(&self.last)
    }

    pub fn insert(&mut self, mut session: Session) {
        let Some(last) = &mut self.last else {
            self.last = Some(session);
            return;
        };
        if last.end <= session.end {
            std::mem::swap(last, &mut session);
        }
        self.earlier.insert((session.end, session.start), session);
    }

    /// Takes out the first session that ends at `least_end` or later, if it starts by `most_start`.
    fn take_first(&mut self, least_end: i64, most_start: i64) -> Option<Session> {
        if let Some((&(end, start), _)) = self.earlier.range((least_end, i64::MIN)..).next() {
            return if start <= most_start { self.earlier.remove(&(end, start)) } else { None };
        }
        let last = self.last.take_if(|last| last.end >= least_end && last.start <= most_start)?;
        self.last = self.earlier.pop_last().map(|(_, session)| session);
        Some(last)
    }
}

impl Stored for Sessions {
    fn is_vacant(&self) -> bool {
        self.sessions.last.is_none()
    }

    fn heap_bytes(&self) -> usize {
        self.sessions.earlier.len() * size_of::<((i64, i64), Session)>() + self.group_bytes
    }

    fn timer(&self) -> Option<i64> {
        self.sessions.iter().next().map(|session| session.end)
    }
}

impl Sessions {
    fn take_first(&mut self, least_end: i64, most_start: i64) -> Option<Session> {
        let first = self.sessions.take_first(least_end, most_start);
        first.inspect(|session| self.group_bytes -= session.group.heap_bytes())
    }

    /// Takes out the open sessions that touch `start..=end`, as one that covers it too.
    fn take_touching(
        &mut self,
        start: i64,
        end: i64,
        watermark: Watermark,
        aggregation: &Aggregation,
        runs: &mut Runs,
    ) -> Option<Session> {
        let least_end = start.max(watermark.0.saturating_add(1));
        let mut joined: Option<Session> = None;
        while let Some(mut next) = self.take_first(least_end, end) {
            if let Some(mut earlier) = joined {
                earlier.group.merge(aggregation, &next.group, runs);
                next.group.release(runs);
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
        self.sessions.insert(session);
    }
}

impl Bolt for SessionAggregate {
    type Entry = Sessions;
    const TAKES_DICTIONARIES: bool = true;

    fn process(&mut self, batch: Batch, context: &mut Context<Sessions>) -> Result<()> {
        let times = rows::times(&batch, self.time);
        let arguments = Arguments::new(&self.aggregation, &batch);
        context.state.update_each_with_runs(batch.rows_by_key().iter(), |_, rows, sessions, runs| {
            for &row in rows {
                let watermark = batch.watermark(row as usize).max(context.watermark);
                let start = times[row as usize];
                let end = start + self.gap;
                let new_session = || {
                    (end > watermark.0).then(|| Session { start, end, group: Group::new(&self.aggregation) })
                };
                match sessions
                    .take_touching(start, end, watermark, &self.aggregation, runs)
                    .or_else(new_session)
                {
                    Some(mut session) => {
                        session.group.add(&arguments, &[row], runs);
                        session.group.overflow_if_large(&self.aggregation, runs);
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
        let has_more = context.state.fire_with_runs(context.watermark.0, |key, sessions, runs| {
            if let Some(Session { start, end, mut group }) = sessions.take_first(i64::MIN, i64::MAX) {
                let bounds = [start, end].map(Value::from);
                results.push_values(RowKind::Insert, key, group.results(&self.aggregation).chain(bounds));
                group.release(runs);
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

    fn convert(
        &mut self,
        converter: &Converter,
        group: KeyGroup,
        state: &mut KeyedState<Sessions>,
    ) -> Result<()> {
        let Some(sources) = &converter.accumulators else { return Ok(()) };
        state.table(group).rewrite_all(|sessions, runs| {
            let ByEnd { earlier, last } = std::mem::take(sessions).sessions;
            for mut session in earlier.into_values().chain(last) {
                session.group.convert(&self.aggregation, sources, runs);
                sessions.insert(session);
            }
            Ok(())
        })
    }
}
