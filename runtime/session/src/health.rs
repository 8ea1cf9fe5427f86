//! How a session's devices are doing.

use crate::{Device, DeviceError};

/// How one of a session's devices is doing, whatever its kind; see [`Session::health`](crate::Session::health).
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct DeviceHealth {
    /// The device.
    pub device: Device,
    /// Why it cannot be used now, or why a back end failed the last time that it ran.
    pub status: Result<(), DeviceError>,
    /// Its temperature in °C, if it tells.
    pub temperature: Option<f32>,
    /// How often it has failed and been reset since it was opened.
    pub resets: u64,
}
