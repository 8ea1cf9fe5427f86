//! DEPTHWISE_CONV_2D, four channels at a time over a list of taps.

use super::{Operands, Scale, Taps, finish, inner, words};
use crate::{ConvShape, Window};

/// The bytes of scratch that [`depthwise`] needs, if it takes this shape.
pub fn depthwise_scratch(shape: &ConvShape) -> Option<u64> {
    let fits = match shape.output_channels / shape.input_channels {
        1 => shape.output_channels >= 4,
        multiplier => multiplier.is_multiple_of(4),
    };
    fits.then_some(8 * shape.window.size() as u64 + 4 * u64::from(shape.output_channels))
}

/// DEPTHWISE_CONV_2D, with the results of the [reference](crate::reference::matrix::depthwise). `scratch` is aligned to
/// 4 bytes.
pub fn depthwise(shape: &ConvShape, operands: &Operands<Scale>, scratch: &mut [u8], output: &mut [i8]) {
    let Window { rows, columns, .. } = shape.window;
    let inputs = shape.input_channels as usize;
    let outputs = shape.output_channels as usize;
    let (sums, offsets) = scratch.split_at_mut(4 * outputs);
    let sums = words(sums);
    let offsets = words::<[u32; 2]>(offsets);
    // Neighbouring windows mostly have the same taps, and share one list.
    let mut listed = None;
    let mut taps = Taps::new(&[]);
    for (line, results) in output.chunks_exact_mut(columns.output as usize * outputs).enumerate() {
        let down = rows.taps(line % rows.output as usize);
        let (first_row, top) = down.clone().next().unwrap_or_default();
        let start = (line / rows.output as usize * rows.input as usize + top) * columns.input as usize;
        for (column, results) in results.chunks_exact_mut(outputs).enumerate() {
            let across = columns.taps(column);
            let (first_column, left) = across.clone().next().unwrap_or_default();
            let extent = Some((first_row, down.len(), first_column, across.len()));
            if listed != extent {
                let mut count = 0;
                for (tap_row, row) in down.clone() {
                    for (tap_column, column) in across.clone() {
                        let pixel = (row - top) * columns.input as usize + column - left;
                        let tap = tap_row * columns.size as usize + tap_column;
                        offsets[count] = [(pixel * inputs) as u32, (tap * outputs) as u32];
                        count += 1;
                    }
                }
                (listed, taps) = (extent, Taps::new(&offsets[..count]));
            }
            sum(&taps, &operands.input[(start + left) * inputs..], outputs / inputs, operands, sums);
            finish::one_pixel(operands, sums, results);
        }
    }
    finish::activate(operands.zero_points.output, output);
}

/// All channels of one pixel, whose first tap starts `input`.
#[inline(never)]
fn sum(taps: &Taps, input: &[i8], multiplier: usize, operands: &Operands<Scale>, sums: &mut [i32]) {
    let zero_point = operands.zero_points.input;
    let weights = operands.weights;
    if taps.offsets.is_empty() {
        sums.fill(0);
    } else if multiplier == 1 {
        inner::four_channels::<true>(taps, input, zero_point, weights, sums.as_chunks_mut().0);
        if !sums.len().is_multiple_of(4) {
            // The last four overlap those before.
            let first = sums.len() - 4;
            inner::four_channels::<true>(
                taps,
                &input[first..],
                zero_point,
                &weights[first..],
                sums[first..].as_chunks_mut().0,
            );
        }
    } else {
        for (source, sums) in sums.chunks_exact_mut(multiplier).enumerate() {
            let weights = &weights[source * multiplier..];
            inner::four_channels::<false>(taps, &input[source..], zero_point, weights, sums.as_chunks_mut().0);
        }
    }
}
