//! One operator, as its lowering sees it: tensors to ask about, and steps to emit.

mod calls;
mod fusion;
mod known;
mod state;
mod steps;

use bytemuck::Zeroable;
pub(crate) use calls::Callee;
use edgerun_kernels::reference::convert::nibble;
use edgerun_model::{Builtin, OpCode, Operator, Subgraph, TensorType};

use super::Value;
use super::graph::{Graph, byte_length, declared_shape};
use super::tensors::{EARLY_ELEMENTS, Home, NOT_EARLY, Slot, advance, early_room};
use crate::error::{Problem, Result};
use crate::operator_set::Found;
use crate::plan::builtin_of;
use crate::{Limit, Shape};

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
    work_before: u64,
    /// All inputs are constants, so the steps run now and the outputs are constants too.
    is_folded: bool,
    scratch_end: u32,
    kernel: &'static str,
    pub(crate) macs: u64,
}

/// Loading cannot be interrupted, so what it computes stays in step with the file. The rest becomes ordinary steps.
fn is_quick_to_fold(graph: &Graph, code: OpCode, largest_input: u32) -> bool {
    use Builtin as B;
    let is_quadratic = matches!(
        builtin_of(code),
        B::CONV_2D
            | B::DEPTHWISE_CONV_2D
            | B::TRANSPOSE_CONV
            | B::FULLY_CONNECTED
            | B::BATCH_MATMUL
            | B::AVERAGE_POOL_2D
            | B::MAX_POOL_2D
            | B::L2_POOL_2D
            | B::CUSTOM
    );
    let budget = (1 << 24) + 16 * graph.model.bytes().len() as u64;
    let is_affordable =
        graph.folded_work + u64::from(largest_input) <= budget && !(is_quadratic && largest_input > 4096);
    is_affordable || graph.tabulating.is_some() || largest_input <= EARLY_ELEMENTS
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
        let mut largest = 0;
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
            largest = largest.max(graph.tensors.slots[(base + index) as usize].shape.count());
        }
        is_folded &= is_quick_to_fold(graph, operator.code, largest);
        let (started, scratch_end, work_before) = (graph.moment, graph.tensors.activations_end, graph.work);
        Ok(Self {
            graph,
            subgraph,
            operator,
            position,
            base,
            found,
            started,
            work_before,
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
        self.graph.value(&self.subgraph, self.base, index)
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

    /// Input `position`, which may be an int4 constant.
    pub(crate) fn packed_input(&mut self, position: usize) -> Result<Value<'a>> {
        self.graph.packed_value(&self.subgraph, self.base, self.input_index(position)?)
    }

    /// Input `position`, unpacked to int8 in the plan if it is int4.
    pub(crate) fn weights(&mut self, position: usize) -> Result<Value<'a>> {
        let weights = self.packed_input(position)?;
        if weights.element != TensorType::Int4 {
            return Ok(weights);
        }
        let operand = self.constant(weights.shape.count().into(), |sources, unpacked| {
            let packed = sources.bytes(weights.operand);
            unpacked.iter_mut().enumerate().for_each(|(index, byte)| *byte = nibble(packed, index) as u8);
        })?;
        Ok(Value { element: TensorType::Int8, operand, ..weights })
    }

    /// Whether input `position` has no elements, and so cannot be asked for as a [`Value`].
    pub(crate) fn is_empty(&mut self, position: usize) -> bool {
        self.operator.input(position).is_some_and(|index| self.slot(index).home == Home::EMPTY)
    }

    pub(crate) fn declared_output_type(&self, position: usize) -> Result<TensorType> {
        Ok(self.subgraph.tensor(self.output_index(position)?)?.element)
    }

    pub(crate) fn declared_output_shape(&self, position: usize) -> Result<Shape> {
        declared_shape(&self.subgraph.tensor(self.output_index(position)?)?)
    }

    fn define(&mut self, index: u32, slot: Slot) -> Result<()> {
        self.graph.define(&self.subgraph, self.base, index, slot, self.graph.is_repeating)
    }

    /// Says whether the operator is computed at load, where that does not follow from its inputs.
    pub(crate) fn set_folded(&mut self, is_folded: bool) {
        self.is_folded = is_folded;
    }

    /// The work of all operators so far.
    pub(crate) fn work(&self) -> u64 {
        self.graph.work
    }

    /// Counts work beside the multiply-adds and the elements of the outputs.
    pub(crate) fn add_work(&mut self, work: u64) {
        self.graph.work = self.graph.work.saturating_add(work);
    }

    /// Gives output `position` its shape and its memory. Call it once for each output.
    pub(crate) fn output(&mut self, position: usize, shape: Shape) -> Result<Value<'a>> {
        let index = self.output_index(position)?;
        let tensor = self.subgraph.tensor(index)?;
        let length = byte_length(index, tensor.element, &shape)?;
        self.add_work(shape.count().into());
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
            if self.is_folded && length <= room && !self.graph.is_repeating {
                self.slot(index).detail = advance(&mut self.graph.tensors.early_length, room.into(), 1)?.start;
            }
        }
        self.value(index)
    }

    /// The same, for an output that must have the type of `input`.
    pub(crate) fn output_like(&mut self, position: usize, input: &Value, shape: Shape) -> Result<Value<'a>> {
        self.output(position, shape)?.of_type(input.element)
    }

    /// Says that output `position` has no elements. Only a few operators, those of shape arithmetic, can take it.
    pub(crate) fn empty_output(&mut self, position: usize) -> Result<()> {
        self.output_without_bytes(position, Home::EMPTY, 0)
    }

    fn output_without_bytes(&mut self, position: usize, home: Home, offset: u32) -> Result<()> {
        let index = self.output_index(position)?;
        if self.is_inferring() { self.define(index, Slot { home, offset, ..Slot::zeroed() }) } else { Ok(()) }
    }

    /// Says that this SLICE's size depends on the data. It takes no step; see [`Node::open_slice`].
    pub(crate) fn open_output(&mut self) -> Result<()> {
        self.output_without_bytes(0, Home::OPEN_SLICE, self.position[1])
    }

    /// If input `position` is such a SLICE's output: its tensor, beginnings and sizes, for this operator to read.
    pub(crate) fn open_slice(&mut self, position: usize) -> Result<Option<[Value<'a>; 3]>> {
        let slot = *self.slot(self.input_index(position)?);
        if slot.home != Home::OPEN_SLICE {
            return Ok(None);
        }
        let slice = self.subgraph.operator(slot.offset)?;
        let mut read = |position| {
            let index = slice.input(position).ok_or(Problem::Missing { side: "input", position: position as u32 })?;
            self.graph.tensors.keep_until((self.base + index) as usize, self.graph.moment);
            self.value(index)
        };
        Ok(Some([read(0)?, read(1)?, read(2)?]))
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
                Home::HANDLE | Home::EMPTY | Home::OPEN_SLICE | Home::PADDED => {}
                _ => self.observe(index)?,
            }
        }
        self.add_work(self.macs);
        if self.is_folded {
            self.graph.folded_work = self.graph.folded_work.saturating_add(self.graph.work - self.work_before);
        }
        self.graph.settings.limits.check(Limit::MultiplyAdds, self.graph.work)?;
        Ok(if self.is_folded { ("folded", 0) } else { (self.kernel, self.macs) })
    }
}
