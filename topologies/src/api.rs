//! The traits of a component that is written in Rust.
//!
//! A component fills in a `declaration`. A bolt is then given each `row` with its key's `context`, and emits `values`
//! to an `output`, whose `merger` may combine equal rows. `window` builds windowed bolts on plain ones.

pub(crate) mod context;
mod declaration;
mod merger;
mod output;
mod row;
mod values;
pub(crate) mod window;

use std::time::Duration;

use serde::Serialize;
use serde::de::DeserializeOwned;

pub use context::Context;
pub(crate) use context::Entry;
pub use declaration::Declaration;
pub use isobar_adaptation::{Effect, Error as ParameterError, Parameter};
pub use isobar_types::Value;
pub use output::Output;
pub use row::{FromValue, Row, Rows, Time};
pub use values::Values;
pub(crate) use window::Windows;
pub use window::{Window, WindowedBolt, Windowing};

/// An error fails the job, with the component's name and the error's text.
pub type Result<T = ()> = std::result::Result<T, Box<dyn std::error::Error + Send + Sync>>;

/// A spout or a bolt. Its serialised form is its `properties` in a Flux file, and each task gets a copy.
pub trait Component: Serialize + DeserializeOwned + Send + 'static {
    /// Its `className` in a Flux file. Checkpoints hold this, so keep it.
    const CLASS: &'static str;

    /// Says which fields it reads, and which streams it emits.
    fn declare(&self, declaration: &mut Declaration);
}

/// What isobar keeps for a component, and migrates and checkpoints. Checkpoints hold its fields by
/// position, so a changed type needs a new component id.
pub trait State: Default + Clone + Serialize + DeserializeOwned + Send + Sync + 'static {}

impl<T: Default + Clone + Serialize + DeserializeOwned + Send + Sync + 'static> State for T {}

/// A source of rows.
pub trait Spout: Component {
    /// How far it has read. After a crash it is given an earlier position, from which it must emit
    /// the same rows again. A spout that cannot has `()` here, and a crash loses the rows in flight.
    type Position: State;

    /// If it declares [splits](Declaration::splits), this comes first and says which of them this copy reads, from 0.
    fn assign(&mut self, _split: usize) {}

    /// Emits a row, or a few, and moves the position on.
    fn next(&mut self, position: &mut Self::Position, out: &mut Output) -> Result<Next>;
}

/// What a spout has left.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Next {
    /// There may be more now.
    More,
    /// There is nothing now. It is asked again in a few milliseconds.
    Idle,
    /// There will never be more.
    Ended,
}

/// A processing step. Implement [`process`](Self::process) or [`process_batch`](Self::process_batch).
///
/// Keys move between tasks at any time, and tasks come and go. So whatever later output depends on
/// belongs in [`Context::state`], and the bolt's own fields are for settings, caches and connections.
pub trait Bolt: Component {
    /// What it keeps for each key, or `()`.
    type State: State;

    /// Takes one row.
    fn process(&mut self, _row: Row, _context: &mut Context<Self::State>) -> Result {
        Err("it implements neither `process` nor `process_batch`".into())
    }

    /// Takes rows of one input, in order. Under a grouping with keys they all have the same key.
    fn process_batch(&mut self, rows: Rows, context: &mut Context<Self::State>) -> Result {
        for row in rows.iter() {
            context.inherit_watermark(row);
            self.process(row, context)?;
        }
        Ok(())
    }

    /// The key's [timer](Context::set_timer) is due, or the input has ended.
    fn on_timer(&mut self, _time: Time, _context: &mut Context<Self::State>) -> Result {
        Ok(())
    }

    /// A [tick](Declaration::ticks) is due. It is called for each key that has state, or once for each
    /// task if the bolt keeps none.
    fn on_tick(&mut self, _context: &mut Context<Self::State>) -> Result {
        Ok(())
    }

    /// The input has ended, and the timers have fired. It is called as a tick is, and the state is then dropped.
    fn finish(&mut self, _context: &mut Context<Self::State>) -> Result {
        Ok(())
    }
}

/// A bolt that has many calls to the outside world in flight. They run on Tokio, and what they emit
/// leaves in the order of their rows. It keeps no state.
pub trait AsyncBolt: Component + Sync {
    /// Takes one row.
    fn process(&self, row: Row<'_>, out: &mut Output) -> impl Future<Output = Result> + Send;

    /// The most calls that one executor has in flight.
    fn concurrency(&self) -> usize {
        100
    }

    /// A call that takes longer fails the job.
    fn timeout(&self) -> Duration {
        Duration::from_secs(30)
    }
}
