//! GEMV: products of one row with a matrix that is read where it is. Each weight is used once, so packing would gain
//! nothing.

use bytemuck::{cast, cast_slice};

use super::bytes::load;
use super::simd::{LANES, Simd, WIDE};
use super::{ByteType, Workers};
use crate::reference::arithmetic::{Arithmetic, Float};
use crate::{Cpu, Input};

/// The output channels that share each load of the input.
pub(super) const CHANNELS: usize = 4;
/// The most blocks whose products are sure to fit a lane. A block adds two products of an int16 value with a weight
/// within 255 of zero, which together are below 2^24.
const SAFE_BLOCKS: usize = 127;
/// The bytes of weights that make another thread [worthwhile](Workers::split).
const WEIGHT_BYTES_PER_THREAD: usize = 128 << 10;

/// The length of the row that [`integers`] takes. Past the depth it must hold zeros.
pub fn padded_depth(depth: usize) -> usize {
    depth.next_multiple_of(WIDE)
}

/// Writes each byte's distance from `zero_point` to the start of `row`.
pub fn widen(cpu: Cpu, (bytes, zero_point): (ByteType, i32), values: &[u8], row: &mut [i16]) {
    let decoding = bytes.around(zero_point);
    vectorized!(cpu, {
        for (wide, &byte) in row.iter_mut().zip(values) {
            *wide = decoding.apply(byte);
        }
    });
}

/// The weights from each of the channels that follow `first` to the end; the last channel stands in for missing ones.
#[inline(always)]
fn rows_from<T>(weights: &[T], depth: usize, first: usize) -> [&[T]; CHANNELS] {
    each!(|offset| &weights[((first + offset) * depth).min(weights.len() - depth)..])
}

/// Multiplies `row` with each row of 8-bit `weights`, less their zero point. `finish` gets a sum and its channel.
pub fn integers<O: Send>(
    workers: Workers,
    row: &[i16],
    (weights, bytes, zero_point): (&[u8], ByteType, i32),
    output: &mut [O],
    finish: &(dyn Fn(i64, usize) -> O + Sync),
) {
    /// The sums that are made before any is finished.
    const BATCH: usize = 64;
    let depth = weights.len() / output.len();
    workers.split(output, CHANNELS, WEIGHT_BYTES_PER_THREAD / depth, &|start, output| {
        for (first, results) in (start..).step_by(BATCH).zip(output.chunks_mut(BATCH)) {
            let mut totals = [0; BATCH];
            let count = results.len().next_multiple_of(CHANNELS);
            let weights = ByteRows { weights: &weights[first * depth..], depth, bytes, zero_point };
            sum_rows(workers.cpu, row, &weights, &mut totals[..count]);
            for (offset, (result, &total)) in results.iter_mut().zip(&totals).enumerate() {
                *result = finish(total, first + offset);
            }
        }
    });
}

/// Rows of 8-bit weights.
pub(super) struct ByteRows<'a> {
    pub(super) weights: &'a [u8],
    /// The weights in each row.
    pub(super) depth: usize,
    pub(super) bytes: ByteType,
    pub(super) zero_point: i32,
}

/// Adds the dot product of `row` with each row of `weights` to `totals`.
pub(super) fn sum_rows(cpu: Cpu, row: &[i16], weights: &ByteRows, totals: &mut [i64]) {
    let ByteRows { weights, depth, bytes, zero_point } = *weights;
    let decoding = bytes.around(zero_point);
    dispatch!(cpu, |simd| {
        for (number, totals) in totals.as_chunks_mut::<CHANNELS>().0.iter_mut().enumerate() {
            let rows = rows_from(weights, depth, number * CHANNELS);
            for (part, blocks) in row.as_chunks::<WIDE>().0.chunks(SAFE_BLOCKS).enumerate() {
                let mut sums = [simd.splat(0); CHANNELS];
                let mut add = inlined!(|values: &[i16; WIDE], weights: [[u8; WIDE]; CHANNELS]| {
                    unroll4!(CHANNELS, |row| {
                        sums[row] = simd.dot_step(sums[row], *values, simd.widen(weights[row], decoding))
                    });
                });
                // A row's last block reaches into the next row, and meets the zeros. Only the last row has no next.
                let start = part * SAFE_BLOCKS * WIDE;
                let whole = blocks.len().min(rows[CHANNELS - 1].len() / WIDE - part * SAFE_BLOCKS);
                let [a, b, c, d] = each!(|row| &rows[row][start..].as_chunks::<WIDE>().0[..whole]);
                for index in 0..whole {
                    add(&blocks[index], [a[index], b[index], c[index], d[index]]);
                }
                if let Some(last) = blocks.get(whole) {
                    add(last, each!(|row| load(&rows[row][start + whole * WIDE..])));
                }
                unroll4!(CHANNELS, |row| {
                    totals[row] += simd.lanes(sums[row]).iter().map(|&lane| i64::from(lane)).sum::<i64>()
                });
            }
        }
    });
}

/// Multiplies `row` with each column of `weights`, which has a row for each of its values. All are int16.
pub fn columns<O>(cpu: Cpu, row: Input<i16>, weights: Input<i16>, output: &mut [O], finish: &dyn Fn(i64, usize) -> O) {
    /// The columns that are summed at once.
    const WIDTH: usize = 64;
    let columns = output.len();
    for (first, results) in (0..).step_by(WIDTH).zip(output.chunks_mut(WIDTH)) {
        let mut totals = [0; WIDTH];
        vectorized!(cpu, {
            for (index, value) in row.iter().enumerate() {
                // Columns past the last belong to the next row, and their sums are not used.
                let weights: [i16; WIDTH] =
                    cast(load::<{ 2 * WIDTH }>(cast_slice(&weights[index * columns + first..])));
                for column in 0..WIDTH {
                    totals[column] += i64::from(i32::from(value.get()) * i32::from(weights[column]));
                }
            }
        });
        for (offset, (result, &total)) in results.iter_mut().zip(&totals).enumerate() {
            *result = finish(total, first + offset);
        }
    }
}

/// Multiplies `row` with each row of `weights`, in float32.
pub fn float(workers: Workers, arithmetic: &Float, row: Input<f32>, weights: Input<f32>, output: &mut [f32]) {
    let depth = row.len();
    let (blocks, rest) = row.as_chunks::<LANES>();
    workers.split(output, CHANNELS, WEIGHT_BYTES_PER_THREAD / size_of::<f32>() / depth, &|start, output| {
        dispatch!(workers.cpu, |simd| {
            for (first, results) in (start..).step_by(CHANNELS).zip(output.chunks_mut(CHANNELS)) {
                let rows = rows_from(weights, depth, first);
                let row_blocks: [_; CHANNELS] = each!(|row| rows[row][..depth].as_chunks::<LANES>().0);
                let mut sums = [simd.floats([0.0; LANES]); CHANNELS];
                for (index, values) in blocks.iter().enumerate() {
                    let values = simd.floats(cast(*values));
                    unroll4!(CHANNELS, |row| {
                        sums[row] = simd.mul_add_floats(values, simd.floats(cast(row_blocks[row][index])), sums[row])
                    });
                }
                let sums: [f32; CHANNELS] = each!(|row| simd.sum_floats(sums[row]));
                for (offset, (result, mut sum)) in results.iter_mut().zip(sums).enumerate() {
                    for (value, weight) in rest.iter().zip(&rows[offset][depth - rest.len()..]) {
                        sum += value.get() * weight.get();
                    }
                    *result = arithmetic.finish(sum, first + offset);
                }
            }
        })
    });
}

/// Adds the product of `row` with each row of `weights` to `sums`.
///
/// A last, partial block multiplies a few other weights by zero. So an infinite weight can spoil a neighbouring sum,
/// which in a recurrent layer it would do a step later anyway.
pub(super) fn add_products(cpu: Cpu, row: Input<f32>, weights: Input<f32>, sums: &mut [f32]) {
    let depth = row.len();
    let blocks = row[..depth - 1].as_chunks::<LANES>().0;
    // The last block steps back to be whole, where it can, and leaves out the lanes that it shares with the one before.
    let last_start = depth.saturating_sub(LANES);
    let shared = blocks.len() * LANES - last_start;
    let masks = &const { [[0; LANES], [-1; LANES]] }.as_flattened()[LANES - shared..];
    dispatch!(cpu, |simd| {
        let read = inlined!(|from: Input<f32>| load::<{ 4 * LANES }>(cast_slice(from)));
        let last = simd.and(simd.ints(cast(read(&row[last_start..]))), simd.ints(each!(|lane| masks[lane])));
        let last = simd.floats(cast(simd.lanes(last)));
        for (number, sums) in sums.chunks_mut(LANES).enumerate() {
            let mut quads = [simd.splat_float(0.0); LANES / CHANNELS];
            for (index, quad) in quads.iter_mut().enumerate().take(sums.len().div_ceil(CHANNELS)) {
                let rows = rows_from(weights, depth, number * LANES + index * CHANNELS);
                let mut products: [_; CHANNELS] =
                    each!(|row| simd.mul_floats(last, simd.floats(cast(read(&rows[row][last_start..])))));
                let row_blocks: [_; CHANNELS] = each!(|row| &rows[row].as_chunks::<LANES>().0[..blocks.len()]);
                for (at, &values) in blocks.iter().enumerate() {
                    unroll4!(CHANNELS, |row| {
                        let weights = simd.floats(cast(row_blocks[row][at]));
                        products[row] = simd.mul_add_floats(simd.floats(cast(values)), weights, products[row]);
                    });
                }
                *quad = add_in_fours(simd, products);
            }
            let totals = simd.float_lanes(add_in_fours(simd, quads));
            match sums.first_chunk_mut() {
                Some(whole) => *whole = simd.float_lanes(simd.add_floats(simd.floats(*whole), simd.floats(totals))),
                None => sums.iter_mut().zip(&totals).for_each(|(sum, total)| *sum += total),
            }
        }
    })
}

/// The sum of each four neighbouring lanes of `vectors`. Applied twice, it adds across 16 vectors in 3 operations each.
#[inline(always)]
fn add_in_fours<S: Simd>(simd: S, [a, b, c, d]: [S::Floats; 4]) -> S::Floats {
    let in_pairs = inlined!(|first, second| {
        let lanes = [simd.float_lanes(first), simd.float_lanes(second)];
        let [even, odd] = each!(|parity| simd.floats(each!(|lane| lanes[2 * lane / LANES][2 * lane % LANES + parity])));
        simd.add_floats(even, odd)
    });
    in_pairs(in_pairs(a, b), in_pairs(c, d))
}
