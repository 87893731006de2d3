//! A table's columns as they were at some place in the log, which the catalog no longer knows.

use serde::{Deserialize, Serialize};

use super::statement::split;
use crate::mysql::column::Definition;
use crate::mysql::tokens::{Token, tokens};

/// What follows `ADD` or `DROP` if that is no column.
const NO_COLUMN: [&str; 10] = [
    "CHECK",
    "CONSTRAINT",
    "FOREIGN",
    "FULLTEXT",
    "INDEX",
    "KEY",
    "PARTITION",
    "PRIMARY",
    "SPATIAL",
    "UNIQUE",
];

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Layout(pub Vec<Slot>);

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Slot {
    /// In lower case.
    pub name: String,
    /// Those of an `ENUM` or a `SET`, whose values the log has as numbers.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub labels: Vec<String>,
}

/// One clause's effect on the columns.
enum Edit<'a> {
    Add(&'a [Token]),
    Drop(String),
    Rename(String, String),
    /// The old name, and the new definition.
    Replace(String, &'a [Token]),
}

fn name_of(token: &Token) -> String {
    token.name().unwrap_or_default().to_lowercase()
}

impl Slot {
    /// `kind` starts with the column's type.
    fn new(name: String, kind: &[Token]) -> Self {
        let has_labels = kind.first().is_some_and(|kind| kind.is_any(&["ENUM", "SET"]));
        let arguments = kind.iter().take_while(|token| has_labels && **token != Token::Symbol(')'));
        let label = |token: &Token| match token {
            Token::String(label) | Token::Quoted(label) => Some(label.trim_end_matches(' ').to_owned()),
            _ => None,
        };
        Self { name, labels: arguments.filter_map(label).collect() }
    }

    fn defined(definition: &[Token]) -> Option<Self> {
        definition.split_first().map(|(name, kind)| Self::new(name_of(name), kind))
    }
}

impl Layout {
    pub fn of(definitions: &[Definition]) -> Self {
        Self(
            definitions
                .iter()
                .map(|column| Slot::new(column.name.to_lowercase(), &tokens(&column.full_kind)))
                .collect(),
        )
    }

    pub fn find(&self, name: &str) -> Option<usize> {
        let name = name.to_lowercase();
        self.0.iter().position(|slot| slot.name == name)
    }

    /// Applies the clauses of an `ALTER TABLE`. Gives the names, in lower case, whose values may be other ones now.
    pub fn alter(&mut self, clauses: &[Vec<Token>]) -> Vec<String> {
        let edits = Vec::from_iter(clauses.iter().flat_map(|clause| edits(clause)));
        // Every clause names a column as it was before the statement, but places it by the new names.
        let edited = |slot: &Slot| {
            let outcome = edits.iter().find_map(|edit| match edit {
                Edit::Drop(old) if *old == slot.name => Some(None),
                Edit::Rename(old, new) if *old == slot.name => {
                    Some(Some(Slot { name: new.clone(), ..slot.clone() }))
                }
                Edit::Replace(old, definition) if *old == slot.name => Some(Slot::defined(definition)),
                _ => None,
            });
            outcome.unwrap_or_else(|| Some(slot.clone()))
        };
        self.0 = self.0.iter().filter_map(edited).collect();
        let mut touched = Vec::new();
        for edit in &edits {
            match edit {
                Edit::Add(definition) | Edit::Replace(_, definition) => {
                    touched.extend(self.place(definition))
                }
                Edit::Drop(name) | Edit::Rename(_, name) => touched.push(name.clone()),
            }
        }
        if clauses.iter().any(|clause| clause.first().is_some_and(|verb| verb.is("CONVERT"))) {
            touched.extend(self.0.iter().map(|slot| slot.name.clone()));
        }
        touched
    }

    /// Puts a column where its definition says. Otherwise it stays, or comes last if it is new. Gives its name.
    fn place(&mut self, definition: &[Token]) -> Option<String> {
        let slot = Slot::defined(definition)?;
        let usual = self.find(&slot.name).inspect(|at| drop(self.0.remove(*at))).unwrap_or(self.0.len());
        let at = match definition {
            [_, _, .., after, other] if after.is("AFTER") => self.find(&name_of(other))? + 1,
            [_, _, .., first] if first.is("FIRST") => 0,
            _ => usual,
        };
        self.0.insert(at, slot);
        Some(self.0[at].name.clone())
    }
}

fn edits(clause: &[Token]) -> Vec<Edit<'_>> {
    let (verb, rest) = match clause {
        [verb, column, rest @ ..] if column.is("COLUMN") => (verb, rest),
        [_, object, ..] if object.is_any(&NO_COLUMN) => return Vec::new(),
        [verb, rest @ ..] => (verb, rest),
        [] => return Vec::new(),
    };
    match (&*name_of(verb), rest) {
        ("add", [Token::Symbol('('), list @ .., Token::Symbol(')')]) => {
            let is_column =
                |definition: &&[Token]| definition.first().is_some_and(|name| !name.is_any(&NO_COLUMN));
            split(list).into_iter().filter(is_column).map(Edit::Add).collect()
        }
        ("add", definition) => vec![Edit::Add(definition)],
        ("drop", [name, ..]) => vec![Edit::Drop(name_of(name))],
        ("rename", [old, _, new]) => vec![Edit::Rename(name_of(old), name_of(new))],
        ("change", [old, definition @ ..]) => vec![Edit::Replace(name_of(old), definition)],
        ("modify", definition @ [name, ..]) => vec![Edit::Replace(name_of(name), definition)],
        _ => Vec::new(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn columns_follow_the_clauses_that_alter_them() {
        let cases = [
            (
                "ADD d INT, ADD COLUMN `E` DECIMAL(3, 1) FIRST, ADD INDEX i (a), ENGINE = InnoDB",
                "e a b c d",
                "d e",
            ),
            ("ADD (d INT, e INT COMMENT 'x, y', KEY k (d))", "a b c d e", "d e"),
            ("DROP b, DROP PRIMARY KEY, ADD `key` INT AFTER a", "a key c", "b key"),
            ("MODIFY c INT AFTER a", "a c b", "c"),
            ("MODIFY COLUMN b BIGINT NOT NULL", "a b c", "b"),
            ("CHANGE a b INT, CHANGE COLUMN b a INT", "b a c", "b a"),
            ("RENAME COLUMN a TO z, RENAME INDEX b TO y, ALTER c SET DEFAULT 1", "z b c", "z"),
            ("CONVERT TO CHARACTER SET latin1", "a b c", "a b c"),
        ];
        for (clauses, order, touched) in cases {
            let mut layout = Layout(["a", "b", "c"].map(|name| Slot::new(name.into(), &[])).into());
            let clauses = Vec::from_iter(split(&tokens(clauses)).into_iter().map(Vec::from));
            assert_eq!(layout.alter(&clauses).join(" "), touched);
            assert_eq!(Vec::from_iter(layout.0.into_iter().map(|slot| slot.name)).join(" "), order);
        }
    }

    #[test]
    fn labels_are_read_however_they_are_quoted() {
        let slot = Slot::defined(&tokens(r#"e ENUM('it''s', "a)b", 'c\\d ') DEFAULT 'x'"#)).unwrap();
        assert_eq!(slot.labels, ["it's", "a)b", r"c\d"]);
    }
}
