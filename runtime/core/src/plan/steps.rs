//! A plan's steps as data. Drivers read their arithmetic from here, so all devices compute with the same multipliers.

use core::ops::Range;

use edgerun_kernels::reference::arithmetic::{Bounds, ZeroPoints};
use edgerun_kernels::reference::elementwise::{Add, Mul};
use edgerun_kernels::reference::movement::Gather;
use edgerun_kernels::reference::pool::PoolShape;
use edgerun_kernels::reference::reduce::{Reduction, ScaledSum};
use edgerun_kernels::reference::resize::ResizeShape;
use edgerun_kernels::reference::softmax::Exponential;
use edgerun_kernels::{ConvShape, OutputRange, Walk};
use edgerun_model::{Builtin, TensorType};

use super::{Form, Operand, Plan, Space, Step, StepHeader, builtin_of, take};
use crate::{Operator, Types};

/// What a step computes, in the terms of its kernel in [`edgerun_kernels::reference`]. Values are 8-bit unless it says
/// otherwise.
#[derive(Clone, Copy, Debug)]
pub enum Work {
    /// Reads values, weights, a bias and a `Multiplier` for each channel or for all.
    Conv(ConvShape, ZeroPoints),
    /// The same, with the weights of each tap together.
    Depthwise(ConvShape, ZeroPoints),
    /// The same on rows of this depth, with f64 factors.
    Dense(u32, ZeroPoints),
    /// The same on float32, where the order of the sum is free. It reads values, weights and a bias.
    FloatDense(u32, Bounds),
    /// ADD or SUB.
    Add(Walk, Add),
    /// MUL.
    Mul(Walk, Mul),
    /// A function of two int32 values, and the bounds of its result.
    Integers(Walk, Function, [i32; 2]),
    /// AVERAGE_POOL_2D.
    Average(PoolShape, OutputRange),
    /// MAX_POOL_2D.
    Maximum(PoolShape, OutputRange),
    /// SOFTMAX on rows of this depth.
    Softmax(u32, Exponential),
    /// RESIZE_BILINEAR.
    Bilinear(ResizeShape),
    /// RESIZE_NEAREST_NEIGHBOR on elements of this many bytes.
    Nearest(ResizeShape, u32),
    /// SUM or MEAN.
    Sum(Reduction, ScaledSum),
    /// ARG_MAX over the middle axis of `[outer, length, inner]`: those two, and the bytes of an index.
    ArgMax([u32; 3]),
    /// Reads bytes, and a table of 256.
    Table,
    /// Copies elements of this many bytes. It may write only a part of its output.
    Copy(Walk, u32),
    /// Fills with the low bytes of a value, of which an element has this many.
    Fill(u64, u32),
    /// Reads bytes and int32 indices.
    Gather(Gather),
}

/// What [`Work::Integers`] computes. Results wrap.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Function {
    /// The sum.
    Add,
    /// The difference.
    Sub,
    /// The product.
    Mul,
    /// The quotient, rounded down. It has no result for a divisor of zero.
    FloorDiv,
}

/// Where an operand is.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Place<'a> {
    /// In the model or the plan. An operand that is absent has no bytes.
    Constant(&'a [u8]),
    /// In the workspace.
    Workspace(Range<usize>),
}

/// One step.
#[derive(Clone)]
pub struct StepView<'a> {
    /// Its operator.
    pub step: Step,
    /// Its offset, as a [`Deputy`](crate::Deputy) sees it, and the next step's.
    pub offsets: Range<u32>,
    /// What it computes, if that is something for a driver.
    pub work: Option<Work>,
    /// Whether 8-bit values are int8.
    pub is_signed: bool,
    plan: Plan<'a>,
    reads: &'a [Operand],
    writes: &'a [Operand],
}

impl<'a> StepView<'a> {
    /// What it reads.
    pub fn reads(&self) -> impl Iterator<Item = Place<'a>> {
        self.reads.iter().map(|&operand| self.plan.place(operand))
    }

    /// What it writes in the workspace, scratch included.
    pub fn writes(&self) -> impl Iterator<Item = Range<usize>> {
        self.writes.iter().map(|operand| operand.range())
    }

    fn decode(&self, row: &Operator, form: Form, mut parameters: &[u8]) -> Option<Work> {
        fn next<P: bytemuck::Pod>(parameters: &mut &[u8]) -> P {
            take(parameters, 1)[0]
        }
        let (rest, element) = (&mut parameters, element(row.types));
        let is_bytes = matches!(element, Some(TensorType::Int8 | TensorType::Uint8));
        Some(match form {
            Form::Table => Work::Table,
            Form::Copy => Work::Copy(next(rest), next(rest)),
            Form::Nearest => Work::Nearest(next(rest), next(rest)),
            Form::Gather => Work::Gather(next(rest)),
            Form::Fill => {
                let (mut value, width) = (next::<[u8; 16]>(rest), next::<u32>(rest));
                let Some(Place::Constant(given)) = self.reads().next() else { return None };
                value.get_mut(..given.len())?.copy_from_slice(given);
                Work::Fill(u128::from_le_bytes(value) as u64, width)
            }
            Form::Plain if element == Some(TensorType::Int32) => {
                let function = match builtin_of(row.code) {
                    Builtin::ADD => Function::Add,
                    Builtin::SUB => Function::Sub,
                    Builtin::MUL => Function::Mul,
                    Builtin::FLOOR_DIV => Function::FloorDiv,
                    _ => return None,
                };
                let (walk, Bounds { min, max }) = (next(rest), next(rest));
                Work::Integers(walk, function, [min as i32, max as i32])
            }
            Form::Dense if element == Some(TensorType::Float32) => Work::FloatDense(next(rest), next(rest)),
            _ if !is_bytes => return None,
            Form::Conv => Work::Conv(next(rest), next(rest)),
            Form::Depthwise => Work::Depthwise(next(rest), next(rest)),
            Form::Dense => Work::Dense(next(rest), next(rest)),
            Form::Add => Work::Add(next(rest), next(rest)),
            Form::Mul => Work::Mul(next(rest), next(rest)),
            Form::Average => Work::Average(next(rest), next(rest)),
            Form::Maximum => Work::Maximum(next(rest), next(rest)),
            Form::Softmax => Work::Softmax(next(rest), next(rest)),
            Form::Bilinear => Work::Bilinear(next(rest)),
            Form::Sum => Work::Sum(next(rest), next(rest)),
            Form::ArgMax => Work::ArgMax(next(rest)),
            Form::Opaque | Form::Plain => return None,
        })
    }
}

/// The one type of a row's values.
fn element(types: Types) -> Option<TensorType> {
    match types {
        Types::Of(element) | Types::Weighted(element, _) => Some(element),
        Types::Converts(from, to) => (from == to).then_some(from),
        Types::Any => None,
    }
}

impl<'a> Plan<'a> {
    fn place(&self, operand: Operand) -> Place<'a> {
        match operand.space() {
            _ if operand.length() == 0 => Place::Constant(&[]),
            Space::Model => Place::Constant(&self.model[operand.range()]),
            Space::Plan => Place::Constant(&self.bytes[operand.range()]),
            _ => Place::Workspace(operand.range()),
        }
    }

    /// The steps, in the order in which they are stored.
    pub fn steps(&self) -> impl Iterator<Item = StepView<'a>> {
        let (plan, length) = (*self, self.header.steps_length);
        let mut rest = self.step_bytes();
        core::iter::from_fn(move || {
            let start = Some(length - rest.len() as u32).filter(|&start| start < length)?;
            let header = take::<StepHeader>(&mut rest, 1)[0];
            let [reads, writes] = [header.reads.into(), header.writes.into()].map(|count| take(&mut rest, count));
            let parameters = take(&mut rest, header.parameter_length.into());
            let step = Step { subgraph: header.subgraph, operator: header.operator };
            let offsets = start..length - rest.len() as u32;
            let mut view = StepView { step, offsets, work: None, is_signed: false, plan, reads, writes };
            // The numbers of shared and custom kernels are past the end of any row's.
            if let Some(row) = plan.operators.builtin.get(usize::from(header.row))
                && let Some(kernel) = row.implementation.kernels.get(usize::from(header.kernel))
            {
                view.is_signed = element(row.types) == Some(TensorType::Int8);
                view.work = view.decode(row, kernel.form, parameters);
            }
            Some(view)
        })
    }

    /// The parts of the workspace that outlive an invocation: the state, and the outputs.
    pub fn lasting(&self) -> impl Iterator<Item = Range<usize>> {
        let outputs = self.outputs().iter().filter(|output| output.operand.space() == Space::Workspace);
        outputs.map(|output| output.operand.range()).chain(core::iter::once(0..self.header.state_length as usize))
    }
}
