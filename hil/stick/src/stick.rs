//! A test's hold on one stick.

use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use edgerun_edgetpu::Link;
use edgerun_edgetpu::host::{Attachment, Stage};
use edgerun_session::PortPath;

use crate::device::Device;
use crate::faults::Injector;
use crate::{Counters, Fault, Violation};

/// What the operating system lets this program do with a stick.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Access {
    /// Anything.
    #[default]
    Free,
    /// Opening it is denied.
    NoPermission,
    /// Opening it is denied once its firmware runs, as with a udev rule for the bootloader alone.
    BootloaderOnly,
    /// Another program has claimed it.
    HeldByAnother,
    /// It is listed but has no device file, as in a container that was given an earlier one.
    ListedOnly,
    /// It is so new that the next claim finds no interface. After that it is free.
    Settling,
}

/// The device, and what the operating system knows of it.
pub(crate) struct Socket {
    pub(crate) device: Device,
    pub(crate) access: Access,
    /// The generation of the device that is claimed. The claim ends when that does.
    pub(crate) claimed: Option<u64>,
}

/// One port of a [`SimulatedBus`](crate::SimulatedBus), and the stick that belongs in it. Clones are the same stick.
#[derive(Clone)]
pub struct SimulatedStick {
    port: PortPath,
    socket: Arc<Mutex<Socket>>,
}

impl SimulatedStick {
    pub(crate) fn new(port: PortPath, device: Device) -> Self {
        Self { port, socket: Arc::new(Mutex::new(Socket { device, access: Access::Free, claimed: None })) }
    }

    /// A test that has failed must still be able to close its sessions.
    pub(crate) fn lock(&self) -> MutexGuard<'_, Socket> {
        self.socket.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Its port.
    pub fn port(&self) -> PortPath {
        self.port
    }

    /// How it shows on the bus, if it does.
    pub fn attachment(&self) -> Option<Attachment> {
        let device = &self.lock().device;
        Some(Attachment { port: self.port, stage: device.stage()?, link: device.link })
    }

    /// Plugs it in, pulling it out first if need be. It starts in its bootloader.
    pub fn plug(&self) {
        self.lock().device.plug(Stage::Bootloader);
    }

    /// Plugs it in as if another program had loaded its firmware, and left the chip asleep.
    pub fn plug_running(&self) {
        self.lock().device.plug(Stage::Firmware);
    }

    /// Pulls it out until it is plugged in by hand.
    pub fn unplug(&self) {
        self.lock().device.unplug();
    }

    /// Pulls it out, and gives it another cable.
    pub fn unplug_and_change_link(&self, link: Link) {
        let device = &mut self.lock().device;
        device.unplug();
        device.link = link;
    }

    /// Sets what later attempts to open or claim it meet.
    pub fn set_access(&self, access: Access) {
        self.lock().access = access;
    }

    /// Sets how long it is off the bus while its firmware starts, which is 200 ms at first. With none it never returns.
    pub fn set_boot_time(&self, time: Option<Duration>) {
        self.lock().device.boot_time = time;
    }

    /// Sets how long after [`Fault::Unplug`] it is back in its bootloader. With none, as at first, it stays out.
    pub fn set_replug_time(&self, time: Option<Duration>) {
        self.lock().device.replug_time = time;
    }

    /// Lets `after` transfers pass, and then strikes the first that `fault` can. Faults that are injected while one is
    /// waiting take their turns, each counting from the one before.
    pub fn inject(&self, fault: Fault, after: u64) {
        self.lock().device.injector.schedule(fault, after);
    }

    /// Picks one transfer in `one_in` and one of `kinds`, and strikes if that kind can. Equal seeds and equal traffic
    /// give equal faults, however long the host waits in between.
    pub fn inject_randomly(&self, seed: u64, one_in: u64, kinds: &[Fault]) {
        self.lock().device.injector.randomize(seed, one_in, kinds);
    }

    /// Injects nothing more. What has struck is not mended.
    pub fn stop_injecting(&self) {
        self.lock().device.injector = Injector::new();
    }

    /// Whether its chip is awake.
    pub fn is_awake(&self) -> bool {
        self.lock().device.is_awake()
    }

    /// Whether a connection has claimed it.
    pub fn is_claimed(&self) -> bool {
        let socket = self.lock();
        socket.claimed == Some(socket.device.generation())
    }

    /// Its totals. Reading them allocates nothing.
    pub fn counters(&self) -> Counters {
        self.lock().device.record.counters
    }

    /// Every breach of the protocol so far, in order.
    pub fn violations(&self) -> Vec<Violation> {
        self.lock().device.record.violations.clone()
    }
}
