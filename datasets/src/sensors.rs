//! Made-up readings. Each sensor stays within 1 of a level of its own, but for a rare spike of 25.

use crate::noise;

const SPIKES_PER_READING: f64 = 1e-5;
const SPIKE: f64 = 25.0;
/// The sensors' levels are spread evenly over this range.
const LOWEST_LEVEL: f64 = 20.0;
const LEVEL_RANGE: f64 = 60.0;

/// The reading with this number, as a sensor and its value to two decimals. So many `sensors` take turns.
pub fn reading(sensors: u64, number: u64) -> (i64, f64) {
    let sensor = number % sensors;
    let spike = if noise(number, 0) < SPIKES_PER_READING { SPIKE } else { 0.0 };
    let level = LOWEST_LEVEL + LEVEL_RANGE * noise(sensor, 1);
    let value = level + 2.0 * noise(number, 2) - 1.0 + spike;
    (sensor as i64, (value * 100.0).round() / 100.0)
}
