//! A job whose output shows any row that is lost, doubled, out of order, or left out of its window.
//!
//! Two spouts feed both `pass` and `ordinals`. `windows` reads `pass` and the second spout, which makes a
//! diamond. It and `ordinals` feed the `sink`.
//!
//! The second spout has a split for each key, so its splits move among its tasks. The sink has many tasks too.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use isobar_dataflow::{
    Batch, Bolt, Bookmark, Chunk, Component, ComponentId, ComponentTraits, Context, Emit, EventTime,
    Grouping, Input, Operator, Readers, Reading, Registry, Result, Role, SplitOrder, SplitSet, Spout,
    Topology, Transform, Wake,
};
use isobar_operator_state::Stored;
use isobar_optimizer::{Job, Stage};
use parking_lot::Mutex;
use rand::prelude::*;
use serde::{Deserialize, Serialize};

use super::rows::{KEYS, ROWS, Row, batch_of, input, row_at, window_of};
use super::sink::{CommittedOutput, Sink};
use crate::{Plan, PolicyChoice};

/// The topology, and the same as the optimizer sees it.
fn topology() -> (Topology, Vec<Stage>) {
    let mut topology = Topology::default();
    let mut stages = Vec::new();
    let mut add = |name: &str, operator, role, from: &[usize], grouping: Grouping| {
        let inputs = from.iter().map(|from| Input::new(ComponentId(*from), grouping.clone())).collect();
        let keyed = matches!(grouping, Grouping::Fields(_));
        let max_executors = 3;
        let readers = if name == "right" { Readers::BySplit } else { Readers::One };
        stages.push(Stage {
            name: name.into(),
            inputs: from.into(),
            max_executors,
            keyed,
            ..Stage::default()
        });
        topology.add(Component {
            name: name.into(),
            description: Vec::new(),
            identity: Some(name.into()),
            table: None,
            role,
            operator,
            transforms: Vec::new(),
            inputs,
            max_executors,
            traits: ComponentTraits { readers, ..Default::default() },
        });
    };
    let event_time = Some(EventTime {
        origin: None,
        max_ahead: EventTime::MAX_AHEAD,
        column: 1,
        column_name: "time".into(),
        delay: Duration::ZERO,
        idle_timeout: None,
        alignment: None,
    });
    for (name, number) in [("left", 0), ("right", 1)] {
        add(
            name,
            Operator::new("numbers", &number),
            Role::Spout { event_time: event_time.clone() },
            &[],
            Grouping::Shuffle,
        );
    }
    add("pass", Operator::new("pass", &()), Role::Bolt, &[0, 1], Grouping::Shuffle);
    add("windows", Operator::new("windows", &()), Role::Bolt, &[2, 1], Grouping::Fields(vec![0]));
    add("ordinals", Operator::new("ordinals", &()), Role::Bolt, &[0, 1], Grouping::Fields(vec![0]));
    add("sink", Operator::new("sink", &()), Role::Sink, &[3, 4], Grouping::Fields(vec![0]));
    (topology, stages)
}

pub fn plan(random: &mut StdRng) -> Plan {
    let (topology, stages) = topology();
    let job = Job {
        stages,
        cooldown: Duration::ZERO,
        initial_executors: Some(random.random_range(1..=2)),
        pinned_batch_rows: Some(random.random_range(1..6)),
        pinned_linger: Some(Duration::from_millis(random.random_range(0..10))),
        ..Job::default()
    };
    let mut milliseconds = |most| Duration::from_millis(random.random_range(1..most));
    let interval = milliseconds(100);
    let checkpoint_interval = milliseconds(300);
    let policy = PolicyChoice::Drill { interval, seed: random.random() };
    let workers = random.random_range(1..=3);
    Plan {
        choices: Default::default(),
        versions: Default::default(),
        state_rules: Default::default(),
        topology,
        alternatives: Vec::new(),
        digest: String::new(),
        job: Job { workers, ..job },
        policy,
        advises: false,
        frozen: false,
        accuracy: Default::default(),
        samples: Default::default(),
        pace: None,
        pins: BTreeMap::new(),
        checkpoint_interval,
    }
}

pub fn registry(seed: u64, output: &Arc<Mutex<CommittedOutput>>) -> Registry {
    let mut registry = Registry::default();
    let output = output.clone();
    registry.add_boxed_spout("numbers", move |spout: i64| {
        let numbers = move |key: Option<i64>| {
            let own = (0..ROWS)
                .map(|number| input(spout, number))
                .filter(|row| key.is_none_or(|key| row[0] == key));
            let random = StdRng::seed_from_u64(seed + key.map_or(0, |key| 1 + key as u64));
            Box::new(Numbers { rows: own.collect(), next: 0, random }) as Box<dyn Spout>
        };
        Ok(match spout {
            0 => numbers(None),
            _ => Box::new(SplitSet::new(KEYS, SplitOrder::SideBySide, move |key| {
                Ok(numbers(Some(key as i64)))
            })),
        })
    });
    registry.add_transform::<Pass>("pass");
    registry.add_bolt("windows", |()| Ok(Windows(i64::MIN)));
    registry.add_bolt("ordinals", |()| Ok(Ordinals));
    registry.add_bolt("sink", move |()| Ok(Sink(output.clone())));
    registry
}

struct Numbers {
    rows: Vec<Row>,
    next: usize,
    random: StdRng,
}

impl Spout for Numbers {
    fn read(&mut self, _: usize, wake: &Wake) -> Result<Reading> {
        if self.random.random_ratio(9, 10) {
            wake();
            return Ok(Reading::Waiting);
        }
        let start = self.next;
        self.next = self.rows.len().min(start + self.random.random_range(1..6));
        let rows = self.rows[start..self.next].to_vec();
        Ok(if rows.is_empty() {
            Reading::Ended
        } else {
            Reading::Chunk(Box::new(move || Ok(Chunk::generated(batch_of(&rows)).starting_at(&start))))
        })
    }

    fn seek(&mut self, bookmark: &Bookmark) -> Result<()> {
        bookmark.read().map(|start| self.next = start)
    }
}

#[derive(Deserialize)]
struct Pass;

impl Transform for Pass {
    fn apply(&self, batch: Batch) -> Result<Batch> {
        Ok(batch)
    }
}

#[derive(Clone, Default, Serialize, Deserialize)]
struct Counts {
    key: i64,
    /// By the time at which each is final.
    counts: BTreeMap<i64, i64>,
    /// The time of the key's last row from each spout.
    last_times: [i64; 2],
}

impl Stored for Counts {
    fn is_vacant(&self) -> bool {
        self.counts.is_empty()
    }

    fn heap_bytes(&self) -> usize {
        // As if it were large, so that a move between workers takes several steps.
        self.counts.len() << 22
    }

    fn timer(&self) -> Option<i64> {
        self.counts.keys().next().copied()
    }
}

/// Shows `then` each row, with the time of the last one of its key and spout, and its count.
fn count(
    batch: &Batch,
    context: &mut Context<Counts>,
    until: fn(i64) -> i64,
    mut then: impl FnMut(Row, i64, i64),
) {
    for (key, rows) in batch.rows_by_key().iter() {
        for row @ [number, time, spout] in rows.iter().map(|row| row_at(batch, *row as usize)) {
            context.state.update(key, |Counts { key: own, counts, last_times }| {
                *own = number;
                let count = *counts.entry(until(time)).and_modify(|count| *count += 1).or_insert(1);
                then(row, std::mem::replace(&mut last_times[spout as usize], time), count);
            });
        }
    }
}

/// With the last watermark that it saw.
struct Windows(i64);

impl Bolt for Windows {
    type Entry = Counts;

    fn process(&mut self, batch: Batch, context: &mut Context<Counts>) -> Result<()> {
        let watermark = context.watermark.0;
        count(&batch, context, window_of, |[_, time, _], _, _| assert!(watermark < time, "a row came late"));
        Ok(())
    }

    fn advance(&mut self, context: &mut Context<Counts>) -> Result<()> {
        assert!(std::mem::replace(&mut self.0, context.watermark.0) <= self.0, "the watermark went back");
        let mut rows = Vec::new();
        let has_more = context.state.fire(context.watermark.0, |_, Counts { key, counts, .. }| {
            rows.extend(counts.pop_first().map(|(end, count)| [*key, end, count]))
        });
        context.effects.set_has_more(has_more);
        context.effects.emit(batch_of(&rows));
        Ok(())
    }
}

struct Ordinals;

impl Bolt for Ordinals {
    type Entry = Counts;

    fn process(&mut self, batch: Batch, context: &mut Context<Counts>) -> Result<()> {
        let mut rows = Vec::new();
        count(
            &batch,
            context,
            |_| i64::MAX,
            |[key, time, _], last, ordinal| {
                assert!(last <= time, "a row overtook another of its key");
                rows.push([key, -1, ordinal]);
            },
        );
        context.effects.emit(batch_of(&rows));
        Ok(())
    }
}
