//! Stored types that a working value is copied to and from.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

/// A stored value that no working value corresponds to, such as a key group that does not exist.
#[derive(Debug, thiserror::Error)]
#[error("{reason}")]
pub struct LoadError {
    reason: String,
}

impl LoadError {
    /// `reason` is shown to the user as it is, after the name of the file.
    pub fn new(reason: impl ToString) -> Self {
        Self { reason: reason.to_string() }
    }
}

/// The stored form of a `T`.
pub trait StoredAs<T>: Sized {
    /// Copies the working value.
    fn store(working: &T) -> Self;

    /// Makes the working value again.
    fn load(self) -> Result<T, LoadError>;
}

/// Declares a stored type with the fields or variants of a working one, and converts each of them both ways.
#[macro_export]
macro_rules! stored {
    (struct $name:ident($kind:ty) for $working:ty) => {
        #[derive(serde::Serialize, serde::Deserialize)]
        pub struct $name($kind);

        impl $crate::StoredAs<$working> for $name {
            fn store(working: &$working) -> Self {
                Self($crate::StoredAs::store(&working.0))
            }

            fn load(self) -> std::result::Result<$working, $crate::LoadError> {
                type Working = $working;
                Ok(Working { 0: $crate::StoredAs::load(self.0)? })
            }
        }
    };
    ($(#[$attribute:meta])* struct $name:ident for $working:ty {
        $($(#[$field_attribute:meta])* $field:ident: $kind:ty),* $(,)?
    } $(without $($unstored:ident),+)?) => {
        #[derive(serde::Serialize, serde::Deserialize)]
        $(#[$attribute])*
        pub struct $name {
            $($(#[$field_attribute])* $field: $kind),*
        }

        impl $crate::StoredAs<$working> for $name {
            fn store(working: &$working) -> Self {
                Self { $($field: $crate::StoredAs::store(&working.$field)),* }
            }

            fn load(self) -> std::result::Result<$working, $crate::LoadError> {
                type Working = $working;
                Ok(Working { $($field: $crate::StoredAs::load(self.$field)?,)* $($($unstored: Default::default()),+)? })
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

        impl $crate::StoredAs<$working> for $name {
            fn store(working: &$working) -> Self {
                type Working = $working;
                match working {
                    $(Working::$variant $(($only))? $({ $($field),* })? => {
                        Self::$variant $(($crate::StoredAs::store($only)))? $({ $($field: $crate::StoredAs::store($field)),* })?
                    })*
                }
            }

            fn load(self) -> std::result::Result<$working, $crate::LoadError> {
                type Working = $working;
                Ok(match self {
                    $(Self::$variant $(($only))? $({ $($field),* })? => {
                        Working::$variant $(($crate::StoredAs::load($only)?))? $({ $($field: $crate::StoredAs::load($field)?),* })?
                    })*
                })
            }
        }
    };
}

macro_rules! stored_as_they_are {
    ($($kind:ty),*) => {$(
        impl StoredAs<$kind> for $kind {
            fn store(working: &$kind) -> Self {
                working.clone()
            }

            fn load(self) -> Result<$kind, LoadError> {
                Ok(self)
            }
        }
    )*};
}
stored_as_they_are!(bool, i32, i64, u32, u64, usize, f64, String, Arc<str>, Duration, std::num::NonZeroU32);
stored_as_they_are!(std::ops::Range<i64>, (usize, usize));

impl<T, S: StoredAs<T>> StoredAs<Option<T>> for Option<S> {
    fn store(working: &Option<T>) -> Self {
        working.as_ref().map(S::store)
    }

    fn load(self) -> Result<Option<T>, LoadError> {
        self.map(S::load).transpose()
    }
}

impl<T, S: StoredAs<T>> StoredAs<Vec<T>> for Vec<S> {
    fn store(working: &Vec<T>) -> Self {
        working.iter().map(S::store).collect()
    }

    fn load(self) -> Result<Vec<T>, LoadError> {
        self.into_iter().map(S::load).collect()
    }
}

impl<T, S: StoredAs<T>> StoredAs<Box<T>> for Box<S> {
    fn store(working: &Box<T>) -> Self {
        Self::new(S::store(working))
    }

    fn load(self) -> Result<Box<T>, LoadError> {
        (*self).load().map(Box::new)
    }
}

impl<T, S: StoredAs<T>> StoredAs<BTreeMap<String, T>> for BTreeMap<String, S> {
    fn store(working: &BTreeMap<String, T>) -> Self {
        working.iter().map(|(key, value)| (key.clone(), S::store(value))).collect()
    }

    fn load(self) -> Result<BTreeMap<String, T>, LoadError> {
        self.into_iter().map(|(key, value)| Ok((key, value.load()?))).collect()
    }
}

impl<T, S: StoredAs<T>> StoredAs<Arc<T>> for Box<S> {
    fn store(working: &Arc<T>) -> Self {
        Self::new(S::store(working))
    }

    fn load(self) -> Result<Arc<T>, LoadError> {
        (*self).load().map(Arc::new)
    }
}
