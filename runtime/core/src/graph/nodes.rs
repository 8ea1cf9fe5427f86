//! The nodes that a graph holds: all of them on a host, and the newest few on a device.

#[cfg(host)]
use alloc::vec::Vec;
use core::ops::Range;

#[cfg(host)]
use super::node::Head;
use super::{Code, Node};

/// A node's position among all that were ever pushed. Nodes keep it, as those that go are only marked.
pub(crate) type NodeId = u32;

/// How many nodes a fusion can see, its first included: enough for a table of eight operators, each with its end mark.
const REACH: usize = 16;

/// A device fuses only for the fast kernels, so firmware spends no stack on a window.
const WINDOW: usize = if cfg!(feature = "fast") { REACH } else { 0 };

#[allow(clippy::large_enum_variant, reason = "a device has no heap to put the window on")]
pub(crate) enum Nodes {
    /// A ring, in which node `id` is at `id % REACH`.
    Window { ring: [Option<Node>; WINDOW], ids: Range<NodeId> },
    #[cfg(host)]
    All(List),
}

impl Nodes {
    pub(super) fn window() -> Self {
        Self::Window { ring: [None; WINDOW], ids: 0..0 }
    }

    #[cfg(host)]
    pub(super) fn all() -> Self {
        Self::All(List::default())
    }

    /// The nodes that are held.
    pub(crate) fn ids(&self) -> Range<NodeId> {
        match self {
            Self::Window { ids, .. } => ids.clone(),
            #[cfg(host)]
            Self::All(list) => 0..list.len(),
        }
    }

    pub(super) fn is_full(&self) -> bool {
        self.ids().len() == WINDOW
    }

    pub(crate) fn get(&self, id: NodeId) -> Node {
        match self {
            Self::Window { ring, .. } => ring[id as usize % REACH].expect("the node is in the window"),
            #[cfg(host)]
            Self::All(list) => list.get(id),
        }
    }

    pub(crate) fn code(&self, id: NodeId) -> Code {
        match self {
            Self::Window { .. } => self.get(id).code,
            #[cfg(host)]
            Self::All(list) => list.code(id),
        }
    }

    /// Puts `node` in the place of node `id`.
    pub(crate) fn set(&mut self, id: NodeId, node: &Node) {
        match self {
            Self::Window { ring, .. } => ring[id as usize % REACH] = Some(*node),
            #[cfg(host)]
            Self::All(list) => list.set(id, node),
        }
    }

    pub(super) fn push(&mut self, node: &Node) {
        match self {
            Self::Window { ring, ids } => {
                ring[ids.end as usize % REACH] = Some(*node);
                ids.end += 1;
            }
            #[cfg(host)]
            Self::All(list) => list.push(node),
        }
    }

    pub(super) fn pop_oldest(&mut self) -> Node {
        let node = self.get(self.ids().start);
        match self {
            Self::Window { ids, .. } => ids.start += 1,
            #[cfg(host)]
            Self::All(_) => unreachable!("a host keeps every node"),
        }
        node
    }

    /// The nodes that run after `id` and within a fusion's reach, up to the next jump.
    pub(crate) fn after(&self, id: NodeId) -> impl Iterator<Item = (NodeId, Node)> {
        (id + 1..self.ids().end.min(id + REACH as u32))
            .take_while(|&later| !matches!(self.code(later), Code::Jump(_)))
            .filter(|&later| !matches!(self.code(later), Code::End | Code::Fused | Code::Removed))
            .map(|later| (later, self.get(later)))
    }
}

/// Nodes without the words that they do not use.
#[cfg(host)]
#[derive(Default)]
pub(crate) struct List {
    entries: Vec<Entry>,
    words: Vec<u32>,
}

#[cfg(host)]
struct Entry {
    head: Head,
    first_word: usize,
}

#[cfg(host)]
impl List {
    pub(crate) fn len(&self) -> u32 {
        self.entries.len() as u32
    }

    pub(crate) fn get(&self, id: NodeId) -> Node {
        let Entry { head, first_word } = self.entries[id as usize];
        Node::join(head, &self.words[first_word..][..head.words.into()])
    }

    pub(crate) fn code(&self, id: NodeId) -> Code {
        self.entries[id as usize].head.code
    }

    pub(crate) fn iter(&self) -> impl Iterator<Item = Node> {
        (0..self.len()).map(|id| self.get(id))
    }

    pub(crate) fn push(&mut self, node: &Node) {
        self.entries.push(Entry { head: **node, first_word: self.words.len() });
        self.words.extend_from_slice(node.words());
    }

    pub(crate) fn set(&mut self, id: NodeId, node: &Node) {
        let entry = &mut self.entries[id as usize];
        if node.words().len() > entry.head.words.into() {
            entry.first_word = self.words.len();
            self.words.extend_from_slice(node.words());
        } else {
            self.words[entry.first_word..][..node.words().len()].copy_from_slice(node.words());
        }
        entry.head = **node;
    }
}
