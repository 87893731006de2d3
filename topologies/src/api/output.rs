//! Gathers what a component emits into batches.

use std::ops::Range;
use std::sync::Arc;

use arrow::array::{ArrayRef, Int64Array, Int64Builder, StringBuilder};
use isobar_dataflow::{AccuracyValue, Batch, Tracking, Watermark};
use isobar_types::{Layout, Type, Value, column};

use super::tally::RowMerger;
use crate::wiring::{DEFAULT_STREAM, Stream, Wiring};

/// A batch of this many rows is still in the cache when it is routed.
const BATCH_ROWS: usize = 8192;

/// The values of one row: a tuple such as `(word, 1)` or `(word,)`, or a `Vec` of [`Value`]s.
pub trait Values<'a> {
    /// Gives `take` each value in order.
    fn each(self, take: impl FnMut(Value<'a>));
}

impl<'a> Values<'a> for Vec<Value<'a>> {
    fn each(self, take: impl FnMut(Value<'a>)) {
        self.into_iter().for_each(take);
    }
}

macro_rules! tuples {
    () => {};
    ($first:ident $($rest:ident)*) => {
        impl<'a, $first: Into<Value<'a>>, $($rest: Into<Value<'a>>),*> Values<'a> for ($first, $($rest),*) {
            #[inline]
            #[allow(non_snake_case)]
            fn each(self, mut take: impl FnMut(Value<'a>)) {
                let ($first, $($rest),*) = self;
                take($first.into());
                $(take($rest.into());)*
            }
        }
        tuples!($($rest)*);
    };
}

tuples!(A B C D E F G H I J K L);

/// Where a component's rows go. A row that does not fit its stream's fields fails the job.
pub struct Output {
    pub(crate) wiring: Arc<Wiring>,
    /// What the lateness of the next rows is judged by: that of the row that they come from.
    pub(crate) watermark: Watermark,
    /// The rows emitted so far.
    pub(crate) rows: usize,
    /// The position of the default stream, if a row needs no task to go there.
    default: Option<usize>,
    streams: Vec<Gathered>,
    /// For each stream that is merged.
    tallies: Vec<Option<RowMerger>>,
    ready: Vec<Batch>,
    fault: Option<String>,
}

/// One stream's rows that are in no batch yet.
struct Gathered {
    columns: Vec<Cells>,
    rows: usize,
    /// Ends at the last row that has one.
    watermarks: Vec<Watermark>,
    tracking: Vec<Tracking>,
}

enum Cells {
    Texts(StringBuilder),
    Integers(Int64Builder),
    Other(Type, Vec<Value<'static>>),
}

impl Output {
    pub(crate) fn new(wiring: Arc<Wiring>) -> Self {
        let streams = wiring.streams.iter().map(|stream| Gathered::new(stream, 0)).collect();
        let tally = |it: &Stream| {
            it.merged.then(|| RowMerger::new(it.fields.iter().map(|it| it.kind.clone()).collect()))
        };
        let (tallies, default) =
            (wiring.streams.iter().map(tally).collect(), wiring.route(DEFAULT_STREAM, None).ok());
        Self {
            wiring,
            watermark: Watermark::START,
            rows: 0,
            default,
            tallies,
            streams,
            ready: Vec::new(),
            fault: None,
        }
    }

    /// The value in force of the parameter that the bolt [adapts](super::Declaration::adapts), or else 0.
    #[inline]
    pub fn parameter(&self) -> f64 {
        self.wiring.accuracy_value.get().map_or(0.0, AccuracyValue::get)
    }

    /// Emits a row on the default stream.
    #[inline]
    pub fn emit<'a>(&mut self, values: impl Values<'a>) {
        if let Some(at) = self.default.or_else(|| self.find(DEFAULT_STREAM, None)) {
            self.push_at(at, None, values, None);
        }
    }

    /// Emits parts of a text as rows of one value. `padded` starts with the text's bytes, and is best longer.
    #[inline]
    pub(crate) fn emit_parts(&mut self, text: &str, padded: &[u8], parts: &[Range<usize>]) {
        let tally = self.default.and_then(|at| self.tallies[at].as_mut()).filter(|it| it.is_of_texts());
        let Some(tally) = tally.filter(|tally| tally.rows() + parts.len() < RowMerger::MAX_ROWS) else {
            return parts.iter().for_each(|part| self.emit((&text[part.clone()],)));
        };
        for part in parts {
            if !tally.add_prefix(&padded[part.start..], part.len()) {
                tally.add((&text[part.clone()],));
            }
        }
        tally.file_if_due();
    }

    /// Emits a row on a named stream.
    pub fn emit_on<'a>(&mut self, stream: &str, values: impl Values<'a>) {
        self.push(stream, None, values, None);
    }

    /// Emits a row to one of the [tasks](Self::tasks_of) of a bolt that takes the stream by a direct grouping.
    pub fn emit_direct<'a>(&mut self, stream: &str, task: i64, values: impl Values<'a>) {
        self.push(stream, Some(task), values, None);
    }

    /// The numbers of a component's tasks. They stay the same however many executors run them.
    pub fn tasks_of(&self, component: &str) -> Option<Range<i64>> {
        self.wiring.tasks.get(component).cloned()
    }

    /// Emits many rows on a stream, as a column for each of its fields.
    pub fn emit_columns(&mut self, stream: &str, mut columns: Vec<ArrayRef>) {
        let Some(at) = self.find(stream, None) else { return };
        let (declared, rows) = (&self.wiring.streams[at], columns.first().map_or(0, |it| it.len()));
        let wanted = declared.fields.iter().map(|field| (field.kind.arrow(), rows));
        if !wanted.eq(columns.iter().map(|it| (it.data_type().clone(), it.len()))) {
            self.fault.get_or_insert(format!("it emitted columns that do not fit {declared}"));
            return;
        }
        columns.extend(declared.merged.then(|| Arc::new(Int64Array::from_value(1, rows)) as ArrayRef));
        self.cut(at);
        self.rows += rows;
        self.ready.push(Batch { stream: at, ..Batch::new(columns, rows) });
    }

    pub(crate) fn push<'a>(
        &mut self,
        stream: &str,
        task: Option<i64>,
        values: impl Values<'a>,
        tracking: Option<Tracking>,
    ) {
        if let Some(at) = self.find(stream, task) {
            self.push_at(at, task, values, tracking);
        }
    }

    #[inline]
    fn push_at<'a>(
        &mut self,
        at: usize,
        task: Option<i64>,
        values: impl Values<'a>,
        tracking: Option<Tracking>,
    ) {
        let Some(tally) = &mut self.tallies[at] else { return self.gather(at, task, values, tracking) };
        if !tally.add(values) {
            self.misfit(at);
        } else if tally.rows() >= RowMerger::MAX_ROWS {
            self.release();
        }
    }

    #[cold]
    fn misfit(&mut self, stream: usize) {
        self.fault
            .get_or_insert(format!("it emitted values that do not fit {}", self.wiring.streams[stream]));
    }

    /// Whether merged rows are waiting for [`Output::release`].
    pub(crate) fn is_holding(&self) -> bool {
        self.tallies.iter().flatten().any(|tally| tally.rows() > 0)
    }

    pub(crate) fn release(&mut self) {
        let (mut tallies, watermark) =
            (std::mem::take(&mut self.tallies), std::mem::replace(&mut self.watermark, Watermark::START));
        for (at, tally) in tallies.iter_mut().enumerate() {
            tally.iter_mut().for_each(|tally| tally.drain(|row| self.gather(at, None, row, None)));
        }
        (self.tallies, self.watermark) = (tallies, watermark);
    }

    fn gather<'a>(
        &mut self,
        at: usize,
        task: Option<i64>,
        values: impl Values<'a>,
        tracking: Option<Tracking>,
    ) {
        let (declared, gathered) = (&self.wiring.streams[at], &mut self.streams[at]);
        let (mut columns, mut fits) = (gathered.columns.iter_mut(), true);
        let mut put = |value| fits &= columns.next().is_some_and(|cells| cells.push(value));
        values.each(&mut put);
        task.filter(|_| declared.direct).into_iter().for_each(|task| put(task.into()));
        if !fits || columns.len() > 0 {
            return self.misfit(at);
        }
        if self.watermark != Watermark::START {
            gathered.watermarks.resize(gathered.rows, Watermark::START);
            gathered.watermarks.push(self.watermark);
        }
        gathered.tracking.extend(tracking);
        gathered.rows += 1;
        self.rows += 1;
        if gathered.rows == BATCH_ROWS {
            self.cut(at);
        }
    }

    /// All that has been emitted since this was last called.
    pub(crate) fn take(&mut self) -> Result<Vec<Batch>, String> {
        (0..self.streams.len()).for_each(|at| self.cut(at));
        self.fault.clone().map_or_else(|| Ok(std::mem::take(&mut self.ready)), Err)
    }

    fn find(&mut self, stream: &str, task: Option<i64>) -> Option<usize> {
        self.wiring.route(stream, task).map_err(|why| _ = self.fault.get_or_insert(why)).ok()
    }

    fn cut(&mut self, stream: usize) {
        let rows = self.streams[stream].rows;
        if rows == 0 || self.fault.is_some() {
            return;
        }
        let fresh = Gathered::new(&self.wiring.streams[stream], rows);
        let Gathered { columns, mut watermarks, tracking, .. } =
            std::mem::replace(&mut self.streams[stream], fresh);
        let watermarks = (!watermarks.is_empty()).then(|| {
            watermarks.resize(rows, Watermark::START);
            watermarks
        });
        let batch = Batch::new(columns.into_iter().map(Cells::finish).collect(), rows);
        self.ready.push(Batch {
            stream,
            watermarks,
            tracking: Some(tracking).filter(|it| !it.is_empty()),
            ..batch
        });
    }
}

impl Gathered {
    fn new(stream: &Stream, room: usize) -> Self {
        let kinds = stream
            .fields
            .iter()
            .map(|field| &field.kind)
            .chain((stream.direct || stream.merged).then_some(&Type::BigInt));
        let cells = |kind: &Type| match kind.layout() {
            Layout::Text => Cells::Texts(StringBuilder::with_capacity(room, room * 8)),
            Layout::Integer => Cells::Integers(Int64Builder::with_capacity(room)),
            _ => Cells::Other(kind.clone(), Vec::with_capacity(room)),
        };
        Self { columns: kinds.map(cells).collect(), rows: 0, watermarks: Vec::new(), tracking: Vec::new() }
    }
}

impl Cells {
    /// Returns whether the value is of their type.
    #[inline]
    fn push(&mut self, value: Value) -> bool {
        match (self, value) {
            (Self::Texts(texts), Value::Text(text)) => texts.append_value(text),
            (Self::Texts(texts), Value::Null) => texts.append_null(),
            (Self::Integers(numbers), Value::Integer(number)) => numbers.append_value(number),
            (Self::Integers(numbers), Value::Null) => numbers.append_null(),
            (Self::Other(_, values), Value::Null) => values.push(Value::Null),
            (Self::Other(Type::Boolean, values), value @ Value::Boolean(_))
            | (Self::Other(Type::Double, values), value @ Value::Float(_))
            | (Self::Other(Type::Bytes, values), value @ Value::Bytes(_))
            | (Self::Other(Type::Decimal(..), values), value @ Value::Decimal(_)) => {
                values.push(value.into_owned())
            }
            _ => return false,
        }
        true
    }

    fn finish(self) -> ArrayRef {
        match self {
            Self::Texts(mut texts) => Arc::new(texts.finish()),
            Self::Integers(mut numbers) => Arc::new(numbers.finish()),
            Self::Other(kind, values) => column::build(&kind, values.iter()),
        }
    }
}
