//! Receives requests, and answers those that take no time.

use std::collections::VecDeque;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::mpsc::{self, SyncSender, TrySendError};
use std::thread;
use std::time::{Duration, Instant};

use omq_tokio::blocking::Socket;
use omq_tokio::{Context, Options, SocketType};

use crate::loader::{Loader, Upload};
use crate::log::one_line;
use crate::protocol::{self, Client, Data, Request};
use crate::{Address, Error, Settings, lock};

/// How soon a signal is noticed.
const TICK: Duration = Duration::from_millis(100);
/// Room for a picture of 1600 x 1600 in floats.
const LEAST_MESSAGE_LIMIT: usize = 32_000_000;
const MAX_UNREAD_MESSAGES: u32 = 8;
const MAX_WAITING_UPLOADS: usize = 8;
/// Longer than Frigate waits. It makes a new handshake after a late reply, and never after a prompt one.
const DELAY_WITHOUT_A_MODEL: Duration = Duration::from_millis(800);
const MAX_DELAYED: usize = 256;
const NO_MODEL: &str = "no model is loaded yet";

/// A detector that is listening.
pub struct Server {
    socket: Socket,
    addresses: Vec<Address>,
    loader: Loader,
    _context: Context,
}

impl Server {
    /// Listens, and then loads the first model, so that a client that comes early is only kept waiting.
    pub fn start(settings: Settings) -> Result<Self, Error> {
        let options = Options {
            // A longer message ends its connection, so an upload that is just too large must still get in to be answered.
            max_message_size: Some(settings.max_upload_bytes.unwrap_or(0).saturating_mul(2).max(LEAST_MESSAGE_LIMIT)),
            recv_hwm: MAX_UNREAD_MESSAGES,
            linger: Some(Duration::from_secs(1)),
            ..Options::default()
        };
        let context = Context::new();
        let socket = context.blocking_socket(SocketType::Router, options);
        let addresses = settings.addresses.iter().map(|address| address.bind(&socket)).collect::<Result<Vec<_>, _>>();
        match addresses.and_then(|addresses| Ok((addresses, Loader::new(settings)?))) {
            Ok((addresses, loader)) => Ok(Self { socket, addresses, loader, _context: context }),
            Err(error) => {
                let _ = socket.close();
                Err(error)
            }
        }
    }

    /// Where it listens, with the port that was chosen for port 0.
    pub fn addresses(&self) -> &[Address] {
        &self.addresses
    }

    /// Serves until `is_stopping` is set, and then answers the requests that it has taken.
    pub fn run(self, is_stopping: &AtomicBool) -> Result<(), Error> {
        self.addresses.iter().for_each(|address| tracing::info!("listening on {address}"));
        let (uploads, waiting) = mpsc::sync_channel(MAX_WAITING_UPLOADS);
        let outcome = thread::scope(|scope| {
            let loader = &self.loader;
            let thread = thread::Builder::new().name("edgerun loader".into());
            thread.spawn_scoped(scope, move || loader.work(&waiting)).map_err(edgerun::Error::Spawn)?;
            self.receive(uploads, is_stopping)
        });
        drop(self.loader);
        let _ = self.socket.close();
        tracing::info!("stopped");
        outcome
    }

    fn receive(&self, uploads: SyncSender<Upload>, is_stopping: &AtomicBool) -> Result<(), Error> {
        let mut delayed: VecDeque<(Client, Instant)> = VecDeque::new();
        while !is_stopping.load(Ordering::Relaxed) {
            match self.socket.recv_timeout(TICK).map(|message| protocol::parse(message, &self.socket)) {
                Ok((client, Ok(Request::Handshake { name }))) => client.answer_handshake(self.has_model(&name)),
                Ok((client, Ok(Request::Upload { name, file }))) => self.queue(Upload { client, name, file }, &uploads),
                Ok((client, Ok(Request::Detect { shape, dtype, tensor }))) => {
                    delayed.extend(self.detect(client, &shape, &dtype, tensor).map(|client| (client, Instant::now())));
                }
                Ok((client, Err(cause))) => self.loader.refusals.refuse(client, &cause),
                Err(omq_tokio::Error::Timeout) => {}
                Err(error) => return Err(Error::Socket(error.to_string())),
            }
            let is_crowded = delayed.len() > MAX_DELAYED;
            if let Some((client, _)) =
                delayed.pop_front_if(|(_, since)| is_crowded || since.elapsed() >= DELAY_WITHOUT_A_MODEL)
            {
                self.loader.refusals.refuse(client, NO_MODEL);
            }
        }
        delayed.into_iter().for_each(|(client, _)| client.send_error(NO_MODEL));
        Ok(())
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

    fn queue(&self, upload: Upload, uploads: &SyncSender<Upload>) {
        let (upload, cause) = match (self.loader.settings.max_upload_bytes, upload.file.bytes().len()) {
            (None, _) => (upload, "uploads are turned off".into()),
            (Some(limit), length) if length > limit => {
                (upload, format!("the upload has {length} bytes, and the limit is {limit}"))
            }
            _ => match uploads.try_send(upload) {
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
        let Some(current) = &mut *current else { return Some(client) };
        match current.detector.submit(client, shape, dtype, tensor) {
            Some((client, cause)) => self.loader.refusals.refuse(client, &cause),
            None => current.used = Instant::now(),
        }
        None
    }
}
