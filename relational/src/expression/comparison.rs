//! `= <> < <= > >=` and `IS DISTINCT FROM`.

use std::cmp::Ordering;
use std::sync::Arc;

use arrow::array::{ArrayRef, BooleanArray, Datum, Scalar};
use arrow::compute::kernels::cmp;
use isobar_dataflow::{Batch, Result};
use isobar_types::decimal::MAX_PRECISION;
use isobar_types::{Layout, Type, Value, column};
use serde::{Deserialize, Serialize};

use super::{Checked, Expr, Node, common_type};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Comparison {
    Equal,
    NotEqual,
    Less,
    AtMost,
    Greater,
    AtLeast,
    /// Like `NotEqual`, but NULL is a value like any other.
    Distinct,
}

use Comparison::*;

impl Comparison {
    pub(crate) fn symbol(self) -> &'static str {
        ["=", "<>", "<", "<=", ">", ">=", "IS DISTINCT FROM"][self as usize]
    }

    /// The comparison that gives the same with its operands swapped.
    pub fn mirrored(self) -> Self {
        [Equal, NotEqual, Greater, AtLeast, Less, AtMost, Distinct][self as usize]
    }

    pub fn of(self, left: Expr, right: Expr) -> Checked {
        let kind = match (&left.kind, &right.kind) {
            (Type::String, Type::Timestamp(precision)) | (Type::Timestamp(precision), Type::String) => {
                Some(Type::Timestamp(if *precision > 6 { 9 } else { 6 }))
            }
            (Type::String, other) | (other, Type::String)
                if other.is_temporal() || *other == Type::Boolean =>
            {
                Some(other.clone())
            }
            (Type::String, other) | (other, Type::String) if other.is_numeric() => {
                matches!(self, Less | AtMost | Greater | AtLeast).then_some(Type::Double)
            }
            (a, b) => common_type(a, b).map(|kind| match kind {
                Type::Decimal(..) => Type::Decimal(MAX_PRECISION, a.scale().max(b.scale())),
                kind => kind,
            }),
        };
        let kind = kind.ok_or_else(|| {
            format!("{} cannot be compared with {}; CAST one to the other's type", left.kind, right.kind)
        })?;
        let is_zoned = |kind: &Type| matches!(kind, Type::Zoned(..));
        // Widening a whole number or a timestamp changes no bits.
        let widen = |expr: Expr| match (expr.kind.layout(), kind.layout()) {
            (Layout::Integer, Layout::Integer) if is_zoned(&expr.kind) == is_zoned(&kind) => Ok(expr),
            _ if overflows(&expr.kind, &kind) => {
                Expr::call("$AT_SCALE", vec![expr, Expr::literal(Value::Null, kind.clone())])
            }
            _ => expr.coerce(&kind),
        };
        Ok(Expr::new(Type::Boolean, Node::Comparison(self), vec![widen(left)?, widen(right)?]))
    }

    pub(super) fn evaluate(self, left: &Expr, right: &Expr, batch: &Batch) -> Result<ArrayRef> {
        if matches!(left.kind.layout(), Layout::Float | Layout::Nested) {
            return Ok(Arc::new(self.by_row(&left.kind, &left.evaluate(batch)?, &right.evaluate(batch)?)));
        }
        let right: Box<dyn Datum> = match right.as_literal() {
            Some(value) => Box::new(Scalar::new(column::build(&right.kind, std::iter::once(value)))),
            None => Box::new(right.evaluate(batch)?),
        };
        let kernel =
            [cmp::eq, cmp::neq, cmp::lt, cmp::lt_eq, cmp::gt, cmp::gt_eq, cmp::distinct][self as usize];
        Ok(Arc::new(kernel(&left.evaluate(batch)?, right.as_ref())?))
    }

    /// For what Arrow's kernels lack: nested values, and floats as Java compares them (−0 equals 0, NaN nothing).
    fn by_row(self, kind: &Type, left: &ArrayRef, right: &ArrayRef) -> BooleanArray {
        let one = |row| match (Value::at(left, row), Value::at(right, row)) {
            (a, b) if a.is_null() || b.is_null() => (self == Distinct).then_some(a.is_null() != b.is_null()),
            // Rows are compared a field at a time, and a NULL field that has to decide leaves it unknown.
            (Value::List(a), Value::List(b)) if matches!(kind, Type::Row(_)) && self != Distinct => {
                let unknown = |(a, b): &(&Value, &Value)| a.is_null() || b.is_null();
                let decides = |pair: &(&Value, &Value)| unknown(pair) || pair.0 != pair.1;
                let differing = a.iter().zip(&b).find(|pair| !unknown(pair) && pair.0 != pair.1);
                match differing
                    .filter(|_| matches!(self, Equal | NotEqual))
                    .or_else(|| a.iter().zip(&b).find(decides))
                {
                    Some(pair) if unknown(&pair) => None,
                    pair => Some(self.holds(Some(pair.map_or(Ordering::Equal, |(a, b)| a.cmp(b))))),
                }
            }
            (Value::Float(a), Value::Float(b)) => Some(self.holds(a.partial_cmp(&b))),
            (a, b) => Some(self.holds(a.partial_cmp(&b))),
        };
        (0..left.len()).map(one).collect()
    }

    fn holds(self, order: Option<Ordering>) -> bool {
        order.map_or(matches!(self, NotEqual | Distinct), |order| match self {
            Equal => order.is_eq(),
            NotEqual | Distinct => order.is_ne(),
            Less => order.is_lt(),
            AtMost => order.is_le(),
            Greater => order.is_gt(),
            AtLeast => order.is_ge(),
        })
    }
}

/// Whether an exact number may have more whole digits than a decimal type has room for.
fn overflows(from: &Type, to: &Type) -> bool {
    matches!((from.digits(), to), (Some((precision, scale)), Type::Decimal(room, wanted)) if precision - scale > room - wanted)
}
