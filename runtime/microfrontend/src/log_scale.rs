//! The natural logarithm, in fixed point.
//!
//! The position of the leading one is the whole part of the binary logarithm. The bits after it are nearly the
//! fraction, and a table corrects them.

use core::f64::consts::LN_2;

use crate::CORRECTION_BITS;
use crate::const_math::{ln, table, to_fixed};

const FRACTION_BITS: u32 = 16;
const HALF: u32 = 1 << (FRACTION_BITS - 1);
/// A feature is 64 times the logarithm, and so at most 1,420.
const OUTPUT_BITS: u32 = 6;

const SEGMENTS: usize = 128;
const SEGMENT_WIDTH: u32 = (1 << FRACTION_BITS) / SEGMENTS as u32;

/// `log2(1 + t) - t` at the ends of the segments.
static CORRECTIONS: [u16; SEGMENTS + 1] = table!(|end| correction(end as f64 / SEGMENTS as f64); SEGMENTS + 1);

const fn correction(fraction: f64) -> u16 {
    to_fixed((ln(1.0 + fraction) / LN_2 - fraction) as f32, FRACTION_BITS)
}

fn log2(value: u32) -> u32 {
    let after_leading_one = value.unbounded_shl(value.leading_zeros() + 1);
    let fraction = after_leading_one >> (u32::BITS - FRACTION_BITS);
    let segment = (fraction / SEGMENT_WIDTH) as usize;
    let start = i32::from(CORRECTIONS[segment]);
    let rise = i32::from(CORRECTIONS[segment + 1]) - start;
    // The original divides by the whole range here, where an interpolation would divide by the segment's width.
    let within_segment = (rise * (fraction % SEGMENT_WIDTH) as i32) >> FRACTION_BITS;
    ((value.ilog2() << FRACTION_BITS) + fraction).wrapping_add_signed(start + within_segment)
}

/// The feature for a channel's `level`. Silence gives 0.
pub fn apply(level: u32) -> u16 {
    const FIXED_LN_2: u64 = to_fixed(LN_2 as f32, FRACTION_BITS) as u64;
    let value = level << CORRECTION_BITS;
    if value == 0 {
        return 0;
    }
    let natural = ((FIXED_LN_2 * u64::from(log2(value)) + u64::from(HALF)) >> FRACTION_BITS) as u32;
    (((natural << OUTPUT_BITS) + HALF) >> FRACTION_BITS) as u16
}
