use edgerun_core::{OperatorError, Plan, Planner};

use crate::buffer::Buffer;
use crate::options::{Customs, Setup};
use crate::{Error, Model, Options, Placement, TensorInfo, Unsupported};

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
        let (parsed, blame) = (model.parse()?, |cause| model.blame(cause));
        let mut scratch = Buffer::new(Planner::scratch_length(&parsed).map_err(blame)?)?;
        let mut unsupported = Vec::new();
        let planned =
            Planner::diagnose(parsed, options.custom.operator_set(), setup.target, &mut scratch, &mut |fault| {
                let OperatorError { subgraph, index, builtin, problem, .. } = fault;
                let operator = parsed.subgraph(subgraph).and_then(|subgraph| subgraph.operator(index));
                let op = operator.map_or_else(|_| builtin.to_string(), |operator| operator.code.to_string());
                unsupported.push(Unsupported {
                    subgraph: subgraph as usize,
                    index: index as usize,
                    op,
                    reason: problem.to_string(),
                });
            });
        let mut planner = planned
            .map_err(|cause| if unsupported.is_empty() { blame(cause) } else { Error::Unsupported(unsupported) })?;

        let mut placement = Vec::new();
        let described = planner.describe(&mut |lowered| {
            if lowered.subgraph == 0 {
                placement.push(Placement {
                    op: lowered.code.to_string(),
                    device: setup.device.clone(),
                    kernel: lowered.kernel,
                    macs: lowered.macs,
                });
            }
        });
        let mut plan = Buffer::new(planner.sizes().plan)?;
        described.and_then(|()| planner.write(&mut plan)).map_err(blame)?;
        let (inputs, outputs) = model.endpoints(|tensor| planner.shape(tensor))?;
        Ok(Self { model: model.clone(), custom: options.custom.clone(), plan, setup, inputs, outputs, placement })
    }

    pub(crate) fn plan(&self) -> Plan<'_> {
        Plan::open(self.model.bytes(), self.custom.operator_set(), &self.plan)
            .expect("the plan was written for these parts")
    }

    pub(crate) fn arena_bytes(&self) -> usize {
        self.plan.len() + self.plan().workspace_length()
    }
}
