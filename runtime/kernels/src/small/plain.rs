//! The inner loops, for CPUs without DSP instructions. These define what the ones in `dsp` do.

use super::{Taps, Widened};

#[inline(always)]
fn plus(sum: i32, value: i32, weight: i8) -> i32 {
    sum.wrapping_add(value * i32::from(weight))
}

#[inline(always)]
fn dot(sum: i32, values: [i32; 4], weights: &[i8; 4]) -> i32 {
    plus(
        plus(plus(plus(sum, values[0], weights[0]), values[1], weights[1]), values[2], weights[2]),
        values[3],
        weights[3],
    )
}

#[inline(always)]
fn less([a, b, c, d]: [i8; 4], zero_point: i32) -> [i32; 4] {
    [i32::from(a) - zero_point, i32::from(b) - zero_point, i32::from(c) - zero_point, i32::from(d) - zero_point]
}

#[inline(always)]
pub(super) fn widen(values: [i8; 4], zero_point: i32) -> Widened {
    let [a, b, c, d] = less(values, zero_point);
    bytemuck::cast([a as i16, c as i16, b as i16, d as i16])
}

#[inline(always)]
pub(super) fn copy(from: &[i8], to: &mut [i8]) {
    to.copy_from_slice(from);
}

/// For each two filters of `depth` weights, and for each of those, the sums of its products with two pixels.
#[inline(never)]
pub(super) fn two_by_two(columns: &[[Widened; 2]], filters: &[i8], depth: usize, sums: &mut [[[i32; 2]; 2]]) {
    for (sums, filters) in sums.iter_mut().zip(filters.chunks_exact(2 * depth)) {
        let (x, y) = filters.split_at(depth);
        let [mut p, mut q, mut r, mut s] = [0; 4];
        let (whole, rest) = columns.split_at(depth / 4);
        for (columns, start) in [(whole, 0), (rest, depth - 4)] {
            for ((column, x), y) in columns.iter().zip(x[start..].as_chunks().0).zip(y[start..].as_chunks().0) {
                let &[a, c, b, d, e, g, f, h]: &[i16; 8] = bytemuck::cast_ref(column);
                let first = [a.into(), b.into(), c.into(), d.into()];
                let second = [e.into(), f.into(), g.into(), h.into()];
                [p, q, r, s] = [dot(p, first, x), dot(q, second, x), dot(r, first, y), dot(s, second, y)];
            }
        }
        *sums = [[p, q], [r, s]];
    }
}

/// The sums of the products of `groups` with four rows of weights that lie `stride` apart.
#[inline(always)]
pub(super) fn one_by_four(groups: &[[i8; 4]], zero_point: i32, weights: &[i8], stride: usize) -> [i32; 4] {
    core::array::from_fn(|row| {
        let pairs = groups.iter().zip(weights[row * stride..].as_chunks().0);
        pairs.fold(0, |sum, (&values, weights)| dot(sum, less(values, zero_point), weights))
    })
}

/// For each channel, the sum over the taps. Channels have their `OWN` values, or all take the first.
#[inline(always)]
pub(super) fn four_channels<const OWN: bool>(
    taps: &Taps,
    input: &[i8],
    zero_point: i32,
    weights: &[i8],
    sums: &mut [[i32; 4]],
) {
    taps.check(input, if OWN { 4 * sums.len() } else { 1 }, weights, 4 * sums.len());
    for (group, sums) in sums.iter_mut().enumerate() {
        let input = &input[if OWN { 4 * group } else { 0 }..];
        *sums = taps.offsets.iter().fold([0; 4], |sums, &[pixel, tap]| {
            let values = &input[pixel as usize..][..if OWN { 4 } else { 1 }];
            let weights = &weights[4 * group + tap as usize..][..4];
            let add = |lane: usize| {
                plus(sums[lane], i32::from(values[if OWN { lane } else { 0 }]) - zero_point, weights[lane])
            };
            [add(0), add(1), add(2), add(3)]
        });
    }
}
