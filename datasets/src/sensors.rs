//! Made-up readings. Each sensor stays within 1 of a level of its own, but for a rare spike of 25.

use crate::noise;

const SPIKES_PER_READING: f64 = 1e-5;

/// A sensor and its value.
pub fn reading(sensors: u64, number: u64) -> (i64, f64) {
    let sensor = number % sensors;
    let spike = if noise(number, 0) < SPIKES_PER_READING { 25.0 } else { 0.0 };
    let value = 20.0 + 60.0 * noise(sensor, 1) + 2.0 * noise(number, 2) - 1.0 + spike;
    (sensor as i64, (value * 100.0).round() / 100.0)
}
