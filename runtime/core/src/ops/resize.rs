//! RESIZE_BILINEAR and RESIZE_NEAREST_NEIGHBOR.

use edgerun_kernels::Input;
use edgerun_kernels::reference::resize::{self, ResizeShape, Stretch};

use super::prelude::*;

operation! {
    struct Resize {
        reads { input: Operand }
        writes { output: Operand }
        parameters {
            shape: ResizeShape,
            /// The bytes of an element.
            width: u32,
        }
    }
}

fn lower(op: &mut Lowering, kernels: Kernels, align_corners: bool, half_pixel: bool) -> Result<()> {
    let input = op.input(0)?;
    let [batches, height, width, channels] = input.dimensions()?;
    let &[new_height, new_width] = &*op.ints(1)? else {
        return Err(Problem::Invalid("the new size must be two numbers"));
    };
    let output =
        op.output_like(0, &input, Shape::from_signed([batches.into(), new_height, new_width, channels.into()])?)?;
    let stretch = |from, to| {
        Stretch::new(from, to, align_corners, half_pixel)
            .ok_or(Problem::Unsupported("an image side of 4 million pixels"))
    };
    let shape =
        ResizeShape { rows: stretch(height, output.shape[1])?, columns: stretch(width, output.shape[2])?, channels };
    op.emit(kernels, &Resize { input: input.operand, output: output.operand, shape, width: input.width() })
}

fn lower_bilinear<const HAS_FAST: bool>(op: &mut Lowering) -> Result<()> {
    let options::ResizeBilinear { align_corners, half_pixel_centers, .. } = op.options()?;
    ensure(
        !(align_corners && half_pixel_centers),
        Problem::Invalid("align_corners and half_pixel_centers exclude each other"),
    )?;
    lower(op, fast_if(HAS_FAST), align_corners, half_pixel_centers)
}

fn run<T: Pod>(call: Call, kernel: fn(&ResizeShape, Input<T>, &mut [T])) -> Outcome {
    let Resize { input, output, shape, .. } = call.operation();
    let (reads, [output]) = call.open([output]);
    kernel(&shape, reads.get(input), typed(output));
    DONE
}

#[cfg(feature = "fast")]
fn run_fast(call: Call, kernel: fn(fast::Workers, &ResizeShape, &[u8], &mut [u8])) -> Outcome {
    let Resize { input, output, shape, .. } = call.operation();
    let workers = call.workers();
    let (reads, [output]) = call.open([output]);
    kernel(workers, &shape, reads.bytes(input), output);
    DONE
}

fn bilinear_work(step: crate::plan::Described) -> Option<Work> {
    Some(Work::Bilinear(step.operation::<Resize>().shape))
}

pub(super) const BILINEAR_FLOAT: Implementation = Implementation::new(
    lower_bilinear::<true>,
    &[
        Kernel::new("bilinear", |call| run(call, resize::bilinear_float)),
        #[cfg(feature = "fast")]
        Kernel::new("simd bilinear", |call| run_fast(call, fast::resize::bilinear_float)),
    ],
);

pub(super) const BILINEAR_INT16: Implementation = Implementation::new(
    lower_bilinear::<false>,
    &[Kernel::new("bilinear", |call| run(call, resize::bilinear_fixed::<i16>))],
);

pub(super) const BILINEAR_INT8: Implementation = Implementation::new(
    lower_bilinear::<true>,
    &[
        Kernel::new("bilinear", |call| run(call, resize::bilinear_fixed::<i8>)).with_work(bilinear_work),
        #[cfg(feature = "fast")]
        Kernel::new("simd bilinear", |call| run_fast(call, fast::resize::bilinear_int8)),
    ],
);

pub(super) const BILINEAR_UINT8: Implementation = Implementation::new(
    lower_bilinear::<true>,
    &[
        Kernel::new("bilinear", |call| run(call, resize::bilinear_uint8)).with_work(bilinear_work),
        #[cfg(feature = "fast")]
        Kernel::new("simd bilinear", |call| run_fast(call, fast::resize::bilinear_uint8)),
    ],
);

pub(super) const NEAREST: Implementation =
    Implementation::new(lower_nearest, &[Kernel::new("nearest", run_nearest).with_work(nearest_work)]);

fn lower_nearest(op: &mut Lowering) -> Result<()> {
    let options: options::ResizeNearestNeighbor = op.options()?;
    lower(op, REFERENCE.into(), options.align_corners, options.half_pixel_centers)
}

fn run_nearest(call: Call) -> Outcome {
    let Resize { input, output, shape, width } = call.operation();
    let (reads, [output]) = call.open([output]);
    resize::nearest(&shape, width as usize, reads.bytes(input), output);
    DONE
}

fn nearest_work(step: crate::plan::Described) -> Option<Work> {
    let Resize { shape, width, .. } = step.operation();
    Some(Work::Nearest(shape, width))
}
