//! Users' text stays text, on a terminal and in a spreadsheet.

use std::process::Command;

use crate::harness::Job;
use crate::harness::process::output_of;
use crate::harness::workspace::{Workspace, committed, files_in};

const TITLE: &str = "\x1b]0;title\x07\u{9b}2J";

#[test]
fn no_value_or_name_commands_a_terminal() {
    let workspace = Workspace::empty();
    workspace.write("value.sql", &format!("SELECT '{TITLE}'"));
    workspace.write(
        "print.sql",
        &format!("CREATE TABLE `{TITLE}` WITH ('connector' = 'print') AS SELECT '{TITLE}' AS s"),
    );
    workspace.write("wrong.sql", &format!("SELECT `{TITLE}`"));
    for arguments in [
        "run value.sql",
        "run value.sql --format csv",
        "run print.sql",
        "explain print.sql",
        "run wrong.sql",
        "check wrong.sql",
    ] {
        // `script` gives the command a terminal.
        let mut on_terminal = Command::new("script");
        on_terminal.args(["--quiet", "--command", &format!("\"$ISOBAR\" {arguments}"), "/dev/null"]);
        on_terminal.env("ISOBAR", env!("CARGO_BIN_EXE_isobar")).env("XDG_DATA_HOME", workspace.path(".data"));
        let shown =
            output_of(on_terminal.stdin(std::process::Stdio::null()).current_dir(workspace.path(""))).stdout;
        let shown = String::from_utf8(shown).unwrap().replace("\x1b[K", "");
        assert!(
            shown.contains("]0;title") && !shown.contains(['\x1b', '\x07', '\u{9b}']),
            "{arguments}: {shown:?}"
        );
    }
    assert!(workspace.succeed("run value.sql --format csv").contains(TITLE));
}

#[test]
fn formulas_are_defused_when_that_is_asked_and_numbers_stay_numbers() {
    let rows = "SELECT * FROM (VALUES ('=1+1', -5), ('@a,b', 1), ('a=b', 2)) AS t (`=s`, n)";
    let defused = ["\"'@a,b\",1", "'=1+1,-5", "a=b,2"];
    let printed = Job::new(rows).arguments("--defuse-formulas").run();
    assert!(printed.sorted_rows() == defused && printed.stdout.starts_with("'=s,n\n"), "{printed:?}");
    assert_eq!(Job::new(rows).run().rows()[0], "=1+1,-5");

    let workspace = Workspace::empty();
    let options =
        "'connector' = 'filesystem', 'path' = 'out', 'format' = 'csv', 'csv.defuse-formulas' = 'true'";
    workspace.query(&format!("CREATE TABLE o WITH ({options}) AS {rows}"));
    assert_eq!(committed(&workspace.path("out")), ["\"'=1+1\",-5", defused[0], defused[2]]);
}

#[test]
fn a_partition_stays_inside_its_table_whatever_its_value() {
    let workspace = Workspace::empty();
    let table = "CREATE TABLE o (n INT, p STRING) PARTITIONED BY (p) WITH ('connector' = 'filesystem', 'path' = 'a/out', 'format' = 'csv');";
    let rows = format!("VALUES (1, '../../up'), (2, '..'), (3, '{TITLE}')");
    workspace.query(&format!("{table} INSERT INTO o {rows}"));
    let files = files_in(&workspace.path("a/out"));
    assert!(
        files.len() == 3 && files.iter().all(|file| !file.to_str().unwrap().contains(char::is_control)),
        "{files:?}"
    );
    assert_eq!(
        workspace.query(&format!("{table} SELECT * FROM o")),
        ["1,../../up", "2,..", &format!("3,{TITLE}")]
    );
}
