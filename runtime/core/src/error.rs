use core::fmt;

use edgerun_kernels::reference::movement::BadIndex;
use edgerun_model::{Builtin, TensorType};

use crate::{ALIGNMENT, Limit, Shape};

/// Why a model cannot be planned or run.
#[derive(Clone, Copy, Debug, PartialEq, thiserror::Error)]
#[non_exhaustive]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
pub enum Error {
    /// The file is not a sound model.
    #[error(transparent)]
    Model(#[from] edgerun_model::Error),
    /// One operator is at fault.
    #[error(transparent)]
    Operator(#[from] OperatorError),
    /// The graph as a whole, or one of its inputs and outputs, is at fault.
    #[error("{0}")]
    Graph(Problem),
    /// A buffer is too short. One of `needed` bytes will do.
    #[error("the arena has {available} bytes, and needs {needed}")]
    ArenaTooSmall {
        /// The length that works.
        needed: usize,
        /// The length that was given.
        available: usize,
    },
    /// A buffer is too short even to work out the size in.
    #[error("the arena has {available} bytes, and needs at least {at_least}")]
    ArenaTooSmallToPlan {
        /// The length at which the exact size can be worked out.
        at_least: usize,
        /// The length that was given.
        available: usize,
    },
    /// A buffer does not start at a multiple of [`ALIGNMENT`].
    #[error("the arena must be aligned to {ALIGNMENT} bytes")]
    Misaligned,
    /// The [`Host`](crate::Host) asked for the invocation to stop.
    #[error("the invocation was stopped")]
    Stopped,
    /// A plan was given a model, an operator set, a CPU or a version of this crate other than the one that it was made for.
    #[error("the plan was made for another {0}")]
    Mismatch(&'static str),
}

/// A problem, and the operator that has it.
#[derive(Clone, Copy, Debug, PartialEq)]
#[non_exhaustive]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
pub struct OperatorError {
    /// The number of its subgraph.
    pub subgraph: u32,
    /// The operator's position in it.
    pub index: u32,
    /// What the operator computes. A custom operator's name is in the model.
    pub builtin: Builtin,
    /// What is wrong.
    pub problem: Problem,
}

impl fmt::Display for OperatorError {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "operator {} ({})", self.index, self.builtin)?;
        if self.subgraph != 0 {
            write!(formatter, " of subgraph {}", self.subgraph)?;
        }
        write!(formatter, ": {}", self.problem)
    }
}

impl core::error::Error for OperatorError {}

impl Error {
    /// What is wrong with an operator or with the graph, if that is where the fault lies.
    pub fn problem(&self) -> Option<Problem> {
        match *self {
            Self::Operator(OperatorError { problem, .. }) | Self::Graph(problem) => Some(problem),
            _ => None,
        }
    }
}

/// What is wrong with an operator or a tensor. Tensors are named by their index in the subgraph.
#[derive(Clone, Copy, Debug, PartialEq, thiserror::Error)]
#[non_exhaustive]
#[allow(missing_docs, reason = "the messages say what the fields are")]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
pub enum Problem {
    /// The operator set has nothing of this name.
    #[error("this operator is not supported")]
    UnknownOperator,
    /// The operator is one of TensorFlow's own.
    #[error(
        "this is a TensorFlow (Flex) operator, which only TensorFlow can run; replace it with built-in operators, and convert the model without SELECT_TF_OPS"
    )]
    FlexOperator,
    /// The operator set has no custom operator of this name.
    #[error(
        "this custom operator is unknown; register an implementation of it through the library, or convert the model without it"
    )]
    UnknownCustomOperator,
    /// A size depends on the data, where that is not supported or nothing bounds it.
    #[error("the size of {0} depends on the data, which is not supported here; export the model with fixed sizes")]
    DataDependentSize(&'static str),
    /// A tensor whose value is needed at load is computed from the data.
    #[error("tensor {tensor} depends on the data, and must be known at load, as it decides the output's shape")]
    NotKnown { tensor: u32 },
    /// The model asks for too much. It may need more still: counting stops at the limit.
    #[error("the model needs at least {needed} {}, and the limit on {limit} is {allowed}", limit.unit())]
    Limit { limit: Limit, needed: u64, allowed: u64 },
    /// The operator set has the operator, but for other types.
    #[error("not supported from {} to {}", TypeList(inputs), TypeList(&[*output, None]))]
    UnsupportedTypes { inputs: [Option<TensorType>; 2], output: Option<TensorType> },
    /// A valid variant that is not implemented.
    #[error("{0} is not supported")]
    Unsupported(&'static str),
    /// An option is out of range.
    #[error("{name} {value} is not supported")]
    Option { name: &'static str, value: i64 },
    /// A tensor's type does not fit the others.
    #[error("tensor {tensor} is {found}, and must be {needed}")]
    Type { tensor: u32, found: TensorType, needed: &'static str },
    /// A tensor's shape does not fit.
    #[error("tensor {tensor} has shape {found}, and must have {needed}")]
    Shape { tensor: u32, found: Shape, needed: &'static str },
    /// Something else is wrong with a tensor.
    #[error("tensor {tensor} {fault}")]
    Tensor { tensor: u32, fault: &'static str },
    /// An input or an output that the operator needs is absent.
    #[error("{side} {position} is missing")]
    Missing { side: &'static str, position: u32 },
    /// The operator, or the data that it met, makes no sense.
    #[error("{0}")]
    Invalid(&'static str),
    /// An index that came from a tensor lies outside its axis.
    #[error("index {index} is outside an axis of length {length}")]
    Index { index: i64, length: u32 },
    /// A tensor or the whole plan is past what 32-bit offsets can describe.
    #[error("the model needs a tensor of 1 GiB or more, or 2 GiB or more of memory")]
    TooLarge,
    /// A [`CustomOperator`](crate::CustomOperator) refused or failed.
    #[error("{0}")]
    Custom(&'static str),
    /// The operator's part of the file is damaged.
    #[error(transparent)]
    Model(#[from] edgerun_model::Error),
}

impl Problem {
    /// Whether the model may well be sound, and only asks for something that is not implemented.
    pub fn is_unsupported(&self) -> bool {
        matches!(
            self,
            Self::UnknownOperator
                | Self::FlexOperator
                | Self::UnknownCustomOperator
                | Self::DataDependentSize(_)
                | Self::UnsupportedTypes { .. }
                | Self::Unsupported(_)
                | Self::Option { .. }
        )
    }
}

impl From<BadIndex> for Problem {
    fn from(BadIndex { index, length }: BadIndex) -> Self {
        Self::Index { index, length }
    }
}

pub(crate) type Result<T, E = Problem> = core::result::Result<T, E>;

/// Fails with `problem` unless `condition` holds.
pub(crate) fn ensure(condition: bool, problem: Problem) -> Result<()> {
    if condition { Ok(()) } else { Err(problem) }
}

struct TypeList<'a>(&'a [Option<TensorType>; 2]);

impl fmt::Display for TypeList<'_> {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.0 {
            [Some(first), Some(second)] if first != second => write!(formatter, "{first} and {second}"),
            [Some(only), _] | [None, Some(only)] => only.fmt(formatter),
            [None, None] => formatter.write_str("nothing"),
        }
    }
}
