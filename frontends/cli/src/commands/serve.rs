//! `edgerun serve`: models over HTTP, and a detector for Frigate.

use std::fs::File;
use std::io::Read;
use std::num::NonZeroUsize;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::time::Duration;

use clap::Args;
use edgerun::{Device, Model};
use edgerun_serve::{Address, Error, HttpAddress, HttpSettings, Server, Settings, Token};
#[cfg(unix)]
use nix::unistd::Group;
use signal_hook::consts::{SIGINT, SIGTERM};

use crate::arguments::{CoralArguments, EngineArguments, device, finite_number, positive_seconds, why_no_twin_runs};
use crate::failure::Failure;
use crate::unused;

/// An uploaded model must not hold the server up for good.
const DEFAULT_TIME_LIMIT: Duration = Duration::from_secs(10);
const DEFAULT_ZMQ: &str = "tcp://127.0.0.1:5555";
const MAX_TOKEN_FILE_BYTES: u64 = 4096;

#[derive(Args)]
pub struct ServeArguments {
    /// The model to start with, which for Frigate is a detector [default: those that clients upload]
    model: Option<PathBuf>,
    /// Where to listen for Frigate: ipc://PATH, tcp://HOST:PORT, or a port on loopback. It can be given more than once
    /// [default without --http: tcp://127.0.0.1:5555]
    #[arg(long, value_name = "ENDPOINT")]
    zmq: Vec<Address>,
    /// The permissions of a socket's file, in octal. A client needs write permission [default: 660 with a group, else by the umask]
    #[arg(long, value_name = "MODE", value_parser = mode)]
    socket_mode: Option<u32>,
    /// The group of a socket's file, by name or number
    #[arg(long, value_name = "GROUP", value_parser = group)]
    socket_group: Option<u32>,
    /// How long a request may wait for its turn before it is dropped
    #[arg(long, value_name = "S", default_value = "10", value_parser = positive_seconds)]
    max_wait: Duration,
    /// Serve only MODEL and those in --models, and refuse uploads
    #[arg(long, conflicts_with = "max_upload_mb")]
    no_uploads: bool,
    /// The largest model that may be uploaded, in megabytes
    #[arg(long, value_name = "N", default_value = "64", value_parser = clap::value_parser!(u16).range(1..=1000))]
    max_upload_mb: u16,
    /// Keep Frigate's last upload here, to serve it after a restart
    #[arg(long, value_name = "DIR", env = "STATE_DIRECTORY")]
    state_dir: Option<PathBuf>,
    /// The lowest score to send [default: 0.4 for SSD, 0.25 for YOLO]
    #[arg(long, value_name = "SCORE", value_parser = finite_number)]
    threshold: Option<f32>,
    /// The seconds between the log's summaries of latency, resets and temperature
    #[arg(long, value_name = "S", default_value = "60", value_parser = positive_seconds)]
    log_interval: Duration,
    /// Where to run, as for `run`. With auto or edgetpu, all sticks share the work
    #[arg(long, env = "EDGERUN_DEVICE", default_value = "auto", value_delimiter = ',', value_parser = device)]
    device: Vec<Device>,
    #[command(flatten)]
    pub engine: EngineArguments,
    /// The uncompiled model that the CPU runs when no stick can [default: MODEL without _edgetpu]
    #[arg(long, value_name = "FILE", help_heading = "Coral USB Accelerator")]
    cpu_model: Option<PathBuf>,
    #[command(flatten)]
    coral: CoralArguments,
    #[command(flatten)]
    http: HttpArguments,
}

#[derive(Args)]
#[command(next_help_heading = "HTTP")]
struct HttpArguments {
    /// Serve any model in the Open Inference Protocol, at HOST:PORT, a port on loopback, or unix:PATH. It can be given
    /// more than once
    #[arg(long, value_name = "ADDRESS")]
    http: Vec<HttpAddress>,
    /// Serve DIR/NAME.tflite as the model NAME
    #[arg(long, value_name = "DIR", requires = "http")]
    models: Option<PathBuf>,
    /// The bearer token that every request must show. An address that other machines can reach needs one
    #[arg(long, value_name = "FILE", requires = "http")]
    token_file: Option<PathBuf>,
    /// How many models stay loaded [default: 16]
    #[arg(long, value_name = "N", requires = "http")]
    max_models: Option<NonZeroUsize>,
    /// The memory of the loaded models and their sequences, in megabytes [default: 1024]
    #[arg(long, value_name = "N", requires = "http")]
    max_memory_mb: Option<NonZeroUsize>,
    /// For how long a sequence keeps its state after its last request [default: 600]
    #[arg(long, value_name = "S", requires = "http", value_parser = positive_seconds)]
    sequence_timeout: Option<Duration>,
}

impl HttpArguments {
    fn settings(&self) -> Result<Option<HttpSettings>, Failure> {
        let mut settings = HttpSettings::new(self.http.clone());
        settings.model_folder.clone_from(&self.models);
        if let Some(path) = &self.token_file {
            settings.token = Some(read_token(path).map_err(|cause| Failure::bad_file(path, cause))?);
        }
        settings.max_models = self.max_models.map_or(settings.max_models, NonZeroUsize::get);
        settings.max_memory_bytes =
            self.max_memory_mb.map_or(settings.max_memory_bytes, |megabytes| megabytes.get().saturating_mul(1_000_000));
        settings.sequence_lifetime = self.sequence_timeout.unwrap_or(settings.sequence_lifetime);
        Ok((!self.http.is_empty()).then_some(settings))
    }
}

fn read_token(path: &Path) -> Result<Token, Box<dyn std::error::Error>> {
    let mut bytes = Vec::new();
    if File::open(path)?.take(MAX_TOKEN_FILE_BYTES + 1).read_to_end(&mut bytes)? as u64 > MAX_TOKEN_FILE_BYTES {
        return Err(format!("a token's file has at most {MAX_TOKEN_FILE_BYTES} bytes").into());
    }
    Ok(edgerun_tasks::decode_text(&bytes)?.parse::<Token>()?)
}

fn mode(text: &str) -> Result<u32, &'static str> {
    u32::from_str_radix(text, 8).ok().filter(|&mode| mode <= 0o777).ok_or("write it in octal, as in 660")
}

#[cfg(unix)]
fn group(text: &str) -> Result<u32, &'static str> {
    let by_name = || Some(Group::from_name(text).ok()??.gid.as_raw());
    text.parse().ok().or_else(by_name).ok_or("there is no such group")
}

#[cfg(not(unix))]
fn group(_: &str) -> Result<u32, &'static str> {
    Err("this system has no Unix sockets")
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

/// A service manager sets the variable whatever the flags are.
fn has_state_dir_flag(arguments: &ServeArguments) -> bool {
    std::env::var_os("STATE_DIRECTORY").map(PathBuf::from) != arguments.state_dir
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

    let HttpArguments { http, models, .. } = &arguments.http;
    let mut zmq = arguments.zmq.clone();
    if zmq.is_empty() && http.is_empty() {
        zmq.push(DEFAULT_ZMQ.parse::<Address>().map_err(Failure::usage)?);
    }
    if arguments.no_uploads && arguments.model.is_none() && (models.is_none() || !zmq.is_empty()) {
        let needed = if zmq.is_empty() { "a MODEL or --models" } else { "a MODEL for Frigate" };
        return Err(Failure::usage(format!("--no-uploads needs {needed}")));
    }
    if zmq.is_empty() {
        let given = [("--threshold", arguments.threshold.is_some()), ("--state-dir", has_state_dir_flag(arguments))];
        unused::warn(&given, "it is for Frigate, and there is no --zmq");
    }
    if !zmq.iter().any(Address::has_file) && !http.iter().any(HttpAddress::has_file) {
        let given =
            [("--socket-mode", arguments.socket_mode.is_some()), ("--socket-group", arguments.socket_group.is_some())];
        unused::warn(&given, "no endpoint is an ipc file");
    }
    let mut settings = Settings::new(zmq);
    settings.http = arguments.http.settings()?;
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
        unused::warn(&[("--state-dir", has_state_dir_flag(arguments))], "there are no uploads to keep");
    }
    settings.max_upload_bytes = (!arguments.no_uploads).then_some(usize::from(arguments.max_upload_mb) * 1_000_000);
    settings.watched_sticks =
        device.iter().any(|device| *device == Device::Auto || device.is_accelerator()).then_some(driver);
    (settings.state_folder, settings.threshold, settings.log_interval) =
        (arguments.state_dir.clone(), arguments.threshold, arguments.log_interval);
    Ok(settings)
}
