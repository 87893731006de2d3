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
/// A vehicle keeps to one road for this long.
const TRIP_SECONDS: u64 = 300;
/// The jam stays on one avenue for this long, and leaves this share of the speed there.
const JAM_SECONDS: u64 = 600;
const JAM_SPEED_SHARE: f64 = 0.2;
/// How fast positions advance, whatever speed is reported. It is the mean of 40 km/h.
const METRES_PER_SECOND: f64 = 11.0;
const LOWEST_KMH: f64 = 30.0;
const KMH_RANGE: f64 = 20.0;
/// Positions scatter over this width across the road, but for a share of outliers that scatter over a whole block.
const SCATTER_METRES: f64 = 20.0;
const OUTLIER_SHARE: f64 = 0.01;
/// Bearings are off by up to this, either way.
const BEARING_ERROR_DEGREES: f64 = 20.0;

/// One vehicle's report of where it is, and how it moves.
pub struct Probe {
    /// Its number, from 0.
    pub vehicle: i64,
    /// Since 1970.
    pub micros: i64,
    /// Metres east of the city's corner.
    pub x: f64,
    /// Metres north of it.
    pub y: f64,
    /// In km/h.
    pub speed: f64,
    /// In degrees from north.
    pub bearing: f64,
}

/// The report with this number. So many `vehicles` take turns, in the order of time.
pub fn probe(vehicles: u64, number: u64) -> Probe {
    let vehicle = number % vehicles;
    let seconds = number * EVERY_SECONDS / vehicles;
    let trip = vehicle + vehicles * (seconds / TRIP_SECONDS);
    let road = 1 + (noise(trip, 0) * ROADS as f64) as u64;
    let is_avenue = noise(trip, 1) < 0.5;
    let along = BLOCK
        + (noise(trip, 2) * ROADS as f64 * BLOCK + seconds as f64 * METRES_PER_SECOND)
            % ((ROADS - 1) as f64 * BLOCK);
    let error =
        (noise(number, 3) - 0.5) * if noise(number, 4) < OUTLIER_SHARE { BLOCK } else { SCATTER_METRES };
    let across = road as f64 * BLOCK + error;
    let is_jammed = is_avenue && road == 1 + seconds / JAM_SECONDS % ROADS;
    let (x, y, bearing) = if is_avenue { (across, along, 0.0) } else { (along, across, 90.0) };
    Probe {
        vehicle: vehicle as i64,
        micros: (START_SECONDS + seconds) as i64 * 1_000_000,
        x,
        y,
        speed: (LOWEST_KMH + KMH_RANGE * noise(number, 5)) * if is_jammed { JAM_SPEED_SHARE } else { 1.0 },
        bearing: (bearing + (360.0 - BEARING_ERROR_DEGREES) + 2.0 * BEARING_ERROR_DEGREES * noise(number, 6))
            % 360.0,
    }
}
