//! One object's uncertain tags, and the queries that they bear on.

/// An object's uncertain tags, as a [`Workload`](super::Workload) sees them.
#[derive(Clone, Debug)]
pub struct Object {
    /// Sorted by name.
    pub(crate) tags: Vec<Tag>,
    pub(crate) candidates: Vec<Candidate>,
}

#[derive(Clone, Debug)]
pub struct Tag {
    pub name: String,
    pub probability: f64,
    /// The position of the first tag of its exclusive group. A tag without one is a group of its own.
    pub group: usize,
}

/// A query whose tags the object may all have.
#[derive(Clone, Debug)]
pub struct Candidate {
    /// Positions among the object's tags.
    pub tags: Vec<usize>,
    pub probability: f64,
    pub weight: f64,
    pub false_positive: f64,
    pub false_negative: f64,
}

impl Candidate {
    pub fn is_returned(&self, stored: &[bool]) -> bool {
        self.tags.iter().all(|tag| stored[*tag])
    }

    /// The expected cost of returning the object for it, or of not doing so.
    pub fn cost(&self, returned: bool) -> f64 {
        let Self { probability, weight, false_positive, false_negative, .. } = *self;
        weight * if returned { false_positive * (1.0 - probability) } else { false_negative * probability }
    }
}
