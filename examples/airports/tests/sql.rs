//! A script can use the function and the connector that the example registers.

#![cfg(test)]

use std::process::Command;

/// The exit status, and all that was printed.
fn run(script: &str) -> (Option<i32>, String) {
    let folder = tempfile::tempdir().unwrap();
    std::fs::write(folder.path().join("job.sql"), script).unwrap();
    let mut command = Command::new(env!("CARGO_BIN_EXE_airports"));
    command
        .current_dir(&folder)
        .env("XDG_DATA_HOME", folder.path())
        .args(["run", "job.sql", "--format", "csv"]);
    let output = command.output().unwrap();
    (output.status.code(), String::from_utf8([output.stdout, output.stderr].concat()).unwrap())
}

#[test]
fn by_its_name_and_as_flink_declares_it() {
    let query = "SELECT LATENESS(d) AS a, lateness(15) AS b FROM (VALUES (3)) AS t (d)";
    for declaration in ["", "CREATE TEMPORARY FUNCTION lateness AS 'org.example.Lateness' LANGUAGE JAVA;"] {
        let (status, printed) = run(&format!("{declaration}{query}"));
        assert!(status == Some(0) && printed.starts_with("a,b\non time,late\n"), "{printed}");
    }
}

#[test]
fn a_wrong_call_is_refused_and_an_error_fails_the_job() {
    for (call, status, message) in [
        ("lateness('x')", 2, "`minutes` of lateness must be INT"),
        ("lateness(1, 2)", 2, "takes 1 arguments"),
        ("lateness(NULL)", 1, "the function lateness: the field `minutes` is NULL"),
    ] {
        let outcome = run(&format!("SELECT {call} FROM (VALUES (3)) AS t (d)"));
        assert!(outcome.0 == Some(status) && outcome.1.contains(message), "{outcome:?}");
    }
}

#[test]
fn its_own_connector_is_read_and_checked_like_any_other() {
    let script = |options| {
        format!("CREATE TABLE t (n BIGINT) WITH ('connector' = 'countdown'{options}); SELECT n FROM t")
    };
    let (status, printed) = run(&script(", 'from' = '3'"));
    assert!(status == Some(0) && printed.starts_with("n\n3\n2\n1\n"), "{printed}");
    let (status, printed) = run(&script(", 'form' = '3'"));
    assert!(status == Some(2) && printed.contains("did you mean 'from'?"), "{printed}");
}
