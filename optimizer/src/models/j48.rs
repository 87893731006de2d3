//! C4.5 (Quinlan, 1993), with the defaults of Weka's J48.
//!
//! A nominal value is its position among its column's values. A missing value is NaN, and its row goes
//! down every branch, with a share of its weight.

mod pruning;
mod splitting;

use linfa::DatasetBase;
use linfa::traits::{Fit, PredictInplace};
use ndarray::{Array1, Array2, ArrayView1};

/// Weights that differ by less are equal.
const SMALL: f64 = 1e-6;

pub struct J48Params {
    /// For each column, how many values it has if it is nominal.
    pub nominal: Vec<Option<usize>>,
}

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
type Share = (usize, f64);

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
            .filter(|it| *it < self.branches)
    }
}

impl Training<'_> {
    fn count(&self, rows: &[Share]) -> Array1<f64> {
        let mut classes = Array1::zeros(self.classes);
        rows.iter().for_each(|(row, weight)| classes[self.labels[*row]] += weight);
        classes
    }

    fn partition(&self, rows: &[Share], test: Test) -> Vec<Vec<Share>> {
        let (mut parts, mut unknown) = (vec![Vec::new(); test.branches], Vec::new());
        for share in rows {
            test.branch(self.records.row(share.0))
                .map_or(&mut unknown, |branch| &mut parts[branch])
                .push(*share);
        }
        let known = weight(rows) - weight(&unknown);
        for part in &mut parts {
            let fraction = if known > SMALL { weight(part) / known } else { 1.0 / test.branches as f64 };
            part.extend(
                unknown.iter().filter(|_| fraction > SMALL).map(|(row, weight)| (*row, weight * fraction)),
            );
        }
        parts
    }

    fn grow(&self, rows: &[Share]) -> Node {
        let classes = self.count(rows);
        let test = (errors(&classes) > SMALL).then(|| self.best_test(rows)).flatten();
        let parts = test.map(|test| self.partition(rows, test)).unwrap_or_default();
        Node { classes, test, children: parts.iter().map(|part| self.grow(part)).collect() }
    }
}

fn weight(rows: &[Share]) -> f64 {
    rows.iter().map(|(_, weight)| weight).sum()
}

/// The position of the first among the greatest.
fn greatest(weights: impl IntoIterator<Item = f64>) -> usize {
    let better = |best: (usize, f64), next: (usize, f64)| if next.1 > best.1 + SMALL { next } else { best };
    weights.into_iter().enumerate().fold((0, 0.0), better).0
}

/// The weight that is not of the commonest class.
fn errors(classes: &Array1<f64>) -> f64 {
    classes.sum() - classes.fold(0.0, |most, weight| weight.max(most))
}

impl Node {
    fn chances(&self, row: ArrayView1<f64>) -> Array1<f64> {
        let total = self.classes.sum();
        let is_filled = |child: &&Self| child.classes.sum() > SMALL;
        match self.test.map(|test| test.branch(row)) {
            Some(Some(branch)) if is_filled(&&self.children[branch]) => self.children[branch].chances(row),
            Some(None) => self.children.iter().filter(is_filled).fold(&self.classes * 0.0, |sum, child| {
                sum + child.chances(row) * (child.classes.sum() / total)
            }),
            _ => &self.classes / total,
        }
    }

    fn leaves(&self) -> usize {
        self.children.iter().map(Self::leaves).sum::<usize>().max(1)
    }

    fn write(&self, columns: &[&str], classes: &[&str], lines: &mut Vec<String>, depth: usize) {
        let Some(Test { column, threshold, .. }) = self.test else {
            let (class, total) = (classes[greatest(self.classes.iter().copied())], self.classes.sum());
            let start = lines.pop().map(|line| line + ": ").unwrap_or_default();
            return lines
                .push(format!("{start}{class} ({total:.0} samples, {:.0} wrong)", errors(&self.classes)));
        };
        for (branch, child) in self.children.iter().enumerate() {
            let condition =
                threshold.map_or(format!("= {branch}"), |it| format!("{} {it:.3}", ["<=", ">"][branch]));
            lines.push(format!("{}{} {condition}", "|   ".repeat(depth), columns[column]));
            child.write(columns, classes, lines, depth + 1);
        }
    }
}

impl J48 {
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
        let (records, labels) = (&data.records, &data.targets);
        if records.ncols() != self.nominal.len() {
            return Err(linfa::Error::MismatchedShapes(records.ncols(), self.nominal.len()));
        }
        let classes = labels.iter().max().ok_or(linfa::Error::NotEnoughSamples)? + 1;
        let training = Training { records, labels, classes, nominal: &self.nominal };
        let rows = Vec::from_iter((0..labels.len()).map(|row| (row, 1.0)));
        let mut root = training.grow(&rows);
        root.collapse();
        training.prune(&mut root, &rows);
        Ok(J48 { root })
    }
}

impl PredictInplace<Array2<f64>, Array1<usize>> for J48 {
    fn predict_inplace(&self, records: &Array2<f64>, labels: &mut Array1<usize>) {
        *labels = records.outer_iter().map(|row| greatest(self.root.chances(row))).collect();
    }

    fn default_target(&self, records: &Array2<f64>) -> Array1<usize> {
        Array1::zeros(records.nrows())
    }
}
