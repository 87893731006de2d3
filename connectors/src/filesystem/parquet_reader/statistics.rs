//! What a file's footer tells of its row groups before they are read.

use arrow::datatypes::DataType;
use isobar_dataflow::ColumnFilter;
use isobar_types::Value;
use parquet::arrow::arrow_reader::ArrowReaderMetadata;
use parquet::arrow::arrow_reader::statistics::StatisticsConverter;
use parquet::basic::{Encoding, SortOrder, Type as Physical};
use parquet::file::metadata::ColumnChunkMetaData;

use crate::format::parquet::{find, import};

/// For each row group, whether it may have a row that passes all the filters.
pub fn may_pass(file: &ArrowReaderMetadata, filters: &[ColumnFilter]) -> Vec<bool> {
    let mut may_pass = vec![true; file.metadata().num_row_groups()];
    for by_one in filters.iter().filter_map(|filter| may_pass_one(file, filter)) {
        for (by_all, by_one) in may_pass.iter_mut().zip(by_one) {
            *by_all &= by_one;
        }
    }
    may_pass
}

/// `None` if the file does not tell. A bound is converted as any value is, which keeps it a bound.
fn may_pass_one(file: &ArrowReaderMetadata, filter: &ColumnFilter) -> Option<Vec<bool>> {
    let name = file.schema().field(find(file.schema().fields(), &filter.column.name)?).name();
    let statistics = StatisticsConverter::try_new(name, file.schema(), file.parquet_schema()).ok()?;
    let leaf = statistics.parquet_column_index()?;
    let groups = file.metadata().row_groups();
    let least = import(&filter.column.kind, &statistics.row_group_mins(groups).ok()?).ok()?;
    let most = import(&filter.column.kind, &statistics.row_group_maxes(groups).ok()?).ok()?;
    let may_pass = |at: usize| {
        !has_sound_bounds(groups[at].column(leaf))
            || filter.may_pass(&Value::at(&least, at), &Value::at(&most, at))
    };
    Some((0..groups.len()).map(may_pass).collect())
}

/// Old writers compared bytes and unsigned numbers as if they were signed, and an INT96 has no order.
fn has_sound_bounds(chunk: &ColumnChunkMetaData) -> bool {
    let is_signed_number = matches!(chunk.column_type(), Physical::INT32 | Physical::INT64)
        && chunk.column_descr().sort_order() == SortOrder::SIGNED;
    let is_old = chunk.statistics().is_none_or(|statistics| statistics.is_min_max_deprecated());
    chunk.column_type() != Physical::INT96 && (is_signed_number || !is_old)
}

/// Whether the column at this position is text that each of these row groups holds as a dictionary alone.
pub fn is_dictionary(file: &ArrowReaderMetadata, root: usize, groups: &[usize]) -> bool {
    let schema = file.parquet_schema();
    let is_coded = |chunk: &ColumnChunkMetaData| {
        let has_plain_pages =
            chunk.page_encoding_stats_mask().is_some_and(|pages| pages.is_set(Encoding::PLAIN));
        chunk.dictionary_page_offset().is_some() && !has_plain_pages
    };
    *file.schema().field(root).data_type() == DataType::Utf8
        && (0..schema.num_columns()).find(|leaf| schema.get_column_root_idx(*leaf) == root).is_some_and(
            |leaf| groups.iter().all(|group| is_coded(file.metadata().row_group(*group).column(leaf))),
        )
}
