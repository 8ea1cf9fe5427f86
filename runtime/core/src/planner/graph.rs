//! One pass over a model's operators.

use edgerun_model::{Model, Operator, Subgraph, Tensor, TensorType};

use super::tensors::{Home, Slot, Tensors, advance};
use super::writer::Writer;
use super::{Lowered, Node, Value};
use crate::error::{Problem, Result, ensure};
use crate::operator_set::Found;
use crate::plan::{Operand, Space, builtin_of};
use crate::{Error, Limit, OperatorError, OperatorSet, Settings, Shape, custom};

pub(super) const FOR_EVER: u32 = u32::MAX;
const NO_ELEMENTS: Problem = Problem::Unsupported("a tensor without elements");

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
    pub(super) settings: Settings<'a>,
    pub(super) tensors: &'g mut Tensors<'a>,
    /// None while shapes are inferred.
    pub(super) writer: Option<Writer<'g>>,
    listener: Listener<'g>,
    pub(super) first_fault: Option<OperatorError>,
    has_passed_limit: bool,
    nesting: u32,
    /// The current subgraph can be reached in more than one way, so no call may leave its mark on its tensors.
    pub(super) is_shared: bool,
    /// This pass has been through the current subgraph before.
    pub(super) is_repeating: bool,
    repeated_tensors: u64,
    /// While operators are folded into a table, what is reported as their kernel.
    pub(super) tabulating: Option<&'static str>,
    pub(super) work: u64,
    pub(super) folded_work: u64,
    /// The bytes of the constants that operators have added to the plan.
    pub(super) constant_bytes: u64,
    pub(super) moment: u32,
    pub(super) operator_state_length: u32,
    pub(super) workspace_length: u32,
}

/// The bytes of a tensor, which must not be empty.
pub(super) fn byte_length(index: u32, element: TensorType, shape: &Shape) -> Result<u32> {
    ensure(element.bits() >= 8, too_narrow(index, element))?;
    packed_length(element, shape)
}

fn too_narrow(tensor: u32, found: TensorType) -> Problem {
    Problem::Type { tensor, found, needed: "a number of 8 bits or more" }
}

fn packed_length(element: TensorType, shape: &Shape) -> Result<u32> {
    ensure(shape.count() > 0, NO_ELEMENTS)?;
    // An int4 tensor must still fit when it is unpacked.
    Operand::new(Space::Unknown, 0, shape.count().into())?;
    Ok(Operand::new(Space::Unknown, 0, (u64::from(shape.count()) * element.bits() as u64).div_ceil(8))?.length())
}

pub(super) fn declared_shape(tensor: &Tensor) -> Result<Shape> {
    Shape::from_signed(tensor.shape.iter().map(i64::from))
}

impl<'g, 'a> Graph<'g, 'a> {
    pub(super) fn new(
        model: Model<'a>,
        operators: OperatorSet<'a>,
        settings: Settings<'a>,
        tensors: &'g mut Tensors<'a>,
        writer: Option<Writer<'g>>,
        listener: Listener<'g>,
    ) -> Self {
        tensors.subgraphs.iter_mut().for_each(|entry| (entry.entries, entry.open_calls) = (0, 0));
        let workspace_length = tensors.activations_end;
        Self {
            model,
            operators,
            settings,
            tensors,
            writer,
            listener,
            first_fault: None,
            has_passed_limit: false,
            nesting: 0,
            is_shared: false,
            is_repeating: false,
            repeated_tensors: 0,
            tabulating: None,
            work: 0,
            folded_work: 0,
            constant_bytes: 0,
            moment: 0,
            operator_state_length: 0,
            workspace_length,
        }
    }

    /// Makes a tensor an activation, of its declared shape unless `shape` is given, from now until at least `last`.
    pub(super) fn declare_activation(
        &mut self,
        subgraph: &Subgraph,
        base: u32,
        index: u32,
        shape: Option<Shape>,
        last: u32,
    ) -> Result<()> {
        let tensor = subgraph.tensor(index)?;
        let shape = shape.map_or_else(|| declared_shape(&tensor), Ok)?;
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
            Home::UNDEFINED => {}
            Home::EMPTY | Home::PADDED => return Err(NO_ELEMENTS),
            Home::OPEN_SLICE => return Err(Problem::DataDependentSize("a SLICE's output")),
            Home::HANDLE => return Err(fault("names a variable, and has no values")),
            _ => return Ok(tensor),
        }
        if tensor.is_sparse || tensor.is_external {
            return Err(Problem::Unsupported("a constant that is sparse or in another file"));
        }
        let shape = declared_shape(&tensor)?;
        let length = match tensor.element {
            TensorType::Int4 if !tensor.is_variable => packed_length(tensor.element, &shape)?,
            element => byte_length(index, element, &shape)?,
        };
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

    /// A tensor that can be read now, and may be packed two elements to a byte.
    pub(super) fn packed_value(&mut self, subgraph: &Subgraph<'a>, base: u32, index: u32) -> Result<Value<'a>> {
        let (tensor, number) = (self.resolve(subgraph, base, index)?, (base + index) as usize);
        let home = self.tensors.slots[self.tensors.owner(number)].home;
        Ok(Value {
            tensor: index,
            element: tensor.element,
            shape: self.tensors.slots[number].shape,
            quantization: tensor.quantization,
            operand: self.tensors.operand(number, self.writer.is_some())?,
            is_constant: home == Home::MODEL || home == Home::FOLDED,
            is_state: home == Home::STATE,
        })
    }

    /// A tensor that can be read now, and whose elements are whole bytes.
    pub(super) fn value(&mut self, subgraph: &Subgraph<'a>, base: u32, index: u32) -> Result<Value<'a>> {
        let value = self.packed_value(subgraph, base, index)?;
        ensure(value.width() > 0, too_narrow(index, value.element)).and(Ok(value))
    }

    /// Gives a tensor its slot. In a subgraph that was called before, it must come to the same as it did then.
    pub(super) fn define(
        &mut self,
        subgraph: &Subgraph,
        base: u32,
        index: u32,
        slot: Slot,
        is_repeating: bool,
    ) -> Result<()> {
        let old = &mut self.tensors.slots[(base + index) as usize];
        if is_repeating {
            let same = (old.home, old.shape) == (slot.home, slot.shape);
            let same = same && (slot.home != Home::HANDLE || old.offset == slot.offset);
            return ensure(same, Problem::Unsupported("a subgraph that is called with different shapes or variables"));
        }
        if old.home != Home::UNDEFINED || subgraph.tensor(index)?.is_variable {
            return Err(Problem::Tensor { tensor: index, fault: "is written, and already has a value" });
        }
        *old = slot;
        Ok(())
    }

    pub(super) fn lower_all(&mut self) -> Result<(), Error> {
        let outcome = self.lower_subgraph(self.model.main(), false);
        if self.first_fault.is_some() {
            self.check_unvisited()?;
        }
        self.first_fault.map_or(outcome.map_err(Error::Graph), |fault| Err(fault.into()))
    }

    /// Reports the operators that the set lacks in subgraphs that a fault kept this pass from entering.
    pub(super) fn check_unvisited(&mut self) -> Result<(), Error> {
        for number in 0..self.model.subgraph_count() {
            let subgraph = self.model.subgraph(number)?;
            let unvisited =
                if self.tensors.subgraphs[number as usize].entries == 0 { subgraph.operator_count() } else { 0 };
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
    pub(super) fn lower_subgraph(&mut self, number: u32, is_shared: bool) -> Result<()> {
        let subgraph = self.model.subgraph(number)?;
        self.settings.limits.check(Limit::Nesting, self.nesting.into())?;
        let entry = &mut self.tensors.subgraphs[number as usize];
        let (base, outer) = (entry.base, (self.is_shared, self.is_repeating));
        (self.is_shared, self.is_repeating) = (is_shared, entry.entries > 0);
        entry.entries += 1;
        entry.open_calls += 1;
        self.nesting += 1;
        let mut index = 0;
        while index < subgraph.operator_count() {
            if self.has_passed_limit || self.first_fault.is_some() && !matches!(self.listener, Listener::Faults(_)) {
                break;
            }
            #[cfg(feature = "fast")]
            if let Some(chain) = self.chain_at(&subgraph, base, index) {
                self.lower_chain(&subgraph, [number, base], chain)?;
                index = chain.last + 1;
                continue;
            }
            self.lower_at(&subgraph, [number, base], index)?;
            index += 1;
        }
        self.nesting -= 1;
        self.tensors.subgraphs[number as usize].open_calls -= 1;
        (self.is_shared, self.is_repeating) = outer;
        Ok(())
    }

    /// Lowers operator `index` of subgraph `number`, and records its fault if it has one.
    pub(super) fn lower_at(&mut self, subgraph: &Subgraph<'a>, [number, base]: [u32; 2], index: u32) -> Result<()> {
        let operator = subgraph.operator(index)?;
        if let Err(problem) = self.lower_operator(subgraph, [number, index], &operator) {
            self.record(OperatorError { subgraph: number, index, builtin: builtin_of(operator.code), problem });
            // Later operators are checked against the declared shapes, as far as those are usable.
            for output in operator.outputs.iter() {
                let _ = self.declare_activation(subgraph, base, output, None, FOR_EVER);
            }
        }
        Ok(())
    }

    fn record(&mut self, fault: OperatorError) {
        // Past the first fault, shapes and constants are guesses, and complaints about them would mislead.
        if let Listener::Faults(report) = &mut self.listener
            && (self.first_fault.is_none() || fault.problem.is_unsupported() && !self.is_repeating)
        {
            report(fault);
        }
        self.first_fault.get_or_insert(fault);
        self.has_passed_limit |= matches!(fault.problem, Problem::Limit { .. });
    }

    fn lower_operator(&mut self, subgraph: &Subgraph<'a>, position: [u32; 2], operator: &Operator<'a>) -> Result<()> {
        // Subgraphs that call each other twice over describe far more operators than the file lists.
        self.moment = self.moment.checked_add(1).ok_or(Problem::TooLarge)?;
        self.settings.limits.check(Limit::Operators, self.moment.into())?;
        if self.is_repeating {
            self.repeated_tensors += (operator.inputs.len() + operator.outputs.len()) as u64;
            self.settings.limits.check(Limit::Tensors, self.repeated_tensors)?;
        }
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
                kernel: self.tabulating.unwrap_or(kernel),
                macs,
            });
        }
        Ok(())
    }
}
