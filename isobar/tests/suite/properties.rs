//! Windows and aggregates against naive models, under the seeded scheduler.

mod changes;
mod edits;
mod formats;
mod memory;

use std::collections::{BTreeMap, BTreeSet};

use rand::prelude::*;

use memory::{Event, Row, SECOND, simulate};

const SEEDS: u64 = 40;
const DELAY: i64 = 3;
const AGGREGATES: &str = "COUNT(*), COUNT(DISTINCT v), SUM(v), MIN(v), MAX(v)";

/// What [`AGGREGATES`] should give.
fn aggregate<'a>(events: impl IntoIterator<Item = &'a Event>) -> Row {
    let all: Vec<_> = events.into_iter().map(|event| event.value).collect();
    let values = || all.iter().flatten().copied();
    let distinct = BTreeSet::from_iter(values()).len();
    vec![
        Some(all.len() as i64),
        Some(distinct as i64),
        values().reduce(|a, b| a + b),
        values().min(),
        values().max(),
    ]
}

fn row(leading: &[i64], rest: Row) -> Row {
    leading.iter().copied().map(Some).chain(rest).collect()
}

/// Events in rough time order, some of them far behind.
fn events(random: &mut StdRng) -> Vec<Event> {
    let keys = random.random_range(1..12);
    let mut clock = random.random_range(-40..100);
    let mut event = || {
        clock += random.random_range(0..3);
        let behind = if random.random_ratio(1, 8) {
            random.random_range(0..25)
        } else {
            random.random_range(0..DELAY)
        };
        let value = random.random_ratio(9, 10).then(|| random.random_range(-5..6));
        Event { key: random.random_range(0..keys), time: clock - behind, value }
    };
    (0..150).map(|_| event()).collect()
}

/// Each event with its own split's watermark just before it.
fn with_watermarks(splits: &[Vec<Event>]) -> impl Iterator<Item = (&Event, i64)> {
    splits.iter().flat_map(|split| {
        split.iter().scan(i64::MIN, |watermark, event| {
            Some((event, std::mem::replace(watermark, (event.time - DELAY).max(*watermark))))
        })
    })
}

/// Runs `query` over `splits` splits, spread over two tables, for each seed. `model` gives the rows and how many were late.
fn check(query: &str, splits: usize, model: impl Fn(&[Vec<Event>]) -> (Vec<Row>, u64)) {
    let mut steps = 0;
    let mut moved_bytes = 0;
    for seed in 0..SEEDS {
        let random = &mut StdRng::seed_from_u64(seed);
        let splits: Vec<_> = (0..splits).map(|_| events(random)).collect();
        let (actual, summary) = simulate(query, &splits, DELAY, seed);
        let (mut expected, late_rows) = model(&splits);
        expected.sort();
        assert_eq!(actual, expected, "seed {seed}");
        assert_eq!(summary.counters.rows.late_rows, late_rows, "seed {seed}");
        if !query.ends_with("-- updating") {
            assert_eq!(summary.state.keys, 0, "seed {seed}");
        }
        steps += summary.steps;
        moved_bytes += summary.moved_bytes;
    }
    assert!(steps as u64 > 2 * SEEDS && moved_bytes > 0, "only {steps} steps, moving {moved_bytes} bytes");
}

/// Rows by key and window, for windows `(start, end)` that `is_window` picks among all short ones.
fn by_fixed_window(
    splits: &[Vec<Event>],
    is_window: impl Fn(i64, i64) -> bool,
) -> (BTreeMap<[i64; 3], Vec<&Event>>, u64) {
    let mut groups = BTreeMap::<_, Vec<_>>::new();
    let mut late = 0;
    for (event, watermark) in with_watermarks(splits) {
        let around = (event.time - 30..=event.time)
            .flat_map(|start| (event.time + 1..start + 30).map(move |end| (start, end)));
        let windows: Vec<_> = around.filter(|(start, end)| is_window(*start, *end)).collect();
        let open: Vec<_> = windows.iter().filter(|(_, end)| *end > watermark).collect();
        late += u64::from(open.is_empty() && !windows.is_empty());
        for (start, end) in open {
            groups.entry([event.key, start * SECOND, end * SECOND]).or_default().push(event);
        }
    }
    (groups, late)
}

fn check_fixed(function: &str, intervals: &str, is_window: fn(i64, i64) -> bool) {
    let from = format!("TABLE({function}(TABLE events, DESCRIPTOR(ts), {intervals}))");
    check(
        &format!(
            "SELECT k, window_start, window_end, {AGGREGATES} FROM {from} GROUP BY k, window_start, window_end"
        ),
        3,
        |splits| {
            let (groups, late) = by_fixed_window(splits, is_window);
            (groups.into_iter().map(|(key, events)| row(&key, aggregate(events))).collect(), late)
        },
    );
}

#[test]
fn hopping_windows() {
    check_fixed("HOP", "INTERVAL '4' SECOND, INTERVAL '10' SECOND", |start, end| {
        start % 4 == 0 && end - start == 10
    });
}

#[test]
fn cumulative_windows() {
    check_fixed("CUMULATE", "INTERVAL '3' SECOND, INTERVAL '12' SECOND", |start, end| {
        start % 12 == 0 && end % 3 == 0 && end - start <= 12
    });
}

#[test]
fn windows_of_windows() {
    let query = "WITH inner_windows AS (
            SELECT k, window_time AS wt, COUNT(*) AS n FROM TABLE(TUMBLE(TABLE events, DESCRIPTOR(ts), INTERVAL '5' SECOND))
            GROUP BY k, window_start, window_end, window_time)
        SELECT n, window_end, SUM(k) FROM TABLE(TUMBLE(TABLE inner_windows, DESCRIPTOR(wt), INTERVAL '20' SECOND))
        GROUP BY n, window_start, window_end";
    check(query, 2, |splits| {
        let (groups, late) = by_fixed_window(splits, |start, end| start % 5 == 0 && end - start == 5);
        let mut sums = BTreeMap::<_, i64>::new();
        for ([key, start, _], events) in groups {
            *sums
                .entry([events.len() as i64, (start.div_euclid(20 * SECOND) + 1) * 20 * SECOND])
                .or_default() += key;
        }
        (sums.into_iter().map(|(key, sum)| row(&key, vec![Some(sum)])).collect(), late)
    });
}

/// A key, a start and an end, with the events between.
type Session<'a> = ([i64; 3], Vec<&'a Event>);

/// The sessions, and how many events were late.
fn sessions(splits: &[Vec<Event>], gap: i64) -> (Vec<Session<'_>>, u64) {
    let mut sessions = Vec::<Session>::new();
    let mut late = 0;
    for (event, watermark) in with_watermarks(splits) {
        let mut start = event.time;
        let mut end = event.time + gap;
        let mut events = vec![event];
        let touches = |([key, from, to], _): &mut Session| {
            *key == event.key && *to > watermark && *from <= event.time + gap && event.time <= *to
        };
        for ([_, from, to], earlier) in sessions.extract_if(.., touches) {
            start = start.min(from);
            end = end.max(to);
            events.extend(earlier);
        }
        match end > watermark {
            true => sessions.push(([event.key, start, end], events)),
            false => late += 1,
        }
    }
    let scaled =
        sessions.into_iter().map(|([key, start, end], events)| ([key, start * SECOND, end * SECOND], events));
    (scaled.collect(), late)
}

const SESSIONS: &str = "TABLE(SESSION(TABLE events PARTITION BY k, DESCRIPTOR(ts), INTERVAL '6' SECOND))";

#[test]
fn session_windows() {
    check(
        &format!(
            "SELECT k, window_start, window_end, {AGGREGATES} FROM {SESSIONS} GROUP BY k, window_start, window_end"
        ),
        1,
        |splits| {
            let (sessions, late) = sessions(splits, 6);
            (sessions.into_iter().map(|(key, events)| row(&key, aggregate(events))).collect(), late)
        },
    );
}

#[test]
fn session_windows_without_an_aggregate() {
    check(&format!("SELECT k, window_start, window_end, v FROM {SESSIONS}"), 1, |splits| {
        let (sessions, late) = sessions(splits, 6);
        let rows = sessions
            .iter()
            .flat_map(|(key, events)| events.iter().map(|event| row(key, vec![event.value])))
            .collect();
        (rows, late)
    });
}

#[test]
fn sessions_that_are_filtered_and_then_grouped() {
    let query = format!(
        "SELECT k, window_start, window_end, {AGGREGATES} FROM {SESSIONS} WHERE v > 0 GROUP BY k, window_start, window_end"
    );
    check(&query, 1, |splits| {
        let (mut sessions, late) = sessions(splits, 6);
        for (_, events) in &mut sessions {
            events.retain(|event| event.value > Some(0));
        }
        let rows = sessions
            .into_iter()
            .filter(|(_, events)| !events.is_empty())
            .map(|(key, events)| row(&key, aggregate(events)))
            .collect();
        (rows, late)
    });
}

fn by_key<'a>(events: impl IntoIterator<Item = &'a Event>) -> BTreeMap<i64, Vec<&'a Event>> {
    let mut groups = BTreeMap::<_, Vec<_>>::new();
    for event in events {
        groups.entry(event.key).or_default().push(event);
    }
    groups
}

#[test]
fn groups_without_a_window() {
    check(
        &format!("SELECT k, {AGGREGATES} FROM events WHERE v IS DISTINCT FROM 0 GROUP BY k -- updating"),
        3,
        |splits| {
            let groups = by_key(splits.iter().flatten().filter(|event| event.value != Some(0)));
            (groups.into_iter().map(|(key, events)| row(&[key], aggregate(events))).collect(), 0)
        },
    );
}

#[test]
fn first_and_last_values_follow_the_order_of_the_split() {
    check(
        "SELECT k, FIRST_VALUE(v + 1), LAST_VALUE(v + 1) FROM events GROUP BY k -- updating",
        1,
        |splits| {
            let ends = |events: Vec<&Event>| {
                let values = || events.iter().filter_map(|event| Some(event.value? + 1));
                vec![values().next(), values().next_back()]
            };
            (by_key(&splits[0]).into_iter().map(|(key, events)| row(&[key], ends(events))).collect(), 0)
        },
    );
}

#[test]
fn aggregates_of_aggregates_follow_retractions() {
    let totals =
        "SELECT MOD(COUNT(*), 3) AS bucket, SUM(v) AS v FROM events GROUP BY k HAVING MOD(COUNT(*), 5) <> 0";
    check(&format!("SELECT bucket, {AGGREGATES} FROM ({totals}) GROUP BY bucket -- updating"), 2, |splits| {
        let kept = by_key(splits.iter().flatten()).into_values().filter(|events| events.len() % 5 != 0);
        let totals: Vec<_> = kept
            .map(|events| Event { key: events.len() as i64 % 3, time: 0, value: aggregate(events)[2] })
            .collect();
        (by_key(&totals).into_iter().map(|(key, events)| row(&[key], aggregate(events))).collect(), 0)
    });
}
