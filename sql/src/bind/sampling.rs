//! Reads the options by which a table offers to be sampled.

use isobar_dataflow::{Changes, Parameter};

use crate::error::{At, Result, wrong};
use crate::plan::{INITIAL_RATE, MAX_RATE, MIN_RATE, SAMPLE_SEED, Sampling, Table};

/// What the table's options offer. A least rate of 1 offers nothing, so that a hint can turn sampling off.
pub fn bind(table: &Table) -> Result<Option<Sampling>> {
    let rate = |key| {
        let Some(option) = table.option(key) else { return Ok(None) };
        match option.value.trim().parse::<f64>() {
            Ok(rate) if rate > 0.0 && rate <= 1.0 => Ok(Some(rate)),
            _ => {
                wrong(option.at, format!("'{key}' must be above 0 and at most 1, and is '{}'", option.value))
            }
        }
    };
    let least = rate(MIN_RATE)?;
    let most = rate(MAX_RATE)?;
    let initial = rate(INITIAL_RATE)?;
    let Some(at) = [MIN_RATE, MAX_RATE, INITIAL_RATE, SAMPLE_SEED]
        .iter()
        .find_map(|key| table.option(key))
        .map(|option| option.at)
    else {
        return Ok(None);
    };
    let least = match least {
        None => return wrong(at, format!("a table that is sampled needs '{MIN_RATE}'")),
        Some(1.0) => return Ok(None),
        Some(_) if table.changes != Changes::Appends => return wrong(at, "a changelog cannot be sampled"),
        Some(least) => least,
    };
    let rate = Parameter::higher_is_accurate("sample-rate", least, most.unwrap_or(1.0));
    let rate = rate.and_then(|rate| rate.with_initial(initial.or(most).unwrap_or(1.0))).at(at)?;
    let seed = table
        .option(SAMPLE_SEED)
        .map(|option| option.value.trim().parse().or_else(|_| wrong(option.at, "a seed is a whole number")));
    Ok(Some(Sampling { rate, seed: seed.transpose()? }))
}

#[cfg(test)]
mod tests {
    use crate::testing::assert_refused;

    #[test]
    fn rates_that_make_no_range_are_refused() {
        assert_refused(&[
            ("CREATE TABLE a (n INT) WITH (^'scan.sample.min-rate' = '1.5')", "above 0 and at most 1"),
            ("CREATE TABLE a (n INT) WITH (^'scan.sample.min-rate' = '0')", "above 0 and at most 1"),
            ("CREATE TABLE a (n INT) WITH (^'scan.sample.max-rate' = '0.5')", "needs 'scan.sample.min-rate'"),
            (
                "CREATE TABLE a (n INT) WITH (^'scan.sample.min-rate' = '0.5', 'scan.sample.max-rate' = '0.2')",
                "inverted",
            ),
            ("SELECT id FROM rates ^/*+ OPTIONS('scan.sample.min-rate' = '0.5') */", "a changelog cannot"),
        ]);
    }
}
