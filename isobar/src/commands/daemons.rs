//! The commands that run until they are told to end: `serve`, `nimbus` and `supervisor`.

use std::net::{IpAddr, Ipv4Addr, SocketAddr};
use std::path::{Path, PathBuf};
use std::sync::mpsc;
use std::time::Duration;

use clap::Args;
use clap::builder::RangedU64ValueParser;
use isobar_coordination::{FolderDirectory, NimbusAddress, Security, SupervisorResources, ZooKeeper, wire};
use isobar_dataflow::Error;
use isobar_operator_state::{Redis, RedisAddress, StateError, Storage};
use isobar_security::Sandbox;
use isobar_server::{self as server, Config, HttpListener, StatefulSet, api};
use isobar_supervisor::Network;
use isobar_types::display::span;
use isobar_types::units::parse_duration;

use crate::access::{Access, DEFAULT_ADDRESS, announce, listen_address, secret};
use crate::failure::Failure;
use crate::planning::server_planner::ServerPlanner;
use crate::{machine, signals};

const MAX_SLOTS: u64 = 4096;

/// What `serve` and `nimbus` share.
#[derive(Args)]
struct ServerOptions {
    /// Serve the dashboard, the REST API and /metrics here
    #[arg(long, value_name = "ADDR", default_value = DEFAULT_ADDRESS, value_parser = listen_address)]
    listen: SocketAddr,
    /// Let jobs read and write in this folder; can be repeated
    #[arg(long, value_name = "DIR", default_value = ".")]
    allow_path: Vec<PathBuf>,
    /// Let jobs start this program, written as their commands write it; can be repeated
    #[arg(long, value_name = "PROGRAM")]
    allow_program: Vec<String>,
    #[command(flatten)]
    access: Access,
}

/// What `nimbus` and `supervisor` share.
#[derive(Args)]
struct ClusterOptions {
    /// ZooKeeper's servers, as HOST:PORT,… and perhaps a root path
    #[arg(long, value_name = "HOSTS")]
    zookeeper: String,
    /// How long ZooKeeper waits for a silent process
    #[arg(long, value_name = "DURATION", default_value = "6s", value_parser = parse_duration)]
    session_timeout: Duration,
    /// The name or address by which other machines reach this one [default: that of --listen, or the host name]
    #[arg(long, value_name = "HOST")]
    advertise: Option<String>,
}

#[derive(Args)]
pub struct Serve {
    /// Keep jobs, checkpoints and savepoints in this folder
    #[arg(long, value_name = "DIR", default_value = "isobar-state")]
    state_dir: PathBuf,
    /// The most worker processes to run
    #[arg(long, value_name = "N", default_value_t = 64, value_parser = slots())]
    slots: usize,
    #[command(flatten)]
    server: ServerOptions,
}

#[derive(Args)]
pub struct Nimbus {
    #[command(flatten)]
    cluster: ClusterOptions,
    /// Keep checkpoints and savepoints in this s3:// URL, or in a folder that every machine shares
    #[arg(long, value_name = "URL")]
    checkpoints: String,
    /// Move state between workers through this Valkey or Redis, as redis://HOST:PORT or rediss://HOST:PORT
    #[arg(long, value_name = "URL")]
    state_store: Option<String>,
    /// The port for supervisors [default: any free one]
    #[arg(long, value_name = "PORT", default_value_t = 0, hide_default_value = true)]
    control_port: u16,
    /// Set the replicas of this StatefulSet of supervisors, with the pod's own credentials or KUBECONFIG
    #[arg(long, value_name = "NAMESPACE/STATEFULSET", requires = "max_supervisors")]
    scale_supervisors: Option<String>,
    /// The fewest replicas to leave it
    #[arg(long, value_name = "N", default_value_t = 1, requires = "scale_supervisors")]
    min_supervisors: u16,
    /// The most replicas to give it
    #[arg(long, value_name = "N", requires = "scale_supervisors", value_parser = clap::value_parser!(u16).range(1..))]
    max_supervisors: Option<u16>,

    #[command(flatten)]
    server: ServerOptions,
}

#[derive(Args)]
pub struct Supervisor {
    #[command(flatten)]
    cluster: ClusterOptions,
    /// The most worker processes to run
    #[arg(long, value_name = "N", default_value_t = 4, value_parser = slots())]
    slots: usize,
    /// What pins and `isobar drain` call it [default: the host name and the process id]
    #[arg(long)]
    name: Option<String>,
    /// The address on which its workers listen for each other, each on a free port
    #[arg(long, value_name = "IP", default_value_t = Ipv4Addr::LOCALHOST.into())]
    listen: IpAddr,
    /// Serve /metrics, /healthz and /readyz here
    #[arg(long, value_name = "ADDR", value_parser = listen_address)]
    metrics: Option<SocketAddr>,
    /// How long it may take to move its work away, once it is told to stop
    #[arg(long, value_name = "DURATION", default_value = "25s", value_parser = parse_duration)]
    grace_period: Duration,

    #[command(flatten)]
    access: Access,
}

impl Serve {
    pub fn execute(self) -> Result<(), Failure> {
        let listener = self.server.access.bind(self.server.listen)?;
        let storage = Storage::open(&self.state_dir.to_string_lossy()).map_err(Failure::refused)?;
        let folder =
            storage.local_path().ok_or_else(|| Failure::refused("`serve` needs a folder for --state-dir"))?;
        let directory = FolderDirectory::open(&folder).map_err(Failure::refused)?;
        let nimbus = server::Nimbus::new(self.server.config(storage, None, directory.own_paths())?);

        // Workers talk over loopback, with a token that nobody else has.
        let security =
            Security { token: Some(format!("{:032x}", rand::random::<u128>())), ..Security::default() };
        let network =
            Network { listen: Ipv4Addr::LOCALHOST.into(), host: Ipv4Addr::LOCALHOST.to_string(), security };
        let supervisor = isobar_supervisor::Supervisor::start(offer("local".into(), self.slots), network);
        nimbus.lead_alone(directory, |tell| supervisor.attach(tell))?;
        announce(&listener);
        api::serve(nimbus.clone(), listener);
        until_signal(None::<fn() -> Error>)?;
        exit_at_next_signal()?;
        nimbus.suspend();
        Ok(())
    }
}

impl Nimbus {
    pub fn execute(self) -> Result<(), Failure> {
        let stateful_set = self.stateful_set()?;
        let security = self.server.access.security()?;

        let listener = HttpListener::bind(self.server.listen, &security).map_err(Failure::refused)?;
        let password = secret("ISOBAR_STATE_STORE_PASSWORD");
        let authorities = security.authorities.clone();
        let store = self.state_store.map(|url| RedisAddress { url, password, authorities });
        if let Some(address) = &store {
            check_state_store(address)?;
        }
        let storage = Storage::open(&self.checkpoints).map_err(Failure::refused)?;
        check_exclusive_writes(&storage)?;
        let credentials = stateful_set.iter().flat_map(StatefulSet::secret_files);
        let private = credentials.filter_map(|file| file.canonicalize().ok()).collect();
        let nimbus =
            server::Nimbus::new(Config { stateful_set, ..self.server.config(storage, store, private)? });

        let control =
            nimbus.listen_for_supervisors((listener.address.ip(), self.control_port).into(), &security);
        let host = self.cluster.host(listener.address.ip());
        let contact = NimbusAddress {
            url: format!("{}://{}", listener.scheme(), wire::address(&host, listener.address.port())),
            control: wire::address(&host, control.map_err(Failure::refused)?.port()),
            version: wire::VERSION,
        };
        tracing::info!("Listening on {}", contact.url);
        api::serve(nimbus.clone(), listener);
        let zookeeper = self.cluster.zookeeper(security);
        let candidate = nimbus.clone();
        until_signal(Some(move || candidate.run_for_leader(&zookeeper, &contact)))?;
        exit_at_next_signal()?;
        nimbus.hand_over();
        Ok(())
    }

    fn stateful_set(&self) -> Result<Option<StatefulSet>, Failure> {
        let Some((path, most)) = self.scale_supervisors.as_ref().zip(self.max_supervisors) else {
            return Ok(None);
        };
        if self.min_supervisors > most {
            return Err(Failure::refused("--min-supervisors is more than --max-supervisors"));
        }
        StatefulSet::new(path, self.min_supervisors.into()..=most.into()).map(Some).map_err(Failure::refused)
    }
}

impl Supervisor {
    pub fn execute(self) -> Result<(), Failure> {
        let security = self.access.security()?;
        security.may_listen_on(self.listen).map_err(Failure::refused)?;
        let name =
            self.name.unwrap_or_else(|| format!("{:.50}-{}", machine::host_name(), std::process::id()));
        server::check_name(&name).map_err(Failure::refused)?;
        let listener = self
            .metrics
            .map(|address| HttpListener::bind(address, &security))
            .transpose()
            .map_err(Failure::refused)?;
        tracing::info!("This is the supervisor {name}, with {} slots.", self.slots);
        let network =
            Network { listen: self.listen, host: self.cluster.host(self.listen), security: security.clone() };
        let supervisor = isobar_supervisor::Supervisor::start(offer(name, self.slots), network);
        if let Some(listener) = listener {
            announce(&listener);
            let scraped = supervisor.clone();
            let probed = supervisor.clone();
            listener.serve_metrics(move || scraped.metrics(), move || probed.is_connected());
        }
        let zookeeper = self.cluster.zookeeper(security);
        let follower = supervisor.clone();
        until_signal(Some(move || follower.follow(zookeeper)))?;
        exit_at_next_signal()?;
        tracing::info!(
            "Moving the work away, for up to {}. A second signal ends it at once.",
            span(self.grace_period)
        );
        if !supervisor.leave(self.grace_period) {
            tracing::warn!(
                "The grace period is over, so the jobs that are still here recover from their checkpoints."
            );
        }
        Ok(())
    }
}

impl ServerOptions {
    /// `private` has the paths that no job may touch, besides the server's own folders and secrets.
    fn config(
        &self,
        storage: Storage,
        store: Option<RedisAddress>,
        mut private: Vec<PathBuf>,
    ) -> Result<Config, Failure> {
        private.extend(
            [Config::CHECKPOINTS, Config::SAVEPOINTS, Config::SAMPLES, Config::HISTORY]
                .iter()
                .map(|folder| storage.url_of(folder).into()),
        );
        private.extend(self.access.secret_files().filter_map(|file| file.canonicalize().ok()));
        let allowed = self.allow_path.iter().map(|path| resolve(path)).collect::<Result<_, _>>()?;
        let sandbox = Sandbox {
            home: resolve(Path::new("."))?,
            allowed,
            private,
            programs: self.allow_program.clone(),
        };
        let samples = storage.folder(Config::SAMPLES).url().to_owned();
        let planner = Box::new(ServerPlanner { sandbox: sandbox.clone(), samples });
        Ok(Config { storage, store, sandbox, planner, stateful_set: None })
    }
}

impl ClusterOptions {
    /// The name that other machines are told to reach this one by.
    fn host(&self, listening: IpAddr) -> String {
        let own = || if listening.is_unspecified() { machine::host_name() } else { listening.to_string() };
        self.advertise.clone().unwrap_or_else(own)
    }

    fn zookeeper(self, security: Security) -> ZooKeeper {
        let credentials = secret("ISOBAR_ZOOKEEPER_AUTH");
        ZooKeeper { hosts: self.zookeeper, credentials, session_timeout: self.session_timeout, security }
    }
}

/// A wrong address is refused. A store that is down is only a warning.
fn check_state_store(address: &RedisAddress) -> Result<(), Failure> {
    if let Err(error) = Redis::new(address).map_err(Failure::refused)?.check() {
        tracing::warn!("{error}. Until that is put right, moving state restarts a job from its checkpoint.");
    }
    Ok(())
}

/// Refuses storage that lacks them. Storage that is down is probed later, by each job as it starts.
fn check_exclusive_writes(storage: &Storage) -> Result<(), Failure> {
    match storage.check_exclusive_writes(&format!("probe-{:x}", rand::random::<u64>())) {
        Err(unfit @ StateError::Unsupported(_)) => Err(Failure::refused(unfit)),
        _ => Ok(()),
    }
}

/// A local path without links, or a bucket's URL as it is.
fn resolve(path: &Path) -> Result<PathBuf, Failure> {
    if Sandbox::is_in_bucket(path) {
        return Ok(path.to_owned());
    }
    path.canonicalize().map_err(|error| Failure::Refused(format!("cannot use {}: {error}", path.display())))
}

fn slots() -> RangedU64ValueParser<usize> {
    (1..=MAX_SLOTS).into()
}

fn offer(name: String, slots: usize) -> SupervisorResources {
    SupervisorResources { name, slots, cores: machine::cores(), memory_bytes: machine::memory_bytes() }
}

/// A second signal cuts an orderly ending short.
fn exit_at_next_signal() -> Result<(), Failure> {
    signals::on_signal(|| std::process::exit(0))
}

/// Waits for a signal, or for `work` to give up.
fn until_signal(work: Option<impl FnOnce() -> Error + Send + 'static>) -> Result<(), Failure> {
    let (signalled, outcome) = mpsc::channel();
    let given_up = signalled.clone();
    signals::on_signal(move || drop(signalled.send(Ok(()))))?;
    if let Some(work) = work {
        std::thread::spawn(move || given_up.send(Err(Failure::refused(work()))).is_ok());
    }
    outcome.recv().unwrap_or(Ok(()))
}
