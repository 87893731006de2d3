//! Scores the regressors on a table: each row is predicted, and then learned.

use ndarray::{ArrayView1, ArrayView2};

use super::{Edk, Screened, Verdict};

/// How an evaluation is run.
pub struct Prequential {
    /// The rows before this one are only learned.
    pub score_from: usize,
    /// Whether outliers are kept from the models, as in the control loop.
    pub screen: bool,
}

/// How well the regressors predicted a table.
pub struct Evaluation {
    /// Relative absolute errors, against predicting the mean of the earlier rows. `None` if that never errs.
    pub members: [Option<f64>; 4],
    /// The same error, for the members together.
    pub ensemble: Option<f64>,
    /// The rows that the screen holds to be outliers.
    pub outliers: Vec<usize>,
}

impl Prequential {
    /// Predicts and learns each row in order. The models learn `targets`, and are scored against `truth`.
    pub fn evaluate(
        &self,
        features: ArrayView2<f64>,
        targets: ArrayView1<f64>,
        truth: ArrayView1<f64>,
    ) -> Evaluation {
        let mut plain = Edk::new(features.ncols());
        let mut screened = Screened::new(features.ncols());
        let mut errors = [0.0; 4];
        let mut error = 0.0;
        let mut error_of_mean = 0.0;
        let mut mean = 0.0;
        let mut verdicts = Vec::new();
        for (row, features) in features.outer_iter().enumerate() {
            let model = if self.screen { screened.model() } else { &plain };
            if row >= self.score_from
                && let Some((each, together)) = model.predict_each(features).zip(model.predict(features))
            {
                for (sum, predicted) in errors.iter_mut().zip(each) {
                    *sum += (truth[row] - predicted).abs();
                }
                error += (truth[row] - together).abs();
                error_of_mean += (truth[row] - mean).abs();
            }
            mean += (truth[row] - mean) / (row + 1) as f64;
            if self.screen {
                verdicts.push(screened.learn(features, targets[row]));
                verdicts.truncate(row + 1 - screened.verdicts().len());
                verdicts.extend(screened.verdicts());
            } else {
                plain.learn(features, targets[row]);
            }
        }
        let relative = |error: f64| (error_of_mean > 0.0).then(|| error / error_of_mean);
        let outliers = (0..verdicts.len()).filter(|row| verdicts[*row] == Verdict::Outlier).collect();
        Evaluation { members: errors.map(relative), ensemble: relative(error), outliers }
    }
}
