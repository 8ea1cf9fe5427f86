//! Operators on one element, or one pair, at a time. Tables cover requantization and every other function of one byte.

use bytemuck::{Pod, cast, cast_mut, cast_ref, cast_slice, cast_slice_mut};

use super::broadcast::in_stretches;
use super::bytes::{copy_short, load};
use super::requantize::{Decoding, Encoding, GENERAL, MAX_SIGNED_SHIFT, Multipliers, SIGNED};
use super::simd::{LANES, LOOKUP, Simd};
use super::{ByteType, Workers};
use crate::reference::elementwise::{self, Add, Mul};
use crate::reference::table::{self, ByteTable};
use crate::{Cpu, Input, Multiplier, Walk};

// The elements that make another thread worthwhile; see `Workers::split`.
const LOOKUPS_PER_THREAD: usize = 48 << 10;
const CALLS_PER_THREAD: usize = 12 << 10;
const REQUANTIZED_PER_THREAD: usize = 4 << 10;

/// The bytes that 8-bit arithmetic takes at once: as many as [`Simd::store`] can write.
type Block = [[u8; LANES]; 4];
const BLOCK: usize = size_of::<Block>();

/// Replaces each byte by its entry.
pub fn lookup(workers: Workers, table: &ByteTable, input: &[u8], output: &mut [u8]) {
    workers.split(output, LOOKUP, LOOKUPS_PER_THREAD, &|start, output| {
        let (blocks, rest) = input[start..][..output.len()].as_chunks();
        let (result_blocks, result_rest) = output.as_chunks_mut();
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
    workers.split(output, BLOCK, CALLS_PER_THREAD, &|start, output| {
        vectorized!(workers.cpu, elementwise::map(&input[start..], output, function));
    });
}

/// Applies `function`, which the compiler should be able to inline and to vectorize, to the pairs that `walk` picks.
/// Each element has `SIZE` bytes.
pub fn zip<const SIZE: usize, T: Pod>(
    workers: Workers,
    walk: &Walk,
    inputs: [&[u8]; 2],
    output: &mut [u8],
    function: impl Fn(T, T) -> T + Sync + Copy,
) {
    in_stretches::<SIZE>(workers, walk, inputs, output, CALLS_PER_THREAD, &|inputs, output| {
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

/// [`lookup`] on one thread, with the input as its own output.
pub fn lookup_in_place(cpu: Cpu, table: &ByteTable, bytes: &mut [u8]) {
    let (blocks, rest) = bytes.as_chunks_mut();
    dispatch!(cpu, |simd| {
        let table = *table;
        for block in blocks {
            *block = simd.lookup(&table, *block);
        }
    });
    rest.iter_mut().for_each(|byte| *byte = table[usize::from(*byte)]);
}

/// [`map`] on one thread, with the input as its own output.
pub fn map_in_place<T: Copy>(cpu: Cpu, values: &mut [T], function: impl Fn(T) -> T + Copy) {
    vectorized!(cpu, {
        let own = function;
        for value in values {
            *value = own(*value);
        }
    });
}

/// Replaces each of `values` by `function` of it and the next of `others`, as [`zip`] would on one thread.
pub fn zip_in_place<T: Copy>(cpu: Cpu, values: &mut [T], others: Input<T>, function: impl Fn(T, T) -> T) {
    vectorized!(cpu, {
        for (value, other) in values.iter_mut().zip(others) {
            *value = function(*value, other.get());
        }
    });
}

/// ADD as one weighted sum in fixed point. It is within `doubt` of what the reference's five roundings give, so it has
/// the same result unless it is that close to a tie.
#[derive(Clone, Copy)]
struct Estimate {
    /// Of each operand, taken as an unsigned byte.
    weights: [i32; 2],
    /// Takes off the zero points, and adds one half and the doubt. A sum is then close to a tie just when its fraction
    /// is at most twice the doubt.
    offset: i32,
    fraction_bits: u32,
    doubt: i32,
}

impl Estimate {
    /// With fewer fraction bits, or a larger last factor, so many blocks would be in doubt that nothing is gained.
    const MIN_FRACTION_BITS: u32 = 17;
    const MAX_LAST_FACTOR: f64 = 1.0 / 1024.0;

    fn new(add: &Add, bytes: ByteType) -> Option<Self> {
        let real = |by: Multiplier| {
            f64::from(by.mantissa) / f64::from(1u32 << 31) * f64::from(1u32 << by.left_shift())
                / f64::from(1u32 << by.right_shift())
        };
        let last = Some(real(add.output_multiplier)).filter(|&last| last < Self::MAX_LAST_FACTOR)?;
        let slopes = add.multipliers.map(|by| real(by) * f64::from(1 << add.headroom) * last);
        // The largest sum stays below 2^30, which leaves room for the offset.
        let fraction_bits = 29 - ((255.0 * (slopes[0] + slopes[1])) as u32 + 1).ilog2();
        let one = f64::from(1 << fraction_bits);
        let weights = [(slopes[0] * one + 0.5) as i32, add.sign * (slopes[1] * one + 0.5) as i32];
        // Each weight is off by up to a half, which makes 255 for two bytes, and 2 more cover what is cut off here. In
        // the reference, each operand's term and their sum are off by up to one of their last bits.
        let doubt = 257 + (3.0 * last * one) as i32;
        let zeros = add.zero_points.map(|zero_point| i32::from(bytes.around(zero_point).offset));
        let offset = (1 << (fraction_bits - 1)) + doubt - weights[0] * zeros[0] - weights[1] * zeros[1];
        (fraction_bits >= Self::MIN_FRACTION_BITS).then_some(Self { weights, offset, fraction_bits, doubt })
    }
}

/// 8-bit ADD or SUB.
pub fn add(workers: Workers, walk: &Walk, bytes: ByteType, add: &Add, inputs: [&[u8]; 2], output: &mut [u8]) {
    let estimate = Estimate::new(add, bytes);
    in_stretches::<1>(workers, walk, inputs, output, REQUANTIZED_PER_THREAD, &|inputs, output| {
        add_stretch(workers.cpu, bytes, add, estimate, inputs, output)
    });
}

/// [`add`] on one thread and without broadcasting, with the first operand as its own output.
pub fn add_in_place(cpu: Cpu, bytes: ByteType, add: &Add, values: &mut [u8], others: &[u8]) {
    add_stretch(cpu, bytes, add, Estimate::new(add, bytes), [&[], others], values);
}

/// Here and below, an empty first operand stands for what the output holds.
fn add_stretch(
    cpu: Cpu,
    bytes: ByteType,
    add: &Add,
    estimate: Option<Estimate>,
    inputs: [&[u8]; 2],
    output: &mut [u8],
) {
    choose!(Simd, cpu, |simd| match estimate {
        Some(estimate) => add_by_estimate(simd, bytes, add, estimate, inputs, output),
        None => add_exactly(simd, bytes, add, inputs, output),
    })
}

/// Adds by the estimate, and then exactly any block in which a sum is in doubt.
#[inline(never)]
fn add_by_estimate<S: Simd>(
    simd: S,
    bytes: ByteType,
    add: &Add,
    estimate: Estimate,
    inputs: [&[u8]; 2],
    output: &mut [u8],
) {
    enabled!(simd, {
        let Estimate { weights, offset, fraction_bits, doubt } = estimate;
        let left_weight = simd.splat(weights[0]);
        let right_weight = simd.splat(weights[1]);
        let offset = simd.splat(offset);
        let fraction_mask = simd.splat((1 << fraction_bits) - 1);
        let least_sure = simd.splat(2 * doubt + 1);
        let unsigned = bytes.unsigned();
        let encoding = Encoding::from(add.output);
        let add_block = inlined!(|left: Option<&Block>, right: &Block, results: &mut Block| {
            let sums: [_; 4] = each!(|at| {
                let left = simd.mul(simd.decode(left.unwrap_or(results)[at], unsigned), left_weight);
                let right = simd.mul(simd.decode(right[at], unsigned), right_weight);
                simd.add(simd.add(left, right), offset)
            });
            let [a, b, c, d] = each!(|at| simd.and(sums[at], fraction_mask));
            if simd.any_below(simd.min(simd.min(a, b), simd.min(c, d)), least_sure) {
                let left = left.map_or(&[][..], |left| left.as_flattened());
                return add_exactly(simd, bytes, add, [left, right.as_flattened()], results.as_flattened_mut());
            }
            simd.store::<4>(
                each!(|at| simd.shift_right(sums[at], fraction_bits)),
                encoding,
                results.as_flattened_mut(),
            );
        });
        in_blocks(inputs, output, add_block);
    });
}

#[inline(never)]
fn add_exactly<S: Simd>(simd: S, bytes: ByteType, add: &Add, inputs: [&[u8]; 2], output: &mut [u8]) {
    enabled!(simd, {
        let left = simd.prepare::<GENERAL>(&Multipliers::splat(add.multipliers[0], add.headroom));
        let right = simd.prepare::<GENERAL>(&Multipliers::splat(add.multipliers[1], add.headroom));
        let total = simd.prepare::<GENERAL>(&Multipliers::splat(add.output_multiplier, 0));
        let sign = simd.splat(add.sign);
        let sum = inlined!(|a, b| {
            let b = simd.mul(simd.rescale::<GENERAL>(b, &right), sign);
            simd.rescale::<GENERAL>(simd.add(simd.rescale::<GENERAL>(a, &left), b), &total)
        });
        let decodings = each!(|side| bytes.around(add.zero_points[side]));
        combine(simd, decodings, add.output.into(), inputs, output, sum);
    });
}

/// 8-bit MUL.
pub fn mul(workers: Workers, walk: &Walk, bytes: ByteType, mul: &Mul, inputs: [&[u8]; 2], output: &mut [u8]) {
    in_stretches::<1>(workers, walk, inputs, output, REQUANTIZED_PER_THREAD, &|inputs, output| {
        choose!(Simd, workers.cpu, |simd| match mul.multiplier.right_shift() {
            1..=MAX_SIGNED_SHIFT => mul_in_mode::<_, SIGNED>(simd, bytes, mul, inputs, output),
            _ => mul_in_mode::<_, GENERAL>(simd, bytes, mul, inputs, output),
        })
    });
}

#[inline(never)]
fn mul_in_mode<S: Simd, const MODE: u8>(simd: S, bytes: ByteType, mul: &Mul, inputs: [&[u8]; 2], output: &mut [u8]) {
    enabled!(simd, {
        let rescale = simd.prepare::<MODE>(&Multipliers::splat(mul.multiplier, 0));
        let product = inlined!(|a, b| simd.rescale::<MODE>(simd.mul(a, b), &rescale));
        let decodings = each!(|side| bytes.around(mul.zero_points[side]));
        combine(simd, decodings, mul.output.into(), inputs, output, product);
    });
}

/// Calls `block` on each block of both operands, with no first one if that is empty. The last block is padded.
#[inline(always)]
fn in_blocks([left, right]: [&[u8]; 2], output: &mut [u8], block: impl Fn(Option<&Block>, &Block, &mut Block)) {
    let (blocks, rest) = output.as_chunks_mut::<BLOCK>();
    let done = blocks.len() * BLOCK;
    let left_blocks = left.as_chunks::<BLOCK>().0;
    for (index, (results, right)) in blocks.iter_mut().zip(cast_slice(&right[..done])).enumerate() {
        block(left_blocks.get(index).map(cast_ref), right, cast_mut(results));
    }
    if !rest.is_empty() {
        let mut last: Block = cast(load::<BLOCK>(if left.is_empty() { rest } else { &left[done..] }));
        block(None, cast_ref(&load::<BLOCK>(&right[done..])), &mut last);
        copy_short(last.as_flattened(), rest);
    }
}

/// Decodes both operands, applies `function` and encodes its results.
#[inline(always)]
fn combine<S: Simd>(
    simd: S,
    decodings: [Decoding; 2],
    encoding: Encoding,
    inputs: [&[u8]; 2],
    output: &mut [u8],
    function: impl Fn(S::Ints, S::Ints) -> S::Ints,
) {
    let combine_block = inlined!(|left: Option<&Block>, right: &Block, results: &mut Block| {
        let left = left.unwrap_or(results);
        let values = each!(|at| function(simd.decode(left[at], decodings[0]), simd.decode(right[at], decodings[1])));
        simd.store::<4>(values, encoding, results.as_flattened_mut());
    });
    in_blocks(inputs, output, combine_block);
}
