//! C4.5 (Quinlan, 1993), with the defaults of Weka's J48.
//!
//! A nominal value is its position among its column's values. A missing value is NaN, and its row goes
//! down every branch, with a share of its weight. A tree is grown by `splitting`, and cut back by `pruning`.

mod pruning;
mod splitting;

use linfa::DatasetBase;
use linfa::traits::{Fit, PredictInplace};
use ndarray::{Array1, Array2, ArrayView1};

/// Weights that differ by less are equal.
const EPSILON: f64 = 1e-6;

/// Fits a [`J48`], through linfa.
pub struct J48Params {
    /// For each column, how many values it has if it is nominal.
    pub nominal: Vec<Option<usize>>,
}

/// A pruned decision tree.
pub struct J48 {
    root: Node,
}

struct Node {
    /// The weight of each class.
    classes: Array1<f64>,
    /// `None` in a leaf.
    test: Option<Test>,
    children: Vec<Node>,
}

#[derive(Clone, Copy)]
struct Test {
    column: usize,
    branches: usize,
    /// For a numeric column, the greatest value of the first branch.
    threshold: Option<f64>,
}

/// A row's number, and how much of it is here.
#[derive(Clone, Copy)]
struct WeightedRow {
    row: usize,
    weight: f64,
}

struct Training<'a> {
    records: &'a Array2<f64>,
    labels: &'a Array1<usize>,
    classes: usize,
    nominal: &'a [Option<usize>],
}

impl Test {
    fn branch(self, row: ArrayView1<f64>) -> Option<usize> {
        let value = Some(row[self.column]).filter(|value| !value.is_nan())?;
        Some(self.threshold.map_or(value as usize, |most| usize::from(value > most)))
            .filter(|branch| *branch < self.branches)
    }
}

impl Training<'_> {
    fn count(&self, rows: &[WeightedRow]) -> Array1<f64> {
        let mut classes = Array1::zeros(self.classes);
        for WeightedRow { row, weight } in rows {
            classes[self.labels[*row]] += weight;
        }
        classes
    }

    fn partition(&self, rows: &[WeightedRow], test: Test) -> Vec<Vec<WeightedRow>> {
        let mut parts = vec![Vec::new(); test.branches];
        let mut unknown = Vec::new();
        for share in rows {
            match test.branch(self.records.row(share.row)) {
                Some(branch) => parts[branch].push(*share),
                None => unknown.push(*share),
            }
        }
        let known = weight(rows) - weight(&unknown);
        for part in &mut parts {
            let fraction = if known > EPSILON { weight(part) / known } else { 1.0 / test.branches as f64 };
            if fraction > EPSILON {
                part.extend(
                    unknown.iter().map(|share| WeightedRow { weight: share.weight * fraction, ..*share }),
                );
            }
        }
        parts
    }

    fn grow(&self, rows: &[WeightedRow]) -> Node {
        let classes = self.count(rows);
        let test = (errors(&classes) > EPSILON).then(|| self.best_test(rows)).flatten();
        let parts = test.map(|test| self.partition(rows, test)).unwrap_or_default();
        Node { classes, test, children: parts.iter().map(|part| self.grow(part)).collect() }
    }
}

fn weight(rows: &[WeightedRow]) -> f64 {
    rows.iter().map(|share| share.weight).sum()
}

/// The position of the first among the greatest.
fn greatest(weights: impl IntoIterator<Item = f64>) -> usize {
    let better = |best: (usize, f64), next: (usize, f64)| if next.1 > best.1 + EPSILON { next } else { best };
    weights.into_iter().enumerate().fold((0, 0.0), better).0
}

/// The weight that is not of the commonest class.
fn errors(classes: &Array1<f64>) -> f64 {
    classes.sum() - classes.fold(0.0, |most, weight| weight.max(most))
}

impl Node {
    fn probabilities(&self, row: ArrayView1<f64>) -> Array1<f64> {
        let total = self.classes.sum();
        let is_filled = |child: &&Self| child.classes.sum() > EPSILON;
        match self.test.map(|test| test.branch(row)) {
            Some(Some(branch)) if is_filled(&&self.children[branch]) => {
                self.children[branch].probabilities(row)
            }
            Some(None) => self.children.iter().filter(is_filled).fold(&self.classes * 0.0, |sum, child| {
                sum + child.probabilities(row) * (child.classes.sum() / total)
            }),
            _ => &self.classes / total,
        }
    }

    fn leaves(&self) -> usize {
        self.children.iter().map(Self::leaves).sum::<usize>().max(1)
    }

    fn write(&self, columns: &[&str], classes: &[&str], lines: &mut Vec<String>, depth: usize) {
        let Some(Test { column, threshold, .. }) = self.test else {
            let class = classes[greatest(self.classes.iter().copied())];
            let total = self.classes.sum();
            let start = lines.pop().map(|line| line + ": ").unwrap_or_default();
            let wrong = errors(&self.classes);
            lines.push(format!("{start}{class} ({total:.0} samples, {wrong:.0} wrong)"));
            return;
        };
        for (branch, child) in self.children.iter().enumerate() {
            let condition =
                threshold.map_or(format!("= {branch}"), |most| format!("{} {most:.3}", ["<=", ">"][branch]));
            lines.push(format!("{}{} {condition}", "|   ".repeat(depth), columns[column]));
            child.write(columns, classes, lines, depth + 1);
        }
    }
}

impl J48 {
    /// How many leaves the tree has.
    pub fn leaves(&self) -> usize {
        self.root.leaves()
    }

    /// The column that is tested first.
    pub fn root(&self) -> Option<usize> {
        self.root.test.map(|test| test.column)
    }

    /// A line for each branch, given the names of the columns and classes.
    pub fn describe(&self, columns: &[&str], classes: &[&str]) -> Vec<String> {
        let mut lines = Vec::new();
        self.root.write(columns, classes, &mut lines, 0);
        lines
    }
}

impl Fit<Array2<f64>, Array1<usize>, linfa::Error> for J48Params {
    type Object = J48;

    fn fit(&self, data: &DatasetBase<Array2<f64>, Array1<usize>>) -> Result<J48, linfa::Error> {
        let records = &data.records;
        let labels = &data.targets;
        if records.ncols() != self.nominal.len() {
            return Err(linfa::Error::MismatchedShapes(records.ncols(), self.nominal.len()));
        }
        let classes = labels.iter().max().ok_or(linfa::Error::NotEnoughSamples)? + 1;
        let training = Training { records, labels, classes, nominal: &self.nominal };
        let rows = Vec::from_iter((0..labels.len()).map(|row| WeightedRow { row, weight: 1.0 }));
        let mut root = training.grow(&rows);
        root.collapse();
        training.prune(&mut root, &rows);
        Ok(J48 { root })
    }
}

impl PredictInplace<Array2<f64>, Array1<usize>> for J48 {
    fn predict_inplace(&self, records: &Array2<f64>, labels: &mut Array1<usize>) {
        *labels = records.outer_iter().map(|row| greatest(self.root.probabilities(row))).collect();
    }

    fn default_target(&self, records: &Array2<f64>) -> Array1<usize> {
        Array1::zeros(records.nrows())
    }
}
