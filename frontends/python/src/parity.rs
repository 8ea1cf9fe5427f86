//! The same inputs on several devices.

use std::sync::{Mutex, PoisonError};

use edgerun::{Options, Tolerance};
use pyo3::prelude::*;

use crate::model::Model;
use crate::{parse_devices, runtime_error, value_error};

#[pyclass(module = "edgerun._native")]
pub struct Parity(Mutex<edgerun::Parity>);

#[derive(IntoPyObject)]
struct Drift {
    name: String,
    operator: Option<usize>,
    values: u64,
    differing: u64,
    largest: f64,
    passed: bool,
}

impl Parity {
    fn inner(&mut self) -> &mut edgerun::Parity {
        self.0.get_mut().unwrap_or_else(PoisonError::into_inner)
    }
}

#[pymethods]
impl Parity {
    #[new]
    fn new(python: Python, model: &Model, devices: Vec<String>, per_layer: bool) -> PyResult<Self> {
        let devices = parse_devices(&devices)?;
        let parity = python.detach(|| edgerun::Parity::new(&model.0, &Options::new(), &devices, per_layer));
        let explain = |error: edgerun::Error| {
            if error.kind() == edgerun::ErrorKind::Usage { value_error(error) } else { runtime_error(error) }
        };
        Ok(Self(parity.map_err(explain)?.into()))
    }

    fn compare(&mut self, python: Python, inputs: Vec<Vec<u8>>) -> PyResult<()> {
        let parity = self.inner();
        python.detach(|| parity.compare(&inputs)).map_err(runtime_error)
    }

    /// For each device after the first, its outputs and its layers.
    fn drifts(&mut self, steps: u64, fraction: Option<f64>) -> Vec<(Vec<Drift>, Vec<Drift>)> {
        let (parity, mut tolerance) = (&*self.inner(), Tolerance::default());
        (tolerance.steps, tolerance.fraction) = (steps, fraction);
        let describe = |drift: &edgerun::Drift, operator| Drift {
            name: drift.tensor.name.clone(),
            operator,
            values: drift.values,
            differing: drift.differing,
            largest: drift.largest,
            passed: drift.largest <= parity.allowed(drift, tolerance),
        };
        let sides = parity.comparisons().iter().map(|comparison| {
            let layers = comparison.layers.iter().map(|layer| describe(&layer.drift, Some(layer.operator)));
            (comparison.outputs.iter().map(|drift| describe(drift, None)).collect(), layers.collect())
        });
        sides.collect()
    }
}
