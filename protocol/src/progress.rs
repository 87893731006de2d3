//! How far a stream has come, and how several streams' progress combines.

use isobar_dataflow::Watermark;
use serde::{Deserialize, Serialize};

/// What a sender promises about the rest of its stream.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Progress {
    /// How far event time has come.
    pub watermark: Watermark,
    /// Whether more rows will come.
    pub status: Status,
}

/// Whether a stream still flows, and so whether it holds its readers' watermark back.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Status {
    /// More rows may come at any time.
    Active,
    /// Silent for so long that it no longer holds the watermark back.
    Idle,
    /// Stopped by the user before its end. It sends no more rows, and keeps windows open.
    Halted,
    /// The input has ended. The watermark stays where the last row left it.
    Ended,
}

impl Default for Progress {
    fn default() -> Self {
        Self::active(Watermark::START)
    }
}

impl Progress {
    /// That of a stream which still flows.
    pub fn active(watermark: Watermark) -> Self {
        Self { watermark, status: Status::Active }
    }

    /// Whether no more rows will come.
    pub fn is_final(self) -> bool {
        matches!(self.status, Status::Halted | Status::Ended)
    }

    /// The watermark that a bolt acts on: at the end of its input, one that closes everything.
    pub fn promise(self) -> Watermark {
        if self.status == Status::Ended { Watermark::END } else { self.watermark }
    }

    /// The progress of a task with these inputs. With none holding it back, it goes as far as any has
    /// been, and only the end of every input ends it.
    pub fn combine(inputs: impl Iterator<Item = Self> + Clone) -> Self {
        let any = |status| inputs.clone().any(|input| input.status == status);
        let status = [Status::Active, Status::Idle, Status::Halted].into_iter().find(|status| any(*status));
        let holding = inputs.clone().filter(|input| matches!(input.status, Status::Active | Status::Halted));
        let furthest = || inputs.clone().map(|input| input.watermark).max();
        let watermark = holding.map(|input| input.watermark).min().or_else(furthest);
        Self { watermark: watermark.unwrap_or(Watermark::START), status: status.unwrap_or(Status::Ended) }
    }
}

#[cfg(test)]
mod tests {
    use super::Status::{Active, Ended, Halted, Idle};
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
        assert_eq!(combine(&[(5, Idle), (9, Ended)]), (9, Idle));
        assert_eq!(combine(&[(5, Halted), (9, Ended)]), (5, Halted));
        assert_eq!(combine(&[(5, Ended), (9, Active)]), (9, Active));
        assert_eq!(combine(&[(5, Halted), (9, Active)]), (5, Active));
    }
}
