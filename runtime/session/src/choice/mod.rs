//! Which device a model runs on, and what stands in for it.

mod chain;

use std::io;
use std::sync::Arc;

use crate::driver::{Accelerator, Backend, Driver};
use crate::program::{Program, Request};
use crate::runner::Runner;
use crate::{Device, DeviceError, Error, Model, Options, TensorInfo, pin, placement};

/// What a session is made of.
pub(crate) struct Choice {
    pub(crate) main: Runner,
    /// What answers while the device of `main` is out of order: the first of these that works.
    pub(crate) stand_ins: Vec<Runner>,
    /// Why `main` is not the model that was given, on the first device that was asked for.
    pub(crate) note: Option<Arc<str>>,
}

impl Choice {
    pub(crate) fn make(model: &Model, options: &Options) -> Result<Self, Error> {
        pin::check_devices(options)?;
        let driver = options.driver_for(model)?;
        let preferences = options.preferences(driver);
        match driver {
            _ if options.names_a_server() => Self::chain(model, options, &preferences, false),
            // Another runtime may have a delegate for the compiled operator.
            Some(driver) if !matches!(options.backend_for(&preferences[0]), Ok(Backend::Models(_))) => {
                Compiled::plan(model, options, driver)?.choose(&preferences)
            }
            Some(_) => Self::first_that_works(model, options, &preferences[..1]),
            None => Self::first_that_works(model, options, &preferences),
        }
    }

    fn first_that_works(model: &Model, options: &Options, preferences: &[Device]) -> Result<Self, Error> {
        let mut first_failure = None;
        for device in preferences {
            let opened = match options.is_accelerator(device) {
                true => Err(Error::NotCompiled { device: device.clone() }),
                false => placement::plan(Request::new(model, options), device)
                    .and_then(|program| Runner::new(Arc::new(program), None)),
            };
            match opened {
                Ok(main) => {
                    let note = first_failure.map(|failure: Error| announce(&main, &failure.to_string()));
                    return Ok(Self { main, stand_ins: Vec::new(), note });
                }
                Err(failure @ (Error::NotCompiled { .. } | Error::Device(_))) => {
                    _ = first_failure.get_or_insert(failure)
                }
                Err(other) => return Err(other),
            }
        }
        Err(first_failure.expect("there is always a preference"))
    }
}

/// Says, never silently, that `runner` is not what was asked for.
pub(crate) fn announce(runner: &Runner, why: &str) -> Arc<str> {
    let model = runner.program.model.path().map_or("the model".into(), |path| format!("{path:?}"));
    tracing::warn!("running {model} on {}, because {why}", runner.device());
    why.into()
}

/// Opens `device`, and tells `driver` whether `options` name it.
pub(crate) fn open(
    driver: &dyn Driver,
    device: &Device,
    model: &Model,
    options: &Options,
) -> Result<Arc<dyn Accelerator>, DeviceError> {
    match options.preferences(Some(driver)).contains(device) {
        true => driver.open(device, model),
        false => driver.open_found(device, model),
    }
}

/// Plans a model that is compiled for `driver`, and checks that `options` suit it.
pub(crate) fn plan_compiled(request: Request, driver: &dyn Driver) -> Result<Program, Error> {
    let options = request.options;
    let own = driver.any_device();
    if let Some(pin) = options.pins.first() {
        return Err(Error::Pin { pin: pin.clone(), reason: format!("the compiler has placed this model, for {own}") });
    }
    let preferences = options.preferences(Some(driver));
    if let Some(device) = preferences.iter().find(|device| !device.is_cpu() && !driver.serves(device)) {
        return Err(Error::CompiledForAnother { own, device: device.clone() });
    }
    let program = Program::new(request, options.setup()?, Some(driver))?;
    if options.is_strict && driver.serves(&preferences[0]) {
        let on_cpu = program.placement.iter().enumerate().filter(|(_, placed)| placed.has_work());
        let refused = Vec::from_iter(
            on_cpu.flat_map(|(index, placed)| Some(program.unsupported(index, placed.reason.as_ref()?))),
        );
        if !refused.is_empty() {
            return Err(Error::Strict(refused));
        }
    }
    Ok(program)
}

/// A model that is compiled for an accelerator, planned and checked before any device is touched.
pub(crate) struct Compiled<'a> {
    options: &'a Options,
    driver: &'a dyn Driver,
    program: Arc<Program>,
}

impl<'a> Compiled<'a> {
    pub(crate) fn plan(model: &Model, options: &'a Options, driver: &'a dyn Driver) -> Result<Self, Error> {
        let program = plan_compiled(Request::new(model, options), driver)?;
        Ok(Self { options, driver, program: Arc::new(program) })
    }

    pub(crate) fn program(&self) -> &Arc<Program> {
        &self.program
    }

    pub(crate) fn choose(&self, preferences: &[Device]) -> Result<Choice, Error> {
        let allows_cpu = preferences.iter().any(Device::is_cpu);
        let mut twin = match allows_cpu.then(|| self.twin()) {
            // The caller who names a twin wants it to work.
            Some(Err(error)) if self.options.cpu_model.is_some() => return Err(error),
            other => other,
        };
        let mut trouble = None;
        for device in preferences {
            if self.driver.serves(device) {
                match open(self.driver, device, &self.program.model, self.options) {
                    Ok(accelerator) => {
                        let main = Runner::new(Arc::clone(&self.program), Some(accelerator))?;
                        let note = trouble.map(|trouble: DeviceError| announce(&main, &trouble.to_string()));
                        let stand_ins = Vec::from_iter(twin.and_then(|twin| self.stand_in(twin)));
                        return Ok(Choice { main, stand_ins, note });
                    }
                    Err(error) => _ = trouble.get_or_insert(error),
                }
            } else if let Some(Ok(main)) = twin.take_if(|twin| device.is_cpu() && twin.is_ok()) {
                let why = trouble.map_or("a compiled model cannot run on a CPU".into(), |trouble| trouble.to_string());
                return Ok(Choice { note: Some(announce(&main, &why)), main, stand_ins: Vec::new() });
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
        if self.options.driver_for(&model)?.is_some() {
            return Err(mismatch(&model, "it is compiled too".into()));
        }
        let twin = Program::new(Request::new(&model, self.options), self.program.setup.clone(), None)?;
        check_twin(&twin, &self.program)?;
        Runner::new(Arc::new(twin), None)
    }
}

/// Checks that `twin` takes and gives what `compiled` does.
pub(crate) fn check_twin(twin: &Program, compiled: &Program) -> Result<(), Error> {
    difference("input", &twin.inputs, &compiled.inputs)
        .or_else(|| difference("output", &twin.outputs, &compiled.outputs))
        .map_or(Ok(()), |difference| Err(mismatch(&twin.model, difference)))
}

fn mismatch(twin: &Model, difference: String) -> Error {
    Error::TwinMismatch { path: twin.path().map(Into::into), difference }
}

fn difference(side: &str, found: &[TensorInfo], needed: &[TensorInfo]) -> Option<String> {
    if found.len() != needed.len() {
        return Some(format!("it has {} {side}s, not {}", found.len(), needed.len()));
    }
    let (index, (found, needed)) =
        found.iter().zip(needed).enumerate().find(|(_, (found, needed))| !found.holds_the_same_as(needed))?;
    Some(format!("its {side} {index} is {found:#}, not {needed:#}"))
}
