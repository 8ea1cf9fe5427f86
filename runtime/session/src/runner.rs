use std::sync::Arc;

use edgerun_core::{Host, Monitor, Plan};
use edgerun_kernels::Stop;

use crate::buffer::Buffer;
use crate::driver::Accelerator;
use crate::interrupt::{StoppableThreads, Watch};
use crate::offload::{Guest, Offload};
use crate::options::Customs;
use crate::program::Program;
use crate::{Device, Error, Options, Placement, ThreadPool, Variables, state};

/// A program with a workspace, and the devices that run parts of it.
pub(crate) struct Runner {
    pub(crate) program: Arc<Program>,
    pub(crate) accelerator: Option<Arc<dyn Accelerator>>,
    pub(crate) placement: Vec<Placement>,
    operators: Customs,
    workspace: Buffer,
    offload: Option<Offload>,
    guest: Option<Guest>,
}

fn plan<'a>(program: &'a Program, operators: &'a Customs) -> Plan<'a> {
    Plan::open(program.model.bytes(), operators.operator_set(), &program.plan)
        .expect("the plan was written for these parts")
}

impl Runner {
    pub(crate) fn new(program: Arc<Program>, accelerator: Option<Arc<dyn Accelerator>>) -> Result<Self, Error> {
        let mut placement = program.placement.clone();
        if let Some(accelerator) = &accelerator {
            placement
                .iter_mut()
                .filter(|placed| placed.device.is_accelerator())
                .for_each(|placed| placed.device = accelerator.device());
        }
        let operators = match &accelerator {
            Some(accelerator) => program.options.custom.and(Some(Arc::clone(accelerator) as _)),
            None => program.operators.clone(),
        };
        let mut workspace = Buffer::new(program.sizes.workspace)?;
        plan(&program, &operators).reset(&mut workspace).expect("the workspace was sized by the plan");
        let (offload, guest) = (Offload::compile(&program)?, Guest::load(&program)?);
        Ok(Self { program, accelerator, placement, operators, workspace, offload, guest })
    }

    /// Takes the inputs of `other`, and its state.
    pub(crate) fn continue_from(&mut self, other: &Self) -> Result<(), Error> {
        let state = other.program.sizes.state;
        let is_foreign =
            self.guest.is_some() || other.guest.is_some() || self.program.model.id() != other.program.model.id();
        if is_foreign && state + self.program.sizes.state > 0 {
            return Err(Error::StateCannotMove { from: other.device(), to: self.device() });
        }
        // The state has the same layout in every plan of a model.
        debug_assert_eq!(self.program.shared_state, other.program.shared_state);
        self.workspace[..state].copy_from_slice(&other.workspace[..state]);
        for (index, input) in other.inputs().enumerate() {
            self.input_mut(index)?.copy_from_slice(input);
        }
        Ok(())
    }

    /// A runner on the same devices, for the input shapes of `options`.
    pub(crate) fn resized(&self, options: &Options) -> Result<Self, Error> {
        Self::new(Arc::new(self.program.resized(options)?), self.accelerator.clone())
    }

    /// Takes the inputs and the state that have kept their size from `other`, which runs the same model at other shapes.
    /// The rest is as in a new runner.
    pub(crate) fn continue_after_resize(&mut self, other: &Self) {
        self.reset();
        self.take_state_that_fits(other);
        let own_plan = plan(&self.program, &self.operators);
        for (index, before) in other.inputs().enumerate() {
            let input = own_plan.input_mut(&mut self.workspace, index).expect("both plans have the model's inputs");
            if self.program.inputs[index].shape == other.program.inputs[index].shape {
                input.copy_from_slice(before);
            } else {
                input.fill(0);
            }
        }
    }

    fn take_state_that_fits(&mut self, other: &Self) {
        let length = self.program.sizes.state;
        let has_same_layout =
            length == other.program.sizes.state && self.program.shared_state == other.program.shared_state;
        if has_same_layout && !self.program.options.resize_resets_variable_tensors {
            return self.workspace[..length].copy_from_slice(&other.workspace[..length]);
        }
        for (position, own) in self.program.shared_state.iter().enumerate() {
            let before = state::find(&other.program.shared_state, &own.name, position);
            if let Some(before) = before.filter(|before| before.range.len() == own.range.len()) {
                self.workspace[own.range.clone()].copy_from_slice(&other.workspace[before.range.clone()]);
            }
        }
    }

    pub(crate) fn inputs(&self) -> impl Iterator<Item = &[u8]> {
        let plan = plan(&self.program, &self.operators);
        (0..).map_while(move |index| plan.input(&self.workspace, index))
    }

    pub(crate) fn fork(&self) -> Result<Self, Error> {
        Self::new(Arc::clone(&self.program), self.accelerator.as_ref().map(|accelerator| accelerator.fork()))
    }

    pub(crate) fn device(&self) -> Device {
        self.accelerator.as_ref().map_or_else(|| self.program.device.clone(), |accelerator| accelerator.device())
    }

    pub(crate) fn input_mut(&mut self, index: usize) -> Result<&mut [u8], Error> {
        let missing = Error::NoSuchTensor { side: "input", index, count: self.program.inputs.len() };
        plan(&self.program, &self.operators).input_mut(&mut self.workspace, index).ok_or(missing)
    }

    pub(crate) fn output(&self, index: usize) -> Result<&[u8], Error> {
        let missing = Error::NoSuchTensor { side: "output", index, count: self.program.outputs.len() };
        match &self.guest {
            Some(guest) => guest.output(&self.program, index).ok_or(missing),
            None => plan(&self.program, &self.operators).output(&self.workspace, index).ok_or(missing),
        }
    }

    pub(crate) fn reset(&mut self) {
        self.guest.iter_mut().filter(|_| self.program.sizes.state > 0).for_each(Guest::reset);
        plan(&self.program, &self.operators).reset(&mut self.workspace).expect("the workspace was sized by the plan");
    }

    /// Whether a runtime other than edgerun runs the model, and keeps its state.
    pub(crate) fn is_in_another_runtime(&self) -> bool {
        self.guest.is_some()
    }

    /// Runs the model on the shared `variables`, if there are any, and otherwise on its own.
    pub(crate) fn invoke(
        &mut self,
        variables: Option<&Variables>,
        threads: &ThreadPool,
        watch: Watch,
        monitor: Option<&mut dyn Monitor>,
    ) -> Result<(), Error> {
        let mut store = variables.filter(|_| !self.program.shared_state.is_empty()).map(Variables::lock);
        if let Some(store) = &mut store {
            store.load(&self.program.shared_state, &mut self.workspace)?;
        }
        let outcome = self.run(threads, watch, monitor);
        // An invocation that fails has changed the variables as far as it got, as it has its own state.
        if let Some(store) = &mut store {
            store.save(&self.program.shared_state, &self.workspace);
        }
        outcome
    }

    fn run(&mut self, threads: &ThreadPool, watch: Watch, monitor: Option<&mut dyn Monitor>) -> Result<(), Error> {
        if let Some(accelerator) = &self.accelerator {
            accelerator.status()?;
        }
        if let Some(mut guest) = self.guest.take() {
            let ran =
                watch.verdict().map_or_else(|| Ok(guest.run(&self.program, &Vec::from_iter(self.inputs()))?), Err);
            self.guest = Some(guest);
            // Another runtime cannot be stopped, but a late answer is still none.
            return ran.and_then(|()| watch.verdict().map_or(Ok(()), Err));
        }
        let should_stop = || watch.verdict().is_some();
        let stop = if watch.is_set() { Stop::when(&should_stop) } else { Stop::never() };
        let threads = StoppableThreads { pool: threads, stop };
        let mut host = Host::default();
        host.threads = &threads;
        host.monitor = monitor.map(|monitor| monitor as _);
        host.deputy = self.offload.as_mut().map(|offload| offload as _);
        let ran = plan(&self.program, &self.operators).invoke(&mut self.workspace, host);
        if let Some(offload) = &mut self.offload {
            let is_false_alarm = std::mem::take(&mut offload.met_bad_data) && ran.is_ok();
            offload.failure.take().or(is_false_alarm.then(Offload::false_alarm)).map_or(Ok(()), Err)?;
        }
        ran.map_err(|cause| {
            let known = match cause {
                edgerun_core::Error::Stopped => watch.verdict(),
                _ => self.accelerator.as_ref().and_then(|accelerator| accelerator.take_failure()).map(Error::Device),
            };
            known.or_else(|| Error::past_limit(&cause)).unwrap_or(Error::Invoke(cause))
        })
    }
}
