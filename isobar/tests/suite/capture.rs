//! Change capture: whole pipelines through kills, and what each database can do to a job that follows it.

mod mysql;
mod postgres;

use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use nix::sys::signal::Signal;
use rand::prelude::*;

use crate::harness::database::Database;
use crate::harness::lake::Lake;
use crate::harness::mysql::{MySql, rows};
use crate::harness::process::{Process, wait_until};
use crate::harness::workspace::{RESUME, Workspace, has_read};

/// `scripts/chaos` runs the same with more.
const KILLS: usize = 5;
const ORDERS: i64 = 3000;
const SMALL_CHUNKS: &str = "'scan.incremental.snapshot.chunk.size' = '100'";
const OFTEN: &str = "SET 'execution.checkpointing.interval' = '200 ms';";

/// Starts the workspace's job, on the state that it has.
fn start(workspace: &mut Workspace, script: &str) -> Process {
    workspace.write("job.sql", &format!("{OFTEN} {script}"));
    workspace.listen(RESUME)
}

/// Stops it once all that it has read is in a checkpoint.
#[track_caller]
fn stop(mut job: Process) {
    job.signal(Signal::SIGTERM);
    assert_eq!(job.wait_to_exit(), Some(0), "{}", job.log());
}

#[track_caller]
fn assert_fails(mut job: Process, messages: &[&str]) {
    assert_eq!(job.wait_to_exit(), Some(1), "{}", job.log());
    for message in messages {
        assert!(job.log().contains(message), "no \"{message}\" in: {}", job.log());
    }
}

/// Waits until the job has made its copy what the source is.
#[track_caller]
fn wait_for_copy(job: &Process, mut copy: impl FnMut() -> Vec<String>, mut source: Vec<String>) {
    source.sort();
    assert!(!source.is_empty());
    wait_until("the copy", || {
        assert!(!job.log().contains("\nerror:"), "{}", job.log());
        let mut found = copy();
        found.sort();
        found == source
    });
}

/// A statement that both databases take, on `orders (id, customer, amount)` and `customers (id, region)`.
fn random_change(random: &mut StdRng, serial: i64) -> String {
    let id = random.random_range(0..ORDERS + serial);
    let [customer, number] = [50, 7].map(|limit| random.random_range(0..limit));
    match random.random_range(0..10) {
        0 | 1 => format!("INSERT INTO orders VALUES ({}, {customer}, {number})", ORDERS + serial),
        2 => format!("DELETE FROM orders WHERE id = {id}"),
        // To a key that the snapshot has passed.
        3 => format!("UPDATE orders SET id = -{serial} - 1 WHERE id = {id}"),
        4 => format!("UPDATE customers SET region = 'r{number}' WHERE id = {customer}"),
        5 => format!("UPDATE orders SET amount = amount + 1 WHERE id BETWEEN {id} AND {id} + 40"),
        _ => format!("UPDATE orders SET customer = {customer}, amount = amount + {number} WHERE id = {id}"),
    }
}

fn shop() -> String {
    let orders = Vec::from_iter((0..ORDERS).map(|id| format!("({id}, {}, {})", id % 50, id % 11))).join(", ");
    let customers = Vec::from_iter((0..50).map(|id| format!("({id}, 'r{}')", id % 7))).join(", ");
    format!(
        "CREATE TABLE orders (id bigint PRIMARY KEY, customer int, amount int); INSERT INTO orders VALUES {orders};
         CREATE TABLE customers (id int PRIMARY KEY, region text); INSERT INTO customers VALUES {customers}"
    )
}

/// Kills a job that is being rescaled, in its snapshot and after it, while `change` runs. Gives its last run.
fn through_kills(
    workspace: &mut Workspace,
    script: &str,
    kills: usize,
    mut change: impl FnMut(&str) + Send,
) -> Process {
    workspace.write("job.sql", &format!("{OFTEN} {script}"));
    let is_over = AtomicBool::new(false);
    std::thread::scope(|scope| {
        scope.spawn(|| {
            let mut random = StdRng::seed_from_u64(1);
            // It ends by itself if the test fails.
            for serial in (0..20_000).take_while(|_| !is_over.load(Ordering::Relaxed)) {
                change(&random_change(&mut random, serial));
                std::thread::sleep(Duration::from_millis(10));
            }
        });
        let mut random = StdRng::seed_from_u64(2);
        for kill in 0..kills {
            let mut job = workspace
                .listen(&format!("{RESUME} --set drill.rescale-interval=100ms --set source.rate=1500"));
            let read = workspace.wait_for_report("job", "a move", |report| {
                report["reconfiguration_count"].as_u64() > Some(0)
            });
            workspace.wait_for_report(
                "job",
                "rows",
                has_read(read["rows_in"].as_u64().unwrap() + random.random_range(0..400)),
            );
            if kill % 2 == 0 {
                workspace.wait_for_checkpoint();
            }
            job.signal(Signal::SIGKILL);
            job.wait_to_exit();
        }
        is_over.store(true, Ordering::Relaxed);
    });
    workspace.listen(RESUME)
}

pub fn join_postgresql_into_iceberg(kills: usize, mut lake: Lake) {
    let database = Database::start();
    database.query(&shop());
    let query =
        "SELECT MOD(ABS(o.id), 40) AS shelf, region, COUNT(*) AS n, SUM(amount) AS total, MAX(o.id) AS latest
        FROM orders o JOIN customers c ON o.customer = c.id GROUP BY MOD(ABS(o.id), 40), region";
    let script = format!(
        "CREATE TABLE orders (id BIGINT PRIMARY KEY NOT ENFORCED, customer INT, amount INT) WITH ({}, {SMALL_CHUNKS});
         CREATE TABLE customers (id INT PRIMARY KEY NOT ENFORCED, region STRING) WITH ({});
         CREATE TABLE totals (shelf BIGINT, region STRING, n BIGINT, total INT, latest BIGINT, PRIMARY KEY (shelf, region) NOT ENFORCED)
             WITH ({}, 'partitioning' = 'bucket(2, n)');
         INSERT INTO totals {query}",
        database.captured("orders"),
        database.captured("customers"),
        lake.table("totals")
    );
    let mut client = database.connect();
    let mut workspace = Workspace::empty();
    let job = through_kills(&mut workspace, &script, kills, |change| client.batch_execute(change).unwrap());
    wait_for_copy(&job, || lake.rows("totals"), database.query(query));
}

pub fn copy_mysql_to_postgresql(kills: usize) {
    let source = MySql::start();
    let target = Database::start();
    source.query(&shop());
    target.query("CREATE TABLE copy (id bigint PRIMARY KEY, customer int, amount int)");
    let script = format!(
        "CREATE TABLE orders (id BIGINT PRIMARY KEY NOT ENFORCED, customer INT, amount INT) WITH ({}, {SMALL_CHUNKS});
         CREATE TABLE copy WITH ({}) LIKE orders (EXCLUDING OPTIONS);
         INSERT INTO copy SELECT * FROM orders",
        source.captured("orders"),
        target.table("copy")
    );
    let mut conn = source.connect();
    let mut workspace = Workspace::empty();
    let job = through_kills(&mut workspace, &script, kills, |change| drop(rows(&mut conn, change)));
    wait_for_copy(&job, || target.query("TABLE copy"), source.query("TABLE orders"));
}

#[test]
#[ignore = "needs the services that scripts/test installs"]
fn a_join_of_postgresql_tables_reaches_iceberg_through_kills() {
    join_postgresql_into_iceberg(KILLS, Lake::in_folder());
}

#[test]
#[ignore = "needs the services that scripts/test installs"]
fn mysql_reaches_postgresql_through_kills() {
    copy_mysql_to_postgresql(KILLS);
}

/// Each counter only rises, so a repeat between the snapshot and the log would show as a fall.
fn assert_no_value_goes_back(options: &str, mut run: impl FnMut(&str) + Send) {
    let rows = Vec::from_iter((0..2000).map(|id| format!("({id}, 0)"))).join(", ");
    run(&format!("CREATE TABLE counters (id int PRIMARY KEY, n int); INSERT INTO counters VALUES {rows}"));
    let workspace = Workspace::empty();
    let table = "CREATE TABLE t (id INT PRIMARY KEY NOT ENFORCED, n INT)";
    workspace.write(
        "job.sql",
        &format!(
            "{table} WITH ({options}, 'scan.incremental.snapshot.chunk.size' = '20'); SELECT id, n FROM t"
        ),
    );
    let job = workspace.start("run job.sql --format csv --set batch.rows=1");
    let mut rounds = 0;
    wait_until("the snapshot", || {
        (0..5).for_each(|_| run("UPDATE counters SET n = n + 1 WHERE MOD(id, 100) = 0"));
        rounds += 5;
        job.log().contains("+I,1999,0")
    });
    wait_until("the last change", || job.log().contains(&format!(",1900,{rounds}\n")));
    let mut latest = [-1; 2000];
    for line in job.log().lines().filter_map(|line| line.strip_prefix("+I,").or(line.strip_prefix("+U,"))) {
        let (id, n) = line.split_once(',').unwrap();
        let before = std::mem::replace(&mut latest[id.parse::<usize>().unwrap()], n.parse().unwrap());
        assert!(before < n.parse().unwrap(), "{line} after {before}");
    }
    assert!(!latest.contains(&-1));
    stop(job);
}
