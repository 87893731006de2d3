//! Storm's word count, written a row at a time as it is there. The `storm` benchmark measures it.
//!
//! `cargo run --release -p words -- run word-count --set input=README.md`

use std::process::ExitCode;

use isobar::{Application, Bolt, Component, Context, Declaration, Grouping, Result, Row, Table};
use serde::{Deserialize, Serialize};

#[derive(Serialize, Deserialize)]
struct Split;

impl Component for Split {
    const CLASS: &str = "words.Split";

    fn declare(&self, declaration: &mut Declaration) {
        declaration.reads(["line STRING"]).emits(["word STRING"]);
    }
}

impl Bolt for Split {
    type State = ();

    fn process(&mut self, row: Row, context: &mut Context<()>) -> Result {
        for word in row.get::<&str>("line")?.split_whitespace() {
            context.emit((word,));
        }
        Ok(())
    }
}

#[derive(Serialize, Deserialize)]
struct Count;

impl Component for Count {
    const CLASS: &str = "words.Count";

    fn declare(&self, declaration: &mut Declaration) {
        declaration.reads(["word STRING"]).emits(["word STRING", "count BIGINT"]);
    }
}

impl Bolt for Count {
    type State = i64;

    fn process(&mut self, _: Row, context: &mut Context<i64>) -> Result {
        *context.state() += 1;
        Ok(())
    }

    fn finish(&mut self, context: &mut Context<i64>) -> Result {
        let mut values = context.key();
        values.push((*context.state()).into());
        context.emit(values);
        Ok(())
    }
}

fn main() -> ExitCode {
    Application::default()
        .topology("word-count", |topology| {
            let files = Table::new("filesystem").option("path", "${input}").option("format", "raw");
            topology.source("lines", files.columns(["line STRING"]));
            topology.bolt("split", Split).input("lines", Grouping::Shuffle);
            topology.bolt("count", Count).input("split", Grouping::Fields(&["word"]));
            topology.results("print").input("count", Grouping::Global);
        })
        .main()
}
