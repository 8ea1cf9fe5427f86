//! Conversions between element types.

use crate::{Affine, Input};

/// The float32 with the value of the float16 `bits`.
#[inline]
pub fn widen_half(bits: u16) -> f32 {
    let magnitude = u32::from(bits & 0x7fff) << 13;
    // Scaling by 2^112 moves the exponent's bias, and normalizes small values on the way.
    let value = if bits & 0x7c00 == 0x7c00 {
        magnitude | 0x7f80_0000
    } else {
        (f32::from_bits(magnitude) * f32::from_bits(239 << 23)).to_bits()
    };
    f32::from_bits(value | u32::from(bits & 0x8000) << 16)
}

/// The int4 value at `index`. A byte holds two, the first in its low half.
#[inline(always)]
pub fn nibble(packed: &[u8], index: usize) -> i8 {
    ((packed[index / 2] >> (index % 2 * 4)) << 4) as i8 >> 4
}

/// The signed, little-endian integer that takes up `bytes`, of which there are at most 8.
#[doc(hidden)]
#[inline]
pub fn signed_integer(bytes: &[u8]) -> i64 {
    let sign = bytes.last().map_or(0, |&top| i64::from(top as i8 >> 7));
    bytes.iter().rfold(sign, |value, &byte| value << 8 | i64::from(byte))
}

/// Dequantizes `stored(0)`, `stored(1)` and so on. Each `run` of values takes the next mapping, round and round.
#[inline(always)]
pub fn dequantize_channels(mappings: Input<Affine>, run: usize, stored: impl Fn(usize) -> i32, output: &mut [f32]) {
    for ((number, results), mapping) in output.chunks_exact_mut(run).enumerate().zip(mappings.iter().cycle()) {
        for (index, result) in results.iter_mut().enumerate() {
            *result = mapping.get().dequantize(stored(number * run + index));
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn widens_normal_subnormal_and_infinite_halves() {
        let values = [0x3c00, 0xc100, 0x0001, 0x7bff, 0xfc00].map(widen_half);
        assert_eq!(values, [1.0, -2.5, 5.960_464_5e-8, 65504.0, f32::NEG_INFINITY]);
        assert!(widen_half(0x7e00).is_nan());
    }

    #[test]
    fn nibbles_are_signed_and_the_low_one_comes_first() {
        assert_eq!([0, 1, 2, 3].map(|index| nibble(&[0x87, 0x0f], index)), [7, -8, -1, 0]);
    }
}
