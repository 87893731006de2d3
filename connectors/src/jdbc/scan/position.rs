//! Where a scan is, as it is stored.

use isobar_dataflow::{Bookmark, Result};
use serde::{Deserialize, Serialize};

/// What has been read, by the values of the last row, so that it stays right when rows come and go.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Position {
    /// It stays as it was when the scan began, whatever a changed script declares.
    pub order: Option<Order>,
    /// What the last row was ordered by, as text, and how many rows have had just that.
    pub last: Option<Vec<Option<String>>>,
    pub ties: u64,
    /// Before the first key is known, this alone is the position.
    pub rows: u64,
}

/// What the scan's `ORDER BY` has.
#[derive(Clone, Serialize, Deserialize)]
pub enum Order {
    /// Each column's quoted name, and its type.
    Key(Vec<(String, String)>),
    /// A table without a key goes by this expression for the text of its declared columns.
    Text(String),
}

#[derive(Deserialize)]
#[serde(untagged)]
enum Stored {
    /// A count of rows, in the order of the key or else of the wanted columns' text.
    Version1(u64),
    Version2(Position),
}

impl Position {
    /// From a bookmark of any version.
    pub fn read(bookmark: &Bookmark) -> Result<Self> {
        Ok(match bookmark.read()? {
            Stored::Version1(rows) => Self { rows, order: Some(Order::Key(Vec::new())), ..Self::default() },
            Stored::Version2(position) => position,
        })
    }

    /// The position after more rows, given what each is ordered by.
    pub fn after(&self, keys: &[Vec<Option<String>>]) -> Self {
        let Some(last) = keys.last() else { return self.clone() };
        let ties = keys.iter().rev().take_while(|key| *key == last).count();
        let earlier_ties = if ties == keys.len() && self.last.as_ref() == Some(last) { self.ties } else { 0 };
        Self {
            order: self.order.clone(),
            last: Some(last.clone()),
            ties: earlier_ties + ties as u64,
            rows: self.rows + keys.len() as u64,
        }
    }
}
