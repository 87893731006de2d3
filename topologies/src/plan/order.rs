//! Checks a topology's shape, and puts each component after those that it reads.

use crate::fields::list;
use crate::flux::{Definition, Flux};

const MAX_COMPONENTS: usize = 256;
const MAX_STREAMS: usize = 2048;

/// Each with whether it is a spout.
pub fn sort(flux: &Flux) -> Result<Vec<(&Definition, bool)>, String> {
    let mut waiting: Vec<_> =
        flux.spouts.iter().map(|it| (it, true)).chain(flux.bolts.iter().map(|it| (it, false))).collect();
    if flux.spouts.is_empty() {
        return Err("it has no spout; add one under `spouts`".into());
    } else if waiting.len() > MAX_COMPONENTS || flux.streams.len() > MAX_STREAMS {
        return Err(format!(
            "it has more than the limit of {MAX_COMPONENTS} components or {MAX_STREAMS} streams"
        ));
    }
    let ids: Vec<_> = waiting.iter().map(|(it, _)| it.id.as_str()).collect();
    for (at, id) in ids.iter().enumerate() {
        if ids[..at].contains(id) {
            return Err(format!("two components have the id `{id}`; rename one"));
        } else if id.is_empty() || id.len() > 128 || id.starts_with("__") || id.contains(char::is_control) {
            return Err(format!(
                "{:?} cannot be an id; use 1 to 128 printable characters, not starting with __",
                format!("{id:.140}")
            ));
        }
    }
    for stream in &flux.streams {
        let (from, to) = (&stream.from, &stream.to);
        if let Some(unknown) = [from, to].into_iter().find(|id| !ids.contains(&id.as_str())) {
            return Err(format!(
                "the stream from `{from}` to `{to}`: there is no component `{unknown}`, only {}",
                list(&ids)
            ));
        } else if flux.spouts.iter().any(|spout| spout.id == *to) {
            return Err(format!("the stream from `{from}` to `{to}`: `{to}` is a spout, and takes no input"));
        }
    }

    let mut sorted = Vec::new();
    while let Some(&(first, _)) = waiting.first() {
        let awaited = |id: &str| {
            let mut senders = flux.streams.iter().filter(|it| it.to == id).map(|it| it.from.as_str());
            senders.find(|from| waiting.iter().any(|(it, _)| it.id == *from))
        };
        // Going upstream ends at a component that is ready, or comes round.
        let mut path = vec![first.id.as_str()];
        while let Some(from) = awaited(path[path.len() - 1]) {
            if let Some(start) = path.iter().position(|id| *id == from) {
                let cycle: Vec<_> = std::iter::once(from).chain(path.drain(start..).rev()).collect();
                return Err(format!("its streams make a cycle, {}; remove one of them", cycle.join(" -> ")));
            }
            path.push(from);
        }
        let ready = path[path.len() - 1];
        sorted.extend(waiting.extract_if(.., |(it, _)| it.id == ready));
    }
    Ok(sorted)
}
