//! Two models that get the same real values, and their differences so far.

use edgerun::{Model, Options, Session, TensorInfo, TensorType};
use edgerun_tasks::{Selection, Task, real_values};
use serde::Serialize;

use super::agreement;
use super::layers::Layers;
use super::noise::Noise;
use crate::failure::Failure;
use crate::inputs::Group;
use crate::terminal::note;

const MAX_WORST_INPUTS: usize = 5;

pub struct Pair {
    pub sessions: [Session; 2],
    tasks: Option<[Task; 2]>,
    /// None if the models' insides cannot be seen.
    pub layers: Option<Layers>,
    /// For each input and output of the first model, the position of the same in the second.
    partner_inputs: Vec<usize>,
    partner_outputs: Vec<usize>,
    /// For each output of the first model.
    pub outputs: Vec<Noise>,
    pub count: usize,
    pub total_agreement: f64,
    pub measure: &'static str,
    /// The worst first.
    pub worst: Vec<InputScore>,
}

#[derive(Serialize)]
pub struct InputScore {
    pub input: String,
    pub agreement: f64,
    /// Of all outputs together.
    pub snr_db: f64,
}

impl Pair {
    pub fn open(models: &[Model; 2], options: &Options) -> Result<Self, Failure> {
        let [a, b] = [Session::with_options(&models[0], options)?, Session::with_options(&models[1], options)?];
        let partner_inputs = partners("inputs", a.inputs(), b.inputs())?;
        let partner_outputs = partners("outputs", a.outputs(), b.outputs())?;
        let sessions = [a, b];
        let [a_task, b_task] = [0, 1].map(|side| {
            let session = &sessions[side];
            Task::recognize(&models[side], session.inputs(), session.outputs())
        });
        // Only one of the two may have the metadata that shows the task.
        let tasks = a_task.as_ref().or(b_task.as_ref()).map(Task::kind).and_then(|kind| {
            let named = |side: usize| {
                Task::of_kind(kind, &models[side], sessions[side].inputs(), sessions[side].outputs()).ok()
            };
            Some([a_task.or_else(|| named(0))?, b_task.or_else(|| named(1))?])
        });
        let layers = Layers::open([sessions[0].model(), sessions[1].model()], options)
            .inspect_err(|error| note(&format!("warning: only the outputs are compared: {error}")))
            .ok();
        Ok(Self {
            outputs: vec![Noise::default(); partner_outputs.len()],
            sessions,
            tasks,
            layers,
            partner_inputs,
            partner_outputs,
            count: 0,
            total_agreement: 0.0,
            measure: agreement::OF_VALUES,
            worst: Vec::new(),
        })
    }

    /// The model for which files are read. It is one that takes floats if there is one, since those lose nothing.
    pub fn source(&self) -> usize {
        let takes_floats = |side: usize| self.inputs(side).iter().any(|input| input.element == TensorType::Float32);
        usize::from(!takes_floats(0) && takes_floats(1))
    }

    pub fn inputs(&self, side: usize) -> &[TensorInfo] {
        self.sessions[side].inputs()
    }

    pub fn task(&self) -> Option<&Task> {
        self.tasks.as_ref().map(|tasks| &tasks[self.source()])
    }

    /// Runs both models on a `group` that was read for the [source](Self::source).
    pub fn compare(&mut self, group: &Group) -> Result<(), Failure> {
        let source = self.source();
        for (first, &second) in self.partner_inputs.iter().enumerate() {
            let positions = [first, second];
            let tensor = self.sessions[source].inputs()[positions[source]].clone();
            let exposed = self.layers.iter_mut().flat_map(|layers| layers.sessions.iter_mut().zip(positions));
            for (session, position) in self.sessions.iter_mut().zip(positions).chain(exposed) {
                fill(session, position, &tensor, &group.tensors[positions[source]])?;
            }
        }
        self.sessions.iter_mut().try_for_each(|session| session.invoke())?;
        if let Some(layers) = &mut self.layers {
            layers.sessions.iter_mut().try_for_each(|session| session.invoke())?;
            layers.add()?;
        }

        let [a, b] = &self.sessions;
        let mut all_outputs = Noise::default();
        for (first, &second) in self.partner_outputs.iter().enumerate() {
            let noise = Noise::between([
                (&a.outputs()[first], a.output_bytes(first)?),
                (&b.outputs()[second], b.output_bytes(second)?),
            ]);
            self.outputs[first].add(noise);
            all_outputs.add(noise);
        }
        let of_findings = match &self.tasks {
            Some([a_task, b_task]) => {
                let usual = Selection::default();
                agreement::of_findings(&a_task.findings(a, usual)?, &b_task.findings(b, usual)?)
            }
            None => None,
        };
        let (agreement, measure) = of_findings.unwrap_or((all_outputs.likeness(), agreement::OF_VALUES));
        self.measure = measure;
        self.record(group, agreement, all_outputs.decibels());
        Ok(())
    }

    fn record(&mut self, group: &Group, agreement: f64, snr_db: f64) {
        let is_random = group.context.inputs.is_empty();
        let input = if is_random { format!("random input {}", self.count) } else { group.context.to_string() };
        let place = self.worst.partition_point(|other| (other.agreement, other.snr_db) <= (agreement, snr_db));
        self.worst.insert(place, InputScore { input, agreement, snr_db });
        self.worst.truncate(MAX_WORST_INPUTS);
        self.total_agreement += agreement;
        self.count += 1;
    }
}

/// Gives an input of `session` the real values that `bytes` have in the format of `tensor`.
fn fill(session: &mut Session, position: usize, tensor: &TensorInfo, bytes: &[u8]) -> Result<(), edgerun::Error> {
    let own = &session.inputs()[position];
    if (own.element, own.quantization) == (tensor.element, tensor.quantization) {
        return session.set_input_bytes(position, bytes);
    }
    let reals = Vec::from_iter(real_values(tensor, bytes).into_iter().flatten().map(|value| value as f32));
    match (own.element, own.quantization) {
        // Pixels, for a model that normalizes them itself.
        (TensorType::Uint8, None) => {
            session.set_input(position, &Vec::from_iter(reals.iter().map(|real| real.round() as u8)))
        }
        _ => session.quantize_input(position, &reals),
    }
}

/// For each of `a`, the position in `b` of a tensor with its shape: the one with its name, or else the next one.
fn partners(what: &str, a: &[TensorInfo], b: &[TensorInfo]) -> Result<Vec<usize>, Failure> {
    let sizes = |tensor: &TensorInfo| Vec::from_iter(tensor.shape.iter().copied().filter(|&size| size != 1));
    let has_same_names = a.iter().all(|own| b.iter().any(|other| other.name == own.name && sizes(other) == sizes(own)));
    let mut free = Vec::from_iter(0..b.len());
    let partner = |own: &TensorInfo| {
        let fits = |other: &TensorInfo| sizes(other) == sizes(own) && (other.name == own.name || !has_same_names);
        free.iter().position(|&at| fits(&b[at])).map(|at| free.remove(at))
    };
    a.iter().map(partner).collect::<Option<_>>().filter(|_| a.len() == b.len()).ok_or_else(|| {
        let [a, b] =
            [a, b].map(|tensors| Vec::from_iter(tensors.iter().map(|tensor| format!("{:?}", tensor.shape))).join(", "));
        Failure::bad_files(format!(
            "the models are unrelated: the {what} of one have the shapes {a}, and those of the other {b}"
        ))
    })
}
