//! What a function takes and returns, and the check of a call against that.

use isobar_types::{Layout, Type, date_pattern};

use super::{Outcome, Row, patterns};
use crate::Expr;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Takes {
    Any,
    /// Any type, cast to the common type of all the `Alike` arguments.
    Alike,
    /// Text, or a plain value that is then written as text.
    Text,
    /// Text or bytes.
    Binary,
    Boolean,
    Integer,
    /// Any number, cast to DOUBLE.
    Double,
    /// Any number, in its own type.
    Number,
    /// A date, a time or a timestamp, or text that is then read as a timestamp.
    Temporal,
    /// The same, but text that is not a timestamp is NULL.
    LenientTime,
    /// These four are text, which is checked before the job runs if it is a literal.
    Regex,
    DatePattern,
    Zone,
    JsonPath,
}

pub type Typing = fn(&[Expr]) -> Result<Type, String>;

#[derive(Clone)]
pub enum Returns {
    Fixed(Type),
    Computed(Typing),
}

#[derive(Clone)]
pub struct Function {
    /// Its names, with spaces between.
    pub names: &'static str,
    parameters: &'static [Takes],
    required: usize,
    variadic: bool,
    returns: Returns,
    /// Otherwise a NULL argument gives NULL without a call.
    pub takes_nulls: bool,
    pub volatile: bool,
    pub body: for<'a> fn(&Row<'a>) -> Outcome<'a>,
}

impl From<Type> for Returns {
    fn from(kind: Type) -> Self {
        Self::Fixed(kind)
    }
}

/// The type of the first argument.
pub const SAME: Returns = Returns::Computed(|arguments| Ok(arguments[0].kind.clone()));

pub fn function(
    names: &'static str,
    parameters: &'static [Takes],
    returns: impl Into<Returns>,
    body: for<'a> fn(&Row<'a>) -> Outcome<'a>,
) -> Function {
    let (required, returns) = (parameters.len(), returns.into());
    Function {
        names,
        parameters,
        required,
        variadic: false,
        returns,
        takes_nulls: false,
        volatile: false,
        body,
    }
}

impl Function {
    /// The last `count` parameters may be left out.
    pub fn optional(self, count: usize) -> Self {
        Self { required: self.parameters.len() - count, ..self }
    }

    /// The last parameter may be repeated.
    pub fn variadic(self) -> Self {
        Self { variadic: true, ..self }
    }

    pub fn taking_nulls(self) -> Self {
        Self { takes_nulls: true, ..self }
    }

    pub fn volatile(self) -> Self {
        Self { volatile: true, ..self }
    }

    /// The call's type, and its arguments with the casts that they need.
    pub fn check(&self, name: &str, mut arguments: Vec<Expr>) -> Result<(Type, Vec<Expr>), String> {
        let (least, most, given) = (self.required, self.parameters.len(), arguments.len());
        if given < least || (given > most && !self.variadic) {
            let expected = match (self.variadic, least == most) {
                (true, _) => format!("{least} or more arguments"),
                (_, true) => format!("{least} argument{}", if least == 1 { "" } else { "s" }),
                _ => format!("{least} to {most} arguments"),
            };
            return Err(format!("{name} takes {expected}, and this call has {given}"));
        }
        if self.parameters.first() == Some(&Takes::Alike) {
            arguments = Expr::unify(arguments, &format!("the arguments of {name}"))?.1;
        }
        let adapt = |(at, argument): (usize, Expr)| {
            self.parameters[at.min(most - 1)]
                .adapt(argument)
                .map_err(|why| format!("argument {} of {name} {why}", at + 1))
        };
        let arguments = arguments.into_iter().enumerate().map(adapt).collect::<Result<Vec<_>, _>>()?;
        let kind = match &self.returns {
            Returns::Fixed(kind) => kind.clone(),
            Returns::Computed(typing) => typing(&arguments).map_err(|why| format!("{name} {why}"))?,
        };
        Ok((kind, arguments))
    }
}

impl Takes {
    fn adapt(self, argument: Expr) -> Result<Expr, String> {
        let kind = argument.kind.clone();
        let (fits, to, wanted) = match self {
            Self::Any | Self::Alike => return Ok(argument),
            Self::Binary if kind == Type::Bytes => return Ok(argument),
            Self::Integer if kind.is_integer() => return Ok(argument),
            Self::Number if kind.is_numeric() => return Ok(argument),
            Self::LenientTime if kind == Type::String => return argument.try_cast(&Type::Timestamp(6)),
            Self::Temporal | Self::LenientTime if kind.is_temporal() => return argument.in_local_time(),
            Self::Boolean => (kind == Type::Boolean, Type::Boolean, "a BOOLEAN"),
            Self::Integer => (false, Type::Int, "a whole number"),
            Self::Number | Self::Double => (kind.is_numeric(), Type::Double, "a number"),
            Self::Temporal | Self::LenientTime => {
                (kind == Type::String, Type::Timestamp(6), "a date or a time")
            }
            _ => (kind.layout() != Layout::Nested, Type::String, "text"),
        };
        if !fits && kind != Type::Null {
            return Err(format!("must be {wanted}, and is {kind}; CAST it"));
        }
        let argument = argument.coerce(&to).map_err(|why| format!("is wrong: {why}"))?;
        let checked = match (self, argument.as_literal().and_then(|value| value.text())) {
            (Self::Regex, Some(pattern)) => patterns::compile(pattern).map(drop),
            (Self::DatePattern, Some(pattern)) => {
                date_pattern::Pattern::new(pattern).map(drop).map_err(String::from)
            }
            (Self::Zone, Some(name)) => isobar_types::Zone::named(name).map(drop).map_err(String::from),
            (Self::JsonPath, Some(path)) => super::json_path::check(path),
            _ => Ok(()),
        };
        checked.map(|()| argument).map_err(|why| format!("is wrong: {why}"))
    }
}
