//! Walks a model's operators once, and has each one's lowering add its typed nodes to the graph.
//!
//! Lowering checks an operator, infers its output shapes and derives its quantization arithmetic. A subgraph is lowered
//! where it is called.
//!
//! What every lowering calls is never inlined. There are hundreds of them, and each runs once.

mod calls;
mod constants;
mod emit;
#[cfg(full_host)]
mod halves;
mod known;
mod lists;
mod lowering;
mod state;
#[cfg(full_host)]
mod strings;
#[cfg(full_host)]
mod substitutes;
mod tensors;
mod value;

use edgerun_model::{Operator, Subgraph, TensorType};

pub(crate) use calls::Callee;
pub(crate) use emit::PendingJump;
pub(crate) use lowering::{End, Lowering};
#[cfg(full_host)]
pub(crate) use strings::Strings;
pub(crate) use tensors::NO_ELEMENTS;
use tensors::Scope;
pub(crate) use value::{Ints, Value};

use crate::error::{Problem, Result, ensure};
use crate::graph::{FOR_EVER, Graph, Storage};
use crate::operator_set::Found;
use crate::plan::builtin_of;
use crate::{Error, Limit, OperatorError, Shape, Step, custom, passes};

/// Hears of the first fault, and of every later operator that is unsupported.
pub(crate) type FaultListener<'l> = &'l mut dyn FnMut(OperatorError);

/// Lowers the main graph and all that it calls. Without a `listener`, it stops at the first fault.
pub(crate) fn model(graph: &mut Graph, listener: Option<FaultListener>) -> Result<(), Error> {
    if passes::fuse::is_enabled(graph) {
        graph.values.count_readers(&graph.model)?;
    }
    let walk = Walk {
        graph,
        listener: listener.map(|listener| listener as _),
        first_fault: None,
        has_passed_limit: false,
        has_counted_callers: false,
        nesting: 0,
        loop_body: None,
        is_shared: false,
        is_repeating: false,
        repeated_tensors: 0,
        folded_work: 0,
        early_length: 0,
        moment: 0,
    };
    walk.lower_main()
}

/// The state of the walk.
struct Walk<'w, 'a> {
    graph: &'w mut Graph<'a>,
    listener: Option<FaultListener<'w>>,
    first_fault: Option<OperatorError>,
    has_passed_limit: bool,
    has_counted_callers: bool,
    nesting: u32,
    /// The body of the loop that was entered last.
    loop_body: Option<u32>,
    /// The current subgraph can be reached in more than one way, so no call may leave its mark on its tensors.
    is_shared: bool,
    /// The walk has been through the current subgraph before.
    is_repeating: bool,
    repeated_tensors: u64,
    folded_work: u64,
    /// The bytes of the early values so far.
    early_length: u32,
    moment: u32,
}

impl<'a> Walk<'_, 'a> {
    fn lower_main(mut self) -> Result<(), Error> {
        let main = self.scope(self.graph.model.main())?;
        if let Err(problem) = self.declare_inputs(&main) {
            // A model with such inputs usually has unsupported operators too, and those say more.
            self.check_unvisited()?;
            return Err(self.first_fault.map_or(Error::Graph(problem), Error::from));
        }
        let outcome = self.lower_subgraph(&main, false);
        if let Some(fault) = self.first_fault {
            self.check_unvisited()?;
            return Err(fault.into());
        }
        outcome.and_then(|()| self.graph.flush()).and_then(|()| self.close(&main)).map_err(Error::Graph)
    }

    fn declare_inputs(&mut self, main: &Scope) -> Result<()> {
        let last = if self.graph.settings.target.is_small { 0 } else { FOR_EVER };
        for (position, index) in main.subgraph.inputs.iter().enumerate() {
            let is_new = self.graph.values[main.number(index)].storage() == Storage::Undefined;
            ensure(is_new, Problem::Tensor { tensor: index, fault: "is listed twice as an input" })?;
            let chosen = self.graph.settings.input_shapes.iter().rfind(|(chosen, _)| *chosen == position);
            let shape = chosen.map(|(_, sizes)| Shape::new(sizes.iter().copied())).transpose()?;
            self.declare_activation(main, index, shape, last)?;
        }
        Ok(())
    }

    /// Checks that the inputs and outputs have values, and the quantization that the caller will convert them with.
    fn close(&mut self, main: &Scope<'a>) -> Result<()> {
        let Subgraph { inputs, outputs, .. } = main.subgraph;
        for index in inputs.iter().chain(outputs.iter()) {
            let value = self.value(main, index)?;
            ensure(value.element != TensorType::Variant, value.wrong_type("a tensor, and not a list"))?;
            let is_integer = matches!(value.element, TensorType::Int8 | TensorType::Uint8 | TensorType::Int16);
            if is_integer && value.quantization.scales.len() == 1 {
                value.optional_affine()?;
            }
        }
        // One tensor can be listed as any number of outputs, and callers copy each.
        let mut output_bytes = 0;
        for number in outputs.iter().map(|index| main.number(index)) {
            output_bytes += u64::from(self.graph.values.operand(number).length());
            self.graph.values.keep_until(number, FOR_EVER);
        }
        self.graph.settings.limits.check(Limit::ArenaBytes, output_bytes)
    }

    /// Reports the operators that the set lacks in subgraphs that a fault kept the walk from entering.
    fn check_unvisited(&mut self) -> Result<(), Error> {
        for number in 0..self.graph.model.subgraph_count() {
            if self.graph.values.tables.subgraphs[number as usize].entries > 0 {
                continue;
            }
            let subgraph = self.graph.model.subgraph(number)?;
            for index in 0..subgraph.operator_count() {
                let operator = subgraph.operator(index)?;
                if let Err(problem) = self.graph.operators.find(&subgraph, &operator) {
                    self.record(OperatorError { subgraph: number, index, builtin: builtin_of(operator.code), problem });
                }
            }
        }
        Ok(())
    }

    /// Lowers a subgraph where it is called. A fault in one of its operators is kept in `first_fault`.
    fn lower_subgraph(&mut self, scope: &Scope<'a>, is_shared: bool) -> Result<()> {
        self.graph.settings.limits.check(Limit::Nesting, self.nesting.into())?;
        let entry = &mut self.graph.values.tables.subgraphs[scope.index as usize];
        let was_shared = core::mem::replace(&mut self.is_shared, is_shared);
        let was_repeating = core::mem::replace(&mut self.is_repeating, entry.entries > 0);
        entry.entries += 1;
        self.nesting += 1;
        for index in 0..scope.subgraph.operator_count() {
            if self.has_passed_limit || self.first_fault.is_some() && self.listener.is_none() {
                break;
            }
            let operator = scope.subgraph.operator(index)?;
            if let Err(problem) = self.lower_operator(scope, index, &operator) {
                self.record(OperatorError {
                    subgraph: scope.index,
                    index,
                    builtin: builtin_of(operator.code),
                    problem,
                });
                // Later operators are checked against the declared shapes, as far as those are usable.
                for output in operator.outputs.iter() {
                    let _ = self.declare_activation(scope, output, None, FOR_EVER);
                }
            }
        }
        self.nesting -= 1;
        self.graph.values.tables.subgraphs[scope.index as usize].exits += 1;
        self.is_shared = was_shared;
        self.is_repeating = was_repeating;
        Ok(())
    }

    fn record(&mut self, fault: OperatorError) {
        // Past the first fault, shapes and constants are guesses, and complaints about them would mislead.
        if let Some(listener) = &mut self.listener
            && (self.first_fault.is_none() || fault.problem.is_unsupported() && !self.is_repeating)
        {
            listener(fault);
        }
        self.first_fault.get_or_insert(fault);
        self.has_passed_limit |= matches!(fault.problem, Problem::Limit { .. });
    }

    fn lower_operator(&mut self, scope: &Scope<'a>, index: u32, operator: &Operator<'a>) -> Result<()> {
        let limits = &self.graph.settings.limits;
        // Subgraphs that call each other twice over describe far more operators than the file lists.
        self.moment = self.moment.checked_add(1).ok_or(Problem::TooLarge)?;
        limits.check(Limit::Operators, self.moment.into())?;
        if self.is_repeating {
            self.repeated_tensors += (operator.inputs.len() + operator.outputs.len()) as u64;
            limits.check(Limit::Tensors, self.repeated_tensors)?;
        }
        let operators = self.graph.operators;
        let found = operators.find(&scope.subgraph, operator);
        #[cfg(full_host)]
        let is_widened = found.is_err() && self.graph.is_in_session() && halves::can_widen(operator);
        #[cfg(full_host)]
        let found =
            if is_widened { operators.find_as(&scope.subgraph, operator, halves::widened).or(found) } else { found };
        let found = found?;
        let step = Step { subgraph: scope.index, operator: index };
        let mut lowering = Lowering::new(self, *scope, step, *operator, found)?;
        if lowering.has_sparse_inputs {
            operators.densifier()?(&mut lowering)?;
        }
        let lower = |lowering: &mut Lowering| match found {
            Found::Builtin(row) => (operators.builtin[usize::from(row)].implementation.lower)(lowering),
            Found::Custom(row) => custom::lower(operators.custom(row.into())?, lowering),
        };
        #[cfg(full_host)]
        if is_widened { lowering.lower_widened(&lower) } else { crate::ragged::lower(&mut lowering, &lower) }?;
        #[cfg(not(full_host))]
        lower(&mut lowering)?;
        lowering.finish()
    }
}
