//! Self-adaptation after GATES (Chen and Agrawal): the most accurate value of a parameter that keeps up.
//!
//! A bolt declares a [`Parameter`]. A [`Controller`] takes an [`Observation`] every so often, and gives the
//! [`Status`] with the value to put in force. There is no clock, thread or engine here.
//!
//! `parameter` and `observation` are the inputs. The `controller` adds observations up in `sums`, and asks one of two
//! policies. `utilisation` is the default, with its model of a row's `cost`. `queues` is the paper's: the
//! `load_factor` of each queue picks one of nine `states`, which gives the direction of a `search`.
//!
//! ```
//! use std::time::Duration;
//! use isobar_adaptation::{Controller, Observation, Parameter, StageObservation, Strategy};
//!
//! let parameter = Parameter::new("micro-clusters", 110.0, 10.0, 110.0)?.with_increment(1.0)?;
//! let mut controller = Controller::new(parameter, Strategy::default());
//! let half_keeping_up = Observation {
//!     elapsed: Duration::from_secs(1),
//!     arrived: 2_000.0,
//!     taken: 1_000.0,
//!     bolt: StageObservation { queue: 1.0, busy: 1.0, backpressured: 0.0 },
//!     may_shed: true,
//!     ..Observation::default()
//! };
//! assert_eq!(controller.observe(&half_keeping_up).value, 52.0);
//! # Ok::<(), isobar_adaptation::Error>(())
//! ```

mod controller;
mod cost;
mod load_factor;
mod observation;
mod parameter;
mod queues;
mod search;
mod states;
mod sums;
mod utilisation;

pub use controller::{Controller, Status, Strategy};
pub use observation::{Observation, StageObservation};
pub use parameter::{Effect, Error, Parameter};
