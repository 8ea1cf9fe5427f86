//! Several processes on one simulated stick.

use std::io::{BufRead, BufReader};
use std::process::{Command, Stdio};
use std::time::Instant;

use edgerun::edgetpu::EdgeTpu;
use edgerun::{ErrorKind, Model, Options, Session, TensorType};
use edgerun_edgetpu::Link;
use edgerun_simulated_stick::{SimulatedBus, SimulatedStick};
use edgerun_test_support::compiled::{Program, UNSIGNED_8};
use edgerun_test_support::{coral, detector};
use tempfile::TempDir;

use crate::{PATIENCE, eventually, on, start};

/// It tells a copy of this program to be a client: the number of its model, and the server.
const ROLE: &str = "EDGERUN_TEST_CLIENT";

fn models() -> [Model; 3] {
    let tensors = &[(TensorType::Uint8, 8)][..];
    let bare = Program::new(&[("a", UNSIGNED_8, 8)], &[("b", UNSIGNED_8, 8)], [tensors; 2]).model();
    [detector::model(true), coral::with_two_operators(), bare].map(|file| Model::from_bytes(file).unwrap())
}

fn simulated() -> (EdgeTpu, SimulatedStick) {
    let bus = SimulatedBus::new();
    models().iter().for_each(|model| bus.learn(model).unwrap());
    let stick = bus.add("2-1", Link::Usb3);
    (EdgeTpu::on_bus(bus, Default::default()), stick)
}

/// Compares the server's answers with those of a stick of its own, through one loss and return, and prints each stage.
fn be_a_client(model: &Model, server: &str) {
    let (driver, stick) = simulated();
    stick.plug_running();
    let mut own = Session::with_options(model, &Options::new().driver(driver)).unwrap();
    let mut remote = Session::with_options(model, &on(&[server])).unwrap();
    let (start, mut round) = (Instant::now(), 0_u8);
    let mut is_answered = || {
        assert!(start.elapsed() < PATIENCE);
        round = round.wrapping_add(1);
        for session in [&mut own, &mut remote] {
            let bytes = session.input_bytes_mut(0).unwrap().iter_mut().enumerate();
            bytes.for_each(|(at, byte)| *byte = round.wrapping_mul(31).wrapping_add(at as u8));
        }
        own.invoke().unwrap();
        if let Err(error) = remote.invoke() {
            assert_eq!(error.kind(), ErrorKind::Device, "{error}");
            return false;
        }
        assert!((0..own.outputs().len()).all(|at| own.output_bytes(at).unwrap() == remote.output_bytes(at).unwrap()));
        assert_eq!(remote.remote_device(), Some("edgetpu:2-1"));
        true
    };
    assert!((0..50).all(|_| is_answered()));
    println!("\nserved");
    while is_answered() {}
    println!("lost");
    eventually(&mut is_answered);
    assert!((0..50).all(|_| is_answered()));
}

#[test]
fn three_processes_share_a_stick_that_is_pulled_and_returns() {
    if let Some((number, server)) = std::env::var(ROLE).ok().as_deref().and_then(|role| role.split_once(' ')) {
        return be_a_client(&models()[number.parse::<usize>().unwrap()], server);
    }
    let (driver, stick) = simulated();
    stick.plug_running();
    let server = start("0", |settings, _| settings.options = Options::new().driver(driver));
    let mut clients = [0, 1, 2].map(|number| {
        let mut command = Command::new(std::env::current_exe().unwrap());
        command.args(["three_processes", "--nocapture"]).env(ROLE, format!("{number} {}", server.address));
        command.stdout(Stdio::piped()).spawn().unwrap()
    });
    let mut outputs = clients.each_mut().map(|client| BufReader::new(client.stdout.take().unwrap()).lines());
    let mut await_stage = |stage| assert!(outputs.iter_mut().all(|lines| lines.any(|line| line.unwrap() == stage)));
    await_stage("served");
    stick.unplug();
    await_stage("lost");
    stick.plug_running();
    assert!(clients.iter_mut().all(|client| client.wait().unwrap().success()));
    assert!(stick.violations().is_empty());
    let metrics = server.metrics();
    assert!(metrics.contains("temperature_celsius{device=\"edgetpu:2-1\"}"), "{metrics}");
}

#[test]
fn the_servers_twin_answers_until_a_stick_comes() {
    let folder = TempDir::new().unwrap();
    for (name, is_compiled) in [("m_edgetpu.tflite", true), ("m.tflite", false)] {
        std::fs::write(folder.path().join(name), detector::model(is_compiled)).unwrap();
    }
    let (driver, stick) = simulated();
    let server = start("0", |settings, http| {
        settings.options = Options::new().driver(driver.clone());
        settings.watched_sticks = Some(driver);
        http.model_folder = Some(folder.path().into());
    });
    let mut session = Session::with_options(&models()[0], &on(&[&server.address])).unwrap();
    session.invoke().unwrap();
    assert!(session.remote_device() == Some("cpu") && session.fallback().is_some());
    assert!(server.metrics().contains("fallbacks_total{protocol=\"http\",model=\"m_edgetpu\",device=\"cpu\"} 1\n"));
    stick.plug_running();
    eventually(|| session.invoke().is_ok() && session.remote_device() == Some("edgetpu:2-1"));
    assert_eq!(session.fallback(), None);
}
