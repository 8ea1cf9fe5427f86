//! Which device each operator goes to, and why.

use std::sync::Arc;

use edgerun_core::Lowered;
use edgerun_core::host::{Destination, LoweredModel, Offer};
use edgerun_core::steps::Work;

use crate::driver::{Backend, Partition, PartitionBackend};
use crate::options::Setup;
use crate::program::{Program, Request};
use crate::{Device, Error, Options, Pin, Unsupported};

/// Where one operator runs.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Placement {
    /// The operator's name.
    pub op: String,
    /// Its device.
    pub device: Device,
    /// Its kernel, for people to read: `folded` if it is computed at load, `fused` if another operator does its work, and
    /// `none` if there is none.
    pub kernel: &'static str,
    /// Its multiply-adds, if it is a convolution or a matrix product.
    pub macs: u64,
    /// Why it is not on the device that the model was given to: it is pinned, or that device does not run it.
    pub reason: Option<Arc<str>>,
    has_work: bool,
}

impl Placement {
    pub(crate) fn new(operator: &Lowered, device: Device, reason: Option<Arc<str>>) -> Self {
        let Lowered { code, kernel, macs, has_work, .. } = *operator;
        Self { op: code.to_string(), device, kernel, macs, reason, has_work }
    }

    /// Whether it takes any work when the model runs.
    pub fn has_work(&self) -> bool {
        self.has_work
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

/// Plans a model for `device`, with the pins in its options. No device is touched.
pub(crate) fn plan(request: Request, device: &Device) -> Result<Program, Error> {
    let options = request.options;
    let setup = options.setup_for(device)?;
    if device.is_cpu() && options.pins.is_empty() {
        return Program::new(request, setup, None);
    }
    if !device.is_cpu() && !options.takes_whole_models(device) {
        options.backend_for(device)?;
    }
    if !device.is_cpu() && options.takes_whole_models(device) {
        if let Some(pin) = options.pins.first() {
            return Err(Error::Pin { pin: pin.clone(), reason: format!("{device} runs only whole models") });
        }
        // The plan only checks the model and holds its inputs, so it packs no weights.
        let plain = Setup { target: edgerun_core::Target::reference(), ..setup };
        let mut program = Program::new(request, plain, options.driver_for(request.model)?)?;
        for placed in &mut program.placement {
            placed.device = device.clone();
            placed.reason = None;
        }
        program.device = device.clone();
        return Ok(program);
    }
    // Pins may ask for fast kernels where the rest is plain.
    Program::placed(request, options.setup_for(&Device::Cpu)?, None, Some(device))
}

/// Where one operator is to run.
#[derive(Clone)]
struct Seat<'a> {
    device: Device,
    /// The pin that decided it, if one did.
    pin: Option<&'a Pin>,
    /// Why the device that it was meant for does not take it.
    refusal: Option<Unsupported>,
}

/// Where each operator of the main graph is to run.
pub(crate) struct Assignment<'a> {
    seats: Vec<Seat<'a>>,
    partition_devices: Vec<Device>,
}

fn partition_backend<'a>(options: &'a Options, device: &Device) -> Result<Option<&'a dyn PartitionBackend>, Error> {
    if device.is_cpu() {
        return Ok(None);
    }
    Ok(if let Backend::Partitions(backend) = options.backend_for(device)? { Some(&**backend) } else { None })
}

/// Why `backend` does not take a step, if it does not.
fn refusal(backend: &dyn PartitionBackend, offer: &Offer) -> Option<&'static str> {
    match offer.work {
        None => Some("has no exact kernel for this operator and type"),
        Some(Work::Conv(..) | Work::Depthwise(..) | Work::Dense(..)) if !offer.has_constant_weights => {
            Some("needs constant weights")
        }
        Some(work) => backend.refusal(&work),
    }
}

impl<'a> Assignment<'a> {
    /// Gives each operator to its pin's device or else to `device`, if that takes it, and places it there in `lowered`.
    pub(crate) fn make(lowered: &mut LoweredModel, request: Request<'a>, device: &Device) -> Result<Self, Error> {
        let Request { model, options, .. } = request;
        let names = lowered.operator_names().map_err(|cause| model.blame(cause))?;
        let mut seats = vec![Seat { device: device.clone(), pin: None, refusal: None }; names.len()];
        for pin in &options.pins {
            let covered = Vec::from_iter((0..names.len()).filter(|&index| pin.covers(index, &names[index])));
            if covered.is_empty() {
                let reason = format!("none of the model's {} operators is meant", names.len());
                return Err(Error::Pin { pin: pin.clone(), reason });
            }
            for index in covered {
                seats[index] = Seat { device: pin.device.clone(), pin: Some(pin), refusal: None };
            }
        }

        let subgraph = model.parse()?.main() as usize;
        for offer in lowered.offers().map_err(|cause| model.blame(cause))? {
            let index = offer.operator;
            let seat = &mut seats[index];
            if let Some(why) = partition_backend(options, &seat.device)?.and_then(|backend| refusal(backend, &offer)) {
                let reason = format!("{} {why}", seat.device);
                seat.refusal = Some(Unsupported { subgraph, index, op: names[index].clone(), reason });
                seat.device = Device::Cpu;
            }
        }
        let refusals = Vec::from_iter(seats.iter().filter_map(|seat| seat.refusal.clone()));
        if options.is_strict && !refusals.is_empty() {
            return Err(Error::Strict(refusals));
        }

        let mut partition_devices = Vec::new();
        for device in [device].into_iter().chain(seats.iter().map(|seat| &seat.device)) {
            if !partition_devices.contains(device) && partition_backend(options, device)?.is_some() {
                partition_devices.push(device.clone());
            }
        }
        let destination = |seat: &Seat| match partition_devices.iter().position(|device| *device == seat.device) {
            Some(number) => Destination::Device(number as u16),
            None if seat.device == Device::Cpu => Destination::Cpu,
            None => Destination::Reference,
        };
        lowered.place(&Vec::from_iter(seats.iter().map(destination)));
        Ok(Self { seats, partition_devices })
    }

    /// Writes the devices and the reasons into `placement`, and returns the devices that take partitions. A pin is an error
    /// if its device takes none of its operators.
    pub(crate) fn apply(self, placement: &mut [Placement], options: &Options) -> Result<Vec<Device>, Error> {
        for (placed, seat) in placement.iter_mut().zip(&self.seats) {
            placed.device = seat.device.clone();
            placed.reason = match (&seat.refusal, seat.pin) {
                (Some(refusal), _) => Some(refusal.reason.as_str().into()),
                (None, pin) => pin.map(|pin| format!("pinned by {pin}").into()),
            };
        }
        for pin in &options.pins {
            let own = self.seats.iter().filter(|seat| seat.pin.is_some_and(|own| std::ptr::eq(own, pin)));
            let mut refusals = own.filter_map(|seat| seat.refusal.as_ref());
            let Some(first) = refusals.next() else { continue };
            let has_gone_there = |(index, placed): (usize, &Placement)| {
                placed.has_work() && placed.device == pin.device && pin.covers(index, &placed.op)
            };
            if !placement.iter().enumerate().any(has_gone_there) {
                return Err(Error::Pin { pin: pin.clone(), reason: format!("none of them can go there; {first}") });
            }
            tracing::warn!("{} operator(s) of {pin} stay on the CPU; {first}", 1 + refusals.count());
        }
        Ok(self.partition_devices)
    }
}

/// The devices beside the CPU that `program` names, each with its partitions.
pub(crate) fn partitions(program: &Program) -> Vec<(Device, Vec<Partition<'_>>)> {
    if program.partition_devices.is_empty() {
        return Vec::new();
    }
    let steps = Vec::from_iter(program.view().steps());
    let mut devices = Vec::from_iter(program.partition_devices.iter().map(|device| (device.clone(), Vec::new())));
    for found in &program.partitions {
        devices[usize::from(found.device)].1.push(Partition::new(found, &steps[found.steps.clone()]));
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
