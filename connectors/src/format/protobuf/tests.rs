//! Protobuf, from a table's options to its rows and back. Messages are written out byte by byte.

use isobar_dataflow::FaultKind::BadRow;
use isobar_types::Type;
use protox::prost::Message as _;
use protox::prost_reflect::{DynamicMessage, Value as Held};

use super::*;
use crate::format::registry::Parsed;
use crate::format::testing::*;

fn proto3(fields: &str) -> String {
    format!("syntax = \"proto3\"; package shop; message Item {{ {fields} }}")
}

fn with_x(kind: Type, fields: &str) -> TableSpec {
    single(kind, "protobuf", &[("protobuf.schema", &proto3(fields))])
}

fn read_one(table: &TableSpec, message: &[u8]) -> Decoded {
    read_messages(table, &[Some(message.to_vec())])
}

fn write_one(table: &TableSpec, row: Row) -> Result<Vec<u8>> {
    Ok(write_messages(table, &batch_of(table, &[row]))?.remove(0).unwrap())
}

#[test]
fn every_type_reads_back_by_a_derived_schema() {
    let mut samples = flat_samples();
    for (kind, values) in flat_samples() {
        let rows = values.iter().map(|value| Value::List(vec![value.clone()])).collect();
        let entry = Value::List(vec![7_i64.into(), values[0].clone()]);
        samples.push((Type::Row(vec![Field::new("inner", kind.clone())]), rows));
        samples.push((Type::Map(Type::Int.into(), kind.clone().into()), vec![Value::List(vec![entry])]));
        samples.push((Type::Array(kind.into()), vec![Value::List(values)]));
    }
    let schema = derive::schema_text(&table_of(&samples, &[]).0.columns).unwrap();
    assert_message_round_trip(&samples, &[("format", "protobuf"), ("protobuf.schema", &schema)]);
}

#[test]
fn each_kind_of_field_has_the_bytes_that_the_specification_gives() {
    let colour = "enum Colour { RED = 0; BLUE = 2; } Colour x = 1;";
    let cases: [(&str, Type, &[u8], &str); 8] = [
        ("int32 x = 1;", Type::Int, b"\x08\x96\x01", "150"),
        ("sint64 x = 1;", Type::BigInt, b"\x08\x03", "-2"),
        ("fixed32 x = 1;", Type::BigInt, b"\x0d\xff\xff\xff\xff", "4294967295"),
        (
            "fixed64 x = 1;",
            Type::Decimal(20, 0),
            b"\x09\xff\xff\xff\xff\xff\xff\xff\xff",
            "18446744073709551615",
        ),
        ("repeated int32 x = 6;", Type::Array(Type::Int.into()), b"\x32\x03\x03\x8e\x02", "[3,270]"),
        (colour, Type::String, b"\x08\x02", "BLUE"),
        (colour, Type::String, b"\x08\x07", "7"),
        (colour, Type::TinyInt, b"\x08\x02", "2"),
    ];
    for (fields, kind, bytes, shown) in cases {
        let table = with_x(kind, fields);
        let mut decoded = read_one(&table, bytes);
        assert_eq!(decoded.lines, [shown], "{fields}");
        assert_eq!(write_one(&table, decoded.rows.remove(0)).unwrap(), bytes, "{fields}");
    }
}

#[test]
fn a_field_that_comes_twice_is_merged_as_the_specification_says() {
    let read = |kind, fields, bytes| read_one(&with_x(kind, fields), bytes).lines.remove(0);
    let pair = Type::Row(vec![Field::new("a", Type::Int), Field::new("b", Type::Int)]);
    let counts = Type::Map(Type::Int.into(), Type::Int.into());
    assert_eq!(read(Type::Int, "int32 x = 1;", b"\x08\x01\x13\x08\x09\x14\x08\x02"), "2");
    assert_eq!(
        read(Type::Array(Type::Int.into()), "repeated int32 x = 1;", b"\x08\x01\x0a\x02\x02\x03"),
        "[1,2,3]"
    );
    assert_eq!(read(Type::Int, "oneof o { int32 x = 1; int32 y = 2; }", b"\x08\x01\x10\x02"), "NULL");
    assert_eq!(
        read(pair, "message P { int32 a = 1; int32 b = 2; } P x = 1;", b"\x0a\x02\x08\x01\x0a\x02\x10\x02"),
        r#"{"a":1,"b":2}"#
    );
    assert_eq!(
        read(counts, "map<int32, int32> x = 1;", b"\x0a\x02\x08\x01\x0a\x00\x0a\x04\x08\x01\x10\x05"),
        r#"{"0":0,"1":5}"#
    );
}

#[test]
fn the_library_and_isobar_read_each_others_integers() {
    let samples: [i64; 7] = [0, -1, 300, i32::MIN.into(), u32::MAX.into(), i64::MIN, i64::MAX];
    for kind in [
        "int32", "sint32", "sfixed32", "uint32", "fixed32", "int64", "sint64", "sfixed64", "uint64",
        "fixed64",
    ] {
        let fields = format!("{kind} x = 1;");
        let descriptor = Schema::parse(&proto3(&fields), &[]).unwrap().message_at(&[0]).unwrap();
        let table = with_x(Type::BigInt, &fields);
        for number in samples {
            let mut message = DynamicMessage::new(descriptor.clone());
            let narrowed = [
                Some(Held::I64(number)),
                number.try_into().ok().map(Held::I32),
                number.try_into().ok().map(Held::U32),
                number.try_into().ok().map(Held::U64),
            ];
            let fits =
                narrowed.into_iter().flatten().any(|held| message.try_set_field_by_number(1, held).is_ok());
            let expected = fits.then(|| message.encode_to_vec());
            assert_eq!(write_one(&table, vec![number.into()]).ok(), expected, "{kind} {number}");
            if let Some(bytes) = expected {
                assert_eq!(read_one(&table, &bytes).lines, [number.to_string()], "{kind}");
            }
        }
    }
}

#[test]
fn only_a_field_that_can_be_absent_is_null() {
    let schema = r#"syntax = "proto3"; import "google/protobuf/wrappers.proto";
        message M { int32 plain = 1; optional int32 maybe = 2; google.protobuf.Int32Value wrapped = 3; repeated int32 all = 4; }"#;
    let kinds = [
        ("plain", Type::Int),
        ("maybe", Type::Int),
        ("wrapped", Type::Int),
        ("all", Type::Array(Type::Int.into())),
    ];
    let read = |defaults, message: &[u8]| {
        let options =
            [("format", "protobuf"), ("protobuf.schema", schema), ("protobuf.read-default-values", defaults)];
        read_one(&table(&kinds.clone().map(|(name, kind)| Field::new(name, kind)), &options), message).lines
    };
    assert_eq!(read("false", b""), ["0|NULL|NULL|NULL"]);
    assert_eq!(read("false", b"\x10\x00\x1a\x00"), ["0|0|0|NULL"]);
    assert_eq!(read("true", b""), ["0|0|NULL|[]"]);
}

#[test]
fn proto2_has_defaults_and_required_fields() {
    let schema = r#"message M { required int32 id = 1; optional string name = 2 [default = "none"]; }"#;
    let table = people("protobuf", &[("protobuf.schema", schema)]);
    assert_eq!(read_one(&table, b"\x08\x01").lines, ["1|NULL"]);
    let with_defaults =
        people("protobuf", &[("protobuf.schema", schema), ("protobuf.read-default-values", "true")]);
    assert_eq!(read_one(&with_defaults, b"\x08\x01").lines, ["1|none"]);
    let error = write_one(&table, vec![Value::Null, "Ann".into()]).unwrap_err();
    assert_eq!(error.to_string(), "the Protobuf field M.id is required, and its value is NULL");
    let without_id = message_format(&table.select(&[1])).unwrap();
    assert_eq!(without_id.check_writing().unwrap_err(), "the field M.id is required; add a column for it");
}

#[test]
fn a_message_that_is_broken_or_out_of_range_is_a_bad_row() {
    let table = with_x(Type::Int, "uint32 x = 1;");
    let bodies: [&[u8]; 4] =
        [b"\x08", b"\x08\xff\xff\xff\xff\x0f", b"\0\0\0\0\x01\0\x08\x01", b"\x08\x01\x10\x05"];
    let decoded = read_messages(&table, &bodies.map(|body| Some(body.to_vec())));
    assert_eq!(decoded.lines, ["1"]);
    decoded.assert_faults(&[
        (BadRow, "message 0: the message is not a shop.Item ("),
        (BadRow, "message 1, column `x`: the value is out of range for INT"),
        (BadRow, "message 2: the message is not a shop.Item ("),
    ]);
    assert!(decoded.faults[2].1.ends_with("use 'protobuf-confluent'"));
}

#[test]
fn a_row_that_would_lose_a_value_is_not_written() {
    let error = write_one(&with_x(Type::Int, "uint32 x = 1;"), vec![(-1_i64).into()]).unwrap_err();
    assert_eq!(error.to_string(), "the Protobuf field shop.Item.x cannot hold this INT");
    let either =
        people("protobuf", &[("protobuf.schema", &proto3("oneof who { int32 id = 1; string name = 2; }"))]);
    assert_eq!(write_one(&either, vec![0_i64.into(), Value::Null]).unwrap(), b"\x08\x00");
    let error = write_one(&either, vec![0_i64.into(), "Ann".into()]).unwrap_err();
    assert!(error.to_string().starts_with("the Protobuf field shop.Item.name is in a oneof that has"));
}

#[test]
fn a_message_is_found_by_its_name_or_its_java_class() {
    let text = "syntax = \"proto3\"; package shop; message Line {} message Order { message Line {} }";
    let schema = Schema::parse(text, &[]).unwrap();
    for (name, indexes) in [
        ("Line", &[0][..]),
        ("shop.Order", &[1]),
        ("com.acme.ShopProto$Order$Line", &[1, 0]),
        ("com.acme.Line", &[0]),
    ] {
        assert_eq!(schema.message_called(Some(name)).unwrap().0, indexes, "{name}");
    }
    for name in [None, Some("BackOrder")] {
        assert!(schema.message_called(name).unwrap_err().ends_with("shop.Line, shop.Order, shop.Order.Line"));
    }
}

#[test]
fn indexes_count_the_messages_that_the_text_has() {
    let short = proto3("map<string, int32> m = 1; message Part {}");
    // Confluent's Java client registers a map so.
    let long = proto3(
        "repeated MEntry m = 1; message MEntry { option map_entry = true; string key = 1; int32 value = 2; } message Part {}",
    );
    for (text, at) in [(short, 0), (long, 1)] {
        let schema = Schema::parse(&text, &[]).unwrap();
        assert_eq!(schema.message_at(&[0, at]).unwrap().name(), "Part");
        assert!(schema.message_at(&[0]).unwrap().get_field(1).unwrap().is_map());
    }
    for (indexes, bytes) in [(&[0][..], &[0][..]), (&[1, 0], &[4, 2, 0])] {
        let mut written = Vec::new();
        put_indexes(indexes, &mut written);
        assert_eq!(written, bytes);
        assert_eq!(take_indexes(&mut &*bytes).unwrap(), indexes);
    }
    assert_eq!(take_indexes(&mut &[0xfe, 0xff, 0xff, 0xff, 0x7f][..]), None);
}

#[test]
fn confluents_options_need_no_file() {
    let text = r#"syntax = "proto3"; import "confluent/meta.proto";
        message M { int32 x = 1 [(confluent.field_meta) = { params: [{ key: "connect.type", value: "int16" }] }]; }"#;
    assert_eq!(
        read_one(&single(Type::Int, "protobuf", &[("protobuf.schema", text)]), b"\x08\x01").lines,
        ["1"]
    );
}

#[test]
fn a_schema_that_does_not_fit_the_table_is_refused() {
    let refused = |table| refusal(message_format(&table));
    assert!(
        refused(people("protobuf", &[("protobuf.message-class-name", "a.B")]))
            .contains("'protobuf.schema-file'")
    );
    assert!(refused(with_x(Type::Int, "int32 x = ;")).starts_with("the Protobuf schema is wrong: schema:1:"));
    assert_eq!(
        refused(with_x(Type::Int, "int32 xs = 1;")),
        "the message shop.Item has no field for `x`; the nearest is `xs`"
    );
    assert!(
        refused(with_x(Type::Int, "string x = 1;"))
            .starts_with("the field shop.Item.x is string, which does not fit INT")
    );
    assert!(refused(with_x(Type::Int, "repeated int32 x = 1;")).contains("is repeated int32,"));
    let odd = derive::schema_text(&[Field::new("a = 1; int32 b", Type::Int)]);
    assert!(odd.unwrap_err().contains("cannot name a Protobuf field"));
}
