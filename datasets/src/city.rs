//! GPS reports from a made-up city: a grid of streets, which run east, and avenues, which run north.
//!
//! Traffic moves at 30 to 50 km/h, but for a jam that moves on to the next avenue every ten minutes.

use crate::noise;

/// How many streets there are, and how many avenues. Each is numbered from 1.
pub const ROADS: u64 = 40;
/// The metres from one to the next.
pub const BLOCK: f64 = 200.0;
/// Each vehicle reports this often.
const EVERY_SECONDS: u64 = 10;
/// 07:00 on 1 January 2013.
const START_SECONDS: u64 = 1_357_023_600;

pub struct Probe {
    pub vehicle: i64,
    /// Since 1970.
    pub micros: i64,
    /// Metres east and north of the city's corner.
    pub x: f64,
    pub y: f64,
    /// In km/h.
    pub speed: f64,
    /// In degrees from north.
    pub bearing: f64,
}

pub fn probe(vehicles: u64, number: u64) -> Probe {
    let (vehicle, seconds) = (number % vehicles, number * EVERY_SECONDS / vehicles);
    // A vehicle keeps to one road for five minutes.
    let trip = vehicle + vehicles * (seconds / 300);
    let (road, is_avenue) = (1 + (noise(trip, 0) * ROADS as f64) as u64, noise(trip, 1) < 0.5);
    let along = BLOCK
        + (noise(trip, 2) * ROADS as f64 * BLOCK + seconds as f64 * 11.0) % ((ROADS - 1) as f64 * BLOCK);
    let error = (noise(number, 3) - 0.5) * if noise(number, 4) < 0.01 { BLOCK } else { 20.0 };
    let across = road as f64 * BLOCK + error;
    let is_jammed = is_avenue && road == 1 + seconds / 600 % ROADS;
    let (x, y, bearing) = if is_avenue { (across, along, 0.0) } else { (along, across, 90.0) };
    Probe {
        vehicle: vehicle as i64,
        micros: (START_SECONDS + seconds) as i64 * 1_000_000,
        x,
        y,
        speed: (30.0 + 20.0 * noise(number, 5)) * if is_jammed { 0.2 } else { 1.0 },
        bearing: (bearing + 340.0 + 40.0 * noise(number, 6)) % 360.0,
    }
}
