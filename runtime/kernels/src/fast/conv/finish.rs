//! The end of a tile: from sums to the output's elements.

use bytemuck::{Pod, Zeroable, cast, cast_ref};

use super::Numbers;
use super::numbers::Kind;
use super::pack::Panel;
use crate::fast::real::round_small;
use crate::fast::simd::{Encoding, GENERAL, LANES, Multipliers, RECTIFIED, SIGNED, Simd, Sums};
use crate::{Multiplier, OutputRange};

/// What starts and finishes the sums of one vector. 32-bit sums and floats start from its first row. Dynamic range has its
/// bias and its scales in the next two, and the other systems have the forms below.
pub(super) type Header = [[i32; LANES]; 4];

#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub(super) struct FixedHeader {
    bias: [i32; LANES],
    pub(super) multipliers: Multipliers,
}

/// 64-bit numbers are kept as two words, so that a header needs no more alignment than the others.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub(super) struct RealHeader {
    bias: [i32; LANES],
    pub(super) factors: [[i32; 2]; LANES],
    unused: [i32; LANES],
}

#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub(super) struct WideHeader {
    pub(super) bias: [[i32; 2]; LANES],
    /// Each an f64, or what [`WideHeader::split`] gives.
    pub(super) factors: [[i32; 2]; LANES],
}

impl WideHeader {
    /// The mantissa and the shift of [`Multiplier::apply_wide`], for a factor below 2^14.
    pub(super) fn split(multiplier: Multiplier) -> [i32; 2] {
        [multiplier.short_mantissa(), (15 - multiplier.exponent).max(1)]
    }
}

/// Where a panel's results go.
pub(super) struct Target<'a> {
    pub(super) numbers: &'a Numbers,
    /// The input's, in dynamic range.
    pub(super) scale: f32,
    pub(super) panel: Panel<'a>,
    /// The bytes from one pixel to the next, and those of the panel's channels in each.
    pub(super) pitch: usize,
    pub(super) length: usize,
    /// From the panel's first channel in the first pixel on.
    pub(super) results: &'a mut [u8],
}

/// What turns a panel's sums into bytes without leaving the registers, where its mode is not [`GENERAL`].
pub(super) struct Rescaler<S: Simd, const V: usize> {
    simd: S,
    mode: u8,
    rescales: [S::Rescale; V],
    encoding: Encoding,
}

impl<S: Simd, const V: usize> Rescaler<S, V> {
    #[inline(always)]
    pub(super) fn new(simd: S, Panel { headers, mode, .. }: Panel, numbers: &Numbers) -> Self {
        let multipliers = |vector: usize| &cast_ref::<_, FixedHeader>(&headers[vector]).multipliers;
        let rescales = match mode {
            RECTIFIED => each!(|vector| simd.prepare::<RECTIFIED>(multipliers(vector)),),
            SIGNED => each!(|vector| simd.prepare::<SIGNED>(multipliers(vector)),),
            _ => each!(|vector| simd.prepare::<GENERAL>(multipliers(vector)),),
        };
        Self { simd, mode, rescales, encoding: numbers.zero_points.output.into() }
    }

    #[inline(always)]
    pub(super) fn apply<const MODE: u8>(&self, mut sums: [S::Ints; V]) -> [S::Ints; V] {
        unrolled!(vector < V => sums[vector] = self.simd.rescale::<MODE>(sums[vector], &self.rescales[vector]); 0 1 2 3);
        sums
    }

    /// With the limits as constants where the mode fixes them, so that the compiler leaves out the clamps.
    #[inline(always)]
    pub(super) fn encoding<const MODE: u8>(&self) -> Encoding {
        if MODE == RECTIFIED { Encoding { min: 0, max: 255, ..self.encoding } } else { self.encoding }
    }

    /// Writes `count` pixels of a tile from pixel `first` on.
    #[inline(always)]
    pub(super) fn write<const P: usize, const WIDTH: usize>(
        &self,
        sums: Sums<S::Ints, P, V>,
        [first, count]: [usize; 2],
        target: &mut Target,
    ) {
        match self.mode {
            RECTIFIED => self.write_as::<RECTIFIED, P, WIDTH>(sums, [first, count], target),
            SIGNED => self.write_as::<SIGNED, P, WIDTH>(sums, [first, count], target),
            _ => target.write_narrow(self.simd.plain(), spill(self.simd, sums)[..count].as_flattened(), V, first),
        }
    }

    #[inline(always)]
    fn write_as<const MODE: u8, const P: usize, const WIDTH: usize>(
        &self,
        sums: Sums<S::Ints, P, V>,
        [first, count]: [usize; 2],
        target: &mut Target,
    ) {
        let (simd, encoding) = (self.simd, self.encoding::<MODE>());
        let (pitch, length) = (target.pitch, target.length.min(WIDTH));
        let results = &mut target.results[first * pitch..];
        // Where few channels leave no gaps, several pixels fill one store.
        if const { S::LAYOUT.register == 4 * LANES && V <= 2 && P.is_multiple_of(4) }
            && pitch == WIDTH
            && length == WIDTH
            && count == P
        {
            let blocks = results[..P * WIDTH].as_chunks_mut::<{ 4 * LANES }>().0;
            unrolled!(block < P * V / 4 => {
                let values =
                    each!(|at| simd.rescale::<MODE>(sums.as_flattened()[4 * block + at], &self.rescales[at % V]));
                simd.store::<4>(values, encoding, &mut blocks[block])
            }; 0 1 2 3);
            return;
        }
        if count == P && length == WIDTH {
            let results = &mut results[..pitch.saturating_mul(P - 1).saturating_add(WIDTH)];
            unrolled!(pixel < P => {
                // SAFETY: the pixel is at most the last one, whose end `results` was just cut at. No slice is as
                // long as `usize::MAX`, so that end did not saturate, and these smaller products cannot overflow.
                let results = unsafe { results.get_unchecked_mut(pixel * pitch..pixel * pitch + WIDTH) };
                simd.store(keep::<S, V, WIDTH>(simd, self.apply::<MODE>(sums[pixel])), encoding, results)
            });
        } else {
            unrolled!(pixel < P => if pixel < count {
                simd.store(
                    keep::<S, V, WIDTH>(simd, self.apply::<MODE>(sums[pixel])), encoding,
                    &mut results[pixel * pitch..][..length],
                )
            });
        }
    }
}

/// Clears the lanes that a narrow tile does not use, so that the compiler leaves out all work on them.
#[inline(always)]
fn keep<S: Simd, const V: usize, const WIDTH: usize>(simd: S, mut values: [S::Ints; V]) -> [S::Ints; V] {
    if WIDTH < LANES {
        let mut lanes = simd.lanes(values[0]);
        lanes[WIDTH..].fill(0);
        values[0] = simd.ints(lanes);
    }
    values
}

#[inline(always)]
pub(super) fn spill<S: Simd, const P: usize, const V: usize>(
    simd: S,
    sums: Sums<S::Ints, P, V>,
) -> Sums<[i32; LANES], P, V> {
    let mut lanes = [[[0; LANES]; V]; P];
    unrolled!(pixel < P => {
        unrolled!(vector < V => lanes[pixel][vector] = simd.lanes(sums[pixel][vector]); 0 1 2 3);
    });
    lanes
}

#[inline(always)]
fn store_shorts(values: [i32; LANES], range: OutputRange, results: &mut [u8]) {
    let shorts: [u8; 2 * LANES] = cast(each!(LANES, |lane| values[lane].max(range.min).min(range.max) as i16,));
    match results.first_chunk_mut() {
        Some(whole) => *whole = shorts,
        None => results.copy_from_slice(&shorts[..results.len()]),
    }
}

impl Target<'_> {
    /// Calls `write` with each vector of `sums`, of which a pixel has `vectors`, its header, and its place in the results.
    #[inline(always)]
    fn each_vector<T>(&mut self, sums: &[T], vectors: usize, first: usize, write: impl Fn(&T, &Header, &mut [u8])) {
        let size = LANES * self.numbers.sizes()[1];
        for (pixel, sums) in sums.chunks_exact(vectors).enumerate() {
            let results = self.results[(first + pixel) * self.pitch..][..self.length].chunks_mut(size);
            for ((sums, header), results) in sums.iter().zip(self.panel.headers).zip(results) {
                write(sums, header, results);
            }
        }
    }

    /// Finishes 32-bit sums in any number system. It is not inlined, so that all tiles share it.
    #[inline(never)]
    pub(super) fn write_narrow<S: Simd>(&mut self, simd: S, sums: &[[i32; LANES]], vectors: usize, first: usize) {
        let (numbers, scale, kind) = (*self.numbers, self.scale, self.numbers.kind());
        enabled!(simd, {
            self.each_vector(
                sums,
                vectors,
                first,
                #[inline(always)]
                |sums, header, results| {
                    if kind == Kind::Dynamic {
                        let [_, bias, scales, _]: [[f32; LANES]; 4] = cast(*header);
                        let values = each!(|lane| numbers
                            .bounds
                            .clamp(sums[lane] as f32 * (scale * scales[lane]) + bias[lane]),);
                        return simd.store_floats(simd.floats(values), results);
                    }
                    let values = if numbers.is_real() {
                        let factors: [f64; LANES] = cast(cast_ref::<_, RealHeader>(header).factors);
                        simd.ints(each!(|lane| round_small(f64::from(sums[lane]) * factors[lane]),))
                    } else {
                        simd.rescale::<GENERAL>(
                            simd.ints(*sums),
                            &simd.prepare::<GENERAL>(&cast_ref::<_, FixedHeader>(header).multipliers),
                        )
                    };
                    match kind {
                        Kind::Bytes => simd.store([values], numbers.zero_points.output.into(), results),
                        _ => store_shorts(simd.lanes(values), numbers.zero_points.output, results),
                    }
                },
            )
        },);
    }

    /// Finishes 64-bit sums.
    #[inline(never)]
    pub(super) fn write_wide<S: Simd>(&mut self, simd: S, sums: &[[i64; LANES]], vectors: usize, first: usize) {
        /// From here on every result saturates, and up to here no product overflows.
        const LARGEST: i64 = 1 << 47;
        let numbers = *self.numbers;
        enabled!(simd, {
            self.each_vector(
                sums,
                vectors,
                first,
                #[inline(always)]
                |sums, header, results| {
                    let [bias, factors]: [[i64; LANES]; 2] = cast(*header);
                    let mut values = [0; LANES];
                    if numbers.is_real() {
                        for lane in 0..LANES {
                            values[lane] =
                                round_small(sums[lane].wrapping_add(bias[lane]) as f64 * cast::<_, f64>(factors[lane]));
                        }
                    } else {
                        for lane in 0..LANES {
                            let (mantissa, shift) = (factors[lane] & 0xffff, factors[lane] >> 32 & 63);
                            let product = sums[lane].wrapping_add(bias[lane]).clamp(-LARGEST, LARGEST) * mantissa;
                            values[lane] = ((product + (1 << shift >> 1)) >> shift).clamp(-1 << 16, 1 << 16) as i32;
                        }
                    }
                    store_shorts(values, numbers.zero_points.output, results);
                },
            )
        },);
    }

    /// Clamps and writes `count` pixels of a tile of floats, from pixel `first` on.
    #[inline(always)]
    pub(super) fn write_floats<S: Simd, const P: usize, const V: usize, const WIDTH: usize>(
        &mut self,
        simd: S,
        sums: Sums<S::Floats, P, V>,
        [first, count]: [usize; 2],
    ) {
        let (min, max) = (simd.floats([self.numbers.bounds.min; LANES]), simd.floats([self.numbers.bounds.max; LANES]));
        let (pitch, length) = (self.pitch, self.length.min(4 * WIDTH));
        unrolled!(pixel < P => if pixel < count {
            let results = &mut self.results[(first + pixel) * pitch..][..length];
            unrolled!(vector < V => {
                simd.store_floats(
                    simd.clamp_floats(sums[pixel][vector], min, max),
                    results.get_mut(4 * LANES * vector..).unwrap_or_default(),
                )
            }; 0 1 2 3);
        });
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::fast::portable::Portable;
    use crate::reference::arithmetic::Bounds;

    #[test]
    #[should_panic(expected = "out of range for slice of length 80")]
    fn a_pitch_whose_multiple_wraps_fails_the_bounds_check() {
        let numbers = Numbers::floats(Bounds::NONE);
        let panel = Panel { first: 0, headers: &[Header::zeroed()], weights: &[], mode: RECTIFIED };
        let pitch = usize::MAX / 3 + 1;
        let mut target = Target { numbers: &numbers, scale: 0.0, panel, pitch, length: LANES, results: &mut [0; 80] };
        let rescaler = Rescaler::<_, 1>::new(Portable::PLAIN, panel, &numbers);
        rescaler.write::<4, LANES>([[[0; LANES]]; 4], [0, 4], &mut target);
    }
}
