//! The loop that slides a 3 x 3 window down a strip, and its arithmetic in each number system.

use core::hint::select_unpredictable;

use bytemuck::{cast, cast_ref, cast_slice};

use super::{Lines, PREFETCHING_STRIP, Run, SIDE, Strip};
use crate::Cpu;
use crate::fast::bytes::{padded, prefetch};
use crate::fast::conv::Conv;
use crate::fast::conv::header::FixedHeader;
use crate::fast::conv::pack::Panel;
use crate::fast::layout::Operands;
use crate::fast::micro_kernel::{DepthwiseI8, HALF, SlidingI16};
use crate::fast::requantize::{Decoding, Encoding, GENERAL, Multipliers, RECTIFIED, SIGNED};
use crate::fast::simd::{LANES, Simd};

/// Computes `runs` of strips, which are `strip_bytes` wide and all have the channels of `panel`.
///
/// # Safety
/// Each strip must be as [`Strip`] says, for that width and these `lines`.
pub(super) unsafe fn slide(cpu: Cpu, conv: &Conv, panel: Panel, strip_bytes: usize, runs: &[Run], lines: Lines) {
    let job = Job { conv, panel, strip_bytes, runs, lines };
    match conv.operands() {
        Operands::F32 => choose!(Simd, cpu, |simd| job.floats(simd)),
        Operands::I8 => choose!(DepthwiseI8, cpu, |simd| job.choose_dot_products(simd)),
        Operands::I16 => choose!(SlidingI16, cpu, |simd| match panel.mode {
            RECTIFIED => job.widened::<_, RECTIFIED>(simd),
            SIGNED => job.widened::<_, SIGNED>(simd),
            _ => job.widened::<_, GENERAL>(simd),
        }),
    }
}

/// The arguments of [`slide`], whose condition therefore holds.
#[derive(Clone, Copy)]
struct Job<'a> {
    conv: &'a Conv,
    panel: Panel<'a>,
    strip_bytes: usize,
    runs: &'a [Run],
    lines: Lines<'a>,
}

/// The weights of a panel, and how they are applied.
trait Taps {
    /// The width of a strip.
    const BYTES: usize;
    /// Whether a pair of rows is finished beside the products of the next. That keeps an in-order core from waiting for
    /// either, and takes registers that x86 cannot spare.
    const FINISHES_LATE: bool = cfg!(target_arch = "aarch64");
    /// The three taps of one line.
    type Line: Copy;
    type Sums: Copy;

    /// # Safety
    /// Each tap must be readable for [`Taps::BYTES`].
    unsafe fn read(&self, taps: [*const u8; SIDE]) -> Self::Line;
    fn bias(&self) -> Self::Sums;
    /// Adds the products of `line` with one `row` of the window.
    fn add(&self, sums: Self::Sums, line: Self::Line, row: usize) -> Self::Sums;
    /// Finishes two rows, and stores the second and then the first.
    ///
    /// # Safety
    /// Each place must be writable for [`Taps::BYTES`].
    unsafe fn write(&self, sums: [Self::Sums; 2], places: [*mut u8; 2]);
}

impl Job<'_> {
    #[inline(always)]
    fn run<T: Taps>(&self, taps: &T) {
        assert!(self.strip_bytes == T::BYTES && self.lines.rows > 0);
        if self.lines.stride == 1 { self.run_at::<T, 1>(taps) } else { self.run_at::<T, 2>(taps) }
    }

    #[inline(always)]
    fn run_at<T: Taps, const STRIDE: usize>(&self, taps: &T) {
        let lines = self.lines;
        for &Run { first: mut strip, count } in self.runs {
            for _ in 0..count {
                // SAFETY: the strip has the width of `T`, and the rest is the condition of `slide`.
                unsafe { slide_down::<T, STRIDE>(taps, strip, lines) };
                unroll4!(SIDE, |tap| strip.taps[tap].first = strip.taps[tap].first.wrapping_add(lines.tap_period));
                strip.results.first = strip.results.first.wrapping_add(lines.result_period);
            }
        }
    }

    #[inline(always)]
    fn floats<S: Simd>(&self, simd: S) {
        if const { S::LAYOUT.sliding_float_bytes > 0 } {
            self.run_floats(simd);
        }
    }

    #[inline(never)]
    fn run_floats<S: Simd>(&self, simd: S) {
        let bounds = self.conv.numbers.bounds;
        enabled!(simd, {
            let bytes = const { S::LAYOUT.sliding_float_bytes };
            let weights = &self.panel.weights[..SIDE * SIDE * bytes];
            let weights_of = inlined!(|tap: usize| simd.floats(padded(&weights[tap * bytes..][..bytes])));
            self.run(&Floats {
                simd,
                weights: each!(|row| each!(|column| weights_of(SIDE * row + column))),
                bias: simd.floats(cast(self.panel.headers[0].start)),
                min: simd.floats([bounds.min; LANES]),
                max: simd.floats([bounds.max; LANES]),
            })
        });
    }

    #[inline(always)]
    fn choose_dot_products<S: DepthwiseI8>(&self, simd: S) {
        if const { S::LAYOUT.sliding_bytes <= LANES } {
            self.choose_mode::<S, 1>(simd);
        } else if const { S::LAYOUT.sliding_bytes == 2 * LANES } {
            self.choose_mode::<S, 2>(simd);
        } else {
            self.choose_mode::<S, 4>(simd);
        }
    }

    /// uint8 models, whose weights have two parts, nearly always rectify.
    #[inline(always)]
    fn choose_mode<S: DepthwiseI8, const V: usize>(&self, simd: S) {
        match (self.panel.mode, self.conv.weight_parts()) {
            (RECTIFIED, 1) => self.dot_products::<S, V, RECTIFIED, 1>(simd),
            (SIGNED, 1) => self.dot_products::<S, V, SIGNED, 1>(simd),
            (_, 1) => self.dot_products::<S, V, GENERAL, 1>(simd),
            (RECTIFIED, _) => self.dot_products::<S, V, RECTIFIED, 2>(simd),
            _ => self.dot_products::<S, V, GENERAL, 2>(simd),
        }
    }

    #[inline(never)]
    fn dot_products<S: DepthwiseI8, const V: usize, const MODE: u8, const PARTS: usize>(&self, simd: S) {
        enabled!(simd, {
            let vector_bytes = const { 4 * S::LAYOUT.sliding_bytes / V };
            let weights = &self.panel.weights[..PARTS * SIDE * V * vector_bytes];
            let vector_at = inlined!(|at: usize| simd.ints(padded(&weights[at * vector_bytes..][..vector_bytes])));
            // Where a flip would cost as much as a product, it is compiled only into the loop for two parts.
            let flip =
                if const { S::LAYOUT.signed_bytes && PARTS == 1 } { 0 } else { self.conv.numbers.flip(&S::LAYOUT) };
            self.run(&DotProducts::<S, V, MODE, PARTS> {
                weights: each!(|part| each!(|row| each!(|vector| vector_at((part * SIDE + row) * V + vector)))),
                flip,
                ends: Ends::new(simd, self),
            })
        });
    }

    #[inline(never)]
    #[cfg_attr(not(target_arch = "aarch64"), allow(dead_code))]
    fn widened<S: SlidingI16, const MODE: u8>(&self, simd: S) {
        let weights: &[[i16; HALF]] = &cast_slice(self.panel.weights)[..SIDE * SIDE];
        enabled!(simd, {
            self.run(&Widened::<S, MODE> {
                weights: each!(|row| each!(|column| simd.shorts(weights[SIDE * row + column]))),
                decoding: self.conv.numbers.values(),
                ends: Ends::new(simd, self),
            })
        });
    }
}

/// Takes two rows at a time, which share two of their lines.
///
/// # Safety
/// The strip must be as [`Strip`] says, for the width of `T`, and there must be a row.
#[inline(always)]
unsafe fn slide_down<T: Taps, const STRIDE: usize>(taps: &T, Strip { taps: columns, results }: Strip, lines: Lines) {
    // The lines above the image wrap around, to beyond it.
    let mut line = lines.above.wrapping_neg();
    let mut places: [_; SIDE] = each!(|tap| columns[tap].first.wrapping_add(line.wrapping_mul(columns[tap].step)));
    let mut next_line = inlined!(|| {
        let from = each!(|tap| select_unpredictable(line < lines.present, places[tap], lines.padding.as_ptr()));
        if const { T::BYTES >= PREFETCHING_STRIP } {
            prefetch(places[1].wrapping_add(lines.ahead));
        }
        places = each!(|tap| places[tap].wrapping_add(columns[tap].step));
        line = line.wrapping_add(1);
        // SAFETY: the caller vouches for the lines that are present, and the padding is as wide as any strip.
        unsafe { taps.read(from) }
    });

    let mut upper = next_line();
    let mut lower = if STRIDE == 1 { next_line() } else { upper };
    let mut next_rows = inlined!(|| {
        let first = taps.add(taps.bias(), upper, 0);
        if STRIDE == 1 {
            let first = taps.add(first, lower, 1);
            let second = taps.add(taps.bias(), lower, 0);
            upper = next_line();
            lower = next_line();
            [taps.add(first, upper, 2), taps.add(taps.add(second, upper, 1), lower, 2)]
        } else {
            let first = taps.add(first, next_line(), 1);
            let shared = next_line();
            let first = taps.add(first, shared, 2);
            let second = taps.add(taps.add(taps.bias(), shared, 0), next_line(), 1);
            upper = next_line();
            [first, taps.add(second, upper, 2)]
        }
    });

    let mut place = results.first;
    let mut sums = next_rows();
    for _ in 1..lines.rows.div_ceil(2) {
        let rows = [place, place.wrapping_add(results.step)];
        let early = if T::FINISHES_LATE { Some(next_rows()) } else { None };
        // SAFETY: another pair follows, so both are rows of the strip.
        unsafe { taps.write(sums, rows) };
        sums = if let Some(next) = early { next } else { next_rows() };
        place = rows[1].wrapping_add(results.step);
    }
    // A last row without a partner overwrites that partner.
    let partner = if lines.rows.is_multiple_of(2) { place.wrapping_add(results.step) } else { place };
    // SAFETY: both are rows of the strip.
    unsafe { taps.write(sums, [place, partner]) };
}

struct Floats<S: Simd> {
    simd: S,
    weights: [[S::Floats; SIDE]; SIDE],
    bias: S::Floats,
    min: S::Floats,
    max: S::Floats,
}

impl<S: Simd> Taps for Floats<S> {
    const BYTES: usize = S::LAYOUT.sliding_float_bytes;
    type Line = [S::Floats; SIDE];
    type Sums = S::Floats;

    #[inline(always)]
    unsafe fn read(&self, taps: [*const u8; SIDE]) -> Self::Line {
        // SAFETY: the condition is the caller's.
        each!(|tap| self.simd.floats(padded(unsafe { core::slice::from_raw_parts(taps[tap], Self::BYTES) })))
    }

    #[inline(always)]
    fn bias(&self) -> S::Floats {
        self.bias
    }

    #[inline(always)]
    fn add(&self, mut sums: S::Floats, line: Self::Line, row: usize) -> S::Floats {
        unroll4!(SIDE, |tap| sums = self.simd.mul_add_floats(line[tap], self.weights[row][tap], sums));
        sums
    }

    #[inline(always)]
    unsafe fn write(&self, sums: [S::Floats; 2], places: [*mut u8; 2]) {
        unroll4!(2, |turn| {
            let lanes = self.simd.float_lanes(self.simd.clamp_floats(sums[1 - turn], self.min, self.max));
            // SAFETY: the caller vouches for the place, and a strip is no wider than a vector.
            unsafe { places[1 - turn].copy_from_nonoverlapping(lanes.as_ptr().cast(), Self::BYTES) };
        });
    }
}

/// What starts and finishes sums of bytes. Where a strip is half a vector, two rows are finished as one.
struct Ends<S: Simd, const V: usize, const MODE: u8> {
    simd: S,
    bias: [S::Ints; V],
    rescales: [S::Rescale; V],
    encoding: Encoding,
}

/// The first halves of two vectors.
#[inline(always)]
fn joined(first: [i32; LANES], second: [i32; LANES]) -> [i32; LANES] {
    let [[first, _], [second, _]]: [[[i32; HALF]; 2]; 2] = cast([first, second]);
    cast([first, second])
}

impl<S: Simd, const V: usize, const MODE: u8> Ends<S, V, MODE> {
    const IS_HALF: bool = S::LAYOUT.sliding_bytes == HALF;

    #[inline(always)]
    fn new(simd: S, job: &Job) -> Self {
        let headers = &job.panel.headers[..V];
        let prepare = inlined!(|multipliers: &Multipliers| {
            let parts: [[i32; LANES]; 3] = cast(*multipliers);
            let doubled = cast(each!(3, |part| joined(parts[part], parts[part])));
            simd.prepare::<MODE>(if Self::IS_HALF { &doubled } else { multipliers })
        });
        Self {
            simd,
            bias: each!(|vector| simd.ints(headers[vector].start)),
            rescales: each!(|vector| prepare(&cast_ref::<_, FixedHeader>(&headers[vector]).multipliers)),
            encoding: Encoding::from(job.conv.numbers.zero_points.output).in_mode::<MODE>(),
        }
    }

    /// [`Taps::write`] for strips of half a vector.
    ///
    /// # Safety
    /// Each place must be writable for that.
    #[inline(always)]
    unsafe fn write_halves(&self, [first, second]: [S::Ints; 2], places: [*mut u8; 2]) {
        let simd = self.simd;
        let sums = simd.ints(joined(simd.lanes(first), simd.lanes(second)));
        let halves: [u64; 2] = cast(simd.requantize::<MODE>(sums, &self.rescales[0], self.encoding));
        // SAFETY: the condition is the caller's.
        unroll4!(2, |turn| unsafe { places[1 - turn].cast::<u64>().write_unaligned(halves[1 - turn]) });
    }
}

/// Each lane has the three taps of a line side by side, for one dot product. `PARTS` is [`Conv::weight_parts`].
struct DotProducts<S: Simd, const V: usize, const MODE: u8, const PARTS: usize> {
    weights: [[[S::Ints; V]; SIDE]; PARTS],
    flip: u8,
    ends: Ends<S, V, MODE>,
}

impl<S: DepthwiseI8, const V: usize, const MODE: u8, const PARTS: usize> Taps for DotProducts<S, V, MODE, PARTS> {
    const BYTES: usize = S::LAYOUT.sliding_bytes;
    type Line = [S::Ints; V];
    type Sums = [S::Ints; V];

    #[inline(always)]
    unsafe fn read(&self, taps: [*const u8; SIDE]) -> Self::Line {
        // SAFETY: the condition is the caller's.
        let [a, b, c] = each!(|tap| padded(unsafe { core::slice::from_raw_parts(taps[tap], Self::BYTES) }));
        // The fourth weight is zero.
        self.ends.simd.interleave([a, b, c, c], self.flip)
    }

    #[inline(always)]
    fn bias(&self) -> Self::Sums {
        self.ends.bias
    }

    #[inline(always)]
    fn add(&self, mut sums: Self::Sums, line: Self::Line, row: usize) -> Self::Sums {
        let simd = self.ends.simd;
        unroll4!(PARTS, |part| {
            unroll4!(V, |at| sums[at] = simd.dot_bytes(sums[at], line[at], self.weights[part][row][at]));
        });
        sums
    }

    #[inline(always)]
    unsafe fn write(&self, sums: [Self::Sums; 2], places: [*mut u8; 2]) {
        let Ends { simd, ref rescales, encoding, .. } = self.ends;
        if const { Self::BYTES == HALF } {
            // SAFETY: the condition is the caller's.
            return unsafe { self.ends.write_halves([sums[0][0], sums[1][0]], places) };
        }
        unroll4!(2, |turn| {
            let values: [_; V] = each!(|at| simd.rescale::<MODE>(sums[1 - turn][at], &rescales[at]));
            // SAFETY: the condition is the caller's.
            let output = unsafe { core::slice::from_raw_parts_mut(places[1 - turn], Self::BYTES) };
            simd.store_strip(values, encoding, output);
        });
    }
}

/// Values and weights have 16 bits, and are less their zero points.
#[cfg_attr(not(target_arch = "aarch64"), allow(dead_code))]
struct Widened<S: SlidingI16, const MODE: u8> {
    weights: [[S::Shorts; SIDE]; SIDE],
    decoding: Decoding,
    ends: Ends<S, 1, MODE>,
}

impl<S: SlidingI16, const MODE: u8> Taps for Widened<S, MODE> {
    const BYTES: usize = HALF;
    type Line = [S::Shorts; SIDE];
    type Sums = S::Ints;

    #[inline(always)]
    unsafe fn read(&self, taps: [*const u8; SIDE]) -> Self::Line {
        // SAFETY: the condition is the caller's.
        each!(|tap| self.ends.simd.widen_half(unsafe { taps[tap].cast::<[u8; HALF]>().read() }, self.decoding))
    }

    #[inline(always)]
    fn bias(&self) -> S::Ints {
        self.ends.bias[0]
    }

    #[inline(always)]
    fn add(&self, mut sums: S::Ints, line: Self::Line, row: usize) -> S::Ints {
        unroll4!(SIDE, |tap| sums = self.ends.simd.multiply_add_half(sums, line[tap], self.weights[row][tap]));
        sums
    }

    #[inline(always)]
    unsafe fn write(&self, sums: [S::Ints; 2], places: [*mut u8; 2]) {
        // SAFETY: the condition is the caller's.
        unsafe { self.ends.write_halves(sums, places) }
    }
}
