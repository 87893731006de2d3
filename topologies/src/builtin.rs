//! The components that come with isobar. They use the same API as a user's, but for two
//! shortcuts that `isobar.Split` takes: `emit_parts` and `inherit_watermark`.
//!
//! `words` is word count, `traffic` has windows and `sensors` large state. The miners, `clusters`, `itemsets` and
//! `tags`, adapt their accuracy, and each reads the lines that `deal` spreads over shards.

pub(crate) mod clusters;
pub(crate) mod deal;
mod itemsets;
mod sensors;
mod tags;
mod traffic;
mod words;

use crate::Library;

/// Has isobar's own.
impl Default for Library {
    fn default() -> Self {
        let mut library = Self { classes: Default::default() };
        library.bolt::<words::Split>().bolt::<words::Count>();
        library.spout::<traffic::Probes>().bolt::<traffic::MatchRoad>().windowed_bolt::<traffic::RoadSpeed>();
        library.spout::<sensors::Readings>().bolt::<sensors::Spikes>();
        library.bolt::<deal::Deal>().bolt::<tags::Determinize>();
        library.bolt::<clusters::Micro>().bolt::<clusters::Macro>();
        library.bolt::<itemsets::Monitor>().bolt::<itemsets::Root>();
        library
    }
}
