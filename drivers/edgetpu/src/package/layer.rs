//! A program's inputs and outputs, and how the chip's bytes differ from a tensor's.

use edgerun_model::flatbuffer::Table;
use edgerun_model::{TensorType, Vector};

use super::{Refusal, ensure};

const BAD_LAYOUT: Refusal = Refusal("an output's layout reaches outside its buffer");

/// One input or output.
#[derive(Clone, Copy)]
pub struct Layer<'a> {
    table: Table<'a>,
    /// Its name.
    pub name: &'a [u8],
    /// The type of its elements.
    pub element: TensorType,
    /// The bytes of its tensor.
    pub tensor_length: usize,
    /// The bytes that travel, with their padding.
    pub buffer_length: usize,
    /// Whether each element travels with its top bit inverted.
    pub(crate) is_flipped: bool,
    /// Height, width and channels.
    sizes: [usize; 3],
}

impl<'a> Layer<'a> {
    pub(super) fn read(table: Table<'a>) -> Result<Self, Refusal> {
        let (element, is_flipped) = match table.scalar::<u16>(6, 0)? {
            0 => (TensorType::Uint8, false),
            1 => (TensorType::Int16, false),
            2 => (TensorType::Int32, false),
            4 => (TensorType::Float16, false),
            5 => (TensorType::Float32, false),
            8 => (TensorType::Int8, true),
            9 => (TensorType::Int16, true),
            _ => return Err(Refusal("a tensor of the program has a type that is not supported")),
        };
        ensure(table.scalar(9, 1)? == 1, "a tensor that is used several times in one inference is not supported")?;
        let size = |field| table.scalar::<u32>(field, 0).map(|size| size as usize);
        let (buffer_length, sizes) = (size(1)?, [size(2)?, size(3)?, size(4)?]);
        let count = match table.table(11)? {
            Some(shape) => shape.span(0, 8)?.bytes.as_chunks::<8>().0.iter().fold(1usize, |count, range| {
                let [first, last]: [i32; 2] = bytemuck::cast(*range);
                count.saturating_mul((last.abs_diff(first) as usize).saturating_add(1))
            }),
            None => sizes.iter().fold(1usize, |count, &size| count.saturating_mul(size)),
        };
        let tensor_length = count.saturating_mul(element.bits() / 8);
        ensure(
            (1..=buffer_length).contains(&tensor_length) && buffer_length < 1 << 30,
            "a tensor of the program does not fit its buffer",
        )?;
        Ok(Self { table, name: table.span(0, 1)?.bytes, element, tensor_length, buffer_length, is_flipped, sizes })
    }

    pub(crate) fn width(&self) -> usize {
        self.element.bits() / 8
    }

    /// Whether it is one pixel, which travels in the tensor's own order.
    pub(crate) fn is_flat(&self) -> bool {
        self.sizes[..2] == [1, 1]
    }

    /// Inverts the top bit of each element, if this layer's travel so.
    pub(crate) fn flip(&self, tensor: &mut [u8]) {
        match (self.is_flipped, self.width()) {
            (false, _) => {}
            (true, 1) => tensor.iter_mut().for_each(|byte| *byte ^= 0x80),
            (true, width) => tensor.chunks_exact_mut(width).for_each(|element| element[width - 1] ^= 0x80),
        }
    }

    /// Calls `visit` with where each pixel starts in the buffer, in the tensor's order. Each of the chip's 16 tiles
    /// delivers a rectangle of its own, with padded pixels.
    fn for_each_pixel(&self, mut visit: impl FnMut(usize)) -> Result<(), Refusal> {
        let output = self.table.table(8)?.unwrap_or_default();
        ensure(output.table(2)?.is_none(), "an output that is delivered in slices is not supported")?;
        if self.is_flat() {
            visit(0);
            return Ok(());
        }
        let layout = output.table(0)?.unwrap_or_default();
        let list = |field| layout.vector::<u32>(field);
        let (row_tiles, column_tiles, tile_starts) = (list(0)?, list(1)?, list(2)?);
        let (column_offsets, local_rows, row_lengths) = (list(3)?, list(4)?, list(5)?);
        let entry = |list: Vector<u32>, index: usize| list.get(index).map(u64::from).ok_or(BAD_LAYOUT);
        let last_start = self.buffer_length.checked_sub(self.pixel_length()).ok_or(BAD_LAYOUT)? as u64;
        for y in 0..self.sizes[0] {
            let (row_tile, local_row) = (entry(row_tiles, y)?, entry(local_rows, y)?);
            for x in 0..self.sizes[1] {
                let tile = usize::try_from(row_tile + entry(column_tiles, x)?).map_err(|_| BAD_LAYOUT)?;
                let start = (local_row * entry(row_lengths, x)?)
                    .saturating_add(entry(tile_starts, tile)? + entry(column_offsets, x)?);
                visit(
                    Some(start.saturating_mul(self.width() as u64))
                        .filter(|&start| start <= last_start)
                        .ok_or(BAD_LAYOUT)? as usize,
                );
            }
        }
        Ok(())
    }

    fn pixel_length(&self) -> usize {
        if self.is_flat() { self.tensor_length } else { self.sizes[2].saturating_mul(self.width()) }
    }

    /// Returns where the last byte that is used ends.
    pub(super) fn check_layout(&self) -> Result<usize, Refusal> {
        let length = self.pixel_length().saturating_mul(self.sizes[0]).saturating_mul(self.sizes[1]);
        ensure(length == self.tensor_length, "an output's shape disagrees with its height, width and channels")?;
        let mut last_start = 0;
        self.for_each_pixel(|start| last_start = last_start.max(start))?;
        Ok(last_start + self.pixel_length())
    }

    /// Turns the chip's `buffer` into `tensor`.
    pub(crate) fn arrange(&self, buffer: &[u8], tensor: &mut [u8]) -> Result<(), Refusal> {
        let mut pixels = tensor.chunks_exact_mut(self.pixel_length().max(1));
        self.for_each_pixel(|start| {
            if let Some(pixel) = pixels.next() {
                pixel.copy_from_slice(&buffer[start..][..pixel.len()]);
            }
        })?;
        self.flip(tensor);
        Ok(())
    }

    /// Whether it is one of the wide outputs that old compilers leave for the host to turn into uint8.
    pub(crate) fn narrows_to_bytes(&self) -> bool {
        self.is_flat() && !self.is_flipped && matches!(self.element, TensorType::Float32 | TensorType::Int16)
    }

    pub(crate) fn narrow(&self, buffer: &[u8], [scale, zero_point]: [f32; 2], tensor: &mut [u8]) {
        for (byte, element) in tensor.iter_mut().zip(buffer.chunks_exact(self.width())) {
            *byte = match *element {
                [low, high] => i16::from_le_bytes([low, high]).clamp(0, 255) as u8,
                _ => (bytemuck::pod_read_unaligned::<f32>(element) / scale + zero_point) as u8,
            };
        }
    }
}
