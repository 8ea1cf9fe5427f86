//! The names of devices.

use std::fmt;
use std::str::FromStr;

/// Where a model runs. It parses from, and prints as, the name that `--device` takes.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Device {
    /// `auto`: the Edge TPU for a model that is compiled for it, and otherwise the CPU.
    #[default]
    Auto,
    /// `cpu`: SIMD kernels, on several threads.
    Cpu,
    /// `cpu:reference`: the plain kernels that define the results, on one thread.
    CpuReference,
    /// `edgetpu`, `edgetpu:N` or `edgetpu:PORT-PATH`: a Coral USB Accelerator.
    EdgeTpu(Stick),
}

impl Device {
    pub(crate) fn is_accelerator(&self) -> bool {
        matches!(self, Self::EdgeTpu(_))
    }
}

/// Which of the attached USB accelerators is meant.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Stick {
    /// The first that can be opened, in the order of their ports.
    Any,
    /// The one at this position in that order, from 0.
    Index(usize),
    /// The one at this port.
    Port(PortPath),
}

/// A USB port, as Linux names it: `2-1.4` is port 4 of the hub on port 1 of bus 2.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct PortPath {
    bus: u8,
    /// Ports count from 1, so zeros end the list.
    ports: [u8; 7],
}

impl PortPath {
    /// The path through 1 to 7 `ports` of `bus`.
    pub fn new(bus: u8, ports: &[u8]) -> Option<Self> {
        let mut path = Self { bus, ports: [0; 7] };
        path.ports.get_mut(..ports.len())?.copy_from_slice(ports);
        (!ports.is_empty() && !ports.contains(&0)).then_some(path)
    }

    fn parse(text: &str) -> Option<Self> {
        let (bus, ports) = text.split_once('-')?;
        Self::new(bus.parse().ok()?, &ports.split('.').map(|port| port.parse().ok()).collect::<Option<Vec<_>>>()?)
    }
}

impl fmt::Display for PortPath {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "{}-{}", self.bus, self.ports[0])?;
        self.ports[1..].iter().take_while(|&&port| port != 0).try_for_each(|port| write!(formatter, ".{port}"))
    }
}

impl fmt::Display for Device {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Auto => formatter.pad("auto"),
            Self::Cpu => formatter.pad("cpu"),
            Self::CpuReference => formatter.pad("cpu:reference"),
            Self::EdgeTpu(Stick::Any) => formatter.pad("edgetpu"),
            Self::EdgeTpu(Stick::Index(index)) => formatter.pad(&format!("edgetpu:{index}")),
            Self::EdgeTpu(Stick::Port(port)) => formatter.pad(&format!("edgetpu:{port}")),
        }
    }
}

/// A name that is no [`Device`].
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error(
    "unknown device {0:?}; choose from: auto, cpu, cpu:reference, edgetpu, edgetpu:N, edgetpu:PORT-PATH (as in 2-1.4)"
)]
pub struct UnknownDevice(String);

impl FromStr for Device {
    type Err = UnknownDevice;

    fn from_str(text: &str) -> Result<Self, UnknownDevice> {
        let device = match text.trim().to_ascii_lowercase().as_str() {
            "auto" => Some(Self::Auto),
            "cpu" => Some(Self::Cpu),
            "cpu:reference" => Some(Self::CpuReference),
            "edgetpu" => Some(Self::EdgeTpu(Stick::Any)),
            other => other
                .strip_prefix("edgetpu:")
                .and_then(|which| {
                    which.parse().ok().map(Stick::Index).or_else(|| PortPath::parse(which).map(Stick::Port))
                })
                .map(Self::EdgeTpu),
        };
        device.ok_or_else(|| UnknownDevice(text.into()))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn names_print_as_they_parse() {
        for name in ["auto", "cpu", "cpu:reference", "edgetpu", "edgetpu:0", "edgetpu:2-1", "edgetpu:10-1.2.3.4.5.6.7"]
        {
            assert_eq!(name.parse::<Device>().unwrap().to_string(), name);
        }
        for name in [
            "",
            "tpu",
            "edgetpu:",
            "edgetpu:-1",
            "edgetpu:2-",
            "edgetpu:2-0",
            "edgetpu:2-1.",
            "edgetpu:1-1.2.3.4.5.6.7.8",
        ] {
            assert!(name.parse::<Device>().is_err(), "{name}");
        }
    }
}
