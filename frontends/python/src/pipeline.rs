//! The segments of a model, each on a device of its own.

use std::sync::{Mutex, PoisonError};

use edgerun_session::life_cycle;
use pyo3::prelude::*;
use pyo3::pybacked::PyBackedBytes;
use pyo3::types::PyByteArray;

use crate::graph::{Graph, step_error};
use crate::{runtime_error, value_error};

#[pyclass(module = "edgerun._native")]
pub struct Pipeline(Mutex<edgerun_session::Pipeline>);

impl Pipeline {
    fn inner(&mut self) -> &mut edgerun_session::Pipeline {
        self.0.get_mut().unwrap_or_else(PoisonError::into_inner)
    }
}

#[pymethods]
impl Pipeline {
    #[new]
    fn new(stages: Vec<PyRef<Graph>>) -> PyResult<Self> {
        let sessions = stages.iter().map(|graph| graph.lock()?.fork().map_err(step_error));
        let pipeline = life_cycle::pipeline(sessions.collect::<PyResult<_>>()?).map_err(value_error)?;
        Ok(Self(pipeline.into()))
    }

    fn input_names(&mut self) -> Vec<String> {
        self.inner().inputs().iter().map(|input| input.name.clone()).collect()
    }

    fn output_names(&mut self) -> Vec<String> {
        self.inner().outputs().iter().map(|output| output.name.clone()).collect()
    }

    fn pending(&mut self) -> usize {
        self.inner().pending()
    }

    fn is_full(&mut self) -> bool {
        self.inner().is_full()
    }

    fn submit(&mut self, inputs: Vec<PyBackedBytes>) -> PyResult<()> {
        self.inner().submit(&inputs).map_err(value_error)
    }

    /// Waits for the outputs of the oldest frame, and tells why any stage of it ran elsewhere than was asked for.
    fn receive<'py>(&mut self, python: Python<'py>) -> PyResult<(Vec<Bound<'py, PyByteArray>>, Option<String>)> {
        let pipeline = self.inner();
        let count = pipeline.outputs().len();
        let answer = python.detach(|| pipeline.receive()).ok_or_else(|| runtime_error("no frame is pending"))?;
        let answer = answer.map_err(runtime_error)?;
        let notice = answer.stages().iter().find_map(|stage| {
            let reason = stage.fallback.as_ref()?;
            Some(format!("running on {}, because {reason}", stage.device))
        });
        let copy = |position| answer.output_bytes(position).map(|bytes| PyByteArray::new(python, bytes));
        Ok(((0..count).map(copy).collect::<Result<_, _>>().map_err(runtime_error)?, notice))
    }
}
