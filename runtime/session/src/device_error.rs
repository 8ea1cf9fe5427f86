use std::fmt;
use std::sync::Arc;

/// What is the matter with a device.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Trouble {
    /// It is not attached.
    Absent,
    /// The user may not open it.
    NoPermission,
    /// Another program has it.
    Busy,
    /// It is in its bootloader, and its firmware was not found.
    NoFirmware,
    /// It left the bus to start its firmware, and did not come back within reach.
    DidNotReturn,
    /// It stalled, overheated, was unplugged while in use, or broke the protocol.
    Failed,
    /// A library that it needs was not found, or does not load.
    NoLibrary,
    /// Its driver is too old.
    OldDriver,
    /// It has too little memory for the model.
    OutOfMemory,
}

impl Trouble {
    /// Its name in JSON.
    pub fn name(self) -> &'static str {
        match self {
            Self::Absent => "absent",
            Self::NoPermission => "no_permission",
            Self::Busy => "busy",
            Self::NoFirmware => "no_firmware",
            Self::DidNotReturn => "did_not_return",
            Self::Failed => "failed",
            Self::NoLibrary => "no_library",
            Self::OldDriver => "old_driver",
            Self::OutOfMemory => "out_of_memory",
        }
    }
}

/// Why a device cannot be used, and what to do about it. Cloning it allocates nothing.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct DeviceError {
    trouble: Trouble,
    reason: Arc<str>,
    fix: Arc<str>,
}

impl DeviceError {
    /// For drivers.
    pub fn new(trouble: Trouble, reason: &str, fix: &str) -> Self {
        Self { trouble, reason: reason.into(), fix: fix.into() }
    }

    /// The kind of trouble.
    pub fn trouble(&self) -> Trouble {
        self.trouble
    }

    /// What happened, in a line.
    pub fn reason(&self) -> &str {
        &self.reason
    }

    /// What the user can do.
    pub fn fix(&self) -> &str {
        &self.fix
    }
}

impl fmt::Display for DeviceError {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "{}\n  {}", self.reason, self.fix)
    }
}

impl std::error::Error for DeviceError {}
