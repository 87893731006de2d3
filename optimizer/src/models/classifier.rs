//! The three classifiers that a user can choose from, behind one face.

use linfa::DatasetBase;
use linfa::traits::{Fit, Predict};
use linfa_trees::DecisionTree;
use ndarray::{Array1, Array2};
use serde::{Deserialize, Serialize};
use smartcore::ensemble::random_forest_classifier::{
    RandomForestClassifier, RandomForestClassifierParameters,
};
use smartcore::linalg::basic::matrix::DenseMatrix;

use super::{J48, J48Params};

/// The control loop refits it often.
const FOREST_TREES: u16 = 30;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub enum Classifier {
    #[default]
    J48,
    /// linfa-trees' decision tree.
    Cart,
    /// smartcore's random forest.
    Forest,
}

pub struct Fitted {
    model: Model,
    /// Each column's mean, which stands in for a missing value where the model knows of none.
    means: Array1<f64>,
}

enum Model {
    J48(J48),
    Cart(DecisionTree<f64, usize>),
    Forest(RandomForestClassifier<f64, u32, DenseMatrix<f64>, Vec<u32>>),
}

impl Classifier {
    pub const NAMES: [(&str, Self); 3] = [("j48", Self::J48), ("cart", Self::Cart), ("forest", Self::Forest)];

    /// `nominal` is as in [`J48Params`]. The other two take a nominal value's position for a number.
    pub fn fit(
        self,
        records: Array2<f64>,
        labels: Array1<usize>,
        nominal: Vec<Option<usize>>,
    ) -> Result<Fitted, String> {
        let mean = |column: ndarray::ArrayView1<f64>| {
            Array1::from_iter(column.iter().copied().filter(|it| !it.is_nan())).mean().unwrap_or(0.0)
        };
        let means = records.columns().into_iter().map(mean).collect();
        // With nothing to tell apart, or nothing to tell it by, every tree is one leaf.
        let is_trivial = labels.iter().all(|label| *label == labels[0]) || records.is_empty();
        let model = match self {
            Self::Cart if !is_trivial => {
                let data = DatasetBase::new(filled(records, &means), labels);
                DecisionTree::params().fit(&data).map(Model::Cart).map_err(|error| error.to_string())
            }
            Self::Forest if !is_trivial => {
                let labels = labels.iter().map(|label| *label as u32).collect();
                // A branch ends if every feature that it draws is constant, so it draws that many more.
                let (records, varies) = (filled(records, &means), |it: &ndarray::ArrayView1<f64>| {
                    it.iter().any(|value| *value != it[0])
                });
                let varying = records.columns().into_iter().filter(varies).count();
                let drawn = varying.isqrt() + records.ncols() - varying;
                let parameters =
                    RandomForestClassifierParameters::default().with_n_trees(FOREST_TREES).with_m(drawn);
                let forest = RandomForestClassifier::fit(&dense(records)?, &labels, parameters);
                forest.map(Model::Forest).map_err(|error| error.to_string())
            }
            _ => J48Params { nominal }
                .fit(&DatasetBase::new(records, labels))
                .map(Model::J48)
                .map_err(|error| error.to_string()),
        };
        Ok(Fitted { model: model?, means })
    }
}

impl Fitted {
    pub fn classify(&self, records: Array2<f64>) -> Result<Array1<usize>, String> {
        Ok(match &self.model {
            Model::J48(tree) => tree.predict(&records),
            Model::Cart(tree) => tree.predict(&filled(records, &self.means)),
            Model::Forest(forest) => {
                let labels = forest
                    .predict(&dense(filled(records, &self.means))?)
                    .map_err(|error| error.to_string())?;
                labels.into_iter().map(|label| label as usize).collect()
            }
        })
    }

    /// Its leaves and the column that it tests first, if it is one tree.
    pub fn outline(&self) -> Option<(usize, Option<usize>)> {
        match &self.model {
            Model::J48(tree) => Some((tree.leaves(), tree.root())),
            Model::Cart(tree) => Some((
                tree.num_leaves(),
                Some(tree.root_node()).filter(|it| !it.is_leaf()).map(|it| it.split().0),
            )),
            Model::Forest(_) => None,
        }
    }

    pub fn as_j48(&self) -> Option<&J48> {
        if let Model::J48(tree) = &self.model { Some(tree) } else { None }
    }
}

fn filled(mut records: Array2<f64>, means: &Array1<f64>) -> Array2<f64> {
    records.zip_mut_with(means, |value, mean| *value = if value.is_nan() { *mean } else { *value });
    records
}

fn dense(records: Array2<f64>) -> Result<DenseMatrix<f64>, String> {
    let values = records.t().iter().copied().collect();
    DenseMatrix::new(records.nrows(), records.ncols(), values, true).map_err(|error| error.to_string())
}
