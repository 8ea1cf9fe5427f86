use std::fmt;
use std::str::FromStr;

/// Where a model runs. It parses from, and prints as, the name that `--device` takes.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Device {
    /// `auto`: the best device for the model.
    #[default]
    Auto,
    /// `cpu`: SIMD kernels, on several threads.
    Cpu,
    /// `cpu:reference`: the plain kernels that define the results, on one thread.
    CpuReference,
}

const NAMES: [(&str, Device); 3] =
    [("auto", Device::Auto), ("cpu", Device::Cpu), ("cpu:reference", Device::CpuReference)];

impl fmt::Display for Device {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        NAMES.iter().filter(|(_, device)| device == self).try_for_each(|(name, _)| formatter.pad(name))
    }
}

/// A name that is no [`Device`].
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("unknown device {0:?}; choose from: {names}", names = NAMES.map(|(name, _)| name).join(", "))]
pub struct UnknownDevice(String);

impl FromStr for Device {
    type Err = UnknownDevice;

    fn from_str(text: &str) -> Result<Self, UnknownDevice> {
        let known = NAMES.into_iter().find(|(name, _)| name.eq_ignore_ascii_case(text.trim()));
        known.map(|(_, device)| device).ok_or_else(|| UnknownDevice(text.into()))
    }
}
