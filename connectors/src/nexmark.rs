//! A spout of the Nexmark benchmark's auction events, with the options of its Flink connector.
//!
//! Each event depends only on its number and the time of the first, so any executor can make any of them.
//! `events` says what is in one, and `schedule` when it happens.

mod events;
mod options;
mod schedule;

use std::sync::Arc;

use crate::numbers::Made;
use crate::numbers::Numbers;
use isobar_dataflow::Resumed;
use isobar_dataflow::SavedSplits;
use isobar_dataflow::Share;
use isobar_dataflow::Splitting;
use isobar_dataflow::Unread;
use isobar_dataflow::{
    Batch, Bookmark, Chunk, Operator, Pace, Reading, Registry, Result, SourcePlan, Spout, TableSpec, Wake,
};
use isobar_security::Sandbox;
use isobar_types::{Field, Type, column, time};
use serde::{Deserialize, Serialize};

use crate::{Connector, OptionSpec, Options, PlanSource, Planned, table_error};
use events::{Column, Model};
use schedule::Schedule;

const KIND: &str = "nexmark";

/// `nexmark`.
pub struct NexmarkConnector;

impl Connector for NexmarkConnector {
    fn name(&self) -> &'static str {
        KIND
    }

    fn options(&self) -> Vec<OptionSpec> {
        options::all()
    }

    fn register(&self, registry: &mut Registry, _: Option<&Sandbox>) {
        registry.add_spout(KIND, Ok::<Nexmark, _>);
    }

    fn source(&self) -> Option<PlanSource> {
        Some(plan)
    }
}

fn plan(table: &TableSpec, wanted: &[usize], options: &mut Options) -> Planned<SourcePlan> {
    let resolve = |field: &Field| Ok((field.kind.clone(), Column::of(field).map_err(table_error)?));
    let columns = table.columns.iter().map(resolve).collect::<Planned<Vec<_>>>()?;
    let events = options.get(&options::EVENTS)?.filter(|count| *count > 0);
    let stop_at = options.get(&options::STOP_AT)?;
    let events = events.into_iter().chain(stop_at.and_then(|count| u64::try_from(count).ok())).min();
    let is_flat_out = options.value(&options::MAX_SPEED)?;
    let start = options.get(&options::FIRST_TIME)?;
    let nexmark = Nexmark {
        columns: wanted.iter().map(|at| columns[*at].clone()).collect(),
        model: Model::plan(options)?,
        schedule: Schedule::plan(options)?.into(),
        is_paced: options.value(&options::RATE_LIMITED)? || !is_flat_out,
        stays: options.value(&options::KEEP_ALIVE)?,
        events,
        position: EventPosition { made: Made::Below(0), start },
        numbers: Numbers::default(),
    };
    Ok(SourcePlan {
        description: format!(
            "generate Nexmark events {}",
            if nexmark.is_paced { "as they are due" } else { "as fast as they are taken" }
        ),
        identity: KIND.into(),
        bounded: events.is_some() && !nexmark.stays,
        backlogged: !nexmark.is_paced,
        exclusive: None,
        // Tasks would not agree on when the first event was made.
        splitting: if start.is_some() { Splitting::Ranges } else { Splitting::None },
        operator: Operator::new(KIND, &nexmark),
    })
}

/// The spout, which is its own parameters.
#[derive(Serialize, Deserialize)]
pub struct Nexmark {
    columns: Arc<[(Type, Column)]>,
    model: Model,
    schedule: Arc<Schedule>,
    /// Whether events come only when they are due.
    is_paced: bool,
    /// Whether it goes on waiting after its last event.
    stays: bool,
    /// How many it makes, if it ends.
    events: Option<u64>,
    #[serde(rename = "place")]
    position: EventPosition,
    #[serde(skip)]
    numbers: Numbers,
}

/// How far the spout has come.
#[derive(Clone)]
pub(crate) struct EventPosition {
    pub(crate) made: Made,
    /// The time of the first event. Unless the table gives it, that is when the event is made.
    pub(crate) start: Option<i64>,
}

impl Spout for Nexmark {
    fn read(&mut self, rows: usize, _: &Wake) -> Result<Reading> {
        let numbers = self.numbers.take(rows, self.events.unwrap_or(u64::MAX));
        if numbers.is_empty() {
            return Ok(if self.stays { Reading::Waiting } else { Reading::Ended });
        }
        let start = *self.position.start.get_or_insert_with(|| time::truncate(time::now(), 3));
        let own = self.numbers.clone();
        let columns = self.columns.clone();
        let model = self.model;
        let schedule = self.schedule.clone();

        Ok(Reading::Chunk(Box::new(move || {
            let time_of = |number| start + schedule.offset(number);
            let build = |(kind, source): &(Type, Column)| {
                column::build(kind, numbers.clone().map(|number| model.value(source, number, &time_of)))
            };
            let batch = Batch::new(columns.iter().map(build).collect(), numbers.clone().count());
            let position = move |released| EventPosition {
                made: own.made(numbers.start + released),
                start: Some(start),
            };
            let replay = move |released| (Bookmark::new(&position(released)), 0);
            Ok(Chunk { replay: Some(Box::new(replay)), ..Chunk::generated(batch) })
        })))
    }

    fn resume(&mut self, share: &Share, saved: &SavedSplits) -> Result<Resumed> {
        let positions = saved.open.iter().map(Bookmark::read).collect::<Result<Vec<EventPosition>>>()?;
        let start = positions.iter().find_map(|position| position.start).or(self.position.start);
        self.numbers = Numbers::resume(share, positions.into_iter().map(|position| position.made));
        self.position = EventPosition { made: self.numbers.made_so_far(), start };
        Ok(Resumed::as_one_split(Bookmark::new(&self.position), saved))
    }

    fn unread(&self) -> Option<Vec<Unread>> {
        Some(self.numbers.unread(self.events))
    }

    fn pace(&self) -> Option<Pace> {
        self.is_paced.then(|| self.schedule.pace())
    }
}
