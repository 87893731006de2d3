//! Finds a low value among configurations in few trials, by trying the one whose value may well be lowest.

use ndarray::ArrayView2;
use rand::prelude::*;

use super::Edk;

/// The first trials are at random.
const RANDOM_TRIALS: usize = 5;

/// `measure` gives a row's value, and is called once for each row that is tried. Returns those, in order.
pub fn search(
    rows: ArrayView2<f64>,
    trials: usize,
    seed: u64,
    mut measure: impl FnMut(usize) -> f64,
) -> Vec<usize> {
    let mut model = Edk::new(rows.ncols());
    let mut tried = Vec::new();
    // The order also breaks ties.
    let mut untried = Vec::from_iter(0..rows.nrows());
    untried.shuffle(&mut StdRng::seed_from_u64(seed));
    while tried.len() < trials && !untried.is_empty() {
        let informed = untried.iter().enumerate().filter(|_| tried.len() >= RANDOM_TRIALS);
        let bounds = informed.filter_map(|(at, row)| Some((model.lower_bound(rows.row(*row))?, at)));
        let row = untried.remove(bounds.min_by(|a, b| a.0.total_cmp(&b.0)).map_or(0, |(_, at)| at));
        model.learn(rows.row(row), measure(row));
        tried.push(row);
    }
    tried
}
