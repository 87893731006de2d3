//! `isobar sql`: reads statements, remembers those that declare something, and runs each query as a job.
//!
//! [`lines`] is the input, the [`session`] has the declarations, and [`jobs`] runs the queries.

mod jobs;
mod lines;
mod session;

use std::path::PathBuf;

use clap::Args;
use isobar_sql::{Piece, Purpose, pieces};

use super::run::Format;
use crate::client::Server;
use crate::failure::Failure;
use crate::output::print;
use crate::planning::source::Source;
use jobs::Jobs;
use lines::{Line, Lines};
use session::Session;

const HELP: &str = "End each statement with a semicolon.
  CREATE TABLE, CREATE VIEW, DROP, SET, RESET   declare what later statements use
  SELECT, INSERT INTO                           run a job; Ctrl-C ends it
  EXPLAIN SELECT …                              show a query's topology
  SHOW TABLES, DESCRIBE name                    show what has been declared
  HELP, QUIT
";

#[derive(Args)]
pub struct Shell {
    /// Start with the statements in this script
    #[arg(long, short, value_name = "FILE")]
    init: Option<PathBuf>,
    /// How to print results, when they are not from a server
    #[arg(long, value_enum, default_value_t = Format::Table)]
    format: Format,
    #[command(flatten)]
    server: Server,
}

impl Shell {
    pub fn execute(self) -> Result<(), Failure> {
        let mut session = Session::default();
        let mut lines = Lines::open()?;
        let jobs = Jobs::new(self.server.if_named(), self.format)?;
        if let Some(file) = &self.init {
            for piece in pieces(&(Source::read(file)?.into_text() + "\n;")).0 {
                execute_statement(&piece, &mut session, &jobs)?;
            }
        }
        if lines.is_typed() {
            print("Type SQL, HELP; or QUIT;\n");
        }
        let mut typed = String::new();
        loop {
            let line = lines.read(typed.is_empty())?;
            match &line {
                Line::Text(text) => typed += &format!("{text}\n"),
                Line::Cancelled => typed.clear(),
                Line::End => typed += ";",
            }
            let (finished, rest) = pieces(&typed);
            for piece in finished {
                if ["QUIT", "EXIT"].iter().any(|word| piece.starts_with(&[word])) {
                    return Ok(());
                }
                lines.remember(piece.text);
                match execute_statement(&piece, &mut session, &jobs) {
                    Err(failure) if lines.is_typed() => tracing::error!("{failure}"),
                    outcome => outcome?,
                }
            }
            typed = match (line, rest) {
                (Line::End, None) => return Ok(()),
                (Line::End, Some(rest)) => return session.check(rest),
                (_, rest) => rest.unwrap_or_default().to_owned(),
            };
        }
    }
}

fn execute_statement(piece: &Piece, session: &mut Session, jobs: &Jobs) -> Result<(), Failure> {
    let is = |words: &[&str]| piece.starts_with(words);
    match piece.purpose() {
        _ if is(&["HELP"]) => print(HELP),
        _ if is(&["SHOW", "TABLES"]) || is(&["SHOW", "VIEWS"]) => print(&session.names()),
        _ if is(&["DESCRIBE"]) || is(&["DESC"]) || is(&["SHOW", "CREATE"]) => {
            print(&session.describe(piece.text)?)
        }
        _ if is(&["EXPLAIN"]) => jobs.explain(&session.with(piece.after_first_word())?)?,
        Purpose::Run => jobs.run(&session.with(piece.text)?, piece.is_insert())?,
        Purpose::Fill => {
            return Err(Failure::refused(
                "here, write CREATE TABLE … AS as a CREATE TABLE and then an INSERT INTO",
            ));
        }
        Purpose::Declare => session.declare(piece.text)?,
    }
    Ok(())
}
