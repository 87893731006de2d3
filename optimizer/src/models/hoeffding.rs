//! A Hoeffding regression tree: a leaf splits once the bound says that its best feature is truly the best.
//!
//! A job gives hundreds of samples and not millions, so splits are eager, and the children of a split
//! start from the examples that their parent kept. An eager split may be wrong, so a young tree is grown
//! again from its leaves' examples each time that it has seen half as many more.

use std::cell::OnceCell;
use std::collections::VecDeque;
use std::sync::Arc;

use ndarray::Array1;

use super::ridge::{Ridge, Weighted};
use super::{Example, Regressor, slide};

/// A leaf looks for a split after this many examples.
const GRACE_PERIOD: usize = 4;
/// The chance of splitting on the wrong feature.
const DELTA: f64 = 0.01;
/// Two features whose worth is known to within this are as good as each other.
const TIE: f64 = 0.15;
/// The fewest examples with which a leaf splits, and the most that it keeps.
const MIN_SPLIT_EXAMPLES: usize = 8;
const LEAF_EXAMPLES: usize = 64;
const MAX_NODES: usize = 511;
const REGROWTH: f64 = 1.5;
/// A tree is young until it has seen this many examples.
const YOUNG_EXAMPLES: usize = 512;
/// A split that reduces the variance by less gains nothing.
const MIN_REDUCTION: f64 = 1e-9;

pub struct HoeffdingTree {
    /// The root is first.
    nodes: Vec<Node>,
    seen: usize,
    next_regrowth: f64,
}

enum Node {
    Leaf(Leaf),
    /// The child for greater values follows `below`.
    Branch {
        split: Split,
        below: usize,
    },
}

#[derive(Default)]
struct Leaf {
    examples: VecDeque<Weighted>,
    /// Of all that it has seen.
    weight: f64,
    since_attempt: usize,
    model: OnceCell<Ridge>,
}

#[derive(Clone, Copy)]
struct Split {
    feature: usize,
    threshold: f64,
}

#[derive(Clone, Copy)]
struct ScoredSplit {
    split: Split,
    /// Of the targets' variance.
    reduction: f64,
}

/// An example, with only one of its features.
struct Point {
    value: f64,
    target: f64,
    weight: f64,
}

impl Split {
    fn side(self, features: &Array1<f64>) -> usize {
        usize::from(features[self.feature] > self.threshold)
    }
}

impl Leaf {
    fn holding(examples: VecDeque<Weighted>) -> Self {
        Self { weight: examples.iter().map(|row| row.weight).sum(), examples, ..Self::default() }
    }

    fn add(&mut self, example: Weighted) {
        self.weight += example.weight;
        slide(&mut self.examples, example, LEAF_EXAMPLES);
        self.model.take();
    }

    fn choose_split(&self) -> Option<Split> {
        let width = self.examples[0].example.features.len();
        let mut splits: Vec<_> = (0..width).filter_map(|feature| self.best_split_on(feature)).collect();
        splits.sort_by(|a, b| b.reduction.total_cmp(&a.reduction));
        let best = splits.first()?;
        let second = splits.get(1).map_or(0.0, |second| second.reduction);
        let bound = (-DELTA.ln() / (2.0 * self.weight)).sqrt();
        let is_settled = second / best.reduction < 1.0 - bound || bound < TIE;
        (best.reduction > MIN_REDUCTION && is_settled).then_some(best.split)
    }

    fn best_split_on(&self, feature: usize) -> Option<ScoredSplit> {
        let point = |row: &Weighted| Point {
            value: row.example.features[feature],
            target: row.example.target,
            weight: row.weight,
        };
        let mut points: Vec<_> = self.examples.iter().map(point).collect();
        points.sort_unstable_by(|a, b| a.value.total_cmp(&b.value));
        let mut weight = 0.0;
        let mut sum = 0.0;
        for point in &points {
            weight += point.weight;
            sum += point.weight * point.target;
        }
        let mut weight_below = 0.0;
        let mut sum_below = 0.0;
        let splits = points.array_windows().filter_map(|[low, high]| {
            weight_below += low.weight;
            sum_below += low.weight * low.target;
            let threshold = f64::midpoint(low.value, high.value);
            let apart = sum_below / weight_below - (sum - sum_below) / (weight - weight_below);
            let reduction = apart * apart * weight_below * (weight - weight_below) / (weight * weight);
            (threshold < high.value).then_some(ScoredSplit { split: Split { feature, threshold }, reduction })
        });
        splits.max_by(|a, b| a.reduction.total_cmp(&b.reduction))
    }
}

impl HoeffdingTree {
    /// Trees of different phases, from 0 to 1, are not grown again all at once.
    pub fn new(phase: f64) -> Self {
        Self {
            nodes: vec![Node::Leaf(Leaf::default())],
            seen: 0,
            next_regrowth: GRACE_PERIOD as f64 * REGROWTH.powf(phase),
        }
    }

    pub fn learn_weighted(&mut self, example: &Arc<Example>, weight: f64) {
        let (at, _) = self.leaf_of(&example.features);
        let Node::Leaf(leaf) = &mut self.nodes[at] else { return };
        leaf.add(Weighted { example: example.clone(), weight });
        leaf.since_attempt = (leaf.since_attempt + 1) % GRACE_PERIOD;
        self.seen += 1;
        if self.seen <= YOUNG_EXAMPLES && self.seen as f64 >= self.next_regrowth {
            self.next_regrowth *= REGROWTH;
            self.regrow();
        } else if leaf.since_attempt == 0 {
            self.grow(at);
        }
    }

    fn regrow(&mut self) {
        let examples = |node| if let Node::Leaf(leaf) = node { leaf.examples } else { VecDeque::new() };
        let root = Leaf::holding(self.nodes.drain(..).flat_map(examples).collect());
        self.nodes.push(Node::Leaf(root));
        self.grow(0);
    }

    /// Splits the leaf if the bound allows, and then its children.
    fn grow(&mut self, at: usize) {
        let below = self.nodes.len();
        let Node::Leaf(leaf) = &mut self.nodes[at] else { return };
        let may_split = leaf.examples.len() >= MIN_SPLIT_EXAMPLES && below < MAX_NODES;
        let Some(split) = may_split.then(|| leaf.choose_split()).flatten() else {
            leaf.examples.drain(..leaf.examples.len().saturating_sub(LEAF_EXAMPLES));
            return;
        };
        let (low, high) = leaf.examples.drain(..).partition(|row| split.side(&row.example.features) == 0);
        self.nodes[at] = Node::Branch { split, below };
        self.nodes.extend([low, high].map(|examples| Node::Leaf(Leaf::holding(examples))));
        self.grow(below);
        self.grow(below + 1);
    }

    pub fn is_empty(&self) -> bool {
        self.seen == 0
    }

    fn leaf_of(&self, features: &Array1<f64>) -> (usize, &Leaf) {
        let mut at = 0;
        loop {
            match &self.nodes[at] {
                Node::Leaf(leaf) => return (at, leaf),
                Node::Branch { split, below } => at = below + split.side(features),
            }
        }
    }
}

impl Regressor for HoeffdingTree {
    fn learn(&mut self, example: &Arc<Example>) {
        self.learn_weighted(example, 1.0);
    }

    fn predict(&self, features: &Array1<f64>) -> f64 {
        let (_, leaf) = self.leaf_of(features);
        leaf.model.get_or_init(|| Ridge::fit(&Vec::from_iter(&leaf.examples))).predict(features)
    }
}
