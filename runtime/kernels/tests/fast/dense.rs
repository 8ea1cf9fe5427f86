use bytemuck::{cast_slice, cast_slice_mut};
use edgerun_kernels::fast::dense;
use edgerun_kernels::reference::arithmetic::{Bounds, Float, Integer};
use edgerun_kernels::reference::matrix;
use edgerun_kernels::{Quantized, input};

use crate::draw::{CHANNELS, Draw, assert_same, for_both_types};

fn sizes(draw: &mut Draw) -> [usize; 3] {
    [draw.0.usize(1..4), draw.0.usize(1..10), draw.one_of(&CHANNELS) as usize * draw.one_of(&[1, 1, 20])]
}

#[test]
fn bytes_match() {
    fn case<T: Quantized>(draw: &mut Draw) {
        let ([rows, channels, depth], wild) = (sizes(draw), draw.0.u8(..4) == 0);
        let (values, weights) = (draw.values::<T>(rows * depth), draw.values::<T>(channels * depth));
        let (bias, factors) = (draw.bias(channels, wild), draw.factors(channels, depth, wild));
        let arithmetic = Integer::new(draw.zero_points::<T>(), input(&bias), input(&factors));
        assert_same(
            (rows, channels, depth),
            rows * channels,
            |output| matrix::fully_connected(depth, &arithmetic, input(&values), input(&weights), output),
            |cpu, output| {
                let (inputs, mut scratch) =
                    ([cast_slice(&values), cast_slice(&weights)], vec![0x5a5a; dense::scratch_length(depth)]);
                dense::bytes::<T>(cpu, depth, &arithmetic, inputs, cast_slice_mut(output), &mut scratch);
            },
        );
    }
    for_both_types!(500, case);
}

/// Sums of small whole numbers are exact in any order.
#[test]
fn floats_match() {
    let draw = &mut Draw(fastrand::Rng::with_seed(0));
    for _ in 0..300 {
        let [rows, channels, depth] = sizes(draw);
        let [values, weights, bias] = [rows * depth, channels * depth, channels]
            .map(|count| Vec::from_iter((0..count).map(|_| draw.0.i8(-30..30) as f32)));
        let arithmetic = Float { bias: input(&bias), bounds: Bounds { min: -2000.5, max: 3000.5 } };
        // Adding zero makes the two zeros one.
        let tidy = |output: &mut [f32]| output.iter_mut().for_each(|value| *value += 0.0);
        assert_same(
            (rows, channels, depth),
            rows * channels,
            |output| {
                matrix::fully_connected(depth, &arithmetic, input(&values), input(&weights), output);
                tidy(output);
            },
            |cpu, output| {
                dense::float(cpu, depth, &arithmetic, input(&values), input(&weights), cast_slice_mut(output));
                tidy(cast_slice_mut(output));
            },
        );
    }
}
