//! What a mistyped name may have meant.

/// The known name that a mistyped one is closest to, and whether it is close enough to suggest.
pub fn nearest<'a>(typed: &str, known: impl IntoIterator<Item = &'a str>) -> Option<(&'a str, bool)> {
    let typed = typed.to_lowercase();
    let scored = known.into_iter().map(|name| (strsim::osa_distance(&typed, &name.to_lowercase()), name));
    scored.min().map(|(edits, name)| (name, edits <= typed.len().div_ceil(3)))
}
