//! The code of a step, with what the passes and the drivers may know of it.

use super::work::Work;
use super::{Call, Fields, Operation, Outcome};

/// How a kernel's output depends on its input, as far as a pass can use that.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Access {
    /// In some other way.
    Any,
    /// Element by element, with a result for every value. It reads its input first; any other read is a constant.
    Unary,
    /// Pair by pair, with a result for every pair. It reads its two inputs, and its first parameter is their `Walk`.
    Binary,
    /// Through a window on an image. It reads the image first, and its first parameter starts with the `Window`.
    Window,
}

/// A step, as far as its [`Work`] follows from it.
#[derive(Clone, Copy)]
pub(crate) struct Described<'a> {
    pub(crate) fields: Fields<'a>,
    /// The bytes of the first operand that it reads, if that is a constant.
    pub(crate) first_constant: Option<&'a [u8]>,
}

impl Described<'_> {
    pub(crate) fn operation<O: Operation>(&self) -> O {
        O::decode(self.fields)
    }
}

/// The code of a step.
#[derive(Clone, Copy)]
pub(crate) struct Kernel {
    /// For people to read.
    pub(crate) name: &'static str,
    pub(crate) run: fn(Call) -> Outcome,
    #[cfg(any(host, feature = "fast"))]
    pub(crate) access: Access,
    #[cfg(feature = "steps")]
    pub(crate) work: fn(Described) -> Option<Work>,
}

impl Kernel {
    pub(crate) const fn new(name: &'static str, run: fn(Call) -> Outcome) -> Self {
        Self {
            name,
            run,
            #[cfg(any(host, feature = "fast"))]
            access: Access::Any,
            #[cfg(feature = "steps")]
            work: |_| None,
        }
    }

    /// Lets passes run the kernel on a part of its tensors, or on other values.
    pub(crate) const fn with_access(self, _access: Access) -> Self {
        Self {
            #[cfg(any(host, feature = "fast"))]
            access: _access,
            ..self
        }
    }

    /// Lets drivers run the steps of a reference kernel, where `work` describes them.
    pub(crate) const fn with_work(self, _work: fn(Described) -> Option<Work>) -> Self {
        Self {
            #[cfg(feature = "steps")]
            work: _work,
            ..self
        }
    }
}
