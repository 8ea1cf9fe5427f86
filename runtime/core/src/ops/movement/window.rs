//! Blocks of a fixed size whose place depends on the data, as in the loops that converters make of recurrent layers.

use edgerun_kernels::reference::movement::{self, BadIndex};
use edgerun_kernels::{MAX_RANK, Walk};

use super::{CopyWhole, SECOND, block_walk, copy_whole};
use crate::ops::prelude::*;
use crate::shape::axis;

/// How one entry of a list of indices moves a block.
#[derive(Clone, Copy, Default, Pod, Zeroable)]
#[repr(C)]
pub(super) struct Shift {
    /// The number of places that the block can take, or 0 if the entry is not used.
    pub(super) places: u32,
    pub(super) stride: u32,
}

/// The elements of an int32 or int64 list.
fn entries(bytes: &[u8], width: u32) -> impl Iterator<Item = i64> {
    bytes.chunks_exact(width as usize).map(|entry| match *entry {
        [a, b, c, d] => i32::from_le_bytes([a, b, c, d]).into(),
        _ => bytemuck::pod_read_unaligned(entry),
    })
}

operation! {
    /// A copy of which one side is moved by a list of indices.
    pub(super) struct MovingCopy {
        reads { input: Operand, indices: Operand }
        writes { output: Operand }
        parameters {
            walk: Walk,
            shifts: [Shift; MAX_RANK],
            width: u32,
            index_width: u32,
        }
    }
}

impl MovingCopy {
    /// Emits it as the operator's second kernel, reading `from` and `indices`.
    pub(super) fn emit(
        op: &mut Lowering,
        walk: Walk,
        shifts: [Shift; MAX_RANK],
        [from, indices, to]: [&Value; 3],
    ) -> Result<()> {
        let copy = Self {
            input: from.operand,
            indices: indices.operand,
            output: to.operand,
            walk,
            shifts,
            width: from.width(),
            index_width: indices.indices()?.width(),
        };
        op.emit(SECOND, &copy)
    }

    /// The byte at which the block starts. `place` turns an index into one of so many places.
    fn start(&self, indices: &[u8], place: fn(i64, u32) -> i64) -> Result<usize> {
        let mut used = self.shifts.iter().zip(entries(indices, self.index_width)).filter(|(shift, _)| shift.places > 0);
        used.try_fold(0, |start, (&Shift { places, stride }, index)| {
            let position = BadIndex::check(place(index, places), places).map_err(|bad| BadIndex { index, ..bad })?;
            Ok(start + position * (stride * self.width) as usize)
        })
    }

    /// Copies the block out of its tensor. A negative index counts `FROM_END`, or else is an error.
    pub(super) fn read<const FROM_END: bool>(call: Call) -> Outcome {
        let copy: Self = call.operation();
        let (reads, [output]) = call.open([copy.output]);
        let place = |index, places| if FROM_END && index < 0 { index + i64::from(places) } else { index };
        let start = copy.start(reads.bytes(copy.indices), place)?;
        movement::copy(&copy.walk, copy.width as usize, &reads.bytes(copy.input)[start..], output);
        DONE
    }

    /// Copies the block into its tensor. DYNAMIC_UPDATE_SLICE is defined to move a block that would stick out.
    fn write(call: Call) -> Outcome {
        let copy: Self = call.operation();
        let (reads, [output]) = call.open([copy.output]);
        let start = copy.start(reads.bytes(copy.indices), |index, places| index.clamp(0, i64::from(places) - 1))?;
        movement::copy(&copy.walk, copy.width as usize, reads.bytes(copy.input), &mut output[start..]);
        DONE
    }
}

/// How a block of `shape` moves within `whole`, by one of `indices` for each axis.
pub(super) fn shifts_within(whole: &Value, shape: &Shape, indices: &Value) -> Result<[Shift; MAX_RANK]> {
    ensure(indices.shape.count() as usize == whole.shape.len(), indices.wrong_shape("an index for each axis"))?;
    let fits = shape.len() == whole.shape.len() && shape.iter().zip(&*whole.shape).all(|(part, size)| part <= size);
    ensure(fits, whole.wrong_shape("room for the slice"))?;
    let mut shifts = [Shift::default(); MAX_RANK];
    for (axis, (shift, stride)) in shifts.iter_mut().zip(whole.shape.strides()).enumerate().take(shape.len()) {
        *shift = Shift { places: whole.shape[axis] - shape[axis] + 1, stride: stride as u32 };
    }
    Ok(shifts)
}

pub(in crate::ops) const DYNAMIC_UPDATE_SLICE: Implementation =
    Implementation::new(lower_update, &[Kernel::new("copy", copy_whole), Kernel::new("update", MovingCopy::write)]);

fn lower_update(op: &mut Lowering) -> Result<()> {
    let input = op.input(0)?;
    let indices = op.input(2)?;
    let update = op.input(1)?.of_type(input.element)?;
    let output = op.output_like(0, &input, input.shape)?;
    let shifts = shifts_within(&input, &update.shape, &indices)?;
    op.emit(REFERENCE, &CopyWhole { input: input.operand, output: output.operand })?;
    let walk = block_walk(&update.shape, [0, 0], [&update.shape.strides(), &input.shape.strides()]);
    MovingCopy::emit(op, walk, shifts, [&update, &indices, &output])
}

/// The beginnings and the sizes of a SLICE, as int32 lists.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
struct SliceBounds {
    begins: Operand,
    sizes: Operand,
}

operation! {
    /// Joins a slice of a list, an item, and another slice of the list.
    struct Splice {
        reads { list: Operand, item: Operand, head: SliceBounds, tail: SliceBounds }
        writes { output: Operand }
        parameters { shape: Shape }
    }
}

const OPEN_SIZE: Problem = Problem::DataDependentSize("a SLICE's output");

/// Converters set an item of a list by joining the slice before it, the item, and the slice after it. The slices' sizes
/// depend on the data, but the result has the list's shape. `head` is the first slice.
pub(super) fn lower_splice(op: &mut Lowering, kernel: u8, head: [Value; 3], joined_axis: i32) -> Result<()> {
    ensure(op.operator.inputs.len() == 3, OPEN_SIZE)?;
    let list = head[0];
    let item = op.input(1)?;
    let tail = op.open_slice(2)?.ok_or(OPEN_SIZE)?;
    let is_splice = axis(joined_axis.into(), list.shape.len())? == 0
        && (tail[0].tensor, item.element) == (list.tensor, list.element)
        && item.shape.get(1..) == list.shape.get(1..)
        && !list.is_state;
    ensure(is_splice, OPEN_SIZE)?;
    let output = op.output_like(0, &list, list.shape)?;
    let operand = |bounds: Value| {
        ensure(bounds.shape.count() as usize == list.shape.len(), bounds.wrong_shape("an entry for each axis"))?;
        bounds.of_type(TensorType::Int32).map(|bounds| bounds.operand)
    };
    let splice = Splice {
        list: list.operand,
        item: item.operand,
        head: SliceBounds { begins: operand(head[1])?, sizes: operand(head[2])? },
        tail: SliceBounds { begins: operand(tail[1])?, sizes: operand(tail[2])? },
        output: output.operand,
        shape: list.shape,
    };
    op.emit(kernel, &splice)
}

pub(super) fn run_splice(call: Call) -> Outcome {
    let Splice { list, item, head, tail, output, shape } = call.operation();
    let (reads, [output]) = call.open([output]);
    let list = reads.bytes(list);
    let item = reads.bytes(item);
    let slice = |bounds: SliceBounds| {
        let given = entries(reads.bytes(bounds.begins), 4).zip(entries(reads.bytes(bounds.sizes), 4));
        let mut axes = given.zip(&*shape).map(|((begin, size), &length)| {
            let end = if size == -1 { length.into() } else { begin + size };
            (begin, end, i64::from(length))
        });
        let (begin, end, rows) = axes.next()?;
        let fits =
            0 <= begin && begin <= end && end <= rows && axes.all(|(begin, end, length)| (begin, end) == (0, length));
        let row = list.len() / rows as usize;
        fits.then(|| &list[begin as usize * row..end as usize * row])
    };
    let (head, tail) = slice(head)
        .zip(slice(tail))
        .filter(|(head, tail)| head.len() + item.len() + tail.len() == output.len())
        .ok_or(Problem::Invalid("the item lies outside the list, whose size is fixed"))?;
    let (before, rest) = output.split_at_mut(head.len());
    let (middle, after) = rest.split_at_mut(item.len());
    [(before, head), (middle, item), (after, tail)].into_iter().for_each(|(to, from)| to.copy_from_slice(from));
    DONE
}
