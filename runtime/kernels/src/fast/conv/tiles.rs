//! The innermost loops: one panel over one group of pixels.

use bytemuck::cast;

use super::SAFE_PRODUCTS;
use super::finish::{Rescaler, Target, spill};
use super::numbers::Kind;
use crate::fast::layout::{Layout, Operands, Step};
use crate::fast::simd::{DEPTHWISE_PIXELS, FETCHED, Factors, LANES, Simd, Sums};

/// The pixels that all panels visit before moving on, so that their values and results stay in the first-level cache.
/// It is a whole number of every kind of tile.
pub(super) const GROUP: usize = 120;

pub(super) struct Pass<'a> {
    pub(super) band: &'a [u8],
    pub(super) pixels: usize,
    /// Where each pixel's window starts. Past the last pixel they are other valid ones, for a tile to read.
    pub(super) origins: &'a [u32; GROUP],
    /// What is added to all of a pixel's sums.
    pub(super) starts: Option<&'a [i32; GROUP]>,
    pub(super) offsets: &'a [u32],
    pub(super) target: Target<'a>,
}

/// Expands `$action!(P, V, WIDTH)` for the one tile of `$layout` that is `$width` wide.
macro_rules! with_tile {
    ($layout:expr, $width:expr, $action:ident) => {
        with_tile!($layout, $width, $action; 5 4 64, 8 3 48, 8 2 32, 8 1 16, 5 1 16, 4 1 16, 8 1 8, 5 1 8, 4 1 8)
    };
    ($layout:expr, $width:expr, $action:ident; $($pixels:literal $vectors:literal $lanes:literal),*) => {$(
        if const { $layout.has_tile($pixels, $lanes) } {
            if $width == $lanes {
                $action!($pixels, $vectors, $lanes);
            }
        }
    )*};
}
pub(super) use with_tile;

/// Calls `$method::<.., STEPS>` for a `$burst` that is 1 or that of `$step`.
macro_rules! with_burst {
    ($step:expr, $burst:expr, $receiver:ident . $method:ident :: <$($generic:tt),*> $arguments:tt) => {
        match $burst {
            1 => $receiver.$method::<$($generic,)* 1> $arguments,
            _ => {
                if const { $step.burst == 2 } {
                    $receiver.$method::<$($generic,)* 2> $arguments
                } else if const { $step.burst == 4 } {
                    $receiver.$method::<$($generic,)* 4> $arguments
                }
            }
        }
    };
}
pub(super) use with_burst;

impl<'a> Pass<'a> {
    /// Calls `tile` with the factors of each `P` pixels, the first one's number and how many of them exist.
    #[inline(always)]
    fn each_tile<const P: usize>(
        &mut self,
        weights_per_offset: usize,
        mut tile: impl FnMut(Factors<'a, P>, [usize; 2], &mut Target<'a>),
    ) {
        let (band, offsets, weights, pixels) =
            (self.band.as_ptr(), self.offsets, self.target.panel.weights, self.pixels);
        assert!(
            weights.len() / weights_per_offset >= offsets.len() && !offsets.is_empty(),
            "a panel is short of weights"
        );
        // A copy of its own cannot change under the stores, so it stays in registers.
        let mut target = Target { results: core::mem::take(&mut self.target.results), ..self.target };
        for (origins, number) in self.origins.as_chunks::<P>().0.iter().zip(0..pixels.div_ceil(P)) {
            let (mut windows, ahead) =
                ([band; P], weights.as_ptr_range().end.wrapping_add(number * offsets.len() * FETCHED));
            unrolled!(pixel < P => windows[pixel] = band.wrapping_add(origins[pixel] as usize));
            tile(
                Factors { windows, offsets, weights: weights.as_ptr(), ahead },
                [number * P, P.min(pixels - number * P)],
                &mut target,
            );
        }
    }

    /// Runs a matrix panel that has room for `width` channels.
    ///
    /// # Safety
    /// The band must hold `burst` steps of `operands` from every origin plus every offset.
    pub(super) unsafe fn matrix<S: Simd>(&mut self, simd: S, operands: Operands, width: usize, burst: usize) {
        let is_bytes = self.target.numbers.kind() == Kind::Bytes;
        macro_rules! run {
            ($pixels:literal, $vectors:literal, $lanes:literal) => {
                // SAFETY: the condition is the caller's.
                return unsafe {
                    match operands {
                        Operands::Floats => {
                            with_burst!(
                                Layout::FLOATS,
                                burst,
                                self.floats::<_, $pixels, $vectors, $lanes>(simd.plain())
                            )
                        }
                        Operands::Bytes if const { S::LAYOUT.bytes.is_some() } => with_burst!(
                            S::LAYOUT.step(Operands::Bytes),
                            burst,
                            self.bytes::<S, $pixels, $vectors, $lanes, false>(simd)
                        ),
                        _ if const { !S::LAYOUT.has_dots } && is_bytes => {
                            with_burst!(S::LAYOUT.shorts, burst, self.bytes::<S, $pixels, $vectors, $lanes, true>(simd))
                        }
                        _ if const { S::LAYOUT.has_plain_shorts() } => {
                            with_burst!(
                                S::LAYOUT.shorts,
                                burst,
                                self.shorts::<_, $pixels, $vectors, $lanes>(simd.plain())
                            )
                        }
                        _ => with_burst!(S::LAYOUT.shorts, burst, self.shorts::<S, $pixels, $vectors, $lanes>(simd)),
                    }
                }
            };
        }
        with_tile!(S::LAYOUT, width, run);
        unreachable!("there is a tile of every width")
    }

    /// # Safety
    /// As for [`Pass::matrix`], as are the next two.
    #[inline(never)]
    unsafe fn bytes<
        S: Simd,
        const P: usize,
        const V: usize,
        const WIDTH: usize,
        const IS_WIDENED: bool,
        const STEPS: usize,
    >(
        &mut self,
        simd: S,
    ) {
        let (Step { size, depth, .. }, panel, starts) = (
            S::LAYOUT.step(if IS_WIDENED { Operands::Shorts } else { Operands::Bytes }),
            self.target.panel,
            self.starts,
        );
        enabled!(simd, {
            let (rescaler, headers) = (Rescaler::<S, V>::new(simd, panel, self.target.numbers), &panel.headers[..V]);
            self.each_tile::<P>(
                WIDTH * STEPS * depth * size,
                #[inline(always)]
                |factors, pixels, target| {
                    let mut sums = [each!(|vector| simd.ints(headers[vector][0])); P];
                    if const { !IS_WIDENED } {
                        if let Some(starts) = starts {
                            let starts = &starts[pixels[0]..][..P];
                            unrolled!(pixel < P => {
                                unrolled!(vector < V => {
                                    sums[pixel][vector] = simd.add(sums[pixel][vector], simd.splat(starts[pixel]))
                                }; 0 1 2 3);
                            });
                        }
                        // SAFETY: the caller vouches for the values, and `each_tile` has checked the weights.
                        unsafe { simd.byte_products::<P, V, WIDTH, STEPS>(&mut sums, factors) };
                    } else {
                        // SAFETY: the same.
                        unsafe { simd.short_products::<P, V, WIDTH, STEPS>(&mut sums, factors) };
                    }
                    rescaler.write::<P, WIDTH>(sums, pixels, target);
                },
            );
        });
    }

    #[inline(never)]
    unsafe fn shorts<S: Simd, const P: usize, const V: usize, const WIDTH: usize, const STEPS: usize>(
        &mut self,
        simd: S,
    ) {
        let (products, headers) = (STEPS * S::LAYOUT.shorts.depth, &self.target.panel.headers[..V]);
        let is_wide = self.target.numbers.kind() == Kind::WideShorts;
        let at_once = if is_wide { SAFE_PRODUCTS / products } else { self.offsets.len().max(1) };
        enabled!(simd, {
            self.each_tile::<P>(
                2 * WIDTH * products,
                #[inline(always)]
                |mut factors, [first, count], target| {
                    let mut totals = [[[0; LANES]; V]; P];
                    for offsets in factors.offsets.chunks(at_once) {
                        let mut sums =
                            [each!(|vector| if is_wide { simd.splat(0) } else { simd.ints(headers[vector][0]) },); P];
                        // SAFETY: the caller vouches for the values, and `each_tile` has checked the weights of all offsets.
                        unsafe { simd.short_products::<P, V, WIDTH, STEPS>(&mut sums, Factors { offsets, ..factors }) };
                        factors.weights = factors.weights.wrapping_add(2 * WIDTH * products * offsets.len());
                        let sums = spill(simd, sums);
                        if !is_wide {
                            return target.write_narrow(simd.plain(), sums[..count].as_flattened(), V, first);
                        }
                        add_wide(&mut totals, &sums);
                    }
                    target.write_wide(simd.plain(), totals[..count].as_flattened(), V, first);
                },
            );
        },);
    }

    #[inline(never)]
    unsafe fn floats<S: Simd, const P: usize, const V: usize, const WIDTH: usize, const STEPS: usize>(
        &mut self,
        simd: S,
    ) {
        let headers = &self.target.panel.headers[..V];
        enabled!(simd, {
            self.each_tile::<P>(
                4 * WIDTH * STEPS,
                #[inline(always)]
                |factors, pixels, target| {
                    let mut sums = [each!(|vector| simd.floats(cast(headers[vector][0])),); P];
                    // SAFETY: the caller vouches for the values, and `each_tile` has checked the weights.
                    unsafe { simd.float_products::<P, V, WIDTH, STEPS>(&mut sums, factors) };
                    target.write_floats::<S, P, V, WIDTH>(simd, sums, pixels);
                },
            );
        },);
    }

    /// Runs a depthwise panel.
    ///
    /// # Safety
    /// The band must hold a depthwise tile's width of `operands` from every origin plus every offset.
    pub(super) unsafe fn depthwise<S: Simd>(&mut self, simd: S, operands: Operands) {
        // SAFETY: the condition is the caller's, and `WIDTH` is the tile's.
        unsafe {
            if const { S::LAYOUT.depthwise_width == LANES && S::LAYOUT.has_plain_shorts() } {
                self.depthwise_tiles::<_, 1, LANES>(simd.plain(), operands);
            } else if const { S::LAYOUT.depthwise_width == LANES } {
                self.depthwise_tiles::<S, 1, LANES>(simd, operands);
            } else {
                self.depthwise_tiles::<S, 2, { 2 * LANES }>(simd, operands);
            }
        }
    }

    /// # Safety
    /// As for [`Pass::depthwise`].
    #[inline(never)]
    unsafe fn depthwise_tiles<S: Simd, const V: usize, const WIDTH: usize>(&mut self, simd: S, operands: Operands) {
        const P: usize = DEPTHWISE_PIXELS;
        let (panel, kind) = (self.target.panel, self.target.numbers.kind());
        let headers = &panel.headers[..V];
        if operands == Operands::Floats {
            return enabled!(simd, {
                self.each_tile::<P>(
                    4 * WIDTH,
                    #[inline(always)]
                    |factors, pixels, target| {
                        let mut sums = [each!(|vector| simd.floats(cast(headers[vector][0]))); P];
                        factors.for_each(
                            4 * WIDTH,
                            #[inline(always)]
                            |values, weights| {
                                unrolled!(vector < V => {
                            // SAFETY: the caller vouches for the values, and `each_tile` has checked the weights.
                            let read =
                                |from: *const u8| unsafe { from.cast::<[f32; LANES]>().add(vector).read_unaligned() };
                            let weights = simd.floats(read(weights));
                            unrolled!(pixel < P => {
                                sums[pixel][vector] =
                                    simd.mul_add_floats(simd.floats(read(values[pixel])), weights, sums[pixel][vector])
                            }; 0 1 2 3)
                        }; 0 1)
                            },
                        );
                        target.write_floats::<S, P, V, WIDTH>(simd, sums, pixels);
                    },
                );
            });
        }
        enabled!(simd, {
            let rescaler = Rescaler::<S, V>::new(simd, panel, self.target.numbers);
            let bias =
                each!(|vector| if kind == Kind::WideShorts { simd.splat(0) } else { simd.ints(headers[vector][0]) },);
            self.each_tile::<P>(
                2 * WIDTH,
                #[inline(always)]
                |factors, [first, count], target| {
                    let mut sums = [bias; P];
                    // SAFETY: the caller vouches for the values, and `each_tile` has checked the weights.
                    unsafe { simd.depthwise_products(&mut sums, factors) };
                    unrolled!(pixel < P => sums[pixel] = simd.order_depthwise(sums[pixel]); 0 1 2 3);
                    if kind == Kind::WideShorts {
                        let mut totals = [[[0; LANES]; V]; P];
                        add_wide(&mut totals, &spill(simd, sums));
                        target.write_wide(simd.plain(), totals[..count].as_flattened(), V, first);
                    } else {
                        rescaler.write::<P, WIDTH>(sums, [first, count], target);
                    }
                },
            );
        },);
    }
}

#[inline(always)]
fn add_wide<const P: usize, const V: usize>(totals: &mut Sums<[i64; LANES], P, V>, sums: &Sums<[i32; LANES], P, V>) {
    for (total, &sum) in totals.as_flattened_mut().as_flattened_mut().iter_mut().zip(sums.as_flattened().as_flattened())
    {
        *total += i64::from(sum);
    }
}
