//! Operators are reachable only through a set, so a program links the code of those that it lists and no other.

use core::fmt;

use edgerun_model::{Builtin, OpCode, Subgraph, TensorType};

use crate::error::{Problem, Result};
use crate::lower::Lowering;
use crate::passes::choose::Choice;
use crate::plan::{Call, Kernel, Outcome};
use crate::{CustomOperator, CustomOperators};

/// The tensor types that an [`Operator`] is for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Types {
    /// Any: the operator only moves bytes.
    Any,
    /// The type of the first input.
    Of(TensorType),
    /// The types of the first input and of the weights.
    Weighted(TensorType, TensorType),
    /// The types of the first input and of the output.
    Converts(TensorType, TensorType),
}

impl Types {
    pub(crate) const fn key(self) -> [u8; 3] {
        match self {
            Self::Any => [0, 0, 0],
            Self::Of(input) => [1, input as u8, 0],
            Self::Weighted(input, weights) => [2, input as u8, weights as u8],
            Self::Converts(input, output) => [3, input as u8, output as u8],
        }
    }

    fn accepts(self, inputs: [Option<TensorType>; 2], output: Option<TensorType>) -> bool {
        match self {
            Self::Any => true,
            Self::Of(input) => inputs[0] == Some(input),
            Self::Weighted(input, weights) => inputs == [Some(input), Some(weights)],
            Self::Converts(from, to) => (inputs[0], output) == (Some(from), Some(to)),
        }
    }
}

impl fmt::Display for Types {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Any => formatter.write_str("any"),
            Self::Of(input) => input.fmt(formatter),
            Self::Weighted(input, weights) => write!(formatter, "{input}*{weights}"),
            Self::Converts(input, output) => write!(formatter, "{input}>{output}"),
        }
    }
}

/// How an operator becomes nodes and then steps, and the kernels that those name by position.
#[derive(Clone, Copy)]
pub(crate) struct Implementation {
    pub(crate) lower: fn(&mut Lowering) -> Result<()>,
    pub(crate) choose: fn(&mut Choice) -> Result<()>,
    pub(crate) kernels: &'static [Kernel],
}

impl Implementation {
    /// An operator each of whose nodes becomes one step, on one of the kernels that its lowering named.
    pub(crate) const fn new(lower: fn(&mut Lowering) -> Result<()>, kernels: &'static [Kernel]) -> Self {
        Self { lower, choose: |choice| choice.keep(), kernels }
    }

    /// Has `choose` turn each node into steps, for an operator whose kernels need different constants or scratch.
    pub(crate) const fn choosing(self, choose: fn(&mut Choice) -> Result<()>) -> Self {
        Self { choose, ..self }
    }
}

pub(crate) fn no_kernel(_: Call) -> Outcome {
    Err(Problem::UnknownOperator)
}

/// One operator for one combination of types.
#[derive(Clone, Copy)]
pub struct Operator {
    pub(crate) code: OpCode<'static>,
    pub(crate) types: Types,
    pub(crate) implementation: Implementation,
    /// What runs where the implementation has been stripped of its kernels.
    pub(crate) sole_kernel: fn(Call) -> Outcome,
}

impl Operator {
    /// Everything that is implemented.
    pub const ALL: &[Self] = crate::ops::ALL;

    /// Those of [`OperatorSet::COMMON`], with which [`Operator::ALL`] starts.
    pub const COMMON: &[Self] = crate::ops::COMMON;

    /// The entry of [`Operator::ALL`] for `code` and `types`. Call it in a `const`: only then is the rest left unlinked,
    /// and a missing entry is then a compile error.
    ///
    /// ```
    /// use edgerun_core::{Builtin, OpCode, Operator, OperatorSet, TensorType::Int8, Types};
    ///
    /// const OPERATORS: OperatorSet = OperatorSet::new(&[
    ///     Operator::of(OpCode::Builtin(Builtin::CONV_2D), Types::Weighted(Int8, Int8)),
    ///     Operator::of(OpCode::Builtin(Builtin::RESHAPE), Types::Any),
    /// ]);
    /// ```
    ///
    /// # Panics
    /// If there is no such entry.
    pub const fn of(code: OpCode, types: Types) -> Self {
        let mut rest = Self::ALL;
        while let [row, later @ ..] = rest {
            let same_code = match (row.code, code) {
                (OpCode::Builtin(a), OpCode::Builtin(b)) => a.0 == b.0,
                (OpCode::Custom(a), OpCode::Custom(b)) => same_bytes(a.as_bytes(), b.as_bytes()),
                _ => false,
            };
            if same_code && same_bytes(&row.types.key(), &types.key()) {
                return *row;
            }
            rest = later;
        }
        panic!("the operator is not implemented for these types")
    }

    /// This operator, for plans that were [made beforehand](crate::Interpreter::planned). Called in a `const`, it leaves the code
    /// that plans the operator unlinked.
    pub const fn without_lowering(mut self) -> Self {
        const STRIPPED: Problem = Problem::Unsupported("planning with an operator that has no lowering");
        self.implementation.lower = |_| Err(STRIPPED);
        self.implementation.choose = |_| Err(STRIPPED);
        self
    }

    /// This operator, with no kernel linked but the one that [`Plan::sole_kernel`](crate::Plan::sole_kernel) names.
    pub const fn with_sole_kernel(mut self, kernel: u8) -> Self {
        self.sole_kernel = self.implementation.kernels[kernel as usize].run;
        self.implementation.kernels = &[];
        self.without_lowering()
    }

    /// This operator with no code linked at all, for a plan in which it [has no steps](crate::Plan::has_steps_of).
    #[doc(hidden)]
    pub const fn without_kernels(mut self) -> Self {
        self.implementation.kernels = &[];
        self.without_lowering()
    }

    /// The code of the kernel at `position`.
    pub(crate) fn kernel(&self, position: u8) -> fn(Call) -> Outcome {
        self.implementation.kernels.get(usize::from(position)).map_or(self.sole_kernel, |kernel| kernel.run)
    }

    /// What it computes.
    pub fn code(&self) -> OpCode<'static> {
        self.code
    }

    /// The types that it is for.
    pub fn types(&self) -> Types {
        self.types
    }
}

const fn same_bytes(mut a: &[u8], mut b: &[u8]) -> bool {
    while let ([x, a_rest @ ..], [y, b_rest @ ..]) = (a, b) {
        if *x != *y {
            return false;
        }
        a = a_rest;
        b = b_rest;
    }
    a.is_empty() && b.is_empty()
}

impl fmt::Debug for Operator {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "{} {}", self.code, self.types)
    }
}

/// The operators that a model may use.
#[derive(Clone, Copy)]
pub struct OperatorSet<'a> {
    pub(crate) builtin: &'a [Operator],
    custom: &'a dyn CustomOperators,
    /// Through a pointer, so that a set without custom operators does not link it.
    invoke_custom: fn(&dyn CustomOperator, Call) -> Result<()>,
}

/// Where in a set an operator was found.
#[derive(Clone, Copy)]
pub(crate) enum Found {
    Builtin(u16),
    Custom(u16),
}

impl<'a> OperatorSet<'a> {
    /// Everything that is implemented.
    pub const ALL: Self = Self::new(Operator::ALL);

    /// The operators that nearly all models keep to. A program that takes these links much less than with
    /// [`ALL`](Self::ALL). The manual's table of operators marks the others as rare.
    pub const COMMON: Self = Self::new(Operator::COMMON);

    /// These operators alone.
    pub const fn new(operators: &'a [Operator]) -> Self {
        Self { builtin: operators, custom: &[], invoke_custom: |_, _| Err(Problem::UnknownOperator) }
    }

    /// This set with the caller's own operators, which win over any other of the same name.
    pub const fn with_custom(self, custom: &'a dyn CustomOperators) -> Self {
        Self { custom, invoke_custom: crate::custom::invoke, ..self }
    }

    pub(crate) fn customs(&self) -> impl Iterator<Item = &'a dyn CustomOperator> {
        (0..).map_while(|index| self.custom.get(index))
    }

    /// The custom operator that [`OperatorSet::find`] found.
    pub(crate) fn custom(&self, index: usize) -> Result<&'a dyn CustomOperator> {
        self.custom.get(index).ok_or(Problem::UnknownOperator)
    }

    pub(crate) fn invoke_custom(&self, index: usize, call: Call) -> Result<()> {
        (self.invoke_custom)(self.custom(index)?, call)
    }

    pub(crate) fn custom_count(&self) -> usize {
        self.customs().count()
    }

    /// The lowering that makes an operator's sparse inputs dense, if the set has DENSIFY.
    pub(crate) fn densifier(&self) -> Result<fn(&mut Lowering) -> Result<()>> {
        let row = self.builtin.iter().rfind(|row| row.code == OpCode::Builtin(Builtin::DENSIFY));
        row.map(|row| row.implementation.lower)
            .ok_or(Problem::Unsupported("a sparse constant, without DENSIFY among the operators,"))
    }

    pub(crate) fn find(&self, subgraph: &Subgraph, operator: &edgerun_model::Operator) -> Result<Found> {
        self.find_as(subgraph, operator, |element| element)
    }

    /// The row that `operator` would have if `seen_as` gave its tensors' types.
    pub(crate) fn find_as(
        &self,
        subgraph: &Subgraph,
        operator: &edgerun_model::Operator,
        seen_as: fn(TensorType) -> TensorType,
    ) -> Result<Found> {
        if let Some(index) = self.customs().position(|custom| operator.code == OpCode::Custom(custom.name())) {
            return Ok(Found::Custom(index as u16));
        }
        let element = |tensor: Option<u32>| {
            tensor.map(|index| subgraph.tensor(index).map(|tensor| seen_as(tensor.element))).transpose()
        };
        // TRANSPOSE_CONV starts with its output's shape.
        let first = if operator.code == OpCode::Builtin(Builtin::TRANSPOSE_CONV) { 2 } else { 0 };
        let inputs = [element(operator.input(first))?, element(operator.input(1))?];
        let output = element(operator.outputs.get(0))?;
        let mut problem = match operator.code {
            OpCode::Custom(name) if name.starts_with("Flex") => Problem::FlexOperator,
            OpCode::Custom(_) => Problem::UnknownCustomOperator,
            OpCode::Builtin(_) => Problem::UnknownOperator,
        };
        for (index, row) in self.builtin.iter().enumerate().filter(|(_, row)| row.code == operator.code) {
            if row.types.accepts(inputs, output) {
                return Ok(Found::Builtin(index as u16));
            }
            problem = Problem::UnsupportedTypes { inputs, output };
        }
        Err(problem)
    }
}
