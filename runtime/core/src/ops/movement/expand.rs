//! Operators whose output holds the input and more: padding, or repeats of it.

use edgerun_kernels::Walk;
use edgerun_kernels::reference::movement;

use super::{COPY, FILL, Fill, SECOND, StridedCopy, block_walk, emit_copy, with_copies};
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
    pub(super) fn read(op: &mut Lowering, position: usize, rank: usize, axes: core::ops::Range<usize>) -> Result<Self> {
        let pairs = op.ints(position)?;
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

    /// The walk from `input` to its place in a tensor of shape `outer`.
    fn inner_walk(&self, input: &Value, outer: &Shape) -> Walk {
        block_walk(&input.shape, [0, self.start_in(outer)], [&input.shape.strides(), &outer.strides()])
    }

    /// Emits the copy of `input` to its place in `output`, of shape `outer`.
    pub(super) fn emit_inner(&self, op: &mut Lowering, input: &Value, outer: &Shape, output: Operand) -> Result<()> {
        emit_copy(op, self.inner_walk(input, outer), input.width(), input.operand, output)
    }
}

fn lower_margins<'a>(op: &mut Lowering<'_, '_, 'a>) -> Result<(Margins, [Value<'a>; 2])> {
    let input = op.input(0)?;
    let margins = Margins::read(op, 1, input.shape.len(), 0..input.shape.len())?;
    Ok((margins, [input, op.output_like(0, &input, margins.around(&input.shape, 1)?)?]))
}

operation! {
    /// A [`Fill`] of the output, and a copy of the input into it. They are one node so that a fusion can tell what they do.
    pub(crate) struct Pad {
        reads { input: Operand, filler: Operand }
        writes { output: Operand }
        parameters {
            walk: Walk,
            zero: [u8; 16],
            width: u32,
            before: Shape,
            after: Shape,
            /// 1 if the output is quantized as the input is.
            keeps_quantization: u32,
        }
    }
}

/// What is added on the two sides of one axis.
#[derive(Clone, Copy)]
pub(crate) struct Margin {
    pub(crate) before: u32,
    pub(crate) after: u32,
}

impl Pad {
    /// A window pays for all its padding at every position, which is cheaper than a copy only while there is little.
    const MAX_IMAGE_MARGIN: u32 = 255;

    /// The margins of the rows and of the columns, if it only puts a few zeros around images.
    pub(crate) fn zeros_around_image(&self) -> Option<[Margin; 2]> {
        let ([0, top, left, 0], [0, bottom, right, 0]) = (&*self.before, &*self.after) else { return None };
        let are_few = [top, left, bottom, right].iter().all(|&&margin| margin <= Self::MAX_IMAGE_MARGIN);
        let are_zeros = self.filler == Operand::EMPTY && self.keeps_quantization == 1;
        (are_few && are_zeros)
            .then_some([Margin { before: *top, after: *bottom }, Margin { before: *left, after: *right }])
    }
}

/// PAD, and PADV2, whose third input is the value to pad with.
pub(in crate::ops) const PAD: Implementation = Implementation::new(lower_pad, &[COPY, FILL]).choosing(choose_pad);

fn lower_pad(op: &mut Lowering) -> Result<()> {
    let (margins, [input, output]) = lower_margins(op)?;
    let filler = op.optional_input(2)?;
    let filler = filler.map(|value| value.scalar()?.of_type(input.element)?.quantized_as(&output)).transpose()?;
    let Fill { value, zero, width, .. } = Fill::new(filler, &output, output.operand)?;
    let quantization = input.optional_affine();
    let pad = Pad {
        input: input.operand,
        filler: value,
        output: output.operand,
        walk: margins.inner_walk(&input, &output.shape),
        zero,
        width,
        before: margins.before,
        after: margins.after,
        keeps_quantization: (quantization.is_ok() && quantization == output.optional_affine()).into(),
    };
    op.emit(REFERENCE, &pad)
}

fn choose_pad(choice: &mut Choice) -> Result<()> {
    let Pad { input, filler, output, walk, zero, width, .. } = choice.operation();
    choice.emit(SECOND, &Fill { value: filler, output, zero, width })?;
    choice.emit(REFERENCE, &StridedCopy { input, output, walk, width })
}

operation! {
    /// Copies stretches of `length` bytes within the output, from the first positions of `walk` to its second.
    pub(crate) struct CopyWithin {
        writes { output: Operand }
        parameters { walk: Walk, length: u32 }
    }
}

#[cfg(feature = "fast")]
impl CopyWithin {
    /// The copy of one stretch.
    pub(crate) fn of_stretch(output: Operand, from: u32, to: u32, length: u32) -> Self {
        Self { output, walk: Walk::new([from, to], [].into_iter()), length }
    }
}

pub(super) fn copy_within(call: Call) -> Outcome {
    let CopyWithin { output, walk, length } = call.operation();
    let (_, [output]) = call.open([output]);
    movement::copy_within(&walk, length as usize, output);
    DONE
}

/// An operator that puts the input in the output, and then grows it one axis at a time, from the innermost.
const fn growing(lower: fn(&mut Lowering) -> Result<()>) -> Implementation {
    const KERNELS: &[Kernel] = &[COPY, Kernel::new("copy", copy_within)];
    Implementation::new(lower, KERNELS)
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
    fn emit(&self, op: &mut Lowering, [input, output]: &[Value; 2], before: &[u32], axis: usize) -> Result<()> {
        if self.count == 0 {
            return Ok(());
        }
        let strides = output.shape.strides().map(|stride| stride * output.width() as i32);
        let origin: u32 = before.iter().zip(&strides[..axis]).map(|(before, &stride)| before * stride as u32).sum();
        let outer = (0..axis).map(|outer| (input.shape[outer], [strides[outer]; 2]));
        let along = (self.count, self.steps.map(|step| step * strides[axis]));
        let walk = Walk::new(self.first.map(|index| origin + index * strides[axis] as u32), outer.chain([along]));
        op.emit(SECOND, &CopyWithin { output: output.operand, walk, length: self.length * strides[axis] as u32 })
    }
}

pub(in crate::ops) const MIRROR_PAD: Implementation = growing(|op| {
    // Reflection leaves out the edge, and symmetry repeats it.
    let skipped = match op.options::<options::MirrorPad>()?.mode {
        mode @ (0 | 1) => 1 - u32::from(mode),
        mode => return Err(Problem::Option { name: "mirror mode", value: mode.into() }),
    };
    let (margins @ Margins { before, after }, values @ [input, output]) = lower_margins(op)?;
    margins.emit_inner(op, &input, &output.shape, output.quantized_as(&input)?.operand)?;
    for axis in (0..input.shape.len()).rev() {
        let size = input.shape[axis];
        let start = before[axis];
        ensure(start.max(after[axis]) <= size - skipped, input.wrong_shape("room to mirror its margins"))?;
        let end = start + size;
        let leading =
            Growth { count: start, length: 1, first: [start + skipped, start.saturating_sub(1)], steps: [1, -1] };
        let trailing =
            Growth { count: after[axis], length: 1, first: [end.saturating_sub(1 + skipped), end], steps: [-1, 1] };
        [leading, trailing].iter().try_for_each(|growth| growth.emit(op, &values, &before, axis))?;
    }
    Ok(())
});

pub(in crate::ops) const TILE: Implementation = growing(|op| {
    let input = op.input(0)?;
    let multiples = Shape::from_signed(op.ints(1)?.iter().copied())?;
    ensure(multiples.len() == input.shape.len(), input.wrong_shape("an axis for each multiple"))?;
    let shape = Shape::new(input.shape.iter().zip(&*multiples).map(|(size, &multiple)| size.saturating_mul(multiple)))?;
    let output = op.output_like(0, &input, shape)?;
    let walk = block_walk(&input.shape, [0, 0], [&input.shape.strides(), &shape.strides()]);
    emit_copy(op, walk, input.width(), input.operand, output.operand)?;
    (0..shape.len()).rev().try_for_each(|axis| {
        let size = input.shape[axis];
        Growth { count: multiples[axis] - 1, length: size, first: [0, size], steps: [0, size as i32] }.emit(
            op,
            &[input, output],
            &[],
            axis,
        )
    })
});

pub(in crate::ops) const BROADCAST_TO: Implementation = with_copies(|op| {
    let input = op.input(0)?;
    let shape = Shape::from_signed(op.ints(1)?.iter().copied())?;
    ensure(input.shape.broadcast(&shape) == Some(shape), input.wrong_shape("a shape that broadcasts to the new one"))?;
    let output = op.output_like(0, &input, shape)?;
    emit_copy(op, broadcast_walk(&shape, [&input.shape, &shape]), input.width(), input.operand, output.operand)
});
