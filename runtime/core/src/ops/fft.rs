//! RFFT2D and COMPLEX_ABS.

use edgerun_kernels::reference::fft::{self, Complex, FftShape};

use super::prelude::*;
use super::unary::{lower_plain, map};

pub(super) const RFFT2D: Implementation = implementation!(lower; "fft" => run; fast "simd fft" => run_fast);
pub(super) const COMPLEX_ABS: Implementation =
    implementation!(lower_plain::<f32>; "complex abs" => |call| map(call, fft::magnitude));

fn lower(node: &mut Node) -> Result<()> {
    let input = node.input(0)?;
    let [outer @ .., rows, columns] = &*input.shape else { return Err(input.wrong_shape("at least 2 dimensions")) };
    let lengths = match *Shape::from_signed(node.ints(1)?.iter().copied())? {
        [height, width] if height.is_power_of_two() && width.is_power_of_two() => [height, width],
        _ => return Err(Problem::Invalid("the transform's lengths must be two powers of two")),
    };
    let shape = FftShape { plane: [*rows, *columns], lengths };
    let output = node
        .output(0, Shape::new(outer.iter().copied().chain([lengths[0], lengths[1] / 2 + 1]))?)?
        .of_type(TensorType::Complex64)?;
    node.add_work(u64::from(output.shape.count()) * 4 * u64::from(lengths[0].ilog2() + lengths[1].ilog2()));
    let twiddles = node.table(shape.twiddle_count(), fft::tabulate_twiddles)?;
    #[cfg(feature = "fast")]
    if let Some((_, threads)) =
        node.fast().filter(|_| [*rows, lengths[0]] == [1, 1] && outer.iter().any(|&size| size > 1))
    {
        let scratch = node.scratch(fast::fft::scratch_length(&shape) * u64::from(threads))?;
        return node.emit(FAST, &[bytes_of(&shape)], &[input.operand, twiddles], &[output.operand, scratch]);
    }
    let scratch = node.scratch(u64::from(lengths[0]) * u64::from(lengths[1]) * size_of::<Complex<f64>>() as u64)?;
    node.emit(REFERENCE, &[bytes_of(&shape)], &[input.operand, twiddles], &[output.operand, scratch])
}

fn run(mut call: Call) -> Outcome {
    let shape = call.parameter();
    let (reads, [output, scratch]) = call.open();
    fft::rfft2d(shape, reads.get(1), reads.get(0), typed(output), typed(scratch));
    DONE
}

#[cfg(feature = "fast")]
fn run_fast(mut call: Call) -> Outcome {
    let (shape, workers) = (call.parameter(), call.workers());
    let (reads, [output, scratch]) = call.open();
    fast::fft::rfft(workers, shape, reads.get(1), reads.get(0), output, scratch);
    DONE
}
