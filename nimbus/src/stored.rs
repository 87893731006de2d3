//! The formats in which nimbus stores things, apart from the types that the code works with.
//!
//! Each module has one format: its types, its version, and the conversion from each older version.
//! A change to a working type then fails to compile here, and cannot change what is stored by accident.

pub mod job_record;
pub mod manifest;
pub mod samples;

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

/// The stored form of a `T`.
trait StoredAs<T>: Sized {
    fn store(working: &T) -> Self;

    fn load(self) -> Result<T, String>;
}

/// Declares a stored type with the fields or variants of a working one, and converts each of them both ways.
macro_rules! stored {
    ($(#[$attribute:meta])* struct $name:ident for $working:ty { $($field:ident: $kind:ty),* $(,)? } $(without $unstored:ident)?) => {
        $(#[$attribute])*
        #[derive(serde::Serialize, serde::Deserialize)]
        pub struct $name {
            $($field: $kind),*
        }

        impl StoredAs<$working> for $name {
            fn store(working: &$working) -> Self {
                Self { $($field: StoredAs::store(&working.$field)),* }
            }

            fn load(self) -> Result<$working, String> {
                type Working = $working;
                Ok(Working { $($field: self.$field.load()?,)* $($unstored: None)? })
            }
        }
    };
    ($(#[$attribute:meta])* enum $name:ident for $working:ty {
        $($variant:ident $(($only:ident: $only_kind:ty))? $({ $($field:ident: $kind:ty),* $(,)? })?),* $(,)?
    }) => {
        #[derive(serde::Serialize, serde::Deserialize)]
        $(#[$attribute])*
        pub enum $name {
            $($variant $(($only_kind))? $({ $($field: $kind),* })?),*
        }

        impl StoredAs<$working> for $name {
            fn store(working: &$working) -> Self {
                type Working = $working;
                match working {
                    $(Working::$variant $(($only))? $({ $($field),* })? => {
                        Self::$variant $((StoredAs::store($only)))? $({ $($field: StoredAs::store($field)),* })?
                    })*
                }
            }

            fn load(self) -> Result<$working, String> {
                type Working = $working;
                Ok(match self {
                    $(Self::$variant $(($only))? $({ $($field),* })? => {
                        Working::$variant $(($only.load()?))? $({ $($field: $field.load()?),* })?
                    })*
                })
            }
        }
    };
}
use stored;

macro_rules! stored_as_they_are {
    ($($kind:ty),*) => {$(
        impl StoredAs<$kind> for $kind {
            fn store(working: &$kind) -> Self {
                working.clone()
            }

            fn load(self) -> Result<$kind, String> {
                Ok(self)
            }
        }
    )*};
}
stored_as_they_are!(bool, i32, i64, u32, u64, usize, f64, String, Arc<str>, Duration, std::num::NonZeroU32);
stored_as_they_are!(std::ops::Range<i64>, (usize, usize), BTreeMap<String, String>);

impl<T, S: StoredAs<T>> StoredAs<Option<T>> for Option<S> {
    fn store(working: &Option<T>) -> Self {
        working.as_ref().map(S::store)
    }

    fn load(self) -> Result<Option<T>, String> {
        self.map(S::load).transpose()
    }
}

impl<T, S: StoredAs<T>> StoredAs<Vec<T>> for Vec<S> {
    fn store(working: &Vec<T>) -> Self {
        working.iter().map(S::store).collect()
    }

    fn load(self) -> Result<Vec<T>, String> {
        self.into_iter().map(S::load).collect()
    }
}

impl<T, S: StoredAs<T>> StoredAs<Box<T>> for Box<S> {
    fn store(working: &Box<T>) -> Self {
        Self::new(S::store(working))
    }

    fn load(self) -> Result<Box<T>, String> {
        (*self).load().map(Box::new)
    }
}
