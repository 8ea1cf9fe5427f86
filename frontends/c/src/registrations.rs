//! The kernels that a program registers. They are written against TensorFlow Lite's internals, so edgerun cannot call them.

use std::collections::BTreeSet;

use edgerun::{Model, Options};
use edgerun_model::{Builtin, OpCode};

use crate::boundary::{Fault, notify};

#[derive(Clone)]
pub enum Registration {
    Builtin(Builtin),
    Custom(String),
}

impl Registration {
    fn code(&self) -> OpCode<'_> {
        match self {
            Self::Builtin(builtin) => OpCode::Builtin(*builtin),
            Self::Custom(name) => OpCode::Custom(name),
        }
    }

    /// Refuses `model` if it needs this kernel, and otherwise tells why the kernel is never called.
    pub fn check(&self, model: &Model, options: &Options) -> Result<(), Fault> {
        let code = self.code();
        if !uses(model, code)? {
            notify(&format!("the program's kernel for {code} is ignored, since the model has no such operator"));
            return Ok(());
        }
        // Programs register the Edge TPU's operator and MediaPipe's only because TensorFlow Lite lacks them.
        if matches!(self, Self::Custom(_)) && !lacking(model, options)?.contains(&code.to_string()) {
            notify(&format!("edgerun's own {code} runs in place of the program's kernel"));
            return Ok(());
        }
        Err(format!("the program registers a kernel for {code}, and edgerun cannot call TensorFlow Lite's kernels")
            .into())
    }
}

fn uses(model: &Model, code: OpCode) -> Result<bool, Fault> {
    let parsed = edgerun_model::Model::reopen(model.bytes())?;
    let mut subgraphs = (0..parsed.subgraph_count()).flat_map(|number| parsed.subgraph(number));
    Ok(subgraphs.any(|subgraph| {
        (0..subgraph.operator_count()).flat_map(|index| subgraph.operator(index)).any(|operator| operator.code == code)
    }))
}

fn lacking(model: &Model, options: &Options) -> Result<BTreeSet<String>, Fault> {
    Ok(edgerun::inspect(model, options)?.unsupported.into_iter().map(|unsupported| unsupported.op).collect())
}
