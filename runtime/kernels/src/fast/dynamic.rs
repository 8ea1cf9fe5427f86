//! Quantizes the input of a dynamic-range product, to exactly the values of
//! [`quantize_dynamically`](crate::reference::arithmetic::quantize_dynamically).

use core::sync::atomic::{AtomicU32, Ordering};

use super::Workers;
use super::real::round_small_f32;
use super::simd::LANES;
use crate::reference::arithmetic::DynamicMapping;
use crate::{Affine, Input};

/// The values that make another thread [worthwhile](Workers::split).
const VALUES_PER_THREAD: usize = 32 << 10;
/// Threads share the values at multiples of this, so that none shares a cache line of results.
const CACHE_LINE: usize = 64;

/// Quantizes `values` over their own range, and returns the mapping that it chose.
pub fn to_bytes(workers: Workers, values: Input<f32>, asymmetric: bool, output: &mut [i8]) -> Affine {
    quantize(workers, values, asymmetric, &mut output[..values.len()], |stored, _| stored as i8)
}

/// Does what [`to_bytes`] does, but writes each value's distance from the zero point.
pub fn to_distances(workers: Workers, values: Input<f32>, asymmetric: bool, output: &mut [i16]) -> Affine {
    quantize(workers, values, asymmetric, &mut output[..values.len()], |stored, zero| (stored - zero) as i16)
}

/// `encode` gets a stored value and the zero point.
#[inline(always)]
fn quantize<T: Send>(
    workers: Workers,
    values: Input<f32>,
    asymmetric: bool,
    output: &mut [T],
    encode: impl Fn(i32, i32) -> T + Sync,
) -> Affine {
    // The bits of floats that are not negative have the order of their values.
    let magnitudes = [AtomicU32::new(0), AtomicU32::new(0)];
    workers.split(output, CACHE_LINE, VALUES_PER_THREAD, &|start, part| {
        let ends = vectorized!(workers.cpu, range_of(&values[start..][..part.len()]));
        for (magnitude, end) in magnitudes.iter().zip(ends) {
            magnitude.fetch_max(end.abs().to_bits(), Ordering::Relaxed);
        }
    });
    let [below, above] = magnitudes.map(|magnitude| f32::from_bits(magnitude.into_inner()));

    let mapping = DynamicMapping::over(-below, above, asymmetric);
    workers.split(output, CACHE_LINE, VALUES_PER_THREAD, &|start, part| {
        vectorized!(workers.cpu, {
            let DynamicMapping { affine: Affine { zero_point, .. }, inverse, lowest } = mapping;
            for (result, value) in part.iter_mut().zip(&values[start..]) {
                let stored = round_small_f32(value.get() * inverse).wrapping_add(zero_point);
                *result = encode(stored.max(lowest).min(127), zero_point);
            }
        })
    });
    mapping.affine
}

/// The least and the most of `values` and zero. NaN takes no part.
#[inline(always)]
fn range_of(values: Input<f32>) -> [f32; 2] {
    let lower = inlined!(|low: f32, value: f32| if value < low { value } else { low });
    let higher = inlined!(|high: f32, value: f32| if value > high { value } else { high });
    let (blocks, rest) = values.as_chunks::<LANES>();
    let mut lows = [0.0; LANES];
    let mut highs = [0.0; LANES];
    for block in blocks {
        lows = each!(|lane| lower(lows[lane], block[lane].get()));
        highs = each!(|lane| higher(highs[lane], block[lane].get()));
    }
    let rest = rest.iter().map(|value| value.get());
    [lows.into_iter().chain(rest.clone()).fold(0.0, lower), highs.into_iter().chain(rest).fold(0.0, higher)]
}
