//! The latest samples, as one.

use std::collections::VecDeque;
use std::time::Duration;

use crate::{Sample, Sizing};

#[derive(Default)]
pub struct SlidingWindow {
    samples: VecDeque<Sample>,
    /// What they are of, and since when that has stood.
    sizing: Option<(Sizing, Duration)>,
}

impl SlidingWindow {
    /// Gives nothing until a whole `length` has been measured. The time `to_settle` after a move does not count.
    pub fn add(
        &mut self,
        sample: &Sample,
        sizing: &Sizing,
        length: Duration,
        to_settle: Duration,
    ) -> Option<Sample> {
        if self.sizing.take_if(|(known, _)| known != sizing).is_some() {
            self.samples.clear();
        }
        let (_, since) =
            self.sizing.get_or_insert_with(|| (sizing.clone(), sample.at.saturating_sub(sample.interval)));
        if sample.at <= *since + to_settle {
            return None;
        }
        self.samples.push_front(sample.clone());
        let mut whole = sample.clone();
        let mut count = 1;
        while whole.interval < length {
            whole.absorb(self.samples.get(count)?);
            count += 1;
        }
        self.samples.truncate(count);
        Some(whole)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{Job, StageSample};

    #[test]
    fn a_window_starts_again_once_a_move_has_settled() {
        let mut sliding = SlidingWindow::default();
        let seconds = Duration::from_secs;
        let rows_at = |at: u64| {
            let stages = vec![StageSample { rows_in: at as f64, ..StageSample::default() }];
            let sample = Sample { at: seconds(at), interval: seconds(1), stages, ..Sample::default() };
            let sizing = Sizing { workers: if at < 5 { 1 } else { 2 }, ..Job::default().initial_sizing() };
            sliding.add(&sample, &sizing, seconds(2), seconds(1)).map(|whole| whole.stages[0].rows_in)
        };
        assert_eq!(
            Vec::from_iter((1..8).map(rows_at)),
            [None, None, Some(5.0), Some(7.0), None, None, Some(13.0)]
        );
    }
}
