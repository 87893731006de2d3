//! What becomes of each component, and how that is put to the user.

use isobar_dataflow::{Component, Conversion, Correction, Identity, Role, TableUse, Topology};

use crate::jobs::{Job, Jobs};
use crate::pairing;
use crate::values::Values;
use crate::{Inheritance, StateRules, Succession};

/// What becomes of one new component. Its notes and its loss are clauses that follow "it".
#[derive(Default)]
pub struct Fate {
    /// The old component that it is.
    pair: Option<usize>,
    /// Why it cannot have that one's state after all.
    loss: Option<String>,
    pub conversion: Conversion,
    pub gaps: Vec<Gap>,
    pub notes: Vec<String>,
    /// Whether a note says that some result will be incomplete.
    is_partial: bool,
    /// Whether a correction gives it all the rows that it has missed.
    pub is_filled: bool,
    /// The note on its correction.
    corrects: Option<String>,
    /// What its state is, after "keeps".
    contents: Option<String>,
}

/// A column that the rows which a bolt has stored do not have, or have only in part.
pub struct Gap {
    pub side: usize,
    /// A position in the bolt's input.
    pub column: usize,
    pub name: String,
    /// Whether they have none of it.
    pub is_null: bool,
}

impl Fate {
    pub fn taking_over(old: usize) -> Self {
        Self { pair: Some(old), ..Self::default() }
    }

    pub fn is_kept(&self) -> bool {
        self.predecessor().is_some()
    }

    /// The first reason stands.
    pub fn lose(&mut self, why: String) {
        self.loss.get_or_insert(why);
    }

    /// Its state would be incomplete in this way, so it is kept only if the user accepts that.
    pub fn accept_partial(&mut self, how: String, rules: &StateRules) {
        if rules.accepts_partial_state {
            self.note_partial(how);
        } else {
            self.lose(format!("{how}; --accept-partial-state keeps what it has"));
        }
    }

    pub fn note_partial(&mut self, note: String) {
        self.is_partial = true;
        self.note(note);
    }

    pub fn note(&mut self, note: String) {
        if !self.notes.contains(&note) {
            self.notes.push(note);
        }
    }

    pub fn correct(&mut self, correction: Correction, note: String) {
        self.conversion.correction = Some(correction);
        self.corrects = Some(note);
    }

    pub fn predecessor(&self) -> Option<usize> {
        self.pair.filter(|_| self.loss.is_none())
    }
}

/// The whole outcome for two jobs.
pub fn explain(jobs: &Jobs, has_ended: &[bool], mut fates: Vec<Fate>, rules: &StateRules) -> Inheritance {
    let mut dropped = Vec::new();
    let mut losses = Vec::new();
    let mut retired = Vec::new();
    for (at, component) in jobs.old.topology.components.iter().enumerate() {
        let is_reset = |new: usize| rules.reset_positions.contains(&jobs.new.component(new).name);
        let mut heirs = fates.iter().enumerate().filter(|(_, fate)| fate.pair == Some(at));
        // Each copy of a bolt that was shared must keep its state.
        let loss = heirs.clone().find_map(|(new, fate)| fate.loss.as_ref().filter(|_| !is_reset(new)));
        let name = &component.name;
        let why = match (loss, heirs.next()) {
            _ if component.identity.is_none() => continue,
            (Some(loss), _) => format!("it {loss}"),
            (None, Some(_)) => continue,
            (None, None) if has_ended[at] && component.table.is_some() => {
                retired.push(format!("{name} has been read to its end, and is no longer needed."));
                continue;
            }
            (None, None) => why_unpaired(jobs, at),
        };
        dropped.push(name.clone());
        losses.push(format!("{name} loses {}: {why}.", contents(&jobs.old, &jobs.values, at)));
    }
    for (at, fate) in fates.iter_mut().enumerate() {
        fate.contents = Some(contents(&jobs.new, &jobs.values, at));
    }
    let mut inheritance = apply_rules(jobs.old.topology, jobs.new.topology, fates, rules);
    inheritance.details.extend(retired);
    for (succession, component) in inheritance.successions.iter_mut().zip(&jobs.new.topology.components) {
        // A bolt with no state is known only by its name, which may have gone to one on another branch.
        succession.forgets_watermark |= component.identity.is_none() && !component.is_sink();
    }
    Inheritance { dropped, losses, ..inheritance }
}

/// All but what is dropped, with the positions and watermarks that the user has reset.
pub fn apply_rules(old: &Topology, new: &Topology, fates: Vec<Fate>, rules: &StateRules) -> Inheritance {
    let mut inheritance = Inheritance::default();
    for (component, mut fate) in new.components.iter().zip(fates) {
        let name = &component.name;
        let is_listed = |names: &[String]| component.is_spout() && names.contains(name);
        let predecessor = fate.predecessor().filter(|_| !is_listed(&rules.reset_positions));
        let earlier = predecessor.map(|at| &old.components[at]);
        let follows_reset = component
            .inputs
            .iter()
            .any(|input| inheritance.successions[input.from.0].forgets_watermark && input.stream == 0);
        let is_retimed =
            is_listed(&rules.reset_watermarks) || earlier.is_some_and(|old| !have_same_time(old, component));
        if is_retimed {
            fate.note("starts its watermark again".into());
        }
        if earlier.is_some_and(|old| start_of(old).is_some() && start_of(old) != start_of(component)) {
            fate.note(format!("ignores its new start, unless you add --reset-position {name}"));
        }
        if component.identity.is_none() && fate.is_partial {
            inheritance.caveats.extend(fate.notes.iter().map(|note| format!("{name} {note}.")));
        }
        if component.identity.is_some() {
            let list = if predecessor.is_some() { &mut inheritance.kept } else { &mut inheritance.new };
            list.push(name.clone());
            let sentence = sentence(component, earlier, &fate);
            inheritance.caveats.extend((fate.is_partial && predecessor.is_some()).then(|| sentence.clone()));
            inheritance.details.push(sentence);
        }
        let conversion = if predecessor.is_some() { fate.conversion } else { Conversion::default() };
        inheritance.successions.push(Succession {
            predecessor,
            conversion,
            forgets_watermark: is_retimed || follows_reset,
        });
    }
    inheritance
}

/// What `INSERT OVERWRITE` writes must come from all of its input, so such a job goes on whole or starts again.
pub fn whole_if_overwriting(old: &Topology, new: &Topology, inheritance: Inheritance) -> Inheritance {
    let overwrites = |sink: &Component| matches!(sink.table, Some(TableUse::Sink { overwrites: true, .. }));
    if inheritance.new.is_empty() || !old.components.iter().chain(&new.components).any(overwrites) {
        return inheritance;
    }
    let stateful = old.components.iter().filter(|component| component.identity.is_some());
    let why = format!(
        "INSERT OVERWRITE needs all of its input and {} would start anew, so the whole job starts again.",
        inheritance.new.join(", ")
    );
    let fresh = new.components.iter().map(|_| Fate::default()).collect();
    Inheritance {
        dropped: stateful.map(|component| component.name.clone()).collect(),
        losses: vec![why],
        ..apply_rules(old, new, fresh, &StateRules::default())
    }
}

fn sentence(component: &Component, earlier: Option<&Component>, fate: &Fate) -> String {
    let name = &component.name;
    let contents = fate.contents.as_deref().unwrap_or("its state");
    let Some(earlier) = earlier else {
        return match component.role {
            Role::Spout { .. } => {
                format!("{name} starts where its options say, so rows that were read before may count again.")
            }
            _ if fate.is_filled => format!("{name} starts with all the rows of its input."),
            _ => format!("{name} starts empty, with the rows that come next."),
        };
    };
    let former = if earlier.name == *name { String::new() } else { format!(", which was {},", earlier.name) };
    let notes = String::from_iter(fate.notes.iter().chain(&fate.corrects).map(|note| format!(" It {note}.")));
    format!("{name}{former} keeps {contents}.{notes}")
}

/// What a component's state is, in the words of its script.
fn contents(job: &Job, values: &Values, at: usize) -> String {
    let component = job.component(at);
    let Some(shape) = &job.shapes[at] else {
        return match component.role {
            Role::Spout { .. } => "its place in the input",
            Role::Sink => "its uncommitted output",
            Role::Bolt => "its state",
        }
        .to_owned();
    };
    let name = |side: usize, column: usize| job.column_name(values, at, side, column);
    let stored = shape
        .sides
        .iter()
        .enumerate()
        .flat_map(|(side, of_side)| of_side.stored.iter().map(move |(column, _)| (side, *column)));
    let stored = Vec::from_iter(stored.map(|(side, column)| name(side, column)));
    let functions =
        Vec::from_iter(shape.functions.iter().map(|function| job.function_name(values, at, function)));
    let keys = Vec::from_iter(shape.sides[0].keys.iter().map(|column| name(0, *column)));
    let held = match (functions.is_empty(), stored.is_empty()) {
        (false, _) => functions.join(", "),
        (true, false) => format!("rows of {}", stored.join(", ")),
        (true, true) => "counts of rows".to_owned(),
    };
    if keys.is_empty() { held } else { format!("{held} by {}", keys.join(", ")) }
}

/// Compares an old bolt with a new one of its kind that has no pair either, and its namesake before others.
fn why_unpaired(jobs: &Jobs, old_at: usize) -> String {
    let old = jobs.old.component(old_at);
    let is_rival =
        |at: &usize| jobs.pairs[*at].is_none() && jobs.new.component(*at).operator.kind == old.operator.kind;
    let rival =
        (0..jobs.pairs.len()).filter(is_rival).min_by_key(|at| jobs.new.component(*at).name != old.name);
    match (rival, &old.identity, &old.role) {
        (Some(new_at), Some(Identity::Operator), _) => {
            let difference = pairing::compare(jobs, old_at, new_at).err();
            format!("it {}", difference.unwrap_or("has another filter and another sink".into()))
        }
        (_, _, Role::Spout { .. }) => "the new script does not read it".into(),
        (_, Some(Identity::Named(_)), Role::Sink) => "the new script does not write to that place".into(),
        _ => "the new script has nothing like it".into(),
    }
}

fn start_of(source: &Component) -> Option<&String> {
    let Some(TableUse::Source { start, .. }) = &source.table else { return None };
    start.as_ref()
}

/// Whether two spouts take their event time from the same column. Other components have none to differ in.
fn have_same_time(old: &Component, new: &Component) -> bool {
    match (&old.role, &new.role) {
        (Role::Spout { event_time: Some(old) }, Role::Spout { event_time: Some(new) }) => {
            match (&old.origin, &new.origin) {
                (Some(old), Some(new)) => old == new,
                _ => old.column_name == new.column_name,
            }
        }
        (Role::Spout { event_time: old }, Role::Spout { event_time: new }) => old.is_none() && new.is_none(),
        _ => true,
    }
}
