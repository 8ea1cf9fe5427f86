//! Arrays, tables, sound, pictures and streams as inputs.

mod arrays;
mod orientation;
mod pipes;
mod scaling;
mod sound;
mod tables;
mod video;

use edgerun_session::{Model, Quantization, TensorInfo, TensorType};
use edgerun_tasks::{Input, InputOptions, Reader, real_values};
use edgerun_test_support::ModelBuilder;

fn floats(name: &str, shape: &[usize]) -> TensorInfo {
    TensorInfo::new(name, TensorType::Float32, shape, None)
}

fn halves(shape: &[usize]) -> TensorInfo {
    TensorInfo::new("", TensorType::Int8, shape, Some(Quantization { scale: 0.5, zero_point: 0 }))
}

fn reader(tensors: &[TensorInfo], options: InputOptions) -> Reader {
    Reader::new(&Model::from_bytes(ModelBuilder::default().finish(&[], &[])).unwrap(), tensors, options)
}

/// The real values of each invocation.
fn values(input: &Input, tensors: &[TensorInfo]) -> Vec<Vec<f64>> {
    let of = |number| {
        tensors
            .iter()
            .zip(input.tensors(number))
            .flat_map(|(tensor, bytes)| real_values(tensor, bytes).unwrap())
            .collect()
    };
    (0..input.invocations()).map(of).collect()
}

fn read(file: impl AsRef<[u8]>, tensors: &[TensorInfo]) -> Result<Vec<Vec<f64>>, String> {
    let input = reader(tensors, InputOptions::default()).read(file.as_ref(), 0);
    input.map(|input| values(&input, tensors)).map_err(|error| error.to_string())
}

#[track_caller]
fn assert_refused(outcome: Result<Vec<Vec<f64>>, String>, cause: &str) {
    assert!(outcome.as_ref().is_err_and(|message| message.contains(cause)), "{cause}: {outcome:?}");
}
