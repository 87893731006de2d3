//! A Hoeffding regression tree: a leaf splits once the bound says that its best feature is truly the best.
//!
//! A job gives hundreds of samples and not millions, so splits are eager, and the children of a split
//! start from the examples that their parent kept.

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
const LEAF_EXAMPLES: usize = 64;
const SMALLEST_LEAF: usize = 2;
const MAX_NODES: usize = 511;

pub struct HoeffdingTree {
    /// The root is first.
    nodes: Vec<Node>,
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
        let splits = rows.windows(2).enumerate().filter_map(|(at, pair)| {
            weight_below += pair[0].2;
            sum_below += pair[0].2 * pair[0].1;
            let threshold = f64::midpoint(pair[0].0, pair[1].0);
            let apart = sum_below / weight_below - (sum - sum_below) / (weight - weight_below);
            let reduction = apart * apart * weight_below * (weight - weight_below) / (weight * weight);
            (threshold < pair[1].0 && (at + 1).min(rows.len() - at - 1) >= SMALLEST_LEAF)
                .then_some((reduction, Split { feature, threshold }))
        });
        splits.max_by(|a, b| a.0.total_cmp(&b.0))
    }
}

impl Default for HoeffdingTree {
    fn default() -> Self {
        Self { nodes: vec![Node::Leaf(Leaf::default())] }
    }
}

impl HoeffdingTree {
    pub fn learn_weighted(&mut self, example: &Arc<Example>, weight: f64) {
        let ((at, _), below) = (self.leaf_of(&example.features), self.nodes.len());
        let Node::Leaf(leaf) = &mut self.nodes[at] else { return };
        leaf.add((example.clone(), weight));
        leaf.since_attempt = (leaf.since_attempt + 1) % GRACE;
        let is_due = leaf.since_attempt == 0 && below < MAX_NODES;
        let Some(split) = is_due.then(|| leaf.choose_split()).flatten() else { return };
        let mut children: [Leaf; 2] = Default::default();
        leaf.examples.drain(..).for_each(|it| children[split.side(&it.0.features)].add(it));
        self.nodes[at] = Node::Branch { split, below };
        self.nodes.extend(children.map(Node::Leaf));
    }

    pub fn is_empty(&self) -> bool {
        matches!(&self.nodes[0], Node::Leaf(root) if root.examples.is_empty())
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
