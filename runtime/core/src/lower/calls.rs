//! Calls of other subgraphs. Their nodes are put where the call is, and they read the caller's tensors in place.

use edgerun_model::options::{CallOnce, If, StablehloCase, StablehloComposite, While};
use edgerun_model::{Builtin, OpCode, Subgraph, Vector};

use super::tensors::Scope;
use super::{Lowering, Value};
use crate::error::{Problem, Result, ensure};
use crate::graph::{Record, Storage};
use crate::ops::operations::CopyWhole;

/// A subgraph that is about to be called.
pub(crate) struct Callee<'a> {
    scope: Scope<'a>,
    /// Other calls reach it too, so its inputs are copies.
    is_shared: bool,
    /// One of them came earlier.
    pub(crate) is_repeating: bool,
}

impl<'a> Callee<'a> {
    pub(crate) fn subgraph(&self) -> &Subgraph<'a> {
        &self.scope.subgraph
    }
}

impl<'a> Lowering<'_, '_, 'a> {
    /// Starts a call of subgraph `index`.
    pub(crate) fn callee(&mut self, index: u32) -> Result<Callee<'a>> {
        let scope = self.walk.scope(index)?;
        if !core::mem::replace(&mut self.walk.has_counted_callers, true) {
            self.count_callers()?;
        }
        let entry = self.walk.graph.values.tables.subgraphs[index as usize];
        ensure(entry.entries == entry.exits, Problem::Invalid("a subgraph calls itself, directly or through others"))?;
        Ok(Callee { scope, is_shared: self.walk.is_shared || entry.callers > 1, is_repeating: entry.entries > 0 })
    }

    fn count_callers(&mut self) -> Result<()> {
        for number in 0..self.walk.graph.model.subgraph_count() {
            let subgraph = self.walk.graph.model.subgraph(number)?;
            for index in 0..subgraph.operator_count() {
                let operator = subgraph.operator(index)?;
                // Options that cannot be read are that operator's fault, and are reported when it is lowered.
                let mut cases = Vector::default();
                let called = match operator.code {
                    OpCode::Builtin(Builtin::IF) => operator.options().map(|o: If| [o.then_subgraph, o.else_subgraph]),
                    OpCode::Builtin(Builtin::WHILE) => {
                        operator.options().map(|o: While| [o.condition_subgraph, o.body_subgraph])
                    }
                    OpCode::Builtin(Builtin::CALL_ONCE) => operator.options().map(|o: CallOnce| [o.subgraph, u32::MAX]),
                    OpCode::Builtin(Builtin::STABLEHLO_COMPOSITE) => {
                        operator.options().map(|o: StablehloComposite| [o.decomposition_subgraph, u32::MAX])
                    }
                    OpCode::Builtin(Builtin::STABLEHLO_CASE) => operator.options().map(|o: StablehloCase| {
                        cases = o.branch_subgraphs;
                        [u32::MAX; 2]
                    }),
                    _ => continue,
                };
                for called in called.into_iter().flatten().chain(cases.iter().take(crate::ops::MAX_CASES)) {
                    if let Some(entry) = self.walk.graph.values.tables.subgraphs.get_mut(called as usize) {
                        entry.callers = entry.callers.saturating_add(1);
                    }
                }
            }
        }
        Ok(())
    }

    /// The record of a second name for tensor `index`, unless that is state, which may change while the name is in use.
    fn second_name(&mut self, index: u32) -> Result<Option<Record>> {
        let record = *self.record(index);
        if matches!(
            record.storage(),
            Storage::Handle { .. } | Storage::HashTable { .. } | Storage::NewList { .. } | Storage::Empty
        ) {
            return Ok(Some(record));
        }
        let value = self.walk.packed_value(&self.scope, index)?;
        let owner = self.walk.graph.values.owner(self.scope.number(index));
        Ok((!value.is_state).then(|| Record::without_bytes(Storage::Alias { owner }, value.shape)))
    }

    fn check_same_type(&self, own: u32, subgraph: &Subgraph, other: u32) -> Result<()> {
        let found = self.subgraph().tensor(own)?.element;
        let needed = subgraph.tensor(other)?.element;
        ensure(found == needed, Problem::Type { tensor: own, found, needed: needed.name() })
    }

    /// Makes tensor `source` input `position` of `callee`. If that takes a copy, this returns it.
    pub(crate) fn pass(&mut self, source: u32, callee: &Callee<'a>, position: usize) -> Result<Option<CopyWhole>> {
        let inputs = callee.subgraph().inputs;
        let index = inputs.get(position).ok_or(Problem::Invalid("the subgraph takes too few inputs"))?;
        self.check_same_type(source, callee.subgraph(), index)?;
        let can_serve = |name: &Record| !callee.is_shared || !matches!(name.storage(), Storage::Alias { .. });
        if let Some(name) = self.second_name(source)?.filter(can_serve) {
            self.walk.define(&callee.scope, index, name, callee.is_repeating)?;
            return Ok(None);
        }
        let Value { shape, operand: input, .. } = self.value(source)?;
        let copy = Record::new(Storage::Activation { is_movable: false }, shape, input.length(), self.walk.moment);
        self.walk.define(&callee.scope, index, copy, callee.is_repeating)?;
        Ok(Some(CopyWhole { input, output: self.read_in(callee, index)?.operand }))
    }

    /// Puts the nodes of `callee` here.
    pub(crate) fn call(&mut self, callee: &Callee<'a>) -> Result<()> {
        self.walk.lower_subgraph(&callee.scope, callee.is_shared)
    }

    /// Output `position` of `callee`, for this operator's next nodes to read.
    pub(crate) fn result(&mut self, callee: &Callee<'a>, position: usize) -> Result<Value<'a>> {
        let outputs = callee.subgraph().outputs;
        let index = outputs.get(position).ok_or(Problem::Invalid("the subgraph has too few outputs"))?;
        self.read_in(callee, index)
    }

    /// Whether that output may lie in the caller's own tensors.
    pub(crate) fn is_borrowed(&self, callee: &Callee, result: &Value) -> bool {
        !callee.scope.contains(self.walk.graph.values.owner(callee.scope.number(result.tensor)))
    }

    /// Whether two values are names for the same bytes.
    pub(crate) fn is_same_value(&self, first: &Value, second: &Value) -> bool {
        let owner = |value: &Value| value.operand.number().map(|number| self.walk.graph.values.owner(number));
        owner(first) == owner(second)
    }

    fn read_in(&mut self, callee: &Callee<'a>, index: u32) -> Result<Value<'a>> {
        let value = self.walk.value(&callee.scope, index)?;
        #[cfg(full_host)]
        if self.walk.graph.is_in_session() && self.walk.graph.kept().ragged.is_ragged(value.operand) {
            return Err(Problem::DataDependentSize("an output of a branch or a loop"));
        }
        self.walk.graph.values.keep_until(callee.scope.number(index), self.walk.moment);
        Ok(value)
    }

    /// Makes output `position` a second name for input `position`, and says whether it can be one.
    pub(crate) fn forward(&mut self, position: usize) -> Result<bool> {
        let input = self.input_index(position)?;
        let output = self.output_index(position)?;
        self.check_same_type(input, self.subgraph(), output)?;
        let Some(name) = self.second_name(input)? else { return Ok(false) };
        self.define(output, name)?;
        Ok(true)
    }

    /// Output `position`, which has been given its shape, unless it only names another tensor.
    pub(crate) fn own_output(&mut self, position: usize) -> Result<Option<Value<'a>>> {
        let index = self.output_index(position)?;
        self.record(index).storage().is_activation().then(|| self.value(index)).transpose()
    }
}
