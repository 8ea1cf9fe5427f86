//! Operators on one element, or one pair, at a time. Tables cover requantization and every other function of one byte.

use bytemuck::{Pod, cast_slice, cast_slice_mut};

use super::broadcast::in_runs;
use super::bytes::load;
use super::requantize::{Encoding, GENERAL, MAX_SIGNED_SHIFT, Multipliers, SIGNED};
use super::simd::{LANES, LOOKUP, Simd};
use super::{ByteType, Workers};
use crate::reference::elementwise::{self, Add, Mul};
use crate::reference::table::{self, ByteTable};
use crate::{Input, Multiplier, Walk};

/// The bytes that 8-bit arithmetic takes at once.
const BLOCK: usize = 4 * LANES;

/// Replaces each byte by its entry.
pub fn lookup(workers: Workers, table: &ByteTable, input: &[u8], output: &mut [u8]) {
    workers.split(output, LOOKUP, 48 << 10, &|start, output| {
        let ((blocks, rest), (result_blocks, result_rest)) =
            (input[start..][..output.len()].as_chunks(), output.as_chunks_mut());
        dispatch!(workers.cpu, |simd| {
            // A copy of its own cannot change under the stores, so it stays in registers.
            let table = *table;
            for (results, block) in result_blocks.iter_mut().zip(blocks) {
                *results = simd.lookup(&table, *block);
            }
        });
        table::lookup(table, rest, result_rest);
    });
}

/// Applies `function`, which the compiler should be able to inline and to vectorize, to each element.
pub fn map<T: Pod + Sync, U: Send>(
    workers: Workers,
    input: Input<T>,
    output: &mut [U],
    function: impl Fn(T) -> U + Sync + Copy,
) {
    workers.split(output, 64, 12 << 10, &|start, output| {
        vectorized!(workers.cpu, elementwise::map(&input[start..], output, function));
    });
}

/// The same for the pairs that `walk` picks, of elements that have `SIZE` bytes.
pub fn zip<const SIZE: usize, T: Pod>(
    workers: Workers,
    walk: &Walk,
    inputs: [&[u8]; 2],
    output: &mut [u8],
    function: impl Fn(T, T) -> T + Sync + Copy,
) {
    in_runs::<SIZE>(workers, walk, inputs, output, 12 << 10, &|inputs, output| {
        let [left, right]: [Input<T>; 2] = inputs.map(|input| cast_slice(&input[..output.len()]));
        vectorized!(workers.cpu, {
            // A copy of its own cannot change under the stores.
            let own = function;
            for (result, (left, right)) in cast_slice_mut(output).iter_mut().zip(left.iter().zip(right)) {
                *result = own(left.get(), right.get());
            }
        });
    });
}

/// ADD as one weighted sum in fixed point. It is within `doubt` of what the reference's five roundings give, so it has the
/// same result unless it is that close to a tie.
#[derive(Clone, Copy)]
struct Estimate {
    weights: [i32; 2],
    /// Takes off the zero points, and adds one half and the doubt.
    offset: i32,
    fraction_bits: u32,
    doubt: i32,
}

impl Estimate {
    fn new(add: &Add, bytes: ByteType) -> Option<Self> {
        let real = |by: Multiplier| {
            f64::from(by.mantissa) / f64::from(1u32 << 31) * f64::from(1u32 << by.left_shift())
                / f64::from(1u32 << by.right_shift())
        };
        let last = Some(real(add.output_multiplier)).filter(|&last| last < 1.0 / 1024.0)?;
        let slopes = add.multipliers.map(|by| real(by) * f64::from(1 << add.headroom) * last);
        let fraction_bits = 29 - ((255.0 * (slopes[0] + slopes[1])) as u32 + 1).ilog2();
        let one = f64::from(1 << fraction_bits);
        let weights = [(slopes[0] * one + 0.5) as i32, add.sign * (slopes[1] * one + 0.5) as i32];
        // Each weight is off by up to a half, and each operand's term and their sum by up to one of their last bits.
        let doubt = 257 + (3.0 * last * one) as i32;
        let zeros = add.zero_points.map(|zero_point| i32::from(bytes.around(zero_point).offset));
        let offset = (1 << (fraction_bits - 1)) + doubt - weights[0] * zeros[0] - weights[1] * zeros[1];
        (fraction_bits >= 17).then_some(Self { weights, offset, fraction_bits, doubt })
    }
}

/// ADD or SUB.
pub fn add(workers: Workers, walk: &Walk, bytes: ByteType, add: &Add, inputs: [&[u8]; 2], output: &mut [u8]) {
    let estimate = Estimate::new(add, bytes);
    in_runs::<1>(workers, walk, inputs, output, 4 << 10, &|inputs, output| {
        choose!(Simd, workers.cpu, |simd| match estimate {
            Some(estimate) => add_by_estimate(simd, (bytes, add), estimate, inputs, output),
            None => add_exactly(simd, (bytes, add), inputs, output),
        })
    });
}

#[inline(never)]
fn add_by_estimate<S: Simd>(
    simd: S,
    (bytes, add): (ByteType, &Add),
    estimate: Estimate,
    inputs: [&[u8]; 2],
    output: &mut [u8],
) {
    enabled!(simd, {
        let Estimate { weights, offset, fraction_bits, doubt } = estimate;
        let [left, right, offset, fraction, doubtful] =
            each!(|at| simd.splat([weights[0], weights[1], offset, (1 << fraction_bits) - 1, 2 * doubt + 1][at]),);
        let (unsigned, encoding) = (bytes.unsigned(), Encoding::from(add.output));
        in_blocks(
            inputs,
            output,
            #[inline(always)]
            |[a, b], results| {
                let sums: [_; 4] = each!(|at| {
                    simd.add(
                        simd.add(
                            simd.mul(simd.decode(a[at], unsigned), left),
                            simd.mul(simd.decode(b[at], unsigned), right),
                        ),
                        offset,
                    )
                },);
                let [first, second, third, fourth] = each!(|at| simd.and(sums[at], fraction),);
                if simd.any_below(simd.min(simd.min(first, second), simd.min(third, fourth)), doubtful) {
                    return add_exactly(simd, (bytes, add), [a.as_flattened(), b.as_flattened()], results);
                }
                simd.store::<4>(each!(|at| simd.shift_right(sums[at], fraction_bits),), encoding, results);
            },
        );
    },);
}

#[inline(never)]
fn add_exactly<S: Simd>(simd: S, (bytes, add): (ByteType, &Add), inputs: [&[u8]; 2], output: &mut [u8]) {
    enabled!(simd, {
        let left = simd.prepare::<GENERAL>(&Multipliers::splat(add.multipliers[0], add.headroom));
        let right = simd.prepare::<GENERAL>(&Multipliers::splat(add.multipliers[1], add.headroom));
        let (total, sign) =
            (simd.prepare::<GENERAL>(&Multipliers::splat(add.output_multiplier, 0)), simd.splat(add.sign));
        combine(
            simd,
            (bytes, add.zero_points, add.output.into()),
            inputs,
            output,
            #[inline(always)]
            |a, b| {
                let b = simd.mul(simd.rescale::<GENERAL>(b, &right), sign);
                simd.rescale::<GENERAL>(simd.add(simd.rescale::<GENERAL>(a, &left), b), &total)
            },
        );
    },);
}

/// MUL.
pub fn mul(workers: Workers, walk: &Walk, bytes: ByteType, mul: &Mul, inputs: [&[u8]; 2], output: &mut [u8]) {
    #[inline(never)]
    fn with_mode<S: Simd, const MODE: u8>(
        simd: S,
        (bytes, mul): (ByteType, &Mul),
        inputs: [&[u8]; 2],
        output: &mut [u8],
    ) {
        enabled!(simd, {
            let rescale = simd.prepare::<MODE>(&Multipliers::splat(mul.multiplier, 0));
            combine(
                simd,
                (bytes, mul.zero_points, mul.output.into()),
                inputs,
                output,
                #[inline(always)]
                |a, b| simd.rescale::<MODE>(simd.mul(a, b), &rescale),
            );
        },);
    }
    in_runs::<1>(workers, walk, inputs, output, 4 << 10, &|inputs, output| {
        choose!(Simd, workers.cpu, |simd| match mul.multiplier.right_shift() {
            1..=MAX_SIGNED_SHIFT => with_mode::<_, SIGNED>(simd, (bytes, mul), inputs, output),
            _ => with_mode::<_, GENERAL>(simd, (bytes, mul), inputs, output),
        })
    });
}

#[inline(always)]
fn in_blocks([left, right]: [&[u8]; 2], output: &mut [u8], block: impl Fn([&[[u8; LANES]; 4]; 2], &mut [u8])) {
    let (blocks, rest) = output.as_chunks_mut::<BLOCK>();
    let done = blocks.len() * BLOCK;
    for (results, (a, b)) in blocks.iter_mut().zip(cast_slice(&left[..done]).iter().zip(cast_slice(&right[..done]))) {
        block([a, b], results);
    }
    if !rest.is_empty() {
        let [a, b] = [load::<BLOCK>(&left[done..]), load::<BLOCK>(&right[done..])];
        block([bytemuck::cast_ref(&a), bytemuck::cast_ref(&b)], rest);
    }
}

#[inline(always)]
fn combine<S: Simd>(
    simd: S,
    (bytes, zero_points, encoding): (ByteType, [i32; 2], Encoding),
    inputs: [&[u8]; 2],
    output: &mut [u8],
    function: impl Fn(S::Ints, S::Ints) -> S::Ints,
) {
    let decodings = [bytes.around(zero_points[0]), bytes.around(zero_points[1])];
    let vector = inlined!(|a, b| function(simd.decode(a, decodings[0]), simd.decode(b, decodings[1])),);
    in_blocks(
        inputs,
        output,
        #[inline(always)]
        |[a, b], results| simd.store::<4>(each!(|at| vector(a[at], b[at]),), encoding, results),
    );
}
