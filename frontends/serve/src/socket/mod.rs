//! A ZeroMQ ROUTER socket. omq-proto speaks the protocol; the connections are kept here, as the server must know which
//! client has left, and must bound what all of them hold together.

mod listener;
mod peer;

use std::collections::HashMap;
use std::io;
use std::sync::Arc;
use std::time::{Duration, Instant};

pub(crate) use listener::{Accepted, Listener};
use mio::{Events, Interest, Poll, Token};
use omq_proto::Message;
pub(crate) use peer::Peer;

use crate::log::Refusals;
use crate::{Address, Error, Settings};

/// Well within the usual limit of 1,024 open files.
pub(crate) const MAX_CONNECTIONS: usize = 256;
const HANDSHAKE_TIMEOUT: Duration = Duration::from_secs(10);
/// What one connection may bring before the others have their turn.
const READ_BYTES: usize = 512 << 10;
/// Listeners have the tokens below that of the first connection.
const FIRST_CONNECTION: usize = 1 << 16;

pub(crate) struct Router {
    poll: Poll,
    events: Events,
    listeners: Vec<Listener>,
    connections: HashMap<Token, Connection>,
    next_token: usize,
    /// Whether callers may be waiting that the poll will not tell of again.
    has_callers: bool,
    max_message_bytes: usize,
    buffer: Vec<u8>,
    refusals: Arc<Refusals>,
}

struct Connection {
    peer: Arc<Peer>,
    opened: Instant,
    /// When it last finished a message.
    heard: Option<Instant>,
    /// The poll tells only of new bytes, so this stays set until a read finds none.
    is_readable: bool,
    /// The memory that its unfinished message takes.
    held: usize,
}

impl Router {
    /// Listens on the addresses in `settings`. A message longer than `max_message_bytes` ends its connection.
    pub(crate) fn bind(settings: &Settings, max_message_bytes: usize, refusals: Arc<Refusals>) -> Result<Self, Error> {
        let poll = Poll::new().map_err(failed)?;
        let mut listeners = Vec::new();
        for address in &settings.addresses {
            let failure = |cause: io::Error| Error::Listen { address: address.to_string(), cause: cause.to_string() };
            let mut listener = Listener::bind(address, settings).map_err(failure)?;
            if listener.is_public {
                tracing::warn!("{address} can be reached from other machines, and the protocol has no authentication");
            }
            poll.registry().register(listener.source(), Token(listeners.len()), Interest::READABLE).map_err(failure)?;
            listeners.push(listener);
        }
        Ok(Self {
            poll,
            events: Events::with_capacity(2 * MAX_CONNECTIONS),
            listeners,
            connections: HashMap::new(),
            next_token: FIRST_CONNECTION,
            has_callers: false,
            max_message_bytes,
            buffer: vec![0; READ_BYTES],
            refusals,
        })
    }

    pub(crate) fn addresses(&self) -> Vec<Address> {
        self.listeners.iter().map(|listener| listener.address.clone()).collect()
    }

    /// Waits up to `timeout` for something to happen, and hands `take` each message that is then whole.
    pub(crate) fn receive(
        &mut self,
        timeout: Duration,
        mut take: impl FnMut(&Arc<Peer>, Message),
    ) -> Result<(), Error> {
        let has_unread = self.connections.values().any(|connection| connection.is_readable);
        match self.poll.poll(&mut self.events, Some(if has_unread { Duration::ZERO } else { timeout })) {
            Err(error) if error.kind() != io::ErrorKind::Interrupted => return Err(failed(error)),
            _ => {}
        }
        for event in &self.events {
            match self.connections.get_mut(&event.token()) {
                Some(connection) => connection.is_readable = true,
                None => self.has_callers = true,
            }
        }
        if self.has_callers {
            self.accept();
        }
        for token in Vec::from_iter(self.connections.keys().copied()) {
            self.read(token, &mut take);
        }
        Ok(())
    }

    fn accept(&mut self) {
        /// So that a storm of connections neither keeps requests waiting, nor pushes out callers that have not been read yet.
        const AT_ONCE: usize = MAX_CONNECTIONS / 4;
        let count = self.listeners.len();
        let is_emptied = |index: usize| {
            let stopped = (0..AT_ONCE)
                .try_for_each(|_| self.listeners[index].accept().and_then(|accepted| self.add(accepted.into_stream())));
            match stopped {
                Err(error) if error.kind() == io::ErrorKind::WouldBlock => return true,
                Err(error) => self.refusals.note_connection(&format!("it cannot be accepted: {error}")),
                Ok(()) => {}
            }
            false
        };
        self.has_callers = Vec::from_iter((0..count).map(is_emptied)).contains(&false);
    }

    fn add(&mut self, mut stream: Box<dyn peer::Stream>) -> io::Result<()> {
        if self.connections.len() >= MAX_CONNECTIONS {
            // One that has never asked anything goes first, so that silent ones cannot lock a working client out.
            let quietest = self.connections.iter().min_by_key(|(_, connection)| (connection.heard, connection.opened));
            let token = *quietest.expect("there are many").0;
            self.refuse(token, &format!("{MAX_CONNECTIONS} connections are open, and it was silent for the longest"));
        }
        let token = Token(self.next_token);
        self.next_token = self.next_token.checked_add(1).unwrap_or(FIRST_CONNECTION);
        self.poll.registry().register(&mut stream, token, Interest::READABLE | Interest::WRITABLE)?;
        let peer = Arc::new(Peer::new(stream, self.max_message_bytes));
        let connection = Connection { peer, opened: Instant::now(), heard: None, is_readable: true, held: 0 };
        self.connections.insert(token, connection);
        Ok(())
    }

    fn read(&mut self, token: Token, take: &mut impl FnMut(&Arc<Peer>, Message)) {
        let Some(connection) = self.connections.get_mut(&token) else { return };
        if connection.heard.is_none()
            && connection.opened.elapsed() > HANDSHAKE_TIMEOUT
            && !connection.peer.has_shaken_hands()
        {
            return self.refuse(token, "it did not finish ZeroMQ's handshake");
        }
        if !connection.is_readable {
            return;
        }
        match connection.peer.read(&mut self.buffer) {
            Ok(peer::Read { messages, held, has_more }) => {
                connection.is_readable = has_more;
                connection.held = held;
                for message in messages {
                    connection.heard = Some(Instant::now());
                    take(&connection.peer, message);
                }
                self.bound_unfinished_messages();
            }
            Err(peer::End::Left) => self.close(token),
            Err(peer::End::Refused(cause)) => self.refuse(token, &cause),
        }
    }

    /// All connections together may hold as much as two of the longest messages.
    fn bound_unfinished_messages(&mut self) {
        let limit = self.max_message_bytes.saturating_mul(2);
        while self.connections.values().fold(0, |sum, connection| connection.held.saturating_add(sum)) > limit {
            let largest = self.connections.iter().max_by_key(|(_, connection)| connection.held);
            let token = *largest.expect("they hold something").0;
            self.refuse(token, &format!("unfinished messages hold over {limit} bytes, and its was the largest"));
        }
    }

    fn refuse(&mut self, token: Token, cause: &str) {
        self.refusals.note_connection(cause);
        self.close(token);
    }

    fn close(&mut self, token: Token) {
        if let Some(connection) = self.connections.remove(&token) {
            connection.peer.close();
        }
    }
}

fn failed(error: io::Error) -> Error {
    Error::Socket(error.to_string())
}
