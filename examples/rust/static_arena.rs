//! Runs the sample with no allocator, in an arena of a fixed size: `cargo run --example static_arena`.
//!
//! Only the printing uses `std`. `examples/firmware` does the same on a microcontroller, and links only the model's operators.

use edgerun_core::{Arena, Error, Interpreter, OperatorSet, Target};

static MODEL: &[u8] = include_bytes!("../sample/model.tflite");
static INPUT: &[u8] = include_bytes!("../sample/input.npy");

fn main() -> Result<(), Error> {
    // `edgerun inspect --target cortex-m4` gives the exact size, and so does the error about one that is too small.
    let mut arena = Arena::<{ 48 << 10 }>::new();
    let mut interpreter = Interpreter::new(MODEL, OperatorSet::ALL, Target::small(), &mut arena)?;
    interpreter
        .input_mut(0)
        .into_iter()
        .for_each(|pixels| pixels.copy_from_slice(&INPUT[INPUT.len() - pixels.len()..]));
    interpreter.invoke()?;
    let scores = interpreter.output(0).unwrap_or_default();
    println!("class {}", (0..scores.len()).max_by_key(|&class| scores[class] as i8).unwrap_or(0));
    Ok(())
}
