//! Follows tensors through a model's graph, to see what is done to an input and where an output comes from.

use edgerun_model::{Builtin, Model, OpCode, Operator, Subgraph, Tensor, TensorType, options};
use edgerun_session::{Quantization, TensorInfo};

use crate::values::floats;

/// The graph that runs. What is damaged in it reads as absent, since loading the model reports that.
#[derive(Clone, Copy)]
pub(crate) struct Graph<'a>(pub(crate) Subgraph<'a>);

impl<'a> Graph<'a> {
    pub(crate) fn of(model: &Model<'a>) -> Option<Self> {
        model.subgraph(model.main()).ok().map(Self)
    }

    pub(crate) fn operators(&self) -> impl DoubleEndedIterator<Item = Operator<'a>> {
        (0..self.0.operator_count()).flat_map(|index| self.0.operator(index))
    }

    pub(crate) fn tensor(&self, index: u32) -> Option<Tensor<'a>> {
        self.0.tensor(index).ok()
    }

    /// The operator that writes `tensor`.
    pub(crate) fn writer(&self, tensor: u32) -> Option<Operator<'a>> {
        self.operators().rfind(|operator| operator.outputs.iter().any(|output| output == tensor))
    }

    /// The operator behind `tensor`, past those that only change its type or shape, and which of its outputs that is.
    pub(crate) fn producer(&self, mut tensor: u32) -> Option<(Operator<'a>, usize)> {
        const PASSING: [Builtin; 6] = [
            Builtin::QUANTIZE,
            Builtin::DEQUANTIZE,
            Builtin::RESHAPE,
            Builtin::SQUEEZE,
            Builtin::EXPAND_DIMS,
            Builtin::CAST,
        ];
        for operator in self.operators().rev() {
            match (operator.outputs.iter().position(|output| output == tensor), operator.code) {
                (None, _) => {}
                (Some(_), OpCode::Builtin(code)) if PASSING.contains(&code) => tensor = operator.input(0)?,
                (Some(position), _) => return Some((operator, position)),
            }
        }
        None
    }

    /// The constant behind `tensor`. Models with float16 weights widen each by a DEQUANTIZE.
    pub(crate) fn constant(&self, index: u32) -> Option<Tensor<'a>> {
        let with_data = |index| self.tensor(index).filter(|tensor| !tensor.data.bytes.is_empty() && !tensor.is_sparse);
        with_data(index).or_else(|| {
            let writer = self.writer(index).filter(|writer| writer.code == OpCode::Builtin(Builtin::DEQUANTIZE))?;
            with_data(writer.input(0)?)
        })
    }
}

/// The one scale and zero point of `tensor`.
fn quantization_of(tensor: &Tensor) -> Option<Quantization> {
    let scale = tensor.quantization.scales.get(0).filter(|scale| scale.is_normal() && *scale > 0.0)?;
    let zero_point = tensor.quantization.zero_points.get(0).unwrap_or(0).try_into().ok()?;
    (tensor.quantization.scales.len() == 1).then_some(Quantization { scale, zero_point })
}

/// The real values of a constant.
pub(crate) fn values_of(tensor: &Tensor) -> Vec<f32> {
    floats(&TensorInfo::new("", tensor.element, &[], quantization_of(tensor)), tensor.data.bytes)
}

/// The least and the greatest real value that `tensor` can hold, if it is quantized.
pub(crate) fn quantized_range(tensor: &Tensor) -> Option<[f32; 2]> {
    let Quantization { scale, zero_point } = quantization_of(tensor)?;
    let stored: [f32; 2] = match tensor.element {
        TensorType::Uint8 => [u8::MIN.into(), u8::MAX.into()],
        TensorType::Int8 => [i8::MIN.into(), i8::MAX.into()],
        TensorType::Int16 => [i16::MIN.into(), i16::MAX.into()],
        _ => return None,
    };
    Some(stored.map(|stored| scale * (stored - zero_point as f32)))
}

/// Whether a product or a sum ends in a fused activation, such as a ReLU.
pub(crate) fn has_activation(operator: &Operator) -> bool {
    let activation = match operator.code {
        OpCode::Builtin(Builtin::CONV_2D) => operator.options::<options::Conv2D>().map(|own| own.activation),
        OpCode::Builtin(Builtin::FULLY_CONNECTED) => {
            operator.options::<options::FullyConnected>().map(|own| own.activation)
        }
        OpCode::Builtin(Builtin::ADD) => operator.options::<options::Add>().map(|own| own.activation),
        _ => Ok(0),
    };
    activation.is_ok_and(|code| code != 0)
}
