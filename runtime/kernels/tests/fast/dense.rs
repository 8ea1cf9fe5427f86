use bytemuck::{cast_slice, cast_slice_mut};
use edgerun_kernels::fast::{ByteType, dense};
use edgerun_kernels::reference::arithmetic::{Bounds, Float};
use edgerun_kernels::reference::matrix;
use edgerun_kernels::{Quantized, input};

use crate::draw::{CHANNELS, Draw, assert_same, for_both_types};

fn sizes(draw: &mut Draw) -> [usize; 2] {
    [draw.one_of(&[1, 2, 3, 4, 5, 9, 70]), draw.one_of(&CHANNELS) as usize * draw.one_of(&[1, 1, 70])]
}

fn dot(values: impl Iterator<Item = i32>, weights: impl Iterator<Item = i32>) -> i64 {
    values.zip(weights).map(|(value, weight)| i64::from(value) * i64::from(weight)).sum()
}

#[test]
fn sums_of_integers_match() {
    fn case<T: Quantized>(draw: &mut Draw) {
        let ([channels, depth], zero_point) = (sizes(draw), draw.affine::<T>().zero_point);
        let (mut row, weights) = (draw.values::<i16>(depth), draw.values::<T>(channels * depth));
        row.resize(dense::padded_depth(depth), 0);
        assert_same(
            (channels, depth),
            channels,
            |output| {
                for (channel, (sum, weights)) in output.iter_mut().zip(weights.chunks(depth)).enumerate() {
                    let weights = weights.iter().map(|&weight| weight.into() - zero_point);
                    *sum = dot(row.iter().map(|&value| value.into()), weights) + channel as i64;
                }
            },
            |workers, output| {
                let weights = (cast_slice(&weights), ByteType::of::<T>(), zero_point);
                dense::integers(workers, &row, weights, cast_slice_mut(output), &|sum, channel| sum + channel as i64);
            },
        );
    }
    for_both_types!(300, case);
}

#[test]
fn sums_down_columns_match() {
    let draw = &mut Draw(fastrand::Rng::with_seed(0));
    for _ in 0..200 {
        let [columns, depth] = [(); 2].map(|()| draw.one_of(&CHANNELS) as usize);
        let (row, weights) = (draw.values::<i16>(depth), draw.values::<i16>(columns * depth));
        assert_same(
            (columns, depth),
            columns,
            |output| {
                for (column, sum) in output.iter_mut().enumerate() {
                    let weights = weights[column..].iter().step_by(columns).map(|&weight| weight.into());
                    *sum = dot(row.iter().map(|&value| value.into()), weights) + column as i64;
                }
            },
            |workers, output| {
                let finish = |sum, column| sum + column as i64;
                dense::columns(workers.cpu, input(&row), input(&weights), cast_slice_mut(output), &finish);
            },
        );
    }
}

#[test]
fn floats_match() {
    let draw = &mut Draw(fastrand::Rng::with_seed(0));
    for _ in 0..300 {
        let [channels, depth] = sizes(draw);
        let [values, weights, bias] = [depth, channels * depth, channels].map(|count| draw.floats(count));
        let arithmetic = Float { bias: input(&bias), bounds: Bounds { min: -2000.5, max: 3000.5 } };
        assert_same(
            (channels, depth),
            channels,
            |output| matrix::fully_connected(depth, &arithmetic, input(&values), input(&weights), output),
            |workers, output| {
                dense::float(workers, &arithmetic, input(&values), input(&weights), cast_slice_mut(output))
            },
        );
    }
}
