//! Which device a model runs on, and what stands in for it.

use std::io;
use std::sync::Arc;

use crate::driver::Driver;
use crate::program::Program;
use crate::runner::Runner;
use crate::{Device, Error, Model, Options, TensorInfo};

/// What a session is made of.
pub(crate) struct Choice {
    pub(crate) main: Runner,
    /// What answers while the accelerator of `main` is out of order.
    pub(crate) twin: Option<Runner>,
    /// Why `main` is not the model that was given, on the first device that was asked for.
    pub(crate) note: Option<Arc<str>>,
}

impl Choice {
    pub(crate) fn make(model: &Model, options: &Options) -> Result<Self, Error> {
        match options.driver_for(model)? {
            Some(driver) => Compiled::plan(model, options, driver)?.choose(&options.preferences(Some(driver))),
            None => Self::for_plain_model(model, options),
        }
    }

    fn for_plain_model(model: &Model, options: &Options) -> Result<Self, Error> {
        let preferences = options.preferences(None);
        let not_compiled = || Error::NotCompiled { device: preferences[0].clone() };
        if preferences.iter().all(Device::is_accelerator) {
            return Err(not_compiled());
        }
        let main = Runner::new(Arc::new(Program::new(model, options, options.setup()?, None)?), None)?;
        let note = preferences[0].is_accelerator().then(|| announce(&main, &not_compiled().to_string()));
        Ok(Self { main, twin: None, note })
    }
}

/// Says, never silently, that `runner` is not what was asked for.
pub(crate) fn announce(runner: &Runner, why: &str) -> Arc<str> {
    let model = runner.program.model.path().map_or("the model".into(), |path| format!("{path:?}"));
    tracing::warn!("running {model} on {}, because {why}", runner.device());
    why.into()
}

/// A model that is compiled for an accelerator, planned and checked before any device is touched.
pub(crate) struct Compiled<'a> {
    options: &'a Options,
    driver: &'a dyn Driver,
    program: Arc<Program>,
}

impl<'a> Compiled<'a> {
    pub(crate) fn plan(model: &Model, options: &'a Options, driver: &'a dyn Driver) -> Result<Self, Error> {
        Ok(Self { options, driver, program: Arc::new(Program::new(model, options, options.setup()?, Some(driver))?) })
    }

    pub(crate) fn program(&self) -> &Arc<Program> {
        &self.program
    }

    pub(crate) fn choose(&self, preferences: &[Device]) -> Result<Choice, Error> {
        let allows_cpu = preferences.iter().any(|device| !device.is_accelerator());
        let mut twin = match allows_cpu.then(|| self.twin()) {
            // The caller who names a twin wants it to work.
            Some(Err(error)) if self.options.cpu_model.is_some() => return Err(error),
            other => other,
        };
        let mut trouble = None;
        for device in preferences {
            if self.driver.serves(device) {
                match self.driver.open(device, &self.program.model) {
                    Ok(accelerator) => {
                        let main = Runner::new(Arc::clone(&self.program), Some(accelerator))?;
                        let note = trouble.map(|trouble: crate::DeviceError| announce(&main, &trouble.to_string()));
                        return Ok(Choice { main, twin: twin.and_then(|twin| self.stand_in(twin)), note });
                    }
                    Err(error) => _ = trouble.get_or_insert(error),
                }
            } else if let Some(Ok(main)) = twin.take_if(|twin| !device.is_accelerator() && twin.is_ok()) {
                let why = trouble.map_or("a compiled model cannot run on a CPU".into(), |trouble| trouble.to_string());
                return Ok(Choice { note: Some(announce(&main, &why)), main, twin: None });
            }
        }
        Err(match (trouble, twin.and_then(Result::err).map(Box::new)) {
            (Some(trouble), None) => Error::Device(trouble),
            (Some(trouble), Some(twin)) => Error::NoFallback { trouble, twin },
            (None, Some(twin)) => *twin,
            (None, None) => Error::NotCompiled { device: preferences[0].clone() },
        })
    }

    /// The twin, if it can take over between two invocations.
    fn stand_in(&self, twin: Result<Runner, Error>) -> Option<Runner> {
        match twin {
            Ok(twin) if self.program.sizes.state + twin.program.sizes.state == 0 => return Some(twin),
            Ok(_) => tracing::warn!(
                "the CPU will not stand in if the device fails, as the model's state cannot move to its twin"
            ),
            Err(Error::NoTwin { .. }) => {}
            Err(error) => tracing::warn!("the CPU will not stand in if the device fails: {error}"),
        }
        None
    }

    fn twin(&self) -> Result<Runner, Error> {
        let model = match &self.options.cpu_model {
            Some(model) => model.clone(),
            None => {
                let path = self
                    .program
                    .model
                    .path()
                    .and_then(|path| self.driver.twin_path(path))
                    .ok_or(Error::NoTwin { looked_for: None })?;
                Model::open(&path).map_err(|error| match error {
                    Error::Read { cause, .. } if cause.kind() == io::ErrorKind::NotFound => {
                        Error::NoTwin { looked_for: Some(path) }
                    }
                    other => other,
                })?
            }
        };
        let model =
            self.program.model.signature().map_or_else(|| Ok(model.clone()), |name| model.with_signature(name))?;
        let mismatch = |difference| Error::TwinMismatch { path: model.path().map(Into::into), difference };
        if self.options.driver_for(&model)?.is_some() {
            return Err(mismatch("it is compiled too".into()));
        }
        let twin = Program::new(&model, self.options, self.program.setup.clone(), None)?;
        difference("input", &twin.inputs, &self.program.inputs)
            .or_else(|| difference("output", &twin.outputs, &self.program.outputs))
            .map_or(Ok(()), |difference| Err(mismatch(difference)))?;
        Runner::new(Arc::new(twin), None)
    }
}

fn difference(side: &str, found: &[TensorInfo], needed: &[TensorInfo]) -> Option<String> {
    if found.len() != needed.len() {
        return Some(format!("it has {} {side}s, not {}", found.len(), needed.len()));
    }
    let (index, (found, needed)) =
        found.iter().zip(needed).enumerate().find(|(_, (found, needed))| !found.holds_the_same_as(needed))?;
    Some(format!("its {side} {index} is {found:#}, not {needed:#}"))
}
