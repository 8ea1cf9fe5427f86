//! How much of a model a device runs.

use std::fmt;

use edgerun::{Device, Placement, Share};
use serde::Serialize;

#[derive(Serialize)]
pub struct DeviceShare {
    pub device: String,
    pub operators: usize,
    all_operators: usize,
    macs_share: Option<f64>,
}

impl DeviceShare {
    pub fn of(device: &Device, placement: &[Placement]) -> Self {
        let Share { operators, all_operators, macs, .. } = Share::of(device, placement);
        Self { device: device.to_string(), operators, all_operators, macs_share: macs }
    }

    /// For the session's device and for those that operators are pinned to.
    pub fn beside_the_cpu(own: &Device, placement: &[Placement]) -> Vec<Self> {
        let mut devices = Vec::new();
        for device in [own].into_iter().chain(placement.iter().map(|placed| &placed.device)) {
            if !device.is_cpu() && !devices.contains(device) {
                devices.push(device.clone());
            }
        }
        devices.iter().map(|device| Self::of(device, placement)).collect()
    }
}

impl fmt::Display for DeviceShare {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        // Rounded down, so that 100% means all.
        if let Some(share) = self.macs_share {
            write!(formatter, "{:.1}% of multiply-adds and ", (1000.0 * share).floor() / 10.0)?;
        }
        write!(formatter, "{} of {} operators on {}", self.operators, self.all_operators, self.device)
    }
}
