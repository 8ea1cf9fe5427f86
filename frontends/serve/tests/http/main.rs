//! A server in this process, with edgerun's own client and with plain requests.

mod client;
mod protocol;
mod stick;

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};

use edgerun::{Device, Model, Options};
use edgerun_serve::{HttpSettings, Server, Settings};

/// Only keeps a broken test from hanging.
const PATIENCE: Duration = Duration::from_secs(60);
/// It has `signatures.tflite` and `variables.tflite`.
const MODELS: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../../test-support");

struct Running {
    address: String,
    is_stopping: Arc<AtomicBool>,
    thread: Option<JoinHandle<()>>,
}

fn settings(address: &str, change: impl FnOnce(&mut Settings, &mut HttpSettings)) -> Settings {
    let (mut settings, mut http) = (Settings::new(Vec::new()), HttpSettings::new(vec![address.parse().unwrap()]));
    settings.max_wait = PATIENCE;
    change(&mut settings, &mut http);
    settings.http = Some(http);
    settings
}

fn start(address: &str, change: impl FnOnce(&mut Settings, &mut HttpSettings)) -> Running {
    let (server, is_stopping) = (Server::start(settings(address, change)).unwrap(), Arc::new(AtomicBool::new(false)));
    let (address, flag) = (server.http_addresses()[0].to_string(), Arc::clone(&is_stopping));
    Running { address, is_stopping, thread: Some(thread::spawn(move || server.run(&flag).unwrap())) }
}

impl Running {
    /// The status and the text of the reply.
    fn ask(&self, method: &str, path: &str, headers: &[(&str, &str)], body: &[u8]) -> (u16, String) {
        let agent = ureq::Agent::config_builder().http_status_as_error(false).proxy(None).build().new_agent();
        let request = ureq::http::Request::builder().method(method).uri(format!("{}{path}", self.address));
        let request = headers.iter().fold(request, |request, &(name, value)| request.header(name, value));
        let mut reply = agent.run(request.body(body).unwrap()).unwrap();
        (reply.status().as_u16(), String::from_utf8_lossy(&reply.body_mut().read_to_vec().unwrap()).into())
    }

    fn metrics(&self) -> String {
        self.ask("GET", "/metrics", &[], &[]).1
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        self.is_stopping.store(true, Ordering::Relaxed);
        self.thread.take().unwrap().join().unwrap();
    }
}

fn on(devices: &[&str]) -> Options {
    Options::new().devices(devices.iter().map(|name| name.parse::<Device>().unwrap()))
}

fn model(name: &str) -> Model {
    Model::open(format!("{MODELS}/{name}.tflite")).unwrap()
}

#[track_caller]
fn eventually(mut holds: impl FnMut() -> bool) {
    let start = Instant::now();
    while !holds() {
        assert!(start.elapsed() < PATIENCE, "it never came to hold");
        thread::sleep(Duration::from_millis(10));
    }
}
