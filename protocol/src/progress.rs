//! How far a stream has come, and how several streams' progress combines.

use isobar_dataflow::Watermark;
use serde::{Deserialize, Serialize};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Progress {
    pub watermark: Watermark,
    pub status: Status,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Status {
    Active,
    /// Silent for so long that it no longer holds the watermark back.
    Idle,
    /// Stopped by the user before its end. It sends no more rows, and keeps windows open.
    Halted,
}

impl Default for Progress {
    fn default() -> Self {
        Self::active(Watermark::START)
    }
}

impl Progress {
    pub fn active(watermark: Watermark) -> Self {
        Self { watermark, status: Status::Active }
    }

    /// Whether no more rows will come.
    pub fn is_final(self) -> bool {
        self.watermark == Watermark::END || self.status == Status::Halted
    }

    /// The progress of a task with these inputs. Only the end of every input ends it.
    pub(crate) fn combine(inputs: impl Iterator<Item = Self> + Clone) -> Self {
        let open = inputs.filter(|input| input.watermark != Watermark::END);
        let holding = open.clone().filter(|input| input.status != Status::Idle).map(|input| input.watermark);
        match (holding.min(), open.clone().map(|input| input.watermark).max()) {
            (Some(watermark), _) if open.clone().all(Self::is_final) => {
                Self { watermark, status: Status::Halted }
            }
            (Some(watermark), _) => Self::active(watermark),
            (None, Some(watermark)) => Self { watermark, status: Status::Idle },
            (None, None) => Self::active(Watermark::END),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::Status::{Active, Halted, Idle};
    use super::*;

    fn combine(inputs: &[(i64, Status)]) -> (i64, Status) {
        let inputs = inputs.iter().map(|&(time, status)| Progress { watermark: Watermark(time), status });
        let combined = Progress::combine(inputs);
        (combined.watermark.0, combined.status)
    }

    #[test]
    fn an_idle_input_does_not_hold_the_watermark() {
        assert_eq!(combine(&[(5, Active), (9, Active)]), (5, Active));
        assert_eq!(combine(&[(5, Idle), (9, Active)]), (9, Active));
        assert_eq!(combine(&[(5, Idle), (9, Idle)]), (9, Idle));
    }

    #[test]
    fn neither_idleness_nor_a_halt_ends_the_input() {
        assert_eq!(combine(&[(5, Idle), (i64::MAX, Active)]), (5, Idle));
        assert_eq!(combine(&[(5, Halted), (i64::MAX, Active)]), (5, Halted));
        assert_eq!(combine(&[(5, Halted), (9, Active)]), (5, Active));
    }
}
