//! Which device each operator goes to, and why.

use std::sync::Arc;

use edgerun_core::steps::{Place, StepView, Work};

use crate::driver::{Backend, Partition};
use crate::options::Setup;
use crate::program::Program;
use crate::{Device, Error, Model, Options};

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
    /// Why it is not on the device that the model was given to: it is pinned, or that device does not run it.
    pub reason: Option<Arc<str>>,
}

impl Placement {
    /// Whether it takes any work when the model runs.
    pub fn has_work(&self) -> bool {
        !matches!(self.kernel, "folded" | "none")
    }
}

/// How much of a model runs on one device.
#[derive(Clone, Copy, Debug, PartialEq)]
#[non_exhaustive]
pub struct Share {
    /// The operators that have work there.
    pub operators: usize,
    /// Those that have work anywhere.
    pub all_operators: usize,
    /// The fraction of the multiply-adds. A model may have none, and those within a compiled operator are not known.
    pub macs: Option<f64>,
}

impl Share {
    /// What `device` has of `placement`.
    pub fn of(device: &Device, placement: &[Placement]) -> Self {
        let working = placement.iter().filter(|placed| placed.has_work());
        let own = working.clone().filter(|placed| placed.device == *device);
        let (macs, all): (f64, f64) = (
            own.clone().map(|placed| placed.macs as f64).sum(),
            working.clone().map(|placed| placed.macs as f64).sum(),
        );
        let macs = (all > 0.0 && !device.is_accelerator()).then(|| macs.abs() / all);
        Self { operators: own.count(), all_operators: working.count(), macs }
    }
}

/// Plans `model` for `device`, with the pins in `options`. No device is touched.
pub(crate) fn plan(model: &Model, options: &Options, device: &Device) -> Result<Program, Error> {
    let setup = options.setup_for(device)?;
    if device.is_cpu() && options.pins.is_empty() {
        return Program::new(model, options, setup, None);
    }
    let plain = Setup { target: edgerun_core::Target::reference(), ..setup.clone() };
    if !device.is_cpu() && matches!(options.backend_for(device)?, Backend::Models(_)) {
        if let Some(pin) = options.pins.first() {
            return Err(Error::Pin { pin: pin.clone(), reason: format!("{device} runs only whole models") });
        }
        let mut program = Program::new(model, options, plain, options.driver_for(model)?)?;
        for placed in &mut program.placement {
            (placed.device, placed.reason) = (device.clone(), None);
        }
        program.device = device.clone();
        return Ok(program);
    }
    let homes = assign(&Program::new(model, options, plain, None)?, options, device)?;
    let is_plain = Vec::from_iter(homes.iter().map(|(device, _)| *device != Device::Cpu));
    // Pins may ask for fast kernels where the rest is plain.
    let mut program = Program::with_plain_operators(model, options, options.setup_for(&Device::Cpu)?, None, &is_plain)?;
    for (placed, home) in program.placement.iter_mut().zip(homes) {
        (placed.device, placed.reason) = home;
    }
    program.device = device.clone();
    Ok(program)
}

/// The steps of each operator that has any, in the order of the plan.
fn by_operator<'s, 'a>(steps: &'s [StepView<'a>]) -> impl Iterator<Item = &'s [StepView<'a>]> {
    steps.chunk_by(|a, b| a.step == b.step)
}

type Home = (Device, Option<Arc<str>>);

/// Each operator's device, and the reason if that is not `device`.
fn assign(plain: &Program, options: &Options, device: &Device) -> Result<Vec<Home>, Error> {
    let mut homes = vec![(device.clone(), None); plain.placement.len()];
    for pin in &options.pins {
        let (reason, mut is_used) = (Arc::<str>::from(format!("pinned by {pin}")), false);
        for (index, placed) in plain.placement.iter().enumerate() {
            if pin.covers(index, &placed.op) {
                (homes[index], is_used) = ((pin.device.clone(), Some(Arc::clone(&reason))), true);
            }
        }
        if !is_used {
            return Err(Error::Pin {
                pin: pin.clone(),
                reason: format!("none of the model's {} operators is meant", homes.len()),
            });
        }
    }
    let (steps, mut refused) = (Vec::from_iter(plain.view().steps()), Vec::new());
    for operator in by_operator(&steps).filter(|steps| steps[0].step.subgraph == plain.main_graph) {
        let index = operator[0].step.operator as usize;
        let wanted = &homes[index].0;
        if !wanted.is_cpu()
            && let Backend::Partitions(backend) = options.backend_for(wanted)?
            && let Some(why) =
                operator.iter().find_map(|step| usable_work(step).map_or_else(Some, |work| backend.refusal(&work)))
        {
            let reason = format!("{wanted} {why}");
            refused.push(plain.unsupported(index, &reason));
            homes[index] = (Device::Cpu, Some(reason.into()));
        }
    }
    if options.is_strict && !refused.is_empty() {
        return Err(Error::Strict(refused));
    }
    for pin in &options.pins {
        let mut own = refused.iter().filter(|refusal| {
            options
                .pins
                .iter()
                .rfind(|pin| pin.covers(refusal.index, &refusal.op))
                .is_some_and(|last| std::ptr::eq(last, pin))
        });
        let Some(first) = own.next() else { continue };
        let mut placed = plain.placement.iter().zip(&homes).enumerate();
        if !placed
            .any(|(index, (placed, home))| placed.has_work() && home.0 == pin.device && pin.covers(index, &placed.op))
        {
            return Err(Error::Pin { pin: pin.clone(), reason: format!("none of them can go there; {first}") });
        }
        tracing::warn!("{} operator(s) of {pin} stay on the CPU; {first}", 1 + own.count());
    }
    Ok(homes)
}

/// What a step computes, or why no back end takes it.
fn usable_work(step: &StepView) -> Result<Work, &'static str> {
    let work =
        step.work.filter(|_| step.writes().count() == 1).ok_or("has no exact kernel for this operator and type")?;
    let is_product = matches!(work, Work::Conv(..) | Work::Depthwise(..) | Work::Dense(..));
    if is_product && step.reads().skip(1).any(|place| matches!(place, Place::Workspace(_))) {
        return Err("needs constant weights");
    }
    Ok(work)
}

/// The devices beside the CPU that `program` names, each with its partitions.
pub(crate) fn partitions(program: &Program) -> Vec<(Device, Vec<Partition<'_>>)> {
    let mut devices = Vec::<(Device, Vec<Partition>)>::new();
    for device in [&program.device].into_iter().chain(program.placement.iter().map(|placed| &placed.device)) {
        let takes_partitions =
            !device.is_cpu() && matches!(program.options.backend_for(device), Ok(Backend::Partitions(_)));
        if takes_partitions && devices.iter().all(|(known, _)| known != device) {
            devices.push((device.clone(), Vec::new()));
        }
    }
    if devices.is_empty() {
        return devices;
    }
    let plan = program.view();
    let (steps, lasting) = (Vec::from_iter(plan.steps()), Vec::from_iter(plan.lasting()));
    for operator in by_operator(&steps).filter(|steps| steps[0].step.subgraph == program.main_graph) {
        let placed = &program.placement[operator[0].step.operator as usize];
        let Some((_, partitions)) = devices.iter_mut().find(|(device, _)| *device == placed.device) else { continue };
        if !partitions.last().is_some_and(|last| last.can_take(operator)) {
            partitions.push(Partition::default());
        }
        partitions.last_mut().into_iter().for_each(|last| last.take(operator));
    }
    for partition in devices.iter_mut().flat_map(|(_, partitions)| partitions) {
        partition.close(&steps[steps.partition_point(|step| step.offsets.start < partition.offsets.end)..], &lasting);
    }
    devices
}

/// Tells `tracing`, at the level `INFO` and under the target `edgerun::placement`.
pub(crate) fn log(placement: &[Placement]) {
    for (index, Placement { op, device, kernel, reason, .. }) in placement.iter().enumerate() {
        let (colon, reason) = reason.as_ref().map_or(("", ""), |reason| (": ", reason));
        tracing::info!(target: "edgerun::placement", "operator {index} ({op}) on {device}, kernel {kernel}{colon}{reason}");
    }
}
