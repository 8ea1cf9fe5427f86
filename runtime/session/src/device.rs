//! The names of devices.

use std::fmt;
use std::path::PathBuf;
use std::str::FromStr;
use std::sync::Arc;

use crate::ServerAddress;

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
    /// `cuda` or `cuda:N`: an NVIDIA GPU, counted among those that `CUDA_VISIBLE_DEVICES` shows.
    Cuda(usize),
    /// `xla:cpu`, `xla:gpu`, `xla:tpu`, and so on.
    Xla(Xla),
    /// `tflite`: TensorFlow Lite's C library.
    Tflite,
    /// `litert:reference`, or `litert:xnnpack`, which is also plain `litert`: LiteRT's library.
    LiteRt(LiteRt),
    /// `custom:NAME`: a device of a [back end](crate::Options::backend) or a [driver](crate::Options::driver) that the
    /// program brings. Its name means what that makes of it.
    Custom(Arc<str>),
    /// `http://HOST:PORT` or `unix:PATH`: the devices of an `edgerun serve --http` there.
    Remote(ServerAddress),
}

/// A way into XLA.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Xla {
    /// `xla:cpu`: the PJRT plugin for CPUs.
    Cpu,
    /// `xla:gpu`: the one for NVIDIA GPUs.
    Gpu,
    /// `xla:tpu`: libtpu.
    Tpu,
    /// `xla:PATH`: any PJRT plugin, by a path that has a folder in it.
    Plugin(PathBuf),
    /// `xla:crate-cpu`: the CPU client of the `xla` crate.
    CrateCpu,
    /// `xla:crate-gpu`: its GPU client.
    CrateGpu,
}

/// Which of LiteRT's kernels run.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum LiteRt {
    /// The plain ones, which edgerun's results equal.
    Reference,
    /// XNNPACK's, which are not exact.
    Xnnpack,
}

/// The names that have no number or path in them. The first for a device is how it prints.
const NAMES: &[(&str, Device)] = &[
    ("auto", Device::Auto),
    ("cpu", Device::Cpu),
    ("cpu:reference", Device::CpuReference),
    ("edgetpu", Device::EdgeTpu(Stick::Any)),
    ("cuda", Device::Cuda(0)),
    ("xla:cpu", Device::Xla(Xla::Cpu)),
    ("xla:gpu", Device::Xla(Xla::Gpu)),
    ("xla:tpu", Device::Xla(Xla::Tpu)),
    ("xla:crate-cpu", Device::Xla(Xla::CrateCpu)),
    ("xla:crate-gpu", Device::Xla(Xla::CrateGpu)),
    ("tflite", Device::Tflite),
    ("litert:reference", Device::LiteRt(LiteRt::Reference)),
    ("litert:xnnpack", Device::LiteRt(LiteRt::Xnnpack)),
    ("litert", Device::LiteRt(LiteRt::Xnnpack)),
];

impl Device {
    /// Whether it is edgerun's own kernels that run there.
    pub fn is_cpu(&self) -> bool {
        matches!(self, Self::Cpu | Self::CpuReference)
    }

    /// Whether it is a server.
    pub fn is_remote(&self) -> bool {
        matches!(self, Self::Remote(_))
    }

    /// Whether it is an Edge TPU, which runs only models that were compiled for it.
    pub fn is_accelerator(&self) -> bool {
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
            _ if let Some((name, _)) = NAMES.iter().find(|(_, device)| device == self) => formatter.pad(name),
            Self::EdgeTpu(Stick::Index(index)) => formatter.pad(&format!("edgetpu:{index}")),
            Self::EdgeTpu(Stick::Port(port)) => formatter.pad(&format!("edgetpu:{port}")),
            Self::Cuda(index) => formatter.pad(&format!("cuda:{index}")),
            Self::Xla(Xla::Plugin(path)) => formatter.pad(&format!("xla:{}", path.display())),
            Self::Custom(name) => formatter.pad(&format!("custom:{name}")),
            Self::Remote(server) => server.fmt(formatter),
            _ => unreachable!("the others have names"),
        }
    }
}

/// A name that is no [`Device`].
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error(
    "unknown device {0:?}; choose from: auto, cpu, cpu:reference, edgetpu, edgetpu:N, edgetpu:PORT-PATH (as in 2-1.4), \
     cuda, cuda:N, xla:cpu, xla:gpu, xla:tpu, xla:PATH, tflite, litert:reference, litert:xnnpack, http://HOST:PORT, unix:PATH"
)]
pub struct UnknownDevice(String);

impl FromStr for Device {
    type Err = UnknownDevice;

    fn from_str(text: &str) -> Result<Self, UnknownDevice> {
        let (kind, which) = text.trim().split_once(':').unwrap_or_default();
        let device = match kind.to_ascii_lowercase().as_str() {
            _ if let Some((_, device)) = NAMES.iter().find(|(name, _)| name.eq_ignore_ascii_case(text.trim())) => {
                Some(device.clone())
            }
            "edgetpu" => which
                .parse()
                .ok()
                .map(Stick::Index)
                .or_else(|| PortPath::parse(which).map(Stick::Port))
                .map(Self::EdgeTpu),
            "cuda" => which.parse().ok().map(Self::Cuda),
            "custom" => (!which.is_empty()).then(|| Self::Custom(which.into())),
            scheme @ ("http" | "unix") => ServerAddress::parse(scheme, which).map(Self::Remote),
            "xla" => which.contains(std::path::is_separator).then(|| Self::Xla(Xla::Plugin(which.into()))),
            _ => None,
        };
        device.ok_or_else(|| UnknownDevice(text.into()))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn names_print_as_they_parse() {
        for name in [
            "cuda",
            "cuda:3",
            "xla:tpu",
            "xla:./Metal.so",
            "tflite",
            "litert:xnnpack",
            "auto",
            "cpu",
            "cpu:reference",
            "edgetpu",
            "edgetpu:0",
            "edgetpu:2-1",
            "custom:Npu:0",
            "http://pi:8000",
            "http://[::1]",
            "http://proxy/edge",
            "unix:/run/a b.sock",
            "edgetpu:10-1.2.3.4.5.6.7",
        ] {
            assert_eq!(name.parse::<Device>().unwrap().to_string(), name);
        }
        for name in [
            "",
            "tpu",
            "xla",
            "xla:cuda",
            "cuda:",
            "custom",
            "custom:",
            "http://",
            "http://pi:port",
            "http://me:secret@pi:8000",
            "https://pi",
            "unix:",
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
