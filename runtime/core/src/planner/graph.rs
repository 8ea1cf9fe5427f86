//! One pass over a model's operators.

use bytemuck::bytes_of;
use edgerun_kernels::Isa;
use edgerun_model::{Model, Operator, Subgraph, Tensor, TensorType};

use super::tensors::{Home, Slot, Tensors, advance};
use super::writer::Writer;
use super::{Lowered, Node};
use crate::error::{Problem, Result};
use crate::operator_set::Found;
use crate::plan::{Endpoint, Fill, Header, Operand, Space, builtin_of};
use crate::{ALIGNMENT, Error, OperatorError, OperatorSet, Shape, Target, custom};

/// How deep subgraphs may call each other. Each level takes stack.
const MAX_NESTING: u32 = 8;
const FOR_EVER: u32 = u32::MAX;

/// Who hears of a pass.
pub(super) enum Listener<'a> {
    None,
    Faults(&'a mut dyn FnMut(OperatorError)),
    Operators(&'a mut dyn FnMut(Lowered)),
}

impl<'a> Listener<'a> {
    pub(super) fn shorten<'b>(self) -> Listener<'b>
    where
        'a: 'b,
    {
        match self {
            Self::None => Listener::None,
            Self::Faults(report) => Listener::Faults(report),
            Self::Operators(report) => Listener::Operators(report),
        }
    }
}

pub(super) struct Graph<'g, 'a> {
    pub(super) model: Model<'a>,
    pub(super) operators: OperatorSet<'a>,
    pub(super) target: Target,
    pub(super) tensors: &'g mut Tensors<'a>,
    /// None while shapes are inferred.
    pub(super) writer: Option<Writer<'g>>,
    listener: Listener<'g>,
    first_fault: Option<OperatorError>,
    nesting: u32,
    pub(super) moment: u32,
    pub(super) operator_state_length: u32,
    pub(super) workspace_length: u32,
}

/// The bytes of a tensor, which must not be empty.
pub(super) fn byte_length(index: u32, element: TensorType, shape: &Shape) -> Result<u32> {
    if element.bits() < 8 {
        return Err(Problem::Type { tensor: index, found: element, needed: "a number of 8 bits or more" });
    }
    if shape.count() == 0 {
        return Err(Problem::Unsupported("a tensor without elements"));
    }
    Ok(Operand::new(Space::Unknown, 0, u64::from(shape.count()) * element.bits() as u64 / 8)?.length())
}

pub(super) fn declared_shape(tensor: &Tensor) -> Result<Shape> {
    Shape::from_signed(tensor.shape.iter().map(i64::from))
}

impl<'g, 'a> Graph<'g, 'a> {
    pub(super) fn new(
        model: Model<'a>,
        operators: OperatorSet<'a>,
        target: Target,
        tensors: &'g mut Tensors<'a>,
        writer: Option<Writer<'g>>,
        listener: Listener<'g>,
    ) -> Self {
        tensors.subgraphs.iter_mut().for_each(|entry| entry.entered = 0);
        let workspace_length = tensors.activations_end;
        Self {
            model,
            operators,
            target,
            tensors,
            writer,
            listener,
            first_fault: None,
            nesting: 0,
            moment: 0,
            operator_state_length: 0,
            workspace_length,
        }
    }

    pub(super) fn infer(mut self) -> Result<(), Error> {
        let main = self.model.subgraph(0)?;
        let last = if self.target.keeps_inputs { FOR_EVER } else { 0 };
        let inputs = main.inputs.iter().try_for_each(|index| self.declare_activation(&main, 0, index, last));
        if let Err(problem) = inputs {
            // A model with such inputs usually has unsupported operators too, and those say more.
            self.check_unvisited()?;
            return Err(self.first_fault.map_or(Error::Graph(problem), Error::from));
        }
        self.lower_all()?;
        for index in main.outputs.iter() {
            self.resolve(&main, 0, index).map_err(Error::Graph)?;
            self.tensors.keep_until(index as usize, FOR_EVER);
        }
        let mut cursor = self.tensors.tensor_state_length;
        let operator_state = advance(&mut cursor, self.operator_state_length.into(), 8).map_err(Error::Graph)?;
        (self.tensors.tensor_state_length, self.tensors.state_length) = (operator_state.start, operator_state.end);
        Ok(())
    }

    pub(super) fn emit(mut self) -> Result<Header, Error> {
        let main = self.model.subgraph(0)?;
        let (inputs, outputs, fills) = (main.inputs.len(), main.outputs.len(), self.tensors.filled_state().count());
        let tables = (inputs + outputs) as u64 * size_of::<Endpoint>() as u64 + fills as u64 * size_of::<Fill>() as u64;
        self.writer().reserve(size_of::<Header>() as u64 + tables).map_err(Error::Graph)?;
        self.lower_all()?;
        self.write_tables(&main).map_err(Error::Graph)?;

        let (mut end, steps_length) = (self.writer().constants_end, self.writer().steps_length);
        let header = Header {
            model_length: self.model.bytes().len() as u32,
            operator_counts: self.operators.counts(),
            isa: self.target.isa.unwrap_or(Isa::Portable) as u32,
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

    fn write_tables(&mut self, main: &Subgraph) -> Result<()> {
        let mut offset = size_of::<Header>();
        for tensor in main.inputs.iter().chain(main.outputs.iter()) {
            let mut operand = self.tensors.operand(tensor as usize, true)?;
            if operand.space() == Space::Model {
                // Callers read outputs as typed slices, and the model promises no alignment.
                let constant = operand;
                operand = self.writer().constant(constant.length().into(), &mut |sources, copy| {
                    copy.copy_from_slice(sources.bytes(constant))
                })?;
            }
            let endpoint = Endpoint { tensor, shape: self.tensors.slots[tensor as usize].shape, operand };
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

    /// Makes a tensor an activation of its declared shape, from now until at least `last`.
    fn declare_activation(&mut self, subgraph: &Subgraph, base: u32, index: u32, last: u32) -> Result<()> {
        let tensor = subgraph.tensor(index)?;
        let shape = declared_shape(&tensor)?;
        let length = byte_length(index, tensor.element, &shape)?;
        let slot = Slot { shape, home: Home::ACTIVATION, offset: 0, length, first: self.moment, last, detail: 0 };
        self.tensors.slots[(base + index) as usize] = slot;
        Ok(())
    }

    /// Checks that a tensor can be read now. Constants and variables get their slot when they are first met.
    pub(super) fn resolve(&mut self, subgraph: &Subgraph<'a>, base: u32, index: u32) -> Result<Tensor<'a>> {
        let (tensor, slot) = (subgraph.tensor(index)?, &mut self.tensors.slots[(base + index) as usize]);
        let fault = |fault| Problem::Tensor { tensor: index, fault };
        match slot.home {
            Home::UNDEFINED | Home::EMPTY => {}
            Home::HANDLE => return Err(fault("names a variable, and has no values")),
            _ => return Ok(tensor),
        }
        if tensor.is_sparse || tensor.is_external {
            return Err(Problem::Unsupported("a constant that is sparse or in another file"));
        }
        let shape = declared_shape(&tensor)?;
        let length = byte_length(index, tensor.element, &shape)?;
        let (home, offset, detail) = if tensor.is_variable {
            let zero = if tensor.element == TensorType::Int8 {
                tensor.quantization.zero_points.get(0).unwrap_or(0) as u8
            } else {
                0
            };
            (Home::STATE, advance(&mut self.tensors.tensor_state_length, length.into(), 8)?.start, zero.into())
        } else if tensor.data.bytes.len() >= length as usize {
            (Home::MODEL, tensor.data.offset, 0)
        } else if tensor.data.bytes.is_empty() {
            return Err(fault("is read before anything writes it"));
        } else {
            return Err(fault("has fewer bytes than its shape needs"));
        };
        *slot = Slot { shape, home, offset, length, first: 0, last: 0, detail };
        Ok(tensor)
    }

    fn lower_all(&mut self) -> Result<(), Error> {
        let outcome = self.lower_subgraph(0);
        if self.first_fault.is_some() {
            self.check_unvisited()?;
        }
        self.first_fault.map_or(outcome.map_err(Error::Graph), |fault| Err(fault.into()))
    }

    /// Reports the operators that the set lacks in subgraphs that a fault kept this pass from entering.
    fn check_unvisited(&mut self) -> Result<(), Error> {
        for number in 0..self.model.subgraph_count() {
            let subgraph = self.model.subgraph(number)?;
            let unvisited =
                if self.tensors.subgraphs[number as usize].entered == 0 { subgraph.operator_count() } else { 0 };
            for index in 0..unvisited {
                let operator = subgraph.operator(index)?;
                if let Err(problem) = self.operators.find(&subgraph, &operator) {
                    self.record(OperatorError { subgraph: number, index, builtin: builtin_of(operator.code), problem });
                }
            }
        }
        Ok(())
    }

    /// Lowers a subgraph where it is called. A fault in one of its operators is kept in `first_fault`.
    pub(super) fn lower_subgraph(&mut self, number: u32) -> Result<()> {
        let subgraph = self.model.subgraph(number)?;
        let entry = &mut self.tensors.subgraphs[number as usize];
        if entry.entered == 1 || self.nesting == MAX_NESTING {
            return Err(Problem::Unsupported("a subgraph that is called from two places, or more than 8 deep,"));
        }
        entry.entered = 1;
        let base = entry.base;
        self.nesting += 1;
        for index in 0..subgraph.operator_count() {
            if self.first_fault.is_some() && !matches!(self.listener, Listener::Faults(_)) {
                break;
            }
            let operator = subgraph.operator(index)?;
            if let Err(problem) = self.lower_operator(&subgraph, [number, index], &operator) {
                self.record(OperatorError { subgraph: number, index, builtin: builtin_of(operator.code), problem });
                // Later operators are checked against the declared shapes, as far as those are usable.
                for output in operator.outputs.iter() {
                    let _ = self.declare_activation(&subgraph, base, output, FOR_EVER);
                }
            }
        }
        self.nesting -= 1;
        Ok(())
    }

    fn record(&mut self, fault: OperatorError) {
        // Past the first fault, shapes and constants are guesses, and complaints about them would mislead.
        if let Listener::Faults(report) = &mut self.listener
            && (self.first_fault.is_none() || fault.problem.is_unsupported())
        {
            report(fault);
        }
        self.first_fault.get_or_insert(fault);
    }

    fn lower_operator(&mut self, subgraph: &Subgraph<'a>, position: [u32; 2], operator: &Operator<'a>) -> Result<()> {
        self.moment += 1;
        let (operators, found) = (self.operators, self.operators.find(subgraph, operator)?);
        let mut node = Node::new(self, *subgraph, position, *operator, found)?;
        let row = match found {
            Found::Builtin(row) => {
                (operators.builtin[row].implementation.lower)(&mut node).map(|()| Some(operators.builtin[row]))?
            }
            Found::Custom(row) => custom::lower(operators.custom(row)?, &mut node).map(|()| None)?,
        };
        let (kernel, macs) = node.finish()?;
        if let Listener::Operators(report) = &mut self.listener {
            report(Lowered {
                subgraph: position[0],
                index: position[1],
                code: operator.code,
                operator: row,
                kernel,
                macs,
            });
        }
        Ok(())
    }
}
