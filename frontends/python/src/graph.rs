//! One entry point of a model, and NumPy's views of its tensors.

use std::sync::{Arc, Mutex, MutexGuard, TryLockError};

use edgerun::{Options, TensorType};
use edgerun_session::life_cycle::{self, StepError};
use pyo3::prelude::*;
use pyo3::pybacked::PyBackedBytes;
use pyo3::types::{PyBytes, PyDict};

use crate::model::Model;
use crate::stick::Stick;
use crate::{devices_or_environment, runtime_error, value_error};

/// It begins as LiteRT's does, since programs match on that.
pub const VIEW_IS_HELD: &str = "There is at least 1 reference to internal data in the interpreter: an array from \
    tensor() is still referred to; keep the function, and not what it returns";

/// What the graphs of one interpreter have in common.
#[pyclass(frozen, module = "edgerun._native")]
pub struct Settings(life_cycle::Settings);

#[pymethods]
impl Settings {
    #[new]
    fn new(
        model: &Model,
        devices: Vec<String>,
        stick: Option<&Stick>,
        twin: Option<&Model>,
        threads: usize,
    ) -> PyResult<Self> {
        let devices = devices_or_environment(&devices)?;
        let mut options = Options::like_tensorflow_lite().devices(devices).threads(threads);
        if let Some(twin) = twin {
            options = options.cpu_model(twin.0.clone());
        }
        if let Some(stick) = stick {
            options = stick.0.apply(options);
        }
        Ok(Self(life_cycle::Settings {
            options: edgerun::with_drivers(&options),
            variables: life_cycle::variables_for(&model.0).map_err(value_error)?,
            keeps_addresses: false,
        }))
    }
}

/// The memory of a tensor, for `numpy.asarray`. While any exists, its graph lives and moves no tensor.
#[pyclass(frozen, module = "edgerun._native")]
pub struct Lease {
    _graph: Arc<Mutex<life_cycle::Graph>>,
    address: usize,
    length: usize,
}

#[pymethods]
impl Lease {
    /// The stable ABI of Python 3.9 has no buffer protocol, and NumPy's own protocol needs none.
    #[getter]
    fn __array_interface__<'py>(&self, python: Python<'py>) -> PyResult<Bound<'py, PyDict>> {
        let is_read_only = false;
        let interface = PyDict::new(python);
        interface.set_item("version", 3)?;
        interface.set_item("typestr", "|u1")?;
        interface.set_item("shape", (self.length,))?;
        interface.set_item("data", (self.address, is_read_only))?;
        Ok(interface)
    }
}

/// The other owners of the graph are its leases.
#[pyclass(frozen, module = "edgerun._native")]
pub struct Graph(Arc<Mutex<life_cycle::Graph>>);

impl Graph {
    /// Waiting with the GIL held would block the thread that has the lock, and in a child of `fork` that thread is gone.
    pub fn lock(&self) -> PyResult<MutexGuard<'_, life_cycle::Graph>> {
        match self.0.try_lock() {
            Ok(graph) => Ok(graph),
            Err(TryLockError::Poisoned(poisoned)) => Ok(poisoned.into_inner()),
            Err(TryLockError::WouldBlock) => Err(runtime_error("another thread is using the interpreter")),
        }
    }
}

pub fn step_error(error: StepError) -> PyErr {
    match error {
        StepError::NotAllocated => runtime_error(format!("{error}: call allocate_tensors() first")),
        StepError::Session(edgerun::Error::Unsupported(_)) => {
            runtime_error(format!("Encountered unresolved custom op or unsupported builtin op: {error}"))
        }
        _ => runtime_error(error),
    }
}

#[pymethods]
impl Graph {
    #[new]
    fn new(model: &Model, settings: &Settings) -> PyResult<Self> {
        let graph = life_cycle::Graph::new(&model.0, settings.0.clone()).map_err(value_error)?;
        Ok(Self(Arc::new(graph.into())))
    }

    fn is_allocated(&self) -> PyResult<bool> {
        Ok(self.lock()?.is_allocated())
    }

    fn has_state(&self) -> PyResult<bool> {
        Ok(self.lock()?.session().is_some_and(|session| session.has_state()))
    }

    fn resize(&self, number: u32, shape: Vec<i32>) -> PyResult<()> {
        self.lock()?.resize(number, &shape).map_err(step_error)
    }

    fn add_outputs(&self, numbers: Vec<u32>) -> PyResult<()> {
        self.lock()?.add_outputs(&numbers).map_err(value_error)
    }

    /// Returns the notice of a change of device, if there is one.
    fn allocate(&self, python: Python) -> PyResult<Option<String>> {
        let graph = &mut *self.lock()?;
        // A lease is made only under the lock, so none can appear during the allocation.
        if Arc::strong_count(&self.0) > 1 && !graph.is_allocated() {
            return Err(runtime_error(VIEW_IS_HELD));
        }
        python.detach(|| graph.allocate()).map_err(step_error)?;
        Ok(graph.take_notice())
    }

    /// Returns the notice of a change of device, if there is one.
    fn invoke(&self, python: Python) -> PyResult<Option<String>> {
        let graph = &mut *self.lock()?;
        python.detach(|| graph.invoke(None)).map_err(step_error)?;
        Ok(graph.take_notice())
    }

    fn reset(&self, python: Python) -> PyResult<()> {
        let graph = &mut *self.lock()?;
        python.detach(|| graph.reset()).map_err(step_error)
    }

    /// The shape of an input or an output, and its memory if it has any.
    fn tensor(&self, number: u32) -> PyResult<(Vec<usize>, Option<Lease>)> {
        let mut graph = self.lock()?;
        let lease = graph.bytes_mut(number).map(|bytes| Lease {
            _graph: Arc::clone(&self.0),
            address: bytes.as_mut_ptr().expose_provenance(),
            length: bytes.len(),
        });
        Ok((graph.shape(number).unwrap_or_default().to_vec(), lease))
    }

    /// The positions of the outputs that an invocation changes in more than their bytes: strings, and those that the data sizes.
    fn changing_outputs(&self) -> PyResult<Vec<usize>> {
        let graph = self.lock()?;
        let outputs = graph.session().map_or(&[][..], |session| session.outputs()).iter().enumerate();
        let changing = outputs.filter(|(_, output)| output.is_sized_by_data || output.element == TensorType::String);
        Ok(changing.map(|(position, _)| position).collect())
    }

    fn set_strings(&self, position: usize, strings: Vec<PyBackedBytes>) -> PyResult<()> {
        self.lock()?.set_strings(position, &strings).map_err(step_error)
    }

    fn output_strings<'py>(&self, python: Python<'py>, position: usize) -> PyResult<Vec<Bound<'py, PyBytes>>> {
        let graph = self.lock()?;
        let session = graph.session().ok_or_else(|| step_error(StepError::NotAllocated))?;
        let strings = session.output_strings(position).map_err(runtime_error)?;
        Ok(strings.into_iter().map(|string| PyBytes::new(python, string)).collect())
    }

    fn device(&self) -> PyResult<Option<String>> {
        Ok(self.lock()?.session().map(|session| session.device().to_string()))
    }

    fn remote_device(&self) -> PyResult<Option<String>> {
        Ok(self.lock()?.session().and_then(|session| session.remote_device()).map(Into::into))
    }
}
