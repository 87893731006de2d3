//! Seeded mutations of good input for each parser of our own. `ISOBAR_FUZZ_SEED` tries others.

use std::fs;
use std::panic::{AssertUnwindSafe, catch_unwind};

use isobar_connectors::Catalog;
use isobar_dataflow::{Batch, Keys, RowKind};
use isobar_operator_state::KeyGroups;
use isobar_operator_state::{GroupSet, Key, KeyGroup, KeyedState, Scope, State, Stored, envelope};
use isobar_sql::{PlanOptions, STACK_BYTES, Script};
use isobar_types::{Type, Value, column};
use rand::prelude::*;
use serde::{Deserialize, Serialize};

use crate::compatibility::fixture;
use crate::harness::Outcome;
use crate::harness::workspace::{Workspace, files, files_in};

pub fn random() -> StdRng {
    StdRng::seed_from_u64(std::env::var("ISOBAR_FUZZ_SEED").map_or(0, |seed| seed.parse().unwrap()))
}

/// Drops, repeats, moves or replaces a few short stretches.
fn mutate<T: Clone>(good: &[T], oddities: &[T], random: &mut StdRng) -> Vec<T> {
    let mut items = good.to_vec();
    for _ in 0..random.random_range(1..4) {
        let mut short_range = |length: usize| {
            let start = random.random_range(0..=length);
            start..length.min(start + random.random_range(0..3))
        };
        let place = short_range(items.len());
        let other = short_range(good.len());
        let new = match random.random_range(0..3) {
            0 => good[other].to_vec(),
            1 => oddities.choose_multiple(random, place.len()).cloned().collect(),
            _ => oddities.choose_multiple(random, 1).cloned().collect(),
        };
        items.splice(place, new);
    }
    items
}

/// Some mutants must be accepted and some refused, or they reach nothing.
fn assert_survives<T: std::fmt::Debug>(mutants: impl Iterator<Item = T>, accepts: impl Fn(&T) -> bool) {
    let mut accepted = 0;
    let mut refused = 0;
    for mutant in mutants {
        let verdict = catch_unwind(AssertUnwindSafe(|| accepts(&mutant)));
        match verdict {
            Ok(true) => accepted += 1,
            Ok(false) => refused += 1,
            Err(_) => panic!("it panicked at {mutant:?}"),
        }
    }
    assert!(accepted >= 10 && refused >= 10, "{accepted} accepted and {refused} refused");
}

#[test]
fn scripts() {
    let files = files_in(concat!(env!("CARGO_MANIFEST_DIR"), "/tests/sql-cases/cases").as_ref());
    let scripts = files
        .iter()
        .filter(|file| file.extension().unwrap() == "sql")
        .map(|file| fs::read_to_string(file).unwrap());
    let scripts = Vec::from_iter(scripts);
    let mut random = random();
    let oddities = "( ) , ; ' ` < > * - . é \0 0 -1 99999999999999999999 '0' '' NULL AS ROW< INTERVAL LIKE WATERMARK PRIMARY";
    let oddities = Vec::from_iter(oddities.split(' '));
    let mutant = move |_| {
        let script = scripts.choose(&mut random).unwrap().as_bytes();
        let words = script.chunk_by(|a, b| {
            [a, b].iter().all(|byte| byte.is_ascii_alphanumeric() || !byte.is_ascii() || **byte == b'_')
        });
        mutate(&Vec::from_iter(words.map(|word| str::from_utf8(word).unwrap())), &oddities, &mut random)
            .concat()
    };
    let plans =
        |text: &String| Script::parse(text).faults(&PlanOptions::default(), &Catalog::default()).is_empty();
    let thread = std::thread::Builder::new().stack_size(STACK_BYTES);
    thread.spawn(move || assert_survives((0..4000).map(mutant), plans)).unwrap().join().unwrap();
}

#[test]
fn a_mutant_row_is_read_or_skipped_and_harms_no_other() {
    let plain = "id INT, s STRING, d DECIMAL(6, 2), f DOUBLE, ts TIMESTAMP(3), t TIME, b BOOLEAN, y BYTES";
    let nested = format!("{plain}, r ROW<a ARRAY<ROW<n BIGINT>>, m MAP<STRING, DATE>>");
    let object = r#"{"id":1,"s":"é","d":-12.5e1,"f":1E-3,"ts":"2013-01-31T05:15:00.250Z","t":"05:15","b":true,"y":"YQ==","r":{"a":[{"n":7},null],"m":{"k":"2013-01-31"}},"x":[{}]}"#;
    let change = format!(r#"{{"op":"c","before":null,"after":{object}}}"#);
    for (format, columns, good) in [
        ("csv", plain, r#"1,"é, ""x""",-12.5e1,1E-3,2013-01-31 05:15:00.250,05:15,true,YQ=="#),
        ("json", &nested, object),
        ("debezium-json", &nested, &change),
    ] {
        let workspace = Workspace::empty();
        let random = &mut random();
        let intact = good.replacen('1', "424242", 1);
        let pair = |_| {
            [mutate(good.as_bytes(), b"\"\\,{}[]:.-+eE09u \t\r\0\xff\xc3", random), intact.clone().into()]
        };
        fs::write(workspace.path("in"), Vec::from_iter((0..10_000).flat_map(pair)).join(&b'\n')).unwrap();
        let options =
            format!("'path' = 'in', 'format' = '{format}', '{format}.ignore-parse-errors' = 'true'");
        workspace.write(
            "job.sql",
            &format!(
                "CREATE TABLE t ({columns}) WITH ('connector' = 'filesystem', {options}); SELECT * FROM t"
            ),
        );
        let outcome = workspace.run("run job.sql --format csv --changelog --report report.json");
        let survivors = outcome.rows().iter().filter(|row| row.starts_with("+I,424242,")).count();
        // In CSV, two stray quotes may make one good field of the lines between them.
        assert!(survivors == 10_000 || (format == "csv" && survivors > 9_900), "{format}: {survivors}");
        assert!((1000..9900).contains(&outcome.report["bad_rows"].as_u64().unwrap()), "{format}");
    }
}

#[test]
fn a_mutant_file_is_read_or_refused() {
    let csv = "sep=;\r\nTitle\n\nid;s;d\n1;\"a;\n\"\"b\";5 Mar 2024\n;;\n2; c;2024/03/05\n";
    let json =
        "[\n  {\n    \"id\": 1,\n    \"s\": {\"a\": [1.50, \"]\"]}\n  },\n  {\"d\": \"March 5, 2024\"}\n]\n";
    for (format, good) in [("csv", csv), ("json", json)] {
        let workspace = Workspace::empty();
        let mut random = random();
        let mutant = |_| mutate(good.as_bytes(), b"\"\\,;|{}[]:09 \t\r\n\0\xff\xfe\xef", &mut random);
        assert_survives((0..150).map(mutant), |contents| {
            fs::write(workspace.path("in"), contents).unwrap();
            is_accepted(&workspace.try_query(&format!(
                "CREATE TABLE t (id INT, s STRING, d DATE) WITH ({}); SELECT * FROM t",
                files("in", format)
            )))
        });
    }
}

#[test]
fn date_patterns() {
    let workspace = Workspace::empty();
    let mut random = random();
    let good = Vec::from_iter("EEE, d MMM yyyy 'at' h:mm:ss.SSS a XXX".chars());
    let oddities = Vec::from_iter("yYuMLdDEQwHhKkmsSnaXxZzVG'[]%{é ".chars());
    let mutant = |_| String::from_iter(mutate(&good, &oddities, &mut random)).replace('\'', "''");
    assert_survives((0..200).map(mutant), |pattern| {
        is_accepted(&workspace.try_query(&format!(
            "SELECT TO_TIMESTAMP(DATE_FORMAT(ts, '{pattern}'), '{pattern}'), UNIX_TIMESTAMP('Tue, 5 Mar 2024 at 2:30:00.000 PM Z', '{pattern}')
             FROM (VALUES (TIMESTAMP '0001-01-01 00:00:00.5'), (TIMESTAMP '9999-12-31 23:59:59.9')) AS t (ts)"
        )))
    });
}

/// Whether a run succeeded. One that did not must have failed in good order.
#[track_caller]
pub fn is_accepted(outcome: &Outcome) -> bool {
    let has_panicked =
        ["panicked", "invariant", "bug in isobar"].iter().any(|word| outcome.stderr.contains(word));
    assert!(matches!(outcome.status, Some(0..=2)) && !has_panicked, "{outcome:?}");
    outcome.status == Some(0)
}

#[test]
fn frames_between_workers() {
    let lists = [Value::Null, Value::List(vec!["é".into(), Value::Null])];
    let columns = vec![
        column::build(&Type::Array(Type::String.into()), lists.iter()),
        column::repeat(&Type::Int, &7.into(), 2),
    ];
    let keys = Some(Keys::encode(&columns, 2));
    let kinds = Some(vec![RowKind::Insert, RowKind::Delete]);
    let good = postcard::to_stdvec(&Batch { keys, kinds, ..Batch::new(columns, 2) }).unwrap();
    let mut random = random();
    let mutant = |_| {
        let mut frame = good.clone();
        for _ in 0..2 {
            *frame.choose_mut(&mut random).unwrap() = *[0, 1, 2, 0x7f, 0xff].choose(&mut random).unwrap();
        }
        frame
    };
    assert_survives((0..5000).map(mutant), |frame| {
        postcard::from_bytes::<Batch>(frame)
            .is_ok_and(|batch| batch.take((0..batch.rows as u32).collect()).is_ok())
    });
}

#[derive(Clone, Default, Serialize, Deserialize)]
struct Words(Vec<String>);

impl Stored for Words {
    fn is_vacant(&self) -> bool {
        self.0.is_empty()
    }

    fn heap_bytes(&self) -> usize {
        0
    }
}

#[test]
fn chunks_of_state_whose_checksums_match() {
    let group = GroupSet::from_iter([KeyGroup::FIRST]);
    let mut random = random();
    let mut state = KeyedState::<Words>::new(KeyGroups::DEFAULT, &group);
    for word in (0..1000)
        .map(|number| number.to_string())
        .filter(|key| KeyGroups::DEFAULT.of(Key::new(key.as_bytes())) == KeyGroup::FIRST)
    {
        state.update(Key::new(word.as_bytes()), |words| words.0.push(word.clone()));
    }
    let chunk = state.snapshot(&group, Scope::Base).remove(0).chunks.next().unwrap().unwrap();
    let (_, good) = envelope::open(chunk[0], &chunk).unwrap();
    let mutant = |_| envelope::seal(chunk[0], &mutate(good, &[0, 1, 0x7f, 0x80, 0xff, 0xff], &mut random));
    assert_survives((0..5000).map(mutant), |chunk| {
        state.blank(&group).load(&mut [Ok((KeyGroup::FIRST, chunk.clone()))].into_iter()).is_ok()
    });
}

#[test]
fn a_savepoint_with_any_file_changed_is_refused_as_damaged() {
    let random = &mut random();
    for _ in 0..25 {
        let workspace = fixture("1");
        let file = files_in(&workspace.path("savepoint")).choose(random).unwrap().clone();
        let good = fs::read(&file).unwrap();
        let changed = |bytes: &Vec<u8>| !bytes.starts_with(&good);
        fs::write(&file, std::iter::repeat_with(|| mutate(&good, &[0, 0xff], random)).find(changed).unwrap())
            .unwrap();
        let outcome = workspace.run("run job.sql --state-dir own --from-savepoint savepoint");
        assert!(outcome.status != Some(0) && outcome.stderr.contains("is damaged"), "{file:?}: {outcome:?}");
    }
}
