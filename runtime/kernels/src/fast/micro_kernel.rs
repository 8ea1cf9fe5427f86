//! Micro-kernels: the innermost loops of products. Each is a whole loop over one tile, so it can be written in
//! intrinsics, in assembly, or for one core. An instruction set implements the traits that it has instructions for, and
//! `choose!` lists them.
//!
//! The constant parameters have the same meaning throughout:
//!
//! - `MR` is the rows of a tile, which are output pixels.
//! - `NR` is its columns, which are output channels.
//! - `V` is the vectors that hold a row, `NR.div_ceil(LANES)`. An `NR` of 8 uses the first half of one.
//! - `UNROLL` is the [steps](super::layout::GemmStep) that are taken at each offset.
//!
//! The GEMM is indirect: no im2col matrix is built. Its element at `(row, k)` is found by adding an offset, which
//! depends only on `k`, to the address of that row's window.

use super::pipeline::Pipeline;
use super::requantize::{Decoding, Encoding};
use super::simd::{LANES, Simd};

/// The rows of a depthwise tile. With 16 channels, their accumulators take half the registers of AVX2 and of NEON.
pub(crate) const DEPTHWISE_MR: usize = 4;
/// The lanes of half a vector.
pub(crate) const HALF: usize = LANES / 2;
/// The bytes that a micro-kernel may prefetch at each offset: two cache lines.
pub(crate) const PREFETCH_BYTES: usize = 128;

/// The accumulators of a tile: `V` vectors for each of `MR` rows.
pub(crate) type Accumulators<T, const MR: usize, const V: usize> = [[T; V]; MR];

/// Where a tile's operands are. Each micro-kernel says how much must be readable there.
#[derive(Clone, Copy)]
pub(crate) struct TileInputs<'a, const MR: usize> {
    /// Where each row's window starts.
    pub(crate) windows: [*const u8; MR],
    /// The bytes from there to the values of each turn of the loop.
    pub(crate) offsets: &'a [u32],
    /// The panel's weights, in the order of the offsets.
    pub(crate) weights: *const u8,
    /// Weights of a later panel, to prefetch meanwhile. It may point anywhere, and is never read.
    #[cfg_attr(not(target_arch = "x86_64"), allow(dead_code))]
    pub(crate) prefetch: *const u8,
    /// The kind of core, for micro-kernels that have an order of instructions for it.
    #[cfg_attr(not(target_arch = "aarch64"), allow(dead_code))]
    pub(crate) pipeline: Pipeline,
}

impl<const MR: usize> TileInputs<'_, MR> {
    /// Calls `turn` for each offset, with the address of each row's values and that of `weight_bytes` of weights.
    #[inline(always)]
    pub(crate) fn for_each(self, weight_bytes: usize, mut turn: impl FnMut([*const u8; MR], *const u8)) {
        let mut weights = self.weights;
        for &offset in self.offsets {
            let mut values = self.windows;
            unroll8!(MR, |row| values[row] = values[row].wrapping_add(offset as usize));
            turn(values, weights);
            weights = weights.wrapping_add(weight_bytes);
        }
    }

    /// Calls `turn` for each pair of offsets and each row, with the row's number, the addresses of its two taps, and
    /// that of `weight_bytes` of weights for both.
    #[inline(always)]
    pub(crate) fn for_each_pair(self, weight_bytes: usize, mut turn: impl FnMut(usize, [*const u8; 2], *const u8)) {
        let mut weights = self.weights;
        for &[first, second] in self.offsets.as_chunks().0 {
            unroll4!(MR, |row| {
                let window = self.windows[row];
                turn(row, [window.wrapping_add(first as usize), window.wrapping_add(second as usize)], weights)
            });
            weights = weights.wrapping_add(weight_bytes);
        }
    }
}

/// A GEMM of bytes, in the steps of [`Layout::gemm_i8`](super::layout::Layout::gemm_i8).
pub(crate) trait GemmI8: Simd {
    /// Adds the products at all offsets to the accumulators.
    ///
    /// # Safety
    /// Each window plus each offset must be readable for `UNROLL` steps, and the weights for `NR` times as much for
    /// each offset.
    unsafe fn gemm_i8<const MR: usize, const V: usize, const NR: usize, const UNROLL: usize>(
        self,
        accumulators: &mut Accumulators<Self::Ints, MR, V>,
        inputs: TileInputs<MR>,
    );

    /// The sum of the first `count` of `values`, signed or not as the GEMM takes them.
    fn sum_bytes(self, values: &[u8], count: usize) -> i32;

    /// The total of [`GemmI8::sum_bytes`] from each of `starts` on.
    #[inline(always)]
    fn sum_segments(self, values: &[u8], starts: impl Iterator<Item = usize>, count: usize) -> i32 {
        let mut total = 0i32;
        for start in starts {
            total = total.wrapping_add(self.sum_bytes(&values[start..], count));
        }
        total
    }
}

/// A GEMM of 16-bit integers, in the steps of [`Layout::gemm_i16`](super::layout::Layout::gemm_i16).
pub(crate) trait GemmI16: Simd {
    /// Adds the products at all offsets to the accumulators.
    ///
    /// # Safety
    /// Each window plus each offset must be readable for `UNROLL` steps, and the weights for `NR` times as much for
    /// each offset.
    unsafe fn gemm_i16<const MR: usize, const V: usize, const NR: usize, const UNROLL: usize>(
        self,
        accumulators: &mut Accumulators<Self::Ints, MR, V>,
        inputs: TileInputs<MR>,
    );
}

/// A GEMM of floats, whose step is one value. The provided loop broadcasts each value over a row of weights.
pub(crate) trait GemmF32: Simd {
    /// Adds the products at all offsets to the accumulators.
    ///
    /// # Safety
    /// Each window plus each offset must be readable for `UNROLL` floats, and the weights for `NR` times as many for
    /// each offset.
    #[inline(always)]
    unsafe fn gemm_f32<const MR: usize, const V: usize, const NR: usize, const UNROLL: usize>(
        self,
        accumulators: &mut Accumulators<Self::Floats, MR, V>,
        inputs: TileInputs<MR>,
    ) {
        let turn = inlined!(|values: [*const u8; MR], weights: *const u8| {
            unroll4!(UNROLL, |step| {
                let weights: [_; V] = each!(|vector| {
                    let mut lanes = [0.0; LANES];
                    // SAFETY: the caller vouches for `NR` weights in each step, and `lanes` has room for these.
                    unsafe {
                        let from = weights.add(4 * (step * NR + vector * LANES));
                        from.copy_to_nonoverlapping(lanes.as_mut_ptr().cast(), 4 * NR.min(LANES));
                    }
                    self.floats(lanes)
                });
                unroll8!(MR, |row| {
                    // SAFETY: the caller vouches for a value in each step.
                    let value = self.floats([unsafe { values[row].cast::<f32>().add(step).read_unaligned() }; LANES]);
                    let row = &mut accumulators[row];
                    unroll4!(V, |vector| row[vector] = self.mul_add_floats(value, weights[vector], row[vector]));
                });
            });
        });
        inputs.for_each(4 * NR * UNROLL, turn);
    }
}

/// A depthwise convolution of bytes, by dot products over four taps. Its loops are in `conv::strips` and
/// `conv::sliding`. Here `V` vectors have a lane for each byte of one register.
pub(crate) trait DepthwiseI8: Simd {
    /// Gives each lane the bytes at one position of four registers, in the order of
    /// [`Layout::strip_lane`](super::layout::Layout::strip_lane), and with the bits of `flip` inverted.
    fn interleave<const V: usize>(self, taps: [[[u8; LANES]; V]; 4], flip: u8) -> [Self::Ints; V];

    /// Adds to each accumulator the products of its lane's four values and four weights.
    fn dot_bytes(self, accumulators: Self::Ints, values: Self::Ints, weights: Self::Ints) -> Self::Ints;

    /// [`Simd::store`] for lanes in the order that [`DepthwiseI8::interleave`] gives.
    fn store_strip<const V: usize>(self, values: [Self::Ints; V], encoding: Encoding, output: &mut [u8]);
}

/// A depthwise convolution of 16-bit integers, over
/// [`Layout::depthwise_nr`](super::layout::Layout::depthwise_nr) channels.
pub(crate) trait DepthwiseI16: Simd {
    /// Adds the products of an even number of taps to accumulators in the order of
    /// [`Layout::depthwise_lane`](super::layout::Layout::depthwise_lane).
    ///
    /// # Safety
    /// Each window plus each offset must be readable for one value of each channel, and the weights for as many for
    /// each offset.
    unsafe fn depthwise_i16<const V: usize>(
        self,
        accumulators: &mut Accumulators<Self::Ints, DEPTHWISE_MR, V>,
        inputs: TileInputs<DEPTHWISE_MR>,
    );

    /// Puts one row of those accumulators into channel order.
    #[inline(always)]
    fn order_depthwise<const V: usize>(self, row: [Self::Ints; V]) -> [Self::Ints; V] {
        row
    }
}

/// The arithmetic of a sliding window on bytes, where there are no dot products. It works on half a vector, so that all
/// nine weights stay in registers.
#[cfg_attr(not(target_arch = "aarch64"), allow(dead_code))]
pub(crate) trait SlidingI16: Simd {
    /// [`HALF`] a vector's lanes of `i16`.
    type Shorts: Copy;

    fn shorts(self, values: [i16; HALF]) -> Self::Shorts;
    fn widen_half(self, bytes: [u8; HALF], decoding: Decoding) -> Self::Shorts;
    /// Adds `a * b` to the first half of `sums`.
    fn multiply_add_half(self, sums: Self::Ints, a: Self::Shorts, b: Self::Shorts) -> Self::Ints;
}

/// A depthwise convolution of floats, over `V` whole vectors of channels.
pub(crate) trait DepthwiseF32: Simd {
    /// Adds the products of all taps to the accumulators.
    ///
    /// # Safety
    /// Each window plus each offset must be readable for `V` vectors, and the weights for as many for each offset.
    #[inline(always)]
    unsafe fn depthwise_f32<const V: usize>(
        self,
        accumulators: &mut Accumulators<Self::Floats, DEPTHWISE_MR, V>,
        inputs: TileInputs<DEPTHWISE_MR>,
    ) {
        let turn = inlined!(|values: [*const u8; DEPTHWISE_MR], weights: *const u8| {
            unroll4!(V, |vector| {
                let read = inlined!(|from: *const u8| {
                    // SAFETY: the caller vouches for `V` vectors of values and of weights.
                    self.floats(unsafe { from.cast::<[f32; LANES]>().add(vector).read_unaligned() })
                });
                let weights = read(weights);
                unroll4!(DEPTHWISE_MR, |row| {
                    let accumulator = &mut accumulators[row][vector];
                    *accumulator = self.mul_add_floats(read(values[row]), weights, *accumulator);
                });
            });
        });
        inputs.for_each(4 * LANES * V, turn);
    }
}

/// Dot products with weights of four bits, two of whose products always fit 16 bits.
pub(crate) trait NibbleDot: Simd {
    /// Adds to each of `sums` the products of its lane's four `weights`, from 0 to 15, with the four signed bytes of `values`.
    #[inline(always)]
    fn dot_nibbles(self, mut sums: Self::Ints, weights: Self::Ints, values: i32) -> Self::Ints {
        unroll4!(4, |byte| {
            let weights = self.and(self.shift_right(weights, 8 * byte as u32), self.splat(15));
            sums = self.add(sums, self.mul(weights, self.splat(((values >> (8 * byte)) as i8).into())));
        });
        sums
    }
}

/// Where `choose!` ends if a [`Layout`](super::layout::Layout) promises a micro-kernel that it does not list.
#[cold]
pub(crate) fn missing() {
    panic!("this instruction set has no such micro-kernel")
}
