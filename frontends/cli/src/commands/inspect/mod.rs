//! `edgerun inspect`: what a model holds, and what would run it.

mod firmware;

use std::path::PathBuf;

use clap::Args;
use edgerun::{Device, TensorInfo};
use edgerun_tasks::Description;
use firmware::{FirmwareReport, Microcontroller};
use serde::Serialize;

use crate::arguments::CommonArguments;
use crate::failure::Failure;
use crate::table::Align::{Left, Right};
use crate::table::table;
use crate::terminal::{self, Report, counted};
use crate::unused;

#[derive(Args)]
pub struct InspectArguments {
    /// The .tflite file
    model: PathBuf,
    /// Plan for firmware, and give the exact arena size and the operators to link
    #[arg(long, value_name = "CPU", ignore_case = true, conflicts_with_all = ["place", "isa", "threads", "delegate"])]
    target: Option<Microcontroller>,
    #[command(flatten)]
    pub common: CommonArguments,
}

#[derive(Serialize)]
struct InspectReport {
    model: String,
    signatures: Vec<String>,
    inputs: Vec<Description>,
    outputs: Vec<Description>,
    arena_bytes: Option<usize>,
    unsupported: Vec<Unsupported>,
    placement: Vec<Placement>,
    #[serde(flatten)]
    firmware: Option<FirmwareReport>,
}

#[derive(Serialize)]
struct Unsupported {
    subgraph: usize,
    index: usize,
    op: String,
    reason: String,
}

#[derive(Serialize)]
struct Placement {
    op: String,
    device: String,
    kernel: &'static str,
    macs: u64,
    reason: Option<String>,
}

pub fn inspect(arguments: &InspectArguments) -> Result<(), Failure> {
    let model = arguments.common.engine.model.open(&arguments.model)?;
    arguments.common.engine.warn_of_unused_without_running(&arguments.common.device);
    if arguments.target.is_some() {
        unused::warn(&[("--device", arguments.common.device != [Device::Auto])], "--target plans for firmware");
    }
    let options = arguments.common.options();
    let options = if arguments.target.is_some() { options.device(Device::CpuReference) } else { options };
    let mut inspection = edgerun::inspect(&model, &options)?;
    let (target, limits) =
        (arguments.target.filter(|_| inspection.unsupported.is_empty()), arguments.common.engine.model.limits());
    let firmware = target.map(|target| firmware::plan(target, &model, limits, &mut inspection)).transpose()?;
    let unsupported = inspection.unsupported.into_iter();
    let placement = inspection.placement.into_iter();
    let report = InspectReport {
        model: arguments.model.display().to_string(),
        signatures: model.signatures().into_iter().map(Into::into).collect(),
        inputs: inspection.inputs.iter().map(Description::from).collect(),
        outputs: inspection.outputs.iter().map(Description::from).collect(),
        arena_bytes: inspection.arena_bytes,
        unsupported: unsupported
            .map(|at| Unsupported { subgraph: at.subgraph, index: at.index, op: at.op, reason: at.reason })
            .collect(),
        placement: placement
            .map(|at| Placement {
                op: at.op,
                device: firmware.as_ref().map_or_else(|| at.device.to_string(), FirmwareReport::name),
                kernel: at.kernel,
                macs: at.macs,
                reason: at.reason.as_deref().map(Into::into),
            })
            .collect(),
        firmware,
    };
    terminal::print(&report, arguments.common.json)?;
    if report.unsupported.is_empty() {
        return Ok(());
    }
    let mut names: Vec<_> = report.unsupported.iter().map(|operator| operator.op.as_str()).collect();
    let count = counted(names.len(), "unsupported operator");
    names.sort_unstable();
    names.dedup();
    let advice = match inspection.inputs.iter().position(has_placeholder_size) {
        Some(position) if !arguments.common.engine.model.has_shapes() => {
            format!("; input {position} may need a size other than 1, which --shape chooses")
        }
        _ => String::new(),
    };
    Err(Failure::bad_file(&arguments.model, format!("{count}: {}{advice}", names.join(", "))))
}

/// Whether a free axis after the batch's has the size 1. Converters write that for any length, though it may be too short.
fn has_placeholder_size(input: &TensorInfo) -> bool {
    input.free_axes.iter().any(|&axis| axis > 0 && input.shape[axis] == 1)
}

impl Unsupported {
    fn place(&self) -> String {
        match self.subgraph {
            0 => self.index.to_string(),
            subgraph => format!("{} of subgraph {subgraph}", self.index),
        }
    }
}

impl Report for InspectReport {
    fn lines(&self) -> Vec<String> {
        let mut lines = Vec::from_iter(self.signatures.iter().map(|name| format!("signature \"{name}\"")));
        for (role, tensors) in [("input", &self.inputs), ("output", &self.outputs)] {
            lines.extend(tensors.iter().enumerate().map(|(position, tensor)| format!("{role} {position}: {tensor:#}")));
        }
        lines.extend(self.arena_bytes.map(|bytes| format!("arena: {bytes} bytes")));
        lines.extend(self.firmware.iter().flat_map(FirmwareReport::lines));
        if !self.placement.is_empty() {
            let macs = self.placement.iter().fold(0, |sum, operator| operator.macs.saturating_add(sum));
            lines.extend([format!("{}, {macs} MACs", counted(self.placement.len(), "operator")), String::new()]);
            let rows =
                self.placement.iter().enumerate().map(|(index, Placement { op, device, kernel, macs, reason })| {
                    [
                        index.to_string(),
                        op.clone(),
                        device.clone(),
                        (*kernel).to_owned(),
                        macs.to_string(),
                        reason.clone().unwrap_or_default(),
                    ]
                });
            let why = if self.placement.iter().any(|operator| operator.reason.is_some()) { "why" } else { "" };
            let columns =
                [("#", Right), ("operator", Left), ("device", Left), ("kernel", Left), ("MACs", Right), (why, Left)];
            lines.extend(table(columns, rows));
        }
        if !self.unsupported.is_empty() {
            lines.push(String::new());
            let rows = self.unsupported.iter().map(|at| [at.place(), at.op.clone(), at.reason.clone()]);
            lines.extend(table([("#", Right), ("unsupported", Left), ("reason", Left)], rows));
        }
        lines
    }
}
