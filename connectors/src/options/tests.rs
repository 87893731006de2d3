//! The reader of options, on a few that are declared here.

use std::time::Duration;

use isobar_dataflow::Metadata;
use isobar_types::option_type::{BOOLEAN, DURATION, TEXT};
use isobar_types::{Field, Type};

use super::*;
use crate::format::testing::{refusal, table};
use crate::{ignored, option};

crate::options! {
    fn all;
    /// Where it is.
    HOST: String = option("host", TEXT).required().formerly("connector.host");
    /// How long to wait,
    /// at most.
    TIMEOUT: Duration = option("timeout", DURATION).default("5 s");
    TOKEN: String = option("token", TEXT).secret().otherwise("none is sent");
    STRICT: bool = option("NAME.strict", BOOLEAN);
    _ = ignored("parallelism");
}

/// Reads the options, and then refuses those that are left.
fn read<T>(given: &[(&str, &str)], read: impl FnOnce(&mut Options) -> Planned<T>) -> Planned<T> {
    let table = table(&[], given);
    let mut options = Options::new(&table, None);
    let value = read(&mut options)?;
    options.finish().map(|()| value)
}

#[test]
fn a_default_holds_unless_a_value_is_given() {
    let timeout = |given: &[(&str, &str)]| read(given, |options| options.value(&TIMEOUT)).unwrap();
    assert_eq!(timeout(&[]), Duration::from_secs(5));
    assert_eq!(timeout(&[("timeout", "2 min")]), Duration::from_secs(120));
    assert!(read(&[], |options| Ok(options.given(&TIMEOUT).is_none())).unwrap());
    assert_eq!(read(&[], |options| options.get(&TOKEN)).unwrap(), None);
}

#[test]
fn a_fault_is_shown_at_its_option() {
    let missing = read(&[], |options| options.get(&HOST)).unwrap_err();
    assert_eq!(missing.option, "host");
    assert_eq!(missing.message, "the table needs the option 'host'; add it to WITH (…)");
    let wrong = read(&[("timeout", "soon")], |options| options.get(&TIMEOUT)).unwrap_err();
    assert_eq!(wrong.option, "timeout");
    assert_eq!(wrong.message, "'timeout' must be a duration such as '10 s', and is 'soon'");
    let digit =
        read(&[("host", "x")], |options| options.get_as(&HOST, "a digit", |text| text.parse::<u8>().ok()));
    assert_eq!(refusal(digit), "'host' must be a digit, and is 'x'");
}

#[test]
fn an_older_key_is_taken_but_may_not_contradict_and_is_not_suggested() {
    let host = |given: &[(&str, &str)]| read(given, |options| options.value(&HOST));
    assert_eq!(host(&[("connector.host", "old")]).unwrap(), "old");
    assert!(refusal(host(&[("connector.host", "old"), ("host", "new")])).contains("'connector.host'"));
    let unknown = refusal(host(&[("host", "new"), ("connector.hosts", "old")]));
    assert_eq!(unknown, "the option 'connector.hosts' is not supported; this table takes host");
}

#[test]
fn a_slip_in_a_key_is_refused_with_the_right_one() {
    let error = read(&[("timeuot", "1 s")], |options| options.get(&TIMEOUT)).unwrap_err();
    assert_eq!(error.option, "timeuot");
    assert_eq!(error.message, "the option 'timeuot' is not supported; did you mean 'timeout'?");
}

#[test]
fn only_options_without_effect_are_accepted_unread() {
    let accept = |key| {
        read(&[(key, "1")], |options| {
            options.accept_ignored(&all());
            Ok(())
        })
    };
    assert!(accept("parallelism").is_ok());
    assert!(accept("token").is_err());
}

#[test]
fn a_prefix_and_a_name_last_only_for_their_reading() {
    let strict = read(&[("value.csv.strict", "TRUE")], |options| {
        let strict =
            options.prefixed("value.", |options| options.naming("csv", |options| options.get(&STRICT)));
        assert_eq!(options.key(&HOST), "host");
        strict
    });
    assert_eq!(strict.unwrap(), Some(true));
}

#[test]
fn a_metadata_column_must_be_claimed() {
    let mut table = table(&[Field::new("at", Type::Int)], &[]);
    table.metadata.insert(0, Metadata { key: "offset".into(), is_virtual: true });
    let unclaimed = refusal(Options::new(&table, None).finish());
    assert_eq!(unclaimed, "this table has no METADATA to give `at`; remove that word");
    let mut options = Options::new(&table, None);
    options.claim_metadata();
    assert!(options.finish().is_ok());
}

#[test]
fn the_list_has_each_declaration_with_its_comment() {
    let [host, timeout, token, strict, parallelism] = all().try_into().unwrap();
    assert_eq!(host.older_key.as_deref(), Some("connector.host"));
    assert_eq!(timeout.meaning, "How long to wait, at most.");
    assert!(token.is_secret && !host.is_secret);
    assert_eq!(strict.named("csv").key, "csv.strict");
    assert!(!parallelism.has_effect);
}

#[test]
#[cfg(debug_assertions)]
#[should_panic(expected = "the default of 'timeout'")]
fn a_default_that_is_not_of_its_type_cannot_be_listed() {
    option("timeout", DURATION).default("soon").spec("");
}
