//! Starts and stops the server. For Frigate it receives requests, and answers those that take no time.

use std::collections::VecDeque;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::mpsc::{self, SyncSender, TrySendError};
use std::thread;
use std::time::{Duration, Instant};

use edgerun::edgetpu::Clock;

use crate::http::HttpServer;
use crate::loader::{Loader, Upload};
use crate::log::{Refusals, one_line};
use crate::protocol::{self, Client, Data, Request};
use crate::socket::Router;
use crate::{Address, Error, HttpAddress, Settings, lock};

/// How soon a signal is noticed.
const TICK: Duration = Duration::from_millis(100);
/// Room for a picture of 1600 x 1600 in floats.
const LEAST_MESSAGE_LIMIT: usize = 32_000_000;
const MAX_WAITING_UPLOADS: usize = 8;
/// Longer than Frigate waits, by default and as the guide sets it. It makes a new handshake after a late reply, and never after a prompt one.
const DELAY_WITHOUT_A_MODEL: Duration = Duration::from_millis(1200);
const MAX_DELAYED: usize = 256;
const NO_MODEL: &str = "no model is loaded yet";

/// A server that is listening.
pub struct Server {
    frigate: Option<(Router, Loader)>,
    addresses: Vec<Address>,
    http: Option<HttpServer>,
    http_addresses: Vec<HttpAddress>,
}

impl Server {
    /// Listens, and then loads Frigate's first model, so that a client that comes early is only kept waiting.
    pub fn start(settings: Settings) -> Result<Self, Error> {
        let refusals = Arc::<Refusals>::default();
        let http = settings.http.as_ref().map(|http| HttpServer::bind(&settings, http, Arc::clone(&refusals)));
        let http = http.transpose()?;
        let serves_frigate = http.is_none() || !settings.addresses.is_empty();
        let frigate = serves_frigate.then(|| start_for_frigate(settings, refusals)).transpose()?;
        Ok(Self {
            addresses: frigate.iter().flat_map(|(router, _)| router.addresses()).collect(),
            http_addresses: http.iter().flat_map(HttpServer::addresses).collect(),
            frigate,
            http,
        })
    }

    /// Where it listens for Frigate, with the port that was chosen for port 0.
    pub fn addresses(&self) -> &[Address] {
        &self.addresses
    }

    /// The same for HTTP.
    pub fn http_addresses(&self) -> &[HttpAddress] {
        &self.http_addresses
    }

    /// Serves until `is_stopping` is set, and then answers the requests that it has taken.
    pub fn run(self, is_stopping: &AtomicBool) -> Result<(), Error> {
        self.addresses.iter().for_each(|address| tracing::info!("listening on {address}"));
        self.http_addresses.iter().for_each(|address| tracing::info!("listening on {address}"));
        let has_failed = &AtomicBool::new(false);
        let outcome = thread::scope(|scope| {
            if let Some(http) = self.http {
                let thread = thread::Builder::new().name("edgerun http".into());
                thread.spawn_scoped(scope, move || http.run(is_stopping, has_failed)).map_err(edgerun::Error::Spawn)?;
            }
            let outcome = self.frigate.map_or(Ok(()), |(router, loader)| serve_frigate(router, loader, is_stopping));
            outcome.inspect_err(|_| has_failed.store(true, Ordering::Relaxed))
        });
        tracing::info!("stopped");
        outcome
    }
}

fn start_for_frigate(settings: Settings, refusals: Arc<Refusals>) -> Result<(Router, Loader), Error> {
    if let Some(driver) = &settings.watched_sticks {
        tracing::info!("{}", describe_clock(driver.settings().clock));
    }
    // A longer message ends its connection, so an upload that is just too large must still get in to be answered.
    let max_message_bytes = settings.max_upload_bytes.unwrap_or(0).saturating_mul(2).max(LEAST_MESSAGE_LIMIT);
    let router = Router::bind(&settings, max_message_bytes, Arc::clone(&refusals))?;
    Ok((router, Loader::new(settings, refusals)?))
}

fn serve_frigate(mut router: Router, loader: Loader, is_stopping: &AtomicBool) -> Result<(), Error> {
    let (uploads, waiting) = mpsc::sync_channel(MAX_WAITING_UPLOADS);
    let outcome = thread::scope(|scope| {
        let loader = &loader;
        let thread = thread::Builder::new().name("edgerun loader".into());
        thread.spawn_scoped(scope, move || loader.work(&waiting)).map_err(edgerun::Error::Spawn)?;
        Desk { loader, uploads, delayed: VecDeque::new() }.work(&mut router, is_stopping)
    });
    // The last replies go out before the connections close.
    drop(loader);
    drop(router);
    outcome
}

fn describe_clock(clock: Clock) -> String {
    match clock {
        Clock::Max => "Coral sticks run at 500 MHz, as with Frigate's own driver".into(),
        Clock::Standard => "Coral sticks run at 250 MHz; --clock max gives the 500 MHz of Frigate's own driver".into(),
        _ => format!("Coral sticks run at the {clock} clock; --clock max gives the 500 MHz of Frigate's own driver"),
    }
}

/// What the server's own thread does with each request.
struct Desk<'a> {
    loader: &'a Loader,
    uploads: SyncSender<Upload>,
    /// The frames that came before any model, and when.
    delayed: VecDeque<(Client, Instant)>,
}

impl Desk<'_> {
    fn work(mut self, router: &mut Router, is_stopping: &AtomicBool) -> Result<(), Error> {
        while !is_stopping.load(Ordering::Relaxed) {
            router.receive(TICK, |peer, message| {
                let (client, request) = protocol::parse(message, peer);
                self.handle(client, request);
            })?;
            self.answer_delayed();
        }
        self.delayed.into_iter().for_each(|(client, _)| client.send_error(NO_MODEL));
        Ok(())
    }

    fn handle(&mut self, client: Client, request: Result<Request, String>) {
        match request {
            Ok(Request::Handshake { name }) => client.answer_handshake(self.has_model(&name)),
            Ok(Request::Upload { name, file }) => self.queue(Upload { client, name, file }),
            Ok(Request::Detect { shape, dtype, tensor }) => {
                let without_model = self.detect(client, &shape, &dtype, tensor);
                self.delayed.extend(without_model.map(|client| (client, Instant::now())));
                self.answer_delayed();
            }
            Err(cause) => self.loader.refusals.refuse(client, &cause),
        }
    }

    fn answer_delayed(&mut self) {
        loop {
            let is_crowded = self.delayed.len() > MAX_DELAYED;
            let due = self.delayed.pop_front_if(|(_, since)| is_crowded || since.elapsed() >= DELAY_WITHOUT_A_MODEL);
            let Some((client, _)) = due else { return };
            self.loader.refusals.refuse(client, NO_MODEL);
        }
    }

    /// A name is no hash. It holds while clients are at work, which covers a reconnect. After a pause, such as a restart
    /// of Frigate, the file may have changed and is asked for again.
    fn has_model(&self, name: &str) -> Result<(), String> {
        let settings = &self.loader.settings;
        match &mut *lock(&self.loader.current) {
            Some(current)
                if current.name.as_deref() == Some(name)
                    && (current.is_given || current.used.elapsed() < settings.name_lifetime) =>
            {
                current.used = Instant::now();
                self.loader.is_in_doubt.store(false, Ordering::Relaxed);
                Ok(())
            }
            _ if settings.max_upload_bytes.is_some() => Err("the model must be uploaded".into()),
            current => {
                let own = current.as_ref().and_then(|current| current.name.as_deref()).unwrap_or_default();
                let cause = format!("{:?} is asked for, {own:?} is served, and uploads are turned off", one_line(name));
                self.loader.refusals.note(&cause);
                Err(cause)
            }
        }
    }

    fn queue(&self, upload: Upload) {
        let (upload, cause) = match (self.loader.settings.max_upload_bytes, upload.file.bytes().len()) {
            (None, _) => (upload, "uploads are turned off".into()),
            (Some(limit), length) if length > limit => {
                (upload, format!("the upload has {length} bytes, and the limit is {limit}"))
            }
            _ => match self.uploads.try_send(upload) {
                Ok(()) => return,
                Err(TrySendError::Full(upload) | TrySendError::Disconnected(upload)) => {
                    (upload, "too many uploads are waiting".into())
                }
            },
        };
        self.loader.refusals.note(&cause);
        upload.client.answer_upload(Err(cause));
    }

    /// Hands the client back if there is no model.
    fn detect(&self, client: Client, shape: &[usize], dtype: &str, tensor: Data) -> Option<Client> {
        let mut current = lock(&self.loader.current);
        let Some(current) = current.as_mut().filter(|_| !self.loader.is_in_doubt.load(Ordering::Relaxed)) else {
            return Some(client);
        };
        let refused = match &current.detector {
            Ok(detector) => detector.submit(client, shape, dtype, tensor),
            Err(cause) => Some((client, cause.clone())),
        };
        match refused {
            Some((client, cause)) => self.loader.refusals.refuse(client, &cause),
            None => current.used = Instant::now(),
        }
        None
    }
}
