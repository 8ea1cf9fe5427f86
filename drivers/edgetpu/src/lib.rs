//! Drives the Coral USB Accelerator. It is checked against libedgetpu's traffic and a simulated stick, not on hardware.
//!
//! The protocol needs neither `std` nor an allocator, only a [`Transport`]: [`boot`] loads the firmware, and a [`Chip`]
//! runs the [`Package`] inside a compiled model. With the `std` feature, `host` finds, shares and recovers sticks, and
//! with `rusb` it does so on the machine's own USB.

#![no_std]

#[cfg(any(feature = "std", test))]
extern crate std;

mod chip;
mod dfu;
mod error;
#[cfg(feature = "std")]
pub mod host;
mod operator;
pub mod package;
mod transport;
#[cfg(feature = "rusb")]
mod usb;

pub use chip::{Chip, Clock, ClockChange, Faults, Owner, Past, Settings, Tensors, UnknownClock};
pub use dfu::boot;
pub use error::Error;
pub use operator::{OPERATOR_NAME, prepare, with_tensors};
pub use package::Package;
pub use transport::{Control, Inbound, Link, MAX_QUEUED, Sending, Transport, UsbError};
