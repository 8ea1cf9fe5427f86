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

/// Adds the products of two pixels with the two filters that lie `stride` apart: the first pixel's, and then the second's.
#[inline(always)]
pub(super) fn two_by_two(mut sums: [i32; 4], columns: &[[Widened; 2]], filters: &[i8], stride: usize) -> [i32; 4] {
    let pairs = filters.as_chunks().0.iter().zip(filters[stride..].as_chunks().0);
    for (column, (x, y)) in columns.iter().zip(pairs) {
        let &[a, c, b, d, e, g, f, h]: &[i16; 8] = bytemuck::cast_ref(column);
        let (first, second) = ([a.into(), b.into(), c.into(), d.into()], [e.into(), f.into(), g.into(), h.into()]);
        sums = [dot(sums[0], first, x), dot(sums[1], first, y), dot(sums[2], second, x), dot(sums[3], second, y)];
    }
    sums
}

/// Adds the products of `groups` with four rows of weights that lie `stride` apart.
#[inline(always)]
pub(super) fn one_by_four(
    mut sums: [i32; 4],
    groups: &[[i8; 4]],
    zero_point: i32,
    weights: &[i8],
    stride: usize,
) -> [i32; 4] {
    for (row, sum) in sums.iter_mut().enumerate() {
        let pairs = groups.iter().zip(weights[row * stride..].as_chunks().0);
        *sum = pairs.fold(*sum, |sum, (&values, weights)| dot(sum, less(values, zero_point), weights));
    }
    sums
}

/// Adds, for each tap, the products of four weights with `VALUES` values: one each, or one for all.
#[inline(always)]
pub(super) fn four_channels<const VALUES: usize>(
    mut sums: [i32; 4],
    taps: &Taps,
    input: &[i8],
    zero_point: i32,
    weights: &[i8],
) -> [i32; 4] {
    taps.check(input.len(), VALUES, weights.len());
    for &[pixel, tap] in taps.offsets {
        let (values, weights) = (&input[pixel as usize..][..VALUES], &weights[tap as usize..][..4]);
        let add = |lane: usize| plus(sums[lane], i32::from(values[lane % VALUES]) - zero_point, weights[lane]);
        sums = [add(0), add(1), add(2), add(3)];
    }
    sums
}
