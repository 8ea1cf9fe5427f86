//! A model that is ready to run, on one device or several, and the clock around it.

use std::collections::VecDeque;
use std::fmt;
use std::ops::ControlFlow;
use std::path::{Path, PathBuf};
use std::task::Poll;
use std::time::{Duration, Instant};

use edgerun::edgetpu::segment_paths;
use edgerun::{Device, Model, Pipeline, Session, TensorInfo};
use serde::Serialize;

use crate::arguments::{CommonArguments, SpreadArguments, why_no_twin_runs};
use crate::failure::Failure;
use crate::share::DeviceShare;
use crate::terminal::{counted, note};
use crate::{interrupt, unused};

pub struct Loaded {
    /// The model, or its segments in order.
    models: Vec<Model>,
    engine: Engine,
    /// The files that it reads.
    pub files: Vec<PathBuf>,
    pub setup: Setup,
}

enum Engine {
    Session(Box<Session>),
    Pipeline(Box<Pipeline>),
}

/// What ran, and where: the part that the reports of `run` and `bench` share.
#[derive(Serialize)]
pub struct Setup {
    #[serde(flatten)]
    pub ran: Ran,
    isa: String,
    threads: usize,
    /// From opening the file to ready.
    pub load_us: f64,
    /// For each device beside the CPU.
    shares: Vec<DeviceShare>,
}

/// The files and the devices that answered, each once, and the first reason why they are not what was asked for.
#[derive(Clone, Default, Serialize)]
pub struct Ran {
    #[serde(serialize_with = "joined")]
    model: Vec<String>,
    #[serde(serialize_with = "joined")]
    device: Vec<String>,
    fallback: Option<String>,
    /// Those that ran on servers.
    #[serde(serialize_with = "joined", skip_serializing_if = "Vec::is_empty")]
    remote_device: Vec<String>,
}

fn joined<S: serde::Serializer>(names: &[String], serializer: S) -> Result<S::Ok, S::Error> {
    serializer.serialize_str(&names.join(","))
}

impl Ran {
    fn of(model: &Model, device: &Device, fallback: Option<&str>, remote_device: Option<&str>) -> Self {
        Self {
            model: vec![path_of(model).display().to_string()],
            device: vec![device.to_string()],
            fallback: fallback.map(Into::into),
            remote_device: Vec::from_iter(remote_device.map(Into::into)),
        }
    }

    fn merge(&mut self, other: &Self) {
        for (names, others) in [
            (&mut self.model, &other.model),
            (&mut self.device, &other.device),
            (&mut self.remote_device, &other.remote_device),
        ] {
            let new: Vec<_> = others.iter().filter(|name| !names.contains(name)).cloned().collect();
            names.extend(new);
        }
        self.fallback = self.fallback.take().or_else(|| other.fallback.clone());
    }
}

/// One finished invocation.
pub struct Answer<'a> {
    pub outputs: Vec<&'a [u8]>,
    /// What those hold. The data can decide their shapes.
    pub tensors: &'a [TensorInfo],
    /// Without the copying of inputs. On several devices it runs from handing the inputs in to getting the answer.
    pub microseconds: f64,
    pub ran: Ran,
}

pub fn path_of(model: &Model) -> &Path {
    model.path().expect("the command reads every model from a file")
}

impl Loaded {
    pub fn open(path: &Path, spread: &SpreadArguments, common: &CommonArguments) -> Result<Self, Failure> {
        let options = &spread.options(common)?;
        common.engine.check(&common.device)?;
        let start = Instant::now();
        let not_a_segment = || Failure::usage("--pipeline needs a file named <name>_segment_<i>_of_<n>_edgetpu.tflite");
        let paths = if spread.pipeline { segment_paths(path).ok_or_else(not_a_segment)? } else { vec![path.into()] };
        let models = paths.iter().map(|path| common.engine.model.open(path)).collect::<Result<Vec<_>, _>>()?;
        let engine = match spread {
            SpreadArguments { pipeline: true, .. } => Engine::Pipeline(Pipeline::of_segments(&models, options)?.into()),
            SpreadArguments { pool: true, .. } => Engine::Pipeline(Pipeline::pool(&models[0], options)?.into()),
            _ => Engine::Session(Session::with_options(&models[0], options)?.into()),
        };
        let (isa, threads) = match &engine {
            Engine::Session(session) => (session.isa(), session.threads()),
            Engine::Pipeline(pipeline) => (pipeline.isa(), pipeline.threads()),
        };
        let load_us = microseconds(start.elapsed());
        spread.coral.warn_of_unused(&models[0], &common.device);
        if let Some(reason) = why_no_twin_runs(&models[0], &common.device) {
            unused::warn(&[("--cpu-model", spread.cpu_model.is_some())], reason);
        }
        let beside = paths.iter().flat_map(|path| spread.coral.files_read(path, spread.cpu_model.as_deref()));
        let files = beside.chain(paths.clone()).chain(common.engine.delegate().map(Into::into)).collect();
        let shares = if let Engine::Session(session) = &engine {
            DeviceShare::beside_the_cpu(&session.device(), session.placement())
        } else {
            Vec::new()
        };
        shares
            .iter()
            .filter(|share| share.operators == 0)
            .for_each(|share| note(&format!("warning: {} runs none of this model", share.device)));
        let setup = Setup { ran: Ran::default(), isa: isa.to_string(), threads, load_us, shares };
        let loaded = Self { models, engine, files, setup };
        if loaded.inputs().iter().chain(loaded.outputs()).any(|tensor| tensor.element == edgerun::TensorType::String) {
            return Err(edgerun::Error::StringsAsBytes.into());
        }
        Ok(loaded)
    }

    pub fn inputs(&self) -> &[TensorInfo] {
        match &self.engine {
            Engine::Session(session) => session.inputs(),
            Engine::Pipeline(pipeline) => pipeline.inputs(),
        }
    }

    pub fn outputs(&self) -> &[TensorInfo] {
        match &self.engine {
            Engine::Session(session) => session.outputs(),
            Engine::Pipeline(pipeline) => pipeline.outputs(),
        }
    }

    pub fn arena_bytes(&self) -> usize {
        match &self.engine {
            Engine::Session(session) => session.arena_bytes(),
            Engine::Pipeline(pipeline) => pipeline.arena_bytes(),
        }
    }

    /// The session, unless several devices share the work.
    pub fn session(&mut self) -> Option<&mut Session> {
        match &mut self.engine {
            Engine::Session(session) => Some(session),
            Engine::Pipeline(_) => None,
        }
    }

    /// The model that takes the inputs.
    pub fn first(&self) -> &Model {
        &self.models[0]
    }

    /// The model that gives the outputs.
    pub fn last(&self) -> &Model {
        &self.models[self.models.len() - 1]
    }

    /// Invokes the model on each group of inputs, and hands them back in order with their answers, until Ctrl-C.
    ///
    /// `supply` is told whether it may wait for a group. It may not while an answer is due, and is pending then.
    pub fn invoke_all<G: AsRef<[Vec<u8>]>>(
        &mut self,
        supply: impl FnMut(bool) -> Poll<Option<G>>,
        mut answered: impl FnMut(G, Answer) -> Result<ControlFlow<()>, Failure>,
    ) -> Result<(), Failure> {
        let deliver = |group, answer: Answer| {
            self.setup.ran.merge(&answer.ran);
            answered(group, answer)
        };
        match &mut self.engine {
            Engine::Session(session) => {
                one_by_one(session, supply, deliver)?;
                // The twin may have taken over.
                self.setup.shares = DeviceShare::beside_the_cpu(&session.device(), session.placement());
                Ok(())
            }
            Engine::Pipeline(pipeline) => overlapping(pipeline, supply, deliver),
        }
    }
}

pub fn fill(session: &mut Session, inputs: &[Vec<u8>]) -> Result<(), Failure> {
    for (position, bytes) in inputs.iter().enumerate() {
        session.set_input_bytes(position, bytes)?;
    }
    Ok(())
}

fn one_by_one<G: AsRef<[Vec<u8>]>>(
    session: &mut Session,
    mut supply: impl FnMut(bool) -> Poll<Option<G>>,
    mut answered: impl FnMut(G, Answer) -> Result<ControlFlow<()>, Failure>,
) -> Result<(), Failure> {
    while let Poll::Ready(Some(inputs)) = supply(true) {
        fill(session, inputs.as_ref())?;
        let start = Instant::now();
        match session.invoke_until(&interrupt::INVOCATIONS) {
            Err(edgerun::Error::Cancelled) => break,
            other => other?,
        }
        let microseconds = microseconds(start.elapsed());
        let outputs =
            (0..session.outputs().len()).map(|index| session.output_bytes(index)).collect::<Result<_, _>>()?;
        let ran = Ran::of(session.model(), &session.device(), session.fallback(), session.remote_device());
        if answered(inputs, Answer { outputs, tensors: session.outputs(), microseconds, ran })?.is_break() {
            break;
        }
    }
    Ok(())
}

fn overlapping<G: AsRef<[Vec<u8>]>>(
    pipeline: &mut Pipeline,
    mut supply: impl FnMut(bool) -> Poll<Option<G>>,
    mut answered: impl FnMut(G, Answer) -> Result<ControlFlow<()>, Failure>,
) -> Result<(), Failure> {
    let tensors = &pipeline.outputs().to_vec();
    let mut starts = VecDeque::new();
    let mut has_ended = false;
    loop {
        while !pipeline.is_full() && !has_ended {
            match supply(starts.is_empty()) {
                Poll::Ready(Some(inputs)) => {
                    pipeline.submit(inputs.as_ref())?;
                    starts.push_back((inputs, Instant::now()));
                }
                Poll::Ready(None) => has_ended = true,
                Poll::Pending => break,
            }
        }
        let Some((answer, (inputs, start))) = pipeline.receive().zip(starts.pop_front()) else { return Ok(()) };
        let (answer, mut ran) = (answer?, Ran::default());
        answer.stages().iter().for_each(|stage| {
            ran.merge(&Ran::of(&stage.model, &stage.device, stage.fallback.as_deref(), stage.remote_device.as_deref()))
        });
        let outputs = (0..tensors.len()).map(|index| answer.output_bytes(index)).collect::<Result<_, _>>()?;
        if answered(inputs, Answer { outputs, tensors, microseconds: microseconds(start.elapsed()), ran })?.is_break() {
            return Ok(());
        }
    }
}

impl fmt::Display for Setup {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Ran { device, remote_device, .. } = &self.ran;
        match remote_device.is_empty() {
            true => write!(formatter, "{} ({}, {})", device.join(", "), self.isa, counted(self.threads, "thread"))?,
            false => write!(formatter, "{} (there on {})", device.join(", "), remote_device.join(", "))?,
        }
        self.shares.iter().try_for_each(|share| write!(formatter, ", {share}"))
    }
}

pub fn microseconds(duration: Duration) -> f64 {
    duration.as_nanos() as f64 / 1e3
}
