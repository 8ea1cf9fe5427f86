//! Calls of other subgraphs. Their steps are put where the call is, and they read the caller's tensors in place.

use bytemuck::Zeroable;
use edgerun_model::options::{CallOnce, If, While};
use edgerun_model::{Builtin, OpCode, Subgraph};

use super::Node;
use crate::error::{Problem, Result, ensure};
use crate::plan::Operand;
use crate::planner::Value;
use crate::planner::tensors::{Home, Slot};

/// A subgraph that is about to be called.
pub(crate) struct Callee<'a> {
    number: u32,
    pub(crate) subgraph: Subgraph<'a>,
    base: u32,
    /// Other calls reach it too, so its inputs are copies.
    is_shared: bool,
    /// One of them came earlier.
    pub(crate) is_repeating: bool,
}

impl<'a> Node<'_, '_, 'a> {
    /// Starts a call of subgraph `number`.
    pub(crate) fn callee(&mut self, number: u32) -> Result<Callee<'a>> {
        let subgraph = self.graph.model.subgraph(number)?;
        if !core::mem::replace(&mut self.graph.tensors.has_counted_callers, true) {
            self.count_callers()?;
        }
        let entry = self.graph.tensors.subgraphs[number as usize];
        ensure(entry.open_calls == 0, Problem::Invalid("a subgraph calls itself, directly or through others"))?;
        let is_shared = self.graph.is_shared || entry.callers > 1;
        Ok(Callee { number, subgraph, base: entry.base, is_shared, is_repeating: entry.entries > 0 })
    }

    fn count_callers(&mut self) -> Result<()> {
        for number in 0..self.graph.model.subgraph_count() {
            let subgraph = self.graph.model.subgraph(number)?;
            for index in 0..subgraph.operator_count() {
                let operator = subgraph.operator(index)?;
                // Options that cannot be read are that operator's fault, and are reported when it is lowered.
                let called = match operator.code {
                    OpCode::Builtin(Builtin::IF) => operator.options().map(|o: If| [o.then_subgraph, o.else_subgraph]),
                    OpCode::Builtin(Builtin::WHILE) => {
                        operator.options().map(|o: While| [o.condition_subgraph, o.body_subgraph])
                    }
                    OpCode::Builtin(Builtin::CALL_ONCE) => operator.options().map(|o: CallOnce| [o.subgraph, u32::MAX]),
                    _ => continue,
                };
                for called in called.into_iter().flatten() {
                    if let Some(entry) = self.graph.tensors.subgraphs.get_mut(called as usize) {
                        entry.callers = entry.callers.saturating_add(1);
                    }
                }
            }
        }
        Ok(())
    }

    /// The slot of a second name for tensor `index`, unless that is state, which may change while the name is in use.
    fn second_name(&mut self, index: u32) -> Result<Option<Slot>> {
        let slot = *self.slot(index);
        if matches!(slot.home, Home::HANDLE | Home::EMPTY) {
            return Ok(Some(slot));
        }
        let offset = self.graph.tensors.owner((self.base + index) as usize) as u32;
        let value = self.graph.packed_value(&self.subgraph, self.base, index)?;
        Ok((!value.is_state).then_some(Slot { shape: value.shape, home: Home::ALIAS, offset, ..Slot::zeroed() }))
    }

    fn check_same_type(&self, own: u32, subgraph: &Subgraph, other: u32) -> Result<()> {
        let (found, needed) = (self.subgraph.tensor(own)?.element, subgraph.tensor(other)?.element);
        ensure(found == needed, Problem::Type { tensor: own, found, needed: needed.name() })
    }

    /// Makes tensor `source` input `position` of `callee`. If that takes a copy, this returns its two operands.
    pub(crate) fn pass(&mut self, source: u32, callee: &Callee<'a>, position: usize) -> Result<Option<[Operand; 2]>> {
        let index =
            callee.subgraph.inputs.get(position).ok_or(Problem::Invalid("the subgraph takes too few inputs"))?;
        self.check_same_type(source, &callee.subgraph, index)?;
        let name = self.second_name(source)?.filter(|name| !callee.is_shared || name.home != Home::ALIAS);
        let (slot, from) = match name {
            Some(slot) => (slot, None),
            None => {
                let Value { shape, operand, .. } = self.value(source)?;
                let (length, first) = (operand.length(), self.graph.moment);
                (Slot { shape, home: Home::ACTIVATION, length, first, ..Slot::zeroed() }, Some(operand))
            }
        };
        if self.is_inferring() {
            self.graph.define(&callee.subgraph, callee.base, index, slot, callee.is_repeating)?;
        }
        from.map(|from| Ok([from, self.read_in(callee, index)?.operand])).transpose()
    }

    /// Puts the steps of `callee` here.
    pub(crate) fn call(&mut self, callee: &Callee) -> Result<()> {
        self.graph.lower_subgraph(callee.number, callee.is_shared)
    }

    /// Output `position` of `callee`, for this operator's next steps to read.
    pub(crate) fn result(&mut self, callee: &Callee<'a>, position: usize) -> Result<Value<'a>> {
        let index =
            callee.subgraph.outputs.get(position).ok_or(Problem::Invalid("the subgraph has too few outputs"))?;
        self.read_in(callee, index)
    }

    /// Whether that output may lie in the caller's own tensors.
    pub(crate) fn is_borrowed(&self, callee: &Callee, result: &Value) -> bool {
        let own = callee.base as usize..(callee.base + callee.subgraph.tensor_count()) as usize;
        !own.contains(&self.graph.tensors.owner((callee.base + result.tensor) as usize))
    }

    fn read_in(&mut self, callee: &Callee<'a>, index: u32) -> Result<Value<'a>> {
        let value = self.graph.value(&callee.subgraph, callee.base, index)?;
        self.graph.tensors.keep_until((callee.base + index) as usize, self.graph.moment);
        Ok(value)
    }

    /// Makes output `position` a second name for input `position`, and says whether it can be one.
    pub(crate) fn forward(&mut self, position: usize) -> Result<bool> {
        let (input, output) = (self.input_index(position)?, self.output_index(position)?);
        self.check_same_type(input, &self.subgraph, output)?;
        let Some(slot) = self.second_name(input)? else { return Ok(false) };
        if self.is_inferring() {
            self.define(output, slot)?;
        }
        Ok(true)
    }

    /// Output `position`, which has been given its shape, unless it only names another tensor.
    pub(crate) fn own_output(&mut self, position: usize) -> Result<Option<Value<'a>>> {
        let index = self.output_index(position)?;
        matches!(self.slot(index).home, Home::ACTIVATION | Home::PART).then(|| self.value(index)).transpose()
    }
}
