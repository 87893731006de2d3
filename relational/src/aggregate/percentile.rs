//! An exact percentile of values that come and go.

use std::collections::BTreeMap;
use std::ops::Bound::{Excluded, Unbounded};

/// Counts each value, and keeps a cursor on the one at the percentile. So a row costs a search, and a result at most one.
#[derive(Clone, Debug, Default)]
pub struct Percentile {
    /// By the [`ordinal`] of each value.
    pub(crate) counts: BTreeMap<i64, i64>,
    pub(crate) count: i64,
    /// An ordinal. Unless there are no values, it is of the one at or just before the percentile.
    pub(crate) cursor: i64,
    /// How many values are less than the cursor's.
    pub(crate) below: i64,
    /// How many are equal to it.
    pub(crate) copies: i64,
}

impl Percentile {
    /// Adds a value so many times, or takes it out again if `weight` is −1.
    pub fn add(&mut self, share: f64, value: f64, weight: i64) {
        let key = ordinal(value.to_bits() as i64);
        let copies = self.counts.entry(key).or_insert(0);
        // A value that is taken back may have come before its group last outlived the time-to-live.
        let change = weight.max(-*copies);
        *copies += change;
        if *copies == 0 {
            self.counts.remove(&key);
        }
        self.count += change;
        self.below += if key < self.cursor { change } else { 0 };
        self.copies += if key == self.cursor { change } else { 0 };
        if let Some(place) = place(share, self.count) {
            self.seek(place as i64);
        }
    }

    pub fn merge(&mut self, share: f64, more: &Self) {
        for (value, copies) in more.iter() {
            self.add(share, value, copies);
        }
    }

    /// Each value in order, with its count.
    pub fn iter(&self) -> impl Iterator<Item = (f64, i64)> {
        self.counts.iter().map(|(key, copies)| (value_of(*key), *copies))
    }

    pub fn result(&self, share: f64) -> Option<f64> {
        let place = place(share, self.count)?;
        let is_within_copies = (place.ceil() as i64) < self.below + self.copies;
        let above = if is_within_copies { self.cursor } else { self.next()?.0 };
        Some(interpolate(value_of(self.cursor), value_of(above), place))
    }

    pub fn bytes(&self) -> usize {
        size_of::<Self>() + self.counts.len() * size_of::<(i64, i64)>()
    }

    /// Moves the cursor to the value that has this position.
    fn seek(&mut self, position: i64) {
        while position < self.below
            && let Some((key, copies)) = self.counts.range(..self.cursor).next_back()
        {
            (self.cursor, self.copies) = (*key, *copies);
            self.below -= copies;
        }
        while position >= self.below + self.copies
            && let Some(next) = self.next()
        {
            self.below += self.copies;
            (self.cursor, self.copies) = next;
        }
    }

    /// The ordinal after the cursor, and its count.
    fn next(&self) -> Option<(i64, i64)> {
        self.counts.range((Excluded(self.cursor), Unbounded)).next().map(|(key, copies)| (*key, *copies))
    }
}

/// Where the percentile is among so many sorted values, counting from 0.
pub fn place(share: f64, count: i64) -> Option<f64> {
    (count > 0).then(|| share * (count - 1) as f64)
}

/// The percentile, from the two values that are nearest to its place.
pub fn interpolate(below: f64, above: f64, place: f64) -> f64 {
    below + (above - below) * place.fract()
}

/// Makes a float's bits into an integer that sorts as the float does, and back again.
fn ordinal(bits: i64) -> i64 {
    if bits < 0 { bits ^ i64::MAX } else { bits }
}

fn value_of(key: i64) -> f64 {
    f64::from_bits(ordinal(key) as u64)
}

#[cfg(test)]
mod tests {
    use rand::prelude::*;

    use super::*;
    use crate::testing::for_each_seed;

    fn by_sorting(values: &[f64], share: f64) -> Option<f64> {
        let mut sorted = values.to_vec();
        sorted.sort_by(f64::total_cmp);
        let place = share * sorted.len().checked_sub(1)? as f64;
        let [below, above] = [place.floor(), place.ceil()].map(|at| sorted[at as usize]);
        Some(below + (above - below) * place.fract())
    }

    #[test]
    fn it_follows_values_that_come_and_go_and_can_be_merged() {
        for_each_seed(|random| {
            let share = *[0.0, 0.5, 0.95, 1.0, random.random()].choose(random).unwrap();
            let mut percentile = Percentile::default();
            let mut values = Vec::new();
            for step in 0..400 {
                let value = f64::from(random.random_range(-12..12)) / 4.0;
                if random.random_bool(if step % 200 < 60 { 0.8 } else { 0.05 }) {
                    percentile.add(share, value, 1);
                    values.push(value);
                } else {
                    percentile.add(share, value, -1);
                    values.iter().position(|kept| *kept == value).map(|at| values.remove(at));
                }
                assert_eq!(percentile.result(share), by_sorting(&values, share));

                let mut doubled = percentile.clone();
                doubled.merge(share, &percentile);
                assert_eq!(doubled.result(share), by_sorting(&values.repeat(2), share));
            }
        });
    }
}
