//! Flux files of built-in components, the ready-made ones among them.

use std::collections::BTreeSet;

use crate::harness::flux::RUN;
use crate::harness::process::wait_until;
use crate::harness::workspace::{Workspace, committed, files_in};

const WORD_COUNT: &str = include_str!("../../../topologies/word-count.yaml");
const DRILL: &str = "--set drill.rescale-interval=20ms --set batch.rows=50";

fn with_file(yaml: &str) -> Workspace {
    let workspace = Workspace::empty();
    workspace.write("job.yaml", yaml);
    workspace
}

fn sorted(text: &str) -> Vec<&str> {
    let mut lines = Vec::from_iter(text.lines());
    lines.sort_unstable();
    lines
}

#[test]
fn words_are_counted_however_the_files_were_saved_and_named() {
    let loose = WORD_COUNT
        .replace("isobar.Results", "isobar.Results, parallelism: '2', configMethods: , properties: []");
    let workspace = with_file(&format!("\u{feff}{}", loose.replace('\n', "\r\n")));
    let name = "a: \"b\" #${c}.txt";
    workspace.write(name, "\u{feff}to be,\t\"or\r\n\r\n  naïve\u{a0}to\rbe,");
    let output = workspace.command(RUN).args(["--set", &format!("input={name}")]).output().unwrap();
    assert_eq!(
        sorted(&String::from_utf8(output.stdout).unwrap()),
        [
            r#"{"word":"\"or","count":1}"#,
            r#"{"word":"be,","count":2}"#,
            r#"{"word":"naïve","count":1}"#,
            r#"{"word":"to","count":2}"#
        ]
    );
    std::fs::write(workspace.path("old"), b"a\ncaf\xe9\n").unwrap();
    workspace.run(&format!("{RUN} --set input=old")).assert_fails(1, &["old, line 2", "not UTF-8"]);
    assert!(workspace.succeed(&format!("{RUN} --set input=old --set encoding=latin1")).contains("café"));
    workspace.write("empty", "");
    assert_eq!(workspace.succeed(&format!("{RUN} --set input=empty")), "");
}

#[test]
fn merged_words_are_counted_once_through_rescales_and_a_kill() {
    let workspace = with_file(WORD_COUNT);
    workspace.write("text", &String::from_iter((0..20_000).map(|n| format!("the {}\x0b{n}\n", n % 7))));
    let run = format!("{RUN} --set input=text");
    let expected = workspace.succeed(&format!("{run} --set merge=false"));
    assert!(expected.lines().count() == 20_001 && expected.contains(r#"{"word":"the","count":20000}"#));
    let run = format!("{run} {DRILL} --state-dir state --set execution.checkpointing.interval=50ms");
    let job = workspace.start(&format!("{run} --set source.rate=300"));
    wait_until("some checkpoints", || files_in(&workspace.path("state/state")).len() > 4);
    drop(job);
    let resumed = workspace.run(&run);
    assert_eq!(sorted(&resumed.stdout), sorted(&expected));
    assert!(resumed.report["components"][2]["rows_in"].as_u64() < Some(40_000));
}

#[test]
fn the_traffic_jam_is_found_where_it_is() {
    let workspace = with_file(include_str!("../../../topologies/traffic.yaml"));
    let run = format!("{RUN} --set vehicles=400 --set reports=48000");
    let jams = workspace.succeed(&run);
    let roads = BTreeSet::from_iter(jams.lines().map(|line| line.split('"').nth(3).unwrap()));
    assert_eq!(roads, ["Avenue 1", "Avenue 2"].into());
    assert_eq!(sorted(&workspace.succeed(&format!("{run} {DRILL}"))), sorted(&jams));
}

#[test]
fn a_rust_spout_and_keyed_state_are_exact_after_a_kill() {
    let files = "isobar.Table, properties: {options: {connector: filesystem, path: out, format: json}}";
    let yaml = include_str!("../../../topologies/spikes.yaml").replace("deviations: 6", "deviations: 2");
    let workspace = with_file(&yaml);
    let run = format!("{RUN} --set sensors=50 --set readings=20000 --set history=8");
    let expected = workspace.succeed(&run);
    workspace.write("job.yaml", &yaml.replace("isobar.Results", files));
    let run = format!("{run} --state-dir state --set execution.checkpointing.interval=50ms");
    for pace in ["--set source.rate=1000", &format!("--set source.rate=700 {DRILL}")] {
        let _job = workspace.start(&format!("{run} {pace}"));
        let before = committed(&workspace.path("out")).len();
        wait_until("more spikes", || committed(&workspace.path("out")).len() > before + 20);
    }
    workspace.succeed(&run);
    assert_eq!(committed(&workspace.path("out")), sorted(&expected));
}

#[test]
fn a_wrong_topology_is_refused_with_its_place_and_cause() {
    let last = "  - {from: count, to: print, grouping: {type: GLOBAL}}";
    let cycle = format!("{last}\n  - {{from: count, to: split, grouping: {{type: SHUFFLE}}}}");
    let custom = "CUSTOM, customClass: {className: com.acme.Mine}";
    for (from, to, message) in [
        (last, cycle.as_str(), "a cycle, split -> count -> split"),
        (last, "", "the bolt `print`: no stream leads to it"),
        (
            "type: GLOBAL",
            "type: GLOBAL, streamId: totals",
            "`count` has no stream `totals`; the streams that it declares are `default`",
        ),
        (
            "args: [word]",
            "args: [wrod]",
            "the bolt `count`: the rows from split have no field `wrod`, only `word`",
        ),
        ("{field: line}", "{field: text}", "the bolt `split`: the rows from lines have no field `text`"),
        ("{field: line}", "{feild: line}", "unknown field `feild`"),
        ("to: print", "to: pritn", "there is no component `pritn`"),
        ("to: print", "to: lines", "`lines` is a spout"),
        ("id: print", "id: count", "two components have the id `count`"),
        ("isobar.Count", "org.apache.storm.testing.TestWordCounter", "isobar cannot run a Java class"),
        ("isobar.Count", "isobar.Cuont", "did you mean isobar.Count?"),
        ("isobar.Split", "isobar.Split, parallelism: 0", "must be from 1 to 32768"),
        ("isobar.Split", "isobar.Split, paralelism: 2", "at bolts[0].paralelism: unknown field"),
        ("type: GLOBAL", &format!("type: {custom}"), "the Java class com.acme.Mine"),
        ("FIELDS, args: [word]", "SHUFFLE", "it keeps state by key"),
        ("bolts:", "components: [{id: a, className: java.util.Date}]\nbolts:", "isobar runs no Java"),
        ("format: raw", "format: raw, pth: x", "the spout `lines`: the option 'pth' is not supported"),
        ("[line STRING]", "[line]", "needs a name and a type"),
        ("${input}", "${inptu}", "${inptu} has no value; add --set inptu="),
        ("  encoding:", "\tencoding:", "line 6"),
        ("utf-8", &"[".repeat(500_000), "the YAML is wrong"),
    ] {
        with_file(&WORD_COUNT.replace(from, to))
            .run("explain job.yaml --set input=x")
            .assert_fails(2, &["job.yaml: ", message]);
    }
}
