//! Parameters are plain bytes in a plan, so safe code can forge them. The kernels that use `unsafe` may then panic or
//! give nonsense, but must stay within their buffers. A stray access meets a guard page, and ends the run.
//!
//! Overflow checks stop most forgeries early, so these tests see more with `--release`, and most on a 32-bit target.

use std::cell::Cell;
use std::panic::{self, AssertUnwindSafe};
use std::sync::Once;

use bytemuck::{cast_slice, cast_slice_mut};
use edgerun_kernels::fast::conv::{Constants, Conv, Filter, Numbers, Packed, Scaling};
use edgerun_kernels::fast::{ByteType, Workers};
use edgerun_kernels::reference::arithmetic::{Bounds, Float, ZeroPoints};
use edgerun_kernels::reference::matrix::MatMulShape;
use edgerun_kernels::{
    Axis, ConvShape, Cpu, MAX_RANK, OneThread, OutputRange, Walk, Window, fast, input, reference, small,
};

use crate::draw::{Draw, input_pixels};

thread_local! {
    static EXPECTS_PANIC: Cell<bool> = const { Cell::new(false) };
}

/// Keeps expected panics from printing. A backtrace makes more allocations than the guarded allocator can map.
fn silence_expected_panics() {
    static HOOK: Once = Once::new();
    HOOK.call_once(|| {
        let print = panic::take_hook();
        panic::set_hook(Box::new(move |info| {
            if !EXPECTS_PANIC.get() {
                print(info);
            }
        }));
    });
}

/// How the forged runs ended.
#[derive(Debug, Default)]
struct Outcomes {
    returned: u32,
    panicked: u32,
}

impl Outcomes {
    fn run(&mut self, kernel: impl FnOnce()) {
        silence_expected_panics();
        EXPECTS_PANIC.set(true);
        let outcome = panic::catch_unwind(AssertUnwindSafe(kernel));
        EXPECTS_PANIC.set(false);
        match outcome {
            Ok(()) => self.returned += 1,
            Err(_) => self.panicked += 1,
        }
    }

    /// Forgeries that were all refused, or all harmless, would show nothing.
    fn assert_both_are_common(&self) {
        assert!(self.returned.min(self.panicked) > (self.returned + self.panicked) / 10, "{self:?}");
    }
}

/// Changes one of `words`: slightly, or to a value of which a small multiple wraps around in 32 bits.
fn forge(draw: &mut Draw, words: &mut [u32]) {
    let other = draw.one_of(words);
    let word = &mut words[draw.0.usize(..words.len())];
    *word = match draw.0.u8(..8) {
        0 => word.wrapping_add(draw.0.u32(1..=64)),
        1 => word.wrapping_sub(draw.0.u32(1..=4)),
        2 => word.wrapping_mul(2),
        3 => *word ^ 1 << draw.0.u32(..32),
        4 => draw.0.u32(..3),
        5 => other,
        6 => u32::MAX - draw.0.u32(..64),
        _ => u32::MAX / draw.one_of(&[2, 3, 4, 7, 20, 120]) + draw.0.u32(1..=16),
    };
}

fn draw_shape(draw: &mut Draw, is_depthwise: bool) -> ConvShape {
    let output_channels = draw.one_of(&[4, 8, 16, 24, 65]);
    let input_channels = if is_depthwise { output_channels } else { draw.one_of(&[4, 7, 16, 33]) };
    let groups = if is_depthwise { output_channels } else { 1 };
    let window = if is_depthwise && draw.0.bool() { draw.window_of((3, 3), true) } else { draw.window(true) };
    ConvShape { window, input_channels, output_channels, groups }
}

/// A number system, and the bytes of an input and of an output element.
fn draw_numbers(draw: &mut Draw) -> (Numbers, usize, usize) {
    let centred = ZeroPoints { input: 0, weights: 0, output: OutputRange::full::<i16>(0) };
    match draw.0.u8(..6) {
        0 => (Numbers::floats(Bounds::NONE), 4, 4),
        1 => (Numbers::dynamic(Bounds::NONE), 2, 4),
        2 => (Numbers::shorts(centred, Scaling::Fixed, draw.0.bool(), 1.0).unwrap(), 2, 2),
        _ => (Numbers::bytes(ByteType::of::<u8>(), draw.zero_points::<u8>(), Scaling::Fixed), 1, 1),
    }
}

#[test]
fn a_forged_convolution_stays_within_its_buffers() {
    let weights = vec![1u32; 25 * 33];
    let filter = Filter { bytes: cast_slice(&weights), locate: &|_, _| Some(0), step: 1 };
    let constants = Constants { filter, bias: &[], factor: &|_| 0.001 };
    let mut outcomes = Outcomes::default();
    for seed in 0..300 {
        let draw = &mut Draw(fastrand::Rng::with_seed(seed));
        let mut shape = draw_shape(draw, seed % 2 == 0);
        // This one is large enough for Winograd's method.
        if seed % 20 == 3 {
            let axis = Axis { size: 3, padding: 1, ..Axis::pointwise(11) };
            let window = Window { batches: 1, rows: axis, columns: axis };
            shape = ConvShape { window, input_channels: 33, output_channels: 32, groups: 1 };
        }
        let (numbers, input_bytes, output_bytes) = draw_numbers(draw);
        let cpu = draw.one_of(&Vec::from_iter(Cpu::available()));
        let lay_out = if seed % 4 < 2 { Conv::new } else { Conv::quickest };
        let conv = lay_out(&shape, numbers.for_weights(cpu.isa(), filter.bytes), cpu.isa(), 1).unwrap();

        let values = vec![0; input_pixels(&shape.window) * shape.input_channels as usize * input_bytes];
        let mut output = vec![0; shape.window.output_pixels() * shape.output_channels as usize * output_bytes];
        let mut scratch = vec![0; conv.scratch_length() as usize];
        let mut packed_weights = vec![0u32; conv.weights_length() as usize / 4];
        conv.pack_weights(&constants, cast_slice_mut(&mut packed_weights));
        let mut geometry = vec![0u32; conv.geometry_length() as usize / 4];
        for _ in 0..40 {
            let mut forged = [conv];
            conv.write_geometry(cast_slice_mut(&mut geometry));
            for _ in 0..draw.0.u8(1..=3) {
                let is_geometry = draw.0.u8(..5) == 0;
                forge(draw, if is_geometry { &mut geometry } else { cast_slice_mut(&mut forged) });
            }
            let workers = Workers { cpu, threads: &OneThread };
            let packed = Packed { weights: cast_slice(&packed_weights), geometry: cast_slice(&geometry) };
            outcomes.run(|| forged[0].run_packed(workers, packed, (&values, 1.0), &mut output, &mut scratch));
        }
    }
    outcomes.assert_both_are_common();
}

#[test]
fn a_forged_shape_keeps_the_small_kernels_within_their_buffers() {
    let mut outcomes = Outcomes::default();
    for seed in 0..100 {
        let draw = &mut Draw(fastrand::Rng::with_seed(seed));
        let is_depthwise = seed % 2 == 0;
        let shape = draw_shape(draw, is_depthwise);
        let channels = shape.output_channels as usize;
        let depth = shape.window.size() * (shape.input_channels / shape.groups) as usize;
        let values = draw.values(input_pixels(&shape.window) * shape.input_channels as usize);
        let weights = draw.values(channels * depth);
        let bias = vec![0; channels];
        let scales = vec![small::Scale::from(draw.multiplier(0.001)); channels];
        let factors = vec![0.001; channels];
        let zero_points = ZeroPoints { weights: 0, ..draw.zero_points::<i8>() };
        let bias = input(&bias);
        let for_windows =
            small::Operands { zero_points, input: &values, weights: &weights, bias, factors: input(&scales) };
        let for_rows =
            small::Operands { zero_points, input: &values, weights: &weights, bias, factors: input(&factors) };

        let kernel = if is_depthwise { small::depthwise } else { small::conv };
        let scratch_length = if is_depthwise { small::depthwise_scratch } else { small::conv_scratch };
        let mut scratch = vec![0u32; scratch_length(&shape).unwrap().div_ceil(4) as usize];
        let mut output = vec![0; shape.window.output_pixels() * channels];
        for _ in 0..30 {
            let mut forged = [shape];
            for _ in 0..draw.0.u8(1..=3) {
                forge(draw, cast_slice_mut(&mut forged));
            }
            outcomes.run(|| kernel(&forged[0], &for_windows, cast_slice_mut(&mut scratch), &mut output));
        }
        for _ in 0..5 {
            let mut forged_depth = [depth as u32];
            forge(draw, &mut forged_depth);
            outcomes.run(|| small::fully_connected(forged_depth[0] as usize, &for_rows, &mut output));
        }
    }
    outcomes.assert_both_are_common();
}

#[test]
fn a_walk_that_stays_in_one_place_without_end_is_refused() {
    let walk = Walk { start: [0; 2], sizes: [u32::MAX; MAX_RANK], strides: [[0; 2]; MAX_RANK] };
    let mut outcomes = Outcomes::default();
    outcomes.run(|| reference::movement::copy(&walk, 1, &[0], &mut [0]));
    outcomes.run(|| reference::movement::copy_within(&walk, 1, &mut [0]));
    outcomes.run(|| reference::movement::overwrite_where(&walk, 1, &[0], &[0], &mut [0]));
    outcomes.run(|| fast::movement::copy(Cpu::best(), &walk, 1, &[0], &mut [0]));
    let once = Walk { sizes: [1; MAX_RANK], ..walk };
    let reduction = reference::reduce::Reduction { kept: once, reduced: walk };
    outcomes.run(|| reduction.fold(input(&[0u8]), &mut [0], 0, u8::max, |largest| largest));
    let mut multiply = |shape| {
        let arithmetic = Float { bias: &[], bounds: Bounds::NONE };
        outcomes.run(|| reference::matrix::batch_matmul(&shape, &arithmetic, input(&[0.0]), input(&[0.0]), &mut [0.0]));
    };
    multiply(MatMulShape { batches: once, results: once, products: walk, columns: 1 });
    // Batches without results, and elements without bytes, are no work at all.
    multiply(MatMulShape { batches: walk, results: Walk { sizes: [0; MAX_RANK], ..walk }, products: once, columns: 1 });
    outcomes.run(|| reference::movement::copy(&walk, 0, &[0], &mut [0]));
    assert_eq!([outcomes.panicked, outcomes.returned], [6, 2]);
}
