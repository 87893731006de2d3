//! Writes the manual's page of options from their declarations, and checks that the committed page is that.

use std::fmt::Write;

use super::declaration::{DefaultValue, OptionSpec};
use crate::{catalog, format};

const PAGE: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../docs/reference/options.md");
const INTRODUCTION: &str = "# Table options

<!-- Generated from the options' declarations. To rewrite it: ISOBAR_REWRITE=1 cargo test -p isobar-connectors manual -->

These are the options of `WITH (…)`, by connector and then by format. [Connectors](connectors.md) explains how they work together.
A table is refused if it has any other option, but for [`scan.parallelism` and `sink.parallelism`](scaling.md), and the `scan.watermark.` and `scan.sample.` options that every source takes. In a Kafka table, a format's options can start with `key.` or `value.`.
";

fn write_section(heading: &str, specs: &[OptionSpec], page: &mut String) {
    let (effective, ignored): (Vec<_>, Vec<_>) = specs.iter().partition(|spec| spec.has_effect);
    writeln!(page, "\n## {heading}\n").unwrap();
    match effective.is_empty() {
        true => writeln!(page, "It has no options.").unwrap(),
        false => writeln!(page, "| Option | Value | Default | Meaning |\n| --- | --- | --- | --- |").unwrap(),
    }
    for spec in effective {
        let default = match spec.default {
            DefaultValue::None => String::new(),
            DefaultValue::Required => "required".into(),
            DefaultValue::Text(text) => format!("`{text}`"),
            DefaultValue::Described(words) => words.into(),
        };
        let older = spec.older_key.as_ref().map(|key| format!(", or `{key}`")).unwrap_or_default();
        let secret = if spec.is_secret { " It is masked wherever the script is shown." } else { "" };
        let meaning = format!("{}{secret}", spec.meaning);
        writeln!(page, "| `{}`{older} | {} | {default} | {} |", spec.key, spec.expected, meaning.trim())
            .unwrap();
    }
    if !ignored.is_empty() {
        let keys = Vec::from_iter(ignored.iter().map(|spec| format!("`{}`", spec.key)));
        writeln!(page, "\nThese are accepted and have no effect: {}.", keys.join(", ")).unwrap();
    }
}

#[test]
fn the_manual_lists_the_declared_options() {
    let connectors =
        catalog::connectors().into_iter().map(|connector| (connector.name(), connector.options()));
    let formats = format::FORMATS.iter().map(|format| (format.name(), format::options_of(*format)));
    let sections = Vec::from_iter(connectors.chain(formats));
    let keys = |specs: &[OptionSpec]| Vec::from_iter(specs.iter().map(|spec| spec.key.clone()));
    let mut page = INTRODUCTION.to_owned();
    for alike in sections.chunk_by(|(_, these), (_, those)| keys(these) == keys(those)) {
        let names = Vec::from_iter(alike.iter().map(|(name, _)| *name));
        write_section(&names.join(" and "), &alike[0].1, &mut page);
    }
    if std::env::var_os("ISOBAR_REWRITE").is_some() {
        std::fs::write(PAGE, &page).unwrap();
    }
    assert!(std::fs::read_to_string(PAGE).unwrap() == page, "run this test with ISOBAR_REWRITE=1");
}
