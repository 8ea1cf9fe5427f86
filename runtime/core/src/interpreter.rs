use core::ops::{Deref, DerefMut};

use edgerun_model::Model;

use crate::{ALIGNMENT, EndpointInfo, Error, Host, OperatorSet, Plan, Planner, Settings};

/// `N` bytes with the alignment that an [`Interpreter`] needs.
#[repr(C, align(16))]
pub struct Arena<const N: usize>([u8; N]);

impl<const N: usize> Arena<N> {
    /// All zeros, so that a static one takes no room in flash.
    pub const fn new() -> Self {
        Self([0; N])
    }

    /// These bytes, such as a plan's.
    pub const fn of(bytes: [u8; N]) -> Self {
        Self(bytes)
    }

    /// Its bytes. Unlike dereferencing, it works in a constant.
    pub const fn bytes(&self) -> &[u8] {
        &self.0
    }
}

impl<const N: usize> Default for Arena<N> {
    fn default() -> Self {
        Self::new()
    }
}

impl<const N: usize> Deref for Arena<N> {
    type Target = [u8];

    fn deref(&self) -> &[u8] {
        &self.0
    }
}

impl<const N: usize> DerefMut for Arena<N> {
    fn deref_mut(&mut self) -> &mut [u8] {
        &mut self.0
    }
}

/// A plan and its workspace. To move one to another thread or task, see [`Interpreter::into_send`].
pub struct Interpreter<'a> {
    pub(crate) plan: Plan<'a>,
    pub(crate) workspace: &'a mut [u8],
}

impl<'a> Interpreter<'a> {
    /// Plans `model` in `arena`, which needs [`Sizes::arena`](crate::Sizes::arena) bytes. A shorter one gives an error
    /// that carries the size.
    pub fn new<'s>(
        model: &'a [u8],
        operators: OperatorSet<'a>,
        settings: impl Into<Settings<'s>>,
        arena: &'a mut [u8],
    ) -> Result<Self, Error> {
        let parsed = Model::parse(model)?;
        let available = arena.len();
        let at_least = Planner::scratch_length(&parsed)?;
        let spare = available.checked_sub(at_least).ok_or(Error::ArenaTooSmallToPlan { at_least, available })?;
        // The planner works at the far end, in what becomes the workspace.
        let (front, scratch) = arena.split_at_mut(spare - spare % ALIGNMENT);
        let mut planner = Planner::new(parsed, operators, settings.into(), scratch)?;
        let sizes = planner.sizes();
        if available < sizes.arena() {
            return Err(Error::ArenaTooSmall { needed: sizes.arena(), available });
        }
        planner.write_unsealed(front)?;
        let (plan, workspace) = arena.split_at_mut(sizes.plan);
        Self::start(Plan::open_own(model, operators, plan)?, workspace)
    }

    fn start(plan: Plan<'a>, workspace: &'a mut [u8]) -> Result<Self, Error> {
        plan.reset(workspace)?;
        Ok(Self { plan, workspace })
    }

    /// Takes a `plan` that was written beforehand, by the same version of this crate; see [`Plan::open`]. The plan can
    /// then stay in flash, and the planner is not linked. The `edgerun-build` crate does this from a build script.
    pub fn planned(
        model: &'a [u8],
        operators: OperatorSet<'a>,
        plan: &'a [u8],
        workspace: &'a mut [u8],
    ) -> Result<Self, Error> {
        Self::start(Plan::open(model, operators, plan)?, workspace)
    }

    /// The plan, which describes the inputs and outputs.
    pub fn plan(&self) -> &Plan<'a> {
        &self.plan
    }

    /// The name, type, shape and quantization of input `index`.
    pub fn input_info(&self, index: usize) -> Option<EndpointInfo<'a>> {
        self.plan.input_info(index)
    }

    /// The name, type, shape and quantization of output `index`.
    pub fn output_info(&self, index: usize) -> Option<EndpointInfo<'a>> {
        self.plan.output_info(index)
    }

    /// The bytes of input `index`. With [`Target::small`](crate::Target::small), fill them before every invocation.
    pub fn input_mut(&mut self, index: usize) -> Option<&mut [u8]> {
        self.plan.input_mut(self.workspace, index)
    }

    /// The bytes of output `index`. With that target, filling an input may overwrite them.
    pub fn output(&self, index: usize) -> Option<&[u8]> {
        self.plan.output(self.workspace, index)
    }

    /// Runs the model once, on this thread.
    pub fn invoke(&mut self) -> Result<(), Error> {
        self.invoke_on(Host::default())
    }

    /// Runs the model once, with the caller's threads and monitor.
    pub fn invoke_on(&mut self, host: Host) -> Result<(), Error> {
        self.plan.invoke(self.workspace, host)
    }

    /// Puts the model's state back to how it was loaded.
    pub fn reset(&mut self) -> Result<(), Error> {
        self.plan.reset(self.workspace)
    }
}
