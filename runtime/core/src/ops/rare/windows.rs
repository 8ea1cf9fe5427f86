//! StableHLO's padding, which can also crop and spread, and the reductions over windows of any rank.

use edgerun_kernels::{MAX_RANK, Walk};

use super::combine::{Combine, Function};
use super::positive;
use crate::lower::Ints;
use crate::ops::movement::{COPY, FILL, Fill, emit_copy};
use crate::ops::prelude::*;

/// The positions of the kernels beside the copy.
const FILL_IN: u8 = 1;
const REDUCE: u8 = 2;

const fn spreading(lower: fn(&mut Lowering) -> Result<()>) -> Implementation {
    const KERNELS: &[Kernel] = &[COPY, FILL, Kernel::new("reduce window", run_reduce)];
    Implementation::new(lower, KERNELS)
}

/// A list with a number for each axis of `input`. One that is absent has `default` throughout.
fn for_each_axis(input: &Value, list: impl Iterator<Item = i64>, default: i64) -> Result<[i64; MAX_RANK]> {
    let list = Ints::new(list)?;
    ensure(
        list.is_empty() || list.len() == input.shape.len(),
        input.wrong_shape("an axis for each entry of the options"),
    )?;
    // Within 32 bits, no sum or product below can overflow.
    ensure(list.iter().all(|&entry| i32::try_from(entry).is_ok()), Problem::TooLarge)?;
    Ok(core::array::from_fn(|axis| list.get(axis).copied().unwrap_or(default)))
}

/// On each axis, element `i` goes to `before + i * step`. Negative margins crop.
struct Spread {
    before: [i64; MAX_RANK],
    after: [i64; MAX_RANK],
    steps: [i64; MAX_RANK],
}

impl Spread {
    fn shape(&self, input: &Value) -> Result<Shape> {
        let mut shape = input.shape;
        for (axis, size) in shape.iter_mut().enumerate() {
            let step = i64::from(positive("dilation", self.steps[axis])?);
            *size = positive("padded size", self.before[axis] + i64::from(*size - 1) * step + 1 + self.after[axis])?;
        }
        Ok(shape)
    }

    /// Spreads `input` over `output`, with `filler` in between.
    fn emit(&self, op: &mut Lowering, input: &Value, filler: Value, output: &Value) -> Result<()> {
        op.emit(FILL_IN, &Fill::new(Some(filler.of_type(input.element)?.scalar()?), input, output.operand)?)?;
        let mut start = [0; 2];
        let mut axes = [(1, [0; 2]); MAX_RANK];
        for (axis, &size) in input.shape.iter().enumerate() {
            let step = self.steps[axis];
            let first = ((-self.before[axis]).max(0) + step - 1) / step;
            let last =
                (i64::from(output.shape[axis]) - 1 - self.before[axis]).div_euclid(step).min(i64::from(size) - 1);
            if last < first {
                return Ok(());
            }
            let [from, to] = [input, output].map(|value| i64::from(value.shape.strides()[axis]));
            start[0] += (first * from) as u32;
            start[1] += ((self.before[axis] + first * step) * to) as u32;
            axes[axis] = ((last - first + 1) as u32, [from as i32, (step * to) as i32]);
        }
        emit_copy(op, Walk::new(start, axes.into_iter()), input.width(), input.operand, output.operand)
    }

    fn emit_to_output(&self, op: &mut Lowering, input: &Value, filler: Value) -> Result<()> {
        let output = op.output_like(0, input, self.shape(input)?)?;
        self.emit(op, input, filler, &output)
    }
}

pub(super) const PAD: Implementation = spreading(|op| {
    let options: options::StablehloPad = op.options()?;
    let input = op.input(0)?;
    let filler = op.input(1)?;
    let spread = Spread {
        before: for_each_axis(&input, options.low.iter(), 0)?,
        after: for_each_axis(&input, options.high.iter(), 0)?,
        steps: for_each_axis(&input, options.interior.iter(), 0)?.map(|gap| gap + 1),
    };
    spread.emit_to_output(op, &input, filler)
});

pub(super) const DILATE: Implementation = spreading(|op| {
    let input = op.input(0)?;
    let steps = for_each_axis(&input, op.ints(1)?.iter().copied(), 1)?;
    let filler = op.input(2)?;
    Spread { before: [0; MAX_RANK], after: [0; MAX_RANK], steps }.emit_to_output(op, &input, filler)
});

/// A window's settings on each axis.
struct Windows {
    sizes: [i64; MAX_RANK],
    strides: [i64; MAX_RANK],
    dilations: [i64; MAX_RANK],
}

operation! {
    /// Combines each tap of each window into the output, which has been filled with the initial value.
    struct Reduce {
        reads { input: Operand }
        writes { output: Operand }
        parameters {
            /// Over the windows: in the input, and in the output.
            windows: Walk,
            /// Over one window, in the input.
            taps: Walk,
            combine: Combine,
        }
    }
}

impl Windows {
    fn emit(&self, op: &mut Lowering, input: &Value, initial: Value, function: Function) -> Result<()> {
        op.never_fold();
        let mut shape = input.shape;
        let mut steps = [0; MAX_RANK];
        let mut taps = [(1, [0; 2]); MAX_RANK];
        for (axis, count) in shape.iter_mut().enumerate() {
            let size = positive("window size", self.sizes[axis])?;
            let stride = positive("stride", self.strides[axis])?;
            let dilation = positive("dilation", self.dilations[axis])?;
            let spare = u64::from(*count - 1).checked_sub(u64::from(size - 1) * u64::from(dilation));
            *count = spare.ok_or(input.wrong_shape("room for one window"))? as u32 / stride + 1;
            // A product can only wrap on an axis of one step, which a walk leaves out.
            steps[axis] = input.shape.strides()[axis].wrapping_mul(stride as i32);
            taps[axis] = (size, [input.shape.strides()[axis].wrapping_mul(dilation as i32), 0]);
        }
        let output = op.output_like(0, input, shape)?;
        let windows =
            Walk::new([0, 0], (0..shape.len()).map(|axis| (shape[axis], [steps[axis], shape.strides()[axis]])));
        let taps = Walk::new([0, 0], taps.into_iter());
        op.add_work(u64::from(shape.count()) * taps.count() as u64);
        op.emit(FILL_IN, &Fill::new(Some(initial.of_type(input.element)?.scalar()?), input, output.operand)?)?;
        let combine = Combine::new(function, input)?;
        op.emit(REDUCE, &Reduce { input: input.operand, output: output.operand, windows, taps, combine })
    }
}

fn run_reduce(call: Call) -> Outcome {
    let Reduce { input, output, windows, taps, combine } = call.operation();
    let mut stop = call.stop();
    let (reads, [output]) = call.open([output]);
    let input = reads.bytes(input);
    let width = combine.width as usize;
    taps.until(|[tap, _]| {
        let mut combine_run = |[from, to]: [usize; 2], length: usize| {
            combine
                .apply(&mut output[to * width..][..length * width], &input[(tap + from) * width..][..length * width]);
        };
        match windows.row_strides() {
            [1, 1] => windows.rows().for_each(|at| combine_run(at, windows.row_length())),
            _ => windows.for_each(|at| combine_run(at, 1)),
        }
        stop.is_due_after(windows.count())
    });
    DONE
}

pub(super) const REDUCE_WINDOW: Implementation = spreading(|op| {
    let function = match op.options::<options::ReduceWindow>()?.function {
        1 => Function::Add,
        2 => Function::Multiply,
        3 => Function::Minimum,
        4 => Function::Maximum,
        5 => Function::And,
        6 => Function::Or,
        other => return Err(Problem::Option { name: "reduce function", value: other.into() }),
    };
    let input = op.input(0)?;
    let initial = op.input(1)?;
    let [sizes, strides, dilations] =
        [2, 3, 4].map(|position| for_each_axis(&input, op.ints(position)?.iter().copied(), 1));
    Windows { sizes: sizes?, strides: strides?, dilations: dilations? }.emit(op, &input, initial, function)
});

pub(super) const STABLEHLO_REDUCE_WINDOW: Implementation = spreading(|op| {
    op.never_fold();
    let options: options::StablehloReduceWindow = op.options()?;
    let input = op.input(0)?;
    let initial = op.input(1)?;
    let spread = Spread {
        before: for_each_axis(&input, options.padding.iter().step_by(2), 0)?,
        after: for_each_axis(&input, options.padding.iter().skip(1).step_by(2), 0)?,
        steps: for_each_axis(&input, options.base_dilations.iter(), 1)?,
    };
    let windows = Windows {
        sizes: for_each_axis(&input, options.window_dimensions.iter(), 1)?,
        strides: for_each_axis(&input, options.window_strides.iter(), 1)?,
        dilations: for_each_axis(&input, options.window_dilations.iter(), 1)?,
    };
    let shape = spread.shape(&input)?;
    let padded = Value { shape, operand: op.scratch(u64::from(shape.count()) * u64::from(input.width()))?, ..input };
    spread.emit(op, &input, initial, &padded)?;
    let function = Function::of_subgraph(op, options.body_subgraph)?;
    windows.emit(op, &padded, initial, function)
});
