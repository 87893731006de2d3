//! How far to move, once the direction is known. Positions are accuracies, from 0 to 1.

use serde::{Deserialize, Serialize};

use crate::states::Direction;

/// A range is too small to search if the move would be less than this.
const MIN_MOVE: f64 = 0.01;
/// Moves in one direction that suggest that the goal has left the range.
const STREAK: u32 = 3;
/// After such a streak the range grows by this factor, which doubles the move where halving was due.
const WIDENING: f64 = 4.0;
/// The oldest ranges are dropped beyond this.
const MAX_DEPTH: usize = 32;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum Search {
    Linear { step: f64 },
    Binary(Bisection),
}

impl Search {
    /// No move is shorter than `grain`, or it would round to none.
    pub fn next(&mut self, from: f64, direction: Direction, grain: f64) -> f64 {
        let distance = match self {
            Self::Linear { step } => *step,
            Self::Binary(ranges) => ranges.halve(from, direction, grain),
        };
        match direction {
            Direction::MoreAccurate => from + distance.max(grain),
            Direction::Faster => from - distance.max(grain),
        }
    }
}

/// Figure 4 of the paper, with its stack of earlier ranges for when the load changes.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Bisection {
    widens: bool,
    range: Range,
    earlier: Vec<Range>,
    streak: Option<(Direction, u32)>,
}

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
struct Range {
    low: f64,
    high: f64,
}

const WHOLE: Range = Range { low: 0.0, high: 1.0 };

impl Range {
    fn room(self, from: f64, direction: Direction) -> f64 {
        match direction {
            Direction::MoreAccurate => self.high - from,
            Direction::Faster => from - self.low,
        }
    }
}

impl Bisection {
    pub fn as_published() -> Self {
        Self { widens: false, range: WHOLE, earlier: Vec::new(), streak: None }
    }

    /// Doubles its moves after three in one direction, rather than halving them to nothing first.
    pub fn widening() -> Self {
        Self { widens: true, ..Self::as_published() }
    }

    /// The distance to the middle of what is left of the range in that direction.
    fn halve(&mut self, from: f64, direction: Direction, grain: f64) -> f64 {
        let before = self.streak.filter(|(last, _)| *last == direction).map_or(0, |(_, moves)| moves);
        self.streak = Some((direction, before + 1));
        let least_room = 2.0 * MIN_MOVE.max(grain);
        if self.range.room(from, direction) >= least_room {
            self.push();
        }
        // A range that was popped is not pushed again, or the search would return to it for ever.
        while self.range.room(from, direction) < least_room {
            let Some(wider) = self.earlier.pop() else {
                self.range = WHOLE;
                break;
            };
            self.range = wider;
        }
        let mut room = self.range.room(from, direction);
        if self.widens && before >= STREAK {
            room = (WIDENING * room).min(WHOLE.room(from, direction));
        }
        self.range = match direction {
            Direction::MoreAccurate => Range { low: from, high: from + room },
            Direction::Faster => Range { low: from - room, high: from },
        };
        // Halving alone would never reach an end.
        if room < least_room { room } else { room / 2.0 }
    }

    fn push(&mut self) {
        if self.earlier.len() == MAX_DEPTH {
            self.earlier.remove(0);
        }
        self.earlier.push(self.range);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn moves_to_reach(search: &mut Search, at: &mut f64, goal: f64) -> usize {
        let reached = (0..100).find(|_| {
            let arrived = (*at - goal).abs() < 0.02;
            if !arrived {
                *at = search.next(
                    *at,
                    if *at < goal { Direction::MoreAccurate } else { Direction::Faster },
                    0.0,
                );
            }
            arrived
        });
        reached.expect("the search is stuck")
    }

    #[test]
    fn each_move_halves_the_range() {
        let mut search = Search::Binary(Bisection::as_published());
        assert_eq!(search.next(0.5, Direction::Faster, 0.0), 0.25);
        assert_eq!(search.next(0.25, Direction::MoreAccurate, 0.0), 0.375);
        assert_eq!(search.next(0.375, Direction::Faster, 0.0), 0.3125);
    }

    #[test]
    fn the_stack_follows_a_goal_that_moves_and_widening_follows_sooner() {
        let [published, widening] = [Bisection::as_published(), Bisection::widening()].map(|ranges| {
            let mut search = Search::Binary(ranges);
            let mut at = 0.5;
            let goals = [0.31, 0.9, 0.12, 0.66, 0.0, 1.0, 0.43, 0.77, 0.2];
            goals.map(|goal| moves_to_reach(&mut search, &mut at, goal)).iter().sum::<usize>()
        });
        assert!(widening < published, "{widening} moves against {published}");
    }
}
