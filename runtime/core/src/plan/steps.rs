//! A plan's steps as data. Drivers read their arithmetic from here, so all devices compute with the same multipliers.

use core::ops::Range;

use edgerun_model::TensorType;

pub use super::work::{Function, Work};
use super::{Described, Operand, Plan, Space, Step, StepHeader};
use crate::Types;

/// Where an operand is.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Place<'a> {
    /// In the model or the plan. An operand that is absent has no bytes.
    Constant(&'a [u8]),
    /// In the workspace.
    Workspace(Range<usize>),
}

/// One step.
#[derive(Clone)]
pub struct StepView<'a> {
    /// Its operator.
    pub step: Step,
    /// Its offset, as a [`Deputy`](crate::Deputy) sees it, and the next step's.
    pub offsets: Range<u32>,
    /// What it computes, if that is something for a driver.
    pub work: Option<Work>,
    /// Whether 8-bit values are int8.
    pub is_signed: bool,
    plan: Plan<'a>,
    reads: &'a [Operand],
    writes: &'a [Operand],
}

impl<'a> StepView<'a> {
    /// What it reads.
    pub fn reads(&self) -> impl Iterator<Item = Place<'a>> {
        self.reads.iter().map(|&operand| self.plan.place(operand))
    }

    /// What it writes in the workspace, scratch included.
    pub fn writes(&self) -> impl Iterator<Item = Range<usize>> {
        self.writes.iter().map(|operand| operand.range())
    }
}

fn is_signed(types: Types) -> bool {
    use TensorType::Int8;
    matches!(types, Types::Of(Int8) | Types::Weighted(Int8, _) | Types::Converts(Int8, Int8))
}

impl<'a> Plan<'a> {
    fn place(&self, operand: Operand) -> Place<'a> {
        self.constants.get(operand).map_or_else(|| Place::Workspace(operand.range()), Place::Constant)
    }

    /// The steps, in the order in which they are stored.
    pub fn steps(&self) -> impl Iterator<Item = StepView<'a>> {
        let plan = *self;
        let mut cursor = self.cursor();
        // A step in a block reads and writes a few rows at a time, which no `Work` describes.
        let mut steps_in_block = 0;
        core::iter::from_fn(move || {
            let start = cursor.offset();
            let (header, fields) = cursor.next()?;
            let mut view = StepView {
                step: header.step(),
                offsets: start..cursor.offset(),
                work: None,
                is_signed: false,
                plan,
                reads: fields.reads,
                writes: fields.writes,
            };
            if header.kernel == StepHeader::BLOCK {
                steps_in_block = super::block::stages(fields).len();
            } else if steps_in_block > 0 {
                steps_in_block -= 1;
            } else if let Some((row, kernel)) = plan.own_kernel(header) {
                let first_constant = fields.reads.first().and_then(|&read| plan.constants.get(read));
                view.is_signed = is_signed(row.types);
                view.work = (kernel.work)(Described { fields, first_constant });
            }
            Some(view)
        })
    }

    /// The parts of the workspace that outlive an invocation: the state, and the outputs.
    pub fn lasting(&self) -> impl Iterator<Item = Range<usize>> {
        let outputs = self.outputs().iter().filter(|output| output.operand.space() == Space::Workspace);
        outputs.map(|output| output.operand.range()).chain(core::iter::once(0..self.header.state_length as usize))
    }
}
