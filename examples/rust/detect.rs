//! Detects objects on a Coral, or else on the CPU: `cargo run --example detect -- ssd_edgetpu.tflite ssd.tflite photo.jpg`.

use std::error::Error;
use std::fs::File;

use edgerun::tasks::{Findings, InputOptions, Origin, Reader, Selection, Task};
use edgerun::{Device, Model, Options, Session, Stick};

fn main() -> Result<(), Box<dyn Error>> {
    let [_, compiled, twin, photo] = &Vec::from_iter(std::env::args_os())[..] else {
        return Err("usage: detect COMPILED_MODEL CPU_MODEL PHOTO".into());
    };
    // The twin answers if there is no stick, and also whenever the stick fails later.
    let options = Options::new().devices([Device::EdgeTpu(Stick::Any), Device::Cpu]).cpu_model(Model::open(twin)?);
    let mut session = Session::with_options(&Model::open(compiled)?, &options)?;
    let model = session.model().clone();
    let mut task = Task::recognize(&model, session.inputs(), session.outputs()).ok_or("the model is no detector")?;
    task.load_embedded_labels(&model)?;

    let mut conversion = InputOptions::default();
    conversion.task = Some(task.kind());
    let input = Reader::new(&model, session.inputs(), conversion).read(File::open(photo)?, 0)?;
    input.fill(&mut session, 0)?;
    session.invoke()?;
    println!("ran on {} ({})", session.device(), session.fallback().unwrap_or("as asked"));

    let (Findings::Detections(objects), Origin::Picture { frame, .. }) =
        (task.findings(&session, Selection::default())?, input.origin)
    else {
        return Err("it takes a detector and a photo".into());
    };
    for object in objects {
        println!(
            "{:.2} {} at {:.0?}",
            object.score,
            task.labels().get(object.index).unwrap_or("?"),
            frame.bounds(object.bounds)
        );
    }
    Ok(())
}
