//! Parquet, from a table's options to its rows and back.

use arrow::array::{Array, Int64Array, StringArray, TimestampNanosecondArray};
use isobar_types::{Value, text};
use parquet::arrow::arrow_reader::ParquetRecordBatchReaderBuilder;
use rand::prelude::*;

use super::*;
use crate::format::plan_files;
use crate::format::testing::{
    Row, batch_of, nested_samples, people, plan, refusal, rows_of, single, table_of,
};

fn format_of(table: &TableSpec) -> Parquet {
    let Ok(FileFormat::Parquet(format)) = plan(table, plan_files) else { panic!("it is not Parquet") };
    format
}

/// Writes the batch in two parts, of which the first has `first_rows`.
fn write(format: &Parquet, batch: &Batch, first_rows: usize) -> Result<bytes::Bytes> {
    let mut writer = format.writer()?;
    format.write(&batch.slice(0, first_rows).columns, &mut writer)?;
    format.write(&batch.slice(first_rows, batch.rows - first_rows).columns, &mut writer)?;
    Ok(writer.into_inner().unwrap().into())
}

fn read(format: &Parquet, file: bytes::Bytes, batch_rows: usize) -> Vec<Row> {
    let reader = ParquetRecordBatchReaderBuilder::try_new(file).unwrap().with_batch_size(batch_rows);
    reader.build().unwrap().flat_map(|records| rows_of(&format.read(&records.unwrap()).unwrap())).collect()
}

/// Reads another program's column into the table.
fn import_into(
    table: &TableSpec,
    name: &str,
    column: impl Array + 'static,
) -> std::result::Result<Vec<Row>, String> {
    let records = RecordBatch::try_from_iter([(name, Arc::new(column) as ArrayRef)]).unwrap();
    format_of(table).read(&records).map(|batch| rows_of(&batch)).map_err(|error| error.to_string())
}

#[test]
fn every_type_reads_back_in_batches_of_any_size() {
    let (table, batch) = table_of(&nested_samples(), &[("format", NAME)]);
    let format = format_of(&table);
    let mut random = StdRng::seed_from_u64(1);
    for _ in 0..3 {
        let file = write(&format, &batch, random.random_range(1..batch.rows)).unwrap();
        assert_eq!(read(&format, file, random.random_range(1..=batch.rows)), rows_of(&batch));
    }
}

#[test]
fn each_compression_is_used_and_reads_back() {
    for codec in ["SNAPPY", "GZIP", "ZSTD", "LZ4_RAW", "BROTLI", "UNCOMPRESSED"] {
        let table =
            people(NAME, &[("parquet.compression", &codec.to_lowercase()), ("parquet.page.size", "1")]);
        let rows = [vec![1_i64.into(), "Ann".into()], vec![Value::Null, "Bo".into()]];
        let file = write(&format_of(&table), &batch_of(&table, &rows), 1).unwrap();
        let reader = ParquetRecordBatchReaderBuilder::try_new(file.clone()).unwrap();
        assert!(reader.metadata().row_group(0).column(0).compression().to_string().starts_with(codec));
        assert_eq!(read(&format_of(&table), file, 10), rows);
    }
    let unknown = people(NAME, &[("parquet.compression", "lzo")]);
    assert!(refusal(plan(&unknown, plan_files)).starts_with("'parquet.compression' must be 'SNAPPY' or"));
}

#[test]
fn columns_go_by_name_in_any_case_and_a_missing_one_is_null() {
    let rows = import_into(&people(NAME, &[]), "ID", Int64Array::from(vec![7]));
    assert_eq!(rows.unwrap(), [vec![7_i64.into(), Value::Null]]);
}

#[test]
fn a_column_that_does_not_fit_is_named() {
    let table = people(NAME, &[]);
    let text = import_into(&table, "id", StringArray::from(vec!["7"])).unwrap_err();
    assert_eq!(text, "column `id`: the file has Utf8 where the table has INT; declare a type that fits");
    let large = import_into(&table, "id", Int64Array::from(vec![1 << 40])).unwrap_err();
    assert!(large.starts_with("column `id`: a value is not a valid INT ("), "{large}");
}

#[test]
fn a_time_before_1970_is_rounded_down() {
    let kind = Type::Timestamp(3);
    let rows = import_into(&single(kind.clone(), NAME, &[]), "x", TimestampNanosecondArray::from(vec![-1]));
    assert_eq!(rows.unwrap(), [[text::parse(&kind, "1969-12-31 23:59:59.999").unwrap()]]);
}

#[test]
fn nanoseconds_that_parquet_cannot_hold_are_refused() {
    let kind = Type::Timestamp(9);
    let table = single(kind.clone(), NAME, &[]);
    let batch = batch_of(&table, &[vec![text::parse(&kind, "2300-01-01 00:00:00").unwrap()]]);
    assert!(write(&format_of(&table), &batch, 1).unwrap_err().to_string().contains("only from 1678 to 2261"));
}
