//! `= <> < <= > >=` and `IS DISTINCT FROM`.

use std::cmp::Ordering;
use std::sync::Arc;

use arrow::array::{ArrayRef, BooleanArray, Datum, Float64Array, Scalar};
use arrow::compute::kernels::cmp;
use isobar_dataflow::{Batch, Result};
use isobar_types::decimal::MAX_PRECISION;
use isobar_types::{Layout, Type, Value, column};
use serde::{Deserialize, Serialize};

use super::{Checked, Expr, Node, common_type};
use crate::ExprError;

/// An operator that compares two values. All but the last give NULL if either is NULL.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Comparison {
    /// `=`
    Equal,
    /// `<>`
    NotEqual,
    /// `<`
    Less,
    /// `<=`
    AtMost,
    /// `>`
    Greater,
    /// `>=`
    AtLeast,
    /// Like `NotEqual`, but NULL is a value like any other.
    Distinct,
}

use Comparison::*;

impl Comparison {
    pub(crate) fn symbol(self) -> &'static str {
        match self {
            Equal => "=",
            NotEqual => "<>",
            Less => "<",
            AtMost => "<=",
            Greater => ">",
            AtLeast => ">=",
            Distinct => "IS DISTINCT FROM",
        }
    }

    /// The comparison that gives the same with its operands swapped.
    pub fn mirrored(self) -> Self {
        match self {
            Less => Greater,
            AtMost => AtLeast,
            Greater => Less,
            AtLeast => AtMost,
            Equal | NotEqual | Distinct => self,
        }
    }

    /// The type in which values of these two are compared, if they can be.
    fn operand_type(self, left: &Type, right: &Type) -> Option<Type> {
        match (left, right) {
            (Type::String, Type::Timestamp(precision)) | (Type::Timestamp(precision), Type::String) => {
                // The text keeps all the digits that the timestamp's layout has room for: microseconds or nanoseconds.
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
            _ => common_type(left, right).map(|kind| match kind {
                Type::Decimal(..) => Type::Decimal(MAX_PRECISION, left.scale().max(right.scale())),
                kind => kind,
            }),
        }
    }

    /// Compares the two, with the casts that Flink would add.
    pub fn of(self, left: Expr, right: Expr) -> Checked {
        let Some(kind) = self.operand_type(&left.kind, &right.kind) else {
            return Err(ExprError::Incomparable(left.kind, right.kind));
        };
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
        if left.kind.layout() == Layout::Float && self != Distinct {
            let [left, right] = [left.evaluate(batch)?, right.evaluate(batch)?];
            return Ok(Arc::new(self.of_floats(column::floats(&left), column::floats(&right))));
        }
        if matches!(left.kind.layout(), Layout::Float | Layout::Nested) {
            return Ok(Arc::new(self.by_row(&left.kind, &left.evaluate(batch)?, &right.evaluate(batch)?)));
        }
        let right: Box<dyn Datum> = match right.as_literal() {
            Some(value) => Box::new(Scalar::new(column::build(&right.kind, std::iter::once(value)))),
            None => Box::new(right.evaluate(batch)?),
        };
        let kernel = match self {
            Equal => cmp::eq,
            NotEqual => cmp::neq,
            Less => cmp::lt,
            AtMost => cmp::lt_eq,
            Greater => cmp::gt,
            AtLeast => cmp::gt_eq,
            Distinct => cmp::distinct,
        };
        Ok(Arc::new(kernel(&left.evaluate(batch)?, right.as_ref())?))
    }

    /// As Java compares them, which Arrow's kernels do not: −0 equals 0, and NaN nothing.
    fn of_floats(self, left: &Float64Array, right: &Float64Array) -> BooleanArray {
        match self {
            Equal => BooleanArray::from_binary(left, right, |a, b| a == b),
            NotEqual | Distinct => BooleanArray::from_binary(left, right, |a, b| a != b),
            Less => BooleanArray::from_binary(left, right, |a, b| a < b),
            AtMost => BooleanArray::from_binary(left, right, |a, b| a <= b),
            Greater | AtLeast => self.mirrored().of_floats(right, left),
        }
    }

    /// For nested values, and for floats where NULL is a value.
    fn by_row(self, kind: &Type, left: &ArrayRef, right: &ArrayRef) -> BooleanArray {
        let compare = |row| match (Value::at(left, row), Value::at(right, row)) {
            (a, b) if a.is_null() || b.is_null() => (self == Distinct).then_some(a.is_null() != b.is_null()),
            (Value::List(a), Value::List(b)) if matches!(kind, Type::Row(_)) && self != Distinct => {
                self.of_fields(&a, &b)
            }
            (Value::Float(a), Value::Float(b)) => Some(self.holds(a.partial_cmp(&b))),
            (a, b) => Some(self.holds(a.partial_cmp(&b))),
        };
        (0..left.len()).map(compare).collect()
    }

    /// Rows are compared a field at a time, and a NULL field that has to decide leaves the result unknown.
    fn of_fields(self, left: &[Value], right: &[Value]) -> Option<bool> {
        let mut is_unknown = false;
        for (left, right) in left.iter().zip(right) {
            if left.is_null() || right.is_null() {
                // Any later difference settles equality, but not order.
                if !matches!(self, Equal | NotEqual) {
                    return None;
                }
                is_unknown = true;
            } else if left != right {
                return Some(self.holds(Some(left.cmp(right))));
            }
        }
        (!is_unknown).then(|| self.holds(Some(Ordering::Equal)))
    }

    /// `None` is the order of a NaN.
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
    let Some((precision, scale)) = from.digits() else { return false };
    matches!(to, Type::Decimal(to_precision, to_scale) if precision - scale > to_precision - to_scale)
}
