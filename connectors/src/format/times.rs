//! How a table's files spell dates and timestamps, where that is not the standard way.

use isobar_dataflow::date_pattern::Pattern;
use isobar_dataflow::time::{self, DAY};
use isobar_dataflow::{Type, Value};
use serde::{Deserialize, Serialize};

use crate::{Options, Planned};

#[derive(Clone, Default, Serialize, Deserialize)]
pub struct TimePatterns {
    timestamp: Option<Pattern>,
    date: Option<Pattern>,
}

impl TimePatterns {
    pub fn plan(format: &str, options: &mut Options) -> Planned<Self> {
        let mut pattern = |name| {
            let key = format!("{format}.{name}");
            options.text(&key).map(Pattern::for_files).transpose().map_err(|why| options.error(&key, why))
        };
        Ok(Self { timestamp: pattern("timestamp-pattern")?, date: pattern("date-pattern")? })
    }

    pub fn is_empty(&self) -> bool {
        self.timestamp.is_none() && self.date.is_none()
    }

    pub fn of(&self, kind: &Type) -> Option<&Pattern> {
        match kind {
            Type::Timestamp(_) => self.timestamp.as_ref(),
            Type::Date => self.date.as_ref(),
            _ => None,
        }
    }

    /// With each time in it that has a pattern as text. Arrays and maps keep the standard way.
    pub fn spell<'a>(&self, kind: &Type, value: Value<'a>) -> Value<'a> {
        match (kind, value, self.of(kind)) {
            (_, Value::Integer(micros), Some(pattern)) => {
                time::to_civil(micros).map(|it| pattern.format(it)).into()
            }
            (Type::Row(fields), Value::List(items), _) => Value::List(
                fields.iter().zip(items).map(|(field, item)| self.spell(&field.kind, item)).collect(),
            ),
            (_, value, _) => value,
        }
    }
}

pub fn read(pattern: &Pattern, kind: &Type, field: &str) -> Option<i64> {
    let micros = pattern.instant(field)?;
    Some(match kind {
        Type::Timestamp(precision) => time::truncate(micros, *precision),
        _ => micros - micros.rem_euclid(DAY),
    })
}
