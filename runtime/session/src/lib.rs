//! Owns a model, its memory and its threads, and runs it.

mod tensor;

pub use edgerun_model::TensorType;
pub use tensor::{Element, Quantization, TensorInfo};
