//! Listens to a stream with a microWakeWord model: `cargo run --example wake_word -- okay_nabu.tflite < features`.
//!
//! The stream has 40 int8 features for every 10 ms. The model remembers what it has heard, so each step takes only the newest.

use std::error::Error;
use std::io::{ErrorKind, Read};

use edgerun::{Model, Options, Session};

const FEATURES_PER_SECOND: f32 = 40.0 * 100.0;
const THRESHOLD: f32 = 0.9;

fn main() -> Result<(), Box<dyn Error>> {
    let model = Model::open(std::env::args_os().nth(1).ok_or("usage: wake_word MODEL < FEATURES")?)?;
    let mut session = Session::with_options(&model, &Options::new().threads(1))?;
    let (mut features, mut recent) = (std::io::stdin().lock(), [0.0; 5]);
    for step in 1.. {
        match features.read_exact(session.input_bytes_mut(0)?) {
            Err(error) if error.kind() == ErrorKind::UnexpectedEof => break,
            other => other?,
        }
        session.invoke()?;
        // One high score can be noise.
        recent[step % recent.len()] = session.dequantize_output(0)?[0];
        if recent.iter().sum::<f32>() / recent.len() as f32 > THRESHOLD {
            println!("woke at {:.2} s", (step * session.inputs()[0].element_count()) as f32 / FEATURES_PER_SECOND);
            session.reset();
            recent.fill(0.0);
        }
    }
    Ok(())
}
