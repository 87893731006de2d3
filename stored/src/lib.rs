//! Keeps stored formats apart from the types that the code works with.
//!
//! A crate declares what it stores in its module `stored`, with the conversion from each older version. A change
//! to a working type then fails to compile there, and cannot change what is stored by accident.
//!
//! [`stored!`] declares a type of its own, for a value that also has other serialized forms. [`layout!`] makes
//! no copy, for state that is large.

mod copy;
mod layout;

pub use copy::{LoadError, StoredAs};
