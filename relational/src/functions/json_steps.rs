//! Follows a path of plain names and indexes through a document's text, without building its tree.

use std::borrow::Cow;
use std::fmt;

use serde::de::{MapAccess, Visitor};
use serde::{Deserialize, Deserializer};
use serde_json::value::RawValue;

/// One step down.
pub enum Step {
    Name(String),
    Index(usize),
}

/// The steps of a valid path such as `$.a[0].b`. `None` if it has any of another kind.
pub fn parse(path: &str) -> Option<Vec<Step>> {
    let is_plain =
        |name: &&str| !name.is_empty() && name.chars().all(|each| each.is_alphanumeric() || each == '_');
    let step = |written: &str| match written.strip_suffix(']') {
        Some(index) => index.parse().ok().map(Step::Index),
        None => Some(written).filter(is_plain).map(|name| Step::Name(name.into())),
    };
    let mut steps = path.split(['.', '[']);
    steps.next().filter(|root| *root == "$")?;
    steps.map(step).collect()
}

/// The text that they lead to. `None` if there is none, or the document is malformed.
pub fn follow<'a>(steps: &[Step], document: &'a str) -> Option<&'a str> {
    steps.iter().try_fold(document, |json, step| {
        let mut reader = serde_json::Deserializer::from_str(json);
        let part = match step {
            Step::Name(name) => reader.deserialize_map(Member(name)).ok()??,
            Step::Index(at) => *Vec::<&RawValue>::deserialize(&mut reader).ok()?.get(*at)?,
        };
        reader.end().ok().map(|()| part.get())
    })
}

/// Finds an object's last member of this name.
struct Member<'a>(&'a str);

#[derive(Deserialize)]
struct Name<'a>(#[serde(borrow)] Cow<'a, str>);

impl<'de> Visitor<'de> for Member<'_> {
    type Value = Option<&'de RawValue>;

    fn expecting(&self, out: &mut fmt::Formatter) -> fmt::Result {
        out.write_str("an object")
    }

    fn visit_map<A: MapAccess<'de>>(self, mut members: A) -> Result<Self::Value, A::Error> {
        let mut found = None;
        while let Some((Name(name), value)) = members.next_entry()? {
            if name == self.0 {
                found = Some(value);
            }
        }
        Ok(found)
    }
}
