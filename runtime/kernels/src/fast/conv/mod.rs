//! Convolutions, and through them every product of two matrices.
//!
//! A convolution is a GEMM whose rows are output pixels, whose columns are output channels, and whose depth is all the
//! values of a window. Its loops are, from the outside in:
//!
//! 1. *Bands* of a few output rows, which threads share. A band's input is converted and padded once (`band`).
//! 2. *Blocks* of pixels, and within each, *panels* of NR channels (`sweep`). A panel's weights are ordered at load as
//!    the micro-kernel reads them (`pack`).
//! 3. *Tiles* of MR pixels (`tiles`), each one call of a micro-kernel and then an `epilogue`.
//!
//! A depthwise convolution has the same loops around another micro-kernel, or else goes in `strips`. With a
//! 3 x 3 window it needs no band, and goes by `sliding`. Other 3 x 3 convolutions may save products by `winograd`.

mod band;
mod epilogue;
mod header;
mod merge;
mod numbers;
mod pack;
mod peak;
mod sizes;
mod sliding;
mod strips;
mod sweep;
mod tile_shape;
mod tiles;
mod winograd;

use band::{Band, BandBudget};
use bytemuck::{Pod, Zeroable};
use epilogue::Mappings;
use numbers::Kind;
pub use numbers::{Numbers, Scaling};
pub use pack::{Constants, Filter, Packed, WeightLayout};
pub use peak::{Precision, spin};
use sizes::Sizes;
use tiles::BLOCK_PIXELS;

use super::layout::{Layout, Operands};
use super::{IS_TUNED, Workers};
use crate::{Affine, Axis, ConvShape, Isa, Window};

/// The vector instructions that make another thread worthwhile. They are meant to take a few microseconds, which is
/// more than handing over a job does.
const WORK_PER_THREAD: u64 = 12_000;
/// An estimate of the epilogue's cost for one result, in multiply-adds of bytes.
const EPILOGUE_WORK: u64 = 40;

/// The bytes of a band for tiles. It is read once for each panel, and is meant to be about the size of a first-level
/// data cache, which has 32 to 64 KiB.
const BAND_BYTES: u64 = 48 << 10;
/// The pixels of a band for tiles, over which the cost of starting one is spread.
const BAND_PIXELS: u32 = 2 * BLOCK_PIXELS as u32;
/// The bytes and the rows of a band for strips. A strip's setup is spread over the band's rows, so these bands are
/// taller, and are meant to fit the second-level cache.
const STRIP_BAND_BYTES: u64 = 96 << 10;
const STRIP_BAND_ROWS: u32 = 32;
/// The widest stride that strips take. Each step of it is a plane of the band.
const MAX_PLANES: u32 = 8;

/// Depthwise panels cover further pixels only up to this many channels, as each has weights of its own to keep in cache.
const MAX_COVERED_CHANNELS: u32 = 512;

/// From this depth multiplier on, an input channel's outputs fill the narrowest tile, and a grouped GEMM takes over.
const GEMM_DEPTH_MULTIPLIER: u32 = 8;
/// The most products of int16 values and int8 weights that a 32-bit sum is sure to hold. Each is at most 2^22, so 511
/// fit, and this is the multiple of 8 below, which every turn of a micro-kernel divides.
const SAFE_PRODUCTS: usize = 504;

// Beyond these limits a convolution is absurd, and is left to the reference kernel.
const MAX_TAPS: usize = 1 << 20;
const MAX_SCRATCH: u32 = 1 << 27;
/// The bytes of bands that may be filled for each multiply-add or byte of input.
const MAX_FILL_RATIO: u64 = 256;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Method {
    Gemm,
    /// Depthwise, in tiles of pixels.
    Depthwise,
    /// Depthwise on bytes, in [`strips`].
    Strips,
    /// Depthwise with a 3 x 3 window, by [`sliding`].
    Sliding,
    /// A GEMM for each position of a transformed window; see [`winograd`].
    Winograd,
}

impl Method {
    /// The channels of a full panel.
    fn nr(self, numbers: &Numbers, layout: &Layout) -> usize {
        match self {
            Self::Gemm | Self::Winograd => layout.nr,
            Self::Depthwise => layout.depthwise_nr,
            Self::Strips => layout.register_bytes,
            Self::Sliding if numbers.kind() == Kind::Floats => layout.sliding_float_bytes / size_of::<f32>(),
            Self::Sliding => layout.sliding_bytes,
        }
    }
}

/// How much memory a layout may take.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Room {
    /// No more than in the first release, by which users have sized their arenas.
    Released,
    Ample,
}

/// A convolution, laid out for one instruction set and thread count.
///
/// It is plain data, so that a plan can store it. One that no constructor made may panic or give nonsense, but
/// touches no memory outside the slices that it is given.
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
#[repr(C)]
pub struct Conv {
    band: Band,
    numbers: Numbers,
    method: u32,
    /// The output channels.
    channels: u32,
    /// The groups of a GEMM. A depthwise convolution has 1.
    groups: u32,
    /// The channels that the panels of one group cover. Depthwise panels go on into the next pixels, where that fills
    /// them.
    covered: u32,
    /// The taps of a *segment*: a part of an im2col row that lies together in the band. It is a row of the window, or
    /// one tap.
    segment_taps: u32,
    /// The neighbouring pixels that count as one; see [`merge`].
    merged_pixels: u32,
    threads: u32,
    isa: u32,
    sizes: Sizes,
}

fn gcd(a: u32, b: u32) -> u32 {
    if b == 0 { a } else { gcd(b, a % b) }
}

/// The channels that the panels of one group cover; see [`Conv::covered`].
fn covered_channels(shape: &ConvShape, method: Method, numbers: &Numbers, layout: &Layout, room: Room) -> u32 {
    let channels = shape.output_channels;
    let columns = shape.window.columns;
    // The fewest pixels whose channels fill a whole number of panels.
    let period = |nr: usize| nr as u32 / gcd(channels, nr as u32);
    match method {
        Method::Gemm | Method::Winograd => channels / shape.groups,
        Method::Sliding if columns.stride > 1 => channels,
        Method::Strips | Method::Sliding => channels * period(method.nr(numbers, layout)).min(columns.output),
        // Tiles take several pixels as one only if those lie side by side, and divide the row.
        Method::Depthwise if columns.stride == 1 => {
            let nr = layout.depthwise_nr as u32;
            let most = if room == Room::Ample { (MAX_COVERED_CHANNELS / channels).min(nr) } else { 0 };
            let divisors = (1..=most).filter(|&pixels| columns.output.is_multiple_of(pixels));
            let panels_in_row = |&pixels: &u32| (channels * pixels).div_ceil(nr) * (columns.output / pixels);
            let pixels = [gcd(period(layout.depthwise_nr), columns.output)].into_iter().chain(divisors);
            channels * pixels.min_by_key(panels_in_row).unwrap_or(1)
        }
        Method::Depthwise => channels,
    }
}

impl Conv {
    /// Lays out a convolution of non-empty tensors, unless its window or its dilation is absurdly large.
    pub fn new(shape: &ConvShape, numbers: Numbers, isa: Isa, threads: u32) -> Option<Self> {
        Self::lay_out(shape, numbers, isa, threads, Room::Released)
    }

    /// Does what [`Conv::new`] does, but with the feature `tuned` it takes more memory where that is quicker. Its
    /// sizes may grow in later releases.
    pub fn quickest(shape: &ConvShape, numbers: Numbers, isa: Isa, threads: u32) -> Option<Self> {
        Self::lay_out(shape, numbers, isa, threads, if IS_TUNED { Room::Ample } else { Room::Released })
    }

    fn lay_out(shape: &ConvShape, mut numbers: Numbers, isa: Isa, threads: u32, room: Room) -> Option<Self> {
        let layout = &Layout::ALL[isa as usize];
        let macs = shape.macs();
        let merged_pixels = merge::pixels_to_merge(shape, &numbers, layout, room);
        let mut shape = merge::merged(*shape, merged_pixels);
        if shape.window.size() > MAX_TAPS {
            return None;
        }
        if shape.window.is_pointwise() {
            // Nothing tells rows from columns here, so bands can start at any pixel.
            let rows = Axis::pointwise(shape.window.output_pixels() as u32);
            shape.window = Window { batches: 1, rows, columns: Axis::pointwise(1) };
        }
        let ConvShape { window, input_channels, output_channels: channels, groups } = shape;
        let columns = window.columns;

        let is_depthwise = groups > 1
            && groups == input_channels
            && channels / groups < GEMM_DEPTH_MULTIPLIER
            && window.size() <= SAFE_PRODUCTS
            && !numbers.is_real();
        let is_winograd = room == Room::Ample && winograd::suits(&shape, &numbers, layout);
        numbers.needs_dot_products |= u8::from(is_depthwise || is_winograd);
        let operands = numbers.operands(layout);
        if numbers.kind() == Kind::DynamicBytes && (is_depthwise || operands != Operands::I8) {
            return None;
        }
        let can_slide = room == Room::Ample && sliding::suits(&shape, &numbers, layout);
        let method = match operands {
            _ if is_winograd => Method::Winograd,
            _ if !is_depthwise => Method::Gemm,
            _ if can_slide => Method::Sliding,
            Operands::I8 if columns.stride <= MAX_PLANES => Method::Strips,
            Operands::I8 => return None,
            _ => Method::Depthwise,
        };

        let operand_bytes = layout.step(operands).operand_bytes as u32;
        let results = window.output_pixels() as u64 * u64::from(channels);
        let byte_products = macs.saturating_mul(operand_bytes.into()) + EPILOGUE_WORK * results;
        let instructions = byte_products / layout.register_bytes as u64;
        let threads = (instructions / WORK_PER_THREAD).clamp(1, threads.max(1).into()) as u32;

        let depth_multiplier = if is_depthwise { channels / groups } else { 1 };
        let element_bytes = numbers.input_bytes() as u32;
        let band = Band {
            window,
            element_bytes,
            input_pixel_bytes: input_channels * element_bytes,
            depth_multiplier,
            pixel_bytes: (input_channels * depth_multiplier).checked_mul(operand_bytes)?,
            planes: if method == Method::Strips { columns.stride } else { 1 },
            ..Band::zeroed()
        };
        let budget = match method {
            Method::Strips => BandBudget { length: STRIP_BAND_BYTES, rows: STRIP_BAND_ROWS, threads },
            _ => BandBudget { length: BAND_BYTES, rows: BAND_PIXELS.div_ceil(columns.output), threads },
        };
        let taps_lie_together = method == Method::Gemm && groups == 1 && columns.dilation == 1;
        let mut conv = Self {
            band: match method {
                Method::Sliding => Band { rows: sliding::band_rows(&window, threads), ..band },
                Method::Winograd => winograd::size_band(band, threads)?,
                _ => band.sized(budget)?,
            },
            numbers,
            method: method as u32,
            channels,
            groups: if is_depthwise { 1 } else { groups },
            covered: covered_channels(&shape, method, &numbers, layout, room),
            segment_taps: if taps_lie_together { columns.size } else { 1 },
            merged_pixels,
            threads,
            isa: isa as u32,
            sizes: Sizes::zeroed(),
        };
        conv.sizes = Sizes::of(&conv)?;

        // With an absurd dilation, filling bands that are nearly all padding would be the whole cost.
        let filled = u64::from(conv.sizes.scratch) * u64::from(window.rows.output.div_ceil(conv.band.rows));
        let useful = (macs / u64::from(window.batches)).saturating_add(conv.band.image_length() as u64);
        let is_worthwhile = filled / MAX_FILL_RATIO <= useful.max(MAX_FILL_RATIO);
        (conv.sizes.scratch <= MAX_SCRATCH && is_worthwhile).then_some(conv)
    }

    /// Whether it treats each channel apart.
    pub fn is_depthwise(&self) -> bool {
        !matches!(self.method(), Method::Gemm | Method::Winograd)
    }

    /// The elements of the output that every band starts at a multiple of: its channels, or some multiple of them.
    pub fn band_unit(&self) -> u32 {
        self.channels
    }

    fn method(&self) -> Method {
        match self.method {
            0 => Method::Gemm,
            1 => Method::Depthwise,
            2 => Method::Strips,
            3 if IS_TUNED => Method::Sliding,
            4 if IS_TUNED => Method::Winograd,
            _ => panic!("the convolution's parameters are damaged"),
        }
    }

    /// Whether its weights are packed four taps to a lane, for dot products.
    fn has_tap_groups(&self) -> bool {
        self.is_depthwise() && self.operands() == Operands::I8
    }

    fn layout(&self) -> &'static Layout {
        &Layout::ALL[self.isa as usize]
    }

    fn operands(&self) -> Operands {
        self.numbers.operands(self.layout())
    }

    /// The multiply-adds that go into one result, padding included.
    fn depth(&self) -> usize {
        self.sizes.offsets as usize * self.sizes.offset_depth as usize
    }

    /// The multiply-adds for one image, padding included.
    pub fn image_work(&self) -> usize {
        let Window { rows, columns, .. } = self.band.window;
        let results = rows.output as usize * columns.output as usize * self.channels as usize;
        results.saturating_mul(self.depth())
    }

    /// The bytes of scratch that [`Conv::run`] needs.
    pub fn scratch_length(&self) -> u64 {
        u64::from(self.sizes.scratch) * u64::from(self.threads)
    }

    /// Panics on values that no constructor gives, and with which a loop could go round without doing any work.
    ///
    /// Memory safety does not rest on this: each unchecked access has an assertion of its own beside it.
    fn assert_plausible(&self) {
        let Sizes { panels, nr, padded_channels, .. } = self.sizes;
        let is_plausible = panels > 0
            && nr > 0
            && self.depth() > 0
            && (1..=padded_channels).contains(&self.covered)
            && (1..=MAX_PLANES).contains(&self.band.planes);
        assert!(is_plausible, "the convolution's parameters are damaged");
    }

    /// Runs on what [`Conv::pack`] wrote. The CPU must have the instruction set that it was laid out for.
    ///
    /// `input` comes with its scale, which only dynamic range uses. The run gives up once the threads'
    /// [`Stop`](crate::Stop) is due.
    pub fn run(&self, workers: Workers, packed: &[u8], input: (&[u8], f32), output: &mut [u8], scratch: &mut [u8]) {
        let (weights, geometry) = packed.split_at(self.weights_length() as usize);
        self.run_packed(workers, Packed { weights, geometry }, input, output, scratch);
    }

    /// Does what [`Conv::run`] does, on weights and geometry that are stored apart.
    pub fn run_packed(
        &self,
        workers: Workers,
        packed: Packed<'_>,
        (input, scale): (&[u8], f32),
        output: &mut [u8],
        scratch: &mut [u8],
    ) {
        self.run_mapped(workers, packed, (input, &[Affine { scale, zero_point: 0 }]), output, scratch, &|_, _| {});
    }

    /// The bytes of an element of its input.
    pub fn input_bytes(&self) -> usize {
        self.numbers.input_bytes()
    }

    /// Does what [`Conv::run_packed`] does, on an input that comes with how it was quantized. That is one mapping, or if
    /// the convolution is pointwise, it may be one for each pixel. Only dynamic range uses them.
    ///
    /// `finish` gets the results of each band as soon as they are made, on that thread, with their offset in `output`.
    pub fn run_mapped(
        &self,
        workers: Workers,
        packed: Packed<'_>,
        (input, mappings): (&[u8], &[Affine]),
        output: &mut [u8],
        scratch: &mut [u8],
        finish: &(dyn Fn(usize, &mut [u8]) + Sync),
    ) {
        let window = self.band.window;
        let is_for_each_pixel = window.is_pointwise() && mappings.len() == window.output_pixels();
        assert!(mappings.len() == 1 || is_for_each_pixel, "the mappings do not fit the input");
        let mappings = Mappings(mappings);
        assert_eq!(self.isa, workers.cpu.isa() as u32, "the weights are packed for another instruction set");
        self.assert_plausible();
        let cpu = workers.cpu;
        let packed = self.unpack(packed);
        let mut numbers = self.numbers;
        if numbers.kind() == Kind::DynamicBytes {
            // The band is padded with this.
            numbers.zero_points.input = mappings.first().zero_point;
        }
        let conversion = numbers.conversion(self.layout());
        let Window { rows, columns, .. } = window;
        let row_length = (columns.output * self.channels) as usize * self.numbers.output_bytes();
        let band_rows = self.band.rows as usize;
        let image_work = self.image_work();
        let mut stop = workers.threads.stop();
        // No count of work passes from one band to the next, so each starts with a poll.
        let band_stop = stop.for_job(image_work);

        let method = self.method();
        let filled = if method == Method::Winograd { winograd::in_whole_squares(self.band) } else { self.band };
        let compute_band = |image: &[u8], first_row: usize, results: &mut [u8], buffer: &mut [u8]| {
            if IS_TUNED && method == Method::Sliding {
                return self.slide(cpu, &packed, (image, first_row), results, buffer);
            }
            let mappings = mappings.from(first_row);
            if self.sizes.reads_in_place == 1 {
                let band = &image[first_row * self.band.line_length()..];
                return self.sweep(cpu, &packed, band, mappings, results, band_stop);
            }
            let count = results.len() / row_length;
            let rows =
                first_row..first_row + if method == Method::Winograd { count.next_multiple_of(2) } else { count };
            let (band, rest) = buffer.split_at_mut(self.band.length());
            dispatch!(cpu, |simd| filled.fill(simd, conversion, image, rows, band));
            match method {
                Method::Strips => self.sweep_strips(cpu, &packed, band, rest, results),
                Method::Winograd if IS_TUNED => {
                    self.sweep_squares(cpu, &packed, (band, mappings), rest, results, band_stop)
                }
                _ => self.sweep(cpu, &packed, band, mappings, results, band_stop),
            }
        };

        let images = input.chunks_exact(self.band.image_length());
        let results_length = rows.output as usize * row_length;
        for (number, (image, results)) in images.zip(output.chunks_exact_mut(results_length)).enumerate() {
            let run_band = |index: usize, results: &mut [u8], buffer: &mut [u8]| {
                if !band_stop.is_due() {
                    compute_band(image, index * band_rows, results, buffer);
                    finish(number * results_length + index * band_rows * row_length, results);
                }
            };
            workers.share((results, band_rows * row_length), (scratch, self.sizes.scratch as usize), &run_band);
            if stop.is_due_after(image_work) {
                return;
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use std::vec;

    use bytemuck::{cast_slice, cast_slice_mut};

    use super::*;
    use crate::fast::ByteType;
    use crate::reference::arithmetic::ZeroPoints;
    use crate::{Cpu, OneThread, OutputRange};

    /// In 32 bits, 120 pixels at this pitch seem to take 80 bytes, and a tile of four seems to take 18.
    #[test]
    #[should_panic(expected = "the convolution's parameters are damaged")]
    fn a_pitch_that_wraps_in_32_bits_is_refused() {
        let window = Window { batches: 1, rows: Axis::pointwise(120), columns: Axis::pointwise(1) };
        let shape = ConvShape { window, input_channels: 4, output_channels: 16, groups: 1 };
        let zero_points = ZeroPoints { input: 0, weights: 0, output: OutputRange::full::<u8>(0) };
        let numbers = Numbers::bytes(ByteType::of::<u8>(), zero_points, Scaling::Fixed);
        let mut conv = Conv::new(&shape, numbers, Isa::Portable, 1).unwrap();
        let filter = Filter { bytes: &[1; 4], locate: &|_, _| Some(0), step: 1 };
        let mut packed = vec![0u32; conv.packed_length() as usize / 4];
        conv.pack(&Constants { filter, bias: &[], factor: &|_| 0.01 }, cast_slice_mut(&mut packed));
        let mut scratch = vec![0; conv.scratch_length() as usize];

        conv.covered = 0x5555_5556;
        conv.band.window.rows.output = 5;
        let workers = Workers { cpu: Cpu::PORTABLE, threads: &OneThread };
        conv.run(workers, cast_slice(&packed), (&[0; 480], 0.0), &mut [0; 80], &mut scratch);
    }
}
