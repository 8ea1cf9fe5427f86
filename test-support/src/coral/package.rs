//! Writes a compiled operator as the Edge TPU Compiler lays it out: a program that caches weights, and one that infers.

use fastrand::Rng;

use crate::Field::{Byte, Bytes, Int, Ints, Long, Short, Table, Tables, Text};
use crate::compiled::{self, Fields, INPUT, OUTPUT, PARAMETERS, SCRATCH, SIGNED_8, UNSIGNED_8, transfer};
use crate::{ModelBuilder, TensorType};

/// The chip has 4 by 4 tiles, and each delivers its own rectangle of an output.
const TILES_A_SIDE: i32 = 4;
/// The chip pads each pixel of an output to a multiple of this.
const PIXEL_ALIGNMENT: u32 = 4;
/// Every buffer that travels is padded to a multiple of this.
const BUFFER_ALIGNMENT: u32 = 8;
/// More than one USB 3 packet, and not a whole number of them.
const INSTRUCTION_BYTES: usize = 1200;

/// The compiler's numbers for the kinds of executable.
const CACHING: u16 = 1;
const EXECUTION_ONLY: u16 = 2;

/// The compiler's numbers for the kinds of hint.
const SEND_INSTRUCTIONS: u8 = 2;
const AWAIT_INTERRUPT: u8 = 3;

/// An input or an output of the operator.
#[derive(Clone, Copy)]
pub(super) struct Layer {
    pub(super) name: &'static str,
    /// Uint8 or Int8.
    pub(super) element: TensorType,
    /// The height and the width. For an output it is 1, or a multiple of [`TILES_A_SIDE`].
    pub(super) side: i32,
    pub(super) channels: i32,
}

fn padded(length: i32, alignment: u32) -> i32 {
    (length as u32).next_multiple_of(alignment) as i32
}

impl Layer {
    pub(super) fn shape(&self) -> Vec<i32> {
        if self.side == 1 { vec![1, self.channels] } else { vec![1, self.side, self.side, self.channels] }
    }

    fn input_bytes(&self) -> i32 {
        padded(self.side * self.side * self.channels, BUFFER_ALIGNMENT)
    }

    fn output_bytes(&self) -> i32 {
        padded(self.side * self.side * padded(self.channels, PIXEL_ALIGNMENT), BUFFER_ALIGNMENT)
    }

    fn fields(&self, buffer_bytes: i32) -> Fields {
        let element = if self.element == TensorType::Int8 { SIGNED_8 } else { UNSIGNED_8 };
        vec![
            (0, Text(self.name.into())),
            (1, Int(buffer_bytes)),
            (2, Int(self.side)),
            (3, Int(self.side)),
            (4, Int(self.channels)),
            (6, Short(element)),
        ]
    }

    fn as_input(&self) -> Fields {
        self.fields(self.input_bytes())
    }

    fn as_output(&self) -> Fields {
        let mut fields = self.fields(self.output_bytes());
        if self.side > 1 {
            fields.push((8, Table(vec![(0, Table(self.tiled_layout()))])));
        }
        fields
    }

    /// The tables that lead from a pixel's row and column to its place in the buffer.
    fn tiled_layout(&self) -> Fields {
        let tile_side = self.side / TILES_A_SIDE;
        let pixel_bytes = padded(self.channels, PIXEL_ALIGNMENT);
        let row_bytes = tile_side * pixel_bytes;
        let first_tile_of_row = (0..self.side).map(|y| y / tile_side * TILES_A_SIDE);
        let tile_of_column = (0..self.side).map(|x| x / tile_side);
        let tile_starts = (0..TILES_A_SIDE * TILES_A_SIDE).map(|tile| tile * tile_side * row_bytes);
        let offset_in_row = (0..self.side).map(|x| x % tile_side * pixel_bytes);
        let row_in_tile = (0..self.side).map(|y| y % tile_side);
        vec![
            (0, Ints(first_tile_of_row.collect())),
            (1, Ints(tile_of_column.collect())),
            (2, Ints(tile_starts.collect())),
            (3, Ints(offset_in_row.collect())),
            (4, Ints(row_in_tile.collect())),
            (5, Ints(vec![row_bytes; self.side as usize])),
        ]
    }
}

/// What one compiled operator does.
pub(super) struct Package {
    /// Models that were compiled together have the same token.
    pub(super) token: i64,
    pub(super) inputs: Vec<Layer>,
    pub(super) outputs: Vec<Layer>,
    /// The weights that stay on the chip.
    pub(super) cached_bytes: i32,
    /// The weights that are sent in every inference, before the last output.
    pub(super) streamed_bytes: i32,
    /// The activations that go to the host and come back.
    pub(super) scratch_bytes: i32,
    pub(super) has_complete_hints: bool,
}

fn random_bytes(random: &mut Rng, length: usize) -> Vec<u8> {
    let mut bytes = vec![0; length];
    random.fill(&mut bytes);
    bytes
}

impl Package {
    /// The operator's options. Each `seed` gives other instructions and weights.
    fn options(&self, seed: u64) -> Vec<u8> {
        let mut random = Rng::with_seed(seed);
        let loading = vec![transfer(PARAMETERS, "", 0, self.cached_bytes)];
        let caching = self.executable(CACHING, loading, self.cached_bytes, &mut random);

        let mut inference = self.executable(EXECUTION_ONLY, self.transfers(), self.streamed_bytes, &mut random);
        inference.push((4, Int(self.scratch_bytes)));
        inference.push((8, Tables(self.inputs.iter().map(Layer::as_input).collect())));
        inference.push((9, Tables(self.outputs.iter().map(Layer::as_output).collect())));
        compiled::operator_options(&[caching, inference], compiled::RUNTIME_VERSION)
    }

    /// Adds the operator to `model`, between the tensors `inputs` and `outputs`.
    pub(super) fn add_to(&self, model: &mut ModelBuilder, inputs: &[i32], outputs: &[i32]) {
        // Packages with one token differ in their size, and so get different bytes.
        let seed = (self.token as u64) << 32 | self.cached_bytes as u64;
        model.custom(compiled::OPERATOR_NAME, &self.options(seed), inputs, outputs);
    }

    fn executable(&self, kind: u16, transfers: Vec<Fields>, weight_bytes: i32, random: &mut Rng) -> Fields {
        let mut hints = vec![vec![(0, Byte(SEND_INSTRUCTIONS))]];
        hints.extend(transfers);
        hints.push(vec![(0, Byte(AWAIT_INTERRUPT))]);
        let is_complete = kind == CACHING || self.has_complete_hints;
        let batch_size = 1;
        vec![
            (3, Int(batch_size)),
            (5, Tables(vec![vec![(0, Bytes(random_bytes(random, INSTRUCTION_BYTES)))]])),
            (6, Bytes(random_bytes(random, weight_bytes as usize))),
            (7, Table(vec![(0, Tables(hints)), (1, Byte(is_complete.into()))])),
            (13, Short(kind)),
            (14, Long(self.token)),
        ]
    }

    /// The transfers of an inference, in order.
    fn transfers(&self) -> Vec<Fields> {
        let send = |layer: &Layer| transfer(INPUT, layer.name, 0, layer.input_bytes());
        let read = |layer: &Layer| transfer(OUTPUT, layer.name, 0, layer.output_bytes());
        let mut transfers = Vec::from_iter(self.inputs.iter().map(send));
        if self.scratch_bytes > 0 {
            let to_chip = transfer(SCRATCH, "", 0, self.scratch_bytes);
            let mut from_chip = to_chip.clone();
            from_chip.push((2, Short(1)));
            transfers.extend([from_chip, to_chip]);
        }
        transfers.extend(self.outputs.iter().map(read));
        if self.streamed_bytes > 0 {
            transfers.insert(transfers.len() - 1, transfer(PARAMETERS, "", 0, self.streamed_bytes));
        }
        transfers
    }
}
