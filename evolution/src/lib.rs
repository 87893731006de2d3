//! How an edited job takes over the state of the one before it.
//!
//! It compares the two topologies, and so needs no script and works for the checkpoints of any release.
//!
//! 1. `values` gives each column a meaning, by following it back to its table. Names do not count, nor does a wider type.
//! 2. `flow` follows rows through the operators without state, and `shape` says what each of the others stores.
//! 3. `jobs` traces both jobs in this way, while `pairing` finds for each new component the old one that it is.
//! 4. `conversion` works out how a pair's state is rewritten, and `corrections` what its readers must then be told.
//! 5. `outcome` puts that together, with a sentence for each component.
//!
//! A filter on rows that are never retracted does not count either. It decides only which rows come next.

mod conversion;
mod corrections;
mod flow;
mod jobs;
mod outcome;
mod pairing;
mod shape;
mod values;

use isobar_dataflow::{Conversion, Topology};

use jobs::Jobs;
use outcome::Fate;

/// Expressions are followed by recursion, and the deepest that a script may have needs this much.
const STACK_BYTES: usize = 256 << 20;

/// What the user has asked for, besides the new script.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct StateRules {
    /// Whether an aggregate or a column may start from now, beside others that are kept.
    pub accepts_partial_state: bool,
    /// The sources that are to start where their options say, and not go on from their positions.
    pub reset_positions: Vec<String>,
    /// The sources whose watermarks are to be forgotten, in all that reads them too.
    pub reset_watermarks: Vec<String>,
}

impl StateRules {
    /// Whether any source is to be reset.
    pub fn resets_any(&self) -> bool {
        !self.reset_positions.is_empty() || !self.reset_watermarks.is_empty()
    }
}

/// What one of the new job's components starts with.
#[derive(Clone, Debug, Default)]
pub struct Succession {
    /// The old component whose state it takes.
    pub predecessor: Option<usize>,
    /// What must be done to that state first.
    pub conversion: Conversion,
    /// Whether the old watermark no longer holds.
    pub forgets_watermark: bool,
}

/// What becomes of all of a job's state. Components are listed by name, and only if they have state.
#[derive(Clone, Debug, Default)]
pub struct Inheritance {
    /// For each component of the new job.
    pub successions: Vec<Succession>,
    /// Those that go on with earlier state.
    pub kept: Vec<String>,
    /// Those that start with none.
    pub new: Vec<String>,
    /// Those of the old job whose state nothing takes over.
    pub dropped: Vec<String>,
    /// A sentence for each that is kept or new.
    pub details: Vec<String>,
    /// A sentence for each whose result will be incomplete.
    pub caveats: Vec<String>,
    /// A sentence for each that is dropped, which says why.
    pub losses: Vec<String>,
}

impl Inheritance {
    /// `has_ended` says of each old component whether it is a source that has been read to its end.
    pub fn between(old: &Topology, has_ended: &[bool], new: &Topology, rules: &StateRules) -> Self {
        let compare = || {
            let jobs = Jobs::trace(old, new);
            let mut fates = conversion::fates(&jobs, rules);
            corrections::settle(&jobs, &mut fates, rules);
            outcome::whole_if_overwriting(old, new, outcome::explain(&jobs, has_ended, fates, rules))
        };
        std::thread::scope(|scope| {
            let thread = std::thread::Builder::new().stack_size(STACK_BYTES).spawn_scoped(scope, compare);
            let joined = thread.expect("invariant: a thread can be started").join();
            joined.unwrap_or_else(|panic| std::panic::resume_unwind(panic))
        })
    }

    /// For a job that goes on with the very topology that stored the state.
    pub fn unchanged(topology: &Topology, rules: &StateRules) -> Self {
        let fates = (0..topology.components.len()).map(Fate::taking_over).collect();
        outcome::whole_if_overwriting(
            topology,
            topology,
            outcome::apply_rules(topology, topology, fates, rules),
        )
    }

    /// Whether all state is taken over as it is, and there is no other.
    pub fn is_exact(&self) -> bool {
        self.new.is_empty()
            && self.dropped.is_empty()
            && self.successions.iter().all(|succession| succession.conversion.is_empty())
    }
}
