//! Functions of one integer that are computed ahead and looked up.

use bytemuck::{Pod, Zeroable};

use super::transcendental::inverse_square_root;
use crate::fixed_point::{round_f32, round_f64, round_shift};
use crate::{Affine, Input, Multiplier, OutputRange, Quantized};

/// The result for each of the 256 bytes.
pub type ByteTable = [u8; 256];

/// Tabulates a function between 8-bit types.
pub fn tabulate<T: Quantized, U: Quantized>(function: impl Fn(T) -> U) -> ByteTable {
    core::array::from_fn(|byte| bytemuck::cast(function(bytemuck::cast(byte as u8))))
}

/// Replaces each byte by its entry.
pub fn lookup(table: &ByteTable, input: &[u8], output: &mut [u8]) {
    for (result, &byte) in output.iter_mut().zip(input) {
        *result = table[usize::from(byte)];
    }
}

/// Tabulates a real function, in float32 throughout.
pub fn tabulate_real<T: Quantized>(input: Affine, output: Affine, function: impl Fn(f32) -> f32) -> ByteTable {
    let (inverse, range) = (1.0 / output.scale, OutputRange::full::<T>(output.zero_point));
    tabulate::<T, T>(|value| range.store(round_f32(function(input.dequantize(value.into())) * inverse)))
}

/// The change of scale that CONCATENATION applies, which unlike QUANTIZE's is in float32.
pub fn tabulate_concatenation<T: Quantized>(input: Affine, output: Affine) -> ByteTable {
    let (factor, range) = (input.scale * (1.0 / output.scale), OutputRange::full::<T>(output.zero_point));
    tabulate::<T, T>(|value| range.store(round_f32(value.into() as f32 * factor + -input.zero_point as f32 * factor)))
}

/// 8-bit HARD_SWISH, which is defined in 16-bit fixed point.
pub fn tabulate_hard_swish<T: Quantized>(input: Affine, output: Affine) -> Option<ByteTable> {
    let fine_scale = f64::from(input.scale) / 128.0;
    let to_output = Multiplier::saturating(fine_scale / f64::from(output.scale))?;
    if to_output.exponent > 0 {
        // The fixed-point form has no room for this, and LiteRT refuses it.
        return Some(tabulate_real::<T>(input, output, |real| real * (real + 3.0).clamp(0.0, 6.0) / 6.0));
    }
    let to_gate = Multiplier::saturating(fine_scale / (3.0 / 32768.0))?;
    let short = |value: i64| value.clamp(i16::MIN.into(), i16::MAX.into()) as i32;
    let scaled = |value: i32, multiplier: Multiplier| (value * multiplier.short_mantissa() + (1 << 14)) >> 15;
    Some(tabulate::<T, T>(|value| {
        let fine = (value.into() - input.zero_point) * 128;
        let gate = match to_gate.left_shift() {
            0 => round_shift(scaled(fine, to_gate), to_gate.right_shift()),
            shift => short(2 * i64::from(scaled(short(i64::from(fine) << (shift - 1)), to_gate))),
        };
        let product = ((gate + 32768) >> 1) * scaled(fine, to_output) / 32768;
        OutputRange::full::<T>(output.zero_point).store(round_shift(product, to_output.right_shift()))
    }))
}

/// int8 RSQRT, which is defined in fixed point. Zero, and what lies below it, gives the largest value.
pub fn tabulate_inverse_root(input: Affine, output: Affine) -> Option<ByteTable> {
    const FRACTION_BITS: i32 = 20;
    let real = 1.0 / (libm::sqrt(input.scale.into()) * f64::from(output.scale));
    let to_output = Multiplier::saturating(real / f64::from(1 << FRACTION_BITS))?;
    Some(tabulate::<i8, i8>(|value| match i32::from(value) - input.zero_point {
        ..=0 => i8::MAX,
        steps => {
            let root = inverse_square_root(steps).shifted(FRACTION_BITS).apply(1);
            OutputRange::full::<i8>(output.zero_point).store(to_output.apply(root))
        }
    }))
}

/// int16 LOGISTIC and TANH, which interpolate in one table of the logistic function.
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
#[repr(C)]
pub struct Sigmoid16 {
    multiplier: i32,
    shift: u32,
    table: [u16; 256],
}

impl Sigmoid16 {
    /// The entries that LiteRT raises by one, to centre the interpolation's error.
    const RAISED: [u8; 44] = [
        4, 8, 12, 14, 15, 16, 17, 19, 20, 21, 22, 25, 27, 28, 29, 30, 31, 33, 34, 35, 37, 39, 40, 41, 43, 44, 45, 46,
        49, 50, 54, 62, 63, 64, 66, 82, 86, 93, 100, 103, 112, 116, 135, 255,
    ];

    /// A multiplier that takes every input but zero past the end of the table.
    const LARGEST_MULTIPLIER: f64 = (1 << 17) as f64;

    /// For inputs of `scale`, unless that is not a number.
    pub fn new(scale: f32) -> Option<Self> {
        let (mut multiplier, mut shift) = (f64::from(scale) * 12288.0, 0);
        while multiplier <= 16383.5 && shift < 31 {
            (multiplier, shift) = (multiplier * 2.0, shift + 1);
        }
        let table = core::array::from_fn(|index| {
            round_f64(65536.0 / (1.0 + libm::exp(index as f64 / -24.0))) as u16
                + u16::from(Self::RAISED.contains(&(index as u8)))
        });
        let capped = multiplier.min(Self::LARGEST_MULTIPLIER) as i32;
        (!scale.is_nan()).then_some(Self { multiplier: capped, shift, table })
    }

    /// Whether the scaled input is negative, and the curve at its magnitude with `bits` more fraction bits.
    #[inline(always)]
    fn interpolate(&self, value: i16, bits: u32) -> (bool, Option<i32>) {
        let scaled = (i64::from(value) * i64::from(self.multiplier) + ((1 << self.shift) >> 1)) >> self.shift;
        let magnitude = scaled.unsigned_abs().min(u32::MAX.into()) as usize;
        let curve = self.table.get(magnitude >> bits..).and_then(|rest| rest.first_chunk()).map(|&[low, high]| {
            (i32::from(low) << bits) + (magnitude % (1 << bits)) as i32 * (i32::from(high) - i32::from(low))
        });
        (scaled < 0, curve)
    }

    /// LOGISTIC, with 15 fraction bits.
    #[inline(always)]
    pub fn logistic(&self, value: i16) -> i16 {
        let (negative, curve) = self.interpolate(value, 9);
        let curve = curve.unwrap_or(0x7fff << 10);
        (if negative { (1 << 25) - curve + 511 } else { curve + 512 } >> 10) as i16
    }

    /// TANH, with 15 fraction bits.
    #[inline(always)]
    pub fn tanh(&self, value: i16) -> i16 {
        let (negative, curve) = self.interpolate(value, 8);
        let curve = curve.unwrap_or(0xffff << 8);
        (if negative { (1 << 23) - curve + 127 } else { curve - (1 << 23) + 128 } >> 8) as i16
    }
}

/// The number of entries in a table over all int16 values.
pub const CURVE_POINTS: usize = 513;

/// Samples `function` from `low` over 65,535 steps of `step`, for results between -1 and 1.
pub(crate) fn tabulate_curve(low: f64, step: f32, function: fn(f64) -> f64, table: &mut [i16]) {
    let width = 65535.0 * f64::from(step) / 512.0;
    let gain = 65536.0 / (65535.0 * f64::from(2.0f32 / 65535.0));
    let sample = |position: f64| gain * function(low + position * width);
    for (index, entry) in table.iter_mut().enumerate() {
        let position = index as f64;
        let left = libm::round(sample(position));
        // Half of the error at the segment's middle is moved to its end.
        let error = libm::round((sample(position + 1.0) + left) / 2.0) - libm::round(sample(position + 0.5));
        *entry = if index + 1 == CURVE_POINTS { left } else { left - libm::round(error / 2.0) } as i16;
    }
}

/// Samples `function` between int16 values of two scales. Unlike SOFTMAX's tables, this one is worked out in float32.
pub fn tabulate_real_curve([input, output]: [f32; 2], function: &dyn Fn(f32) -> f32, table: &mut [i16]) {
    let (low, high) = (-32768.0 * input, 32767.0 * input);
    let (width, gain) = ((high - low) / 512.0, 65536.0 / (32767.0 * output + 32768.0 * output));
    let sample = |position: f32| function(position) * gain;
    for (index, entry) in table.iter_mut().enumerate() {
        let [start, end] = [index, index + 1].map(|index| low + index as f32 * width);
        let left = libm::roundf(sample(start));
        let error = libm::roundf((sample(end) + left) / 2.0) - libm::roundf(sample(start + width / 2.0));
        *entry = if index + 1 == CURVE_POINTS { libm::roundf(sample(high)) } else { left - libm::roundf(error / 2.0) }
            as i16;
    }
}

/// Interpolates in a table of [`CURVE_POINTS`] entries. As in LiteRT, the rise between two entries wraps in 16 bits. Only
/// a dead tensor's scale makes one so steep.
#[inline(always)]
pub fn read_curve(table: Input<i16>, value: i16) -> i32 {
    let index = (256 + (value >> 7)) as usize;
    let low = table[index].get();
    let rise = table[index + 1].get().wrapping_sub(low);
    i32::from(low) + ((i32::from(rise) * i32::from(value & 127) + 64) >> 7)
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The results are LiteRT's, for a GELU whose output scale is 8e-17.
    #[test]
    fn a_curve_that_leaps_from_one_limit_to_the_other_has_nothing_between() {
        let table: [i16; CURVE_POINTS] = core::array::from_fn(|index| if index <= 256 { i16::MIN } else { i16::MAX });
        let results = [10, 50, 90, 130].map(|value| read_curve(crate::input(&table), value) as i16);
        assert_eq!(results, [i16::MIN, i16::MIN, i16::MAX, i16::MAX]);
    }
}
