use bytemuck::{cast_slice, cast_slice_mut};
use edgerun_kernels::fast::{ByteType, pool as fast};
use edgerun_kernels::reference::order;
use edgerun_kernels::reference::pool::{self, PoolShape};
use edgerun_kernels::reference::reduce::{self, Reduction, ScaledSum};
use edgerun_kernels::{Axis, OutputRange, Quantized, Walk, Window, input};

use crate::draw::{CHANNELS, Draw, assert_same, for_both_types, input_pixels};

fn check<T: Quantized>(shape: PoolShape, range: OutputRange, values: &[T]) {
    let (count, bytes) = (shape.window.output_pixels() * shape.channels as usize, ByteType::of::<T>());
    assert_same(
        ("average", shape, range),
        count,
        |output| pool::average(&shape, range, input(values), output),
        |cpu, output| fast::average(cpu, &shape, bytes, range, cast_slice(values), output),
    );
    assert_same(
        ("maximum", shape, range),
        count,
        |output| pool::maximum(&shape, range, input(values), output),
        |cpu, output| fast::maximum(cpu, &shape, bytes, range, cast_slice(values), output),
    );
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

#[test]
fn mean_matches() {
    fn case<T: Quantized>(draw: &mut Draw) {
        let (outer, length, inner) = (draw.0.u32(1..4), draw.one_of(&[1, 2, 49, 300]), draw.one_of(&CHANNELS));
        let kept = Walk::new([0, 0], [(outer, [(length * inner) as i32; 2]), (inner, [1; 2])].into_iter());
        let reduction = Reduction { kept, reduced: Walk::new([0, 0], [(length, [inner as i32; 2])].into_iter()) };
        let scales = ScaledSum {
            zero_point: draw.affine::<T>().zero_point,
            multiplier: draw.multiplier(1.0).over(length),
            output: draw.range::<T>(),
        };
        let values = draw.values::<T>((outer * length * inner) as usize);
        assert_same(
            (reduction, scales),
            (outer * inner) as usize,
            |output| reduce::scaled_sum(&reduction, &scales, input(&values), output),
            |cpu, output| {
                fast::scaled_sum(
                    cpu,
                    [length as usize, inner as usize],
                    ByteType::of::<T>(),
                    &scales,
                    cast_slice(&values),
                    output,
                )
            },
        );
    }
    for_both_types!(200, case);
}

#[test]
fn arg_max_matches() {
    fn case<T: Quantized>(draw: &mut Draw) {
        let length = draw.one_of(&[16, 17, 21, 31, 32, 33, 1001]);
        let values = draw.values::<T>(7 * length);
        assert_same(
            length,
            7,
            |output| order::arg_extreme::<true, T, i32>(length, 1, input(&values), output),
            |cpu, output| {
                fast::arg_max::<i32>(cpu, length, ByteType::of::<T>(), cast_slice(&values), cast_slice_mut(output))
            },
        );
    }
    for_both_types!(100, case);
}
