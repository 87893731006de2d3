//! Windows by time and by count, as a bolt that keeps an accumulator for each open window of each key.

use std::collections::BTreeMap;
use std::ops::Range;
use std::time::Duration;

use isobar_types::Value;
use serde::{Deserialize, Serialize};

use super::{Bolt, Component, Context, Declaration, Output, Result, Row, State, Time};

const MAX_WINDOWS_PER_ROW: i64 = 10_000;

/// A bolt that folds each key's rows in windows.
pub trait WindowedBolt: Component {
    /// What it keeps for one window.
    type Accumulator: State;

    /// How rows are put in windows.
    fn windowing(&self) -> Windowing;

    /// Adds a row to one of its windows.
    fn add(&mut self, accumulator: &mut Self::Accumulator, row: Row) -> Result;

    /// The window has closed.
    fn close(&mut self, window: Window, accumulator: Self::Accumulator, out: &mut Output) -> Result;
}

/// A window of this `length` ends at each multiple of `slide`. Make the two equal for tumbling windows.
#[derive(Clone, Debug)]
#[allow(missing_docs)]
pub enum Windowing {
    /// By the time in a field. A row whose windows have all closed is counted as late.
    EventTime { field: String, length: Duration, slide: Duration },
    /// By the clock as each row arrives.
    ProcessingTime { length: Duration, slide: Duration },
    /// By each key's count of rows. A window that has not reached its end when the input does is dropped.
    Count { length: u32, slide: u32 },
}

/// One window of one key.
#[non_exhaustive]
pub struct Window<'a> {
    /// The values of the fields that the input is grouped by.
    pub key: Vec<Value<'a>>,
    /// Times, or the numbers of the key's rows from 0. A first sliding window starts before there were any.
    pub span: Range<i64>,
}

#[derive(Deserialize)]
#[serde(from = "W", bound(deserialize = "W: WindowedBolt"))]
pub(crate) struct Windows<W> {
    bolt: W,
    /// Is `None` for the clock, and for counts.
    field: Option<String>,
    counts: bool,
    length: i64,
    slide: i64,
}

#[derive(Clone, Default)]
pub(crate) struct Open<A> {
    pub(crate) by_end: BTreeMap<i64, A>,
    pub(crate) rows: i64,
}

impl<W: Serialize> Serialize for Windows<W> {
    fn serialize<S: serde::Serializer>(&self, out: S) -> std::result::Result<S::Ok, S::Error> {
        self.bolt.serialize(out)
    }
}

impl<W: WindowedBolt> From<W> for Windows<W> {
    fn from(bolt: W) -> Self {
        let micros = |duration| (Time(0) + duration).0.min(i64::MAX / 4);
        let (field, counts, [length, slide]) = match bolt.windowing() {
            Windowing::EventTime { field, length, slide } => {
                (Some(field), false, [length, slide].map(micros))
            }
            Windowing::ProcessingTime { length, slide } => (None, false, [length, slide].map(micros)),
            Windowing::Count { length, slide } => (None, true, [length, slide].map(i64::from)),
        };
        Self { bolt, field, counts, length, slide }
    }
}

impl<W: WindowedBolt> Windows<W> {
    /// Closes the windows that end at or before `until`.
    fn close(&mut self, until: i64, context: &mut Context<Open<W::Accumulator>>) -> Result {
        while let Some(first) = context.state().by_end.first_entry().filter(|it| *it.key() <= until) {
            let (end, accumulator) = first.remove_entry();
            self.bolt.close(
                Window { key: context.key(), span: end - self.length..end },
                accumulator,
                context,
            )?;
        }
        match context.state().by_end.keys().next().copied() {
            _ if self.counts => {}
            Some(end) => context.set_timer(Time(end - 1)),
            None => drop(context.take_state()),
        }
        Ok(())
    }
}

impl<W: WindowedBolt> Component for Windows<W> {
    const CLASS: &'static str = W::CLASS;

    fn declare(&self, declaration: &mut Declaration) {
        self.bolt.declare(declaration);
        if let Some(field) = &self.field {
            declaration.reads([format!("{field} TIMESTAMP(6)")]).uses_event_time();
        }
        if self.length == 0 || self.slide == 0 || self.length / self.slide > MAX_WINDOWS_PER_ROW {
            declaration.refuse(
                "a window's length and slide must be above 0, and it may be 10,000 slides long at most",
            );
        }
    }
}

impl<W: WindowedBolt> Bolt for Windows<W> {
    type State = Open<W::Accumulator>;

    fn process(&mut self, row: Row, context: &mut Context<Self::State>) -> Result {
        let position = match &self.field {
            Some(field) => row.get(field)?,
            None if self.counts => context.state().rows,
            None => Time::now().0,
        };
        let first = (position.div_euclid(self.slide) + 1) * self.slide;
        let (mut added, mut missed) = (false, false);
        for end in (first..=position + self.length).step_by(self.slide as usize) {
            if self.field.is_some() && context.is_late(row, Time(end - 1)) {
                missed = true;
            } else {
                added = true;
                self.bolt.add(context.state().by_end.entry(end).or_default(), row)?;
            }
        }
        *context.late_rows += u64::from(missed && !added);
        context.state().rows += 1;
        self.close(if self.counts { position + 1 } else { i64::MIN }, context)
    }

    fn on_timer(&mut self, time: Time, context: &mut Context<Self::State>) -> Result {
        self.close(time.0 + 1, context)
    }

    fn finish(&mut self, context: &mut Context<Self::State>) -> Result {
        if self.counts { Ok(()) } else { self.close(i64::MAX, context) }
    }
}
