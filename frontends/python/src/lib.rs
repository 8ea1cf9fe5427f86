//! What the Python package needs from Rust. TensorFlow Lite's life cycle and its arrays are in Python.

#![forbid(unsafe_code)]

mod model;
mod parity;
mod session;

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

/// For each device its name, whether it is available, what it is or why not, and what to do.
#[pyfunction]
fn devices(python: Python) -> Vec<(String, bool, String, Option<String>)> {
    let describe = |entry: edgerun::Availability| match entry.status {
        Ok(description) => (entry.device.to_string(), true, description, None),
        Err(trouble) => (entry.device.to_string(), false, trouble.reason().into(), Some(trouble.fix().into())),
    };
    python.detach(edgerun::devices).into_iter().map(describe).collect()
}

#[pyfunction]
fn stick_paths() -> Vec<String> {
    edgerun::edgetpu::attached().unwrap_or_default().iter().flat_map(edgerun::edgetpu::sysfs_path).collect()
}

/// Runs the `edgerun` command, and returns its exit code.
#[pyfunction]
fn command(python: Python, program: PathBuf, arguments: Vec<OsString>) -> u8 {
    python.detach(|| edgerun_cli::run(edgerun_cli::Launch { program, arguments }))
}

#[pymodule]
fn _native(module: &Bound<PyModule>) -> PyResult<()> {
    module.add("VERSION", env!("CARGO_PKG_VERSION"))?;
    module.add_function(wrap_pyfunction!(command, module)?)?;
    module.add_function(wrap_pyfunction!(devices, module)?)?;
    module.add_function(wrap_pyfunction!(stick_paths, module)?)?;
    module.add_class::<model::Model>()?;
    module.add_class::<parity::Parity>()?;
    module.add_class::<session::Session>()?;
    module.add_class::<session::Stick>()?;
    module.add_class::<session::Variables>()
}
