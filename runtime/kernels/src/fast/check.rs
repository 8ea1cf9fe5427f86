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
    let zero_points = ZeroPoints { input: zero, weights: zero, output: OutputRange::full::<T>(zero) };
    let Some(multiplier) = Multiplier::new(FACTOR) else { return false };
    let Some(conv) = numbers(zero_points).and_then(|numbers| Conv::new(&shape, numbers, cpu.isa(), 1)) else {
        return false;
    };
    let taps = window.size();
    let tap_depth = CHANNELS / groups;
    let values = Vec::from_iter((0..window.output_pixels() * CHANNELS).map(noise::<T>));
    let weights = Vec::from_iter((0..CHANNELS * taps * tap_depth).map(|at| noise::<W>(3 * at)));

    let multipliers = [multiplier];
    let arithmetic = Integer::<T, W, i32, _>::new(zero_points, &[], input(&multipliers));
    let mut expected = vec![T::zeroed(); values.len()];
    matrix::conv(&shape, &arithmetic, input(&values), input(&weights), &mut expected);

    let locate = |channel, tap| Some((channel * taps + tap) * tap_depth);
    let filter = Filter { bytes: cast_slice(&weights), locate: &locate, step: 1 };
    let mut packed = vec![0u32; conv.packed_length() as usize / 4];
    conv.pack(&Constants { filter, bias: &[], factor: &|_| FACTOR }, cast_slice_mut(&mut packed));
    let workers = Workers { cpu, threads: &OneThread };
    let mut scratch = vec![0; conv.scratch_length() as usize];
    let mut found = vec![T::zeroed(); values.len()];
    conv.run(workers, cast_slice(&packed), (cast_slice(&values), 0.0), cast_slice_mut(&mut found), &mut scratch);
    found == expected
}

/// A value anywhere in the range of `T`, by Fibonacci hashing: the factor is 2^32 over the golden ratio.
fn noise<T: Quantized>(index: usize) -> T {
    let hash = (index as u32).wrapping_mul(0x9e37_79b9) >> 16;
    T::saturate(T::LOWEST + hash as i32 % (T::HIGHEST - T::LOWEST + 1))
}

#[cfg(test)]
#[test]
fn every_instruction_set_here_passes() {
    assert!(Cpu::available().all(matches_reference));
}
