//! A list of devices that has a server in it. Each device after the first stands by for those before it.

use std::sync::Arc;

use super::{Choice, Compiled, announce};
use crate::offload::Served;
use crate::program::Request;
use crate::runner::Runner;
use crate::{Device, DeviceError, Error, Model, Options, ServerAddress, TensorType, Trouble, placement};

impl Choice {
    /// Opens `devices` up to the first CPU. A server that is down keeps its place if another device can answer meanwhile,
    /// or if the session is `in_a_pool`.
    pub(crate) fn chain(model: &Model, options: &Options, devices: &[Device], in_a_pool: bool) -> Result<Self, Error> {
        let mut runners: Vec<Runner> = Vec::new();
        let mut first_failure = None;
        let mut note = None;
        for device in devices {
            match open_alone(model, &options.clone().device(device.clone()), device) {
                // State cannot move, so a model that has any stays on the first device that works now.
                Ok(runner) if runner.program.sizes.state > 0 => match runner.devices.status() {
                    Ok(()) => runners.push(runner),
                    Err(trouble) => _ = first_failure.get_or_insert(Error::Device(trouble)),
                },
                Ok(runner) => runners.push(runner),
                Err(Error::NoTwin { .. }) if !runners.is_empty() => {}
                Err(failure @ (Error::Device(_) | Error::NotCompiled { .. } | Error::NoTwin { .. })) => {
                    if !runners.is_empty() {
                        tracing::warn!("{device} will not stand in: {failure}");
                    }
                    first_failure.get_or_insert(failure);
                }
                Err(other) => return Err(other),
            }
            if let [main] = &runners[..]
                && main.program.options.devices.contains(device)
            {
                note = first_failure.take().map(|failure| announce(main, &failure.to_string()));
            }
            if runners.last().is_some_and(|last| last.device().is_cpu() || last.program.sizes.state > 0) {
                break;
            }
        }
        if runners.is_empty() {
            return Err(first_failure.expect("there is always a device"));
        }
        let main = runners.remove(0);
        if !in_a_pool && runners.iter().all(|runner| runner.devices.status().is_err()) {
            main.devices.status()?;
        }
        Ok(Self { main, stand_ins: runners, note })
    }
}

/// A runner on `device`, which is the only one in `options`.
fn open_alone(model: &Model, options: &Options, device: &Device) -> Result<Runner, Error> {
    match (device, options.driver_for(model)?) {
        (Device::Remote(server), _) => on_server(model, options, server),
        (_, Some(driver)) if device.is_cpu() => Compiled::plan(model, options, driver)?.twin(),
        _ => Ok(Choice::make(model, options)?.main),
    }
}

fn on_server(model: &Model, options: &Options, server: &ServerAddress) -> Result<Runner, Error> {
    let program = placement::plan(Request::new(model, options), &Device::Remote(server.clone()))?;
    if program.inputs.iter().chain(&program.outputs).any(|tensor| tensor.element == TensorType::String) {
        let reason = format!("a model that takes or gives strings cannot be sent to {server}");
        return Err(DeviceError::new(Trouble::Failed, &reason, "Run it on the CPU.").into());
    }
    let remote = options.client_for(server)?.open(server, model, program.sizes.state > 0)?;
    let served = Served::new(&program, remote);
    let mut runner = Runner::new(Arc::new(program), None)?;
    runner.devices.served = Some(served);
    Ok(runner)
}
