//! The functions from which the compiler computes the tables. `core` has none of them as a `const fn`.
//!
//! Constant evaluation rounds as IEEE 754 says, so the tables are the same on every target. The series are far more
//! exact than an `f32`, and callers round to `f32` wherever the original computes in that type.

use core::f64::consts::LN_2;

/// Enough for each series to reach the precision of an `f64` on its range.
const TERMS: u32 = 30;

/// An array whose element at `$index` is `$element`. `core::array::from_fn` is not a `const fn`.
macro_rules! table {
    (|$index:ident| $element:expr; $length:expr) => {{
        let mut table = [{
            let $index: usize = 0;
            $element
        }; $length];
        let mut $index = 1;
        while $index < $length {
            table[$index] = $element;
            $index += 1;
        }
        table
    }};
}
pub(crate) use table;

/// The cosine of an angle between 0 and 2π.
pub const fn cos(radians: f64) -> f64 {
    let mut sum = 1.0;
    let mut term = TERMS;
    while term > 0 {
        sum = 1.0 - sum * radians * radians / (2 * term * (2 * term - 1)) as f64;
        term -= 1;
    }
    sum
}

/// The natural logarithm of a number that is at least 1.
pub const fn ln(mut value: f64) -> f64 {
    let mut whole_octaves = 0.0;
    while value >= 2.0 {
        value /= 2.0;
        whole_octaves += 1.0;
    }
    // ln(value) = 2 artanh(ratio), and the ratio is below 1/3.
    let ratio = (value - 1.0) / (value + 1.0);
    let mut sum = 0.0;
    let mut term = TERMS;
    while term > 0 {
        sum = sum * ratio * ratio + 1.0 / (2 * term - 1) as f64;
        term -= 1;
    }
    whole_octaves * LN_2 + 2.0 * ratio * sum
}

/// e to a power between 0 and 40.
pub const fn exp(power: f64) -> f64 {
    let whole_octaves = (power / LN_2) as u32;
    let rest = power - whole_octaves as f64 * LN_2;
    let mut sum = 1.0;
    let mut term = TERMS;
    while term > 0 {
        sum = 1.0 + sum * rest / term as f64;
        term -= 1;
    }
    sum * (1u64 << whole_octaves) as f64
}

/// The nearest fixed-point number with so many `fraction_bits` to a `value` that is not negative.
pub const fn to_fixed(value: f32, fraction_bits: u32) -> u16 {
    (value * (1 << fraction_bits) as f32 + 0.5) as u16
}
