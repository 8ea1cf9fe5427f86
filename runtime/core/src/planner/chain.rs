//! Neighbouring operators that together are a function of one byte, such as `x * logistic(x)`, become one table.
//!
//! The table is made by folding them, as any constants are folded, over all 256 bytes. So it holds just what their
//! reference kernels give, whatever types lie in between.

use bytemuck::Zeroable;
use edgerun_model::{Builtin, OpCode, Subgraph, TensorType};

use super::Node;
use super::graph::Graph;
use super::tensors::{Home, NOT_EARLY, Slot};
use crate::error::Result;
use crate::ops::Shared;
use crate::plan::builtin_of;

const MAX_OPERATORS: usize = 8;
/// Below this many elements, a table would take longer to make than it ever saves.
const MIN_ELEMENTS: u32 = 64;

/// The operators from `first` to `last`, which read only the tensor `source`, each other and single constants.
#[derive(Clone, Copy)]
pub(super) struct Chain {
    first: u32,
    pub(super) last: u32,
    source: u32,
    result: u32,
}

/// The inputs of an operator that works element by element, if it has a result for every `element`.
fn arity(code: OpCode, element: TensorType) -> Option<usize> {
    use Builtin as B;
    match builtin_of(code) {
        B::DIV => (element == TensorType::Float32).then_some(2),
        B::SQRT | B::RSQRT => (element == TensorType::Float32).then_some(1),
        B::ADD | B::SUB | B::MUL | B::MAXIMUM | B::MINIMUM | B::SQUARED_DIFFERENCE | B::PRELU => Some(2),
        B::QUANTIZE
        | B::DEQUANTIZE
        | B::CAST
        | B::LOGISTIC
        | B::TANH
        | B::HARD_SWISH
        | B::RELU
        | B::RELU6
        | B::RELU_N1_TO_1
        | B::RELU_0_TO_1
        | B::LEAKY_RELU
        | B::ABS
        | B::EXP
        | B::LOG
        | B::GELU
        | B::ELU
        | B::NEG
        | B::SQUARE
        | B::FLOOR
        | B::CEIL
        | B::ROUND
        | B::SIN
        | B::COS => Some(1),
        _ => None,
    }
}

fn is_byte(element: TensorType) -> bool {
    matches!(element, TensorType::Int8 | TensorType::Uint8)
}

impl<'a> Graph<'_, 'a> {
    /// The longest chain that starts at operator `first`, if it saves anything.
    pub(super) fn chain_at(&self, subgraph: &Subgraph<'a>, base: u32, first: u32) -> Option<Chain> {
        if !self.settings.fuses() || self.is_shared || self.first_fault.is_some() {
            return None;
        }
        let head = subgraph.operator(first).ok().filter(|head| arity(head.code, TensorType::Float32).is_some())?;
        let home = |index: u32| self.tensors.slots[self.tensors.owner((base + index) as usize)].home;
        let source = [0, 1]
            .into_iter()
            .flat_map(|position| head.input(position))
            .find(|&index| matches!(home(index), Home::ACTIVATION | Home::PART))?;
        let (shape, tensor) = (self.tensors.slots[(base + source) as usize].shape, subgraph.tensor(source).ok()?);
        if !is_byte(tensor.element) || shape.count() < MIN_ELEMENTS || tensor.quantization.scales.len() > 1 {
            return None;
        }

        // Each operator's output, and how many of its readers are not in the chain so far.
        let (mut outputs, mut longest) = ([(0, 0); MAX_OPERATORS], None);
        for (length, last) in (0..MAX_OPERATORS).zip(first..subgraph.operator_count()) {
            let operator = subgraph.operator(last).ok()?;
            let (Some(input), Some(result)) = (operator.input(0), operator.outputs.get(0)) else { break };
            let (mut is_linked, output) = (false, subgraph.tensor(result).ok()?);
            let mut joins = operator.outputs.len() == 1 && output.quantization.scales.len() <= 1;
            joins &= arity(operator.code, subgraph.tensor(input).ok()?.element) == Some(operator.inputs.len());
            for index in [0, 1].into_iter().flat_map(|position| operator.input(position)) {
                let earlier = outputs[..length].iter_mut().find(|(output, _)| *output == index);
                if earlier.is_some() || index == source {
                    earlier.into_iter().for_each(|(_, others)| *others -= 1);
                    is_linked = true;
                } else {
                    let constant = subgraph.tensor(index).ok()?;
                    let is_single = constant.shape.len() <= shape.len() && constant.shape.iter().all(|size| size == 1);
                    // Not its owner's home: only a tensor that no operator writes has the shape that it declares.
                    let home = self.tensors.slots[(base + index) as usize].home;
                    joins &= is_single
                        && !constant.data.bytes.is_empty()
                        && matches!(home, Home::UNDEFINED | Home::MODEL)
                        && !constant.is_variable;
                }
            }
            if !joins || !is_linked {
                break;
            }
            // One operator of one input is a table already.
            if is_byte(output.element)
                && outputs[..length].iter().all(|&(_, others)| others == 0)
                && (length > 0 || operator.inputs.len() == 2)
            {
                longest = Some(Chain { first, last, source, result });
            }
            outputs[length] = (result, i32::from(self.tensors.readers[(base + result) as usize]));
        }
        longest
    }

    /// Lowers the operators of `chain` in subgraph `number`. A fault in one of them is kept in `first_fault`.
    pub(super) fn lower_chain(
        &mut self,
        subgraph: &Subgraph<'a>,
        [number, base]: [u32; 2],
        chain: Chain,
    ) -> Result<()> {
        let [source, result] = [chain.source, chain.result].map(|index| (base + index) as usize);
        let [real_source, real_result] = [self.tensors.slots[source], self.tensors.slots[result]];
        let mut all_bytes =
            Slot { shape: real_source.shape, home: Home::FOLDED, length: 256, detail: NOT_EARLY, ..Slot::zeroed() };
        all_bytes.shape.fill(1);
        all_bytes.shape[0] = 256;
        if let Some(writer) = &mut self.writer {
            let bytes = writer
                .constant(256, &mut |_, bytes| bytes.iter_mut().zip(0..=255).for_each(|(slot, byte)| *slot = byte))?;
            all_bytes.offset = bytes.range().start as u32;
            self.tensors.slots[result] = all_bytes;
        }
        self.tensors.slots[source] = all_bytes;
        for index in chain.first..=chain.last {
            self.tabulating = Some(if index == chain.last { "simd table" } else { "fused" });
            self.lower_at(subgraph, [number, base], index)?;
        }
        (self.tabulating, self.tensors.slots[source]) = (None, real_source);
        let (table, moment, length) =
            (self.tensors.operand(result, self.writer.is_some())?, self.moment, real_source.shape.count());
        self.tensors.slots[result] = match self.writer {
            Some(_) => real_result,
            None => Slot {
                shape: real_source.shape,
                home: Home::ACTIVATION,
                offset: 0,
                length,
                first: moment,
                last: moment,
                detail: NOT_EARLY,
            },
        };
        if self.first_fault.is_some() {
            return Ok(());
        }
        self.tensors.keep_until(source, moment);
        let [input, output] =
            [self.value(subgraph, base, chain.source)?.operand, self.value(subgraph, base, chain.result)?.operand];
        let operator = subgraph.operator(chain.last)?;
        let found = self.operators.find(subgraph, &operator)?;
        let mut node = Node::new(self, *subgraph, [number, chain.last], operator, found)?;
        node.add_work(length.into());
        node.emit_shared((Shared::Table, "simd table"), &[], &[input, table], &[output])
    }
}
