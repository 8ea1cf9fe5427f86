//! A finished plan, and the loop that runs it.

mod call;
mod record;
#[cfg(feature = "steps")]
pub mod steps;

use bytemuck::Pod;
use edgerun_kernels::{Cpu, Isa, OneThread, Threads};
use edgerun_model::{Builtin, OpCode};

pub(crate) use call::{Call, Flow, Form, Kernel, Outcome, Reads, typed};
pub use record::Endpoint;
pub(crate) use record::{Fill, Header, Operand, Space, StepHeader};

use crate::{ALIGNMENT, Error, Limit, OperatorError, OperatorSet};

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

/// A view of what a [`Planner`](crate::Planner) wrote. It never changes, and all that does is in a workspace.
#[derive(Clone, Copy)]
pub struct Plan<'a> {
    model: &'a [u8],
    operators: OperatorSet<'a>,
    bytes: &'a [u8],
    header: &'a Header,
    cpu: Cpu,
}

/// Checks that `buffer` is aligned and holds `needed` bytes.
pub(crate) fn check_buffer(buffer: &[u8], needed: usize) -> Result<(), Error> {
    if buffer.len() < needed {
        return Err(Error::ArenaTooSmall { needed, available: buffer.len() });
    }
    if buffer.as_ptr().addr().is_multiple_of(ALIGNMENT) { Ok(()) } else { Err(Error::Misaligned) }
}

/// Takes `count` records off the front of `bytes`.
fn take<'a, T: Pod>(bytes: &mut &'a [u8], count: usize) -> &'a [T] {
    let (first, rest) = bytes.split_at(count * size_of::<T>());
    *bytes = rest;
    bytemuck::cast_slice(first)
}

impl<'a> Plan<'a> {
    /// Views `bytes` as a plan, which is quick. They must have been written for this `model` and these `operators`: a
    /// plan is no file format, and one that belongs elsewhere can panic, though never break memory safety.
    pub fn open(model: &'a [u8], operators: OperatorSet<'a>, bytes: &'a [u8]) -> Result<Self, Error> {
        check_buffer(bytes, size_of::<Header>())?;
        let header = &take::<Header>(&mut &*bytes, 1)[0];
        if header.model_length as usize != model.len() {
            return Err(Error::Mismatch("model"));
        }
        if header.operator_counts != operators.counts() {
            return Err(Error::Mismatch("operator set"));
        }
        check_buffer(bytes, header.steps_start.saturating_add(header.steps_length) as usize)?;
        let cpu = Isa::ALL
            .get(header.isa as usize)
            .and_then(|&isa| Cpu::with(isa))
            .ok_or(Error::Mismatch("instruction set"))?;
        Ok(Self { model, operators, bytes, header, cpu })
    }

    fn tables(&self) -> (&'a [Endpoint], &'a [Endpoint], &'a [Fill]) {
        let (Header { inputs, outputs, fills, .. }, mut rest) = (*self.header, &self.bytes[size_of::<Header>()..]);
        (take(&mut rest, inputs as usize), take(&mut rest, outputs as usize), take(&mut rest, fills as usize))
    }

    /// The model's inputs.
    pub fn inputs(&self) -> &'a [Endpoint] {
        self.tables().0
    }

    /// The model's outputs.
    pub fn outputs(&self) -> &'a [Endpoint] {
        self.tables().1
    }

    /// The bytes that a workspace needs.
    pub fn workspace_length(&self) -> usize {
        self.header.workspace_length as usize
    }

    /// The bytes of input `index` in `workspace`.
    pub fn input<'w>(&self, workspace: &'w [u8], index: usize) -> Option<&'w [u8]> {
        workspace.get(self.inputs().get(index)?.operand.range())
    }

    /// The same, to fill.
    pub fn input_mut<'w>(&self, workspace: &'w mut [u8], index: usize) -> Option<&'w mut [u8]> {
        workspace.get_mut(self.inputs().get(index)?.operand.range())
    }

    /// The bytes of output `index`, aligned for its elements.
    pub fn output<'w>(&self, workspace: &'w [u8], index: usize) -> Option<&'w [u8]>
    where
        'a: 'w,
    {
        let operand = self.outputs().get(index)?.operand;
        (if operand.space() == Space::Plan { self.bytes } else { workspace }).get(operand.range())
    }

    /// The kernel of the operator at `position` in the set, if the steps use one of its kernels and no other.
    pub fn sole_kernel(&self, position: usize) -> Option<u8> {
        let (mut rest, mut found) = (self.step_bytes(), None);
        while !rest.is_empty() {
            let StepHeader { row, kernel, reads, writes, parameter_length, .. } = take(&mut rest, 1)[0];
            rest = &rest
                [(usize::from(reads) + usize::from(writes)) * size_of::<Operand>() + usize::from(parameter_length)..];
            let is_own = usize::from(row) == position
                && usize::from(kernel) < self.operators.builtin[position].implementation.kernels.len();
            if is_own && *found.get_or_insert(kernel) != kernel {
                return None;
            }
        }
        found
    }

    fn step_bytes(&self) -> &'a [u8] {
        &self.bytes[self.header.steps_start as usize..][..self.header.steps_length as usize]
    }

    /// Gives `workspace` the state of a freshly loaded model. A new workspace needs this once.
    pub fn reset(&self, workspace: &mut [u8]) -> Result<(), Error> {
        check_buffer(workspace, self.workspace_length())?;
        workspace[..self.header.state_length as usize].fill(0);
        for fill in self.tables().2 {
            workspace[fill.operand.range()].fill(fill.byte as u8);
        }
        Ok(())
    }

    /// Runs the model once. It fails only on data that makes no sense, such as an index past its axis, when a loop
    /// passes a [`Limit`], when it is stopped, or when a custom operator fails; the outputs and the state are then unspecified.
    pub fn invoke(&self, workspace: &mut [u8], mut host: Host) -> Result<(), Error> {
        check_buffer(workspace, self.workspace_length())?;
        let steps = self.step_bytes();
        let (mut rest, mut iterations, mut work) = (steps, 0, self.header.work);
        let stop = host.threads.stop();
        while !rest.is_empty() {
            if stop.is_due() || host.should_stop.is_some_and(|should_stop| should_stop()) {
                return Err(Error::Stopped);
            }
            let offset = (steps.len() - rest.len()) as u32;
            let header = take::<StepHeader>(&mut rest, 1)[0];
            let (step, row) = (Step { subgraph: header.subgraph, operator: header.operator }, usize::from(header.row));
            if let Some(deputy) = &mut host.deputy
                && let Some(next) = deputy.take_over(offset, workspace)?
            {
                rest = &steps[next as usize..];
                host.monitor.iter_mut().for_each(|monitor| monitor.step_done(step));
                continue;
            }
            let mut call = Call {
                reads: take(&mut rest, header.reads.into()),
                writes: take(&mut rest, header.writes.into()),
                parameters: take(&mut rest, header.parameter_length.into()),
                model: self.model,
                plan: Some(self.bytes),
                memory: workspace,
                cpu: self.cpu,
                threads: host.threads,
            };
            let (code, outcome) = match header.kernel {
                StepHeader::OBSERVE => {
                    if let Some(monitor) = &mut host.monitor {
                        monitor.tensor_written(step, *call.parameter(), call.open::<0>().0.bytes(0));
                    }
                    continue;
                }
                StepHeader::CUSTOM => (
                    OpCode::Custom(""),
                    self.operators
                        .custom(row)
                        .and_then(|custom| (self.operators.invoke_custom)(custom, call))
                        .map(|()| Flow::Next),
                ),
                #[cfg(feature = "fast")]
                StepHeader::SHARED => (OpCode::Custom(""), crate::ops::SHARED[row](call)),
                kernel => {
                    let row = &self.operators.builtin[row];
                    (
                        row.code,
                        row.implementation
                            .kernels
                            .get(usize::from(kernel))
                            .map_or(row.sole_kernel, |kernel| kernel.run)(call),
                    )
                }
            };
            let blame = |problem| OperatorError {
                subgraph: step.subgraph,
                index: step.operator,
                builtin: builtin_of(code),
                problem,
            };
            match outcome.map_err(blame)? {
                Flow::Next => {}
                Flow::Jump(offset) => rest = &steps[offset as usize..],
                Flow::Repeat(offset, turn) => {
                    // The first turn's work is in the header's figure.
                    work = work.saturating_add(if iterations == 0 { 0 } else { turn });
                    (rest, iterations) = (&steps[offset as usize..], iterations + 1);
                    Limit::LoopIterations.check(iterations, self.header.max_iterations).map_err(blame)?;
                    Limit::MultiplyAdds.check(work, self.header.max_work).map_err(blame)?;
                }
            }
            if let Some(monitor) = &mut host.monitor {
                monitor.step_done(step);
            }
        }
        // The last step may have given up, or have finished too late.
        if stop.is_due() { Err(Error::Stopped) } else { Ok(()) }
    }
}

pub(crate) fn builtin_of(code: OpCode) -> Builtin {
    match code {
        OpCode::Builtin(builtin) => builtin,
        OpCode::Custom(_) => Builtin::CUSTOM,
    }
}
