//! One connection. The router's thread reads from it, and any thread may reply. Nothing here blocks.

use std::io::{self, ErrorKind};
use std::sync::{Mutex, OnceLock};
use std::time::Instant;

use omq_proto::proto::connection::{Connection, ConnectionConfig, Role};
use omq_proto::{Message, SocketType};

use crate::lock;

/// The replies that may wait for a client which does not read them.
const MAX_UNSENT_BYTES: usize = 256 << 10;
/// The codec keeps each read as a chunk, which takes about this much beside its bytes.
const CHUNK_OVERHEAD: usize = 64;
/// A frame of 2 bytes takes up to this many times as much once it is parsed.
const FRAME_GROWTH: usize = 32;

pub(crate) trait Stream: io::Read + io::Write + mio::event::Source + Send {}

impl<S: io::Read + io::Write + mio::event::Source + Send> Stream for S {}

pub(crate) struct Peer {
    /// None once it is closed.
    wire: Mutex<Option<Wire>>,
    closed: OnceLock<Instant>,
    /// When a frame of its was last started.
    pub(crate) last_turn: Mutex<Option<Instant>>,
}

struct Wire {
    stream: Box<dyn Stream>,
    codec: Connection,
    /// What has come since the last whole message.
    unfinished_bytes: usize,
    unfinished_chunks: usize,
}

pub(super) struct Read {
    pub(super) messages: Vec<Message>,
    /// The most memory that an unfinished message can be taking.
    pub(super) held: usize,
    pub(super) has_more: bool,
}

/// Why a connection is over.
pub(super) enum End {
    Left,
    Refused(String),
}

impl From<omq_proto::Error> for End {
    fn from(error: omq_proto::Error) -> Self {
        Self::Refused(error.to_string())
    }
}

impl Peer {
    pub(super) fn new(stream: Box<dyn Stream>, max_message_bytes: usize) -> Self {
        let codec = Connection::new(
            ConnectionConfig::new(Role::Server, SocketType::Router).max_message_size(max_message_bytes),
        );
        let wire = Wire { stream, codec, unfinished_bytes: 0, unfinished_chunks: 0 };
        Self { wire: Mutex::new(Some(wire)), closed: OnceLock::new(), last_turn: Mutex::default() }
    }

    /// When it was closed, by either side.
    pub(crate) fn closed(&self) -> Option<Instant> {
        self.closed.get().copied()
    }

    pub(super) fn close(&self) {
        self.closed.get_or_init(Instant::now);
        *lock(&self.wire) = None;
    }

    pub(super) fn has_shaken_hands(&self) -> bool {
        lock(&self.wire).as_ref().is_some_and(|wire| wire.codec.is_ready())
    }

    /// Sends `message` as far as the client takes it now. The rest goes with later reads, unless too much is waiting.
    pub(crate) fn send(&self, message: &Message) {
        let mut wire = lock(&self.wire);
        if let Some(wire) = wire.as_mut().filter(|wire| wire.codec.pending_transmit_size() < MAX_UNSENT_BYTES) {
            let _ = wire.codec.send_message(message);
            wire.flush();
        }
    }

    /// Takes in up to a `buffer` of what has come.
    pub(super) fn read(&self, buffer: &mut [u8]) -> Result<Read, End> {
        let mut wire = lock(&self.wire);
        let wire = wire.as_mut().ok_or(End::Left)?;
        wire.flush();
        let (length, has_more) = match wire.stream.read(buffer) {
            Ok(length @ 1..) => (length, true),
            Err(error) if error.kind() == ErrorKind::WouldBlock => (0, false),
            Err(error) if error.kind() == ErrorKind::Interrupted => (0, true),
            Ok(0) | Err(_) => return Err(End::Left),
        };
        let messages = wire.parse(&buffer[..length])?;
        Ok(Read { messages, held: wire.held()?, has_more })
    }
}

impl Wire {
    /// A write that fails means that the client has left, which the next read finds.
    fn flush(&mut self) {
        while self.codec.has_pending_transmit() {
            let written = self.stream.write_vectored(&self.codec.transmit_chunks_capped(64));
            let Ok(length @ 1..) = written else { return };
            self.codec.advance_transmit(length);
        }
    }

    fn parse(&mut self, bytes: &[u8]) -> Result<Vec<Message>, End> {
        self.codec.handle_input(bytes.to_vec().into())?;
        self.flush();
        while self.codec.has_pending_input() {
            if self.codec.input_blocked_on_output() {
                return Err(End::Refused("it sends heartbeats, and does not read their answers".into()));
            }
            self.codec.resume_input()?;
            self.flush();
        }
        while self.codec.poll_event().is_some() {}
        let messages = Vec::from_iter(std::iter::from_fn(|| self.codec.poll_message()));
        if messages.is_empty() {
            self.unfinished_bytes = self.unfinished_bytes.saturating_add(bytes.len());
            self.unfinished_chunks += usize::from(!bytes.is_empty());
        } else {
            // At most the rest of this read is left, which the cap on connections bounds.
            self.unfinished_bytes = 0;
            self.unfinished_chunks = 0;
        }
        Ok(messages)
    }

    fn held(&self) -> Result<usize, End> {
        let last_frame = self.codec.peek_next_frame_payload_size()?.map_or(0, |frame| frame.buffered_payload_prefix);
        let earlier_frames = self.unfinished_bytes.saturating_sub(last_frame).saturating_mul(FRAME_GROWTH);
        Ok(earlier_frames.saturating_add(last_frame).saturating_add(self.unfinished_chunks * CHUNK_OVERHEAD))
    }
}
