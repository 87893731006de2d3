//! How a TCP connection opens: the caller sends its version and token, and the listener accepts or refuses it.
//!
//! Both messages are JSON, so that any version can read them.

use std::io;
use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use futures_util::{SinkExt, StreamExt};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use tokio::net::{TcpListener, TcpStream};
use tokio::time::timeout;
use tokio_rustls::rustls::pki_types::ServerName;
use tokio_rustls::{TlsAcceptor, TlsConnector};

use super::{Connection, RUNTIME, SILENCE_TIMEOUT};
use crate::{Security, SecurityError};

/// Processes work together only if they have the same.
pub const VERSION: u32 = 2;
/// A listener that cannot accept is most likely out of file descriptors, which trying again at once would not cure.
const ACCEPT_PAUSE: Duration = Duration::from_secs(1);

/// Why a process could not listen, or could not reach another.
#[derive(Debug, thiserror::Error)]
pub enum NetworkError {
    /// Its own token or certificates will not do.
    #[error(transparent)]
    Security(#[from] SecurityError),
    /// This address could not be bound.
    #[error("cannot listen on {0}: {1}")]
    Listen(SocketAddr, io::Error),
    /// The process at this address did not answer, or refused the caller.
    #[error("cannot connect to {0}: {1}")]
    Connect(String, io::Error),
}

#[derive(Serialize, Deserialize)]
struct Greeting {
    version: u32,
    token: Option<String>,
    subject: String,
}

/// Who has called, and shown the token.
pub struct Caller {
    /// What it says of itself.
    pub subject: String,
    /// Whether it has this process's [`VERSION`].
    pub is_compatible: bool,
}

/// The listener's reason for turning a caller away.
#[derive(Debug, Serialize, Deserialize, thiserror::Error)]
#[serde(transparent)]
#[error("{0}")]
struct Rejection(String);

impl Connection {
    /// Calls the process at `address`, which is `HOST:PORT`. `subject` tells the other side who calls.
    pub fn connect(address: &str, security: &Security, subject: String) -> Result<Self, NetworkError> {
        let tls = security.tls_client()?.map(TlsConnector::from);
        let greeting = Greeting { version: VERSION, token: security.token.clone(), subject };
        RUNTIME
            .block_on(async { timeout(SILENCE_TIMEOUT, greet(address, tls, &greeting)).await? })
            .map_err(|error| NetworkError::Connect(address.to_owned(), error))
    }

    async fn send_json(&mut self, message: &impl Serialize) -> io::Result<()> {
        self.0.send(Bytes::from(serde_json::to_vec(message)?)).await
    }

    async fn receive_json<T: DeserializeOwned>(&mut self) -> io::Result<T> {
        let Some(Ok(frame)) = self.0.next().await else {
            return Err(io::Error::other(
                "it did not answer as isobar does; do both sides use TLS, or neither?",
            ));
        };
        Ok(serde_json::from_slice(&frame)?)
    }
}

/// The caller's side.
async fn greet(address: &str, tls: Option<TlsConnector>, greeting: &Greeting) -> io::Result<Connection> {
    let socket = TcpStream::connect(address).await?;
    socket.set_nodelay(true)?;
    let host = address.rsplit_once(':').map_or(address, |(host, _)| host).trim_matches(['[', ']']);
    let host = ServerName::try_from(host.to_owned()).map_err(io::Error::other)?;
    let mut connection = Connection::new(match tls {
        Some(tls) => Box::new(tls.connect(host, socket).await?),
        None => Box::new(socket),
    });
    connection.send_json(greeting).await?;
    connection.receive_json::<Result<(), Rejection>>().await?.map_err(io::Error::other)?;
    Ok(connection)
}

/// Gives `accept` each caller that shows the token. Returns the address that was bound.
pub fn listen(
    address: SocketAddr,
    security: &Security,
    accept: impl Fn(Caller, Connection) + Send + Sync + 'static,
) -> Result<SocketAddr, NetworkError> {
    security.may_listen_on(address.ip())?;
    let cannot_listen = |error| NetworkError::Listen(address, error);
    let listener = RUNTIME.block_on(TcpListener::bind(address)).map_err(cannot_listen)?;
    let bound = listener.local_addr().map_err(cannot_listen)?;
    let tls = security.tls_server()?.map(TlsAcceptor::from);
    let acceptor = Arc::new(Acceptor { security: security.clone(), tls, accept });
    RUNTIME.spawn(async move {
        loop {
            match listener.accept().await {
                Ok((socket, _)) => drop(tokio::spawn(acceptor.clone().serve(socket))),
                Err(_) => tokio::time::sleep(ACCEPT_PAUSE).await,
            }
        }
    });
    Ok(bound)
}

/// The listener's side.
struct Acceptor<F> {
    security: Security,
    tls: Option<TlsAcceptor>,
    accept: F,
}

impl<F: Fn(Caller, Connection)> Acceptor<F> {
    async fn serve(self: Arc<Self>, socket: TcpStream) {
        if let Ok(Ok((caller, connection))) = timeout(SILENCE_TIMEOUT, self.admit(socket)).await {
            (self.accept)(caller, connection);
        }
    }

    async fn admit(&self, socket: TcpStream) -> io::Result<(Caller, Connection)> {
        socket.set_nodelay(true)?;
        let mut connection = Connection::new(match &self.tls {
            Some(tls) => Box::new(tls.accept(socket).await?),
            None => Box::new(socket),
        });
        let Greeting { version, token, subject } = connection.receive_json().await?;
        let verdict = match self.security.admits(token.as_deref()) {
            true => Ok(()),
            false => Err(Rejection("the token is missing or wrong; give every process the same one".into())),
        };
        connection.send_json(&verdict).await?;
        verdict.map_err(io::Error::other)?;
        Ok((Caller { subject, is_compatible: version == VERSION }, connection))
    }
}
