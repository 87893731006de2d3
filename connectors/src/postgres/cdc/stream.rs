//! The connection on which a server streams a slot's changes.

use std::time::Duration;

use bytes::Bytes;
use futures_util::FutureExt;
use isobar_dataflow::{Error, Result};
use pg_walstream::{
    CancellationToken, LogicalReplicationMessage, LogicalReplicationParser, PgReplicationConnection,
    ReplicationError, parse_keepalive_message,
};
use tokio::runtime::{Builder, Runtime};

use super::{PostgresCapture, quote, values};
use crate::cdc::{Capture, PATIENCE};
use crate::postgres::ConnectionSettings;

/// A letter, two places in the log, and a time come before each message of the plugin.
const HEADER_BYTES: usize = 25;
/// The server sends each change by itself, and waking for one costs more than reading it. So they gather for this long.
const GATHERING: Duration = Duration::from_millis(2);

pub struct Stream {
    connection: PgReplicationConnection,
    parser: LogicalReplicationParser,
    /// The library asks for one. It is never cancelled.
    token: CancellationToken,
    /// It must outlive the connection.
    runtime: Runtime,
}

#[expect(clippy::large_enum_variant, reason = "nearly all are messages, and each is taken apart at once")]
pub enum Received {
    Message(LogicalReplicationMessage),
    /// The server has sent every transaction that ends by this place in the log.
    Reached(u64),
}

impl Stream {
    pub fn connect(capture: &PostgresCapture) -> Result<Self> {
        let settings = ConnectionSettings::of(&capture.table().address, capture.sandbox.as_ref());
        let keywords = settings.map_err(|error| Error::Final(error.to_string()))?.for_replication();
        let runtime =
            Builder::new_multi_thread().worker_threads(1).thread_name("replication").enable_all().build();
        let runtime = runtime.map_err(|error| Error::Unavailable(error.to_string()))?;
        // Inside a runtime the library reads only when it is asked to, so a slow job cannot hold up what it sends.
        let connected = {
            let _inside = runtime.enter();
            PgReplicationConnection::connect(&keywords)
        };
        let mut connection = connected.map_err(classify)?;
        for setting in values::SETTINGS.split(';') {
            connection.exec(setting).map_err(classify)?;
        }
        let parser = LogicalReplicationParser::with_protocol_version(1);
        Ok(Self { connection, parser, token: CancellationToken::new(), runtime })
    }

    /// The number that a server shares only with its standbys.
    pub fn system(&mut self) -> Result<String> {
        Ok(self.connection.identify_system().map_err(classify)?.get_value(0, 0).unwrap_or_default())
    }

    pub fn start(&mut self, slot: &str, publication: &str, from: u64) -> Result<()> {
        let options = [("proto_version", "1"), ("publication_names", &quote(publication))];
        self.connection.start_replication(slot, from, &options).map_err(classify)
    }

    /// `None` if nothing comes for a while.
    pub fn next(&mut self) -> Result<Option<Received>> {
        let Some(frame) = self.next_frame().transpose().map_err(classify)? else { return Ok(None) };
        let received = match frame.first() {
            Some(b'w') if frame.len() > HEADER_BYTES => self
                .parser
                .parse_wal_message_bytes(frame.slice(HEADER_BYTES..))
                .map(|parsed| Received::Message(parsed.message)),
            _ => parse_keepalive_message(&frame).map(|alive| Received::Reached(alive.wal_end)),
        };
        received.map(Some).map_err(|error| Error::Final(format!("PostgreSQL's log cannot be read: {error}")))
    }

    fn next_frame(&mut self) -> Option<pg_walstream::Result<Bytes>> {
        let Self { connection, token, runtime, .. } = self;
        connection.get_copy_data_async(token).now_or_never().or_else(|| {
            let frame = runtime.block_on(async {
                tokio::time::timeout(PATIENCE, connection.get_copy_data_async(token)).await.ok()
            })?;
            // While the runtime's only worker sleeps, nothing watches the socket.
            runtime.spawn(async { std::thread::sleep(GATHERING) });
            Some(frame)
        })
    }

    /// Shows that the job is alive, and asks where the log has come to. The server may drop it up to `confirmed`.
    pub fn report(&mut self, received: u64, confirmed: u64) -> Result<()> {
        self.runtime
            .block_on(self.connection.send_standby_status_update(received, confirmed, confirmed, true))
            .map_err(classify)
    }
}

fn classify(error: ReplicationError) -> Error {
    match error {
        ReplicationError::Authentication(why) | ReplicationError::PermanentConnection(why) => Error::Final(
            format!("PostgreSQL refuses to stream its log: {why}; the user needs the REPLICATION attribute"),
        ),
        ReplicationError::ReplicationSlot(why) | ReplicationError::Config(why) => {
            Error::Final(format!("PostgreSQL refuses to stream its log: {why}"))
        }
        other => Error::Unavailable(format!("PostgreSQL does not stream its log: {other}")),
    }
}
