//! A cluster's leader, members and records, in ZooKeeper.
//!
//! Under the root, `leader` holds one ephemeral node for each nimbus, and the oldest leads. `members`
//! holds one for each supervisor. The shelves of the [`Directory`] are written only in a transaction
//! that checks the leader's node, since a client learns late that its session has expired.

use std::time::Duration;

use isobar_dataflow::{Error, Result};
use serde::{Deserialize, Serialize};
use tokio::time::{sleep, timeout};
use zookeeper_client as zk;

use crate::wire::RUNTIME;
use crate::{Directory, RecordKind, Security};

const RETRY: Duration = Duration::from_millis(500);
/// A watch can lose an event when its client reconnects, so the leader is also read this often.
const POLL: Duration = Duration::from_secs(1);

#[derive(Clone)]
pub struct ZooKeeper {
    /// `HOST:PORT,…`, perhaps with `tcp+tls://` before each and a root path after the last.
    pub hosts: String,
    /// `USER:PASSWORD`. With it, nobody else can read or write the cluster's nodes.
    pub credentials: Option<String>,
    pub session_timeout: Duration,
    pub security: Security,
}

/// Where a nimbus can be reached.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Contact {
    /// For clients.
    pub url: String,
    /// For supervisors, as `HOST:PORT`.
    pub control: String,
}

fn failed(error: impl Into<zk::Error>) -> Error {
    match error.into() {
        zk::Error::NoAuth | zk::Error::AuthFailed => Error::Final(
            "ZooKeeper refuses access; set ISOBAR_ZOOKEEPER_AUTH as the cluster's other processes do".into(),
        ),
        zk::Error::BadArguments(why) => Error::Final(format!("write --zookeeper as HOST:PORT,… ({why})")),
        zk::Error::RuntimeInconsistent => Error::Unavailable("this nimbus no longer leads".into()),
        error => Error::Unavailable(format!("cannot reach ZooKeeper: {error}")),
    }
}

/// One session, which is never revived once it has expired.
#[derive(Clone)]
struct Session {
    client: zk::Client,
    root: String,
    acls: zk::Acls<'static>,
}

impl ZooKeeper {
    /// Waits until this nimbus leads.
    pub fn lead(&self, contact: &Contact) -> Result<Leadership> {
        let contact = serde_json::to_vec(contact).expect("invariant: a contact is plain data");
        RUNTIME.block_on(self.persist(async |session| {
            let folder = session.path("leader");
            let prefix = zk::LockPrefix::new_curator(&folder, "nimbus-").map_err(failed)?;
            let lock =
                session.client.lock(prefix, &contact, session.acls).await.map_err(failed)?.into_owned();
            Ok(Leadership { lock, session })
        }))
    }

    /// Tells `follow` who leads, again and again. A supervisor gives its name, and is a member meanwhile.
    /// Returns only if ZooKeeper will never answer.
    pub fn follow(&self, member: Option<&str>, follow: impl Fn(Option<Contact>)) -> Error {
        let followed = RUNTIME.block_on(self.persist::<std::convert::Infallible>(async |session| {
            if let Some(name) = member {
                let options = zk::CreateMode::EphemeralSequential.with_acls(session.acls);
                let created =
                    session.client.create(&session.path("members/"), name.as_bytes(), &options).await;
                created.map_err(failed)?;
            }
            loop {
                match session.leader().await {
                    Ok((leader, change)) => {
                        follow(leader);
                        let _ = timeout(POLL, change.changed()).await;
                    }
                    Err(zk::Error::ConnectionLoss | zk::Error::NoNode) => sleep(RETRY).await,
                    Err(error) => return Err(failed(error)),
                }
            }
        }));
        followed.unwrap_err()
    }

    /// Tries `work` in one new session after another.
    async fn persist<T>(&self, work: impl AsyncFn(Session) -> Result<T>) -> Result<T> {
        let mut told = None;
        loop {
            let outcome = async { work(self.connect().await?).await };
            match outcome.await {
                Err(Error::Unavailable(why)) if told.as_ref() == Some(&why) => {}
                Err(Error::Unavailable(why)) => tracing::warn!("{}; trying again.", told.insert(why)),
                outcome => return outcome,
            }
            sleep(RETRY).await;
        }
    }

    async fn connect(&self) -> Result<Session> {
        let path_at = self.hosts.rfind(':').and_then(|port| Some(port + self.hosts[port..].find('/')?));
        let (hosts, root) = path_at.map_or((&*self.hosts, "/isobar"), |at| self.hosts.split_at(at));
        let mut connector =
            zk::Client::connector().with_session_timeout(self.session_timeout).with_fail_eagerly();
        if let Some(credentials) = &self.credentials {
            connector = connector.with_auth("digest", credentials.as_bytes());
        }
        if hosts.contains("tls://") {
            let wrong =
                || Error::Final("TLS to ZooKeeper needs its authority's certificate in --tls-ca".into());
            let authorities = self.security.authorities.as_ref().ok_or_else(wrong)?;
            let mut tls = zk::TlsOptions::new().with_pem_ca(authorities).map_err(|_| wrong())?;
            if let Some(identity) = &self.security.identity {
                tls = tls.with_pem_identity(&identity.chain, &identity.key).map_err(failed)?;
            }
            connector = connector.with_tls(tls);
        }
        let session = Session {
            client: connector.connect(hosts).await.map_err(failed)?,
            root: root.trim_end_matches('/').to_owned(),
            acls: if self.credentials.is_some() { zk::Acls::creator_all() } else { zk::Acls::anyone_all() },
        };
        for folder in RecordKind::ALL.map(RecordKind::name).into_iter().chain(["leader", "members"]) {
            let options = zk::CreateMode::Persistent.with_acls(session.acls);
            session.client.mkdir(&session.path(folder), &options).await.map_err(failed)?;
            if self.credentials.is_some() {
                session.close_folder(folder).await?;
            }
        }
        if self.credentials.is_some() && !session.root.is_empty() {
            session.close_node(&session.root).await?;
        }
        Ok(session)
    }
}

impl Session {
    fn path(&self, name: &str) -> String {
        format!("{}/{name}", self.root)
    }

    /// Closes what was made without credentials to everyone else.
    async fn close_folder(&self, folder: &str) -> Result<()> {
        let folder = self.path(folder);
        self.close_node(&folder).await?;
        for name in self.client.list_children(&folder).await.map_err(failed)? {
            self.close_node(&format!("{folder}/{name}")).await?;
        }
        Ok(())
    }

    async fn close_node(&self, path: &str) -> Result<()> {
        let closed = async {
            let (acl, _) = self.client.get_acl(path).await?;
            if acl.iter().any(|it| it.scheme() == "world") {
                self.client.set_acl(path, &self.acls, None).await?;
            }
            Ok(())
        };
        match closed.await {
            Ok(()) | Err(zk::Error::NoNode) => Ok(()),
            Err(error) => Err(failed(error)),
        }
    }

    async fn leader(&self) -> std::result::Result<(Option<Contact>, zk::OneshotWatcher), zk::Error> {
        let (candidates, change) = self.client.list_and_watch_children(&self.path("leader")).await?;
        let Some(oldest) = candidates.iter().min_by_key(|name| name.rsplit('-').next()) else {
            return Ok((None, change));
        };
        let (contact, _) = self.client.get_data(&self.path(&format!("leader/{oldest}"))).await?;
        Ok((serde_json::from_slice(&contact).ok(), change))
    }

    async fn children(&self, folder: &str) -> Result<Vec<(String, Vec<u8>)>> {
        let mut children = Vec::new();
        for name in self.client.list_children(&self.path(folder)).await.map_err(failed)? {
            match self.client.get_data(&self.path(&format!("{folder}/{name}"))).await {
                Ok((data, _)) => children.push((name, data)),
                Err(zk::Error::NoNode) => {}
                Err(error) => return Err(failed(error)),
            }
        }
        Ok(children)
    }
}

/// One term of office.
pub struct Leadership {
    lock: zk::OwnedLockClient,
    session: Session,
}

impl Leadership {
    /// Waits until the term is over.
    pub fn wait_for_end(&self) {
        RUNTIME.block_on(async {
            loop {
                match self.session.client.check_and_watch_stat(self.lock.lock_path()).await {
                    Ok((Some(_), change)) => drop(timeout(POLL, change.changed()).await),
                    Err(zk::Error::ConnectionLoss) => sleep(RETRY).await,
                    Ok((None, _)) | Err(_) => return,
                }
            }
        });
    }

    fn ask<T>(&self, request: impl Future<Output = Result<T>>) -> Result<T> {
        let answer =
            RUNTIME.block_on(async { timeout(self.session.client.session_timeout(), request).await });
        answer.unwrap_or_else(|_| Err(failed(zk::Error::Timeout)))
    }

    fn path(&self, kind: RecordKind, name: &str) -> String {
        self.session.path(&format!("{}/{name}", kind.name()))
    }
}

impl Directory for Leadership {
    fn put(&self, kind: RecordKind, name: &str, record: &[u8]) -> Result<()> {
        let (path, options) =
            (self.path(kind, name), zk::CreateMode::Persistent.with_acls(self.session.acls));
        self.ask(async {
            match self.lock.set_data(&path, record, None).await {
                Err(zk::Error::NoNode) => self.lock.create(&path, record, &options).await.map(drop),
                written => written.map(drop),
            }
            .map_err(failed)
        })
    }

    fn remove(&self, kind: RecordKind, name: &str) -> Result<()> {
        self.ask(async {
            match self.lock.delete(&self.path(kind, name), None).await {
                Err(zk::Error::NoNode) => Ok(()),
                deleted => deleted.map_err(failed),
            }
        })
    }

    fn read(&self, kind: RecordKind) -> Result<Vec<(String, Vec<u8>)>> {
        self.ask(self.session.children(kind.name()))
    }

    fn resign(&self) {
        let _ =
            self.ask(async { self.session.client.delete(self.lock.lock_path(), None).await.map_err(failed) });
    }

    fn members(&self) -> Result<Vec<String>> {
        let members = self.ask(self.session.children("members"))?;
        Ok(members.into_iter().filter_map(|(_, name)| String::from_utf8(name).ok()).collect())
    }
}
