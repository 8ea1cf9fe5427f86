//! The way to one server: its requests, and the watch for its return once it is lost.

use std::io::{self, Read};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::thread;
use std::time::{Duration, Instant};

use edgerun_session::{DeviceError, ServerAddress, Trouble};
use serde::de::DeserializeOwned;
use ureq::http::{self, Response};
use ureq::{Agent, AsSendBody, Body, SendBody};

use crate::protocol::{ErrorReply, JSON_LENGTH};
use crate::transport::{Dialer, Unresolved};

/// A lost server is looked for so often, and for so long each time, that it is found within 2 s of its return.
const BETWEEN_PROBES: Duration = Duration::from_millis(100);
const PROBE_TIMEOUT: Duration = Duration::from_secs(1);
/// Far more than any description or error takes.
const MAX_TEXT_BYTES: u64 = 4 << 20;

pub(crate) struct Link {
    pub(crate) server: ServerAddress,
    agent: Agent,
    token: Option<String>,
    pub(crate) timeout: Duration,
    /// A child of `fork` inherits the connections, on which it would get its parent's answers.
    process: u32,
    health: Mutex<Health>,
}

#[derive(Default)]
struct Health {
    lost: Option<DeviceError>,
    losses: u64,
    /// A server that answers, and cannot run the model now, is left alone until then.
    resting: Option<(DeviceError, Instant)>,
}

/// A request's body is `json` and then `binary`.
pub(crate) struct Request<'a> {
    pub(crate) method: &'a str,
    pub(crate) path: &'a str,
    pub(crate) json: &'a [u8],
    pub(crate) binary: &'a [&'a [u8]],
    pub(crate) deadline: Instant,
}

impl<'a> Request<'a> {
    pub(crate) fn bare(method: &'a str, path: &'a str, timeout: Duration) -> Self {
        Self { method, path, json: &[], binary: &[], deadline: after(timeout) }
    }
}

pub(crate) fn after(timeout: Duration) -> Instant {
    Instant::now() + timeout.min(Duration::from_secs(365 * 24 * 3600))
}

/// Why a request got no good reply.
pub(crate) enum Fault {
    /// No server answered, as far as the client can tell.
    Unreachable {
        cause: String,
        is_timeout: bool,
    },
    Refused {
        status: u16,
        reply: ErrorReply,
    },
}

impl Fault {
    pub(crate) fn has_code(&self, code: &str) -> bool {
        matches!(self, Self::Refused { reply, .. } if reply.code.as_deref() == Some(code))
    }

    pub(crate) fn garbled(what: &str) -> Self {
        Self::Refused { status: 200, reply: ErrorReply { error: format!("its reply {what}"), code: None } }
    }
}

impl From<ureq::Error> for Fault {
    fn from(error: ureq::Error) -> Self {
        match error {
            ureq::Error::Timeout(_) => {
                Self::Unreachable { cause: "it did not answer in time".into(), is_timeout: true }
            }
            ureq::Error::Io(error) => {
                Self::Unreachable { is_timeout: error.kind() == io::ErrorKind::TimedOut, cause: error.to_string() }
            }
            other => Self::Unreachable { cause: other.to_string(), is_timeout: false },
        }
    }
}

impl From<io::Error> for Fault {
    fn from(error: io::Error) -> Self {
        ureq::Error::from(error).into()
    }
}

/// A server's text must not pass for lines of a log, or steer a terminal.
pub(crate) fn one_line(text: &str) -> String {
    text.chars().take(1000).map(|character| if character.is_control() { ' ' } else { character }).collect()
}

/// The slices of a body, one after another.
struct Pieces<'a>(std::collections::VecDeque<&'a [u8]>);

impl Read for Pieces<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let mut filled = 0;
        while let Some(piece) = self.0.front_mut().filter(|_| filled < buffer.len()) {
            filled += piece.read(&mut buffer[filled..])?;
            self.0.pop_front_if(|piece| piece.is_empty());
        }
        Ok(filled)
    }
}

impl Link {
    pub(crate) fn new(server: &ServerAddress, token: Option<String>, timeout: Duration) -> Arc<Self> {
        // A proxy from the environment, or a redirection, would get the token and the pictures.
        let config = Agent::config_builder().http_status_as_error(false).proxy(None).max_redirects(0).build();
        let agent = Agent::with_parts(config, Dialer(server.socket_path().map(Into::into)), Unresolved);
        Arc::new(Self {
            server: server.clone(),
            agent,
            token,
            timeout,
            process: std::process::id(),
            health: Mutex::default(),
        })
    }

    fn health(&self) -> MutexGuard<'_, Health> {
        self.health.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub(crate) fn status(&self) -> Result<(), DeviceError> {
        if self.process != std::process::id() {
            let reason =
                format!("the connection to {} stayed in the process that this one was forked from", self.server);
            return Err(DeviceError::new(Trouble::Busy, &reason, "Open the model after the fork."));
        }
        let health = self.health();
        let resting = health.resting.as_ref().filter(|(_, until)| Instant::now() < *until).map(|(error, _)| error);
        health.lost.as_ref().or(resting).cloned().map_or(Ok(()), Err)
    }

    pub(crate) fn losses(&self) -> u64 {
        self.health().losses
    }

    /// Sends `request`, and returns a reply that says that it succeeded.
    pub(crate) fn send(&self, request: &Request) -> Result<Response<Body>, Fault> {
        // The server may have closed an idle connection just then. Every request is safe to repeat.
        let mut reply = match self.send_once(request) {
            Err(Fault::Unreachable { is_timeout: false, .. }) => self.send_once(request)?,
            other => other?,
        };
        let status = reply.status();
        if status.is_success() {
            return Ok(reply);
        }
        let text = reply.body_mut().with_config().limit(MAX_TEXT_BYTES).read_to_vec()?;
        match serde_json::from_slice::<ErrorReply>(&text) {
            Ok(reply) => Err(Fault::Refused { status: status.as_u16(), reply }),
            // That is how a proxy says so.
            Err(_) if status.is_server_error() => {
                Err(Fault::Unreachable { cause: status.to_string(), is_timeout: false })
            }
            Err(_) => Err(Fault::Refused {
                status: status.as_u16(),
                reply: ErrorReply { error: status.to_string(), code: None },
            }),
        }
    }

    fn send_once(&self, &Request { method, path, json, binary, deadline }: &Request) -> Result<Response<Body>, Fault> {
        let base = self.server.socket_path().map_or_else(|| self.server.to_string(), |_| "http://localhost".into());
        let mut pieces = Pieces([json].into_iter().chain(binary.iter().copied()).collect());
        let length: usize = pieces.0.iter().map(|piece| piece.len()).sum();
        let has_body = matches!(method, "POST" | "PUT");
        let headers = [
            ("authorization", self.token.as_ref().map(|token| format!("Bearer {token}"))),
            ("content-length", has_body.then(|| length.to_string())),
            (JSON_LENGTH, (!json.is_empty()).then(|| json.len().to_string())),
        ];
        let mut request = http::Request::builder().method(method).uri(base + path);
        for (name, value) in headers.into_iter().filter_map(|(name, value)| Some((name, value?))) {
            request = request.header(name, value);
        }
        Ok(match has_body {
            true => self.run(request.body(SendBody::from_reader(&mut pieces)), deadline)?,
            false => self.run(request.body(()), deadline)?,
        })
    }

    fn run(
        &self,
        request: http::Result<http::Request<impl AsSendBody>>,
        deadline: Instant,
    ) -> Result<Response<Body>, ureq::Error> {
        let left = deadline.saturating_duration_since(Instant::now());
        self.agent.run(self.agent.configure_request(request?).timeout_global(Some(left)).build())
    }

    /// Sends a request without a body, and reads the JSON of its reply.
    pub(crate) fn ask<T: DeserializeOwned>(&self, method: &str, path: &str) -> Result<T, DeviceError> {
        let read = |mut reply: Response<Body>| {
            let text = reply.body_mut().with_config().limit(MAX_TEXT_BYTES).read_to_vec()?;
            serde_json::from_slice(&text).map_err(|_| Fault::garbled("is not that of the Open Inference Protocol"))
        };
        self.send(&Request::bare(method, path, self.timeout)).and_then(read).map_err(|fault| self.explain(&fault))
    }

    pub(crate) fn explain(&self, fault: &Fault) -> DeviceError {
        let server = &self.server;
        let (trouble, reason, fix) = match fault {
            Fault::Unreachable { cause, .. } => (
                Trouble::Absent,
                format!("{server} cannot be reached: {cause}"),
                "Check that `edgerun serve --http` runs there.",
            ),
            Fault::Refused { status, reply } => {
                let (trouble, fix) = match status {
                    401 => (Trouble::NoPermission, "Set EDGERUN_TOKEN to the server's token."),
                    403 => (Trouble::NoPermission, "Put the model in the server's --models folder."),
                    409 => (Trouble::Failed, "Reset the model's state, and start its sequence again."),
                    429 => (Trouble::Busy, "Send less, or add a server."),
                    _ => (Trouble::Failed, "The server's log may say more."),
                };
                (trouble, format!("{server} failed: {}", reply.error), fix)
            }
        };
        DeviceError::new(trouble, &one_line(&reason), fix)
    }

    pub(crate) fn rest(&self, error: &DeviceError, duration: Duration) {
        self.health().resting = Some((error.clone(), after(duration)));
    }

    /// Takes the server for lost, until a thread that looks for it finds it again.
    pub(crate) fn lose(self: &Arc<Self>, error: &DeviceError) {
        let mut health = self.health();
        if health.lost.replace(error.clone()).is_some() {
            return;
        }
        health.losses += 1;
        let link = Arc::downgrade(self);
        let watch = move || {
            while link.upgrade().is_some_and(|link| !link.has_returned()) {
                thread::sleep(BETWEEN_PROBES);
            }
        };
        if thread::Builder::new().name("edgerun remote".into()).spawn(watch).is_err() {
            // Each call then tries for itself.
            health.lost = None;
        }
    }

    fn has_returned(&self) -> bool {
        let probe = self.send(&Request::bare("GET", "/v2/health/live", PROBE_TIMEOUT));
        let has_answered = !matches!(probe, Err(Fault::Unreachable { .. }));
        self.health().lost.take_if(|_| has_answered);
        has_answered
    }
}
