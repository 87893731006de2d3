//! A real PostgreSQL server.

use std::fs;
use std::os::unix::process::CommandExt;
use std::process::Command;

use nix::sys::signal::Signal;
use postgres::{Client, NoTls, SimpleQueryMessage};
use tempfile::TempDir;

use super::process::{output_of, wait_for};
use super::services::{LOOPBACK, Service, free_port};

pub const PASSWORD: &str = "only-for-tests";
/// PostgreSQL does not run as root.
const NOBODY: u32 = 65534;

pub struct Database {
    service: Service,
}

impl Database {
    pub fn start() -> Self {
        Self::start_with(&[])
    }

    /// With these files in its data folder. `server.crt` and `server.key` turn TLS on.
    pub fn start_with(files: &[(&str, &str)]) -> Self {
        let (folder, port) = (TempDir::new().unwrap(), free_port());
        let is_root = std::os::unix::fs::chown(folder.path(), Some(NOBODY), Some(NOBODY)).is_ok();
        let command = |program| {
            let mut command = Command::new(program);
            command.current_dir(folder.path());
            if is_root {
                command.uid(NOBODY).gid(NOBODY);
            }
            command
        };
        fs::write(folder.path().join("password"), PASSWORD).unwrap();
        let init = "--pgdata=data --username=isobar --pwfile=password --auth=scram-sha-256 --encoding=UTF8 --locale=C --no-sync";
        let made = output_of(command("initdb").args(init.split(' ')));
        assert!(made.status.success(), "{made:?}");
        for (name, contents) in files {
            fs::write(folder.path().join(name), contents).unwrap();
            assert!(command("install").args(["-m", "600", name, "data"]).status().unwrap().success());
        }
        let mut server = command("postgres");
        server.args(["-D", "data", "-h", LOOPBACK, "-p", &port.to_string(), "-k", "", "-F"]);
        server.args(["-c", "timezone=America/New_York"]).args((!files.is_empty()).then_some("-l"));
        Self { service: Service::new(server, folder, format!("{LOOPBACK}:{port}"), ("", "")) }
    }

    pub fn url(&self) -> String {
        format!("jdbc:postgresql://{}/postgres", self.service.address)
    }

    /// The options of a table in it.
    pub fn table(&self, name: &str) -> String {
        format!(
            "'connector' = 'jdbc', 'url' = '{}', 'table-name' = '{name}', 'username' = 'isobar', 'password' = '{PASSWORD}'",
            self.url()
        )
    }

    /// Each row of the answers, with bars between its values.
    #[track_caller]
    pub fn ask(&self, statements: &str) -> Vec<String> {
        let url = format!("postgresql://isobar:{PASSWORD}@{}/postgres", self.service.address);
        let answers =
            wait_for("the database", || Client::connect(&url, NoTls).ok()).simple_query(statements).unwrap();
        let line = |answer| match answer {
            SimpleQueryMessage::Row(row) => {
                Some(Vec::from_iter((0..row.len()).map(|at| row.get(at).unwrap_or("NULL"))).join("|"))
            }
            _ => None,
        };
        answers.into_iter().filter_map(line).collect()
    }

    /// It ends at once, with all its processes, and must recover from its log.
    pub fn crash(&mut self) {
        if let Some(mut server) = self.service.process.take() {
            server.signal(Signal::SIGQUIT);
            server.wait_to_exit();
        }
    }

    pub fn restart(&mut self) {
        self.service.restart();
    }
}

impl Drop for Database {
    fn drop(&mut self) {
        self.crash();
    }
}
