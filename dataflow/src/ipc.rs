//! A batch as bytes, for the way to another worker and for the output that a sink keeps in a checkpoint.
//! Its columns, keys and traces are an Arrow IPC stream.

use arrow::array::{RecordBatch, RecordBatchOptions};
use arrow::datatypes::{Field, Schema};
use arrow::ipc::reader::StreamDecoder;
use arrow::ipc::writer::StreamWriter;
use serde::{Deserialize, Deserializer, Serialize, Serializer, de, ser};

use crate::{Batch, Due, Keys, RowKind, Tracking, Watermark};

#[derive(Serialize, Deserialize)]
struct Encoded<'a> {
    #[serde(with = "serde_bytes")]
    stream: &'a [u8],
    /// Whether two columns of keys follow the batch's own.
    keyed: bool,
    /// Whether one of traces comes last.
    traced: bool,
    kinds: Option<Vec<RowKind>>,
    watermarks: Option<Vec<Watermark>>,
    tracking: Option<Vec<Tracking>>,
    due: Due,
}

fn write(batch: &Batch) -> crate::Result<Vec<u8>> {
    let keys = batch.keys.as_ref().map(Keys::columns).transpose()?.into_iter().flatten();
    let columns: Vec<_> =
        batch.clone().expanded()?.columns.into_iter().chain(keys).chain(batch.traces.clone()).collect();
    let fields: Vec<_> =
        columns.iter().map(|column| Field::new("", column.data_type().clone(), true)).collect();
    let options = RecordBatchOptions::new().with_row_count(Some(batch.rows));
    let records = RecordBatch::try_new_with_options(Schema::new(fields).into(), columns, &options)?;
    let mut writer = StreamWriter::try_new(Vec::new(), &records.schema())?;
    writer.write(&records)?;
    Ok(writer.into_inner()?)
}

impl Serialize for Batch {
    fn serialize<S: Serializer>(&self, out: S) -> Result<S::Ok, S::Error> {
        let stream = &write(self).map_err(ser::Error::custom)?;
        let kinds = self.kinds.clone();
        let watermarks = self.watermarks.clone();
        let tracking = self.tracking.clone();
        let keyed = self.keys.is_some();
        let traced = self.traces.is_some();
        Encoded { stream, keyed, traced, kinds, watermarks, tracking, due: self.due }.serialize(out)
    }
}

impl<'de> Deserialize<'de> for Batch {
    fn deserialize<D: Deserializer<'de>>(input: D) -> Result<Self, D::Error> {
        let encoded = Encoded::deserialize(input)?;
        // Arrow panics at some of the ways in which a stream can be malformed.
        let batch = std::panic::catch_unwind(|| read(encoded)).ok().flatten();
        batch.ok_or_else(|| de::Error::custom("a batch is malformed"))
    }
}

fn read(Encoded { stream, keyed, traced, kinds, watermarks, tracking, due }: Encoded) -> Option<Batch> {
    let (_, mut columns, rows) = StreamDecoder::new().decode(&mut stream.into()).ok()??.into_parts();
    let traces = columns.pop_if(|_| traced);
    let key_count = if keyed { Keys::COLUMNS } else { 0 };
    let key_columns = columns.split_off(columns.len().checked_sub(key_count)?);
    let keys = keyed.then(|| Keys::from_columns(&key_columns[0], &key_columns[1]));
    let lengths =
        [kinds.as_ref().map(Vec::len), watermarks.as_ref().map(Vec::len), tracking.as_ref().map(Vec::len)];
    let is_whole = lengths.iter().flatten().all(|length| *length == rows);
    is_whole.then(|| Batch {
        columns,
        rows,
        kinds,
        watermarks,
        keys,
        tracking,
        traces,
        due,
        ..Batch::default()
    })
}

#[cfg(test)]
mod tests {
    use super::*;
    use isobar_types::{Type, Value, column};

    fn through_the_wire(batch: &Batch) -> Batch {
        postcard::from_bytes(&postcard::to_stdvec(batch).unwrap()).unwrap()
    }

    #[test]
    fn a_slice_of_nested_keyed_changes_arrives_as_it_left() {
        let lists = [Value::Null, Value::List(vec!["a".into(), Value::Null]), Value::List(Vec::new())];
        let columns = vec![column::build(&Type::Array(Type::String.into()), lists.iter())];
        let whole = Batch {
            keys: Some(Keys::encode(&columns, 3)),
            kinds: Some(vec![RowKind::Insert, RowKind::Delete, RowKind::UpdateAfter]),
            watermarks: Some(vec![Watermark::START, Watermark(1), Watermark(2)]),
            ..Batch::new(columns, 3)
        };
        let sent = whole.slice(1, 2);
        let got = through_the_wire(&whole.slice(1, 2));
        assert_eq!(
            (&got.columns, &got.kinds, &got.watermarks),
            (&sent.columns, &sent.kinds, &sent.watermarks)
        );
        assert_eq!(got.keys.unwrap().get(1), sent.keys.unwrap().get(1));
    }

    #[test]
    fn rows_with_no_columns_keep_their_number() {
        assert_eq!(through_the_wire(&Batch::new(Vec::new(), 7)).rows, 7);
    }
}
