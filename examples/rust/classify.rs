//! Classifies a photo: `cargo run --example classify -- examples/sample/model.tflite examples/sample/cat.jpg`.

use std::error::Error;

use edgerun::tasks::Predictor;

fn main() -> Result<(), Box<dyn Error>> {
    let [_, model, photo] = &Vec::from_iter(std::env::args())[..] else {
        return Err("usage: classify MODEL PHOTO".into());
    };
    let prediction = Predictor::open(model)?.predict(&std::fs::read(photo)?)?;
    for class in prediction.classes() {
        println!("{:.3} {}", class.score, class.label.as_deref().unwrap_or("?"));
    }
    Ok(())
}
