//! Operations on the lanes of a vector. Every fast kernel is written once, against these; only the innermost loops of
//! products have traits of their own, in [`micro_kernel`](super::micro_kernel).

use bytemuck::cast;

use super::bytes::store_part;
use super::layout::Layout;
use super::requantize::{Decoding, Encoding, Multipliers};

/// The lanes of a vector, which takes one, two or four registers.
pub(crate) const LANES: usize = 16;
/// The bytes that are widened at once. As 16-bit values they fill a vector.
pub(crate) const WIDE: usize = 2 * LANES;
/// The bytes that are looked up at once.
pub(crate) const LOOKUP: usize = 4 * LANES;

/// An instruction set. A value of the implementing type proves that the CPU has it. Integer arithmetic wraps.
pub(crate) trait Simd: Copy + Sync {
    /// The shapes of its micro-kernels.
    const LAYOUT: Layout;

    /// This instruction set without its dot products. Kernels that have no use for those share its code.
    type Plain: Simd;
    /// [`LANES`] of `i32`.
    type Ints: Copy;
    /// [`LANES`] of `f32`.
    type Floats: Copy;
    /// [`Multipliers`] in the form that [`Simd::rescale`] takes.
    type Rescale: Copy;

    fn plain(self) -> Self::Plain;

    /// Runs `body` where the instructions can be inlined. Everything that it calls must be `inline(always)`.
    #[inline(always)]
    fn enable<R>(self, body: impl FnOnce() -> R) -> R {
        body()
    }

    fn ints(self, values: [i32; LANES]) -> Self::Ints;
    fn lanes(self, values: Self::Ints) -> [i32; LANES];
    fn add(self, a: Self::Ints, b: Self::Ints) -> Self::Ints;
    fn sub(self, a: Self::Ints, b: Self::Ints) -> Self::Ints;
    /// Takes each lane as two of 16 bits.
    fn add_shorts(self, a: Self::Ints, b: Self::Ints) -> Self::Ints;
    fn sub_shorts(self, a: Self::Ints, b: Self::Ints) -> Self::Ints;
    fn mul(self, a: Self::Ints, b: Self::Ints) -> Self::Ints;
    fn min(self, a: Self::Ints, b: Self::Ints) -> Self::Ints;
    fn max(self, a: Self::Ints, b: Self::Ints) -> Self::Ints;
    fn and(self, a: Self::Ints, b: Self::Ints) -> Self::Ints;
    /// Rounds down. `bits` is below 32.
    fn shift_right(self, values: Self::Ints, bits: u32) -> Self::Ints;
    fn any_below(self, values: Self::Ints, limits: Self::Ints) -> bool;
    /// Adds two of the products of `a` and `b` to each of `sums`, in any lanes.
    fn dot_step(self, sums: Self::Ints, a: [i16; WIDE], b: [i16; WIDE]) -> Self::Ints;

    #[inline(always)]
    fn splat(self, value: i32) -> Self::Ints {
        self.ints([value; LANES])
    }

    fn floats(self, values: [f32; LANES]) -> Self::Floats;
    fn float_lanes(self, values: Self::Floats) -> [f32; LANES];
    fn add_floats(self, a: Self::Floats, b: Self::Floats) -> Self::Floats;
    fn sub_floats(self, a: Self::Floats, b: Self::Floats) -> Self::Floats;
    fn mul_floats(self, a: Self::Floats, b: Self::Floats) -> Self::Floats;
    fn div_floats(self, a: Self::Floats, b: Self::Floats) -> Self::Floats;
    /// `a * b + c`, rounded once or twice.
    fn mul_add_floats(self, a: Self::Floats, b: Self::Floats, c: Self::Floats) -> Self::Floats;
    /// NaN stays NaN.
    fn clamp_floats(self, values: Self::Floats, min: Self::Floats, max: Self::Floats) -> Self::Floats;
    fn to_floats(self, values: Self::Ints) -> Self::Floats;
    /// Rounds towards zero. The values must fit.
    fn truncate(self, values: Self::Floats) -> Self::Ints;

    /// Combines all lanes, in any order.
    #[inline(always)]
    fn fold_floats(
        self,
        mut values: Self::Floats,
        combine: impl Fn(Self::Floats, Self::Floats) -> Self::Floats,
    ) -> f32 {
        unroll4!(4, |round| {
            let lanes = self.float_lanes(values);
            values = combine(values, self.floats(each!(|lane| lanes[lane ^ ((LANES / 2) >> round)])));
        });
        self.float_lanes(values)[0]
    }

    #[inline(always)]
    fn sum_floats(self, values: Self::Floats) -> f32 {
        self.fold_floats(values, inlined!(|a, b| self.add_floats(a, b)))
    }

    #[inline(always)]
    fn splat_float(self, value: f32) -> Self::Floats {
        self.floats([value; LANES])
    }

    fn decode(self, bytes: [u8; LANES], decoding: Decoding) -> Self::Ints;
    /// Decodes to 16 bits.
    fn widen(self, bytes: [u8; WIDE], decoding: Decoding) -> [i16; WIDE];
    fn encode(self, values: Self::Ints, encoding: Encoding) -> [u8; LANES];
    fn lookup(self, table: &[u8; 256], bytes: [u8; LOOKUP]) -> [u8; LOOKUP];

    /// Readies `multipliers` for [`Simd::rescale`] in the same `MODE`.
    fn prepare<const MODE: u8>(self, multipliers: &Multipliers) -> Self::Rescale;
    /// [`Multiplier::apply`](crate::Multiplier::apply) on each lane, within what the [mode](super::requantize) allows.
    fn rescale<const MODE: u8>(self, values: Self::Ints, rescale: &Self::Rescale) -> Self::Ints;

    /// [`Simd::rescale`] and then [`Simd::encode`], which an instruction set may do in fewer steps together.
    #[inline(always)]
    fn requantize<const MODE: u8>(
        self,
        values: Self::Ints,
        rescale: &Self::Rescale,
        encoding: Encoding,
    ) -> [u8; LANES] {
        self.encode(self.rescale::<MODE>(values, rescale), encoding)
    }

    /// Encodes up to four vectors, and writes as many of their bytes as `output` has room for.
    #[inline(always)]
    fn store<const VECTORS: usize>(self, values: [Self::Ints; VECTORS], encoding: Encoding, output: &mut [u8]) {
        for (index, values) in values.into_iter().enumerate() {
            store_part(self.encode(values, encoding), output.get_mut(index * LANES..).unwrap_or_default());
        }
    }

    /// Writes as many of the floats as `output` has room for.
    #[inline(always)]
    fn store_floats(self, values: Self::Floats, output: &mut [u8]) {
        store_part::<{ 4 * LANES }>(cast(self.float_lanes(values)), output);
    }
}

/// What `each!` calls.
#[inline(always)]
pub(crate) fn each<T: Copy, const N: usize>(mut function: impl FnMut(usize) -> T) -> [T; N] {
    let mut values = [function(0); N];
    // A build for size unrolls no loop, and would keep the registers of a vector in memory.
    if const { N <= 4 } {
        unroll4!(if N <= 4 { N - 1 } else { 0 }, |before| values[before + 1] = function(before + 1));
        return values;
    }
    #[expect(clippy::needless_range_loop, reason = "this form is always unrolled")]
    for index in 1..N {
        values[index] = function(index);
    }
    values
}
