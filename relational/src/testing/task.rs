//! Drives one bolt as an executor does, and collects its changelog.

use std::collections::BTreeMap;

use isobar_dataflow::{
    AccuracyValue, Batch, BoltInstance, BoltOutput, Event, Keys, Operator, Origin, Registry, RowKind,
    TaskInfo, Transform, Watermark,
};
use isobar_operator_state::{KeyGroups, Scope};
use isobar_types::{Type, Value, column};
use rand::Rng;
use rand::rngs::SmallRng;
use serde::Serialize;

use super::{Cells, KEY, Record, TIME, VALUE};

/// A bolt that owns every key group.
pub struct Task {
    bolt: Box<dyn BoltInstance>,
    key_columns: Vec<usize>,
    upstream: Option<Box<dyn Transform>>,
    watermark: Watermark,
    outcome: Outcome,
}

/// One row that a bolt emitted.
#[derive(Debug)]
pub struct Change {
    pub kind: RowKind,
    pub cells: Cells,
    /// The watermark that the bolt had passed on before it.
    pub promised: Watermark,
}

/// All that a bolt did with an input.
#[derive(Default)]
pub struct Outcome {
    pub changes: Vec<Change>,
    pub late_rows: usize,
    /// How many keys still had state at the end.
    pub keys_left: u64,
}

impl Task {
    /// Builds the bolt from its parameters' JSON, as a worker does. Its rows are grouped by [`KEY`].
    pub fn new(kind: &str, parameters: &impl Serialize) -> Self {
        let mut registry = Registry::default();
        crate::register(&mut registry);
        Self {
            bolt: registry
                .bolt(
                    &Operator::new(kind, parameters),
                    KeyGroups::DEFAULT,
                    &KeyGroups::DEFAULT.all().collect(),
                )
                .unwrap(),
            key_columns: vec![KEY],
            upstream: None,
            watermark: Watermark::START,
            outcome: Outcome::default(),
        }
    }

    pub fn keyed_by(self, columns: &[usize]) -> Self {
        Self { key_columns: columns.to_vec(), ..self }
    }

    /// Passes each batch through a transform first, for a bolt that needs other columns.
    pub fn after(self, upstream: impl Transform) -> Self {
        Self { upstream: Some(Box::new(upstream)), ..self }
    }

    pub fn with_accuracy(mut self, value: f64) -> Self {
        let accuracy_value = AccuracyValue::default();
        accuracy_value.set(value);
        let task_info = TaskInfo { accuracy_value, ..TaskInfo::default() };
        self.bolt.open(task_info).unwrap();
        self
    }

    pub fn output_watermark(&self, input: Watermark) -> Watermark {
        self.bolt.output_watermark(input)
    }

    /// Feeds the records in batches of random sizes, and then ends the input. Between batches, the watermark may rise and
    /// the state may be restored from a checkpoint.
    pub fn run(mut self, records: &[Record], random: &mut SmallRng) -> Outcome {
        let cut_chance = [0.05, 0.3, 1.0][random.random_range(0..3)];
        let batches: Vec<_> = records
            .chunk_by(|before, after| before.input == after.input && !random.random_bool(cut_chance))
            .collect();
        for records in batches {
            if random.random_bool(0.6) {
                self.advance(records[0].watermark);
            }
            self.process(self.batch(records));
            if random.random_bool(0.1) {
                self.save_and_restore();
            }
        }
        self.finish()
    }

    /// Feeds exactly these batches, and then ends the input.
    pub fn run_batches(mut self, batches: &[&[Record]]) -> Outcome {
        for records in batches {
            self.process(self.batch(records));
        }
        self.finish()
    }

    /// Replaces the state by what its stored form reads back as.
    fn save_and_restore(&mut self) {
        let state = self.bolt.state();
        let groups = state.groups();
        let mut chunks = state
            .snapshot(&groups, Scope::Base)
            .into_iter()
            .flat_map(|snapshot| snapshot.chunks.map(move |chunk| Ok((snapshot.group, chunk?))));
        let mut restored = state.blank(&groups);
        restored.load(&mut chunks).unwrap();
        drop(state.take(&groups));
        state.install(restored);
    }

    pub fn settle(&mut self) {
        let mut output = BoltOutput::default();
        self.bolt.on_event(Event::Settle, self.watermark, &mut output).unwrap();
        self.collect(&output);
    }

    pub fn finish(mut self) -> Outcome {
        self.settle();
        self.advance(Watermark::END);
        Outcome { keys_left: self.bolt.state().size().keys, ..self.outcome }
    }

    pub fn batch(&self, records: &[Record]) -> Batch {
        let column = |at: usize| {
            column::build(&Type::BigInt, records.iter().map(|record| record.cells().swap_remove(at)))
        };
        let columns = [KEY, TIME, VALUE].map(column);
        let batch = Batch {
            kinds: Some(records.iter().map(|record| record.kind).collect()),
            watermarks: Some(records.iter().map(|record| record.watermark).collect()),
            keys: Some(Keys::encode(self.key_columns.iter().map(|at| &columns[*at]), records.len())),
            origin: Origin { input: records[0].input, task: 0 },
            ..Batch::new(columns.to_vec(), records.len())
        };
        match &self.upstream {
            Some(upstream) => upstream.apply(batch).unwrap(),
            None => batch,
        }
    }

    pub fn process(&mut self, batch: Batch) {
        let mut next = Some(batch);
        while let Some(batch) = next {
            let mut output = BoltOutput::default();
            self.bolt.process(batch, self.watermark, &mut output).unwrap();
            self.collect(&output);
            next = output.unfinished;
        }
    }

    pub fn advance(&mut self, watermark: Watermark) {
        let mut has_more = watermark > self.watermark;
        while has_more {
            let mut output = BoltOutput::default();
            self.bolt.advance(watermark, &mut output).unwrap();
            self.collect(&output);
            has_more = output.has_more;
        }
        self.watermark = watermark;
    }

    fn collect(&mut self, output: &BoltOutput) {
        let promised = match self.watermark {
            Watermark::START => Watermark::START,
            watermark => self.output_watermark(watermark),
        };
        self.outcome.late_rows += output.late.len();
        for batch in &output.batches {
            for row in 0..batch.rows {
                let cells = batch.columns.iter().map(|column| Value::at(column, row).into_owned()).collect();
                self.outcome.changes.push(Change { kind: batch.kind(row), cells, promised });
            }
        }
    }
}

impl Outcome {
    /// The rows that the changelog leaves, in order. It must never retract a row that is not there.
    #[track_caller]
    pub fn table(&self) -> Vec<Cells> {
        let mut copies = BTreeMap::<_, i64>::new();
        for Change { kind, cells, .. } in &self.changes {
            let count = copies.entry(cells).or_default();
            *count += kind.weight();
            assert!(*count >= 0, "{cells:?} is retracted, and is not there");
        }
        copies.into_iter().flat_map(|(cells, count)| vec![cells.clone(); count as usize]).collect()
    }

    /// The changelog must leave these rows, in any order.
    #[track_caller]
    pub fn assert_table(&self, expected: impl IntoIterator<Item = Cells>) {
        let mut expected = Vec::from_iter(expected);
        expected.sort();
        assert_eq!(self.table(), expected);
    }

    /// The same for a bolt whose every row is final, and that forgets everything once its input has ended.
    #[track_caller]
    pub fn assert_final(&self, expected: impl IntoIterator<Item = Cells>) {
        self.assert_table(expected);
        assert!(self.changes.iter().all(|change| change.kind == RowKind::Insert), "a row is retracted");
        assert_eq!(self.keys_left, 0, "state is left behind");
    }

    /// No time in this column may be behind a watermark that the bolt had passed on.
    #[track_caller]
    pub fn assert_on_time(&self, column: usize) {
        for change in &self.changes {
            let time = change.cells[column].integer();
            assert!(time.is_none_or(|time| time > change.promised.0), "{change:?} is late");
        }
    }

    /// The changelog must be exactly this one.
    #[track_caller]
    pub fn assert_changes(&self, expected: impl IntoIterator<Item = (RowKind, Cells)>) {
        let changes = Vec::from_iter(self.changes.iter().map(|change| (change.kind, change.cells.clone())));
        assert_eq!(changes, Vec::from_iter(expected));
    }
}
