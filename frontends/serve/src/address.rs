//! Where the server listens.

use std::fmt;
use std::os::unix::fs::FileTypeExt;
use std::os::unix::net::UnixStream;
use std::path::Path;
use std::str::FromStr;

use omq_tokio::blocking::Socket;
use omq_tokio::endpoint::Host;
use omq_tokio::{Endpoint, IpcPath};

use crate::Error;

/// `ipc://PATH` or `tcp://HOST:PORT`. Without a host it is loopback, and `*` is every interface.
#[derive(Clone, Debug)]
pub struct Address(Endpoint);

impl FromStr for Address {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let text = text.trim();
        let full = match text.trim_start_matches("tcp://").trim_start_matches(':').parse::<u16>() {
            Ok(port) => format!("tcp://127.0.0.1:{port}"),
            Err(_) => text.replacen("tcp://localhost:", "tcp://127.0.0.1:", 1),
        };
        match full.parse() {
            Ok(endpoint @ (Endpoint::Tcp { .. } | Endpoint::Ipc(_))) => Ok(Self(endpoint)),
            _ => Err("write it as ipc:///path/to/socket, tcp://HOST:PORT, or a port alone".into()),
        }
    }
}

impl fmt::Display for Address {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(formatter)
    }
}

impl Address {
    /// Returns the address with the port that was chosen.
    pub(crate) fn bind(&self, socket: &Socket) -> Result<Self, Error> {
        let failure = |cause: String| Error::Listen { address: self.to_string(), cause };
        match &self.0 {
            Endpoint::Ipc(IpcPath::Filesystem(path)) => check_vacant(path).map_err(|cause| failure(cause.into()))?,
            Endpoint::Tcp { host, .. } if !matches!(host, Host::Ip(address) if address.is_loopback()) => {
                tracing::warn!("{self} can be reached from other machines, and the protocol has no authentication");
            }
            _ => {}
        }
        socket.bind(self.0.clone()).map(Self).map_err(|error| failure(error.to_string()))
    }
}

/// Binding removes whatever is at `path`, which is right only for the socket of a server that has died.
fn check_vacant(path: &Path) -> Result<(), &'static str> {
    match path.symlink_metadata() {
        Ok(found) if !found.file_type().is_socket() => Err("a file of that name exists, and is not a socket"),
        Ok(_) if UnixStream::connect(path).is_ok() => Err("another server is listening there"),
        _ if path.parent().is_some_and(|folder| !folder.as_os_str().is_empty() && !folder.is_dir()) => {
            Err("its folder does not exist")
        }
        _ => Ok(()),
    }
}

#[cfg(test)]
#[test]
fn an_address_without_a_host_is_loopback() {
    let parsed = |text: &str| text.parse::<Address>().map(|address| address.to_string()).ok();
    for text in ["5555", ":5555", "tcp://:5555", "tcp://localhost:5555", " tcp://127.0.0.1:5555 "] {
        assert_eq!(parsed(text).as_deref(), Some("tcp://127.0.0.1:5555"), "{text}");
    }
    assert_eq!(parsed("tcp://*:5555").as_deref(), Some("tcp://*:5555"));
    assert_eq!(
        ["", "inproc://a", "udp://127.0.0.1:1", "/run/socket", "tcp://host", "70000"].map(parsed),
        [const { None }; 6]
    );
}
