//! A whole model on a server.

use std::sync::Arc;

use super::Monitored;
use crate::driver::remote::{Call, Failure, Remote};
use crate::interrupt::Watch;
use crate::program::Program;
use crate::{Device, DeviceError, DeviceHealth, Error, TensorInfo};

/// A runner's use of a server, and what that answered last.
pub(crate) struct Served {
    device: Device,
    /// The runners of one session's input shapes share it, and so their state.
    pub(crate) remote: Arc<dyn Remote>,
    /// In units that align any element.
    outputs: Vec<Vec<u128>>,
    pub(crate) far_device: Option<Arc<str>>,
    pub(crate) far_fallback: Option<Arc<str>>,
}

impl Served {
    pub(crate) fn new(program: &Program, remote: Arc<dyn Remote>) -> Self {
        let outputs = program.outputs.iter().map(|tensor| vec![0; tensor.byte_count().div_ceil(16)]).collect();
        Self { device: program.device.clone(), remote, outputs, far_device: None, far_fallback: None }
    }

    /// The room of output `index`.
    pub(crate) fn output(&self, program: &Program, index: usize) -> Option<&[u8]> {
        Some(&bytemuck::cast_slice(self.outputs.get(index)?)[..program.outputs[index].byte_count()])
    }

    /// Runs the model on `data`. Where the data decides shapes, `real_outputs` gets them.
    pub(crate) fn run(
        &mut self,
        program: &Program,
        data: &[&[u8]],
        watch: Watch,
        mut real_outputs: Option<&mut [TensorInfo]>,
    ) -> Result<(), Error> {
        watch.check()?;
        let Program { inputs, outputs, options, .. } = program;
        let outcome = self.remote.run(&Call {
            inputs,
            data,
            outputs,
            frees_all_axes: options.frees_all_axes,
            deadline: watch.deadline(),
        });
        watch.check()?;
        let reply = outcome.map_err(|failure| match failure {
            Failure::Device(trouble) => Error::Device(trouble),
            Failure::Data(reason) => Error::RemoteInvoke { device: self.device.clone(), reason },
        })?;
        for (index, (shape, bytes)) in reply.outputs.into_iter().enumerate() {
            bytemuck::cast_slice_mut(&mut self.outputs[index])[..bytes.len()].copy_from_slice(&bytes);
            if let Some(real) = &mut real_outputs {
                real[index].shape = shape;
            }
        }
        let far_device = reply.device.as_deref().unwrap_or("another device");
        let has_moved = self.far_device.as_deref().is_some_and(|before| before != far_device);
        match &reply.fallback {
            Some(why) if has_moved || self.far_fallback.is_none() => {
                tracing::warn!("{} runs the model on {far_device}, because {why}", self.device);
                self.far_fallback = Some(format!("on {}, {why}", self.device).into());
            }
            Some(_) => {}
            None if self.far_fallback.take().is_some() => tracing::warn!("{} is back on {far_device}", self.device),
            None => {}
        }
        self.far_device = reply.device.map(Into::into);
        Ok(())
    }
}

impl Monitored for Served {
    fn status(&self) -> Result<(), DeviceError> {
        self.remote.status()
    }

    fn health(&self) -> DeviceHealth {
        DeviceHealth {
            device: self.device.clone(),
            status: self.status(),
            temperature: None,
            resets: self.remote.losses(),
        }
    }
}
