//! One inference, from the request's body to the reply's.

use std::sync::Arc;
use std::time::Instant;

use edgerun::{Model, Session, TensorInfo};
use edgerun_remote::protocol::{Inference, Parameters, Tensor};

use super::Service;
use super::body::Held;
use super::catalog::Source;
use super::instance::{Instance, Running, Variant};
use super::refusal::Refusal;
use super::store::{Entry, Key};
use super::tensors::{self, Input, Output, Wanted};
use super::turns::Client;
use crate::lock;
use crate::log::one_line;
use crate::metrics::{Answered, Protocol};

const MAX_ID_BYTES: usize = 1024;

/// The body of a reply.
pub(super) struct Inferred {
    pub(super) body: Held,
    /// Where its JSON ends, if there are binary tensors.
    pub(super) json_length: Option<usize>,
}

/// A request that fits its model.
struct Job<'a> {
    entry: &'a Entry,
    /// With the signature that is asked for.
    model: Model,
    client: Client,
    parameters: &'a Parameters,
    inputs: Vec<Input<'a>>,
    outputs: Vec<Wanted>,
}

/// What came of it.
struct Done {
    outputs: Vec<Output>,
    binary: Held,
    device: edgerun::Device,
    fallback: Option<String>,
}

impl Job<'_> {
    fn key(&self, sequence: Option<String>) -> Key {
        let Parameters { signature, any_shape, .. } = self.parameters;
        Key { variant: Variant { signature: signature.clone(), any_shape: *any_shape }, sequence }
    }
}

/// The sequence that a request belongs to. A number and the string of its digits are the same one.
fn sequence_id(parameters: &Parameters) -> Result<Option<String>, Refusal> {
    let Some(json) = parameters.sequence_id.as_ref().map(|json| json.get()) else { return Ok(None) };
    let id = match json.parse::<u64>() {
        Ok(number) => Some(if number == 0 { String::new() } else { number.to_string() }),
        Err(_) => serde_json::from_str::<String>(json).ok().filter(|id| id.len() <= MAX_ID_BYTES),
    };
    let unfit = || Refusal::bad(format!("a sequence_id is a whole number, or a string of up to {MAX_ID_BYTES} bytes"));
    Ok(Some(id.ok_or_else(unfit)?).filter(|id| !id.is_empty()))
}

impl Service {
    /// Runs the model of `entry`, which the client calls `name`, on the request that is `json` and then `binary`.
    pub(super) async fn infer(
        &self,
        (name, entry): (&str, &Entry),
        client: Client,
        (json, binary): (&[u8], &[u8]),
    ) -> Result<Inferred, Refusal> {
        let received = Instant::now();
        let request: Inference =
            serde_json::from_slice(json).map_err(|error| Refusal::bad(format!("the JSON is wrong: {error}")))?;
        if request.id.as_ref().is_some_and(|id| id.len() > MAX_ID_BYTES) {
            return Err(Refusal::bad(format!("the id has more than {MAX_ID_BYTES} bytes")));
        }
        let parameters = &request.parameters.unwrap_or_default();
        let whole = &entry.found.model;
        let model =
            parameters.signature.as_ref().map_or_else(|| Ok(whole.clone()), |name| whole.with_signature(name))?;
        let [inputs, outputs] = model.declared_tensors()?;
        let asked = request.outputs.unwrap_or_default();
        let job = Job {
            entry,
            model,
            client,
            parameters,
            inputs: tensors::match_inputs(&inputs, &request.inputs, binary)?,
            outputs: tensors::match_outputs(&outputs, &asked, parameters.binary_data_output)?,
        };
        let sequence = sequence_id(parameters)?;

        let shared = self.shared_instance(&job, &inputs).await?;
        let done = {
            let turns = self.turns_at(&shared.device);
            let _turn = turns.take(client, whole.id()).await?;
            match shared.has_state {
                true => self.run_in_sequence(&job, &shared, sequence)?,
                false => self.run(&job, &job.key(None), &shared)?,
            }
        };
        let Done { device, fallback, .. } = &done;
        let answered =
            Answered { model: &entry.found.name, device, is_fallback: fallback.is_some(), latency: received.elapsed() };
        self.refusals.metrics.count_answer(Protocol::Http, &answered);
        Ok(done.into_reply(name, request.id))
    }

    /// The session that serves all such requests. A new one starts with the job's shapes, as the `declared` ones may not work.
    async fn shared_instance(&self, job: &Job<'_>, declared: &[TensorInfo]) -> Result<Arc<Instance>, Refusal> {
        let key = job.key(None);
        let is_retry = match job.entry.instance(&key) {
            Some(instance) if !instance.could_have_a_stick(self.settings.watched_sticks.as_ref()) => {
                return Ok(instance);
            }
            found => found.is_some(),
        };
        let _turn = self.loading.take(job.client, 0).await?;
        if let Some(opened_meanwhile) = job.entry.instance(&key).filter(|_| !is_retry) {
            return Ok(opened_meanwhile);
        }
        let mut options = self.options.clone().for_client(job.parameters.any_shape);
        if job.entry.found.source != Source::Given {
            options = options.without_cpu_model();
        }
        for (index, (input, declared)) in job.inputs.iter().zip(declared).enumerate() {
            if input.shape != declared.shape {
                options = options.input_shape(index, input.shape);
            }
        }
        let instance = Instance::new(Session::with_options(&job.model, &options)?, &job.model, is_retry);
        tracing::info!("loaded {:?} on {}", one_line(&job.entry.found.name), instance.device);
        self.store.keep(job.entry, &key, instance)
    }

    /// `fresh` is never run, so it has the state that every sequence starts with.
    fn run_in_sequence(&self, job: &Job, fresh: &Instance, id: Option<String>) -> Result<Done, Refusal> {
        let needs_one = "the model has state, so a request needs a sequence_id, and the first also sequence_start";
        let key = job.key(Some(id.ok_or_else(|| Refusal::bad(needs_one))?));
        let instance = if job.parameters.sequence_start {
            let session = lock(&fresh.running).session.fork()?;
            self.store.keep(job.entry, &key, Instance::new(session, &job.model, false))?
        } else {
            let unknown = "the sequence is not open: it lacked sequence_start, or it has ended, failed or expired";
            job.entry.instance(&key).ok_or_else(|| Refusal::state_lost(unknown))?
        };
        let outcome = self.run(job, &key, &instance);
        let is_over = if outcome.is_ok() { job.parameters.sequence_end } else { job.parameters.sequence_start };
        if is_over {
            job.entry.forget(|other| *other == key);
        }
        outcome
    }

    fn run(&self, job: &Job, key: &Key, instance: &Instance) -> Result<Done, Refusal> {
        let Running { session, answered } = &mut *lock(&instance.running);
        let forget = || job.entry.forget(|other| other == key);
        if let Some(step) = job.parameters.sequence_step.filter(|step| instance.has_state && step != answered) {
            return Err(Refusal::state_lost(format!("the sequence has had {answered} requests here, and not {step}")));
        }
        session.resize(&Vec::from_iter(job.inputs.iter().map(|input| input.shape).enumerate()))?;
        if instance.weigh(session) {
            self.store.make_room(job.entry).inspect_err(|_| forget())?;
        }
        for (index, input) in job.inputs.iter().enumerate() {
            input.fill(session, index)?;
        }
        let size = job.outputs.iter().map(|output| output.size(session)).fold(0, usize::saturating_add);
        let mut binary = self.budget.reserve(size)?;

        // A client that gets no answer cannot know how far the state has moved.
        let forget_state = |_: &Refusal| {
            if instance.has_state {
                forget();
            }
        };
        session.invoke().map_err(Refusal::from).inspect_err(forget_state)?;
        *answered += 1;
        let outputs = Result::from_iter(job.outputs.iter().map(|output| output.read(session, &mut binary.bytes)));
        Ok(Done {
            outputs: outputs.inspect_err(forget_state)?,
            binary,
            device: session.device(),
            fallback: session.fallback().map(Into::into),
        })
    }
}

impl Done {
    fn into_reply(self, name: &str, id: Option<String>) -> Inferred {
        let (tensors, lists): (Vec<_>, Vec<_>) =
            self.outputs.into_iter().map(|output| (output.tensor, output.json)).unzip();
        let outputs = tensors.into_iter().zip(&lists).map(|(tensor, list)| Tensor { data: list.as_deref(), ..tensor });
        let device = Some(self.device.to_string());
        let reply = Inference {
            model_name: Some(name.into()),
            model_version: Some("1".into()),
            id,
            parameters: Some(Parameters { device, fallback: self.fallback, ..Parameters::default() }),
            inputs: Vec::new(),
            outputs: Some(outputs.collect()),
        };
        let json = serde_json::to_vec(&reply).expect("it has only strings and numbers");
        let json_length = lists.iter().any(Option::is_none).then_some(json.len());
        let mut body = self.binary;
        body.bytes = [json, body.bytes].concat();
        Inferred { body, json_length }
    }
}
