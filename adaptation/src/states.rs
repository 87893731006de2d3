//! The nine load states of a bolt and its successor, and what to do in each.

use serde::{Deserialize, Serialize};

use crate::{Effect, Parameter};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Load {
    Under,
    Proper,
    Over,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Direction {
    MoreAccurate,
    Faster,
}

/// Figure 3 of the paper, which takes it that more accuracy relieves the successor.
pub fn as_published(bolt: Load, successor: Load) -> Option<Direction> {
    match (bolt, successor) {
        // States 1 to 3, then 6 and 9.
        (Load::Under, _) | (_, Load::Over) => Some(Direction::MoreAccurate),
        // State 7.
        (Load::Over, Load::Under) => Some(Direction::Faster),
        // States 4, 5 and 8.
        (Load::Proper, _) | (Load::Over, Load::Proper) => None,
    }
}

/// Sheds if any stage that accuracy loads is over-loaded, and restores if all of them have room.
pub fn by_effects(parameter: &Parameter, bolt: Load, successor: Load) -> Option<Direction> {
    if parameter.downstream == Effect::Relieves {
        return as_published(bolt, successor);
    }
    let stages = [(parameter.on_bolt, bolt), (parameter.downstream, successor)];
    let mut loaded = stages.into_iter().filter(|(effect, _)| *effect == Effect::Loads).map(|(_, load)| load);
    if loaded.clone().any(|load| load == Load::Over) {
        return Some(Direction::Faster);
    }
    loaded.all(|load| load == Load::Under).then_some(Direction::MoreAccurate)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_nine_states_are_those_of_the_paper() {
        let loads = [Load::Under, Load::Proper, Load::Over];
        let table = loads.map(|bolt| loads.map(|successor| as_published(bolt, successor)));
        let more = Some(Direction::MoreAccurate);
        let faster = Some(Direction::Faster);
        assert_eq!(table, [[more, more, more], [None, None, more], [faster, None, more]]);
    }
}
