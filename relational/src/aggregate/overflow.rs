//! Accumulators whose values are too many for memory. They move to lists, whose parts can go to disk.
//!
//! Those whose result holds all of the values, such as `ARRAY_AGG`, would gain nothing, and stay as they are.

pub(crate) mod numbered;

use isobar_operator_state::{Runs, spill};
use isobar_types::{Type, Value, widening};

use super::percentile::{interpolate, place};
use super::{Accumulator, Aggregate, AggregateFunction as Function};
use numbered::Numbered;

/// An accumulator that has overflowed.
#[derive(Clone, Debug)]
pub struct Overflow {
    /// In order of value. Its number is how often it is there, or for [`Kind::Ends`] when this copy came.
    pub(crate) sorted: Numbered,
    pub(crate) kind: Kind,
    /// Gives the result. That of a `DISTINCT` sees each value once; any other only holds the result.
    pub(crate) inner: Accumulator,
}

#[derive(Clone, Debug)]
pub(crate) enum Kind {
    Distinct,
    /// `MIN` or `MAX` over updates.
    Extreme,
    /// `FIRST_VALUE` or `LAST_VALUE` over updates, with the same records in order of arrival.
    Ends(Numbered),
    Percentile(PercentileCursor),
}

/// A place in the sorted values, which follows the percentile.
#[derive(Clone, Debug, Default)]
pub(crate) struct PercentileCursor {
    pub(crate) at: usize,
    /// How many values the records before it stand for.
    pub(crate) below: i64,
    /// How many all records stand for.
    pub(crate) count: i64,
}

impl Accumulator {
    /// Moves its values to lists if they are too many.
    #[inline]
    pub fn overflow_if_large(&mut self, aggregate: &Aggregate, runs: &mut Runs) {
        if spill::is_too_large(self.heap_bytes()) {
            self.overflow(aggregate, runs);
        }
    }

    #[cold]
    pub(super) fn overflow(&mut self, aggregate: &Aggregate, runs: &mut Runs) {
        let kind = match (&*self, &aggregate.function) {
            (Self::Distinct(_), _) => Kind::Distinct,
            (Self::Sorted(..), Function::Min | Function::Max) => Kind::Extreme,
            (Self::List(_), Function::First | Function::Last) => Kind::Ends(Numbered::default()),
            (Self::Percentile(_), _) => Kind::Percentile(PercentileCursor::default()),
            _ => return,
        };
        let mut overflow = Overflow { sorted: Numbered::default(), kind, inner: Self::One(Value::Null) };
        self.for_each_value(aggregate.argument_type(), runs, |value, copies, runs| {
            overflow.keep(aggregate.argument_type(), &value, copies, runs);
        });
        match self {
            Self::Distinct(distinct) => std::mem::swap(&mut overflow.inner, &mut distinct.inner),
            _ => overflow.note_result(aggregate, runs),
        }
        *self = Self::Overflow(overflow.into());
    }

    /// Visits each value that it keeps, with how many copies that stands for. They come in order of arrival if that counts.
    pub(super) fn for_each_value(
        &self,
        kind: &Type,
        runs: &mut Runs,
        mut visit: impl FnMut(Value, i64, &mut Runs),
    ) {
        let mut visit_all = |values: &mut dyn Iterator<Item = (Value, i64)>| {
            values.for_each(|(value, copies)| visit(value, copies, runs));
        };
        match self {
            Self::Distinct(distinct) => visit_all(&mut distinct.counts.sorted(kind).into_iter()),
            Self::Sorted(counts, _) => {
                visit_all(&mut counts.iter().map(|(value, copies)| (value.borrowed(), *copies)));
            }
            Self::List(values) => visit_all(&mut values.iter().map(|value| (value.borrowed(), 1))),
            Self::Percentile(percentile) => {
                visit_all(&mut percentile.iter().map(|(value, copies)| (value.into(), copies)));
            }
            Self::Overflow(overflow) => {
                let (records, are_copies) = match &overflow.kind {
                    Kind::Ends(arrivals) => (arrivals, true),
                    _ => (&overflow.sorted, false),
                };
                for at in 0.. {
                    let Some((number, value)) = records.get(kind, at, runs) else { break };
                    visit(value, if are_copies { 1 } else { number }, runs);
                }
            }
            _ => unreachable!("invariant: this accumulator keeps its values"),
        }
    }

    /// Frees its lists. Call it before an accumulator that may have overflowed is dropped.
    #[inline]
    pub fn release(&mut self, runs: &mut Runs) {
        if let Self::Overflow(overflow) = self {
            overflow.sorted.0.clear(runs);
            if let Kind::Ends(arrivals) = &mut overflow.kind {
                arrivals.0.clear(runs);
            }
        }
    }

    /// A copy with lists of its own, as if it had been given the same values in the aggregate's type, and not in `old`.
    pub(super) fn copy_overflow(
        &self,
        overflow: &Overflow,
        aggregate: &Aggregate,
        old: &Type,
        runs: &mut Runs,
    ) -> Overflow {
        let new = aggregate.argument_type();
        let kind = match overflow.kind {
            Kind::Ends(_) => Kind::Ends(Numbered::default()),
            Kind::Percentile(_) => Kind::Percentile(PercentileCursor::default()),
            ref plain => plain.clone(),
        };
        let inner = overflow.inner.converted(aggregate, old, runs);
        let mut copy = Overflow { sorted: Numbered::default(), kind, inner };
        self.for_each_value(old, runs, |value, copies, runs| {
            copy.keep(new, &widening::convert(value.into_owned(), old, new), copies, runs);
        });
        copy.note_result(aggregate, runs);
        copy
    }
}

impl Overflow {
    /// Adds copies of a value that is not NULL, or takes one out again if `weight` is −1.
    pub fn add(&mut self, aggregate: &Aggregate, value: Value, weight: i64, runs: &mut Runs) {
        let is_first_or_last = self.keep(aggregate.argument_type(), &value, weight, runs);
        match self.kind {
            Kind::Distinct if is_first_or_last => self.inner.add(aggregate, value, weight.signum()),
            _ => self.note_result(aggregate, runs),
        }
    }

    pub fn bytes(&self) -> usize {
        let arrivals = if let Kind::Ends(arrivals) = &self.kind { arrivals.0.heap_bytes() } else { 0 };
        size_of::<Self>() + self.sorted.0.heap_bytes() + arrivals + self.inner.heap_bytes()
    }

    /// Changes the lists. Returns whether a record came or went.
    fn keep(&mut self, kind: &Type, value: &Value, weight: i64, runs: &mut Runs) -> bool {
        if let Kind::Ends(arrivals) = &mut self.kind {
            return keep_in_order(&mut self.sorted, arrivals, (kind, value), weight, runs);
        }
        let (at, found) = self.sorted.find(kind, value, runs);
        let before = found.unwrap_or(0);
        // A value that is taken back may have come before its group last outlived the time-to-live.
        let after = (before + weight).max(0);
        match (before, after) {
            (0, 0) => {}
            (0, _) => self.sorted.insert(at, after, value, runs),
            (_, 0) => self.sorted.0.remove(runs, at..at + 1),
            _ => self.sorted.renumber(at, after, runs),
        }
        if let Kind::Percentile(cursor) = &mut self.kind {
            cursor.count += after - before;
            if at < cursor.at {
                cursor.below += after - before;
                cursor.at = cursor.at + usize::from(after > 0) - usize::from(before > 0);
            }
        }
        (before == 0) != (after == 0)
    }

    fn note_result(&mut self, aggregate: &Aggregate, runs: &mut Runs) {
        let records = match &mut self.kind {
            Kind::Distinct => return,
            Kind::Extreme => &self.sorted,
            Kind::Ends(arrivals) => arrivals,
            Kind::Percentile(cursor) => {
                self.inner =
                    Accumulator::One(cursor.percentile(aggregate.share(), &self.sorted, runs).into());
                return;
            }
        };
        let is_first = matches!(aggregate.function, Function::Min | Function::First);
        let at = if is_first { 0 } else { records.0.len().saturating_sub(1) };
        let result = records.get(aggregate.argument_type(), at, runs).map(|(_, value)| value);
        self.inner = Accumulator::One(result.into());
    }
}

/// Adds a copy of the value, or takes out its oldest. Returns whether it did either.
fn keep_in_order(
    sorted: &mut Numbered,
    arrivals: &mut Numbered,
    (kind, value): (&Type, &Value),
    weight: i64,
    runs: &mut Runs,
) -> bool {
    if weight > 0 {
        let end = arrivals.0.len();
        let number = end.checked_sub(1).map_or(0, |last| arrivals.number(last, runs) + 1);
        arrivals.insert(end, number, value, runs);
        sorted.insert(sorted.after(kind, value, runs), number, value, runs);
        return true;
    }
    let (at, Some(number)) = sorted.find(kind, value, runs) else { return false };
    sorted.0.remove(runs, at..at + 1);
    let at = arrivals.find_number(number, runs);
    arrivals.0.remove(runs, at..at + 1);
    true
}

impl PercentileCursor {
    fn percentile(&mut self, share: f64, sorted: &Numbered, runs: &mut Runs) -> Option<f64> {
        let place = place(share, self.count)?;
        let [below, above] =
            [place.floor(), place.ceil()].map(|position| self.seek(position as i64, sorted, runs));
        Some(interpolate(below?, above?, place))
    }

    /// Moves to the value that has this position among all copies.
    fn seek(&mut self, position: i64, sorted: &Numbered, runs: &mut Runs) -> Option<f64> {
        while position < self.below {
            self.at -= 1;
            self.below -= sorted.number(self.at, runs);
        }
        loop {
            let (copies, value) = sorted.get(&Type::Double, self.at, runs)?;
            if position < self.below + copies {
                return value.float();
            }
            self.at += 1;
            self.below += copies;
        }
    }
}

#[cfg(test)]
mod tests;
