//! The test for a node: the best gain ratio among those whose information gain is at least average.

use ndarray::{Array1, Array2, Axis, aview1};

use super::{EPSILON, Test, Training, WeightedRow, greatest, weight};

/// At least two branches must have this much weight.
const SMALLEST_BRANCH: f64 = 2.0;
/// A numeric test leaves this part of a class's even share on each side, or the next weight if that is less.
const SIDE_SHARE: f64 = 0.1;
const LARGE_SIDE: f64 = 25.0;
/// Numbers that are closer than this are not told apart.
const RESOLUTION: f64 = 1e-5;
/// A nominal column with this many values a row gains much by chance, and is left out of the average.
const MANY_VALUES: f64 = 0.3;
/// A gain this far below the average still counts as average.
const GAIN_TOLERANCE: f64 = 1e-3;

/// A threshold for a numeric column.
struct Cut {
    gain: f64,
    /// Halfway between the values on its two sides.
    middle: f64,
    /// The weight by side and class.
    known: Array2<f64>,
}

struct Scored {
    test: Test,
    gain: f64,
    ratio: f64,
}

/// The bits that it takes to say which part each unit of weight is in.
fn information<'a>(parts: impl IntoIterator<Item = &'a f64>) -> f64 {
    let bits = |weight: f64| if weight < EPSILON { 0.0 } else { weight * weight.log2() };
    let mut total = 0.0;
    let mut own = 0.0;
    for part in parts {
        total += part;
        own += bits(*part);
    }
    bits(total) - own
}

/// `known` is the weight by branch and class, and `total` includes rows whose value is missing.
fn gain(known: &Array2<f64>, total: f64) -> f64 {
    let after: f64 = known.outer_iter().map(information).sum();
    (information(&known.sum_axis(Axis(0))) - after) / total
}

fn score(test: Test, known: &Array2<f64>, total: f64, gain: f64) -> Scored {
    let split = information(known.sum_axis(Axis(1)).iter().chain(&[total - known.sum()]));
    Scored { test, gain, ratio: if split > EPSILON { gain * total / split } else { 0.0 } }
}

impl Training<'_> {
    pub(super) fn best_test(&self, rows: &[WeightedRow]) -> Option<Test> {
        let tests = self.nominal.iter().enumerate().filter_map(|(column, values)| match values {
            Some(values) => self.nominal_test(rows, column, *values),
            None => self.numeric_test(rows, column),
        });
        let tests: Vec<_> = tests.collect();
        let has_many = |column: usize| {
            self.nominal[column].is_some_and(|values| values as f64 >= MANY_VALUES * self.labels.len() as f64)
        };
        let all_have_many = (0..self.nominal.len()).all(has_many);
        let usual = tests.iter().filter(|scored| all_have_many || !has_many(scored.test.column));
        let average = Array1::from_iter(usual.map(|scored| scored.gain)).mean()?;
        let ratio =
            |scored: &Scored| if scored.gain >= average - GAIN_TOLERANCE { scored.ratio } else { 0.0 };
        let best = Some(&tests[greatest(tests.iter().map(ratio))]).filter(|best| ratio(best) > EPSILON)?.test;
        // A threshold is a value that occurs.
        let occurring = |middle: f64| {
            self.records
                .column(best.column)
                .fold(f64::MIN, |most, value| if *value <= middle { value.max(most) } else { most })
        };
        Some(Test { threshold: best.threshold.map(occurring), ..best })
    }

    fn nominal_test(&self, rows: &[WeightedRow], column: usize, branches: usize) -> Option<Scored> {
        let test = Test { column, branches, threshold: None };
        let total = weight(rows);
        let mut known = Array2::zeros((branches, self.classes));
        for WeightedRow { row, weight } in rows {
            if let Some(branch) = test.branch(self.records.row(*row)) {
                known[[branch, self.labels[*row]]] += weight;
            }
        }
        let large = known.outer_iter().filter(|branch| branch.sum() > SMALLEST_BRANCH - EPSILON).count();
        (large >= 2).then(|| score(test, &known, total, gain(&known, total)))
    }

    fn numeric_test(&self, rows: &[WeightedRow], column: usize) -> Option<Scored> {
        let value = |share: &WeightedRow| self.records[[share.row, column]];
        let mut sorted = Vec::from_iter(rows.iter().copied().filter(|share| !value(share).is_nan()));
        let total = weight(rows);
        sorted.sort_by(|a, b| value(a).total_cmp(&value(b)));
        let mut known = Array2::zeros((2, self.classes));
        known.row_mut(1).assign(&self.count(&sorted));
        let least = (SIDE_SHARE * known.sum() / self.classes as f64).clamp(SMALLEST_BRANCH, LARGE_SIDE);

        let mut best: Option<Cut> = None;
        let mut places = 0.0_f64;
        for pair in sorted.windows(2) {
            let WeightedRow { row, weight } = pair[0];
            let low = value(&pair[0]);
            let high = value(&pair[1]);
            known.column_mut(self.labels[row]).scaled_add(weight, &aview1(&[1.0, -1.0]));
            if low + RESOLUTION < high && known.outer_iter().all(|side| side.sum() > least - EPSILON) {
                places += 1.0;
                let gain = gain(&known, total);
                if gain > best.as_ref().map_or(0.0, |best| best.gain) + EPSILON {
                    let middle =
                        Some(f64::midpoint(low, high)).filter(|middle| *middle < high).unwrap_or(low);
                    best = Some(Cut { gain, middle, known: known.clone() });
                }
            }
        }
        // The gain must also pay for saying which threshold it is.
        let Cut { gain, middle, known } = best?;
        let gain = Some(gain - places.log2() / total).filter(|gain| *gain > EPSILON)?;
        Some(score(Test { column, branches: 2, threshold: Some(middle) }, &known, total, gain))
    }
}
