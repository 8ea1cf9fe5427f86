//! What a session needs from the driver of a device that runs compiled models, as one custom operator.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use edgerun_core::{CustomCall, CustomOperator};

use crate::{Device, DeviceError, Model};

/// A kind of device.
pub trait Driver: Send + Sync {
    /// The name that stands for any of its devices.
    fn any_device(&self) -> Device;

    /// Whether `device` is of its kind.
    fn serves(&self, device: &Device) -> bool;

    /// The operator that its compiler leaves in a model. This one is only planned with, and needs no device.
    fn operator(&self) -> Arc<dyn CustomOperator + Send + Sync>;

    /// Where, by convention, the model is that `compiled` was made from.
    fn twin_path(&self, compiled: &Path) -> Option<PathBuf>;

    /// The devices that are attached now.
    fn attached(&self) -> Result<Vec<Device>, DeviceError>;

    /// Opens `device` to run `model`, or shares it if it is open.
    fn open(&self, device: &Device, model: &Model) -> Result<Arc<dyn Accelerator>, DeviceError>;

    /// [`open`](Self::open), for a device that the user did not name, such as one of [`attached`](Self::attached). The
    /// driver may then follow it if it comes back under another name.
    fn open_found(&self, device: &Device, model: &Model) -> Result<Arc<dyn Accelerator>, DeviceError> {
        self.open(device, model)
    }
}

/// One session's use of an open device. As an operator, it runs what [`Driver::operator`] planned.
pub trait Accelerator: CustomOperator + Send + Sync {
    /// The device's exact name.
    fn device(&self) -> Device;

    /// Why the device cannot be used now, while the driver is getting it back. It never waits.
    fn status(&self) -> Result<(), DeviceError>;

    /// Computes the operator's outputs, and says whose fault a failure is. Sessions call this, and not
    /// [`CustomOperator::invoke`].
    ///
    /// By default it calls `invoke`, and after a failure [`take_failure`](Self::take_failure).
    fn run(&self, call: CustomCall) -> Result<(), OperatorFailure> {
        self.invoke(call)
            .map_err(|reason| self.take_failure().map_or(OperatorFailure::Refused(reason), OperatorFailure::Device))
    }

    /// Why [`CustomOperator::invoke`] last failed, if that was the device's fault. A driver that implements
    /// [`run`](Self::run) has no need of it.
    fn take_failure(&self) -> Option<DeviceError> {
        None
    }

    /// The device's temperature in °C.
    fn temperature(&self) -> Result<f32, DeviceError>;

    /// How often the device has failed and been reset since it was opened.
    fn resets(&self) -> u64;

    /// Another session's use of it, for the same model.
    fn fork(&self) -> Arc<dyn Accelerator>;
}

/// Why an [`Accelerator`] gave no outputs.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum OperatorFailure {
    /// The device is at fault, so a twin or another device may stand in.
    #[error(transparent)]
    Device(#[from] DeviceError),
    /// The model or its data is at fault, for this reason.
    #[error("{0}")]
    Refused(&'static str),
}
