//! 8-bit CONV_2D and DEPTHWISE_CONV_2D.
//!
//! Both widen a band of the input once, then sweep it with tiles of a few pixels by 16 channels. The weights of those
//! channels form a *panel*, widened and ordered at load as the tile reads them.

mod pack;
mod tiles;

use bytemuck::{Pod, Zeroable};

use super::band::Band;
use super::simd::{BLOCK, LANES};
use super::{ByteType, Workers};
use crate::reference::arithmetic::ZeroPoints;
use crate::{Axis, ConvShape, Isa, Window};

/// Below this many multiply-adds for each thread, waking it costs more than it saves.
const MACS_PER_THREAD: u64 = 100_000;

/// A convolution, laid out for one instruction set and thread count.
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
#[repr(C)]
pub struct Conv {
    band: Band,
    channels: u32,
    /// A *run* is a stretch of a window's values that lie together in the band: a row of taps, or one tap. A depthwise
    /// convolution has a run for each tap, and as they are taken in pairs, perhaps one more with zero weights.
    runs: u32,
    /// The values in a run of a CONV_2D; 0 marks a depthwise convolution.
    run_length: u32,
    /// The same, with the zero weights that make it a whole number of steps.
    padded_run_length: u32,
    threads: u32,
    isa: u32,
    bytes: ByteType,
    zero_points: ZeroPoints,
}

impl Conv {
    /// Lays out a convolution of non-empty tensors, unless it has groups without being depthwise.
    pub fn new(
        shape: &ConvShape,
        depthwise: bool,
        bytes: ByteType,
        zero_points: ZeroPoints,
        isa: Isa,
        threads: u32,
    ) -> Option<Self> {
        let ConvShape { mut window, input_channels, output_channels, groups } = *shape;
        if !depthwise && groups > 1 {
            return None;
        }
        let Window { rows, columns, .. } = window;
        if [rows, columns].iter().all(|axis| (axis.size, axis.stride) == (1, 1)) {
            // Nothing tells rows from columns here, so bands can start at any pixel.
            window = Window {
                batches: 1,
                rows: Axis::pointwise(window.output_pixels() as u32),
                columns: Axis::pointwise(1),
            };
        }
        let (runs, run_length, repeats) = match (depthwise, columns.dilation) {
            (true, _) => ((rows.size * columns.size).next_multiple_of(2), 0, output_channels / input_channels),
            (false, 1) => (rows.size, columns.size * input_channels, 1),
            (false, _) => (rows.size * columns.size, input_channels, 1),
        };
        let cost = shape.macs().saturating_mul(if depthwise { 3 } else { 1 });
        let threads = (cost / MACS_PER_THREAD).min(threads.into()).max(1) as u32;
        Some(Self {
            band: Band::new(window, input_channels, repeats, threads)?,
            channels: output_channels,
            runs,
            run_length,
            padded_run_length: run_length.next_multiple_of(isa.matrix_depth() as u32),
            threads,
            isa: isa as u32,
            bytes,
            zero_points,
        })
    }

    fn is_depthwise(&self) -> bool {
        self.run_length == 0
    }

    /// The packed weights of one channel.
    fn depth(&self) -> usize {
        self.runs as usize * self.padded_run_length.max(1) as usize
    }

    /// The channels that the panel from `first_channel` has room for. A last matrix panel can be half as wide.
    fn panel_width(&self, first_channel: usize) -> usize {
        if !self.is_depthwise() && self.channels as usize - first_channel <= LANES { LANES } else { BLOCK }
    }

    /// The number of 16-bit values that [`Conv::run`] needs as scratch.
    pub fn scratch_length(&self) -> u64 {
        self.band.length() as u64 * u64::from(self.threads)
    }

    /// Runs on what [`Conv::pack`] wrote. The CPU must have the instruction set that it was laid out for.
    pub fn run(&self, workers: Workers, packed: &[u8], input: &[u8], output: &mut [u8], scratch: &mut [i16]) {
        assert_eq!(self.isa, workers.cpu.isa() as u32, "the weights are packed for another instruction set");
        let Window { rows, columns, .. } = self.band.window;
        let (line, band_rows) = (columns.output as usize * self.channels as usize, self.band.rows as usize);
        let packed = self.unpack(packed);
        let decoding = self.bytes.around(self.zero_points.input);
        let images = input.chunks_exact(self.band.image_length());
        for (image, results) in images.zip(output.chunks_exact_mut(rows.output as usize * line)) {
            workers.share((results, band_rows * line), (scratch, self.band.length()), |index, results, buffer| {
                dispatch!(workers.cpu, |simd| {
                    self.band.fill(simd, decoding, image, index * band_rows, results.len() / line, buffer);
                    self.sweep(simd, &packed, buffer, results);
                });
            });
        }
    }
}
