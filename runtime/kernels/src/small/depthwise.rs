//! DEPTHWISE_CONV_2D, four channels at a time over a list of taps.

use super::finish::Finish;
use super::{Operands, Taps, inner};
use crate::{ConvShape, Multiplier, Window};

/// The bytes of scratch that [`depthwise`] needs, if it takes this shape.
pub fn depthwise_scratch(shape: &ConvShape) -> Option<u64> {
    let fits = match shape.output_channels / shape.input_channels {
        1 => shape.output_channels >= 4,
        multiplier => multiplier.is_multiple_of(4),
    };
    fits.then_some(8 * shape.window.size() as u64)
}

/// The same as the [reference](crate::reference::matrix::depthwise). `scratch` is aligned to 4 bytes.
pub fn depthwise(shape: &ConvShape, operands: &Operands<Multiplier>, scratch: &mut [u8], output: &mut [i8]) {
    let Window { rows, columns, .. } = shape.window;
    let (inputs, outputs) = (shape.input_channels as usize, shape.output_channels as usize);
    let (finish, offsets) = (Finish::new(operands), bytemuck::cast_slice_mut::<_, [u32; 2]>(scratch));
    // Neighbouring windows mostly have the same taps, and share one list.
    let (mut listed, mut taps) = (None, Taps::new(&[]));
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
                        let (pixel, tap) = (
                            (row - top) * columns.input as usize + column - left,
                            tap_row * columns.size as usize + tap_column,
                        );
                        offsets[count] = [(pixel * inputs) as u32, (tap * outputs) as u32];
                        count += 1;
                    }
                }
                (listed, taps) = (extent, Taps::new(&offsets[..count]));
            }
            pixel(&taps, &operands.input[(start + left) * inputs..], outputs / inputs, operands, &finish, results);
        }
    }
    finish.activate(output);
}

/// All channels of one pixel, whose first tap starts `input`.
#[inline(never)]
fn pixel(
    taps: &Taps,
    input: &[i8],
    multiplier: usize,
    operands: &Operands<Multiplier>,
    finish: &Finish<Multiplier>,
    results: &mut [i8],
) {
    let zero_point = operands.zero_points.input;
    for group in 0..results.len().div_ceil(4) {
        // The last four may overlap those before.
        let first = (4 * group).min(results.len() - 4);
        let (sums, weights) = (finish.start(first), &operands.weights[first..]);
        let [a, b, c, d] = match multiplier {
            1 => inner::four_channels::<4>(sums, taps, &input[first..], zero_point, weights),
            _ => inner::four_channels::<1>(sums, taps, &input[first / multiplier..], zero_point, weights),
        };
        let results = &mut results[first..][..4];
        results[0] = finish.byte(finish.factor(first), a);
        results[1] = finish.byte(finish.factor(first + 1), b);
        results[2] = finish.byte(finish.factor(first + 2), c);
        results[3] = finish.byte(finish.factor(first + 3), d);
    }
}
