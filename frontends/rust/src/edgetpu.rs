//! The Coral USB Accelerator. Sessions use it by themselves; make a driver here only to change its settings.
//!
//! ```
//! use edgerun::edgetpu::{Clock, EdgeTpu, EdgeTpuSettings};
//!
//! let mut settings = EdgeTpuSettings::default();
//! settings.clock = Clock::Medium;
//! let options = edgerun::Options::new().driver(EdgeTpu::new(settings));
//! ```

use std::path::Path;
use std::sync::OnceLock;

pub use edgerun_edgetpu::host::{Check, Diagnosis, EdgeTpu, EdgeTpuSettings, UsbTrace, Verdict, segment_paths};
pub use edgerun_edgetpu::{Clock, Link, UnknownClock};
use edgerun_session::driver::Driver;

use crate::{Device, DeviceError, Options, Stick, Trouble};

/// libedgetpu's names for the clocks.
const PERFORMANCE: [(&str, Clock); 4] =
    [("Low", Clock::Low), ("Medium", Clock::Medium), ("High", Clock::Standard), ("Max", Clock::Max)];
const SYSFS: &str = "/sys/bus/usb/devices/";

/// The process's own driver for a clock. Only sessions with the same driver can share a stick.
pub(crate) fn shared_driver(clock: Clock) -> EdgeTpu {
    static DRIVERS: [OnceLock<EdgeTpu>; PERFORMANCE.len()] = [const { OnceLock::new() }; _];
    let position = PERFORMANCE.iter().position(|(_, known)| *known == clock).unwrap_or_default();
    let mut settings = EdgeTpuSettings::default();
    settings.clock = clock;
    DRIVERS[position].get_or_init(|| EdgeTpu::new(settings)).clone()
}

/// The list in `EDGERUN_DEVICE`, if it names a server. A program that asks for a stick then gets that list.
fn served_devices() -> Option<Vec<Device>> {
    crate::devices_from_environment().ok().filter(|devices| devices.iter().any(Device::is_remote))
}

/// The sticks that are attached, which are not opened. Where `EDGERUN_DEVICE` names servers, those take their place.
pub fn attached() -> Result<Vec<Device>, DeviceError> {
    match served_devices() {
        Some(devices) => Ok(devices.into_iter().filter(Device::is_remote).collect()),
        None => shared_driver(Clock::default()).attached(),
    }
}

/// The path by which libedgetpu knows an attached stick. For a server it is its address.
pub fn sysfs_path(stick: &Device) -> Option<String> {
    match stick {
        Device::EdgeTpu(Stick::Port(port)) => Some(format!("{SYSFS}{port}")),
        Device::Remote(server) => Some(server.to_string()),
        _ => None,
    }
}

/// Whether a program that loads the delegate in `library` means libedgetpu, on any system.
#[doc(hidden)]
pub fn is_libedgetpu(library: &Path) -> bool {
    let name = library.file_name().unwrap_or_default().to_string_lossy();
    name.starts_with("libedgetpu.") || name.starts_with("edgetpu.")
}

/// Whether `model` is compiled for the Edge TPU, and the model that it was made from lies beside it.
#[doc(hidden)]
pub fn has_twin(model: &Path) -> bool {
    shared_driver(Clock::default()).twin_path(model).is_some_and(|twin| twin.is_file())
}

/// A stick that is chosen with the options of libedgetpu's delegate, for programs that were written against that.
#[derive(Clone, Debug, PartialEq)]
pub struct Delegate {
    stick: Stick,
    clock: Clock,
    /// What is used in place of a stick.
    served: Option<Vec<Device>>,
}

impl Delegate {
    /// Takes `device` (`usb`, `usb:N`, `:N`, or a [`sysfs_path`]) and `Performance` (`Low`, `Medium`, `High` or `Max`), and ignores other
    /// options. Like libedgetpu it fails if the stick is absent, which programs rely on to choose another model.
    pub fn new<'a>(options: impl IntoIterator<Item = (&'a str, &'a str)>) -> Result<Self, DeviceError> {
        let attached = attached()?;
        let Some(mut devices) = served_devices() else { return Self::parse(options)?.among(&attached) };
        // A program may name a server by its path, or by its number.
        let number_of = |name| attached.iter().position(|server| server.to_string() == name).map(|at| format!(":{at}"));
        let options =
            Vec::from_iter(options.into_iter().map(|(key, value)| (key, number_of(value).unwrap_or(value.into()))));
        let delegate = Self::parse(options.iter().map(|(key, value)| (*key, &**value)))?.among(&attached)?;
        if let Stick::Index(index) = delegate.stick {
            devices.retain(|device| !device.is_remote() || *device == attached[index]);
        }
        Ok(Self { served: Some(devices), ..delegate })
    }

    /// `options`, on this stick. The CPU follows it, for a model that is not compiled and for a twin. Where
    /// `EDGERUN_DEVICE` names a server, they are on that list of devices instead.
    pub fn apply(&self, options: Options) -> Options {
        let devices = self.served.clone().unwrap_or_else(|| vec![Device::EdgeTpu(self.stick), Device::Cpu]);
        options.driver(shared_driver(self.clock)).devices(devices)
    }

    fn parse<'a>(options: impl IntoIterator<Item = (&'a str, &'a str)>) -> Result<Self, DeviceError> {
        let mut delegate = Self { stick: Stick::Any, clock: Clock::default(), served: None };
        for (key, value) in options {
            let refusal =
                |fix| DeviceError::new(Trouble::Absent, &format!("no Coral stick has the {key} {value:?}"), fix);
            if key == "device" {
                delegate.stick = stick(value)
                    .ok_or_else(|| refusal("Name it as usb, usb:N or :N. PCIe modules are not supported."))?;
            } else if key == "Performance" {
                let known = PERFORMANCE.iter().find(|(name, _)| *name == value);
                delegate.clock = known.ok_or_else(|| refusal("Choose Low, Medium, High or Max."))?.1;
            }
        }
        Ok(delegate)
    }

    fn among(self, attached: &[Device]) -> Result<Self, DeviceError> {
        let device = Device::EdgeTpu(self.stick);
        let is_there = match self.stick {
            Stick::Index(index) => index < attached.len(),
            Stick::Port(_) => attached.contains(&device),
            _ => !attached.is_empty(),
        };
        let absent = || {
            DeviceError::new(
                Trouble::Absent,
                &format!("{device} is not attached"),
                "`edgerun devices` lists the sticks.",
            )
        };
        is_there.then_some(self).ok_or_else(absent)
    }
}

fn stick(name: &str) -> Option<Stick> {
    let suffix = name
        .strip_prefix(SYSFS)
        .map_or_else(|| name.strip_prefix("usb").unwrap_or(name).into(), |port| format!(":{port}"));
    if let Ok(Device::EdgeTpu(stick)) = format!("edgetpu{suffix}").parse() { Some(stick) } else { None }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn libedgetpus_options_choose_among_the_attached_sticks() {
        let attached = ["edgetpu:2-1.4".parse().unwrap()];
        let choose = |device| Delegate::parse([("device", device), ("Usb.AlwaysDfu", "False")])?.among(&attached);
        let chosen = |device| choose(device).ok().map(|delegate| Device::EdgeTpu(delegate.stick).to_string());
        let path = sysfs_path(&attached[0]).unwrap();
        for (name, device) in
            [("", "edgetpu"), ("usb", "edgetpu"), ("usb:0", "edgetpu:0"), (":0", "edgetpu:0"), (&path, "edgetpu:2-1.4")]
        {
            assert_eq!(chosen(name).as_deref(), Some(device));
        }
        assert_eq!(["usb:1", "pci", "pci:0", "/sys/bus/usb/devices/2-2", "usb:x"].map(chosen), [const { None }; 5]);
        assert_eq!(Delegate::parse([("Performance", "Max")]).unwrap().clock, Clock::Max);
        assert!(Delegate::parse([("Performance", "Turbo")]).is_err());
    }
}
