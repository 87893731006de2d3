//! An option's one declaration, from which its parsing, its errors, its masking and its row in the manual
//! follow.

use isobar_types::option_type::{OptionType, TEXT};

/// Stands in a key for a column's or a format's name.
pub const NAME: &str = "NAME";

/// An option whose value is a `T`. [`options!`](crate::options!) declares one.
pub struct TableOption<T: 'static> {
    pub(super) kind: OptionType<T>,
    pub(crate) key: &'static str,
    pub(super) older_key: Option<&'static str>,
    pub(super) default: DefaultValue,
    is_secret: bool,
    has_effect: bool,
}

/// What holds if an option is not given.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum DefaultValue {
    /// It has no value.
    None,
    /// The table is refused.
    Required,
    /// This text is read in its place.
    Text(&'static str),
    /// The connector works a value out, as these words say.
    Described(&'static str),
}

/// What is known of an option, whatever its type.
#[derive(Clone, Debug)]
pub struct OptionSpec {
    /// As a table writes it, but for [`NAME`].
    pub key: String,
    /// Another key that means the same.
    pub older_key: Option<String>,
    /// The words that complete "must be".
    pub expected: String,
    /// What holds without it.
    pub default: DefaultValue,
    /// Whether its value must never be shown.
    pub is_secret: bool,
    /// False for one that is taken only because Flink's scripts have it.
    pub has_effect: bool,
    /// In Markdown.
    pub meaning: &'static str,
}

/// Starts a declaration.
pub const fn option<T>(key: &'static str, kind: OptionType<T>) -> TableOption<T> {
    TableOption {
        kind,
        key,
        older_key: None,
        default: DefaultValue::None,
        is_secret: false,
        has_effect: true,
    }
}

/// One of Flink's options that tunes something which isobar does by itself.
pub const fn ignored(key: &'static str) -> TableOption<String> {
    option(key, TEXT).without_effect()
}

impl<T: Clone> TableOption<T> {
    /// Gives it a default, as a user would write that.
    pub const fn default(self, text: &'static str) -> Self {
        Self { default: DefaultValue::Text(text), ..self }
    }

    /// Says in words what holds without it.
    pub const fn otherwise(self, words: &'static str) -> Self {
        Self { default: DefaultValue::Described(words), ..self }
    }

    /// A table must give it.
    pub const fn required(self) -> Self {
        Self { default: DefaultValue::Required, ..self }
    }

    /// Its value is masked wherever a script is shown.
    pub const fn secret(self) -> Self {
        Self { is_secret: true, ..self }
    }

    /// It is also taken under this key.
    pub const fn formerly(self, key: &'static str) -> Self {
        Self { older_key: Some(key), ..self }
    }

    /// It is accepted, and changes nothing.
    pub const fn without_effect(self) -> Self {
        Self { has_effect: false, ..self }
    }

    /// Its declaration, with what it means. A debug build panics if its default is not of its type.
    pub fn spec(&self, meaning: &'static str) -> OptionSpec {
        if let DefaultValue::Text(text) = self.default {
            debug_assert!(
                self.kind.parse(text).is_some(),
                "invariant: the default of '{}' is of its type",
                self.key
            );
        }
        OptionSpec {
            key: self.key.into(),
            older_key: self.older_key.map(Into::into),
            expected: self.kind.expected(),
            default: self.default,
            is_secret: self.is_secret,
            has_effect: self.has_effect,
            meaning: meaning.trim(),
        }
    }
}

impl OptionSpec {
    /// With a name in place of [`NAME`].
    pub fn named(self, name: &str) -> Self {
        let older_key = self.older_key.map(|key| key.replace(NAME, name));
        Self { key: self.key.replace(NAME, name), older_key, ..self }
    }
}

/// Declares options as constants, and a function that lists them. Each one's comment is its meaning in the
/// manual. One that no code reads by itself is written `_ = …`.
///
/// ```
/// use isobar_connectors::{option, option_type};
///
/// isobar_connectors::options! {
///     pub fn all;
///     /// How long to wait for the server.
///     TIMEOUT: std::time::Duration = option("timeout", option_type::DURATION).default("5 s");
/// }
/// assert_eq!(all()[0].meaning, "How long to wait for the server.");
/// ```
#[macro_export]
macro_rules! options {
    (
        $visibility:vis fn $list:ident;
        $($(#[doc = $meaning:literal])* $(_)? $($name:ident: $kind:ty)? = $declaration:expr;)*
    ) => {
        $($($visibility const $name: $crate::TableOption<$kind> = $declaration;)?)*

        /// Each of these options, in the manual's order.
        $visibility fn $list() -> Vec<$crate::OptionSpec> {
            vec![$({
                let declared $(: $crate::TableOption<$kind>)? = $declaration;
                declared.spec(concat!($($meaning),*))
            }),*]
        }
    };
}
