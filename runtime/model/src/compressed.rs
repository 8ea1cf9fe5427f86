//! How pruned and blockwise-quantized weights are stored. These views are for edgerun's own crates.

use crate::flatbuffer::{Table, Tables};
use crate::{Error, Tensor, Vector};

/// The schema's `SparsityParameters`: a tree with one level for each axis, and one more for each axis of a block.
#[derive(Clone, Copy)]
pub struct Sparsity<'a> {
    /// The axis that each level runs along. Those of a block are numbered after the tensor's own.
    pub traversal_order: Vector<'a, u32>,
    /// For each axis of a block, the tensor's axis that it divides.
    pub block_map: Vector<'a, u32>,
    levels: Tables<'a>,
}

/// One level of a [`Sparsity`].
#[derive(Clone, Copy)]
pub enum Level<'a> {
    /// Every node has all its children.
    Dense {
        /// How many those are.
        size: u32,
    },
    /// Compressed sparse rows: node `n` has the children from `segments[n]` up to `segments[n + 1]`.
    Compressed {
        /// Positions in `indices`.
        segments: Indices<'a>,
        /// Each child's index along the level's axis.
        indices: Indices<'a>,
    },
}

/// A list of indices, in any of the schema's three widths.
#[derive(Clone, Copy)]
pub struct Indices<'a> {
    bytes: &'a [u8],
    width: usize,
}

impl<'a> Indices<'a> {
    /// The union whose type is in `field` of `level`, and whose value is in the next field.
    fn read(level: &Table<'a>, field: usize) -> Result<Self, Error> {
        let width = match level.scalar::<u8>(field, 0)? {
            1 => 4,
            2 => 2,
            3 => 1,
            _ => return Err(Error::Malformed("a sparse tensor lacks its indices")),
        };
        Ok(Self { bytes: level.table(field + 1)?.unwrap_or_default().span(0, width)?.bytes, width })
    }

    /// The index at `position`. A negative one comes out as 2^31 or more.
    pub fn get(&self, position: u32) -> Option<u32> {
        let bytes = self.bytes.chunks_exact(self.width).nth(position as usize)?;
        Some(bytes.iter().rfold(0, |index, &byte| index << 8 | u32::from(byte)))
    }
}

impl<'a> Sparsity<'a> {
    /// That of `tensor`, if it is sparse.
    pub fn of(tensor: &Tensor<'a>) -> Result<Option<Self>, Error> {
        let Some(table) = tensor.table.table(6)? else { return Ok(None) };
        Ok(Some(Self { traversal_order: table.vector(0)?, block_map: table.vector(1)?, levels: table.tables(2)? }))
    }

    /// The level at `depth`.
    pub fn level(&self, depth: u32) -> Result<Level<'a>, Error> {
        let level = self.levels.get(depth, "level of a sparse tensor")?;
        match level.scalar::<u8>(0, 0)? {
            0 => Ok(Level::Dense { size: level.scalar(1, 0)? }),
            1 => Ok(Level::Compressed { segments: Indices::read(&level, 2)?, indices: Indices::read(&level, 4)? }),
            _ => Err(Error::Malformed("a sparse tensor has an unknown format")),
        }
    }
}

/// The schema's `BlockwiseQuantization`: each row falls into blocks that have a scale of their own.
#[derive(Clone, Copy)]
pub struct Blocks {
    /// The tensor that holds the scales.
    pub scales: u32,
    /// The elements in a block.
    pub size: u32,
}

impl Blocks {
    /// Those of `tensor`, if it is quantized in blocks.
    pub fn of(tensor: &Tensor) -> Result<Option<Self>, Error> {
        const BLOCKWISE: u8 = 2;
        let quantization = tensor.table.table(4)?.unwrap_or_default();
        if quantization.scalar::<u8>(4, 0)? != BLOCKWISE {
            return Ok(None);
        }
        let details = quantization.table(5)?.unwrap_or_default();
        Ok(Some(Self { scales: details.scalar(0, 0)?, size: details.scalar(2, 0)? }))
    }
}
