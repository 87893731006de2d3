//! Tables of calls, each with the value or the message that it gives.

use isobar_types::Type;

use crate::Expr;
use crate::testing::expressions::{array, assert_outcome, double, int, null, outcome, text, typed};

#[track_caller]
fn assert_calls(cases: &[(&str, &[Expr], &str)]) {
    for (name, arguments, expected) in cases {
        assert_outcome(
            &outcome(arguments, |arguments| Expr::call(name, arguments)),
            expected,
            (name, arguments),
        );
    }
}

#[test]
fn signatures() {
    assert_calls(&[
        ("NO_SUCH", &[], "this build of isobar has no function NO_SUCH"),
        ("UPPER", &[], "UPPER takes 1 argument, and this call has 0"),
        ("SUBSTR", &[text("a")], "SUBSTR takes 2 to 3 arguments, and this call has 1"),
        ("CONCAT", &[], "CONCAT takes 1 or more arguments, and this call has 0"),
        (
            "LEFT",
            &[text("a"), text("b")],
            "argument 2 of LEFT must be a whole number, and is STRING; CAST it",
        ),
        ("GREATEST", &[int(1), text("b")], "the arguments of GREATEST mix INT and STRING…"),
        ("ARRAY_MAX", &[int(1)], "ARRAY_MAX needs an array, and this is INT"),
        ("REGEXP", &[text("a"), text("(")], "argument 2 of REGEXP is wrong: '(' is not a valid pattern…"),
        ("YEAR", &[text("soon")], "argument 1 of YEAR is wrong: 'soon' cannot be read as TIMESTAMP…"),
        ("UPPER", &[null(Type::String)], "NULL"),
        ("CHAR_LENGTH", &[int(123)], "3"),
    ]);
}

#[test]
fn strings() {
    assert_calls(&[
        ("SUBSTRING", &[text("Zürich ✈"), int(2), int(2)], "ür"),
        ("SUBSTRING", &[text("abc"), int(-2)], "bc"),
        ("SUBSTRING", &[text("abc"), int(1), int(-1)], "NULL"),
        ("RIGHT", &[text("abc"), int(5)], "abc"),
        ("$OVERLAY", &[text("abcdef"), text("XY"), int(2), int(3)], "aXYef"),
        ("LPAD", &[text("é"), int(3), text("ab")], "abé"),
        ("RPAD", &[text("abc"), int(2), text("x")], "ab"),
        (
            "REPEAT",
            &[text("ab"), int(100_000)],
            "REPEAT: the result would be 200000 long, and the limit is 131072",
        ),
        ("REPLACE", &[text("aXbX"), text("X"), text("--")], "a--b--"),
        ("TRANSLATE", &[text("abc"), text("ab"), text("x")], "xc"),
        ("CONCAT_WS", &[text("-"), text("a"), null(Type::String), text("b")], "a-b"),
        ("SPLIT_INDEX", &[text("a,b,c"), int(44), int(1)], "b"),
        ("SPLIT_INDEX", &[text("a,b,c"), text(","), int(3)], "NULL"),
        ("INITCAP", &[text("hello wORLD")], "Hello World"),
        ("LOCATE", &[text("✈"), text("Zürich ✈")], "8"),
        ("INSTR", &[text("abab"), text("ab"), int(-1), int(2)], "1"),
        ("ELT", &[int(2), text("a"), text("b")], "b"),
        ("ELT", &[int(0), text("a")], "NULL"),
        (
            "PRINTF",
            &[text("%-3s|%04d|%x|%.1f%%"), text("a"), int(-5), int(-1), double(0.25)],
            "a  |-005|ffffffff|0.3%",
        ),
        ("PRINTF", &[text("%d"), text("a")], "NULL"),
        ("PRINTF", &[text("%q")], "PRINTF: %q is not supported…"),
    ]);
}

#[test]
fn patterns() {
    assert_calls(&[
        ("$LIKE", &[text("a.c"), text("a_c")], "TRUE"),
        ("$LIKE", &[text("abc"), text("a.c")], "FALSE"),
        ("$LIKE", &[text("50%"), text("50!%"), text("!")], "TRUE"),
        ("$SIMILAR", &[text("ab1"), text("(a|b)+[[:DIGIT:]]")], "TRUE"),
        ("REGEXP", &[text("a\n"), text("a$")], "TRUE"),
        ("REGEXP", &[text("aa"), text("a*+a")], "FALSE"),
        ("REGEXP_REPLACE", &[text("é1"), text(r"\w"), text("$0")], "é$0"),
        ("REGEXP_COUNT", &[text("aab"), text("a*")], "3"),
        ("REGEXP_INSTR", &[text("éb"), text("b")], "2"),
        ("REGEXP_EXTRACT", &[text("k=v"), text("(.)=(.)"), int(2)], "v"),
        ("REGEXP_EXTRACT_ALL", &[text("a1b2"), text(r"(\d)")], "[1, 2]"),
        ("REGEXP_EXTRACT_ALL", &[text("a1b2"), text(r"(\d)"), int(2)], "NULL"),
    ]);
}

#[test]
fn numbers() {
    assert_calls(&[
        ("ROUND", &[double(2.675), int(2)], "2.68"),
        ("ROUND", &[int(-125), int(-1)], "-130"),
        ("TRUNCATE", &[double(-1.999), int(1)], "-1.9"),
        ("ROUND", &[typed("9.5", Type::Decimal(2, 1))], "10"),
        ("FLOOR", &[typed("-1.5", Type::Decimal(2, 1))], "-2"),
        ("CEIL", &[typed("-1.5", Type::Decimal(2, 1))], "-1"),
        ("ABS", &[int(-2_147_483_648)], "-2147483648"),
        ("LOG", &[int(2), int(4)], "2.0"),
        ("LOG", &[int(1)], "0.0"),
        ("RAND_INTEGER", &[int(0)], "RAND_INTEGER: the bound must be positive, and is 0"),
    ]);
}

#[test]
fn times() {
    let time = || typed("2013-05-15 13:07:09.250", Type::Timestamp(3));
    assert_calls(&[
        ("DAYOFWEEK", &[time()], "4"),
        ("DATE_FORMAT", &[time(), text("d MMM yy, h:mm a")], "15 May 13, 1:07 PM"),
        ("$FLOOR_TO", &[time(), text("WEEK")], "2013-05-12 00:00:00.000"),
        ("$CEIL_TO", &[time(), text("QUARTER")], "2013-07-01 00:00:00.000"),
        ("$MONTHS_BETWEEN", &[time(), typed("2013-03-16", Type::Date)], "-1"),
        ("TO_TIMESTAMP", &[text("5 Mar 13, 1:07 PM"), text("d MMM yy, h:mm a")], "2013-03-05 13:07:00.000"),
        ("TO_TIMESTAMP", &[text("soon")], "NULL"),
        ("TO_TIMESTAMP_LTZ", &[int(1500), int(3)], "1970-01-01 00:00:01.500"),
        ("TO_TIMESTAMP_LTZ", &[int(1), int(10)], "TO_TIMESTAMP_LTZ: the precision must be from 0…"),
        ("UNIX_TIMESTAMP", &[text("1970-01-01 00:01:00")], "60"),
        ("FROM_UNIXTIME", &[int(60), text("HH:mm")], "00:01"),
        (
            "CONVERT_TZ",
            &[text("2013-07-01 12:00:00"), text("UTC"), text("America/New_York")],
            "2013-07-01 08:00:00",
        ),
        (
            "CONVERT_TZ",
            &[text(""), text("UTC"), text("Mars")],
            "argument 3 of CONVERT_TZ is wrong: 'Mars' is not a time zone…",
        ),
    ]);
}

#[test]
fn collections() {
    assert_calls(&[
        ("$ITEM", &[array(&[5, 6]), int(2)], "6"),
        ("$ITEM", &[array(&[5, 6]), int(0)], "NULL"),
        ("ARRAY_POSITION", &[array(&[5, 0]), int(0)], "2"),
        (
            "ARRAY_CONTAINS",
            &[array(&[5]), text("5")],
            "ARRAY_CONTAINS cannot look for STRING among INT; CAST it",
        ),
        ("ARRAY_APPEND", &[array(&[1]), null(Type::Int)], "[1, NULL]"),
        ("ARRAY_PREPEND", &[array(&[1]), int(0)], "[0, 1]"),
        ("ARRAY_REMOVE", &[array(&[1, 2, 1]), int(1)], "[2]"),
        ("ARRAY_REVERSE", &[array(&[1, 2])], "[2, 1]"),
        ("ARRAY_DISTINCT", &[array(&[2, 0, 2])], "[2, 0]"),
        ("ARRAY_CONCAT", &[array(&[1]), array(&[1, 0])], "[1, 1, 0]"),
        ("ARRAY_INTERSECT", &[array(&[1, 2, 2]), array(&[2, 2, 0])], "[2]"),
        ("ARRAY_UNION", &[array(&[1, 2]), array(&[2, 0])], "[1, 2, 0]"),
        ("ARRAY_EXCEPT", &[array(&[1, 2, 2]), array(&[2, 0])], "[1]"),
        ("ARRAY_SLICE", &[array(&[1, 2, 3, 4]), int(2), int(-2)], "[2, 3]"),
        ("ARRAY_SORT", &[array(&[1, 3, 2]), Expr::literal(false, Type::Boolean)], "[3, 2, 1]"),
        ("ELEMENT", &[array(&[1, 2])], "ELEMENT: the array has 2 elements, and may have only one"),
        ("MAP_FROM_ARRAYS", &[array(&[1, 1]), array(&[2, 3])], "{1=3}"),
        ("STR_TO_MAP", &[text("a=1,b")], "{a=1, b=NULL}"),
        ("$COLLECT", &[array(&[2, 1, 2])], "{1=1, 2=2}"),
    ]);
}

#[test]
fn encodings() {
    let url = || text("HTTP://me@example.com:80/a?k=v#top");
    assert_calls(&[
        ("MD5", &[text("")], "d41d8cd98f00b204e9800998ecf8427e"),
        ("SHA2", &[text(""), int(1)], "SHA2: the length must be 224, 256, 384 or 512, and is 1"),
        ("HEX", &[int(255)], "FF"),
        ("FROM_BASE64", &[text("aGk=")], "hi"),
        ("URL_DECODE", &[text("a+b%26c=d")], "a b&c=d"),
        ("URL_DECODE", &[text("100%")], "NULL"),
        ("PARSE_URL", &[url(), text("PROTOCOL")], "http"),
        ("PARSE_URL", &[url(), text("HOST")], "example.com"),
        ("PARSE_URL", &[url(), text("QUERY"), text("k")], "v"),
        ("PARSE_URL", &[url(), text("PATH"), text("k")], "NULL"),
        ("PARSE_URL", &[text("http://example.com:x/"), text("HOST")], "NULL"),
    ]);
}

#[test]
fn json() {
    let document = || text(r#"{"a": [{"c": 1}, {"c": "x"}]}"#);
    assert_calls(&[
        ("$JSON_READ", &[document(), text("$.a[1].c"), text("VALUE")], "x"),
        ("$JSON_READ", &[document(), text("$.a[*].c"), text("CONDITIONAL")], r#"[1,"x"]"#),
        ("$JSON_FAULT", &[document(), text("lax $.b"), text("VALUE")], "EMPTY"),
        ("$JSON_FAULT", &[document(), text("strict $.b"), text("VALUE")], "ERROR"),
        (
            "$JSON_READ",
            &[document(), text("a"), text("VALUE")],
            "argument 2 of JSON_READ is wrong: 'a' is not a JSON path…",
        ),
        ("$IS_JSON", &[document(), text("ARRAY")], "FALSE"),
        ("JSON_QUOTE", &[text("é/")], r#""\u00e9\/""#),
        ("JSON_STRING", &[array(&[1, 2])], "[1,2]"),
    ]);
}
