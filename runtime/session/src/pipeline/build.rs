//! Which sessions a pipeline has, and on which devices.

use super::Pipeline;
use crate::choice::{self, Choice, Compiled};
use crate::driver::Driver;
use crate::{Device, Error, Model, Options, Session};

impl Pipeline {
    /// Runs `model` on every accelerator that `options` names: with `auto` or `edgetpu`, on all that can be opened.
    /// A frame whose device fails goes to another, and to the twin only if none is left. Each session has one CPU thread
    /// unless `options` says otherwise.
    pub fn pool(model: &Model, options: &Options) -> Result<Self, Error> {
        // The sessions already run side by side.
        let options = &options.with_one_thread_by_default();
        let Some(driver) = options.driver_for(model)? else {
            return Self::start(vec![doubled(vec![Session::with_options(model, options)?])?]);
        };
        let compiled = Compiled::plan(model, options, driver)?;
        let opened =
            Opened::all(driver, model, options, if compiled.program().sizes.state > 0 { 1 } else { usize::MAX });
        let sessions =
            (0..opened.devices.len().max(1)).map(|index| Session::of(compiled.choose(&opened.preferences(index))?));
        Self::start(vec![doubled(sessions.collect::<Result<_, _>>()?)?])
    }

    /// Runs `segments` one after another, each on an accelerator of its own as far as there are enough. Tensors pass
    /// between them by name. Each session has one CPU thread unless `options` says otherwise.
    pub fn of_segments(segments: &[Model], options: &Options) -> Result<Self, Error> {
        // The sessions already run side by side.
        let options = &options.with_one_thread_by_default();
        if segments.is_empty() || (segments.len() > 1 && options.cpu_model.is_some()) {
            return Err(Error::Segments("there must be at least one, and each finds its twin by name".into()));
        }
        let plan = |model| {
            options.driver_for(model)?.map(|driver| Ok((driver, Compiled::plan(model, options, driver)?))).transpose()
        };
        let planned = segments.iter().map(plan).collect::<Result<Vec<_>, Error>>()?;
        let mut opened = None;
        let mut placed = 0;
        let count = planned.iter().flatten().count();
        let mut stages = Vec::new();
        for (model, planned) in segments.iter().zip(&planned) {
            let choice = match planned {
                None => Choice::make(model, options)?,
                Some((driver, compiled)) => {
                    placed += 1;
                    compiled.choose(
                        &opened
                            .get_or_insert_with(|| Opened::all(*driver, model, options, count))
                            .preferences(placed - 1),
                    )?
                }
            };
            stages.push(doubled(vec![Session::of(choice)?])?);
        }
        if let Some(devices) =
            opened.as_ref().map(|opened| opened.devices.len()).filter(|devices| (1..count).contains(devices))
        {
            tracing::warn!("{count} segments share {devices} device(s), so weights are loaded again for every frame");
        }
        Self::start(stages)
    }
}

/// Adds a fork of each session that has an accelerator, to overlap with. State cannot be split between two.
fn doubled(mut sessions: Vec<Session>) -> Result<Vec<Session>, Error> {
    let overlapping = sessions.iter().filter(|session| session.accelerator().is_some() && !session.has_state());
    sessions.extend(overlapping.map(Session::fork).collect::<Result<Vec<_>, _>>()?);
    Ok(sessions)
}

/// The accelerators that could be opened, held open while sessions are made.
struct Opened {
    devices: Vec<std::sync::Arc<dyn crate::driver::Accelerator>>,
    asked: Vec<Device>,
}

impl Opened {
    fn all(driver: &dyn Driver, model: &Model, options: &Options, most: usize) -> Self {
        let mut opened = Self { devices: Vec::new(), asked: options.preferences(Some(driver)) };
        let each = |device: &Device| {
            if *device == driver.any_device() { driver.attached().unwrap_or_default() } else { vec![device.clone()] }
        };
        let mut troubles = Vec::new();
        for device in opened.asked.iter().take_while(|device| driver.serves(device)).flat_map(each) {
            if opened.devices.iter().filter(|device| device.status().is_ok()).count() >= most {
                break;
            }
            match choice::open(driver, &device, model, options) {
                Ok(new) if opened.devices.iter().all(|old| old.device() != new.device()) => opened.devices.push(new),
                Ok(_) => {}
                Err(trouble) => troubles.push((device, trouble)),
            }
        }
        // One that is out of order is kept only if those that work are too few.
        if opened.devices.len() > most {
            opened.devices.sort_by_cached_key(|device| device.status().is_err());
            opened.devices.truncate(most);
        }
        // With none open, the session that is made instead gives the reason.
        for (device, trouble) in troubles.iter().filter(|_| !opened.devices.is_empty()) {
            tracing::warn!("going on without {device}, because {trouble}");
        }
        opened
    }

    /// The order of preference for the session that is to have device `index`, counted round.
    fn preferences(&self, index: usize) -> Vec<Device> {
        let Some(own) = index.checked_rem(self.devices.len()) else { return self.asked.clone() };
        [self.devices[own].device()]
            .into_iter()
            .chain(self.asked.iter().filter(|device| device.is_cpu()).cloned())
            .collect()
    }
}
