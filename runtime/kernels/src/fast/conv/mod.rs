//! Convolutions, and through them every product of two matrices.
//!
//! Each converts a band of the input once, then sweeps it with tiles of a few pixels by a few vectors of channels. The
//! weights of those channels form a *panel*, ordered at load as the tile reads them.

mod band;
mod finish;
mod numbers;
mod pack;
mod peak;
mod sizes;
mod strips;
mod sweep;
mod tiles;
mod twins;

use band::{Band, Wishes};
use bytemuck::{Pod, Zeroable};
pub use numbers::{Numbers, Scaling};
pub use pack::{Constants, Filter, Packed, WeightLayout};
pub use peak::{Precision, spin};
use sizes::Sizes;

use super::Workers;
use super::layout::{Layout, Operands};
use crate::{Axis, ConvShape, Isa, Window};

/// Below this many vector instructions for each thread, sharing the work costs more than it saves.
const WORK_PER_THREAD: u64 = 12_000;
/// The widest stride that strips take. Each step of it is a plane of the band.
const MAX_PLANES: u32 = 8;
const MAX_SCRATCH: u32 = 1 << 27;
/// The most products of int16 values and int8 weights that a 32-bit sum is sure to hold.
const SAFE_PRODUCTS: usize = 504;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Method {
    Matrix,
    /// Depthwise, in tiles of pixels.
    Depthwise,
    /// Depthwise on bytes, in strips; see [`strips`].
    Strips,
}

/// A convolution, laid out for one instruction set and thread count.
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
#[repr(C)]
pub struct Conv {
    band: Band,
    numbers: Numbers,
    method: u32,
    /// The output channels, and the groups of a matrix.
    channels: u32,
    groups: u32,
    /// The channels that the panels of one group cover. Depthwise panels go on into the next pixels, where that fills them.
    covered: u32,
    /// A *run* is a stretch of a window's values that lie together in the band: a row of taps, or one tap.
    taps_in_run: u32,
    /// The neighbouring pixels that count as one, with more channels; see [`twins`].
    twins: u32,
    threads: u32,
    isa: u32,
    sizes: Sizes,
}

fn gcd(a: u32, b: u32) -> u32 {
    if b == 0 { a } else { gcd(b, a % b) }
}

impl Conv {
    /// Lays out a convolution of non-empty tensors, unless its window or its dilation is absurdly large.
    pub fn new(shape: &ConvShape, mut numbers: Numbers, isa: Isa, threads: u32) -> Option<Self> {
        let layout = &Layout::ALL[isa as usize];
        let (ConvShape { mut window, input_channels, output_channels: channels, groups }, twins) =
            twins::join(shape, &numbers, layout);
        if window.size() > 1 << 20 {
            return None;
        }
        if window.is_pointwise() {
            // Nothing tells rows from columns here, so bands can start at any pixel.
            window = Window {
                batches: 1,
                rows: Axis::pointwise(window.output_pixels() as u32),
                columns: Axis::pointwise(1),
            };
        }
        let is_depthwise = groups > 1
            && groups == input_channels
            && channels / groups < 8
            && window.size() <= SAFE_PRODUCTS
            && !numbers.is_real();
        numbers.needs_dots |= u8::from(is_depthwise);
        let (operands, columns) = (numbers.operands(layout), window.columns);
        let (method, covered) = match (is_depthwise, operands) {
            (false, _) => (Method::Matrix, channels / groups),
            (true, Operands::Bytes) if columns.stride <= MAX_PLANES => {
                let period = layout.register as u32 / gcd(channels, layout.register as u32);
                (Method::Strips, channels * period.min(columns.output))
            }
            (true, Operands::Bytes) => return None,
            (true, _) => {
                let merged = layout.depthwise_width as u32 / gcd(channels, layout.depthwise_width as u32);
                (Method::Depthwise, channels * if columns.stride == 1 { gcd(merged, columns.output) } else { 1 })
            }
        };
        let (repeats, size) = (if is_depthwise { channels / groups } else { 1 }, layout.step(operands).size as u32);
        let element = numbers.sizes()[0] as u32;
        let band = Band {
            window,
            element,
            input_pixel: input_channels * element,
            repeats,
            pixel: (input_channels * repeats).checked_mul(size)?,
            planes: if method == Method::Strips { columns.stride } else { 1 },
            ..Band::zeroed()
        };
        let outputs = window.output_pixels() as u64 * u64::from(channels);
        let work = (shape.macs().saturating_mul(size.into()) + 40 * outputs) / layout.register as u64;
        let threads = (work / WORK_PER_THREAD).clamp(1, threads.max(1).into()) as u32;
        let wishes = match method {
            Method::Strips => Wishes { length: 96 << 10, rows: 32, parts: threads },
            _ => Wishes { length: 48 << 10, rows: 240u32.div_ceil(columns.output), parts: threads },
        };
        let conv = Self {
            band: band.sized(wishes)?,
            numbers,
            method: method as u32,
            channels,
            groups: if is_depthwise { 1 } else { groups },
            covered,
            taps_in_run: if method == Method::Matrix && groups == 1 && columns.dilation == 1 {
                columns.size
            } else {
                1
            },
            twins,
            threads,
            isa: isa as u32,
            sizes: Sizes::zeroed(),
        };
        // With an absurd dilation, filling bands that are nearly all padding would be the whole cost.
        let sizes = Sizes::of(&conv)?;
        let filled = u64::from(sizes.scratch) * u64::from(window.rows.output.div_ceil(conv.band.rows));
        let useful = (shape.macs() / u64::from(window.batches)).saturating_add(conv.band.image_length() as u64);
        (sizes.scratch <= MAX_SCRATCH && filled / 256 <= useful.max(256)).then_some(Self { sizes, ..conv })
    }

    /// Whether it treats each channel apart.
    pub fn is_depthwise(&self) -> bool {
        self.method() != Method::Matrix
    }

    fn method(&self) -> Method {
        [Method::Matrix, Method::Depthwise, Method::Strips][self.method as usize]
    }

    fn layout(&self) -> &'static Layout {
        &Layout::ALL[self.isa as usize]
    }

    fn operands(&self) -> Operands {
        self.numbers.operands(self.layout())
    }

    /// The multiply-adds that go into one result, padding included.
    fn depth(&self) -> usize {
        self.sizes.offsets as usize * self.sizes.burst_depth as usize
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

    /// Panics on values that [`Conv::new`] never gives, and with which a loop could go round without doing any work.
    ///
    /// Memory safety does not rest on this: each unchecked access has an assertion of its own beside it.
    fn assert_plausible(&self) {
        let Sizes { panels, width, room, .. } = self.sizes;
        let is_plausible = panels > 0
            && width > 0
            && self.depth() > 0
            && (1..=room).contains(&self.covered)
            && (1..=MAX_PLANES).contains(&self.band.planes);
        assert!(is_plausible, "the convolution's parameters are damaged");
    }

    /// Runs on what [`Conv::pack`] wrote. The CPU must have the instruction set that it was laid out for. `scale` is the
    /// input's in dynamic range, and is not used otherwise. It gives up once the threads' [`Stop`](crate::Stop) is due.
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
        assert_eq!(self.isa, workers.cpu.isa() as u32, "the weights are packed for another instruction set");
        self.assert_plausible();
        let (Window { rows, columns, .. }, cpu) = (self.band.window, workers.cpu);
        let (line, band_rows) =
            ((columns.output * self.channels) as usize * self.numbers.sizes()[1], self.band.rows as usize);
        let (packed, conversion) = (self.unpack(packed), self.numbers.conversion(self.layout()));
        let images = input.chunks_exact(self.band.image_length());
        let image_work = self.image_work();
        let mut stop = workers.threads.stop();
        // No count of work passes from one band to the next, so each starts with a poll.
        let band_stop = stop.for_job(image_work);
        for (image, results) in images.zip(output.chunks_exact_mut(rows.output as usize * line)) {
            workers.share(
                (results, band_rows * line),
                (scratch, self.sizes.scratch as usize),
                &|index, results, buffer| {
                    if band_stop.is_due() {
                        return;
                    }
                    let rows = index * band_rows..index * band_rows + results.len() / line;
                    if self.sizes.reads_in_place == 1 {
                        return self.sweep(
                            cpu,
                            &packed,
                            (&image[rows.start * self.band.line_length()..], scale),
                            results,
                            band_stop,
                        );
                    }
                    let (band, rest) = buffer.split_at_mut(self.band.length());
                    dispatch!(cpu, |simd| self.band.fill(simd, conversion, image, rows, band));
                    match self.method() {
                        Method::Strips => self.sweep_strips(cpu, &packed, band, rest, results),
                        _ => self.sweep(cpu, &packed, (band, scale), results, band_stop),
                    }
                },
            );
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
