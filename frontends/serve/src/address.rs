//! Where the server listens.

use std::fmt;
use std::str::FromStr;

use omq_proto::Endpoint;

/// `ipc://PATH` or `tcp://HOST:PORT`. Without a host it is loopback, and `*` is every interface.
#[derive(Clone, Debug)]
pub struct Address(pub(crate) Endpoint);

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
    /// Whether it is a socket with a file, and so with permissions.
    pub fn has_file(&self) -> bool {
        match self.0 {
            #[cfg(unix)]
            Endpoint::Ipc(omq_proto::IpcPath::Filesystem(_)) => true,
            _ => false,
        }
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
