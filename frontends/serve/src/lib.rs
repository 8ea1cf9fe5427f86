//! A server of any model over HTTP, and an object detector for Frigate in the protocol of its `zmq` detector type.
//!
//! For Frigate, three kinds of thread keep slow work away from quick answers. The [`Server`]'s own receives requests and answers
//! handshakes, the loader prepares uploaded models, and each detector feeds its devices and sends their results.

#![forbid(unsafe_code)]

mod address;
mod detector;
mod frame;
mod http;
mod loader;
mod log;
mod metrics;
mod protocol;
mod queue;
mod server;
mod socket;
mod state;

use std::io;
use std::path::PathBuf;
use std::time::Duration;

pub use address::Address;
use edgerun::edgetpu::EdgeTpu;
use edgerun::{Model, Options};
pub use http::{HttpAddress, HttpSettings, Token};
pub use server::Server;

/// What a [`Server`] does.
#[derive(Clone)]
#[non_exhaustive]
pub struct Settings {
    /// Where it listens for Frigate.
    pub addresses: Vec<Address>,
    /// The model to start with.
    pub model: Option<Model>,
    /// How models are run.
    pub options: Options,
    /// The largest upload, or none to refuse them all.
    pub max_upload_bytes: Option<usize>,
    /// Where the last upload is kept, to be served after a restart.
    pub state_folder: Option<PathBuf>,
    /// The lowest score to send, if not the task's default.
    pub threshold: Option<f32>,
    /// The time between lines with latency, resets and temperature.
    pub log_interval: Duration,
    /// The driver in `options`, to take on sticks that are plugged in later.
    pub watched_sticks: Option<EdgeTpu>,
    /// For how long after a client's last request an uploaded model is known by its name.
    pub name_lifetime: Duration,
    /// How long a frame or a request may wait for its turn before it is dropped.
    pub max_wait: Duration,
    /// The permissions of an ipc socket's file, if not those that the umask leaves.
    pub socket_mode: Option<u32>,
    /// The number of that file's group. Without a mode, the group may connect.
    pub socket_group: Option<u32>,
    /// What it serves over HTTP, if anything.
    pub http: Option<HttpSettings>,
}

impl Settings {
    /// The defaults, on `addresses`.
    pub fn new(addresses: Vec<Address>) -> Self {
        Self {
            addresses,
            model: None,
            options: Options::new(),
            max_upload_bytes: Some(64_000_000),
            state_folder: None,
            threshold: None,
            log_interval: Duration::from_secs(60),
            watched_sticks: None,
            name_lifetime: Duration::from_secs(10),
            // Frigate's watchdog restarts a detector that waits longer.
            max_wait: Duration::from_secs(10),
            socket_mode: None,
            socket_group: None,
            http: None,
        }
    }
}

/// Why a server cannot start or go on, or a model cannot be served.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
#[expect(missing_docs, reason = "each message documents its variant")]
pub enum Error {
    #[error("cannot listen on {address}: {cause}")]
    Listen { address: String, cause: String },
    #[error("the socket failed: {0}")]
    Socket(String),
    #[error("cannot keep models in {}: {cause}", folder.display())]
    StateFolder { folder: PathBuf, cause: io::Error },
    #[error("the model is not an SSD or YOLO detector of one picture: it {0}")]
    NotADetector(String),
    #[error(transparent)]
    Runtime(#[from] edgerun::Error),
    #[error("cannot list the models in {}: {cause}", folder.display())]
    #[non_exhaustive]
    ModelFolder { folder: PathBuf, cause: io::Error },
}

/// The data under these locks is whole at every moment, so a panic elsewhere spoils nothing.
fn lock<T>(mutex: &std::sync::Mutex<T>) -> std::sync::MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(std::sync::PoisonError::into_inner)
}
