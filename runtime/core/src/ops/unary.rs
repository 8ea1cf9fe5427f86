//! Functions of one value. Between 8-bit types every one is a table.

use edgerun_kernels::reference::elementwise::{self, Requantize};
use edgerun_kernels::reference::table::{self, ByteTable, Sigmoid16};

use super::activation;
use super::prelude::*;

/// Input 0, and output 0 with the same shape and type `output`.
pub(super) fn operands<'a>(node: &mut Node<'_, '_, 'a>, output: TensorType) -> Result<[Value<'a>; 2]> {
    let input = node.input(0)?;
    Ok([input, node.output(0, input.shape)?.of_type(output)?])
}

/// Lowers an operator whose kernel has no parameters.
pub(super) fn lower_plain<U: Element>(node: &mut Node) -> Result<()> {
    let [input, output] = operands(node, U::TYPE)?;
    node.emit(REFERENCE, &[], &[input.operand], &[output.operand])
}

/// The body of a kernel that applies `function` to each element.
#[inline(always)]
pub(super) fn map<T: bytemuck::Pod, U: bytemuck::Pod>(call: Call, function: impl Fn(T) -> U) -> Outcome {
    let (reads, [output]) = call.open();
    elementwise::map(reads.get(0), typed(output), function);
    DONE
}

pub(super) trait Function {
    const NAME: &str;

    fn apply(value: f32) -> f32;
}

macro_rules! functions {
    ($($name:ident $text:literal |$value:ident| $result:expr;)*) => {$(
        pub(super) struct $name;

        impl Function for $name {
            const NAME: &str = $text;

            #[inline(always)]
            fn apply($value: f32) -> f32 {
                $result
            }
        }
    )*};
}

functions! {
    HardSwish "hard swish" |x| x * (x + 3.0).clamp(0.0, 6.0) / 6.0;
    Log "log" |x| libm::logf(x);
    Logistic "logistic" |x| table::logistic(x);
    Relu "relu" |x| if x < 0.0 { 0.0 } else { x };
    Rsqrt "rsqrt" |x| 1.0 / libm::sqrtf(x);
    Sqrt "sqrt" |x| libm::sqrtf(x);
    Tanh "tanh" |x| table::tanh(x);
}

pub(super) const fn float<F: Function>() -> Implementation {
    implementation!(lower_plain::<f32>; F::NAME => |call| map(call, F::apply))
}

/// Emits the step that replaces each byte by its entry in `table`. Its kernels are those of [`with_table`].
pub(super) fn emit_table(node: &mut Node, table: &ByteTable, input: Operand, output: Operand) -> Result<()> {
    let table = node.copy_to_plan(table)?;
    node.emit(fast_if(node, true), &[], &[input, table], &[output])
}

const fn with_table(lower: fn(&mut Node) -> Result<()>) -> Implementation {
    implementation!(lower; "table" => run_table; fast "simd table" => run_fast_table)
}

pub(super) fn run_table(call: Call) -> Outcome {
    let (reads, [output]) = call.open();
    table::lookup(bytemuck::from_bytes(reads.bytes(1)), reads.bytes(0), output);
    DONE
}

#[cfg(feature = "fast")]
fn run_fast_table(call: Call) -> Outcome {
    let cpu = call.cpu;
    let (reads, [output]) = call.open();
    fast::elementwise::lookup(cpu, bytemuck::from_bytes(reads.bytes(1)), reads.bytes(0), output);
    DONE
}

/// A function that is defined on 8-bit values through float32.
pub(super) const fn tabulated<F: Function, T: Quantized + Element>() -> Implementation {
    with_table(|node| {
        let [input, output] = operands(node, T::TYPE)?;
        let (from, to) = (input.affine()?, output.affine()?);
        // Only the written plan needs the 256 calls of a transcendental function.
        let table = node.table(1, |slot| slot[0] = table::tabulate_real::<T>(from, to, F::apply))?;
        node.emit(fast_if(node, true), &[], &[input.operand, table], &[output.operand])
    })
}

pub(super) const fn hard_swish<T: Quantized + Element>() -> Implementation {
    with_table(|node| {
        let [input, output] = operands(node, T::TYPE)?;
        let table = table::tabulate_hard_swish::<T>(input.affine()?, output.affine()?).ok_or(SCALES_TOO_FAR_APART)?;
        emit_table(node, &table, input.operand, output.operand)
    })
}

/// A change of scale followed by the activation numbered `ACTIVATION`: QUANTIZE between integers, or RELU.
pub(super) const fn requantize<T: Quantized, U: Quantized + Element, const ACTIVATION: u8>() -> Implementation {
    if size_of::<(T, U)>() == 2 {
        with_table(|node| {
            let (requantize, [input, output]) = lower_requantize::<U>(node, ACTIVATION)?;
            emit_table(node, &table::tabulate::<T, U>(|value| requantize.apply(value)), input, output)
        })
    } else {
        implementation!(|node| {
            let (requantize, [input, output]) = lower_requantize::<U>(node, ACTIVATION)?;
            node.emit(REFERENCE, &[bytes_of(&requantize)], &[input], &[output])
        }; "requantize" => |mut call| {
            let requantize = *call.parameter::<Requantize>();
            map(call, |value| requantize.apply::<T, U>(value))
        })
    }
}

fn lower_requantize<U: Quantized + Element>(node: &mut Node, activation: u8) -> Result<(Requantize, [Operand; 2])> {
    let [input, output] = operands(node, U::TYPE)?;
    let range = activation::range::<U>(activation::bounds(activation)?, &output)?;
    let requantize = Requantize::new(input.affine()?, output.affine()?.scale, range).ok_or(SCALES_TOO_FAR_APART)?;
    Ok((requantize, [input.operand, output.operand]))
}

pub(super) const LOGISTIC_INT16: Implementation =
    implementation!(lower_sigmoid; Logistic::NAME => |call| run_sigmoid(call, Sigmoid16::logistic));
pub(super) const TANH_INT16: Implementation =
    implementation!(lower_sigmoid; Tanh::NAME => |call| run_sigmoid(call, Sigmoid16::tanh));

fn lower_sigmoid(node: &mut Node) -> Result<()> {
    let [input, output] = operands(node, TensorType::Int16)?;
    let (from, to) = (input.affine()?, output.affine()?);
    ensure(from.zero_point == 0, input.fault("must have a zero point of 0"))?;
    ensure(
        (to.zero_point, super::binary::power_of_two(to.scale)) == (0, Some(-15)),
        output.fault("must have a scale of 1/32768 and a zero point of 0"),
    )?;
    let table = node.copy_to_plan(bytes_of(&Sigmoid16::new(from.scale).ok_or(SCALES_TOO_FAR_APART)?))?;
    node.emit(REFERENCE, &[], &[input.operand, table], &[output.operand])
}

#[inline(always)]
fn run_sigmoid(call: Call, function: impl Fn(&Sigmoid16, i16) -> i16) -> Outcome {
    let (reads, [output]) = call.open();
    let sigmoid = bytemuck::from_bytes(reads.bytes(1));
    elementwise::map(reads.get(0), typed(output), |value| function(sigmoid, value));
    DONE
}
