//! Operators on float16 activations. They run their float32 kernels between two casts, in a session.

use edgerun_model::{Builtin, OpCode, Operator, TensorType};

use super::{Lowering, Value};
use crate::error::{Problem, Result, ensure};
use crate::ops::operations::Unary;
use crate::ragged::Kernel;

/// Whether `operator` may be run that way. These are the ones that LiteRT has for float16.
pub(super) fn can_widen(operator: &Operator) -> bool {
    use Builtin as B;
    let OpCode::Builtin(builtin) = operator.code else { return false };
    matches!(
        builtin,
        B::ADD
            | B::SUB
            | B::MUL
            | B::DIV
            | B::MAXIMUM
            | B::MINIMUM
            | B::ATAN2
            | B::EQUAL
            | B::NOT_EQUAL
            | B::LESS
            | B::LESS_EQUAL
            | B::GREATER
            | B::GREATER_EQUAL
            | B::FLOOR
            | B::NEG
            | B::ROUND
            | B::COS
            | B::SIN
            | B::GELU
            | B::LOGISTIC
            | B::TANH
            | B::SOFTMAX
            | B::STABLEHLO_ADD
            | B::STABLEHLO_MULTIPLY
            | B::STABLEHLO_MAXIMUM
            | B::STABLEHLO_MINIMUM
    )
}

pub(super) fn widened(element: TensorType) -> TensorType {
    if element == TensorType::Float16 { TensorType::Float32 } else { element }
}

impl<'a> Lowering<'_, '_, 'a> {
    /// Has `lower`, which is for float32, work on float32 copies of the operator's float16 tensors.
    pub(super) fn lower_widened(&mut self, lower: &dyn Fn(&mut Lowering) -> Result<()>) -> Result<()> {
        self.never_fold();
        for position in 0..self.operator.inputs.len().min(2) {
            let half = self.input(position)?.of_type(TensorType::Float16)?;
            ensure(!self.knowledge().is_ragged(half.operand), Problem::DataDependentSize("a float16 input"))?;
            let single = self.single_like(&half)?;
            self.emit_cast(&half, &single)?;
            self.substitute(position, single);
        }
        self.substitutes.widens_output = true;
        lower(self)?;
        self.substitutes.widened_output.take().map_or(Ok(()), |[single, half]| self.emit_cast(&single, &half))
    }

    /// What a lowering is given for `output`.
    pub(super) fn widen_output(&mut self, output: Value<'a>) -> Result<Value<'a>> {
        if !self.substitutes.widens_output || output.element != TensorType::Float16 {
            return Ok(output);
        }
        let single = self.single_like(&output)?;
        self.substitutes.widened_output = Some([single, output]);
        Ok(single)
    }

    fn single_like(&mut self, half: &Value<'a>) -> Result<Value<'a>> {
        let operand = self.scratch(2 * u64::from(half.operand.length()))?;
        Ok(Value { element: TensorType::Float32, operand, is_constant: false, is_state: false, ..*half })
    }

    fn emit_cast(&mut self, from: &Value, to: &Value) -> Result<()> {
        let parameters = [from.element as u32, to.element as u32];
        self.emit_ragged(Kernel::Cast, &Unary { input: from.operand, output: to.operand, parameters })
    }
}
