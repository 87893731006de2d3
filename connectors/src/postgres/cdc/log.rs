//! From the messages of `pgoutput` to a table's changes.

use std::collections::HashMap;
use std::time::{Duration, Instant};

use isobar_dataflow::{Bookmark, Result};
use isobar_types::time::DAY;
use isobar_types::{Field, Value, unavailable};
use pg_walstream::{ColumnData, ColumnInfo, LogicalReplicationMessage as Message, TupleData};
use serde::{Deserialize, Serialize};

use super::catalog::{self, Shape};
use super::copier::PostgresCopier;
use super::recent::Recent;
use super::slot::{self, Slot};
use super::stream::{Received, Stream};
use super::{PostgresCapture, quote, values};
use crate::cdc::row::{Change, Row, Unreadable};
use crate::cdc::{Capture, Event, Log, Progress};

/// PostgreSQL counts time from the year 2000.
const EPOCH: i64 = 10_957 * DAY;
/// How often the catalog is looked at.
const CHECK_INTERVAL: Duration = Duration::from_secs(1);

/// As it is stored.
#[derive(Clone, Serialize, Deserialize)]
pub struct Position {
    /// The end of a transaction in the log.
    lsn: u64,
    system: String,
    membership: String,
    shape: Shape,
}

pub struct PostgresLog {
    capture: PostgresCapture,
    stream: Stream,
    /// For all queries.
    copier: PostgresCopier,
    position: Position,
    opened_at: u64,
    mark: u64,
    /// For each of the table's leaves, where each column that is read is in a tuple. One that was added later is nowhere.
    relations: HashMap<u32, Vec<Option<usize>>>,
    /// The id and the time of the transaction that is being read.
    transaction: Option<(u32, i64)>,
    recent: Recent,
    is_rewritten: bool,
    checked_at: Instant,
}

impl PostgresLog {
    pub fn open(capture: PostgresCapture, saved: Option<Position>) -> Result<Self> {
        let parameters = &capture.parameters;
        let table = &parameters.table;
        let mut copier = PostgresCopier::open(&capture)?;
        let connection = &mut copier.connection;
        // Without an identity, a publication would make the server refuse its application's updates.
        catalog::check_identity(connection, table)?;
        let mut stream = Stream::connect(&capture)?;
        let system = stream.system()?;
        let position = match saved {
            Some(saved) if saved.system != system => return Err(table.gap("it is on another server")),
            Some(saved) => slot::check(connection, parameters, saved.lsn).map(|()| saved)?,
            None => Position {
                shape: Shape::read(connection, table)?,
                lsn: slot::create(connection, parameters)?,
                membership: slot::membership(connection, parameters)?.unwrap_or_default(),
                system,
            },
        };
        let recent = Recent::of_earlier_run(connection)?;
        let mut log = Self {
            stream,
            copier,
            opened_at: position.lsn,
            mark: 0,
            position,
            relations: HashMap::new(),
            transaction: None,
            recent,
            is_rewritten: false,
            checked_at: Instant::now(),
            capture,
        };
        log.check_catalog()?;
        let parameters = &log.capture.parameters;
        log.stream.start(&parameters.slot, &parameters.publication(), log.position.lsn)?;
        Ok(log)
    }

    fn check_catalog(&mut self) -> Result<()> {
        let connection = &mut self.copier.connection;
        let parameters = &self.capture.parameters;
        self.is_rewritten |= self.position.shape.update(connection, &parameters.table)?;
        if slot::membership(connection, parameters)?.as_ref() != Some(&self.position.membership) {
            return Err(parameters.table.gap(&format!(
                "the publication {} has not given all its changes",
                parameters.publication()
            )));
        }
        self.checked_at = Instant::now();
        Ok(())
    }

    /// Takes note of a table's columns, which the server describes before its first change and after any of theirs.
    fn describe(&mut self, id: u32, name: &str, columns: &[ColumnInfo]) -> Result<()> {
        let find = |name: &String| {
            columns.iter().position(|column| *name == *column.name || *name == quote(&column.name))
        };
        let places = Vec::from_iter(self.copier.connection.columns.iter().map(|column| find(&column.name)));
        if places.contains(&None) || !self.position.shape.leaves.contains(&id) {
            self.check_catalog()?;
        }
        if !self.position.shape.leaves.contains(&id) {
            return Ok(());
        }
        let table = self.capture.table();
        if !table.key.iter().all(|at| places[*at].is_some_and(|place| columns[place].is_key())) {
            return Err(catalog::lacks_identity(table, name));
        }
        self.relations.insert(id, places);
        Ok(())
    }

    /// `None` for another table.
    fn change(
        &mut self,
        relation: u32,
        old: Option<&TupleData>,
        new: Option<&TupleData>,
        is_whole: bool,
    ) -> Result<Option<Change>> {
        let Some(places) = self.relations.get(&relation) else { return Ok(None) };
        let table = self.capture.table();
        let before = old.map(|old| read_row(&table.columns, |at| old.get_column(places[at]?)));
        let (id, time) = self.transaction.unwrap_or_default();
        let Some(new) = new else { return Ok(Some(Change::new(table, before, None, time))) };

        // A large value that has not changed is only in the old row, and only if the table's identity covers it.
        let cell = |at: usize| {
            let in_old = || old?.get_column(places[at]?).filter(|cell| cell.is_text());
            new.get_column(places[at]?)
                .map(|cell| if cell.is_unchanged() { in_old().unwrap_or(cell) } else { cell })
        };
        let mut change = Change::new(table, before, Some(read_row(&table.columns, cell)), time);
        let is_known = is_whole && change.removed.is_none();
        let mut current = None;
        for at in (0..places.len()).filter(|at| cell(*at).is_some_and(ColumnData::is_unchanged)) {
            let Some(after) = &mut change.added else { break };
            let can_stand_in = is_known && !table.computed_from.contains(&at);
            if let Some(placeholder) =
                unavailable::placeholder(&table.columns[at].kind).filter(|_| can_stand_in)
            {
                after.values[at] = placeholder;
                continue;
            }
            // If the row has changed or gone since, the log will soon say so.
            let row: &mut Row = match &mut current {
                Some(row) => row,
                none => {
                    self.recent.wait_for(id, &mut self.copier.connection)?;
                    let key = |at| cell(at).and_then(ColumnData::as_string).unwrap_or_default();
                    none.insert(self.copier.find(key)?.unwrap_or_default())
                }
            };
            after.values[at] = row.values.get_mut(at).map(std::mem::take).unwrap_or_default();
            after.problem = after.problem.take().or(row.problem.take());
        }
        Ok(Some(change))
    }

    fn end_of_log(&mut self) -> Result<u64> {
        let found = self.copier.connection.query("SELECT (pg_current_wal_flush_lsn() - '0/0')::int8", &[])?;
        Ok(found[0].get::<_, i64>(0) as u64)
    }
}

fn read_row<'a>(columns: &[Field], cell: impl Fn(usize) -> Option<&'a ColumnData>) -> Row {
    let value =
        |(at, field): (usize, &Field)| match cell(at).filter(|cell| cell.is_text()).map(ColumnData::as_bytes)
        {
            Some(bytes) => {
                let text =
                    str::from_utf8(bytes).map_err(|_| Unreadable(String::from_utf8_lossy(bytes).into()))?;
                values::read(&field.kind, text)
            }
            None => Ok(Value::Null),
        };
    Row::new(columns, columns.iter().enumerate().map(value))
}

impl Log for PostgresLog {
    fn next(&mut self, is_whole: bool) -> Result<Event> {
        loop {
            let message = match self.stream.next()? {
                Some(Received::Message(message)) => message,
                Some(Received::Reached(lsn)) if self.transaction.is_none() => {
                    self.position.lsn = self.position.lsn.max(lsn);
                    return Ok(Event::Commit);
                }
                Some(Received::Reached(_)) | None => return Ok(Event::Idle),
            };
            let change = match message {
                Message::Begin { timestamp, xid, .. } => {
                    self.transaction = Some((xid, timestamp + EPOCH));
                    self.recent.add(xid, &mut self.copier.connection)?;
                    continue;
                }
                Message::Commit { end_lsn, .. } => {
                    self.transaction = None;
                    self.position.lsn = end_lsn;
                    return Ok(Event::Commit);
                }
                Message::Relation { relation_id, namespace, relation_name, columns, .. } => {
                    self.describe(
                        relation_id,
                        &format!("{}.{}", quote(&namespace), quote(&relation_name)),
                        &columns,
                    )?;
                    None
                }
                Message::Insert { relation_id, tuple } => {
                    self.change(relation_id, None, Some(&tuple), is_whole)?
                }
                Message::Update { relation_id, old_tuple, new_tuple, .. } => {
                    self.change(relation_id, old_tuple.as_ref(), Some(&new_tuple), is_whole)?
                }
                Message::Delete { relation_id, old_tuple, .. } => {
                    self.change(relation_id, Some(&old_tuple), None, is_whole)?
                }
                Message::Truncate { relation_ids, .. }
                    if relation_ids.iter().any(|id| self.relations.contains_key(id)) =>
                {
                    return Err(self
                        .capture
                        .table()
                        .gap("it has been truncated, which unlike DELETE does not say which rows went"));
                }
                _ => None,
            };
            return Ok(change.map_or(Event::Idle, Event::Change));
        }
    }

    fn position(&self) -> Bookmark {
        Bookmark::new(&self.position)
    }

    fn take_rewrite(&mut self) -> bool {
        std::mem::take(&mut self.is_rewritten)
    }

    fn is_visible(&mut self) -> Result<bool> {
        self.recent.are_visible(&mut self.copier.connection)
    }

    fn mark_end(&mut self) -> Result<()> {
        self.mark = self.end_of_log()?;
        Ok(())
    }

    fn has_reached_mark(&self) -> bool {
        self.position.lsn >= self.mark
    }

    fn tend(&mut self, confirmed: Option<&Bookmark>) -> Result<Progress> {
        let confirmed = confirmed.map(Bookmark::read::<Position>).transpose()?;
        self.stream.report(self.position.lsn, confirmed.map_or(0, |position| position.lsn))?;
        if self.checked_at.elapsed() > CHECK_INTERVAL {
            self.check_catalog()?;
        }
        let slot = Slot::find(&mut self.copier.connection, &self.capture.parameters)?;
        Ok(Progress {
            read: self.position.lsn - self.opened_at,
            unread: self.end_of_log()?.saturating_sub(self.position.lsn),
            held_bytes: slot.and_then(|slot| slot.held_bytes),
        })
    }
}
