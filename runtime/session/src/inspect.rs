//! What a model needs, and where each of its operators would run.

use std::fmt;

use edgerun_core::{OperatorError, Planner};

use crate::buffer::Buffer;
use crate::options::Setup;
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
    /// Its kernel, for people to read: `folded` if it is computed at load, and `none` if it needs no work.
    pub kernel: &'static str,
    /// Its multiply-adds, if it is a convolution or a matrix product.
    pub macs: u64,
}

/// An operator that cannot run.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Unsupported {
    /// Its subgraph; 0 is the main one.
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

/// Plans `model` as a session would, without running it. Operators that cannot run are listed, and are no error.
pub fn inspect(model: &Model, options: &Options) -> Result<Inspection, Error> {
    let outcome = with_planner(model, options, &options.resolve()?, |planner, placement| {
        let (inputs, outputs) = endpoints(model, |tensor| planner.shape(tensor))?;
        let arena_bytes = Some(planner.sizes().plan + planner.sizes().workspace);
        Ok(Inspection { inputs, outputs, arena_bytes, unsupported: Vec::new(), placement })
    });
    let Err(Error::Unsupported(unsupported)) = outcome else { return outcome };
    let (inputs, outputs) = endpoints(model, |_| None)?;
    Ok(Inspection { inputs, outputs, arena_bytes: None, unsupported, placement: Vec::new() })
}

/// Plans `model`, and hands the planner and the placement to `then`.
pub(crate) fn with_planner<R>(
    model: &Model,
    options: &Options,
    setup: &Setup,
    then: impl FnOnce(&mut Planner, Vec<Placement>) -> Result<R, Error>,
) -> Result<R, Error> {
    let parsed = model.parse()?;
    let mut scratch = Buffer::new(Planner::scratch_length(&parsed).map_err(|cause| model.blame(cause))?)?;
    let mut unsupported = Vec::new();
    let planned = Planner::diagnose(parsed, options.custom.operator_set(), setup.target, &mut scratch, &mut |fault| {
        let OperatorError { subgraph, index, builtin, problem, .. } = fault;
        let operator = parsed.subgraph(subgraph).and_then(|subgraph| subgraph.operator(index));
        let op = operator.map_or_else(|_| builtin.to_string(), |operator| operator.code.to_string());
        unsupported.push(Unsupported {
            subgraph: subgraph as usize,
            index: index as usize,
            op,
            reason: problem.to_string(),
        });
    });
    let mut planner = planned
        .map_err(|cause| if unsupported.is_empty() { model.blame(cause) } else { Error::Unsupported(unsupported) })?;
    let mut placement = Vec::new();
    let described = planner.describe(&mut |lowered| {
        if lowered.subgraph == 0 {
            placement.push(Placement {
                op: lowered.code.to_string(),
                device: setup.device.clone(),
                kernel: lowered.kernel,
                macs: lowered.macs,
            });
        }
    });
    described.map_err(|cause| model.blame(cause))?;
    then(&mut planner, placement)
}

/// The main graph's inputs and outputs, with the shapes that are `inferred`, or else the declared ones.
pub(crate) fn endpoints(
    model: &Model,
    inferred: impl Fn(u32) -> Option<edgerun_core::Shape>,
) -> Result<(Vec<TensorInfo>, Vec<TensorInfo>), Error> {
    let main = model.parse()?.subgraph(0).map_err(|cause| model.blame(cause))?;
    let describe = |index| {
        let tensor = main.tensor(index).map_err(|cause| model.blame(cause))?;
        Ok(TensorInfo::describe(&tensor, inferred(index).as_deref()))
    };
    Ok((
        main.inputs.iter().map(describe).collect::<Result<_, Error>>()?,
        main.outputs.iter().map(describe).collect::<Result<_, Error>>()?,
    ))
}
