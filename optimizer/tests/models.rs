//! The regressors, the screen, the search and the classifiers, on data whose rule is known.

#![allow(clippy::unwrap_used)]

use isobar_optimizer::models::{Classifier, Edk, EdkParams, J48Params, Prequential, Screened, search};
use linfa::DatasetBase;
use linfa::traits::{Fit, FitWith, Predict};
use ndarray::{Array1, Array2, ArrayView1, arr1, arr2};
use rand::prelude::*;

/// Two settings that matter, and one that does not.
fn settings(rows: usize) -> Array2<f64> {
    let mut random = StdRng::seed_from_u64(1);
    Array2::from_shape_simple_fn((rows, 3), || f64::from(random.random_range(1..=16)))
}

fn cost(row: ArrayView1<f64>) -> f64 {
    100.0 / row[0] + 3.0 * row[0] + 4.0 * row[1]
}

fn costs(rows: &Array2<f64>) -> Array1<f64> {
    rows.outer_iter().map(cost).collect()
}

#[test]
fn every_member_beats_the_mean_and_the_ensemble_keeps_up_with_the_best() {
    let rows = settings(400);
    let protocol = Prequential { score_from: 20, screen: false };
    let result = protocol.evaluate(rows.view(), costs(&rows).view(), costs(&rows).view());
    let members = result.members.map(Option::unwrap);
    let ensemble = result.ensemble.unwrap();
    assert!(
        members.iter().all(|error| *error < 0.6 && ensemble < error * 1.05) && ensemble < 0.15,
        "{members:?} {ensemble}"
    );
}

#[test]
fn weights_go_with_the_inverse_of_the_error() {
    let rows = settings(100);
    let mut model = Edk::new(3);
    for row in rows.outer_iter() {
        model.learn(row, cost(row));
    }
    let products = arr1(&model.weights()) * arr1(&model.errors()).powi(6);
    assert!(
        products.std(0.0) < products[0] * 1e-9 && (arr1(&model.weights()).sum() - 1.0).abs() < 1e-9,
        "{products}"
    );
}

#[test]
fn missing_constant_and_extreme_numbers_leave_predictions_finite() {
    let odd = [f64::NAN, f64::INFINITY, -1e300, 0.0, 1e-300, 7.0];
    let mut model = Screened::new(3);
    let mut random = StdRng::seed_from_u64(2);
    assert_eq!(model.model().predict(arr1(&[1.0; 3]).view()), None);
    model.learn(arr1(&[f64::NAN; 3]).view(), 1.0);
    for _ in 0..300 {
        let [feature, target] = [(); 2].map(|()| *odd.choose(&mut random).unwrap());
        let features = arr1(&[feature, 5.0, f64::NAN]);
        model.learn(features.view(), target);
        assert!(model.model().predict(features.view()).unwrap().is_finite());
    }
}

#[test]
fn the_screen_rejects_spikes_and_the_error_falls() {
    let rows = settings(600);
    let is_spiked = |row: usize| row % 20 == 13;
    let truth = costs(&rows);
    let spiked = Array1::from_shape_fn(600, |row| truth[row] * if is_spiked(row) { 6.0 } else { 1.0 });
    let [plain, screened] = [false, true].map(|screen| {
        Prequential { score_from: 20, screen }.evaluate(rows.view(), spiked.view(), truth.view())
    });
    let caught = screened.outliers.iter().filter(|row| is_spiked(**row)).count();
    assert!(caught >= 27 && screened.outliers.len() - caught <= 6, "{:?}", screened.outliers);
    assert!(screened.ensemble.unwrap() < plain.ensemble.unwrap() / 2.0);
}

#[test]
fn the_screen_lets_a_lasting_drift_through() {
    let rows = settings(800);
    let protocol = Prequential { score_from: 600, screen: true };
    let drifted = Array1::from_shape_fn(800, |row| cost(rows.row(row)) * if row < 400 { 1.0 } else { 1.5 });
    let [stubborn, relearned] = [&costs(&rows), &drifted]
        .map(|taught| protocol.evaluate(rows.view(), taught.view(), drifted.view()).ensemble.unwrap());
    assert!(relearned < 0.02 && stubborn > 1.0, "{relearned} against {stubborn}");
}

#[test]
fn the_search_nears_the_least_and_looks_at_each_trial_once() {
    let rows = settings(500);
    let least = costs(&rows).fold(f64::MAX, |least, cost| cost.min(least));
    let is_near = |seed: &u64| {
        let mut seen = Vec::new();
        let tried = search(rows.view(), 20, *seed, |row| {
            assert!(!seen.contains(&row));
            seen.push(row);
            cost(rows.row(row))
        });
        assert_eq!((tried.len(), &tried), (20, &seen));
        tried.iter().any(|row| cost(rows.row(*row)) < least * 1.02)
    };
    let found = (0..40).filter(is_near).count();
    let near = costs(&rows).iter().filter(|cost| **cost < least * 1.02).count();
    let by_chance = 40.0 * (1.0 - (1.0 - near as f64 / 500.0).powi(20));
    assert!(found as f64 > 2.0 * by_chance, "{found} against {by_chance}");
}

#[test]
fn the_ensemble_learns_batch_by_batch_through_linfa() {
    let rows = settings(200);
    let batch = DatasetBase::new(rows.clone(), costs(&rows));
    let model = EdkParams.fit_with(EdkParams.fit_with(None, &batch).ok(), &batch).unwrap();
    assert!(
        (Predict::<_, Array1<f64>>::predict(&model, &rows) / costs(&rows))
            .iter()
            .all(|share| (0.9..1.1).contains(share))
    );
    assert!(EdkParams.fit_with(Some(model), &DatasetBase::new(Array2::ones((1, 2)), arr1(&[1.0]))).is_err());
}

/// Quinlan's fourteen days: outlook, temperature, humidity and wind, and whether there was play.
#[test]
fn j48_grows_the_tree_of_the_textbook() {
    let outlook = [0, 0, 1, 2, 2, 2, 1, 0, 0, 2, 0, 1, 1, 2];
    let temperature = [85, 80, 83, 70, 68, 65, 64, 72, 69, 75, 75, 72, 81, 71];
    let humidity = [85, 90, 86, 96, 80, 70, 65, 95, 70, 80, 70, 90, 75, 91];
    let windy = [0, 1, 0, 0, 0, 1, 1, 0, 0, 0, 1, 1, 0, 1];
    let days = arr2(&[outlook, temperature, humidity, windy]).reversed_axes().mapv(f64::from);
    let data = DatasetBase::new(days, arr1(&[0, 0, 1, 1, 1, 0, 1, 0, 1, 1, 1, 1, 1, 0]));
    let tree = J48Params { nominal: vec![Some(3), None, None, Some(2)] }.fit(&data).unwrap();
    assert_eq!(
        tree.describe(&["outlook", "temperature", "humidity", "windy"], &["no", "yes"]),
        [
            "outlook = 0",
            "|   humidity <= 75.000: yes (2 samples, 0 wrong)",
            "|   humidity > 75.000: no (3 samples, 0 wrong)",
            "outlook = 1: yes (4 samples, 0 wrong)",
            "outlook = 2",
            "|   windy = 0: yes (3 samples, 0 wrong)",
            "|   windy = 1: no (2 samples, 0 wrong)",
        ]
    );
    // With no outlook, a humid and windy day is one for play only if it is overcast: 4 days in 14.
    assert_eq!(
        tree.predict(&arr2(&[[f64::NAN, 70.0, 90.0, 1.0], [f64::NAN, 70.0, 90.0, 0.0]])),
        arr1(&[0, 1])
    );
}

#[test]
fn each_classifier_finds_a_boundary_and_copes_with_one_class_or_none() {
    // linfa's tree can miss a split between values that other branches also have, so none is repeated.
    let mut rows = settings(300) + Array2::from_shape_fn((300, 3), |(row, _)| row as f64 / 1000.0);
    let labels = costs(&rows).mapv(|cost| usize::from(cost > 80.0));
    rows.column_mut(2).fill(f64::NAN);
    for (name, classifier) in Classifier::NAMES {
        let fit = |rows: Array2<f64>, labels| classifier.fit(rows, labels, vec![None; 3]);
        let said = fit(rows.clone(), labels.clone()).unwrap().classify(rows.clone()).unwrap();
        assert!(said.iter().zip(&labels).filter(|(said, truth)| said == truth).count() >= 285, "{name}");
        assert_eq!(
            fit(rows.clone(), Array1::ones(300)).unwrap().classify(settings(2)).unwrap(),
            arr1(&[1, 1])
        );
        assert!(fit(Array2::zeros((0, 3)), Array1::zeros(0)).is_err());
    }
}
