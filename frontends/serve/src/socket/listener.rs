//! A listening socket, and the file that an ipc one has.

use std::fs;
use std::io;
use std::net::{Ipv4Addr, SocketAddr, ToSocketAddrs};
#[cfg(unix)]
use std::os::unix::fs::{FileTypeExt, PermissionsExt, chown};
#[cfg(unix)]
use std::os::unix::net::UnixStream;
#[cfg(unix)]
use std::path::Path;
use std::path::PathBuf;

use mio::event::Source;
use mio::net::TcpListener;
#[cfg(unix)]
use mio::net::UnixListener;
use omq_proto::Endpoint;
#[cfg(unix)]
use omq_proto::IpcPath;
use omq_proto::endpoint::Host;

use super::peer::Stream;
use crate::{Address, Settings};

/// For a socket that is given a group and no mode. Connecting takes the permission to write.
#[cfg(unix)]
const GROUP_MODE: u32 = 0o660;

pub(crate) struct Listener {
    /// With the port that was chosen.
    pub(crate) address: Address,
    /// Whether other machines can reach it.
    pub(crate) is_public: bool,
    socket: Socket,
    file: Option<PathBuf>,
}

enum Socket {
    Tcp(TcpListener),
    #[cfg(unix)]
    Unix(UnixListener),
}

pub(crate) enum Accepted {
    Tcp(mio::net::TcpStream),
    #[cfg(unix)]
    Unix(mio::net::UnixStream),
}

impl Accepted {
    pub(crate) fn into_stream(self) -> Box<dyn Stream> {
        match self {
            Self::Tcp(stream) => Box::new(stream),
            #[cfg(unix)]
            Self::Unix(stream) => Box::new(stream),
        }
    }
}

impl Listener {
    #[cfg_attr(not(unix), expect(unused_variables, reason = "the settings are for Unix sockets"))]
    pub(crate) fn bind(address: &Address, settings: &Settings) -> io::Result<Self> {
        #[cfg(unix)]
        let unix =
            |listener, file| Self { address: address.clone(), is_public: false, socket: Socket::Unix(listener), file };
        match &address.0 {
            Endpoint::Tcp { host, port } => {
                let listener = TcpListener::bind(resolve(host, *port)?)?;
                let bound = listener.local_addr()?;
                let address = Address(Endpoint::Tcp { host: Host::Ip(bound.ip()), port: bound.port() });
                Ok(Self { address, is_public: !bound.ip().is_loopback(), socket: Socket::Tcp(listener), file: None })
            }
            #[cfg(unix)]
            Endpoint::Ipc(IpcPath::Filesystem(path)) => {
                vacate(path)?;
                let listener = unix(UnixListener::bind(path)?, Some(path.clone()));
                grant_access(path, settings).and(Ok(listener))
            }
            #[cfg(target_os = "linux")]
            Endpoint::Ipc(IpcPath::Abstract(name)) => {
                use std::os::linux::net::SocketAddrExt;
                let name = std::os::unix::net::SocketAddr::from_abstract_name(name)?;
                Ok(unix(UnixListener::bind_addr(&name)?, None))
            }
            _ => Err(io::ErrorKind::Unsupported.into()),
        }
    }

    pub(crate) fn source(&mut self) -> &mut dyn Source {
        match &mut self.socket {
            Socket::Tcp(listener) => listener,
            #[cfg(unix)]
            Socket::Unix(listener) => listener,
        }
    }

    pub(crate) fn accept(&self) -> io::Result<Accepted> {
        Ok(match &self.socket {
            Socket::Tcp(listener) => {
                let (stream, _) = listener.accept()?;
                stream.set_nodelay(true)?;
                Accepted::Tcp(stream)
            }
            #[cfg(unix)]
            Socket::Unix(listener) => Accepted::Unix(listener.accept()?.0),
        })
    }
}

impl Drop for Listener {
    fn drop(&mut self) {
        let _ = self.file.as_ref().map(fs::remove_file);
    }
}

fn resolve(host: &Host, port: u16) -> io::Result<SocketAddr> {
    match host {
        Host::Ip(address) => Ok((*address, port).into()),
        Host::Name(name) => (&**name, port).to_socket_addrs()?.next().ok_or(io::ErrorKind::NotFound.into()),
        _ => Ok((Ipv4Addr::UNSPECIFIED, port).into()),
    }
}

/// Removes what is at `path`, if that is the socket of a server that has died.
#[cfg(unix)]
fn vacate(path: &Path) -> io::Result<()> {
    let cause = match path.symlink_metadata() {
        Ok(found) if !found.file_type().is_socket() => "a file of that name exists, and is not a socket",
        Ok(_) if UnixStream::connect(path).is_ok() => "another server is listening there",
        Ok(_) => return fs::remove_file(path),
        _ if path.parent().is_some_and(|folder| !folder.as_os_str().is_empty() && !folder.is_dir()) => {
            "its folder does not exist"
        }
        _ => return Ok(()),
    };
    Err(io::Error::other(cause))
}

#[cfg(unix)]
fn grant_access(path: &Path, settings: &Settings) -> io::Result<()> {
    if let Some(group) = settings.socket_group {
        let refusal = |cause| {
            io::Error::other(format!("it cannot be given to group {group}, which this user must be in: {cause}"))
        };
        chown(path, None, Some(group)).map_err(refusal)?;
    }
    let mode = settings.socket_mode.or(settings.socket_group.and(Some(GROUP_MODE)));
    mode.map_or(Ok(()), |mode| fs::set_permissions(path, fs::Permissions::from_mode(mode)))
}
