//! The records of all formats. Fields in which drivers are free to differ are left out.

use std::fmt;

use edgerun_edgetpu::host::Stage;
use edgerun_edgetpu::{Clock, Control, Link, UnknownClock, UsbError};
use serde::Deserialize;
use sha2::{Digest, Sha256};

/// No buffer of a program is larger.
pub(crate) const MAX_BUFFER: usize = 1 << 30;

#[derive(Clone, Default, PartialEq, Eq, Deserialize)]
pub(crate) struct Bytes(#[serde(with = "hex")] pub(crate) Vec<u8>);

/// Shows only the start of a tensor.
impl fmt::Display for Bytes {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.0.split_at(self.0.len().min(64)) {
            ([], _) => formatter.write_str("no bytes"),
            (all, []) => formatter.write_str(&hex::encode(all)),
            (start, _) => write!(formatter, "{}... (SHA-256 {})", hex::encode(start), Hash::of(&self.0)),
        }
    }
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Deserialize)]
pub(crate) struct Hash(#[serde(with = "hex")] pub(crate) [u8; 32]);

impl Hash {
    pub(crate) fn of(bytes: &[u8]) -> Self {
        Self(Sha256::digest(bytes).into())
    }
}

impl fmt::Display for Hash {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(&hex::encode(self.0))
    }
}

#[derive(Clone, Copy, Deserialize)]
#[serde(try_from = "String")]
pub(crate) struct ClockName(pub(crate) Clock);

impl TryFrom<String> for ClockName {
    type Error = UnknownClock;

    fn try_from(name: String) -> Result<Self, UnknownClock> {
        name.parse().map(Self)
    }
}

#[derive(Clone, Copy, Deserialize)]
#[serde(rename_all = "lowercase")]
pub(crate) enum Speed {
    Usb1,
    Usb2,
    Usb3,
}

impl From<Speed> for Link {
    fn from(speed: Speed) -> Self {
        match speed {
            Speed::Usb1 => Self::Usb1,
            Speed::Usb2 => Self::Usb2,
            Speed::Usb3 => Self::Usb3,
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub(crate) enum Phase {
    Open,
    Interrupt,
    Temperature,
    Heat,
    Reset,
    Close,
}

/// A call that can fail.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Call {
    Claim,
    Release,
    Control,
    BulkOut,
    Queue,
    BulkIn,
    EventIn,
    InterruptIn,
}

#[derive(Clone, Copy, Deserialize)]
#[serde(rename_all = "lowercase")]
pub(crate) enum Cause {
    Timeout,
    Stall,
    Overflow,
    Gone,
    Denied,
    Busy,
    Io,
}

impl From<Cause> for UsbError {
    fn from(cause: Cause) -> Self {
        match cause {
            Cause::Timeout => Self::Timeout,
            Cause::Stall => Self::Stall,
            Cause::Overflow => Self::Overflow,
            Cause::Gone => Self::Gone,
            Cause::Denied => Self::Denied,
            Cause::Busy => Self::Busy,
            Cause::Io => Self::Io,
        }
    }
}

#[derive(Clone, Deserialize)]
#[serde(tag = "t", rename_all = "snake_case")]
pub(crate) enum Record {
    Phase { name: Phase },
    Sleep,
    Cancel,
    Open { vid: u16, pid: u16, speed: Option<Speed>, clock: Option<ClockName>, after_failure: Option<bool> },
    Close,
    Reset { result: String },
    Claim { number: u8 },
    Release { number: u8 },
    Control(ControlTransfer),
    Firmware { length: usize, sha256: Hash },
    Invoke(Invoke),
    BulkOut(Message),
    BulkIn(Delivery),
    EventIn { endpoint: u8, data: Bytes },
    InterruptIn { endpoint: u8, data: Bytes },
    Failure { call: Call, endpoint: Option<u8>, error: Cause },
    Result(Outcome),
    Error { message: String },
}

#[derive(Clone, Deserialize)]
pub(crate) struct ControlTransfer {
    request_type: u8,
    request: u8,
    value: u16,
    index: u16,
    pub(crate) length: u16,
    pub(crate) csr: Option<String>,
    #[serde(rename = "data", alias = "reply")]
    pub(crate) bytes: Option<Bytes>,
    /// Blocks of firmware have this in place of their bytes.
    #[serde(rename = "data_sha256", alias = "reply_sha256")]
    pub(crate) sha256: Option<Hash>,
    pub(crate) reply_length: Option<u16>,
}

impl ControlTransfer {
    pub(crate) fn setup(&self) -> Control {
        Control { request_type: self.request_type, request: self.request, value: self.value, index: self.index }
    }

    pub(crate) fn is_download(&self) -> bool {
        (self.request_type, self.request) == (0x21, 1)
    }

    pub(crate) fn is_upload(&self) -> bool {
        (self.request_type, self.request) == (0xa1, 2)
    }

    pub(crate) fn reads_device_descriptor(&self) -> bool {
        (self.request_type, self.request, self.value) == (0x80, 6, 0x100)
    }
}

/// A control transfer in words. A register access is written as in the `csr` field.
pub(crate) fn describe_control(setup: Control, length: usize, bytes: Option<&[u8]>) -> String {
    let Control { request_type, request, value, index } = setup;
    if let (0x40 | 0xc0, (0, 8) | (1, 4)) = (request_type, (request, length))
        && bytes.is_none_or(|bytes| bytes.len() == length)
    {
        let direction = if request_type == 0x40 { 'W' } else { 'R' };
        let word = bytes.map(|bytes| bytes.iter().rfold(0, |word, &byte| word << 8 | u64::from(byte)));
        let word = word.map(|word| format!(" {word:#x}")).unwrap_or_default();
        return format!("{direction}{} {:#x}{word}", 8 * length, u32::from(index) << 16 | u32::from(value));
    }
    let bytes = bytes.map(|bytes| format!(": {}", Bytes(bytes.into()))).unwrap_or_default();
    format!(
        "control request {request} of type {request_type:#04x}, value {value}, index {index}, length {length}{bytes}"
    )
}

#[derive(Clone, Deserialize)]
pub(crate) struct Invoke {
    pub(crate) model: String,
    pub(crate) inputs: Vec<Input>,
    #[serde(flatten)]
    pub(crate) placed: Option<Placed>,
}

/// What format 2 adds to an invocation.
#[derive(Clone, Deserialize)]
pub(crate) struct Placed {
    pub(crate) model_sha256: Hash,
    pub(crate) instance: u64,
    pub(crate) options_offset: usize,
    pub(crate) segment: bool,
    pub(crate) state: Bytes,
}

#[derive(Clone, Deserialize)]
#[serde(untagged, expecting = "an input needs `data`, `state`, or `seed` with `length` and `sha256`")]
pub(crate) enum Input {
    Generated { seed: u32, length: usize, sha256: Hash },
    Literal { data: Bytes },
    State { state: Bytes },
}

#[derive(Clone, Deserialize)]
pub(crate) struct Message {
    pub(crate) endpoint: u8,
    #[serde(with = "hex")]
    pub(crate) header: [u8; 8],
    pub(crate) tag: u8,
    pub(crate) length: usize,
    pub(crate) sha256: Hash,
}

#[derive(Clone, Deserialize)]
pub(crate) struct Delivery {
    pub(crate) endpoint: u8,
    pub(crate) length: usize,
    #[serde(flatten)]
    pub(crate) content: Content,
}

#[derive(Clone, Deserialize)]
#[serde(untagged, expecting = "a `bulk_in` record needs `data`, or `seed` and `sha256`")]
pub(crate) enum Content {
    Generated { seed: u32, sha256: Hash },
    Literal { data: Bytes },
}

#[derive(Clone, Deserialize)]
pub(crate) struct Outcome {
    pub(crate) outputs: Vec<Output>,
    /// Format 1: each state tensor.
    #[serde(default)]
    pub(crate) states: Vec<State>,
    /// Format 2: the driver's whole state.
    pub(crate) state: Option<Bytes>,
}

#[derive(Clone, Deserialize)]
pub(crate) struct Output {
    pub(crate) length: usize,
    pub(crate) sha256: Hash,
    #[serde(default)]
    pub(crate) head: Bytes,
}

#[derive(Clone, Deserialize)]
pub(crate) struct State {
    pub(crate) name: String,
    pub(crate) state: Bytes,
}

impl Record {
    /// Checks what the types cannot say. `is_own` stands for format 2.
    pub(super) fn check(&self, is_own: bool) -> Result<(), &'static str> {
        Err(match self {
            Self::Open { vid, pid, .. }
                if ![Stage::Bootloader.ids(), Stage::Firmware.ids()].contains(&(*vid, *pid)) =>
            {
                "`vid` and `pid` are not those of a Coral stick"
            }
            Self::Open { speed, clock, .. } if is_own && (speed.is_none() || clock.is_none()) => {
                "an `open` record needs `speed` and `clock`"
            }
            Self::Control(block) if block.is_download() || block.is_upload() => {
                if block.sha256.is_some() && block.is_upload() == block.reply_length.is_some() {
                    return Ok(());
                }
                "a block of firmware needs `data_sha256`, or `reply_length` and `reply_sha256`"
            }
            Self::Control(transfer) if transfer.bytes.is_none() => "a `control` record needs `data` or `reply`",
            Self::Invoke(invoke) if is_own != invoke.placed.is_some() => {
                "`model_sha256`, `instance`, `options_offset`, `segment` and `state` belong in format 2, all of them"
            }
            Self::BulkIn(Delivery { length, content: Content::Literal { data }, .. }) if *length != data.0.len() => {
                "`data` does not have `length` bytes"
            }
            // Generated data costs the file nothing, and would be read for ever.
            Self::BulkIn(Delivery { length, .. }) if *length > MAX_BUFFER => "`length` is more than any program reads",
            Self::Failure { .. } if !is_own => "format 1 has no `failure` records",
            _ => return Ok(()),
        })
    }
}

/// A message's header in words.
pub(crate) fn describe_header(header: [u8; 8]) -> String {
    let length = u64::from_le_bytes(header) as u32;
    let kind = ["instructions", "activations", "parameters"].get(usize::from(header[4])).unwrap_or(&"an unknown kind");
    format!("a message of {length} bytes of {kind} (header {})", hex::encode(header))
}

impl fmt::Display for Record {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let text = match self {
            Self::Phase { name } => format!("the start of the phase {name:?}").to_lowercase(),
            Self::Sleep => "a sleep".into(),
            Self::Cancel => "cancelling the reads".into(),
            Self::Open { .. } => "opening the device".into(),
            Self::Close => "closing the device".into(),
            Self::Reset { .. } => "a reset of the port".into(),
            Self::Claim { number } => format!("claiming interface {number}"),
            Self::Release { number } => format!("releasing interface {number}"),
            Self::Control(transfer) => describe_control(
                transfer.setup(),
                transfer.length.into(),
                transfer.bytes.as_ref().map(|bytes| &*bytes.0),
            ),
            Self::Firmware { length, sha256 } => format!("firmware of {length} bytes with SHA-256 {sha256}"),
            Self::Invoke(invoke) => format!("an inference of {:?}", invoke.model),
            Self::BulkOut(Message { endpoint, header, .. }) => {
                format!("{} to {endpoint:#04x}", describe_header(*header))
            }
            Self::BulkIn(Delivery { endpoint, length, .. }) => format!("reading {length} bytes from {endpoint:#04x}"),
            Self::EventIn { endpoint, data } | Self::InterruptIn { endpoint, data } => {
                format!("reading {data} from {endpoint:#04x}")
            }
            Self::Failure { call, error, .. } => format!("a call ({call:?}) that fails: {}", UsbError::from(*error)),
            Self::Result(_) => "the end of the inference, with its result".into(),
            Self::Error { message } => format!("the end of the inference, with the error {message:?}"),
        };
        formatter.write_str(&text)
    }
}
