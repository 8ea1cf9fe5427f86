//! One session's model on a server.

use std::io::Read;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::thread;
use std::time::{Duration, Instant};

use edgerun_session::driver::remote::{Call, Failure, Remote, Reply};
use edgerun_session::{DeviceError, Model, TensorInfo};
use ureq::Body;
use ureq::http::Response;

use crate::link::{self, Fault, Link, Request};
use crate::protocol::{self, Inference, JSON_LENGTH, Parameters, Tensor, code};

/// The slowest link that an upload is given time for, in bytes a second.
const SLOWEST_UPLOAD: u64 = 250_000;
/// A model is sent again if the server has dropped it, and a request if the server was overloaded.
const ATTEMPTS: u32 = 4;
const FIRST_BACKOFF: Duration = Duration::from_millis(20);
const MAX_REPEATING: Duration = Duration::from_secs(1);
/// How long a server whose own device has failed is passed over.
const DEVICE_REST: Duration = Duration::from_millis(200);
/// A sequence that is not ended in this time is left to expire.
const FAREWELL_TIMEOUT: Duration = Duration::from_millis(500);
const MAX_JSON_BYTES: usize = 16 << 20;

pub(crate) struct ServedModel {
    link: Arc<Link>,
    model: Model,
    /// That of the model's hash, on the server.
    path: String,
    sequence: Option<Mutex<Sequence>>,
}

/// The invocations that share a state on the server. The server checks their count, so that neither a lost state nor an
/// invocation whose answer was lost goes unnoticed.
struct Sequence {
    /// Each start has a new one, so that a start which arrives late cannot replace a later state.
    id: Option<String>,
    answered: u64,
}

fn new_sequence() -> Mutex<Sequence> {
    Mutex::new(Sequence { id: None, answered: 0 })
}

fn new_id() -> String {
    // A forked child has its parent's random state.
    format!("{:032x}-{}", fastrand::u128(..), std::process::id())
}

impl ServedModel {
    pub(crate) fn open(link: Arc<Link>, model: &Model, has_state: bool) -> Result<Self, DeviceError> {
        let path = format!("/v2/models/{}", protocol::hash_name(model.bytes()));
        let served = Self { link, model: model.clone(), path, sequence: has_state.then(new_sequence) };
        let found = served.link.send(&Request::bare("GET", &format!("{}/ready", served.path), served.link.timeout));
        let outcome = match found {
            Err(Fault::Refused { status: 404, .. }) => served.upload(None),
            other => other.map(drop),
        };
        match outcome {
            Err(fault @ Fault::Unreachable { .. }) => served.link.lose(&served.link.explain(&fault)),
            // The first call uploads it.
            Err(fault) if fault.has_code(code::OVERLOADED) => {}
            other => other.map_err(|fault| served.link.explain(&fault))?,
        }
        Ok(served)
    }

    fn upload(&self, latest: Option<Instant>) -> Result<(), Fault> {
        let file = self.model.bytes();
        let own =
            link::after(self.link.timeout.saturating_add(Duration::from_secs(file.len() as u64 / SLOWEST_UPLOAD)));
        let deadline = latest.map_or(own, |latest| latest.min(own));
        self.link.send(&Request { method: "PUT", path: &self.path, json: &[], binary: &[file], deadline }).map(drop)
    }

    fn sequence(&self) -> Option<MutexGuard<'_, Sequence>> {
        self.sequence.as_ref().map(|sequence| sequence.lock().unwrap_or_else(PoisonError::into_inner))
    }

    /// Frees the state on the server, if that can be reached.
    fn end(&self, sequence: &mut Sequence) {
        if let Some(id) = sequence.id.take().filter(|_| self.status().is_ok()) {
            let path = format!("{}/sequences/{id}", self.path);
            let _ = self.link.send(&Request::bare("DELETE", &path, FAREWELL_TIMEOUT));
        }
    }

    fn describe(&self, call: &Call, sequence: Option<&Sequence>) -> Vec<u8> {
        let names = protocol::names("input", call.inputs).into_iter();
        let inputs = names.zip(call.inputs).map(|(name, input)| Tensor::binary(name, input, input.byte_count()));
        let parameters = Parameters {
            binary_data_output: true,
            sequence_id: sequence.and_then(|sequence| serde_json::value::to_raw_value(&sequence.id).ok()),
            sequence_start: sequence.is_some_and(|sequence| sequence.answered == 0),
            sequence_step: sequence.map(|sequence| sequence.answered),
            signature: self.model.signature().map(Into::into),
            any_shape: call.frees_all_axes,
            ..Parameters::default()
        };
        let request = Inference { inputs: inputs.collect(), parameters: Some(parameters), ..Inference::default() };
        serde_json::to_vec(&request).expect("it has only strings and numbers")
    }

    fn infer(&self, call: &Call, json: &[u8]) -> Result<Reply, Fault> {
        let path = &format!("{}/infer", self.path);
        let started = Instant::now();
        let mut attempt = 1;
        let mut own = link::after(self.link.timeout);
        loop {
            let deadline = call.deadline.map_or(own, |deadline| deadline.min(own));
            let mut fault = match self.link.send(&Request { method: "POST", path, json, binary: call.data, deadline }) {
                Ok(reply) => return read_reply(reply, call.outputs),
                Err(fault) if attempt == ATTEMPTS => return Err(fault),
                Err(fault) => Some(fault),
            };
            if fault.as_ref().is_some_and(|fault| fault.has_code(code::UNKNOWN_MODEL)) {
                let start = Instant::now();
                fault = self.upload(call.deadline).err();
                own += start.elapsed();
            }
            let backoff = FIRST_BACKOFF * attempt * attempt;
            // A refusal that comes after a long wait in line is not worth another.
            let is_worth_repeating = started.elapsed() + backoff < MAX_REPEATING.min(self.link.timeout / 2);
            match fault {
                Some(fault) if fault.has_code(code::OVERLOADED) && is_worth_repeating => thread::sleep(backoff),
                Some(fault) => return Err(fault),
                None => {}
            }
            attempt += 1;
        }
    }
}

/// Whether `found` describes `expected`, and if so its bytes. Only the data can make a shape smaller.
fn length_if_fitting(found: &Tensor, expected: &TensorInfo) -> Option<usize> {
    let shape = found.shape.as_ref()?;
    let fits = |(found, most): (&usize, &usize)| found == most || expected.is_sized_by_data && found < most;
    let has_shape = shape.len() == expected.shape.len() && shape.iter().zip(&expected.shape).all(fits);
    let length = TensorInfo::new("", expected.element, shape, None).byte_count();
    let has_type = found.datatype == Some(protocol::datatype(expected.element));
    (has_shape && has_type && found.binary_size() == Some(length)).then_some(length)
}

fn read_reply(mut reply: Response<Body>, expected: &[TensorInfo]) -> Result<Reply, Fault> {
    let json_length = reply.headers().get(JSON_LENGTH).and_then(|length| length.to_str().ok()?.parse().ok());
    let json_length =
        json_length.filter(|&length| length <= MAX_JSON_BYTES).ok_or(Fault::garbled("has no binary tensors"))?;
    let mut body = reply.body_mut().as_reader();
    let mut read = |length| {
        let mut bytes = vec![0; length];
        body.read_exact(&mut bytes).map(|()| bytes)
    };
    let json = read(json_length)?;
    let found: Inference = serde_json::from_slice(&json).map_err(|_| Fault::garbled("cannot be read"))?;
    let unfit = || Fault::garbled("does not have the model's outputs");
    let tensors = found.outputs.filter(|outputs| outputs.len() == expected.len()).ok_or_else(unfit)?;
    let mut outputs = Vec::new();
    for (found, expected) in tensors.into_iter().zip(expected) {
        let bytes = read(length_if_fitting(&found, expected).ok_or_else(unfit)?)?;
        outputs.push((found.shape.unwrap_or_default(), bytes));
    }
    // Only a body that is read to its end leaves its connection for the next request.
    if body.read(&mut [0])? > 0 {
        return Err(unfit());
    }
    let Parameters { device, fallback, .. } = found.parameters.unwrap_or_default();
    let [device, fallback] = [device, fallback].map(|text| text.as_deref().map(link::one_line));
    Ok(Reply { outputs, device, fallback })
}

impl Remote for ServedModel {
    fn status(&self) -> Result<(), DeviceError> {
        self.link.status()
    }

    fn run(&self, call: &Call) -> Result<Reply, Failure> {
        let mut sequence = self.sequence();
        if let Some(sequence) = sequence.as_mut().filter(|sequence| sequence.answered == 0) {
            self.end(sequence);
            sequence.id = Some(new_id());
        }
        let fault = match self.infer(call, &self.describe(call, sequence.as_deref())) {
            Ok(reply) => {
                sequence.iter_mut().for_each(|sequence| sequence.answered += 1);
                return Ok(reply);
            }
            Err(fault) => fault,
        };
        let error = self.link.explain(&fault);
        match &fault {
            Fault::Refused { reply, .. } if fault.has_code(code::BAD_DATA) => {
                return Err(Failure::Data(link::one_line(&reply.error)));
            }
            Fault::Refused { .. } if fault.has_code(code::DEVICE) => self.link.rest(&error, DEVICE_REST),
            Fault::Refused { .. } => {}
            // The caller's own deadline says nothing of the server.
            Fault::Unreachable { .. } if call.deadline.is_some_and(|deadline| Instant::now() >= deadline) => {}
            Fault::Unreachable { .. } => self.link.lose(&error),
        }
        Err(error.into())
    }

    fn reset(&self) {
        self.sequence().iter_mut().for_each(|sequence| sequence.answered = 0);
    }

    fn fork(&self) -> Arc<dyn Remote> {
        let sequence = self.sequence.as_ref().map(|_| new_sequence());
        Arc::new(Self { link: Arc::clone(&self.link), model: self.model.clone(), path: self.path.clone(), sequence })
    }

    fn losses(&self) -> u64 {
        self.link.losses()
    }
}

impl Drop for ServedModel {
    fn drop(&mut self) {
        self.sequence().iter_mut().for_each(|sequence| self.end(sequence));
    }
}
