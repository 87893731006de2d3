//! Checks a topology's shape, and puts each component after those that it reads.

use crate::DefinitionError;
use crate::fields::list;
use crate::flux::{Definition, Flux};

const MAX_COMPONENTS: usize = 256;
const MAX_STREAMS: usize = 2048;
const MAX_ID_BYTES: usize = 128;

/// Refuses a topology that is too large, whose ids are wrong, or whose streams join what is not there.
fn check_shape(flux: &Flux) -> Result<(), DefinitionError> {
    let ids: Vec<_> =
        flux.spouts.iter().chain(&flux.bolts).map(|definition| definition.id.as_str()).collect();
    if flux.spouts.is_empty() {
        return Err("it has no spout; add one under `spouts`".into());
    } else if ids.len() > MAX_COMPONENTS || flux.streams.len() > MAX_STREAMS {
        return Err(format!(
            "it has more than the limit of {MAX_COMPONENTS} components or {MAX_STREAMS} streams"
        )
        .into());
    }

    for (at, id) in ids.iter().enumerate() {
        if ids[..at].contains(id) {
            return Err(format!("two components have the id `{id}`; rename one").into());
        } else if id.is_empty()
            || id.len() > MAX_ID_BYTES
            || id.starts_with("__")
            || id.contains(char::is_control)
        {
            return Err(format!(
                "{:?} cannot be an id; use 1 to {MAX_ID_BYTES} printable characters, not starting with __",
                format!("{id:.140}")
            )
            .into());
        }
    }
    for stream in &flux.streams {
        let from = &stream.from;
        let to = &stream.to;
        if let Some(unknown) = [from, to].into_iter().find(|id| !ids.contains(&id.as_str())) {
            return Err(format!(
                "the stream from `{from}` to `{to}`: there is no component `{unknown}`, only {}",
                list(&ids)
            )
            .into());
        } else if flux.spouts.iter().any(|spout| spout.id == *to) {
            return Err(
                format!("the stream from `{from}` to `{to}`: `{to}` is a spout, and takes no input").into()
            );
        }
    }

    Ok(())
}

/// The components, each after those that it reads, and each with whether it is a spout.
pub fn sort(flux: &Flux) -> Result<Vec<(&Definition, bool)>, DefinitionError> {
    check_shape(flux)?;
    let spouts = flux.spouts.iter().map(|spout| (spout, true));
    let bolts = flux.bolts.iter().map(|bolt| (bolt, false));
    let mut waiting: Vec<_> = spouts.chain(bolts).collect();
    let mut sorted = Vec::new();
    while let Some(&(first, _)) = waiting.first() {
        let awaited = |id: &str| {
            let mut senders =
                flux.streams.iter().filter(|stream| stream.to == id).map(|stream| stream.from.as_str());
            senders.find(|from| waiting.iter().any(|(definition, _)| definition.id == *from))
        };
        // Going upstream ends at a component that is ready, or comes round.
        let mut path = vec![first.id.as_str()];
        while let Some(from) = awaited(path[path.len() - 1]) {
            if let Some(start) = path.iter().position(|id| *id == from) {
                let cycle: Vec<_> = std::iter::once(from).chain(path.drain(start..).rev()).collect();
                return Err(
                    format!("its streams make a cycle, {}; remove one of them", cycle.join(" -> ")).into()
                );
            }
            path.push(from);
        }
        let ready = path[path.len() - 1];
        sorted.extend(waiting.extract_if(.., |(definition, _)| definition.id == ready));
    }
    Ok(sorted)
}
