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
const GRACE: usize = 4;
/// The chance of splitting on the wrong feature.
const DELTA: f64 = 0.01;
/// Two features whose worth is known to within this are as good as each other.
const TIE: f64 = 0.15;
/// The fewest examples with which a leaf splits, and the most that it keeps.
const RIPE: usize = 8;
const LEAF_EXAMPLES: usize = 64;
const MAX_NODES: usize = 511;
const REGROWTH: f64 = 1.5;
/// A tree is young until it has seen this many examples.
const YOUTH: usize = 512;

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

impl Split {
    fn side(self, features: &Array1<f64>) -> usize {
        usize::from(features[self.feature] > self.threshold)
    }
}

impl Leaf {
    fn holding(examples: VecDeque<Weighted>) -> Self {
        Self { weight: examples.iter().map(|(_, weight)| weight).sum(), examples, ..Self::default() }
    }

    fn add(&mut self, example: Weighted) {
        self.weight += example.1;
        slide(&mut self.examples, example, LEAF_EXAMPLES);
        self.model.take();
    }

    fn choose_split(&self) -> Option<Split> {
        let width = self.examples[0].0.features.len();
        let mut splits: Vec<_> = (0..width).filter_map(|feature| self.best_split_on(feature)).collect();
        splits.sort_by(|a, b| b.0.total_cmp(&a.0));
        let (&(best, split), second) = (splits.first()?, splits.get(1).map_or(0.0, |it| it.0));
        let bound = (-DELTA.ln() / (2.0 * self.weight)).sqrt();
        (best > 1e-9 && (second / best < 1.0 - bound || bound < TIE)).then_some(split)
    }

    /// With the reduction in variance that it gives.
    fn best_split_on(&self, feature: usize) -> Option<(f64, Split)> {
        let mut rows: Vec<_> =
            self.examples.iter().map(|(it, weight)| (it.features[feature], it.target, *weight)).collect();
        rows.sort_unstable_by(|a, b| a.0.total_cmp(&b.0));
        let (weight, sum) =
            rows.iter().fold((0.0, 0.0), |(weight, sum), it| (weight + it.2, sum + it.2 * it.1));
        let (mut weight_below, mut sum_below) = (0.0, 0.0);
        let splits = rows.windows(2).filter_map(|pair| {
            weight_below += pair[0].2;
            sum_below += pair[0].2 * pair[0].1;
            let threshold = f64::midpoint(pair[0].0, pair[1].0);
            let apart = sum_below / weight_below - (sum - sum_below) / (weight - weight_below);
            let reduction = apart * apart * weight_below * (weight - weight_below) / (weight * weight);
            (threshold < pair[1].0).then_some((reduction, Split { feature, threshold }))
        });
        splits.max_by(|a, b| a.0.total_cmp(&b.0))
    }
}

impl HoeffdingTree {
    /// Trees of different phases, from 0 to 1, are not grown again all at once.
    pub fn new(phase: f64) -> Self {
        Self {
            nodes: vec![Node::Leaf(Leaf::default())],
            seen: 0,
            next_regrowth: GRACE as f64 * REGROWTH.powf(phase),
        }
    }

    pub fn learn_weighted(&mut self, example: &Arc<Example>, weight: f64) {
        let (at, _) = self.leaf_of(&example.features);
        let Node::Leaf(leaf) = &mut self.nodes[at] else { return };
        leaf.add((example.clone(), weight));
        leaf.since_attempt = (leaf.since_attempt + 1) % GRACE;
        self.seen += 1;
        if self.seen <= YOUTH && self.seen as f64 >= self.next_regrowth {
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
        let is_ripe = leaf.examples.len() >= RIPE && below < MAX_NODES;
        let Some(split) = is_ripe.then(|| leaf.choose_split()).flatten() else {
            leaf.examples.drain(..leaf.examples.len().saturating_sub(LEAF_EXAMPLES));
            return;
        };
        let (low, high) = leaf.examples.drain(..).partition(|it| split.side(&it.0.features) == 0);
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
