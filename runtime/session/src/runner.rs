use std::sync::Arc;

use edgerun_core::{Host, Monitor, Plan};
use edgerun_kernels::ThreadPool;

use crate::buffer::Buffer;
use crate::driver::Accelerator;
use crate::interrupt::Watch;
use crate::options::Customs;
use crate::program::Program;
use crate::{Device, Error, Placement};

/// A program with a workspace, and the accelerator that runs its compiled operator.
pub(crate) struct Runner {
    pub(crate) program: Arc<Program>,
    pub(crate) accelerator: Option<Arc<dyn Accelerator>>,
    pub(crate) placement: Vec<Placement>,
    operators: Customs,
    workspace: Buffer,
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
        let operators = program.custom.and(accelerator.clone().map(|accelerator| accelerator as _));
        let mut runner =
            Self { workspace: Buffer::new(program.sizes.workspace)?, program, accelerator, placement, operators };
        runner.reset();
        Ok(runner)
    }

    pub(crate) fn fork(&self) -> Result<Self, Error> {
        Self::new(Arc::clone(&self.program), self.accelerator.as_ref().map(|accelerator| accelerator.fork()))
    }

    pub(crate) fn device(&self) -> Device {
        self.accelerator.as_ref().map_or_else(|| self.program.setup.device.clone(), |accelerator| accelerator.device())
    }

    pub(crate) fn input_mut(&mut self, index: usize) -> Result<&mut [u8], Error> {
        let missing = Error::NoSuchTensor { side: "input", index, count: self.program.inputs.len() };
        plan(&self.program, &self.operators).input_mut(&mut self.workspace, index).ok_or(missing)
    }

    pub(crate) fn output(&self, index: usize) -> Result<&[u8], Error> {
        let missing = Error::NoSuchTensor { side: "output", index, count: self.program.outputs.len() };
        plan(&self.program, &self.operators).output(&self.workspace, index).ok_or(missing)
    }

    pub(crate) fn reset(&mut self) {
        plan(&self.program, &self.operators).reset(&mut self.workspace).expect("the workspace was sized by the plan");
    }

    pub(crate) fn invoke(
        &mut self,
        threads: &ThreadPool,
        watch: Watch,
        monitor: Option<&mut dyn Monitor>,
    ) -> Result<(), Error> {
        if let Some(accelerator) = &self.accelerator {
            accelerator.status()?;
        }
        let should_stop = || watch.verdict().is_some();
        let mut host = Host::default();
        host.threads = threads;
        host.monitor = monitor.map(|monitor| monitor as _);
        host.should_stop = Some(&should_stop);
        plan(&self.program, &self.operators).invoke(&mut self.workspace, host).map_err(|cause| {
            let known = match cause {
                edgerun_core::Error::Stopped => watch.verdict(),
                _ => self.accelerator.as_ref().and_then(|accelerator| accelerator.take_failure()).map(Error::Device),
            };
            known.or_else(|| Error::past_limit(&cause)).unwrap_or(Error::Invoke(cause))
        })
    }
}
