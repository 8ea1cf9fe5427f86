//! `features STEP_SAMPLES`: reads 16 kHz mono sound from standard input, and writes 40 features for each window.
//!
//! Samples and features are both 16-bit and little-endian.

use std::error::Error;
use std::io::{self, BufWriter, Read, Write};

use edgerun_microfrontend::Frontend;

fn main() -> Result<(), Box<dyn Error>> {
    let step_samples = std::env::args().nth(1).ok_or("usage: features STEP_SAMPLES")?.parse()?;
    let mut frontend = Frontend::new(step_samples).ok_or("the step must be between 1 and 480 samples")?;
    let mut bytes = Vec::new();
    io::stdin().read_to_end(&mut bytes)?;
    let sound = Vec::from_iter(bytes.as_chunks().0.iter().map(|&pair| i16::from_le_bytes(pair)));
    let mut samples = &sound[..];
    let mut output = BufWriter::new(io::stdout().lock());
    while let Some(features) = frontend.push(&mut samples) {
        output.write_all(features.map(u16::to_le_bytes).as_flattened())?;
    }
    Ok(output.flush()?)
}
