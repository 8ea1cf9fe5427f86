//! Runs a depth-first block: a few steps that take turns, one row of an image at a time.
//!
//! The last step asks for the rows that its next window covers, and the steps before it compute just those. An image
//! between two steps is therefore never whole. It lives in a *line buffer*, a ring of its newest rows. Kernels want the
//! rows of a window one after another, so the ring turns by moving the rows that are still needed to its front.

use core::ops::Range;

use bytemuck::{Pod, Zeroable, cast_slice, cast_slice_mut};
use edgerun_kernels::{Axis, Window};

use super::{Cursor, Fields, Operand, Plan};
use crate::{Error, Host};

/// The most steps in a block.
pub(crate) const MAX_STAGES: usize = 12;
/// The most 32-bit words of operands and parameters that a step in a block has.
pub(crate) const MAX_STEP_WORDS: usize = 48;
/// In [`Stage::producers`], an input that is whole before the block starts.
#[cfg(host)]
pub(crate) const OUTSIDE: u8 = u8::MAX;

/// How one step of a block goes through its rows.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub(crate) struct Stage {
    /// Which rows of its inputs each row of its output needs.
    pub(crate) rows: Axis,
    pub(crate) input_row_bytes: u32,
    pub(crate) output_row_bytes: u32,
    /// For each of its inputs, the stage that computes it, or `OUTSIDE`.
    pub(crate) producers: [u8; 2],
    /// How many of the step's first reads are such inputs.
    pub(crate) inputs: u8,
    /// 1 if the step's first parameter is a `Window`.
    pub(crate) has_window: u8,
}

impl Stage {
    fn producers(&self) -> &[u8] {
        &self.producers[..self.inputs.into()]
    }

    /// The rows of the input from the first to the last that the window of output `row` covers, without its padding.
    fn rows_for(&self, row: u32) -> Range<u32> {
        let start = row * self.rows.stride;
        let end = start + (self.rows.size - 1) * self.rows.dilation + 1;
        let in_input = |padded: u32| padded.saturating_sub(self.rows.padding).min(self.rows.input);
        in_input(start)..in_input(end)
    }
}

pub(crate) fn stages(fields: Fields<'_>) -> &[Stage] {
    cast_slice(fields.parameters)
}

/// The order in which a block's rows are computed. The planner goes through it too, to size the line buffers.
pub(crate) struct Schedule<'a> {
    stages: &'a [Stage],
    /// The rows that each stage has computed.
    pub(crate) done: [u32; MAX_STAGES],
}

impl<'a> Schedule<'a> {
    pub(crate) fn new(stages: &'a [Stage]) -> Self {
        Self { stages, done: [0; MAX_STAGES] }
    }

    /// The stage that computes a row next, unless the last one has finished.
    pub(crate) fn next_stage(&self) -> Option<usize> {
        let mut index = self.stages.len() - 1;
        if self.done[index] >= self.stages[index].rows.output {
            return None;
        }
        loop {
            let stage = &self.stages[index];
            let needed = stage.rows_for(self.done[index]).end;
            let producers = stage.producers().iter().map(|&producer| usize::from(producer));
            match producers.filter(|&producer| producer < index).find(|&producer| self.done[producer] < needed) {
                Some(behind) => index = behind,
                None => return Some(index),
            }
        }
    }

    /// The first row of the output of stage `index` that is still to be read, or else its next row.
    pub(crate) fn oldest_needed(&self, index: usize) -> u32 {
        let stages = self.stages.iter().zip(self.done);
        let readers = stages.filter(|(stage, _)| stage.producers().contains(&(index as u8)));
        readers.map(|(stage, done)| stage.rows_for(done).start).fold(self.done[index], u32::min)
    }
}

/// Runs the steps at `cursor`, one for each of the `stages`, and leaves the cursor after them.
// Never inlined, so that plans without blocks do not pay for its stack.
#[inline(never)]
pub(super) fn run(
    plan: &Plan,
    stages: &[Stage],
    cursor: &mut Cursor,
    workspace: &mut [u8],
    host: &mut Host,
) -> Result<(), Error> {
    let mut step_offsets = [0; MAX_STAGES];
    for offset in &mut step_offsets[..stages.len()] {
        *offset = cursor.offset();
        cursor.next();
    }
    // The row with which each stage's line buffer starts. The last stage's output is whole, so it never turns.
    let mut first_rows = [0; MAX_STAGES];
    let mut schedule = Schedule::new(stages);
    while let Some(index) = schedule.next_stage() {
        host.check_stop()?;
        let stage = &stages[index];
        let row = schedule.done[index];
        let mut at_step = *cursor;
        at_step.go_to(step_offsets[index]);
        let Some((header, fields)) = at_step.next() else { break };

        let buffer = fields.writes[0];
        let start_of = |row: u32, first_row: u32| (row - first_row) * stage.output_row_bytes;
        if start_of(row, first_rows[index]) >= buffer.length() {
            let oldest = schedule.oldest_needed(index);
            workspace[buffer.range()].copy_within(start_of(oldest, first_rows[index]) as usize.., 0);
            first_rows[index] = oldest;
        }

        // The kernel is handed a copy of the step, in which the images have just the rows of this one window.
        let mut words = [0u32; MAX_STEP_WORDS];
        let (operands, parameters) = words.split_at_mut(2 * (fields.reads.len() + fields.writes.len()));
        let (reads, writes) = cast_slice_mut::<_, Operand>(operands).split_at_mut(fields.reads.len());
        let parameters = &mut cast_slice_mut(parameters)[..fields.parameters.len()];
        reads.copy_from_slice(fields.reads);
        writes.copy_from_slice(fields.writes);
        parameters.copy_from_slice(fields.parameters);

        let rows = stage.rows_for(row);
        let row_count = rows.end - rows.start;
        for (input, &producer) in reads.iter_mut().zip(stage.producers()) {
            let first_row = first_rows.get(usize::from(producer)).copied().unwrap_or(0);
            *input = input.part((rows.start - first_row) * stage.input_row_bytes, row_count * stage.input_row_bytes);
        }
        writes[0] = buffer.part(start_of(row, first_rows[index]), stage.output_row_bytes);
        if stage.has_window == 1 {
            let window: &mut Window = bytemuck::from_bytes_mut(&mut parameters[..size_of::<Window>()]);
            let padding = stage.rows.padding.saturating_sub(row * stage.rows.stride);
            window.rows = Axis { input: row_count, output: 1, padding, ..stage.rows };
        }
        plan.run_step(&header, Fields { reads, writes, parameters }, workspace, host)?;
        schedule.done[index] += 1;
    }
    Ok(())
}
