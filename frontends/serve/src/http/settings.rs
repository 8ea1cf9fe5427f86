//! Where the HTTP server listens, and its limits.

use std::fmt;
use std::path::PathBuf;
use std::str::FromStr;
use std::time::Duration;

use edgerun_remote::protocol;
#[cfg(unix)]
use omq_proto::{Endpoint, IpcPath};
use sha2::{Digest, Sha256};
use subtle::ConstantTimeEq;

use crate::Address;

/// What a [`Server`](crate::Server) does over HTTP.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct HttpSettings {
    /// Where it listens.
    pub addresses: Vec<HttpAddress>,
    /// The folder in which `NAME.tflite` is the model NAME.
    pub model_folder: Option<PathBuf>,
    /// What every request must show. An address that other machines can reach needs one.
    pub token: Option<Token>,
    /// How many models stay loaded.
    pub max_models: usize,
    /// The memory of their files, their sessions and their sequences.
    pub max_memory_bytes: usize,
    /// For how long a sequence is kept after its last request.
    pub sequence_lifetime: Duration,
    /// For how long a connection may send nothing, or leave its reply unread.
    pub idle_timeout: Duration,
}

impl HttpSettings {
    /// The defaults, on `addresses`.
    pub fn new(addresses: Vec<HttpAddress>) -> Self {
        Self {
            addresses,
            model_folder: None,
            token: None,
            max_models: 16,
            max_memory_bytes: 1_024_000_000,
            sequence_lifetime: Duration::from_secs(600),
            idle_timeout: Duration::from_secs(60),
        }
    }
}

/// `HOST:PORT` or `unix:PATH`. Without a host it is loopback. It is displayed as the device that a client names.
#[derive(Clone, Debug)]
pub struct HttpAddress(pub(super) Address);

impl FromStr for HttpAddress {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let text = text.trim();
        let address = match text.strip_prefix("unix:") {
            Some("") => None,
            #[cfg(unix)]
            Some(path) => Some(Address(Endpoint::Ipc(IpcPath::Filesystem(path.into())))),
            #[cfg(not(unix))]
            Some(_) => return Err("this system has no Unix sockets: write it as HOST:PORT, or a port alone".into()),
            None => format!("tcp://{}", text.trim_start_matches("http://").trim_end_matches('/')).parse().ok(),
        };
        let address = address.filter(|_| !text.starts_with("https:"));
        address.map(Self).ok_or_else(|| "write it as HOST:PORT, a port alone, or unix:/path/to/socket".into())
    }
}

impl fmt::Display for HttpAddress {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.0.0 {
            #[cfg(unix)]
            Endpoint::Ipc(IpcPath::Filesystem(path)) => write!(formatter, "unix:{}", path.display()),
            other => formatter.write_str(&other.to_string().replacen("tcp", "http", 1)),
        }
    }
}

impl HttpAddress {
    /// Whether it is a socket with a file, and so with permissions.
    pub fn has_file(&self) -> bool {
        self.0.has_file()
    }
}

/// A bearer token. Only its hash is kept, so it can show in no log, and comparing takes the same time at any length.
#[derive(Clone)]
pub struct Token([u8; 32]);

impl FromStr for Token {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        match text.trim() {
            "" => Err("the token is empty".into()),
            token if protocol::is_token(token) => Ok(Self(Sha256::digest(token).into())),
            _ => Err("a token is one word of ASCII characters, on one line".into()),
        }
    }
}

impl Token {
    /// Whether this value of the header `Authorization` shows it.
    pub(super) fn is_in(&self, header: &str) -> bool {
        let shown = header.split_once(' ').filter(|(scheme, _)| scheme.eq_ignore_ascii_case("bearer"));
        shown.is_some_and(|(_, token)| Sha256::digest(token.trim()).ct_eq(&self.0).into())
    }
}

impl fmt::Debug for Token {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.debug_struct("Token").finish_non_exhaustive()
    }
}

#[cfg(test)]
#[test]
fn an_address_without_a_host_is_loopback() {
    let parsed = |text: &str| text.parse::<HttpAddress>().map(|address| address.to_string()).ok();
    for text in ["8000", ":8000", "localhost:8000", "http://127.0.0.1:8000/"] {
        assert_eq!(parsed(text).as_deref(), Some("http://127.0.0.1:8000"), "{text}");
    }
    assert_eq!(parsed("[::1]:80").as_deref(), Some("http://[::1]:80"));
    assert_eq!(parsed("unix:/run/a b").as_deref(), Some("unix:/run/a b"));
    assert_eq!(["", "unix:", "host", "70000", "https://host:1"].map(parsed), [const { None }; 5]);
}
