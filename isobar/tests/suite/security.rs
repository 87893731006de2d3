//! Who may use a server, and what a job may do there.

use std::fs;
use std::io::{BufRead, BufReader, Read, Write};
use std::net::TcpListener;
use std::os::unix::fs::symlink;

use rcgen::{BasicConstraints, CertificateParams, CertifiedIssuer, DnType, IsCa, KeyPair};
use serde_json::{Value, json};

use crate::harness::cluster::{Cluster, TWO_WORKERS};
use crate::harness::services::{LOOPBACK, Service, free_port};
use crate::harness::workspace::{Workspace, committed, files_in};

fn copy_script(from: &str, to: &str) -> String {
    let table = |name, path| {
        format!(
            "CREATE TABLE {name} (s STRING) WITH ('connector' = 'filesystem', 'path' = '{path}', 'format' = 'csv');"
        )
    };
    [table("a", from), table("b", to), "INSERT INTO b SELECT * FROM a".into()].concat()
}

#[test]
fn nothing_listens_beyond_loopback_without_a_token() {
    let workspace = Workspace::new();
    for command in [
        "serve --listen 0.0.0.0:0",
        "run job.sql --listen 0.0.0.0:0",
        "nimbus --zookeeper 127.0.0.1:1 --checkpoints c --listen 0.0.0.0:0",
        "supervisor --zookeeper 127.0.0.1:1 --listen 0.0.0.0",
    ] {
        workspace.run(command).assert_fails(2, &["listening there needs a token"]);
    }
}

#[test]
fn a_page_of_another_origin_cannot_submit_and_the_api_describes_itself() {
    let mut workspace = Workspace::new();
    let server = workspace.listen("serve");
    let client = reqwest::blocking::Client::builder().no_proxy().build().unwrap();
    let url = server.url() + "/api/v1";
    let submit = |(name, value): (&str, &str)| {
        let body = json!({"name": "one", "script": {"text": "SELECT 1"}});
        let mut headers = reqwest::header::HeaderMap::new();
        headers.insert(name.parse::<reqwest::header::HeaderName>().unwrap(), value.parse().unwrap());
        client.post(format!("{url}/jobs")).json(&body).headers(headers).send().unwrap().status().as_u16()
    };
    let foreign = [
        ("origin", "http://page.example"),
        ("origin", "null"),
        ("host", "page.example"),
        ("content-type", "text/plain"),
    ];
    assert_eq!(foreign.map(submit), [403, 403, 403, 400]);
    assert_eq!(workspace.json("list"), json!([]));
    assert_eq!(submit(("origin", &server.url())), 200);

    let document: Value = client.get(format!("{url}/openapi.json")).send().unwrap().json().unwrap();
    assert_eq!(document["paths"]["/api/v1/jobs/{name}/rescale"]["post"]["parameters"][0]["name"], "name");
    assert!(document["components"]["schemas"]["Report"]["properties"]["reconfigurations"].is_object());
}

#[test]
fn a_job_touches_only_the_allowed_folders() {
    let mut workspace = Workspace::new();
    workspace.write("open/a.csv", "a\n");
    workspace.write("closed/b.csv", "b\n");
    workspace.write("open/token", "only-for-tests\n");
    fs::create_dir(workspace.path("open/links")).unwrap();
    symlink(workspace.path("closed/b.csv"), workspace.path("open/links/b.csv")).unwrap();
    workspace.set("ISOBAR_TOKEN_FILE", "open/token");
    let _server = workspace.listen("serve --allow-path open --state-dir open/state");
    let submit = |from, to| {
        workspace.write("job.sql", &copy_script(from, to));
        workspace.run("submit job.sql")
    };
    for (from, to) in [
        ("closed/b.csv", "open/out"),
        ("open/../closed/*.csv", "open/out"),
        ("open/links/b.csv", "open/out"),
        ("open/a.csv", "closed"),
    ] {
        submit(from, to).assert_fails(2, &["outside the folders that the server allows", "--allow-path"]);
    }
    submit("open/links", "open/out").assert_fails(1, &["outside the folders that the server allows"]);
    submit("open/token", "open/out").assert_fails(2, &["the server's own files"]);
    submit("open/a.csv", "open/state/jobs").assert_fails(2, &["the server's own files"]);
    workspace.write("job.sql", &copy_script("open/a.csv", "open/out"));
    for arguments in ["--set source.rate-trace=closed/b.csv", "--from-savepoint closed"] {
        workspace.run(&format!("submit job.sql {arguments}")).assert_fails(2, &["outside the folders"]);
    }
    workspace.run("submit job.sql --name ../up").assert_fails(2, &["cannot be a name"]);
    workspace.succeed("submit job.sql --replace");
    workspace.wait_for_report("job", "the end", |report| report["state"] == "finished");
    assert_eq!(committed(&workspace.path("open/out")), ["a"]);
}

#[test]
fn a_secret_comes_from_the_environment_and_shows_nowhere() {
    let mut workspace = Workspace::new();
    workspace.set("ISOBAR_SECRET_FOLDER", "hunter2");
    workspace.write("hunter2/in.csv", "a\nb,c\n");
    workspace.write("job.sql", &copy_script("${ISOBAR_SECRET_FOLDER}/in.csv", "out"));
    let server = workspace.listen("serve --state-dir state");
    workspace.run("submit job.sql");
    let report =
        workspace.wait_for_report("job", "the bad row", |report| report["state"] == "failed").to_string();
    assert!(report.contains("${ISOBAR_SECRET_FOLDER}/in.csv, line 2"), "{report}");

    workspace.write(
        "plain.sql",
        "CREATE TABLE t (n INT) WITH ('connector' = 'datagen', 'password' = 'hunter2'); SELECT * FROM t",
    );
    let refusal = workspace.run("submit plain.sql");
    refusal.assert_fails(2, &["'password' = '*******'"]);
    let stored = files_in(&workspace.path("state"))
        .into_iter()
        .map(|file| String::from_utf8_lossy(&fs::read(file).unwrap()).into_owned());
    for text in stored.chain([report, refusal.stderr, workspace.succeed("logs job"), server.log()]) {
        assert!(!text.contains("hunter2"), "{text}");
    }
}

/// Writes `ca.pem`, and `cert.pem` and `key.pem` for this machine, and `both.pem` with the last two.
fn write_certificates(workspace: &Workspace) {
    let mut authority = CertificateParams::default();
    authority.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
    authority.distinguished_name.push(DnType::CommonName, "test authority");
    let authority = CertifiedIssuer::self_signed(authority, KeyPair::generate().unwrap()).unwrap();
    let key = KeyPair::generate().unwrap();
    let certificate =
        CertificateParams::new([LOOPBACK.to_owned()]).unwrap().signed_by(&key, &authority).unwrap().pem();
    workspace.write("ca.pem", &authority.pem());
    workspace.write("cert.pem", &certificate);
    workspace.write("key.pem", &key.serialize_pem());
    workspace.write("both.pem", &(key.serialize_pem() + &certificate));
}

/// isobar's own server asks for TLS and a token as a proxy before Flink would, and then knows no such route.
#[test]
fn steering_checks_the_certificate_and_sends_its_token() {
    let mut workspace = Workspace::empty();
    write_certificates(&workspace);
    workspace.set("ISOBAR_TOKEN", "right");
    let server = workspace.listen("serve --tls-cert cert.pem --tls-key key.pem");
    let steer = format!("steer flink {}/api/v1 --once --tls-ca", server.url());
    workspace.run(&format!("{steer} cert.pem")).assert_fails(1, &["certificate"]);
    workspace.run(&format!("{steer} ca.pem")).assert_fails(1, &["401", "set ISOBAR_FLINK_TOKEN"]);
    workspace.set("ISOBAR_FLINK_TOKEN", "right");
    workspace.run(&format!("{steer} ca.pem")).assert_fails(1, &["answered 404"]);
}

#[test]
fn steering_sends_its_user_and_password() {
    let mut workspace = Workspace::empty();
    let listener = TcpListener::bind((LOOPBACK, 0)).unwrap();
    workspace.set("ISOBAR_FLINK_PASSWORD", "open");
    let _steering = workspace.start(&format!("steer flink {} --user me", listener.local_addr().unwrap()));
    let request = BufReader::new(listener.accept().unwrap().0).lines().map_while(Result::ok);
    assert!(
        request.take_while(|line| !line.is_empty()).any(|line| line == "authorization: Basic bWU6b3Blbg==")
    );
}

#[test]
#[ignore = "needs the services that scripts/test installs"]
fn a_cluster_runs_with_tls_and_credentials_on_every_connection() {
    let mut workspace = Workspace::new();
    write_certificates(&workspace);
    let [ca, cert, key, both] =
        ["ca.pem", "cert.pem", "key.pem", "both.pem"].map(|name| workspace.path(name).display().to_string());
    let zookeeper_port = free_port().to_string();
    let store_port = free_port().to_string();
    let zookeeper = Service::zookeeper(
        LOOPBACK,
        &format!(
            "secureClientPort={zookeeper_port}\nsecureClientPortAddress={LOOPBACK}\nserverCnxnFactory=org.apache.zookeeper.server.NettyServerCnxnFactory\n\
         ssl.keyStore.location={both}\nssl.trustStore.location={ca}\n"
        ),
    );
    let tls = [
        "--tls-port",
        &store_port,
        "--tls-cert-file",
        &cert,
        "--tls-key-file",
        &key,
        "--tls-auth-clients",
        "no",
    ];
    let _store = Service::redis(LOOPBACK, &[&tls[..], &["--requirepass", "for-the-store"]].concat());
    workspace.variables = [
        ("ISOBAR_TOKEN", "right"),
        ("ISOBAR_TLS_CA", "ca.pem"),
        ("ISOBAR_ZOOKEEPER_AUTH", "isobar:right"),
        ("ISOBAR_STATE_STORE_PASSWORD", "for-the-store"),
    ]
    .map(|(name, value)| (name, value.to_owned()))
    .into();

    let member =
        format!("--zookeeper tcp+tls://{LOOPBACK}:{zookeeper_port} --tls-cert cert.pem --tls-key key.pem");
    let nimbus = workspace.listen(&format!(
        "nimbus {member} --checkpoints state --state-store rediss://{LOOPBACK}:{store_port}"
    ));
    let _supervisor = workspace.start(&format!("supervisor {member}"));
    nimbus.wait_for_log("has joined");
    assert!(nimbus.url().starts_with("https://"));
    workspace.succeed(&format!("submit job.sql {TWO_WORKERS}"));
    workspace.wait_for_progress();
    assert_eq!(workspace.json("rescale job window-1=3 --workers 3")["restarts"], 0);
    workspace.finish();
    workspace.assert_output_is_exact();

    workspace.set("ISOBAR_TOKEN", "wrong");
    workspace.run("list").assert_fails(2, &["the token is missing or wrong"]);
    workspace.start(&format!("supervisor {member}")).wait_for_log("the token is missing or wrong");
    workspace.set("ISOBAR_ZOOKEEPER_AUTH", "isobar:wrong");
    // Over TLS, ZooKeeper would let it in by its certificate.
    let unauthorized = workspace.run(&format!("supervisor --zookeeper {}", zookeeper.address));
    unauthorized.assert_fails(2, &["ZooKeeper refuses access"]);
    workspace.run("list --tls-ca cert.pem").assert_fails(1, &["certificate"]);
}

#[test]
fn no_connectors_secret_shows_in_an_error_or_a_plan() {
    let workspace = Workspace::empty();
    let kafka = "'connector' = 'kafka', 'topic' = 't', 'properties.bootstrap.servers' = '127.0.0.1:1', 'scan.startup.mode' = 'earliest-offset'";
    let registry =
        format!("{kafka}, 'format' = 'avro-confluent', 'avro-confluent.url' = 'http://127.0.0.1:1'");
    for (options, secret) in [
        (&registry, "avro-confluent.basic-auth.user-info"),
        (&registry, "avro-confluent.bearer-auth.token"),
        (&registry, "properties.ssl.keystore.key"),
        (&registry, "properties.sasl.jaas.config"),
    ] {
        let well_formed = "= 'me:hunter2'";
        for value in [
            well_formed,
            "= 'me:hunter2', 'mistake' = 'x'",
            "= 'me:hunter2' oops",
            "= \"hunter2\"",
            "= hunter2",
            "'hunter2'",
        ] {
            workspace.write(
                "job.sql",
                &format!("CREATE TABLE t (n INT) WITH ({options},\n'{secret}' {value}); SELECT * FROM t"),
            );
            for command in ["explain job.sql", "check job.sql", "explain job.sql --json"] {
                let outcome = workspace.run(command);
                assert!(!format!("{outcome:?}").contains("hunter2"), "{outcome:?}");
                assert!(value == well_formed || outcome.status == Some(2));
            }
        }
    }
}

#[test]
#[ignore = "needs the services that scripts/test installs"]
fn credentials_close_the_nodes_that_a_cluster_made_without_them() {
    let mut cluster = Cluster::start(1, &[]);
    cluster.succeed("submit job.sql");
    cluster.nimbuses.clear();
    cluster.workspace.set("ISOBAR_ZOOKEEPER_AUTH", "isobar:only-for-tests");
    cluster.add_nimbus();
    cluster.wait_for_report("job", "the job to be found", |report| report["state"].is_string());
    tokio::runtime::Runtime::new().unwrap().block_on(async {
        let unauthorized = zookeeper_client::Client::connect(&cluster.zookeeper.address).await.unwrap();
        for node in ["/isobar", "/isobar/jobs", "/isobar/jobs/job", "/isobar/leader", "/isobar/members"] {
            assert_eq!(
                unauthorized.get_data(node).await.err(),
                Some(zookeeper_client::Error::NoAuth),
                "{node}"
            );
        }
    });
}

/// An S3 that takes every write, whatever its conditions.
#[test]
fn a_store_without_conditional_writes_is_refused() {
    let listener = TcpListener::bind((LOOPBACK, 0)).unwrap();
    let mut workspace = Workspace::new();
    workspace.set("AWS_ENDPOINT", format!("http://{}", listener.local_addr().unwrap()));
    for (name, value) in [
        ("AWS_ALLOW_HTTP", "true"),
        ("AWS_ACCESS_KEY_ID", "isobar"),
        ("AWS_SECRET_ACCESS_KEY", "only-for-tests"),
    ] {
        workspace.set(name, value);
    }
    std::thread::spawn(move || {
        for socket in listener.incoming().flatten() {
            let mut request = BufReader::new(&socket);
            let head = Vec::from_iter(
                request.by_ref().lines().map_while(Result::ok).take_while(|line| !line.is_empty()),
            );
            let length = head.iter().find_map(|header| header.strip_prefix("content-length: ")?.parse().ok());
            request.read_exact(&mut vec![0; length.unwrap_or(0)]).unwrap();
            let (status, body) = match &head[0] {
                line if line.contains("list-type") => (200, "<ListBucketResult></ListBucketResult>"),
                line if line.starts_with("GET") => (404, ""),
                _ => (200, "<DeleteResult><Deleted><Key>probe</Key></Deleted></DeleteResult>"),
            };
            let _ = write!(
                &socket,
                "HTTP/1.1 {status} -\r\nETag: \"1\"\r\nConnection: close\r\nContent-Length: {}\r\n\r\n{body}",
                body.len()
            );
        }
    });
    let outcome = workspace.run("run job.sql --state-dir s3://jobs/state");
    assert!(outcome.status != Some(0) && outcome.stderr.contains("ignores If-None-Match"), "{outcome:?}");
    assert!(files_in(&workspace.path("out")).is_empty());
}
