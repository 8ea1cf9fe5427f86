use bytemuck::{cast_slice, cast_slice_mut};
use edgerun_kernels::fast::conv::Conv;
use edgerun_kernels::fast::{ByteType, Workers};
use edgerun_kernels::reference::arithmetic::Integer;
use edgerun_kernels::reference::matrix;
use edgerun_kernels::{Axis, ConvShape, Multiplier, Quantized, ThreadPool, Window, input};

use crate::draw::{CHANNELS, Draw, assert_same, for_both_types, input_pixels};

fn check<T: Quantized>(draw: &mut Draw, shape: ConvShape, depthwise: bool, threads: u32) {
    let (channels, wild) = (shape.output_channels as usize, draw.0.u8(..4) == 0);
    let depth = shape.window.size() * (shape.input_channels / shape.groups) as usize;
    let values = draw.values::<T>(input_pixels(&shape.window) * shape.input_channels as usize);
    let (filter, bias, zero_points) =
        (draw.values::<T>(depth * channels), draw.bias(channels, wild), draw.zero_points::<T>());
    let multipliers: Vec<_> =
        draw.factors(channels, depth, wild).into_iter().map(|real| Multiplier::new(real).unwrap()).collect();
    let arithmetic = Integer::<T, T, i32, Multiplier>::new(zero_points, input(&bias), input(&multipliers));
    let reference = if depthwise { matrix::depthwise } else { matrix::conv };
    let pool = ThreadPool::new(threads as usize).unwrap();
    assert_same(
        (shape, zero_points),
        shape.window.output_pixels() * channels,
        |output| reference(&shape, &arithmetic, input(&values), input(&filter), output),
        |cpu, output| {
            let conv = Conv::new(&shape, depthwise, ByteType::of::<T>(), zero_points, cpu.isa(), threads).unwrap();
            let mut packed = vec![0u32; conv.packed_length() as usize / 4];
            conv.pack(cast_slice(&filter), input(&bias), |channel| multipliers[channel], cast_slice_mut(&mut packed));
            let mut scratch = vec![0x5a5a_u16; conv.scratch_length() as usize / 2];
            conv.run(
                Workers { cpu, threads: &pool },
                cast_slice(&packed),
                cast_slice(&values),
                output,
                cast_slice_mut(&mut scratch),
            );
        },
    );
}

fn dense_shape(draw: &mut Draw, window: Window) -> ConvShape {
    ConvShape {
        window,
        input_channels: draw.one_of(&CHANNELS[..10]),
        output_channels: draw.one_of(&CHANNELS),
        groups: 1,
    }
}

fn depthwise_shape(draw: &mut Draw, window: Window) -> ConvShape {
    let channels = draw.one_of(&CHANNELS);
    ConvShape {
        window,
        input_channels: channels,
        output_channels: channels * draw.one_of(&[1, 1, 1, 2, 3]),
        groups: channels,
    }
}

#[test]
fn conv_matches() {
    fn case<T: Quantized>(draw: &mut Draw) {
        let window = draw.window(true);
        let shape = dense_shape(draw, window);
        check::<T>(draw, shape, false, 1);
    }
    for_both_types!(600, case);
}

#[test]
fn depthwise_matches() {
    fn case<T: Quantized>(draw: &mut Draw) {
        let window = draw.window(true);
        let shape = depthwise_shape(draw, window);
        check::<T>(draw, shape, true, 1);
    }
    for_both_types!(600, case);
}

#[test]
fn images_of_many_bands_match_on_any_number_of_threads() {
    fn case<T: Quantized>(draw: &mut Draw) {
        let size = draw.one_of(&[1, 3]);
        let [rows, columns] = [67, 59].map(|length| Axis { size, padding: size / 2, ..Axis::pointwise(length) });
        let (window, depthwise, threads) =
            (Window { batches: 1, rows, columns }, draw.0.bool(), draw.one_of(&[1, 2, 7]));
        let shape = if depthwise { depthwise_shape(draw, window) } else { dense_shape(draw, window) };
        check::<T>(draw, shape, depthwise, threads);
    }
    for_both_types!(15, case);
}
