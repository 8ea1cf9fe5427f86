//! The reference's roundings, in 64-bit integers.

use edgerun_kernels::{Multiplier, OutputRange};

use crate::graph::{Other, Tensor, Type};

/// `a * b / 2^31`, ties up.
pub(super) fn high_product<'g>(a: Tensor<'g>, b: impl Other<'g>) -> Tensor<'g> {
    a.times(b).plus(1 << 30).shift_right(31)
}

/// `values / 2^shift`, ties away from zero.
pub(super) fn round_shift<'g>(values: Tensor<'g>, shift: impl Other<'g>) -> Tensor<'g> {
    let shift = shift.like(values);
    let half = 1.like(values).shift_left(shift).shift_right(1);
    values.abs().plus(half).shift_right(shift).times(values.sign())
}

/// [`Multiplier::apply`] on 32-bit values, with a 32-bit left shift and a 64-bit mantissa and right shift.
pub(super) fn rescale_by<'g>(
    values: Tensor<'g>,
    left: impl Other<'g>,
    mantissa: impl Other<'g>,
    right: impl Other<'g>,
) -> Tensor<'g> {
    let left = left.like(values);
    let [least, most] = [i32::MIN, i32::MAX].map(|end| end.like(values).shift_right(left));
    round_shift(high_product(values.at_least(least).at_most(most).shift_left(left).convert(Type::I64), mantissa), right)
}

pub(super) fn rescale(values: Tensor, multiplier: Multiplier) -> Tensor {
    rescale_by(values, multiplier.left_shift(), multiplier.mantissa, multiplier.right_shift())
}

/// The bits of a factor's mantissa that are multiplied apart, so that no product passes 63 bits.
const LOW_BITS: i64 = 24;

/// A factor as the high and low part of its mantissa, and the shift that is left once the low bits are gone.
pub(super) fn split_real(factor: f64) -> [i64; 3] {
    // Below this every result is zero, and above it every other one saturates.
    let bits = factor.clamp(2f64.powi(-34), 2f64.powi(20)).to_bits() as i64;
    let mantissa = bits & ((1 << 52) - 1) | 1 << 52;
    [mantissa >> LOW_BITS, mantissa & ((1 << LOW_BITS) - 1), 1075 - (bits >> 52) - LOW_BITS]
}

/// `round(sums as f64 * factor)` without f64. Rounding the product to 53 bits matters only just below a tie, which it
/// reaches from half of its last bit away. So adding that half to the exact product has the same effect.
pub(super) fn rescale_real<'g>(sums: Tensor<'g>, [high, low, shift]: [Tensor<'g>; 3]) -> Tensor<'g> {
    let sums = sums.convert(Type::I64);
    let (upper, lower) = (sums.abs().times(high), sums.abs().times(low));
    let lost_bits = (64 + LOW_BITS - 53).like(sums).minus(upper.plus(lower.shift_right(LOW_BITS)).leading_zeros());
    let half = 1.like(sums).shift_left(lost_bits.at_least(0)).shift_right(1);
    round_shift(upper.plus(lower.plus(half).shift_right(LOW_BITS)), shift).times(sums.sign())
}

/// [`OutputRange::store`], for bytes of either sign.
pub(super) fn store(steps: Tensor, range: OutputRange) -> Tensor {
    to_bytes(steps.plus(range.zero_point).at_least(range.min).at_most(range.max))
}

/// The low byte of values from -128 to 255. A conversion is only defined for values that fit.
pub(super) fn to_bytes(values: Tensor) -> Tensor {
    values.convert(Type::I32).plus(128).and(255).minus(128).convert(Type::I8)
}
