//! Reads the state of version 1, which held each key's rows in its value, into lists.

use isobar_operator_state::{List, Runs};
use serde::Deserialize;

use crate::join::state::{BufferedRow, JoinState};
use crate::join::temporal::TemporalState;
use crate::latest::LiveRows;
use crate::over::Partition;
use crate::over::cursor::Cursor;
use crate::pattern::attempt::Attempt;
use crate::pattern::{MatchState, Shortcuts};
use crate::rank::Ranking;
use crate::rows::{Row, TimedRow, Timeline};

/// A value, and the bytes after it.
type Taken<'a, T> = postcard::Result<(T, &'a [u8])>;

/// How much memory a value held. It is counted anew.
type Weight = usize;

#[derive(Deserialize)]
struct OldRow<'a> {
    /// Its sort key, and then its values.
    bytes: &'a [u8],
    key_length: u32,
}

impl OldRow<'_> {
    fn row(&self) -> Row<'_> {
        let (key, values) = self.bytes.split_at(self.key_length as usize);
        Row { key, values }
    }
}

#[derive(Deserialize)]
struct OldTimeline<'a> {
    #[serde(borrow)]
    rows: Vec<(i64, OldRow<'a>)>,
    _weight: Weight,
}

impl From<OldTimeline<'_>> for Timeline {
    fn from(old: OldTimeline) -> Self {
        Self(
            old.rows.iter().map(|(time, old)| TimedRow { time: *time, row: old.row() }.to_record()).collect(),
        )
    }
}

fn take<'a, Old: Deserialize<'a>, New>(bytes: &'a [u8], upgrade: impl FnOnce(Old) -> New) -> Taken<'a, New> {
    postcard::take_from_bytes(bytes).map(|(old, rest)| (upgrade(old), rest))
}

pub fn live_rows(bytes: &[u8]) -> Taken<'_, LiveRows> {
    take(bytes, |rows: Vec<OldRow>| LiveRows(rows.iter().map(|old| old.row().values).collect()))
}

pub fn ranking(bytes: &[u8]) -> Taken<'_, Ranking> {
    #[derive(Deserialize)]
    struct Old<'a> {
        #[serde(borrow)]
        top: Vec<OldRow<'a>>,
        /// Those past the limit, each with its number of copies.
        rest: Vec<(OldRow<'a>, u64)>,
        closes: Option<i64>,
        _weight: Weight,
    }
    take(bytes, |Old { top, rest, closes, .. }| {
        let rest = rest.iter().flat_map(|(row, copies)| std::iter::repeat_n(row, *copies as usize));
        Ranking { rows: top.iter().chain(rest).map(|old| old.row().to_record()).collect(), closes }
    })
}

pub fn join_state(bytes: &[u8]) -> Taken<'_, JoinState> {
    #[derive(Deserialize)]
    struct OldBuffered<'a> {
        time: i64,
        values: &'a [u8],
        matches: u64,
    }
    let record = |OldBuffered { time, values, matches }| {
        BufferedRow { matches: Some(matches), time: Some(time), values }.write(|pieces| pieces.concat())
    };
    take(bytes, |(sides, timer, expired_at, _): ([Vec<OldBuffered>; 2], _, _, Weight)| JoinState {
        rows: sides.map(|rows| rows.into_iter().map(record).collect::<List>()),
        timer,
        expired_at,
    })
}

pub fn temporal_state(bytes: &[u8]) -> Taken<'_, TemporalState> {
    take(bytes, |(waiting, versions): (OldTimeline, OldTimeline)| {
        let mut state =
            TemporalState { waiting: waiting.into(), versions: versions.into(), obsolete_at: None };
        // A list that has never been changed has no runs.
        state.note_versions(&mut Runs::default());
        state
    })
}

pub fn partition(bytes: &[u8]) -> Taken<'_, Partition> {
    take(bytes, |(rows, cursor, timer): (OldTimeline, Cursor, _)| Partition {
        rows: rows.into(),
        cursor,
        timer,
    })
}

pub fn match_state(bytes: &[u8]) -> Taken<'_, MatchState> {
    take(bytes, |(rows, attempt, timer): (OldTimeline, Attempt, _)| MatchState {
        rows: rows.into(),
        attempt,
        timer,
        shortcuts: Shortcuts::default(),
    })
}
