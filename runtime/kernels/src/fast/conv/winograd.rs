//! Convolution with a 3 x 3 window and a stride of 1, by Winograd's minimal filtering F(2 x 2, 3 x 3).
//!
//! A *square* of 2 x 2 outputs depends on 4 x 4 inputs `d`, and is `A' ((G g G') * (B' d B)) A`, where `g` is the window's
//! weights and `*` multiplies element by element. That takes 16 products in place of 36. Summed over the input channels,
//! each of the 16 *positions* is a GEMM, with a row for each square. See Lavin and Gray, *Fast Algorithms for
//! Convolutional Neural Networks* (2015).
//!
//! ```text
//!      | 1  0 -1  0 |          | 2  0  0 |
//! B' = | 0  1  1  0 |     2G = | 1  1  1 |     A' = | 1  1  1  0 |
//!      | 0 -1  1  0 |          | 1 -1  1 |          | 0  1 -1 -1 |
//!      | 0  1  0 -1 |          | 0  0  2 |
//! ```
//!
//! Integers take `2G`, which is whole, and so give exactly four times each sum. Transformed values stay within 1,020 of
//! zero and weights within 2,295, which suits the 16-bit tiles but not those that multiply bytes.
//!
//! Floats are added before they are multiplied. So a result's error follows the largest value in its window, whatever that
//! one's weight, and an infinite value gives NaN.

use bytemuck::{Zeroable, cast};

use super::band::{Band, BandBudget};
use super::epilogue::{Destination, Epilogue, Mappings, Requantizer, Rows, SPARE_BYTES};
use super::header::Header;
use super::numbers::Kind;
use super::pack::{Panel, Sections};
use super::tile_shape::TileShape;
use super::tiles::{Offsets, Pass, PixelBlock};
use super::{Conv, Numbers};
use crate::fast::bytes::padded;
use crate::fast::layout::{Layout, Operands};
use crate::fast::pipeline::Pipeline;
use crate::fast::simd::{LANES, Simd};
use crate::reference::arithmetic::Bounds;
use crate::{ConvShape, Cpu, Stop, Window};

/// The side of a square's input, and the GEMMs.
const SIDE: usize = 4;
pub(super) const POSITIONS: usize = SIDE * SIDE;
/// The squares that go through the GEMMs together, and so share each load of the weights. Every MR divides it.
const SQUARES_AT_ONCE: usize = 40;
/// With fewer squares in an image, loading the larger weights takes longer than the products that are saved.
const MIN_SQUARES: u64 = 24;
/// Half as many are enough up to this product of the channels, as the weights then stay in the second-level cache.
const FEW_WEIGHTS: u32 = 8 << 10;
/// Up to this many input channels, four times a sum of integers is sure to fit 32 bits: 4 * 9 * 255 * 255 * 512 does.
/// It also bounds the memory that the weights grow by.
const MAX_CHANNELS: u32 = 512;
/// The bytes of a band. Each value is read only for its transform, so it need only fit the second-level cache.
const BAND_BYTES: u64 = 256 << 10;
const VECTOR_BYTES: usize = 4 * LANES;

/// Whether a convolution is quicker this way.
pub(super) fn suits(shape: &ConvShape, numbers: &Numbers, layout: &Layout) -> bool {
    let ConvShape { window: Window { rows, columns, .. }, input_channels, output_channels, groups } = *shape;
    let has_window = [rows, columns].iter().all(|axis| (axis.size, axis.stride, axis.dilation) == (3, 1, 1));
    let has_numbers = match numbers.kind() {
        Kind::Floats => true,
        Kind::Bytes | Kind::Dynamic => !layout.has_dot_products && !numbers.is_real(),
        _ => false,
    };
    if !has_window || !has_numbers || groups > 1 || input_channels.max(output_channels) > MAX_CHANNELS {
        return false;
    }
    // Products grow with the product of the channels, and transforms with their sum. Bytes that would otherwise be
    // multiplied in pairs have the most to make up for, as the 16-bit tile has half their speed on a Cortex-A72.
    let has_pairs = numbers.kind() == Kind::Bytes && layout.gemm_i8.is_some();
    let least_ratio = if has_pairs { 16 } else { 8 };
    let weights = input_channels * output_channels;
    let least_squares = if weights <= FEW_WEIGHTS && !has_pairs { MIN_SQUARES / 2 } else { MIN_SQUARES };
    let has_channels = weights >= least_ratio * (input_channels + output_channels);
    let squares = u64::from(rows.output.div_ceil(2)) * u64::from(columns.output.div_ceil(2));
    // An odd side wastes a row or a column, and a square is allowed to have one output in five idle.
    let is_filled = 5 * u64::from(rows.output) * u64::from(columns.output) >= 16 * squares;
    has_channels && squares >= least_squares && is_filled
}

/// `band` with room for whole squares.
pub(super) fn size_band(band: Band, threads: u32) -> Option<Band> {
    let across = band.window.columns.output.div_ceil(2);
    let rows = 2 * (3 * SQUARES_AT_ONCE as u32).div_ceil(across);
    let sized = in_whole_squares(band).sized(BandBudget { length: BAND_BYTES, rows, threads })?;
    Some(Band { window: band.window, rows: sized.rows.next_multiple_of(2), ..sized })
}

/// `band` as it is filled, with one more column of padding if its width is odd.
pub(super) fn in_whole_squares(mut band: Band) -> Band {
    band.window.columns.output = band.window.columns.output.next_multiple_of(2);
    band
}

/// The bytes from one position to the next, and from one square to the next, in a buffer.
#[derive(Clone, Copy)]
struct Pitches {
    position: usize,
    square: usize,
}

impl Pitches {
    /// The spare cache line keeps a tile's rows out of one set of the cache.
    fn for_bytes(position: usize) -> Self {
        Self { position, square: POSITIONS * position + VECTOR_BYTES }
    }

    fn buffer_length(self) -> usize {
        SQUARES_AT_ONCE * self.square
    }
}

/// Some squares of a band, in the order of their rows.
#[derive(Clone, Copy)]
struct Squares {
    first: usize,
    count: usize,
    /// The squares in a row.
    across: usize,
}

impl Squares {
    /// The row and the column of each one's first output.
    #[inline(always)]
    fn corners(self) -> impl Iterator<Item = [usize; 2]> {
        let next = move |&[row, column]: &[usize; 2]| {
            Some(if column + 2 < 2 * self.across { [row, column + 2] } else { [row + 2, 0] })
        };
        core::iter::successors(Some([self.first / self.across * 2, self.first % self.across * 2]), next)
            .take(self.count)
    }
}

/// The bytes of scratch beside a band, for pixels of `pixel_bytes` and panels of `nr` channels.
pub(super) fn scratch_length(pixel_bytes: usize, nr: usize) -> usize {
    value_pitches(pixel_bytes).buffer_length() + product_pitches(nr).buffer_length()
}

fn value_pitches(pixel_bytes: usize) -> Pitches {
    Pitches::for_bytes(pixel_bytes.next_multiple_of(VECTOR_BYTES))
}

fn product_pitches(nr: usize) -> Pitches {
    Pitches::for_bytes(nr * size_of::<i32>())
}

impl Conv {
    /// Computes the `results` of one band.
    pub(super) fn sweep_squares(
        &self,
        cpu: Cpu,
        packed: &Sections,
        (band, mappings): (&[u8], Mappings),
        buffer: &mut [u8],
        results: &mut [u8],
        mut stop: Stop,
    ) {
        let width = self.band.window.columns.output as usize;
        let result_bytes = self.numbers.output_bytes();
        let pitch = self.channels as usize * result_bytes;
        let rows = results.len() / pitch / width;
        let across = width.div_ceil(2);
        let all_squares = across * rows.div_ceil(2);
        let full_nr = self.sizes.nr as usize;
        let value_pitches = value_pitches(self.band.pixel_bytes as usize);
        let product_pitches = product_pitches(full_nr);
        let (values, products) = buffer.split_at_mut(value_pitches.buffer_length());
        let origins: [u32; SQUARES_AT_ONCE] = core::array::from_fn(|square| (square * value_pitches.square) as u32);
        let offsets = Offsets::new(&packed.offsets.all()[..packed.offsets.all().len() / POSITIONS]);
        // The GEMMs start from zero, and leave their sums as they are.
        let headers = &[Header::zeroed(); 4];
        let numbers = &Numbers::floats(Bounds::NONE);
        let mut block = PixelBlock::EMPTY;
        let mut spare = [0; SPARE_BYTES];
        let pipeline = Pipeline::current();

        for first in (0..all_squares).step_by(SQUARES_AT_ONCE) {
            let squares = Squares { first, count: SQUARES_AT_ONCE.min(all_squares - first), across };
            choose!(Simd, cpu, |simd| self.transform_values(simd, band, squares, values));
            block.set(&origins[..squares.count]);
            for index in 0..self.sizes.panels as usize {
                let panel = self.panel(packed, 0, index);
                let nr = full_nr.min(self.sizes.padded_channels as usize - panel.first);
                for (position, weights) in panel.weights.chunks_exact(panel.weights.len() / POSITIONS).enumerate() {
                    let products = &mut products[position * product_pitches.position..];
                    let destination = Destination::new(products, product_pitches.square, 4 * nr, &mut spare);
                    let mut pass = Pass {
                        band: &values[position * value_pitches.position..],
                        block: &block,
                        offsets,
                        corrections: None,
                        epilogue: Epilogue {
                            numbers,
                            mappings,
                            panel: Panel { headers, weights, ..panel },
                            destination,
                        },
                        pipeline,
                    };
                    let shape = TileShape { nr, unroll: self.sizes.unroll as usize, pixels: squares.count };
                    pass.plain_sums(cpu, self.operands(), shape);
                }
                let channels = nr.min(self.channels as usize - panel.first);
                for vector in 0..channels.div_ceil(LANES) {
                    let results = &mut results[(panel.first + vector * LANES) * result_bytes..];
                    let length = LANES.min(channels - vector * LANES) * result_bytes;
                    let mut epilogue = Epilogue {
                        numbers: &self.numbers,
                        mappings,
                        panel: Panel { headers: &panel.headers[vector..], ..panel },
                        destination: Destination::new(results, pitch, length, &mut spare),
                    };
                    let products = &products[vector * VECTOR_BYTES..];
                    let finish = Finish { products, pitches: product_pitches, squares, rows, width };
                    choose!(Simd, cpu, |simd| finish.run(simd, &mut epilogue));
                }
                if stop.is_due_after((squares.count * nr).saturating_mul(self.depth())) {
                    return;
                }
            }
        }
    }

    /// Writes `B' d B` for each square.
    #[inline(never)]
    fn transform_values<S: Simd>(&self, simd: S, band: &[u8], squares: Squares, values: &mut [u8]) {
        enabled!(simd, {
            if self.operands() == Operands::F32 {
                let read = inlined!(|bytes: &[u8]| simd.floats(padded(bytes)));
                let write = inlined!(|vector| cast(simd.float_lanes(vector)));
                self.transform_with::<S, _>(band, squares, values, read, floats(simd), write);
            } else if const { !S::LAYOUT.has_dot_products } {
                let read = inlined!(|bytes: &[u8]| simd.ints(padded(bytes)));
                let write = inlined!(|vector| cast(simd.lanes(vector)));
                let shorts =
                    Group { add: inlined!(|a, b| simd.add_shorts(a, b)), sub: inlined!(|a, b| simd.sub_shorts(a, b)) };
                self.transform_with::<S, _>(band, squares, values, read, shorts, write);
            }
        });
    }

    /// Takes one register of channels at a time, so that all 16 positions stay in registers.
    #[inline(always)]
    fn transform_with<S: Simd, T: Copy>(
        &self,
        band: &[u8],
        squares: Squares,
        values: &mut [u8],
        read: impl Fn(&[u8]) -> T,
        Group { add, sub }: Group<impl Fn(T, T) -> T, impl Fn(T, T) -> T>,
        write: impl Fn(T) -> [u8; VECTOR_BYTES],
    ) {
        let register = const { if S::LAYOUT.has_vectors_in_memory { VECTOR_BYTES } else { S::LAYOUT.register_bytes } };
        let pixel = self.band.pixel_bytes as usize;
        let line = self.band.line_length();
        let pitches = value_pitches(pixel);
        let length = pixel.next_multiple_of(register);
        let reach = line.saturating_add(pixel).saturating_mul(SIDE - 1).saturating_add(length);
        assert!(length >= pixel && pitches.position >= length && pitches.square / POSITIONS >= pitches.position);
        let transform = inlined!(|[a, b, c, d]: [T; SIDE]| [sub(a, c), add(b, c), sub(c, b), sub(b, d)]);

        for ([row, column], values) in squares.corners().zip(values.chunks_exact_mut(pitches.square)) {
            let inputs = &band[row * line + column * pixel..][..reach];
            for start in (0..length).step_by(register) {
                let rows: [_; SIDE] = each!(|row| {
                    transform(each!(|column| {
                        let at = row * line + column * pixel + start;
                        // SAFETY: `inputs` was cut to the last register of the last pixel.
                        read(unsafe { inputs.get_unchecked(at..at + register) })
                    }))
                });
                unroll4!(SIDE, |column| {
                    let transformed = transform(each!(|row| rows[row][column]));
                    unroll4!(SIDE, |row| {
                        let at = (SIDE * row + column) * pitches.position + start;
                        // SAFETY: by the assertion, a square has room for `length` bytes at each position.
                        unsafe { values.get_unchecked_mut(at..at + register) }
                            .copy_from_slice(&write(transformed[row])[..register]);
                    });
                });
            }
        }
    }
}

/// The addition and the subtraction of some kind of vector.
struct Group<Add, Sub> {
    add: Add,
    sub: Sub,
}

#[inline(always)]
#[expect(clippy::type_complexity, reason = "closures have no names")]
fn floats<S: Simd>(
    simd: S,
) -> Group<impl Fn(S::Floats, S::Floats) -> S::Floats, impl Fn(S::Floats, S::Floats) -> S::Floats> {
    Group { add: inlined!(move |a, b| simd.add_floats(a, b)), sub: inlined!(move |a, b| simd.sub_floats(a, b)) }
}

/// Turns one vector of channels' products into results.
#[derive(Clone, Copy)]
struct Finish<'a> {
    products: &'a [u8],
    pitches: Pitches,
    squares: Squares,
    /// The outputs of the band, which may end within a square.
    rows: usize,
    width: usize,
}

impl Finish<'_> {
    #[inline(never)]
    fn run<S: Simd>(self, simd: S, epilogue: &mut Epilogue) {
        let start = epilogue.panel.headers[0].start;
        enabled!(simd, {
            if epilogue.numbers.kind() == Kind::Floats {
                let bias = simd.floats(cast(start));
                let read = inlined!(|bytes| simd.floats(cast(bytes)));
                let write = inlined!(|sums: [_; 2], rows| {
                    epilogue.write_floats::<S, 2, 1, LANES>(simd, each!(|at| [simd.add_floats(sums[at], bias)]), rows);
                });
                self.each_row(read, floats(simd), write);
            } else if const { !S::LAYOUT.has_dot_products } {
                let bias = simd.ints(start);
                let requantizer = Requantizer::<S, 1>::new(simd, epilogue.panel, epilogue.numbers);
                let read = inlined!(|bytes| simd.ints(cast(bytes)));
                let ints = Group { add: inlined!(|a, b| simd.add(a, b)), sub: inlined!(|a, b| simd.sub(a, b)) };
                let write = inlined!(|sums: [_; 2], rows| {
                    let sums = each!(|at| [simd.add(simd.shift_right(sums[at], 2), bias)]);
                    requantizer.write::<2, LANES>(sums, rows, epilogue);
                });
                self.each_row(read, ints, write);
            }
        });
    }

    /// Calls `write` with each row of `A' m A`, for each square's products `m`.
    #[inline(always)]
    fn each_row<T: Copy>(
        self,
        read: impl Fn([u8; VECTOR_BYTES]) -> T,
        Group { add, sub }: Group<impl Fn(T, T) -> T, impl Fn(T, T) -> T>,
        mut write: impl FnMut([T; 2], Rows),
    ) {
        let Self { products, pitches, squares, rows, width } = self;
        let reach = pitches.position.saturating_mul(POSITIONS - 1).saturating_add(VECTOR_BYTES);
        for (number, [row, column]) in squares.corners().enumerate() {
            let products = &products[number * pitches.square..][..reach];
            let across = inlined!(|row: usize| {
                let [a, b, c, d] = each!(|column| {
                    // SAFETY: `products` was cut to the last position.
                    read(unsafe {
                        products
                            .as_ptr()
                            .add((SIDE * row + column) * pitches.position)
                            .cast::<[u8; VECTOR_BYTES]>()
                            .read()
                    })
                });
                [add(add(a, b), c), sub(sub(b, c), d)]
            });
            let [second, third] = [across(1), across(2)];
            let place = Rows { first: row * width + column, count: 2.min(width - column) };
            let first = across(0);
            write(each!(|at| add(add(first[at], second[at]), third[at])), place);
            if row + 1 < rows {
                let fourth = across(3);
                write(
                    each!(|at| sub(sub(second[at], third[at]), fourth[at])),
                    Rows { first: place.first + width, ..place },
                );
            }
        }
    }
}
