//! What `table.local-time-zone` changes. In UTC a `TIMESTAMP_LTZ` is a `TIMESTAMP`, and nothing here applies.

use std::rc::Rc;

use isobar_relational::Expr;
use isobar_types::Type;

use super::Catalog;
use crate::error::{BindError, Checked, Result};
use crate::plan::Plan;

impl Catalog<'_> {
    /// A declared type, with each `TIMESTAMP_LTZ` in the script's zone.
    pub fn in_script_zone(&self, declared: &Type) -> Type {
        self.with_job_precision(declared).in_zone(self.options.other_time_zone.as_deref())
    }

    /// A declared type, with the precision that the job holds it in.
    pub fn with_job_precision(&self, declared: &Type) -> Type {
        if self.options.in_micros { declared.in_micros() } else { declared.clone() }
    }

    /// Calls a scalar function. Those that read the clock or an epoch number depend on the zone.
    pub fn call_in_zone(&self, name: &str, mut arguments: Vec<Expr>) -> Checked {
        let call = Expr::call(name, arguments.clone())?;
        let Some(zone) = &self.options.other_time_zone else { return Ok(call) };
        let zoned = Type::Zoned(3, zone.clone());
        let from_seconds =
            |seconds| Expr::call("TO_TIMESTAMP_LTZ", vec![seconds, Expr::literal(0, Type::Int)]);
        let names_offset =
            |pattern: &Expr| pattern.as_literal().and_then(|value| value.text()).is_some_and(has_offset);
        let may_name_offset = |pattern: &Expr| pattern.as_literal().is_none() || names_offset(pattern);
        let format_in_zone = |instant, is_older: bool| {
            let older = Expr::literal(is_older, Type::Boolean);
            Expr::call("$FORMAT_IN_ZONE", vec![instant, arguments[1].clone(), Expr::text(zone), older])
        };
        Ok(match name {
            "NOW" | "CURRENT_TIMESTAMP" | "CURRENT_ROW_TIMESTAMP" | "PROCTIME" | "TO_TIMESTAMP_LTZ" => {
                let zoned = Type::Zoned(call.kind.time_precision().unwrap_or(3), zone.clone());
                call.out_of_utc(&zoned)?
            }
            "LOCALTIMESTAMP" | "LOCALTIME" | "CURRENT_TIME" | "CURRENT_DATE" => {
                Expr::call("NOW", Vec::new())?.out_of_utc(&zoned)?.cast(&call.kind)?
            }
            "FROM_UNIXTIME" if arguments.get(1).is_some_and(may_name_offset) => {
                format_in_zone(from_seconds(arguments[0].clone())?, true)?
            }
            "DATE_FORMAT" if may_name_offset(&arguments[1]) && arguments[0].kind != Type::String => {
                let zoned = Type::Zoned(arguments[0].kind.time_precision().unwrap_or(0), zone.clone());
                format_in_zone(arguments[0].clone().cast(&zoned)?.in_utc()?, false)?
            }
            "FROM_UNIXTIME" => {
                let local = from_seconds(arguments[0].clone())?.out_of_utc(&zoned)?;
                arguments[0] = Expr::call("$EPOCH", vec![local])?;
                Expr::call(name, arguments)?
            }
            "UNIX_TIMESTAMP" if !arguments.is_empty() && !arguments.get(1).is_some_and(names_offset) => {
                let instant = from_seconds(call.clone())?.cast(&zoned)?.in_utc()?;
                Expr::coalesce(vec![Expr::call("$EPOCH", vec![instant])?, call])?
            }
            _ => call,
        })
    }
}

fn has_offset(pattern: &str) -> bool {
    pattern.split('\'').step_by(2).any(|unquoted| unquoted.contains(['X', 'x', 'Z', 'z']))
}

/// A result as it is printed.
pub fn in_local_time(plan: &Rc<Plan>) -> Result<Rc<Plan>, BindError> {
    let local = plan.named_columns().into_iter().map(|(name, column)| Ok((name, column.in_local_time()?)));
    Ok(plan.project(local.collect::<Result<_, BindError>>()?))
}
