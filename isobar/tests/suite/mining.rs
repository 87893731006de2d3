//! The ready-made miners, on files as people save them.

use serde_json::{Value, json};

use crate::harness::flux::RUN;
use crate::harness::workspace::Workspace;

const ITEMSETS: &str = include_str!("../../../topologies/frequent-itemsets.yaml");
const CLUSTREAM: &str = include_str!("../../../topologies/clustream.yaml");
const DETERMINIZATION: &str = include_str!("../../../topologies/determinization.yaml");
const DRILL: &str = "--set drill.rescale-interval=20ms --set batch.rows=50";

fn with_input(topology: &str, input: &str) -> Workspace {
    let workspace = Workspace::empty();
    workspace.write("job.yaml", topology);
    workspace.write("input", input);
    workspace
}

fn mine(workspace: &Workspace, settings: &str) -> Vec<Value> {
    let text = workspace.succeed(&format!("{RUN} --set input=input {settings}"));
    let mut rows: Vec<Value> = text.lines().map(|line| serde_json::from_str(line).unwrap()).collect();
    rows.sort_by_key(Value::to_string);
    rows
}

fn assert_refused(workspace: &Workspace, settings: &str, status: i32, causes: &[&str]) {
    workspace.run(&format!("{RUN} --set input=input {settings}")).assert_fails(status, causes);
}

#[test]
fn frequent_itemsets_are_found_through_rescales() {
    let baskets = String::from_iter((0..3000).map(|n| match n % 3 {
        0 => format!("tea  jam tea rare{n} \r\n\r\n"),
        1 => "jam\tbun\r\n".into(),
        _ => "jam\r\n".into(),
    }));
    let workspace = with_input(ITEMSETS, &format!("\u{feff}{baskets}"));
    let mut expected = [
        (&["bun"][..], 1000),
        (&["bun", "jam"], 1000),
        (&["jam"], 3000),
        (&["jam", "tea"], 1000),
        (&["tea"], 1000),
    ]
    .map(|(items, count)| json!({"items": items, "count": count}));
    expected.sort_by_key(Value::to_string);
    assert_eq!(mine(&workspace, "--set support=0.3"), expected);
    assert_eq!(mine(&workspace, &format!("--set support=0.3 {DRILL}")), expected);
    assert_refused(&workspace, "--set support=1.5", 2, &["support", "1.5"]);
    assert_refused(&workspace, "--set min-tolerance=0.004 --set max-tolerance=0.001", 2, &["inverted"]);
    workspace.write("input", "");
    assert!(mine(&workspace, "").is_empty());
}

#[test]
fn clusters_are_found_in_the_columns_that_are_chosen() {
    let points = String::from_iter((0..6000).map(|n| format!("{},tcp,{}\r\n", n % 3 * 100 + n % 2, n % 3)));
    let workspace = with_input(CLUSTREAM, &format!("x,kind,y\r\n{points}"));
    let chosen = "--set clusters=3 --set features=1,3";
    for drill in ["", DRILL] {
        let mut found = Vec::from_iter(
            mine(&workspace, &format!("{chosen} --set skip-lines=1 {drill}")).iter().map(|row| {
                (
                    [0, 1].map(|index| (row["centre"][index].as_f64().unwrap() * 10.0).round() as i64),
                    row["points"].as_u64().unwrap(),
                )
            }),
        );
        found.sort_unstable();
        assert_eq!(found, [([5, 0], 2000), ([1005, 10], 2000), ([2005, 20], 2000)]);
    }
    assert_refused(&workspace, chosen, 1, &["line 1", "skip-lines=1"]);
    assert_refused(&workspace, "--set skip-lines=1", 1, &["column 2 is 'tcp', which is not a number"]);
    assert_refused(&workspace, "--set min-micro-clusters=50 --set max-micro-clusters=50", 2, &["empty"]);
}

#[test]
fn tags_are_chosen_for_the_queries() {
    let workspace =
        with_input(DETERMINIZATION, r#"{"id": "a", "tags": {"day": 0.55, "night": 0.4, "fog": 0.2}}"#);
    let queries = r#"{"query": ["day"]} {"query": ["night"]} {"query": ["fog"], "false_negative": 9} {"exclusive": ["day", "night"]}"#;
    workspace.write("queries", queries);
    let row = &mine(&workspace, "--set workload=queries")[0];
    assert_eq!(
        (&row["id"], &row["tags"], &row["optimal"]),
        (&json!("a"), &json!(["day", "fog"]), &json!(true))
    );
    assert!((row["cost"].as_f64().unwrap() - (0.45 + 0.4 + 0.8)).abs() < 1e-9);
    assert_eq!(mine(&workspace, "--set workload=queries --set objective=f-measure").len(), 1);
    workspace.write("input", "{\"tags\": {}}\n{\"tags\": {\"day\": 1.2}}\n");
    assert_refused(&workspace, "--set workload=queries", 1, &["line 2", "1.2"]);
    assert_refused(&workspace, "--set workload=absent", 2, &["cannot read absent"]);
}
