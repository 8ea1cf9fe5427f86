//! A quick comparison with the reference kernels, for an instruction set that no test machine had.

use std::vec;
use std::vec::Vec;

use bytemuck::{cast_slice, cast_slice_mut};

use super::conv::{Constants, Conv, Filter, Numbers, Scaling};
use super::{ByteType, Workers};
use crate::reference::arithmetic::{Integer, ZeroPoints};
use crate::reference::matrix;
use crate::{Axis, ConvShape, Cpu, Multiplier, OneThread, OutputRange, Quantized, Window, input};

const CHANNELS: usize = 24;
const FACTOR: f64 = 0.0007;

/// Whether a convolution and a depthwise one give the reference's bytes on `cpu`, in each kind of integers.
pub fn matches_reference(cpu: Cpu) -> bool {
    let of_bytes = |zero_points| Some(Numbers::bytes(ByteType::of::<u8>(), zero_points, Scaling::Fixed));
    let of_shorts = |zero_points| Numbers::shorts(zero_points, Scaling::Fixed, false, FACTOR);
    [1, CHANNELS]
        .into_iter()
        .all(|groups| matches::<u8, u8>(cpu, groups, 120, of_bytes) && matches::<i16, i8>(cpu, groups, 0, of_shorts))
}

fn matches<T: Quantized, W: Quantized>(
    cpu: Cpu,
    groups: usize,
    zero: i32,
    numbers: impl Fn(ZeroPoints) -> Option<Numbers>,
) -> bool {
    let axis = Axis { size: 3, padding: 1, ..Axis::pointwise(3) };
    let window = Window { batches: 1, rows: axis, columns: axis };
    let shape =
        ConvShape { window, input_channels: CHANNELS as u32, output_channels: CHANNELS as u32, groups: groups as u32 };
    let (depth, zero_points) =
        (CHANNELS / groups, ZeroPoints { input: zero, weights: zero, output: OutputRange::full::<T>(zero) });
    let noise = |at: usize, [lowest, highest]: [i32; 2]| {
        lowest + ((at as u32).wrapping_mul(0x9e37_79b9) >> 16) as i32 % (highest - lowest + 1)
    };
    let values = Vec::from_iter((0..9 * CHANNELS).map(|at| T::saturate(noise(at, [T::LOWEST, T::HIGHEST]))));
    let filter =
        Vec::from_iter((0..9 * CHANNELS * depth).map(|at| W::saturate(noise(3 * at, [W::LOWEST, W::HIGHEST]))));
    let (Some(multiplier), Some(conv)) =
        (Multiplier::new(FACTOR), numbers(zero_points).and_then(|numbers| Conv::new(&shape, numbers, cpu.isa(), 1)))
    else {
        return false;
    };
    let (multipliers, [mut expected, mut found]) = ([multiplier], [(); 2].map(|()| vec![T::zeroed(); values.len()]));
    matrix::conv(
        &shape,
        &Integer::<T, W, i32, _>::new(zero_points, &[], input(&multipliers)),
        input(&values),
        input(&filter),
        &mut expected,
    );

    let (mut packed, mut scratch) =
        (vec![0u32; conv.packed_length() as usize / 4], vec![0; conv.scratch_length() as usize]);
    let filter =
        Filter { bytes: cast_slice(&filter), locate: &|channel, tap| Some((channel * 9 + tap) * depth), step: 1 };
    conv.pack(&Constants { filter, bias: &[], factor: &|_| FACTOR }, cast_slice_mut(&mut packed));
    conv.run(
        Workers { cpu, threads: &OneThread },
        cast_slice(&packed),
        (cast_slice(&values), 0.0),
        cast_slice_mut(&mut found),
        &mut scratch,
    );
    found == expected
}

#[cfg(test)]
#[test]
fn every_instruction_set_here_passes() {
    assert!(Cpu::available().all(matches_reference));
}
