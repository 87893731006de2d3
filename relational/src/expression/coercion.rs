//! Which types meet, and in what type.

use isobar_types::decimal::MAX_PRECISION;
use isobar_types::{Field, Layout, Type};

use super::{Checked, Expr};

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
            Some(((p1, s1), (p2, s2))) => {
                let whole = (p1 - s1).max(p2 - s2);
                let scale = s1.max(s2).min(MAX_PRECISION - whole);
                Decimal(whole + scale, scale)
            }
            None => Double,
        },
        (Timestamp(p1), Timestamp(p2)) => Timestamp(*p1.max(p2)),
        (Zoned(p1, zone), Zoned(p2, _) | Timestamp(p2)) | (Timestamp(p2), Zoned(p1, zone)) => {
            Zoned(*p1.max(p2), zone.clone())
        }
        (zoned @ Zoned(..), Date) | (Date, zoned @ Zoned(..)) => zoned.clone(),
        (Time(p1), Time(p2)) => Time(*p1.max(p2)),
        (Timestamp(precision), Date) | (Date, Timestamp(precision)) => Timestamp(*precision),
        (Array(left), Array(right)) => Array(common_type(left, right)?.into()),
        (Map(k1, v1), Map(k2, v2)) => Map(common_type(k1, k2)?.into(), common_type(v1, v2)?.into()),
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
        (Type::Map(k1, v1), Type::Map(k2, v2)) => can_assign(k1, k2) && can_assign(v1, v2),
        (Type::Timestamp(_) | Type::Zoned(..), Type::Timestamp(_) | Type::Zoned(..))
        | (Type::Time(_), Type::Time(_)) => true,
        (_, Type::Decimal(..)) => *from == Type::Null || from.is_numeric(),
        (Type::Decimal(..), _) => to.layout() == Layout::Float,
        _ => common_type(from, to).as_ref() == Some(to),
    }
}

impl Expr {
    /// Casts them all to their common type. `what` names them in the error.
    pub fn unify(exprs: Vec<Self>, what: &str) -> Result<(Type, Vec<Self>), String> {
        let kind = exprs.iter().try_fold(Type::Null, |kind, expr| {
            common_type(&kind, &expr.kind)
                .ok_or_else(|| format!("{what} mix {kind} and {}; CAST one to the other's type", expr.kind))
        })?;
        let exprs = exprs.into_iter().map(|expr| expr.cast(&kind)).collect::<Result<_, _>>()?;
        Ok((kind, exprs))
    }

    pub fn into_condition(self) -> Checked {
        match self.kind {
            Type::Boolean | Type::Null => self.cast(&Type::Boolean),
            _ => Err(format!(
                "a condition must be BOOLEAN, and this is {}; compare it with something",
                self.kind
            )),
        }
    }

    /// A cast that the script did not ask for. Text that can never be read is refused now, not at run time.
    pub fn coerce(self, to: &Type) -> Checked {
        let constant = self.as_literal().is_some();
        let cast = self.cast(to)?;
        match constant.then(|| cast.evaluate_alone()) {
            Some(Err(error)) => Err(error.to_string()),
            _ => Ok(cast),
        }
    }
}
