//! The stored form of each operator's state for one key, as postcard. `version_1` reads those that have changed since.

pub(crate) mod version_1;

use std::collections::{BTreeMap, VecDeque};

use isobar_operator_state::List;
use isobar_stored::layout;
use isobar_types::Value;
use serde::{Deserialize, Deserializer, Serialize, Serializer};
use smallvec::SmallVec;

use crate::aggregate::accumulator::Accumulator;
use crate::aggregate::arrivals::{Arrivals, Index};
use crate::aggregate::distinct::{CountMap, Counts, Distinct, EncodedValue};
use crate::aggregate::group::Group;
use crate::aggregate::moments::Moments;
use crate::aggregate::overflow::numbered::Numbered;
use crate::aggregate::overflow::{Kind, Overflow, PercentileCursor};
use crate::aggregate::percentile::Percentile;
use crate::aggregate::sums::{ExactSum, FloatSum, ReversibleSum};
use crate::aggregate::unwindowed::GroupState;
use crate::join::state::JoinState;
use crate::join::temporal::TemporalState;
use crate::latest::LiveRows;
use crate::over::Partition;
use crate::over::cursor::{Cursor, FrameState};
use crate::pattern::attempt::{Attempt, RowsTaken};
use crate::pattern::{MatchState, Shortcuts};
use crate::rank::Ranking;
use crate::rows::timeline::Timeline;
use crate::window::fixed::WindowEnds;
use crate::window::panes::Panes;
use crate::window::sessions::{ByEnd, Session, Sessions};

layout!(
    struct GroupState {
        rows: i64,
        group: Group,
    }
);

layout!(
    struct Overflow {
        sorted: Numbered,
        kind: Kind,
        inner: Accumulator,
    }
);

layout!(
    enum Kind {
        Distinct,
        Extreme,
        Ends(Numbered),
        Percentile(PercentileCursor),
    }
);

layout!(
    struct PercentileCursor {
        at: usize,
        below: i64,
        count: i64,
    }
);

layout!(
    struct Numbered(List);
);

layout!(
    struct Group(Box<[Accumulator]>);
);

layout!(
    enum Accumulator {
        Count(i64),
        ExactSum(ExactSum),
        FloatSum(FloatSum),
        ReversibleSum(Box<ReversibleSum>),
        Moments(Box<Moments>),
        One(Value<'static>),
        Sorted(BTreeMap<Value<'static>, i64>, usize),
        List(Box<Arrivals>),
        Distinct(Box<Distinct>),
        Percentile(Box<Percentile>),
        Overflow(Box<Overflow>),
    }
);

layout!(
    struct Percentile {
        counts: BTreeMap<i64, i64>,
        count: i64,
        cursor: i64,
        below: i64,
        copies: i64,
    }
);

layout!(
    struct Arrivals {
        values: VecDeque<Value<'static>>,
        bytes: usize,
        #[serde(skip)]
        index: Option<Box<Index>>,
    }
);

layout!(
    struct ExactSum {
        digits: i128,
        count: i64,
        wraps: i32,
    }
);

layout!(
    struct FloatSum {
        sum: f64,
        count: i64,
    }
);

layout!(
    struct ReversibleSum {
        parts: Vec<f64>,
        count: i64,
        special: [i64; 3],
    }
);

layout!(
    struct Moments {
        count: i64,
        sum: i128,
        sum_of_squares: i128,
        mean: f64,
        squared_deviations: f64,
    }
);

layout!(
    struct Distinct {
        inner: Accumulator,
        counts: Counts,
    }
);

layout!(
    enum Counts {
        Integers(CountMap<i64>),
        Others(CountMap<EncodedValue>, usize),
    }
);

layout!(
    struct EncodedValue(#[serde(with = "isobar_operator_state::small_bytes")] SmallVec<[u8; 16]>);
);

layout!(
    struct Panes {
        panes: VecDeque<(WindowEnds, Group)>,
        group_bytes: usize,
    }
);

layout!(
    struct WindowEnds {
        first: i64,
        last: i64,
    }
);

layout!(
    struct Sessions {
        sessions: ByEnd,
        group_bytes: usize,
    }
);

layout!(
    struct Session {
        start: i64,
        end: i64,
        group: Group,
    }
);

impl Serialize for ByEnd {
    fn serialize<S: Serializer>(&self, out: S) -> Result<S::Ok, S::Error> {
        out.collect_seq(self.iter())
    }
}

impl<'de> Deserialize<'de> for ByEnd {
    fn deserialize<D: Deserializer<'de>>(input: D) -> Result<Self, D::Error> {
        let mut sessions = Self::default();
        for session in Vec::deserialize(input)? {
            sessions.insert(session);
        }
        Ok(sessions)
    }
}

layout!(
    struct Timeline(List);
);

layout!(
    struct JoinState {
        rows: [List; 2],
        timer: Option<i64>,
        expired_at: i64,
    }
);

layout!(
    struct TemporalState {
        waiting: Timeline,
        versions: Timeline,
        obsolete_at: Option<i64>,
    }
);

layout!(
    struct LiveRows(List);
);

layout!(
    struct Ranking {
        rows: List,
        closes: Option<i64>,
    }
);

layout!(
    struct Partition {
        rows: Timeline,
        cursor: Cursor,
        timer: Option<i64>,
    }
);

layout!(
    struct Cursor {
        position: usize,
        number: i64,
        rank: i64,
        dense_rank: i64,
        frames: Vec<FrameState>,
    }
);

layout!(
    struct FrameState {
        start: usize,
        end: usize,
        accumulator: Accumulator,
    }
);

layout!(
    struct MatchState {
        rows: Timeline,
        attempt: Attempt,
        timer: Option<i64>,
        #[serde(skip)]
        shortcuts: Shortcuts,
    }
);

layout!(
    struct Attempt {
        length: usize,
        partials: Vec<RowsTaken>,
    }
);

layout!(
    struct RowsTaken(SmallVec<[u32; 4]>);
);
