//! The epilogue of a tile: from accumulators to the output's elements.

use bytemuck::{Pod, cast, cast_ref};

use super::Numbers;
use super::header::{DynamicHeader, FixedHeader, Header, RealHeader, WideHeader};
use super::numbers::Kind;
use super::pack::Panel;
use crate::fast::bytes::copy_short;
use crate::fast::micro_kernel::Accumulators;
use crate::fast::real::round_small;
use crate::fast::requantize::{Encoding, GENERAL, RECTIFIED, SIGNED};
use crate::fast::simd::{LANES, Simd};
use crate::{Affine, OutputRange};

/// Up to this pitch, the length of a tile of eight rows cannot overflow. A real layer is far below it, as its headers
/// alone take four times its pitch.
const MAX_PITCH: usize = usize::MAX / 8;

/// The results of the largest tile that has no masked stores: 5 x 16 floats.
pub(super) const SPARE_BYTES: usize = 5 * LANES * size_of::<f32>();

/// The pixels of a block that a tile has.
#[derive(Clone, Copy)]
pub(super) struct Rows {
    pub(super) first: usize,
    /// MR, or fewer in the last tile.
    pub(super) count: usize,
}

/// Where one panel's results go, for a block of pixels.
pub(super) struct Destination<'a> {
    /// From the panel's first channel in the first pixel on.
    bytes: &'a mut [u8],
    /// The bytes from one pixel to the next. It is at most [`MAX_PITCH`].
    pitch: usize,
    /// The bytes of the panel's channels in each pixel.
    length: usize,
    /// Takes a partial tile whole, where there are no masked stores. Its part is then copied out.
    spare: &'a mut [u8; SPARE_BYTES],
}

impl<'a> Destination<'a> {
    #[inline(always)]
    pub(super) fn new(bytes: &'a mut [u8], pitch: usize, length: usize, spare: &'a mut [u8; SPARE_BYTES]) -> Self {
        assert!(pitch <= MAX_PITCH, "a pixel is absurdly long");
        Self { bytes, pitch, length, spare }
    }

    /// Has `store` write each of the `MR` rows of a tile, of `row_bytes` each. Whole and partial tiles share its code.
    #[inline(always)]
    fn write_rows<const MR: usize>(&mut self, rows: Rows, row_bytes: usize, mut store: impl FnMut(usize, &mut [u8])) {
        const { assert!(MR <= 8) };
        let is_whole = rows.count == MR && self.length >= row_bytes;
        let (results, pitch) = match is_whole {
            true => (&mut self.bytes[rows.first * self.pitch..], self.pitch),
            false => (&mut self.spare[..], row_bytes),
        };
        let results = &mut results[..(MR - 1) * pitch + row_bytes];
        unroll8!(MR, |row| {
            // SAFETY: `results` was just cut at the end of the last row. That did not overflow, as there are at most
            // eight rows, and a destination's pitch is at most `MAX_PITCH`.
            store(row, unsafe { results.get_unchecked_mut(row * pitch..row * pitch + row_bytes) });
        });
        if !is_whole {
            self.copy_spare(rows, row_bytes);
        }
    }

    /// Stores a tile of 32-bit results, which `lanes` gives for each row and vector. Of a narrow tile, the compiler leaves
    /// out all work on the lanes that are not stored.
    #[inline(always)]
    pub(super) fn write_words<T: Pod, const MR: usize, const V: usize, const NR: usize>(
        &mut self,
        rows: Rows,
        lanes: impl Fn(usize, usize) -> [T; LANES],
    ) {
        let store = inlined!(|row: usize, results: &mut [u8]| {
            unroll4!(V, |vector| {
                let lanes = lanes(row, vector);
                let bytes = bytemuck::cast_slice(&lanes[..NR.min(LANES)]);
                results[4 * LANES * vector..][..bytes.len()].copy_from_slice(bytes);
            });
        });
        self.write_rows::<MR>(rows, 4 * NR, store);
    }

    #[inline(never)]
    fn copy_spare(&mut self, rows: Rows, row_bytes: usize) {
        let length = self.length.min(row_bytes);
        for row in 0..rows.count {
            copy_short(&self.spare[row * row_bytes..], &mut self.bytes[(rows.first + row) * self.pitch..][..length]);
        }
    }
}

/// How the input was quantized, in dynamic range: one mapping for all pixels, or one for each.
#[derive(Clone, Copy)]
pub(super) struct Mappings<'a>(pub(super) &'a [Affine]);

impl Mappings<'_> {
    /// Those from pixel `first` on.
    #[inline(always)]
    pub(super) fn from(self, first: usize) -> Self {
        Self(&self.0[first.min(self.0.len() - 1)..])
    }

    #[inline(always)]
    pub(super) fn first(self) -> Affine {
        self.0[0]
    }
}

/// What finishes and stores the tiles of one panel.
pub(super) struct Epilogue<'a> {
    pub(super) numbers: &'a Numbers,
    /// From the block's first pixel on.
    pub(super) mappings: Mappings<'a>,
    pub(super) panel: Panel<'a>,
    pub(super) destination: Destination<'a>,
}

/// Turns a panel's accumulators into bytes. Unless its mode is [`GENERAL`], they never leave the registers.
pub(super) struct Requantizer<S: Simd, const V: usize> {
    simd: S,
    mode: u8,
    rescales: [S::Rescale; V],
    encoding: Encoding,
}

impl<S: Simd, const V: usize> Requantizer<S, V> {
    #[inline(always)]
    pub(super) fn new(simd: S, Panel { headers, mode, .. }: Panel, numbers: &Numbers) -> Self {
        let multipliers = |vector: usize| &cast_ref::<_, FixedHeader>(&headers[vector]).multipliers;
        let rescales = match mode {
            RECTIFIED => each!(|vector| simd.prepare::<RECTIFIED>(multipliers(vector))),
            SIGNED => each!(|vector| simd.prepare::<SIGNED>(multipliers(vector))),
            _ => each!(|vector| simd.prepare::<GENERAL>(multipliers(vector))),
        };
        Self { simd, mode, rescales, encoding: numbers.zero_points.output.into() }
    }

    /// Rescales one row. `MODE` must be the panel's.
    #[inline(always)]
    pub(super) fn rescale<const MODE: u8>(&self, mut row: [S::Ints; V]) -> [S::Ints; V] {
        unroll4!(V, |vector| row[vector] = self.simd.rescale::<MODE>(row[vector], &self.rescales[vector]));
        row
    }

    #[inline(always)]
    pub(super) fn encoding<const MODE: u8>(&self) -> Encoding {
        self.encoding.in_mode::<MODE>()
    }

    /// Finishes and stores a tile.
    #[inline(always)]
    pub(super) fn write<const MR: usize, const NR: usize>(
        &self,
        accumulators: Accumulators<S::Ints, MR, V>,
        rows: Rows,
        epilogue: &mut Epilogue,
    ) {
        match self.mode {
            RECTIFIED => self.write_as::<RECTIFIED, MR, NR>(accumulators, rows, &mut epilogue.destination),
            SIGNED => self.write_as::<SIGNED, MR, NR>(accumulators, rows, &mut epilogue.destination),
            _ => {
                let sums = spill(self.simd, accumulators);
                epilogue.write_i32(self.simd.plain(), sums[..rows.count].as_flattened(), V, rows.first);
            }
        }
    }

    #[inline(always)]
    fn write_as<const MODE: u8, const MR: usize, const NR: usize>(
        &self,
        accumulators: Accumulators<S::Ints, MR, V>,
        rows: Rows,
        destination: &mut Destination,
    ) {
        const { assert!(MR <= 8 && NR <= 4 * LANES) };
        let simd = self.simd;
        let encoding = self.encoding::<MODE>();
        let pitch = destination.pitch;
        let length = destination.length.min(NR);
        let is_whole = rows.count == MR && length == NR;

        // Where few channels leave no gaps, several pixels fill one store.
        if const { S::LAYOUT.register_bytes == 4 * LANES && V <= 2 && MR.is_multiple_of(4) } && pitch == NR && is_whole
        {
            let stores = destination.bytes[rows.first * pitch..][..MR * NR].as_chunks_mut::<{ 4 * LANES }>().0;
            unroll4!(MR * V / 4, |store| {
                let vectors = accumulators.as_flattened();
                let values = each!(|at| simd.rescale::<MODE>(vectors[4 * store + at], &self.rescales[at % V]));
                simd.store::<4>(values, encoding, &mut stores[store]);
            });
        } else if is_whole || const { !S::LAYOUT.has_masked_stores } {
            let store = inlined!(|row: usize, results: &mut [u8]| {
                if const { V > 1 || S::LAYOUT.has_masked_stores } {
                    return simd.store(self.rescale::<MODE>(accumulators[row]), encoding, results);
                }
                // Of a narrow tile, the compiler leaves out all work on the lanes that are not stored.
                let bytes = simd.requantize::<MODE>(accumulators[row][0], &self.rescales[0], encoding);
                results.copy_from_slice(&bytes[..NR.min(LANES)]);
            });
            destination.write_rows::<MR>(rows, NR, store);
        } else {
            let results = &mut destination.bytes[rows.first * pitch..];
            unroll8!(MR, |row| {
                if row < rows.count {
                    simd.store(
                        self.rescale::<MODE>(accumulators[row]),
                        encoding,
                        &mut results[row * pitch..][..length],
                    );
                }
            });
        }
    }
}

/// Moves accumulators from registers to memory.
#[inline(always)]
pub(super) fn spill<S: Simd, const MR: usize, const V: usize>(
    simd: S,
    accumulators: Accumulators<S::Ints, MR, V>,
) -> Accumulators<[i32; LANES], MR, V> {
    let mut lanes = [[[0; LANES]; V]; MR];
    unroll8!(MR, |row| unroll4!(V, |vector| lanes[row][vector] = simd.lanes(accumulators[row][vector])));
    lanes
}

#[inline(always)]
fn store_shorts(values: [i32; LANES], range: OutputRange, results: &mut [u8]) {
    let shorts: [u8; 2 * LANES] = cast(each!(LANES, |lane| values[lane].max(range.min).min(range.max) as i16));
    match results.first_chunk_mut() {
        Some(whole) => *whole = shorts,
        None => results.copy_from_slice(&shorts[..results.len()]),
    }
}

/// [`Multiplier::apply_wide`](crate::Multiplier::apply_wide) without branches, as far as an int16 could tell. `factor`
/// is what [`WideHeader::split`] gives.
#[inline(always)]
fn rescale_wide(sum: i64, factor: i64) -> i32 {
    /// From here on every result saturates, and up to here no product with a 16-bit mantissa overflows.
    const LARGEST: i64 = 1 << 47;
    let mantissa = factor & 0xffff;
    let shift = factor >> 32 & 63;
    let product = sum.clamp(-LARGEST, LARGEST) * mantissa;
    ((product + (1 << shift >> 1)) >> shift).clamp(-1 << 16, 1 << 16) as i32
}

impl Epilogue<'_> {
    #[inline(always)]
    pub(super) fn reborrow(&mut self) -> Epilogue<'_> {
        let Destination { ref mut bytes, pitch, length, ref mut spare } = self.destination;
        let destination = Destination { bytes, pitch, length, spare };
        Epilogue { numbers: self.numbers, mappings: self.mappings, panel: self.panel, destination }
    }

    /// Calls `write` with each vector of `sums`, its header, and its place in the results. A row has `vectors` of them,
    /// and the first row is pixel `first`.
    #[inline(always)]
    fn each_vector<T>(&mut self, sums: &[T], vectors: usize, first: usize, write: impl Fn(&T, &Header, &mut [u8])) {
        let Destination { ref mut bytes, pitch, length, .. } = self.destination;
        let vector_bytes = LANES * self.numbers.output_bytes();
        for (row, sums) in sums.chunks_exact(vectors).enumerate() {
            let results = bytes[(first + row) * pitch..][..length].chunks_mut(vector_bytes);
            for ((sums, header), results) in sums.iter().zip(self.panel.headers).zip(results) {
                write(sums, header, results);
            }
        }
    }

    /// Finishes and stores 32-bit sums in any number system. All tiles share the code that it calls.
    #[inline(always)]
    pub(super) fn write_i32<S: Simd>(&mut self, simd: S, sums: &[[i32; LANES]], vectors: usize, first: usize) {
        let write = if self.numbers.is_dynamic() { Self::write_dynamic } else { Self::write_integers };
        write(self, simd, sums, vectors, first);
    }

    #[inline(never)]
    fn write_integers<S: Simd>(&mut self, simd: S, sums: &[[i32; LANES]], vectors: usize, first: usize) {
        let numbers = *self.numbers;
        let kind = numbers.kind();
        enabled!(simd, {
            let write = inlined!(|sums: &[i32; LANES], header: &Header, results: &mut [u8]| {
                let values = if numbers.is_real() {
                    let factors: [f64; LANES] = cast(cast_ref::<_, RealHeader>(header).factors);
                    simd.ints(each!(|lane| round_small(f64::from(sums[lane]) * factors[lane])))
                } else {
                    let rescale = simd.prepare::<GENERAL>(&cast_ref::<_, FixedHeader>(header).multipliers);
                    simd.rescale::<GENERAL>(simd.ints(*sums), &rescale)
                };
                match kind {
                    Kind::Bytes => simd.store([values], numbers.zero_points.output.into(), results),
                    _ => store_shorts(simd.lanes(values), numbers.zero_points.output, results),
                }
            });
            self.each_vector(sums, vectors, first, write);
        });
    }

    /// Scales sums to floats and stores them. Each product is rounded on its own, which gives the reference's bits.
    #[inline(never)]
    fn write_dynamic<S: Simd>(&mut self, simd: S, sums: &[[i32; LANES]], vectors: usize, first: usize) {
        enabled!(simd, {
            let Self { numbers, mappings, panel, destination: Destination { ref mut bytes, pitch, length, .. } } =
                *self;
            let min = simd.splat_float(numbers.bounds.min);
            let max = simd.splat_float(numbers.bounds.max);
            let has_one_mapping = mappings.0.len() == 1;
            for (vector, header) in panel.headers[..length.div_ceil(4 * LANES)].iter().enumerate() {
                let header = cast_ref::<_, DynamicHeader>(header);
                let terms = inlined!(|Affine { scale, zero_point }: Affine| {
                    let correction = simd.mul(simd.ints(header.weight_sums), simd.splat(zero_point));
                    (correction, simd.mul_floats(simd.splat_float(scale), simd.floats(header.scales)))
                });
                let (mut correction, mut scales) = terms(mappings.first());
                let bias = simd.floats(header.bias);
                let width = (length - 4 * LANES * vector).min(4 * LANES);
                let mut at = vector;
                let mut pixel = first;
                while let Some(&sums) = sums.get(at) {
                    if !has_one_mapping {
                        (correction, scales) = terms(mappings.from(pixel).first());
                    }
                    let sums = simd.to_floats(simd.sub(simd.ints(sums), correction));
                    let values = simd.clamp_floats(simd.add_floats(simd.mul_floats(sums, scales), bias), min, max);
                    simd.store_floats(values, &mut bytes[pixel * pitch + 4 * LANES * vector..][..width]);
                    at += vectors;
                    pixel += 1;
                }
            }
        });
    }

    /// Adds the bias to 64-bit sums, and finishes and stores them.
    #[inline(never)]
    pub(super) fn write_i64<S: Simd>(&mut self, simd: S, sums: &[[i64; LANES]], vectors: usize, first: usize) {
        let numbers = *self.numbers;
        enabled!(simd, {
            let write = inlined!(|sums: &[i64; LANES], header: &Header, results: &mut [u8]| {
                let header = cast_ref::<_, WideHeader>(header);
                let bias: [i64; LANES] = cast(header.bias);
                let factors: [i64; LANES] = cast(header.factors);
                let mut values = [0; LANES];
                if numbers.is_real() {
                    for lane in 0..LANES {
                        let sum = sums[lane].wrapping_add(bias[lane]);
                        values[lane] = round_small(sum as f64 * cast::<_, f64>(factors[lane]));
                    }
                } else {
                    for lane in 0..LANES {
                        values[lane] = rescale_wide(sums[lane].wrapping_add(bias[lane]), factors[lane]);
                    }
                }
                store_shorts(values, numbers.zero_points.output, results);
            });
            self.each_vector(sums, vectors, first, write);
        });
    }

    /// Clamps and stores a tile of floats.
    #[inline(always)]
    pub(super) fn write_floats<S: Simd, const MR: usize, const V: usize, const NR: usize>(
        &mut self,
        simd: S,
        accumulators: Accumulators<S::Floats, MR, V>,
        rows: Rows,
    ) {
        let min = simd.floats([self.numbers.bounds.min; LANES]);
        let max = simd.floats([self.numbers.bounds.max; LANES]);
        let pitch = self.destination.pitch;
        let length = self.destination.length.min(4 * NR);
        if rows.count == MR && length == 4 * NR || const { !S::LAYOUT.has_masked_stores } {
            let lanes = inlined!(|row: usize, vector: usize| {
                simd.float_lanes(simd.clamp_floats(accumulators[row][vector], min, max))
            });
            return self.destination.write_words::<_, MR, V, NR>(rows, lanes);
        }
        unroll8!(MR, |row| {
            if row < rows.count {
                let results = &mut self.destination.bytes[(rows.first + row) * pitch..][..length];
                unroll4!(V, |vector| {
                    // A masked store of nothing takes hundreds of cycles on x86 if its address is not mapped.
                    if 4 * LANES * vector < length {
                        let values = simd.clamp_floats(accumulators[row][vector], min, max);
                        simd.store_floats(values, &mut results[4 * LANES * vector..]);
                    }
                });
            }
        });
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    #[should_panic(expected = "a pixel is absurdly long")]
    fn a_pitch_whose_multiple_wraps_is_refused() {
        Destination::new(&mut [0; 80], usize::MAX / 3 + 1, LANES, &mut [0; _]);
    }
}
