use bytemuck::cast_slice;
use edgerun_kernels::fast::arithmetic::Arithmetic;
use edgerun_kernels::fast::{ByteType, Workers, elementwise as fast};
use edgerun_kernels::reference::arithmetic::Bounds;
use edgerun_kernels::reference::elementwise::{self, Add, Binary, Mul, Requantize};
use edgerun_kernels::reference::table;
use edgerun_kernels::{Quantized, Walk, input};

use crate::draw::{CHANNELS, Draw, assert_same, for_both_types};

type Fast<B> = fn(Workers, &Walk, ByteType, &B, [&[u8]; 2], &mut [u8]);

/// Either every pair of bytes, or two random tensors that are broadcast in any way over two axes.
fn operands<T: Quantized>(draw: &mut Draw) -> (Walk, [Vec<T>; 2]) {
    if draw.0.u8(..8) == 0 {
        let all: Vec<T> = (T::LOWEST..=T::HIGHEST).map(T::saturate).collect();
        return (Walk::new([0, 0], [(256, [1, 0]), (256, [0, 1])].into_iter()), [all.clone(), all]);
    }
    let (rows, columns) = (draw.one_of(&[1, 2, 5, 40]), draw.one_of(&CHANNELS) * draw.one_of(&[1, 1, 9]));
    let shapes = [(); 2].map(|()| (draw.one_of(&[1, rows, rows]), draw.one_of(&[1, columns, columns])));
    let down = shapes.map(|(height, width)| if height == 1 { 0 } else { width as i32 });
    let walk = Walk::new([0, 0], [(rows, down), (columns, shapes.map(|(_, width)| i32::from(width > 1)))].into_iter());
    (walk, shapes.map(|(height, width)| draw.values((height * width) as usize)))
}

fn check<T: Quantized, B: Binary + std::fmt::Debug>(draw: &mut Draw, function: B, fast: Fast<B>) {
    let (walk, [left, right]) = operands::<T>(draw);
    assert_same(
        (walk, function),
        walk.count(),
        |output| elementwise::zip(&walk, input(&left), input(&right), output, |a, b| function.apply(a, b)),
        |workers, output| {
            fast(workers, &walk, ByteType::of::<T>(), &function, [cast_slice(&left), cast_slice(&right)], output)
        },
    );
}

#[test]
fn add_and_sub_match() {
    fn case<T: Quantized>(draw: &mut Draw) {
        let mut inputs = [draw.affine::<T>(), draw.affine::<T>()];
        inputs[0].scale *= draw.one_of(&[1.0, 1.0, 1.0, 1e-12]);
        let scale = draw.affine::<T>().scale * draw.one_of(&[2.0, 2.0, 2.0, 1e-7, 1e5]);
        let add = Add::new::<T>(inputs, draw.0.bool(), scale, draw.range::<T>()).unwrap();
        check::<T, _>(draw, add, fast::add);
    }
    for_both_types!(400, case);
}

#[test]
fn mul_matches() {
    fn case<T: Quantized>(draw: &mut Draw) {
        let scale = draw.affine::<T>().scale * draw.one_of(&[2.0, 2.0, 2.0, 1e-7, 1e5]);
        let mul = Mul::new([draw.affine::<T>(), draw.affine::<T>()], scale, draw.range::<T>()).unwrap();
        check::<T, _>(draw, mul, fast::mul);
    }
    for_both_types!(400, case);
}

#[test]
fn requantization_through_a_table_matches() {
    fn case<T: Quantized>(draw: &mut Draw) {
        let requantize = Requantize::new(draw.affine::<T>(), draw.affine::<u8>().scale, draw.range::<u8>()).unwrap();
        let count = draw.one_of(&[1, 31, 32, 33, 63, 64, 65, 2000]);
        let values = draw.values::<T>(count);
        assert_same(
            requantize,
            count,
            |output| elementwise::map(input(&values), output, |value| requantize.apply::<T, u8>(value)),
            |workers, output| {
                fast::lookup(
                    workers,
                    &table::tabulate::<T, u8>(|value| requantize.apply(value)),
                    cast_slice(&values),
                    output,
                )
            },
        );
    }
    for_both_types!(200, case);
}

#[test]
fn floats_are_broadcast_as_the_reference_does() {
    let draw = &mut Draw(fastrand::Rng::with_seed(0));
    for _ in 0..400 {
        let (walk, bytes) = operands::<i8>(draw);
        let [left, right] = bytes.map(|bytes| draw.floats(bytes.len()));
        let subtract = |a: f32, b: f32| a - b;
        assert_same(
            walk,
            walk.count(),
            |output| elementwise::zip(&walk, input(&left), input(&right), output, subtract),
            |workers, output| {
                fast::zip::<4, f32>(workers, &walk, [cast_slice(&left), cast_slice(&right)], output, subtract)
            },
        );
        let bounds = Bounds { min: -30.25, max: 99.25 };
        let add = |a: f32, b: f32| a + b;
        for (arithmetic, function) in
            [(Arithmetic::Add(bounds), add as fn(_, _) -> _), (Arithmetic::Mul(bounds), |a, b| a * b)]
        {
            assert_same(
                (walk, arithmetic),
                walk.count(),
                |output| {
                    elementwise::zip(&walk, input(&left), input(&right), output, |a, b| bounds.clamp(function(a, b)))
                },
                |workers, output| arithmetic.zip(workers, &walk, [cast_slice(&left), cast_slice(&right)], output),
            );
        }
    }
}
