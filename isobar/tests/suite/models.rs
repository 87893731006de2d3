//! `isobar optimizer`, on tables and traces.

use serde_json::json;

use crate::harness::workspace::Workspace;

/// `latency` follows from `executors` and `batch`, and `slow` from `latency`.
fn table() -> String {
    let row = |index: u32| {
        let executors = 1 + index * 7 % 11;
        let batch = 1 + index * 5 % 13;
        let latency = 60.0 / f64::from(executors) + f64::from(batch);
        format!(
            "{executors},{batch},{},{latency},{}\n",
            ["a", "b"][index as usize % 2],
            if latency > 25.0 { "yes" } else { "no" }
        )
    };
    "executors,batch,zone,latency,slow\n".to_owned() + &String::from_iter((0..143).map(row))
}

const COMMANDS: [&str; 3] = [
    "optimizer evaluate t.csv --target latency --ignore slow",
    "optimizer classify t.csv --test t.csv --target slow --ignore latency",
    "optimizer search t.csv --minimize latency --ignore slow --trials 15 --seed 3",
];

#[test]
fn a_table_gives_the_same_answers_however_it_was_saved() {
    let workspace = Workspace::empty();
    let answers = |text: &str| {
        workspace.write("t.csv", text);
        COMMANDS.map(|command| workspace.json(command))
    };
    let clean @ [evaluated, classified, searched] = &answers(&table());
    assert!(
        evaluated["rae"].as_object().unwrap().len() == 5 && evaluated["rae"]["edk"].as_f64() < Some(0.2),
        "{evaluated}"
    );
    assert!(
        classified["root"] == "executors" && classified["accuracy"].as_f64() > Some(0.97),
        "{classified}"
    );
    assert_eq!(
        (searched["tried"].as_array().unwrap().len(), &searched["best"]),
        (15, &json!(60.0 / 11.0 + 1.0))
    );

    let quoted = table().lines().map(|line| format!("\"{}\"\n", line.replace(',', "\",\""))).collect();
    for saved in [
        format!("\u{feff}{}", table().replace('\n', "\r\n")),
        table().replace(',', ", ") + "\n,,,,\n",
        quoted,
    ] {
        assert_eq!(answers(&saved), *clean);
    }
    assert!(!workspace.path(".data").exists());
}

#[test]
fn a_table_that_cannot_be_read_is_refused_with_its_cause() {
    let workspace = Workspace::empty();
    for (text, cause) in [
        (table().replace(',', " "), "line 1: the header is one field"),
        (table() + "1,2\n", "line 145: the row has 2 fields and the header has 5"),
        (table() + "\"1,500\",2,a,3,no\n", "line 145: \"1,500\" in the column 'executors' is not a number"),
        (table().replace("latency", "latancy"), "did you mean 'latancy'?"),
        (table().lines().take(9).map(|line| format!("{line}\n")).collect(), "gives 8 rows"),
        (String::new(), "t.csv is empty"),
    ] {
        workspace.write("t.csv", &text);
        workspace.run(COMMANDS[0]).assert_fails(2, &[cause]);
    }
}

#[test]
fn the_simulator_ranks_the_policies_and_repeats_itself() {
    let workspace = Workspace::empty();
    let point = |index: u32| {
        format!("2013-01-01 {:02}:{:02}:00,{}\n", index / 60, index % 60, 5 + (index % 60).abs_diff(30))
    };
    workspace.write("trace.csv", &("timestamp,value\n".to_owned() + &String::from_iter((0..180).map(point))));
    let cost = |flags: &str| {
        workspace.json(&format!("optimizer simulate --trace trace.csv {flags}"))["cost"].as_f64().unwrap()
    };
    let [oracle, learned, rates, threshold, fixed] = ["oracle", "learned", "rates", "threshold", "static"]
        .map(|policy| cost(&format!("--policy {policy}")));
    assert!(
        oracle < learned.min(fixed) && learned < rates.min(threshold),
        "{oracle} {learned} {rates} {threshold} {fixed}"
    );
    assert_eq!(cost(""), learned);
    assert!(cost("--nodes 1000") > 30.0 * learned);
    workspace.run("optimizer simulate --trace trace.csv --nodes 1001").assert_fails(2, &["1..=1000"]);
}

#[test]
fn a_refusal_names_the_option_that_reads_the_table() {
    let workspace = Workspace::empty();
    workspace.write("t.csv", &table());
    let clean = workspace.json(COMMANDS[0]);
    let european = "Läufe im März\n\n".to_owned() + &table().replace(',', ";").replace('.', ",");
    std::fs::write(
        workspace.path("t.csv"),
        Vec::from_iter(european.chars().map(|character| character as u8)),
    )
    .unwrap();
    workspace.run(COMMANDS[0]).assert_fails(2, &["t.csv", "--encoding"]);
    let command = format!("{} --encoding latin1", COMMANDS[0]);
    assert_eq!(workspace.json(&command), clean);
    assert_eq!(
        workspace.json(&format!("{command} --skip-lines 1 --delimiter ; --decimal-separator ,")),
        clean
    );
}
