//! Why an expression cannot be built, and why a function refuses its arguments.

use isobar_types::date_pattern::PatternError;
use isobar_types::{Type, UnknownZone};

/// Why an expression cannot be built. Its message lacks only the place in the script.
#[derive(Debug, thiserror::Error)]
pub enum ExprError {
    /// A field, by this name, of a type that is not a row.
    #[error("a value of type {1} has no fields, so `.{0}` cannot follow it")]
    NotARow(String, Type),
    /// A field, by this name, that the row's type lacks.
    #[error("there is no field `{0}` in {1}")]
    UnknownField(String, Type),
    /// A value of this type where a truth value is needed.
    #[error("a condition must be BOOLEAN, and this is {0}; compare it with something")]
    NotACondition(Type),
    /// A comparison of two types that do not meet.
    #[error("{0} cannot be compared with {1}; CAST one to the other's type")]
    Incomparable(Type, Type),
    /// Values that need one type, as the text names them, and two of their types that do not meet.
    #[error("{0} mix {1} and {2}; CAST one to the other's type")]
    MixedTypes(String, Type, Type),
    /// An arithmetic operator, by its symbol, between two dates or times.
    #[error("{0} {1} {2} is not defined; use TIMESTAMPDIFF(unit, from, to)")]
    ArithmeticOnTimes(Type, &'static str, Type),
    /// The same between any other types that have no arithmetic.
    #[error("{0} {1} {2} is not defined; CAST the operands to numbers")]
    UndefinedArithmetic(Type, &'static str, Type),
    /// A minus sign before what is neither a number nor an interval.
    #[error("{0} cannot be negated")]
    NotNegatable(Type),
    /// A cast from a number to a date or a time.
    #[error("{0} cannot be cast to {1}; read an epoch number with TO_TIMESTAMP_LTZ(number, 0 or 3)")]
    CastOfNumberToTime(Type, Type),
    /// Any other cast, from the first type to the second, that does not exist.
    #[error("{0} cannot be cast to {1}")]
    UndefinedCast(Type, Type),
    /// A literal that cannot be read as the type that it needs.
    #[error(transparent)]
    UnreadableLiteral(isobar_dataflow::Error),
    /// A call of a name that is neither built in nor registered.
    #[error("this build of isobar has no function {0}")]
    UnknownFunction(String),
    /// A call with too few or too many arguments.
    #[error("{function} takes {expected}, and this call has {given}")]
    ArgumentCount {
        /// Its name.
        function: String,
        /// In words, such as "2 to 3 arguments".
        expected: String,
        /// How many the call has.
        given: usize,
    },
    /// An argument of a type that its parameter does not take.
    #[error("{parameter} must be {expected}, and is {given}; CAST it")]
    ArgumentType {
        /// In words, such as "argument 2 of LEFT".
        parameter: String,
        /// In words, such as "a whole number".
        expected: String,
        /// The argument's type.
        given: Type,
    },
    /// A parameter, in words, and what is wrong with the literal that it is given.
    #[error("{0} is wrong: {1}")]
    ArgumentValue(String, CallError),
    /// A function's name, and why it has no result for the types of its arguments.
    #[error("{0} {1}")]
    NoResultType(String, CallError),
}

/// Why a function refuses the types or the values of its arguments. The text leaves out the function's name.
#[derive(Clone, Debug, thiserror::Error)]
#[error("{0}")]
pub struct CallError(String);

impl CallError {
    pub(crate) fn new(reason: impl Into<String>) -> Self {
        Self(reason.into())
    }
}

impl From<PatternError> for CallError {
    fn from(error: PatternError) -> Self {
        Self(error.to_string())
    }
}

impl From<UnknownZone> for CallError {
    fn from(error: UnknownZone) -> Self {
        Self(error.to_string())
    }
}
