//! Why a topology cannot be planned, and why a component cannot go on.
//!
//! Each holds a sentence for the user, without its full stop. Whoever knows the component puts its name in front.

use isobar_security::SandboxError;
use isobar_types::units::UnitError;

/// Why a topology, or the signature of a user's function, is refused before anything runs.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct DefinitionError(String);

/// Why a user's component has failed: its own error, its panic, or a row that does not fit its stream.
#[derive(Clone, Debug, thiserror::Error)]
#[error("{0}")]
pub struct ComponentError(String);

/// A field was asked for that an input does not have.
#[derive(Clone, Debug, thiserror::Error)]
#[error("the rows from {component} have no field `{field}`, only {known}")]
pub struct MissingField {
    pub component: String,
    pub field: String,
    /// The names of those that it has, as a list for a message.
    pub known: String,
}

/// Lets `?` and `into` make an error of each of these types, with the same text.
macro_rules! from_messages {
    ($error:ident: $($source:ty),+) => {$(
        impl From<$source> for $error {
            fn from(why: $source) -> Self {
                Self(why.to_string())
            }
        }
    )+};
}

from_messages!(DefinitionError: String, &str, ComponentError, MissingField, SandboxError, UnitError);
from_messages!(ComponentError: String, &str);
