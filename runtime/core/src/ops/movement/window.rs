//! Blocks of a fixed size whose place depends on the data, as in the loops that converters make of recurrent layers.

use bytemuck::{Pod, Zeroable};
use edgerun_kernels::reference::movement::{self, BadIndex};
use edgerun_kernels::{MAX_RANK, Walk};

use super::{SECOND, block_walk, copy_whole};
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

/// A copy of which one side is moved by a list of indices.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub(super) struct Window {
    walk: Walk,
    shifts: [Shift; MAX_RANK],
    width: u32,
    index_width: u32,
}

impl Window {
    /// Emits it as the operator's second kernel, reading `from` and `indices`.
    pub(super) fn emit(
        node: &mut Node,
        walk: Walk,
        shifts: [Shift; MAX_RANK],
        [from, indices, to]: [&Value; 3],
    ) -> Result<()> {
        let window = Self { walk, shifts, width: from.width(), index_width: indices.indices()?.width() };
        node.emit(SECOND, &[bytes_of(&window)], &[from.operand, indices.operand], &[to.operand])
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
    pub(super) fn read<const FROM_END: bool>(mut call: Call) -> Outcome {
        let window = call.parameter::<Self>();
        let (reads, [output]) = call.open();
        let start =
            window.start(
                reads.bytes(1),
                |index, places| if FROM_END && index < 0 { index + i64::from(places) } else { index },
            )?;
        movement::copy(&window.walk, window.width as usize, &reads.bytes(0)[start..], output);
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

pub(in crate::ops) const DYNAMIC_UPDATE_SLICE: Implementation = implementation!(|node| {
    let (input, indices) = (node.input(0)?, node.input(2)?);
    let (update, output) = (node.input(1)?.of_type(input.element)?, node.output_like(0, &input, input.shape)?);
    let shifts = shifts_within(&input, &update.shape, &indices)?;
    node.emit(REFERENCE, &[], &[input.operand], &[output.operand])?;
    let walk = block_walk(&update.shape, [0, 0], [&update.shape.strides(), &input.shape.strides()]);
    Window::emit(node, walk, shifts, [&update, &indices, &output])
}; "copy" => copy_whole, "update" => |mut call| {
    let window = call.parameter::<Window>();
    let (reads, [output]) = call.open();
    // The operator is defined to move an update that would stick out.
    let start = window.start(reads.bytes(1), |index, places| index.clamp(0, i64::from(places) - 1))?;
    movement::copy(&window.walk, window.width as usize, reads.bytes(0), &mut output[start..]);
    DONE
});

const OPEN_SIZE: Problem = Problem::DataDependentSize("a SLICE's output");

/// Converters set an item of a list by joining the slice before it, the item, and the slice after it. The slices' sizes
/// depend on the data, but the result has the list's shape. `head` is the first slice.
pub(super) fn lower_splice(node: &mut Node, kernel: u8, head: [Value; 3], joined_axis: i32) -> Result<()> {
    ensure(node.operator.inputs.len() == 3, OPEN_SIZE)?;
    let (list, item, tail) = (head[0], node.input(1)?, node.open_slice(2)?.ok_or(OPEN_SIZE)?);
    let is_splice = axis(joined_axis.into(), list.shape.len())? == 0
        && (tail[0].tensor, item.element) == (list.tensor, list.element)
        && item.shape.get(1..) == list.shape.get(1..)
        && !list.is_state;
    ensure(is_splice, OPEN_SIZE)?;
    let output = node.output_like(0, &list, list.shape)?;
    let mut reads = [list.operand, item.operand, Operand::EMPTY, Operand::EMPTY, Operand::EMPTY, Operand::EMPTY];
    for (read, bounds) in reads[2..].iter_mut().zip([head[1], head[2], tail[1], tail[2]]) {
        ensure(bounds.shape.count() as usize == list.shape.len(), bounds.wrong_shape("an entry for each axis"))?;
        *read = bounds.of_type(TensorType::Int32)?.operand;
    }
    node.emit(kernel, &[bytes_of(&list.shape)], &reads, &[output.operand])
}

pub(super) fn run_splice(mut call: Call) -> Outcome {
    let shape = call.parameter::<Shape>();
    let (reads, [output]) = call.open();
    let (list, item) = (reads.bytes(0), reads.bytes(1));
    let slice = |first: usize| {
        let mut axes = entries(reads.bytes(first), 4).zip(entries(reads.bytes(first + 1), 4)).zip(&**shape).map(
            |((begin, size), &length)| {
                (begin, if size == -1 { length.into() } else { begin + size }, i64::from(length))
            },
        );
        let (begin, end, rows) = axes.next()?;
        let fits =
            0 <= begin && begin <= end && end <= rows && axes.all(|(begin, end, length)| (begin, end) == (0, length));
        let row = list.len() / rows as usize;
        fits.then(|| &list[begin as usize * row..end as usize * row])
    };
    let (head, tail) = slice(2)
        .zip(slice(4))
        .filter(|(head, tail)| head.len() + item.len() + tail.len() == output.len())
        .ok_or(Problem::Invalid("the item lies outside the list, whose size is fixed"))?;
    let (before, rest) = output.split_at_mut(head.len());
    let (middle, after) = rest.split_at_mut(item.len());
    [(before, head), (middle, item), (after, tail)].into_iter().for_each(|(to, from)| to.copy_from_slice(from));
    DONE
}
