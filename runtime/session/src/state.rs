//! A model's state by name, which lets it pass between plans that lay it out differently.

use std::fmt;
use std::ops::Range;

use edgerun_core::host::{CompiledModel, StateName};

/// An owned [`StateName`].
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Name {
    Variable { container: Box<[u8]>, name: Box<[u8]> },
    Initialized { subgraph: u32 },
}

impl fmt::Display for Name {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Variable { name, .. } => formatter.write_str(&String::from_utf8_lossy(name)),
            Self::Initialized { subgraph } => write!(formatter, "CALL_ONCE of subgraph {subgraph}"),
        }
    }
}

/// A resource variable or the flag of a CALL_ONCE, and its bytes in a workspace.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct NamedState {
    pub(crate) name: Name,
    pub(crate) range: Range<usize>,
}

impl NamedState {
    /// All that the plan of `compiled` has.
    pub(crate) fn list(compiled: &CompiledModel) -> Vec<Self> {
        let own = |name| match name {
            StateName::Variable { container, name } => {
                Name::Variable { container: container.into(), name: name.into() }
            }
            StateName::Initialized { subgraph } => Name::Initialized { subgraph },
        };
        compiled.shared_state().into_iter().map(|(name, range)| Self { name: own(name), range }).collect()
    }
}

/// The entry of `list` for `name`. Plans of one graph list their state in one order, so it is likely to be at `hint`.
pub(crate) fn find<'a>(list: &'a [NamedState], name: &Name, hint: usize) -> Option<&'a NamedState> {
    list.get(hint).into_iter().chain(list).find(|state| state.name == *name)
}
