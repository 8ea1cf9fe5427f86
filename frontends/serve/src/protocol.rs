//! Frigate's messages.

use std::sync::Arc;

use edgerun_tasks::Detection;
use omq_proto::Message;
use serde::Deserialize;
use serde_json::json;

use crate::socket::Peer;

/// The rows of a result.
pub(crate) const ROWS: usize = 20;
const RESULT_BYTES: usize = ROWS * 6 * size_of::<f32>();
const MAX_HEADER_BYTES: usize = 16 << 10;
/// Each proxy on the way adds a frame.
const MAX_ENVELOPE_FRAMES: usize = 15;
/// ZeroMQ allows an identity no more.
const MAX_IDENTITY_BYTES: usize = 255;

/// The first frame of a request. `model_type` is not needed, since the model shows how it is decoded.
#[derive(Default, Deserialize)]
#[serde(default)]
struct Header {
    model_request: bool,
    model_data: bool,
    model_name: String,
    shape: Option<Vec<usize>>,
    dtype: Option<String>,
}

pub(crate) enum Request {
    Handshake { name: String },
    Upload { name: String, file: Data },
    Detect { shape: Vec<usize>, dtype: String, tensor: Data },
}

/// The frame after the header, which is empty if there is none.
pub(crate) struct Data(Message);

impl Data {
    pub(crate) fn bytes(&self) -> &[u8] {
        self.0.part_slice(0).unwrap_or_default()
    }
}

/// The way back to the sender of one request. Each reply uses it up.
pub(crate) struct Client {
    pub(crate) peer: Arc<Peer>,
    envelope: Vec<Vec<u8>>,
}

/// Splits a message from `peer`.
pub(crate) fn parse(mut message: Message, peer: &Arc<Peer>) -> (Client, Result<Request, String>) {
    // The envelope is all up to an empty frame. A DEALER may leave that out.
    let is_empty = |index: &usize| message.part_slice(*index).is_some_and(<[u8]>::is_empty);
    let may_be_identity =
        |index: &usize| message.part_slice(*index).is_some_and(|frame| frame.len() <= MAX_IDENTITY_BYTES);
    let length = (0..MAX_ENVELOPE_FRAMES).take_while(may_be_identity).find(is_empty).map_or(0, |last| last + 1);
    let envelope = (0..length).flat_map(|_| message.pop_front()).map(|frame| frame.to_vec()).collect();
    (Client { peer: Arc::clone(peer), envelope }, request(message))
}

fn request(mut message: Message) -> Result<Request, String> {
    let header = message.pop_front().unwrap_or_default();
    if header.len() > MAX_HEADER_BYTES || !header.trim_ascii_start().starts_with(b"{") {
        return Err(format!("the first frame is not a JSON object of at most {MAX_HEADER_BYTES} bytes"));
    }
    match serde_json::from_slice(&header).map_err(|error| format!("the first frame cannot be read: {error}"))? {
        _ if message.len() > 1 => Err(format!("the request has {} frames, and takes at most 2", message.len() + 1)),
        Header { model_data: true, model_name: name, .. } => Ok(Request::Upload { name, file: Data(message) }),
        Header { model_request: true, model_name: name, .. } => Ok(Request::Handshake { name }),
        Header { shape: Some(shape), dtype: Some(dtype), .. } => {
            Ok(Request::Detect { shape, dtype, tensor: Data(message) })
        }
        _ => Err("the first frame has neither model_request, nor model_data, nor shape and dtype".into()),
    }
}

impl Client {
    pub(crate) fn answer_handshake(self, outcome: Result<(), String>) {
        self.send_status("model_available", outcome);
    }

    pub(crate) fn answer_upload(self, outcome: Result<(), String>) {
        self.send_status("model_saved", outcome);
    }

    /// The best come first, as Frigate stops at the first low score.
    pub(crate) fn send_detections(self, detections: &[Detection]) {
        let row = |found: &Detection| {
            let [left, top, right, bottom] = found.bounds.map(|edge| edge.clamp(0.0, 1.0));
            [found.index as f32, found.score, top, left, bottom, right]
        };
        let mut rows = Vec::from_iter(detections.iter().flat_map(row).flat_map(f32::to_le_bytes));
        rows.resize(RESULT_BYTES, 0);
        self.send([rows]);
    }

    /// The protocol has no errors, so this is a result without rows.
    pub(crate) fn send_error(self, cause: &str) {
        self.send([
            json!({"shape": [ROWS, 6], "dtype": "float32", "error": cause}).to_string().into(),
            vec![0; RESULT_BYTES],
        ]);
    }

    fn send_status(self, key: &str, outcome: Result<(), String>) {
        let mut status = json!({key: outcome.is_ok(), "model_loaded": outcome.is_ok()});
        if let Err(cause) = outcome {
            status["error"] = cause.into();
        }
        self.send([status.to_string().into()]);
    }

    fn send<const N: usize>(self, frames: [Vec<u8>; N]) {
        self.peer.send(&Message::multipart(self.envelope.into_iter().chain(frames)));
    }
}
