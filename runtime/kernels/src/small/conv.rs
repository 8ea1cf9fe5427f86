//! CONV_2D. Two windows at a time are widened to 16 bits, and then meet two filters at a time.

use bytemuck::cast_slice_mut;

use super::{Operands, Scale, Widened, finish, inner, words};
use crate::{ConvShape, Window};

/// The bytes of scratch that [`conv`] needs, if it takes this shape.
pub fn conv_scratch(shape: &ConvShape) -> Option<u64> {
    let depth = shape.window.size() as u64 * u64::from(shape.input_channels);
    let channels = u64::from(shape.output_channels);
    // A window is gathered where the sums and a spare pixel go later.
    let shared = (9 * channels).max(if shape.window.is_pointwise() { 0 } else { depth });
    (shape.groups == 1 && depth >= 4 && channels >= 2).then_some(4 * depth.next_multiple_of(4) + shared)
}

/// CONV_2D, with the results of the [reference](crate::reference::matrix::conv). `scratch` is aligned to 4 bytes.
pub fn conv(shape: &ConvShape, operands: &Operands<Scale>, scratch: &mut [u8], output: &mut [i8]) {
    let window = &shape.window;
    let inputs = shape.input_channels as usize;
    let channels = shape.output_channels as usize;
    let depth = window.size() * inputs;
    let is_pointwise = window.is_pointwise();
    let (columns, shared) = scratch.split_at_mut(4 * depth.next_multiple_of(4));
    let columns = words(columns);
    for (pair, results) in output.chunks_mut(2 * channels).enumerate() {
        let (first, second) = results.split_at_mut(channels);
        for pixel in 2 * pair..2 * pair + 2 - usize::from(second.is_empty()) {
            let values = match is_pointwise {
                true => &operands.input[pixel * depth..][..depth],
                false => gather(window, inputs, operands, pixel, cast_slice_mut(&mut shared[..depth])),
            };
            widen(values, operands.zero_points.input, columns, pixel & 1);
        }
        let (sums, spare) = shared.split_at_mut(8 * channels);
        let sums = words(sums);
        inner::two_by_two(columns, operands.weights, depth, sums.as_chunks_mut().0);
        if channels % 2 == 1 {
            // The last pair overlaps the one before.
            inner::two_by_two(
                columns,
                &operands.weights[(channels - 2) * depth..],
                depth,
                sums[channels - 2..].as_chunks_mut().0,
            );
        }
        finish::two_pixels(operands, sums, first, if second.is_empty() { cast_slice_mut(spare) } else { second });
    }
    finish::activate(operands.zero_points.output, output);
}

/// Copies the window of output `pixel`, with the zero point for padding.
#[inline(never)]
fn gather<'a>(
    Window { rows, columns, .. }: &Window,
    channels: usize,
    operands: &Operands<Scale>,
    pixel: usize,
    values: &'a mut [i8],
) -> &'a [i8] {
    let line = pixel / columns.output as usize;
    let down = rows.taps(line % rows.output as usize);
    let across = columns.taps(pixel % columns.output as usize);
    if down.len() * across.len() * channels != values.len() {
        values.fill(operands.zero_points.input as i8);
    }
    // Without dilation, the taps of a row lie together.
    let (runs, length) = if columns.dilation == 1 { (1, across.len() * channels) } else { (across.len(), channels) };
    for (tap_row, row) in down {
        let first = (line / rows.output as usize * rows.input as usize + row) * columns.input as usize;
        for (tap_column, column) in across.clone().take(runs) {
            let to = &mut values[(tap_row * columns.size as usize + tap_column) * channels..][..length];
            inner::copy(&operands.input[(first + column) * channels..][..length], to);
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
