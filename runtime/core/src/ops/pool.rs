//! AVERAGE_POOL_2D, MAX_POOL_2D and L2_POOL_2D.

use edgerun_kernels::Input;
use edgerun_kernels::reference::arithmetic::Bounds;
use edgerun_kernels::reference::pool::{self, PoolShape};

use super::prelude::*;
use super::{activation, window};

struct Pool<'a> {
    shape: PoolShape,
    bounds: Bounds,
    input: Value<'a>,
    output: Value<'a>,
}

impl<'a> Pool<'a> {
    fn lower(node: &mut Node<'_, '_, 'a>) -> Result<Self> {
        let (options, input) = (node.operator.options::<options::Pool2D>()?, node.input(0)?);
        let settings = window::Settings {
            padding: options.padding,
            size: [options.filter_h.into(), options.filter_w.into()],
            stride: [options.stride_h, options.stride_w],
            dilation: [1, 1],
        };
        let (window, channels) = settings.over(&input)?;
        let output = node.output_like(0, &input, window::output_shape(&window, channels)?)?;
        // Padding is skipped, so a window is never larger than the image.
        let taps = [window.rows, window.columns].map(|axis| u64::from(axis.size.min(axis.input)));
        node.add_work(taps[0] * taps[1] * u64::from(output.shape.count()));
        Ok(Self {
            shape: PoolShape { window, channels },
            bounds: activation::bounds(options.activation)?,
            input,
            output,
        })
    }

    fn emit(&self, node: &mut Node, kernel: u8, clamp: &[u8]) -> Result<()> {
        node.emit(kernel, &[bytes_of(&self.shape), clamp], &[self.input.operand], &[self.output.operand])
    }
}

const fn name<const AVERAGE: bool>() -> &'static str {
    if AVERAGE { "average pool" } else { "max pool" }
}

fn lower_float(node: &mut Node) -> Result<()> {
    let pool = Pool::lower(node)?;
    pool.emit(node, REFERENCE, bytes_of(&pool.bounds))
}

fn run_float(mut call: Call, kernel: fn(&PoolShape, Bounds, Input<f32>, &mut [f32])) -> Outcome {
    let (shape, bounds) = (call.parameter(), *call.parameter());
    let (reads, [output]) = call.open();
    kernel(shape, bounds, reads.get(0), typed(output));
    DONE
}

pub(super) const AVERAGE_FLOAT: Implementation =
    implementation!(lower_float; name::<true>() => |call| run_float(call, pool::average_float));
pub(super) const MAXIMUM_FLOAT: Implementation =
    implementation!(lower_float; name::<false>() => |call| run_float(call, pool::maximum_float));
pub(super) const L2_FLOAT: Implementation =
    implementation!(lower_float; "l2 pool" => |call| run_float(call, pool::root_mean_square));

pub(super) const fn quantized<const AVERAGE: bool, T: Quantized>() -> Implementation {
    implementation!(lower::<T>; name::<AVERAGE>() => run::<AVERAGE, T>; fast "simd pool" => run_fast::<AVERAGE, T>)
}

fn lower<T: Quantized>(node: &mut Node) -> Result<()> {
    let pool = Pool::lower(node)?;
    // Values pass through as they are stored, so there is no zero point to add.
    let range = OutputRange { zero_point: 0, ..activation::range::<T>(pool.bounds, &pool.output)? };
    #[cfg(feature = "fast")]
    if node.fast().is_some() && size_of::<T>() == 1 && pool.shape.window.size() <= fast::pool::MAX_AVERAGED {
        return pool.emit(node, FAST, bytes_of(&range));
    }
    pool.emit(node, REFERENCE, bytes_of(&range))
}

fn run<const AVERAGE: bool, T: Quantized>(mut call: Call) -> Outcome {
    let (shape, range) = (call.parameter(), *call.parameter());
    let (reads, [output]) = call.open();
    (if AVERAGE { pool::average::<T> } else { pool::maximum::<T> })(shape, range, reads.get(0), typed(output));
    DONE
}

#[cfg(feature = "fast")]
fn run_fast<const AVERAGE: bool, T: Quantized>(mut call: Call) -> Outcome {
    let (shape, range, cpu) = (call.parameter(), *call.parameter(), call.cpu);
    let (reads, [output]) = call.open();
    (if AVERAGE { fast::pool::average } else { fast::pool::maximum })(
        cpu,
        shape,
        ByteType::of::<T>(),
        range,
        reads.bytes(0),
        output,
    );
    DONE
}
