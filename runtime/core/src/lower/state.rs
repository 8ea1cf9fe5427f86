//! What outlives an invocation.

use edgerun_model::TensorType;
use edgerun_model::options::VarHandle;
use twox_hash::XxHash32;

use super::Lowering;
use super::tensors::byte_length;
use crate::Shape;
use crate::error::{Problem, Result, ensure};
use crate::graph::{Graph, Storage, Variable};
use crate::plan::Operand;

/// Names are compared each time that one is looked up, so a file could make that slow with long ones.
const MAX_NAME_BYTES: usize = 1024;

impl<'a> Graph<'a> {
    /// The container and the name that the VAR_HANDLE at `operator` of `subgraph` gives.
    pub(crate) fn variable_name(&self, subgraph: u32, operator: u32) -> Result<(&'a [u8], &'a [u8])> {
        let options: VarHandle = self.model.subgraph(subgraph)?.operator(operator)?.options()?;
        Ok((options.container, options.shared_name))
    }
}

impl Lowering<'_, '_, '_> {
    /// Bytes that belong to this operator for good, and are zero after a reset.
    pub(crate) fn private_state(&mut self, length: u64) -> Result<Operand> {
        if length == 0 {
            return Ok(Operand::EMPTY);
        }
        ensure(!self.walk.is_repeating, Problem::Unsupported("state in a subgraph that is called from two places"))?;
        self.walk.graph.values.add_state(length)
    }

    /// A byte of state that says whether the initializer `_subgraph` has run.
    pub(crate) fn initializer_flag(&mut self, _subgraph: u32) -> Result<Operand> {
        let flag = self.private_state(1)?;
        #[cfg(host)]
        if self.walk.graph.is_on_host() {
            self.walk.graph.kept().initializers.push((_subgraph, flag));
        }
        Ok(flag)
    }

    /// Makes output 0 a handle to the variable that this VAR_HANDLE names. Equal names mean one variable, in any subgraph.
    pub(crate) fn output_handle(&mut self) -> Result<()> {
        let index = self.output_index(0)?;
        let found = self.subgraph().tensor(index)?.element;
        ensure(found == TensorType::Resource, Problem::Type { tensor: index, found, needed: "resource" })?;
        let graph = &*self.walk.graph;
        let step = self.origin.step;
        let (container, name) = graph.variable_name(step.subgraph, step.operator)?;
        let too_long = Problem::Unsupported("a variable's name of more than 1,024 bytes");
        ensure(container.len() + name.len() <= MAX_NAME_BYTES, too_long)?;

        // The table has an entry for each resource tensor, so one is free if this one is new.
        let table = &*graph.values.tables.variables;
        let hash = XxHash32::oneshot(XxHash32::oneshot(0, container), name) | 1;
        let is_wanted = |entry: &Variable| {
            entry.hash == hash && graph.variable_name(entry.subgraph, entry.operator) == Ok((container, name))
        };
        let variable = (0..table.len())
            .map(|probe| (hash as usize / 2 + probe) % table.len())
            .find(|&at| table[at].hash == 0 || is_wanted(&table[at]))
            .ok_or(Problem::Tensor { tensor: index, fault: "is written, and already has a value" })?;
        self.output_without_bytes(0, Storage::Handle { variable: variable as u32 })?;
        let entry = &mut self.walk.graph.values.tables.variables[variable];
        *entry = Variable { hash, subgraph: step.subgraph, operator: step.operator, ..*entry };
        Ok(())
    }

    /// The number of the variable that input 0 names.
    fn variable(&self) -> Result<usize> {
        let index = self.input_index(0)?;
        match self.record(index).storage() {
            Storage::Handle { variable } => Ok(variable as usize),
            _ => Err(Problem::Tensor { tensor: index, fault: "does not come from a VAR_HANDLE" }),
        }
    }

    /// The shape of the variable that input 0 names, if it has been used before.
    pub(crate) fn variable_shape(&self) -> Result<Option<Shape>> {
        let Variable { storage, shape, .. } = self.walk.graph.values.tables.variables[self.variable()?];
        Ok((storage != Operand::EMPTY).then_some(shape))
    }

    /// The bytes of the variable that input 0 names. Its first use, through `tensor`, fixes its type and shape.
    pub(crate) fn variable_storage(&mut self, tensor: u32, element: TensorType, shape: Shape) -> Result<Operand> {
        let number = self.variable()?;
        let length = byte_length(tensor, element, &shape)?;
        let values = &mut self.walk.graph.values;
        let mut variable = values.tables.variables[number];
        if variable.storage == Operand::EMPTY {
            variable =
                Variable { storage: values.add_state(length.into())?, shape, element: element as u32, ..variable };
            values.tables.variables[number] = variable;
        }
        let is_same = variable.element == element as u32 && variable.shape.count() == shape.count();
        ensure(is_same, Problem::Unsupported("a variable that changes its type or its size"))?;
        Ok(variable.storage)
    }
}
