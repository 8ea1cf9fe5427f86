//! CONV_2D. Two windows at a time are widened to 16 bits, and then meet two filters at a time.

use super::finish::Finish;
use super::{Operands, Widened, inner};
use crate::{ConvShape, Multiplier, Window};

/// The bytes of scratch that [`conv`] needs, if it takes this shape.
pub fn conv_scratch(shape: &ConvShape) -> Option<u64> {
    let depth = shape.window.size() as u64 * u64::from(shape.input_channels);
    let gathered = if shape.window.is_pointwise() { 0 } else { depth };
    (shape.groups == 1 && depth >= 4 && shape.output_channels >= 2).then_some(4 * depth.next_multiple_of(4) + gathered)
}

/// The same as the [reference](crate::reference::matrix::conv). `scratch` is aligned to 4 bytes.
pub fn conv(shape: &ConvShape, operands: &Operands<Multiplier>, scratch: &mut [u8], output: &mut [i8]) {
    let (window, inputs, channels) = (&shape.window, shape.input_channels as usize, shape.output_channels as usize);
    let (depth, zero_point, finish) = (window.size() * inputs, operands.zero_points.input, Finish::new(operands));
    let (columns, gathered) = scratch.split_at_mut(4 * depth.next_multiple_of(4));
    let (columns, gathered) = (bytemuck::cast_slice_mut(columns), bytemuck::cast_slice_mut(gathered));
    let is_pointwise = window.is_pointwise();
    for (pair, results) in output.chunks_mut(2 * channels).enumerate() {
        for (side, pixel) in (2 * pair..2 * pair + results.len() / channels).enumerate() {
            let values = match is_pointwise {
                true => &operands.input[pixel * depth..][..depth],
                false => gather(window, inputs, operands, pixel, &mut gathered[..depth]),
            };
            widen(values, zero_point, columns, side & 1);
        }
        multiply(columns, operands.weights, depth, &finish, results.split_at_mut(channels));
    }
    finish.activate(output);
}

/// Copies the window of output `pixel`, with the zero point for padding.
#[inline(never)]
fn gather<'a>(
    Window { rows, columns, .. }: &Window,
    channels: usize,
    operands: &Operands<Multiplier>,
    pixel: usize,
    values: &'a mut [i8],
) -> &'a [i8] {
    let line = pixel / columns.output as usize;
    let (down, across) = (rows.taps(line % rows.output as usize), columns.taps(pixel % columns.output as usize));
    if down.len() * across.len() * channels != values.len() {
        values.fill(operands.zero_points.input as i8);
    }
    // Without dilation, the taps of a row lie together.
    let (runs, length) = if columns.dilation == 1 { (1, across.len() * channels) } else { (across.len(), channels) };
    for (tap_row, row) in down {
        let first = (line / rows.output as usize * rows.input as usize + row) * columns.input as usize;
        for (tap_column, column) in across.clone().take(runs) {
            values[(tap_row * columns.size as usize + tap_column) * channels..][..length]
                .copy_from_slice(&operands.input[(first + column) * channels..][..length]);
        }
    }
    values
}

/// Values that fill no group of four stand at the end of one, so that no load of weights passes the end of a filter.
#[inline(never)]
fn widen(values: &[i8], zero_point: i32, columns: &mut [[Widened; 2]], side: usize) {
    let (groups, rest) = values.as_chunks();
    for (column, &group) in columns.iter_mut().zip(groups) {
        column[side & 1] = inner::widen(group, zero_point);
    }
    if let Some(column) = columns.get_mut(groups.len()) {
        let group = rest.iter().fold([zero_point as i8; 4], |[_, b, c, d], &value| [b, c, d, value]);
        column[side & 1] = inner::widen(group, zero_point);
    }
}

/// All channels of two pixels. The second may be absent.
#[inline(never)]
fn multiply(
    columns: &[[Widened; 2]],
    weights: &[i8],
    depth: usize,
    finish: &Finish<Multiplier>,
    (first, second): (&mut [i8], &mut [i8]),
) {
    let (whole, rest) = columns.split_at(depth / 4);
    for pair in 0..first.len().div_ceil(2) {
        // An odd count ends in a pair that overlaps the one before.
        let channel = (2 * pair).min(first.len() - 2);
        let (filters, [x, y]) = (&weights[channel * depth..], finish.start(channel));
        let mut sums = inner::two_by_two([x, y, x, y], whole, filters, depth);
        if !rest.is_empty() {
            sums = inner::two_by_two(sums, rest, &filters[depth - 4..], depth);
        }
        let (x, y) = (finish.factor(channel), finish.factor(channel + 1));
        first[channel..][..2].copy_from_slice(&[finish.byte(x, sums[0]), finish.byte(y, sums[1])]);
        if let Some(results) = second.get_mut(channel..channel + 2) {
            results.copy_from_slice(&[finish.byte(x, sums[2]), finish.byte(y, sums[3])]);
        }
    }
}
