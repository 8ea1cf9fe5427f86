//! *Sequels*: element-by-element operators that a convolution applies to each band of its results, on the thread that
//! made the band and while that is in cache. They save a tensor, and a barrier between threads.

use edgerun_kernels::Cpu;
use edgerun_kernels::fast::arithmetic::Arithmetic;
use edgerun_kernels::fast::conv::{Conv, Packed};
use edgerun_kernels::fast::curve::{self, Curve};
use edgerun_kernels::reference::arithmetic::Bounds;
use edgerun_kernels::reference::elementwise::Add;

use super::{Borrowed, Convolve, DynamicConvolve, PackedConstants};
use crate::graph::{Code, Node};
use crate::ops::binary::plain::{On, Prelu};
use crate::ops::prelude::*;
use crate::ops::unary::plain::{Function, HardSwish, LeakyRelu};
use crate::plan::Reads;

/// The most sequels of one convolution. Two cover an activation and a residual addition, in either order.
const MAX_SEQUELS: usize = 2;

/// What a sequel does. The first three work on bytes.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Effect {
    Table,
    AddInt8,
    AddUint8,
    Add,
    Mul,
    Prelu,
    LeakyRelu,
    HardSwish,
    Logistic,
    Swish,
}

/// The parameters of a sequel. Those that its effect has no use for are zero.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub(crate) struct Sequel {
    effect: u32,
    pub(crate) bounds: Bounds,
    pub(crate) slope: f32,
    /// The convolution's results are its first operand.
    pub(crate) add: Add,
}

impl Sequel {
    pub(crate) fn new(effect: Effect) -> Self {
        Self { effect: effect as u32, ..Self::zeroed() }
    }

    /// Applies it to `results`, which lie `start` bytes into the output, at the start of a pixel. `other` is a table, or a
    /// tensor as long as the output, or else some whole pixels that repeat.
    fn apply(&self, cpu: Cpu, other: &[u8], start: usize, output_length: usize, results: &mut [u8]) {
        use Effect::*;
        let effect =
            [Table, AddInt8, AddUint8, Add, Mul, Prelu, LeakyRelu, HardSwish, Logistic, Swish][self.effect as usize];
        let slope = self.slope;
        match effect {
            Table => fast::elementwise::lookup_in_place(cpu, bytemuck::from_bytes(other), results),
            AddInt8 => fast::elementwise::add_in_place(cpu, ByteType::of::<i8>(), &self.add, results, &other[start..]),
            AddUint8 => fast::elementwise::add_in_place(cpu, ByteType::of::<u8>(), &self.add, results, &other[start..]),
            Add | Mul | Prelu => {
                let other = if other.len() == output_length { &other[start..] } else { other };
                for values in results.chunks_mut(other.len()) {
                    self.combine_floats(cpu, effect, typed(values), bytemuck::cast_slice(other));
                }
            }
            LeakyRelu => map_in_place::<self::LeakyRelu>(cpu, slope, results),
            HardSwish => map_in_place::<self::HardSwish>(cpu, slope, results),
            Logistic => curve::in_place(cpu, Curve::Logistic, typed(results)),
            Swish => curve::in_place(cpu, Curve::Swish, typed(results)),
        }
    }

    fn combine_floats(&self, cpu: Cpu, effect: Effect, values: &mut [f32], others: edgerun_kernels::Input<f32>) {
        match effect {
            Effect::Add => Arithmetic::Add(self.bounds).update(cpu, values, others),
            Effect::Mul => Arithmetic::Mul(self.bounds).update(cpu, values, others),
            _ => fast::elementwise::zip_in_place(
                cpu,
                values,
                others,
                #[inline(always)]
                |value, slope| Prelu::apply(value, slope).unwrap_or(value),
            ),
        }
    }
}

fn map_in_place<F: Function>(cpu: Cpu, setting: f32, results: &mut [u8]) {
    fast::elementwise::map_in_place(
        cpu,
        typed(results),
        #[inline(always)]
        move |value| F::apply_quickly(value, setting),
    );
}

/// Where a step finds a sequel. Both are empty if there is none.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub(crate) struct SequelOperands {
    /// A constant with the [`Sequel`].
    pub(crate) parameters: Operand,
    pub(crate) other: Operand,
}

/// The constants of a convolution that has sequels.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub(in crate::ops) struct WithSequels {
    /// The geometry is empty if it follows the weights.
    packed: Borrowed,
    sequels: [SequelOperands; MAX_SEQUELS],
}

impl PackedConstants for WithSequels {
    const KERNEL: Shared = Shared::ConvWithSequels;
    const DYNAMIC_KERNEL: Shared = Shared::DynamicConvWithSequels;

    fn open<'a, const N: usize>(self, conv: &Conv, reads: &Reads<'a, N>) -> Packed<'a> {
        let packed = self.packed;
        if packed.geometry.length() == 0 { packed.weights.open(conv, reads) } else { packed.open(conv, reads) }
    }

    fn finish<const N: usize>(&self, cpu: Cpu, reads: &Reads<'_, N>, [start, length]: [usize; 2], results: &mut [u8]) {
        for operands in self.sequels.iter().filter(|operands| operands.parameters.length() > 0) {
            let sequel: Sequel = bytemuck::pod_read_unaligned(reads.bytes(operands.parameters));
            sequel.apply(cpu, reads.bytes(operands.other), start, length, results);
        }
    }
}

/// A convolution's step that has room for another sequel.
pub(crate) struct OpenStep {
    step: Node,
    operation: Either,
}

enum Either {
    Plain(Convolve<WithSequels>),
    Dynamic(DynamicConvolve<WithSequels>),
}

impl OpenStep {
    pub(crate) fn of(step: &Node) -> Option<Self> {
        const NONE: [SequelOperands; MAX_SEQUELS] =
            [SequelOperands { parameters: Operand::EMPTY, other: Operand::EMPTY }; _];
        let borrowed = |packed| WithSequels { packed, sequels: NONE };
        let together = |weights| borrowed(Borrowed { weights, geometry: Operand::EMPTY });
        let operation = Either::of(step, together)
            .or_else(|| Either::of(step, borrowed))
            .or_else(|| Either::of(step, |same| same))?;
        let mut open = Self { step: *step, operation };
        open.parts().0.sequels.iter().any(|sequel| sequel.parameters.length() == 0).then_some(open)
    }

    fn parts(&mut self) -> (&mut WithSequels, &mut Operand) {
        match &mut self.operation {
            Either::Plain(step) => (&mut step.packed, &mut step.output),
            Either::Dynamic(step) => (&mut step.packed, &mut step.output),
        }
    }

    pub(crate) fn output(&self) -> Operand {
        self.step.fields().writes[0]
    }

    /// The elements that its bands have a multiple of.
    pub(crate) fn channels(&self) -> u32 {
        let (Either::Plain(Convolve { conv, .. }) | Either::Dynamic(DynamicConvolve { conv, .. })) = self.operation;
        conv.band_unit()
    }

    /// The step that also applies `sequel`, and then writes to `output`.
    pub(crate) fn followed_by(mut self, sequel: SequelOperands, output: Operand) -> Node {
        let (packed, own_output) = self.parts();
        *own_output = output;
        if let Some(free) = packed.sequels.iter_mut().find(|sequel| sequel.parameters.length() == 0) {
            *free = sequel;
        }
        let name = if let Code::Shared(_, name) = self.step.code { name } else { "simd matrix" };
        match self.operation {
            Either::Plain(step) => Node::new(self.step.origin, Code::Shared(WithSequels::KERNEL, name), &step),
            Either::Dynamic(step) => {
                Node::new(self.step.origin, Code::Shared(WithSequels::DYNAMIC_KERNEL, name), &step)
            }
        }
    }
}

impl Either {
    fn of<P: Pod>(step: &Node, convert: impl Fn(P) -> WithSequels) -> Option<Self> {
        if let Some(Convolve::<P> { input, packed, output, scratch, conv }) = step.get() {
            return Some(Self::Plain(Convolve { input, packed: convert(packed), output, scratch, conv }));
        }
        let DynamicConvolve::<P> { input, packed, output, scratch, quantized, mappings, conv, asymmetric } =
            step.get()?;
        let packed = convert(packed);
        Some(Self::Dynamic(DynamicConvolve { input, packed, output, scratch, quantized, mappings, conv, asymmetric }))
    }
}
