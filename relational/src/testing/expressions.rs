//! Short ways to write an expression in a table of cases, and to check what it gives.

use isobar_dataflow::Batch;
use isobar_types::{Type, Value, column};

use crate::Expr;
use crate::expression::{Checked, to_text};

pub fn int(number: i64) -> Expr {
    Expr::literal(number, Type::Int)
}

pub fn double(number: f64) -> Expr {
    Expr::literal(number, Type::Double)
}

pub fn text(text: &str) -> Expr {
    Expr::text(text)
}

pub fn null(kind: Type) -> Expr {
    Expr::literal(Value::Null, kind)
}

/// The literal of this type that the text spells.
pub fn typed(written: &str, kind: Type) -> Expr {
    text(written).coerce(&kind).unwrap()
}

pub fn array(numbers: &[i64]) -> Expr {
    Expr::literal(
        Value::List(numbers.iter().copied().map(Value::from).collect()),
        Type::Array(Type::Int.into()),
    )
}

/// The expression's value as a cast to `STRING` writes it, or else why it cannot be built or evaluated.
///
/// It is built twice: on the literals, which folds it, and on columns that hold them. The two must agree.
pub fn outcome(operands: &[Expr], build: impl Fn(Vec<Expr>) -> Checked) -> String {
    let cell = |operand: &Expr| column::repeat(&operand.kind, operand.as_literal().unwrap(), 1);
    let batch = Batch::new(operands.iter().map(cell).collect(), 1);
    let show = |expr: Expr| match expr.evaluate(&batch) {
        Ok(column) => to_text(&expr.kind, &Value::at(&column, 0)),
        Err(error) => error.to_string(),
    };
    let folded = match build(operands.to_vec()) {
        Ok(expr) => show(expr),
        Err(error) => return error.to_string(),
    };
    let columns = operands.iter().enumerate().map(|(at, operand)| Expr::column(at, operand.kind.clone()));
    assert_eq!(show(build(columns.collect()).unwrap()), folded, "columns and literals differ: {operands:?}");
    folded
}

/// An `expected` text that ends in `…` is the start of a message.
#[track_caller]
pub fn assert_outcome(actual: &str, expected: &str, case: impl std::fmt::Debug) {
    let fits = expected.strip_suffix('…').map_or(actual == expected, |start| actual.starts_with(start));
    assert!(fits, "{case:?} gives {actual:?}, and should give {expected:?}");
}
