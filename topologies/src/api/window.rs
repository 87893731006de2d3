//! Windows by time and by count, as a bolt that keeps an accumulator for each open window of each key.

use std::collections::BTreeMap;
use std::ops::Range;
use std::time::Duration;

use isobar_types::Value;
use isobar_types::window::SlidingWindows;
use serde::{Deserialize, Serialize};

use super::{Bolt, Component, Context, Declaration, Output, Result, Row, State, Time};

/// A row is added to each of its windows in turn, so this bounds the work for one row.
const MAX_WINDOWS_PER_ROW: i64 = 10_000;
/// A longer length or slide is cut to this, so that adding it to a time cannot overflow.
const MAX_MICROS: i64 = i64::MAX / 4;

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
pub enum Windowing {
    /// By the time in a field. A row whose windows have all closed is counted as late.
    EventTime {
        /// The name of the input's field that holds the time.
        field: String,
        /// From a window's start to its end.
        length: Duration,
        /// From a window's end to the next one's.
        slide: Duration,
    },
    /// By the clock as each row arrives.
    ProcessingTime {
        /// From a window's start to its end.
        length: Duration,
        /// From a window's end to the next one's.
        slide: Duration,
    },
    /// By each key's count of rows. A window that has not reached its end when the input does is dropped.
    Count {
        /// How many rows a full window holds.
        length: u32,
        /// How many rows come between a window's end and the next one's.
        slide: u32,
    },
}

/// One window of one key.
#[non_exhaustive]
pub struct Window<'a> {
    /// The values of the fields that the input is grouped by.
    pub key: Vec<Value<'a>>,
    /// Times, or the numbers of the key's rows from 0. A first sliding window starts before there were any.
    pub span: Range<i64>,
}

/// Runs a [`WindowedBolt`] as a [`Bolt`]. Its parameters are those of the bolt inside.
#[derive(Deserialize)]
#[serde(from = "W", bound(deserialize = "W: WindowedBolt"))]
pub(crate) struct Windows<W> {
    bolt: W,
    axis: Axis,
    /// In microseconds, or in rows along [`Axis::Count`].
    windows: SlidingWindows,
}

/// What gives a row its position among the windows.
#[derive(PartialEq, Eq)]
enum Axis {
    EventTime { field: String },
    ProcessingTime,
    Count,
}

/// One key's open windows.
#[derive(Clone, Default)]
pub(crate) struct OpenWindows<A> {
    pub(crate) by_end: BTreeMap<i64, A>,
    /// How many rows the key has had, which is the next one's position in windows by count.
    pub(crate) rows: i64,
}

impl<W: Serialize> Serialize for Windows<W> {
    fn serialize<S: serde::Serializer>(&self, out: S) -> std::result::Result<S::Ok, S::Error> {
        self.bolt.serialize(out)
    }
}

impl<W: WindowedBolt> From<W> for Windows<W> {
    fn from(bolt: W) -> Self {
        let micros = |duration| (Time(0) + duration).0.min(MAX_MICROS);
        let in_time = |length, slide| SlidingWindows::ending_at_slides(micros(length), micros(slide));
        match bolt.windowing() {
            Windowing::EventTime { field, length, slide } => {
                Self { bolt, axis: Axis::EventTime { field }, windows: in_time(length, slide) }
            }
            Windowing::ProcessingTime { length, slide } => {
                Self { bolt, axis: Axis::ProcessingTime, windows: in_time(length, slide) }
            }
            Windowing::Count { length, slide } => {
                let windows = SlidingWindows::ending_at_slides(length.into(), slide.into());
                Self { bolt, axis: Axis::Count, windows }
            }
        }
    }
}

impl<W: WindowedBolt> Windows<W> {
    /// Closes the windows that end at or before `until`, and has a timer wait for the next.
    fn close(&mut self, until: i64, context: &mut Context<OpenWindows<W::Accumulator>>) -> Result {
        while let Some(first) = context.state().by_end.first_entry().filter(|first| *first.key() <= until) {
            let (end, accumulator) = first.remove_entry();
            let window = Window { key: context.key(), span: end - self.windows.size..end };
            self.bolt.close(window, accumulator, context)?;
        }
        match context.state().by_end.keys().next().copied() {
            // Rows close these windows, and the key's count of them must stay.
            _ if self.axis == Axis::Count => {}
            Some(end) => context.set_timer(last_instant(end)),
            None => drop(context.take_state()),
        }
        Ok(())
    }
}

/// The last microsecond of the window with this end. The window closes when time reaches it.
fn last_instant(end: i64) -> Time {
    Time(end - 1)
}

impl<W: WindowedBolt> Component for Windows<W> {
    const CLASS: &'static str = W::CLASS;

    fn declare(&self, declaration: &mut Declaration) {
        self.bolt.declare(declaration);
        if let Axis::EventTime { field } = &self.axis {
            declaration.reads([format!("{field} TIMESTAMP(6)")]).uses_event_time();
        }
        let SlidingWindows { size, slide, .. } = self.windows;
        if size == 0 || slide == 0 || size / slide > MAX_WINDOWS_PER_ROW {
            declaration.refuse(
                "a window's length and slide must be above 0, and it may be 10,000 slides long at most",
            );
        }
    }
}

impl<W: WindowedBolt> Bolt for Windows<W> {
    type State = OpenWindows<W::Accumulator>;

    fn process(&mut self, row: Row, context: &mut Context<Self::State>) -> Result {
        let position = match &self.axis {
            Axis::EventTime { field } => row.get(field)?,
            Axis::ProcessingTime => Time::now().0,
            Axis::Count => context.state().rows,
        };
        let can_be_late = matches!(self.axis, Axis::EventTime { .. });
        let mut was_added = false;
        let mut missed_a_window = false;
        for end in self.windows.ends(position) {
            if can_be_late && context.is_late(row, last_instant(end)) {
                missed_a_window = true;
            } else {
                was_added = true;
                self.bolt.add(context.state().by_end.entry(end).or_default(), row)?;
            }
        }
        *context.late_rows += u64::from(missed_a_window && !was_added);
        context.state().rows += 1;

        // A window of time is closed only by its timer.
        let complete_until = if self.axis == Axis::Count { position + 1 } else { i64::MIN };
        self.close(complete_until, context)
    }

    fn on_timer(&mut self, time: Time, context: &mut Context<Self::State>) -> Result {
        self.close(time.0 + 1, context)
    }

    fn finish(&mut self, context: &mut Context<Self::State>) -> Result {
        if self.axis == Axis::Count { Ok(()) } else { self.close(i64::MAX, context) }
    }
}
