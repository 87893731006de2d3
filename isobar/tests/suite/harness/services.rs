//! Real servers, each on a free port and with its data in a temporary folder.

use std::fs;
use std::io::{BufRead, BufReader, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::process::Command;
use std::sync::Arc;
use std::sync::atomic::{AtomicU32, Ordering};
use std::time::Duration;

use tempfile::TempDir;

use super::process::{Process, wait_until};

pub const LOOPBACK: &str = "127.0.0.1";
pub const REGISTRY_API: &str = "/apis/ccompat/v7";

/// From below the range that the system hands out, so that nothing takes it while its server restarts.
pub fn free_port() -> u16 {
    static TAKEN: AtomicU32 = AtomicU32::new(0);
    let next =
        || 20_000 + ((std::process::id() * 200 + TAKEN.fetch_add(1, Ordering::Relaxed)) % 12_000) as u16;
    std::iter::repeat_with(next).find(|port| TcpListener::bind((LOOPBACK, *port)).is_ok()).unwrap()
}

/// How to tell that a service is ready.
#[derive(Clone, Copy)]
pub enum ReadinessProbe {
    /// It accepts a connection.
    Listens,
    /// Its answer to `request` contains `expected`.
    Answers { request: &'static str, expected: &'static str },
}

impl ReadinessProbe {
    fn passes(self, address: &str) -> bool {
        let Self::Answers { request, expected } = self else {
            return TcpStream::connect(address).is_ok();
        };
        let mut answer = String::new();
        let _ = TcpStream::connect(address).and_then(|mut socket| {
            socket.set_read_timeout(Some(Duration::from_secs(1)))?;
            socket.write_all(request.as_bytes())?;
            socket.read_to_string(&mut answer)
        });
        answer.contains(expected)
    }
}

/// A server that keeps its address and its data over a restart. Taking away its `process` kills it.
pub struct Service {
    pub process: Option<Process>,
    pub address: String,
    command: Command,
    probe: ReadinessProbe,
    folder: TempDir,
}

impl Service {
    /// `more` is added to its configuration.
    pub fn zookeeper(host: &str, more: &str) -> Self {
        let folder = TempDir::new().unwrap();
        let port = free_port();
        let settings = format!(
            "tickTime=500\ndataDir=./data\nclientPortAddress={host}\nclientPort={port}\nadmin.enableServer=false\n{more}"
        );
        fs::write(folder.path().join("zoo.cfg"), settings).unwrap();
        let mut command = Command::new("java");
        command.args([
            "-Xmx128m",
            "-XX:TieredStopAtLevel=1",
            "-cp",
            "/usr/share/java/zookeeper.jar:/usr/share/java/slf4j-simple.jar:/usr/share/java/netty-codec.jar",
        ]);
        command.args(["org.apache.zookeeper.server.ZooKeeperServerMain", "./zoo.cfg"]);
        Self::new(
            command,
            folder,
            format!("{host}:{port}"),
            ReadinessProbe::Answers { request: "srvr", expected: "Mode: standalone" },
        )
    }

    pub fn redis(host: &str, more: &[&str]) -> Self {
        let mut command = Command::new("redis-server");
        let port = free_port();
        command
            .args(["--bind", host, "--port", &port.to_string(), "--save", "", "--protected-mode", "no"])
            .args(more);
        Self::new(
            command,
            TempDir::new().unwrap(),
            format!("{host}:{port}"),
            ReadinessProbe::Answers { request: "QUIT\r\n", expected: "+OK" },
        )
    }

    /// Also gives the variables that lead a client to it, and to nothing else. It has the bucket `jobs`.
    pub fn s3() -> (Self, Vec<(&'static str, String)>) {
        Self::s3_with_catalog(0)
    }

    /// The same with this port for its Iceberg catalog, which 0 turns off.
    pub fn s3_with_catalog(catalog: u16) -> (Self, Vec<(&'static str, String)>) {
        let mut command = Command::new("weed");
        let port = free_port();
        let filer = free_port();
        command.arg("server").arg(format!("-filer.port={filer}"));
        let keys = [
            ("AWS_ACCESS_KEY_ID", "isobar".to_owned()),
            ("AWS_SECRET_ACCESS_KEY", "only-for-tests".to_owned()),
        ];
        command.args([
            "-s3",
            "-dir=.",
            "-ip=127.0.0.1",
            "-ip.bind=127.0.0.1",
            "-master.volumeSizeLimitMB=64",
            "-volume.max=100",
        ]);
        command
            .args([
                format!("-s3.port={port}"),
                format!("-s3.port.iceberg={catalog}"),
                "-master.telemetry=false".into(),
            ])
            .envs(keys.clone());
        let others = [
            "master.port",
            "master.port.grpc",
            "volume.port",
            "volume.port.grpc",
            "filer.port.grpc",
            "s3.port.grpc",
        ];
        command.args(others.map(|name| format!("-{name}={}", free_port())));
        let s3 = Self::new(
            command,
            TempDir::new().unwrap(),
            format!("{LOOPBACK}:{port}"),
            ReadinessProbe::Answers { request: "GET /healthz HTTP/1.0\r\n\r\n", expected: " 200 " },
        );
        let client = reqwest::blocking::Client::builder().no_proxy().build().unwrap();
        let make_bucket = || client.post(format!("http://{LOOPBACK}:{filer}/buckets/jobs/")).send();
        wait_until("the bucket", || make_bucket().is_ok_and(|answer| answer.status().is_success()));
        let endpoint = [
            ("AWS_ENDPOINT", format!("http://{}", s3.address)),
            ("AWS_ALLOW_HTTP", "true".into()),
            ("AWS_REGION", "us-east-1".into()),
        ];
        (s3, keys.into_iter().chain(endpoint).collect())
    }

    /// It has Confluent's API at [`REGISTRY_API`], and keeps its schemas in memory.
    pub fn schema_registry() -> Self {
        let mut command = Command::new("schema-registry");
        let port = free_port();
        command.env("QUARKUS_HTTP_HOST", LOOPBACK).env("QUARKUS_HTTP_PORT", port.to_string());
        let probe = ReadinessProbe::Answers {
            request: "GET /apis/ccompat/v7/subjects HTTP/1.0\r\nHost: localhost\r\n\r\n",
            expected: " 200 ",
        };
        Self::new(command, TempDir::new().unwrap(), format!("{LOOPBACK}:{port}"), probe)
    }

    pub fn new(mut command: Command, folder: TempDir, address: String, probe: ReadinessProbe) -> Self {
        command.current_dir(folder.path());
        let mut service = Self { process: None, address, command, probe, folder };
        service.restart();
        service
    }

    pub fn restart(&mut self) {
        self.process = None;
        self.process = Some(Process::start(&mut self.command, self.folder.path()));
        wait_until("a service to answer", || self.probe.passes(&self.address));
    }
}

/// Passes connections on to a service. Gives its own address, and the count of GET requests that it has seen.
pub fn counting_proxy(service: &Service) -> (String, Arc<AtomicU32>) {
    let listener = TcpListener::bind((LOOPBACK, 0)).unwrap();
    let target = service.address.clone();
    let address = listener.local_addr().unwrap().to_string();
    let count = Arc::new(AtomicU32::new(0));
    let counted = count.clone();
    std::thread::spawn(move || {
        for mut client in listener.incoming().flatten() {
            let mut server = TcpStream::connect(&target).unwrap();
            let counted = counted.clone();
            let mut from_server = server.try_clone().unwrap();
            let mut to_client = client.try_clone().unwrap();
            std::thread::spawn(move || std::io::copy(&mut from_server, &mut to_client));
            std::thread::spawn(move || {
                let mut buffer = [0; 8192];
                while let Ok(length @ 1..) = client.read(&mut buffer) {
                    counted.fetch_add(buffer.starts_with(b"GET ").into(), Ordering::Relaxed);
                    server.write_all(&buffer[..length]).unwrap();
                }
            });
        }
    });
    (address, count)
}

/// One HTTP request, with its body.
pub fn read_request(client: &TcpStream) -> Option<String> {
    let mut reader = BufReader::new(client);
    let mut request = String::new();
    while !request.ends_with("\r\n\r\n") {
        reader.read_line(&mut request).ok().filter(|length| *length > 0)?;
    }
    let length = request.lines().find_map(|line| line.strip_prefix("content-length: ")?.parse().ok());
    reader.take(length.unwrap_or(0)).read_to_string(&mut request).ok()?;
    Some(request)
}
