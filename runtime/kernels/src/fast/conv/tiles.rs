//! One panel over one block of pixels, tile by tile: start the accumulators, call the micro-kernel, run the epilogue.
//!
//! Micro-kernels read through raw pointers. [`Pass::each_tile`] checks once that all they read is there, and takes
//! nothing on trust from a plan.

use bytemuck::cast;

use super::SAFE_PRODUCTS;
use super::epilogue::{Epilogue, Requantizer, Rows, spill};
use super::numbers::Kind;
use super::tile_shape::{TileJob, TileShape, with_tile_shape};
use crate::Cpu;
use crate::fast::layout::Operands;
use crate::fast::micro_kernel::{
    Accumulators, DEPTHWISE_MR, DepthwiseF32, DepthwiseI16, GemmF32, GemmI8, GemmI16, PREFETCH_BYTES, TileInputs,
};
use crate::fast::pipeline::Pipeline;
use crate::fast::simd::{LANES, Simd};

/// The pixels that all panels visit before any moves on, which BLIS calls MC. Their values and results are meant to
/// stay in the first-level cache. It is a multiple of every MR: 1, 2, 4, 5 and 8.
pub(super) const BLOCK_PIXELS: usize = 120;

/// The bytes from a window's origin to the values of each turn of a micro-kernel.
#[derive(Clone, Copy)]
pub(super) struct Offsets<'a> {
    all: &'a [u32],
    /// The largest of them.
    furthest: usize,
}

impl<'a> Offsets<'a> {
    pub(super) fn new(all: &'a [u32]) -> Self {
        Self { all, furthest: largest(all) }
    }

    pub(super) fn all(self) -> &'a [u32] {
        self.all
    }

    pub(super) fn furthest(self) -> usize {
        self.furthest
    }
}

#[inline(always)]
fn largest(values: &[u32]) -> usize {
    values.iter().fold(0, |largest, &value| value.max(largest)) as usize
}

/// Where the windows of up to [`BLOCK_PIXELS`] pixels start in a band.
pub(super) struct PixelBlock {
    /// Past the last pixel they are 0, so that a partial tile has something to read.
    origins: [u32; BLOCK_PIXELS],
    pixels: usize,
    /// The largest origin.
    furthest: usize,
}

impl PixelBlock {
    pub(super) const EMPTY: Self = Self { origins: [0; _], pixels: 0, furthest: 0 };

    #[inline(always)]
    pub(super) fn set(&mut self, origins: &[u32]) {
        let (used, unused) = self.origins.split_at_mut(origins.len());
        used.copy_from_slice(origins);
        unused.fill(0);
        self.pixels = origins.len();
        self.furthest = largest(&self.origins);
    }

    pub(super) fn origins(&self) -> &[u32] {
        &self.origins[..self.pixels]
    }
}

/// The work of one panel on one block of pixels.
pub(super) struct Pass<'a> {
    pub(super) band: &'a [u8],
    pub(super) block: &'a PixelBlock,
    pub(super) offsets: Offsets<'a>,
    /// What is added to all accumulators of each pixel, in a GEMM of bytes whose weights have a zero point.
    pub(super) corrections: Option<&'a [i32; BLOCK_PIXELS]>,
    pub(super) epilogue: Epilogue<'a>,
    pub(super) pipeline: Pipeline,
}

/// The bytes that a micro-kernel reads at each offset.
#[derive(Clone, Copy)]
struct Reads {
    /// Of each row's values.
    values: usize,
    weights: usize,
}

impl Reads {
    const fn of_gemm<S: Simd>(operands: Operands, nr: usize, unroll: usize) -> Self {
        let values = unroll * S::LAYOUT.step(operands).bytes();
        Self { values, weights: nr * values }
    }

    const fn of_depthwise<S: Simd>(operands: Operands) -> Self {
        let values = S::LAYOUT.depthwise_nr * S::LAYOUT.step(operands).operand_bytes;
        Self { values, weights: values }
    }
}

impl<'a> Pass<'a> {
    /// Runs a GEMM panel.
    #[inline(always)]
    pub(super) fn gemm(&mut self, cpu: Cpu, operands: Operands, shape: TileShape) {
        match operands {
            Operands::I8 => choose!(GemmI8, cpu, |simd| with_tile_shape(simd, shape, Bytes(self))),
            Operands::I16 => choose!(GemmI16, cpu, |simd| self.gemm_i16(simd, shape)),
            Operands::F32 => choose!(GemmI16, cpu, |simd| with_tile_shape(simd, shape, Floats(self))),
        }
    }

    /// Runs a GEMM panel whose headers are zeros, and stores its 32-bit sums or its floats as they are.
    pub(super) fn plain_sums(&mut self, cpu: Cpu, operands: Operands, shape: TileShape) {
        match operands {
            Operands::F32 => choose!(GemmI16, cpu, |simd| with_tile_shape(simd, shape, Floats(self))),
            _ => choose!(GemmI16, cpu, |simd| self.plain_i16(simd, shape)),
        }
    }

    #[inline(always)]
    fn plain_i16<S: GemmI16>(&mut self, simd: S, shape: TileShape) {
        if const { !S::LAYOUT.has_dot_products } {
            with_tile_shape(simd, shape, Sums(self));
        }
    }

    #[inline(always)]
    fn gemm_i16<S: GemmI16>(&mut self, simd: S, shape: TileShape) {
        // With dot products, bytes are never widened.
        if const { !S::LAYOUT.has_dot_products } && self.epilogue.numbers.kind() == Kind::Bytes {
            with_tile_shape(simd, shape, WidenedBytes(self))
        } else {
            with_tile_shape(simd, shape, Shorts(self))
        }
    }

    /// Runs a depthwise panel.
    #[inline(always)]
    pub(super) fn depthwise(&mut self, cpu: Cpu, operands: Operands) {
        match operands {
            Operands::F32 => choose!(Simd, cpu, |simd| self.depthwise_f32(simd)),
            _ => choose!(DepthwiseI16, cpu, |simd| self.depthwise_i16(simd)),
        }
    }

    #[inline(always)]
    fn depthwise_f32<S: DepthwiseF32>(&mut self, simd: S) {
        if const { S::LAYOUT.depthwise_nr == LANES } {
            self.depthwise_f32_tiles::<S, 1, LANES>(simd);
        } else {
            self.depthwise_f32_tiles::<S, 2, { 2 * LANES }>(simd);
        }
    }

    #[inline(always)]
    fn depthwise_i16<S: DepthwiseI16>(&mut self, simd: S) {
        if const { S::LAYOUT.depthwise_nr == LANES } {
            self.depthwise_i16_tiles::<S, 1, LANES>(simd);
        } else {
            self.depthwise_i16_tiles::<S, 2, { 2 * LANES }>(simd);
        }
    }

    #[inline(never)]
    fn depthwise_f32_tiles<S: DepthwiseF32, const V: usize, const NR: usize>(&mut self, simd: S) {
        assert!(NR == S::LAYOUT.depthwise_nr && NR == V * LANES);
        let headers = &self.epilogue.panel.headers[..V];
        enabled!(simd, {
            let tile = inlined!(|inputs, rows, epilogue: &mut Epilogue| {
                let mut accumulators = [each!(|vector| simd.floats(cast(headers[vector].start))); DEPTHWISE_MR];
                // SAFETY: `each_tile` has checked these reads.
                unsafe { simd.depthwise_f32(&mut accumulators, inputs) };
                epilogue.write_floats::<S, DEPTHWISE_MR, V, NR>(simd, accumulators, rows);
            });
            self.each_tile(const { Reads::of_depthwise::<S>(Operands::F32) }, tile);
        });
    }

    #[inline(never)]
    fn depthwise_i16_tiles<S: DepthwiseI16, const V: usize, const NR: usize>(&mut self, simd: S) {
        assert!(NR == S::LAYOUT.depthwise_nr && NR == V * LANES);
        let Epilogue { panel, numbers, .. } = self.epilogue;
        let headers = &panel.headers[..V];
        // A depthwise window has few enough taps for 32 bits. Only a 64-bit bias must wait for the epilogue.
        let is_wide = numbers.kind() == Kind::WideShorts;
        enabled!(simd, {
            let requantizer = Requantizer::<S, V>::new(simd, panel, numbers);
            let bias = each!(|vector| if is_wide { simd.splat(0) } else { simd.ints(headers[vector].start) });
            let tile = inlined!(|inputs, rows: Rows, epilogue: &mut Epilogue| {
                let mut accumulators = [bias; DEPTHWISE_MR];
                // SAFETY: `each_tile` has checked these reads.
                unsafe { simd.depthwise_i16(&mut accumulators, inputs) };
                unroll4!(DEPTHWISE_MR, |row| accumulators[row] = simd.order_depthwise(accumulators[row]));
                if is_wide {
                    let mut totals = [[[0; LANES]; V]; DEPTHWISE_MR];
                    add_wide(&mut totals, &spill(simd, accumulators));
                    epilogue.write_i64(simd.plain(), totals[..rows.count].as_flattened(), V, rows.first);
                } else {
                    requantizer.write::<DEPTHWISE_MR, NR>(accumulators, rows, epilogue);
                }
            });
            self.each_tile(const { Reads::of_depthwise::<S>(Operands::I16) }, tile);
        });
    }

    /// Calls `tile` for each `MR` pixels, with inputs at which `reads` are readable for every offset.
    #[inline(always)]
    fn each_tile<const MR: usize>(
        &mut self,
        reads: Reads,
        mut tile: impl FnMut(TileInputs<'a, MR>, Rows, &mut Epilogue<'_>),
    ) {
        let offsets = self.offsets.all;
        let weights = self.epilogue.panel.weights;
        let pixels = self.block.pixels;
        let end = self.block.furthest as u64 + self.offsets.furthest as u64 + reads.values as u64;
        assert!(end <= self.band.len() as u64, "a window lies outside its band");
        assert!(weights.len() / reads.weights >= offsets.len() && !offsets.is_empty(), "a panel is short of weights");

        let band = self.band.as_ptr();
        let pipeline = self.pipeline;
        // A copy of its own cannot change under the stores, so it stays in registers.
        let mut epilogue = self.epilogue.reborrow();
        for (origins, number) in self.block.origins.as_chunks::<MR>().0.iter().zip(0..pixels.div_ceil(MR)) {
            let mut windows = [band; MR];
            unroll8!(MR, |row| windows[row] = band.wrapping_add(origins[row] as usize));
            // The next panel follows this one, and each tile prefetches its own part of it.
            let prefetch = weights.as_ptr_range().end.wrapping_add(number * offsets.len() * PREFETCH_BYTES);
            let rows = Rows { first: number * MR, count: MR.min(pixels - number * MR) };
            tile(TileInputs { windows, offsets, weights: weights.as_ptr(), prefetch, pipeline }, rows, &mut epilogue);
        }
    }
}

/// A GEMM of bytes, requantized in registers.
struct Bytes<'p, 'a>(&'p mut Pass<'a>);

impl<S: GemmI8> TileJob<S> for Bytes<'_, '_> {
    const OPERANDS: Operands = Operands::I8;

    #[inline(never)]
    fn run<const MR: usize, const V: usize, const NR: usize, const UNROLL: usize>(self, simd: S) {
        let Self(pass) = self;
        let panel = pass.epilogue.panel;
        let corrections = pass.corrections;
        enabled!(simd, {
            let requantizer = Requantizer::<S, V>::new(simd, panel, pass.epilogue.numbers);
            let headers = &panel.headers[..V];
            let tile = inlined!(|inputs, rows: Rows, epilogue: &mut Epilogue| {
                let mut accumulators = [each!(|vector| simd.ints(headers[vector].start)); MR];
                if let Some(corrections) = corrections {
                    let corrections = &corrections[rows.first..][..MR];
                    unroll8!(MR, |row| {
                        let correction = simd.splat(corrections[row]);
                        let row = &mut accumulators[row];
                        unroll4!(V, |vector| row[vector] = simd.add(row[vector], correction));
                    });
                }
                // SAFETY: `each_tile` has checked these reads.
                unsafe { simd.gemm_i8::<MR, V, NR, UNROLL>(&mut accumulators, inputs) };
                requantizer.write::<MR, NR>(accumulators, rows, epilogue);
            });
            pass.each_tile(const { Reads::of_gemm::<S>(Operands::I8, NR, UNROLL) }, tile);
        });
    }
}

/// A GEMM of bytes that were widened to 16 bits, requantized in registers.
struct WidenedBytes<'p, 'a>(&'p mut Pass<'a>);

impl<S: GemmI16> TileJob<S> for WidenedBytes<'_, '_> {
    const OPERANDS: Operands = Operands::I16;

    #[inline(never)]
    fn run<const MR: usize, const V: usize, const NR: usize, const UNROLL: usize>(self, simd: S) {
        let Self(pass) = self;
        let panel = pass.epilogue.panel;
        enabled!(simd, {
            let requantizer = Requantizer::<S, V>::new(simd, panel, pass.epilogue.numbers);
            let headers = &panel.headers[..V];
            let tile = inlined!(|inputs, rows, epilogue: &mut Epilogue| {
                let mut accumulators = [each!(|vector| simd.ints(headers[vector].start)); MR];
                // SAFETY: `each_tile` has checked these reads.
                unsafe { simd.gemm_i16::<MR, V, NR, UNROLL>(&mut accumulators, inputs) };
                requantizer.write::<MR, NR>(accumulators, rows, epilogue);
            });
            pass.each_tile(const { Reads::of_gemm::<S>(Operands::I16, NR, UNROLL) }, tile);
        });
    }
}

/// A GEMM of 16-bit integers without an epilogue.
struct Sums<'p, 'a>(&'p mut Pass<'a>);

impl<S: GemmI16> TileJob<S> for Sums<'_, '_> {
    const OPERANDS: Operands = Operands::I16;

    #[inline(never)]
    fn run<const MR: usize, const V: usize, const NR: usize, const UNROLL: usize>(self, simd: S) {
        let Self(pass) = self;
        enabled!(simd, {
            let tile = inlined!(|inputs, rows, epilogue: &mut Epilogue| {
                let mut accumulators = [[simd.splat(0); V]; MR];
                // SAFETY: `each_tile` has checked these reads.
                unsafe { simd.gemm_i16::<MR, V, NR, UNROLL>(&mut accumulators, inputs) };
                let lanes = inlined!(|row: usize, vector: usize| simd.lanes(accumulators[row][vector]));
                epilogue.destination.write_words::<_, MR, V, NR>(rows, lanes);
            });
            pass.each_tile(const { Reads::of_gemm::<S>(Operands::I16, NR, UNROLL) }, tile);
        });
    }
}

/// A GEMM of int16 values or of dynamic range. Sums of 64 bits are made in stretches that 32 bits are sure to hold.
struct Shorts<'p, 'a>(&'p mut Pass<'a>);

impl<S: GemmI16> TileJob<S> for Shorts<'_, '_> {
    const OPERANDS: Operands = Operands::I16;

    #[inline(never)]
    fn run<const MR: usize, const V: usize, const NR: usize, const UNROLL: usize>(self, simd: S) {
        let Self(pass) = self;
        let headers = &pass.epilogue.panel.headers[..V];
        let is_wide = pass.epilogue.numbers.kind() == Kind::WideShorts;
        let safe_offsets = SAFE_PRODUCTS / (UNROLL * S::LAYOUT.gemm_i16.depth);
        let offsets_at_once = if is_wide { safe_offsets } else { pass.offsets.all.len().max(1) };
        enabled!(simd, {
            let tile = inlined!(|mut inputs: TileInputs<MR>, rows: Rows, epilogue: &mut Epilogue| {
                let weight_bytes = const { Reads::of_gemm::<S>(Operands::I16, NR, UNROLL).weights };
                let mut totals = [[[0; LANES]; V]; MR];
                for offsets in inputs.offsets.chunks(offsets_at_once) {
                    let start = each!(|vector| if is_wide { simd.splat(0) } else { simd.ints(headers[vector].start) });
                    let mut accumulators = [start; MR];
                    // SAFETY: `each_tile` has checked the reads of all offsets, and the weights keep pace with them.
                    unsafe { simd.gemm_i16::<MR, V, NR, UNROLL>(&mut accumulators, TileInputs { offsets, ..inputs }) };
                    inputs.weights = inputs.weights.wrapping_add(weight_bytes * offsets.len());
                    let sums = spill(simd, accumulators);
                    if !is_wide {
                        return epilogue.write_i32(simd.plain(), sums[..rows.count].as_flattened(), V, rows.first);
                    }
                    add_wide(&mut totals, &sums);
                }
                epilogue.write_i64(simd.plain(), totals[..rows.count].as_flattened(), V, rows.first);
            });
            pass.each_tile(const { Reads::of_gemm::<S>(Operands::I16, NR, UNROLL) }, tile);
        });
    }
}

/// A GEMM of floats.
struct Floats<'p, 'a>(&'p mut Pass<'a>);

impl<S: Simd<Plain: GemmF32>> TileJob<S> for Floats<'_, '_> {
    const OPERANDS: Operands = Operands::F32;

    #[inline(always)]
    fn run<const MR: usize, const V: usize, const NR: usize, const UNROLL: usize>(self, simd: S) {
        self.run_plain::<_, MR, V, NR, UNROLL>(simd.plain());
    }
}

impl Floats<'_, '_> {
    /// Instruction sets that differ only in their dot products share this code, wherever their tiles are alike.
    #[inline(never)]
    fn run_plain<S: GemmF32, const MR: usize, const V: usize, const NR: usize, const UNROLL: usize>(self, simd: S) {
        let Self(pass) = self;
        let headers = &pass.epilogue.panel.headers[..V];
        enabled!(simd, {
            let tile = inlined!(|inputs, rows, epilogue: &mut Epilogue| {
                let mut accumulators = [each!(|vector| simd.floats(cast(headers[vector].start))); MR];
                // SAFETY: `each_tile` has checked these reads.
                unsafe { simd.gemm_f32::<MR, V, NR, UNROLL>(&mut accumulators, inputs) };
                epilogue.write_floats::<S, MR, V, NR>(simd, accumulators, rows);
            });
            pass.each_tile(const { Reads::of_gemm::<S>(Operands::F32, NR, UNROLL) }, tile);
        });
    }
}

#[inline(always)]
fn add_wide<const MR: usize, const V: usize>(
    totals: &mut Accumulators<[i64; LANES], MR, V>,
    sums: &Accumulators<[i32; LANES], MR, V>,
) {
    let sums = sums.as_flattened().as_flattened();
    for (total, &sum) in totals.as_flattened_mut().as_flattened_mut().iter_mut().zip(sums) {
        *total += i64::from(sum);
    }
}
