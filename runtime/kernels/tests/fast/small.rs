//! On 32-bit Arm, these run the Cortex-M's DSP loops.

use bytemuck::{Pod, cast_slice_mut};
use edgerun_kernels::reference::arithmetic::{Factor, Integer, ZeroPoints};
use edgerun_kernels::reference::matrix;
use edgerun_kernels::small::{self, Operands};
use edgerun_kernels::{ConvShape, Input, Multiplier, input};

use crate::draw::{CHANNELS, Draw, input_pixels};

type Reference<'a, F> = &'a dyn Fn(&Integer<i8, i8, i32, F>, Input<i8>, Input<i8>, &mut [i8]);

fn check<F: Factor, S: Pod + From<F>>(
    draw: &mut Draw,
    [values, channels, depth, results]: [usize; 4],
    reference: Reference<F>,
    small: impl FnOnce(&Operands<S>, &mut [i8]),
) -> bool {
    let (values, weights, wild) = (draw.values::<i8>(values), draw.values::<i8>(channels * depth), draw.0.u8(..4) == 0);
    let (mut bias, count) =
        (draw.bias(channels, wild), if size_of::<S>() == 8 && draw.0.bool() { 1 } else { channels });
    bias.resize(channels, 0);
    let factors = Vec::from_iter(draw.factors(count, depth, wild).into_iter().map(|real| F::from_real(real).unwrap()));
    let stored = Vec::from_iter(factors.iter().copied().map(S::from));
    let (zero_points, bias, factors) =
        (ZeroPoints { weights: 0, ..draw.zero_points::<i8>() }, input(&bias), input(&factors));
    let mut expected = vec![0; results];
    reference(&Integer::new(zero_points, bias, factors), input(&values), input(&weights), &mut expected);
    let mut found = Vec::from_iter(expected.iter().map(|byte| !byte));
    small(&Operands { zero_points, input: &values, weights: &weights, bias, factors: input(&stored) }, &mut found);
    found == expected
}

#[test]
fn convolutions_match() {
    let mut taken = [0; 2];
    for seed in 0..1500 {
        let draw = &mut Draw(fastrand::Rng::with_seed(seed));
        let (window, inputs, is_depthwise) =
            (draw.window(true), draw.one_of(&[1, 2, 3, 4, 5, 7, 8, 12, 17]), seed % 2 == 0);
        let outputs =
            if is_depthwise { inputs * draw.one_of(&[1, 1, 1, 2, 4, 8]) } else { draw.one_of(&CHANNELS[..9]) };
        let groups = if is_depthwise { inputs } else { 1 };
        let shape = ConvShape { window, input_channels: inputs, output_channels: outputs, groups };
        let scratch = if is_depthwise { small::depthwise_scratch(&shape) } else { small::conv_scratch(&shape) };
        let Some(length) = scratch.map(|length| length as usize) else { continue };
        let mut words = vec![u32::MAX / 7; length.div_ceil(4)];
        let (depth, outputs) = (window.size() * (inputs / groups) as usize, outputs as usize);
        let is_same = check::<Multiplier, _>(
            draw,
            [input_pixels(&window) * inputs as usize, outputs, depth, window.output_pixels() * outputs],
            &|arithmetic, values, weights, output| {
                (if is_depthwise { matrix::depthwise } else { matrix::conv })(
                    &shape, arithmetic, values, weights, output,
                );
            },
            |operands, output| {
                let scratch = &mut cast_slice_mut(&mut words)[..length];
                (if is_depthwise { small::depthwise } else { small::conv })(&shape, operands, scratch, output);
            },
        );
        assert!(is_same, "seed {seed}: {shape:?}");
        taken[usize::from(is_depthwise)] += 1;
    }
    assert!(taken.iter().all(|&count| count > 400), "{taken:?}");
}

#[test]
fn fully_connected_matches() {
    for seed in 0..1000 {
        let draw = &mut Draw(fastrand::Rng::with_seed(seed));
        let (rows, depth, channels) = (draw.0.usize(1..4), draw.0.usize(1..70), draw.0.usize(1..14));
        let is_same = check::<f64, _>(
            draw,
            [rows * depth, channels, depth, rows * channels],
            &|arithmetic, values, weights, output| matrix::fully_connected(depth, arithmetic, values, weights, output),
            |operands, output| small::fully_connected(depth, operands, output),
        );
        assert!(is_same, "seed {seed}");
    }
}
