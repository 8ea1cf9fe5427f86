//! Listens for a microWakeWord model's word in a sound file, or in 16-bit samples at 16 kHz:
//! `arecord -q -t raw -f S16_LE -r 16000 | cargo run --example wake_word -- okay_nabu.tflite`.
//!
//! The threshold comes from ESPHome's manifest, if `okay_nabu.json` lies beside the model.

use std::error::Error;

use edgerun::tasks::{Part, Predictor, Source, StreamFormat};

fn main() -> Result<(), Box<dyn Error>> {
    let predictor = Predictor::open(std::env::args_os().nth(1).ok_or("usage: wake_word MODEL < SOUND")?)?;
    predictor.notes().iter().for_each(|note| eprintln!("{note}"));

    let microphone = Source::pipe(std::io::stdin(), Some(StreamFormat::Samples));
    for prediction in predictor.stream([microphone])? {
        let prediction = prediction?;
        if let ([word], Some(Part::Window { end_s, .. })) = (prediction.wake_words(), prediction.part()) {
            println!("woke at {end_s:.2} s, with a score of {:.2}", word.score);
        }
    }
    Ok(())
}
