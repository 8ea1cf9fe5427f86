//! A model that is ready to run.

use std::sync::{Mutex, MutexGuard};

use edgerun::edgetpu::Delegate;
use edgerun::{Options, TensorType};
use pyo3::prelude::*;
use pyo3::pybacked::PyBackedBytes;
use pyo3::types::{PyByteArray, PyBytes, PyList};

use crate::model::Model;
use crate::{parse_devices, runtime_error, value_error};

/// An output's bytes or its list of strings, and its shape if the data decides that.
type Output<'py> = (Bound<'py, PyAny>, Option<Vec<usize>>);

/// A Coral stick that is attached.
#[pyclass(frozen, module = "edgerun._native")]
pub struct Stick(Delegate);

#[pymethods]
impl Stick {
    #[new]
    fn new(options: Vec<(String, String)>) -> PyResult<Self> {
        Delegate::new(options.iter().map(|(name, value)| (&**name, &**value))).map(Self).map_err(value_error)
    }
}

/// The resource variables that the signatures of one interpreter share.
#[pyclass(frozen, module = "edgerun._native")]
pub struct Variables(edgerun::Variables);

#[pymethods]
impl Variables {
    #[new]
    fn new() -> Self {
        Self(edgerun::Variables::new())
    }

    fn reset(&self, python: Python) {
        python.detach(|| self.0.reset());
    }
}

#[pyclass(frozen, module = "edgerun._native")]
pub struct Session {
    /// None only while it is dropped.
    session: Option<Mutex<edgerun::Session>>,
    /// The process that has its threads and its device, unless it has neither.
    owner: Option<u32>,
}

impl Session {
    /// Waiting with the GIL held would block the thread that has the lock.
    fn lock(&self) -> PyResult<MutexGuard<'_, edgerun::Session>> {
        if self.is_forked() {
            return Err(runtime_error(
                "the interpreter's threads and device stayed in the parent process; make it after the fork",
            ));
        }
        self.session
            .as_ref()
            .and_then(|session| session.try_lock().ok())
            .ok_or_else(|| runtime_error("another thread is using the interpreter"))
    }
}

impl Drop for Session {
    fn drop(&mut self) {
        if self.is_forked() {
            // It would wait for threads that this process lacks, and put the parent's stick to sleep.
            std::mem::forget(self.session.take());
        }
    }
}

#[pymethods]
impl Session {
    #[new]
    fn new(
        python: Python,
        model: &Model,
        shapes: Vec<Vec<usize>>,
        devices: Vec<String>,
        stick: Option<&Stick>,
        twin: Option<&Model>,
        threads: usize,
    ) -> PyResult<Self> {
        let devices = if devices.is_empty() {
            edgerun::devices_from_environment().map_err(value_error)?
        } else {
            parse_devices(&devices)?
        };
        let mut options = Options::like_tensorflow_lite().devices(devices).threads(threads);
        for (position, shape) in shapes.iter().enumerate().filter(|(_, shape)| !shape.contains(&0)) {
            options = options.input_shape(position, shape);
        }
        let options = twin.into_iter().fold(options, |options, twin| options.cpu_model(twin.0.clone()));
        let options = stick.into_iter().fold(options, |options, stick| stick.0.apply(options));
        let session = python.detach(|| edgerun::Session::with_options(&model.0, &options)).map_err(runtime_error)?;
        let owner = (session.threads() > 1 || !session.device().is_cpu()).then(std::process::id);
        Ok(Self { session: Some(session.into()), owner })
    }

    /// Whether its threads or its device stayed in the parent of this process.
    fn is_forked(&self) -> bool {
        self.owner.is_some_and(|owner| owner != std::process::id())
    }

    fn share_variables(&self, python: Python, variables: &Variables) -> PyResult<()> {
        let session = &mut *self.lock()?;
        python.detach(|| session.share_variables(&variables.0)).map_err(runtime_error)
    }

    /// Gives each input its shape.
    fn resize(&self, python: Python, shapes: Vec<Vec<usize>>) -> PyResult<()> {
        let session = &mut *self.lock()?;
        let shapes = Vec::from_iter(shapes.iter().map(Vec::as_slice).enumerate());
        python.detach(|| session.resize(&shapes)).map_err(runtime_error)
    }

    /// The shape and the length in bytes of each input, and then of each output.
    fn sizes(&self) -> PyResult<Vec<(Vec<usize>, usize)>> {
        let session = self.lock()?;
        let tensors = session.inputs().iter().chain(session.outputs());
        Ok(tensors.map(|tensor| (tensor.shape.clone(), tensor.byte_count())).collect())
    }

    /// The stable ABI of Python 3.9 has no buffer protocol, so tensors come and go as copies. Each output comes with its
    /// shape if the data decides that.
    fn invoke<'py>(&self, python: Python<'py>, inputs: Vec<Bound<PyAny>>) -> PyResult<Vec<Output<'py>>> {
        let session = &mut *self.lock()?;
        for (index, input) in inputs.iter().enumerate() {
            let outcome = match input.cast::<PyByteArray>() {
                Ok(bytes) => session.set_input_bytes(index, &bytes.to_vec()),
                Err(_) => session.set_input_strings(index, &input.extract::<Vec<PyBackedBytes>>()?),
            };
            outcome.map_err(runtime_error)?;
        }
        python.detach(|| session.invoke()).map_err(runtime_error)?;
        let output = |(index, tensor): (usize, &edgerun::TensorInfo)| {
            let content = match tensor.element {
                TensorType::String => {
                    let strings = session.output_strings(index).map_err(runtime_error)?;
                    PyList::new(python, strings.into_iter().map(|string| PyBytes::new(python, string)))?.into_any()
                }
                _ => PyBytes::new(python, session.output_bytes(index).map_err(runtime_error)?).into_any(),
            };
            Ok((content, tensor.is_sized_by_data.then(|| tensor.shape.clone())))
        };
        session.outputs().iter().enumerate().map(output).collect()
    }

    fn reset(&self) -> PyResult<()> {
        self.lock().map(|mut session| session.reset())
    }

    fn remote_device(&self) -> PyResult<Option<String>> {
        self.lock().map(|session| session.remote_device().map(Into::into))
    }

    /// The device, and why that is not the one that was asked for.
    fn whereabouts(&self) -> PyResult<(String, Option<String>)> {
        self.lock().map(|session| (session.device().to_string(), session.fallback().map(Into::into)))
    }
}
