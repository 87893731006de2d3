//! The components that come with isobar. They use the same API as a user's, but for two
//! shortcuts that `isobar.Split` takes: `emit_parts` and `follow`.

pub(crate) mod clusters;
pub(crate) mod deal;
mod itemsets;
mod sensors;
mod tags;
mod traffic;
mod words;

use crate::Library;

pub fn add_to(library: &mut Library) {
    library.bolt::<words::Split>().bolt::<words::Count>();
    library.spout::<traffic::Probes>().bolt::<traffic::MatchRoad>().windowed_bolt::<traffic::RoadSpeed>();
    library.spout::<sensors::Readings>().bolt::<sensors::Spikes>();
    library.bolt::<deal::Deal>().bolt::<tags::Determinize>();
    library
        .bolt::<clusters::Micro>()
        .bolt::<clusters::Macro>()
        .bolt::<itemsets::Monitor>()
        .bolt::<itemsets::Root>();
}
