//! A prediction as one of the `results` in the command's JSON.

use serde::{Serialize, Serializer};

use super::context::Part;
use super::engine::Stage;
use super::prediction::Prediction;
use crate::answer::Answers;
use crate::summary::Summary;

/// The files and the devices that answered, each once, and the first reason why they are not what was asked for.
#[derive(Clone, Default, Serialize)]
#[expect(missing_docs, reason = "it joins edgerun's own crates, and the command's manual has the fields")]
pub struct Ran {
    #[serde(serialize_with = "joined")]
    pub model: Vec<String>,
    #[serde(serialize_with = "joined")]
    pub device: Vec<String>,
    pub fallback: Option<String>,
    #[serde(serialize_with = "joined", skip_serializing_if = "Vec::is_empty")]
    pub remote_device: Vec<String>,
}

fn joined<S: Serializer>(names: &[String], serializer: S) -> Result<S::Ok, S::Error> {
    serializer.serialize_str(&names.join(","))
}

impl Ran {
    /// Takes in what is new in `stages`.
    pub fn add(&mut self, stages: &[Stage]) {
        let add_once =
            |names: &mut Vec<String>, name: Option<String>| names.extend(name.filter(|name| !names.contains(name)));
        for stage in stages {
            add_once(&mut self.model, stage.model.path().map(|path| path.display().to_string()));
            add_once(&mut self.device, Some(stage.device.to_string()));
            add_once(&mut self.remote_device, stage.remote_device.as_deref().map(Into::into));
            self.fallback = self.fallback.take().or_else(|| stage.fallback.as_deref().map(Into::into));
        }
    }
}

#[derive(Serialize)]
struct Fields<'a> {
    inputs: &'a [String],
    #[serde(flatten)]
    part: Option<Part>,
    #[serde(flatten)]
    ran: Ran,
    invoke_us: f64,
    #[serde(skip_serializing_if = "Option::is_none")]
    scaling: Option<Scaling<'a>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    outputs: Option<&'a [Summary]>,
    #[serde(flatten)]
    answers: &'a Answers,
}

#[derive(Serialize)]
struct Scaling<'a> {
    mean: &'a [f32],
    std: &'a [f32],
    source: String,
}

impl Prediction {
    /// One of the `results` in the command's JSON, on one line.
    pub fn to_json(&self) -> String {
        self.json(Some(self.summaries()))
    }

    /// Like [`to_json`](Self::to_json), without `outputs`. That spares a pass through every tensor.
    pub fn to_json_without_tensors(&self) -> String {
        self.json(None)
    }

    fn json(&self, outputs: Option<&[Summary]>) -> String {
        let mut ran = Ran::default();
        ran.add(self.stages());
        let scaling = self.context.scaling.as_ref();
        let fields = Fields {
            inputs: &self.context.inputs,
            part: self.part(),
            ran,
            invoke_us: self.duration().as_nanos() as f64 / 1e3,
            scaling: scaling.map(|own| Scaling {
                mean: &own.means,
                std: &own.deviations,
                source: own.source.to_string(),
            }),
            outputs,
            answers: &self.answers,
        };
        serde_json::to_string(&fields).expect("it has only names as keys")
    }
}
