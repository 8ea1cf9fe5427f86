//! The client of `edgerun serve --http`, for the devices `http://HOST:PORT` and `unix:PATH`.

#![forbid(unsafe_code)]

mod link;
#[doc(hidden)]
pub mod protocol;
mod served_model;
mod transport;

use std::sync::Arc;
use std::time::Duration;
use std::{env, fmt};

use edgerun_session::driver::remote::{Client, Remote};
use edgerun_session::{DeviceError, Model, Options, ServerAddress, Trouble};

use crate::link::Link;
use crate::served_model::ServedModel;

/// How servers are reached. Sessions use one by themselves; make one only to change its settings.
#[derive(Clone, Default)]
pub struct HttpClient {
    token: Option<String>,
    timeout: Option<Duration>,
}

/// What a server has.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct ServerInfo {
    /// Its program and version.
    pub program: String,
    /// The devices that it runs models on, in its order of preference.
    pub devices: Vec<String>,
    /// The names of its models.
    pub models: Vec<String>,
}

impl HttpClient {
    /// With the token in `EDGERUN_TOKEN` and the seconds in `EDGERUN_TIMEOUT`, where those are set.
    pub fn new() -> Self {
        Self::default()
    }

    /// Sends this bearer token.
    pub fn token(self, token: impl Into<String>) -> Self {
        Self { token: Some(token.into()), ..self }
    }

    /// Gives a server this long to answer, in place of 25 seconds.
    pub fn timeout(self, timeout: Duration) -> Self {
        Self { timeout: Some(timeout), ..self }
    }

    /// `options`, with this client. The first that is given wins.
    pub fn apply(self, options: Options) -> Options {
        options.client(Arc::new(self))
    }

    /// Asks `server` what it has.
    pub fn describe(&self, server: &ServerAddress) -> Result<ServerInfo, DeviceError> {
        let link = self.link(server)?;
        let about: protocol::ServerMetadata = link.ask("GET", "/v2")?;
        let models: Vec<protocol::ListedModel> = link.ask("POST", "/v2/repository/index")?;
        Ok(ServerInfo {
            program: link::one_line(&format!("{} {}", about.name, about.version)),
            devices: about.devices.iter().map(|device| link::one_line(device)).collect(),
            models: models.iter().map(|model| link::one_line(&model.name)).collect(),
        })
    }

    fn link(&self, server: &ServerAddress) -> Result<Arc<Link>, DeviceError> {
        /// By default a server lets a request wait for 10 seconds, and run for 10 more.
        const DEFAULT_TIMEOUT: Duration = Duration::from_secs(25);
        let variable = |name| {
            env::var_os(name).map(|value| value.to_string_lossy().trim().to_owned()).filter(|value| !value.is_empty())
        };
        let token = self.token.clone().or_else(|| variable("EDGERUN_TOKEN"));
        if token.as_deref().is_some_and(|token| !protocol::is_token(token)) {
            let reason = format!("the token for {server} has a space, or a character outside ASCII");
            return Err(DeviceError::new(Trouble::NoPermission, &reason, "Set EDGERUN_TOKEN to the server's token."));
        }
        let timeout = match (self.timeout, variable("EDGERUN_TIMEOUT")) {
            (None, Some(text)) => {
                let seconds = text.parse().ok().and_then(|seconds| Duration::try_from_secs_f64(seconds).ok());
                let refusal = || {
                    DeviceError::new(
                        Trouble::Failed,
                        &format!("EDGERUN_TIMEOUT is {text:?}"),
                        "Give a positive number of seconds.",
                    )
                };
                seconds.filter(|seconds| !seconds.is_zero()).ok_or_else(refusal)?
            }
            (timeout, _) => timeout.unwrap_or(DEFAULT_TIMEOUT),
        };
        Ok(Link::new(server, token, timeout))
    }
}

impl Client for HttpClient {
    fn open(&self, server: &ServerAddress, model: &Model, has_state: bool) -> Result<Arc<dyn Remote>, DeviceError> {
        Ok(Arc::new(ServedModel::open(self.link(server)?, model, has_state)?))
    }
}

/// It leaves the token out.
impl fmt::Debug for HttpClient {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.debug_struct("HttpClient").field("timeout", &self.timeout).finish_non_exhaustive()
    }
}
