//! Reads a join's condition: which parts are keys, and which say how long a row must be kept.

use std::rc::Rc;

use isobar_relational::{Arithmetic, Comparison, Expr, JoinKind, JoinRetention, Node};
use isobar_types::Type;

use super::{Column, Operation, Plan, TimeAttribute, last_millisecond, time_attribute_of};

/// A join's condition, taken apart. Wherever there are two of something, the left side's is first.
#[derive(Clone)]
pub struct Join {
    pub kind: JoinKind,
    pub as_of: Option<AsOf>,
    /// Over the columns of both sides. The fields below are what they come to.
    pub conditions: Vec<Expr>,
    pub keys: Vec<JoinKey>,
    /// How long each side's rows are kept.
    pub retention: JoinRetention,
    /// The times that rows expire by or are matched by, each over the columns of its own side.
    pub times: Option<[Expr; 2]>,
    /// What must still be tested for each pair of rows.
    pub residual: Vec<Expr>,
}

/// `FOR SYSTEM_TIME AS OF`.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum AsOf {
    /// Processing time.
    Now,
    /// With the time column of each side.
    EventTime([usize; 2]),
}

/// An equality between the two sides, by which rows are sent to one task.
#[derive(Clone)]
pub struct JoinKey {
    /// Each over the columns of its own side, and of one type.
    pub sides: [Expr; 2],
    /// Whether NULL matches nothing.
    pub strict: bool,
}

/// The side whose columns alone an expression reads, when the left has `width` of them.
pub fn side_of(expr: &Expr, width: usize) -> Option<usize> {
    let side = expr.columns().next()? >= width;
    (expr.columns().all(|at| (at >= width) == side) && !expr.is_volatile()).then_some(side.into())
}

/// An expression of one side, over the columns of that side.
pub fn within_side(expr: &Expr, width: usize) -> Expr {
    expr.with_columns(&|at| at.checked_sub(width).unwrap_or(at))
}

impl JoinKey {
    /// The condition as a key, if it is one. The left side has `width` columns.
    pub fn of(condition: &Expr, width: usize) -> Option<Self> {
        let (operands, strict) = match (&condition.node, &condition.arguments[..]) {
            (Node::Comparison(Comparison::Equal), operands) => (operands, true),
            (Node::Not, [Expr { node: Node::Comparison(Comparison::Distinct), arguments, .. }]) => {
                (&arguments[..], false)
            }
            _ => return None,
        };
        let left =
            side_of(&operands[0], width).filter(|first| side_of(&operands[1], width) == Some(1 - first))?;
        let sides = [left, 1 - left].map(|at| within_side(&operands[at], width));
        let (_, sides) = Expr::unify(sides.into(), "").ok()?;
        Some(Self { sides: sides.try_into().ok()?, strict })
    }

    /// The reverse of [`JoinKey::of`].
    pub fn condition(&self, width: usize) -> Expr {
        let left = self.sides[0].clone();
        let right = self.sides[1].with_columns(&|at| at + width);
        let test = if self.strict {
            Comparison::Equal.of(left, right)
        } else {
            Comparison::Distinct.of(left, right).and_then(Expr::negated)
        };
        test.expect("invariant: both sides have one type")
    }
}

/// Bounds in microseconds on a right column's time, less a left column's.
struct Bounds {
    times: [usize; 2],
    lower: i64,
    upper: i64,
}

impl Bounds {
    fn of(condition: &Expr, width: usize) -> Option<Self> {
        let (Node::Comparison(comparison), [first, second]) = (&condition.node, &condition.arguments[..])
        else {
            return None;
        };
        let first = shifted(first)?;
        let second = shifted(second)?;
        let (left, comparison, right) = match (first.column < width, second.column < width) {
            (true, false) => (first, *comparison, second),
            (false, true) => (second, comparison.mirrored(), first),
            _ => return None,
        };
        let distance = left.micros.checked_sub(right.micros)?;
        let (lower, upper) = match comparison {
            Comparison::Equal => (distance, distance),
            Comparison::Less => (distance.checked_add(1)?, i64::MAX),
            Comparison::AtMost => (distance, i64::MAX),
            Comparison::Greater => (i64::MIN, distance.checked_sub(1)?),
            Comparison::AtLeast => (i64::MIN, distance),
            _ => return None,
        };
        Some(Self { times: [left.column, right.column - width], lower, upper })
    }

    /// The first two time columns whose distance the conditions bound both ways.
    fn closed(conditions: &[Expr], sides: &[Rc<Plan>; 2]) -> Option<Self> {
        let all: Vec<_> =
            conditions.iter().filter_map(|condition| Self::of(condition, sides[0].columns.len())).collect();
        let are_times = |times: &[usize; 2]| {
            let attributes = [0, 1].map(|side| sides[side].columns[times[side]].attribute);
            attributes.iter().all(|attribute| attribute.is_event_time())
                || attributes == [TimeAttribute::ProcessingTime; 2]
        };
        all.iter().map(|bounds| bounds.times).filter(are_times).find_map(|times| {
            let same = || all.iter().filter(|bounds| bounds.times == times);
            let lower = same().map(|bounds| bounds.lower).max()?;
            let upper = same().map(|bounds| bounds.upper).min()?;
            (i64::MIN < lower && lower <= upper && upper < i64::MAX).then_some(Self { times, lower, upper })
        })
    }
}

/// A column, and the microseconds that are added to it.
struct ShiftedTime {
    column: usize,
    micros: i64,
}

fn shifted(expr: &Expr) -> Option<ShiftedTime> {
    let add = |time, interval: &Expr, sign: i64| {
        let micros = interval.as_literal().filter(|_| interval.kind == Type::DayInterval)?.integer()?;
        let inner = shifted(time)?;
        Some(ShiftedTime { micros: inner.micros.checked_add(micros.checked_mul(sign)?)?, ..inner })
    };
    match (&expr.node, &expr.arguments[..]) {
        (Node::Column(at), _) => Some(ShiftedTime { column: *at, micros: 0 }),
        (Node::Arithmetic(Arithmetic::Add), [first, second]) => {
            add(first, second, 1).or_else(|| add(second, first, 1))
        }
        (Node::Arithmetic(Arithmetic::Subtract), [time, interval]) => add(time, interval, -1),
        (Node::Cast { .. }, [time]) => match (&time.kind, &expr.kind) {
            (Type::Timestamp(from), Type::Timestamp(to)) | (Type::Zoned(from, _), Type::Zoned(to, _))
                if from <= to =>
            {
                shifted(time)
            }
            _ => None,
        },
        _ => None,
    }
}

impl Join {
    /// Whether it takes back a row that had no match when one comes.
    pub fn retracts(&self) -> bool {
        self.retention == JoinRetention::Forever
            && self.as_of.is_none()
            && (self.kind.preserves(0) || self.kind.preserves(1))
    }

    /// Each side's `window_time`, if the keys include a window's start and end.
    fn window_times(&self, sides: &[Rc<Plan>; 2]) -> Option<[Expr; 2]> {
        self.key_with_attribute(sides, TimeAttribute::WindowStart)?;
        let ends = self.key_with_attribute(sides, TimeAttribute::WindowEnd)?;
        Some(ends.sides.clone().map(last_millisecond))
    }

    /// The conditions that neither the keys nor the time bounds test.
    fn residual_conditions(&self, width: usize, bounds: Option<&Bounds>) -> Vec<Expr> {
        let is_bound = |condition: &Expr| {
            Bounds::of(condition, width).zip(bounds).is_some_and(|(own, all)| own.times == all.times)
        };
        let is_residual = |condition: &&Expr| JoinKey::of(condition, width).is_none() && !is_bound(condition);
        self.conditions.iter().filter(is_residual).cloned().collect()
    }

    fn key_with_attribute(&self, sides: &[Rc<Plan>; 2], attribute: TimeAttribute) -> Option<&JoinKey> {
        self.keys.iter().find(|key| {
            (0..2).all(|side| time_attribute_of(&key.sides[side], &sides[side].columns) == attribute)
        })
    }
}

impl Plan {
    /// Gives each side the conditions that it can test alone, and keeps rows for as short a time as the rest
    /// allow.
    pub fn join(
        sides: [Rc<Self>; 2],
        kind: JoinKind,
        conditions: Vec<Expr>,
        as_of: Option<AsOf>,
    ) -> Rc<Self> {
        let width = sides[0].columns.len();
        let mut conditions = Vec::from_iter(conditions.into_iter().flat_map(Expr::conjuncts));
        let mut sides = [0, 1].map(|side| {
            let own = conditions
                .extract_if(.., |condition| side_of(condition, width) == Some(side) && !kind.preserves(side));
            sides[side].filter_all(own.map(|condition| within_side(&condition, width)).collect())
        });
        let is_final = as_of.is_none() && !sides.iter().any(|side| side.updating);
        let keys = conditions.iter().filter_map(|condition| JoinKey::of(condition, width)).collect();
        let mut join = Join {
            kind,
            as_of,
            conditions,
            keys,
            retention: JoinRetention::Forever,
            times: None,
            residual: Vec::new(),
        };
        let windows = join.window_times(&sides).filter(|_| is_final);
        let bounds = Bounds::closed(&join.conditions, &sides).filter(|_| is_final && windows.is_none());
        join.residual = join.residual_conditions(width, bounds.as_ref());
        match (as_of, &bounds) {
            (Some(AsOf::Now), _) => join.retention = JoinRetention::Lookup,
            (Some(AsOf::EventTime(times)), _) => {
                join.times = Some([0, 1].map(|side| sides[side].column(times[side])))
            }
            (_, Some(Bounds { times, lower, upper })) => {
                sides = [0, 1].map(|side| sides[side].timed_by(times[side]));
                join.times = Some([0, 1].map(|side| sides[side].column(times[side])));
                join.retention = JoinRetention::Interval { lower: *lower, upper: *upper };
            }
            _ if windows.is_some() => {
                join.times = windows.clone();
                join.retention = JoinRetention::Interval { lower: 0, upper: 0 };
            }
            _ => {}
        }
        // A column stays a time attribute only if the join's watermarks still follow it.
        let stays_time = |side: usize, at: usize, column: &Column| match (as_of, &bounds) {
            _ if kind.preserves(1 - side) => false,
            (Some(AsOf::Now), _) => side == 0,
            (Some(AsOf::EventTime(times)), _) => side == 0 && at == times[0],
            (_, Some(bounds)) => at == bounds.times[side],
            _ => windows.is_some() && column.attribute.is_of_window(),
        };
        let of_side = |side: usize| {
            sides[side]
                .columns
                .iter()
                .enumerate()
                .map(move |(at, column)| column.delayed(stays_time(side, at, column)))
        };
        let columns = match kind {
            JoinKind::Semi => of_side(0).collect(),
            JoinKind::Mark => of_side(0).chain([Column::plain("found", Type::Boolean)]).collect(),
            _ => of_side(0).chain(of_side(1)).collect(),
        };
        Self::new(Operation::Join(join.into()), sides.into(), columns)
    }
}

#[cfg(test)]
mod tests {
    use crate::testing::{assert_cases, topology};

    #[test]
    fn a_join_keeps_rows_only_for_as_long_as_they_can_match() {
        let forever = "warning: state grows without bound: it keeps every row of both sides; \
                       set 'table.exec.state.ttl'";
        let cases = [
            ("t JOIN u ON t.id = u.id", forever),
            ("t JOIN u ON u.ts > t.ts", forever),
            ("t JOIN u ON u.ts = t.ts", "keep rows until the watermark passes them"),
            (
                "t JOIN u ON u.ts BETWEEN t.ts - INTERVAL '5' SECOND AND t.ts",
                "keep rows for up to 5 s of event time",
            ),
            ("t JOIN nested ON t.id = place.zip", "keep the right side, which ends"),
        ];
        assert_cases(&cases, |from| {
            let components = topology(&format!("SELECT name FROM {from}"))?.components;
            let join = components.iter().find(|component| component.name == "join-1").unwrap();
            Ok(join.description[1].clone())
        });
    }
}
