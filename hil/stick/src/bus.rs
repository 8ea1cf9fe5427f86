//! Ports with simulated sticks, and their virtual time.

use std::cell::Cell;
use std::path::PathBuf;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::thread;
use std::time::Duration;

use edgerun_edgetpu::host::{Attachment, Bus, Connection};
use edgerun_edgetpu::package::Refusal;
use edgerun_edgetpu::{Link, UsbError};
use edgerun_session::{Device as Name, Model, PortPath, Stick};

use crate::SimulatedStick;
use crate::connection::SimulatedConnection;
use crate::device::Device;
use crate::programs::Programs;

thread_local! {
    static NOW: Cell<Duration> = const { Cell::new(Duration::ZERO) };
}

/// A [`Bus`] with any number of ports.
#[derive(Default)]
pub struct SimulatedBus {
    pub(crate) programs: Arc<Programs>,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    sticks: Vec<SimulatedStick>,
    paused: Duration,
    pcie_modules: Vec<PathBuf>,
}

pub(crate) fn port_path(port: &str) -> PortPath {
    let Ok(Name::EdgeTpu(Stick::Port(path))) = format!("edgetpu:{port}").parse() else {
        panic!("{port:?} is no port path")
    };
    path
}

impl SimulatedBus {
    /// A bus without ports.
    pub fn new() -> Arc<Self> {
        Arc::default()
    }

    fn lock(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Lets every stick on the bus run the programs of `model`. Its file's name tells whether it is a segment.
    pub fn learn(&self, model: &Model) -> Result<(), Refusal> {
        self.programs.learn(model)
    }

    /// Adds a port such as `2-1.4`, and returns its stick, which is not plugged in yet.
    ///
    /// # Panics
    ///
    /// If `port` is no port path, or is taken.
    pub fn add(&self, port: &str, link: Link) -> SimulatedStick {
        let path = port_path(port);
        let sticks = &mut self.lock().sticks;
        assert!(sticks.iter().all(|stick| stick.port() != path), "port {port} is taken");
        sticks.push_mut(SimulatedStick::new(path, Device::new(link, Arc::clone(&self.programs)))).clone()
    }

    /// Gives the machine a PCIe Coral with this device file.
    pub fn add_pcie_module(&self, file: &str) {
        self.lock().pcie_modules.push(file.into());
    }

    /// Brings sticks that are booting, or waiting to be replugged, `time` nearer to their return.
    pub fn advance(&self, time: Duration) {
        self.lock().sticks.iter().for_each(|stick| stick.lock().device.advance(time));
    }

    /// The time that all threads have spent in [`Bus::pause`].
    pub fn paused(&self) -> Duration {
        self.lock().paused
    }
}

impl Bus for SimulatedBus {
    fn scan(&self) -> Result<Vec<Attachment>, UsbError> {
        self.advance(Duration::from_millis(1));
        // The newest first, since a driver may not count on any order.
        Ok(self.lock().sticks.iter().rev().filter_map(SimulatedStick::attachment).collect())
    }

    fn connect(&self, attachment: Attachment) -> Result<Connection, UsbError> {
        let stick = self.lock().sticks.iter().find(|stick| stick.port() == attachment.port).cloned();
        Ok(Box::new(SimulatedConnection::open(stick.ok_or(UsbError::Gone)?, attachment)?))
    }

    fn pcie_modules(&self) -> Vec<PathBuf> {
        self.lock().pcie_modules.clone()
    }

    fn now(&self) -> Duration {
        NOW.get()
    }

    fn pause(&self, duration: Duration) {
        NOW.set(NOW.get() + duration);
        self.lock().paused += duration;
        self.advance(duration);
        // A thread that waits for a stick which stays out must leave the processor to the others.
        if duration >= Duration::from_millis(100) {
            thread::sleep(Duration::from_micros(20))
        } else {
            thread::yield_now()
        }
    }
}
