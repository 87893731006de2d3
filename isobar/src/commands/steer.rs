//! `isobar steer`: its arguments and settings. [`watch`] is its loop, which tells the user of [`events`].

mod events;
mod watch;

use std::net::SocketAddr;
use std::time::Duration;

use clap::{Args, Subcommand};
use isobar_server::ExternalJobs;
use isobar_steering::{AutoscalerOptions, Bounds, Credentials, Engine, Flink, Storm};

use crate::access::{Access, announce, listen_address, secret};
use crate::failure::Failure;
use crate::planning::arguments::{data_folder, key_and_value};
use crate::planning::settings::values::{count, positive_duration};
use crate::planning::settings::{SettingError, Settings};
use watch::Watch;

/// Those of isobar's own settings that mean something for another engine's job.
const SHARED_KEYS: [&str; 13] = [
    "slo.latency",
    "slo.throughput",
    "slo.catch-up",
    "optimizer.policy",
    "optimizer.cooldown",
    "optimizer.classifier",
    "optimizer.models",
    "optimizer.samples",
    "rates.grow-above",
    "rates.shrink-below",
    "rates.shrink-after",
    "rates.window",
    "resources.max-cores",
];
/// The default cooldown.
const COOLDOWN_INTERVALS: u32 = 6;
/// How long a restart is taken to last, until one has been timed.
const RESTART_INTERVALS: u32 = 3;
/// How often each engine refreshes its metrics.
const FLINK_INTERVAL: Duration = Duration::from_secs(10);
const STORM_INTERVAL: Duration = Duration::from_secs(60);
/// Flink's own limit.
const MAX_PARALLELISM: usize = 1 << 15;

#[derive(Subcommand)]
pub enum Steer {
    /// Through Flink's REST API. A bearer token is read from the variable ISOBAR_FLINK_TOKEN
    Flink {
        /// Such as http://localhost:8081
        url: String,
        /// Use basic authentication, with the password in the variable ISOBAR_FLINK_PASSWORD
        #[arg(long, value_name = "NAME")]
        user: Option<String>,
        #[command(flatten)]
        options: Options,
    },
    /// Through the Thrift port of Storm's nimbus
    Storm {
        #[arg(value_name = "HOST:PORT")]
        address: String,
        #[command(flatten)]
        options: Options,
    },
}

#[derive(Args)]
pub struct Options {
    /// Rescale the jobs. Without this, nothing is changed
    #[arg(long)]
    apply: bool,
    /// Also rescale jobs whose state may not survive a restart
    #[arg(long, requires = "apply")]
    allow_state_loss: bool,
    /// Only the job with this name or id; can be repeated
    #[arg(long = "job", value_name = "JOB")]
    jobs: Vec<String>,
    /// A setting, such as steer.max-parallelism=16; can be repeated
    #[arg(long = "set", value_name = "KEY=VALUE", value_parser = key_and_value)]
    settings: Vec<(String, String)>,
    /// How often to read the metrics [default: 10s for Flink, 60s for Storm, as they refresh them]
    #[arg(long, value_name = "TIME", value_parser = positive_duration)]
    interval: Option<Duration>,
    /// Decide once for each job, and exit
    #[arg(long)]
    once: bool,
    /// Print one JSON object a line
    #[arg(long)]
    json: bool,
    /// Serve the dashboard and /metrics here
    #[arg(long, value_name = "ADDR", value_parser = listen_address)]
    listen: Option<SocketAddr>,
    #[command(flatten)]
    access: Access,
}

impl Steer {
    pub fn execute(self) -> Result<(), Failure> {
        match self {
            Self::Flink { url, user, options } => {
                let credentials = match (user, secret("ISOBAR_FLINK_PASSWORD")) {
                    (Some(user), Some(password)) => Credentials::Basic { user, password },
                    (Some(_), None) => {
                        return Err(Failure::refused("--user needs the variable ISOBAR_FLINK_PASSWORD"));
                    }
                    (None, _) => secret("ISOBAR_FLINK_TOKEN").map_or(Credentials::None, Credentials::Bearer),
                };
                let authorities = options.access.security()?.authorities;
                let flink =
                    Flink::new(&url, credentials, authorities.as_deref()).map_err(Failure::refused)?;
                options.steer(&flink, FLINK_INTERVAL)
            }
            Self::Storm { address, options } => options.steer(&Storm::new(&address), STORM_INTERVAL),
        }
    }
}

impl Options {
    fn steer(self, engine: &dyn Engine, usual_interval: Duration) -> Result<(), Failure> {
        let interval = self.interval.unwrap_or(usual_interval);
        let mut given = SteeringSettings {
            shared: Settings::default(),
            bounds: Bounds::default(),
            restart: interval * RESTART_INTERVALS,
        };
        for (key, value) in &self.settings {
            given.apply(key, value)?;
        }
        let SteeringSettings { shared, mut bounds, restart } = given;
        let Settings { mut job, policy, mut samples, .. } = shared;
        bounds.slots = job.limits.max_cores.unwrap_or(bounds.slots);
        if bounds.least > bounds.most.min(bounds.slots) {
            return Err(Failure::refused(
                "'steer.min-parallelism' is more than 'steer.max-parallelism' or 'resources.max-cores'",
            ));
        }
        if !self.settings.iter().any(|(key, _)| key == "optimizer.cooldown") {
            job.cooldown = interval * COOLDOWN_INTERVALS;
        }
        job.restart = Some(restart);
        samples.or_in(data_folder(None, "steering"));
        let listener = self.listen.map(|address| self.access.bind(address)).transpose()?;
        let external_jobs = listener.inspect(announce).map(ExternalJobs::open).unwrap_or_default();
        let terms = AutoscalerOptions {
            job,
            bounds,
            interval,
            applies: self.apply,
            allows_state_loss: self.allow_state_loss,
            once: self.once,
            origin: isobar_nimbus::master::unix_time(),
        };
        Watch { engine, terms, policy, samples, wanted: self.jobs, json: self.json, external_jobs }.run()
    }
}

/// What `--set` has said.
struct SteeringSettings {
    shared: Settings,
    bounds: Bounds,
    /// How long a restart is taken to last.
    restart: Duration,
}

impl SteeringSettings {
    fn apply(&mut self, key: &str, value: &str) -> Result<(), Failure> {
        let wrong = |why| Failure::refused(SettingError::Value { key: key.into(), why });
        match key {
            "steer.min-parallelism" => {
                self.bounds.least = count(value, 1..=MAX_PARALLELISM).map_err(wrong)?
            }
            "steer.max-parallelism" => self.bounds.most = count(value, 1..=MAX_PARALLELISM).map_err(wrong)?,
            "steer.restart-time" => self.restart = positive_duration(value).map_err(wrong)?,
            key if SHARED_KEYS.contains(&key) => {
                self.shared.apply(key, value, "--set").map_err(Failure::refused)?
            }
            // A bound that is mistyped must not be passed over.
            _ => {
                let shared = SHARED_KEYS.join(", ");
                return Err(Failure::Refused(format!(
                    "'{key}' is no setting for steering; there are steer.min-parallelism, steer.max-parallelism, steer.restart-time, {shared}"
                )));
            }
        }
        Ok(())
    }
}
