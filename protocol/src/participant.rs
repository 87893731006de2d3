//! A bolt task's side of the protocol: its inputs' watermarks, and its part in a step or a checkpoint.
//!
//! The task reports each signal that it reads, and then carries out [`Participant::next_action`]
//! until there is none.
//!
//! A task freezes its whole watermark, not only that of the moving groups. This one rule serves the
//! old owner, which must not fire windows whose rows went elsewhere, and the new one, which must not
//! pass the rows that it holds. It delays other windows by the length of a step, and delays no row.

use std::collections::{BTreeMap, BTreeSet};

use isobar_dataflow::Watermark;
use isobar_operator_state::GroupSet;
use serde::{Deserialize, Serialize};

use crate::{Barrier, Move, Progress, Status, Step};

/// One of a task's channels: which of the bolt's inputs it serves, and which task sends on it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct ChannelId {
    /// A position among the bolt's inputs.
    pub input: usize,
    /// The sender's number among its component's tasks.
    pub sender: usize,
}

/// What travels in a channel besides rows. A signal needs no credit.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Signal {
    /// The sender's watermark or status has changed.
    Progress(Progress),
    /// Rows after this are routed by the new ownership. The sender's progress comes just before it.
    Marker,
    /// The sender has sent its last output for the groups that it gives up.
    Fence,
    /// Rows after this may be about groups that the sender has just taken.
    Start,
    /// A checkpoint covers the rows before this, and none after it.
    Barrier(Barrier),
}

/// What a task must do next for the protocol.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Action {
    /// Fire the timers up to this watermark, and pass the progress on.
    Advance(Progress),
    /// Flush, send a fence downstream, and then send these groups to their new owners.
    HandOver(Vec<Move>),
    /// Install the groups that arrived, send a start downstream, and replay the held rows.
    Start,
    /// The sender has retired.
    Close(ChannelId),
    /// Tell nimbus that this task's part is done.
    Done,
    /// Save the state, and pass the barrier on.
    Save(Barrier),
}

/// One bolt task's state machine.
#[derive(Default)]
pub struct Participant {
    inputs: BTreeMap<ChannelId, Progress>,
    progress: Progress,
    /// The highest watermark that groups now here had reached on their old owners.
    inherited: Option<Watermark>,
    part: Option<Part>,
    /// The barrier that has come on some channels, and not yet on all.
    aligning: Option<BarrierAlignment>,
}

struct BarrierAlignment {
    barrier: Barrier,
    /// The channels that it has come on.
    channels: BTreeSet<ChannelId>,
}

enum Part {
    Owner(Owner),
    Receiver(Receiver),
}

/// The part of a task of the component that changes.
struct Owner {
    /// Each marked input's progress at its marker.
    frozen: BTreeMap<ChannelId, Progress>,
    /// What to hand over once every marker is in, if the task sends a fence.
    to_give: Option<Vec<Move>>,
    /// The groups that it gains, until they are installed.
    to_take: GroupSet,
    /// The old owners whose state has yet to arrive.
    awaited: BTreeSet<usize>,
    /// The highest watermark of the state that has arrived.
    arrived_at: Option<Watermark>,
}

/// The part of a task that reads the component that changes.
struct Receiver {
    /// The channels whose fence is still to come.
    fences: BTreeSet<ChannelId>,
    /// The channels whose start is still to come.
    starts: BTreeSet<ChannelId>,
    /// The channels whose start has come. They wait for the fences.
    paused: BTreeSet<ChannelId>,
    /// The channels to close at their fence.
    retiring: BTreeSet<ChannelId>,
}

impl Participant {
    /// Counts a channel in the watermark. It promises nothing until its sender does.
    pub fn open(&mut self, channel: ChannelId) {
        self.inputs.insert(channel, Progress::default());
    }

    /// The state came from a checkpoint, with its timers fired up to `watermark`.
    pub fn restore(&mut self, watermark: Watermark) {
        self.inherited = Some(watermark);
    }

    /// What the last [`Action::Advance`] said.
    pub fn progress(&self) -> Progress {
        self.progress
    }

    /// Takes part in `step` as task number `task` of its component.
    pub fn prepare_owner(&mut self, step: &Step, task: usize) {
        let (given, taken): (Vec<_>, Vec<_>) = step
            .moves()
            .into_iter()
            .filter(|moved| moved.from == task || moved.to == task)
            .partition(|moved| moved.from == task);
        self.part = Some(Part::Owner(Owner {
            frozen: BTreeMap::new(),
            to_give: step.fencers().any(|fencer| fencer == task).then_some(given),
            to_take: taken.iter().flat_map(|moved| moved.groups.iter().copied()).collect(),
            awaited: taken.iter().map(|moved| moved.from).collect(),
            arrived_at: None,
        }));
    }

    /// Takes part in `step` as a task that reads its component through `inputs`.
    pub fn prepare_receiver(&mut self, step: &Step, inputs: &[usize]) {
        let channels = |sender| inputs.iter().map(move |&input| ChannelId { input, sender });
        self.part = Some(Part::Receiver(Receiver {
            fences: step.fencers().flat_map(channels).collect(),
            starts: step.starters().flat_map(channels).collect(),
            paused: BTreeSet::new(),
            retiring: step.retired().flat_map(channels).collect(),
        }));
    }

    /// Takes in a signal that was read from `channel`. Panics at one of a step that the task is not prepared for.
    pub fn on_signal(&mut self, channel: ChannelId, signal: Signal) {
        match (signal, &mut self.part) {
            (Signal::Progress(progress), _) => {
                self.inputs.insert(channel, progress);
            }
            (Signal::Barrier(barrier), _) => {
                let alignment =
                    self.aligning.get_or_insert(BarrierAlignment { barrier, channels: BTreeSet::new() });
                alignment.channels.insert(channel);
            }
            (Signal::Marker, Some(Part::Owner(owner))) => {
                owner.frozen.insert(channel, self.inputs[&channel]);
            }
            (Signal::Fence, Some(Part::Receiver(receiver))) => {
                receiver.fences.remove(&channel);
            }
            (Signal::Start, Some(Part::Receiver(receiver))) => {
                receiver.starts.remove(&channel);
                receiver.paused.insert(channel);
            }
            _ => panic!("invariant: a task is prepared before a step's signals reach it"),
        }
    }

    /// The groups from task `from` have arrived, with their timers fired up to `watermark`.
    pub fn on_state(&mut self, from: usize, watermark: Watermark) {
        let Some(Part::Owner(owner)) = &mut self.part else {
            panic!("invariant: a task is prepared before state reaches it");
        };
        owner.awaited.remove(&from);
        owner.arrived_at = owner.arrived_at.max(Some(watermark));
    }

    /// A channel waits at its start for the fences, or a retraction could overtake its row.
    pub fn awaits_fence(&self, channel: ChannelId) -> bool {
        matches!(&self.part, Some(Part::Receiver(part)) if !part.fences.is_empty() && part.paused.contains(&channel))
    }

    /// Whether the channel must not be read now, because it waits for a fence or for the other channels' barriers.
    pub fn is_paused(&self, channel: ChannelId) -> bool {
        self.awaits_fence(channel)
            || self.aligning.as_ref().is_some_and(|alignment| alignment.channels.contains(&channel))
    }

    /// The groups whose rows from this channel must wait, because their state is not installed yet. `None` if there are
    /// none. Rows before the channel's marker never wait, since the watermark may pass them.
    pub fn held_groups(&self, channel: ChannelId) -> Option<&GroupSet> {
        let Some(Part::Owner(owner)) = &self.part else { return None };
        (owner.frozen.contains_key(&channel) && !owner.to_take.is_empty()).then_some(&owner.to_take)
    }

    /// Each action is given once. `None` until another signal or more state arrives.
    pub fn next_action(&mut self) -> Option<Action> {
        let progress = self.combined();
        if progress != self.progress {
            self.progress = progress;
            return Some(Action::Advance(progress));
        }
        if let Some(aligned) =
            self.aligning.take_if(|alignment| alignment.channels.len() == self.inputs.len())
        {
            return Some(Action::Save(aligned.barrier));
        }
        match self.part.as_mut()? {
            Part::Owner(owner) => {
                if owner.frozen.len() < self.inputs.len() {
                    return None;
                }
                if let Some(moves) = owner.to_give.take() {
                    return Some(Action::HandOver(moves));
                }
                if !owner.awaited.is_empty() {
                    return None;
                }
                // Idleness can take an old owner further than the markers. Its closed windows stay closed.
                if let Some(watermark) = owner.arrived_at.take() {
                    self.inherited = self.inherited.max(Some(watermark));
                    return self.next_action();
                }
                if !std::mem::take(&mut owner.to_take).is_empty() {
                    return Some(Action::Start);
                }
            }
            Part::Receiver(receiver) => {
                if let Some(channel) = receiver.retiring.difference(&receiver.fences).next().copied() {
                    receiver.retiring.remove(&channel);
                    self.inputs.remove(&channel);
                    return Some(Action::Close(channel));
                }
                if !receiver.fences.is_empty() || !receiver.starts.is_empty() {
                    return None;
                }
            }
        }
        self.part = None;
        Some(Action::Done)
    }

    /// The progress of all inputs, each as of its marker if it has had one. The watermark never goes back.
    fn combined(&self) -> Progress {
        if self.progress.status == Status::Ended {
            return self.progress;
        }
        let frozen = |channel| match &self.part {
            Some(Part::Owner(owner)) => owner.frozen.get(channel),
            _ => None,
        };
        let inputs = self.inputs.iter().map(|(channel, live)| *frozen(channel).unwrap_or(live));
        let Progress { watermark, status } = Progress::combine(inputs);
        let floor = self.progress.watermark.max(self.inherited.unwrap_or(Watermark::START));
        Progress { watermark: watermark.max(floor), status }
    }
}
