//! Adds an operator that edgerun lacks: `cargo run --example custom_operator`.

use edgerun::custom::{CustomCall, CustomNode, CustomOperator};
use edgerun::{Error, Model, Options, Session, TensorType};

struct Cube;

impl CustomOperator for Cube {
    fn name(&self) -> &str {
        "Cube"
    }

    /// Runs at load, and checks all that `invoke` relies on.
    fn prepare(&self, node: &mut CustomNode) -> Result<(), &'static str> {
        let (input, output) = node.input(0).zip(node.output(0)).ok_or("it needs an input and an output")?;
        if [input.element, output.element] != [TensorType::Float32; 2] {
            return Err("it works on float32");
        }
        node.set_output_shape(0, &input.shape);
        Ok(())
    }

    fn invoke(&self, call: CustomCall) -> Result<(), &'static str> {
        let (values, _) = call.input(0).as_chunks();
        for (result, &value) in call.outputs[0].as_chunks_mut().0.iter_mut().zip(values) {
            *result = f32::from_le_bytes(value).powi(3).to_le_bytes();
        }
        Ok(())
    }
}

fn main() -> Result<(), Error> {
    // It has that one operator, on three values.
    let model = Model::from_bytes(include_bytes!("cube.tflite"))?;
    let mut session = Session::with_options(&model, &Options::new().custom_operator(Cube))?;
    session.set_input(0, &[1.0_f32, 2.0, -3.0])?;
    session.invoke()?;
    println!("{:?}", session.output::<f32>(0)?);
    Ok(())
}
