use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use edgerun_kernels::ThreadPool;

use crate::choice::{Choice, announce};
use crate::interrupt::Watch;
use crate::runner::Runner;
use crate::stopwatch::Stopwatch;
use crate::{Device, DeviceError, Error, Interrupt, Isa, Model, Options, Placement, TensorInfo, placement};

/// A model that is ready to run, with its inputs, outputs and state.
///
/// Whatever is wrong with a model is an error when the session is made. After that, [`invoke`](Self::invoke) allocates
/// nothing on a CPU or a Coral that is well. Inputs start as zeros, and keep their contents and their addresses.
pub struct Session {
    /// The model as it was given, which a twin is not.
    given: Model,
    main: Runner,
    twin: Option<Runner>,
    threads: ThreadPool,
    /// Why `main` is not what was asked for first.
    note: Option<Arc<str>>,
    /// Why the twin gave the last answer.
    on_twin: Option<Arc<str>>,
    has_failed: bool,
}

impl Session {
    /// Prepares `model`, with the drivers that `options` names.
    pub fn with_options(model: &Model, options: &Options) -> Result<Self, Error> {
        let session = Self::of(Choice::make(model, options)?)?;
        placement::log(session.placement());
        Ok(Self { given: model.clone(), ..session })
    }

    /// Moves to `device`, with the inputs and the state, and frees what it held on the old one. Pins are dropped. The
    /// inputs get new addresses, and there are no outputs until the next invocation. After an error nothing has changed.
    pub fn move_to(&mut self, device: Device) -> Result<(), Error> {
        let mut options = self.main.program.options.clone().device(device);
        options.pins.clear();
        let mut moved = Self::with_options(&self.given, &options)?;
        moved.main.continue_from(&self.main)?;
        *self = Self { has_failed: true, ..moved };
        Ok(())
    }

    /// Another session that shares this one's weights and device, with threads of its own and the state of a freshly
    /// loaded model.
    pub fn fork(&self) -> Result<Self, Error> {
        let (main, twin) = (self.main.fork()?, self.twin.as_ref().map(Runner::fork).transpose()?);
        Ok(Self { given: self.given.clone(), ..Self::of(Choice { main, twin, note: self.note.clone() })? })
    }

    pub(crate) fn of(Choice { main, twin, note }: Choice) -> Result<Self, Error> {
        let threads = ThreadPool::new(main.program.setup.threads).map_err(Error::Spawn)?;
        Ok(Self { given: main.program.model.clone(), main, twin, threads, note, on_twin: None, has_failed: false })
    }

    /// The runner that gave the last answer, or will give the first.
    fn answering(&self) -> &Runner {
        self.twin.as_ref().filter(|_| self.on_twin.is_some()).unwrap_or(&self.main)
    }

    /// What the inputs hold.
    pub fn inputs(&self) -> &[TensorInfo] {
        &self.main.program.inputs
    }

    /// What the outputs hold.
    pub fn outputs(&self) -> &[TensorInfo] {
        &self.main.program.outputs
    }

    /// The bytes of input `index`.
    pub fn input_bytes(&self, index: usize) -> Result<&[u8], Error> {
        self.main.inputs().nth(index).ok_or(Error::NoSuchTensor { side: "input", index, count: self.inputs().len() })
    }

    /// The bytes of input `index`, to fill.
    pub fn input_bytes_mut(&mut self, index: usize) -> Result<&mut [u8], Error> {
        self.main.input_mut(index)
    }

    /// The bytes of output `index`. After an invocation that failed, there are none.
    pub fn output_bytes(&self, index: usize) -> Result<&[u8], Error> {
        if self.has_failed { Err(Error::NoResult) } else { self.answering().output(index) }
    }

    /// Runs the model once.
    ///
    /// If the accelerator fails, the twin answers where the options allow the CPU, and otherwise this is an error.
    /// Either way the driver reopens the device in the background, and later calls use it again.
    pub fn invoke(&mut self) -> Result<(), Error> {
        self.run(None, None)
    }

    /// Runs the model once, unless `interrupt` ends it early. A model's state is then half updated: [`reset`](Self::reset) it.
    pub fn invoke_until(&mut self, interrupt: &Interrupt) -> Result<(), Error> {
        self.run(Some(interrupt), None)
    }

    /// Runs the model once, and returns the time of each operator, in the order of [`placement`](Self::placement).
    pub fn profile(&mut self) -> Result<Vec<Duration>, Error> {
        let mut stopwatch = Stopwatch::new();
        self.run(None, Some(&mut stopwatch))?;
        stopwatch.times.resize(self.placement().len(), Duration::ZERO);
        Ok(stopwatch.times)
    }

    /// For each operator that multiplies and adds on the CPU, the most multiply-adds a second that the threads in use
    /// reach in its number type. It is measured now, in about a tenth of a second, on a bare loop within the cache.
    pub fn peaks(&self) -> Result<Vec<Option<f64>>, Error> {
        crate::peak::of_operators(self.answering())
    }

    pub(crate) fn time_limit(&self) -> Option<Duration> {
        self.main.program.setup.time_limit
    }

    fn run(&mut self, interrupt: Option<&Interrupt>, mut stopwatch: Option<&mut Stopwatch>) -> Result<(), Error> {
        let watch = Watch::new(interrupt, self.time_limit());
        match self.run_main(watch, stopwatch.as_deref_mut()) {
            Err(Error::Device(trouble)) => self.run_twin(trouble, watch, stopwatch),
            other => other,
        }
    }

    /// Runs without falling back.
    pub(crate) fn run_main(&mut self, watch: Watch, stopwatch: Option<&mut Stopwatch>) -> Result<(), Error> {
        self.has_failed = true;
        self.main.invoke(&self.threads, watch, stopwatch.map(|stopwatch| stopwatch.restart(&self.main) as _))?;
        self.has_failed = false;
        if self.on_twin.take().is_some() {
            tracing::warn!("back on {}", self.main.device());
        }
        Ok(())
    }

    /// Has the twin answer for a device in `trouble`, if there is one.
    pub(crate) fn run_twin(
        &mut self,
        trouble: DeviceError,
        watch: Watch,
        stopwatch: Option<&mut Stopwatch>,
    ) -> Result<(), Error> {
        let Some(twin) = &mut self.twin else { return Err(Error::Device(trouble)) };
        for index in 0..twin.program.inputs.len() {
            twin.input_mut(index)?.copy_from_slice(self.main.input_mut(index)?);
        }
        self.on_twin.get_or_insert_with(|| announce(twin, &trouble.to_string()));
        let monitor = stopwatch.map(|stopwatch| stopwatch.restart(twin) as _);
        twin.invoke(&self.threads, watch, monitor)?;
        self.has_failed = false;
        Ok(())
    }

    pub(crate) fn accelerator(&self) -> Option<&Arc<dyn crate::driver::Accelerator>> {
        self.main.accelerator.as_ref()
    }

    pub(crate) fn has_state(&self) -> bool {
        self.main.program.sizes.state > 0
    }

    /// Puts the model's state, such as an LSTM's memory, back to how it was loaded.
    pub fn reset(&mut self) {
        self.main.reset();
    }

    /// The device that gave the last answer, or will give the first; never [`Device::Auto`].
    pub fn device(&self) -> Device {
        self.answering().device()
    }

    /// The model that runs there, which is the twin if a compiled model is on the CPU.
    pub fn model(&self) -> &Model {
        &self.answering().program.model
    }

    /// Why that is not the model that was given, on the first device that was asked for. Each change is also logged as
    /// a `tracing` warning.
    pub fn fallback(&self) -> Option<&str> {
        self.fallback_reason().map(|reason| &**reason)
    }

    pub(crate) fn fallback_reason(&self) -> Option<&Arc<str>> {
        self.on_twin.as_ref().or(self.note.as_ref())
    }

    /// The accelerator's temperature in °C, or none if the session has no accelerator.
    pub fn temperature(&self) -> Result<Option<f32>, Error> {
        Ok(self.accelerator().map(|accelerator| accelerator.temperature()).transpose()?)
    }

    /// The instruction set of the CPU kernels.
    pub fn isa(&self) -> Isa {
        self.main.program.setup.isa
    }

    /// The number of CPU threads.
    pub fn threads(&self) -> usize {
        self.main.program.setup.threads
    }

    /// The memory that the session takes beside the model's file: packed weights, state, activations and scratch, the
    /// twin's included.
    pub fn arena_bytes(&self) -> usize {
        self.twin.iter().chain([&self.main]).map(|runner| runner.program.arena_bytes()).sum()
    }

    /// Where each operator of the main graph of [`model`](Self::model) runs.
    pub fn placement(&self) -> &[Placement] {
        &self.answering().placement
    }
}

impl fmt::Debug for Session {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter
            .debug_struct("Session")
            .field("device", &self.device())
            .field("cpu", &self.main.program.setup)
            .finish_non_exhaustive()
    }
}
