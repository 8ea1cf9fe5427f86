use std::io;
use std::path::PathBuf;

use crate::{Device, DeviceError, InputKey, Ir, Isa, Limit, Pin, TensorType, Unsupported};

/// Why something failed. Its message is complete, and can be shown as it is.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// The model's file cannot be read.
    #[error("cannot read {path:?}: {cause}")]
    #[non_exhaustive]
    Read {
        /// The file.
        path: PathBuf,
        /// What the system said.
        cause: io::Error,
    },
    /// The model is not one, or is damaged.
    #[error("{}{cause}", path.as_ref().map(|path| format!("{path:?}: ")).unwrap_or_default())]
    #[non_exhaustive]
    BadModel {
        /// Its file, if it came from one.
        path: Option<PathBuf>,
        /// What is wrong.
        cause: edgerun_core::Error,
    },
    /// Operators that cannot run: all of them, in the model's order.
    #[error("the model has operators that cannot run:{}", list(.0))]
    Unsupported(Vec<Unsupported>),
    /// Operators that would run on the CPU in place of their device, which [`Options::strict`](crate::Options::strict)
    /// forbids.
    #[error("strict placement was asked for, but operators would run on the CPU:{}", list(.0))]
    Strict(Vec<Unsupported>),
    /// A pin does not fit the model.
    #[error("cannot place {pin}: {reason}")]
    #[non_exhaustive]
    Pin {
        /// The pin.
        pin: Pin,
        /// Why not.
        reason: String,
    },
    /// The model is compiled for one kind of device, and was given to another.
    #[error("the model is compiled for {own}; give {device} the model that it was made from")]
    #[non_exhaustive]
    CompiledForAnother {
        /// What it is compiled for.
        own: Device,
        /// What it was given to.
        device: Device,
    },
    /// A session cannot move, or share its variables, because one side keeps the model's state in a form of its own.
    #[error("the model's state cannot move from {from} to {to}")]
    #[non_exhaustive]
    StateCannotMove {
        /// Where the session is.
        from: Device,
        /// Where it was to go.
        to: Device,
    },
    /// The [`Variables`](crate::Variables) are in use for another model.
    #[error("the variables belong to another model; open the file once, and take each signature from that model")]
    VariablesOfAnotherModel,
    /// A shared variable has another size than this signature was planned for.
    #[error("another signature has given the variable {name:?} {found} bytes, and this one is planned for {needed}")]
    #[non_exhaustive]
    VariableSize {
        /// The variable.
        name: String,
        /// The bytes that it has.
        found: usize,
        /// The bytes that this signature reads or assigns.
        needed: usize,
    },
    /// The device has no code of this form.
    #[error("{device} has no {ir} to dump; name a device that has")]
    #[non_exhaustive]
    NoSuchIr {
        /// The device.
        device: Device,
        /// The form.
        ir: Ir,
    },
    /// The devices cannot be compared as was asked.
    #[error("{0}")]
    Parity(&'static str),
    /// The model asks for more than a limit allows, at load or in a loop. It may need more still: counting stops there.
    #[error("the model needs at least {needed} {}, and the limit on {limit} is {allowed}", limit.unit())]
    #[non_exhaustive]
    Limit {
        /// Which one; [`Options::limit`](crate::Options::limit) changes it.
        limit: Limit,
        /// How far counting got.
        needed: u64,
        /// The limit's value.
        allowed: u64,
    },
    /// The model has no signature of this name.
    #[error("the model has no signature {name:?}: it has {}", if known.is_empty() { "none".into() } else { format!("{known:?}") })]
    #[non_exhaustive]
    NoSuchSignature {
        /// The name that was asked for.
        name: String,
        /// Those that it has.
        known: Vec<String>,
    },
    /// A shape was chosen that the input cannot have.
    #[error("input {input} cannot be given the shape {shape:?}: {reason}")]
    #[non_exhaustive]
    InputShape {
        /// The input.
        input: InputKey,
        /// The shape.
        shape: Vec<usize>,
        /// Why not.
        reason: String,
    },
    /// The invocation was cancelled through its [`Interrupt`](crate::Interrupt).
    #[error("the invocation was cancelled")]
    Cancelled,
    /// The invocation reached its deadline or its time limit.
    #[error("the invocation did not finish within its time limit")]
    DeadlinePassed,
    /// The system has too little memory for the model.
    #[error("cannot allocate the {needed} bytes that the model needs")]
    #[non_exhaustive]
    OutOfMemory {
        /// The size of the allocation that failed.
        needed: usize,
    },
    /// An invocation met data that makes no sense, or a custom operator failed.
    #[error("{0}")]
    Invoke(edgerun_core::Error),
    /// The outputs were asked for after an invocation that failed, a move or a resize.
    #[error("there are no outputs: the last invocation failed, or the session has been moved or resized since")]
    NoResult,
    /// The device is absent, busy or out of order.
    #[error("{0}")]
    Device(#[from] DeviceError),
    /// So is the device, and the CPU cannot stand in for it.
    #[error("{trouble}\n  The CPU cannot stand in: {twin}")]
    #[non_exhaustive]
    NoFallback {
        /// What is the matter with the device.
        trouble: DeviceError,
        /// What is the matter with the twin.
        twin: Box<Error>,
    },
    /// A compiled model was to run on the CPU, and has no twin.
    #[error(
        "a compiled model runs on a CPU only as the uncompiled one that it was made from; {}name it with --cpu-model, or as cpu_model in Rust and Python",
        looked_for.as_ref().map(|path| format!("put that at {path:?}, or ")).unwrap_or_default()
    )]
    #[non_exhaustive]
    NoTwin {
        /// Where it would be by convention.
        looked_for: Option<PathBuf>,
    },
    /// The twin's inputs or outputs are not the compiled model's.
    #[error("{} is not the compiled model's twin: {difference}", path.as_ref().map_or("the CPU model".into(), |path| format!("{path:?}")))]
    #[non_exhaustive]
    TwinMismatch {
        /// The twin's file.
        path: Option<PathBuf>,
        /// The first difference.
        difference: String,
    },
    /// The device runs only models that were compiled for it.
    #[error("the model is not compiled for {device}; the Edge TPU Compiler makes one that is")]
    #[non_exhaustive]
    NotCompiled {
        /// The device.
        device: Device,
    },
    /// The segments of a pipeline do not fit together.
    #[error("the segments do not make a pipeline: {0}")]
    Segments(String),
    /// A frame's inputs have the wrong sizes.
    #[error("the inputs have {found:?} bytes, and must have {needed:?}")]
    #[non_exhaustive]
    WrongLengths {
        /// The bytes of each input that was given.
        found: Vec<usize>,
        /// The bytes of each of the model's.
        needed: Vec<usize>,
    },
    /// An input was given too many values, or too few.
    #[error("input {index} has {needed} elements, and {found} were given")]
    #[non_exhaustive]
    WrongCount {
        /// The input.
        index: usize,
        /// How many were given.
        found: usize,
        /// How many it has.
        needed: usize,
    },
    /// A frame was submitted to a pipeline that is full.
    #[error("the pipeline is full; receive a frame first")]
    PipelineFull,
    /// A custom operator panicked in a pipeline.
    #[error("an operator panicked")]
    WorkerPanicked,
    /// There is no input or output of this number.
    #[error("the model has no {side} {index}: it has {count}")]
    #[non_exhaustive]
    NoSuchTensor {
        /// `input` or `output`.
        side: &'static str,
        /// The number that was asked for.
        index: usize,
        /// How many there are.
        count: usize,
    },
    /// There is no input or output of this name.
    #[error("the model has no {side} {name:?}: it has {known:?}")]
    #[non_exhaustive]
    NoSuchName {
        /// `input` or `output`.
        side: &'static str,
        /// The name that was asked for.
        name: String,
        /// The names of the tensors, and then the signature's names for them.
        known: Vec<String>,
    },
    /// A tensor was asked for as a type that it does not have.
    #[error("the tensor is {found}, not {asked}")]
    #[non_exhaustive]
    WrongType {
        /// Its type.
        found: TensorType,
        /// The type that was asked for.
        asked: TensorType,
    },
    /// A string tensor was asked for as bytes.
    #[error(
        "the model has a tensor of strings, which only Python, and set_input_strings and output_strings in Rust, can reach"
    )]
    StringsAsBytes,
    /// The instruction set is for another kind of CPU.
    #[error("this {arch} CPU has no {0} instructions", arch = std::env::consts::ARCH)]
    ForeignIsa(Isa),
    /// The thread count is out of range.
    #[error("the number of threads must be from 1 to {max}, not {0}", max = crate::thread_pool::MAX_THREADS)]
    ThreadCount(usize),
    /// The system would not start a thread.
    #[error("cannot start a thread: {0}")]
    Spawn(io::Error),
    /// A server ran the model, and found that the data has no result.
    #[error("on {device}: {reason}")]
    #[non_exhaustive]
    RemoteInvoke {
        /// The server.
        device: Device,
        /// What it said.
        reason: String,
    },
}

/// Whose fault an [`Error`] is.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum ErrorKind {
    /// The call or its options are wrong.
    Usage,
    /// The model is missing, bad or unsupported.
    Model,
    /// An input is bad.
    Input,
    /// The device is absent, busy or failed.
    Device,
    /// The caller had the invocation end early.
    Interrupted,
}

impl Error {
    /// The error for `cause`, if that is a limit.
    pub(crate) fn past_limit(cause: &edgerun_core::Error) -> Option<Self> {
        let edgerun_core::Problem::Limit { limit, needed, allowed } = cause.problem()? else { return None };
        Some(Self::Limit { limit, needed, allowed })
    }

    /// Whose fault it is.
    pub fn kind(&self) -> ErrorKind {
        match self {
            Self::NoSuchTensor { .. } | Self::ThreadCount(_) | Self::NoResult | Self::PipelineFull => ErrorKind::Usage,
            Self::NoSuchName { .. } | Self::NoSuchSignature { .. } | Self::InputShape { .. } => ErrorKind::Usage,
            Self::Pin { .. } | Self::StateCannotMove { .. } | Self::NoSuchIr { .. } | Self::Parity(_) => {
                ErrorKind::Usage
            }
            Self::VariablesOfAnotherModel => ErrorKind::Usage,
            Self::VariableSize { .. } | Self::RemoteInvoke { .. } => ErrorKind::Input,
            Self::StringsAsBytes | Self::Strict(_) | Self::CompiledForAnother { .. } => ErrorKind::Model,
            Self::Cancelled | Self::DeadlinePassed => ErrorKind::Interrupted,
            Self::Limit { .. }
            | Self::Read { .. }
            | Self::BadModel { .. }
            | Self::Unsupported(_)
            | Self::OutOfMemory { .. } => ErrorKind::Model,
            Self::NoTwin { .. }
            | Self::TwinMismatch { .. }
            | Self::NotCompiled { .. }
            | Self::Segments(_)
            | Self::WorkerPanicked => ErrorKind::Model,
            Self::Invoke(_) | Self::WrongLengths { .. } | Self::WrongCount { .. } | Self::WrongType { .. } => {
                ErrorKind::Input
            }
            Self::Device(_) | Self::NoFallback { .. } | Self::ForeignIsa(_) | Self::Spawn(_) => ErrorKind::Device,
        }
    }
}

/// One line for each distinct reason, as a large model repeats an operator hundreds of times.
fn list(unsupported: &[Unsupported]) -> String {
    let mut groups: Vec<(&Unsupported, usize)> = Vec::new();
    let mut positions = std::collections::HashMap::new();
    for item in unsupported {
        let position = *positions.entry((&item.op, &item.reason)).or_insert(groups.len());
        match groups.get_mut(position) {
            Some((_, more)) => *more += 1,
            None => groups.push((item, 0)),
        }
    }
    let lines = groups.into_iter().map(|(first, more)| match more {
        0 => format!("\n  {first}"),
        _ => format!("\n  {first} (and {more} more like it)"),
    });
    lines.collect()
}
