//! A 16-bit FFT of 512 real samples, which rounds where KISS FFT does.
//!
//! Pairs of samples are taken as 256 complex numbers, and go through four radix-4 passes of decimation in time. A last
//! step separates the spectra of the even and the odd samples, and joins them. Each step first divides by its radix, so
//! the result is the DFT divided by 512. Sums that overflow wrap around.

use core::f64::consts::TAU;
use core::ops::{Add, Sub};

use crate::const_math::{cos, table};

/// The next power of two above the length of the window.
pub const POINTS: usize = crate::WINDOW_SAMPLES.next_power_of_two();
const PAIRS: usize = POINTS / 2;
const QUARTER_TURN: usize = POINTS / 4;

/// Factors have 15 bits of fraction, where this is the nearest to 1.
const ONE: i16 = i16::MAX;

/// The cosine over a quarter of a turn, from which symmetry gives all twiddle factors.
static COSINES: [i16; QUARTER_TURN + 1] =
    table!(|step| (ONE as f64 * cos(TAU * step as f64 / POINTS as f64) + 0.5) as i16; QUARTER_TURN + 1);

#[derive(Clone, Copy, Default)]
struct Complex {
    re: i16,
    im: i16,
}

/// Drops the 15 bits of fraction that a factor has added to a `product`.
fn round(product: i32) -> i16 {
    ((product + (1 << 14)) >> 15) as i16
}

impl Complex {
    /// The point that lies `steps` 512ths of a turn clockwise on the unit circle.
    fn twiddle(steps: usize) -> Self {
        let within_quarter = steps % QUARTER_TURN;
        let mut point = Self { re: COSINES[within_quarter], im: -COSINES[QUARTER_TURN - within_quarter] };
        for _ in 0..steps / QUARTER_TURN {
            point = point.times_minus_i();
        }
        point
    }

    fn times_minus_i(self) -> Self {
        Self { re: self.im, im: self.re.wrapping_neg() }
    }

    fn conjugate(self) -> Self {
        Self { re: self.re, im: self.im.wrapping_neg() }
    }

    fn divided_by(self, radix: i16) -> Self {
        let factor = i32::from(ONE / radix);
        Self { re: round(i32::from(self.re) * factor), im: round(i32::from(self.im) * factor) }
    }

    /// Multiplies by a twiddle factor. That has a length of 2^15, so each sum is below 2^30 times the root of 2.
    fn turned(self, steps: usize) -> Self {
        let twiddle = Self::twiddle(steps);
        let product = |left: i16, right: i16| i32::from(left) * i32::from(right);
        Self {
            re: round(product(self.re, twiddle.re) - product(self.im, twiddle.im)),
            im: round(product(self.re, twiddle.im) + product(self.im, twiddle.re)),
        }
    }
}

impl Add for Complex {
    type Output = Self;

    fn add(self, other: Self) -> Self {
        Self { re: self.re.wrapping_add(other.re), im: self.im.wrapping_add(other.im) }
    }
}

impl Sub for Complex {
    type Output = Self;

    fn sub(self, other: Self) -> Self {
        Self { re: self.re.wrapping_sub(other.re), im: self.im.wrapping_sub(other.im) }
    }
}

/// The FFT of the pairs of samples.
pub struct Spectrum([Complex; PAIRS]);

impl Spectrum {
    pub fn of(frame: &[i16; POINTS]) -> Self {
        let mut values = [Complex::default(); PAIRS];
        for (position, value) in values.iter_mut().enumerate() {
            let pair = reverse_base_4_digits(position as u8);
            *value = Complex { re: frame[2 * pair], im: frame[2 * pair + 1] };
        }
        let mut length = 4;
        while length <= PAIRS {
            values.chunks_exact_mut(length).for_each(join_quarters);
            length *= 4;
        }
        Self(values)
    }

    /// The squared magnitude of the real signal's `bin`, which is between 1 and 255.
    pub fn energy(&self, bin: usize) -> u32 {
        // A bin and its mirror image about the middle come from the same two values.
        let lower_bin = bin.min(PAIRS - bin);
        let lower = self.0[lower_bin].divided_by(2);
        let upper = self.0[PAIRS - lower_bin].conjugate().divided_by(2);
        let of_even_samples = lower + upper;
        let of_odd_samples = (lower - upper).turned(lower_bin + QUARTER_TURN);
        let [even_re, even_im] = [of_even_samples.re, of_even_samples.im].map(i32::from);
        let [odd_re, odd_im] = [of_odd_samples.re, of_odd_samples.im].map(i32::from);
        let doubled =
            if bin < PAIRS / 2 { [even_re + odd_re, even_im + odd_im] } else { [even_re - odd_re, odd_im - even_im] };
        doubled.iter().map(|part| (part >> 1).unsigned_abs().pow(2)).sum()
    }
}

/// Which input belongs at `position`, so that the passes can work in place.
fn reverse_base_4_digits(position: u8) -> usize {
    let halves_swapped = position.rotate_left(4);
    usize::from((halves_swapped & 0b0011_0011) << 2 | (halves_swapped & 0b1100_1100) >> 2)
}

/// Turns the four transforms in the quarters of `block` into one transform, with radix-4 butterflies.
fn join_quarters(block: &mut [Complex]) {
    let quarter = block.len() / 4;
    let steps_per_bin = POINTS / block.len();
    for bin in 0..quarter {
        let turned = |part: usize| block[bin + part * quarter].divided_by(4).turned(part * bin * steps_per_bin);
        let first = block[bin].divided_by(4);
        let [second, third, fourth] = [1, 2, 3].map(turned);
        let even_sum = first + third;
        let even_difference = first - third;
        let odd_sum = second + fourth;
        let odd_difference = (second - fourth).times_minus_i();
        block[bin] = even_sum + odd_sum;
        block[bin + quarter] = even_difference + odd_difference;
        block[bin + 2 * quarter] = even_sum - odd_sum;
        block[bin + 3 * quarter] = even_difference - odd_difference;
    }
}
