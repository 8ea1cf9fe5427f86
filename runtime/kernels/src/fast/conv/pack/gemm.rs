//! Packs the panels of a GEMM.
//!
//! A model stores each channel's weights together, and a micro-kernel reads a few weights of every channel together. So
//! packing is a transposition. Eight channels at a time are copied into the rows of a *stage*, where padding and
//! missing taps are filled in. From there they are transposed in registers, converted and stored side by side.

use bytemuck::bytes_of;

use super::Filter;
use crate::fast::bytes::copy_short;
use crate::fast::conv::Conv;
use crate::fast::layout::Operands;
use crate::fast::requantize::Decoding;
use crate::fast::shuffle::{HAS_ZIP, transpose};

/// The channels of a stage. Every panel's width is a multiple of this.
const ROWS: usize = 8;
/// The bytes of each channel in a stage, which then takes about 4 kB of the first-level cache.
const CAPACITY: usize = 512;
/// Up to this many bytes are copied as one block, which saves a call of `memcpy`. What follows overwrites the excess.
const SHORT_COPY: usize = 32;

type Row = [u8; CAPACITY + SHORT_COPY];

/// The packer of one convolution's GEMM panels.
pub(super) struct GemmPacker<'a> {
    conv: &'a Conv,
    filter: Filter<'a>,
    operands: Operands,
    decoding: Decoding,
    /// The bytes of a weight in the filter.
    weight_bytes: usize,
    /// The bytes of one channel in the filter that stay together in a panel.
    unit_bytes: usize,
    /// The filter's byte for a weight of zero.
    zero_point: u8,
    /// The filter's byte that is packed as zero. It differs from the zero point where operands are bytes.
    padding: u8,
    stage: [Row; ROWS],
    /// The bytes in each row of the stage.
    staged: usize,
}

/// Where the weights of up to [`ROWS`] channels go.
struct Columns<'a> {
    /// The rows of the panel that are still to be written. A row has one unit of every channel.
    rest: &'a mut [u8],
    /// The bytes of a row, and where in it these channels start.
    pitch: usize,
    start: usize,
    /// Each channel's sum of packed weights, if those are bytes.
    sums: &'a mut [i32],
}

impl<'a> GemmPacker<'a> {
    #[inline(always)]
    pub(super) fn new(conv: &'a Conv, filter: Filter<'a>) -> Self {
        let operands = conv.operands();
        let decoding = conv.numbers.weights();
        let weight_bytes = if operands == Operands::F32 { 4 } else { 1 };
        let zero_point = if operands == Operands::F32 { 0 } else { decoding.offset ^ decoding.flip };
        Self {
            conv,
            filter,
            operands,
            decoding,
            weight_bytes,
            unit_bytes: conv.layout().step(operands).kr * weight_bytes,
            zero_point,
            padding: if operands == Operands::I8 { decoding.flip ^ 0x80 } else { zero_point },
            stage: [[0; _]; ROWS],
            staged: 0,
        }
    }

    /// Packs `channels` into a panel of `nr` lanes. If operands are bytes, `sums` gets each channel's sum of weights
    /// less their zero point.
    pub(super) fn pack(&mut self, channels: &[usize], nr: usize, panel: &mut [u8], sums: &mut [i32]) {
        if self.copy_rows(channels, nr, panel).is_some() {
            return;
        }
        let lane_bytes = self.unit_bytes * if self.operands == Operands::I16 { 2 } else { 1 };
        // A packed byte is its weight less 128, counted from the type's lowest value.
        let depth = self.conv.band.window.size() * self.conv.sizes.tap_depth as usize;
        sums.fill((128 - i32::from(self.decoding.offset)).wrapping_mul(depth as i32));
        for (block, (channels, sums)) in channels.chunks(ROWS).zip(sums.chunks_mut(ROWS)).enumerate() {
            let start = block * ROWS * lane_bytes;
            self.pack_block(channels, &mut Columns { rest: panel, pitch: nr * lane_bytes, start, sums });
        }
    }

    /// Packs a matrix of floats whose channels lie side by side, as they do in a panel. Anything else gives `None`.
    fn copy_rows(&self, channels: &[usize], nr: usize, panel: &mut [u8]) -> Option<()> {
        let Filter { bytes, locate, step } = self.filter;
        (self.operands == Operands::F32 && self.conv.band.window.size() == 1 && step > 1).then_some(())?;
        let first = locate(*channels.first()?, 0)?;
        channels.iter().zip(first..).all(|(&channel, position)| locate(channel, 0) == Some(position)).then_some(())?;
        for (k, row) in panel.chunks_exact_mut(4 * nr).take(self.conv.sizes.tap_depth as usize).enumerate() {
            copy_short(&bytes[4 * (first + k * step)..], &mut row[..4 * channels.len()]);
        }
        Some(())
    }

    fn pack_block(&mut self, channels: &[usize], columns: &mut Columns) {
        let sizes = self.conv.sizes;
        let tap_bytes = sizes.tap_depth as usize * self.weight_bytes;
        let padding_bytes = (sizes.padded_segment - sizes.segment) as usize * self.weight_bytes;
        for row in &mut self.stage[channels.len()..] {
            row.fill(self.padding);
        }
        let mut taps_left = self.conv.segment_taps;
        for tap in 0..self.conv.band.window.size() {
            let mut done = 0;
            while done < tap_bytes {
                let length = (tap_bytes - done).min(CAPACITY - self.staged);
                self.stage_tap(channels, tap, done, length);
                done += length;
                if self.staged == CAPACITY {
                    self.flush(columns);
                }
            }
            taps_left -= 1;
            if taps_left == 0 {
                taps_left = self.conv.segment_taps;
                // Padding ends at a multiple of at most 16 bytes, which `CAPACITY` is too, so it fits.
                self.stage_padding(padding_bytes);
            }
        }
        self.flush(columns);
    }

    /// Stages `length` bytes of each channel's weights for `tap`, from byte `start` of them on.
    fn stage_tap(&mut self, channels: &[usize], tap: usize, start: usize, length: usize) {
        let Filter { bytes, locate, step } = self.filter;
        for (row, &channel) in self.stage.iter_mut().zip(channels) {
            let to = &mut row[self.staged..];
            let Some(position) = locate(channel, tap) else {
                to[..length].fill(self.zero_point);
                continue;
            };
            let from = &bytes[position * self.weight_bytes + start * step..];
            match from.first_chunk::<SHORT_COPY>() {
                _ if step != 1 && self.weight_bytes == 1 => gather::<1>(from, step, &mut to[..length]),
                _ if step != 1 => gather::<4>(from, step, &mut to[..length]),
                Some(block) if length <= SHORT_COPY => to[..SHORT_COPY].copy_from_slice(block),
                _ => to[..length].copy_from_slice(&from[..length]),
            }
        }
        self.staged += length;
    }

    /// Stages up to 16 bytes that are packed as zeros.
    #[inline(never)]
    fn stage_padding(&mut self, length: usize) {
        if length > 0 {
            for row in &mut self.stage {
                row[self.staged..][..16].fill(self.padding);
            }
            self.staged += length;
        }
    }

    /// Moves the stage into the panel.
    fn flush(&mut self, columns: &mut Columns) {
        // Only the last flush ends within a block of 16 bytes, and then the panel's end cuts off the excess.
        self.stage_padding(self.staged.next_multiple_of(16) - self.staged);
        let blocks = core::mem::take(&mut self.staged) / 16;
        let Decoding { flip, offset } = self.decoding;
        if self.operands == Operands::I8 {
            for (sum, row) in columns.sums.iter_mut().zip(&self.stage) {
                *sum = sum.wrapping_add(packed_sum(&row[..16 * blocks], flip));
            }
        }
        let to_packed = if self.operands == Operands::F32 { 0 } else { flip ^ 0x80 };
        let narrow = Decoding { flip: to_packed, offset };
        match (self.operands, self.unit_bytes) {
            (Operands::I16, 1) => columns.append::<1, true>(&self.stage, blocks, self.decoding),
            (Operands::I16, _) => columns.append::<2, true>(&self.stage, blocks, self.decoding),
            (_, 2) => columns.append::<2, false>(&self.stage, blocks, narrow),
            (_, 4) => columns.append::<4, false>(&self.stage, blocks, narrow),
            _ => columns.append::<8, false>(&self.stage, blocks, narrow),
        }
    }
}

/// Copies every `step`th element of `SIZE` bytes.
#[inline(always)]
fn gather<const SIZE: usize>(from: &[u8], step: usize, to: &mut [u8]) {
    let from = from.as_chunks::<SIZE>().0;
    for (index, to) in to.as_chunks_mut().0.iter_mut().enumerate() {
        *to = from[index * step];
    }
}

/// The sum of the signed bytes that a row of the stage is packed as.
#[inline(always)]
fn packed_sum(bytes: &[u8], flip: u8) -> i32 {
    // The sum of 256 unsigned bytes fits 16 bits, which take half as many instructions as 32.
    let sum_of = |piece: &[u8]| piece.iter().map(|&byte| u16::from(byte ^ flip)).sum::<u16>();
    bytes.chunks(256).map(|piece| i32::from(sum_of(piece))).sum::<i32>() - 128 * bytes.len() as i32
}

impl Columns<'_> {
    /// Appends `blocks` of 16 bytes from each row, in units of `UNIT` bytes. With `WIDEN` each byte is decoded to 16
    /// bits, and otherwise it is only flipped.
    #[inline(never)]
    fn append<const UNIT: usize, const WIDEN: bool>(&mut self, stage: &[Row; ROWS], blocks: usize, decoding: Decoding) {
        let Self { pitch, start, .. } = *self;
        let mut rest = core::mem::take(&mut self.rest);
        let length = ROWS * UNIT * if WIDEN { 2 } else { 1 };
        // This spares each store its own check.
        assert!(pitch >= length && start <= pitch - length);
        if !HAS_ZIP {
            for unit in 0..blocks.min(CAPACITY / 16) * 16 / UNIT {
                let Some(row) = rest.split_off_mut(..pitch) else { break };
                let row = &mut row[start..start + length];
                unroll8!(ROWS, |channel| {
                    let to = &mut row[channel * length / ROWS..];
                    convert_unit::<UNIT, WIDEN>(stage[channel].as_chunks().0[unit], decoding, to);
                });
            }
            self.rest = rest;
            return;
        }
        for block in 0..blocks.min(CAPACITY / 16) {
            let rows: [[u8; 16]; ROWS] = each!(|row| stage[row].as_chunks().0[block]);
            let mut store = inlined!(|bytes: &[u8]| {
                if let Some(row) = rest.split_off_mut(..pitch) {
                    row[start..start + length].copy_from_slice(bytes);
                }
            });
            let flipped = inlined!(|row: [u8; 16]| each!(16, |at| row[at] ^ decoding.flip));
            let widened = inlined!(|row: [u8; 16]| each!(16, |at| decoding.apply(row[at])));
            let transposed = transpose::<UNIT, ROWS>(rows);
            if WIDEN {
                for vector in transposed {
                    bytes_of(&widened(vector)).chunks_exact(length).for_each(&mut store);
                }
            } else {
                bytes_of(&each!(ROWS, |vector| flipped(transposed[vector]))).chunks_exact(length).for_each(&mut store);
            }
        }
        self.rest = rest;
    }
}

/// Converts one unit into the start of `to`, on CPUs that have no shuffles.
#[inline(always)]
fn convert_unit<const UNIT: usize, const WIDEN: bool>(unit: [u8; UNIT], decoding: Decoding, to: &mut [u8]) {
    if WIDEN {
        for (to, byte) in to.as_chunks_mut().0.iter_mut().zip(unit) {
            *to = decoding.apply(byte).to_le_bytes();
        }
    } else {
        let mut word = [0; 8];
        word[..UNIT].copy_from_slice(&unit);
        let flipped = u64::from_le_bytes(word) ^ u64::from_le_bytes([decoding.flip; 8]);
        to[..UNIT].copy_from_slice(&flipped.to_le_bytes()[..UNIT]);
    }
}
