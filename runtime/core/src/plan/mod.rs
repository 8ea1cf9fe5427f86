//! A finished plan, and the loop that runs it.

pub(crate) mod block;
mod call;
mod host;
mod invoke;
mod kernel;
mod lender;
mod operation;
mod record;
mod seal;
#[cfg(feature = "steps")]
pub mod steps;
pub(crate) mod work;

use bytemuck::Pod;
use edgerun_kernels::{Cpu, Isa};
use edgerun_model::{Builtin, Model, OpCode, Quantization, TensorType};

pub(crate) use call::{Call, Constants, Flow, Outcome, Reads, typed};
pub use host::{Deputy, Host, Monitor, Step};
pub(crate) use invoke::Observe;
pub(crate) use kernel::{Access, Described, Kernel};
pub(crate) use lender::Lender;
#[cfg(host)]
pub use lender::LentWeights;
pub(crate) use operation::{Fields, Operation, next_field, operation};
pub use record::Endpoint;
pub(crate) use record::{Fill, Header, Operand, Space, StepHeader, VERSION, advance};
pub(crate) use seal::seal;

use crate::{ALIGNMENT, Error, Operator, OperatorSet, Shape};

/// A view of the bytes that a [`Planner`](crate::Planner) wrote. A plan never changes: all that an invocation writes is
/// in a workspace.
#[derive(Clone, Copy)]
pub struct Plan<'a> {
    pub(crate) constants: Constants<'a>,
    pub(crate) operators: OperatorSet<'a>,
    pub(crate) header: &'a Header,
    pub(crate) cpu: Cpu,
}

/// What an input or an output holds.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct EndpointInfo<'a> {
    /// Its name in the model.
    pub name: &'a str,
    /// The type of its elements.
    pub element: TensorType,
    /// Its inferred shape.
    pub shape: Shape,
    /// Its scales and zero points. An integer `q` stands for `scale * (q - zero_point)`.
    pub quantization: Quantization<'a>,
}

/// Checks that `buffer` is aligned and holds `needed` bytes.
pub(crate) fn check_buffer(buffer: &[u8], needed: usize) -> Result<(), Error> {
    if buffer.len() < needed {
        return Err(Error::ArenaTooSmall { needed, available: buffer.len() });
    }
    if buffer.as_ptr().addr().is_multiple_of(ALIGNMENT) { Ok(()) } else { Err(Error::Misaligned) }
}

#[cold]
fn damaged_plan() -> ! {
    panic!("the plan is damaged")
}

/// The records in `bytes`. bytemuck's own panic would have firmware link the code that formats text.
fn records<T: Pod>(bytes: &[u8]) -> &[T] {
    bytemuck::try_cast_slice(bytes).unwrap_or_else(|_| damaged_plan())
}

fn header_of(plan: &[u8]) -> Result<&Header, Error> {
    check_buffer(plan, size_of::<Header>())?;
    Ok(&records(&plan[..size_of::<Header>()])[0])
}

/// Takes `count` records off the front of `bytes`.
fn take<'a, T: Pod>(bytes: &mut &'a [u8], count: usize) -> &'a [T] {
    let (first, rest) = bytes.split_at(count * size_of::<T>());
    *bytes = rest;
    records(first)
}

/// A position among a plan's steps, which are whole 32-bit words.
#[derive(Clone, Copy)]
struct Cursor<'a> {
    steps: &'a [u32],
    position: usize,
}

impl<'a> Cursor<'a> {
    /// In bytes.
    fn offset(&self) -> u32 {
        4 * self.position as u32
    }

    fn go_to(&mut self, offset: u32) {
        self.position = offset as usize / 4;
    }

    /// The header of the step here and its other words, unless this is the end. The cursor moves past it.
    fn next_words(&mut self) -> Option<(&'a StepHeader, &'a [u32])> {
        let (header, rest) = self.steps.get(self.position..)?.split_first_chunk::<{ StepHeader::WORDS }>()?;
        let header: &StepHeader = bytemuck::cast_ref(header);
        let words = &rest[..header.operand_words() + usize::from(header.parameter_length) / 4];
        self.position += StepHeader::WORDS + words.len();
        Some((header, words))
    }

    /// The step here, unless this is the end. The cursor moves past it.
    fn next(&mut self) -> Option<(&'a StepHeader, Fields<'a>)> {
        let (header, words) = self.next_words()?;
        let (operands, parameters) = words.split_at(header.operand_words());
        let (reads, writes) = bytemuck::cast_slice(operands).split_at(header.reads.into());
        Some((header, Fields { reads, writes, parameters: bytemuck::cast_slice(parameters) }))
    }

    fn skip(&mut self, count: usize) {
        for _ in 0..count {
            self.next_words();
        }
    }
}

impl<'a> Plan<'a> {
    /// Views `bytes` as a plan. It reads all of `model` once, and refuses with [`Error::Mismatch`] a plan that was
    /// written for another model, for other `operators`, or by a version of this crate with another layout.
    ///
    /// A plan whose own bytes are damaged can give wrong answers or panic, though it never breaks memory safety.
    pub fn open(model: &'a [u8], operators: OperatorSet<'a>, bytes: &'a [u8]) -> Result<Self, Error> {
        let header = header_of(bytes)?;
        seal::check(header, model, &operators)?;
        Self::with_header(model, operators, bytes, header)
    }

    /// Views `bytes` as a plan, for a caller that has just had it written for this `model` and these `operators`.
    pub(crate) fn open_own(model: &'a [u8], operators: OperatorSet<'a>, bytes: &'a [u8]) -> Result<Self, Error> {
        Self::with_header(model, operators, bytes, header_of(bytes)?)
    }

    fn with_header(
        model: &'a [u8],
        operators: OperatorSet<'a>,
        bytes: &'a [u8],
        header: &'a Header,
    ) -> Result<Self, Error> {
        check_buffer(bytes, header.steps_start.saturating_add(header.steps_length) as usize)?;
        let isa = Isa::ALL.get(usize::from(header.isa));
        let cpu = isa.and_then(|&isa| Cpu::with(isa)).ok_or(Error::Mismatch("instruction set"))?;
        let constants = Constants { model, plan: bytes, lender: Lender::NONE };
        Ok(Self { constants, operators, header, cpu })
    }

    fn tables(&self) -> (&'a [Endpoint], &'a [Endpoint], &'a [Fill]) {
        let Header { inputs, outputs, fills, .. } = *self.header;
        let mut rest = &self.constants.plan[size_of::<Header>()..];
        (take(&mut rest, inputs as usize), take(&mut rest, outputs as usize), take(&mut rest, fills as usize))
    }

    /// The model's inputs.
    pub fn inputs(&self) -> &'a [Endpoint] {
        self.tables().0
    }

    /// The model's outputs.
    pub fn outputs(&self) -> &'a [Endpoint] {
        self.tables().1
    }

    /// The bytes that a workspace needs.
    pub fn workspace_length(&self) -> usize {
        self.header.workspace_length as usize
    }

    /// The bytes of input `index` in `workspace`.
    pub fn input<'w>(&self, workspace: &'w [u8], index: usize) -> Option<&'w [u8]> {
        workspace.get(self.inputs().get(index)?.operand.range())
    }

    /// The bytes of input `index` in `workspace`, to fill.
    pub fn input_mut<'w>(&self, workspace: &'w mut [u8], index: usize) -> Option<&'w mut [u8]> {
        workspace.get_mut(self.inputs().get(index)?.operand.range())
    }

    /// The bytes of output `index`, aligned for its elements.
    pub fn output<'w>(&self, workspace: &'w [u8], index: usize) -> Option<&'w [u8]>
    where
        'a: 'w,
    {
        let operand = self.outputs().get(index)?.operand;
        (if operand.space() == Space::Plan { self.constants.plan } else { workspace }).get(operand.range())
    }

    /// The name, type, shape and quantization of input `index`.
    pub fn input_info(&self, index: usize) -> Option<EndpointInfo<'a>> {
        self.describe(self.inputs().get(index)?)
    }

    /// The name, type, shape and quantization of output `index`.
    pub fn output_info(&self, index: usize) -> Option<EndpointInfo<'a>> {
        self.describe(self.outputs().get(index)?)
    }

    fn describe(&self, endpoint: &Endpoint) -> Option<EndpointInfo<'a>> {
        let main = Model::reopen(self.constants.model).ok()?.subgraph(self.header.main_graph).ok()?;
        let tensor = main.tensor(endpoint.tensor).ok()?;
        Some(EndpointInfo {
            name: tensor.name(),
            element: tensor.element,
            shape: endpoint.shape,
            quantization: tensor.quantization,
        })
    }

    /// The kernel of the operator at `position` in the set, if the steps use one of its kernels and no other.
    pub fn sole_kernel(&self, position: usize) -> Option<u8> {
        let mut kernels = self.kernels_of(position);
        let first = kernels.next()?;
        kernels.all(|kernel| kernel == first).then_some(first)
    }

    /// Whether any step runs a kernel of the operator at `position` in the set.
    #[doc(hidden)]
    pub fn has_steps_of(&self, position: usize) -> bool {
        self.kernels_of(position).next().is_some()
    }

    fn kernels_of(&self, position: usize) -> impl Iterator<Item = u8> {
        let mut cursor = self.cursor();
        let headers = core::iter::from_fn(move || cursor.next()).map(|(header, _)| header);
        let own =
            headers.filter(move |header| usize::from(header.row) == position && self.own_kernel(header).is_some());
        own.map(|header| header.kernel)
    }

    /// A step's row and kernel, if it is one of the row's own. The numbers of all other code are past the end of any row's.
    fn own_kernel(&self, header: &StepHeader) -> Option<(&'a Operator, &'a Kernel)> {
        let row = self.operators.builtin.get(usize::from(header.row))?;
        Some((row, row.implementation.kernels.get(usize::from(header.kernel))?))
    }

    fn cursor(&self) -> Cursor<'a> {
        let steps = &self.constants.plan[self.header.steps_start as usize..][..self.header.steps_length as usize];
        Cursor { steps: records(steps), position: 0 }
    }

    /// Gives `workspace` the state of a freshly loaded model. A new workspace needs this once.
    pub fn reset(&self, workspace: &mut [u8]) -> Result<(), Error> {
        check_buffer(workspace, self.workspace_length())?;
        workspace[..self.header.state_length as usize].fill(0);
        for fill in self.tables().2 {
            workspace[fill.operand.range()].fill(fill.byte as u8);
        }
        Ok(())
    }
}

pub(crate) fn builtin_of(code: OpCode) -> Builtin {
    match code {
        OpCode::Builtin(builtin) => builtin,
        OpCode::Custom(_) => Builtin::CUSTOM,
    }
}
