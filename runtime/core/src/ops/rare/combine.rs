//! How two elements become one, for the operators that scatter and that reduce over windows.

use edgerun_model::{Builtin, OpCode};

use crate::ops::binary::plain::{Add, And, Maximum, Minimum, Mul, On, Or};
use crate::ops::prelude::*;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Function {
    /// The new element takes the old one's place.
    Replace,
    Add,
    Multiply,
    Minimum,
    Maximum,
    And,
    Or,
}

impl Function {
    const ALL: [Self; 7] =
        [Self::Replace, Self::Add, Self::Multiply, Self::Minimum, Self::Maximum, Self::And, Self::Or];

    /// What subgraph `number` computes, which must be one operator on its two inputs, or none.
    pub(super) fn of_subgraph(op: &Lowering, number: u32) -> Result<Self> {
        use Builtin as B;
        const OTHER: Problem = Problem::Unsupported("a computation other than one sum, product, minimum or maximum");
        let subgraph = op.model().subgraph(number)?;
        if subgraph.operator_count() == 0 {
            return ensure(subgraph.outputs.get(0) == subgraph.inputs.get(1), OTHER).and(Ok(Self::Replace));
        }
        let operator = subgraph.operator(0)?;
        let takes_inputs = subgraph.inputs.iter().all(|input| operator.inputs.iter().any(|read| read as u32 == input));
        ensure(subgraph.operator_count() == 1 && subgraph.inputs.len() == 2 && takes_inputs, OTHER)?;
        match operator.code {
            OpCode::Builtin(B::STABLEHLO_ADD | B::ADD) => Ok(Self::Add),
            OpCode::Builtin(B::STABLEHLO_MULTIPLY | B::MUL) => Ok(Self::Multiply),
            OpCode::Builtin(B::STABLEHLO_MINIMUM | B::MINIMUM) => Ok(Self::Minimum),
            OpCode::Builtin(B::STABLEHLO_MAXIMUM | B::MAXIMUM) => Ok(Self::Maximum),
            OpCode::Builtin(B::STABLEHLO_AND | B::LOGICAL_AND) => Ok(Self::And),
            OpCode::Builtin(B::STABLEHLO_OR | B::LOGICAL_OR) => Ok(Self::Or),
            _ => Err(OTHER),
        }
    }
}

/// A [`Function`] on elements of one type.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub(super) struct Combine {
    function: u32,
    element: u32,
    /// The bytes of an element.
    pub(super) width: u32,
}

impl Combine {
    pub(super) fn new(function: Function, like: &Value) -> Result<Self> {
        use TensorType::{Bool, Float32, Int8, Int16, Int32, Int64, Uint8};
        let is_number = matches!(like.element, Float32 | Int8 | Uint8 | Int16 | Int32 | Int64 | Bool);
        ensure(is_number || function == Function::Replace, like.wrong_type("float32, bool or a common integer type"))?;
        // On integers, LiteRT takes these for logical functions and StableHLO for bitwise ones.
        ensure(like.element == Bool || !matches!(function, Function::And | Function::Or), like.wrong_type("bool"))?;
        Ok(Self { function: function as u32, element: like.element as u32, width: like.width() })
    }

    /// Combines each of `values` into its place in `totals`.
    pub(super) fn apply(self, totals: &mut [u8], values: &[u8]) {
        let function = Function::ALL[self.function as usize];
        match (function, TensorType::from_code(self.element as u8)) {
            (Function::Replace, _) => totals.copy_from_slice(values),
            (Function::Add | Function::Maximum | Function::Or, TensorType::Bool) => each::<Or, Flag>(totals, values),
            (_, TensorType::Bool) => each::<And, Flag>(totals, values),
            (_, TensorType::Float32) => numbers::<f32>(function, totals, values),
            (_, TensorType::Int8) => numbers::<i8>(function, totals, values),
            (_, TensorType::Uint8) => numbers::<u8>(function, totals, values),
            (_, TensorType::Int16) => numbers::<i16>(function, totals, values),
            (_, TensorType::Int32) => numbers::<i32>(function, totals, values),
            _ => numbers::<i64>(function, totals, values),
        }
    }
}

fn numbers<T: Pod>(function: Function, totals: &mut [u8], values: &[u8])
where
    Add: On<T>,
    Mul: On<T>,
    Minimum: On<T>,
    Maximum: On<T>,
{
    match function {
        Function::Multiply => each::<Mul, T>(totals, values),
        Function::Minimum => each::<Minimum, T>(totals, values),
        Function::Maximum => each::<Maximum, T>(totals, values),
        _ => each::<Add, T>(totals, values),
    }
}

fn each<F: On<T>, T: Pod>(totals: &mut [u8], values: &[u8]) {
    for (total, value) in typed::<T>(totals).iter_mut().zip(values.chunks_exact(size_of::<T>())) {
        *total = F::apply(*total, bytemuck::pod_read_unaligned(value)).unwrap_or(*total);
    }
}
