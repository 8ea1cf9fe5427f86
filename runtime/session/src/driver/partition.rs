//! A run of lowered operators, as a graph of values.

use std::ops::Range;

use edgerun_core::host;
use edgerun_core::steps::{Place, StepView, Work};

/// Steps that follow each other in a plan, and that one device takes over.
#[derive(Clone, Debug, Default)]
pub struct Partition<'a> {
    /// In the order in which they run.
    pub nodes: Vec<Node<'a>>,
    /// Each value's place in the workspace. Values that are live at once do not overlap.
    pub values: Vec<Range<usize>>,
    /// The values that are there before it runs.
    pub inputs: Vec<usize>,
    /// The values that must be there afterwards.
    pub outputs: Vec<usize>,
    pub(crate) offsets: Range<u32>,
}

/// One step.
#[derive(Clone, Debug)]
pub struct Node<'a> {
    /// The position of its operator in the main graph.
    pub operator: usize,
    /// What it computes.
    pub work: Work,
    /// Whether 8-bit values are int8.
    pub is_signed: bool,
    /// What it reads.
    pub reads: Vec<Source<'a>>,
    /// The value that it writes. An operator's later steps write into the value of its earlier ones.
    pub result: usize,
}

/// What a node reads.
#[derive(Clone, Copy, Debug)]
pub enum Source<'a> {
    /// The value of this number.
    Value(usize),
    /// These bytes. An operand that is absent has none.
    Constant(&'a [u8]),
}

impl<'a> Partition<'a> {
    /// The length of `source` in bytes.
    pub fn length(&self, source: Source) -> usize {
        match source {
            Source::Value(value) => self.values[value].len(),
            Source::Constant(bytes) => bytes.len(),
        }
    }

    /// The partition that the planner has `found`, with the work and the constants of its `steps`.
    pub(crate) fn new(found: &host::Partition, steps: &[StepView<'a>]) -> Self {
        let source = |(place, value): (Place<'a>, &Option<usize>)| match place {
            Place::Constant(bytes) => Source::Constant(bytes),
            Place::Workspace(_) => Source::Value(value.expect("what is no constant is a value")),
        };
        let nodes = steps.iter().zip(&found.reads).zip(&found.results).map(|((step, reads), &result)| Node {
            operator: step.step.operator as usize,
            work: step.work.expect("a device is given only steps that it takes"),
            is_signed: step.is_signed,
            reads: step.reads().zip(reads).map(source).collect(),
            result,
        });
        Self {
            nodes: nodes.collect(),
            values: found.values.clone(),
            inputs: found.inputs.clone(),
            outputs: found.outputs.clone(),
            offsets: steps[0].offsets.start..steps[steps.len() - 1].offsets.end,
        }
    }
}
