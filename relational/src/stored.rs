//! The stored form of each operator's state for one key, as postcard. Versions 1 and 2 of a chunk have the same.

use std::collections::{BTreeMap, VecDeque};
use std::sync::Arc;

use isobar_stored::layout;
use isobar_types::Value;
use smallvec::SmallVec;

use crate::aggregate::accumulator::Accumulator;
use crate::aggregate::distinct::{CountMap, Counts, Distinct, EncodedValue};
use crate::aggregate::group::Group;
use crate::aggregate::moments::Moments;
use crate::aggregate::sums::{ExactSum, FloatSum, ReversibleSum};
use crate::aggregate::unwindowed::GroupState;
use crate::join::state::{BufferedRow, JoinState};
use crate::join::temporal::TemporalState;
use crate::latest::LiveRows;
use crate::over::Partition;
use crate::over::cursor::{Cursor, FrameState};
use crate::pattern::MatchState;
use crate::pattern::attempt::{Attempt, RowsTaken};
use crate::rank::Ranking;
use crate::rows::Row;
use crate::rows::timeline::Timeline;
use crate::window::fixed::WindowEnds;
use crate::window::panes::Panes;
use crate::window::sessions::{Session, Sessions};

layout!(
    struct GroupState {
        rows: i64,
        group: Group,
    }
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
        List(VecDeque<Value<'static>>, usize),
        Distinct(Box<Distinct>),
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
        sessions: VecDeque<Session>,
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

layout!(
    struct Row {
        #[serde(with = "shared_bytes")]
        bytes: Arc<[u8]>,
        key_length: u32,
    }
);

layout!(
    struct Timeline {
        rows: VecDeque<(i64, Row)>,
        bytes: usize,
    }
);

layout!(
    struct JoinState {
        rows: [VecDeque<BufferedRow>; 2],
        timer: Option<i64>,
        expired_at: i64,
        bytes: usize,
    }
);

layout!(
    struct BufferedRow {
        time: i64,
        #[serde(with = "serde_bytes")]
        values: Box<[u8]>,
        matches: u64,
    }
);

layout!(
    struct TemporalState {
        waiting: Timeline,
        versions: Timeline,
    }
);

layout!(
    struct LiveRows(Vec<Row>);
);

layout!(
    struct Ranking {
        top: Vec<Row>,
        rest: BTreeMap<Row, u64>,
        closes: Option<i64>,
        bytes: usize,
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

mod shared_bytes {
    use std::sync::Arc;

    use serde::{Deserializer, Serializer};

    pub fn serialize<S: Serializer>(bytes: &Arc<[u8]>, out: S) -> Result<S::Ok, S::Error> {
        out.serialize_bytes(bytes)
    }

    pub fn deserialize<'de, D: Deserializer<'de>>(input: D) -> Result<Arc<[u8]>, D::Error> {
        serde_bytes::deserialize::<&[u8], _>(input).map(Arc::from)
    }
}
