//! The three classifiers that a user can choose from, behind one interface.

use linfa::DatasetBase;
use linfa::traits::{Fit, Predict};
use linfa_trees::DecisionTree;
use ndarray::{Array1, Array2, ArrayView1};
use serde::{Deserialize, Serialize};
use smartcore::ensemble::random_forest_classifier::{
    RandomForestClassifier, RandomForestClassifierParameters,
};
use smartcore::linalg::basic::matrix::DenseMatrix;

use super::{J48, J48Params};

/// The control loop refits it often.
const FOREST_TREES: u16 = 30;

/// A way to learn classes from labelled rows.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub enum Classifier {
    /// C4.5, as in [`J48`].
    #[default]
    J48,
    /// linfa-trees' decision tree.
    Cart,
    /// smartcore's random forest.
    Forest,
}

/// A classifier that has been fitted to some rows.
pub struct FittedClassifier {
    model: Model,
    /// Each column's mean, which stands in for a missing value where the model knows of none.
    means: Array1<f64>,
}

/// The shape of a decision tree.
#[derive(Clone, Copy, Debug)]
pub struct TreeOutline {
    /// How many leaves it has.
    pub leaves: usize,
    /// The column that it tests first, unless it is one leaf.
    pub root_column: Option<usize>,
}

/// Why a classifier could not be fitted or applied, in the words of the library behind it.
#[derive(Debug, thiserror::Error)]
pub enum ClassifierError {
    /// From J48 or CART.
    #[error(transparent)]
    Tree(#[from] linfa::Error),
    /// From the random forest.
    #[error(transparent)]
    Forest(#[from] smartcore::error::Failed),
}

enum Model {
    J48(J48),
    Cart(DecisionTree<f64, usize>),
    Forest(RandomForestClassifier<f64, u32, DenseMatrix<f64>, Vec<u32>>),
}

impl Classifier {
    /// Each with the name that users choose it by.
    pub const NAMES: [(&str, Self); 3] = [("j48", Self::J48), ("cart", Self::Cart), ("forest", Self::Forest)];

    /// `nominal` is as in [`J48Params`]. The other two take a nominal value's position for a number.
    pub fn fit(
        self,
        records: Array2<f64>,
        labels: Array1<usize>,
        nominal: Vec<Option<usize>>,
    ) -> Result<FittedClassifier, ClassifierError> {
        let mean = |column: ArrayView1<f64>| {
            Array1::from_iter(column.iter().copied().filter(|value| !value.is_nan())).mean().unwrap_or(0.0)
        };
        let means = records.columns().into_iter().map(mean).collect();
        // With nothing to tell apart, or nothing to tell it by, every tree is one leaf.
        let is_trivial = labels.iter().all(|label| *label == labels[0]) || records.is_empty();
        let model = match self {
            Self::Cart if !is_trivial => {
                let data = DatasetBase::new(filled(records, &means), labels);
                Model::Cart(DecisionTree::params().fit(&data)?)
            }
            Self::Forest if !is_trivial => fit_forest(filled(records, &means), &labels)?,
            _ => Model::J48(J48Params { nominal }.fit(&DatasetBase::new(records, labels))?),
        };
        Ok(FittedClassifier { model, means })
    }
}

impl FittedClassifier {
    /// The class of each row. NaN is a missing value.
    pub fn classify(&self, records: Array2<f64>) -> Result<Array1<usize>, ClassifierError> {
        Ok(match &self.model {
            Model::J48(tree) => tree.predict(&records),
            Model::Cart(tree) => tree.predict(&filled(records, &self.means)),
            Model::Forest(forest) => {
                let labels = forest.predict(&dense(filled(records, &self.means))?)?;
                labels.into_iter().map(|label| label as usize).collect()
            }
        })
    }

    /// `None` for a forest.
    pub fn outline(&self) -> Option<TreeOutline> {
        match &self.model {
            Model::J48(tree) => Some(TreeOutline { leaves: tree.leaves(), root_column: tree.root() }),
            Model::Cart(tree) => {
                let root = tree.root_node();
                Some(TreeOutline {
                    leaves: tree.num_leaves(),
                    root_column: (!root.is_leaf()).then(|| root.split().0),
                })
            }
            Model::Forest(_) => None,
        }
    }

    /// The tree, if it is that kind. Any classifier is, when its rows have one class or no columns.
    pub fn as_j48(&self) -> Option<&J48> {
        if let Model::J48(tree) = &self.model { Some(tree) } else { None }
    }
}

fn fit_forest(records: Array2<f64>, labels: &Array1<usize>) -> Result<Model, ClassifierError> {
    let labels = labels.iter().map(|label| *label as u32).collect();
    // A branch ends if every feature that it draws is constant, so it draws that many more.
    let varies = |column: &ArrayView1<f64>| column.iter().any(|value| *value != column[0]);
    let varying = records.columns().into_iter().filter(varies).count();
    let drawn = varying.isqrt() + records.ncols() - varying;
    let parameters = RandomForestClassifierParameters::default().with_n_trees(FOREST_TREES).with_m(drawn);
    Ok(Model::Forest(RandomForestClassifier::fit(&dense(records)?, &labels, parameters)?))
}

fn filled(mut records: Array2<f64>, means: &Array1<f64>) -> Array2<f64> {
    records.zip_mut_with(means, |value, mean| *value = if value.is_nan() { *mean } else { *value });
    records
}

fn dense(records: Array2<f64>) -> Result<DenseMatrix<f64>, ClassifierError> {
    let values = records.t().iter().copied().collect();
    Ok(DenseMatrix::new(records.nrows(), records.ncols(), values, true)?)
}
