//! Simulated sticks with a driver on them, and compiled models for them.

#![allow(dead_code, reason = "each test program uses a part")]

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{Duration, Instant};
use std::{fs, thread};

use edgerun_edgetpu::host::{Attachment, Bus, Connection, EdgeTpu, EdgeTpuSettings};
use edgerun_edgetpu::{Link, UsbError};
use edgerun_session::{Answer, Device, Error, Model, Options, Pipeline, Session, Stick, TensorInfo};
use edgerun_simulated_stick::{FIRMWARE_LENGTH, SimulatedBus, SimulatedStick};
pub use edgerun_test_support::coral::*;
use tempfile::TempDir;

/// Only a hang takes this long.
pub const PATIENCE: Duration = Duration::from_secs(120);

pub type Tensors = Vec<Vec<u8>>;

/// The folder of the compiled models.
pub fn models() -> &'static Path {
    folder(env!("CARGO_TARGET_TMPDIR"))
}

pub struct Rig {
    pub bus: Arc<SimulatedBus>,
    pub sticks: Vec<SimulatedStick>,
    pub driver: EdgeTpu,
    pub folder: TempDir,
}

impl Rig {
    /// A running stick for each of `links`, at ports 1-1, 1-2 and so on.
    pub fn new(links: &[Link]) -> Self {
        let bus = SimulatedBus::new();
        let sticks = Vec::from_iter(links.iter().zip(1..).map(|(&link, port)| bus.add(&format!("1-{port}"), link)));
        for stick in &sticks {
            stick.plug_running();
        }
        let driver = EdgeTpu::on_bus(bus.clone(), EdgeTpuSettings::default());
        let mut rig = Self { bus, sticks, driver, folder: tempfile::tempdir().unwrap() };
        fs::write(rig.firmware(), Vec::from_iter((0..FIRMWARE_LENGTH).map(|index| (index % 251) as u8))).unwrap();
        rig.driver = rig.another_driver(|_| {});
        rig
    }

    pub fn firmware(&self) -> PathBuf {
        self.folder.path().join("firmware.bin")
    }

    /// A driver that shares nothing with the rig's, like that of another process.
    pub fn another_driver(&self, change: impl FnOnce(&mut EdgeTpuSettings)) -> EdgeTpu {
        let mut settings = EdgeTpuSettings::default();
        settings.firmware = Some(self.firmware());
        change(&mut settings);
        EdgeTpu::on_bus(self.bus.clone(), settings)
    }

    /// Replaces the driver with one that calls `on_pause` whenever it waits between two looks at the bus.
    pub fn watch_pauses(&mut self, on_pause: impl Fn() + Send + Sync + 'static) {
        self.watch_bus(|| {}, on_pause);
    }

    /// Replaces the driver with one that calls `on_scan` after each look at the bus, and `on_pause` between two.
    pub fn watch_bus(
        &mut self,
        on_scan: impl Fn() + Send + Sync + 'static,
        on_pause: impl Fn() + Send + Sync + 'static,
    ) {
        let mut settings = EdgeTpuSettings::default();
        settings.firmware = Some(self.firmware());
        self.driver = EdgeTpu::on_bus(Arc::new(WatchedBus { bus: self.bus.clone(), on_scan, on_pause }), settings);
    }

    pub fn path(&self, name: CoralModel) -> PathBuf {
        models().join(name.file_name())
    }

    /// Opens a model, and shows it to the sticks.
    pub fn model(&self, name: CoralModel) -> Model {
        let model = Model::open(self.path(name)).unwrap();
        self.bus.learn(&model).unwrap();
        model
    }

    pub fn segments(&self) -> [Model; 3] {
        SEGMENTS.map(|segment| self.model(segment))
    }

    /// The stick, or else the twin.
    pub fn auto(&self) -> Options {
        Options::new().threads(1).driver(self.driver.clone())
    }

    /// The stick or nothing.
    pub fn strict(&self) -> Options {
        self.auto().device(Device::EdgeTpu(Stick::Any))
    }

    pub fn session(&self, name: CoralModel) -> Session {
        Session::with_options(&self.model(name), &self.strict()).unwrap()
    }

    pub fn device(&self, index: usize) -> Device {
        Device::EdgeTpu(Stick::Port(self.sticks[index].port()))
    }

    pub fn weight_loads(&self) -> Vec<u64> {
        self.sticks.iter().map(|stick| stick.counters().weight_loads).collect()
    }
}

struct WatchedBus<S, P> {
    bus: Arc<SimulatedBus>,
    on_scan: S,
    on_pause: P,
}

impl<S: Fn() + Send + Sync, P: Fn() + Send + Sync> Bus for WatchedBus<S, P> {
    fn scan(&self) -> Result<Vec<Attachment>, UsbError> {
        self.bus.scan().inspect(|_| (self.on_scan)())
    }

    fn connect(&self, attachment: Attachment) -> Result<Connection, UsbError> {
        self.bus.connect(attachment)
    }

    fn now(&self) -> Duration {
        self.bus.now()
    }

    fn pause(&self, duration: Duration) {
        (self.on_pause)();
        self.bus.pause(duration);
    }
}

/// Every test also holds the driver to the protocol.
impl Drop for Rig {
    fn drop(&mut self) {
        for stick in self.sticks.iter().filter(|_| !thread::panicking()) {
            assert_eq!(stick.violations(), [], "at port {}", stick.port());
        }
    }
}

pub fn inputs(tensors: &[TensorInfo], seed: u64) -> Tensors {
    let mut random = fastrand::Rng::with_seed(seed);
    let mut inputs = Vec::from_iter(tensors.iter().map(|tensor| vec![0; tensor.byte_count()]));
    inputs.iter_mut().for_each(|input| random.fill(input));
    inputs
}

pub fn run(session: &mut Session, inputs: &[Vec<u8>]) -> Result<Tensors, Error> {
    for (index, input) in inputs.iter().enumerate() {
        session.input_bytes_mut(index)?.copy_from_slice(input);
    }
    session.invoke()?;
    (0..session.outputs().len()).map(|index| session.output_bytes(index).map(Vec::from)).collect()
}

/// Runs the inputs of `seed`.
pub fn answer(session: &mut Session, seed: u64) -> Result<Tensors, Error> {
    run(session, &inputs(session.inputs(), seed))
}

/// The answers to the seeds below `count`, which must all differ for a comparison with them to mean anything.
pub fn answers(session: &mut Session, count: u64) -> Vec<Tensors> {
    let all = Vec::from_iter((0..count).map(|seed| answer(session, seed).unwrap()));
    assert!((1..all.len()).all(|index| !all[..index].contains(&all[index])), "two inputs give one answer");
    all
}

/// A frame's outputs, and the device of each stage.
pub type Served = Result<(Tensors, Vec<Device>), Error>;

/// Keeps `pipeline` full with the inputs of `seeds`.
pub fn stream(pipeline: &mut Pipeline, seeds: impl IntoIterator<Item = u64>) -> Vec<Served> {
    let (mut served, count) = (Vec::new(), pipeline.outputs().len());
    let copy = |answer: Answer| {
        let outputs = (0..count).map(|index| answer.output_bytes(index).unwrap().to_vec());
        (outputs.collect(), answer.stages().iter().map(|stage| stage.device.clone()).collect())
    };
    for seed in seeds {
        if pipeline.is_full() {
            served.push(pipeline.receive().unwrap().map(copy));
        }
        pipeline.submit(&inputs(pipeline.inputs(), seed)).unwrap();
    }
    while let Some(answer) = pipeline.receive() {
        served.push(answer.map(copy));
    }
    served
}

/// Waits for what another thread is to bring about.
pub fn eventually(what: &str, mut has_happened: impl FnMut() -> bool) {
    let start = Instant::now();
    while !has_happened() {
        assert!(start.elapsed() < PATIENCE, "gave up waiting until {what}");
        thread::sleep(Duration::from_micros(50));
    }
}

/// Waits until the driver has the session's stick open again.
pub fn await_recovery(session: &Session) {
    eventually("the stick is open again", || session.temperature().is_ok());
}
