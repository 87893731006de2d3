//! Reads ranges of a table's primary key.

use isobar_dataflow::Result;
use isobar_types::Field;

use super::{MySqlCapture, requirements};
use crate::cdc::row::Row;
use crate::cdc::{Capture, Copier, Cursor};
use crate::mysql::Connection;
use crate::mysql::primary_key::PrimaryKey;

pub struct MySqlCopier {
    connection: Connection,
    fields: Vec<Field>,
    key: PrimaryKey,
}

impl MySqlCopier {
    pub fn open(capture: &MySqlCapture) -> Result<Self> {
        let mut connection = capture.connect()?;
        let key = requirements::key(&mut connection, capture.table())?;
        Ok(Self { connection, fields: capture.table().columns.clone(), key })
    }
}

impl Copier for MySqlCopier {
    fn skip(&mut self, start: &Cursor, rows: usize) -> Result<Cursor> {
        let Self { connection, key, .. } = self;
        connection.revive()?;
        let statement = format!(
            "SELECT {} FROM {} WHERE {} ORDER BY {} LIMIT {}, 1",
            key.terms(),
            connection.table,
            key.after(start),
            key.order(),
            rows - 1
        );
        let mut end = Cursor::new();
        connection.for_each_row(&statement, |cells| {
            end = key.literals(&cells);
            true
        })?;
        Ok(end)
    }

    fn copy(&mut self, start: &Cursor, end: &Cursor) -> Result<Vec<(Cursor, Row)>> {
        let Self { connection, fields, key } = self;
        let columns = connection.columns.clone();
        let statement = format!(
            "SELECT {}, {} FROM {} WHERE {} AND {} ORDER BY {}",
            connection.names(&Vec::from_iter(0..columns.len())),
            key.terms(),
            connection.table,
            key.after(start),
            key.up_to(end),
            key.order()
        );
        let mut rows = Vec::new();
        connection.for_each_row(&statement, |cells| {
            let cursor = key.literals(&cells[columns.len()..]);
            rows.push((
                cursor,
                Row::new(fields, columns.iter().zip(cells).map(|(column, cell)| column.read(cell))),
            ));
            true
        })?;
        Ok(rows)
    }
}
