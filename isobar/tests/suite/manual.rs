//! The examples in the README and in `docs`, and the links there, in the changelog and in `CONTRIBUTING.md`.
//!
//! A `sql` or `yaml` block whose first line is a comment with a file's name is there as that file on every page.
//! Any other script is run after the README's `flights` table, or only checked if it needs a service.
//! The commands of a `console` block must print what it shows, where `…` stands for any text.
//! A `sh` block needs other machines or programs, so its `isobar` commands are only parsed.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use crate::harness::process::{Process, output_of};
use crate::harness::workspace::{Workspace, files_in};

const ROOT: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/..");

fn pages() -> Vec<PathBuf> {
    let docs =
        files_in(&Path::new(ROOT).join("docs")).into_iter().filter(|file| file.extension().unwrap() == "md");
    docs.chain([Path::new(ROOT).join("README.md")]).collect()
}

/// Each with its language.
fn blocks(page: &str) -> Vec<(&str, &str)> {
    page.split("```").skip(1).step_by(2).map(|block| block.split_once('\n').unwrap()).collect()
}

fn matches(shown: &str, printed: &str) -> bool {
    let pattern = Vec::from_iter(shown.split('…').map(regex::escape)).join("(?s:.*)");
    regex::Regex::new(&format!("^{pattern}$")).unwrap().is_match(printed)
}

fn file_name<'a>(language: &str, block: &'a str) -> Option<&'a str> {
    let comment = block.lines().next().and_then(|line| line.strip_prefix("-- ").or(line.strip_prefix("# ")));
    comment
        .filter(|name| ["sql", "yaml"].contains(&language) && name.ends_with(language) && !name.contains(' '))
}

/// Without the lines that tell of times and of the optimizer's moves.
fn stable_lines<'a>(lines: impl Iterator<Item = &'a str>) -> String {
    let varies =
        |line: &&str| line.starts_with("Finished after") || (line.starts_with('[') && line.contains(" s] "));
    Vec::from_iter(lines.filter(|line| !varies(line))).join("\n")
}

/// Runs the commands in one shell. A server is started beside it on a free port, and returned.
fn run_console(workspace: &mut Workspace, console: &str) -> Option<Process> {
    let served = console.strip_prefix("$ isobar serve &\n");
    let server = served.map(|_| workspace.listen("serve"));
    let (commands, shown): (Vec<_>, Vec<_>) =
        served.unwrap_or(console).lines().partition(|line| line.starts_with("$ "));
    let commands = Vec::from_iter(commands.iter().map(|line| &line[2..])).join("\n");
    let shell = ["bash", "-c", &format!("exec 2>&1; PATH=\"${{0%/*}}:$PATH\"\n{commands}")];
    let output = output_of(&mut workspace.command_under(&shell, ""));
    let printed = stable_lines(str::from_utf8(&output.stdout).unwrap().lines());
    assert!(matches(&stable_lines(shown.into_iter()), &printed), "{console}\nprinted:\n{printed}");
    server
}

/// The arguments of each `isobar` command, without comments and redirections.
fn commands(shell: &str) -> impl Iterator<Item = &str> {
    let lines = shell.lines().filter_map(|line| {
        line.strip_prefix("isobar ").or_else(|| line.strip_prefix("cargo run --release -- "))
    });
    lines.map(|line| line.split(['#', '>', '|']).next().unwrap())
}

#[test]
fn the_examples_do_what_they_show() {
    let readme = fs::read_to_string(Path::new(ROOT).join("README.md")).unwrap();
    let job = blocks(&readme).into_iter().find(|(language, _)| *language == "sql").unwrap().1;
    let flights = &job[job.find("CREATE TABLE").unwrap()..job.find("SELECT").unwrap()];
    let texts = Vec::from_iter(pages().iter().map(|page| fs::read_to_string(page).unwrap()));
    let mut examples = 0;
    for text in &texts {
        let mut workspace = Workspace::empty();
        let mut servers = Vec::new();
        for (language, block) in texts.iter().flat_map(|text| blocks(text)) {
            if let Some(name) = file_name(language, block) {
                workspace.write(name, block);
            }
        }
        for folder in ["datasets/data", "topologies"] {
            workspace.copy_in(&Path::new(ROOT).join(folder), folder);
        }
        workspace.write("job.sql", job);
        for (language, block) in blocks(text) {
            match (language, file_name(language, block)) {
                // The page's own commands run it.
                (_, Some(name)) if name.ends_with(".test.yaml") => {}
                (_, Some(name)) => {
                    workspace.succeed(&format!("check {name}"));
                }
                ("sql", None) => {
                    let tables = if block.contains("CREATE TABLE flights") { "" } else { flights };
                    workspace.write("example.sql", &format!("{tables}{block}"));
                    let is_whole = block.contains("SELECT")
                        && !["'kafka'", "'jdbc'", "-cdc'", "'iceberg'"]
                            .iter()
                            .any(|connector| block.contains(connector));
                    workspace.succeed(if is_whole { "run example.sql" } else { "check example.sql" });
                }
                ("console", _) => servers.extend(run_console(&mut workspace, block)),
                ("sh", _) => {
                    for command in commands(block) {
                        workspace.succeed(&format!("{command} --help"));
                    }
                }
                _ => continue,
            }
            examples += 1;
        }
    }
    assert!(examples >= 50, "{examples}");
}

/// The Cargo workspace has an example's binary too, and Cargo refuses to choose between them.
#[test]
fn cargo_run_means_isobar() {
    let mut cargo = Command::new(env!("CARGO"));
    let listed = output_of(cargo.args(["metadata", "--no-deps", "--format-version=1"]).current_dir(ROOT));
    let metadata: serde_json::Value = serde_json::from_slice(&listed.stdout).unwrap();
    let packages = metadata["packages"].as_array().unwrap();
    assert_eq!(
        Vec::from_iter(packages.iter().filter_map(|package| package["default_run"].as_str())),
        ["isobar"]
    );
}

#[test]
fn every_link_leads_to_a_page_and_a_heading() {
    let anchor = |line: &str| {
        let heading = line.trim_start_matches('#').trim().to_lowercase().replace(' ', "-");
        heading.replace(|character: char| !character.is_alphanumeric() && !"-_".contains(character), "")
    };
    let others = ["CHANGELOG.md", "CONTRIBUTING.md"].map(|name| Path::new(ROOT).join(name));
    for page in pages().into_iter().chain(others) {
        let text = fs::read_to_string(&page).unwrap();
        for link in text
            .split("](")
            .skip(1)
            .map(|rest| rest.split_once(')').unwrap().0)
            .filter(|link| !link.contains("://"))
        {
            let (file, heading) = link.split_once('#').unwrap_or((link, ""));
            let target = if file.is_empty() { page.clone() } else { page.with_file_name(file) };
            let has_heading = || {
                fs::read_to_string(&target)
                    .unwrap()
                    .lines()
                    .any(|line| line.starts_with('#') && anchor(line) == heading)
            };
            assert!(target.exists() && (heading.is_empty() || has_heading()), "{}: {link}", page.display());
        }
    }
}
