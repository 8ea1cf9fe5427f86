//! Classifies a photo: `cargo run --example classify -- examples/sample/model.tflite examples/sample/cat.jpg`.

use std::error::Error;
use std::fs::File;

use edgerun::tasks::{Findings, InputOptions, Reader, Selection, Task, TaskKind};
use edgerun::{Model, Session};

fn main() -> Result<(), Box<dyn Error>> {
    let [_, model, photo] = &Vec::from_iter(std::env::args_os())[..] else {
        return Err("usage: classify MODEL PHOTO".into());
    };
    let model = Model::open(model)?;
    let mut session = Session::new(&model)?;
    let mut task = Task::of_kind(TaskKind::Classify, &model, session.inputs(), session.outputs())?;
    task.load_embedded_labels(&model)?;

    let input = Reader::new(&model, session.inputs(), InputOptions::default()).read(File::open(photo)?, 0)?;
    input.fill(&mut session, 0)?;
    session.invoke()?;

    if let Findings::Classes(classes) = task.findings(&session, Selection::default())? {
        for class in classes {
            println!("{:.3} {}", class.score, task.labels().get(class.index).unwrap_or("?"));
        }
    }
    Ok(())
}
