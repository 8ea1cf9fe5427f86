//! Runs a depth-first block: a few steps that take turns, one row of an image at a time.
//!
//! The last step asks for the rows that its next window covers, and the steps before it compute just those. An image
//! between two steps is therefore never whole. It lives in a *line buffer*, a ring of its newest rows. Kernels want the
//! rows of a window one after another, so the ring turns by moving the rows that are still needed to its front.

use core::ops::Range;

use bytemuck::{Pod, Zeroable, cast_slice, cast_slice_mut};
use edgerun_kernels::{Axis, Window};

use super::{Cursor, Fields, Operand, StepHeader};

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
    fn producers(&self) -> impl Iterator<Item = usize> {
        self.producers.iter().take(self.inputs.into()).map(|&producer| producer.into())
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
    super::records(fields.parameters)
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
            match stage.producers().filter(|&producer| producer < index).find(|&producer| self.done[producer] < needed)
            {
                Some(behind) => index = behind,
                None => return Some(index),
            }
        }
    }

    /// The first row of the output of stage `index` that is still to be read, or else its next row.
    pub(crate) fn oldest_needed(&self, index: usize) -> u32 {
        let stages = self.stages.iter().zip(self.done);
        let readers = stages.filter(|(stage, _)| stage.producers().any(|producer| producer == index));
        readers.map(|(stage, done)| stage.rows_for(done).start).fold(self.done[index], u32::min)
    }
}

/// A block that is running. It hands the executor one row's step at a time.
pub(super) struct Running<'a> {
    schedule: Schedule<'a>,
    /// At the first of its steps.
    steps: Cursor<'a>,
    /// The row with which each stage's line buffer starts. The last stage's output is whole, so it never turns.
    first_rows: [u32; MAX_STAGES],
    /// A copy of a step, in which the images have just the rows of one window.
    words: [u32; MAX_STEP_WORDS],
}

impl<'a> Running<'a> {
    /// Starts the block whose own step is at `cursor`, and moves the cursor past all its steps.
    pub(super) fn start(cursor: &mut Cursor<'a>) -> Option<Self> {
        let stages = stages(cursor.next()?.1);
        let steps = *cursor;
        cursor.skip(stages.len());
        Some(Self { schedule: Schedule::new(stages), steps, first_rows: [0; MAX_STAGES], words: [0; MAX_STEP_WORDS] })
    }

    /// The step that computes the next row, unless the block is done. It makes room for that row in `workspace`.
    // Never inlined: it is smaller so.
    #[inline(never)]
    pub(super) fn next_row(&mut self, workspace: &mut [u8]) -> Option<(&'a StepHeader, Fields<'_>)> {
        let index = self.schedule.next_stage()?;
        let stage = &self.schedule.stages[index];
        let row = self.schedule.done[index];
        let mut cursor = self.steps;
        cursor.skip(index);
        let (header, words) = cursor.next_words()?;
        let copy = &mut self.words[..words.len()];
        copy.copy_from_slice(words);
        let (operands, parameters) = copy.split_at_mut(header.operand_words());
        let (reads, writes) = cast_slice_mut::<_, Operand>(operands).split_at_mut(header.reads.into());

        let buffer = writes[0];
        let row_bytes = stage.output_row_bytes;
        let first_row = &mut self.first_rows[index];
        if (row - *first_row) * row_bytes >= buffer.length() {
            let oldest = self.schedule.oldest_needed(index);
            drop_front(&mut workspace[buffer.range()], ((oldest - *first_row) * row_bytes) as usize);
            *first_row = oldest;
        }
        writes[0] = buffer.part((row - *first_row) * row_bytes, row_bytes);

        let rows = stage.rows_for(row);
        let row_count = rows.end - rows.start;
        for (input, producer) in reads.iter_mut().zip(stage.producers()) {
            let first_row = self.first_rows.get(producer).copied().unwrap_or(0);
            *input = input.part((rows.start - first_row) * stage.input_row_bytes, row_count * stage.input_row_bytes);
        }
        if stage.has_window == 1 {
            let window: &mut Window = &mut cast_slice_mut(&mut parameters[..size_of::<Window>() / 4])[0];
            window.rows.input = row_count;
            window.rows.output = 1;
            window.rows.padding = stage.rows.padding.saturating_sub(row * stage.rows.stride);
        }
        self.schedule.done[index] += 1;
        Some((header, Fields { reads, writes, parameters: cast_slice(parameters) }))
    }
}

/// Moves what follows the first `length` bytes of `buffer` to its front. It copies pieces that do not overlap, because
/// `memmove` alone would take 1.5 kB of a microcontroller's flash.
fn drop_front(buffer: &mut [u8], length: usize) {
    let mut pieces = buffer.chunks_mut(length);
    let Some(mut earlier) = pieces.next() else { return };
    for piece in pieces {
        earlier[..piece.len()].copy_from_slice(piece);
        earlier = piece;
    }
}
