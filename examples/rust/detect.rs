//! Detects objects on a Coral, or else on the CPU: `cargo run --example detect -- ssd_edgetpu.tflite ssd.tflite photo.jpg`.

use std::error::Error;

use edgerun::tasks::{Predictor, PredictorOptions};
use edgerun::{Device, Model, Options, Stick};

fn main() -> Result<(), Box<dyn Error>> {
    let [_, compiled, twin, photo] = &Vec::from_iter(std::env::args())[..] else {
        return Err("usage: detect COMPILED_MODEL CPU_MODEL PHOTO".into());
    };
    // The twin answers if there is no stick, and also whenever the stick fails later.
    let session = Options::new().devices([Device::EdgeTpu(Stick::Any), Device::Cpu]).cpu_model(Model::open(twin)?);
    let mut predictor = Predictor::with_options(&Model::open(compiled)?, &PredictorOptions::new().session(session))?;

    let prediction = predictor.predict(photo.as_str())?;
    let stage = &prediction.stages()[0];
    println!("ran on {} ({})", stage.device, stage.fallback.as_deref().unwrap_or("as asked"));
    for object in prediction.detections() {
        println!("{:.2} {} at {:.0?}", object.score, object.label.as_deref().unwrap_or("?"), object.bounds);
    }
    Ok(())
}
