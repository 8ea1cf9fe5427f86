//! The driver that sessions use.

use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};
use std::time::Duration;
use std::vec::Vec;

use edgerun_core::{CustomCall, CustomNode, CustomOperator};
use edgerun_session::driver::{Accelerator, Driver, OperatorFailure};
use edgerun_session::{Device, DeviceError, Model, PortPath, Stick};

use super::bring_up::{Progress, Site};
use super::seats::Seat;
use super::segments::{Families, Kind};
use super::stick::{OpenStick, lock};
use super::trace::Label;
use super::{Bus, UsbTrace, names, trouble};
use crate::{Clock, Error, OPERATOR_NAME, Owner, Settings};

/// How an [`EdgeTpu`] runs its sticks.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct EdgeTpuSettings {
    /// The chip's clock.
    pub clock: Clock,
    /// The firmware's file, in place of the usual search. Only a stick that is in its bootloader needs it.
    pub firmware: Option<PathBuf>,
    /// How long an inference may go without progress before the stick counts as stalled.
    pub timeout: Duration,
    /// Where to record the USB traffic.
    pub trace: Option<UsbTrace>,
}

impl Default for EdgeTpuSettings {
    fn default() -> Self {
        let Settings { clock, timeout, .. } = Settings::default();
        Self { clock, firmware: None, timeout, trace: None }
    }
}

/// The Coral sticks of one bus. Sessions share a stick by using the same driver, or clones of it; to any other, it is
/// busy. A stick is put to sleep when its last session is dropped.
#[derive(Clone)]
pub struct EdgeTpu {
    pub(super) site: Arc<Site>,
    families: Arc<Mutex<Families>>,
}

/// A share in an open stick.
pub(super) struct Lease {
    stick: Option<Arc<OpenStick>>,
    seat: Arc<Seat>,
    is_named: bool,
}

impl std::ops::Deref for Lease {
    type Target = OpenStick;

    fn deref(&self) -> &OpenStick {
        self.stick.as_ref().expect("only dropping takes the stick")
    }
}

impl Drop for Lease {
    fn drop(&mut self) {
        if self.seat.is_inherited() {
            // Closing would put the parent's chip to sleep, and wait for a thread that this process lacks.
            return std::mem::forget(self.stick.take());
        }
        if self.is_named {
            self.seat.drop_name();
        }
        let _closing = lock(&self.seat.stick);
        self.stick = None;
    }
}

impl EdgeTpu {
    /// For the machine's own USB. Nothing is opened before a session needs it.
    #[cfg(feature = "rusb")]
    pub fn new(settings: EdgeTpuSettings) -> Self {
        Self::on_bus(Arc::new(crate::usb::UsbBus), settings)
    }

    /// For another bus, such as a simulated one.
    pub fn on_bus(bus: Arc<dyn Bus>, settings: EdgeTpuSettings) -> Self {
        Self { site: Arc::new(Site::new(bus, settings)), families: Arc::default() }
    }

    /// How it runs its sticks.
    pub fn settings(&self) -> &EdgeTpuSettings {
        &self.site.settings
    }

    /// The ports that `which` may mean, best first.
    pub(super) fn ports(&self, which: Stick) -> Result<Vec<PortPath>, DeviceError> {
        let modules = || self.site.bus.pcie_modules();
        // A machine with a PCIe module may have no USB at all.
        let attached =
            self.site.ports().or_else(|error| if modules().is_empty() { Err(error) } else { Ok(Vec::new()) })?;
        let chosen = match which {
            Stick::Index(index) => attached.get(index).into_iter().copied().collect(),
            Stick::Port(port) => attached.iter().copied().filter(|&other| other == port).collect(),
            _ => attached.clone(),
        };
        if chosen.is_empty() { Err(trouble::absent(which, &attached, &modules())) } else { Ok(chosen) }
    }

    /// A share in the stick at `port`. Unless that `is_named` by the user, the stick is followed to other ports.
    pub(super) fn lease(
        &self,
        port: PortPath,
        is_named: bool,
        report: &mut dyn FnMut(Progress),
    ) -> Result<Lease, DeviceError> {
        let seat = self.site.seats()?.take(port, is_named);
        if seat.is_inherited() {
            return Err(trouble::inherited_at(port));
        }
        let mut lease = Lease { stick: None, seat: Arc::clone(&seat), is_named };
        let mut open = lock(&seat.stick);
        let stick = open.upgrade().map_or_else(|| OpenStick::open(&self.site, &seat, report).map(Arc::new), Ok)?;
        *open = Arc::downgrade(lease.stick.insert(stick));
        Ok(lease)
    }

    fn place(&self, device: &Device, is_named: bool, model: &Model) -> Result<Arc<dyn Accelerator>, DeviceError> {
        let which = if let Device::EdgeTpu(which) = *device { which } else { Stick::Any };
        let stick = self.lease_best(which, is_named && matches!(which, Stick::Port(_)))?;
        let label = self.site.settings.trace.as_ref().map(|_| Label::of(model));
        let placed = Placed { stick, model: model.clone(), kind: lock(&self.families).add(model), label };
        Ok(Arc::new(Use { placed: Arc::new(placed), failure: Mutex::new(None) }))
    }

    /// The first stick that works, or else the first that is being reopened.
    fn lease_best(&self, which: Stick, is_named: bool) -> Result<Lease, DeviceError> {
        let (mut recovering, mut first_error) = (None, None);
        for port in self.ports(which)? {
            match self.lease(port, is_named, &mut |_| {}) {
                Ok(stick) if stick.status().is_ok() => return Ok(stick),
                Ok(stick) => _ = recovering.get_or_insert(stick),
                Err(error) => _ = first_error.get_or_insert(error),
            }
        }
        recovering.ok_or_else(|| first_error.unwrap_or_else(|| trouble::absent(which, &[], &[])))
    }
}

impl std::fmt::Debug for EdgeTpu {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        formatter.debug_struct("EdgeTpu").field("settings", &self.site.settings).finish_non_exhaustive()
    }
}

impl Driver for EdgeTpu {
    fn any_device(&self) -> Device {
        Device::EdgeTpu(Stick::Any)
    }

    fn serves(&self, device: &Device) -> bool {
        matches!(device, Device::EdgeTpu(_))
    }

    fn operator(&self) -> Arc<dyn CustomOperator + Send + Sync> {
        Arc::new(Unplaced)
    }

    fn twin_path(&self, compiled: &Path) -> Option<PathBuf> {
        names::twin_path(compiled)
    }

    fn attached(&self) -> Result<Vec<Device>, DeviceError> {
        Ok(self.site.ports()?.into_iter().map(|port| Device::EdgeTpu(Stick::Port(port))).collect())
    }

    fn open(&self, device: &Device, model: &Model) -> Result<Arc<dyn Accelerator>, DeviceError> {
        self.place(device, true, model)
    }

    fn open_found(&self, device: &Device, model: &Model) -> Result<Arc<dyn Accelerator>, DeviceError> {
        self.place(device, false, model)
    }
}

/// The operator, for planning alone.
struct Unplaced;

impl CustomOperator for Unplaced {
    fn name(&self) -> &str {
        OPERATOR_NAME
    }

    fn prepare(&self, node: &mut CustomNode) -> Result<(), &'static str> {
        crate::prepare(node)
    }

    fn invoke(&self, _: CustomCall) -> Result<(), &'static str> {
        Err("no stick is open")
    }
}

/// A model on a stick.
struct Placed {
    stick: Lease,
    model: Model,
    kind: Kind,
    label: Option<Label>,
}

/// One session's use of it.
struct Use {
    placed: Arc<Placed>,
    /// For callers of `invoke` and `take_failure`, such as a driver that wraps this one. Sessions call `run`.
    failure: Mutex<Option<DeviceError>>,
}

impl CustomOperator for Use {
    fn name(&self) -> &str {
        OPERATOR_NAME
    }

    fn prepare(&self, node: &mut CustomNode) -> Result<(), &'static str> {
        crate::prepare(node)
    }

    fn invoke(&self, call: CustomCall) -> Result<(), &'static str> {
        self.run(call).map_err(|failure| match failure {
            OperatorFailure::Refused(reason) => reason,
            OperatorFailure::Device(error) => {
                *lock(&self.failure) = Some(error);
                "the stick failed"
            }
            _ => "the operator failed",
        })
    }
}

impl Placed {
    /// Whose weights the operator with these `options` has. A model's operators are known, in traces too, by where
    /// their packages lie in its file.
    fn owner(&self, options: &[u8]) -> Result<Owner, OperatorFailure> {
        let offset = options.first().and_then(|first| self.model.bytes().element_offset(first));
        let operator = offset.ok_or(OperatorFailure::Refused("the stick was opened for another model"))?;
        Ok(Owner { model: self.model.id(), operator, is_segment: self.kind.is_segment() })
    }
}

impl Accelerator for Use {
    fn run(&self, call: CustomCall) -> Result<(), OperatorFailure> {
        let Placed { stick, label, .. } = &*self.placed;
        let owner = self.placed.owner(call.options)?;
        let trace = stick.site().settings.trace.as_ref().zip(label.as_ref());
        let reached = crate::with_tensors(call, |package, mut tensors| {
            stick.infer(|chip, port| {
                trace.inspect(|(trace, label)| trace.invoke(port, label, owner, &tensors));
                let outcome = chip.invoke(package, owner, &mut tensors);
                trace.inspect(|(trace, _)| trace.result(port, outcome.map(|()| &tensors)));
                outcome
            })
        });
        let outcome = reached.map_err(OperatorFailure::Refused)??;
        outcome.map_err(|error| match error {
            Error::Model(refusal) => OperatorFailure::Refused(refusal.0),
            other => trouble::of(stick.port(), other).into(),
        })
    }

    fn device(&self) -> Device {
        Device::EdgeTpu(Stick::Port(self.placed.stick.port()))
    }

    fn status(&self) -> Result<(), DeviceError> {
        self.placed.stick.status()
    }

    fn take_failure(&self) -> Option<DeviceError> {
        lock(&self.failure).take()
    }

    fn temperature(&self) -> Result<f32, DeviceError> {
        let stick = &self.placed.stick;
        stick.temperature()?.map_err(|error| trouble::of(stick.port(), error))
    }

    fn resets(&self) -> u64 {
        self.placed.stick.resets()
    }

    fn fork(&self) -> Arc<dyn Accelerator> {
        Arc::new(Self { placed: Arc::clone(&self.placed), failure: Mutex::new(None) })
    }
}
