//! What outlives an invocation.

use edgerun_model::TensorType;
use edgerun_model::options::VarHandle;

use super::Node;
use crate::Shape;
use crate::error::{Problem, Result, ensure};
use crate::plan::{Operand, Space};
use crate::planner::graph::byte_length;
use crate::planner::tensors::{Home, Variable, advance};

impl Node<'_, '_, '_> {
    /// Bytes that belong to this operator for good, and are zero after a reset.
    pub(crate) fn private_state(&mut self, length: u64) -> Result<Operand> {
        let is_stateless = length == 0;
        ensure(
            is_stateless || !self.graph.is_repeating,
            Problem::Unsupported("state in a subgraph that is called from two places"),
        )?;
        let offset = advance(&mut self.graph.operator_state_length, length, 8)?.start;
        Operand::new(Space::Workspace, self.graph.tensors.tensor_state_length + offset, length)
    }

    /// The byte that tells whether CALL_ONCE has run `subgraph`.
    pub(crate) fn initialized_flag(&mut self, subgraph: u32) -> Result<Operand> {
        let flag = self.private_state(1)?;
        self.graph.tensors.subgraphs[subgraph as usize].flag_end = flag.range().end as u32;
        Ok(flag)
    }

    /// Makes output 0 a handle to the variable that this VAR_HANDLE names. Equal names mean one variable, in any subgraph.
    pub(crate) fn output_handle(&mut self) -> Result<()> {
        if !self.is_inferring() {
            return Ok(());
        }
        let index = self.output_index(0)?;
        let found = self.subgraph.tensor(index)?.element;
        ensure(found == TensorType::Resource, Problem::Type { tensor: index, found, needed: "resource" })?;
        let name = |[subgraph, operator]: [u32; 2]| -> Result<_> {
            let options: VarHandle = self.graph.model.subgraph(subgraph)?.operator(operator)?.options()?;
            Ok((options.container, options.shared_name))
        };
        let wanted = name(self.position)?;
        ensure(
            wanted.0.len() + wanted.1.len() <= 1024,
            Problem::Unsupported("a variable's name of more than 1,024 bytes"),
        )?;
        let hash = wanted
            .0
            .iter()
            .chain(wanted.1)
            .fold(0, |hash: u32, &byte| (hash ^ u32::from(byte)).wrapping_mul(16_777_619))
            | 1;
        // The table has an entry for each resource tensor, so one is free if this one is new.
        let table = &*self.graph.tensors.variables;
        let mut probes = (0..table.len()).map(|step| (hash as usize / 2 + step) % table.len());
        let number = probes
            .find(|&at| table[at].hash == 0 || table[at].hash == hash && name(table[at].named_by) == Ok(wanted))
            .ok_or(Problem::Tensor { tensor: index, fault: "is written, and already has a value" })?;
        self.output_without_bytes(0, Home::HANDLE, number as u32)?;
        let variable = &mut self.graph.tensors.variables[number];
        (variable.hash, variable.named_by) = (hash, self.position);
        Ok(())
    }

    fn variable(&mut self) -> Result<usize> {
        let index = self.input_index(0)?;
        let slot = *self.slot(index);
        ensure(slot.home == Home::HANDLE, Problem::Tensor { tensor: index, fault: "does not come from a VAR_HANDLE" })?;
        Ok(slot.offset as usize)
    }

    /// The shape of the variable that input 0 names, if it has been used before.
    pub(crate) fn variable_shape(&mut self) -> Result<Option<Shape>> {
        let number = self.variable()?;
        let Variable { storage, shape, .. } = self.graph.tensors.variables[number];
        Ok((storage != Operand::EMPTY).then_some(shape))
    }

    /// The bytes of the variable that input 0 names. Its first use, through `tensor`, fixes its type and shape.
    pub(crate) fn variable_storage(&mut self, tensor: u32, element: TensorType, shape: Shape) -> Result<Operand> {
        let (number, length) = (self.variable()?, byte_length(tensor, element, &shape)?.into());
        let tensors = &mut *self.graph.tensors;
        let variable = &mut tensors.variables[number];
        if variable.storage == Operand::EMPTY {
            let storage =
                Operand::new(Space::Workspace, advance(&mut tensors.tensor_state_length, length, 8)?.start, length)?;
            *variable = Variable { storage, shape, element: element as u32, ..*variable };
        }
        let same = (variable.element, variable.shape.count()) == (element as u32, shape.count());
        ensure(same, Problem::Unsupported("a variable that changes its type or its size"))?;
        Ok(variable.storage)
    }
}
