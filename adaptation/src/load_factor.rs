//! The long-term load factor d̃ of one queue: section 3.1 of the paper, with the constants of its figure 7.

use std::collections::VecDeque;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::states::Load;

const SAMPLE_PERIOD: Duration = Duration::from_millis(50);
/// A longer interval counts as this many samples.
const MAX_SAMPLES: f64 = 1_200.0;
/// α, the share of the factor that outlasts a sample.
const INERTIA: f64 = 0.9;
/// W, the number of recent samples that count.
const WINDOW: usize = 5;
/// E, as a share of the queue's capacity.
const EXPECTED: f64 = 0.65;
/// P₁, P₂ and P₃, the weights of the three φ.
const WEIGHTS: [f64; 3] = [0.3, 0.5, 0.2];
/// LT, beyond which a queue is over- or under-loaded.
const THRESHOLD: f64 = 0.85;
/// The paper does not say how full an over- or an under-loaded queue is.
const OVER: f64 = 0.8;
const UNDER: f64 = 0.3;
/// What a sample leaves of counters that fade: half in about a third of a second.
const KEPT: f64 = 0.9;

/// How long t₁ and t₂ count.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub enum Memory {
    /// As in the paper, where an idle hour hides a full queue for three.
    Lasting,
    Fading,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct LoadFactor {
    memory: Memory,
    /// t₁ and t₂
    times_over: f64,
    times_under: f64,
    /// The last times that the queue was over-loaded (1) or under-loaded (−1).
    verdicts: VecDeque<f64>,
    fills: VecDeque<f64>,
    /// d̃
    factor: f64,
    /// The time observed that makes no whole sample yet.
    unsampled: Duration,
}

impl LoadFactor {
    pub fn new(memory: Memory) -> Self {
        Self {
            memory,
            times_over: 0.0,
            times_under: 0.0,
            verdicts: VecDeque::new(),
            fills: VecDeque::new(),
            factor: 0.0,
            unsampled: Duration::ZERO,
        }
    }

    /// Samples a queue that was this full for that long.
    pub fn observe(&mut self, fill: f64, elapsed: Duration) {
        self.unsampled += elapsed.min(SAMPLE_PERIOD.mul_f64(MAX_SAMPLES));
        while let Some(left) = self.unsampled.checked_sub(SAMPLE_PERIOD) {
            self.unsampled = left;
            self.sample(fill.min(1.0));
        }
    }

    pub fn load(&self) -> Load {
        match self.factor {
            factor if factor > THRESHOLD => Load::Over,
            factor if factor < -THRESHOLD => Load::Under,
            _ => Load::Proper,
        }
    }

    fn sample(&mut self, fill: f64) {
        if let Memory::Fading = self.memory {
            self.times_over *= KEPT;
            self.times_under *= KEPT;
        }
        if fill > OVER {
            self.times_over += 1.0;
            remember(&mut self.verdicts, 1.0);
        } else if fill < UNDER {
            self.times_under += 1.0;
            remember(&mut self.verdicts, -1.0);
        }
        remember(&mut self.fills, fill);
        let weighted: f64 = WEIGHTS.iter().zip(self.phis()).map(|(weight, phi)| weight * phi).sum();
        self.factor = INERTIA * self.factor + (1.0 - INERTIA) * weighted;
    }

    /// The paper's φ₁, φ₂ and φ₃, each from −1 to 1: by all verdicts so far, by the recent ones, and by the recent
    /// fill.
    fn phis(&self) -> [f64; 3] {
        let times = self.times_over + self.times_under;
        let w: f64 = self.verdicts.iter().sum();
        let mean = self.fills.iter().sum::<f64>() / self.fills.len() as f64;
        [
            if times > 0.0 { (self.times_over - self.times_under) / times } else { 0.0 },
            if w == 0.0 { 0.0 } else { w.signum() * ((w.abs() - WINDOW as f64) / 2.0).exp() },
            (mean - EXPECTED) / if mean < EXPECTED { EXPECTED } else { 1.0 - EXPECTED },
        ]
    }
}

fn remember(window: &mut VecDeque<f64>, value: f64) {
    if window.len() == WINDOW {
        window.pop_front();
    }
    window.push_back(value);
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn one_sample_follows_the_formulas() {
        let mut queue = LoadFactor::new(Memory::Lasting);
        queue.observe(0.93, SAMPLE_PERIOD);
        let expected = 0.1 * (0.3 * 1.0 + 0.5 * (-2.0_f64).exp() + 0.2 * 0.8);
        assert!((queue.factor - expected).abs() < 1e-12);
    }

    #[test]
    fn only_a_fading_memory_sees_a_full_queue_after_a_long_idle_time() {
        for (memory, expected) in [(Memory::Lasting, Load::Proper), (Memory::Fading, Load::Over)] {
            let mut queue = LoadFactor::new(memory);
            queue.observe(0.0, Duration::from_secs(60));
            assert_eq!(queue.load(), Load::Under);
            queue.observe(1.0, Duration::from_secs(3));
            assert_eq!(queue.load(), expected);
        }
    }
}
