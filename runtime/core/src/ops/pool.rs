//! AVERAGE_POOL_2D, MAX_POOL_2D and L2_POOL_2D.

use edgerun_kernels::Input;
use edgerun_kernels::reference::arithmetic::Bounds;
use edgerun_kernels::reference::pool::{self, PoolShape};

use super::prelude::*;
use super::{activation, window};

operation! {
    /// A pool, and what its results are clamped to.
    pub(crate) struct Pooling<C> {
        reads { input: Operand }
        writes { output: Operand }
        parameters { shape: PoolShape, clamp: C }
    }
}

/// A lowered pool, before its number system is considered.
struct Pool<'a> {
    shape: PoolShape,
    bounds: Bounds,
    input: Value<'a>,
    output: Value<'a>,
}

impl<'a> Pool<'a> {
    fn lower(op: &mut Lowering<'_, '_, 'a>) -> Result<Self> {
        let options = op.options::<options::Pool2D>()?;
        let input = op.input(0)?;
        let settings = window::Settings {
            padding: options.padding,
            size: [options.filter_h.into(), options.filter_w.into()],
            stride: [options.stride_h, options.stride_w],
            dilation: [1, 1],
        };
        let (window, channels) = settings.over(&input)?;
        let output = op.output_like(0, &input, window::output_shape(&window, channels)?)?;
        // Padding is skipped, so a window is never larger than the image.
        let taps = [window.rows, window.columns].map(|axis| u64::from(axis.size.min(axis.input)));
        op.add_work(taps[0] * taps[1] * u64::from(output.shape.count()));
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

    fn with<C>(&self, clamp: C) -> Pooling<C> {
        Pooling { input: self.input.operand, output: self.output.operand, shape: self.shape, clamp }
    }
}

const fn pooling(name: &'static str, run: fn(Call) -> Outcome) -> Kernel {
    Kernel::new(name, run).with_access(Access::Window)
}

fn lower_float(op: &mut Lowering, has_fast: fn(&Pool) -> bool) -> Result<()> {
    let pool = Pool::lower(op)?;
    op.emit(fast_if(has_fast(&pool)), &pool.with(pool.bounds))
}

fn lower_quantized<T: Quantized>(op: &mut Lowering, has_fast: fn(&Pool) -> bool) -> Result<()> {
    let pool = Pool::lower(op)?;
    // Values pass through as they are stored, so there is no zero point to add.
    let range = OutputRange { zero_point: 0, ..activation::range::<T>(pool.bounds, &pool.output)? };
    op.emit(fast_if(has_fast(&pool)), &pool.with(range))
}

fn run<C: Pod, T: Pod>(call: Call, kernel: fn(&PoolShape, C, Input<T>, &mut [T], &mut Stop)) -> Outcome {
    let Pooling { input, output, shape, clamp } = call.operation();
    let mut stop = call.stop();
    let (reads, [output]) = call.open([output]);
    kernel(&shape, clamp, reads.get(input), typed(output), &mut stop);
    DONE
}

/// The work of a pool on `T`, if that is bytes.
fn byte_work<T>(step: crate::plan::Described, work: fn(PoolShape, OutputRange) -> Work) -> Option<Work> {
    let Pooling { shape, clamp, .. } = step.operation();
    (size_of::<T>() == 1).then(|| work(shape, clamp))
}

pub(super) const AVERAGE_FLOAT: Implementation = Implementation::new(
    |op| lower_float(op, |_| true),
    &[
        pooling("average pool", |call| run(call, pool::average_float_until)),
        #[cfg(feature = "fast")]
        Kernel::new("simd pool", run_fast_float_average),
    ],
);

pub(super) const L2_FLOAT: Implementation = Implementation::new(
    |op| lower_float(op, |_| false),
    &[pooling("l2 pool", |call| run(call, pool::root_mean_square_until))],
);

pub(super) const MAXIMUM_FLOAT: Implementation = Implementation::new(
    |op| lower_float(op, |_| true),
    &[
        pooling("max pool", |call| run(call, pool::maximum_float_until)),
        #[cfg(feature = "fast")]
        Kernel::new("simd pool", |call| {
            run_fast_maximum(call, |bounds: Bounds| [bounds.min.max(f32::MIN), bounds.max])
        }),
    ],
);

pub(super) const fn average<T: Quantized>() -> Implementation {
    let kernels = const {
        &[
            pooling("average pool", |call| run(call, pool::average_until::<T>))
                .with_work(|step| byte_work::<T>(step, Work::Average)),
            #[cfg(feature = "fast")]
            Kernel::new("simd pool", run_fast_average::<T>),
        ]
    };
    Implementation::new(|op| lower_quantized::<T>(op, |pool| size_of::<T>() == 1 && pool.has_fast_average()), kernels)
}

pub(super) const fn maximum<T: Quantized>() -> Implementation {
    let kernels = const {
        &[
            pooling("max pool", |call| run(call, pool::maximum_until::<T>))
                .with_work(|step| byte_work::<T>(step, Work::Maximum)),
            #[cfg(feature = "fast")]
            Kernel::new("simd pool", |call| {
                run_fast_maximum(call, |range: OutputRange| [range.min, range.max].map(T::saturate))
            }),
        ]
    };
    Implementation::new(|op| lower_quantized::<T>(op, |_| true), kernels)
}

#[cfg(feature = "fast")]
fn run_fast_average<T: Quantized>(call: Call) -> Outcome {
    let Pooling { input, output, shape, clamp } = call.operation();
    let workers = call.workers();
    let (reads, [output]) = call.open([output]);
    fast::pool::average(workers, &shape, ByteType::of::<T>(), clamp, reads.bytes(input), output);
    DONE
}

#[cfg(feature = "fast")]
fn run_fast_float_average(call: Call) -> Outcome {
    let Pooling { input, output, shape, clamp } = call.operation();
    let workers = call.workers();
    let (reads, [output]) = call.open([output]);
    fast::pool::average_float(workers, &shape, clamp, reads.get(input), typed(output));
    DONE
}

#[cfg(feature = "fast")]
fn run_fast_maximum<C: Pod, T: Pod + PartialOrd + Send + Sync>(call: Call, bounds: fn(C) -> [T; 2]) -> Outcome {
    let Pooling { input, output, shape, clamp } = call.operation();
    let workers = call.workers();
    let (reads, [output]) = call.open([output]);
    fast::pool::maximum(workers, &shape, bounds(clamp), reads.get(input), typed(output));
    DONE
}
