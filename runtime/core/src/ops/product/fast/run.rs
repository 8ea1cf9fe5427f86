//! The steps that products take on the fast kernels.

use bytemuck::cast_slice;
use edgerun_kernels::fast::conv::{Constants, Conv, Filter, Packed};
use edgerun_kernels::fast::{Workers, dense, dynamic};
use edgerun_kernels::reference::arithmetic::{
    Accumulator, Arithmetic, Bounds, Dynamic, Factor, Float, Integer, ZeroPoints,
};
use edgerun_kernels::{Cpu, Multiplier, Unaligned, Walk};

use crate::ops::prelude::*;
use crate::plan::Reads;

/// The operands in which a convolution's step finds its weights and its geometry.
pub(in crate::ops) trait PackedConstants: Pod + Sync {
    const KERNEL: Shared;
    const DYNAMIC_KERNEL: Shared;

    fn open<'a, const N: usize>(self, conv: &Conv, reads: &Reads<'a, N>) -> Packed<'a>;

    /// Does any further work on a band's results, given their start in the output and its length, in bytes.
    fn finish<const N: usize>(&self, _: Cpu, _: &Reads<'_, N>, _: [usize; 2], _results: &mut [u8]) {}
}

/// One constant with both.
impl PackedConstants for Operand {
    const KERNEL: Shared = Shared::Conv;
    const DYNAMIC_KERNEL: Shared = Shared::DynamicConv;

    fn open<'a, const N: usize>(self, conv: &Conv, reads: &Reads<'a, N>) -> Packed<'a> {
        let (weights, rest) = reads.bytes(self).split_at(conv.weights_length() as usize);
        Packed { weights, geometry: &rest[..conv.geometry_length() as usize] }
    }
}

/// Weights that an earlier plan lends, with this plan's geometry.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub(in crate::ops) struct Borrowed {
    pub(super) weights: Operand,
    pub(super) geometry: Operand,
}

impl PackedConstants for Borrowed {
    const KERNEL: Shared = Shared::BorrowingConv;
    const DYNAMIC_KERNEL: Shared = Shared::BorrowingDynamicConv;

    fn open<'a, const N: usize>(self, _: &Conv, reads: &Reads<'a, N>) -> Packed<'a> {
        Packed { weights: reads.bytes(self.weights), geometry: reads.bytes(self.geometry) }
    }
}

operation! {
    pub(super) struct Convolve<P> {
        reads { input: Operand, packed: P }
        writes { output: Operand, scratch: Operand }
        parameters { conv: Conv }
    }
}

pub(in crate::ops) fn run_conv<P: PackedConstants>(call: Call) -> Outcome {
    let Convolve { input, packed, output, scratch, conv } = call.operation::<Convolve<P>>();
    let workers = call.workers();
    let (reads, [output, scratch]) = call.open([output, scratch]);
    let cpu = workers.cpu;
    let length = output.len();
    let finish = |start, results: &mut [u8]| packed.finish(cpu, &reads, [start, length], results);
    conv.run_mapped(
        workers,
        packed.open(&conv, &reads),
        (reads.bytes(input), &[Affine::zeroed()]),
        output,
        scratch,
        &finish,
    );
    DONE
}

/// Yields `items`, each of which takes `work` multiply-adds, until the invocation must stop.
fn until_stopped<I: Iterator>(workers: Workers, work: usize, items: I) -> impl Iterator<Item = I::Item> {
    let mut stop = workers.threads.stop();
    items.take_while(move |_| !stop.is_due_after(work))
}

operation! {
    /// Quantizes one image at a time, in as many parts as there are `mappings`, and convolves it.
    pub(super) struct DynamicConvolve<P> {
        reads { input: Operand, packed: P }
        writes { output: Operand, scratch: Operand, quantized: Operand, mappings: Operand }
        parameters { conv: Conv, asymmetric: u32 }
    }
}

pub(in crate::ops) fn run_dynamic_conv<P: PackedConstants>(call: Call) -> Outcome {
    let DynamicConvolve { input, packed, output, scratch, quantized, mappings, conv, asymmetric } =
        call.operation::<DynamicConvolve<P>>();
    let workers = call.workers();
    let (reads, [output, scratch, quantized, mappings]) = call.open([output, scratch, quantized, mappings]);
    let mappings = typed::<Affine>(mappings);
    let width = conv.input_bytes();
    let image_length = quantized.len() / width;
    let part_length = image_length / mappings.len();
    let images = reads.get(input).chunks_exact(image_length);
    let results_length = output.len() / images.len();
    let image_work = conv.image_work().saturating_add(image_length);
    let cpu = workers.cpu;
    let length = output.len();
    let images = images.zip(output.chunks_exact_mut(results_length)).enumerate();
    for (number, (values, results)) in until_stopped(workers, image_work, images) {
        let parts = values.chunks_exact(part_length).zip(quantized.chunks_exact_mut(part_length * width));
        for (mapping, (values, stored)) in mappings.iter_mut().zip(parts) {
            *mapping = match width {
                1 => dynamic::to_bytes(workers, values, asymmetric == 1, typed(stored)),
                _ => dynamic::to_distances(workers, values, asymmetric == 1, typed(stored)),
            };
        }
        let first = number * results_length;
        let finish = |start, results: &mut [u8]| packed.finish(cpu, &reads, [first + start, length], results);
        conv.run_mapped(workers, packed.open(&conv, &reads), (quantized, mappings), results, scratch, &finish);
    }
    DONE
}

/// The shape of a BATCH_MATMUL. Sizes and steps count elements.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub(super) struct Matrices {
    pub(super) batches: Walk,
    pub(super) rows: u32,
    pub(super) depth: u32,
    pub(super) columns: u32,
    /// In a right matrix: from one column to the next, and along a column.
    pub(super) column_step: u32,
    pub(super) depth_step: u32,
    pub(super) factor: Unaligned<f64>,
}

operation! {
    /// Packs each right matrix as its turn comes.
    pub(super) struct PackingMatrices {
        reads { left: Operand, right: Operand }
        writes { output: Operand, scratch: Operand, packed: Operand }
        parameters { shape: Matrices, conv: Conv, width: u32 }
    }
}

pub(in crate::ops) fn run_matrices(call: Call) -> Outcome {
    let PackingMatrices { left, right, output, scratch, packed, shape, conv, width } = call.operation();
    let width = width as usize;
    let workers = call.workers();
    let mut stop = call.stop();
    let (reads, [output, scratch, packed]) = call.open([output, scratch, packed]);
    let mut results = output.chunks_exact_mut((shape.rows * shape.columns) as usize * width);
    let mut last_packed = None;
    shape.batches.until(|[left_start, right_start]| {
        if last_packed.replace(right_start) != Some(right_start) {
            let locate = |column, _| Some(right_start + column * shape.column_step as usize);
            let filter = Filter { bytes: reads.bytes(right), locate: &locate, step: shape.depth_step as usize };
            packed.fill(0);
            conv.pack(&Constants { filter, bias: &[], factor: &|_| shape.factor.get() }, packed);
        }
        let values = &reads.bytes(left)[left_start * width..][..(shape.rows * shape.depth) as usize * width];
        conv.run(workers, packed, (values, 0.0), results.next().unwrap_or_default(), scratch);
        stop.is_due_after(conv.image_work().saturating_add(packed.len()))
    });
    DONE
}

operation! {
    /// Multiplies int16 matrices where they are.
    pub(super) struct ShortMatrices {
        reads { left: Operand, right: Operand }
        writes { output: Operand }
        parameters { shape: Matrices, zero_points: ZeroPoints }
    }
}

pub(in crate::ops) fn run_short_matrices(call: Call) -> Outcome {
    let ShortMatrices { left, right, output, shape, zero_points } = call.operation();
    let cpu = call.cpu;
    let mut stop = call.stop();
    let (reads, [output]) = call.open([output]);
    let multiplier = [Multiplier::saturating(shape.factor.get()).unwrap_or(Multiplier::zeroed())];
    let arithmetic = Integer::<i16, i16, i64, _>::new(zero_points, &[], edgerun_kernels::input(&multiplier));
    let mut results = typed(output).chunks_exact_mut(shape.columns as usize);
    shape.batches.until(|[left_start, right_start]| {
        let rows = reads.get(left)[left_start..].chunks_exact(shape.depth as usize).take(shape.rows as usize);
        let matrix = &reads.get(right)[right_start..];
        rows.zip(&mut results).any(|(row, results)| {
            dense::columns(cpu, row, matrix, results, &|sum, column| arithmetic.finish(sum, column));
            stop.is_due_after(row.len() * results.len())
        })
    });
    DONE
}

/// Each row of FULLY_CONNECTED's input, with its results, until the invocation must stop.
fn rows<'a, I, O: Pod>(
    workers: Workers,
    input: &'a [I],
    depth: u32,
    output: &'a mut [u8],
) -> impl Iterator<Item = (&'a [I], &'a mut [O])> {
    let rows = input.chunks_exact(depth as usize);
    let output = typed(output);
    let channels = output.len() / rows.len();
    until_stopped(workers, depth as usize * channels, rows.zip(output.chunks_exact_mut(channels)))
}

/// Scratch for a row, with the zeros that it must end in.
fn padded_row(scratch: &mut [u8], depth: u32) -> &mut [i16] {
    let row = typed(scratch);
    row[depth as usize..].fill(0);
    row
}

operation! {
    pub(super) struct FloatRows {
        reads { input: Operand, weights: Operand, bias: Operand }
        writes { output: Operand }
        parameters { depth: u32, bounds: Bounds }
    }
}

pub(in crate::ops) fn run_float_rows(call: Call) -> Outcome {
    let FloatRows { input, weights, bias, output, depth, bounds } = call.operation();
    let workers = call.workers();
    let (reads, [output]) = call.open([output]);
    for (values, results) in rows(workers, reads.get(input), depth, output) {
        dense::float(workers, &Float { bias: reads.get(bias), bounds }, values, reads.get(weights), results);
    }
    DONE
}

operation! {
    pub(super) struct DynamicRows {
        reads { input: Operand, weights: Operand, bias: Operand, weight_scales: Operand }
        writes { output: Operand, widened: Operand }
        parameters { depth: u32, bounds: Bounds, asymmetric: u32 }
    }
}

pub(in crate::ops) fn run_dynamic_rows(call: Call) -> Outcome {
    let step: DynamicRows = call.operation();
    let workers = call.workers();
    let (reads, [output, row]) = call.open([step.output, step.widened]);
    let row = padded_row(row, step.depth);
    let weights = (reads.bytes(step.weights), ByteType::of::<i8>(), 0);
    for (values, results) in rows(workers, reads.get(step.input), step.depth, output) {
        let arithmetic = Dynamic {
            input: dynamic::to_distances(workers, values, step.asymmetric == 1, row),
            weight_scales: reads.get(step.weight_scales),
            float: Float { bias: reads.get(step.bias), bounds: step.bounds },
        };
        dense::integers(workers, row, weights, results, &|sum, channel| arithmetic.finish(sum as i32, channel));
    }
    DONE
}

operation! {
    pub(super) struct IntegerRows {
        reads { input: Operand, weights: Operand, bias: Operand, factors: Operand }
        writes { output: Operand, widened: Operand }
        parameters { depth: u32, zero_points: ZeroPoints }
    }
}

pub(in crate::ops) fn run_byte_rows<T: Quantized, F: Factor + Sync>(call: Call) -> Outcome {
    let IntegerRows { input, weights, bias, factors, output, widened, depth, zero_points } = call.operation();
    let workers = call.workers();
    let (reads, [output, row]) = call.open([output, widened]);
    let row = padded_row(row, depth);
    let weights = (reads.bytes(weights), ByteType::of::<T>(), zero_points.weights);
    let arithmetic = Integer::<T, T, i32, F>::new(zero_points, reads.get(bias), reads.get(factors));
    for (values, results) in rows(workers, reads.bytes(input), depth, output) {
        dense::widen(workers.cpu, (ByteType::of::<T>(), zero_points.input), values, row);
        dense::integers(workers, row, weights, results, &|sum, channel| arithmetic.finish(sum as i32, channel));
    }
    DONE
}

pub(in crate::ops) fn run_short_rows<S: Accumulator + Sync>(call: Call) -> Outcome {
    let IntegerRows { input, weights, bias, factors, output, widened, depth, zero_points } = call.operation();
    let workers = call.workers();
    let (reads, [output, row]) = call.open([output, widened]);
    let row = padded_row(row, depth);
    let weights = (reads.bytes(weights), ByteType::of::<i8>(), zero_points.weights);
    let arithmetic = Integer::<i16, i8, S, f64>::new(zero_points, reads.get(bias), reads.get(factors));
    for (values, results) in rows(workers, reads.get::<i16>(input), depth, output) {
        bytemuck::cast_slice_mut(&mut row[..values.len()]).copy_from_slice(cast_slice::<_, u8>(values));
        dense::integers(workers, row, weights, results, &|sum, channel| arithmetic.finish(S::wrapped(sum), channel));
    }
    DONE
}
