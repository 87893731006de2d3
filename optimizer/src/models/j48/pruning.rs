//! Pessimistic pruning: a subtree gives way to a leaf, or to its largest branch, that is expected to err no more.

use ndarray::Array1;

use super::{EPSILON, Node, Training, WeightedRow, errors, greatest};

const CONFIDENCE: f64 = 0.25;
/// The normal deviate that is exceeded with that chance.
const Z: f64 = 0.674_489_750_196_081_7;
/// The simpler tree wins unless it errs by this much more.
const LENIENCE: f64 = 0.1;
/// A subtree must err by this much less than a leaf, to count as better.
const MIN_IMPROVEMENT: f64 = 1e-3;

/// The upper confidence limit on the errors among `total` rows, of which `wrong` were seen to be wrong.
fn upper_limit(total: f64, wrong: f64) -> f64 {
    if wrong < 1.0 {
        let with_none = total * (1.0 - CONFIDENCE.powf(1.0 / total));
        return with_none + wrong * (upper_limit(total, 1.0) - with_none);
    }
    if wrong + 0.5 >= total {
        return total.max(wrong);
    }
    let rate = (wrong + 0.5) / total;
    let z2 = Z * Z / total;
    total * (rate + z2 / 2.0 + (z2 * (rate - rate * rate + z2 / 4.0)).sqrt()) / (1.0 + z2)
}

fn expected_errors(classes: &Array1<f64>) -> f64 {
    if classes.sum() > EPSILON { upper_limit(classes.sum(), errors(classes)) } else { 0.0 }
}

impl Node {
    /// Removes the subtrees that do no better than a leaf on the rows that they were grown from.
    pub(super) fn collapse(&mut self) {
        if self.over_leaves(errors) >= errors(&self.classes) - MIN_IMPROVEMENT {
            self.cut();
        }
        for child in &mut self.children {
            child.collapse();
        }
    }

    fn over_leaves(&self, measure: fn(&Array1<f64>) -> f64) -> f64 {
        match self.test {
            Some(_) => self.children.iter().map(|child| child.over_leaves(measure)).sum(),
            None => measure(&self.classes),
        }
    }

    fn cut(&mut self) {
        self.test = None;
        self.children = Vec::new();
    }
}

impl Training<'_> {
    pub(super) fn prune(&self, node: &mut Node, rows: &[WeightedRow]) {
        node.classes = self.count(rows);
        let Some(test) = node.test else { return };
        for (child, part) in node.children.iter_mut().zip(self.partition(rows, test)) {
            self.prune(child, &part);
        }
        let largest = greatest(node.children.iter().map(|child| child.classes.sum()));
        let as_it_is = node.over_leaves(expected_errors);
        let raised = self.errors_with(&node.children[largest], rows);
        if expected_errors(&node.classes) <= as_it_is.min(raised) + LENIENCE {
            node.cut();
        } else if raised <= as_it_is + LENIENCE {
            *node = node.children.swap_remove(largest);
            self.prune(node, rows);
        }
    }

    /// The errors to expect if these rows went down the subtree.
    fn errors_with(&self, node: &Node, rows: &[WeightedRow]) -> f64 {
        let Some(test) = node.test else { return expected_errors(&self.count(rows)) };
        node.children
            .iter()
            .zip(self.partition(rows, test))
            .map(|(child, part)| self.errors_with(child, &part))
            .sum()
    }
}
