//! RESIZE_BILINEAR and RESIZE_NEAREST_NEIGHBOR.

use edgerun_kernels::Input;
use edgerun_kernels::reference::resize::{self, ResizeShape, Stretch};

use super::prelude::*;

fn lower(node: &mut Node, kernel: u8, align_corners: bool, half_pixel: bool) -> Result<()> {
    let input = node.input(0)?;
    let [batches, height, width, channels] = input.dimensions()?;
    let &[new_height, new_width] = &*node.ints(1)? else {
        return Err(Problem::Invalid("the new size must be two numbers"));
    };
    let output =
        node.output_like(0, &input, Shape::from_signed([batches.into(), new_height, new_width, channels.into()])?)?;
    let stretch = |from, to| {
        Stretch::new(from, to, align_corners, half_pixel)
            .ok_or(Problem::Unsupported("an image side of 4 million pixels"))
    };
    let shape =
        ResizeShape { rows: stretch(height, output.shape[1])?, columns: stretch(width, output.shape[2])?, channels };
    node.emit(kernel, &[bytes_of(&shape), bytes_of(&input.width())], &[input.operand], &[output.operand])
}

fn lower_bilinear<const HAS_FAST: bool>(node: &mut Node) -> Result<()> {
    let options::ResizeBilinear { align_corners, half_pixel_centers, .. } = node.operator.options()?;
    ensure(
        !(align_corners && half_pixel_centers),
        Problem::Invalid("align_corners and half_pixel_centers exclude each other"),
    )?;
    lower(node, fast_if(node, HAS_FAST), align_corners, half_pixel_centers)
}

fn run<T: bytemuck::Pod>(mut call: Call, kernel: fn(&ResizeShape, Input<T>, &mut [T])) -> Outcome {
    let shape = call.parameter();
    let (reads, [output]) = call.open();
    kernel(shape, reads.get(0), typed(output));
    DONE
}

#[cfg(feature = "fast")]
fn run_fast(mut call: Call, kernel: fn(fast::Workers, &ResizeShape, &[u8], &mut [u8])) -> Outcome {
    let (shape, workers) = (call.parameter(), call.workers());
    let (reads, [output]) = call.open();
    kernel(workers, shape, reads.bytes(0), output);
    DONE
}

pub(super) const BILINEAR_FLOAT: Implementation =
    implementation!(lower_bilinear::<false>; "bilinear" => |call| run(call, resize::bilinear_float));

pub(super) const BILINEAR_INT16: Implementation =
    implementation!(lower_bilinear::<false>; "bilinear" => |call| run(call, resize::bilinear_fixed::<i16>));

pub(super) const BILINEAR_INT8: Implementation = implementation!(
    lower_bilinear::<true>;
    "bilinear" => |call| run(call, resize::bilinear_fixed::<i8>) => Form::Bilinear;
    fast "simd bilinear" => |call| run_fast(call, fast::resize::bilinear_int8)
);

pub(super) const BILINEAR_UINT8: Implementation = implementation!(
    lower_bilinear::<true>;
    "bilinear" => |call| run(call, resize::bilinear_uint8) => Form::Bilinear;
    fast "simd bilinear" => |call| run_fast(call, fast::resize::bilinear_uint8)
);

pub(super) const NEAREST: Implementation = implementation!(|node| {
    let options: options::ResizeNearestNeighbor = node.operator.options()?;
    lower(node, REFERENCE, options.align_corners, options.half_pixel_centers)
}; "nearest" => |mut call| {
    let (shape, width) = (call.parameter(), *call.parameter::<u32>());
    let (reads, [output]) = call.open();
    resize::nearest(shape, width as usize, reads.bytes(0), output);
    DONE
} => Form::Nearest);
