//! SOFTMAX.

use bytemuck::{cast, cast_slice, cast_slice_mut};

use super::curve::{Curve, in_place};
use super::requantize::{Encoding, GENERAL, Multipliers};
use super::simd::{LANES, Simd};
use super::{ByteType, Workers, shuffle};
use crate::reference::softmax;
use crate::reference::transcendental::NEWTON_START;
use crate::{Cpu, Input, OutputRange, Quantized, Unaligned};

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
    if depth > ROOM {
        return softmax::bytes::<T, T>(depth, |distance| table[usize::from(distance)], input, output);
    }
    let (input, output) = (cast_slice::<_, u8>(input), cast_slice_mut::<_, u8>(output));
    let rows = ByteRows { depth, table, flip: ByteType::of::<T>().unsigned().flip };
    let encoding = OutputRange::full::<T>(T::LOWEST).into();
    workers.split(output, depth, BYTES_PER_THREAD, &|start, output| {
        rows.run(workers.cpu, encoding, &input[start..], output)
    });
}

/// The exponentials that are kept on the stack. Longer rows take the reference kernel.
const ROOM: usize = 1024;

struct ByteRows<'a> {
    depth: usize,
    table: &'a [i32; 256],
    /// What orders the bytes as unsigned ones.
    flip: u8,
}

impl ByteRows<'_> {
    /// A row's reciprocal is a long chain of multiplications, so those of several rows share a vector.
    fn run(&self, cpu: Cpu, encoding: Encoding, input: &[u8], output: &mut [u8]) {
        let depth = self.depth;
        let at_once = (ROOM / depth).min(LANES) * depth;
        let mut powers = [0; ROOM + LANES];
        dispatch!(cpu, |simd| {
            for (start, results) in (0..).step_by(at_once).zip(output.chunks_mut(at_once)) {
                let values = &input[start..][..results.len()];
                let mut sums = [1 << SUM_FRACTION_BITS; LANES];
                for ((values, powers), sum) in
                    values.chunks_exact(depth).zip(powers.chunks_exact_mut(depth)).zip(&mut sums)
                {
                    *sum = self.write_powers(values, powers);
                }
                let factors = normalizers(simd, sums);
                // A row's last vector runs on into the next row, which then overwrites the excess.
                for (row, first) in (0..results.len()).step_by(depth).enumerate() {
                    let rescale = simd.prepare::<GENERAL>(&Multipliers {
                        mantissas: [factors.mantissas[row]; LANES],
                        left_shifts: [0; LANES],
                        right_shifts: [factors.right_shifts[row]; LANES],
                    });
                    let mut at = first;
                    while at < first + depth {
                        let block = simd.ints(*powers[at..].first_chunk().expect("there is a vector to spare"));
                        simd.store([simd.rescale::<GENERAL>(block, &rescale)], encoding, &mut results[at..]);
                        at += LANES;
                    }
                }
            }
        })
    }

    /// Writes the exponential of each of a row's `values`, and returns their sum.
    #[inline(always)]
    fn write_powers(&self, values: &[u8], powers: &mut [i32]) -> u32 {
        const SHIFT: u32 = 31 - SUM_FRACTION_BITS;
        let largest = match values.last_chunk::<LANES>() {
            Some(_) => values[shuffle::first_largest(values, self.flip)] ^ self.flip,
            None => values.iter().fold(0, |largest, value| largest.max(value ^ self.flip)),
        } ^ self.flip;
        let mut sum = 0;
        for (power, &value) in powers.iter_mut().zip(values) {
            *power = self.table[usize::from(largest.wrapping_sub(value))];
            sum += (*power as u32 + (1 << (SHIFT - 1))) >> SHIFT;
        }
        sum
    }
}

/// An exponential has 31 fraction bits. The reference rounds each to this many before it adds them.
const SUM_FRACTION_BITS: u32 = 19;

/// The reference's `Normalizer` for 8-bit results, in each lane.
#[inline(always)]
fn normalizers<S: Simd>(simd: S, sums: [u32; LANES]) -> Multipliers {
    // The first factor is never negative.
    let product = inlined!(|factor, other| {
        let factors = Multipliers { mantissas: simd.lanes(factor), left_shifts: [0; LANES], right_shifts: [0; LANES] };
        simd.rescale::<GENERAL>(other, &simd.prepare::<GENERAL>(&factors))
    });
    let zeros: [u32; LANES] = each!(|lane| (sums[lane] | 1).leading_zeros());
    let half = simd.ints(each!(|lane| (sums[lane] << zeros[lane] >> 1) as i32));
    let mut estimate = simd.add(simd.splat(NEWTON_START[0]), product(half, simd.splat(NEWTON_START[1])));
    for _ in 0..3 {
        // The error is at most 1/17, so the correction never saturates.
        let error = simd.sub(simd.splat(1 << 29), product(half, estimate));
        estimate = simd.add(estimate, simd.mul(product(estimate, error), simd.splat(4)));
    }
    let reciprocals = simd.lanes(simd.add(estimate, simd.min(estimate, simd.sub(simd.splat(i32::MAX), estimate))));
    let shifts: [u32; LANES] = each!(|lane| 35 - zeros[lane]);
    Multipliers {
        // A shift past 31 bits leaves nothing.
        mantissas: each!(|lane| if shifts[lane] > 31 { 0 } else { reciprocals[lane] }),
        left_shifts: [0; LANES],
        right_shifts: each!(|lane| shifts[lane].min(31) as i32),
    }
}

#[cfg(test)]
#[test]
fn the_normalizers_are_the_references() {
    let near_powers_of_two = (19..29).flat_map(|bits| [1 << bits, (2 << bits) - LANES as u32]);
    for first in near_powers_of_two.chain((1 << 19..1 << 28).step_by(9973)) {
        let sums: [u32; LANES] = each!(|lane| first + lane as u32);
        for cpu in Cpu::available() {
            let found = dispatch!(cpu, |simd| normalizers(simd, sums));
            for (lane, sum) in sums.into_iter().enumerate() {
                let expected = softmax::Normalizer::new::<u8>(sum.into());
                let reciprocal = if expected.shift > 31 { 0 } else { expected.reciprocal };
                assert_eq!(
                    (found.mantissas[lane], found.right_shifts[lane] as u32),
                    (reciprocal, expected.shift.min(31))
                );
            }
        }
    }
}
