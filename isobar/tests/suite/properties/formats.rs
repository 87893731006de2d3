//! Random values of every type, written in every format of files, read back the same.

use rand::prelude::*;

use crate::fuzz::random;
use crate::harness::workspace::{Workspace, files};

const ROWS: usize = 60;
const FLAT: [&str; 20] = [
    "BOOLEAN",
    "TINYINT",
    "SMALLINT",
    "INT",
    "BIGINT",
    "FLOAT",
    "DOUBLE",
    "DECIMAL(5, 2)",
    "DECIMAL(38, 10)",
    "STRING",
    "BYTES",
    "DATE",
    "TIME(0)",
    "TIME(3)",
    "TIMESTAMP(0)",
    "TIMESTAMP(3)",
    "TIMESTAMP(6)",
    "TIMESTAMP(9)",
    "TIMESTAMP_LTZ(3)",
    "TIMESTAMP_LTZ(9)",
];

fn digits(most: usize, random: &mut StdRng) -> String {
    (0..random.random_range(1..=most)).map(|_| *['0', '0', '1', '5', '9'].choose(random).unwrap()).collect()
}

/// Text that casts to the type.
fn text(kind: &str, random: &mut StdRng) -> String {
    let sign = *["", "-"].choose(random).unwrap();
    let clock = format!(
        "{:02}:{:02}:59.{}",
        random.random_range(0..24),
        random.random_range(0..60),
        digits(9, random)
    );
    let years: &[u32] =
        if kind.ends_with("(9)") { &[1700, 1969, 2024, 2250] } else { &[2, 1582, 1969, 1970, 2024, 9998] };
    let day = format!("{:04}-{:02}-28", years.choose(random).unwrap(), random.random_range(1..13));
    match kind {
        "BOOLEAN" => random.random::<bool>().to_string(),
        "TINYINT" => random.random::<i8>().to_string(),
        "SMALLINT" => random.random::<i16>().to_string(),
        "INT" => random.random::<i32>().to_string(),
        "BIGINT" => random.random::<i64>().to_string(),
        "FLOAT" | "DOUBLE" if random.random_ratio(1, 8) => {
            ["NaN", "Infinity", "-Infinity", "-0.0"].choose(random).unwrap().to_string()
        }
        "FLOAT" => format!("{:e}", f32::from_bits(random.random())),
        "DOUBLE" => format!("{:e}", f64::from_bits(random.random())),
        "DECIMAL(5, 2)" => format!("{sign}{}.{}", digits(3, random), digits(2, random)),
        "DECIMAL(38, 10)" => format!("{sign}{}.{}", digits(28, random), digits(10, random)),
        "STRING" | "BYTES" => {
            let pieces = [
                "a", "é", "😀", " ", ",", ";", "\"", "''", "\\", "\n", "\r", "\t", "\u{1}", "#", "null",
                "NULL", "sep=", "{", "\u{feff}",
            ];
            (0..random.random_range(0..5)).map(|_| *pieces.choose(random).unwrap()).collect()
        }
        "DATE" => day,
        "TIME(0)" | "TIME(3)" => clock,
        _ => format!("{day} {clock}"),
    }
}

fn value(kind: &str, random: &mut StdRng) -> String {
    let text = if random.random_ratio(1, 10) { "NULL".into() } else { format!("'{}'", text(kind, random)) };
    format!("CAST({text} AS {kind})")
}

#[test]
fn every_type_reads_back_from_every_format() {
    let random = &mut random();
    for format in ["csv", "json", "debezium-json", "parquet", "avro"] {
        for is_nested in [false, true].into_iter().take(if format == "csv" { 1 } else { 2 }) {
            let nest = |kind: &str| {
                if is_nested { format!("ROW<a ARRAY<{kind}>, m MAP<STRING, {kind}>>") } else { kind.into() }
            };
            let columns =
                Vec::from_iter(FLAT.iter().zip(0..).map(|(kind, index)| format!("c{index} {}", nest(kind))))
                    .join(", ");
            let mut cell = |kind| match is_nested {
                true => format!(
                    "CAST(ROW(ARRAY[{}], MAP['k', {}]) AS {})",
                    value(kind, random),
                    value(kind, random),
                    nest(kind)
                ),
                false => value(kind, random),
            };
            let rows =
                Vec::from_iter((0..ROWS).map(|_| format!("({})", FLAT.map(&mut cell).join(", ")))).join(", ");
            let null = if format == "csv" { ", 'csv.null-literal' = '-'" } else { "" };
            let workspace = Workspace::empty();
            let table = format!(
                "SET 'table.local-time-zone' = 'Asia/Kathmandu'; CREATE TABLE t ({columns}) WITH ({}{null});",
                files("out", format)
            );
            let written = workspace.query(&format!("{table} SELECT * FROM (VALUES {rows})"));
            workspace.query(&format!("{table} INSERT INTO t VALUES {rows}"));
            let read = workspace.query(&format!("{table} SELECT * FROM t"));
            assert_eq!(read.iter().zip(&written).find(|(read, written)| read != written), None, "{format}");
            assert_eq!(read.len(), written.len(), "{format}");
        }
    }
}
