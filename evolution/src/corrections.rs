//! A reader of a changelog must have got just the rows that may later be taken back.
//!
//! If an edit changes those rows, as a new threshold in `HAVING` does, their sender corrects them: it takes back what
//! the old job would give from its state, and sends what the new one gives. Where it cannot, sender and reader keep
//! their state together or not at all.

use isobar_dataflow::{Component, ComponentId, Correction, EarlierOutput, Operator, TableUse};
use isobar_relational::Expr;

use crate::StateRules;
use crate::conversion::{reshape, written_columns};
use crate::flow::Branch;
use crate::jobs::Jobs;
use crate::outcome::{Fate, Gap};
use crate::values::Drift;

/// One branch into a new component.
struct Edge<'a> {
    reader: usize,
    side: usize,
    branch: &'a Branch,
    /// The same branch into the reader's pair.
    earlier: Option<&'a Branch>,
}

/// How the rows that a reader has got stand to those that it would have got from the new job.
struct Difference {
    /// Whether it would be wrong to leave them. Otherwise at most an overflow is mended.
    matters: bool,
    /// From the old rows to the new columns, unless the reader could not find them by that.
    reshape: Option<Operator>,
}

/// Adds the corrections, and the losses that follow from other losses.
pub fn settle(jobs: &Jobs, fates: &mut [Fate], rules: &StateRules) {
    let edges = edges(jobs);
    let (changelogs, appends): (Vec<_>, Vec<_>) = edges.iter().partition(|edge| edge.is_changelog(jobs));
    for Edge { reader, side, .. } in appends.into_iter().filter(|edge| edge.earlier.is_some()) {
        if let Some(lacking) = lacking(&fates[*reader], *side) {
            fates[*reader].accept_partial(format!("has rows that lack {lacking}"), rules);
        }
    }
    let kept = |fates: &[Fate]| fates.iter().filter(|fate| fate.is_kept()).count();
    loop {
        let kept_before = kept(fates);
        for edge in &changelogs {
            edge.settle(jobs, fates, rules);
        }
        if kept(fates) == kept_before {
            break;
        }
    }
    note_stale_rows(jobs, fates, rules);
}

/// A sink's table keeps the rows that an operator sent it and can no longer take back.
fn note_stale_rows(jobs: &Jobs, fates: &mut [Fate], rules: &StateRules) {
    for (at, pair) in jobs.pairs.iter().enumerate() {
        let sink = jobs.new.component(at);
        let (Some(pair), Some(TableUse::Sink { is_changelog: true, .. })) = (pair, &sink.table) else {
            continue;
        };
        for (nth, branch) in jobs.old.sides(pair.old)[0].iter().enumerate() {
            let is_sender_kept = fates.iter().any(|fate| fate.predecessor() == Some(branch.sender));
            let retracts = jobs.old.shapes[branch.sender].as_ref().is_some_and(|shape| shape.retracts);
            if !retracts || (is_sender_kept && pair.branches[0].contains(&Some(nth))) {
                continue;
            }
            let sender = &jobs.old.component(branch.sender).name;
            let stale = format!("has rows from {sender} in its table that nothing will take back");
            // The sender's loss has needed a flag already.
            if is_sender_kept && sink.identity.is_some() {
                fates[at].accept_partial(stale, rules);
            } else {
                fates[at].note_partial(stale);
            }
        }
    }
}

fn edges<'a>(jobs: &'a Jobs) -> Vec<Edge<'a>> {
    let mut edges = Vec::new();
    for (reader, pair) in jobs.pairs.iter().enumerate() {
        if jobs.new.shapes[reader].is_none() && !jobs.new.component(reader).is_sink() {
            continue;
        }
        for (side, branches) in jobs.new.sides(reader).into_iter().enumerate() {
            for (nth, branch) in branches.into_iter().enumerate() {
                let earlier = pair
                    .as_ref()
                    .and_then(|pair| Some(jobs.old.sides(pair.old)[side][pair.branches[side][nth]?]));
                edges.push(Edge { reader, side, branch, earlier });
            }
        }
    }
    edges
}

fn lacking(fate: &Fate, side: usize) -> Option<String> {
    let names = Vec::from_iter(fate.gaps.iter().filter(|gap| gap.side == side).map(|gap| gap.name.as_str()));
    (!names.is_empty()).then(|| names.join(", "))
}

impl Edge<'_> {
    fn is_changelog(&self, jobs: &Jobs) -> bool {
        let says_so = |at: usize| jobs.new.component(at).table.as_ref().is_some_and(TableUse::is_changelog);
        let sender = self.branch.sender;
        let retracts = jobs.new.shapes[sender].as_ref().map_or(says_so(sender), |shape| shape.retracts);
        let reader = jobs.new.shapes[self.reader].as_ref();
        retracts && reader.map_or(says_so(self.reader), |shape| shape.sides[self.side].is_changelog)
    }

    fn settle(&self, jobs: &Jobs, fates: &mut [Fate], rules: &StateRules) {
        let sender = self.branch.sender;
        let [sender_name, reader_name] = [sender, self.reader].map(|at| &jobs.new.component(at).name);
        let holds_rows = jobs.new.shapes[self.reader].is_some();
        let is_from_source = jobs.new.component(sender).is_spout();
        if !is_from_source && !fates[sender].is_kept() {
            if holds_rows {
                fates[self.reader].lose(format!("holds rows from {sender_name}, which starts again"));
            }
            return;
        }
        let earlier = self.earlier.filter(|_| fates[self.reader].is_kept());
        let difference = match earlier {
            Some(earlier) => self.difference(jobs, earlier, fates),
            None => (!is_from_source).then_some(Difference { matters: true, reshape: None }),
        };
        let Some(Difference { matters, reshape }) = difference else { return };
        if let Some(correction) = self.correction(jobs, earlier, reshape) {
            let note = match earlier {
                Some(_) if !correction.repeats => {
                    format!("corrects the rows of {reader_name}, which can delete some")
                }
                _ => format!("sends all its rows to {reader_name}"),
            };
            fates[sender].correct(correction, note);
            fates[self.reader].is_filled = true;
            return;
        }
        if !matters {
            return;
        }
        let uncorrected = format!("cannot correct the rows that it has sent to {reader_name}");
        match (holds_rows, &jobs.new.component(self.reader).identity) {
            (true, _) if is_from_source => {
                fates[self.reader]
                    .lose(format!("holds rows that {sender_name} would now take back in another form"));
            }
            (true, _) => fates[sender].lose(uncorrected),
            (false, None) => fates[sender].note_partial(uncorrected),
            (false, Some(_)) if is_from_source => {
                fates[self.reader].accept_partial(
                    format!("has earlier rows from {sender_name} that would stay as they are"),
                    rules,
                );
            }
            (false, Some(_)) => fates[sender].accept_partial(uncorrected, rules),
        }
    }

    /// `None` if there is none.
    fn difference(&self, jobs: &Jobs, earlier: &Branch, fates: &[Fate]) -> Option<Difference> {
        let values = &jobs.values;
        let sender = self.branch.sender;
        let is_reordered = jobs.new.shapes[sender].as_ref().is_some_and(|shape| shape.orders_by_values)
            && !fates[sender].conversion.rows.is_empty();
        let drift =
            self.branch.columns.iter().chain(&self.branch.filters).map(|column| values[*column].drift).max();
        let Difference { matters, reshape } = match &jobs.new.shapes[self.reader] {
            Some(_) => self.difference_in_bolt(jobs, earlier, &fates[self.reader].gaps),
            None => self.difference_in_sink(jobs, earlier)?,
        };
        let matters = matters
            || is_reordered
            || drift == Some(Drift::Digits)
            || !self.branch.has_filters_of(earlier, values);
        (matters || drift == Some(Drift::Overflow)).then_some(Difference { matters, reshape })
    }

    /// A retraction must be of the row as the reader has converted it.
    fn difference_in_bolt(&self, jobs: &Jobs, earlier: &Branch, gaps: &[Gap]) -> Difference {
        let gaps = || gaps.iter().filter(|gap| gap.side == self.side);
        let is_null = |at: usize| gaps().any(|gap| gap.is_null && gap.column == at);
        let column = |(at, column): (usize, &_)| {
            let expr = jobs.values.derive(*column, &earlier.columns).filter(|_| !is_null(at));
            (expr, jobs.values[*column].kind.clone())
        };
        let side = jobs.new.shapes[self.reader].as_ref().map(|shape| &shape.sides[self.side]);
        let is_findable =
            !side.is_some_and(|side| side.keys.iter().chain(&side.order).any(|at| is_null(*at)));
        Difference {
            matters: gaps().next().is_some(),
            reshape: is_findable
                .then(|| reshape(self.branch.columns.iter().enumerate().map(column).collect())),
        }
    }

    fn difference_in_sink(&self, jobs: &Jobs, earlier: &Branch) -> Option<Difference> {
        let values = &jobs.values;
        let old = jobs.old.component(jobs.pairs[self.reader].as_ref()?.old).table.as_ref()?;
        let new = jobs.new.component(self.reader).table.as_ref()?;
        let written = written_columns(values, (old, earlier), (new, self.branch));
        let is_same = |at: usize| {
            written[at].is_some_and(|old| values.is_same(earlier.columns[old], self.branch.columns[at]))
        };
        let column = |(old, new): (&Option<usize>, &_)| {
            (
                old.map(|at| Expr::column(at, values[earlier.columns[at]].kind.clone())),
                values[*new].kind.clone(),
            )
        };
        Some(Difference {
            matters: self.has_moved(jobs) || !(0..written.len()).all(is_same),
            reshape: self
                .key(jobs)
                .into_iter()
                .all(is_same)
                .then(|| reshape(written.iter().zip(&self.branch.columns).map(column).collect())),
        })
    }

    /// Whether the reader is a sink that writes to another server now, which may have none of its rows.
    fn has_moved(&self, jobs: &Jobs) -> bool {
        let address = |sink: &Component| {
            if let Some(TableUse::Sink { address, .. }) = &sink.table { address.clone() } else { None }
        };
        let old = jobs.pairs[self.reader].as_ref().and_then(|pair| address(jobs.old.component(pair.old)));
        old.is_some() && old != address(jobs.new.component(self.reader))
    }

    /// The columns by which the reader knows two rows for versions of one.
    fn key(&self, jobs: &Jobs) -> Vec<usize> {
        match (&jobs.new.shapes[self.reader], &jobs.new.component(self.reader).table) {
            (Some(shape), _) => shape.sides[self.side].keys.clone(),
            (_, Some(TableUse::Sink { key, .. })) => key.clone(),
            _ => Vec::new(),
        }
    }

    /// A correction goes to all of a sender's readers, so there must be only this one.
    fn correction(
        &self,
        jobs: &Jobs,
        earlier: Option<&Branch>,
        reshape: Option<Operator>,
    ) -> Option<Correction> {
        let sender = self.branch.sender;
        let topology = jobs.new.topology;
        let readers = topology
            .readers(ComponentId(sender))
            .filter(|(reader, input)| topology[*reader].inputs[*input].stream == 0);
        let lists_rows = jobs.new.shapes[sender].as_ref()?.lists_rows;
        (lists_rows && self.branch.is_direct && readers.count() == 1).then_some(())?;
        let earlier = match earlier {
            None => None,
            Some(earlier) => Some(EarlierOutput {
                operator: jobs.old.component(earlier.sender).operator.clone(),
                transforms: earlier
                    .transforms
                    .iter()
                    .flatten()
                    .cloned()
                    .chain([earlier.transforms.as_ref().and(reshape)?])
                    .collect(),
            }),
        };
        Some(Correction { earlier, key: self.key(jobs), repeats: self.has_moved(jobs) })
    }
}
