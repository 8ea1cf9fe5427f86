use edgerun_core::Plan;

use crate::buffer::Buffer;
use crate::inspect::{endpoints, with_planner};
use crate::options::{Customs, Setup};
use crate::{Error, Model, Options, Placement, TensorInfo};

/// The part of a session that never changes, and that its forks share.
pub(crate) struct Program {
    model: Model,
    custom: Customs,
    plan: Buffer,
    pub(crate) setup: Setup,
    pub(crate) inputs: Vec<TensorInfo>,
    pub(crate) outputs: Vec<TensorInfo>,
    pub(crate) placement: Vec<Placement>,
}

impl Program {
    pub(crate) fn new(model: &Model, options: &Options) -> Result<Self, Error> {
        let setup = options.resolve()?;
        let (plan, (inputs, outputs), placement) = with_planner(model, options, &setup, |planner, placement| {
            let mut plan = Buffer::new(planner.sizes().plan)?;
            planner.write(&mut plan).map_err(|cause| model.blame(cause))?;
            Ok((plan, endpoints(model, |tensor| planner.shape(tensor))?, placement))
        })?;
        Ok(Self { model: model.clone(), custom: options.custom.clone(), plan, setup, inputs, outputs, placement })
    }

    pub(crate) fn plan(&self) -> Plan<'_> {
        Plan::open(self.model.bytes(), self.custom.operator_set(), &self.plan)
            .expect("the plan was written for these parts")
    }

    pub(crate) fn plan_length(&self) -> usize {
        self.plan.len()
    }
}
