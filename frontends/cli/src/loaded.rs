//! A model that is ready to run, and the clock around it.

use std::fmt;
use std::path::Path;
use std::time::{Duration, Instant};

use edgerun::{Model, Options, Session};
use serde::Serialize;

use crate::failure::Failure;
use crate::terminal::counted;

pub struct Loaded {
    pub model: Model,
    pub session: Session,
    pub setup: Setup,
}

/// What ran, and where: the part that the reports of `run` and `bench` share.
#[derive(Serialize)]
pub struct Setup {
    model: String,
    device: String,
    isa: String,
    threads: usize,
    /// From opening the file to ready.
    pub load_us: f64,
}

impl Loaded {
    pub fn open(path: &Path, options: &Options) -> Result<Self, Failure> {
        let start = Instant::now();
        let model = Model::open(path)?;
        let session = Session::with_options(&model, options)?;
        let load_us = microseconds(start.elapsed());
        let setup = Setup {
            model: path.display().to_string(),
            device: session.device().to_string(),
            isa: session.isa().to_string(),
            threads: session.threads(),
            load_us,
        };
        Ok(Self { model, session, setup })
    }

    /// The file's graph and metadata.
    pub fn view(&self) -> Result<edgerun_model::Model<'_>, Failure> {
        edgerun_model::Model::parse(self.model.bytes()).map_err(|error| Failure::bad_file(self.path(), error))
    }

    pub fn path(&self) -> &Path {
        self.setup.model.as_ref()
    }

    pub fn fill(&mut self, inputs: &[Vec<u8>]) -> Result<(), Failure> {
        for (position, bytes) in inputs.iter().enumerate() {
            self.session.input_bytes_mut(position)?.copy_from_slice(bytes);
        }
        Ok(())
    }

    /// Invokes the model, and returns the microseconds that took, without the copying of `inputs`.
    pub fn timed_invoke(&mut self, inputs: &[Vec<u8>]) -> Result<f64, Failure> {
        self.fill(inputs)?;
        let start = Instant::now();
        self.session.invoke()?;
        Ok(microseconds(start.elapsed()))
    }
}

impl fmt::Display for Setup {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "{} ({}, {})", self.device, self.isa, counted(self.threads, "thread"))
    }
}

pub fn microseconds(duration: Duration) -> f64 {
    duration.as_nanos() as f64 / 1e3
}
