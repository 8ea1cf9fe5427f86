//! One operator, as its lowering sees it: tensors to ask about, and steps to emit.

mod state;
mod steps;

use edgerun_model::{Operator, Subgraph, TensorType};

use super::graph::{Graph, byte_length, declared_shape};
use super::tensors::{Home, NOT_EARLY, Slot, advance, early_room};
use super::{Ints, Value};
use crate::Shape;
use crate::error::{Problem, Result};
use crate::operator_set::Found;

pub(crate) struct Node<'n, 'g, 'a> {
    graph: &'n mut Graph<'g, 'a>,
    pub(crate) subgraph: Subgraph<'a>,
    pub(crate) operator: Operator<'a>,
    /// The subgraph's number and the operator's position in it.
    position: [u32; 2],
    /// The slot of the subgraph's first tensor.
    base: u32,
    found: Found,
    started: u32,
    /// All inputs are constants, so the steps run now and the outputs are constants too.
    is_folded: bool,
    scratch_end: u32,
    kernel: &'static str,
    pub(crate) macs: u64,
}

impl<'n, 'g, 'a> Node<'n, 'g, 'a> {
    pub(super) fn new(
        graph: &'n mut Graph<'g, 'a>,
        subgraph: Subgraph<'a>,
        position: [u32; 2],
        operator: Operator<'a>,
        found: Found,
    ) -> Result<Self> {
        let base = graph.tensors.subgraphs[position[0] as usize].base;
        let mut is_folded = matches!(found, Found::Builtin(_)) && !operator.inputs.is_empty();
        for index in (0..operator.inputs.len()).filter_map(|position| operator.input(position)) {
            // Every input is settled now, even one that the lowering ignores, so that all passes see the same.
            let slot = &mut graph.tensors.slots[(base + index) as usize];
            if slot.home == Home::UNDEFINED && subgraph.tensor(index)?.shape.iter().any(|size| size == 0) {
                slot.home = Home::EMPTY;
            } else if slot.home == Home::UNDEFINED {
                graph.resolve(&subgraph, base, index)?;
            }
            let home = graph.tensors.slots[graph.tensors.owner((base + index) as usize)].home;
            is_folded &= matches!(home, Home::MODEL | Home::FOLDED | Home::EMPTY);
        }
        let (started, scratch_end) = (graph.moment, graph.tensors.activations_end);
        Ok(Self {
            graph,
            subgraph,
            operator,
            position,
            base,
            found,
            started,
            is_folded,
            scratch_end,
            kernel: "none",
            macs: 0,
        })
    }

    fn is_inferring(&self) -> bool {
        self.graph.writer.is_none()
    }

    fn slot(&mut self, index: u32) -> &mut Slot {
        &mut self.graph.tensors.slots[(self.base + index) as usize]
    }

    fn value(&mut self, index: u32) -> Result<Value<'a>> {
        let tensor = self.graph.resolve(&self.subgraph, self.base, index)?;
        let (tensors, number) = (&self.graph.tensors, (self.base + index) as usize);
        let home = tensors.slots[tensors.owner(number)].home;
        Ok(Value {
            tensor: index,
            element: tensor.element,
            shape: tensors.slots[number].shape,
            quantization: tensor.quantization,
            operand: tensors.operand(number, !self.is_inferring())?,
            is_constant: home == Home::MODEL || home == Home::FOLDED,
            is_state: home == Home::STATE,
        })
    }

    fn input_index(&self, position: usize) -> Result<u32> {
        self.operator.input(position).ok_or(Problem::Missing { side: "input", position: position as u32 })
    }

    fn output_index(&self, position: usize) -> Result<u32> {
        self.operator.outputs.get(position).ok_or(Problem::Missing { side: "output", position: position as u32 })
    }

    pub(crate) fn input(&mut self, position: usize) -> Result<Value<'a>> {
        self.value(self.input_index(position)?)
    }

    pub(crate) fn optional_input(&mut self, position: usize) -> Result<Option<Value<'a>>> {
        self.operator.input(position).map(|index| self.value(index)).transpose()
    }

    /// The bytes of an input whose value is needed to plan.
    pub(crate) fn known_bytes(&self, value: &Value) -> Result<&[u8]> {
        let tensors = &self.graph.tensors;
        let slot = &tensors.slots[tensors.owner((self.base + value.tensor) as usize)];
        let bytes = match slot.home {
            Home::MODEL => &self.graph.model.bytes()[slot.offset as usize..],
            Home::FOLDED if slot.detail != NOT_EARLY => &tensors.early_values[slot.detail as usize..],
            _ => return Err(value.fault("must be a constant, as shapes are fixed at load")),
        };
        Ok(&bytes[..slot.length as usize])
    }

    /// The elements of an int32 or int64 input whose value is needed to plan.
    pub(crate) fn known_ints(&self, value: &Value) -> Result<impl Iterator<Item = i64>> {
        if !matches!(value.element, TensorType::Int32 | TensorType::Int64) {
            return Err(value.wrong_type("int32 or int64"));
        }
        Ok(self.known_bytes(value)?.chunks_exact(value.width() as usize).map(|bytes| match bytes.len() {
            4 => bytemuck::pod_read_unaligned::<i32>(bytes).into(),
            _ => bytemuck::pod_read_unaligned::<i64>(bytes),
        }))
    }

    /// Input `position` as a short list, which may be empty.
    pub(crate) fn ints(&mut self, position: usize) -> Result<Ints> {
        let index = self.input_index(position)?;
        if self.slot(index).home == Home::EMPTY {
            return Ok(Ints::default());
        }
        let value = self.value(index)?;
        Ints::new(self.known_ints(&value)?)
    }

    /// Input `position` as one number.
    pub(crate) fn int(&mut self, position: usize) -> Result<i64> {
        match *self.ints(position)? {
            [only] => Ok(only),
            _ => Err(Problem::Tensor { tensor: self.input_index(position)?, fault: "must hold one number" }),
        }
    }

    pub(crate) fn declared_output_shape(&self, position: usize) -> Result<Shape> {
        declared_shape(&self.subgraph.tensor(self.output_index(position)?)?)
    }

    fn define(&mut self, index: u32, slot: Slot) -> Result<()> {
        if self.slot(index).home != Home::UNDEFINED || self.subgraph.tensor(index)?.is_variable {
            return Err(Problem::Tensor { tensor: index, fault: "is written, and already has a value" });
        }
        *self.slot(index) = slot;
        Ok(())
    }

    /// Gives output `position` its shape and its memory. Call it once for each output.
    pub(crate) fn output(&mut self, position: usize, shape: Shape) -> Result<Value<'a>> {
        let index = self.output_index(position)?;
        let tensor = self.subgraph.tensor(index)?;
        let length = byte_length(index, tensor.element, &shape)?;
        if let Some(writer) = &mut self.graph.writer {
            if self.is_folded {
                self.slot(index).offset = writer.reserve(length.into())?.range().start as u32;
            }
        } else {
            let (room, home) = (early_room(&tensor), if self.is_folded { Home::FOLDED } else { Home::ACTIVATION });
            self.define(
                index,
                Slot { shape, home, offset: 0, length, first: self.started, last: self.started, detail: NOT_EARLY },
            )?;
            if self.is_folded && length <= room {
                self.slot(index).detail = advance(&mut self.graph.tensors.early_length, room.into(), 1)?.start;
            }
        }
        self.value(index)
    }

    /// The same, for an output that must have the type of `input`.
    pub(crate) fn output_like(&mut self, position: usize, input: &Value, shape: Shape) -> Result<Value<'a>> {
        self.output(position, shape)?.of_type(input.element)
    }

    /// Makes output 0 the bytes of `input` in another shape of as many elements. `input` must not be state, which changes.
    pub(crate) fn alias_output(&mut self, input: &Value, shape: Shape) -> Result<()> {
        let index = self.output_index(0)?;
        if self.is_inferring() {
            let offset = self.graph.tensors.owner((self.base + input.tensor) as usize) as u32;
            self.define(index, Slot { shape, home: Home::ALIAS, offset, length: 0, first: 0, last: 0, detail: 0 })?;
        }
        self.value(index)?.of_type(input.element).map(drop)
    }

    /// Closes the operator, and returns the name of its kernel and its multiply-adds.
    pub(super) fn finish(mut self) -> Result<(&'static str, u64)> {
        let Operator { inputs, outputs, .. } = self.operator;
        for index in inputs.iter().filter_map(|index| u32::try_from(index).ok()).chain(outputs.iter()) {
            self.graph.tensors.keep_until((self.base + index) as usize, self.graph.moment);
        }
        for index in outputs.iter() {
            match self.slot(index).home {
                Home::UNDEFINED => {
                    return Err(Problem::Tensor { tensor: index, fault: "is one output more than the operator has" });
                }
                Home::HANDLE => {}
                _ => self.observe(index)?,
            }
        }
        Ok(if self.is_folded { ("folded", 0) } else { (self.kernel, self.macs) })
    }
}
