//! Cuts typed text into statements, for a shell that runs each as it is finished.

use sqlparser::tokenizer::{Location, Token};

use super::tokens;

/// One statement or statement set, as it was typed. It need not be valid.
pub struct Piece<'a> {
    /// From its first word to its `;`.
    pub text: &'a str,
    /// Its words and symbols, without quotes round names.
    pub words: Vec<String>,
}

/// What a shell must do with a statement.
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
    /// Whether these are its first words, in any case.
    pub fn starts_with(&self, expected: &[&str]) -> bool {
        starts_with(&self.words, expected)
    }

    /// Whether it writes to tables, and prints nothing.
    pub fn is_insert(&self) -> bool {
        self.starts_with(&["INSERT"]) || self.starts_with(&["EXECUTE", "INSERT"]) || is_set(&self.words)
    }

    /// The rest of its text, as for the query after `EXPLAIN`. The first word must have no quotes.
    pub fn after_first_word(&self) -> &str {
        &self.text[self.words.first().map_or(0, String::len)..]
    }

    /// Told from its words alone, without parsing it.
    pub fn purpose(&self) -> Purpose {
        let runs = ["SELECT", "WITH", "VALUES", "(", "INSERT", "EXECUTE", "BEGIN"]
            .iter()
            .any(|word| self.starts_with(&[word]));
        let creates =
            self.starts_with(&["CREATE", "TABLE"]) || self.starts_with(&["CREATE", "TEMPORARY", "TABLE"]);
        // An `AS` within brackets is that of a computed column or of a watermark.
        let mut depth = 0;
        let is_outer_as = |word: &String| {
            depth += i32::from(word == "(") - i32::from(word == ")");
            depth == 0 && word.eq_ignore_ascii_case("AS")
        };
        if runs {
            Purpose::Run
        } else if creates && self.words.iter().any(is_outer_as) {
            Purpose::Fill
        } else {
            Purpose::Declare
        }
    }
}

fn starts_with(words: &[String], expected: &[&str]) -> bool {
    words.len() >= expected.len()
        && words.iter().zip(expected).all(|(word, wanted)| word.eq_ignore_ascii_case(wanted))
}

fn is_set(words: &[String]) -> bool {
    ["BEGIN", "EXECUTE"].iter().any(|first| starts_with(words, &[first, "STATEMENT"]))
}

/// Whether the last statement so far is the `END` of a statement set.
fn ends_set(words: &[String]) -> bool {
    matches!(words, [.., before, last] if before == ";" && last.eq_ignore_ascii_case("END"))
}

/// The finished statements, a statement set being one, and the unfinished rest unless it is blank.
pub fn pieces(text: &str) -> (Vec<Piece<'_>>, Option<&str>) {
    let (tokens, unreadable) = tokens::tokenize(text);
    let offset = |Location { line, column }: Location| {
        let start: usize = text.split_inclusive('\n').take(line as usize - 1).map(str::len).sum();
        start + text[start..].chars().take(column as usize - 1).map(char::len_utf8).sum::<usize>()
    };
    let mut pieces = Vec::new();
    let mut start = 0;
    let mut words = Vec::<String>::new();
    for token in tokens.iter().filter(|token| !tokens::is_blank(token)) {
        if words.is_empty() {
            start = offset(token.span.start);
        }
        match &token.token {
            Token::SemiColon => {
                if is_set(&words) && !ends_set(&words) {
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

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_statement_is_told_by_its_shape() {
        let (found, rest) = pieces(
            "SELECT `statement` FROM t; CREATE TABLE a (n INT, m AS (n)) WITH ('k' = 'v');
             CREATE TEMPORARY TABLE b WITH ('k' = 'v') AS (SELECT 1); CREATE TABLE c AS VALUES (1);",
        );
        let purposes = Vec::from_iter(found.iter().map(Piece::purpose));
        assert!(purposes == [Purpose::Run, Purpose::Declare, Purpose::Fill, Purpose::Fill]);
        assert!(rest.is_none() && !found[0].is_insert());
    }
}
