//! A worker's connections with the other workers of its job: one for each peer and direction.
//!
//! A broken connection is never mended, since frames may have been lost. The job recovers instead.
//!
//! Rows go from task to task in a `channel`. Where that leads to another worker, they cross a connection as a
//! `frame`, and the `router` there finds the channel's other half.

pub(crate) mod channel;
pub(crate) mod frame;
pub(crate) mod router;

use std::collections::BTreeMap;
use std::net::IpAddr;
use std::sync::{Arc, OnceLock};

use isobar_coordination::wire::{self, Connection, Outbox};
use isobar_coordination::{Launch, Security, WorkerKey};
use isobar_dataflow::{Error, Result};
use isobar_operator_state::Redis;
use isobar_protocol::WorkerId;
use parking_lot::RwLock;
use serde::{Deserialize, Serialize};

use crate::exchange::frame::Frame;
use crate::exchange::router::Router;

/// How a machine's workers are reached.
#[derive(Clone, Serialize, Deserialize)]
pub struct Network {
    /// The address on which each worker takes a free port.
    pub listen: IpAddr,
    /// The name or address that other machines use, and that the certificate must hold.
    pub host: String,
    /// How a worker and its peers prove themselves to each other.
    pub security: Security,
}

pub struct Exchange {
    /// For peers, as `HOST:PORT`.
    pub address: String,
    /// The store that state moves through, if the job has one.
    pub store: Option<Redis>,
    /// Set before any frame is sent here.
    pub router: Arc<OnceLock<Arc<Router>>>,
    key: WorkerKey,
    security: Security,
    peers: RwLock<BTreeMap<WorkerId, Outbox<Frame>>>,
}

impl Exchange {
    /// Starts to listen for the other workers of the job.
    pub fn open(launch: &Launch, Network { listen, host, security }: Network) -> Result<Self> {
        let router = Arc::<OnceLock<_>>::default();
        let job = launch.key.job.clone();
        let for_callers = router.clone();
        let bound = wire::listen(
            (listen, 0).into(),
            &security,
            move |wire::Caller { subject, is_compatible }, connection| {
                let Ok(caller) = serde_json::from_str::<WorkerKey>(&subject) else { return };
                if caller.job != job || !is_compatible {
                    return;
                }
                let mut receive = receiver(caller.worker, &for_callers);
                // The connection holds its own outbox, so it lasts until the caller closes it.
                let outbox = Arc::new(OnceLock::<Outbox<()>>::new());
                let held = outbox.clone();
                outbox.get_or_init(|| {
                    connection.start(move |frame| {
                        let _held = &held;
                        receive(frame);
                    })
                });
            },
        )
        .map_err(|error| Error::Failed(error.to_string()))?;
        Ok(Self {
            address: wire::address(&host, bound.port()),
            store: launch.store.as_ref().map(Redis::new).transpose()?,
            router,
            key: launch.key.clone(),
            security,
            peers: RwLock::default(),
        })
    }

    /// Leaves a connection open to exactly these workers.
    pub fn connect(&self, workers: &[(WorkerId, String)]) -> Result<()> {
        self.peers.write().retain(|peer, _| workers.iter().any(|(worker, _)| worker == peer));
        for (peer, address) in workers {
            if *peer != self.key.worker && !self.peers.read().contains_key(peer) {
                let subject = serde_json::to_string(&self.key).expect("invariant: a key is plain data");
                let connection = Connection::connect(address, &self.security, subject)
                    .map_err(|why| Error::Unavailable(format!("worker {peer} is out of reach: {why}")))?;
                let outbox = connection.start(receiver(*peer, &self.router));
                self.peers.write().insert(*peer, outbox);
            }
        }
        Ok(())
    }

    /// A frame for a worker that is no longer a peer is dropped.
    pub fn send(&self, to: WorkerId, frame: &Frame) {
        if let Some(outbox) = self.peers.read().get(&to) {
            outbox.send(frame);
        }
    }
}

/// Hands what comes from `peer` to the router.
fn receiver(
    peer: WorkerId,
    router: &Arc<OnceLock<Arc<Router>>>,
) -> impl FnMut(std::result::Result<Frame, wire::Disconnect>) + Send + use<> {
    let router = router.clone();
    move |frame| match (router.get(), frame) {
        (Some(router), Ok(frame)) => router.receive(frame),
        (Some(router), Err(reason)) => router.on_cut(peer, reason.to_string()),
        (None, _) => {}
    }
}
