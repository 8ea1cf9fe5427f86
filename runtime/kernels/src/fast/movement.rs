//! Strided copies of short rows, and transpositions.

use bytemuck::{Pod, cast_slice, cast_slice_mut};

use super::bytes::{load, store_part};
use super::shuffle;
use crate::reference::movement;
use crate::{Cpu, MAX_RANK, Unaligned, Walk};

/// Copies what `walk` picks, as [`movement::copy`] does. An element has `width` bytes.
pub fn copy(cpu: Cpu, walk: &Walk, width: usize, input: &[u8], output: &mut [u8]) {
    if !movement::has_work(walk, width, output) {
        return;
    }
    if walk.row_strides() == [1, 1] {
        // The longer a row is, the less the call of `memcpy` for it matters.
        return match walk.row_length() * width {
            4..8 => short_rows::<4>(walk, width, input, output),
            8..16 => short_rows::<8>(walk, width, input, output),
            16..32 => short_rows::<16>(walk, width, input, output),
            32..=512 => vectorized!(cpu, short_rows::<32>(walk, width, input, output)),
            _ => movement::copy(walk, width, input, output),
        };
    }
    // Models from PyTorch turn an image's three planes into pixels, and back.
    let is_interleaving =
        walk.sizes[0] == 3 && walk.strides[0][0] > 0 && walk.strides[0][1] == 1 && walk.strides[1] == [1, 3];
    let is_separating = walk.sizes[1] == 3
        && walk.strides[0] == [3, 1]
        && walk.strides[1][0] == 1
        && walk.strides[1][1] as u32 == walk.sizes[0];
    match width {
        1 if is_separating => return vectorized!(cpu, separate::<u8>(walk, input, output)),
        4 if is_separating => return vectorized!(cpu, separate::<Unaligned<u32>>(walk, input, output)),
        1 if is_interleaving => return vectorized!(cpu, interleave::<u8>(walk, input, output)),
        4 if is_interleaving => return vectorized!(cpu, interleave::<Unaligned<u32>>(walk, input, output)),
        _ => {}
    }
    // A transposition writes along the innermost axis and reads along another. A few bytes can fill part of a square.
    let side = (16 / width) as u32;
    let least = if width == 1 { 4 } else { side };
    let is_dense = |axis: usize, tensor: usize| {
        walk.strides[axis][tensor] == 1 && walk.strides[axis][1 - tensor] > 0 && walk.sizes[axis] >= least
    };
    let has_long_side = |axis: usize| walk.sizes[0].max(walk.sizes[axis]) >= side;
    // What is written past a short line must lie where the next lines go.
    let has_room = |axis: usize| walk.sizes[0] >= side || walk.strides[axis][1] as u32 == walk.sizes[0];
    let read_axis = (1..MAX_RANK).find(|&axis| is_dense(axis, 0) && has_long_side(axis) && has_room(axis));
    match read_axis.filter(|_| is_dense(0, 1) && width <= 4) {
        Some(axis) => vectorized!(
            cpu,
            match width {
                1 if walk.sizes[0].min(walk.sizes[axis]) < side => transpose::<1, 16, false>(walk, axis, input, output),
                1 => transpose::<1, 16, true>(walk, axis, input, output),
                2 => transpose::<2, 8, true>(walk, axis, input, output),
                _ => transpose::<4, 4, true>(walk, axis, input, output),
            }
        ),
        None => movement::copy(walk, width, input, output),
    }
}

/// The walk over all axes but the innermost and `axis`.
fn around(walk: &Walk, axis: usize) -> Walk {
    let mut outer = *walk;
    outer.sizes[0] = 1;
    outer.sizes[axis] = 1;
    outer
}

/// Copies rows of at least `BLOCK` bytes in blocks, of which the last steps back to be whole.
#[inline(always)]
fn short_rows<const BLOCK: usize>(walk: &Walk, width: usize, input: &[u8], output: &mut [u8]) {
    let length = walk.row_length() * width;
    let [source_step, place_step] = walk.strides[1].map(|stride| stride as isize * width as isize);
    for at in around(walk, 1).rows() {
        let [mut source, mut place] = at.map(|at| at * width);
        for _ in 0..walk.sizes[1] {
            let from = &input[source..][..length];
            let to = &mut output[place..][..length];
            let mut start = 0;
            while start < length - BLOCK {
                // Without this the loop would be turned back into a call.
                start = core::hint::black_box(start);
                to[start..][..BLOCK].copy_from_slice(&from[start..][..BLOCK]);
                start += BLOCK;
            }
            to[length - BLOCK..].copy_from_slice(&from[length - BLOCK..]);
            source = source.wrapping_add_signed(source_step);
            place = place.wrapping_add_signed(place_step);
        }
    }
}

/// Makes pixels of three planes. The walk's innermost axis is the plane, and its second the pixel.
#[inline(always)]
fn interleave<T: Pod>(walk: &Walk, input: &[u8], output: &mut [u8]) {
    let input: &[T] = cast_slice(input);
    let output: &mut [T] = cast_slice_mut(output);
    let count = walk.sizes[1] as usize;
    let pitch = walk.strides[0][0] as usize;
    for [from, to] in around(walk, 1).rows() {
        let [red, green, blue] = each!(|plane| &input[from + plane * pitch..][..count]);
        let pixels = &mut output[to..].as_chunks_mut::<3>().0[..count];
        for index in 0..count {
            pixels[index] = [red[index], green[index], blue[index]];
        }
    }
}

/// Makes three planes of pixels. The walk's innermost axis is the pixel, and its second the plane.
#[inline(always)]
fn separate<T: Pod>(walk: &Walk, input: &[u8], output: &mut [u8]) {
    let input: &[T] = cast_slice(input);
    let output: &mut [T] = cast_slice_mut(output);
    let count = walk.sizes[0] as usize;
    for [from, to] in around(walk, 1).rows() {
        let pixels = &input[from..].as_chunks::<3>().0[..count];
        let (red, rest) = output[to..].split_at_mut(count);
        let (green, rest) = rest.split_at_mut(count);
        let blue = &mut rest[..count];
        for index in 0..count {
            [red[index], green[index], blue[index]] = pixels[index];
        }
    }
}

/// The input lies side by side along `axis`, and the output along the innermost one. Squares of `SIDE` are transposed
/// in registers, and the last in each direction steps back to be whole. Without `IS_WHOLE`, one direction is
/// shorter than a square.
#[inline(always)]
fn transpose<const WIDTH: usize, const SIDE: usize, const IS_WHOLE: bool>(
    walk: &Walk,
    axis: usize,
    input: &[u8],
    output: &mut [u8],
) {
    let from_pitch = walk.strides[0][0] as usize * WIDTH;
    let to_pitch = walk.strides[axis][1] as usize * WIDTH;
    let [rows, columns] = [0, axis].map(|axis| walk.sizes[axis] as usize);
    let starts = |size: usize| (0..size).step_by(SIDE).map(move |start| start.min(size.saturating_sub(SIDE)));
    for [from, to] in around(walk, axis).rows() {
        let input = &input[from * WIDTH..];
        let output = &mut output[to * WIDTH..][..(columns - 1) * to_pitch + rows * WIDTH];
        for column in starts(columns) {
            for row in starts(rows) {
                let input = &input[column * WIDTH + row * from_pitch..];
                let mut square = [[0; 16]; SIDE];
                for (index, line) in square.iter_mut().enumerate() {
                    *line = match IS_WHOLE {
                        true => input[index * from_pitch..][..16].try_into().expect("it has 16 bytes"),
                        false => load(&input[index.min(rows - 1) * from_pitch..]),
                    };
                }
                let square = shuffle::transpose::<WIDTH, SIDE>(square);
                let output = &mut output[row * WIDTH + column * to_pitch..];
                for (index, &line) in square.iter().enumerate() {
                    if IS_WHOLE {
                        output[index * to_pitch..][..16].copy_from_slice(&line);
                    } else if index < columns {
                        store_part(line, &mut output[index * to_pitch..]);
                    }
                }
            }
        }
    }
}
