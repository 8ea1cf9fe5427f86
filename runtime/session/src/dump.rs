//! The code that a model becomes.

use std::fmt::{self, Write};
use std::str::FromStr;

use edgerun_core::steps::Place;

use crate::driver::Backend;
use crate::program::Program;
use crate::{Device, Error, Model, Options, Xla, inspect, placement};

/// A form of a model's code. It parses from, and prints as, the name that `--ir` takes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Ir {
    /// `plan`: the steps, with their devices and their operands.
    Plan,
    /// `stablehlo`: what XLA is given.
    StableHlo,
    /// `hlo`: what XLA makes of it for a device.
    Hlo,
    /// `cuda`: the kernels, and their launches.
    Cuda,
    /// `ptx`: what NVRTC makes of those.
    Ptx,
}

const NAMES: [(Ir, &str); 5] =
    [(Ir::Plan, "plan"), (Ir::StableHlo, "stablehlo"), (Ir::Hlo, "hlo"), (Ir::Cuda, "cuda"), (Ir::Ptx, "ptx")];

impl fmt::Display for Ir {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.pad(NAMES[*self as usize].1)
    }
}

/// A name that is no [`Ir`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[error("choose from: plan, stablehlo, hlo, cuda, ptx")]
#[non_exhaustive]
pub struct UnknownIr;

impl FromStr for Ir {
    type Err = UnknownIr;

    fn from_str(text: &str) -> Result<Self, UnknownIr> {
        NAMES.iter().find(|(_, name)| name.eq_ignore_ascii_case(text)).map(|(ir, _)| *ir).ok_or(UnknownIr)
    }
}

/// The code of `model` in the form `ir`. If `options` names no device and has no pins, it is for `xla:cpu` or `cuda`.
pub fn dump(model: &Model, options: &Options, ir: Ir) -> Result<String, Error> {
    let is_open = options.pins.is_empty() && options.devices.iter().all(|device| *device == Device::Auto);
    let options = &match ir {
        Ir::StableHlo | Ir::Hlo if is_open => options.clone().device(Device::Xla(Xla::Cpu)),
        Ir::Cuda | Ir::Ptx if is_open => options.clone().device(Device::Cuda(0)),
        _ => options.clone(),
    };
    let program = inspect::plan(model, options)?;
    placement::log(&program.placement);
    if ir == Ir::Plan {
        let mut text = String::new();
        write_plan(&program, &mut text).expect("a string takes any text");
        return Ok(text);
    }
    let mut texts = Vec::new();
    for (device, partitions) in placement::partitions(&program) {
        if let Backend::Partitions(backend) = options.backend_for(&device)? {
            if partitions.is_empty() {
                tracing::warn!("no operator of this model goes to {device}");
            }
            texts.extend(backend.dump(&device, &partitions, ir).transpose()?);
        }
    }
    if texts.is_empty() { Err(Error::NoSuchIr { device: program.device.clone(), ir }) } else { Ok(texts.concat()) }
}

fn write_plan(program: &Program, text: &mut String) -> fmt::Result {
    let sizes = program.sizes;
    writeln!(
        text,
        "plan of {} bytes; workspace of {} bytes, of which {} are state",
        sizes.plan, sizes.workspace, sizes.state
    )?;
    for step in program.view().steps() {
        let subgraph = step.step.subgraph;
        let index = step.step.operator;
        match program.placement.get(index as usize).filter(|_| subgraph == program.main_graph) {
            Some(placed) => write!(text, "{index} {} on {}, {}:", placed.op, placed.device, placed.kernel)?,
            None => write!(text, "{index} of subgraph {subgraph}:")?,
        }
        for place in step.reads() {
            match place {
                Place::Constant([]) => write!(text, " none"),
                Place::Constant(bytes) => write!(text, " constant({})", bytes.len()),
                Place::Workspace(range) => write!(text, " [{range:?}]"),
            }?;
        }
        write!(text, " ->")?;
        step.writes().try_for_each(|range| write!(text, " [{range:?}]"))?;
        writeln!(text)?;
    }
    Ok(())
}
