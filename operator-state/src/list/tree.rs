//! The index of a long list: a B-tree whose nodes count their records, and whose leaves are runs.
//!
//! A node is dropped when it is empty, and is never merged with another.

use serde::{Deserialize, Serialize};

use super::runs::RunId;
use super::{Run, Runs};

const MAX_CHILDREN: usize = 32;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(super) struct Node {
    /// A copy of its first record.
    #[serde(with = "serde_bytes")]
    pub first: Vec<u8>,
    /// How many records are under it.
    pub len: usize,
    /// The memory that it and the nodes under it take.
    pub weight: usize,
    content: Content,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
enum Content {
    Run(RunId),
    Children(Vec<Node>),
}

impl Node {
    pub fn leaf(runs: &mut Runs, run: Run) -> Self {
        let first = run.get(0).to_vec();
        let weight = size_of::<Self>() + first.len();
        Self { first, len: run.len(), weight, content: Content::Run(runs.add(run)) }
    }

    fn over(children: Vec<Self>) -> Self {
        Self {
            first: children[0].first.clone(),
            len: children.iter().map(|child| child.len).sum(),
            weight: size_of::<Self>() + children.iter().map(|child| child.weight).sum::<usize>(),
            content: Content::Children(children),
        }
    }

    /// The run that holds this position, and the offset there.
    #[inline]
    pub fn run_at<'r>(&self, runs: &'r mut Runs, mut at: usize) -> (&'r Run, usize) {
        let mut node = self;
        loop {
            match &node.content {
                Content::Run(id) => return (runs.get(*id), at),
                Content::Children(children) => {
                    let (child, offset) = locate(children, node.len, at);
                    node = &children[child];
                    at = offset;
                }
            }
        }
    }

    pub fn partition_point(&self, runs: &mut Runs, precedes: impl Fn(&[u8]) -> bool) -> usize {
        let mut node = self;
        let mut before = 0;
        loop {
            match &node.content {
                Content::Run(id) => return before + runs.get(*id).partition_point(precedes),
                Content::Children(children) => {
                    let child = children[1..].partition_point(|child| precedes(&child.first));
                    before += children[..child].iter().map(|child| child.len).sum::<usize>();
                    node = &children[child];
                }
            }
        }
    }

    /// Lets `change` edit the run that holds this position.
    pub fn edit(&mut self, runs: &mut Runs, at: usize, change: impl FnOnce(&mut Run, usize)) {
        self.change_from_root(at, |leaf, id, offset| {
            let later = runs.update(id, |run| {
                change(run, offset);
                let later = run.is_overfull().then(|| run.split_off(run.len() / 2));
                leaf.len = run.len();
                if offset == 0 && leaf.len > 0 {
                    run.get(0).clone_into(&mut leaf.first);
                    leaf.weight = size_of::<Self>() + leaf.first.len();
                }
                later
            })?;
            Some(Self::leaf(runs, later))
        });
    }

    /// Puts a leaf after all the others.
    pub fn append(&mut self, leaf: Self) {
        self.change_from_root(self.len, |_, _, _| Some(leaf));
    }

    /// Deletes all its runs.
    pub fn release(self, runs: &mut Runs) {
        match self.content {
            Content::Run(id) => drop(runs.update(id, std::mem::take)),
            Content::Children(children) => {
                for child in children {
                    child.release(runs);
                }
            }
        }
    }

    /// The same as [`Node::change`], which also keeps the tree as high as it needs to be.
    fn change_from_root(&mut self, at: usize, change: impl FnOnce(&mut Self, RunId, usize) -> Option<Self>) {
        if let Some(sibling) = self.change(at, change) {
            *self = Self::over(vec![self.clone(), sibling]);
        }
        while let Content::Children(children) = &mut self.content
            && children.len() == 1
        {
            *self = children.remove(0);
        }
    }

    /// Lets `change` edit the leaf that holds this position, and give another to follow it. Gives the node that must
    /// follow this one, if it has had to split.
    fn change(
        &mut self,
        at: usize,
        change: impl FnOnce(&mut Self, RunId, usize) -> Option<Self>,
    ) -> Option<Self> {
        let children = match &mut self.content {
            &mut Content::Run(id) => return change(self, id, at),
            Content::Children(children) => children,
        };
        let (index, offset) = locate(children, self.len, at);
        self.len -= children[index].len;
        self.weight -= children[index].weight;
        if let Some(sibling) = children[index].change(offset, change) {
            self.len += sibling.len;
            self.weight += sibling.weight;
            children.insert(index + 1, sibling);
        }
        if children[index].len == 0 {
            children.remove(index);
        } else {
            self.len += children[index].len;
            self.weight += children[index].weight;
        }
        if let (0, Some(first)) = (index, children.first()) {
            self.first.clone_from(&first.first);
        }
        if children.len() <= MAX_CHILDREN {
            return None;
        }
        let sibling = Self::over(children.split_off(children.len() / 2));
        *self = Self::over(std::mem::take(children));
        Some(sibling)
    }
}

/// The child that holds a position among `len` records, and the position in it. The last child holds the end.
#[inline]
fn locate(children: &[Node], len: usize, at: usize) -> (usize, usize) {
    let last = children.len() - 1;
    if let Some(offset) = at.checked_sub(len - children[last].len) {
        return (last, offset);
    }
    let mut index = 0;
    let mut offset = at;
    while offset >= children[index].len {
        offset -= children[index].len;
        index += 1;
    }
    (index, offset)
}
