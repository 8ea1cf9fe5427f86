//! The sockets under ureq: Unix ones, which it lacks, and TCP ones that notice a cut link while the server computes.

use std::io::{self, ErrorKind, IoSlice, Read};
use std::net::{Ipv4Addr, SocketAddr};
use std::path::PathBuf;
use std::time::{Duration, Instant};

use socket2::{Domain, SockAddr, Socket, TcpKeepalive, Type};
use ureq::config::Config;
use ureq::http::Uri;
use ureq::unversioned::resolver::{DefaultResolver, ResolvedSocketAddrs, Resolver};
use ureq::unversioned::transport::{Buffers, ConnectionDetails, Connector, LazyBuffers, NextTimeout, Transport};

/// A host that acknowledges nothing for this long is lost, however long its answer may take.
const SILENCE: Duration = Duration::from_secs(2);
const BETWEEN_KEEPALIVES: Duration = Duration::from_secs(1);
/// Room for a whole picture, so that it goes in one call.
const BUFFER_BYTES: usize = 320 << 10;
/// A request's head is no longer, and waits for its body, so that the server is woken once.
const MAX_HELD_BYTES: usize = 1024;
/// A program in C has not turned SIGPIPE off. Elsewhere socket2 does that for the whole socket.
#[cfg(target_os = "linux")]
const SEND_FLAGS: i32 = libc::MSG_NOSIGNAL;
#[cfg(not(target_os = "linux"))]
const SEND_FLAGS: i32 = 0;

/// Connects to this file, or else to the host in the URL.
#[derive(Debug)]
pub(crate) struct Dialer(pub(crate) Option<PathBuf>);

/// ureq resolves a name for each request, on a new thread. The [`Dialer`] does that only for each connection.
#[derive(Debug)]
pub(crate) struct Unresolved;

impl Resolver for Unresolved {
    fn resolve(&self, _: &Uri, _: &Config, _: NextTimeout) -> Result<ResolvedSocketAddrs, ureq::Error> {
        let mut addresses = self.empty();
        addresses.push((Ipv4Addr::UNSPECIFIED, 0).into());
        Ok(addresses)
    }
}

impl Connector for Dialer {
    type Out = Stream;

    fn connect(&self, details: &ConnectionDetails, _: Option<()>) -> Result<Option<Stream>, ureq::Error> {
        let socket = match &self.0 {
            Some(path) => {
                let socket = Socket::new(Domain::UNIX, Type::STREAM, None)?;
                socket.set_send_buffer_size(BUFFER_BYTES)?;
                // That also bounds the wait for a server that accepts nothing.
                socket.set_write_timeout(Some(limit(details.timeout).min(SILENCE)))?;
                socket.connect(&SockAddr::unix(path)?)?;
                socket
            }
            None => {
                let addresses = DefaultResolver::default().resolve(details.uri, details.config, details.timeout)?;
                let each = (limit(details.timeout) / addresses.len() as u32).min(SILENCE);
                let mut outcome = Err(ErrorKind::NotFound.into());
                for &address in &addresses {
                    outcome = outcome.or_else(|_| connect_tcp(address, each));
                }
                outcome?
            }
        };
        Ok(Some(Stream { socket, held: Vec::new(), buffers: LazyBuffers::new(BUFFER_BYTES, BUFFER_BYTES) }))
    }
}

fn connect_tcp(address: SocketAddr, timeout: Duration) -> io::Result<Socket> {
    let socket = Socket::new(Domain::for_address(address), Type::STREAM, None)?;
    socket.connect_timeout(&address.into(), timeout)?;
    socket.set_tcp_nodelay(true)?;
    socket.set_tcp_keepalive(&TcpKeepalive::new().with_time(BETWEEN_KEEPALIVES).with_interval(BETWEEN_KEEPALIVES))?;
    #[cfg(target_os = "linux")]
    socket.set_tcp_user_timeout(Some(SILENCE))?;
    Ok(socket)
}

/// A socket takes a time-out of zero to mean none.
fn limit(timeout: NextTimeout) -> Duration {
    (*timeout.after).clamp(Duration::from_millis(1), Duration::from_secs(24 * 3600))
}

#[derive(Debug)]
pub(crate) struct Stream {
    socket: Socket,
    /// What goes out before the next bytes, or before the next read.
    held: Vec<u8>,
    buffers: LazyBuffers,
}

/// Calls `attempt` with the time that is left, again after each signal.
fn until(
    end: Instant,
    timeout: NextTimeout,
    mut attempt: impl FnMut(Duration) -> io::Result<usize>,
) -> Result<usize, ureq::Error> {
    loop {
        let left = end.checked_duration_since(Instant::now()).ok_or(ureq::Error::Timeout(timeout.reason))?;
        match attempt(left.max(Duration::from_millis(1))) {
            Err(error) if matches!(error.kind(), ErrorKind::Interrupted | ErrorKind::WouldBlock) => {}
            outcome => return Ok(outcome?),
        }
    }
}

impl Stream {
    /// Sends what is held, and then `amount` bytes of the output buffer.
    fn flush(&mut self, amount: usize, timeout: NextTimeout) -> Result<(), ureq::Error> {
        let end = Instant::now() + limit(timeout);
        let mut unsent = &mut [IoSlice::new(&self.held), IoSlice::new(&self.buffers.output()[..amount])][..];
        while unsent.iter().any(|piece| !piece.is_empty()) {
            let send = |left| {
                self.socket.set_write_timeout(Some(left))?;
                self.socket.send_vectored_with_flags(unsent, SEND_FLAGS)
            };
            let sent = until(end, timeout, send)?;
            IoSlice::advance_slices(&mut unsent, sent);
        }
        self.held.clear();
        Ok(())
    }
}

impl Transport for Stream {
    fn buffers(&mut self) -> &mut dyn Buffers {
        &mut self.buffers
    }

    fn transmit_output(&mut self, amount: usize, timeout: NextTimeout) -> Result<(), ureq::Error> {
        if self.held.len() + amount > MAX_HELD_BYTES {
            return self.flush(amount, timeout);
        }
        self.held.extend_from_slice(&self.buffers.output()[..amount]);
        Ok(())
    }

    fn await_input(&mut self, timeout: NextTimeout) -> Result<bool, ureq::Error> {
        self.flush(0, timeout)?;
        let room = self.buffers.input_append_buf();
        let receive = |left| self.socket.set_read_timeout(Some(left)).and_then(|()| (&self.socket).read(room));
        let amount = until(Instant::now() + limit(timeout), timeout, receive)?;
        self.buffers.input_appended(amount);
        Ok(amount > 0)
    }

    /// An idle connection is whole only if there is nothing to read from it, not even its end.
    #[cfg(unix)]
    fn is_open(&mut self) -> bool {
        let read = self.socket.recv_with_flags(&mut [std::mem::MaybeUninit::uninit()], libc::MSG_DONTWAIT);
        read.is_err_and(|error| error.kind() == ErrorKind::WouldBlock)
    }

    /// A request that meets a closed connection is sent again.
    #[cfg(not(unix))]
    fn is_open(&mut self) -> bool {
        true
    }
}
