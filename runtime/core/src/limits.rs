//! What a model may ask for. A file can be small and sound, and still describe more than any machine has.

use core::fmt;

use edgerun_model::Model;

use crate::Error;
use crate::error::{Problem, Result, ensure};

/// One thing that is limited.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
pub enum Limit {
    /// The plan and one workspace together. Whatever its value, each stays under 2 GiB, and a tensor under 1 GiB.
    ArenaBytes,
    /// The tensors of all subgraphs.
    Tensors,
    /// The operators of all subgraphs. One in a subgraph that is called from several places counts for each.
    Operators,
    /// The work of one invocation, loops and folded constants included. An element that is written, pooled, reduced or
    /// compared counts as a multiply-add, and a step as 100.
    MultiplyAdds,
    /// How deep subgraphs call each other. Each level takes stack at load, so more than 100 are never allowed.
    Nesting,
    /// The turns of all WHILE loops in one invocation.
    LoopIterations,
}

impl Limit {
    /// Every limit.
    pub const ALL: &[Self] =
        &[Self::ArenaBytes, Self::Tensors, Self::Operators, Self::MultiplyAdds, Self::Nesting, Self::LoopIterations];

    /// Its name in messages and on the command line.
    pub const fn name(self) -> &'static str {
        match self {
            Self::ArenaBytes => "arena-bytes",
            Self::Tensors => "tensors",
            Self::Operators => "operators",
            Self::MultiplyAdds => "multiply-adds",
            Self::Nesting => "nesting",
            Self::LoopIterations => "loop-iterations",
        }
    }

    /// What it counts.
    pub const fn unit(self) -> &'static str {
        match self {
            Self::ArenaBytes => "bytes",
            Self::Nesting => "levels of subgraphs",
            Self::LoopIterations => "turns",
            other => other.name(),
        }
    }

    pub(crate) fn check(self, needed: u64, allowed: u64) -> Result<()> {
        ensure(needed <= allowed, Problem::Limit { limit: self, needed, allowed })
    }
}

impl fmt::Display for Limit {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.pad(self.name())
    }
}

/// A value for each [`Limit`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Limits([u64; Limit::ALL.len()]);

impl Limits {
    /// Far above what edge models need.
    pub const DEFAULT: Self = Self([0; Limit::ALL.len()])
        .with(Limit::ArenaBytes, 1 << 30)
        .with(Limit::Tensors, 500_000)
        .with(Limit::Operators, 200_000)
        .with(Limit::MultiplyAdds, 200_000_000_000)
        .with(Limit::Nesting, 16)
        .with(Limit::LoopIterations, 1_000_000);

    /// These limits, with `limit` at `value`.
    pub const fn with(mut self, limit: Limit, value: u64) -> Self {
        self.0[limit as usize] = if matches!(limit, Limit::Nesting) && value > 100 { 100 } else { value };
        self
    }

    /// The value of `limit`.
    pub const fn get(&self, limit: Limit) -> u64 {
        self.0[limit as usize]
    }

    /// Checks the counts of tensors and operators. The planner does so too, but its scratch grows with them, so call
    /// this before allocating that.
    pub fn admit(&self, model: &Model) -> Result<(), Error> {
        let mut tensors = 0;
        let mut operators = 0;
        for number in 0..model.subgraph_count() {
            let subgraph = model.subgraph(number)?;
            tensors += u64::from(subgraph.tensor_count());
            operators += u64::from(subgraph.operator_count());
        }
        self.check(Limit::Tensors, tensors).and(self.check(Limit::Operators, operators)).map_err(Error::Graph)
    }

    pub(crate) fn check(&self, limit: Limit, needed: u64) -> Result<()> {
        limit.check(needed, self.get(limit))
    }
}

impl Default for Limits {
    fn default() -> Self {
        Self::DEFAULT
    }
}
