//! The state that the signatures of a model have in common, and where one plan keeps it.

use core::ops::Range;

use edgerun_model::options::VarHandle;

use super::Planner;
use crate::plan::Operand;

/// A piece of state that has the same name in every plan of a model, whatever the signature and the input shapes.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct SharedState<'a> {
    /// What it is.
    pub name: StateName<'a>,
    /// Its bytes in a workspace. They are zero after a reset.
    pub range: Range<usize>,
}

/// The name of a [`SharedState`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum StateName<'a> {
    /// A resource variable, as VAR_HANDLE names it.
    Variable {
        /// Its container, which is usually empty.
        container: &'a [u8],
        /// Its name in that container.
        name: &'a [u8],
    },
    /// The flag that tells whether CALL_ONCE has run an initializer.
    Initialized {
        /// The number of the initializer's subgraph.
        subgraph: u32,
    },
}

impl Planner<'_> {
    /// Reports each resource variable that the plan reads or assigns, and each flag of a CALL_ONCE.
    pub fn shared_state(&self, report: &mut dyn FnMut(SharedState<'_>)) {
        for variable in self.tensors.variables.iter().filter(|variable| variable.storage != Operand::EMPTY) {
            let [subgraph, operator] = variable.named_by;
            let handle = self.model.subgraph(subgraph).and_then(|graph| graph.operator(operator)?.options());
            let VarHandle { container, shared_name, .. } = handle.expect("the VAR_HANDLE has been lowered");
            let name = StateName::Variable { container, name: shared_name };
            report(SharedState { name, range: variable.storage.range() });
        }
        for (entry, subgraph) in self.tensors.subgraphs.iter().zip(0..).filter(|(entry, _)| entry.flag_end > 0) {
            let end = entry.flag_end as usize;
            report(SharedState { name: StateName::Initialized { subgraph }, range: end - 1..end });
        }
    }
}
