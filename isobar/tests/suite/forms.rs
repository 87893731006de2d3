//! One file in the forms that people save it in. Each gives the clean file's result with no option.

use std::process::Command;

use crate::harness::process::output_of;
use crate::harness::workspace::{Workspace, files};
use crate::harness::{Job, Outcome};

const CSV: &str =
    "id,name,day,at\n1,Zürich,2024-03-05,2024-03-05 14:30:00\n2,b c,2024-12-31,2024-12-31 00:00:00\n";
const JSON: [&str; 2] = [
    r#"{"id":1,"name":"Zürich","day":"2024-03-05","at":"2024-03-05 14:30:00"}"#,
    r#"{"id":2,"name":"b c","day":"2024-12-31","at":"2024-12-31 00:00:00"}"#,
];
const RESULT: [&str; 2] =
    ["1,Zürich,2024-03-05,2024-03-05 14:30:00.000", "2,b c,2024-12-31,2024-12-31 00:00:00.000"];

fn script(path: &str, format: &str, options: &str) -> String {
    let columns = "id INT, name STRING, `day` DATE, `at` TIMESTAMP(0)";
    format!("CREATE TABLE t ({columns}) WITH ({}{options}); SELECT * FROM t", files(path, format))
}

fn read(format: &str, contents: impl AsRef<[u8]>, options: &str) -> Outcome {
    Job::new(&script("in", format, options)).file("in", contents).run()
}

fn utf16(text: &str, bytes: fn(u16) -> [u8; 2]) -> Vec<u8> {
    format!("\u{feff}{text}").encode_utf16().flat_map(bytes).collect()
}

#[test]
fn csv() {
    let texts = [
        CSV.replace(',', ", "),
        CSV.replace(',', ";"),
        CSV.replace(',', "\t"),
        CSV.replace(',', "|"),
        format!("sep=;\r\n{}", CSV.replace(',', ";")),
        format!("Visits, 2024\n\n# by day\n{CSV}"),
        format!("Visits,,,\n,,,\n{CSV}"),
        CSV.replace('\n', "\r"),
        format!("{CSV},,,\n,,,\r\n"),
        CSV.replace("2024-03-05", "2024/03/05"),
        CSV.replace("2024-03-05", "5 Mar 2024"),
        CSV.replace(",2024-03-05,", ",\"March 5, 2024\","),
        CSV.replace(" 14:30:00", "T16:30:00+02:00"),
        format!("```csv\n{CSV}```\n"),
        CSV.replace("\n1,", "\n１,").replace("\n2,", "\n$2,"),
    ];
    let wide = [u16::to_le_bytes, u16::to_be_bytes].map(|bytes| utf16(&CSV.replace(',', "\t"), bytes));
    for contents in texts.map(String::into_bytes).into_iter().chain(wide) {
        for options in ["", ", 'csv.header' = 'true'"] {
            assert_eq!(
                read("csv", &contents, options).rows(),
                RESULT,
                "{:?}",
                String::from_utf8_lossy(&contents)
            );
        }
    }
    assert_eq!(read("csv", format!("{CSV},,,\n,,,\n"), "").report["bad_rows"], 2);
}

#[test]
fn json() {
    let objects = JSON.map(|line| serde_json::from_str::<serde_json::Value>(line).unwrap());
    let texts = [
        format!("[{}]", JSON.join(",")),
        serde_json::to_string_pretty(&objects).unwrap(),
        format!("{:#}\n{:#}\n", objects[0], objects[1]),
        JSON.join("\r"),
        JSON.join("\n").replace("2024-03-05", "5 Mar 2024"),
        format!("```json\n// Visits\n# by day\n{}\n```\n", JSON.join("\n").replace('}', ",}")),
        format!("```json\n[ // Visits\n{},\n/* by\nday */ {},\n]\n```\n", JSON[0], JSON[1]),
        format!("{:#}\n{:#}\n", objects[0], objects[1]).replace("\n}", ",\n\"x\": NaN,\n}"),
    ];
    for contents in
        texts.map(String::into_bytes).into_iter().chain([utf16(&JSON.join("\r\n"), u16::to_le_bytes)])
    {
        assert_eq!(read("json", &contents, "").rows(), RESULT, "{:?}", String::from_utf8_lossy(&contents));
    }
    read("json", format!("[\n{},\n", JSON[0]), "").assert_fails(1, &["never closed"]);
}

#[test]
fn json_may_have_the_floats_that_python_writes() {
    let script = format!("CREATE TABLE t (x DOUBLE) WITH ({}); SELECT * FROM t", files("in", "json"));
    let outcome = Job::new(&script).file("in", "{\"x\": NaN}\n{\"x\": -Infinity}\n").run();
    assert_eq!(outcome.rows(), ["NaN", "-Infinity"]);
}

#[test]
fn what_has_two_readings_is_not_guessed() {
    let query = |columns, contents: &str| {
        Job::new(&format!("CREATE TABLE t ({columns}) WITH ({}); SELECT * FROM t", files("in", "csv")))
            .file("in", contents)
            .run()
    };
    assert_eq!(query("word STRING", "word\nsun\n").rows(), ["word", "sun"]);
    assert_eq!(query("error STRING", "info|error\nsep=;\n").rows(), ["info|error", "sep=;"]);
    assert_eq!(query("s STRING, n INT", "x\ry,1\nz,2\n").report["rows_in"], 2);
    query("k INT, n INT", "k;n\n1;12.000\n").assert_fails(1, &["may mark thousands"]);
    assert_eq!(query("k INT, x DOUBLE", "k;x\n1;1.500\n2;2.5\n").rows(), ["1,1.5", "2,2.5"]);
    query("k INT, x DOUBLE", "k;x\n1;1.500\n2;2,5\n").assert_fails(1, &["line 2", "may mark thousands"]);
}

#[test]
fn compressed_files_are_known_by_their_endings() {
    let workspace = Workspace::empty();
    workspace.write("in.csv", CSV);
    for (ending, module) in [("bz2", "bz2"), ("xz", "lzma"), ("deflate", "zlib")] {
        let program = format!(
            "import {module}; open('in.csv.{ending}', 'wb').write({module}.compress(open('in.csv', 'rb').read()))"
        );
        assert!(
            output_of(Command::new("python3").args(["-c", &program]).current_dir(workspace.path("")))
                .status
                .success()
        );
    }
    // A Zstandard frame with one raw block.
    let block = ((CSV.len() as u32) << 3 | 1).to_le_bytes();
    let frame = [&[0x28, 0xb5, 0x2f, 0xfd, 0x20, CSV.len() as u8], &block[..3], CSV.as_bytes()].concat();
    std::fs::write(workspace.path("in.csv.zst"), frame).unwrap();
    for ending in ["bz2", "xz", "deflate", "zst"] {
        assert_eq!(workspace.query(&script(&format!("in.csv.{ending}"), "csv", "")), RESULT, "{ending}");
    }
}

#[test]
fn the_optimizers_tables_are_read_the_same_way() {
    let workspace = Workspace::empty();
    let clean =
        format!("x,y\n{}", String::from_iter((0..30).map(|x| format!("{x},{}.5\n", (x - 7) * (x - 7)))));
    let best = |contents: Vec<u8>| {
        std::fs::write(workspace.path("table.csv"), contents).unwrap();
        workspace.json("optimizer search table.csv --minimize y --trials 10")
    };
    let expected = best(clean.clone().into());
    for form in [
        format!("Trials\n{},\n", clean.replace(',', ", ")),
        clean.replace(',', ";").replace('.', ","),
        clean.replace('\n', "\r"),
    ] {
        assert_eq!(best(form.clone().into()), expected, "{form:?}");
    }
    assert_eq!(best(utf16(&clean, u16::to_le_bytes)), expected);
}
