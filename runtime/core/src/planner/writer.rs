//! Lays out a plan's constants and steps. Without a buffer it only counts.

use super::tensors::advance;
use crate::error::Result;
use crate::plan::{Operand, Space};

/// The constants that exist so far, for computing another from.
pub(crate) struct Sources<'a> {
    model: &'a [u8],
    plan: &'a [u8],
}

impl<'a> Sources<'a> {
    pub(crate) fn bytes(&self, constant: Operand) -> &'a [u8] {
        &(if constant.space() == Space::Model { self.model } else { self.plan })[constant.range()]
    }
}

pub(super) struct Writer<'a> {
    model: &'a [u8],
    pub(super) plan: Option<&'a mut [u8]>,
    alignment: u32,
    pub(super) constants_end: u32,
    steps_start: u32,
    pub(super) steps_length: u32,
}

impl<'a> Writer<'a> {
    /// `steps_start` is what counting found, and is used only when there is a `plan` to write.
    pub(super) fn new(model: &'a [u8], plan: Option<&'a mut [u8]>, steps_start: u32, alignment: u32) -> Self {
        Self { model, plan, alignment, constants_end: 0, steps_start, steps_length: 0 }
    }

    /// Sets room aside among the constants.
    pub(super) fn reserve(&mut self, length: u64) -> Result<Operand> {
        Operand::new(Space::Plan, advance(&mut self.constants_end, length, self.alignment)?.start, length)
    }

    /// Adds a constant, which `fill` computes into zeroed bytes.
    pub(super) fn constant(&mut self, length: u64, fill: &mut dyn FnMut(&Sources, &mut [u8])) -> Result<Operand> {
        let operand = self.reserve(length)?;
        if let Some(plan) = &mut self.plan {
            let (earlier, bytes) = plan[..operand.range().end].split_at_mut(operand.range().start);
            bytes.fill(0);
            fill(&Sources { model: self.model, plan: earlier }, bytes);
        }
        Ok(operand)
    }

    pub(super) fn append_to_steps(&mut self, bytes: &[u8]) -> Result<()> {
        let offset = advance(&mut self.steps_length, bytes.len() as u64, 1)?.start;
        self.overwrite_steps(offset, bytes);
        Ok(())
    }

    pub(super) fn overwrite_steps(&mut self, offset: u32, bytes: &[u8]) {
        self.overwrite((self.steps_start + offset) as usize, bytes);
    }

    pub(super) fn overwrite(&mut self, offset: usize, bytes: &[u8]) {
        if let Some(plan) = &mut self.plan {
            plan[offset..][..bytes.len()].copy_from_slice(bytes);
        }
    }
}
