//! What the Python package needs from Rust. Its arrays and its interfaces are in Python.

#![deny(unsafe_code)]

mod graph;
mod model;
mod parity;
mod pipeline;
mod predictor;
mod source;
mod stick;

use std::ffi::OsString;
use std::path::PathBuf;

use pyo3::exceptions::{PyRuntimeError, PyValueError};
use pyo3::prelude::*;

fn value_error(cause: impl ToString) -> PyErr {
    PyValueError::new_err(cause.to_string())
}

fn runtime_error(cause: impl ToString) -> PyErr {
    PyRuntimeError::new_err(cause.to_string())
}

fn parse_devices(names: &[String]) -> PyResult<Vec<edgerun::Device>> {
    names.iter().map(|name| name.trim().parse().map_err(value_error)).collect()
}

/// Those that are named, or else those in `EDGERUN_DEVICE`.
fn devices_or_environment(names: &[String]) -> PyResult<Vec<edgerun::Device>> {
    if names.is_empty() { edgerun::devices_from_environment().map_err(value_error) } else { parse_devices(names) }
}

/// For each device its name, whether it is available, what it is or why not, and what to do.
#[pyfunction]
fn devices(python: Python) -> Vec<(String, bool, String, Option<String>)> {
    let describe = |entry: edgerun::Availability| match entry.status {
        Ok(description) => (entry.device.to_string(), true, description, None),
        Err(trouble) => (entry.device.to_string(), false, trouble.reason().into(), Some(trouble.fix().into())),
    };
    python.detach(edgerun::devices).into_iter().map(describe).collect()
}

/// Runs the `edgerun` command, and returns its exit code.
#[pyfunction]
fn command(python: Python, program: PathBuf, arguments: Vec<OsString>) -> u8 {
    python.detach(|| edgerun_cli::run(edgerun_cli::Launch { program, arguments }))
}

#[pymodule]
fn _native(module: &Bound<PyModule>) -> PyResult<()> {
    module.add("VERSION", env!("CARGO_PKG_VERSION"))?;
    module.add("VIEW_IS_HELD", graph::VIEW_IS_HELD)?;
    module.add_function(wrap_pyfunction!(command, module)?)?;
    module.add_function(wrap_pyfunction!(devices, module)?)?;
    module.add_function(wrap_pyfunction!(stick::has_twin, module)?)?;
    module.add_function(wrap_pyfunction!(stick::is_libedgetpu, module)?)?;
    module.add_function(wrap_pyfunction!(stick::stick_paths, module)?)?;
    module.add_class::<graph::Graph>()?;
    module.add_class::<graph::Settings>()?;
    module.add_class::<model::Model>()?;
    module.add_class::<parity::Parity>()?;
    module.add_class::<pipeline::Pipeline>()?;
    module.add_class::<predictor::Predictor>()?;
    module.add("BadFrame", module.py().get_type::<predictor::BadFrame>())?;
    module.add_class::<stick::Stick>()
}
