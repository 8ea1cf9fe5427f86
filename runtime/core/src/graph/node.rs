//! One node of the graph: an [`Operation`] of any type, the code that runs it, and where it came from.

use core::any::TypeId;

use bytemuck::{cast_slice, cast_slice_mut};

use crate::Step;
use crate::operator_set::Found;
use crate::plan::{Fields, Operand, Operation};

/// The most 32-bit words that an operation has. The largest are LSTMs, fast matrix products and blocks.
const MAX_WORDS: usize = 112;

/// Where an operator is computed.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Site {
    /// While the plan is written, as all its inputs are constants.
    Load,
    /// On the CPU, with the best kernels of the target.
    Cpu,
    /// On the CPU's reference kernels, whose steps a driver can read and take over.
    Reference,
    /// On the device that the caller gave this number. The plan has the reference steps too.
    #[cfg(all(host, feature = "steps"))]
    Device(u16),
}

/// The operator that a node was lowered from.
#[derive(Clone, Copy)]
pub(crate) struct Origin {
    pub(crate) step: Step,
    pub(crate) found: Found,
    pub(crate) site: Site,
    /// When it runs. Each operator takes one moment, in the order in which they are lowered.
    pub(crate) moment: u32,
    /// The scratch that the operator has taken so far, on a device.
    pub(crate) scratch_length: u32,
    /// Its subgraph is called from several places, so its values must stay as they were lowered.
    pub(crate) is_shared: bool,
}

/// Positions among the kernels of an operator's row in the table.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) struct Kernels {
    pub(crate) reference: u8,
    /// A fast kernel that takes the same operation, if one applies to it.
    pub(crate) fast: Option<u8>,
}

impl From<u8> for Kernels {
    fn from(reference: u8) -> Self {
        Self { reference, fast: None }
    }
}

/// What runs a node.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Code {
    /// A kernel of its operator. Once it is chosen, it is the one in `reference`.
    Own(Kernels),
    /// A kernel of its operator whose first parameter is a position to jump to.
    Jump(u8),
    /// A fast kernel that several operators share, with the name that is reported for it.
    #[cfg(feature = "fast")]
    Shared(crate::ops::Shared, &'static str),
    /// A kernel that any operator may need in a session, most of them for sizes that depend on the data.
    #[cfg(full_host)]
    Ragged(crate::ragged::Kernel),
    /// The caller's own operator. The step also reads all the operator's inputs, and writes all its outputs.
    Custom,
    /// Shows a value to the monitor.
    Observe,
    /// Runs the steps after it row by row.
    #[cfg(host)]
    Block,
    /// Nothing, as another node does its work.
    Fused,
    /// Nothing, as there is nothing left to do.
    #[cfg_attr(not(feature = "fast"), allow(dead_code, reason = "only the fast kernels' fusions remove nodes"))]
    Removed,
    /// Nothing: it marks the end of an operator's nodes.
    End,
}

/// All of a node but its operation's words.
#[derive(Clone, Copy)]
pub(crate) struct Head {
    pub(crate) origin: Origin,
    pub(crate) code: Code,
    kind: TypeId,
    reads: u8,
    writes: u8,
    pub(super) words: u8,
}

impl Head {
    fn fields<'w>(&self, words: &'w [u32]) -> Fields<'w> {
        let (reads, rest) = words.split_at(2 * usize::from(self.reads));
        let (writes, parameters) = rest.split_at(2 * usize::from(self.writes));
        Fields { reads: cast_slice(reads), writes: cast_slice(writes), parameters: cast_slice(parameters) }
    }
}

/// A node on the heap, without the words that it does not use.
#[cfg(host)]
pub(crate) struct BoxedNode {
    head: Head,
    words: alloc::boxed::Box<[u32]>,
}

#[cfg(host)]
impl BoxedNode {
    pub(crate) fn new(node: &Node) -> Self {
        Self { head: node.head, words: node.words().into() }
    }

    pub(crate) fn fields(&self) -> Fields<'_> {
        self.head.fields(&self.words)
    }

    pub(crate) fn to_node(&self) -> Node {
        Node::join(self.head, &self.words)
    }
}

/// An operation, kept as the words that its step will have: reads, then writes, then parameters.
#[derive(Clone, Copy)]
pub(crate) struct Node {
    head: Head,
    words: [u32; MAX_WORDS],
}

impl Node {
    pub(crate) fn new<O: Operation>(origin: Origin, code: Code, operation: &O) -> Self {
        const { assert!(size_of::<O>() <= 4 * MAX_WORDS) };
        let mut node = Self::empty(origin, code, TypeId::of::<O>(), [O::READS as u8, O::WRITES as u8]);
        operation.encode(&mut |field| node.append(field));
        node
    }

    #[inline(never)]
    fn empty(origin: Origin, code: Code, kind: TypeId, [reads, writes]: [u8; 2]) -> Self {
        Self { head: Head { origin, code, kind, reads, writes, words: 0 }, words: [0; MAX_WORDS] }
    }

    /// Adds `bytes`, which are whole words, to the parameters.
    #[inline(never)]
    pub(crate) fn append(&mut self, bytes: &[u8]) {
        let rest = cast_slice_mut(&mut self.words[usize::from(self.head.words)..]);
        rest[..bytes.len()].copy_from_slice(bytes);
        self.head.words += (bytes.len() / 4) as u8;
    }

    #[cfg(host)]
    pub(super) fn join(head: Head, words: &[u32]) -> Self {
        let mut node = Self { head, words: [0; MAX_WORDS] };
        node.words[..words.len()].copy_from_slice(words);
        node
    }

    pub(super) fn words(&self) -> &[u32] {
        &self.words[..self.head.words.into()]
    }

    /// The bytes that it takes in a list.
    pub(crate) fn size(&self) -> usize {
        size_of::<Head>() + size_of_val(self.words())
    }

    /// Its operation, if that is an `O`.
    pub(crate) fn get<O: Operation>(&self) -> Option<O> {
        (self.head.kind == TypeId::of::<O>()).then(|| O::decode(self.fields()))
    }

    /// This node with other values in its operation, which keeps its type, as the kernel stays the same.
    pub(crate) fn with<O: Operation>(&self, operation: &O) -> Self {
        assert!(self.head.kind == TypeId::of::<O>(), "a node's kernel takes only its own type of operation");
        Self::new(self.origin, self.code, operation)
    }

    pub(crate) fn fields(&self) -> Fields<'_> {
        self.head.fields(self.words())
    }

    /// What it reads, and then what it writes.
    pub(crate) fn operands_mut(&mut self) -> &mut [Operand] {
        cast_slice_mut(&mut self.words[..2 * usize::from(self.head.reads + self.head.writes)])
    }

    /// Its first parameter, which must be a `P`.
    #[cfg(any(host, feature = "fast"))]
    pub(crate) fn first_parameter_mut<P: bytemuck::Pod>(&mut self) -> &mut P {
        let parameters = &mut self.words[2 * usize::from(self.head.reads + self.head.writes)..];
        bytemuck::from_bytes_mut(&mut cast_slice_mut(parameters)[..size_of::<P>()])
    }
}

impl core::ops::Deref for Node {
    type Target = Head;

    fn deref(&self) -> &Head {
        &self.head
    }
}

impl core::ops::DerefMut for Node {
    fn deref_mut(&mut self) -> &mut Head {
        &mut self.head
    }
}
