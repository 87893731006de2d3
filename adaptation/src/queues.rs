//! Adapting by the length of queues, as the paper does.

use serde::{Deserialize, Serialize};

use crate::load_factor::{LoadFactor, Memory};
use crate::search::{Bisection, Search};
use crate::states::{self, Direction, Load};
use crate::sums::Sums;
use crate::{Observation, Parameter};

/// At a steady rate a queue ends up either empty or full, so by queues alone a search never ends. The
/// corrected states take a stage as properly loaded if it is this busy, or will catch up in this many seconds.
const WELL_USED: f64 = 0.88;
const DRAIN_SECONDS: f64 = 10.0;

/// The load factors of the bolt and of its successor, and the search that they direct.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Queues {
    bolt: LoadFactor,
    successor: LoadFactor,
    table: Table,
    search: Search,
}

/// Which direction each of the nine states calls for.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
enum Table {
    AsPublished,
    ByEffects,
}

impl Queues {
    pub fn as_published() -> Self {
        Self::new(Memory::Lasting, Table::AsPublished, Search::Binary(Bisection::as_published()))
    }

    pub fn corrected() -> Self {
        Self::new(Memory::Fading, Table::ByEffects, Search::Binary(Bisection::widening()))
    }

    pub fn linear(step: f64) -> Self {
        Self::new(Memory::Fading, Table::ByEffects, Search::Linear { step })
    }

    fn new(memory: Memory, table: Table, search: Search) -> Self {
        Self { bolt: LoadFactor::new(memory), successor: LoadFactor::new(memory), table, search }
    }

    pub fn observe(&mut self, observation: &Observation) {
        let Observation { bolt, successor, elapsed, .. } = *observation;
        self.bolt.observe(bolt.queue, elapsed);
        // No successor is an idle one, or a last stage would lock in state 8. A slow link keeps the successor's
        // queue empty, and holds the rows on the bolt's side.
        self.successor.observe(successor.map_or(0.0, |stage| stage.queue).max(bolt.backpressured), elapsed);
    }

    /// The next value. `round` is what was observed since the last decision.
    pub fn decide(&mut self, parameter: &Parameter, value: f64, round: Sums, backlog: f64) -> f64 {
        let bolt = self.bolt.load();
        let successor = self.successor.load();
        let direction = match self.table {
            Table::AsPublished => states::as_published(bolt, successor),
            Table::ByEffects => {
                let is_draining = (round.taken - round.arrived) / round.seconds * DRAIN_SECONDS > backlog;
                let correct = |load, busy: f64| match load {
                    Load::Over if is_draining => Load::Proper,
                    Load::Under if busy > WELL_USED * round.seconds => Load::Proper,
                    load => load,
                };
                let own = round.bolt.max(round.cpu);
                states::by_effects(parameter, correct(bolt, own), correct(successor, round.successor))
            }
        };
        let has_room = |direction: &Direction| match direction {
            Direction::MoreAccurate => value != parameter.most_accurate(),
            Direction::Faster => value != parameter.least_accurate(),
        };
        direction.filter(has_room).map_or(value, |direction| {
            parameter.nearest(self.search.next(parameter.accuracy(value), direction, parameter.grain()))
        })
    }
}
