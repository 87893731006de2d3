//! Cuts typed text into statements, for a shell that runs each as it is finished.

use sqlparser::tokenizer::{Location, Token};

use super::tokens;

pub struct Piece<'a> {
    /// From its first word to its `;`.
    pub text: &'a str,
    /// Its words and symbols, without quotes round names.
    pub words: Vec<String>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Purpose {
    /// It starts a job.
    Run,
    /// It changes what later statements mean.
    Declare,
    /// It is `CREATE TABLE … AS`, which does both.
    Fill,
}

impl Piece<'_> {
    pub fn starts_with(&self, expected: &[&str]) -> bool {
        self.words.len() >= expected.len()
            && self.words.iter().zip(expected).all(|(word, it)| word.eq_ignore_ascii_case(it))
    }

    /// Whether it writes to tables, and prints nothing.
    pub fn is_insert(&self) -> bool {
        self.words.iter().take(2).any(|word| ["INSERT", "STATEMENT"].contains(&word.to_uppercase().as_str()))
    }

    pub fn after_first_word(&self) -> &str {
        &self.text[self.words.first().map_or(0, String::len)..]
    }

    pub fn purpose(&self) -> Purpose {
        let runs = ["SELECT", "WITH", "VALUES", "(", "INSERT", "EXECUTE", "BEGIN"]
            .iter()
            .any(|it| self.starts_with(&[it]));
        let is_query_after = |pair: &[String]| {
            pair[0].eq_ignore_ascii_case("AS")
                && ["SELECT", "WITH"].contains(&pair[1].to_uppercase().as_str())
        };
        match runs {
            true => Purpose::Run,
            false if self.starts_with(&["CREATE", "TABLE"]) && self.words.windows(2).any(is_query_after) => {
                Purpose::Fill
            }
            false => Purpose::Declare,
        }
    }
}

/// The finished statements, a statement set being one, and the unfinished rest unless it is blank.
pub fn pieces(text: &str) -> (Vec<Piece<'_>>, Option<&str>) {
    let (tokens, unreadable) = tokens::tokenize(text);
    let offset = |Location { line, column }: Location| {
        let start: usize = text.split_inclusive('\n').take(line as usize - 1).map(str::len).sum();
        start + text[start..].chars().take(column as usize - 1).map(char::len_utf8).sum::<usize>()
    };
    let (mut pieces, mut start, mut words) = (Vec::new(), 0, Vec::new());
    for token in tokens.iter().filter(|it| !tokens::is_blank(it)) {
        if words.is_empty() {
            start = offset(token.span.start);
        }
        match &token.token {
            Token::SemiColon => {
                let is_set = words.get(1).is_some_and(|word: &String| word.eq_ignore_ascii_case("STATEMENT"));
                if is_set
                    && !matches!(&words[..], [.., before, last] if before == ";" && last.eq_ignore_ascii_case("END"))
                {
                    words.push(";".into());
                    continue;
                }
                let end = offset(token.span.start) + 1;
                pieces.push(Piece { text: &text[start..end], words: std::mem::take(&mut words) });
                start = end;
            }
            Token::Word(word) => words.push(word.value.clone()),
            other => words.push(other.to_string()),
        }
    }
    pieces.retain(|piece| !piece.words.is_empty());
    (pieces, (unreadable.is_some() || !words.is_empty()).then(|| &text[start..]))
}
