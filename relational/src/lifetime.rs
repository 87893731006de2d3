//! `table.exec.state.ttl`: state that nothing has updated for that long, by the wall clock, is forgotten.

use std::time::Duration;

use isobar_dataflow::Result;
use isobar_operator_state::{KeyedState, SPANS_TO_LIVE, Stored};
use isobar_types::time;
use serde::{Deserialize, Serialize};

/// Each span is looked at this often, so that few end much later than they should.
const LOOKS_A_SPAN: i64 = 8;

#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub struct Lifetime {
    /// In microseconds; `None` is for ever.
    ttl: Option<i64>,
    #[serde(skip)]
    next_look: i64,
}

impl Lifetime {
    pub fn new(ttl: Option<Duration>) -> Self {
        Self { ttl: ttl.map(|ttl| ttl.as_micros() as i64), next_look: 0 }
    }

    pub(crate) fn ttl(self) -> Option<i64> {
        self.ttl
    }

    /// The whole of a bolt's `poll`.
    pub(crate) fn poll(&mut self, state: &mut KeyedState<impl Stored>) -> Result<Option<Duration>> {
        let Some(ttl) = self.ttl else { return Ok(None) };
        let now = time::now();
        state.set_clock((now / time::MILLISECOND) as u64);
        if now >= self.next_look {
            state.expire(ttl.unsigned_abs().div_ceil(time::MILLISECOND as u64));
            self.next_look = now + (ttl / SPANS_TO_LIVE as i64 / LOOKS_A_SPAN).max(time::MILLISECOND);
        }
        Ok(Some(Duration::from_micros((self.next_look - now) as u64)))
    }
}
