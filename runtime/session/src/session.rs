use std::fmt;
use std::sync::Arc;
use std::time::{Duration, Instant};

use edgerun_core::{Host, Monitor, Step};
use edgerun_kernels::ThreadPool;

use crate::buffer::Buffer;
use crate::program::Program;
use crate::{Device, Element, Error, Isa, Model, Options, Placement, TensorInfo};

/// A model that is ready to run, with its inputs, outputs and state.
///
/// Whatever is wrong with a model is an error when the session is made. After that, [`invoke`](Self::invoke) allocates
/// nothing. Inputs start as zeros, and keep their contents and their addresses from one invocation to the next.
pub struct Session {
    program: Arc<Program>,
    workspace: Buffer,
    threads: ThreadPool,
}

impl Session {
    /// Prepares `model` with the default [`Options`].
    pub fn new(model: &Model) -> Result<Self, Error> {
        Self::with_options(model, &Options::new())
    }

    /// Prepares `model`.
    pub fn with_options(model: &Model, options: &Options) -> Result<Self, Error> {
        Self::of(Arc::new(Program::new(model, options)?))
    }

    /// Another session that shares this one's weights, with threads of its own and the state of a freshly loaded model.
    pub fn fork(&self) -> Result<Self, Error> {
        Self::of(Arc::clone(&self.program))
    }

    fn of(program: Arc<Program>) -> Result<Self, Error> {
        let workspace = Buffer::new(program.plan().workspace_length())?;
        let mut session =
            Self { threads: ThreadPool::new(program.setup.threads).map_err(Error::Spawn)?, program, workspace };
        session.reset();
        Ok(session)
    }

    /// What the inputs hold.
    pub fn inputs(&self) -> &[TensorInfo] {
        &self.program.inputs
    }

    /// What the outputs hold.
    pub fn outputs(&self) -> &[TensorInfo] {
        &self.program.outputs
    }

    /// The elements of input `index`, to fill. `T` must be its type.
    pub fn input_mut<T: Element>(&mut self, index: usize) -> Result<&mut [T], Error> {
        check_type::<T>(self.inputs().get(index))?;
        self.input_bytes_mut(index).map(bytemuck::cast_slice_mut)
    }

    /// The bytes of input `index`, to fill.
    pub fn input_bytes_mut(&mut self, index: usize) -> Result<&mut [u8], Error> {
        let count = self.inputs().len();
        self.program.plan().input_mut(&mut self.workspace, index).ok_or(Error::NoSuchTensor {
            side: "input",
            index,
            count,
        })
    }

    /// The elements of output `index`. `T` must be its type.
    pub fn output<T: Element>(&self, index: usize) -> Result<&[T], Error> {
        check_type::<T>(self.outputs().get(index))?;
        self.output_bytes(index).map(bytemuck::cast_slice)
    }

    /// The bytes of output `index`.
    pub fn output_bytes(&self, index: usize) -> Result<&[u8], Error> {
        let count = self.outputs().len();
        self.program.plan().output(&self.workspace, index).ok_or(Error::NoSuchTensor { side: "output", index, count })
    }

    /// Runs the model once.
    pub fn invoke(&mut self) -> Result<(), Error> {
        self.run(None)
    }

    /// Runs the model once, and returns the time of each operator, in the order of [`placement`](Self::placement).
    pub fn profile(&mut self) -> Result<Vec<Duration>, Error> {
        let mut stopwatch =
            Stopwatch { times: vec![Duration::ZERO; self.placement().len()], operator: 0, since: Instant::now() };
        self.run(Some(&mut stopwatch))?;
        Ok(stopwatch.times)
    }

    fn run(&mut self, monitor: Option<&mut dyn Monitor>) -> Result<(), Error> {
        let mut host = Host::default();
        (host.threads, host.monitor) = (&self.threads, monitor.map(|monitor| monitor as _));
        self.program.plan().invoke(&mut self.workspace, host).map_err(Error::Invoke)
    }

    /// Puts the model's state, such as an LSTM's memory, back to how it was loaded.
    pub fn reset(&mut self) {
        self.program.plan().reset(&mut self.workspace).expect("the workspace was sized by the plan");
    }

    /// The device that the model runs on; never [`Device::Auto`].
    pub fn device(&self) -> Device {
        self.program.setup.device.clone()
    }

    /// The instruction set of the CPU kernels.
    pub fn isa(&self) -> Isa {
        self.program.setup.isa
    }

    /// The number of CPU threads.
    pub fn threads(&self) -> usize {
        self.program.setup.threads
    }

    /// The memory that the session takes beside the model's file: packed weights, state, activations and scratch.
    pub fn arena_bytes(&self) -> usize {
        self.program.arena_bytes()
    }

    /// Where each operator of the main graph runs.
    pub fn placement(&self) -> &[Placement] {
        &self.program.placement
    }
}

impl fmt::Debug for Session {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.debug_struct("Session").field("setup", &self.program.setup).finish_non_exhaustive()
    }
}

fn check_type<T: Element>(tensor: Option<&TensorInfo>) -> Result<(), Error> {
    match tensor {
        Some(tensor) if tensor.element != T::TYPE => Err(Error::WrongType { found: tensor.element, asked: T::TYPE }),
        _ => Ok(()),
    }
}

struct Stopwatch {
    times: Vec<Duration>,
    /// The operator of the main graph that is running, which a subgraph's steps count towards.
    operator: usize,
    since: Instant,
}

impl Monitor for Stopwatch {
    fn step_done(&mut self, step: Step) {
        if step.subgraph == 0 {
            self.operator = step.operator as usize;
        }
        let now = Instant::now();
        self.times[self.operator] += now - std::mem::replace(&mut self.since, now);
    }
}
