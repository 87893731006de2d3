//! The cluster-feature vector.

/// A set of points. It holds what the paper's sums and sums of squares do, as a mean and the error about it,
/// which does not lose a small spread far from the origin.
#[derive(Clone, Debug, PartialEq)]
pub struct Cluster {
    /// How many it has.
    pub points: u64,
    /// Their mean, feature by feature.
    pub centre: Vec<f64>,
    /// The sum of the points' squared distances from the centre.
    pub squared_error: f64,
}

impl Cluster {
    /// The root of the points' mean squared distance from the centre.
    pub fn radius(&self) -> f64 {
        (self.squared_error / self.points as f64).sqrt()
    }

    pub(super) fn of(point: &[f64]) -> Self {
        Self { points: 1, centre: point.to_vec(), squared_error: 0.0 }
    }

    pub(super) fn insert(&mut self, point: &[f64]) {
        self.include(1, point);
    }

    pub(super) fn merge(&mut self, other: &Self) {
        self.include(other.points, &other.centre);
        self.squared_error += other.squared_error;
    }

    /// What is left without some of its points, if anything.
    pub(super) fn without(mut self, part: &Self) -> Option<Self> {
        self.points = self.points.checked_sub(part.points).filter(|left| *left > 0)?;
        let push = part.points as f64 / self.points as f64;
        for (own, gone) in self.centre.iter_mut().zip(&part.centre) {
            *own += push * (*own - gone);
        }
        self.squared_error =
            (self.squared_error - part.squared_error - self.added_error(part.points, &part.centre)).max(0.0);
        Some(self)
    }

    fn added_error(&self, points: u64, at: &[f64]) -> f64 {
        ward(self.points as f64, points as f64) * squared_distance(&self.centre, at)
    }

    fn include(&mut self, points: u64, at: &[f64]) {
        self.squared_error += self.added_error(points, at);
        self.points += points;
        let pull = points as f64 / self.points as f64;
        for (own, new) in self.centre.iter_mut().zip(at) {
            *own += pull * (new - *own);
        }
    }
}

/// Merging two weights adds this much squared error for each unit of squared distance between them.
pub fn ward(one: f64, other: f64) -> f64 {
    one * other / (one + other)
}

pub fn squared_distance(one: &[f64], other: &[f64]) -> f64 {
    // Four separate sums can be vectorised, which one sum in a fixed order cannot.
    let (one, one_rest) = one.as_chunks::<4>();
    let (other, other_rest) = other.as_chunks::<4>();
    let mut sums = [0.0; 4];
    for (one, other) in one.iter().zip(other) {
        for lane in 0..4 {
            sums[lane] += (one[lane] - other[lane]).powi(2);
        }
    }
    let rest: f64 = one_rest.iter().zip(other_rest).map(|(one, other)| (one - other).powi(2)).sum();
    sums.iter().sum::<f64>() + rest
}

/// The position and value of the first least value.
pub fn least(values: impl Iterator<Item = f64>) -> Option<(usize, f64)> {
    values.enumerate().reduce(|best, next| if next.1 < best.1 { next } else { best })
}
