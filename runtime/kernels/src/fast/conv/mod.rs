//! 8-bit CONV_2D and DEPTHWISE_CONV_2D.
//!
//! Both convert a band of the input once, then sweep it with tiles of a few pixels by a few vectors of channels. The
//! weights of those channels form a *panel*, ordered at load as the tile reads them.

mod pack;
mod sweep;
mod tiles;

use bytemuck::{Pod, Zeroable};

use super::band::Band;
use super::simd::Layout;
use super::{ByteType, Workers};
use crate::reference::arithmetic::ZeroPoints;
use crate::{Axis, ConvShape, Isa, Window};

/// Below this many steps of a tile for each thread, sharing the work costs more than it saves.
const STEPS_PER_THREAD: u64 = 4000;

/// A convolution, laid out for one instruction set and thread count.
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
#[repr(C)]
pub struct Conv {
    band: Band,
    /// The output channels, times `merged`.
    channels: u32,
    /// How many neighbouring pixels count as one, so that few depthwise channels still fill a tile.
    merged: u32,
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
        let (ConvShape { mut window, input_channels, output_channels, groups }, layout) = (*shape, Layout::of(isa));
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
        let mut merged = 1;
        while depthwise
            && columns.stride == 1
            && !(merged * output_channels).is_multiple_of(layout.depthwise_width as u32)
            && window.columns.output.is_multiple_of(2 * merged)
        {
            merged *= 2;
        }
        let macs_per_step = if depthwise { layout.depthwise_width } else { layout.matrix_unit * layout.together * 2 };
        let threads = (shape.macs() / macs_per_step as u64 / STEPS_PER_THREAD).min(threads.into()).max(1) as u32;
        Some(Self {
            band: Band::new(window, input_channels, repeats, threads)?,
            channels: merged * output_channels,
            merged,
            runs,
            run_length,
            padded_run_length: run_length.next_multiple_of(layout.depth as u32),
            threads,
            isa: isa as u32,
            bytes,
            zero_points,
        })
    }

    fn is_depthwise(&self) -> bool {
        self.run_length == 0
    }

    fn layout(&self) -> Layout {
        Layout::of(Isa::ALL[self.isa as usize])
    }

    /// The bytes of a value in the band, and of a weight.
    fn value_size(&self) -> usize {
        if !self.is_depthwise() && self.layout().multiplies_bytes { 1 } else { 2 }
    }

    /// The packed weights of one channel.
    fn depth(&self) -> usize {
        self.runs as usize * self.padded_run_length.max(1) as usize
    }

    /// The channels of a whole panel, and the channels that all panels together have room for.
    fn widths(&self) -> (usize, usize) {
        let Layout { matrix_width, matrix_unit, depthwise_width, .. } = self.layout();
        let (panel, unit) =
            if self.is_depthwise() { (depthwise_width, depthwise_width) } else { (matrix_width, matrix_unit) };
        (panel, (self.channels as usize).next_multiple_of(unit))
    }

    /// The bytes of scratch that [`Conv::run`] needs, aligned to 2.
    pub fn scratch_length(&self) -> u64 {
        (self.band.length() * self.value_size()) as u64 * u64::from(self.threads)
    }

    /// Runs on what [`Conv::pack`] wrote. The CPU must have the instruction set that it was laid out for.
    pub fn run(&self, workers: Workers, packed: &[u8], input: &[u8], output: &mut [u8], scratch: &mut [u8]) {
        assert_eq!(self.isa, workers.cpu.isa() as u32, "the weights are packed for another instruction set");
        let Window { rows, columns, .. } = self.band.window;
        let (line, band_rows) = ((columns.output / self.merged * self.channels) as usize, self.band.rows as usize);
        let packed = self.unpack(packed);
        let images = input.chunks_exact(self.band.image_length());
        for (image, results) in images.zip(output.chunks_exact_mut(rows.output as usize * line)) {
            workers.share(
                (results, band_rows * line),
                (scratch, self.band.length() * self.value_size()),
                |index, results, buffer| {
                    let rows = index * band_rows..index * band_rows + results.len() / line;
                    if self.is_depthwise() {
                        dispatch!(workers.cpu, |simd| self.sweep_depthwise(
                            simd,
                            &packed,
                            (image, rows),
                            buffer,
                            results
                        ));
                    } else {
                        dispatch!(workers.cpu, |simd| self.sweep_matrix(simd, &packed, (image, rows), buffer, results));
                    }
                },
            );
        }
    }
}
