//! Accepts connections, gives each a thread, and bounds their number and their idleness.

use std::convert::Infallible;
use std::io::{self, Write};
use std::pin::pin;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex};
use std::thread;
use std::time::{Duration, Instant};

use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper_util::rt::TokioIo;
use mio::{Events, Interest, Poll};
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::sync::Notify;

use super::turns::Client;
use super::{HttpAddress, HttpSettings, Service};
use crate::log::Refusals;
use crate::metrics::Protocol;
use crate::queue::Dropped;
use crate::socket::{Accepted, Listener};
use crate::{Error, Settings, lock};

/// Each takes four open files. With ZeroMQ's, that is within the usual limit of 1,024.
const MAX_CONNECTIONS: usize = 128;
/// How soon a signal, an idle connection or an expired sequence is noticed.
const TICK: Duration = Duration::from_millis(100);
/// At a stop, what a client has to finish sending or reading.
const FAREWELL: Duration = Duration::from_secs(1);
/// What a new connection has to send its first request.
const GRACE: Duration = Duration::from_secs(1);
const FULL: &str = r#"{"error":"every connection has a request waiting","code":"overloaded"}"#;

pub(crate) struct HttpServer {
    poll: Poll,
    listeners: Vec<Listener>,
    service: Service,
}

/// What the accepting thread knows of a connection.
pub(super) struct Connection {
    pub(super) client: Client,
    activity: Mutex<Activity>,
    closing: Notify,
}

#[derive(Clone, Copy)]
struct Activity {
    /// Whether it has sent a request that was let in.
    is_admitted: bool,
    /// Whether it waits for the server.
    is_busy: bool,
    last: Instant,
}

impl Connection {
    pub(super) fn note_progress(&self) {
        let mut activity = lock(&self.activity);
        activity.is_admitted = true;
        activity.last = Instant::now();
    }

    pub(super) fn set_busy(&self, is_busy: bool) {
        let mut activity = lock(&self.activity);
        activity.is_busy = is_busy;
        activity.last = Instant::now();
    }

    fn activity(&self) -> Activity {
        *lock(&self.activity)
    }
}

/// A connection that is open. Dropping this closes it.
struct Open(Arc<Connection>);

impl Drop for Open {
    fn drop(&mut self) {
        self.0.closing.notify_one();
    }
}

impl Open {
    fn has_ended(&self) -> bool {
        Arc::strong_count(&self.0) == 1
    }

    fn has_been_idle_for(&self, time: Duration) -> bool {
        let activity = self.0.activity();
        !activity.is_busy && activity.last.elapsed() >= time
    }
}

impl HttpServer {
    pub(crate) fn bind(settings: &Settings, http: &HttpSettings, refusals: Arc<Refusals>) -> Result<Self, Error> {
        let service = Service::new(settings, http, refusals)?;
        let poll = Poll::new().map_err(|error| Error::Socket(error.to_string()))?;
        let mut listeners = Vec::new();
        for address in &http.addresses {
            let failure =
                |cause: &dyn ToString| Error::Listen { address: address.to_string(), cause: cause.to_string() };
            let mut listener = Listener::bind(&address.0, settings).map_err(|cause| failure(&cause))?;
            if listener.is_public && http.token.is_none() {
                return Err(failure(&"other machines can reach it, so it needs --token-file"));
            }
            if settings.options.listed_devices().iter().any(|device| device.to_string() == address.to_string()) {
                return Err(failure(&"--device or EDGERUN_DEVICE names it, so the server would be its own device"));
            }
            let registered = poll.registry().register(listener.source(), mio::Token(0), Interest::READABLE);
            registered.map_err(|cause| failure(&cause))?;
            listeners.push(listener);
        }
        Ok(Self { poll, listeners, service })
    }

    pub(crate) fn addresses(&self) -> Vec<HttpAddress> {
        self.listeners.iter().map(|listener| HttpAddress(listener.address.clone())).collect()
    }

    /// Serves until `is_stopping` or `has_failed` is set, and then answers the requests that it has taken.
    pub(crate) fn run(self, is_stopping: &AtomicBool, has_failed: &AtomicBool) {
        let Self { mut poll, listeners, service } = self;
        let (service, mut events) = (&service, Events::with_capacity(8));
        thread::scope(|scope| {
            let mut open: Vec<Open> = Vec::new();
            while ![is_stopping, has_failed].iter().any(|flag| flag.load(Ordering::Relaxed)) {
                // Only a signal makes it fail. Every listener is tried in any case.
                let _ = poll.poll(&mut events, Some(TICK));
                service.store.expire_sequences();
                open.retain(|open| !open.has_ended() && !open.has_been_idle_for(service.http.idle_timeout));
                for listener in &listeners {
                    let callers = std::iter::from_fn(|| listener.accept().ok());
                    for accepted in callers.take(MAX_CONNECTIONS) {
                        match make_room(&mut open) {
                            true => open.extend(service.start(accepted, scope)),
                            false => service.turn_away(accepted),
                        }
                    }
                }
            }
            drop(listeners);
            let stopped = Instant::now();
            while !open.is_empty() {
                // A reply that has just been made must still get out.
                open.retain(|open| !open.has_ended() && !open.has_been_idle_for(TICK * 2));
                if stopped.elapsed() > service.settings.max_wait.saturating_add(FAREWELL) {
                    open.clear();
                }
                thread::sleep(TICK / 10);
            }
        });
    }
}

/// Closes the longest idle connection if there are too many. One that has long sent no request that was let in goes first.
fn make_room(open: &mut Vec<Open>) -> bool {
    open.retain(|open| !open.has_ended());
    if open.len() < MAX_CONNECTIONS {
        return true;
    }
    let idle = open.iter().map(|open| open.0.activity()).enumerate().filter(|(_, activity)| !activity.is_busy);
    let longest =
        idle.min_by_key(|(_, activity)| (activity.is_admitted || activity.last.elapsed() < GRACE, activity.last));
    longest.map(|(position, _)| open.swap_remove(position)).is_some()
}

impl Service {
    fn turn_away(&self, accepted: Accepted) {
        self.refusals.note_connection("every connection has a request waiting");
        self.refusals.metrics.count_drop(Protocol::Http, Dropped::Crowded);
        let head = "HTTP/1.1 503 Service Unavailable\r\nconnection: close\r\ncontent-type: application/json";
        let reply = format!("{head}\r\ncontent-length: {}\r\n\r\n{FULL}", FULL.len());
        let _ = accepted.into_stream().write_all(reply.as_bytes());
    }

    fn start<'scope>(&'scope self, accepted: Accepted, scope: &'scope thread::Scope<'scope, '_>) -> Option<Open> {
        let started = match accepted {
            Accepted::Tcp(stream) => self.spawn(scope, || {
                let stream = tokio::net::TcpStream::from_std(stream.into())?;
                Ok((Client::Host(stream.peer_addr()?.ip()), stream))
            }),
            #[cfg(unix)]
            Accepted::Unix(stream) => self.spawn(scope, || {
                let stream = tokio::net::UnixStream::from_std(stream.into())?;
                Ok((Client::Process(stream.peer_cred()?.pid()), stream))
            }),
        };
        started.inspect_err(|error| self.refusals.note_connection(&error.to_string())).ok()
    }

    /// Starts the thread of the connection that `adopt` hands to its runtime.
    fn spawn<'scope, S: AsyncRead + AsyncWrite + Unpin + Send + 'static>(
        &'scope self,
        scope: &'scope thread::Scope<'scope, '_>,
        adopt: impl FnOnce() -> io::Result<(Client, S)>,
    ) -> io::Result<Open> {
        let runtime = tokio::runtime::Builder::new_current_thread().enable_io().enable_time().build()?;
        let (client, stream) = {
            let _context = runtime.enter();
            adopt()?
        };
        let stream: Box<dyn Stream> = Box::new(stream);
        let activity = Mutex::new(Activity { is_admitted: false, is_busy: false, last: Instant::now() });
        let connection = Arc::new(Connection { client, activity, closing: Notify::new() });
        let open = Open(Arc::clone(&connection));
        let serve = move || runtime.block_on(self.serve(stream, &connection));
        thread::Builder::new().name("edgerun http".into()).spawn_scoped(scope, serve)?;
        Ok(open)
    }

    async fn serve(&self, stream: Box<dyn Stream>, connection: &Connection) {
        let answer = service_fn(|request| async { Ok::<_, Infallible>(self.answer(request, connection).await) });
        let served = pin!(http1::Builder::new().serve_connection(TokioIo::new(stream), answer));
        tokio::select! {
            outcome = served => {
                if let Some(error) = outcome.err().filter(hyper::Error::is_parse) {
                    self.refusals.note_connection(&format!("it does not speak HTTP/1: {error}"));
                }
            }
            () = connection.closing.notified() => {}
        }
    }
}

/// One type for both kinds of socket keeps one copy of hyper in the program.
trait Stream: AsyncRead + AsyncWrite + Unpin + Send {}

impl<S: AsyncRead + AsyncWrite + Unpin + Send> Stream for S {}
