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

    fn has_fast_average(&self) -> bool {
        #[cfg(feature = "fast")]
        return self.shape.window.size() <= fast::pool::MAX_AVERAGED;
        #[cfg(not(feature = "fast"))]
        false
    }

    fn has_fast_maximum(&self) -> bool {
        #[cfg(feature = "fast")]
        return self.shape.channels as usize >= fast::pool::MIN_CHANNELS;
        #[cfg(not(feature = "fast"))]
        false
    }

    fn emit(&self, node: &mut Node, kernel: u8, clamp: &[u8]) -> Result<()> {
        node.emit(kernel, &[bytes_of(&self.shape), clamp], &[self.input.operand], &[self.output.operand])
    }
}

fn lower_float(node: &mut Node) -> Result<()> {
    let pool = Pool::lower(node)?;
    pool.emit(node, REFERENCE, bytes_of(&pool.bounds))
}

fn run_float(mut call: Call, kernel: fn(&PoolShape, Bounds, Input<f32>, &mut [f32], &mut Stop)) -> Outcome {
    let (shape, bounds) = (call.parameter(), *call.parameter());
    let mut stop = call.stop();
    let (reads, [output]) = call.open();
    kernel(shape, bounds, reads.get(0), typed(output), &mut stop);
    DONE
}

pub(super) const AVERAGE_FLOAT: Implementation =
    implementation!(lower_float; "average pool" => |call| run_float(call, pool::average_float_until));
pub(super) const L2_FLOAT: Implementation =
    implementation!(lower_float; "l2 pool" => |call| run_float(call, pool::root_mean_square_until));

pub(super) const MAXIMUM_FLOAT: Implementation = implementation!(|node| {
    let pool = Pool::lower(node)?;
    pool.emit(node, fast_if(node, pool.has_fast_maximum()), bytes_of(&pool.bounds))
}; "max pool" => |call| run_float(call, pool::maximum_float_until); fast "simd pool" => |call| {
    run_fast_maximum(call, |bounds: Bounds| [bounds.min.max(f32::MIN), bounds.max])
});

pub(super) const fn average<T: Quantized>() -> Implementation {
    implementation!(|node| lower::<T>(node, |pool| size_of::<T>() == 1 && pool.has_fast_average()); "average pool" => |call| run(call, pool::average_until::<T>) => Form::Average; fast "simd pool" => |mut call| {
        let (shape, range, workers) = (call.parameter(), *call.parameter(), call.workers());
        let (reads, [output]) = call.open();
        fast::pool::average(workers, shape, ByteType::of::<T>(), range, reads.bytes(0), output);
        DONE
    })
}

pub(super) const fn maximum<T: Quantized>() -> Implementation {
    implementation!(|node| lower::<T>(node, |pool| pool.has_fast_maximum()); "max pool" => |call| run(call, pool::maximum_until::<T>) => Form::Maximum; fast "simd pool" => |call| {
        run_fast_maximum(call, |range: OutputRange| [range.min, range.max].map(T::saturate))
    })
}

fn lower<T: Quantized>(node: &mut Node, has_fast: fn(&Pool) -> bool) -> Result<()> {
    let pool = Pool::lower(node)?;
    // Values pass through as they are stored, so there is no zero point to add.
    let range = OutputRange { zero_point: 0, ..activation::range::<T>(pool.bounds, &pool.output)? };
    pool.emit(node, fast_if(node, has_fast(&pool)), bytes_of(&range))
}

fn run<T: Quantized>(mut call: Call, kernel: fn(&PoolShape, OutputRange, Input<T>, &mut [T], &mut Stop)) -> Outcome {
    let (shape, range) = (call.parameter(), *call.parameter());
    let mut stop = call.stop();
    let (reads, [output]) = call.open();
    kernel(shape, range, reads.get(0), typed(output), &mut stop);
    DONE
}

#[cfg(feature = "fast")]
fn run_fast_maximum<P: bytemuck::Pod, T: bytemuck::Pod + PartialOrd + Send + Sync>(
    mut call: Call,
    bounds: fn(P) -> [T; 2],
) -> Outcome {
    let (shape, bounds, workers) = (call.parameter(), bounds(*call.parameter()), call.workers());
    let (reads, [output]) = call.open();
    fast::pool::maximum(workers, shape, bounds, reads.get(0), typed(output));
    DONE
}
