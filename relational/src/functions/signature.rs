//! What a function takes and returns, and the check of a call against that.

use arrow::array::ArrayRef;
use isobar_types::{Layout, Type, Zone, date_pattern};

use super::{ArgumentRow, Outcome, json_path, regex_cache};
use crate::{CallError, Expr, ExprError};

/// What one parameter accepts.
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

/// Gives a call's type from its arguments. An error's text follows the function's name.
pub type Typing = fn(&[Expr]) -> Result<Type, CallError>;

/// The type of a function's result.
#[derive(Clone)]
pub enum Returns {
    Fixed(Type),
    Computed(Typing),
}

/// A built-in function.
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
    /// Whether the same arguments may give different values.
    pub volatile: bool,
    pub body: Body,
}

/// How a function's values are computed.
#[derive(Clone, Copy)]
pub enum Body {
    ByRow(RowBody),
    /// For one that does so little that a call for each row would be most of its cost.
    ByColumn(ColumnBody),
}

/// Gives one row's value.
pub type RowBody = for<'a> fn(&ArgumentRow<'a>) -> Outcome<'a>;

/// Gives the values of a call, NULLs included, from a column for each argument. Text may be a dictionary.
pub type ColumnBody = fn(&Expr, &[ArrayRef]) -> Result<ArrayRef, CallError>;

impl From<Type> for Returns {
    fn from(kind: Type) -> Self {
        Self::Fixed(kind)
    }
}

/// The type of the first argument.
pub const SAME: Returns = Returns::Computed(|arguments| Ok(arguments[0].kind.clone()));

/// A function that needs all of its parameters, and gives NULL if any is NULL. Its methods change that.
pub fn function(
    names: &'static str,
    parameters: &'static [Takes],
    returns: impl Into<Returns>,
    body: RowBody,
) -> Function {
    with_body(names, parameters, returns.into(), Body::ByRow(body))
}

/// The same, for a body that takes whole columns.
pub fn columnar(
    names: &'static str,
    parameters: &'static [Takes],
    returns: impl Into<Returns>,
    body: ColumnBody,
) -> Function {
    with_body(names, parameters, returns.into(), Body::ByColumn(body))
}

fn with_body(names: &'static str, parameters: &'static [Takes], returns: Returns, body: Body) -> Function {
    Function {
        names,
        parameters,
        required: parameters.len(),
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
    pub fn check(&self, name: &str, mut arguments: Vec<Expr>) -> Result<(Type, Vec<Expr>), ExprError> {
        self.check_count(name, arguments.len())?;
        if self.parameters.first() == Some(&Takes::Alike) {
            arguments = Expr::unify(arguments, &format!("the arguments of {name}"))?.1;
        }
        let adapt = |(at, argument): (usize, Expr)| {
            let parameter = self.parameters[at.min(self.parameters.len() - 1)];
            parameter.adapt(argument, || format!("argument {} of {name}", at + 1))
        };
        let arguments = arguments.into_iter().enumerate().map(adapt).collect::<Result<Vec<_>, _>>()?;
        let kind = match &self.returns {
            Returns::Fixed(kind) => kind.clone(),
            Returns::Computed(typing) => {
                typing(&arguments).map_err(|why| ExprError::NoResultType(name.to_owned(), why))?
            }
        };
        Ok((kind, arguments))
    }

    fn check_count(&self, name: &str, given: usize) -> Result<(), ExprError> {
        let least = self.required;
        let most = self.parameters.len();
        if given >= least && (given <= most || self.variadic) {
            return Ok(());
        }
        let expected = match least {
            _ if self.variadic => format!("{least} or more arguments"),
            _ if least != most => format!("{least} to {most} arguments"),
            1 => "1 argument".to_owned(),
            _ => format!("{least} arguments"),
        };
        Err(ExprError::ArgumentCount { function: name.to_owned(), expected, given })
    }
}

impl Takes {
    /// Casts the argument as this parameter needs. `parameter` names it in an error.
    fn adapt(self, argument: Expr, parameter: impl Fn() -> String) -> Result<Expr, ExprError> {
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
            return Err(ExprError::ArgumentType {
                parameter: parameter(),
                expected: wanted.to_owned(),
                given: kind,
            });
        }
        let wrong = |why| ExprError::ArgumentValue(parameter(), why);
        let argument = argument.coerce(&to).map_err(|why| wrong(CallError::new(why.to_string())))?;
        if let Some(text) = argument.as_literal().and_then(|value| value.text()) {
            self.check_literal(text).map_err(wrong)?;
        }
        Ok(argument)
    }

    /// Refuses now a text that would fail the job at its first row.
    fn check_literal(self, text: &str) -> Result<(), CallError> {
        match self {
            Self::Regex => regex_cache::compile(text).map(drop),
            Self::DatePattern => date_pattern::Pattern::new(text).map(drop).map_err(CallError::from),
            Self::Zone => Zone::named(text).map(drop).map_err(CallError::from),
            Self::JsonPath => json_path::Path::new(text).map(drop),
            _ => Ok(()),
        }
    }
}
