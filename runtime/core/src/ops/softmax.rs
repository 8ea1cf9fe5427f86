//! SOFTMAX and LOG_SOFTMAX.

use edgerun_kernels::Multiplier;
use edgerun_kernels::reference::softmax::{self, Exponential};

use super::prelude::*;
use super::unary::{Ends, Tabled, Unary};

operation! {
    /// A softmax over rows of `depth` values.
    struct Softmax<E> {
        reads { input: Operand }
        writes { output: Operand }
        parameters {
            depth: u32,
            /// What the exponentials are computed with.
            exponential: E,
        }
    }
}

/// A lowered softmax, before its number system is considered.
struct Rows<'a> {
    ends: Ends<'a>,
    depth: u32,
    beta: f32,
}

impl<'a> Rows<'a> {
    fn lower(op: &mut Lowering<'_, '_, 'a>, output: TensorType) -> Result<Self> {
        let ends = Ends::lower(op, output)?;
        Ok(Self { ends, depth: ends.input.depth()?, beta: op.options::<options::Softmax>()?.beta })
    }

    fn with<E>(&self, exponential: E) -> Softmax<E> {
        Softmax { input: self.ends.input.operand, output: self.ends.output.operand, depth: self.depth, exponential }
    }
}

/// The kernels write probabilities at a fixed scale, whatever the model says.
fn check_output(output: &Value, steps: f32, zero_point: i32) -> Result<()> {
    let affine = output.affine()?;
    let fits = affine.zero_point == zero_point && (affine.scale * steps - 1.0).abs() < 0.01;
    ensure(fits, output.fault("must be quantized so that its type spans the probabilities from 0 to 1"))
}

pub(super) const FLOAT: Implementation = Implementation::new(
    lower_float,
    &[
        Kernel::new("softmax", run_float),
        #[cfg(feature = "fast")]
        Kernel::new("simd softmax", run_fast_float),
    ],
);

fn lower_float(op: &mut Lowering) -> Result<()> {
    let rows = Rows::lower(op, TensorType::Float32)?;
    op.emit(fast_if(true), &rows.with(rows.beta))
}

fn run_float(call: Call) -> Outcome {
    let Softmax { input, output, depth, exponential: beta } = call.operation();
    let (reads, [output]) = call.open([output]);
    softmax::float(depth as usize, beta, reads.get(input), typed(output));
    DONE
}

#[cfg(feature = "fast")]
fn run_fast_float(call: Call) -> Outcome {
    let Softmax { input, output, depth, exponential: beta } = call.operation();
    let workers = call.workers();
    let (reads, [output]) = call.open([output]);
    fast::softmax::float(workers, depth as usize, beta, reads.get(input), typed(output));
    DONE
}

pub(super) const fn bytes<T: Quantized, U: Quantized + Element>() -> Implementation {
    let kernels = const {
        &[
            Kernel::new("softmax", run_bytes::<T, U>).with_work(|step| {
                let Softmax { depth, exponential, .. } = step.operation();
                (size_of::<U>() == 1).then_some(Work::Softmax(depth, exponential))
            }),
            #[cfg(feature = "fast")]
            Kernel::new("simd softmax", run_fast_bytes::<T, U>),
        ]
    };
    Implementation::new(lower_bytes::<U>, kernels).choosing(choose_bytes)
}

fn exponential(beta: f32, input: &Value) -> Result<Exponential> {
    Exponential::new(beta, input.affine()?.scale).ok_or(Problem::Invalid("beta times the input's scale is too small"))
}

fn lower_bytes<U: Quantized + Element>(op: &mut Lowering) -> Result<()> {
    let rows = Rows::lower(op, U::TYPE)?;
    check_output(&rows.ends.output, (U::HIGHEST - U::LOWEST + 1) as f32, U::LOWEST)?;
    op.emit(REFERENCE, &rows.with(exponential(rows.beta, &rows.ends.input)?))
}

/// The fast kernel looks its exponentials up, by the distance from the row's largest value.
fn choose_bytes(choice: &mut Choice) -> Result<()> {
    #[cfg(feature = "fast")]
    if choice.fast().is_some() {
        let Softmax { input, output, depth, exponential } = choice.operation::<Softmax<Exponential>>();
        let table = choice.table(256, move |table: &mut [i32]| {
            table.iter_mut().zip(0..=255).for_each(|(entry, distance)| *entry = exponential.at(distance))
        })?;
        return choice.emit(FAST, &Tabled { input, table, output, parameters: depth });
    }
    choice.keep()
}

fn run_bytes<T: Quantized, U: Quantized>(call: Call) -> Outcome {
    let Softmax { input, output, depth, exponential } = call.operation::<Softmax<Exponential>>();
    let (reads, [output]) = call.open([output]);
    softmax::bytes::<T, U>(depth as usize, |distance| exponential.at(distance), reads.get(input), typed(output));
    DONE
}

#[cfg(feature = "fast")]
fn run_fast_bytes<T: Quantized, U: Quantized>(call: Call) -> Outcome {
    let Tabled { input, table, output, parameters: depth } = call.operation::<Tabled<u32>>();
    let workers = call.workers();
    let (reads, [output]) = call.open([output]);
    let table: &[i32; 256] = bytemuck::from_bytes(reads.bytes(table));
    let input = reads.get(input);
    match size_of::<U>() {
        1 => fast::softmax::bytes::<T>(workers, depth as usize, table, input, typed(output)),
        _ => softmax::bytes::<T, U>(depth as usize, |distance| table[usize::from(distance)], input, typed(output)),
    }
    DONE
}

#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
struct ShortRows {
    depth: u32,
    multiplier: Multiplier,
}

pub(super) const INT16: Implementation = Implementation::new(lower_int16, &[Kernel::new("softmax", run_int16)]);

fn lower_int16(op: &mut Lowering) -> Result<()> {
    let Rows { ends, depth, beta } = Rows::lower(op, TensorType::Int16)?;
    check_output(&ends.output, 32768.0, 0)?;
    let multiplier = softmax::int16_multiplier(beta, ends.input.affine()?.scale).ok_or(BAD_FACTOR)?;
    let tables = op.table(softmax::INT16_TABLE_LENGTH, softmax::tabulate_int16)?;
    op.emit(REFERENCE, &ends.with_table(tables, ShortRows { depth, multiplier }))
}

fn run_int16(call: Call) -> Outcome {
    let Tabled { input, table, output, parameters: ShortRows { depth, multiplier } } = call.operation();
    let (reads, [output]) = call.open([output]);
    softmax::int16(depth as usize, multiplier, reads.get(table), reads.get(input), typed(output));
    DONE
}

pub(super) const LOG_FLOAT: Implementation =
    Implementation::new(lower_log_float, &[Kernel::new("log softmax", run_log_float)]);

fn lower_log_float(op: &mut Lowering) -> Result<()> {
    let rows = Rows::lower(op, TensorType::Float32)?;
    op.emit(REFERENCE, &rows.ends.with(rows.depth))
}

fn run_log_float(call: Call) -> Outcome {
    let Unary { input, output, parameters: depth } = call.operation::<Unary<u32>>();
    let (reads, [output]) = call.open([output]);
    softmax::log_float(depth as usize, reads.get(input), typed(output));
    DONE
}

pub(super) const fn log_bytes<T: Quantized + Element>() -> Implementation {
    Implementation::new(lower_log_bytes::<T>, const { &[Kernel::new("log softmax", run_log_bytes::<T>)] })
}

fn lower_log_bytes<T: Quantized + Element>(op: &mut Lowering) -> Result<()> {
    let rows = Rows::lower(op, T::TYPE)?;
    let Ends { input, output } = rows.ends;
    let fits = output.affine()? == Affine { scale: 1.0 / 16.0, zero_point: T::HIGHEST };
    ensure(fits, output.fault("must have a scale of 1/16, and its largest value as the zero point"))?;
    op.emit(REFERENCE, &rows.with(exponential(1.0, &input)?))
}

fn run_log_bytes<T: Quantized>(call: Call) -> Outcome {
    let Softmax { input, output, depth, exponential } = call.operation();
    let (reads, [output]) = call.open([output]);
    softmax::log_bytes::<T>(depth as usize, &exponential, reads.get(input), typed(output));
    DONE
}
