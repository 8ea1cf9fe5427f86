//! Finding Coral sticks as libedgetpu does.

use std::path::PathBuf;

use edgerun::edgetpu::{self, Delegate};
use pyo3::prelude::*;

use crate::value_error;

/// A Coral stick that is attached.
#[pyclass(frozen, module = "edgerun._native")]
pub struct Stick(pub Delegate);

#[pymethods]
impl Stick {
    #[new]
    fn new(options: Vec<(String, String)>) -> PyResult<Self> {
        Delegate::new(options.iter().map(|(name, value)| (&**name, &**value))).map(Self).map_err(value_error)
    }
}

#[pyfunction]
pub fn stick_paths() -> Vec<String> {
    edgetpu::attached().unwrap_or_default().iter().flat_map(edgetpu::sysfs_path).collect()
}

#[pyfunction]
pub fn is_libedgetpu(library: PathBuf) -> bool {
    edgetpu::is_libedgetpu(&library)
}

#[pyfunction]
pub fn has_twin(model: PathBuf) -> bool {
    edgetpu::has_twin(&model)
}
