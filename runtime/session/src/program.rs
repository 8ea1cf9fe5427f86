use edgerun_core::{OpCode, OperatorError, Plan, Planner, Problem, Settings, Sizes};

use crate::buffer::Buffer;
use crate::driver::Driver;
use crate::options::{Customs, Setup};
use crate::state::NamedState;
use crate::{Device, Error, Model, Options, Placement, TensorInfo, Unsupported, shapes};

/// A planned model: the part of a session that never changes, and that its forks share.
pub(crate) struct Program {
    pub(crate) model: Model,
    pub(crate) main_graph: u32,
    pub(crate) options: Options,
    /// The caller's operators, and the driver's if the model is compiled for one.
    pub(crate) operators: Customs,
    /// What the model was given to, unless that is an accelerator. Single operators may be elsewhere.
    pub(crate) device: Device,
    pub(crate) plan: Buffer,
    pub(crate) sizes: Sizes,
    pub(crate) setup: Setup,
    pub(crate) inputs: Vec<TensorInfo>,
    pub(crate) outputs: Vec<TensorInfo>,
    pub(crate) placement: Vec<Placement>,
    pub(crate) shared_state: Vec<NamedState>,
}

impl Program {
    pub(crate) fn new(
        model: &Model,
        options: &Options,
        setup: Setup,
        driver: Option<&dyn Driver>,
    ) -> Result<Self, Error> {
        Self::with_plain_operators(model, options, setup, driver, &[])
    }

    /// See [`Settings::plain_operators`].
    pub(crate) fn with_plain_operators(
        model: &Model,
        options: &Options,
        setup: Setup,
        driver: Option<&dyn Driver>,
        plain_operators: &[bool],
    ) -> Result<Self, Error> {
        let (parsed, blame) = (model.parse()?, |cause| model.blame(cause));
        let compiled = driver.map(Driver::operator);
        let custom = options.custom.and(compiled.clone());
        let shapes = shapes::resolve(model, options)?;
        let shapes: Vec<_> = shapes.iter().map(|(position, sizes)| (*position, &sizes[..])).collect();
        let mut settings = Settings::from(setup.target);
        (settings.input_shapes, settings.limits, settings.plain_operators) = (&shapes, options.limits, plain_operators);
        options.limits.admit(&parsed).map_err(blame)?;
        let mut scratch = Buffer::new(Planner::scratch_length(&parsed).map_err(blame)?)?;
        let mut unsupported = Vec::new();
        let planned = Planner::diagnose(parsed, custom.operator_set(), settings, &mut scratch, &mut |fault| {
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
        let mut planner = planned.map_err(|cause| match blame(cause) {
            Error::BadModel { .. } if !unsupported.is_empty() && cause.problem() != Some(Problem::TooLarge) => {
                Error::Unsupported(unsupported)
            }
            other => other,
        })?;

        let mut placement = Vec::new();
        let described = planner.describe(&mut |lowered| {
            if lowered.subgraph == parsed.main() {
                let is_compiled =
                    compiled.as_ref().is_some_and(|operator| lowered.code == OpCode::Custom(operator.name()));
                let device = driver.filter(|_| is_compiled).map_or_else(|| setup.device.clone(), Driver::any_device);
                placement.push(Placement {
                    op: lowered.code.to_string(),
                    device,
                    kernel: lowered.kernel,
                    macs: lowered.macs,
                    reason: driver.filter(|_| !is_compiled).map(|_| "the compiler left it on the CPU".into()),
                });
            }
        });
        let sizes = planner.sizes();
        let mut plan = Buffer::to_fill(sizes.plan)?;
        described.and_then(|()| planner.write(&mut plan)).map_err(blame)?;
        let (inputs, outputs) = model.endpoints(|tensor| planner.shape(tensor))?;
        Ok(Self {
            model: model.clone(),
            main_graph: parsed.main(),
            options: options.clone(),
            operators: custom.clone(),
            device: setup.device.clone(),
            plan,
            sizes,
            setup,
            inputs,
            outputs,
            placement,
            shared_state: NamedState::list(&planner),
        })
    }

    /// To read, and not to run: a driver's operator has no device here.
    pub(crate) fn view(&self) -> Plan<'_> {
        Plan::open(self.model.bytes(), self.operators.operator_set(), &self.plan)
            .expect("the plan was written for these parts")
    }

    pub(crate) fn unsupported(&self, index: usize, reason: &str) -> Unsupported {
        Unsupported {
            subgraph: self.main_graph as usize,
            index,
            op: self.placement[index].op.clone(),
            reason: reason.into(),
        }
    }

    pub(crate) fn arena_bytes(&self) -> usize {
        self.sizes.plan + self.sizes.workspace
    }
}
