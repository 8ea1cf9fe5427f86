use bytemuck::{cast_slice, cast_slice_mut};
use edgerun_kernels::fast::{ByteType, reduce as fast};
use edgerun_kernels::reference::order;
use edgerun_kernels::reference::reduce::{self, Reduction, ScaledSum};
use edgerun_kernels::{Quantized, Walk, input};

use crate::draw::{CHANNELS, Draw, assert_same, for_both_types};

/// Over the middle axis of `[outer, length, inner]`, which it also returns.
fn reduction(draw: &mut Draw) -> (Reduction, [u32; 3]) {
    let (outer, length, inner) = (draw.0.u32(1..4), draw.one_of(&[1, 2, 16, 49, 300]), draw.one_of(&CHANNELS));
    let kept = Walk::new([0, 0], [(outer, [(length * inner) as i32; 2]), (inner, [1; 2])].into_iter());
    (Reduction { kept, reduced: Walk::new([0, 0], [(length, [inner as i32; 2])].into_iter()) }, [outer, length, inner])
}

#[test]
fn float_mean_matches() {
    let draw = &mut Draw(fastrand::Rng::with_seed(0));
    for _ in 0..300 {
        let (reduction, [outer, length, inner]) = reduction(draw);
        let (values, sizes) = (draw.floats((outer * length * inner) as usize), [length as usize, inner as usize]);
        assert_same(
            reduction,
            (outer * inner) as usize,
            |output| reduce::float_sum(&reduction, 7.0, input(&values), output),
            |workers, output| fast::float_sum(workers, sizes, 7.0, input(&values), cast_slice_mut(output)),
        );
    }
}

#[test]
fn mean_matches() {
    fn case<T: Quantized>(draw: &mut Draw) {
        let (reduction, [outer, length, inner]) = reduction(draw);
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
            |workers, output| {
                fast::scaled_sum(
                    workers.cpu,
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
        let rows = draw.one_of(&[1, 7, 16, 35]);
        let values = draw.values::<T>(rows * length);
        assert_same(
            length,
            rows,
            |output| order::arg_extreme::<true, T, i32>(length, 1, input(&values), output),
            |workers, output| {
                fast::arg_max::<i32>(workers, length, ByteType::of::<T>(), cast_slice(&values), cast_slice_mut(output))
            },
        );
    }
    for_both_types!(100, case);
}
