//! Telling the segments of one model from models that were compiled together. Both kinds share a token.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::vec::Vec;

use edgerun_model::OpCode;
use edgerun_session::Model;

use super::names;
use crate::package::{Executable, Layer, Refusal};
use crate::{OPERATOR_NAME, Package};

/// The models that a driver has opened, by token.
#[derive(Default)]
pub(super) struct Families(HashMap<u64, Family>);

#[derive(Default)]
struct Family {
    inputs: HashSet<Vec<u8>>,
    outputs: HashSet<Vec<u8>>,
    are_segments: Arc<AtomicBool>,
}

/// Whether a model is a segment, which one that is opened later can reveal.
pub(super) struct Kind {
    by_name: bool,
    by_tensors: Arc<AtomicBool>,
}

impl Kind {
    pub(super) fn is_segment(&self) -> bool {
        self.by_name || self.by_tensors.load(Ordering::SeqCst)
    }
}

impl Families {
    /// Files get renamed, so a model also counts as a segment if any with its token reads what another writes.
    pub(super) fn add(&mut self, model: &Model) -> Kind {
        let by_name = names::is_segment(model.path());
        let programs = programs(model).unwrap_or_default();
        let Some(first) = programs.first() else { return Kind { by_name, by_tensors: Arc::default() } };
        let name = |layer: Result<Layer, Refusal>| layer.ok().map(|layer| layer.name.to_vec());
        let inputs: HashSet<_> = programs.iter().flat_map(Executable::inputs).filter_map(name).collect();
        let outputs: HashSet<_> = programs.iter().flat_map(Executable::outputs).filter_map(name).collect();
        // What passes between the model's own operators says nothing of others.
        let family = self.0.entry(first.token()).or_default();
        family.inputs.extend(&inputs - &outputs);
        family.outputs.extend(&outputs - &inputs);
        family.are_segments.store(!family.inputs.is_disjoint(&family.outputs), Ordering::SeqCst);
        Kind { by_name, by_tensors: Arc::clone(&family.are_segments) }
    }
}

/// The compiler makes one, or with `-a` several.
fn programs(model: &Model) -> Option<Vec<Executable<'_>>> {
    let graph = edgerun_model::Model::reopen(model.bytes()).ok()?.subgraph(0).ok()?;
    let operators = (0..graph.operator_count()).flat_map(|index| graph.operator(index));
    let compiled = operators.filter(|operator| operator.code == OpCode::Custom(OPERATOR_NAME));
    Some(
        compiled
            .flat_map(|operator| Package::open(operator.custom_options.bytes))
            .map(|package| package.main)
            .collect(),
    )
}
