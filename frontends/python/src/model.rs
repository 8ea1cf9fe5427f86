//! What a model's file declares.

use std::path::PathBuf;

use edgerun_model::{Error, Subgraph};
use pyo3::prelude::*;

use crate::value_error;

#[pyclass(frozen, module = "edgerun._native")]
pub struct Model(pub edgerun::Model);

#[pyclass(frozen, get_all, module = "edgerun._native")]
struct Tensor {
    name: String,
    dtype: &'static str,
    shape: Vec<i32>,
    shape_signature: Vec<i32>,
    scales: Vec<f32>,
    zero_points: Vec<i64>,
    quantized_dimension: i32,
}

/// An operator's name, inputs and outputs.
type Operator = (String, Vec<i32>, Vec<u32>);
type Names = Vec<(String, u32)>;

impl Model {
    fn read<'a, T>(&'a self, subgraph: u32, read: impl FnOnce(Subgraph<'a>) -> Result<T, Error>) -> PyResult<T> {
        self.view()?.subgraph(subgraph).and_then(read).map_err(value_error)
    }

    fn view(&self) -> PyResult<edgerun_model::Model<'_>> {
        edgerun_model::Model::reopen(self.0.bytes()).map_err(value_error)
    }
}

/// It begins as LiteRT's does, since programs match on that.
fn load_error(error: edgerun::Error) -> PyErr {
    match &error {
        edgerun::Error::Read { path, .. } => value_error(format!("Could not open '{}'. {error}", path.display())),
        _ => value_error(format!("The model is not a valid Flatbuffer buffer: {error}")),
    }
}

#[pymethods]
impl Model {
    #[staticmethod]
    fn open(python: Python, path: PathBuf) -> PyResult<Self> {
        python.detach(|| edgerun::Model::open(path)).map(Self).map_err(load_error)
    }

    #[staticmethod]
    fn from_bytes(content: &[u8]) -> PyResult<Self> {
        edgerun::Model::from_bytes(content).map(Self).map_err(load_error)
    }

    fn with_signature(&self, name: &str) -> PyResult<Self> {
        self.0.with_signature(name).map(Self).map_err(value_error)
    }

    fn subgraph_count(&self) -> PyResult<u32> {
        Ok(self.view()?.subgraph_count())
    }

    fn inputs_and_outputs(&self, subgraph: u32) -> PyResult<(Vec<u32>, Vec<u32>)> {
        self.read(subgraph, |graph| Ok((graph.inputs.iter().collect(), graph.outputs.iter().collect())))
    }

    fn tensors(&self, subgraph: u32) -> PyResult<Vec<Tensor>> {
        let describe = |tensor: edgerun_model::Tensor| Tensor {
            name: tensor.name().into(),
            dtype: tensor.element.name(),
            shape: tensor.shape.iter().collect(),
            shape_signature: tensor.shape_signature().iter().collect(),
            scales: tensor.quantization.scales.iter().collect(),
            zero_points: tensor.quantization.zero_points.iter().collect(),
            quantized_dimension: tensor.quantization.axis,
        };
        self.read(subgraph, |graph| (0..graph.tensor_count()).map(|index| graph.tensor(index).map(describe)).collect())
    }

    fn constant(&self, subgraph: u32, tensor: u32) -> PyResult<&[u8]> {
        self.read(subgraph, |graph| Ok(graph.tensor(tensor)?.data.bytes))
    }

    fn operators(&self, subgraph: u32) -> PyResult<Vec<Operator>> {
        let describe = |operator: edgerun_model::Operator| {
            let name = if let edgerun_model::OpCode::Custom(name) = operator.code {
                name.into()
            } else {
                operator.code.to_string()
            };
            (name, operator.inputs.iter().collect(), operator.outputs.iter().collect())
        };
        self.read(subgraph, |graph| {
            (0..graph.operator_count()).map(|index| graph.operator(index).map(describe)).collect()
        })
    }

    fn signatures(&self) -> PyResult<Vec<(String, u32, Names, Names)>> {
        let owned = |entry: Result<(&str, u32), Error>| entry.map(|(name, tensor)| (name.into(), tensor));
        let describe = |signature: Result<edgerun_model::Signature, Error>| {
            let signature = signature?;
            let inputs = signature.inputs()?.map(owned).collect::<Result<_, _>>()?;
            Ok((
                signature.name.into(),
                signature.subgraph,
                inputs,
                signature.outputs()?.map(owned).collect::<Result<_, _>>()?,
            ))
        };
        self.view()?.signatures().and_then(|list| list.map(describe).collect()).map_err(value_error)
    }
}
