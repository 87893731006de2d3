//! `table.exec.state.ttl`: state that nothing has updated for that long, by the wall clock, is forgotten.

use std::time::Duration;

use isobar_dataflow::Result;
use isobar_operator_state::{KeyedState, SWEEPS_PER_TTL, Stored};
use isobar_types::time;
use serde::{Deserialize, Serialize};

/// A time-to-live is cut into [`SWEEPS_PER_TTL`] spans. Each is checked this often, so that few end much later than they should.
const CHECKS_PER_SPAN: i64 = 8;

/// The time-to-live of a bolt's state.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub struct StateTtl {
    /// In microseconds; `None` is for ever.
    ttl: Option<i64>,
    #[serde(skip)]
    next_check: i64,
}

impl StateTtl {
    /// With `None`, state is kept for ever.
    pub fn new(ttl: Option<Duration>) -> Self {
        Self { ttl: ttl.map(|ttl| ttl.as_micros() as i64), next_check: 0 }
    }

    pub(crate) fn ttl(self) -> Option<i64> {
        self.ttl
    }

    /// The whole of a bolt's `poll`.
    pub(crate) fn poll(&mut self, state: &mut KeyedState<impl Stored>) -> Result<Option<Duration>> {
        let Some(ttl) = self.ttl else { return Ok(None) };
        let now = time::now();
        state.set_clock((now / time::MILLISECOND) as u64);
        if now >= self.next_check {
            state.expire(ttl.unsigned_abs().div_ceil(time::MILLISECOND as u64));
            self.next_check = now + (ttl / SWEEPS_PER_TTL as i64 / CHECKS_PER_SPAN).max(time::MILLISECOND);
        }
        Ok(Some(Duration::from_micros((self.next_check - now) as u64)))
    }
}
