//! The seam for operators that the caller implements, such as a whole graph compiled for an accelerator.

use edgerun_model::{Quantization, TensorType};

use crate::Shape;
use crate::error::{Problem, Result, ensure};
use crate::graph::Code;
use crate::lower::Lowering;
use crate::plan::{Call, Operand, Operation, Reads, Space, operation};

/// The operands that a step writes: its outputs, its state and its scratch.
const WRITES: usize = 32;
const MAX_OUTPUTS: usize = WRITES - Custom::WRITES;

operation! {
    /// One use of a custom operator. Its step goes on to read the operator's inputs, and to write its outputs.
    struct Custom {
        reads { options: Operand, kept: Operand }
        writes { state: Operand, scratch: Operand }
    }
}

/// An operator that the engine treats as one opaque node. Its errors are shown to the user as they are.
pub trait CustomOperator {
    /// The name that models call it by.
    fn name(&self) -> &str;

    /// Checks one use of the operator, and says what it needs. The planner may call this several times for the same
    /// node, and every call must give the same answer.
    fn prepare(&self, node: &mut CustomNode) -> Result<(), &'static str>;

    /// Computes the outputs.
    fn invoke(&self, call: CustomCall) -> Result<(), &'static str>;
}

/// A list of custom operators: an array of references, or the caller's own collection.
pub trait CustomOperators {
    /// The operator at `index`, or none past the end.
    fn get(&self, index: usize) -> Option<&dyn CustomOperator>;
}

impl<const N: usize> CustomOperators for [&dyn CustomOperator; N] {
    fn get(&self, index: usize) -> Option<&dyn CustomOperator> {
        self[..].get(index).map(|&operator| operator as _)
    }
}

/// An input or an output of a custom operator.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct CustomTensor<'a> {
    /// Its name in the model.
    pub name: &'a str,
    /// The type of its elements.
    pub element: TensorType,
    /// An input's inferred shape, or an output's declared one.
    pub shape: Shape,
    /// Its quantization.
    pub quantization: Quantization<'a>,
}

/// One use of a custom operator, while a plan is made.
pub struct CustomNode<'c, 'n, 'g, 'a> {
    node: &'c mut Lowering<'n, 'g, 'a>,
    is_shaped: [bool; MAX_OUTPUTS],
    kept: Operand,
    state: u64,
    scratch: u64,
    /// The first thing that the engine objected to; it outranks what the operator made of that.
    problem: Option<Problem>,
}

impl<'a> CustomNode<'_, '_, '_, 'a> {
    fn note<T>(&mut self, result: Result<T>) -> Option<T> {
        result.map_err(|problem| self.problem.get_or_insert(problem)).ok()
    }

    /// The node's own settings, as the model stores them.
    pub fn options(&self) -> &'a [u8] {
        self.node.operator.custom_options.bytes
    }

    /// The number of inputs.
    pub fn input_count(&self) -> usize {
        self.node.operator.inputs.len()
    }

    /// The number of outputs.
    pub fn output_count(&self) -> usize {
        self.node.operator.outputs.len()
    }

    /// Input `position`, unless it is absent.
    pub fn input(&mut self, position: usize) -> Option<CustomTensor<'a>> {
        let value = self.node.optional_input(position);
        let value = self.note(value)??;
        Some(CustomTensor { shape: value.shape, ..self.describe(value.tensor)? })
    }

    /// Output `position`, unless it is absent.
    pub fn output(&mut self, position: usize) -> Option<CustomTensor<'a>> {
        self.describe(self.node.operator.outputs.get(position)?)
    }

    fn describe(&self, index: u32) -> Option<CustomTensor<'a>> {
        let tensor = self.node.subgraph().tensor(index).ok()?;
        let shape = Shape::from_signed(tensor.shape.iter().map(i64::from)).unwrap_or_default();
        Some(CustomTensor { name: tensor.name(), element: tensor.element, shape, quantization: tensor.quantization })
    }

    /// Gives output `position` a shape. Without this, it has the one that the model declares.
    pub fn set_output_shape(&mut self, position: usize, sizes: &[u32]) {
        let output = Shape::new(sizes.iter().copied()).and_then(|shape| self.node.output(position, shape));
        if self.note(output).is_some() {
            self.is_shaped[position] = true;
        }
    }

    /// Stores `bytes` in the plan, for [`CustomCall::kept`].
    pub fn keep(&mut self, bytes: &[u8]) {
        let kept = self.node.copy_to_plan(bytes);
        self.kept = self.note(kept).unwrap_or(Operand::EMPTY);
    }

    /// Asks for bytes that persist between invocations, and are zero after a reset.
    pub fn request_state(&mut self, length: usize) {
        self.state = length as u64;
    }

    /// Asks for bytes to use during an invocation.
    pub fn request_scratch(&mut self, length: usize) {
        self.scratch = length as u64;
    }

    /// Reports the multiply-adds of one invocation.
    pub fn set_macs(&mut self, macs: u64) {
        self.node.macs = macs;
    }
}

/// One invocation of a custom operator. State and scratch are aligned to 8 bytes, and outputs for their elements;
/// constants may not be.
#[non_exhaustive]
pub struct CustomCall<'call, 'a> {
    reads: &'call Reads<'a, WRITES>,
    inputs: &'a [Operand],
    /// The node's own settings, as the model stores them.
    pub options: &'a [u8],
    /// What [`CustomNode::keep`] stored.
    pub kept: &'a [u8],
    /// The outputs' bytes.
    pub outputs: &'call mut [&'a mut [u8]],
    /// What [`CustomNode::request_state`] asked for.
    pub state: &'call mut [u8],
    /// What [`CustomNode::request_scratch`] asked for, with arbitrary contents.
    pub scratch: &'call mut [u8],
}

impl<'a> CustomCall<'_, 'a> {
    /// The bytes of input `position`; none if it is absent.
    pub fn input(&self, position: usize) -> &'a [u8] {
        self.inputs.get(position).map_or(&[], |&input| self.reads.bytes(input))
    }
}

// Never inlined, so that models without custom operators do not pay for its stack.
#[inline(never)]
pub(crate) fn lower(operator: &dyn CustomOperator, node: &mut Lowering) -> Result<()> {
    let output_count = node.operator.outputs.len();
    let input_count = node.operator.inputs.len();
    ensure(output_count <= MAX_OUTPUTS, Problem::Unsupported("a custom operator with more than 30 outputs"))?;
    let mut custom =
        CustomNode { node, is_shaped: [false; MAX_OUTPUTS], kept: Operand::EMPTY, state: 0, scratch: 0, problem: None };
    let verdict = operator.prepare(&mut custom);
    let CustomNode { node, is_shaped, kept, state, scratch, problem } = custom;
    problem.map_or(verdict.map_err(Problem::Custom), Err)?;

    for position in (0..output_count).filter(|&position| !is_shaped[position]) {
        node.output(position, node.declared_output_shape(position)?)?;
    }
    let too_many = Problem::Unsupported("an operator with 65,534 inputs or more");
    ensure(Custom::READS + input_count <= u16::MAX.into(), too_many)?;
    for position in 0..input_count {
        node.optional_input(position)?;
    }
    let options = node.operator.custom_options;
    let custom = Custom {
        options: Operand::new(Space::Model, options.offset, options.bytes.len() as u64)?,
        kept,
        state: node.private_state(state)?,
        scratch: node.scratch(scratch)?,
    };
    node.emit_as(Code::Custom, &custom)
}

#[inline(never)]
pub(crate) fn invoke(operator: &dyn CustomOperator, call: Call) -> Result<()> {
    let custom: Custom = call.operation();
    let fields = call.fields;
    let (reads, mut writes) =
        call.open::<WRITES>(core::array::from_fn(|index| fields.writes.get(index).copied().unwrap_or(Operand::EMPTY)));
    let [state, scratch, outputs @ ..] = &mut writes;
    let call = CustomCall {
        reads: &reads,
        inputs: &fields.reads[Custom::READS..],
        options: reads.bytes(custom.options),
        kept: reads.bytes(custom.kept),
        outputs: &mut outputs[..fields.writes.len() - Custom::WRITES],
        state,
        scratch,
    };
    operator.invoke(call).map_err(Problem::Custom)
}
