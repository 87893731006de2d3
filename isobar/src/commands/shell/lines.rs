//! A shell's input: a terminal with editing and history, or whatever is piped in.

use std::io::{self, IsTerminal};
use std::path::PathBuf;

use rustyline::DefaultEditor;
use rustyline::error::ReadlineError;

use crate::failure::Failure;
use crate::machine;
use crate::planning::masking::without_secrets;

pub enum Line {
    Text(String),
    /// Ctrl-C, which drops the unfinished statement.
    Cancelled,
    End,
}

pub struct Lines {
    editor: DefaultEditor,
    history: Option<PathBuf>,
}

impl Lines {
    pub fn open() -> Result<Self, Failure> {
        let mut lines = Self { editor: DefaultEditor::new().map_err(cannot_read)?, history: None };
        let folder = machine::data_home().filter(|_| lines.is_typed());
        lines.history = folder
            .filter(|folder| std::fs::create_dir_all(folder).is_ok())
            .map(|folder| folder.join("sql-history"));
        if let Some(file) = &lines.history {
            // There is none the first time.
            let _ = lines.editor.load_history(file);
        }
        Ok(lines)
    }

    /// Whether a person is typing, at a terminal.
    pub fn is_typed(&self) -> bool {
        io::stdin().is_terminal()
    }

    pub fn read(&mut self, starts_statement: bool) -> Result<Line, Failure> {
        let prompt = if starts_statement { "isobar> " } else { "     -> " };
        match self.editor.readline(if self.is_typed() { prompt } else { "" }) {
            Ok(text) => Ok(Line::Text(text.trim_start_matches('\u{feff}').into())),
            Err(ReadlineError::Interrupted) => Ok(Line::Cancelled),
            Err(ReadlineError::Eof) => Ok(Line::End),
            Err(error) => Err(cannot_read(error)),
        }
    }

    /// Adds a statement to the history, without its secrets.
    pub fn remember(&mut self, statement: &str) {
        let Some(file) = &self.history else { return };
        let added = self.editor.add_history_entry(without_secrets(statement));
        if let Err(error) = added.and_then(|_| self.editor.append_history(file)) {
            tracing::warn!("cannot keep the history in {}: {error}", file.display());
            self.history = None;
        }
    }
}

fn cannot_read(error: ReadlineError) -> Failure {
    Failure::Refused(format!("cannot read the statements: {error}"))
}
