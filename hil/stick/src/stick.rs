//! A test's hold on one stick.

use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use edgerun_edgetpu::Link;
use edgerun_edgetpu::host::{Attachment, Stage};
use edgerun_session::PortPath;

use crate::device::Device;
use crate::faults::Injector;
use crate::{Counters, Fault, Timing, Violation};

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
    /// It has a device file, but the container's cgroup has no rule for it.
    NoCgroupRule,
}

/// The device, and what the operating system knows of it.
pub(crate) struct Socket {
    pub(crate) device: Device,
    pub(crate) access: Access,
    /// The generation of the device that is claimed. The claim ends when that does.
    pub(crate) claimed: Option<u64>,
    pub(crate) timing: Timing,
    pub(crate) holds_writes: bool,
    other_port: Option<PortPath>,
}

/// One port of a [`SimulatedBus`](crate::SimulatedBus), and the stick that belongs in it. Clones are the same stick.
#[derive(Clone)]
pub struct SimulatedStick {
    port: PortPath,
    socket: Arc<Mutex<Socket>>,
}

impl SimulatedStick {
    pub(crate) fn new(port: PortPath, device: Device) -> Self {
        Self {
            port,
            socket: Arc::new(Mutex::new(Socket {
                device,
                access: Access::Free,
                claimed: None,
                timing: Timing::default(),
                holds_writes: false,
                other_port: None,
            })),
        }
    }

    /// A test that has failed must still be able to close its sessions.
    pub(crate) fn lock(&self) -> MutexGuard<'_, Socket> {
        self.socket.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// The port that it is at, or will come back at.
    pub fn port(&self) -> PortPath {
        self.port_in(&self.lock())
    }

    fn port_in(&self, socket: &Socket) -> PortPath {
        socket.other_port.filter(|_| socket.device.has_moved).unwrap_or(self.port)
    }

    /// How it shows on the bus, if it does.
    pub fn attachment(&self) -> Option<Attachment> {
        let socket = self.lock();
        Some(Attachment { port: self.port_in(&socket), stage: socket.device.stage()?, link: socket.device.link })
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

    /// Names the port that [`Fault::Move`] takes it to, and back from.
    ///
    /// # Panics
    ///
    /// If `port` is no port path.
    pub fn set_other_port(&self, port: &str) {
        self.lock().other_port = Some(crate::bus::port_path(port));
    }

    /// Has its firmware run at `port`, as in a virtual machine that is given each USB identity as a device of its own.
    pub fn set_firmware_port(&self, port: &str) {
        self.set_other_port(port);
        self.lock().device.has_a_port_for_each_stage = true;
    }

    /// Sets for how long after its firmware next starts it may not be opened, as udev has yet to apply its rule.
    pub fn set_permission_delay(&self, time: Duration) {
        self.lock().device.permission_delay = time;
    }

    /// Sets what its sensor measures, which is 41.05 °C at first. With none the sensor never converts.
    pub fn set_temperature(&self, celsius: Option<f32>) {
        self.lock().device.celsius = celsius;
    }

    /// Sets what transfers take on later connections.
    pub fn set_timing(&self, timing: Timing) {
        self.lock().timing = timing;
    }

    /// Has a queued write stay pending until the output that it brings about has been read.
    pub fn hold_writes_while_output_waits(&self) {
        self.lock().holds_writes = true;
    }

    /// Lets `time` pass on the clock of its connection.
    pub fn idle(&self, time: Duration) {
        self.lock().device.time_lost += time;
    }

    /// Resets its port between two transfers, as any program with libedgetpu does when it starts.
    pub fn reset_by_another(&self) {
        self.lock().device.reset_by_another();
    }

    /// The clock of its core, if its firmware runs.
    pub fn megahertz(&self) -> Option<f32> {
        self.lock().device.megahertz()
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
