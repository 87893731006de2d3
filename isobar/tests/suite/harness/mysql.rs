//! A real MySQL server, whose clock is not in UTC. It has the database `shop`.

use std::process::Command;

use mysql::prelude::Queryable;
use mysql::{Conn, OptsBuilder, Row, Value};
use tempfile::TempDir;

use super::database::PASSWORD;
use super::process::{output_of, wait_for};
use super::services::{LOOPBACK, ReadinessProbe, Service, free_port};

/// It need not be durable, and logs no cascades, as before version 9.6.
const SETTINGS: &str = "--no-defaults --user=root --mysqlx=OFF --performance-schema=OFF --innodb-buffer-pool-size=32M \
    --innodb-redo-log-capacity=16M --innodb-flush-log-at-trx-commit=2 --innodb-doublewrite=OFF --sync-binlog=0 \
    --gtid-mode=ON --enforce-gtid-consistency=ON --default-time-zone=+08:00 --loose-innodb-native-foreign-keys=ON";

pub struct MySql {
    pub service: Service,
    port: u16,
}

impl MySql {
    pub fn start() -> Self {
        let folder = TempDir::new().unwrap();
        let port = free_port();
        let command = || {
            let mut command = Command::new("mysqld");
            command
                .args(SETTINGS.split_whitespace())
                .arg(format!("--datadir={}/data", folder.path().display()));
            command
        };
        let initialized = output_of(command().arg("--initialize-insecure"));
        assert!(initialized.status.success(), "{initialized:?}");
        let mut server = command();
        server.args([
            format!("--bind-address={LOOPBACK}"),
            format!("--port={port}"),
            "--socket=socket".into(),
        ]);
        let service = Service::new(server, folder, format!("{LOOPBACK}:{port}"), ReadinessProbe::Listens);
        let server = Self { service, port };
        let create = format!(
            "CREATE DATABASE shop; CREATE USER isobar IDENTIFIED BY '{PASSWORD}'; GRANT ALL ON *.* TO isobar"
        );
        rows(&mut server.connect_to(None), &create);
        server
    }

    /// The options of a table in it.
    pub fn table(&self, name: &str) -> String {
        format!(
            "'connector' = 'jdbc', 'url' = 'jdbc:mysql://{}/shop', 'table-name' = '{name}', 'username' = 'isobar', 'password' = '{PASSWORD}'",
            self.service.address
        )
    }

    /// The same for its changes.
    pub fn captured(&self, name: &str) -> String {
        format!(
            "'connector' = 'mysql-cdc', 'hostname' = '{LOOPBACK}', 'port' = '{}', 'username' = 'isobar', 'password' = '{PASSWORD}',
             'database-name' = 'shop', 'table-name' = '{name}'",
            self.port
        )
    }

    pub fn connect(&self) -> Conn {
        self.connect_to(Some("shop"))
    }

    fn connect_to(&self, database: Option<&str>) -> Conn {
        let options =
            OptsBuilder::new().ip_or_hostname(Some(LOOPBACK)).tcp_port(self.port).prefer_socket(false);
        wait_for("the database", || Conn::new(options.clone().user(Some("root")).db_name(database)).ok())
    }

    /// Each row of the answers, with bars between its values.
    #[track_caller]
    pub fn query(&self, statements: &str) -> Vec<String> {
        rows(&mut self.connect(), statements)
    }
}

#[track_caller]
pub fn rows(conn: &mut Conn, statements: &str) -> Vec<String> {
    let text = |value| {
        if let Value::Bytes(bytes) = value {
            String::from_utf8_lossy(&bytes).into()
        } else {
            "NULL".to_owned()
        }
    };
    let mut answers = conn.query_iter(statements).unwrap();
    let mut lines = Vec::new();
    while let Some(answer) = answers.iter() {
        lines.extend(
            answer.map(|row| Vec::from_iter(Row::unwrap(row.unwrap()).into_iter().map(text)).join("|")),
        );
    }
    lines
}
