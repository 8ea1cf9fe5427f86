//! Seeded test data, and the comparison.

use std::sync::LazyLock;

use bytemuck::cast_slice;
use edgerun_kernels::fast::Workers;
use edgerun_kernels::reference::arithmetic::ZeroPoints;
use edgerun_kernels::{Affine, Axis, Cpu, Multiplier, OutputRange, Quantized, ThreadPool, Window};
use fastrand::Rng;

pub const CHANNELS: [u32; 20] = [1, 2, 3, 7, 8, 9, 15, 16, 17, 24, 31, 32, 33, 47, 48, 49, 63, 64, 65, 130];

static POOL: LazyLock<ThreadPool> = LazyLock::new(|| ThreadPool::new(7).unwrap());

pub struct Draw(pub Rng);

/// Runs `$test::<i8>` and `$test::<u8>` on `$rounds` seeds each.
macro_rules! for_both_types {
    ($rounds:expr, $test:ident) => {
        for seed in 0..$rounds {
            $test::<i8>(&mut $crate::draw::Draw(fastrand::Rng::with_seed(2 * seed)));
            $test::<u8>(&mut $crate::draw::Draw(fastrand::Rng::with_seed(2 * seed + 1)));
        }
    };
}
pub(crate) use for_both_types;

impl Draw {
    pub fn one_of<T: Copy>(&mut self, choices: &[T]) -> T {
        choices[self.0.usize(..choices.len())]
    }

    fn value<T: Quantized>(&mut self) -> i32 {
        let any = self.0.i32(T::LOWEST..=T::HIGHEST);
        self.one_of(&[T::LOWEST, T::HIGHEST, any, any, any, any])
    }

    /// Mostly anything, but sometimes only the extremes, or only one of them.
    pub fn values<T: Quantized>(&mut self, count: usize) -> Vec<T> {
        let style = self.0.u8(..10);
        let mut next = || match style {
            0 => T::LOWEST,
            1 => T::HIGHEST,
            2 => self.one_of(&[T::LOWEST, T::HIGHEST]),
            _ => self.0.i32(T::LOWEST..=T::HIGHEST),
        };
        (0..count).map(|_| T::saturate(next())).collect()
    }

    /// Small halves, whose sums and products are exact in any order. None is zero, which has two forms.
    pub fn floats(&mut self, count: usize) -> Vec<f32> {
        (0..count).map(|_| f32::from(self.0.i8(-20..20)) + 0.5).collect()
    }

    pub fn affine<T: Quantized>(&mut self) -> Affine {
        Affine { scale: self.factor(0.02) as f32, zero_point: self.value::<T>() }
    }

    /// No activation, a rectifier with or without codes below its zero, or any two bounds.
    pub fn range<T: Quantized>(&mut self) -> OutputRange {
        let (zero_point, a, b) = (self.value::<T>(), self.value::<T>(), self.value::<T>());
        if self.0.u8(..4) == 0 {
            return OutputRange::full::<T>(T::LOWEST);
        }
        let (min, max) = self.one_of(&[(T::LOWEST, T::HIGHEST), (zero_point, T::HIGHEST), (a.min(b), a.max(b))]);
        OutputRange { zero_point, min, max }
    }

    pub fn zero_points<T: Quantized>(&mut self) -> ZeroPoints {
        ZeroPoints { input: self.value::<T>(), weights: self.value::<T>(), output: self.range::<T>() }
    }

    /// Near `usual`, and often a power of two, which makes ties.
    pub fn factor(&mut self, usual: f64) -> f64 {
        let exponent = usual.log2() + 4.0 * self.0.f64() - 2.0;
        (if self.0.u8(..3) == 0 { exponent.round() } else { exponent }).exp2()
    }

    /// Factors that keep sums of `depth` products in range, with some that are absurd if `wild`.
    pub fn factors(&mut self, count: usize, depth: usize, wild: bool) -> Vec<f64> {
        let usual = 0.004 / (depth as f64).powf(0.75);
        let absurd = [0.0, 3e-10, 5e-10, 0.5, 0.999_999_999_9, 1.0, 37.0, 1e9];
        (0..count).map(|_| if wild && self.0.bool() { self.one_of(&absurd) } else { self.factor(usual) }).collect()
    }

    pub fn multiplier(&mut self, usual: f64) -> Multiplier {
        Multiplier::new(self.factor(usual)).unwrap()
    }

    pub fn bias(&mut self, count: usize, wild: bool) -> Vec<i32> {
        let count = self.one_of(&[0, count, count, count]);
        (0..count)
            .map(|_| {
                if wild && self.0.bool() {
                    self.one_of(&[i32::MIN, i32::MAX, 1 << 30, 0])
                } else {
                    self.0.i32(-9000..9000)
                }
            })
            .collect()
    }

    fn axis(&mut self, size: u32, dilates: bool, same: bool) -> Axis {
        let (stride, dilation) =
            (self.one_of(&[1, 1, 1, 2, 2, 3]), if dilates { self.one_of(&[1, 1, 1, 2, 5]) } else { 1 });
        let mut axis =
            Axis { size, stride, dilation, ..Axis::pointwise(self.one_of(&[1, 2, 3, 4, 5, 6, 8, 9, 11, 21])) };
        if same {
            axis.output = axis.input.div_ceil(stride);
            axis.padding = (axis.span(axis.output) as u32).saturating_sub(axis.input) / 2;
        } else {
            axis.input = axis.span(axis.output) as u32 + self.0.u32(..stride);
        }
        axis
    }

    pub fn window(&mut self, dilates: bool) -> Window {
        let sizes = self.one_of(&[(1, 1), (1, 1), (3, 3), (3, 3), (5, 5), (2, 2), (1, 4), (7, 1)]);
        self.window_of(sizes, dilates)
    }

    pub fn window_of(&mut self, (height, width): (u32, u32), dilates: bool) -> Window {
        let same = self.0.bool();
        Window {
            batches: self.one_of(&[1, 1, 2]),
            rows: self.axis(height, dilates, same),
            columns: self.axis(width, dilates, same),
        }
    }
}

pub fn input_pixels(window: &Window) -> usize {
    (window.batches * window.rows.input * window.columns.input) as usize
}

/// Checks that `fast` writes what `reference` does, on each instruction set, with up to seven threads.
#[track_caller]
pub fn assert_same<T: bytemuck::Pod>(
    case: impl std::fmt::Debug,
    count: usize,
    reference: impl FnOnce(&mut [T]),
    fast: impl Fn(Workers, &mut [u8]),
) {
    let mut expected = vec![T::zeroed(); count];
    reference(&mut expected);
    let expected: &[u8] = cast_slice(&expected);
    for cpu in Cpu::available() {
        let mut found = vec![T::zeroed(); count];
        let found: &mut [u8] = bytemuck::cast_slice_mut(&mut found);
        found.iter_mut().zip(expected).for_each(|(byte, expected)| *byte = !expected);
        fast(Workers { cpu, threads: &*POOL }, found);
        if let Some(at) = found.iter().zip(expected).position(|(a, b)| a != b) {
            panic!("{}: byte {at} is {}, not {}, for {case:?}", cpu.isa(), found[at], expected[at]);
        }
    }
}
