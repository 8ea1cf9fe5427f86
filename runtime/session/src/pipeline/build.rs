//! Which sessions a pipeline has, and on which devices.

use super::Pipeline;
use super::worker::Peer;
use crate::choice::{self, Choice, Compiled};
use crate::driver::Driver;
use crate::{Device, Error, Model, Options, Session};

impl Pipeline {
    /// Runs `model` on every accelerator that `options` names: with `auto` or `edgetpu`, on all that can be opened.
    /// Each server that it names takes part too.
    /// A frame whose device fails goes to another, and to the twin only if none is left. Each session has one CPU thread
    /// unless `options` says otherwise.
    pub fn pool(model: &Model, options: &Options) -> Result<Self, Error> {
        // The sessions already run side by side.
        Self::start(vec![pool_sessions(model, &options.with_one_thread_by_default())?])
    }

    /// Runs `segments` one after another, each on an accelerator of its own as far as there are enough. Tensors pass
    /// between them by name. Each session has one CPU thread unless `options` says otherwise.
    pub fn of_segments(segments: &[Model], options: &Options) -> Result<Self, Error> {
        // The sessions already run side by side.
        let options = &options.with_one_thread_by_default();
        if segments.is_empty() || (segments.len() > 1 && options.cpu_model.is_some()) {
            return Err(Error::Segments("there must be at least one, and each finds its twin by name".into()));
        }
        if options.names_a_server() {
            let lists = server_lists(options);
            let stage =
                |(model, list): (_, &Vec<_>)| doubled(vec![Session::of(Choice::chain(model, options, list, false)?)?]);
            return Self::start(segments.iter().zip(lists.iter().cycle()).map(stage).collect::<Result<_, _>>()?);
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

    /// Like [`pool`](Self::pool), but if that comes to the CPU, with so many `cores`: a session of one thread for each.
    #[doc(hidden)]
    pub fn on_sticks_or_cores(model: &Model, options: &Options, cores: usize) -> Result<Self, Error> {
        let mut sessions = pool_sessions(model, &options.clone().threads(1))?;
        if let [only] = &sessions[..]
            && only.device().is_cpu()
            && !only.has_state()
        {
            sessions.extend((1..cores).map(|_| only.fork()).collect::<Result<Vec<_>, _>>()?);
        }
        Self::start(vec![sessions])
    }

    /// Has a stage for each of `sessions`.
    pub(crate) fn of_sessions(sessions: Vec<Session>) -> Result<Self, Error> {
        if sessions.is_empty() {
            return Err(Error::Segments("there must be at least one".into()));
        }
        Self::start(sessions.into_iter().map(|session| doubled(vec![session])).collect::<Result<_, _>>()?)
    }
}

fn pool_sessions(model: &Model, options: &Options) -> Result<Vec<Session>, Error> {
    doubled(if options.names_a_server() { with_servers(model, options)? } else { on_own_devices(model, options)? })
}

fn on_own_devices(model: &Model, options: &Options) -> Result<Vec<Session>, Error> {
    let Some(driver) = options.driver_for(model)? else { return Ok(vec![Session::with_options(model, options)?]) };
    let compiled = Compiled::plan(model, options, driver)?;
    let opened = Opened::all(driver, model, options, if compiled.program().sizes.state > 0 { 1 } else { usize::MAX });
    (0..opened.devices.len().max(1)).map(|index| Session::of(compiled.choose(&opened.preferences(index))?)).collect()
}

/// For each server in `options`, a list of devices with it and the CPU, if that may stand in.
fn server_lists(options: &Options) -> Vec<Vec<Device>> {
    let asked = options.preferences(None);
    let cpu = asked.iter().find(|device| device.is_cpu());
    let servers = options.devices.iter().filter(|device| device.is_remote());
    servers.map(|server| [server].into_iter().chain(cpu).cloned().collect()).collect()
}

/// A session on each server, and on each of this machine's accelerators that `options` name too.
fn with_servers(model: &Model, options: &Options) -> Result<Vec<Session>, Error> {
    let mut sessions = Vec::new();
    let mut failures = Vec::new();
    for list in server_lists(options) {
        // A session that has no server of its own would only repeat the CPU's.
        match Choice::chain(model, options, &list[..1], true) {
            Ok(alone) if alone.main.program.sizes.state > 0 => return Ok(vec![Session::of(alone)?]),
            Ok(alone) if list.len() == 1 => sessions.push(Session::of(alone)?),
            Ok(_) => sessions.push(Session::of(Choice::chain(model, options, &list, true)?)?),
            Err(failure) => failures.push(failure),
        }
    }
    let own = Vec::from_iter(options.devices.iter().filter(|device| !device.is_remote()).cloned());
    if options.driver_for(model)?.is_some() && own.iter().any(|device| !device.is_cpu()) {
        match on_own_devices(model, &options.clone().devices(own)) {
            Ok(found) => sessions.extend(found.into_iter().filter(|session| session.accelerator().is_some())),
            Err(failure) => failures.push(failure),
        }
    }
    let can_answer =
        |session: &Session| session.device().is_cpu() || Peer::of(session).is_some_and(|peer| peer.is_well());
    if !sessions.iter().any(can_answer) {
        // That falls back, or gives the reason.
        return Ok(vec![Session::with_options(model, options)?]);
    }
    let down = sessions.iter().filter_map(|session| session.remote()?.1.status().err()).map(Error::from);
    failures.into_iter().chain(down).for_each(|failure| tracing::warn!("the pool lacks a device: {failure}"));
    Ok(sessions)
}

/// Adds a fork of each session that has an accelerator or a server, to overlap with. State cannot be split between two.
fn doubled(mut sessions: Vec<Session>) -> Result<Vec<Session>, Error> {
    let overlapping = sessions.iter().filter(|session| Peer::of(session).is_some() && !session.has_state());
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
