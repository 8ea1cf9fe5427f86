//! Kernels that work along the last axis.

use bytemuck::cast_slice_mut;
use edgerun_kernels::fast::arithmetic::Arithmetic;
use edgerun_kernels::fast::{self, Workers};
use edgerun_kernels::reference::arithmetic::Bounds;
use edgerun_kernels::reference::fft::{self, FftShape};
use edgerun_kernels::reference::order;
use edgerun_kernels::reference::softmax::{self, Exponential};
use edgerun_kernels::{Cpu, OneThread, Quantized, input};

use crate::draw::{CHANNELS, Draw, assert_same, for_both_types};

#[test]
fn softmax_of_bytes_matches() {
    fn case<T: Quantized>(draw: &mut Draw) {
        let depth = draw.one_of(&CHANNELS) as usize * draw.one_of(&[1, 1, 1, 16]);
        let exponential = Exponential::new(1.0, draw.factor(0.05) as f32 * draw.one_of(&[1.0, 0.01, 20.0])).unwrap();
        let (table, rows) =
            (std::array::from_fn(|distance| exponential.at(distance as u8)), draw.one_of(&[1, 3, 16, 37]));
        let values = draw.values::<T>(rows * depth);
        assert_same(
            depth,
            values.len(),
            |output| softmax::bytes::<T, T>(depth, |distance| exponential.at(distance), input(&values), output),
            |workers, output| fast::softmax::bytes(workers, depth, &table, input(&values), cast_slice_mut(output)),
        );
    }
    for_both_types!(200, case);
}

#[test]
fn softmax_of_floats_is_within_a_few_last_bits() {
    let draw = &mut Draw(fastrand::Rng::with_seed(0));
    for (depth, cpu) in CHANNELS.into_iter().flat_map(|depth| Cpu::available().map(move |cpu| (depth as usize, cpu))) {
        let values = draw.floats(3 * depth);
        let [mut expected, mut found] = [(); 2].map(|()| vec![f32::NAN; values.len()]);
        softmax::float(depth, 0.7, input(&values), &mut expected);
        fast::softmax::float(Workers { cpu, threads: &OneThread }, depth, 0.7, input(&values), &mut found);
        let is_close = |(found, expected): (&f32, &f32)| (found - expected).abs() <= 16.0 * f32::EPSILON * expected;
        assert!(found.iter().zip(&expected).all(is_close), "{}: {found:?}, not {expected:?}", cpu.isa());
    }
}

#[test]
fn the_top_values_are_those_of_a_stable_sort() {
    let draw = &mut Draw(fastrand::Rng::with_seed(0));
    for (length, count) in [(1, 1), (40, 1), (40, 40), (900, 7), (900, 100)] {
        let rising = Vec::from_iter((0..length).map(|at| (at / 4) as u8));
        for row in [rising, draw.values(length), draw.values(length)] {
            let mut expected = Vec::from_iter(0..length as i32);
            expected.sort_by_key(|&index| std::cmp::Reverse(row[index as usize]));
            let mut indices = vec![0; count];
            order::top(count, input(&row), &mut vec![0; count], &mut indices, &mut vec![0; length]);
            assert_eq!(indices, expected[..count]);
        }
    }
}

#[test]
fn swish_has_the_bits_of_logistic_and_then_mul() {
    let values = Vec::from_iter((-700..700).map(|step| step as f32 / 7.0));
    for cpu in Cpu::available() {
        let workers = Workers { cpu, threads: &OneThread };
        let [mut gates, mut found] = [(); 2].map(|()| vec![f32::NAN; values.len()]);
        fast::curve::logistic(workers, input(&values), &mut gates);
        fast::curve::swish(workers, input(&values), &mut found);
        assert!((gates[707] - 0.731_058_6).abs() < 1e-6);
        Arithmetic::Mul(Bounds::NONE).update(cpu, &mut gates, input(&values));
        assert_eq!(found, gates);
    }
}

#[test]
fn fourier_transforms_match() {
    let draw = &mut Draw(fastrand::Rng::with_seed(0));
    for _ in 0..100 {
        let (rows, columns, width) = (draw.one_of(&[1, 7, 8, 9, 30]), draw.one_of(&CHANNELS), 2 << draw.0.u32(..8));
        let shape = FftShape { plane: [1, columns], lengths: [1, width] };
        let (values, mut twiddles) = (draw.floats(rows * columns as usize), vec![[0.0; 2]; shape.twiddle_count()]);
        fft::tabulate_twiddles(&mut twiddles);
        assert_same(
            shape,
            rows * (width as usize / 2 + 1),
            |output| fft::rfft2d(&shape, input(&twiddles), input(&values), output, &mut vec![[0.0; 2]; width as usize]),
            |workers, output| {
                let mut scratch = vec![f64::NAN; 2 * fast::fft::scratch_length(&shape) as usize / 8];
                fast::fft::rfft(
                    workers,
                    &shape,
                    input(&twiddles),
                    input(&values),
                    output,
                    cast_slice_mut(&mut scratch),
                );
            },
        );
    }
}
