//! The exponential, and activations made from it, on whole vectors of floats. They are within a few last bits of the
//! reference's. Unlike the functions of [`real`](super::real), they fuse their multiplications and additions.

use bytemuck::{cast, cast_slice, cast_slice_mut};

use super::Workers;
use super::bytes::load;
use super::real::{LOG_OF_TWO_HIGH, LOG_OF_TWO_LOW, ROUNDER};
use super::simd::{LANES, Simd};
use crate::{Cpu, Input};

/// The values that make another thread [worthwhile](Workers::split).
const VALUES_PER_THREAD: usize = 12 << 10;

/// Writes the logistic function of each value.
pub fn logistic(workers: Workers, input: Input<f32>, output: &mut [f32]) {
    workers.split(output, LANES, VALUES_PER_THREAD, &|start, output| {
        dispatch!(workers.cpu, |simd| map(simd, &input[start..], output, inlined!(|x| logistic_of(simd, x))))
    });
}

/// Writes each value times its logistic function, which is called swish or SiLU.
pub fn swish(workers: Workers, input: Input<f32>, output: &mut [f32]) {
    workers.split(output, LANES, VALUES_PER_THREAD, &|start, output| {
        dispatch!(workers.cpu, |simd| {
            map(simd, &input[start..], output, inlined!(|x| simd.mul_floats(x, logistic_of(simd, x))))
        })
    });
}

/// What [`in_place`] applies.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Curve {
    /// The exponential. Results below 2^-125 are zero.
    Exp,
    /// What [`logistic`] gives.
    Logistic,
    /// What [`swish`] gives.
    Swish,
    /// The hyperbolic tangent.
    Tanh,
}

/// Replaces each of `values`.
#[inline(never)]
pub fn in_place(cpu: Cpu, curve: Curve, values: &mut [f32]) {
    dispatch!(cpu, |simd| match curve {
        Curve::Exp => replace(simd, values, inlined!(|x| exp_of(simd, x))),
        Curve::Logistic => replace(simd, values, inlined!(|x| logistic_of(simd, x))),
        Curve::Swish => replace(simd, values, inlined!(|x| simd.mul_floats(x, logistic_of(simd, x)))),
        Curve::Tanh => replace(simd, values, inlined!(|x| tanh_of(simd, x))),
    })
}

#[inline(always)]
fn replace<S: Simd>(simd: S, values: &mut [f32], function: impl Fn(S::Floats) -> S::Floats) {
    // A last, partial vector steps back to be whole, so it is read before any is written.
    let last_start = values.len().saturating_sub(LANES);
    let last = function(simd.floats(cast(load::<{ 4 * LANES }>(cast_slice(&values[last_start..])))));
    let before_last = values.len().saturating_sub(1);
    for block in values[..before_last].as_chunks_mut().0 {
        *block = simd.float_lanes(function(simd.floats(*block)));
    }
    simd.store_floats(last, cast_slice_mut(&mut values[last_start..]));
}

#[inline(always)]
fn map<S: Simd>(simd: S, input: Input<f32>, output: &mut [f32], function: impl Fn(S::Floats) -> S::Floats) {
    for (values, results) in input[..output.len()].chunks(LANES).zip(output.chunks_mut(LANES)) {
        let values = simd.floats(cast(load::<{ 4 * LANES }>(cast_slice(values))));
        simd.store_floats(function(values), cast_slice_mut(results));
    }
}

#[inline(always)]
fn logistic_of<S: Simd>(simd: S, values: S::Floats) -> S::Floats {
    let one = simd.splat_float(1.0);
    let power = exp_of(simd, simd.mul_floats(values, simd.splat_float(-1.0)));
    simd.div_floats(one, simd.add_floats(power, one))
}

#[inline(always)]
fn exp_of<S: Simd>(simd: S, values: S::Floats) -> S::Floats {
    /// Here `n` is -126, so that the half power has an exponent field of 0, and is zero. No result is subnormal.
    const LOWEST: f32 = -87.3;
    /// The result is infinite from here on.
    const HIGHEST: f32 = 88.9;
    let values = simd.clamp_floats(values, simd.splat_float(LOWEST), simd.splat_float(HIGHEST));
    // The first missing term, `x^7 / 7!`, is about one last bit.
    let SplitExp { half_power, x, series } = split_exp::<S, 6>(simd, values);
    simd.mul_floats(half_power, simd.mul_add_floats(series, x, simd.splat_float(2.0)))
}

#[inline(always)]
fn tanh_of<S: Simd>(simd: S, values: S::Floats) -> S::Floats {
    let doubled = simd.clamp_floats(simd.add_floats(values, values), simd.splat_float(-20.0), simd.splat_float(20.0));
    let SplitExp { half_power, x, series } = split_exp::<S, 7>(simd, doubled);
    // `exp(doubled) - 1`, without the cancellation near zero.
    let power_less_one = simd.mul_add_floats(half_power, simd.splat_float(2.0), simd.splat_float(-1.0));
    let less_one = simd.mul_add_floats(simd.mul_floats(series, x), half_power, power_less_one);
    simd.div_floats(less_one, simd.add_floats(less_one, simd.splat_float(2.0)))
}

/// An exponential as `half_power * (2 + series * x)`. Only half of the power is made, since the whole may overflow.
struct SplitExp<S: Simd> {
    half_power: S::Floats,
    x: S::Floats,
    series: S::Floats,
}

/// Splits each value into `n * ln(2) + x` with `|x| <= ln(2) / 2`. The power is `2^n`, and the series is Taylor's, up to
/// the given `DEGREE`.
#[inline(always)]
fn split_exp<S: Simd, const DEGREE: usize>(simd: S, values: S::Floats) -> SplitExp<S> {
    /// The exponent's bias is 127, and one less halves the power.
    const BIASED_ROUNDER: f32 = ROUNDER + 126.0;
    const FACTORIALS: [f32; 8] = [1.0, 1.0, 2.0, 6.0, 24.0, 120.0, 720.0, 5040.0];
    let rounder = simd.splat_float(BIASED_ROUNDER);
    let shifted = simd.mul_add_floats(values, simd.splat_float(core::f32::consts::LOG2_E), rounder);
    let n = simd.sub_floats(shifted, rounder);
    let x = simd.mul_add_floats(n, simd.splat_float(-LOG_OF_TWO_HIGH), values);
    let x = simd.mul_add_floats(n, simd.splat_float(-LOG_OF_TWO_LOW), x);
    let mut series = simd.splat_float(2.0 / FACTORIALS[DEGREE]);
    unroll8!(DEGREE - 1, |term| {
        series = simd.mul_add_floats(series, x, simd.splat_float(2.0 / FACTORIALS[DEGREE - 1 - term]));
    });
    let half_power = simd.mul(simd.ints(cast(simd.float_lanes(shifted))), simd.splat(1 << 23));
    SplitExp { half_power: simd.floats(cast(simd.lanes(half_power))), x, series }
}

#[cfg(test)]
mod tests {
    use std::vec::Vec;

    use super::*;
    use crate::reference::real;

    #[test]
    fn each_curve_is_within_four_last_bits_of_the_reference() {
        let edges = [0.0, -0.0, 1.0, 88.7, 88.8, -87.0, -87.2, -200.0, f32::INFINITY, f32::NEG_INFINITY, f32::NAN];
        let values = Vec::from_iter((0..=u32::MAX).step_by(99_991).map(f32::from_bits).chain(edges));
        let references: [fn(f32) -> f32; 3] = [real::exp, real::logistic, real::tanh];
        for cpu in Cpu::available() {
            for (curve, reference) in [Curve::Exp, Curve::Logistic, Curve::Tanh].into_iter().zip(references) {
                let mut results = values.clone();
                results.chunks_mut(37).for_each(|part| in_place(cpu, curve, part));
                for (&value, found) in values.iter().zip(results) {
                    let expected = reference(value);
                    let is_close = (found - expected).abs() <= 4.0 * f32::EPSILON * expected.abs() + 5e-38;
                    let is_same = found == expected || found.is_nan() && expected.is_nan();
                    assert!(is_close || is_same, "{}: {value} gives {found}, not {expected}", cpu.isa());
                }
            }
        }
    }
}
