//! Takes the arena's size, the operators and the plan from the model.

fn main() -> Result<(), edgerun_build::Error> {
    edgerun_build::embed("../sample/model.tflite", "model.rs", edgerun_build::Planning::AtBuild)?;
    Ok(())
}
