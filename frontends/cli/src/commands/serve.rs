//! `edgerun serve`: a detector for Frigate.

use std::num::NonZeroUsize;
use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::time::Duration;

use clap::Args;
use edgerun::{Device, Model};
use edgerun_serve::{Address, Error, Server, Settings};
use nix::unistd::Group;
use signal_hook::consts::{SIGINT, SIGTERM};

use crate::arguments::{CoralArguments, EngineArguments, device, finite_number, positive_seconds, why_no_twin_runs};
use crate::failure::Failure;
use crate::unused;

/// An uploaded model must not hold the server up for good.
const DEFAULT_TIME_LIMIT: Duration = Duration::from_secs(10);

#[derive(Args)]
pub struct ServeArguments {
    /// The detector to start with [default: the one that Frigate uploads]
    #[arg(required_if_eq("no_uploads", "true"))]
    model: Option<PathBuf>,
    /// Where to listen: ipc://PATH, tcp://HOST:PORT, or a port on loopback. It can be given more than once
    #[arg(long, value_name = "ENDPOINT", default_value = "tcp://127.0.0.1:5555")]
    zmq: Vec<Address>,
    /// The permissions of an ipc socket, in octal. A client needs to write [default: 660 with a group, else by the umask]
    #[arg(long, value_name = "MODE", value_parser = mode)]
    socket_mode: Option<u32>,
    /// The group of an ipc socket, by name or number
    #[arg(long, value_name = "GROUP", value_parser = group)]
    socket_group: Option<u32>,
    /// How long a frame may wait for its turn before it is dropped
    #[arg(long, value_name = "S", default_value = "10", value_parser = positive_seconds)]
    max_wait: Duration,
    /// Serve MODEL alone, and refuse uploads
    #[arg(long, conflicts_with = "max_upload_mb")]
    no_uploads: bool,
    /// The largest model that may be uploaded, in megabytes
    #[arg(long, value_name = "N", default_value = "64", value_parser = clap::value_parser!(u16).range(1..=1000))]
    max_upload_mb: u16,
    /// Keep the last upload here, to serve it after a restart
    #[arg(long, value_name = "DIR", env = "STATE_DIRECTORY")]
    state_dir: Option<PathBuf>,
    /// The lowest score to send [default: 0.4 for SSD, 0.25 for YOLO]
    #[arg(long, value_name = "SCORE", value_parser = finite_number)]
    threshold: Option<f32>,
    /// The seconds between the lines with latency, resets and temperature
    #[arg(long, value_name = "S", default_value = "60", value_parser = positive_seconds)]
    log_interval: Duration,
    /// Where to run, as for `run`. With auto or edgetpu, all sticks share the work
    #[arg(long, env = "EDGERUN_DEVICE", default_value = "auto", value_delimiter = ',', value_parser = device)]
    device: Vec<Device>,
    #[command(flatten)]
    pub engine: EngineArguments,
    /// The uncompiled twin that answers while no stick can [default: MODEL without _edgetpu]
    #[arg(long, value_name = "FILE", help_heading = "Coral USB Accelerator")]
    cpu_model: Option<PathBuf>,
    #[command(flatten)]
    coral: CoralArguments,
}

fn mode(text: &str) -> Result<u32, &'static str> {
    u32::from_str_radix(text, 8).ok().filter(|&mode| mode <= 0o777).ok_or("write it in octal, as in 660")
}

fn group(text: &str) -> Result<u32, &'static str> {
    let by_name = || Some(Group::from_name(text).ok()??.gid.as_raw());
    text.parse().ok().or_else(by_name).ok_or("there is no such group")
}

pub fn serve(arguments: &ServeArguments) -> Result<(), Failure> {
    let is_stopping = Arc::new(AtomicBool::new(false));
    for signal in [SIGTERM, SIGINT] {
        // A second signal does not wait.
        signal_hook::flag::register_conditional_default(signal, Arc::clone(&is_stopping))
            .and_then(|_| signal_hook::flag::register(signal, Arc::clone(&is_stopping)))
            .map_err(|error| Failure::usage(format!("cannot handle signals: {error}")))?;
    }
    Server::start(settings(arguments)?).and_then(|server| server.run(&is_stopping)).map_err(|error| match error {
        Error::Runtime(error) => error.into(),
        Error::NotADetector(_) => Failure::bad_file(arguments.model.as_deref().unwrap_or("the model".as_ref()), error),
        other => Failure::usage(other.to_string()),
    })
}

fn settings(arguments: &ServeArguments) -> Result<Settings, Failure> {
    let ServeArguments { engine, device, .. } = arguments;
    engine.check(device)?;
    let driver = arguments.coral.driver()?;
    let cores = || std::thread::available_parallelism().map_or(1, |cores| cores.get().min(4));
    let options = engine.options().devices(device.clone()).driver(driver.clone());
    let options = options
        .time_limit(engine.model.time_limit.unwrap_or(DEFAULT_TIME_LIMIT))
        .threads(engine.threads.map_or_else(cores, NonZeroUsize::get));

    if !arguments.zmq.iter().any(Address::has_file) {
        let given =
            [("--socket-mode", arguments.socket_mode.is_some()), ("--socket-group", arguments.socket_group.is_some())];
        unused::warn(&given, "no endpoint is an ipc file");
    }
    let mut settings = Settings::new(arguments.zmq.clone());
    settings.socket_mode = arguments.socket_mode;
    settings.socket_group = arguments.socket_group;
    settings.max_wait = arguments.max_wait;
    settings.options = arguments
        .cpu_model
        .iter()
        .try_fold(options, |options, path| Model::open(path).map(|twin| options.cpu_model(twin)))?;
    settings.model = arguments.model.as_deref().map(|path| engine.model.open(path)).transpose()?;
    if let Some(model) = settings.model.as_ref().filter(|_| arguments.no_uploads) {
        arguments.coral.warn_of_unused(model, device);
        if let Some(reason) = why_no_twin_runs(model, device) {
            unused::warn(&[("--cpu-model", arguments.cpu_model.is_some())], reason);
        }
        // A service manager sets the variable whatever the flags are.
        let is_a_flag = std::env::var_os("STATE_DIRECTORY").map(PathBuf::from) != arguments.state_dir;
        unused::warn(&[("--state-dir", is_a_flag)], "there are no uploads to keep");
    }
    settings.max_upload_bytes = (!arguments.no_uploads).then_some(usize::from(arguments.max_upload_mb) * 1_000_000);
    settings.watched_sticks =
        device.iter().any(|device| *device == Device::Auto || device.is_accelerator()).then_some(driver);
    (settings.state_folder, settings.threshold, settings.log_interval) =
        (arguments.state_dir.clone(), arguments.threshold, arguments.log_interval);
    Ok(settings)
}
