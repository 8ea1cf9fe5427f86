//! Functions on float32. Going through f64 rounds each one correctly, so tables have the same bits on every platform.

use core::f32::consts::FRAC_1_SQRT_2;

/// The exponential function.
pub fn exp(value: f32) -> f32 {
    libm::exp(value.into()) as f32
}

/// The natural logarithm.
pub fn log(value: f32) -> f32 {
    libm::log(value.into()) as f32
}

/// The logistic function.
pub fn logistic(value: f32) -> f32 {
    1.0 / (1.0 + exp(-value))
}

/// The hyperbolic tangent.
pub fn tanh(value: f32) -> f32 {
    libm::tanh(value.into()) as f32
}

/// ELU.
pub fn elu(value: f32) -> f32 {
    if value < 0.0 { libm::expm1(value.into()) as f32 } else { value }
}

/// GELU.
pub fn gelu(value: f32) -> f32 {
    0.5 * value * libm::erfc((value * -FRAC_1_SQRT_2).into()) as f32
}

/// GELU's approximation by a hyperbolic tangent.
pub fn approximate_gelu(value: f32) -> f32 {
    const ROOT_OF_TWO_OVER_PI: f32 = (core::f64::consts::FRAC_2_SQRT_PI * core::f64::consts::FRAC_1_SQRT_2) as f32;
    0.5 * value * (1.0 + tanh(ROOT_OF_TWO_OVER_PI * (value + 0.044715 * value * value * value)))
}
