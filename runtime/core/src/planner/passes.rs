//! The two kinds of pass, and what each does before and after the operators.

use bytemuck::bytes_of;
use edgerun_kernels::Isa;
use edgerun_model::{Subgraph, TensorType};

use super::graph::{FOR_EVER, Graph};
use super::tensors::{Home, advance};
use super::writer::Writer;
use crate::error::{Problem, Result, ensure};
use crate::plan::{Endpoint, Fill, Header, Operand, Space};
use crate::{ALIGNMENT, Error, Limit, Shape};

impl<'g, 'a> Graph<'g, 'a> {
    /// The main graph, and the slot of its first tensor.
    fn main(&self) -> Result<(Subgraph<'a>, u32), Error> {
        Ok((self.model.subgraph(self.model.main())?, self.tensors.subgraphs[self.model.main() as usize].base))
    }

    fn declare_inputs(&mut self, main: &Subgraph, base: u32) -> Result<()> {
        let last = if self.settings.target.is_small { 0 } else { FOR_EVER };
        for (position, index) in main.inputs.iter().enumerate() {
            let is_new = self.tensors.slots[(base + index) as usize].home == Home::UNDEFINED;
            ensure(is_new, Problem::Tensor { tensor: index, fault: "is listed twice as an input" })?;
            let chosen = self.settings.input_shapes.iter().rfind(|(chosen, _)| *chosen == position);
            let shape = chosen.map(|(_, sizes)| Shape::new(sizes.iter().copied())).transpose()?;
            self.declare_activation(main, base, index, shape, last)?;
        }
        Ok(())
    }

    /// Checks that an input or an output has values, and the quantization that the caller will convert it with.
    fn check_endpoint(&mut self, main: &Subgraph<'a>, base: u32, index: u32) -> Result<()> {
        let value = self.value(main, base, index)?;
        let scales = value.quantization.scales;
        let is_integer = matches!(value.element, TensorType::Int8 | TensorType::Uint8 | TensorType::Int16);
        if is_integer && scales.len() == 1 { value.optional_affine().map(drop) } else { Ok(()) }
    }

    pub(super) fn infer(mut self) -> Result<(), Error> {
        let (main, base) = self.main()?;
        if let Err(problem) = self.declare_inputs(&main, base) {
            // A model with such inputs usually has unsupported operators too, and those say more.
            self.check_unvisited()?;
            return Err(self.first_fault.map_or(Error::Graph(problem), Error::from));
        }
        self.lower_all()?;
        for index in main.inputs.iter().chain(main.outputs.iter()) {
            self.check_endpoint(&main, base, index).map_err(Error::Graph)?;
        }
        // One tensor can be listed as any number of outputs, and callers copy each.
        let length = |index| u64::from(self.tensors.slots[self.tensors.owner((base + index) as usize)].length);
        self.settings.limits.check(Limit::ArenaBytes, main.outputs.iter().map(length).sum()).map_err(Error::Graph)?;
        main.outputs.iter().for_each(|index| self.tensors.keep_until((base + index) as usize, FOR_EVER));
        let mut cursor = self.tensors.tensor_state_length;
        let operator_state = advance(&mut cursor, self.operator_state_length.into(), 8).map_err(Error::Graph)?;
        (self.tensors.tensor_state_length, self.tensors.state_length) = (operator_state.start, operator_state.end);
        Ok(())
    }

    pub(super) fn emit(mut self) -> Result<Header, Error> {
        let (main, base) = self.main()?;
        let (inputs, outputs, fills) = (main.inputs.len(), main.outputs.len(), self.tensors.filled_state().count());
        let tables = (inputs + outputs) as u64 * size_of::<Endpoint>() as u64 + fills as u64 * size_of::<Fill>() as u64;
        self.writer().reserve(size_of::<Header>() as u64 + tables).map_err(Error::Graph)?;
        self.lower_all()?;
        self.write_tables(&main, base).map_err(Error::Graph)?;

        let (mut end, steps_length) = (self.writer().constants_end, self.writer().steps_length);
        let header = Header {
            max_iterations: self.settings.limits.get(Limit::LoopIterations),
            max_work: self.settings.limits.get(Limit::MultiplyAdds),
            work: self.work,
            model_length: self.model.bytes().len() as u32,
            operator_counts: self.operators.counts(),
            isa: self.settings.target.isa.unwrap_or(Isa::Portable) as u32,
            inputs: inputs as u32,
            outputs: outputs as u32,
            fills: fills as u32,
            state_length: self.tensors.state_length,
            workspace_length: self.workspace_length.next_multiple_of(ALIGNMENT as u32),
            steps_start: advance(&mut end, steps_length.into(), 4).map_err(Error::Graph)?.start,
            steps_length,
        };
        self.writer().overwrite(0, bytes_of(&header));
        Ok(header)
    }

    fn writer(&mut self) -> &mut Writer<'g> {
        self.writer.as_mut().expect("only the emit pass writes")
    }

    fn write_tables(&mut self, main: &Subgraph, base: u32) -> Result<()> {
        let mut offset = size_of::<Header>();
        for tensor in main.inputs.iter().chain(main.outputs.iter()) {
            let mut operand = self.tensors.operand((base + tensor) as usize, true)?;
            if operand.space() == Space::Model {
                // Callers read outputs as typed slices, and the model promises no alignment.
                let constant = operand;
                operand = self.writer().constant(constant.length().into(), &mut |sources, copy| {
                    copy.copy_from_slice(sources.bytes(constant))
                })?;
            }
            let endpoint = Endpoint { tensor, shape: self.tensors.slots[(base + tensor) as usize].shape, operand };
            self.writer().overwrite(offset, bytes_of(&endpoint));
            offset += size_of::<Endpoint>();
        }
        for slot in self.tensors.filled_state() {
            let fill =
                Fill { operand: Operand::new(Space::Workspace, slot.offset, slot.length.into())?, byte: slot.detail };
            self.writer.iter_mut().for_each(|writer| writer.overwrite(offset, bytes_of(&fill)));
            offset += size_of::<Fill>();
        }
        Ok(())
    }
}
