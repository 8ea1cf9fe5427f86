//! The operators: each one's lowering, beside its operations and the kernels that run them.
//!
//! A lowering checks the operator, infers its output shapes, and derives its quantization arithmetic into typed
//! operations. To add an operator, write its lowering and its reference kernel, and give it a row in [`table`].

mod activation;
mod binary;
mod cast;
mod control;
mod convert;
mod detection;
mod fft;
mod generate;
#[cfg(full_host)]
pub(crate) mod hashtable;
pub(crate) mod indices;
mod movement;
mod normalize;
mod on_hosts;
mod pool;
mod product;
mod rare;
mod recurrent;
mod reduce;
mod resize;
#[cfg(feature = "fast")]
mod shared;
mod softmax;
mod state;
mod table;
mod unary;
mod window;

#[cfg(full_host)]
pub(crate) use cast::ANY_TYPES;
pub(crate) use control::MAX_CASES;
#[cfg(full_host)]
pub(crate) use movement::{FILL, slice_range};
#[cfg(feature = "fast")]
pub(crate) use shared::{SHARED, Shared};
pub(crate) use table::{ALL, COMMON};

use crate::Problem;
use crate::graph::Kernels;
use crate::plan::{Flow, Outcome};

/// The operations that passes can look for.
#[allow(unused_imports, reason = "a new fusion finds here what it needs")]
pub(crate) mod operations {
    pub(crate) use edgerun_kernels::reference::arithmetic::Bounds;
    pub(crate) use edgerun_kernels::{ConvShape, OutputRange};

    pub(crate) use super::binary::Pairwise;
    pub(crate) use super::movement::{CopyWhole, CopyWithin, Fill, Join, Pad, StridedCopy};
    pub(crate) use super::pool::Pooling;
    pub(crate) use super::product::Product;
    #[cfg(tuned_host)]
    pub(crate) use super::product::fast::sequel::{Effect, OpenStep, Sequel, SequelOperands};
    pub(crate) use super::unary::plain::Logistic;
    pub(crate) use super::unary::{Lookup, Unary};
}

/// By convention, the positions of an operator's kernels.
const REFERENCE: u8 = 0;
const FAST: u8 = 1;

/// The kernels of an operator whose reference and fast kernel take the same operation, if the fast one `applies` to it.
fn fast_if(applies: bool) -> Kernels {
    Kernels { reference: REFERENCE, fast: applies.then_some(FAST) }
}

const DONE: Outcome = Ok(Flow::Next);

const BAD_FACTOR: Problem = Problem::Invalid("its scales and options give a factor that is negative or not a number");

const DIVISION_BY_ZERO: Problem = Problem::Invalid("division by zero");

/// `n` if `scale` is `2^n`, within the tolerance that LiteRT allows.
fn power_of_two(scale: f32) -> Option<i32> {
    let exponent = libm::log2f(scale);
    let whole = libm::roundf(exponent);
    ((exponent - whole).abs() < 1e-3).then_some(whole as i32)
}

/// An element of a bool tensor. Any byte but zero is true.
#[derive(Clone, Copy, bytemuck::Pod, bytemuck::Zeroable)]
#[repr(transparent)]
struct Flag(u8);

impl Flag {
    fn new(holds: bool) -> Self {
        Self(holds.into())
    }

    fn holds(self) -> bool {
        self.0 != 0
    }
}

impl crate::Element for Flag {
    const TYPE: crate::TensorType = crate::TensorType::Bool;
}

/// What every operator's module uses.
mod prelude {
    pub(super) use bytemuck::{Pod, Zeroable};
    #[cfg(feature = "fast")]
    pub(super) use edgerun_kernels::fast::{self, ByteType};
    pub(super) use edgerun_kernels::{Affine, OutputRange, Quantized, Stop};
    pub(super) use edgerun_model::{TensorType, options};

    pub(super) use super::{BAD_FACTOR, DONE, Flag, REFERENCE, fast_if};
    #[cfg(feature = "fast")]
    pub(super) use super::{FAST, Shared};
    pub(super) use crate::error::{Problem, Result, ensure};
    pub(super) use crate::graph::Kernels;
    pub(super) use crate::lower::{Lowering, Value};
    pub(super) use crate::operator_set::Implementation;
    pub(super) use crate::passes::choose::Choice;
    pub(super) use crate::plan::work::Work;
    pub(super) use crate::plan::{Access, Call, Kernel, Operand, Outcome, operation, typed};
    pub(super) use crate::{Element, Shape};
}
