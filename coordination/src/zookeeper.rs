//! A cluster's leader, members and records, in ZooKeeper.
//!
//! Under the root, `leader` holds one ephemeral node for each nimbus, and the oldest leads. `members`
//! holds one for each supervisor. The records of the [`Directory`] are written only in a transaction
//! that checks the leader's node, since a client learns late that its session has expired.

use std::time::Duration;

use backon::{ConstantBuilder, Retryable};
use isobar_dataflow::{Error, Result};
use serde::{Deserialize, Serialize};
use tokio::time::{sleep, timeout};
use zookeeper_client as zk;

use crate::wire::RUNTIME;
use crate::{Directory, RecordKind, Security};

const RETRY_PAUSE: Duration = Duration::from_millis(500);
/// A watch can lose an event when its client reconnects, so the leader is also read this often.
const POLL_INTERVAL: Duration = Duration::from_secs(1);

/// How to reach a ZooKeeper ensemble. It holds no connection: each use opens sessions of its own.
#[derive(Clone)]
pub struct ZooKeeper {
    /// `HOST:PORT,…`, perhaps with `tcp+tls://` before each and a root path after the last.
    pub hosts: String,
    /// `USER:PASSWORD`. With it, nobody else can read or write the cluster's nodes.
    pub credentials: Option<String>,
    /// How long a process may be out of touch before it loses its lead or its membership.
    pub session_timeout: Duration,
    /// The certificates for `tcp+tls://` hosts.
    pub security: Security,
}

/// Where a nimbus can be reached.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct NimbusAddress {
    /// For clients.
    pub url: String,
    /// For supervisors, as `HOST:PORT`.
    pub control: String,
    /// Its [version of the wire](crate::wire::VERSION). The first does not say.
    #[serde(default)]
    pub version: u32,
}

/// Tells the errors that another try may cure from those that the user must.
fn classify(error: impl Into<zk::Error>) -> Error {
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
    pub fn lead(&self, contact: &NimbusAddress) -> Result<Leadership> {
        let contact = serde_json::to_vec(contact).expect("invariant: a contact is plain data");
        RUNTIME.block_on(self.with_retries(async |session| {
            let folder = session.path("leader");
            let prefix = zk::LockPrefix::new_curator(&folder, "nimbus-").map_err(classify)?;
            let lock =
                session.client.lock(prefix, &contact, session.acls).await.map_err(classify)?.into_owned();
            Ok(Leadership { lock: Some(lock), session })
        }))
    }

    /// Tells `follow` who leads, again and again. A supervisor gives its name, and is a member meanwhile.
    /// Returns only if ZooKeeper will never answer.
    pub fn follow(&self, member: Option<&str>, follow: impl Fn(Option<NimbusAddress>)) -> Error {
        let followed = RUNTIME.block_on(self.with_retries::<std::convert::Infallible>(async |session| {
            if let Some(name) = member {
                let options = zk::CreateMode::EphemeralSequential.with_acls(session.acls);
                let created =
                    session.client.create(&session.path("members/"), name.as_bytes(), &options).await;
                created.map_err(classify)?;
            }
            loop {
                match session.candidate(0).await {
                    Ok((leader, change)) => {
                        follow(leader);
                        let _ = timeout(POLL_INTERVAL, change.changed()).await;
                    }
                    Err(zk::Error::ConnectionLoss | zk::Error::NoNode) => sleep(RETRY_PAUSE).await,
                    Err(error) => return Err(classify(error)),
                }
            }
        }));
        followed.unwrap_err()
    }

    /// Tries `work` in one new session after another, for as long as ZooKeeper is unavailable.
    async fn with_retries<T>(&self, work: impl AsyncFn(Session) -> Result<T>) -> Result<T> {
        let mut last_warning = None;
        let attempt = || async { work(self.connect().await?).await };
        attempt
            .retry(ConstantBuilder::new().with_delay(RETRY_PAUSE).without_max_times())
            .when(|error| matches!(error, Error::Unavailable(_)))
            .notify(|error, _| {
                if let Error::Unavailable(why) = error
                    && last_warning.as_ref() != Some(why)
                {
                    tracing::warn!("{why}; trying again.");
                    last_warning = Some(why.clone());
                }
            })
            .await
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
            connector = connector.with_tls(self.tls_options()?);
        }
        let session = Session {
            client: connector.connect(hosts).await.map_err(classify)?,
            root: root.trim_end_matches('/').to_owned(),
            acls: if self.credentials.is_some() { zk::Acls::creator_all() } else { zk::Acls::anyone_all() },
        };
        for folder in RecordKind::ALL.map(RecordKind::name).into_iter().chain(["leader", "members"]) {
            let options = zk::CreateMode::Persistent.with_acls(session.acls);
            session.client.mkdir(&session.path(folder), &options).await.map_err(classify)?;
            if self.credentials.is_some() {
                session.restrict_folder(folder).await?;
            }
        }
        if self.credentials.is_some() && !session.root.is_empty() {
            session.restrict_node(&session.root).await?;
        }
        Ok(session)
    }

    fn tls_options(&self) -> Result<zk::TlsOptions> {
        let no_authority =
            || Error::Final("TLS to ZooKeeper needs its authority's certificate in --tls-ca".into());
        let authorities = self.security.authorities.as_ref().ok_or_else(no_authority)?;
        let options = zk::TlsOptions::new().with_pem_ca(authorities).map_err(|_| no_authority())?;
        match &self.security.identity {
            Some(identity) => options.with_pem_identity(&identity.chain, &identity.key).map_err(classify),
            None => Ok(options),
        }
    }
}

impl Session {
    fn path(&self, name: &str) -> String {
        format!("{}/{name}", self.root)
    }

    /// Closes what was made without credentials to everyone else.
    async fn restrict_folder(&self, folder: &str) -> Result<()> {
        let folder = self.path(folder);
        self.restrict_node(&folder).await?;
        for name in self.client.list_children(&folder).await.map_err(classify)? {
            self.restrict_node(&format!("{folder}/{name}")).await?;
        }
        Ok(())
    }

    async fn restrict_node(&self, path: &str) -> Result<()> {
        let closed = async {
            let (acl, _) = self.client.get_acl(path).await?;
            if acl.iter().any(|entry| entry.scheme() == "world") {
                self.client.set_acl(path, &self.acls, None).await?;
            }
            Ok(())
        };
        match closed.await {
            Ok(()) | Err(zk::Error::NoNode) => Ok(()),
            Err(error) => Err(classify(error)),
        }
    }

    /// The nimbus at this place in the queue, where the leader is first.
    async fn candidate(
        &self,
        place: usize,
    ) -> std::result::Result<(Option<NimbusAddress>, zk::OneshotWatcher), zk::Error> {
        let (mut candidates, change) = self.client.list_and_watch_children(&self.path("leader")).await?;
        candidates.sort_by(|a, b| a.rsplit('-').next().cmp(&b.rsplit('-').next()));
        let Some(name) = candidates.get(place) else { return Ok((None, change)) };
        let (contact, _) = self.client.get_data(&self.path(&format!("leader/{name}"))).await?;
        Ok((serde_json::from_slice(&contact).ok(), change))
    }

    async fn children(&self, folder: &str) -> Result<Vec<(String, Vec<u8>)>> {
        let mut children = Vec::new();
        for name in self.client.list_children(&self.path(folder)).await.map_err(classify)? {
            match self.client.get_data(&self.path(&format!("{folder}/{name}"))).await {
                Ok((data, _)) => children.push((name, data)),
                Err(zk::Error::NoNode) => {}
                Err(error) => return Err(classify(error)),
            }
        }
        Ok(children)
    }
}

/// One term as leader. Its records can be written for as long as it holds the lock.
pub struct Leadership {
    /// It is taken only to be dropped.
    lock: Option<zk::OwnedLockClient>,

    session: Session,
}

impl Leadership {
    /// Waits until the term is over.
    pub fn wait_for_end(&self) {
        RUNTIME.block_on(async {
            loop {
                match self.session.client.check_and_watch_stat(self.lock().lock_path()).await {
                    Ok((Some(_), change)) => drop(timeout(POLL_INTERVAL, change.changed()).await),
                    Err(zk::Error::ConnectionLoss) => sleep(RETRY_PAUSE).await,
                    Ok((None, _)) | Err(_) => return,
                }
            }
        });
    }

    fn lock(&self) -> &zk::OwnedLockClient {
        self.lock.as_ref().expect("invariant: the lock is there until the end")
    }

    fn within_timeout<T>(&self, request: impl Future<Output = Result<T>>) -> Result<T> {
        let answer =
            RUNTIME.block_on(async { timeout(self.session.client.session_timeout(), request).await });
        answer.unwrap_or_else(|_| Err(classify(zk::Error::Timeout)))
    }

    fn path(&self, kind: RecordKind, name: &str) -> String {
        self.session.path(&format!("{}/{name}", kind.name()))
    }
}

/// The lock deletes its node in a task, so it needs the runtime.
impl Drop for Leadership {
    fn drop(&mut self) {
        let _runtime = RUNTIME.enter();
        self.lock = None;
    }
}

impl Directory for Leadership {
    fn put(&self, kind: RecordKind, name: &str, record: &[u8]) -> Result<()> {
        let path = self.path(kind, name);
        let options = zk::CreateMode::Persistent.with_acls(self.session.acls);
        self.within_timeout(async {
            match self.lock().set_data(&path, record, None).await {
                Err(zk::Error::NoNode) => self.lock().create(&path, record, &options).await.map(drop),
                written => written.map(drop),
            }
            .map_err(classify)
        })
    }

    fn remove(&self, kind: RecordKind, name: &str) -> Result<()> {
        self.within_timeout(async {
            match self.lock().delete(&self.path(kind, name), None).await {
                Err(zk::Error::NoNode) => Ok(()),
                deleted => deleted.map_err(classify),
            }
        })
    }

    fn read(&self, kind: RecordKind) -> Result<Vec<(String, Vec<u8>)>> {
        self.within_timeout(self.session.children(kind.name()))
    }

    fn resign(&self) {
        let _ = self.within_timeout(async {
            self.session.client.delete(self.lock().lock_path(), None).await.map_err(classify)
        });
    }

    fn successor(&self) -> Option<NimbusAddress> {
        self.within_timeout(async { self.session.candidate(1).await.map_err(classify) }).ok()?.0
    }

    fn members(&self) -> Result<Vec<String>> {
        let members = self.within_timeout(self.session.children("members"))?;
        Ok(members.into_iter().filter_map(|(_, name)| String::from_utf8(name).ok()).collect())
    }
}
