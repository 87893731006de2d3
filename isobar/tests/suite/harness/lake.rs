//! An Iceberg catalog, and Iceberg's own library as another engine that works on its tables.

use std::io::{BufRead, BufReader, Write};
use std::process::{Child, ChildStdout, Command, Stdio};

use tempfile::TempDir;

use super::process::wait_until;
use super::services::{LOOPBACK, Service, free_port};

const ENGINE: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/suite/harness/Engine.java");

/// Its tables are in the namespace `db`.
pub struct Lake {
    /// Those of the catalog, as both engines take them.
    properties: Vec<(&'static str, String)>,
    engine: Child,
    answers: BufReader<ChildStdout>,
    pub folder: TempDir,
    _server: Option<Service>,
}

impl Lake {
    pub fn in_folder() -> Self {
        let folder = TempDir::new().unwrap();
        Self::new(
            vec![("catalog-type", "hadoop".into()), ("warehouse", folder.path().display().to_string())],
            folder,
            None,
        )
    }

    /// With a REST catalog, which does not check the requests' signatures.
    pub fn on_s3() -> Self {
        let catalog = free_port();
        let (server, variables) = Service::s3_with_catalog(catalog);
        let variable = |name| variables.iter().find(|(known, _)| *known == name).unwrap().1.clone();
        let keys = format!("{}:{}", variable("AWS_ACCESS_KEY_ID"), variable("AWS_SECRET_ACCESS_KEY"));
        let mut create = Command::new("curl");
        create.args([
            "--fail",
            "--noproxy",
            "*",
            "--aws-sigv4",
            "aws:amz:us-east-1:s3tables",
            "--user",
            &keys,
        ]);
        create.args(["-X", "PUT", "-H", "Content-Type: application/json", "--data", r#"{"name":"lake"}"#]);
        create.arg(format!("http://{}/buckets", server.address));
        wait_until("the table bucket", || create.output().unwrap().status.success());
        let properties = vec![
            ("catalog-type", "rest".into()),
            ("uri", format!("http://{LOOPBACK}:{catalog}")),
            ("warehouse", "s3://lake".into()),
            ("prefix", "lake".into()),
            ("rest.auth.type", "sigv4".into()),
            ("rest.signing-name", "s3".into()),
            ("rest.signing-region", "us-east-1".into()),
            ("rest.access-key-id", variable("AWS_ACCESS_KEY_ID")),
            ("rest.secret-access-key", variable("AWS_SECRET_ACCESS_KEY")),
            ("io-impl", "org.apache.iceberg.aws.s3.S3FileIO".into()),
            ("s3.endpoint", variable("AWS_ENDPOINT")),
            ("s3.path-style-access", "true".into()),
            ("s3.access-key-id", variable("AWS_ACCESS_KEY_ID")),
            ("s3.secret-access-key", variable("AWS_SECRET_ACCESS_KEY")),
            ("client.region", "us-east-1".into()),
        ];
        Self::new(properties, TempDir::new().unwrap(), Some(server))
    }

    fn new(properties: Vec<(&'static str, String)>, folder: TempDir, server: Option<Service>) -> Self {
        let mut engine = Command::new("iceberg-java")
            .arg(ENGINE)
            .args(properties.iter().map(|(name, value)| format!("{name}={value}")))
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .stderr(std::fs::File::create(folder.path().join("engine.log")).unwrap())
            .spawn()
            .unwrap();
        Self {
            answers: BufReader::new(engine.stdout.take().unwrap()),
            engine,
            properties,
            folder,
            _server: server,
        }
    }

    pub fn property(&self, name: &str) -> &str {
        &self.properties.iter().find(|(known, _)| *known == name).unwrap().1
    }

    /// The options of a table in it.
    pub fn table(&self, name: &str) -> String {
        let properties =
            String::from_iter(self.properties.iter().map(|(name, value)| format!(", '{name}' = '{value}'")));
        format!("'connector' = 'iceberg', 'catalog-database' = 'db', 'catalog-table' = '{name}'{properties}")
    }

    /// Gives the other engine one of the orders that `Engine.java` lists. Gives the lines of its answer, sorted.
    #[track_caller]
    pub fn ask(&mut self, order: &str) -> Vec<String> {
        writeln!(self.engine.stdin.as_ref().unwrap(), "{order}").unwrap();
        let mut lines = Vec::new();
        for line in (&mut self.answers).lines().map(Result::unwrap) {
            if line == "done" {
                lines.sort();
                return lines;
            }
            lines.push(line);
        }
        panic!("{order}: {}", std::fs::read_to_string(self.folder.path().join("engine.log")).unwrap());
    }

    /// Each with bars between its values. A table that is not there has none.
    #[track_caller]
    pub fn rows(&mut self, table: &str) -> Vec<String> {
        self.ask(&format!("rows {table}"))
    }
}

impl Drop for Lake {
    fn drop(&mut self) {
        let _ = self.engine.kill();
        let _ = self.engine.wait();
    }
}
