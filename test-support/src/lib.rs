//! Test data, and a writer of small models.

mod builder;
pub mod compiled;
pub mod coral;
mod data;
pub mod detector;
mod generated;
pub mod variables;

pub use builder::{Field, ModelBuilder, flatbuffer};
pub use data::{Case, CorpusModel, corpus, needed, npy_data, published, sample, shared, stand_ins};
pub use edgerun_model::{Builtin, OpCode, TensorType};
pub use generated::{GeneratedModel, GeneratedStep, Golden, Hex, generated};
