//! Packs the panels of a [Winograd](crate::fast::conv::winograd) convolution: a GEMM panel for each position, with the
//! weights `G g G'`.

use bytemuck::cast_slice_mut;

use super::{Filter, MAX_NR};
use crate::fast::conv::Conv;
use crate::fast::conv::winograd::POSITIONS;
use crate::fast::layout::Operands;

/// The taps of the window.
const TAPS: usize = 9;

/// Packs `channels` into a panel of `nr` lanes. Integers are transformed as floats too, which hold them exactly.
pub(super) fn pack(conv: &Conv, filter: Filter, channels: &[usize], nr: usize, panel: &mut [u8]) {
    let operands = conv.operands();
    let kr = conv.layout().step(operands).kr;
    let decoding = conv.numbers.weights();
    let floats = filter.bytes.as_chunks::<4>().0;
    let position_length = conv.sizes.padded_segment as usize * nr;
    let mut starts = [[None; MAX_NR]; TAPS];
    for (tap, starts) in starts.iter_mut().enumerate() {
        starts.iter_mut().zip(channels).for_each(|(start, &channel)| *start = (filter.locate)(channel, tap));
    }

    let mut taps = [[0.0; MAX_NR]; TAPS];
    let mut positions = [[0.0; MAX_NR]; POSITIONS];
    for k in 0..conv.sizes.tap_depth as usize {
        for (weights, starts) in taps.iter_mut().zip(&starts) {
            for (weight, start) in weights.iter_mut().zip(&starts[..channels.len()]) {
                let Some(at) = start.map(|start| start + k * filter.step) else { continue };
                *weight = match operands {
                    // Each of the two transforms doubles it.
                    Operands::F32 => f32::from_le_bytes(floats[at]) / 4.0,
                    _ => decoding.apply(filter.bytes[at]).into(),
                };
            }
        }
        transform(&taps, nr, &mut positions);
        for (position, weights) in positions.iter().enumerate() {
            let first = position * position_length + k / kr * kr * nr + k % kr;
            if operands == Operands::F32 {
                cast_slice_mut(panel)[first..][..nr].copy_from_slice(&weights[..nr]);
            } else {
                let slots = cast_slice_mut::<_, i16>(panel)[first..].iter_mut().step_by(kr);
                slots.zip(&weights[..nr]).for_each(|(slot, &weight)| *slot = weight as i16);
            }
        }
    }
}

/// `2G g 2G'` in each of `nr` lanes.
fn transform(taps: &[[f32; MAX_NR]; TAPS], nr: usize, positions: &mut [[f32; MAX_NR]; POSITIONS]) {
    let spread = inlined!(|[a, b, c]: [f32; 3]| [a + a, a + c + b, a + c - b, c + c]);
    for lane in 0..nr.min(MAX_NR) {
        let rows: [_; 3] = each!(|row| spread(each!(|column| taps[3 * row + column][lane])));
        unroll4!(4, |column| {
            let spread = spread(each!(|row| rows[row][column]));
            unroll4!(4, |row| positions[4 * row + column][lane] = spread[row]);
        });
    }
}
