//! Operators that move blocks of pixels to or from the channels or the batch. Each is a transposition of six axes.

use edgerun_kernels::Walk;

use super::expand::Margins;
use super::{COPY, FILL, Fill, SECOND, block_walk, emit_copy, with_copies};
use crate::ops::prelude::*;

/// An image is batch, row of blocks, row in a block, column of blocks, column in a block, and channel. These are the
/// orders of those axes on the other side.
const IN_DEPTH: [usize; 6] = [0, 1, 3, 2, 4, 5];
const IN_BATCH: [usize; 6] = [2, 4, 0, 1, 3, 5];

/// The walk between an image with those six `sizes` and the same elements in `order`.
fn transposition(sizes: [u32; 6], order: [usize; 6], from_image: bool) -> Result<Walk> {
    let in_image = Shape::new(sizes)?.strides();
    let moved = Shape::new(order.map(|axis| sizes[axis]))?;
    let strides = [&order.map(|axis| in_image[axis])[..], &moved.strides()];
    Ok(block_walk(&moved, [0, 0], if from_image { strides } else { [strides[1], strides[0]] }))
}

fn block_size(size: i64) -> Result<u32> {
    u32::try_from(size)
        .ok()
        .filter(|size| (1..1 << 15).contains(size))
        .ok_or(Problem::Option { name: "block size", value: size })
}

pub(in crate::ops) const SPACE_TO_DEPTH: Implementation = with_copies(|op| {
    let block = block_size(op.options::<options::SpaceToDepth>()?.block_size.into())?;
    let input = op.input(0)?;
    let [batches, height, width, channels] = input.dimensions()?;
    ensure(height % block == 0 && width % block == 0, input.wrong_shape("whole blocks"))?;
    let output =
        op.output_like(0, &input, Shape::new([batches, height / block, width / block, channels * block * block])?)?;
    let walk = transposition([batches, height / block, block, width / block, block, channels], IN_DEPTH, true)?;
    emit_copy(op, walk, input.width(), input.operand, output.operand)
});

pub(in crate::ops) const DEPTH_TO_SPACE: Implementation = with_copies(|op| {
    let block = block_size(op.options::<options::DepthToSpace>()?.block_size.into())?;
    let input = op.input(0)?;
    let [batches, height, width, depth] = input.dimensions()?;
    ensure(depth % (block * block) == 0, input.wrong_shape("channels for whole blocks"))?;
    let channels = depth / (block * block);
    let output = op.output_like(0, &input, Shape::new([batches, height * block, width * block, channels])?)?;
    let walk = transposition([batches, height, block, width, block, channels], IN_DEPTH, false)?;
    emit_copy(op, walk, input.width(), input.operand, output.operand)
});

/// The input, the block's height and width, and the margins. An input of three dimensions has one column.
fn lower_blocks<'a>(op: &mut Lowering<'_, '_, 'a>) -> Result<(Value<'a>, [u32; 2], Margins)> {
    let input = op.input(0)?;
    let block = match (input.shape.len(), &*op.ints(1)?) {
        (3, &[height]) => [block_size(height)?, 1],
        (4, &[height, width]) => [block_size(height)?, block_size(width)?],
        _ => return Err(input.wrong_shape("3 or 4 dimensions, two more than the block")),
    };
    Ok((input, block, Margins::read(op, 2, input.shape.len(), 1..input.shape.len() - 1)?))
}

fn as_image(shape: &Shape) -> [u32; 4] {
    [shape[0], shape[1], if shape.len() == 4 { shape[2] } else { 1 }, shape[shape.len() - 1]]
}

/// `sizes` in as many dimensions as `input` has.
fn like(input: &Value, sizes: [u32; 4]) -> Result<Shape> {
    Shape::new(sizes)?.without(|axis| axis == 2 && input.shape.len() == 3)
}

pub(in crate::ops) const SPACE_TO_BATCH: Implementation = Implementation::new(lower_space_to_batch, &[COPY, FILL]);

fn lower_space_to_batch(op: &mut Lowering) -> Result<()> {
    let (input, [rows, columns], margins) = lower_blocks(op)?;
    let padded = margins.around(&input.shape, 1)?;
    let [batches, height, width, channels] = as_image(&padded);
    ensure(height % rows == 0 && width % columns == 0, input.wrong_shape("whole blocks once it is padded"))?;
    let shape = like(&input, [batches.saturating_mul(rows * columns), height / rows, width / columns, channels])?;
    let output = op.output_like(0, &input, shape)?.quantized_as(&input)?;
    let mut image = input.operand;
    if padded != input.shape {
        image = op.scratch(output.operand.length().into())?;
        op.emit(SECOND, &Fill::new(None, &output, image)?)?;
        margins.emit_inner(op, &input, &padded, image)?;
    }
    let walk = transposition([batches, height / rows, rows, width / columns, columns, channels], IN_BATCH, true)?;
    emit_copy(op, walk, input.width(), image, output.operand)
}

pub(in crate::ops) const BATCH_TO_SPACE: Implementation = with_copies(|op| {
    let (input, [rows, columns], margins) = lower_blocks(op)?;
    let [pieces, height, width, channels] = as_image(&input.shape);
    ensure(pieces % (rows * columns) == 0, input.wrong_shape("a batch of whole blocks"))?;
    let batches = pieces / (rows * columns);
    let whole = like(&input, [batches, height * rows, width * columns, channels])?;
    let output = op.output_like(0, &input, margins.around(&whole, -1)?)?.quantized_as(&input)?;
    let walk = transposition([batches, height, rows, width, columns, channels], IN_BATCH, false)?;
    if whole == output.shape {
        return emit_copy(op, walk, input.width(), input.operand, output.operand);
    }
    let image = op.scratch(input.operand.length().into())?;
    op.add_work(input.shape.count().into());
    emit_copy(op, walk, input.width(), input.operand, image)?;
    let crop = block_walk(&output.shape, [margins.start_in(&whole), 0], [&whole.strides(), &output.shape.strides()]);
    emit_copy(op, crop, input.width(), image, output.operand)
});
