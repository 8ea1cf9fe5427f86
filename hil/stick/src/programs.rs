//! What each program takes and gives. A real chip reads that from the instructions; this one looks them up.

use std::sync::{Arc, RwLock};

use edgerun_edgetpu::host::segment_paths;
use edgerun_edgetpu::package::{Executable, Hint, Refusal};
use edgerun_edgetpu::{OPERATOR_NAME, Package};
use edgerun_model::OpCode;
use edgerun_session::Model;
use xxhash_rust::xxh64::xxh64;

pub(crate) const INSTRUCTIONS: u8 = 0;
pub(crate) const ACTIVATIONS: u8 = 1;
pub(crate) const PARAMETERS: u8 = 2;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Step {
    /// A message, with the hash of its payload where the model fixes that.
    Take { tag: u8, length: usize, digest: Option<u64> },
    /// So many bytes on the data endpoint.
    Give(usize),
    /// The event of this interrupt.
    Signal(u8),
}

impl Step {
    pub(crate) fn fixed(tag: u8, payload: &[u8]) -> Self {
        Self::Take { tag, length: payload.len(), digest: Some(xxh64(payload, 0)) }
    }
}

/// A part of the chip's memory for weights.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Region {
    /// Regions under one token were laid out together, and do not overlap.
    pub(crate) token: u64,
    /// Stands for its addresses, which are in the instructions that fill it.
    pub(crate) place: u64,
    /// A segment takes the whole memory, whatever its token.
    pub(crate) is_whole: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Weights {
    Loads(Region),
    Uses(Region),
    /// It streams them all, through any part of the memory.
    Streams,
}

#[derive(Debug, PartialEq, Eq)]
pub(crate) struct Program {
    pub(crate) steps: Vec<Step>,
    pub(crate) weights: Weights,
}

#[derive(Default)]
pub(crate) struct Programs(RwLock<Vec<Arc<Program>>>);

impl Programs {
    pub(crate) fn learn(&self, model: &Model) -> Result<(), Refusal> {
        let is_whole = model.path().and_then(segment_paths).is_some();
        let file = edgerun_model::Model::parse(model.bytes())?;
        for graph in 0..file.subgraph_count() {
            let graph = file.subgraph(graph)?;
            for operator in 0..graph.operator_count() {
                let operator = graph.operator(operator)?;
                if matches!(operator.code, OpCode::Custom(OPERATOR_NAME)) {
                    self.learn_package(&Package::open(operator.custom_options.bytes)?, is_whole)?;
                }
            }
        }
        Ok(())
    }

    fn learn_package(&self, package: &Package, is_whole: bool) -> Result<(), Refusal> {
        let mut weights = Weights::Streams;
        if let Some(caching) = package.caching {
            let steps = steps(&caching)?;
            let place = steps.iter().fold(0, |place, step| match *step {
                Step::Take { tag: INSTRUCTIONS, digest: Some(digest), .. } => xxh64(&digest.to_le_bytes(), place),
                _ => place,
            });
            let region = Region { token: caching.token(), place, is_whole };
            self.add(Program { steps, weights: Weights::Loads(region) });
            weights = Weights::Uses(region);
        }
        self.add(Program { steps: steps(&package.main)?, weights });
        Ok(())
    }

    pub(crate) fn add(&self, program: Program) {
        self.0.write().expect("nothing panics under this lock").push(Arc::new(program));
    }

    /// A program that begins with `done`, and whose next step `fits`. Several may begin alike.
    pub(crate) fn find(&self, done: &[Step], fits: impl Fn(Step) -> bool) -> Option<Arc<Program>> {
        let programs = self.0.read().expect("nothing panics under this lock");
        let goes_on = |rest: &[Step]| rest.first().is_some_and(|&step| fits(step));
        programs.iter().find(|program| program.steps.strip_prefix(done).is_some_and(goes_on)).cloned()
    }
}

fn steps(executable: &Executable) -> Result<Vec<Step>, Refusal> {
    let step = |hint| match hint {
        Hint::Instructions(bytes) => Some(Step::fixed(INSTRUCTIONS, bytes)),
        Hint::Parameters(bytes) => Some(Step::fixed(PARAMETERS, bytes)),
        Hint::Input(_, range) | Hint::ScratchToChip(range) => {
            Some(Step::Take { tag: ACTIVATIONS, length: range.len(), digest: None })
        }
        Hint::Output(_, range) | Hint::ScratchFromChip(range) => Some(Step::Give(range.len())),
        Hint::Interrupt(number) => Some(Step::Signal(number)),
        Hint::Fence => None,
    };
    executable.hints().filter_map(|hint| hint.map(step).transpose()).collect()
}
