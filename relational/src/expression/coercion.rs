//! Which types meet, and in what type.

use isobar_types::decimal::MAX_PRECISION;
use isobar_types::{Field, Layout, Type};

use super::{Checked, Expr};
use crate::ExprError;

/// The narrowest type that holds the values of both.
pub fn common_type(left: &Type, right: &Type) -> Option<Type> {
    use Type::*;
    Some(match (left, right) {
        _ if left == right => left.clone(),
        (Null, other) | (other, Null) => other.clone(),
        _ if left.is_integer() && right.is_integer() => {
            if left.bits() > right.bits() { left } else { right }.clone()
        }
        (Float, other) | (other, Float) if other.is_integer() => Float,
        _ if left.is_numeric() && right.is_numeric() => match left.digits().zip(right.digits()) {
            Some(((left_precision, left_scale), (right_precision, right_scale))) => {
                let whole = (left_precision - left_scale).max(right_precision - right_scale);
                let scale = left_scale.max(right_scale).min(MAX_PRECISION - whole);
                Decimal(whole + scale, scale)
            }
            None => Double,
        },
        (Timestamp(left_precision), Timestamp(right_precision)) => {
            Timestamp(*left_precision.max(right_precision))
        }
        (Zoned(precision, zone), Zoned(other, _) | Timestamp(other))
        | (Timestamp(other), Zoned(precision, zone)) => Zoned(*precision.max(other), zone.clone()),
        (zoned @ Zoned(..), Date) | (Date, zoned @ Zoned(..)) => zoned.clone(),
        (Time(left_precision), Time(right_precision)) => Time(*left_precision.max(right_precision)),
        (Timestamp(precision), Date) | (Date, Timestamp(precision)) => Timestamp(*precision),
        (Array(left), Array(right)) => Array(common_type(left, right)?.into()),
        (Map(left_key, left_value), Map(right_key, right_value)) => {
            Map(common_type(left_key, right_key)?.into(), common_type(left_value, right_value)?.into())
        }
        (Row(left), Row(right)) if left.len() == right.len() => {
            let field = |(left, right): (&Field, &Field)| {
                Some(Field::new(&left.name, common_type(&left.kind, &right.kind)?))
            };
            Row(left.iter().zip(right).map(field).collect::<Option<_>>()?)
        }
        _ => return None,
    })
}

/// Whether a query's column may be written to a table's without a cast in the script.
pub fn can_assign(from: &Type, to: &Type) -> bool {
    match (from, to) {
        (Type::Row(from), Type::Row(to)) => {
            from.len() == to.len() && from.iter().zip(to).all(|(from, to)| can_assign(&from.kind, &to.kind))
        }
        (Type::Array(from), Type::Array(to)) => can_assign(from, to),
        (Type::Map(from_key, from_value), Type::Map(to_key, to_value)) => {
            can_assign(from_key, to_key) && can_assign(from_value, to_value)
        }
        (Type::Timestamp(_) | Type::Zoned(..), Type::Timestamp(_) | Type::Zoned(..))
        | (Type::Time(_), Type::Time(_)) => true,
        (_, Type::Decimal(..)) => *from == Type::Null || from.is_numeric(),
        (Type::Decimal(..), _) => to.layout() == Layout::Float,
        _ => common_type(from, to).as_ref() == Some(to),
    }
}

impl Expr {
    /// Casts them all to their common type. `what` names them in the error.
    pub fn unify(exprs: Vec<Self>, what: &str) -> Result<(Type, Vec<Self>), ExprError> {
        let kind = exprs.iter().try_fold(Type::Null, |kind, expr| {
            common_type(&kind, &expr.kind)
                .ok_or_else(|| ExprError::MixedTypes(what.to_owned(), kind, expr.kind.clone()))
        })?;
        let exprs = exprs.into_iter().map(|expr| expr.cast(&kind)).collect::<Result<_, _>>()?;
        Ok((kind, exprs))
    }

    /// The same as a `BOOLEAN`, which only a truth value or a `NULL` with no type can be.
    pub fn into_condition(self) -> Checked {
        match self.kind {
            Type::Boolean | Type::Null => self.cast(&Type::Boolean),
            _ => Err(ExprError::NotACondition(self.kind)),
        }
    }

    /// A cast that the script did not ask for. Text that can never be read is refused now, not at run time.
    pub fn coerce(self, to: &Type) -> Checked {
        let is_literal = self.as_literal().is_some();
        let cast = self.cast(to)?;
        if is_literal {
            cast.evaluate_constant().map_err(ExprError::UnreadableLiteral)?;
        }
        Ok(cast)
    }
}
