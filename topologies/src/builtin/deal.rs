//! Deals lines out to shards. A miner keeps one summary a shard, which as a key can move between executors.

use std::sync::Arc;

use arrow::array::{BooleanBuilder, Int64Array};
use isobar_dataflow::encode_key;
use isobar_operator_state::{Key, KeyGroups};
use isobar_types::column;
use serde::{Deserialize, Serialize};

use crate::api::{Bolt, Component, Context, Declaration, Result, Row, Rows};
use crate::error::ComponentError;
use crate::wiring::DEFAULT_STREAM;

/// Emits each line that is not blank with its number and a shard, which changes after each `run` of lines.
#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct Deal {
    shards: usize,
    run: u64,
    /// So many lines at the start, such as a header, are left out.
    skip_lines: i64,
    /// The key of each shard, once a first batch has come.
    #[serde(skip)]
    keys: Vec<i64>,
}

/// How far [`Deal`] has got.
#[derive(Clone, Default)]
pub struct Dealt {
    /// All that it has read.
    pub(crate) lines: i64,
    /// Those that it has emitted.
    pub(crate) rows: u64,
}

/// One of the lines that [`Deal`] emits.
pub struct Line<'a> {
    pub number: i64,
    pub text: &'a str,
}

impl<'a> Line<'a> {
    pub const FIELDS: [&'static str; 3] = ["shard BIGINT", "number BIGINT", "line STRING"];

    pub fn of(row: Row<'a>) -> Result<Self> {
        Ok(Self { number: row.get("number")?, text: row.get("line")? })
    }

    /// An error that says which line it is about.
    pub fn error(&self, why: impl std::fmt::Display) -> ComponentError {
        format!("line {}: {why}", self.number).into()
    }
}

impl Component for Deal {
    const CLASS: &'static str = "isobar.mining.Deal";

    fn declare(&self, declaration: &mut Declaration) {
        declaration.reads(["line STRING"]).emits(Line::FIELDS);
        if !(1..=KeyGroups::DEFAULT.count()).contains(&self.shards) || self.run == 0 {
            declaration.refuse(format!(
                "its `shards` must be from 1 to {}, and its `run` at least 1",
                KeyGroups::DEFAULT.count()
            ));
        }
    }
}

impl Bolt for Deal {
    type State = Dealt;

    fn process_batch(&mut self, rows: Rows, context: &mut Context<Dealt>) -> Result {
        if self.keys.is_empty() {
            self.keys = (0..self.shards)
                .map(|shard| key_in(shard * KeyGroups::DEFAULT.count() / self.shards))
                .collect();
        }
        let dealt = context.state();
        let lines = rows.column("line")?;
        let mut shards = Vec::new();
        let mut numbers = Vec::new();
        let mut kept = BooleanBuilder::new();
        for line in column::texts(&lines) {
            dealt.lines += 1;
            let is_kept = dealt.lines > self.skip_lines && !line.unwrap_or_default().trim_ascii().is_empty();
            kept.append_value(is_kept);
            if is_kept {
                shards.push(self.keys[(dealt.rows / self.run) as usize % self.shards]);
                numbers.push(dealt.lines);
                dealt.rows += 1;
            }
        }
        let [shards, numbers] = [shards, numbers].map(|values| Arc::new(Int64Array::from(values)));
        context.emit_columns(
            DEFAULT_STREAM,
            vec![shards, numbers, arrow::compute::filter(&lines, &kept.finish())?],
        );
        Ok(())
    }
}

/// A few keys by chance would fall unevenly to the executors, so shards get keys from evenly spaced groups.
fn key_in(group: usize) -> i64 {
    let is_in_group = |number: &i64| {
        let mut bytes = Vec::new();
        encode_key(&(*number).into(), &mut bytes);
        KeyGroups::DEFAULT.of(Key::new(&bytes)).index() == group
    };
    (0..i64::MAX).find(is_in_group).expect("invariant: every group has keys")
}
