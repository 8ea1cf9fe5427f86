//! What a model needs, and where each of its operators would run.

use std::fmt;
use std::sync::Arc;

use crate::choice::Compiled;
use crate::program::{Program, Request};
use crate::{Device, Error, Model, Options, Placement, TensorInfo, pin, placement};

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
    match plan(model, options) {
        Ok(program) => {
            let arena_bytes = Some(program.arena_bytes());
            let inputs = program.inputs.clone();
            let outputs = program.outputs.clone();
            let placement = program.placement.clone();
            placement::log(&placement);
            Ok(Inspection { inputs, outputs, arena_bytes, unsupported: Vec::new(), placement })
        }
        Err(Error::Unsupported(unsupported)) => {
            let (inputs, outputs) = model.endpoints(|_| None)?;
            Ok(Inspection { inputs, outputs, arena_bytes: None, unsupported, placement: Vec::new() })
        }
        Err(other) => Err(other),
    }
}

/// The program for the first device of `options` that is meant for such a model, whether or not it is present.
pub(crate) fn plan(model: &Model, options: &Options) -> Result<Arc<Program>, Error> {
    pin::check_devices(options)?;
    let driver = options.driver_for(model)?;
    let device = options.preferences(driver).into_iter().find(|device| driver.is_some() || !device.is_accelerator());
    let device = device.unwrap_or(Device::Cpu);
    let options = &if options.names_a_server() { options.clone().device(device.clone()) } else { options.clone() };
    match driver {
        Some(driver) if !options.takes_whole_models(&device) => {
            Ok(Arc::clone(Compiled::plan(model, options, driver)?.program()))
        }
        _ => placement::plan(Request::new(model, options), &device).map(Arc::new),
    }
}
