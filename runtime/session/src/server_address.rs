//! Where another process's `edgerun serve --http` listens.

use std::fmt;
use std::path::Path;
use std::sync::Arc;

/// `http://HOST:PORT`, perhaps with the path that a proxy adds, or `unix:PATH`. It comes of parsing a [`Device`](crate::Device).
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct ServerAddress(Arc<str>);

impl ServerAddress {
    /// From the parts of a device's name before and after its first colon.
    pub(crate) fn parse(scheme: &str, rest: &str) -> Option<Self> {
        if scheme == "unix" {
            return (!rest.is_empty()).then(|| Self(format!("unix:{rest}").into()));
        }
        let place = rest.strip_prefix("//")?.trim_end_matches('/');
        // That leaves out a password, which would show in every result.
        let is_plain = place.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-._~:/[]%".contains(&byte));
        let authority = place.split('/').next()?;
        let has_valid_port = match authority.rsplit_once(':').filter(|_| !authority.ends_with(']')) {
            Some((host, port)) => !host.is_empty() && port.parse::<u16>().is_ok(),
            None => !authority.is_empty(),
        };
        (is_plain && has_valid_port).then(|| Self(format!("http://{place}").into()))
    }

    /// The socket's file, if it is a Unix socket.
    pub fn socket_path(&self) -> Option<&Path> {
        self.0.strip_prefix("unix:").map(Path::new)
    }
}

impl fmt::Display for ServerAddress {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.pad(&self.0)
    }
}
