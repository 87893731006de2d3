//! What a component's state means, and the one rule for when a changed job may use it.

use serde::{Deserialize, Serialize};

/// What some stored state, or a source's position, is about.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Identity {
    /// State that is used whole.
    State {
        /// Stands for which rows it holds, and by what key.
        subject: String,
        /// Stands for each column or aggregate that it stores, in their order.
        parts: Vec<String>,
        /// What format 1 called the same state.
        version_1: String,
    },
    /// State of format 1, which kept less of its meaning.
    Version1(String),
    /// Offsets in topics, each of which is of use by itself.
    Topics(Vec<String>),
    /// The same for whichever topics match this pattern.
    TopicPattern(String),
}

impl Identity {
    /// Whether a component with this identity may go on from the state of one with `stored`.
    /// `is_namesake` says that the two components have one name.
    pub fn takes_over(&self, stored: &Self, is_namesake: bool) -> bool {
        match (self, stored) {
            (Self::State { version_1, .. }, Self::Version1(stored)) => version_1 == stored,
            (
                Self::State { subject, parts, .. },
                Self::State { subject: old_subject, parts: old_parts, .. },
            ) => subject == old_subject && parts == old_parts,
            (Self::Topics(topics), Self::Topics(stored)) => topics.iter().any(|topic| stored.contains(topic)),
            (Self::Topics(_) | Self::TopicPattern(_), Self::Topics(_) | Self::TopicPattern(_)) => {
                is_namesake || self == stored
            }
            _ => self == stored,
        }
    }
}

/// State that has no parts, and is about what the text says.
impl From<String> for Identity {
    fn from(subject: String) -> Self {
        Self::State { version_1: subject.clone(), subject, parts: Vec::new() }
    }
}

impl From<&str> for Identity {
    fn from(subject: &str) -> Self {
        subject.to_owned().into()
    }
}
