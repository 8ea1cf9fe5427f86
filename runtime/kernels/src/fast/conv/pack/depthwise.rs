//! Packs the panels of a depthwise convolution. A model stores each tap's weights together, so these go tap by tap.

use bytemuck::cast_slice_mut;

use super::Filter;
use crate::fast::conv::Conv;

/// Packs float32 weights: for each tap, one weight of every channel.
pub(super) fn floats(conv: &Conv, filter: Filter, channels: &[usize], panel: &mut [u8]) {
    let weights = filter.bytes.as_chunks::<4>().0;
    for (tap, slots) in panel.as_chunks_mut().0.chunks_exact_mut(conv.sizes.nr as usize).enumerate() {
        for (slot, &channel) in slots.iter_mut().zip(channels) {
            if let Some(position) = (filter.locate)(channel, tap) {
                *slot = weights[position];
            }
        }
    }
}

/// Packs weights less their zero point into 16 bits, two taps at a time. `lanes` has each channel's accumulator lane.
pub(super) fn widened(conv: &Conv, filter: Filter, channels: &[usize], lanes: &[u8], panel: &mut [u8]) {
    let nr = conv.sizes.nr as usize;
    let decoding = conv.numbers.weights();
    // The second tap's weights follow those of the first either one by one, or all together.
    let interleaves = conv.layout().interleaves_taps;
    let tap_step = if interleaves { 1 } else { nr };
    let lane_step = if interleaves { 2 } else { 1 };
    let panel: &mut [i16] = cast_slice_mut(panel);
    for tap in 0..conv.band.window.size() {
        let slots = &mut panel[tap / 2 * 2 * nr + tap % 2 * tap_step..];
        for (&channel, &lane) in channels.iter().zip(lanes) {
            if let Some(position) = (filter.locate)(channel, tap) {
                slots[usize::from(lane) * lane_step] = decoding.apply(filter.bytes[position]);
            }
        }
    }
}

/// Packs weights less their zero point for strips, four taps to a lane, and sets `sums` to each channel's sum of them.
///
/// Such a weight can need nine bits, so it is split into [`Conv::weight_parts`] signed bytes that add up to it.
pub(super) fn strips(
    conv: &Conv,
    filter: Filter,
    channels: &[usize],
    lanes: &[u8],
    panel: &mut [u8],
    sums: &mut [i32],
) {
    let rows = conv.band.window.rows.size as usize;
    let columns = conv.band.window.columns.size as usize;
    let group_length = 4 * conv.sizes.nr as usize;
    let row_length = conv.tap_groups() * group_length;
    let decoding = conv.numbers.weights();
    sums.fill(0);
    for row in 0..rows {
        for column in 0..columns {
            let slots = &mut panel[row * row_length + column / 4 * group_length + column % 4..];
            for ((&channel, &lane), sum) in channels.iter().zip(lanes).zip(&mut *sums) {
                let Some(position) = (filter.locate)(channel, row * columns + column) else { continue };
                let mut rest = decoding.apply(filter.bytes[position]);
                *sum += i32::from(rest);
                let mut slot = 4 * usize::from(lane);
                while i8::try_from(rest).is_err() {
                    let part = rest.clamp(-128, 127);
                    slots[slot] = part as u8;
                    rest -= part;
                    slot += rows * row_length;
                }
                slots[slot] = rest as u8;
            }
        }
    }
}
