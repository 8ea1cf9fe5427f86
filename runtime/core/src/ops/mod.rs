//! The operators: each one's lowering, beside the kernels that its steps run.
//!
//! A lowering checks the operator, infers its output shapes, and derives its quantization arithmetic into typed
//! parameters. To add an operator, write its lowering and its reference kernel, and give it a row in [`table`].

mod activation;
mod binary;
mod control;
mod convert;
mod detection;
mod fft;
mod generate;
mod movement;
mod normalize;
mod pool;
mod product;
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

#[cfg(feature = "fast")]
pub(crate) use shared::{SHARED, Shared};
pub(crate) use table::TABLE;

use crate::Problem;
use crate::plan::{Flow, Outcome};

/// By convention, the positions of an operator's kernels.
const REFERENCE: u8 = 0;
const FAST: u8 = 1;

/// The fast kernel if the target has them and it `applies`, for operators whose two kernels take the same step.
fn fast_if(node: &crate::planner::Node, applies: bool) -> u8 {
    if applies && node.fast().is_some() { FAST } else { REFERENCE }
}

const DONE: Outcome = Ok(Flow::Next);

const SCALES_TOO_FAR_APART: Problem = Problem::Invalid("the quantization scales are too far apart");

const DIVISION_BY_ZERO: Problem = Problem::Invalid("division by zero");

/// `n` if `scale` is `2^n`, within the tolerance that LiteRT allows.
fn power_of_two(scale: f32) -> Option<i32> {
    let exponent = libm::log2f(scale);
    Some(libm::roundf(exponent)).filter(|whole| (exponent - whole).abs() < 1e-3).map(|whole| whole as i32)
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

/// An [`Implementation`](crate::operator_set::Implementation): a lowering, and its kernels in order. Those after
/// `fast` exist only with that feature. A reference kernel that drivers can run too ends in its [`Form`](crate::plan::Form).
macro_rules! implementation {
    ($lower:expr; $($name:expr => $run:expr $(=> $form:expr)?),* $(; fast $($fast_name:expr => $fast_run:expr),*)?) => {
        $crate::operator_set::Implementation {
            lower: $lower,
            kernels: const {
                &[
                    $($crate::plan::Kernel::new($name, $run)$(.in_form($form))?,)*
                    $($(#[cfg(feature = "fast")] $crate::plan::Kernel::new($fast_name, $fast_run),)*)?
                ]
            },
        }
    };
}
use implementation;

/// What every operator's module uses.
mod prelude {
    pub(super) use bytemuck::bytes_of;
    #[cfg(feature = "fast")]
    pub(super) use edgerun_kernels::fast::{self, ByteType};
    pub(super) use edgerun_kernels::{Affine, OutputRange, Quantized, Stop};
    pub(super) use edgerun_model::{TensorType, options};

    pub(super) use super::{DONE, Flag, REFERENCE, SCALES_TOO_FAR_APART, fast_if, implementation};
    #[cfg(feature = "fast")]
    pub(super) use super::{FAST, Shared};
    pub(super) use crate::error::{Problem, Result, ensure};
    pub(super) use crate::operator_set::Implementation;
    pub(super) use crate::plan::{Call, Form, Operand, Outcome, typed};
    pub(super) use crate::planner::{Node, Value};
    pub(super) use crate::{Element, Shape};
}
