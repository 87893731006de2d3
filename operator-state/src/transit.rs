//! The in-memory store that chunks pass through on their way from one worker to another.

use std::collections::HashMap;
use std::time::Duration;

use parking_lot::Mutex;
use redis::{Client, Connection, ConnectionAddr, IntoConnectionInfo, RedisResult, TlsCertificates};
use serde::{Deserialize, Serialize};

use crate::{Result, StateError};

/// A chunk that a dying worker leaves behind after the last sweep goes by itself after this long.
const LIFETIME: Duration = Duration::from_secs(600);
const TIMEOUT: Duration = Duration::from_secs(5);
/// How many keys a sweep asks the store to look at in one request.
const KEYS_PER_SCAN: i32 = 1000;

/// A store of chunks by key, each of which is written once and read once.
pub trait Transit: Send + Sync {
    /// Leaves a chunk for another worker to take.
    fn put(&self, key: &str, chunk: Vec<u8>) -> Result<()>;
    /// Removes the chunk as it reads it.
    fn take(&self, key: &str) -> Result<Vec<u8>>;
    /// Removes every chunk whose key starts with `prefix`.
    fn sweep(&self, prefix: &str) -> Result<()>;
}

fn lost() -> StateError {
    StateError::Unavailable("the state store lost state that was on its way to another worker".into())
}

/// A store in this process's own memory, for workers that share none.
#[derive(Default)]
pub struct InProcess(Mutex<HashMap<String, Vec<u8>>>);

impl InProcess {
    /// Whether every chunk has been taken or swept.
    pub fn is_empty(&self) -> bool {
        self.0.lock().is_empty()
    }
}

impl Transit for InProcess {
    fn put(&self, key: &str, chunk: Vec<u8>) -> Result<()> {
        self.0.lock().insert(key.to_owned(), chunk);
        Ok(())
    }

    fn take(&self, key: &str) -> Result<Vec<u8>> {
        self.0.lock().remove(key).ok_or_else(lost)
    }

    fn sweep(&self, prefix: &str) -> Result<()> {
        self.0.lock().retain(|key, _| !key.starts_with(prefix));
        Ok(())
    }
}

/// How to reach Valkey or Redis. It holds secrets, so it has no `Debug`.
#[derive(Clone, Serialize, Deserialize)]
pub struct RedisAddress {
    /// `redis://…`, or `rediss://…` for TLS.
    pub url: String,
    /// Takes the place of any in the URL.
    pub password: Option<String>,
    /// The authorities to trust in place of the system's, as PEM.
    pub authorities: Option<String>,
}

/// A store in Valkey or Redis, which a job's workers share.
pub struct Redis {
    client: Client,
    /// The host and port alone, for messages.
    name: String,
    connection: Mutex<Option<Connection>>,
}

impl Redis {
    /// Connects when it is first used.
    pub fn new(address: &RedisAddress) -> Result<Self> {
        let wrong =
            |error| StateError::Unsupported(format!("write the state store as redis://HOST:PORT ({error})"));
        let mut info = address
            .url
            .replacen("valkey", "redis", usize::from(address.url.starts_with("valkey")))
            .into_connection_info()
            .map_err(wrong)?;
        if let Some(password) = &address.password {
            let settings = info.redis_settings().clone().set_password(password);
            info = info.set_redis_settings(settings);
        }
        let name = info.addr().to_string();
        let client = match (info.addr(), &address.authorities) {
            (ConnectionAddr::TcpTls { .. }, Some(pem)) => {
                let trusted = TlsCertificates { client_tls: None, root_cert: Some(pem.clone().into_bytes()) };
                Client::build_with_tls(info, trusted)
            }
            _ => Client::open(info),
        };
        Ok(Self { client: client.map_err(wrong)?, name, connection: Mutex::default() })
    }

    /// Fails unless the store answers.
    pub fn check(&self) -> Result<()> {
        self.request(|connection| redis::cmd("PING").exec(connection))
    }

    /// Uses the last connection, or a new one if that has been closed since.
    fn request<T>(&self, request: impl Fn(&mut Connection) -> RedisResult<T>) -> Result<T> {
        let mut kept = self.connection.lock();
        if let Some(Ok(answer)) = kept.as_mut().map(&request) {
            return Ok(answer);
        }
        let mut ask = |client: &Client| {
            let connection = client.get_connection_with_timeout(TIMEOUT)?;
            connection.set_read_timeout(Some(TIMEOUT))?;
            connection.set_write_timeout(Some(TIMEOUT))?;
            request(kept.insert(connection))
        };
        // A node of a cluster names the one that has the key.
        let answer = ask(&self.client).or_else(|error| match error.redirect_node() {
            Some((node, _slot)) => ask(&self.client_of(node)?),
            None => Err(error),
        });
        answer.map_err(|error| {
            *kept = None;
            StateError::Unavailable(format!("the state store at {} failed: {error}", self.name))
        })
    }

    /// For another node of the same cluster, given as `HOST:PORT`. An empty host is that of the first node.
    fn client_of(&self, node: &str) -> RedisResult<Client> {
        let info = self.client.get_connection_info().clone();
        let mut address = info.addr().clone();
        if let ConnectionAddr::Tcp(host, port) | ConnectionAddr::TcpTls { host, port, .. } = &mut address
            && let Some((new_host, new_port)) = node.rsplit_once(':')
        {
            *port = new_port.parse().unwrap_or(*port);
            if !new_host.is_empty() {
                new_host.clone_into(host);
            }
        }
        Client::open(info.set_addr(address))
    }
}

impl Transit for Redis {
    fn put(&self, key: &str, chunk: Vec<u8>) -> Result<()> {
        self.request(|connection| {
            redis::cmd("SET").arg(key).arg(&chunk[..]).arg("EX").arg(LIFETIME.as_secs()).exec(connection)
        })
    }

    fn take(&self, key: &str) -> Result<Vec<u8>> {
        self.request(|connection| redis::cmd("GETDEL").arg(key).query::<Option<Vec<u8>>>(connection))?
            .ok_or_else(lost)
    }

    fn sweep(&self, prefix: &str) -> Result<()> {
        self.request(|connection| {
            // A scan names no key, so this finds the node first.
            redis::cmd("EXISTS").arg(prefix).exec(connection)?;
            let mut scan = redis::cmd("SCAN");
            scan.cursor_arg(0).arg("MATCH").arg(format!("{prefix}*")).arg("COUNT").arg(KEYS_PER_SCAN);
            let keys = scan.iter(connection)?.collect::<RedisResult<Vec<String>>>()?;
            if keys.is_empty() { Ok(()) } else { redis::cmd("UNLINK").arg(keys).exec(connection) }
        })
    }
}
