//! The steps that products take on the fast kernels.

use bytemuck::{Pod, Zeroable, cast_slice};
use edgerun_kernels::fast::conv::{Constants, Conv, Filter};
use edgerun_kernels::fast::{Workers, dense};
use edgerun_kernels::reference::arithmetic::{
    Accumulator, Arithmetic, Dynamic, Factor, Float, Integer, ZeroPoints, quantize_dynamically,
};
use edgerun_kernels::{Input, Multiplier, Walk};

use crate::ops::prelude::*;

pub(in crate::ops) fn run_conv(mut call: Call) -> Outcome {
    let (conv, workers) = (call.parameter::<Conv>(), call.workers());
    let (reads, [output, scratch]) = call.open();
    conv.run(workers, reads.bytes(1), (reads.bytes(0), 0.0), output, scratch);
    DONE
}

/// Yields `items`, each of which takes `work` multiply-adds, until the invocation must stop.
fn until_stopped<I: Iterator>(workers: Workers, work: usize, items: I) -> impl Iterator<Item = I::Item> {
    let mut stop = workers.threads.stop();
    items.take_while(move |_| !stop.is_due_after(work))
}

/// Quantizes `values` through `stored`, and writes their distances from the zero point to `row`.
fn quantize_row(workers: Workers, values: Input<f32>, asymmetric: bool, stored: &mut [u8], row: &mut [i16]) -> Affine {
    let mapping = quantize_dynamically(values.iter().map(|value| value.get()), asymmetric, typed(stored));
    dense::widen(workers.cpu, (ByteType::of::<i8>(), mapping.zero_point), stored, row);
    mapping
}

pub(in crate::ops) fn run_dynamic_conv(mut call: Call) -> Outcome {
    let (conv, asymmetric, workers) = (call.parameter::<Conv>(), *call.parameter::<u32>() == 1, call.workers());
    let (reads, [output, scratch, stored, image]) = call.open();
    let images = reads.get(0).chunks_exact(stored.len());
    let length = output.len() / images.len();
    let image_work = conv.image_work().saturating_add(stored.len());
    for (values, results) in until_stopped(workers, image_work, images.zip(output.chunks_exact_mut(length))) {
        let scale = quantize_row(workers, values, asymmetric, stored, typed(image)).scale;
        conv.run(workers, reads.bytes(1), (image, scale), results, scratch);
    }
    DONE
}

/// A BATCH_MATMUL. Sizes and steps count elements.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub(super) struct Matrices {
    pub(super) batches: Walk,
    pub(super) rows: u32,
    pub(super) depth: u32,
    pub(super) columns: u32,
    /// In a right matrix: from one column to the next, and along a column.
    pub(super) column_step: u32,
    pub(super) step: u32,
    /// An f64.
    pub(super) factor: [u32; 2],
}

pub(in crate::ops) fn run_matrices(mut call: Call) -> Outcome {
    let (shape, conv, width) =
        (call.parameter::<Matrices>(), call.parameter::<Conv>(), *call.parameter::<u32>() as usize);
    let (workers, mut last_packed) = (call.workers(), None);
    let (reads, [output, scratch, packed]) = call.open();
    let mut results = output.chunks_exact_mut((shape.rows * shape.columns) as usize * width);
    let mut stop = workers.threads.stop();
    shape.batches.until(|[left, right]| {
        if last_packed.replace(right) != Some(right) {
            let locate = |column, _| Some(right + column * shape.column_step as usize);
            let filter = Filter { bytes: reads.bytes(1), locate: &locate, step: shape.step as usize };
            packed.fill(0);
            conv.pack(&Constants { filter, bias: &[], factor: &|_| bytemuck::cast(shape.factor) }, packed);
        }
        let values = &reads.bytes(0)[left * width..][..(shape.rows * shape.depth) as usize * width];
        conv.run(workers, packed, (values, 0.0), results.next().unwrap_or_default(), scratch);
        stop.is_due_after(conv.image_work().saturating_add(packed.len()))
    });
    DONE
}

pub(in crate::ops) fn run_short_matrices(mut call: Call) -> Outcome {
    let (shape, zero_points, cpu) = (call.parameter::<Matrices>(), *call.parameter(), call.cpu);
    let mut stop = call.stop();
    let (reads, [output]) = call.open();
    let multiplier = [Multiplier::new(bytemuck::cast(shape.factor)).unwrap_or(Multiplier::zeroed())];
    let arithmetic = Integer::<i16, i16, i64, _>::new(zero_points, &[], edgerun_kernels::input(&multiplier));
    let mut results = typed(output).chunks_exact_mut(shape.columns as usize);
    shape.batches.until(|[left, right]| {
        for (row, results) in
            reads.get(0)[left..].chunks_exact(shape.depth as usize).take(shape.rows as usize).zip(&mut results)
        {
            dense::columns(cpu, row, &reads.get(1)[right..], results, &|sum, column| arithmetic.finish(sum, column));
            if stop.is_due_after(row.len() * results.len()) {
                return true;
            }
        }
        false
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
    let (rows, output) = (input.chunks_exact(depth as usize), typed(output));
    let channels = output.len() / rows.len();
    until_stopped(workers, depth as usize * channels, rows.zip(output.chunks_exact_mut(channels)))
}

/// Scratch for a row, with the zeros that it must end in.
fn padded_row(scratch: &mut [u8], depth: u32) -> &mut [i16] {
    let row = typed(scratch);
    row[depth as usize..].fill(0);
    row
}

pub(in crate::ops) fn run_float_rows(mut call: Call) -> Outcome {
    let (depth, bounds, workers) = (*call.parameter(), *call.parameter(), call.workers());
    let (reads, [output]) = call.open();
    for (values, results) in rows(workers, reads.get(0), depth, output) {
        dense::float(workers, &Float { bias: reads.get(2), bounds }, values, reads.get(1), results);
    }
    DONE
}

pub(in crate::ops) fn run_dynamic_rows(mut call: Call) -> Outcome {
    let (depth, bounds, asymmetric, workers) =
        (*call.parameter(), *call.parameter(), *call.parameter::<u32>() == 1, call.workers());
    let (reads, [output, row, stored]) = call.open();
    let (row, weights) = (padded_row(row, depth), (reads.bytes(1), ByteType::of::<i8>(), 0));
    for (values, results) in rows(workers, reads.get(0), depth, output) {
        let input = quantize_row(workers, values, asymmetric, stored, row);
        let arithmetic = Dynamic { input, weight_scales: reads.get(3), float: Float { bias: reads.get(2), bounds } };
        dense::integers(workers, row, weights, results, &|sum, channel| arithmetic.finish(sum as i32, channel));
    }
    DONE
}

pub(in crate::ops) fn run_byte_rows<T: Quantized, F: Factor + Sync>(mut call: Call) -> Outcome {
    let (depth, zero_points, workers) = (*call.parameter(), *call.parameter::<ZeroPoints>(), call.workers());
    let (reads, [output, row]) = call.open();
    let (row, weights) = (padded_row(row, depth), (reads.bytes(1), ByteType::of::<T>(), zero_points.weights));
    let arithmetic = Integer::<T, T, i32, F>::new(zero_points, reads.get(2), reads.get(3));
    for (values, results) in rows(workers, reads.bytes(0), depth, output) {
        dense::widen(workers.cpu, (ByteType::of::<T>(), zero_points.input), values, row);
        dense::integers(workers, row, weights, results, &|sum, channel| arithmetic.finish(sum as i32, channel));
    }
    DONE
}

pub(in crate::ops) fn run_short_rows<S: Accumulator + Sync>(mut call: Call) -> Outcome {
    let (depth, zero_points, workers) = (*call.parameter(), *call.parameter::<ZeroPoints>(), call.workers());
    let (reads, [output, row]) = call.open();
    let (row, weights) = (padded_row(row, depth), (reads.bytes(1), ByteType::of::<i8>(), zero_points.weights));
    let arithmetic = Integer::<i16, i8, S, f64>::new(zero_points, reads.get(2), reads.get(3));
    for (values, results) in rows(workers, reads.get::<i16>(0), depth, output) {
        bytemuck::cast_slice_mut(&mut row[..values.len()]).copy_from_slice(cast_slice::<_, u8>(values));
        dense::integers(workers, row, weights, results, &|sum, channel| arithmetic.finish(S::wrapped(sum), channel));
    }
    DONE
}
