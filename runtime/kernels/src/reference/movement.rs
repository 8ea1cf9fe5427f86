//! Operators that move elements without looking at them. They work on bytes, so one kernel serves every type.

use bytemuck::{Pod, Zeroable};

use crate::{Input, MAX_RANK, Walk};

/// Whether steps of `width` bytes move anything. It panics if `walk` has more of them than `output` has room for.
/// Either way, a damaged walk could otherwise stay in one place for hours.
pub(crate) fn has_work(walk: &Walk, width: usize, output: &[u8]) -> bool {
    assert!(walk.count().saturating_mul(width) <= output.len());
    width > 0
}

/// Copies elements of `width` bytes from the first positions of `walk` to its second.
pub fn copy(walk: &Walk, width: usize, input: &[u8], output: &mut [u8]) {
    fn one_by_one<const WIDTH: usize>(walk: &Walk, input: &[u8], output: &mut [u8]) {
        let (input, output) = (input.as_chunks::<WIDTH>().0, output.as_chunks_mut::<WIDTH>().0);
        walk.for_each(|[from, to]| output[to] = input[from]);
    }
    if !has_work(walk, width, output) {
        return;
    }
    let mut copy_run = |[from, to]: [usize; 2], length: usize| {
        output[to * width..][..length].copy_from_slice(&input[from * width..][..length]);
    };
    match width {
        _ if walk.row_strides() == [1, 1] => walk.rows().for_each(|at| copy_run(at, walk.row_length() * width)),
        1 => one_by_one::<1>(walk, input, output),
        2 => one_by_one::<2>(walk, input, output),
        4 => one_by_one::<4>(walk, input, output),
        _ => walk.for_each(|at| copy_run(at, width)),
    }
}

/// Copies runs of `length` bytes within `buffer`, from the first positions of `walk`, which are in bytes, to its
/// second.
pub fn copy_within(walk: &Walk, length: usize, buffer: &mut [u8]) {
    if !has_work(walk, length, buffer) {
        return;
    }
    walk.for_each(|[from, to]| buffer.copy_within(from..from + length, to));
}

/// Repeats `element` over the whole output.
pub fn fill(element: &[u8], output: &mut [u8]) {
    if element.iter().all(|&byte| byte == element[0]) {
        output.fill(element[0]);
    } else {
        output.chunks_exact_mut(element.len()).for_each(|slot| slot.copy_from_slice(element));
    }
}

/// Overwrites the output's elements where the condition holds. `walk` runs over the condition and the values.
pub fn overwrite_where(walk: &Walk, width: usize, condition: &[u8], values: &[u8], output: &mut [u8]) {
    if !has_work(walk, width, output) {
        return;
    }
    let mut next = 0;
    walk.for_each(|[flag, value]| {
        if condition[flag] != 0 {
            output[next..][..width].copy_from_slice(&values[value * width..][..width]);
        }
        next += width;
    });
}

/// An index that came from a tensor and lies outside its axis.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct BadIndex {
    /// The index.
    pub index: i64,
    /// The length of the axis.
    pub length: u32,
}

impl BadIndex {
    /// `index` as a position on an axis of `length`.
    pub fn check(index: i64, length: u32) -> Result<usize, Self> {
        if (0..length.into()).contains(&index) { Ok(index as usize) } else { Err(Self { index, length }) }
    }
}

/// ONE_HOT, after the output has been filled with the value for "off". The output is `[outer, depth, inner]`, and the
/// indices are `[outer, inner]`. An index outside the depth marks nothing.
pub fn mark<I: Copy + Into<i64>>([depth, inner]: [u32; 2], indices: Input<I>, on: &[u8], output: &mut [u8]) {
    let inner = inner as usize;
    for (number, index) in indices.iter().enumerate() {
        if let Ok(index) = BadIndex::check(index.get().into(), depth) {
            let position = (number / inner * depth as usize + index) * inner + number % inner;
            output[position * on.len()..][..on.len()].copy_from_slice(on);
        }
    }
}

/// GATHER and GATHER_ND. The input is `[batches, outer, axes.., slice]` and the indices are `[batches, count, axes]`.
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
#[repr(C)]
pub struct Gather {
    /// How many blocks share each batch of indices.
    pub outer: u32,
    /// How many slices are picked from each block.
    pub count: u32,
    /// How many axes one pick indexes.
    pub rank: u32,
    /// The lengths of those axes.
    pub axes: [u32; MAX_RANK],
    /// The size of a slice in bytes.
    pub slice: u32,
}

/// Copies the slices that `indices` pick.
pub fn gather<I: Copy + Into<i64>>(
    shape: &Gather,
    input: &[u8],
    indices: Input<I>,
    output: &mut [u8],
) -> Result<(), BadIndex> {
    let (axes, count, size) = (&shape.axes[..shape.rank as usize], shape.count as usize, shape.slice as usize);
    for (number, slot) in output.chunks_exact_mut(size.max(1)).enumerate() {
        let block = number / count;
        let pick = block / shape.outer as usize * count + number % count;
        let mut position = block;
        for (&length, index) in axes.iter().zip(&indices[pick * axes.len()..]) {
            position = position * length as usize + BadIndex::check(index.get().into(), length)?;
        }
        slot.copy_from_slice(&input[position * size..][..size]);
    }
    Ok(())
}
