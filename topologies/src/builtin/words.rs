//! Splitting text into words, and counting by key.

use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::api::{Bolt, Component, Context, Declaration, Result, Row, Rows};

/// Emits each word of a field. Words end at white space, as Unicode defines it.
#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Split {
    field: String,
}

impl Component for Split {
    const CLASS: &'static str = "isobar.Split";

    fn declare(&self, declaration: &mut Declaration) {
        declaration.reads([format!("{} STRING", self.field)]).emits(["word STRING"]);
    }
}

impl Bolt for Split {
    type State = ();

    fn process(&mut self, row: Row, context: &mut Context<()>) -> Result {
        let text = row.get::<Option<&str>>(&self.field)?.unwrap_or_default();
        // Splitting at ASCII's white space is much faster, and differs only past ASCII and at a vertical tab.
        if text.bytes().fold(true, |plain, byte| plain & byte.is_ascii() & (byte != 0x0b)) {
            text.split_ascii_whitespace().for_each(|word| context.emit((word,)));
        } else {
            text.split_whitespace().for_each(|word| context.emit((word,)));
        }
        Ok(())
    }
}

/// Emits each key with its count of rows when the input ends, and perhaps before.
#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct Count {
    every_seconds: Option<u32>,
    /// Whether the bolt before it may merge equal rows, which is wasted work where keys seldom repeat.
    merge: Option<bool>,
}

impl Component for Count {
    const CLASS: &'static str = "isobar.Count";

    fn declare(&self, declaration: &mut Declaration) {
        let fields = declaration.key().into_iter().chain(["count BIGINT".into()]);
        declaration.emits(fields);
        if self.merge != Some(false) {
            declaration.only_counts();
        }
        if let Some(seconds) = self.every_seconds {
            declaration.ticks(Duration::from_secs(seconds.max(1).into()));
        }
    }
}

impl Bolt for Count {
    type State = i64;

    fn process_batch(&mut self, rows: Rows, context: &mut Context<i64>) -> Result {
        *context.state() += rows.count() as i64;
        Ok(())
    }

    fn on_tick(&mut self, context: &mut Context<i64>) -> Result {
        let mut values = context.key();
        values.push((*context.state()).into());
        context.emit(values);
        Ok(())
    }

    fn finish(&mut self, context: &mut Context<i64>) -> Result {
        self.on_tick(context)
    }
}
