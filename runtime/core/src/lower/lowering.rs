//! One operator, as its lowering sees it: inputs to ask about, and outputs to give their shapes.

use edgerun_kernels::Unaligned;
use edgerun_kernels::reference::convert::nibble;
use edgerun_model::options::Options;
use edgerun_model::{Operator, Subgraph, TensorType};

use super::tensors::{Scope, declared_shape};
use super::{Value, Walk};
use crate::error::{Problem, Result};
use crate::graph::{Code, Node, Origin, Record, Site, Storage, early_room};
use crate::operator_set::Found;
use crate::passes::fold;
use crate::plan::{Operand, advance, operation};
use crate::{Limit, Shape, Step};

operation! {
    /// The mark after an operator's nodes.
    pub(crate) struct End {
        parameters { macs: Unaligned<u64> }
    }
}

/// An operator that is being lowered.
pub(crate) struct Lowering<'l, 'w, 'a> {
    pub(super) walk: &'l mut Walk<'w, 'a>,
    pub(super) scope: Scope<'a>,
    pub(crate) operator: Operator<'a>,
    pub(super) origin: Origin,
    /// The moment at which it began. One that calls a subgraph ends at a later one.
    first_moment: u32,
    work_before: u64,
    /// If it is folded: whether its results may differ for other input shapes.
    follows_shapes: bool,
    /// The multiply-adds that it takes, if it is a convolution or a matrix product.
    pub(crate) macs: u64,
    /// Some inputs are sparse, and have not been made dense yet.
    pub(crate) has_sparse_inputs: bool,
    #[cfg(full_host)]
    pub(super) substitutes: super::substitutes::Substitutes<'a>,
}

impl<'l, 'w, 'a> Lowering<'l, 'w, 'a> {
    pub(super) fn new(
        walk: &'l mut Walk<'w, 'a>,
        scope: Scope<'a>,
        step: Step,
        operator: Operator<'a>,
        found: Found,
    ) -> Result<Self> {
        let mut has_only_constants = matches!(found, Found::Builtin(_)) && !operator.inputs.is_empty();
        let mut follows_shapes = false;
        let mut largest_input = 0;
        let mut has_sparse_inputs = false;
        for index in (0..operator.inputs.len()).filter_map(|position| operator.input(position)) {
            // Every input is settled now, even one that the lowering ignores.
            let number = scope.number(index);
            if walk.graph.values[number].storage() == Storage::Undefined {
                let tensor = scope.subgraph.tensor(index)?;
                if tensor.shape.iter().any(|size| size == 0) {
                    let shape = declared_shape(&tensor).unwrap_or_default();
                    walk.graph.values[number] = Record::without_bytes(Storage::Empty, shape);
                } else if tensor.is_sparse {
                    has_sparse_inputs = true;
                } else {
                    walk.resolve(&scope, index)?;
                }
            }
            let values = &walk.graph.values;
            let storage = values[values.owner(number)].storage();
            has_only_constants &= storage.is_constant() || storage == Storage::Empty;
            // A second name may have been given its shape by the inputs' shapes.
            follows_shapes |= matches!(
                values[number].storage(),
                Storage::Folded { follows_shapes: true, .. } | Storage::Alias { .. } | Storage::Empty
            );
            largest_input = largest_input.max(values[number].shape.count());
        }
        let graph = &*walk.graph;
        let is_plain = step.subgraph == graph.model.main()
            && graph.settings.plain_operators.get(step.operator as usize) == Some(&true);
        // A fault has kept it from being folded when its subgraph was first called.
        let first_output = operator.outputs.get(0).map(|index| graph.values[scope.number(index)].storage());
        has_only_constants &= !(walk.is_repeating && first_output.is_some_and(Storage::is_activation));
        let site = if has_only_constants && fold::is_quick(graph, operator.code, largest_input, walk.folded_work) {
            Site::Load
        } else if is_plain {
            Site::Reference
        } else {
            Site::Cpu
        };
        let origin = Origin { step, found, site, moment: walk.moment, scratch_length: 0, is_shared: walk.is_shared };
        let first_moment = walk.moment;
        let work_before = graph.work;
        Ok(Self {
            walk,
            scope,
            operator,
            origin,
            first_moment,
            work_before,
            follows_shapes,
            macs: 0,
            has_sparse_inputs,
            #[cfg(full_host)]
            substitutes: Default::default(),
        })
    }

    pub(crate) fn model(&self) -> &edgerun_model::Model<'a> {
        &self.walk.graph.model
    }

    /// The operator's place in the model.
    pub(crate) fn step(&self) -> Step {
        self.origin.step
    }

    pub(crate) fn subgraph(&self) -> &Subgraph<'a> {
        &self.scope.subgraph
    }

    /// The operator's options in the file.
    pub(crate) fn options<O: Options<'a>>(&self) -> Result<O> {
        Ok(self.operator.options()?)
    }

    pub(super) fn record(&self, index: u32) -> &Record {
        &self.walk.graph.values[self.scope.number(index)]
    }

    pub(super) fn value(&mut self, index: u32) -> Result<Value<'a>> {
        self.walk.value(&self.scope, index)
    }

    pub(super) fn input_index(&self, position: usize) -> Result<u32> {
        self.operator.input(position).ok_or(Problem::Missing { side: "input", position: position as u32 })
    }

    pub(super) fn output_index(&self, position: usize) -> Result<u32> {
        self.operator.outputs.get(position).ok_or(Problem::Missing { side: "output", position: position as u32 })
    }

    #[inline(never)]
    pub(crate) fn input(&mut self, position: usize) -> Result<Value<'a>> {
        #[cfg(full_host)]
        if let Some(substitute) = self.substitutes.value(position) {
            return Ok(substitute);
        }
        self.value(self.input_index(position)?)
    }

    #[inline(never)]
    pub(crate) fn optional_input(&mut self, position: usize) -> Result<Option<Value<'a>>> {
        self.operator.input(position).map(|index| self.value(index)).transpose()
    }

    /// Input `position`, which may be an int4 constant.
    pub(crate) fn packed_input(&mut self, position: usize) -> Result<Value<'a>> {
        #[cfg(full_host)]
        if let Some(substitute) = self.substitutes.value(position) {
            return Ok(substitute);
        }
        let index = self.input_index(position)?;
        self.walk.packed_value(&self.scope, index)
    }

    /// Input `position`, unpacked to int8 in the plan if it is int4.
    pub(crate) fn weights(&mut self, position: usize) -> Result<Value<'a>> {
        let weights = self.packed_input(position)?;
        if weights.element != TensorType::Int4 {
            return Ok(weights);
        }
        let sources = [weights.operand, Operand::EMPTY];
        let operand = self.walk.graph.constant(weights.shape.count().into(), sources, |[packed, _], unpacked| {
            for (index, byte) in unpacked.iter_mut().enumerate() {
                *byte = nibble(packed, index) as u8;
            }
        })?;
        Ok(Value { element: TensorType::Int8, operand, ..weights })
    }

    /// Whether input `position` has no elements, and so cannot be asked for as a [`Value`].
    pub(crate) fn is_empty(&self, position: usize) -> bool {
        self.empty_shape(position).is_some()
    }

    /// The shape of input `position`, if that has no elements.
    pub(crate) fn empty_shape(&self, position: usize) -> Option<Shape> {
        #[cfg(full_host)]
        if self.substitutes.value(position).is_some() {
            return None;
        }
        let record = self.record(self.operator.input(position)?);
        (record.storage() == Storage::Empty).then_some(record.shape)
    }

    /// The shape of input `position`, whether or not it has elements.
    pub(crate) fn shape_of(&self, position: usize) -> Result<Shape> {
        Ok(self.record(self.input_index(position)?).shape)
    }

    pub(crate) fn declared_output_type(&self, position: usize) -> Result<TensorType> {
        Ok(self.subgraph().tensor(self.output_index(position)?)?.element)
    }

    pub(crate) fn declared_output_shape(&self, position: usize) -> Result<Shape> {
        declared_shape(&self.subgraph().tensor(self.output_index(position)?)?)
    }

    pub(super) fn define(&mut self, index: u32, record: Record) -> Result<()> {
        self.walk.define(&self.scope, index, record, self.walk.is_repeating)
    }

    pub(super) fn is_folded(&self) -> bool {
        self.origin.site == Site::Load
    }

    /// Has the operator computed at load from the shapes of its inputs, whatever their values.
    pub(crate) fn fold_from_shapes(&mut self) {
        self.origin.site = Site::Load;
        self.follows_shapes = true;
    }

    /// Keeps the operator from being computed at load, even if all its inputs are constants.
    pub(crate) fn never_fold(&mut self) {
        if self.is_folded() {
            self.origin.site = Site::Cpu;
        }
    }

    /// Leaves the operator to run time after all. It has no nodes yet.
    pub(super) fn unfold(&mut self) {
        self.origin.site = Site::Cpu;
        for index in self.operator.outputs.iter() {
            self.walk.graph.values[self.scope.number(index)].set_storage(Storage::Activation { is_movable: true });
        }
    }

    /// The work of all operators so far.
    pub(crate) fn work(&self) -> u64 {
        self.walk.graph.work
    }

    /// Counts work beside the multiply-adds and the elements of the outputs.
    pub(crate) fn add_work(&mut self, work: u64) {
        self.walk.graph.work = self.work().saturating_add(work);
    }

    /// Gives output `position` its shape. Call it once for each output.
    #[inline(never)]
    pub(crate) fn output(&mut self, position: usize, shape: Shape) -> Result<Value<'a>> {
        let index = self.output_index(position)?;
        let tensor = self.subgraph().tensor(index)?;
        let length = self.walk.activation_length(index, tensor.element, &shape)?;
        self.add_work(shape.count().into());
        let follows_shapes = self.follows_shapes;
        let storage = match self.is_folded() {
            true => Storage::Folded { early: None, follows_shapes },
            false => Storage::Activation { is_movable: true },
        };
        self.define(index, Record::new(storage, shape, length, self.first_moment))?;
        if self.is_folded() && !self.walk.is_repeating {
            let number = self.scope.number(index);
            let room = early_room(&tensor);
            if length <= room {
                let early = Some(advance(&mut self.walk.early_length, room.into(), 1)?.start);
                self.walk.graph.values[number].set_storage(Storage::Folded { early, follows_shapes });
            }
            fold::make_room(self.walk.graph, number)?;
        }
        let output = self.value(index);
        #[cfg(full_host)]
        let output = self.widen_output(output?);
        output
    }

    /// Gives output `position` its shape, and checks that it has the type of `input`.
    #[inline(never)]
    pub(crate) fn output_like(&mut self, position: usize, input: &Value, shape: Shape) -> Result<Value<'a>> {
        self.output(position, shape)?.of_type(input.element)
    }

    /// Says that output `position` has this `shape` without elements. Outside a session, only the operators of shape
    /// arithmetic can take it.
    pub(crate) fn empty_output(&mut self, position: usize, shape: Shape) -> Result<()> {
        self.define(self.output_index(position)?, Record::without_bytes(Storage::Empty, shape))
    }

    pub(super) fn output_without_bytes(&mut self, position: usize, storage: Storage) -> Result<()> {
        self.define(self.output_index(position)?, Record::without_bytes(storage, Shape::default()))
    }

    /// Says that this SLICE's size depends on the data. It takes no node; see [`Lowering::open_slice`].
    pub(crate) fn open_output(&mut self) -> Result<()> {
        #[cfg(full_host)]
        if self.walk.graph.is_in_session() && !crate::ragged::is_spliced(self)? {
            return Err(Problem::DataDependentSize("its output"));
        }
        self.output_without_bytes(0, Storage::OpenSlice { operator: self.origin.step.operator })
    }

    /// If input `position` is such a SLICE's output: its tensor, beginnings and sizes, for this operator to read.
    pub(crate) fn open_slice(&mut self, position: usize) -> Result<Option<[Value<'a>; 3]>> {
        let Storage::OpenSlice { operator } = self.record(self.input_index(position)?).storage() else {
            return Ok(None);
        };
        let slice = self.subgraph().operator(operator)?;
        let mut read = |position| {
            let index = slice.input(position).ok_or(Problem::Missing { side: "input", position: position as u32 })?;
            self.walk.graph.values.keep_until(self.scope.number(index), self.walk.moment);
            self.value(index)
        };
        Ok(Some([read(0)?, read(1)?, read(2)?]))
    }

    /// Makes output 0 the bytes of `input` in another shape of as many elements. `input` must not be state, which changes.
    pub(crate) fn alias_output(&mut self, input: &Value, shape: Shape) -> Result<()> {
        let index = self.output_index(0)?;
        let owner = self.walk.graph.values.owner(input.operand.number().unwrap_or(self.scope.number(input.tensor)));
        self.define(index, Record::without_bytes(Storage::Alias { owner }, shape))?;
        self.value(index)?.of_type(input.element).map(drop)
    }

    pub(super) fn finish(mut self) -> Result<()> {
        let Operator { inputs, outputs, .. } = self.operator;
        for index in inputs.iter().filter_map(|index| u32::try_from(index).ok()).chain(outputs.iter()) {
            self.walk.graph.values.keep_until(self.scope.number(index), self.walk.moment);
        }
        if let Some(index) = outputs.iter().find(|&index| self.record(index).storage() == Storage::Undefined) {
            return Err(Problem::Tensor { tensor: index, fault: "is one output more than the operator has" });
        }
        self.add_work(self.macs);
        if self.is_folded() {
            self.walk.folded_work = self.walk.folded_work.saturating_add(self.work() - self.work_before);
            self.macs = 0;
        }
        self.walk.graph.settings.limits.check(Limit::MultiplyAdds, self.work())?;
        self.push(&Node::new(self.origin, Code::End, &End { macs: bytemuck::cast(self.macs) }))
    }
}
