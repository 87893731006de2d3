//! `isobar serve`, and the commands that look after a job.

use nix::sys::signal::Signal;

use crate::harness::cluster::TWO_WORKERS;
use crate::harness::process::{Process, is_alive, wait_until};
use crate::harness::workspace::{FULL_SPEED, SCRIPT, Workspace};

const SERVE: &str = "serve --state-dir state";

fn serve_a_job(settings: &str) -> (Process, Workspace) {
    let mut workspace = Workspace::new();
    let server = workspace.listen(SERVE);
    workspace.succeed(&format!("submit job.sql --name job {settings}"));
    workspace.wait_for_progress();
    (server, workspace)
}

#[test]
fn a_drilled_job_survives_the_server_being_killed_and_being_ended() {
    let (server, mut workspace) = serve_a_job(&format!("{TWO_WORKERS} --set drill.rescale-interval=30ms"));
    workspace.run(&format!("{SERVE} --listen 127.0.0.1:0")).assert_fails(2, &["another server uses"]);
    let workers = server.children();
    drop(server);
    wait_until("the workers to end", || !workers.iter().any(|worker| is_alive(*worker)));

    let mut server = workspace.listen(SERVE);
    let report = workspace.wait_for_progress();
    assert!(report["restarts"] == 0 && report["reconfigurations"].as_array().unwrap().len() > 3, "{report}");
    server.signal(Signal::SIGTERM);
    assert_eq!(server.wait_to_exit(), Some(0));

    let server = workspace.listen(SERVE);
    workspace.finish();
    workspace.assert_output_is_exact();
    drop(server);
    let _server = workspace.listen(SERVE);
    assert_eq!(workspace.json("list")[0]["state"], "finished");
    workspace.succeed("forget job");
    workspace.run("status job").assert_fails(2, &["there is no job \"job\""]);
    assert_eq!(workspace.path("state/checkpoints").read_dir().unwrap().count(), 0);
}

#[test]
fn a_savepoint_restores_at_another_parallelism_and_outlives_its_job() {
    let (_server, workspace) = serve_a_job("--set parallelism.default=3");
    workspace.run("submit job.sql").assert_fails(2, &["a job called job is running"]);
    let earlier = workspace.succeed("savepoint job");
    let last = workspace.succeed("stop job");
    assert!(earlier != last && workspace.json("status job")["state"] == "stopped");
    workspace.succeed("kill job");

    workspace.run("submit job.sql --from-savepoint in").assert_fails(2, &["there is no savepoint at"]);
    workspace.succeed(&format!("submit job.sql {TWO_WORKERS} --from-savepoint {last}"));
    workspace.wait_for_progress();
    let again = workspace.succeed("stop job");
    workspace.succeed(&format!(
        "run job.sql {FULL_SPEED} --set parallelism.default=5 --state-dir own --from-savepoint {again}"
    ));
    workspace.assert_output_is_exact();
}

#[test]
fn an_update_keeps_what_fits_drops_only_with_a_flag_and_rolls_back_if_it_fails() {
    let (_server, workspace) = serve_a_job("");
    workspace.write("drops.sql", &SCRIPT.replace("INTERVAL '20' SECOND", "INTERVAL '30' SECOND"));
    assert_eq!(
        workspace.succeed("update job drops.sql --dry-run"),
        "State kept: events, copies, totals
State new: window-1
State dropped: window-1
- events keeps its place in the input.
- copies keeps its uncommitted output.
- window-1 starts empty, with the rows that come next.
- totals keeps its uncommitted output.
- window-1 loses COUNT(DISTINCT id), SUM(id) by k: it has other windows.
"
    );
    workspace.run("update job drops.sql").assert_fails(2, &["no use for the state of window-1"]);
    workspace.write("wrong.sql", "SELECT nothing");
    workspace.run("update job wrong.sql").assert_fails(2, &["wrong.sql, line 1"]);

    // Even state that it would have dropped comes back.
    let absent = "CREATE TABLE absent (n INT) WITH ('connector' = 'filesystem', 'path' = 'absent.csv', 'format' = 'csv'); SELECT * FROM absent";
    workspace.write("fails.sql", &(SCRIPT.replace("SUM(id)", "MIN(id)") + absent));
    workspace
        .run("update job fails.sql --drop-state")
        .assert_fails(1, &["the update was rolled back", "there is no file at 'absent.csv'"]);
    workspace.wait_for_progress();

    // A new query comes first, so that the old window gets another name.
    let added = "CREATE TABLE log (k INT, n BIGINT) WITH ('connector' = 'print'); INSERT INTO log SELECT k, COUNT(note) FROM
        TABLE(TUMBLE(TABLE events, DESCRIPTOR(ts), INTERVAL '1' MINUTE)) WHERE k = 5 GROUP BY window_start, window_end, k; INSERT INTO copies";
    workspace.write("job.sql", &SCRIPT.replace("INSERT INTO copies", added));
    assert_eq!(
        workspace.succeed("update job job.sql"),
        "State kept: events, copies, window-2, totals\nState new: window-1\nState dropped: none\njob is running.\n"
    );
    wait_until("a printed row", || workspace.succeed("logs job").contains("+I[5, "));
    workspace.finish();
    workspace.assert_output_is_exact();
}

#[test]
fn state_is_kept_only_where_it_means_the_same() {
    let mut workspace = Workspace::new();
    let _server = workspace.listen(SERVE);
    let script = |query: &str| {
        format!(
            "CREATE TABLE t (a INT, b INT) WITH ('connector' = 'datagen', 'rows-per-second' = '1'); {query}"
        )
    };
    workspace.write(
        "job.sql",
        &script("SELECT n, COUNT(*) FROM (SELECT a, SUM(b) AS n FROM t WHERE b > 0 GROUP BY a) GROUP BY n"),
    );
    workspace.succeed("submit job.sql");
    for (query, dropped) in [
        (
            "SELECT m + 1, COUNT(*) AS c FROM (SELECT SUM(b) AS m, a FROM t WHERE b > 5 GROUP BY a) GROUP BY m",
            0,
        ),
        ("SELECT n, COUNT(*) FROM (SELECT b, SUM(a) AS n FROM t GROUP BY b) GROUP BY n", 2),
        // The inner one fills the new outer one.
        ("SELECT n, MAX(a) FROM (SELECT a, SUM(b) AS n FROM t GROUP BY a) GROUP BY n", 1),
        ("SELECT n, COUNT(*) FROM (SELECT a, SUM(b) AS n FROM t GROUP BY a) WHERE n > 3 GROUP BY n", 0),
    ] {
        workspace.write("job.sql", &script(query));
        assert_eq!(
            workspace.json("update job job.sql --dry-run")["changes"]["dropped"].as_array().unwrap().len(),
            dropped,
            "{query}"
        );
    }
}

#[test]
fn a_job_at_its_memory_limit_or_with_a_bad_row_fails_and_says_why_while_another_carries_on() {
    let (_server, workspace) = serve_a_job("");
    workspace.write("greedy.sql", "SET 'resources.max-memory' = '150 mb';
        CREATE TABLE t (s STRING) WITH ('connector' = 'datagen', 'rows-per-second' = '1000000', 'fields.s.length' = '20');
        CREATE TABLE o (n BIGINT) WITH ('connector' = 'blackhole'); SET 'batch.rows' = '500';
        INSERT INTO o SELECT COUNT(DISTINCT REPEAT(s, 200)) FROM t");
    workspace.write("bad.csv", "1\nx\n");
    workspace.write("bad.sql", "CREATE TABLE t (n INT) WITH ('connector' = 'filesystem', 'path' = 'bad.csv', 'format' = 'csv'); SELECT * FROM t");
    for (name, words) in [
        ("greedy", ["keys in group-1", "raise 'resources.max-memory' from 150 MB"]),
        ("bad", ["bad.csv, line 2", "failed 3 times in a row"]),
    ] {
        workspace.run(&format!("submit {name}.sql"));
        let error =
            workspace.wait_for_report(name, "the failure", |report| report["state"] == "failed")["error"]
                .to_string();
        assert!(words.iter().all(|words| error.contains(words)), "{error}");
    }
    assert!(workspace.succeed("logs bad").contains("Recovering in 100 ms"));
    workspace.write("bad.csv", "1\n2\n");
    workspace.succeed("update bad bad.sql");
    assert_eq!(
        workspace.wait_for_report("bad", "the end", |report| report["state"] == "finished")["rows_out"],
        2
    );
    assert_eq!(workspace.wait_for_progress()["restarts"], 0);
}

#[test]
fn a_rescale_pins_its_components_and_a_wrong_one_is_refused() {
    let (_server, workspace) = serve_a_job("--set drill.rescale-interval=20ms");
    workspace.run("rescale job windw-1=2").assert_fails(2, &["did you mean 'window-1'?"]);
    workspace.run("rescale job window-1=0").assert_fails(2, &["from 1 to 128 executors"]);
    workspace.run("rescale job totals=129").assert_fails(2, &["totals can have from 1 to 128 executors"]);
    // Some of these come while the drill is in the middle of a move.
    for count in 8..20 {
        let report = workspace.json(&format!("rescale job window-1={count}"));
        let window =
            report["components"].as_array().unwrap().iter().find(|component| component["id"] == "window-1");
        assert_eq!(window.unwrap()["executors"], count);
    }
    let pinned_at = workspace.json("rescale job window-1=7")["reconfigurations"].as_array().unwrap().len();
    let report = workspace.wait_for_report("job", "more drills", |report| {
        report["reconfigurations"].as_array().unwrap().len() > pinned_at + 5
    });
    assert!(
        report["reconfigurations"].as_array().unwrap()[pinned_at..]
            .iter()
            .all(|decision| decision["to"]["executors"]["window-1"] == 7)
    );
    assert_eq!(workspace.json("kill job")["state"], "stopped");
    workspace.run("stop job").assert_fails(2, &["the job job has stopped"]);
}
