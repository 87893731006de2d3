//! Tables of operators and casts, each case with the value or the message that it gives.

use isobar_dataflow::Batch;
use isobar_types::Type::{
    self, BigInt, Boolean, Date, Decimal, Double, Float, Int, Time, Timestamp, TinyInt,
};
use isobar_types::time::HOUR;
use isobar_types::{Value, column};
use rand::Rng;

use super::Arithmetic::{Add, Divide, Multiply, Remainder, Subtract};
use super::Comparison::{AtLeast, AtMost, Distinct, Equal, Greater, Less, NotEqual};
use super::{Expr, Logic, can_assign, common_type, to_text};
use crate::testing::expressions::{array, assert_outcome, double, int, null, outcome, text, typed};
use crate::testing::for_each_seed;

fn hours(count: i64) -> Expr {
    Expr::literal(count * HOUR, Type::DayInterval)
}

fn row(fields: [Expr; 2]) -> Expr {
    Expr::call("ROW", fields.into()).unwrap()
}

#[test]
fn arithmetic() {
    let one_month = Expr::literal(1, Type::MonthInterval);
    let cases = [
        (int(2_147_483_647), Add, int(1), "-2147483648"),
        (int(2_147_483_647), Add, typed("1", BigInt), "2147483648"),
        (int(-7), Divide, int(2), "-3"),
        (int(-7), Remainder, int(2), "-1"),
        (int(1), Divide, int(0), "a query divided by zero…"),
        (null(Int), Divide, int(0), "NULL"),
        (double(1.0), Divide, int(0), "Infinity"),
        (typed("1.0", Decimal(2, 1)), Divide, int(3), "0.333333333333"),
        (typed("1.25", Decimal(3, 2)), Subtract, typed("0.5", Decimal(1, 1)), "0.75"),
        (typed("1.25", Decimal(3, 2)), Multiply, typed("-0.5", Decimal(1, 1)), "-0.625"),
        (typed("1.5", Decimal(2, 1)), Remainder, int(0), "a query divided by zero…"),
        (typed(&"9".repeat(38), Decimal(38, 0)), Add, int(1), "NULL"),
        (typed("2013-01-31", Date), Add, one_month.clone(), "2013-02-28"),
        (typed("2013-03-31", Date), Subtract, one_month, "2013-02-28"),
        (hours(47), Add, typed("2013-01-01", Date), "2013-01-02"),
        (typed("23:30:00", Time(0)), Add, hours(1), "00:30:00"),
        (
            typed("2013-01-01 00:00:00.000000001", Timestamp(9)),
            Subtract,
            hours(1),
            "2012-12-31 23:00:00.000000001",
        ),
        (
            typed("2013-01-01", Date),
            Subtract,
            typed("2013-01-01", Date),
            "DATE - DATE is not defined; use TIMESTAMPDIFF…",
        ),
        (text("1"), Add, int(1), "STRING + INT is not defined; CAST the operands to numbers"),
    ];
    for (left, operator, right, expected) in cases {
        let operands = [left, right];
        let actual = outcome(&operands, |operands| operator.of(operands[0].clone(), operands[1].clone()));
        assert_outcome(&actual, expected, (operator, operands));
    }
}

#[test]
fn comparisons() {
    let cases = [
        (int(1), Less, typed("1.5", Decimal(2, 1)), "TRUE"),
        (int(2), AtMost, typed("2", BigInt), "TRUE"),
        (typed(&"9".repeat(38), Decimal(38, 0)), Greater, typed("0.5", Decimal(38, 38)), "TRUE"),
        (double(-0.0), Equal, double(0.0), "TRUE"),
        (double(f64::NAN), AtLeast, double(f64::NAN), "FALSE"),
        (double(f64::NAN), NotEqual, double(f64::NAN), "TRUE"),
        (null(Int), Equal, null(Int), "NULL"),
        (null(Int), Distinct, null(Int), "FALSE"),
        (null(Double), Distinct, double(1.0), "TRUE"),
        (text("10"), Greater, int(9), "TRUE"),
        (text("10"), Greater, text("9"), "FALSE"),
        (text("10"), Equal, int(10), "STRING cannot be compared with INT…"),
        (text("2013-01-02"), Greater, typed("2013-01-01", Date), "TRUE"),
        (text("soon"), Greater, typed("2013-01-01", Date), "'soon' cannot be read as DATE…"),
        (array(&[1, 2]), Less, array(&[1, 3]), "TRUE"),
        (row([null(Int), int(1)]), Equal, row([int(1), int(2)]), "FALSE"),
        (row([null(Int), int(1)]), Equal, row([int(1), int(1)]), "NULL"),
        (row([null(Int), int(1)]), Less, row([int(1), int(2)]), "NULL"),
        (row([int(0), null(Int)]), Less, row([int(1), int(2)]), "TRUE"),
    ];
    for (left, operator, right, expected) in cases {
        let operands = [left, right];
        let actual = outcome(&operands, |operands| operator.of(operands[0].clone(), operands[1].clone()));
        assert_outcome(&actual, expected, (operator, &operands));
        if !expected.ends_with('…') {
            let mirror = operator.mirrored();
            let actual = outcome(&operands, |operands| mirror.of(operands[1].clone(), operands[0].clone()));
            assert_outcome(&actual, expected, (mirror, &operands));
        }
    }
}

#[test]
fn and_is_the_least_and_or_the_greatest_of_three_truth_values() {
    let truths = [Some(false), None, Some(true)].map(|truth| Expr::literal(truth, Boolean));
    let shown = ["FALSE", "NULL", "TRUE"];
    for left in 0..truths.len() {
        for right in 0..truths.len() {
            let operands = [truths[left].clone(), truths[right].clone()];
            assert_eq!(outcome(&operands, |operands| Logic::And.of(operands)), shown[left.min(right)]);
            assert_eq!(outcome(&operands, |operands| Logic::Or.of(operands)), shown[left.max(right)]);
        }
    }
}

#[test]
fn a_branch_is_evaluated_only_on_the_rows_that_take_it() {
    let divisors = [Some(0), Some(4), None, Some(-6)].map(Value::from);
    let batch = Batch::new(vec![column::build(&Int, divisors.iter())], 4);
    let divisor = || Expr::column(0, Int);
    let quotient = || Divide.of(int(12), divisor()).unwrap();
    let is_positive = || Greater.of(quotient(), int(0)).unwrap();
    let is_zero = || Equal.of(divisor(), int(0)).unwrap();
    let cases = [
        (Expr::case(vec![(is_zero(), int(-1))], quotient()), "-1 3 NULL -2"),
        (Expr::coalesce(vec![divisor(), quotient(), int(7)]), "0 4 7 -6"),
        (Logic::Or.of(vec![is_zero(), is_positive()]), "TRUE TRUE NULL FALSE"),
        (Logic::And.of(vec![is_zero().negated().unwrap(), is_positive()]), "FALSE TRUE NULL FALSE"),
    ];
    for (expr, expected) in cases {
        let expr = expr.unwrap();
        let column = expr.evaluate(&batch).unwrap();
        let shown = [0, 1, 2, 3].map(|row| to_text(&expr.kind, &Value::at(&column, row)));
        assert_eq!(shown.join(" "), expected);
    }
}

#[test]
fn casts() {
    let in_paris = Type::Zoned(0, "Europe/Paris".into());
    let cases = [
        (int(300), TinyInt, "44"),
        (int(2), Boolean, "TRUE"),
        (int(16_777_217), Float, "1.6777216E7"),
        (int(1000), Decimal(4, 2), "NULL"),
        (
            int(0),
            Timestamp(3),
            "INT cannot be cast to TIMESTAMP(3); read an epoch number with TO_TIMESTAMP_LTZ…",
        ),
        (double(-2.9), Int, "-2"),
        (double(1e30), Int, "2147483647"),
        (double(1e30), TinyInt, "-1"),
        (double(f64::NAN), BigInt, "0"),
        (typed("2.55", Decimal(3, 2)), Decimal(2, 1), "2.6"),
        (typed("99.99", Decimal(4, 2)), Decimal(3, 1), "NULL"),
        (typed("-2.99", Decimal(3, 2)), Int, "-2"),
        (Expr::literal(true, Boolean), Decimal(2, 1), "1.0"),
        (text(" 12.9 "), Int, "12"),
        (text("1e3"), Double, "1000.0"),
        (text("1e3"), Int, "'1e3' cannot be read as INT; use TRY_CAST to get NULL for such values"),
        (text("Yes"), Boolean, "TRUE"),
        (text("2013"), Date, "2013-01-01"),
        (text("2013-02-03 04:05:06"), Date, "2013-02-03"),
        (text("2013-02-30"), Date, "'2013-02-30' cannot be read as DATE…"),
        (typed("2013-02-03 04:05:06.789", Timestamp(3)), Timestamp(1), "2013-02-03 04:05:06.7"),
        (typed("2013-02-03 04:05:06.789", Timestamp(3)), Time(0), "04:05:06"),
        (typed("2013-02-03", Date), Timestamp(0), "2013-02-03 00:00:00"),
        (typed("2013-02-03", Date), Time(0), "DATE cannot be cast to TIME…"),
        (typed("2013-07-01 12:00:00Z", in_paris), Type::String, "2013-07-01 14:00:00"),
        (array(&[1, 2]), Type::Array(Double.into()), "[1.0, 2.0]"),
        (array(&[1, 2]), Int, "ARRAY<INT> cannot be cast to INT"),
        (null(Type::String), Int, "NULL"),
    ];
    for (operand, to, expected) in cases {
        let operands = [operand];
        let actual = outcome(&operands, |mut operands| operands.remove(0).cast(&to));
        assert_outcome(&actual, expected, (&operands, &to));

        let expected = if expected.contains("cannot be read") { "NULL" } else { expected };
        let actual = outcome(&operands, |mut operands| operands.remove(0).try_cast(&to));
        assert_outcome(&actual, expected, ("TRY_CAST", &operands, &to));
    }
}

#[test]
fn common_types() {
    let cases = [
        (TinyInt, BigInt, Some(BigInt)),
        (Type::Null, Date, Some(Date)),
        (BigInt, Float, Some(Float)),
        (Decimal(5, 2), Float, Some(Double)),
        (Decimal(5, 2), Int, Some(Decimal(12, 2))),
        (Decimal(38, 0), Decimal(10, 5), Some(Decimal(38, 0))),
        (Date, Timestamp(3), Some(Timestamp(3))),
        (Type::Array(Int.into()), Type::Array(Double.into()), Some(Type::Array(Double.into()))),
        (Type::String, Int, None),
        (Date, Time(0), None),
    ];
    for (left, right, expected) in cases {
        assert_eq!(common_type(&left, &right), expected, "{left} and {right}");
        assert_eq!(common_type(&right, &left), expected, "{right} and {left}");
    }
}

#[test]
fn assignments() {
    let cases = [
        (Int, BigInt, true),
        (BigInt, Int, false),
        (Double, Decimal(5, 2), true),
        (Decimal(5, 2), BigInt, false),
        (Timestamp(9), Timestamp(0), true),
        (Int, Type::String, false),
    ];
    for (from, to, expected) in cases {
        assert_eq!(can_assign(&from, &to), expected, "{from} to {to}");
    }
}

#[test]
fn sql_text_has_brackets_and_folded_constants() {
    let sum = Add.of(Expr::column(0, Int), Multiply.of(int(2), int(3)).unwrap()).unwrap();
    let product = Multiply.of(sum, Expr::column(1, Int)).unwrap();
    assert_eq!(product.to_sql(&|at| ["a", "b"][at].into()), "(a + 6) * b");
    assert_eq!(text("it's").to_sql(&|_| String::new()), "'it''s'");
}

#[test]
fn small_decimals_give_the_same_beside_a_large_one() {
    for_each_seed(|random| {
        for operator in [Add, Subtract, Multiply, Divide, Remainder] {
            let kinds = [0, 1].map(|_| Decimal(38, random.random_range(0..22)));
            let columns = kinds.each_ref().map(|kind| {
                let small =
                    (0..20).map(|_| i128::from(random.random::<i64>() >> random.random_range(0..62) | 1));
                column::build(kind, small.chain([1 << 70]).map(Value::from))
            });
            let [left, right] = [0, 1].map(|at| Expr::column(at, kinds[at].clone()));
            let expr = operator.of(left, right).unwrap();
            let batch = Batch::new(columns.into(), 21);
            let together = expr.evaluate(&batch).unwrap();
            for row in 0..20 {
                assert_eq!(
                    &expr.evaluate(&batch.slice(row, 1)).unwrap(),
                    &together.slice(row, 1),
                    "{expr:?}"
                );
            }
        }
    });
}
