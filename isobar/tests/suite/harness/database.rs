//! A real PostgreSQL server.

use std::fs;
use std::os::unix::process::CommandExt;
use std::process::Command;

use nix::sys::signal::Signal;
use postgres::{Client, NoTls, SimpleQueryMessage};
use tempfile::TempDir;

use super::process::{output_of, wait_for};
use super::services::{LOOPBACK, ReadinessProbe, Service, free_port};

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
        let folder = TempDir::new().unwrap();
        let port = free_port();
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
        let initialized = output_of(command("initdb").args(init.split(' ')));
        assert!(initialized.status.success(), "{initialized:?}");
        for (name, contents) in files {
            fs::write(folder.path().join(name), contents).unwrap();
            assert!(command("install").args(["-m", "600", name, "data"]).status().unwrap().success());
        }
        let mut server = command("postgres");
        server.args(["-D", "data", "-h", LOOPBACK, "-p", &port.to_string(), "-k", "", "-F"]);
        server
            .args(["-c", "timezone=America/New_York", "-c", "wal_level=logical"])
            .args((!files.is_empty()).then_some("-l"));
        Self { service: Service::new(server, folder, format!("{LOOPBACK}:{port}"), ReadinessProbe::Listens) }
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

    /// The same for its changes, in a slot of its name.
    pub fn captured(&self, name: &str) -> String {
        let (host, port) = self.service.address.split_once(':').unwrap();
        format!(
            "'connector' = 'postgres-cdc', 'hostname' = '{host}', 'port' = '{port}', 'username' = 'isobar', 'password' = '{PASSWORD}',
             'database-name' = 'postgres', 'schema-name' = 'public', 'table-name' = '{name}', 'slot.name' = '{name}'"
        )
    }

    pub fn connect(&self) -> Client {
        let url = format!("postgresql://isobar:{PASSWORD}@{}/postgres", self.service.address);
        wait_for("the database", || Client::connect(&url, NoTls).ok())
    }

    /// Each row of the answers, with bars between its values.
    #[track_caller]
    pub fn query(&self, statements: &str) -> Vec<String> {
        let answers = self.connect().simple_query(statements).unwrap();
        let line = |answer| match answer {
            SimpleQueryMessage::Row(row) => {
                Some(Vec::from_iter((0..row.len()).map(|index| row.get(index).unwrap_or("NULL"))).join("|"))
            }
            _ => None,
        };
        answers.into_iter().filter_map(line).collect()
    }

    /// A PgBouncer in transaction mode with two connections, and the options of a table behind it.
    pub fn pooled(&self, name: &str) -> (Service, String) {
        let folder = TempDir::new().unwrap();
        let port = free_port();
        let (host, own_port) = self.service.address.split_once(':').unwrap();
        let settings = format!(
            "[databases]\npostgres = host={host} port={own_port}\n[pgbouncer]\nlisten_addr = {LOOPBACK}\nlisten_port = {port}\n\
                 unix_socket_dir =\nauth_type = scram-sha-256\nauth_file = users\npool_mode = transaction\n\
                 default_pool_size = 2\nserver_round_robin = 1\n"
        );
        fs::write(folder.path().join("pooler.ini"), settings).unwrap();
        fs::write(folder.path().join("users"), format!("\"isobar\" \"{PASSWORD}\"\n")).unwrap();
        let mut command = Command::new("/usr/sbin/pgbouncer");
        if std::os::unix::fs::chown(folder.path(), Some(NOBODY), Some(NOBODY)).is_ok() {
            command.uid(NOBODY).gid(NOBODY);
        }
        command.arg("pooler.ini");
        let pooler = Service::new(command, folder, format!("{LOOPBACK}:{port}"), ReadinessProbe::Listens);
        let options = self.table(name).replace(&self.service.address, &pooler.address);
        (pooler, options)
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
