//! SOFTMAX.

use bytemuck::cast;

use super::real::exp;
use super::requantize::{GENERAL, Multipliers};
use super::simd::{LANES, Simd};
use super::{ByteType, Workers, reduce};
use crate::reference::softmax::{self, Normalizer};
use crate::{Input, OutputRange, Quantized};

/// On float32.
pub fn float(workers: Workers, depth: usize, beta: f32, input: Input<f32>, output: &mut [f32]) {
    workers.split(output, depth, 4 << 10, &|start, output| {
        vectorized!(workers.cpu, {
            for (values, results) in input[start..].chunks_exact(depth).zip(output.chunks_exact_mut(depth)) {
                let largest = reduce::fold_row(
                    values,
                    f32::MIN,
                    #[inline(always)]
                    |a, b| if b > a { b } else { a },
                );
                let powers = inlined!(|values: &[crate::Unaligned<f32>; LANES]| {
                    each!(LANES, |lane| exp((values[lane].get() - largest) * beta),)
                },);
                match values.last_chunk().zip(results.last_chunk_mut()) {
                    // The last block steps back to be whole.
                    Some((last_values, last_results)) => {
                        *last_results = powers(last_values);
                        for (results, values) in results.as_chunks_mut().0.iter_mut().zip(values.as_chunks().0) {
                            *results = powers(values);
                        }
                    }
                    None => results
                        .iter_mut()
                        .zip(values)
                        .for_each(|(result, value)| *result = exp((value.get() - largest) * beta)),
                }
                let share = 1.0
                    / reduce::fold_row(
                        crate::input(results),
                        0.0,
                        #[inline(always)]
                        |a, b| a + b,
                    );
                for result in results {
                    *result *= share;
                }
            }
        })
    });
}

#[inline(always)]
fn largest<S: Simd, T: Quantized>(simd: S, values: Input<T>) -> i32 {
    let (bytes, decoding): (&[u8], _) = (bytemuck::cast_slice(values), ByteType::of::<T>().around(0));
    let Some(&last) = bytes.last_chunk() else {
        return values.iter().fold(T::LOWEST, |largest, value| largest.max(value.get().into()));
    };
    let mut largest = simd.decode(last, decoding);
    for &block in bytes[..bytes.len() - 1].as_chunks().0 {
        largest = simd.max(largest, simd.decode(block, decoding));
    }
    simd.lanes(largest).iter().fold(i32::MIN, |largest, &lane| largest.max(lane))
}

/// On 8-bit values. `table` has the exponential of each distance below the largest value.
pub fn bytes<T: Quantized>(workers: Workers, depth: usize, table: &[i32; 256], input: Input<T>, output: &mut [T]) {
    /// The rows whose reciprocals, each a long chain of multiplications, are worked out side by side.
    const ROWS: usize = 16;
    const ROOM: usize = 1024;
    let padded = depth.next_multiple_of(LANES);
    if !(LANES / 2..=ROOM).contains(&depth) {
        return softmax::bytes::<T, T>(depth, |distance| table[usize::from(distance)], input, output);
    }
    let at_once = (ROOM / padded).min(ROWS) * depth;
    workers.split(output, depth, 2 << 10, &|start, output| {
        dispatch!(workers.cpu, |simd| {
            let (mut powers, encoding) = ([0; ROOM], OutputRange::full::<T>(T::LOWEST).into());
            for (values, results) in input[start..].chunks(at_once).zip(output.chunks_mut(at_once)) {
                let mut sums = [1 << 19; ROWS];
                for (values, powers) in values.chunks_exact(depth).zip(powers.chunks_exact_mut(padded)) {
                    let largest = largest(simd, values);
                    for (power, value) in powers.iter_mut().zip(values) {
                        *power = table[usize::from((largest - value.get().into()) as u8)];
                    }
                }
                // What pads a row stays zero.
                for (powers, sum) in powers.chunks_exact(padded).zip(&mut sums) {
                    let shares = powers.as_chunks::<LANES>().0.iter().map(|powers| {
                        powers.iter().map(|&power| ((power as u32 + (1 << 11)) >> 12) as i32).sum::<i32>()
                    });
                    *sum = shares.sum::<i32>() as u64;
                }
                let mut normalizers = [Normalizer::default(); ROWS];
                for (normalizer, &sum) in normalizers.iter_mut().zip(&sums).take(results.len() / depth) {
                    *normalizer = Normalizer::new::<T>(sum);
                }
                for ((results, powers), Normalizer { reciprocal, shift }) in
                    results.chunks_exact_mut(depth).zip(powers.chunks_exact(padded)).zip(normalizers)
                {
                    // A shift past 31 bits leaves nothing.
                    let (mantissas, right_shifts) =
                        ([if shift > 31 { 0 } else { reciprocal }; LANES], [shift.min(31) as i32; LANES]);
                    let rescale =
                        simd.prepare::<GENERAL>(&Multipliers { mantissas, left_shifts: [0; LANES], right_shifts });
                    for (results, powers) in results.chunks_mut(LANES).zip(powers.as_chunks::<LANES>().0) {
                        simd.store(
                            [simd.rescale::<GENERAL>(simd.ints(cast(*powers)), &rescale)],
                            encoding,
                            bytemuck::cast_slice_mut(results),
                        );
                    }
                }
            }
        })
    });
}
