//! SOFTMAX.

use bytemuck::{cast, cast_slice, cast_slice_mut};

use super::curve::{Curve, in_place};
use super::requantize::{Encoding, GENERAL, Multipliers};
use super::simd::{LANES, Simd};
use super::{ByteType, Workers};
use crate::reference::softmax::{self, Normalizer};
use crate::{Input, OutputRange, Quantized, Unaligned};

/// The elements that make another thread [worthwhile](Workers::split).
const FLOATS_PER_THREAD: usize = 4 << 10;
const BYTES_PER_THREAD: usize = 2 << 10;

/// SOFTMAX on float32.
pub fn float(workers: Workers, depth: usize, beta: f32, input: Input<f32>, output: &mut [f32]) {
    /// Short rows go through each stage together, as many as have about this many values. Their exponentials then fill
    /// whole vectors, and no row waits for the one before.
    const VALUES_AT_ONCE: usize = 1024;
    let at_once = (VALUES_AT_ONCE / depth).max(1) * depth;
    workers.split(output, depth, FLOATS_PER_THREAD, &|start, output| {
        for (values, results) in input[start..].chunks(at_once).zip(output.chunks_mut(at_once)) {
            dispatch!(workers.cpu, |simd| {
                for (values, results) in values.chunks_exact(depth).zip(results.chunks_exact_mut(depth)) {
                    write_exponents(simd, beta, values, results);
                }
            });
            in_place(workers.cpu, Curve::Exp, results);
            dispatch!(workers.cpu, |simd| {
                for results in results.chunks_exact_mut(depth) {
                    divide_by_sum(simd, results);
                }
            });
        }
    });
}

/// Writes `beta` times each value's distance below the largest. A row with NaN ends as all NaN, whichever that is.
#[inline(always)]
fn write_exponents<S: Simd>(simd: S, beta: f32, values: Input<f32>, results: &mut [f32]) {
    let Some((&last, last_results)) = values.last_chunk::<LANES>().zip(results.last_chunk_mut::<LANES>()) else {
        let largest =
            values.iter().fold(f32::MIN, |largest, value| if value.get() > largest { value.get() } else { largest });
        return results.iter_mut().zip(values).for_each(|(result, value)| *result = (value.get() - largest) * beta);
    };
    // The last block steps back to be whole.
    let blocks = values[..values.len() - 1].as_chunks::<LANES>().0;
    let larger = inlined!(|a, b| simd.clamp_floats(a, b, simd.splat_float(f32::INFINITY)));
    let mut largest = simd.floats(cast(last));
    for &block in blocks {
        largest = larger(largest, simd.floats(cast(block)));
    }
    let offset = simd.splat_float(-simd.fold_floats(largest, larger));
    let exponents = inlined!(|block: [Unaligned<f32>; LANES]| {
        simd.float_lanes(simd.mul_floats(simd.add_floats(simd.floats(cast(block)), offset), simd.splat_float(beta)))
    });
    *last_results = exponents(last);
    for (results, &block) in results.as_chunks_mut().0.iter_mut().zip(blocks) {
        *results = exponents(block);
    }
}

#[inline(always)]
fn divide_by_sum<S: Simd>(simd: S, row: &mut [f32]) {
    let (blocks, rest) = row.as_chunks_mut::<LANES>();
    let mut total: f32 = rest.iter().sum();
    if let Some((&first, later)) = blocks.split_first() {
        let mut sums = simd.floats(first);
        for &block in later {
            sums = simd.add_floats(sums, simd.floats(block));
        }
        total += simd.sum_floats(sums);
    }
    let share = 1.0 / total;
    for block in blocks {
        *block = simd.float_lanes(simd.mul_floats(simd.floats(*block), simd.splat_float(share)));
    }
    rest.iter_mut().for_each(|value| *value *= share);
}

/// SOFTMAX on 8-bit values. `table` has the exponential of each distance below the largest value.
pub fn bytes<T: Quantized>(workers: Workers, depth: usize, table: &[i32; 256], input: Input<T>, output: &mut [T]) {
    /// The rows whose reciprocals, each a long chain of multiplications, are worked out side by side.
    const ROWS: usize = 16;
    /// The exponentials that are kept on the stack. Longer rows take the reference kernel, as do very short ones.
    const ROOM: usize = 1024;
    if !(LANES / 2..=ROOM).contains(&depth) {
        return softmax::bytes::<T, T>(depth, |distance| table[usize::from(distance)], input, output);
    }
    let padded = depth.next_multiple_of(LANES);
    let at_once = (ROOM / padded).min(ROWS) * depth;
    workers.split(output, depth, BYTES_PER_THREAD, &|start, output| {
        dispatch!(workers.cpu, |simd| {
            let encoding = OutputRange::full::<T>(T::LOWEST).into();
            // What pads a row stays zero.
            let mut powers = [0; ROOM];
            for (values, results) in input[start..].chunks(at_once).zip(output.chunks_mut(at_once)) {
                for (values, powers) in values.chunks_exact(depth).zip(powers.chunks_exact_mut(padded)) {
                    let largest = largest(simd, values);
                    for (power, value) in powers.iter_mut().zip(values) {
                        *power = table[usize::from((largest - value.get().into()) as u8)];
                    }
                }
                let mut sums = [1 << SUM_FRACTION_BITS; ROWS];
                for (powers, sum) in powers.chunks_exact(padded).zip(&mut sums) {
                    *sum = sum_of_powers(powers);
                }
                let mut normalizers = [Normalizer::default(); ROWS];
                for (normalizer, &sum) in normalizers.iter_mut().zip(&sums).take(results.len() / depth) {
                    *normalizer = Normalizer::new::<T>(sum);
                }
                let rows = results.chunks_exact_mut(depth).zip(powers.chunks_exact(padded));
                for ((results, powers), normalizer) in rows.zip(normalizers) {
                    normalize(simd, powers, normalizer, encoding, results);
                }
            }
        })
    });
}

/// An exponential has 31 fraction bits. The reference rounds each to this many before it adds them.
const SUM_FRACTION_BITS: u32 = 19;

#[inline(always)]
fn sum_of_powers(powers: &[i32]) -> u64 {
    const SHIFT: u32 = 31 - SUM_FRACTION_BITS;
    let rounded = |&power: &i32| ((power as u32 + (1 << (SHIFT - 1))) >> SHIFT) as i32;
    powers.as_chunks::<LANES>().0.iter().map(|powers| powers.iter().map(rounded).sum::<i32>()).sum::<i32>() as u64
}

#[inline(always)]
fn largest<S: Simd, T: Quantized>(simd: S, values: Input<T>) -> i32 {
    let bytes: &[u8] = cast_slice(values);
    let decoding = ByteType::of::<T>().around(0);
    let Some(&last) = bytes.last_chunk() else {
        return values.iter().fold(T::LOWEST, |largest, value| largest.max(value.get().into()));
    };
    let mut largest = simd.decode(last, decoding);
    for &block in bytes[..bytes.len() - 1].as_chunks().0 {
        largest = simd.max(largest, simd.decode(block, decoding));
    }
    simd.lanes(largest).iter().fold(i32::MIN, |largest, &lane| largest.max(lane))
}

#[inline(always)]
fn normalize<S: Simd, T: Quantized>(simd: S, powers: &[i32], by: Normalizer, encoding: Encoding, results: &mut [T]) {
    let rescale = simd.prepare::<GENERAL>(&Multipliers {
        // A shift past 31 bits leaves nothing.
        mantissas: [if by.shift > 31 { 0 } else { by.reciprocal }; LANES],
        left_shifts: [0; LANES],
        right_shifts: [by.shift.min(31) as i32; LANES],
    });
    for (results, &powers) in results.chunks_mut(LANES).zip(powers.as_chunks().0) {
        simd.store([simd.rescale::<GENERAL>(simd.ints(powers), &rescale)], encoding, cast_slice_mut(results));
    }
}
