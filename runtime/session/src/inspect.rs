//! What a model needs, and where each of its operators would run.

use std::fmt;

use crate::program::Program;
use crate::{Device, Error, Model, Options, TensorInfo};

/// What [`inspect`] found.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Inspection {
    /// The model's inputs.
    pub inputs: Vec<TensorInfo>,
    /// Its outputs: as inferred if it can run, and otherwise as declared.
    pub outputs: Vec<TensorInfo>,
    /// The memory that a session takes beside the model's file, if it can run.
    pub arena_bytes: Option<usize>,
    /// Every operator that cannot run.
    pub unsupported: Vec<Unsupported>,
    /// Where each operator of the main graph runs, if the model can.
    pub placement: Vec<Placement>,
}

/// Where one operator runs.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Placement {
    /// The operator's name.
    pub op: String,
    /// Its device.
    pub device: Device,
    /// Its kernel, for people to read: `folded` if it is computed at load, `fused` if a later operator does its work, and
    /// `none` if there is none.
    pub kernel: &'static str,
    /// Its multiply-adds, if it is a convolution or a matrix product.
    pub macs: u64,
}

/// An operator that cannot run.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Unsupported {
    /// The number of its subgraph.
    pub subgraph: usize,
    /// Its position there.
    pub index: usize,
    /// Its name, with control characters escaped.
    pub op: String,
    /// Why it cannot run.
    pub reason: String,
}

impl fmt::Display for Unsupported {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "operator {} ({})", self.index, self.op)?;
        if self.subgraph != 0 {
            write!(formatter, " of subgraph {}", self.subgraph)?;
        }
        write!(formatter, ": {}", self.reason)
    }
}

/// Prepares `model` as a session would, without running it or opening a device. Operators that cannot run are listed, and are no error.
pub fn inspect(model: &Model, options: &Options) -> Result<Inspection, Error> {
    match Program::new(model, options, options.setup()?, options.driver_for(model)?) {
        Ok(program) => {
            let arena_bytes = Some(program.arena_bytes());
            let Program { inputs, outputs, placement, .. } = program;
            Ok(Inspection { inputs, outputs, arena_bytes, unsupported: Vec::new(), placement })
        }
        Err(Error::Unsupported(unsupported)) => {
            let (inputs, outputs) = model.endpoints(|_| None)?;
            Ok(Inspection { inputs, outputs, arena_bytes: None, unsupported, placement: Vec::new() })
        }
        Err(other) => Err(other),
    }
}
