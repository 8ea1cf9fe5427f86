use crate::{Limits, Target};

/// Everything that a plan depends on, beside the model and the operator set. A [`Target`] converts to the defaults.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct Settings<'a> {
    /// What the plan is made for.
    pub target: Target,
    /// The signature to run, in place of the model's main graph.
    pub signature: Option<&'a str>,
    /// Positions among the inputs, each with the shape to use in place of the declared one.
    pub input_shapes: &'a [(usize, &'a [u32])],
    /// What the model may ask for.
    pub limits: Limits,
    /// For each operator of the main graph, whether it keeps its reference kernel, whose steps a driver can read. With any
    /// list at all, nothing is fused.
    pub plain_operators: &'a [bool],
}

impl From<Target> for Settings<'_> {
    fn from(target: Target) -> Self {
        Self { target, signature: None, input_shapes: &[], limits: Limits::DEFAULT, plain_operators: &[] }
    }
}
