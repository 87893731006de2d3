//! A worker as a process: both the supervisor's side of starting one, and its own.
//!
//! Its standard input is a socket to its supervisor, and it exits the moment that closes. So no worker
//! outlives its supervisor, however that ends.

use std::io::{self, BufRead, BufReader, Read};
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::net::UnixStream;
use std::os::unix::process::CommandExt;
use std::process::{self, Child, Command, Stdio};
use std::sync::{Arc, mpsc};
use std::time::{Duration, Instant};

use isobar_coordination::wire::{Connection, Outbox};
use isobar_coordination::{Launch, Notice, Order};
use isobar_dataflow::{Error, Registry, Result};
use isobar_security::terminal::printable_lines;
use isobar_security::{Sandbox, secrets};
use serde::{Deserialize, Serialize};

use crate::exchange::{Exchange, Network};
use crate::worker::machine::Notify;
use crate::worker::serve::serve;

/// The argument with which this program must call [`run_worker_process`].
pub const WORKER_COMMAND: &str = "worker";
/// Nimbus gets this many of a worker's printed lines a second.
const MAX_LINES: usize = 1000;
/// Each is cut to this length.
const MAX_LINE_CHARACTERS: usize = 4000;

#[derive(Serialize, Deserialize)]
enum ToWorker {
    /// Comes first.
    Launch(Box<(Launch, Network)>),
    Order(Order),
}

/// Dropping it kills the worker.
pub struct WorkerProcess {
    child: Child,
    outbox: Outbox<ToWorker>,
}

impl WorkerProcess {
    /// `on_notice` gets each notice, and [`Notice::Lost`] when the worker can no longer be heard.
    pub fn start(
        launch: Launch,
        network: Network,
        on_notice: impl Fn(Notice) + Clone + Send + 'static,
    ) -> io::Result<Self> {
        let (ours, theirs) = UnixStream::pair()?;
        let connection = Connection::over(ours)?;
        // A group of its own keeps a Ctrl-C for the supervisor from reaching it first.
        let mut child = Command::new(std::env::current_exe()?)
            .args([WORKER_COMMAND, &launch.key.job, &launch.key.worker.to_string()])
            .stdin(OwnedFd::from(theirs))
            .stdout(Stdio::piped())
            .stderr(Stdio::piped())
            .process_group(0)
            .spawn()?;
        if let Some(output) = child.stdout.take() {
            relay(output, io::stdout(), on_notice.clone());
        }
        if let Some(output) = child.stderr.take() {
            relay(output, io::stderr(), on_notice.clone());
        }
        let outbox = connection
            .start(move |notice| on_notice(notice.unwrap_or_else(|why| Notice::Lost(why.to_string()))));
        outbox.send(&ToWorker::Launch((launch, network).into()));
        Ok(Self { child, outbox })
    }

    pub fn id(&self) -> u32 {
        self.child.id()
    }

    pub fn order(&self, order: Order) {
        self.outbox.send(&ToWorker::Order(order));
    }

    /// Returns how it ended, such as `signal: 9 (SIGKILL)`.
    pub fn kill(&mut self) -> String {
        let _ = self.child.kill();
        self.child.wait().map_or_else(|error| error.to_string(), |status| status.to_string())
    }
}

impl Drop for WorkerProcess {
    fn drop(&mut self) {
        self.kill();
    }
}

/// Copies what a worker prints to the supervisor's own stream, and some of it to nimbus.
fn relay(
    from: impl Read + Send + 'static,
    mut to: impl io::Write + Send + 'static,
    on_notice: impl Fn(Notice) + Send + 'static,
) {
    std::thread::spawn(move || {
        let mut since = Instant::now();
        let mut count = 0;
        for line in BufReader::new(from).split(b'\n').map_while(io::Result::ok) {
            let line = String::from_utf8_lossy(&line);
            let line = secrets::mask(line.trim_end_matches('\r'));
            let _ = to.write_all(format!("{}\n", printable_lines(&line)).as_bytes());
            if since.elapsed() >= Duration::from_secs(1) {
                since = Instant::now();
                count = 0;
            }
            count += 1;
            if count <= MAX_LINES {
                on_notice(Notice::Printed(line.chars().take(MAX_LINE_CHARACTERS).collect()));
            } else if count == MAX_LINES + 1 {
                on_notice(Notice::Printed("(more lines are in the supervisor's own output)".into()));
            }
        }
    });
}

/// Is a worker until the supervisor lets go. `registry` gives the components for the job's sandbox.
pub fn run_worker_process(registry: impl FnOnce(Sandbox) -> Registry) -> Result<()> {
    // A worker that is frozen cannot see its socket close.
    #[cfg(target_os = "linux")]
    let _ = nix::sys::prctl::set_pdeathsig(nix::sys::signal::Signal::SIGKILL);

    let unsupervised = |_| Error::Final("only a supervisor can start a worker".into());
    let socket = UnixStream::from(io::stdin().as_fd().try_clone_to_owned().map_err(unsupervised)?);
    let connection = socket.peer_addr().and_then(|_| Connection::over(socket)).map_err(unsupervised)?;
    let (launch_sender, launches) = mpsc::channel();
    let (order_sender, orders) = mpsc::channel();
    let outbox = connection.start(move |message| match message {
        Ok(ToWorker::Launch(launch)) => drop(launch_sender.send(launch)),
        Ok(ToWorker::Order(order)) => drop(order_sender.send(order)),
        Err(_) => process::exit(0),
    });
    let notify: Notify = Arc::new(move |notice| outbox.send(&notice));

    let Ok((launch, network)) = launches.recv().map(|launch| *launch) else { return Ok(()) };
    let home = &launch.sandbox.home;
    let entered = std::env::set_current_dir(home).map_err(|error| {
        Error::Final(format!(
            "cannot enter {}, where nimbus runs: {error}; every machine needs that folder",
            home.display()
        ))
    });
    match entered.and_then(|()| Exchange::open(&launch, network)) {
        Ok(exchange) => {
            serve(launch.key, &orders, &notify, registry(launch.sandbox).into(), Some(exchange.into()))
        }
        Err(error) => {
            notify(Notice::Failed(error));
            // It stays until the supervisor lets go, so that the failure is heard before its end.
            while orders.recv().is_ok() {}
        }
    }
    Ok(())
}
