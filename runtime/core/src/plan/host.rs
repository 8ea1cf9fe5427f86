//! What the outside world lends to an invocation.

use edgerun_kernels::{OneThread, Threads};

use crate::Error;

/// The operator that a step belongs to.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Step {
    /// The number of its subgraph.
    pub subgraph: u32,
    /// The operator's position in it.
    pub operator: u32,
}

/// Watches an invocation.
pub trait Monitor {
    /// A step has finished. An operator may take several steps, or none.
    fn step_done(&mut self, step: Step) {
        let _ = step;
    }

    /// An operator of the main graph has written a tensor. Only an [observable](crate::Target::observable) plan tells.
    fn tensor_written(&mut self, step: Step, tensor: u32, bytes: &[u8]) {
        let _ = (step, tensor, bytes);
    }
}

/// What the outside world lends to an invocation. The default is the calling thread, unwatched.
#[non_exhaustive]
pub struct Host<'a> {
    /// The threads. Any number works, but no more are used than the plan was made for.
    ///
    /// Their [`stop`](Threads::stop) is polled before each step, within long ones, and after the last. Once it is due, the
    /// invocation ends with [`Error::Stopped`].
    pub threads: &'a dyn Threads,
    /// Who is told of progress.
    pub monitor: Option<&'a mut dyn Monitor>,
    /// Asked before each step. If it says yes, the invocation ends with [`Error::Stopped`].
    pub should_stop: Option<&'a dyn Fn() -> bool>,
    /// Who may run steps in the CPU's place.
    pub deputy: Option<&'a mut dyn Deputy>,
}

/// Runs some of a plan's steps elsewhere.
pub trait Deputy {
    /// Asked before the step at `offset`. If it runs that one and perhaps more, it returns the offset of the step after them.
    /// An error ends the invocation.
    fn take_over(&mut self, offset: u32, workspace: &mut [u8]) -> Result<Option<u32>, Error>;
}

impl Default for Host<'_> {
    fn default() -> Self {
        Self { threads: &OneThread, monitor: None, should_stop: None, deputy: None }
    }
}
