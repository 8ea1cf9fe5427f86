//! A simulated Coral USB Accelerator. It is test equipment, written from the published protocol, and proves nothing about
//! hardware.
//!
//! It computes no network. Its output is a hash of the instructions, inputs, scratch and parameters that it was sent and
//! of the cached weights that it holds, so stale weights or a mixed-up frame give an answer that differs from a
//! fault-free run's. Whatever breaks the protocol is recorded as a [`Violation`].
//!
//! ```no_run
//! use edgerun_edgetpu::host::{EdgeTpu, EdgeTpuSettings};
//! use edgerun_edgetpu::Link;
//! use edgerun_session::{Model, Options, Session};
//! use edgerun_simulated_stick::{Fault, SimulatedBus};
//!
//! let (bus, model) = (SimulatedBus::new(), Model::open("net_edgetpu.tflite")?);
//! bus.learn(&model)?;
//! let stick = bus.add("2-1", Link::Usb3);
//! stick.plug_running();
//!
//! let driver = EdgeTpu::on_bus(bus.clone(), EdgeTpuSettings::default());
//! let mut session = Session::with_options(&model, &Options::new().driver(driver))?;
//! session.invoke()?;
//! stick.inject(Fault::Unplug, 3);
//! assert!(session.invoke().is_err());
//! assert_eq!(stick.violations(), []);
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```
//!
//! | To | Use |
//! | --- | --- |
//! | Show it a compiled model, without which it cannot follow its programs | [`SimulatedBus::learn`] |
//! | Plug in a stick in its bootloader, which boots any [`FIRMWARE_LENGTH`] bytes | [`SimulatedStick::plug`] |
//! | Plug in one that needs no firmware | [`SimulatedStick::plug_running`] |
//! | Inject one fault, or seeded ones | [`SimulatedStick::inject`], [`SimulatedStick::inject_randomly`] |
//! | Have it come back after [`Fault::Unplug`] | [`SimulatedStick::set_replug_time`], or plug it by hand |
//! | Deny permission, hold it busy, or list it without a device file | [`SimulatedStick::set_access`] |
//! | Have it never return with its firmware | [`SimulatedStick::set_boot_time`] |
//! | Have it come back at another port | [`SimulatedStick::set_other_port`], [`SimulatedStick::set_firmware_port`] |
//! | Give its link a latency and a bandwidth | [`SimulatedStick::set_timing`] |
//! | See what happened | [`SimulatedStick::violations`], [`SimulatedStick::counters`], [`SimulatedBus::paused`] |
//! | Put it behind real libusb and a real kernel | [`SimulatedStick::attach_to_kernel`], or the `simulated-stick` program |
//!
//! # Time
//!
//! Time is virtual, so a time-out or a pause costs next to none. Each connection has a clock of its own, and the bus has
//! one for each thread, so that no thread's waiting uses up another's deadline. Boot and replug times count the pauses
//! of all threads, a millisecond for each scan, and [`SimulatedBus::advance`].
//!
//! A warm, fault-free inference allocates nothing here.

mod bus;
mod connection;
mod device;
mod faults;
mod programs;
mod record;
mod stick;
#[cfg(test)]
mod tests;
mod timing;
mod usbip;

pub use bus::SimulatedBus;
pub use device::FIRMWARE_LENGTH;
pub use faults::Fault;
pub use record::{Counters, Violation};
pub use stick::{Access, SimulatedStick};
pub use timing::Timing;
