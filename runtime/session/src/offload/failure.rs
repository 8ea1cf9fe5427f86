//! How a device's error gets past the engine.

use std::cell::Cell;

use edgerun_core::Problem;

use crate::DeviceError;

/// What the engine is told. No user sees it, since the device's own error takes its place.
const REASON: &str = "a device failed";

/// The error of the device that ended one invocation.
///
/// The engine has no allocator, so its errors cannot hold a [`DeviceError`]. An invocation keeps one of these on its
/// stack, and lends it to every device.
#[derive(Default)]
pub(crate) struct Failure(Cell<Option<DeviceError>>);

impl Failure {
    /// Keeps `error`, and returns what a custom operator ends the invocation with.
    pub(super) fn of_operator(&self, error: DeviceError) -> &'static str {
        self.0.set(Some(error));
        REASON
    }

    /// Keeps `error`, and returns what a partition ends the invocation with.
    pub(super) fn of_partition(&self, error: DeviceError) -> edgerun_core::Error {
        edgerun_core::Error::Graph(Problem::Custom(self.of_operator(error)))
    }

    /// The error of the device that failed, if one did.
    pub(crate) fn check(&self) -> Result<(), DeviceError> {
        self.0.take().map_or(Ok(()), Err)
    }
}
