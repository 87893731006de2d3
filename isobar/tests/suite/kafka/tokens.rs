//! OAUTHBEARER, against a real broker that takes unsigned tokens and checks when they expire.

use std::io::Write;
use std::net::TcpListener;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::{SystemTime, UNIX_EPOCH};

use base64::prelude::*;

use crate::harness::kafka::Broker;
use crate::harness::process::wait_until;
use crate::harness::services::{LOOPBACK, free_port, read_request};
use crate::harness::workspace::Workspace;

const LIFE_SECONDS: u64 = 4;
const MODULE: &str = "org.apache.kafka.common.security.oauthbearer.OAuthBearerLoginModule";

fn now() -> u64 {
    SystemTime::now().duration_since(UNIX_EPOCH).unwrap().as_secs()
}

/// Gives its URL, and the time at which it last gave a token.
fn start_issuer() -> (String, Arc<AtomicU64>) {
    let listener = TcpListener::bind((LOOPBACK, 0)).unwrap();
    let url = format!("http://{}/token", listener.local_addr().unwrap());
    let issued_at = Arc::new(AtomicU64::new(0));
    let latest = issued_at.clone();
    std::thread::spawn(move || {
        for mut client in listener.incoming().flatten() {
            let request = read_request(&client).unwrap_or_default();
            let is_known = request.contains(&BASE64_STANDARD.encode("etl:only-for-tests"))
                && request.ends_with("grant_type=client_credentials&scope=rows");
            let claims = format!(r#"{{"sub":"etl","iat":{},"exp":{}}}"#, now() - 1, now() + LIFE_SECONDS + 1);
            let token =
                [r#"{"alg":"none"}"#, &claims, ""].map(|part| BASE64_URL_SAFE_NO_PAD.encode(part)).join(".");
            let answer = match is_known {
                true => {
                    format!("200 OK\r\n\r\n{{\"access_token\":\"{token}\",\"expires_in\":{LIFE_SECONDS}}}")
                }
                false => "401 Unauthorized\r\n\r\n{\"error\":\"invalid_client\"}".into(),
            };
            let _ = write!(client, "HTTP/1.0 {answer}");
            latest.store(now(), Ordering::Relaxed);
        }
    });
    (url, issued_at)
}

#[test]
#[ignore = "needs the services that scripts/test installs"]
fn every_client_renews_its_token_while_the_job_idles() {
    let port = free_port();
    let settings = format!(
        "sasl.enabled.mechanisms=OAUTHBEARER\nconnections.max.reauth.ms=3600000\n\
         listener.security.protocol.map=PLAINTEXT:PLAINTEXT,CONTROLLER:PLAINTEXT,SASL_PLAINTEXT:SASL_PLAINTEXT\n\
         listener.name.sasl_plaintext.oauthbearer.sasl.jaas.config={MODULE} required unsecuredLoginStringClaim_sub=\"broker\";"
    );
    let broker = Broker::start_with(&format!(",SASL_PLAINTEXT://{LOOPBACK}:{port}"), &settings, &[]);
    broker.create("in", 1);
    broker.create("out", 1);
    let (issuer, issued_at) = start_issuer();
    let script = |secret: &str| {
        let table = |name: &str, more: &str| {
            format!(
                "CREATE TABLE `{name}` (n INT) WITH ('connector' = 'kafka', 'topic' = '{name}', 'format' = 'csv', {more},
                     'properties.bootstrap.servers' = '{LOOPBACK}:{port}', 'properties.security.protocol' = 'SASL_PLAINTEXT',
                     'properties.sasl.mechanism' = 'OAUTHBEARER', 'properties.sasl.oauthbearer.token.endpoint.url' = '{issuer}',
                     'properties.sasl.jaas.config' = '{MODULE} required clientId=\"etl\" clientSecret=\"{secret}\" scope=\"rows\" extension_pool=\"a\";');"
            )
        };
        let source = table(
            "in",
            "'scan.startup.mode' = 'earliest-offset', 'scan.topic-partition-discovery.interval' = '500 ms'",
        );
        format!(
            "{source} {} INSERT INTO `out` SELECT n FROM `in`",
            table("out", "'sink.delivery-guarantee' = 'exactly-once'")
        )
    };
    let mut workspace = Workspace::empty();
    let refused = workspace.try_query(&script("mistaken"));
    refused.assert_fails(1, &["invalid_client", "check the client's id, secret and scope"]);
    assert!(!refused.stderr.contains("mistaken"));

    workspace.write("job.sql", &script("only-for-tests"));
    let _job = workspace.listen("run job.sql --state-dir state --set execution.checkpointing.interval=200ms");
    broker.send("in", 0, ["1"]);
    wait_until("the first row", || broker.values("out") == ["1"]);
    let first_tokens_end = now() + LIFE_SECONDS + 1;
    wait_until("the first tokens to expire", || issued_at.load(Ordering::Relaxed) > first_tokens_end);
    broker.grow("in", 2);
    broker.send("in", 1, ["2"]);
    wait_until("the row of a new partition", || broker.values("out") == ["1", "2"]);
    assert_eq!(workspace.json("status job")["restarts"], 0);
}
