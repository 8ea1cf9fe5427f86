//! Records the traffic of a run as JSON Lines, which `edgerun-hil replay` can run the driver against.

use std::fmt;
use std::fs::File;
use std::io::{self, Write};
use std::path::Path;
use std::string::{String, ToString};
use std::sync::{Arc, Mutex};
use std::time::Duration;
use std::vec::Vec;

use edgerun_session::{Model, PortPath};
use serde_json::{Value, json};
use sha2::{Digest, Sha256};

use super::firmware::sha256;
use super::stick::lock;
use super::{Attachment, Connection, EdgeTpuSettings};
use crate::{Control, Error, Inbound, Link, Owner, Past, Tensors, Transport, UsbError};

/// The version of the traces that are written. Version 1 is that of the recordings of libedgetpu.
pub const TRACE_FORMAT: u32 = 3;

/// A file that USB traffic is recorded in. It holds the tensors that went to the stick and came back, and only hashes of
/// the model and the firmware. Each line is written at once, so a crash leaves everything before it.
#[derive(Clone)]
pub struct UsbTrace(Arc<Mutex<Option<File>>>);

/// How a trace names a model.
pub(super) struct Label {
    name: String,
    sha256: String,
}

impl Label {
    pub(super) fn of(model: &Model) -> Self {
        Self {
            name: model.path().and_then(Path::file_name).unwrap_or_default().to_string_lossy().into(),
            sha256: sha256(model.bytes()),
        }
    }
}

impl UsbTrace {
    /// Starts a trace in the file at `path`, which is replaced.
    pub fn create(path: impl AsRef<Path>) -> io::Result<Self> {
        let mut file = File::create(path)?;
        writeln!(
            file,
            "{}",
            json!({ "t": "trace", "format": TRACE_FORMAT, "driver": concat!("edgerun ", env!("CARGO_PKG_VERSION")) })
        )?;
        Ok(Self(Arc::new(Mutex::new(Some(file)))))
    }

    fn write(&self, port: PortPath, mut record: Value) {
        record["stick"] = port.to_string().into();
        let mut slot = lock(&self.0);
        let Some(file) = &mut *slot else { return };
        let whole_lines = file.metadata().map(|metadata| metadata.len());
        if let Err(error) = file.write_all(std::format!("{record}\n").as_bytes()) {
            tracing::warn!("the USB trace stops here, as it cannot be written: {error}");
            let _ = whole_lines.and_then(|length| file.set_len(length));
            *slot = None;
        }
    }

    pub(super) fn phase(&self, port: PortPath, name: &str) {
        self.write(port, json!({ "t": "phase", "name": name }));
    }

    pub(super) fn invoke(&self, port: PortPath, label: &Label, owner: Owner, tensors: &Tensors) {
        let record = json!({
            "t": "invoke",
            "model": label.name,
            "model_sha256": label.sha256,
            "instance": owner.model,
            "options_offset": owner.operator,
            "segment": owner.is_segment,
            "inputs": Vec::from_iter(tensors.inputs.iter().map(|input| json!({ "length": input.len(), "data": hex::encode(input) }))),
            "state": hex::encode(&*tensors.state),
        });
        self.write(port, record);
    }

    pub(super) fn result(&self, port: PortPath, outcome: Result<&Tensors, Error>) {
        let describe = |output: &&mut [u8]| json!({ "length": output.len(), "sha256": sha256(output) });
        self.write(
            port,
            match outcome {
                Ok(tensors) => json!({
                    "t": "result",
                    "outputs": Vec::from_iter(tensors.outputs.iter().map(describe)),
                    "state": hex::encode(&*tensors.state),
                }),
                Err(error) => json!({ "t": "error", "message": error.to_string() }),
            },
        );
    }

    /// Records all that passes through `inner`.
    pub(super) fn record(
        &self,
        inner: Connection,
        attachment: Attachment,
        settings: &EdgeTpuSettings,
        past: Past,
    ) -> impl Transport + Send + use<> {
        let ((vid, pid), port) = (attachment.stage.ids(), attachment.port);
        let speed = match inner.link() {
            Link::Usb1 => "usb1",
            Link::Usb2 => "usb2",
            Link::Usb3 => "usb3",
        };
        self.phase(port, "open");
        self.write(
            port,
            json!({
                "t": "open",
                "vid": vid,
                "pid": pid,
                "speed": speed,
                "clock": settings.clock.to_string(),
                "after_failure": past == Past::Failed,
            }),
        );
        Recorder { inner, log: Log { trace: self.clone(), port }, message: None }
    }
}

impl fmt::Debug for UsbTrace {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.debug_struct("UsbTrace").finish_non_exhaustive()
    }
}

struct Log {
    trace: UsbTrace,
    port: PortPath,
}

impl Log {
    /// Writes what `describe` makes of a call that succeeded, if anything, or a `failure` record for the call `name`.
    fn call<T>(
        &self,
        name: &str,
        endpoint: Option<Inbound>,
        outcome: Result<T, UsbError>,
        describe: impl FnOnce(&T) -> Option<Value>,
    ) -> Result<T, UsbError> {
        let record = match &outcome {
            Ok(value) => describe(value),
            Err(error) => {
                let error = std::format!("{error:?}").to_lowercase();
                let mut record = json!({ "t": "failure", "call": name, "error": error });
                endpoint.into_iter().for_each(|endpoint| record["endpoint"] = (endpoint as u8).into());
                Some(record)
            }
        };
        record.into_iter().for_each(|record| self.trace.write(self.port, record));
        outcome
    }
}

/// A message whose payload is still going out.
struct Message {
    header: [u8; 8],
    transfers: Vec<usize>,
    hash: Sha256,
}

struct Recorder {
    inner: Connection,
    log: Log,
    message: Option<Message>,
}

/// Firmware is not the user's to pass on, so its blocks are recorded as hashes.
fn control_record(control: Control, length: usize, field: &str, bytes: &[u8]) -> Option<Value> {
    let Control { request_type, request, value, index } = control;
    let mut record = json!({ "t": "control", "request_type": request_type, "request": request, "value": value, "index": index, "length": length });
    if matches!((request_type, request), (0x21, 1) | (0xa1, 2)) {
        record[std::format!("{field}_length")] = bytes.len().into();
        record[std::format!("{field}_sha256")] = sha256(bytes).into();
    } else {
        record[field] = hex::encode(bytes).into();
    }
    Some(record)
}

/// Adds a transfer to the message, and gives its record when that is whole.
fn advance(slot: &mut Option<Message>, data: &[u8]) -> Option<Value> {
    let Some(message) = slot else {
        *slot = Some(Message { header: data.try_into().ok()?, transfers: Vec::new(), hash: Sha256::new() });
        return None;
    };
    message.hash.update(data);
    message.transfers.push(data.len());
    let length = u64::from_le_bytes(message.header) as u32 as usize;
    let Message { header, transfers, hash } =
        slot.take_if(|message| message.transfers.iter().sum::<usize>() >= length)?;
    let sha256 = hex::encode(hash.finalize());
    Some(
        json!({ "t": "bulk_out", "endpoint": 1, "header": hex::encode(header), "tag": header[4], "length": length, "transfers": transfers, "sha256": sha256 }),
    )
}

/// Writes keep the blocking default, so that records have the order in which a replay meets them.
impl Transport for Recorder {
    fn link(&self) -> Link {
        self.inner.link()
    }

    fn now(&self) -> Duration {
        self.inner.now()
    }

    fn pause(&mut self, duration: Duration) {
        self.inner.pause(duration);
    }

    fn claim(&mut self, interface: u8) -> Result<(), UsbError> {
        self.log
            .call("claim", None, self.inner.claim(interface), |()| Some(json!({ "t": "claim", "number": interface })))
    }

    fn release(&mut self, interface: u8) -> Result<(), UsbError> {
        self.log.call("release", None, self.inner.release(interface), |()| {
            Some(json!({ "t": "release", "number": interface }))
        })
    }

    fn reset(&mut self) -> Result<(), UsbError> {
        let outcome = self.inner.reset();
        self.log
            .trace
            .write(self.log.port, json!({ "t": "reset", "result": if outcome.is_ok() { "ok" } else { "not_found" } }));
        outcome
    }

    fn control_in(&mut self, control: Control, reply: &mut [u8], timeout: Duration) -> Result<usize, UsbError> {
        self.log.call("control", None, self.inner.control_in(control, reply, timeout), |&length| {
            control_record(control, reply.len(), "reply", &reply[..length])
        })
    }

    fn control_out(&mut self, control: Control, data: &[u8], timeout: Duration) -> Result<(), UsbError> {
        self.log.call("control", None, self.inner.control_out(control, data, timeout), |()| {
            control_record(control, data.len(), "data", data)
        })
    }

    fn send(&mut self, data: &[u8], timeout: Duration) -> Result<(), UsbError> {
        self.log.call("bulk_out", None, self.inner.send(data, timeout), |()| advance(&mut self.message, data))
    }

    fn max_queued(&self) -> usize {
        self.inner.max_queued()
    }

    fn queue(&mut self, endpoint: Inbound, length: usize) -> Result<(), UsbError> {
        self.log.call("queue", Some(endpoint), self.inner.queue(endpoint, length), |()| None)
    }

    fn receive(&mut self, endpoint: Inbound, timeout: Duration) -> Result<&[u8], UsbError> {
        let name = ["bulk_in", "event_in", "interrupt_in"][endpoint.index()];
        match self.inner.receive(endpoint, timeout) {
            // A look that finds no fault goes before and after every inference.
            Err(UsbError::Timeout) if endpoint == Inbound::Faults => Err(UsbError::Timeout),
            outcome => self.log.call(name, Some(endpoint), outcome, |data| {
                Some(json!({ "t": name, "endpoint": endpoint as u8, "length": data.len(), "data": hex::encode(data) }))
            }),
        }
    }

    fn cancel(&mut self) {
        self.inner.cancel();
    }
}

impl Drop for Recorder {
    fn drop(&mut self) {
        self.log.trace.write(self.log.port, json!({ "t": "close" }));
    }
}
