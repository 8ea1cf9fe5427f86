//! Operators that put tensors side by side, or take them apart.

use edgerun_kernels::Walk;
use edgerun_kernels::reference::table;

use super::window::{lower_splice, run_splice};
use super::{COPY, StridedCopy, block_walk, emit_copy, with_copies};
use crate::ops::prelude::*;
use crate::ops::unary::{LOOKUP, Lookup};
use crate::shape::axis;

/// Where a part lies in a larger tensor.
struct Part<'s> {
    shape: &'s Shape,
    /// The axis along which parts lie side by side, and the index there at which this one starts.
    axis: usize,
    at: u32,
}

impl Part<'_> {
    /// Its first element in `whole`.
    fn start(&self, whole: &Value) -> u32 {
        self.at * whole.shape.strides()[self.axis] as u32
    }

    fn emit_join(&self, op: &mut Lowering, part: Operand, whole: &Value) -> Result<()> {
        let walk = block_walk(self.shape, [0, self.start(whole)], [&self.shape.strides(), &whole.shape.strides()]);
        emit_copy(op, walk, whole.width(), part, whole.operand)
    }

    fn emit_split(&self, op: &mut Lowering, whole: &Value, part: Operand) -> Result<()> {
        let walk = block_walk(self.shape, [self.start(whole), 0], [&whole.shape.strides(), &self.shape.strides()]);
        emit_copy(op, walk, whole.width(), whole.operand, part)
    }
}

operation! {
    /// A copy of all bytes of the input into one stretch of the output.
    pub(crate) struct Join {
        reads { input: Operand }
        writes { output: Operand }
        parameters { start: u32 }
    }
}

/// The positions of the further kernels of CONCATENATION.
impl Join {
    const RESCALE: u8 = 1;
    const SPLICE: u8 = 2;
    #[cfg(feature = "fast")]
    pub(crate) const WITHIN: u8 = 3;
}

pub(in crate::ops) const CONCATENATION: Implementation = Implementation::new(
    lower_concatenation,
    &[
        COPY,
        LOOKUP.with_access(Access::Any),
        Kernel::new("splice", run_splice),
        #[cfg(feature = "fast")]
        Kernel::new("copy", super::expand::copy_within),
    ],
)
.choosing(choose_concatenation);

fn choose_concatenation(choice: &mut Choice) -> Result<()> {
    let Some(Join { input, output, start }) = choice.get() else { return choice.keep() };
    let walk = Walk::new([0, start], [(input.length(), [1, 1])].into_iter());
    choice.emit(REFERENCE, &StridedCopy { input, output, walk, width: 1 })
}

fn lower_concatenation(op: &mut Lowering) -> Result<()> {
    let options: options::Concatenation = op.options()?;
    ensure(options.activation == 0, Problem::Option { name: "fused activation", value: options.activation.into() })?;
    if let Some(head) = op.open_slice(0)? {
        return lower_splice(op, Join::SPLICE, head, options.axis);
    }
    let positions = 0..op.operator.inputs.len();
    let Some(first) = positions.clone().find(|&position| !op.is_empty(position)) else {
        return op.empty_output(0, op.shape_of(0)?);
    };
    let first = op.input(first)?;
    let axis = axis(options.axis.into(), first.shape.len())?;
    let mut shape = first.shape;
    shape[axis] = 0;
    for position in positions.clone() {
        if op.is_empty(position) {
            continue;
        }
        let input = op.input(position)?.of_type(first.element)?;
        let fits = input.shape.len() == shape.len()
            && (0..shape.len()).all(|other| other == axis || input.shape[other] == shape[other]);
        ensure(fits, input.wrong_shape("the first input's, but for the joined axis"))?;
        shape[axis] = shape[axis].saturating_add(input.shape[axis]);
    }
    let output = op.output_like(0, &first, shape)?;
    let mut at = 0;
    for position in positions {
        if op.is_empty(position) {
            continue;
        }
        let input = op.input(position)?;
        let part = in_scale_of(op, &input, &output)?.unwrap_or(input.operand);
        if shape[..axis].iter().any(|&size| size > 1) {
            Part { shape: &input.shape, axis, at }.emit_join(op, part, &output)?;
        } else {
            let start = at * shape.strides()[axis] as u32 * output.width();
            op.emit(REFERENCE, &Join { input: part, output: output.operand, start })?;
        }
        at += input.shape[axis];
    }
    Ok(())
}

/// The bytes of `input` after requantizing, if it is 8-bit and quantized otherwise than `output`.
fn in_scale_of(op: &mut Lowering, input: &Value, output: &Value) -> Result<Option<Operand>> {
    if input.width() != 1 {
        return Ok(None);
    }
    let Some((from, to)) = input.optional_affine()?.zip(output.optional_affine()?) else { return Ok(None) };
    let table = match input.element {
        TensorType::Uint8 if from != to => table::tabulate_concatenation::<u8>(from, to),
        TensorType::Int8 if from != to => table::tabulate_concatenation::<i8>(from, to),
        _ => return Ok(None),
    };
    let table = op.copy_to_plan(&table)?;
    let scratch = op.scratch(input.operand.length().into())?;
    op.emit(Join::RESCALE, &Lookup { input: input.operand, table, output: scratch })?;
    Ok(Some(scratch))
}

pub(in crate::ops) const PACK: Implementation = with_copies(|op| {
    let first = op.input(0)?;
    let count = op.operator.inputs.len();
    let axis = axis(op.options::<options::Pack>()?.axis.into(), first.shape.len() + 1)?;
    let output = op.output_like(0, &first, first.shape.with_axis(axis, count as u32)?)?;
    let part = first.shape.with_axis(axis, 1)?;
    for position in 0..count {
        let input = op.input(position)?.of_type(first.element)?.quantized_as(&output)?;
        ensure(input.shape == first.shape, input.wrong_shape("the first input's"))?;
        Part { shape: &part, axis, at: position as u32 }.emit_join(op, input.operand, &output)?;
    }
    Ok(())
});

pub(in crate::ops) const UNPACK: Implementation = with_copies(|op| {
    let input = op.input(0)?;
    let axis = axis(op.options::<options::Unpack>()?.axis.into(), input.shape.len())?;
    ensure(
        input.shape[axis] as usize == op.operator.outputs.len(),
        input.wrong_shape("one entry on the axis for each output"),
    )?;
    let shape = input.shape.without(|other| other == axis)?;
    for at in 0..input.shape[axis] {
        let output = op.output_like(at as usize, &input, shape)?.quantized_as(&input)?;
        Part { shape: &shape.with_axis(axis, 1)?, axis, at }.emit_split(op, &input, output.operand)?;
    }
    Ok(())
});

/// Cuts `input` along `axis` into the operator's outputs, whose lengths `size` gives.
fn split(op: &mut Lowering, input: &Value, axis: usize, size: impl Fn(&Lowering, usize) -> Result<i64>) -> Result<()> {
    let mut shape = input.shape;
    let mut at = 0;
    let uneven = input.wrong_shape("an axis as long as the parts together");
    for position in 0..op.operator.outputs.len() {
        shape[axis] =
            u32::try_from(size(op, position)?).ok().filter(|&size| size <= input.shape[axis] - at).ok_or(uneven)?;
        if shape[axis] == 0 {
            op.empty_output(position, shape)?;
            continue;
        }
        let output = op.output_like(position, input, shape)?;
        Part { shape: &shape, axis, at }.emit_split(op, input, output.operand)?;
        at += shape[axis];
    }
    ensure(at == input.shape[axis], uneven)
}

pub(in crate::ops) const SPLIT: Implementation = with_copies(|op| {
    let input = op.input(1)?;
    let axis = axis(op.int(0)?, input.shape.len())?;
    split(op, &input, axis, |op, _| Ok(i64::from(input.shape[axis]) / op.operator.outputs.len() as i64))
});

pub(in crate::ops) const SPLIT_V: Implementation = with_copies(|op| {
    let input = op.input(0)?;
    let sizes = op.input(1)?;
    let axis = axis(op.int(2)?, input.shape.len())?;
    ensure(sizes.shape.count() as usize == op.operator.outputs.len(), sizes.wrong_shape("one size for each output"))?;
    // A size of -1 takes what the others leave.
    let mut rest = i64::from(input.shape[axis]);
    for position in 0..op.operator.outputs.len() {
        rest = rest.saturating_sub(op.known_int(&sizes, position)?.max(0));
    }
    split(op, &input, axis, |op, position| {
        op.known_int(&sizes, position).map(|size| if size == -1 { rest } else { size })
    })
});
