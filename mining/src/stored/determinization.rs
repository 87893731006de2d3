//! The stored form of the objects that wait for their window to end.

use isobar_stored::layout;

use crate::determinization::object::{Candidate, Object, Tag};

layout!(
    struct Object {
        tags: Vec<Tag>,
        candidates: Vec<Candidate>,
    }
);

layout!(
    struct Tag {
        name: String,
        probability: f64,
        group: usize,
    }
);

layout!(
    struct Candidate {
        tags: Vec<usize>,
        probability: f64,
        weight: f64,
        false_positive: f64,
        false_negative: f64,
    }
);
