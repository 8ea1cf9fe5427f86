//! Operators whose output holds the input and more: padding, or repeats of it.

use edgerun_kernels::Walk;
use edgerun_kernels::reference::movement;

use super::{SECOND, block_walk, emit_copy, emit_fill, run_copy, run_fill, with_copies};
use crate::ops::binary::broadcast_walk;
use crate::ops::prelude::*;

/// What is added, or cut off, before and after each axis.
#[derive(Clone, Copy)]
pub(super) struct Margins {
    before: Shape,
    after: Shape,
}

impl Margins {
    /// From input `position`, which has a pair for each of the `axes` of a tensor of `rank`.
    pub(super) fn read(node: &mut Node, position: usize, rank: usize, axes: core::ops::Range<usize>) -> Result<Self> {
        let pairs = node.ints(position)?;
        ensure(pairs.len() == 2 * axes.len(), Problem::Invalid("each axis needs one pair of margins"))?;
        if let Some(&value) = pairs.iter().find(|margin| !(0..1 << 30).contains(*margin)) {
            return Err(Problem::Option { name: "margin", value });
        }
        let side = |side: usize| {
            Shape::new(
                (0..rank)
                    .map(|axis| if axes.contains(&axis) { pairs[2 * (axis - axes.start) + side] as u32 } else { 0 }),
            )
        };
        Ok(Self { before: side(0)?, after: side(1)? })
    }

    /// `shape` with the margins added, or with a `sign` of -1, cut off.
    pub(super) fn around(&self, shape: &Shape, sign: i64) -> Result<Shape> {
        Shape::from_signed(
            (0..shape.len())
                .map(|axis| i64::from(shape[axis]) + sign * i64::from(self.before[axis] + self.after[axis])),
        )
    }

    /// Where, in a tensor of shape `outer`, the part within the margins starts.
    pub(super) fn start_in(&self, outer: &Shape) -> u32 {
        self.before.iter().zip(outer.strides()).map(|(before, stride)| before * stride as u32).sum()
    }

    /// Emits the copy of `input` to its place in `output`, of shape `outer`.
    pub(super) fn emit_inner(&self, node: &mut Node, input: &Value, outer: &Shape, output: Operand) -> Result<()> {
        let walk = block_walk(&input.shape, [0, self.start_in(outer)], [&input.shape.strides(), &outer.strides()]);
        emit_copy(node, walk, input.width(), input.operand, output)
    }
}

fn lower_margins<'a>(node: &mut Node<'_, '_, 'a>) -> Result<(Margins, [Value<'a>; 2])> {
    let input = node.input(0)?;
    let margins = Margins::read(node, 1, input.shape.len(), 0..input.shape.len())?;
    Ok((margins, [input, node.output_like(0, &input, margins.around(&input.shape, 1)?)?]))
}

/// PAD, and PADV2, whose third input is the value to pad with.
pub(in crate::ops) const PAD: Implementation = implementation!(|node| {
    if node.leave_padding_to_next()? {
        return Ok(());
    }
    let (margins, [input, output]) = lower_margins(node)?;
    let filler =
        node.optional_input(2)?.map(|value| value.scalar()?.of_type(input.element)?.quantized_as(&output)).transpose()?;
    emit_fill(node, SECOND, filler, &output, output.operand)?;
    margins.emit_inner(node, &input, &output.shape, output.operand)
}; "copy" => run_copy => Form::Copy, "fill" => run_fill => Form::Fill);

/// An operator that puts the input in the output, and then grows it one axis at a time, from the innermost.
const fn growing(lower: fn(&mut Node) -> Result<()>) -> Implementation {
    implementation!(lower; "copy" => run_copy => Form::Copy, "copy" => |mut call| {
        let (walk, length) = (call.parameter(), *call.parameter::<u32>());
        let (_, [output]) = call.open();
        movement::copy_within(walk, length as usize, output);
        DONE
    })
}

/// `count` copies of `length` slices each along one axis: from where to where the first goes, and how each next moves.
struct Growth {
    count: u32,
    length: u32,
    first: [u32; 2],
    steps: [i32; 2],
}

impl Growth {
    /// Emits it along `axis`. The axes outside that one are filled only where the input is, within `margins`.
    fn emit(&self, node: &mut Node, [input, output]: &[Value; 2], before: &[u32], axis: usize) -> Result<()> {
        if self.count == 0 {
            return Ok(());
        }
        let strides = output.shape.strides().map(|stride| stride * output.width() as i32);
        let origin: u32 = before.iter().zip(&strides[..axis]).map(|(before, &stride)| before * stride as u32).sum();
        let outer = (0..axis).map(|outer| (input.shape[outer], [strides[outer]; 2]));
        let along = (self.count, self.steps.map(|step| step * strides[axis]));
        let walk = Walk::new(self.first.map(|index| origin + index * strides[axis] as u32), outer.chain([along]));
        node.emit(SECOND, &[bytes_of(&walk), bytes_of(&(self.length * strides[axis] as u32))], &[], &[output.operand])
    }
}

pub(in crate::ops) const MIRROR_PAD: Implementation = growing(|node| {
    // Reflection leaves out the edge, and symmetry repeats it.
    let skipped = match node.operator.options::<options::MirrorPad>()?.mode {
        mode @ (0 | 1) => 1 - u32::from(mode),
        mode => return Err(Problem::Option { name: "mirror mode", value: mode.into() }),
    };
    let (margins @ Margins { before, after }, values @ [input, output]) = lower_margins(node)?;
    margins.emit_inner(node, &input, &output.shape, output.quantized_as(&input)?.operand)?;
    for axis in (0..input.shape.len()).rev() {
        let (size, start) = (input.shape[axis], before[axis]);
        ensure(start.max(after[axis]) <= size - skipped, input.wrong_shape("room to mirror its margins"))?;
        let end = start + size;
        let leading =
            Growth { count: start, length: 1, first: [start + skipped, start.saturating_sub(1)], steps: [1, -1] };
        let trailing =
            Growth { count: after[axis], length: 1, first: [end.saturating_sub(1 + skipped), end], steps: [-1, 1] };
        [leading, trailing].iter().try_for_each(|growth| growth.emit(node, &values, &before, axis))?;
    }
    Ok(())
});

pub(in crate::ops) const TILE: Implementation = growing(|node| {
    let (input, multiples) = (node.input(0)?, Shape::from_signed(node.ints(1)?.iter().copied())?);
    ensure(multiples.len() == input.shape.len(), input.wrong_shape("an axis for each multiple"))?;
    let shape = Shape::new(input.shape.iter().zip(&*multiples).map(|(size, &multiple)| size.saturating_mul(multiple)))?;
    let output = node.output_like(0, &input, shape)?;
    let walk = block_walk(&input.shape, [0, 0], [&input.shape.strides(), &shape.strides()]);
    emit_copy(node, walk, input.width(), input.operand, output.operand)?;
    (0..shape.len()).rev().try_for_each(|axis| {
        let size = input.shape[axis];
        Growth { count: multiples[axis] - 1, length: size, first: [0, size], steps: [0, size as i32] }.emit(
            node,
            &[input, output],
            &[],
            axis,
        )
    })
});

pub(in crate::ops) const BROADCAST_TO: Implementation = with_copies(|node| {
    let (input, shape) = (node.input(0)?, Shape::from_signed(node.ints(1)?.iter().copied())?);
    ensure(input.shape.broadcast(&shape) == Some(shape), input.wrong_shape("a shape that broadcasts to the new one"))?;
    let output = node.output_like(0, &input, shape)?;
    emit_copy(node, broadcast_walk(&shape, [&input.shape, &shape]), input.width(), input.operand, output.operand)
});
