//! RFFT2D and COMPLEX_ABS.

use edgerun_kernels::reference::fft::{self, Complex, FftShape};

use super::prelude::*;
use super::unary::{elementwise, lower_plain, map};

pub(super) const RFFT2D: Implementation = Implementation::new(
    lower,
    &[
        Kernel::new("fft", run),
        #[cfg(feature = "fast")]
        Kernel::new("simd fft", run_fast),
    ],
)
.choosing(choose);

pub(super) const COMPLEX_ABS: Implementation =
    Implementation::new(lower_plain::<f32>, &[elementwise("complex abs", |call| map(call, fft::magnitude))]);

operation! {
    struct Fft {
        reads { input: Operand, twiddles: Operand }
        writes {
            output: Operand,
            /// Absent until the kernel is chosen.
            scratch: Operand,
        }
        parameters { shape: FftShape }
    }
}

fn lower(op: &mut Lowering) -> Result<()> {
    let input = op.input(0)?;
    let [outer @ .., rows, columns] = &*input.shape else { return Err(input.wrong_shape("at least 2 dimensions")) };
    let lengths = match *Shape::from_signed(op.ints(1)?.iter().copied())? {
        [height, width] if height.is_power_of_two() && width.is_power_of_two() => [height, width],
        _ => return Err(Problem::Invalid("the transform's lengths must be two powers of two")),
    };
    let shape = FftShape { plane: [*rows, *columns], lengths };
    let output = op
        .output(0, Shape::new(outer.iter().copied().chain([lengths[0], lengths[1] / 2 + 1]))?)?
        .of_type(TensorType::Complex64)?;
    op.add_work(u64::from(output.shape.count()) * 4 * u64::from(lengths[0].ilog2() + lengths[1].ilog2()));
    let twiddles = op.table(shape.twiddle_count(), fft::tabulate_twiddles)?;
    op.emit(REFERENCE, &Fft { input: input.operand, twiddles, output: output.operand, scratch: Operand::EMPTY, shape })
}

fn choose(choice: &mut Choice) -> Result<()> {
    let fft: Fft = choice.operation();
    let [height, width] = fft.shape.lengths;
    // The fast kernel transforms several single rows side by side.
    #[cfg(feature = "fast")]
    if let Some((_, threads)) = choice.fast()
        && let [1, columns] = fft.shape.plane
        && height == 1
        && fft.input.length() as usize > columns as usize * size_of::<f32>()
    {
        let scratch = choice.scratch(fast::fft::scratch_length(&fft.shape) * u64::from(threads))?;
        return choice.emit(FAST, &Fft { scratch, ..fft });
    }
    let scratch = choice.scratch(u64::from(height) * u64::from(width) * size_of::<Complex<f64>>() as u64)?;
    choice.emit(REFERENCE, &Fft { scratch, ..fft })
}

fn run(call: Call) -> Outcome {
    let Fft { input, twiddles, output, scratch, shape } = call.operation();
    let (reads, [output, scratch]) = call.open([output, scratch]);
    fft::rfft2d(&shape, reads.get(twiddles), reads.get(input), typed(output), typed(scratch));
    DONE
}

#[cfg(feature = "fast")]
fn run_fast(call: Call) -> Outcome {
    let Fft { input, twiddles, output, scratch, shape } = call.operation();
    let workers = call.workers();
    let (reads, [output, scratch]) = call.open([output, scratch]);
    fast::fft::rfft(workers, &shape, reads.get(twiddles), reads.get(input), output, scratch);
    DONE
}
