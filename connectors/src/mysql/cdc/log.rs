//! From the events of the binary log to a table's changes.

use std::collections::{HashMap, VecDeque};
use std::io::{self, BufRead};
use std::time::Duration;

use isobar_dataflow::{Bookmark, Error, Result};
use isobar_types::time::SECOND;
use mysql::binlog::events::{
    Event as LogEvent, EventData, QueryEvent, TableMapEvent, TransactionPayloadEvent,
};
use mysql::prelude::Queryable;
use mysql::{BinlogRequest, BinlogStream};
use serde::{Deserialize, Serialize};

use super::MySqlCapture;
use super::gtids::{Gtid, Gtids};
use super::images::{Encodings, Images, encoding_of};
use super::layout::Layout;
use super::requirements::{self, Variables};
use super::statement::{Effect, TableName};
use crate::cdc::row::Change;
use crate::cdc::{Capture, Event, Log, PATIENCE, Progress};
use crate::mysql::Connection;
use crate::mysql::connection::{classify, connect};
use crate::mysql::tokens::Token;

/// A server that sends not even a heartbeat for this long is gone.
const MAX_SILENCE: Duration = Duration::from_secs(30);
/// What a server says if it cannot give the log that is asked for.
const NO_SUCH_LOG: u16 = 1236;

/// As it is stored.
#[derive(Clone, Serialize, Deserialize)]
pub struct Position {
    /// The transactions that have been read. One that is only prepared is left out, so that it is read again.
    gtids: Gtids,
    /// The id of the server that they were read from.
    server: String,
    layout: Layout,
}

pub struct MySqlLog {
    capture: MySqlCapture,
    connection: Connection,
    stream: BinlogStream,
    name: TableName,
    encodings: Encodings,
    position: Position,
    has_same_order: bool,
    /// Those of the position, and the prepared ones.
    seen: Gtids,
    count_at_start: u64,
    mark: Gtids,
    /// The number by which events name the table, with the event that gave it and what that says.
    mapped: Option<(u64, Vec<u8>, Images)>,
    transaction: Transaction,
    /// The XA transactions that are neither committed nor rolled back, by their ids.
    prepared: HashMap<String, Transaction>,
    /// What has been decoded and not yet taken, and the transactions that its commit ends.
    ready: VecDeque<Event>,
    ending: Vec<Gtid>,
    is_rewritten: bool,
}

#[derive(Default)]
struct Transaction {
    gtid: Option<Gtid>,
    /// Whether it has begun with a statement of its own. Otherwise it is one statement, such as `ALTER TABLE`.
    is_open: bool,
    has_changes: bool,
    /// For an XA transaction: its id, and its changes, which wait for its commit.
    xa: Option<(String, Vec<Change>)>,
}

impl MySqlLog {
    pub fn open(capture: MySqlCapture, saved: Option<Position>) -> Result<Self> {
        let mut connection = capture.connect()?;
        let variables = Variables::read(&mut connection)?;
        requirements::check(&mut connection, &variables, &capture.parameters)?;
        let server = variables.get("server_uuid").to_owned();
        let has_same_order = saved.as_ref().is_none_or(|saved| saved.server == server);
        let executed = executed(&mut connection)?;
        let position = match saved {
            Some(saved) if executed.includes(&saved.gtids) => Position { server, ..saved },
            Some(saved) => {
                let [read, known] = [saved.gtids, executed].map(String::from);
                return Err(capture.table().gap(&format!(
                    "it has read the transactions {read}, and the server has only '{known}', as another or a reset one would"
                )));
            }
            None => {
                let layout = Layout::of(&connection.definitions);
                if layout != Layout::of(&capture.connect()?.definitions) {
                    return Err(Error::Unavailable(format!("{} is being altered", capture.table().name)));
                }
                Position { gtids: executed, server, layout }
            }
        };
        let collations: Vec<(u16, String)> =
            connection.query("SELECT id, character_set_name FROM information_schema.collations", &[])?;
        Ok(Self {
            stream: request_log(&connection, &position.gtids)?,
            name: TableName {
                database: connection.database.clone(),
                name: connection.name.clone(),
                ignores_case: variables.get("lower_case_table_names") != "0",
            },
            encodings: collations
                .iter()
                .filter_map(|(id, charset)| Some((*id, encoding_of(charset)?)))
                .collect(),
            has_same_order,
            seen: position.gtids.clone(),
            count_at_start: position.gtids.count(),
            mark: Gtids::default(),
            mapped: None,
            transaction: Transaction::default(),
            prepared: HashMap::new(),
            ready: VecDeque::new(),
            ending: Vec::new(),
            is_rewritten: false,
            position,
            connection,
            capture,
        })
    }

    fn unreadable(&self, error: io::Error) -> Error {
        self.capture.table().gap(&error.to_string())
    }

    fn take(&mut self, event: &LogEvent) -> Result<()> {
        match event.read_data().map_err(|error| self.unreadable(error))? {
            Some(EventData::GtidEvent(start)) => {
                self.transaction = Transaction { gtid: Some(Gtid::of(&start)), ..Transaction::default() }
            }
            Some(EventData::QueryEvent(query)) => self.take_statement(&query)?,
            Some(EventData::TableMapEvent(map)) => {
                self.take_map(&map, event.data()).map_err(|error| self.unreadable(error))?
            }
            Some(EventData::RowsEvent(rows)) => {
                if let Some((.., images)) = self.mapped.as_ref().filter(|(id, ..)| *id == rows.table_id()) {
                    let time = i64::from(event.header().timestamp()) * SECOND;
                    let changes = images.changes(&rows, self.capture.table(), &self.connection.columns, time);
                    self.add(changes.map_err(|error| self.unreadable(error))?);
                }
            }
            Some(EventData::XidEvent(_)) => self.commit(),
            // Its first byte says that it is committed in one phase.
            Some(EventData::XaPrepareLogEvent(bytes)) if bytes.first() == Some(&1) => {
                let changes = self.transaction.xa.take().map(|(_, changes)| changes);
                self.add(changes.unwrap_or_default());
                self.commit();
            }
            Some(EventData::XaPrepareLogEvent(_)) => self.prepare(),
            Some(EventData::TransactionPayloadEvent(payload)) => self.take_compressed(&payload, event)?,
            Some(
                EventData::IncidentEvent(_)
                | EventData::AnonymousGtidEvent(_)
                | EventData::ExecuteLoadQueryEvent(_),
            ) => {
                return Err(self
                    .capture
                    .table()
                    .gap("the log tells of an incident, or has changes without rows or without a GTID"));
            }
            _ => {}
        }
        Ok(())
    }

    fn take_compressed(&mut self, payload: &TransactionPayloadEvent, outer: &LogEvent) -> Result<()> {
        let mut footer = outer.fde().footer();
        footer.set_checksum_enabled(false);
        let format = outer.fde().clone().with_footer(footer);
        let mut events = payload.decompressed().map_err(|error| self.unreadable(error))?;
        while !events.fill_buf().map_err(|error| self.unreadable(error))?.is_empty() {
            self.take(&LogEvent::read(&format, &mut events).map_err(|error| self.unreadable(error))?)?;
        }
        Ok(())
    }

    /// Each transaction maps its tables anew, mostly as before.
    fn take_map(&mut self, map: &TableMapEvent, bytes: &[u8]) -> io::Result<()> {
        if self.mapped.as_ref().is_some_and(|(_, known, _)| known == bytes) {
            return Ok(());
        }
        self.mapped.take_if(|(id, ..)| *id == map.table_id());
        if self.name.is(&map.database_name(), &map.table_name()) {
            let images = Images::new(map, &self.position.layout, self.capture.table(), &self.encodings)?;
            self.mapped = Some((map.table_id(), bytes.to_vec(), images));
        }
        Ok(())
    }

    fn take_statement(&mut self, query: &QueryEvent) -> Result<()> {
        let statement = query.query();
        let (verb, id) = statement.rsplit_once(' ').unwrap_or((&statement, ""));
        match verb {
            "BEGIN" => self.transaction.is_open = true,
            "XA START" => {
                self.transaction = Transaction {
                    is_open: true,
                    xa: Some((id.into(), Vec::new())),
                    ..std::mem::take(&mut self.transaction)
                }
            }
            "XA END" => {}
            "XA COMMIT" | "XA ROLLBACK" => self.resolve(id, verb == "XA COMMIT")?,
            _ if verb.starts_with("ROLLBACK") && self.transaction.has_changes => {
                return Err(self
                    .capture
                    .table()
                    .gap("a transaction that also wrote a table without transactions was rolled back"));
            }
            "COMMIT" | "ROLLBACK" => self.commit(),
            _ => {
                match self.name.effect_of(&statement, &query.schema()) {
                    Effect::Hides(why) => return Err(self.capture.table().gap(why)),
                    Effect::Alters(clauses) => self.alter(&clauses)?,
                    Effect::None => {}
                }
                if !self.transaction.is_open {
                    self.commit();
                }
            }
        }
        Ok(())
    }

    /// The table may be further altered by now, and must still suit the job.
    fn alter(&mut self, clauses: &[Vec<Token>]) -> Result<()> {
        self.connection = self.capture.connect()?;
        let variables = Variables::read(&mut self.connection)?;
        requirements::check(&mut self.connection, &variables, &self.capture.parameters)?;
        let touched = self.position.layout.alter(clauses);
        self.is_rewritten |=
            self.capture.table().columns.iter().any(|column| touched.contains(&column.name.to_lowercase()));
        self.mapped = None;
        Ok(())
    }

    fn add(&mut self, changes: Vec<Change>) {
        self.transaction.has_changes = true;
        match &mut self.transaction.xa {
            Some((_, waiting)) => waiting.extend(changes),
            None => self.ready.extend(changes.into_iter().map(Event::Change)),
        }
    }

    fn prepare(&mut self) {
        let transaction = std::mem::take(&mut self.transaction);
        self.seen.extend(transaction.gtid.clone());
        self.prepared.extend(transaction.xa.as_ref().map(|(id, _)| id.clone()).map(|id| (id, transaction)));
        self.ready.push_back(Event::Idle);
    }

    /// Ends a prepared transaction. The statement that does so is a transaction too.
    fn resolve(&mut self, id: &str, commits: bool) -> Result<()> {
        match self.prepared.remove(id) {
            Some(Transaction { gtid, xa, .. }) => {
                self.add(xa.filter(|_| commits).map(|(_, changes)| changes).unwrap_or_default());
                self.ending.extend(gtid);
            }
            None if commits => {
                return Err(self
                    .capture
                    .table()
                    .gap("an XA transaction that was prepared before the job began has been committed"));
            }
            None => {}
        }
        self.commit();
        Ok(())
    }

    /// The position moves only once the changes before it have been taken.
    fn commit(&mut self) {
        self.ending.extend(std::mem::take(&mut self.transaction).gtid);
        self.ready.push_back(Event::Commit);
    }

    fn receive(&mut self) -> Result<LogEvent> {
        let server = &self.connection.settings.server;
        match self.stream.next() {
            Some(Ok(event)) => Ok(event),
            Some(Err(mysql::Error::MySqlError(error))) if error.code == NO_SUCH_LOG => Err(self
                .capture
                .table()
                .gap(&format!("{server} cannot give its log from there: {}", error.message))),
            Some(Err(error)) => Err(classify(server, &error)),
            None => Err(Error::Unavailable(format!("{server} has stopped sending its log"))),
        }
    }
}

/// The transactions that a query would see.
fn executed(connection: &mut Connection) -> Result<Gtids> {
    connection.revive()?;
    let text: String = connection.value("SELECT @@global.gtid_executed")?;
    text.try_into()
        .map_err(|error| Error::Final(format!("the server's gtid_executed cannot be read: {error}")))
}

/// Asks for every transaction but these. A server drops a replica when another comes with its id, so that is random.
fn request_log(Connection { settings, .. }: &Connection, gtids: &Gtids) -> Result<BinlogStream> {
    let mut conn = connect(settings, Some(MAX_SILENCE))?;
    let request = BinlogRequest::new(rand::random_range(1 << 30..u32::MAX))
        .with_use_gtid(true)
        .with_sids(gtids.to_sids());
    let heartbeat =
        format!("SET @master_heartbeat_period = {0}, @source_heartbeat_period = {0}", PATIENCE.as_nanos());
    let stream = conn.query_drop(heartbeat).and_then(|()| conn.get_binlog_stream(request));
    stream.map_err(|error| match classify(&settings.server, &error) {
        Error::Final(why) => Error::Final(format!("{why}; the user needs REPLICATION SLAVE")),
        other => other,
    })
}

impl Log for MySqlLog {
    fn next(&mut self, _: bool) -> Result<Event> {
        while self.ready.is_empty() {
            let event = self.receive()?;
            if event.header().event_type() == Ok(mysql::binlog::EventType::HEARTBEAT_EVENT) {
                return Ok(Event::Idle);
            }
            self.take(&event)?;
        }
        let event = self.ready.pop_front().unwrap_or(Event::Idle);
        if matches!(event, Event::Commit) {
            self.seen.extend(self.ending.iter().cloned());
            self.position.gtids.extend(self.ending.drain(..));
        }
        Ok(event)
    }

    fn position(&self) -> Bookmark {
        Bookmark::new(&self.position)
    }

    /// A replica may have committed them in another order.
    fn has_same_order(&self) -> bool {
        self.has_same_order
    }

    fn take_rewrite(&mut self) -> bool {
        std::mem::take(&mut self.is_rewritten)
    }

    fn is_visible(&mut self) -> Result<bool> {
        Ok(executed(&mut self.connection)?.includes(&self.seen))
    }

    fn mark_end(&mut self) -> Result<()> {
        self.mark = executed(&mut self.connection)?;
        Ok(())
    }

    fn has_reached_mark(&self) -> bool {
        self.seen.includes(&self.mark)
    }

    fn tend(&mut self, _: Option<&Bookmark>) -> Result<Progress> {
        let count = self.seen.count();
        let unread = executed(&mut self.connection)?.count().saturating_sub(count);
        Ok(Progress { read: count - self.count_at_start, unread, held_bytes: None })
    }
}
