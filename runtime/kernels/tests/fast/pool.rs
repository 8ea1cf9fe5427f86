use bytemuck::{cast_slice, cast_slice_mut};
use edgerun_kernels::fast::{ByteType, pool as fast};
use edgerun_kernels::reference::arithmetic::Bounds;
use edgerun_kernels::reference::pool::{self, PoolShape};
use edgerun_kernels::{Axis, OutputRange, Quantized, Window, input};

use crate::draw::{CHANNELS, Draw, assert_same, for_both_types, input_pixels};

fn check<T: Quantized>(shape: PoolShape, range: OutputRange, values: &[T]) {
    let (count, bytes) = (shape.window.output_pixels() * shape.channels as usize, ByteType::of::<T>());
    assert_same(
        ("average", shape, range),
        count,
        |output| pool::average(&shape, range, input(values), output),
        |workers, output| fast::average(workers, &shape, bytes, range, cast_slice(values), output),
    );
    let bounds = [range.min, range.max].map(T::saturate);
    assert_same(
        ("maximum", shape, range),
        count,
        |output| pool::maximum(&shape, range, input(values), output),
        |workers, output| fast::maximum(workers, &shape, bounds, input(values), cast_slice_mut(output)),
    );
}

#[test]
fn float_pools_match() {
    let draw = &mut Draw(fastrand::Rng::with_seed(0));
    let bounds = Bounds { min: -20.5, max: 30.5 };
    for _ in 0..300 {
        let shape = PoolShape { window: draw.window(false), channels: draw.one_of(&CHANNELS) };
        let values = draw.floats(input_pixels(&shape.window) * shape.channels as usize);
        let count = shape.window.output_pixels() * shape.channels as usize;
        assert_same(
            ("average", shape),
            count,
            |output| pool::average_float(&shape, bounds, input(&values), output),
            |workers, output| fast::average_float(workers, &shape, bounds, input(&values), cast_slice_mut(output)),
        );
        assert_same(
            ("maximum", shape),
            count,
            |output| pool::maximum_float(&shape, bounds, input(&values), output),
            |workers, output| {
                fast::maximum(workers, &shape, [bounds.min, bounds.max], input(&values), cast_slice_mut(output))
            },
        );
    }
}

#[test]
fn pools_match() {
    fn case<T: Quantized>(draw: &mut Draw) {
        let shape = PoolShape { window: draw.window(false), channels: draw.one_of(&CHANNELS) };
        let values = draw.values::<T>(input_pixels(&shape.window) * shape.channels as usize);
        check(shape, OutputRange { zero_point: 0, ..draw.range::<T>() }, &values);
    }
    for_both_types!(300, case);
}

#[test]
fn rows_and_windows_that_outgrow_the_stack_match() {
    let draw = &mut Draw(fastrand::Rng::with_seed(0));
    for (input, size, stride, channels) in [(1500, 3, 1, 7), (700, 3, 2, 33), (5, 3, 2, 1400), (9000, 2, 70, 1)] {
        let columns = Axis { input, size, stride, output: input.div_ceil(stride), padding: 1, dilation: 1 };
        let rows = Axis { size: 2, padding: 1, ..Axis::pointwise(2) };
        let shape = PoolShape { window: Window { batches: 1, rows, columns }, channels };
        let values = Vec::from_iter((0..2 * input * channels).map(|_| draw.0.i8(..)));
        check(shape, OutputRange::full::<i8>(0), &values);
    }
}

/// Each channel's mean is one step of the sum further across the tie below the largest value.
#[test]
fn the_largest_windows_round_rightly_beside_a_tie() {
    for size in [fast::MAX_AVERAGED - 1, fast::MAX_AVERAGED] {
        let rows = Axis { input: size as u32, size: size as u32, ..Axis::pointwise(1) };
        let shape = PoolShape { window: Window { batches: 1, rows, columns: Axis::pointwise(1) }, channels: 5 };
        let values: Vec<u8> = (0..size * 5).map(|at| 254 + u8::from(at / 5 + 2 < size / 2 + at % 5)).collect();
        check(shape, OutputRange::full::<u8>(0), &values);
    }
}
