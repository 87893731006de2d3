//! Gathers what a component emits into batches.

use std::ops::Range;
use std::sync::Arc;

use arrow::array::{ArrayRef, Int64Array, Int64Builder, StringBuilder};
use isobar_dataflow::{AccuracyValue, Batch, Tracking, Watermark};
use isobar_types::{Layout, Type, Value, column};

use super::merger::RowMerger;
use super::values::Values;
use crate::error::ComponentError;
use crate::wiring::{DEFAULT_STREAM, Stream, Wiring};

/// A batch of this many rows is still in the cache when it is routed.
const BATCH_ROWS: usize = 8192;

/// A guess at a text's length, by which a column's buffer is first sized.
const TYPICAL_TEXT_BYTES: usize = 8;

/// Where a component's rows go. A row that does not fit its stream's fields fails the job.
pub struct Output {
    pub(crate) wiring: Arc<Wiring>,
    /// What the lateness of the next rows is judged by: that of the row that they come from.
    pub(crate) watermark: Watermark,
    /// The rows emitted so far.
    pub(crate) rows: usize,
    /// The position of the default stream, if a row needs no task to go there.
    default: Option<usize>,
    streams: Vec<StreamBuffer>,
    /// For each stream that is merged.
    mergers: Vec<Option<RowMerger>>,
    /// Batches that are complete, and not yet taken.
    ready: Vec<Batch>,
    /// Why the first row that could not be emitted was refused, which fails the component.
    fault: Option<ComponentError>,
}

/// One stream's rows that are in no batch yet.
struct StreamBuffer {
    columns: Vec<ColumnBuilder>,
    rows: usize,
    /// Ends at the last row that has one.
    watermarks: Vec<Watermark>,
    tracking: Vec<Tracking>,
}

enum ColumnBuilder {
    Texts(StringBuilder),
    Integers(Int64Builder),
    Other(Type, Vec<Value<'static>>),
}

impl Output {
    pub(crate) fn new(wiring: Arc<Wiring>) -> Self {
        let streams = wiring.streams.iter().map(|stream| StreamBuffer::new(stream, 0)).collect();
        let merger = |stream: &Stream| {
            stream
                .merged
                .then(|| RowMerger::new(stream.fields.iter().map(|field| field.kind.clone()).collect()))
        };
        let mergers = wiring.streams.iter().map(merger).collect();
        let default = wiring.route(DEFAULT_STREAM, None).ok();
        Self {
            wiring,
            watermark: Watermark::START,
            rows: 0,
            default,
            mergers,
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
        let merger =
            self.default.and_then(|at| self.mergers[at].as_mut()).filter(|merger| merger.is_single_text());
        let Some(merger) = merger.filter(|merger| merger.rows() + parts.len() < RowMerger::MAX_ROWS) else {
            for part in parts {
                self.emit((&text[part.clone()],));
            }
            return;
        };
        for part in parts {
            if !merger.add_prefix(&padded[part.start..], part.len()) {
                merger.add((&text[part.clone()],));
            }
        }
        merger.count_if_due();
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
        let declared = &self.wiring.streams[at];
        let rows = columns.first().map_or(0, |column| column.len());
        let wanted = declared.fields.iter().map(|field| (field.kind.arrow(), rows));
        if !wanted.eq(columns.iter().map(|column| (column.data_type().clone(), column.len()))) {
            self.fault.get_or_insert(format!("it emitted columns that do not fit {declared}").into());
            return;
        }
        if declared.merged {
            columns.push(Arc::new(Int64Array::from_value(1, rows)));
        }
        self.finish_batch(at);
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
        let Some(merger) = &mut self.mergers[at] else { return self.append(at, task, values, tracking) };
        if !merger.add(values) {
            self.note_mismatch(at);
        } else if merger.rows() >= RowMerger::MAX_ROWS {
            self.release();
        }
    }

    #[cold]
    fn note_mismatch(&mut self, stream: usize) {
        self.fault.get_or_insert(
            format!("it emitted values that do not fit {}", self.wiring.streams[stream]).into(),
        );
    }

    /// Whether merged rows are waiting for [`Output::release`].
    pub(crate) fn is_holding(&self) -> bool {
        self.mergers.iter().flatten().any(|merger| merger.rows() > 0)
    }

    /// Emits the merged rows, each with its count.
    pub(crate) fn release(&mut self) {
        let mut mergers = std::mem::take(&mut self.mergers);
        let watermark = std::mem::replace(&mut self.watermark, Watermark::START);
        for (at, merger) in mergers.iter_mut().enumerate() {
            if let Some(merger) = merger {
                merger.drain(|row| self.append(at, None, row, None));
            }
        }
        self.mergers = mergers;
        self.watermark = watermark;
    }

    fn append<'a>(
        &mut self,
        at: usize,
        task: Option<i64>,
        values: impl Values<'a>,
        tracking: Option<Tracking>,
    ) {
        let declared = &self.wiring.streams[at];
        let buffer = &mut self.streams[at];
        let mut columns = buffer.columns.iter_mut();
        let mut fits = true;
        let mut put = |value| fits &= columns.next().is_some_and(|builder| builder.push(value));
        values.each(&mut put);
        if let Some(task) = task
            && declared.direct
        {
            put(task.into());
        }
        if !fits || columns.len() > 0 {
            return self.note_mismatch(at);
        }
        if self.watermark != Watermark::START {
            buffer.watermarks.resize(buffer.rows, Watermark::START);
            buffer.watermarks.push(self.watermark);
        }
        buffer.tracking.extend(tracking);
        buffer.rows += 1;
        self.rows += 1;
        if buffer.rows == BATCH_ROWS {
            self.finish_batch(at);
        }
    }

    /// All that has been emitted since this was last called.
    pub(crate) fn take(&mut self) -> Result<Vec<Batch>, ComponentError> {
        for stream in 0..self.streams.len() {
            self.finish_batch(stream);
        }
        match &self.fault {
            Some(fault) => Err(fault.clone()),
            None => Ok(std::mem::take(&mut self.ready)),
        }
    }

    /// The position of a stream. If a row cannot go there, that is noted as the fault.
    fn find(&mut self, stream: &str, task: Option<i64>) -> Option<usize> {
        match self.wiring.route(stream, task) {
            Ok(at) => Some(at),
            Err(why) => {
                self.fault.get_or_insert(why);
                None
            }
        }
    }

    fn finish_batch(&mut self, stream: usize) {
        let rows = self.streams[stream].rows;
        if rows == 0 || self.fault.is_some() {
            return;
        }
        let fresh = StreamBuffer::new(&self.wiring.streams[stream], rows);
        let StreamBuffer { columns, mut watermarks, tracking, .. } =
            std::mem::replace(&mut self.streams[stream], fresh);
        let watermarks = (!watermarks.is_empty()).then(|| {
            watermarks.resize(rows, Watermark::START);
            watermarks
        });
        let batch = Batch::new(columns.into_iter().map(ColumnBuilder::finish).collect(), rows);
        self.ready.push(Batch {
            stream,
            watermarks,
            tracking: Some(tracking).filter(|tracking| !tracking.is_empty()),
            ..batch
        });
    }
}

impl StreamBuffer {
    fn new(stream: &Stream, capacity: usize) -> Self {
        let kinds = stream
            .fields
            .iter()
            .map(|field| &field.kind)
            .chain((stream.direct || stream.merged).then_some(&Type::BigInt));
        let builder = |kind: &Type| match kind.layout() {
            Layout::Text => {
                ColumnBuilder::Texts(StringBuilder::with_capacity(capacity, capacity * TYPICAL_TEXT_BYTES))
            }
            Layout::Integer => ColumnBuilder::Integers(Int64Builder::with_capacity(capacity)),
            _ => ColumnBuilder::Other(kind.clone(), Vec::with_capacity(capacity)),
        };
        Self { columns: kinds.map(builder).collect(), rows: 0, watermarks: Vec::new(), tracking: Vec::new() }
    }
}

impl ColumnBuilder {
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
