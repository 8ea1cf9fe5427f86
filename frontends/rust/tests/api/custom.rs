use edgerun::custom::{CustomCall, CustomNode, CustomOperator};
use edgerun::{Error, Model, Options, Session, TensorType};
use edgerun_test_support::{Builtin, ModelBuilder};

use crate::run;

/// Gives its input's first element as often as its option byte says, and then the number of calls so far.
struct Repeat;

impl CustomOperator for Repeat {
    fn name(&self) -> &str {
        "Repeat"
    }

    fn prepare(&self, node: &mut CustomNode) -> Result<(), &'static str> {
        let &[count] = node.options() else { return Err("the options must be one byte") };
        node.input(0).filter(|input| input.element == TensorType::Float32).ok_or("the input must be float32")?;
        node.set_output_shape(0, &[u32::from(count) + 1]);
        node.keep(&[count]);
        node.request_state(1);
        node.request_scratch(4);
        Ok(())
    }

    fn invoke(&self, call: CustomCall) -> Result<(), &'static str> {
        let first = &call.input(0)[..4];
        if first == f32::INFINITY.to_le_bytes() {
            return Err("the input is infinite");
        }
        call.scratch.copy_from_slice(first);
        call.state[0] += 1;
        let (copies, last) = call.outputs[0].split_at_mut(4 * usize::from(call.kept[0]));
        copies.chunks_mut(4).for_each(|copy| copy.copy_from_slice(call.scratch));
        last.copy_from_slice(&f32::from(call.state[0]).to_le_bytes());
        Ok(())
    }
}

fn session(options: &[u8]) -> Result<Session, Error> {
    let mut model = ModelBuilder::default();
    let [input, repeated, output] = [(); 3].map(|()| model.tensor(TensorType::Float32, &[1]));
    model.custom("Repeat", options, &[input], &[repeated]);
    model.operator(Builtin::ADD, &[repeated, repeated], &[output]);
    Session::with_options(
        &Model::from_bytes(model.finish(&[input], &[output]))?,
        &Options::new().custom_operator(Repeat),
    )
}

#[test]
fn a_custom_operator_sets_its_shape_and_keeps_state() {
    let mut session = session(&[2]).unwrap();
    assert_eq!([run(&mut session, &[5.0]), run(&mut session, &[6.0])], [[10.0, 10.0, 2.0], [12.0, 12.0, 4.0]]);
    session.reset();
    assert_eq!(run(&mut session, &[5.0]), [10.0, 10.0, 2.0]);
}

#[test]
fn its_errors_reach_the_user() {
    assert!(session(&[]).unwrap_err().to_string().ends_with("operator 0 (Repeat): the options must be one byte"));
    let mut session = session(&[2]).unwrap();
    session.input_mut(0).unwrap()[0] = f32::INFINITY;
    assert!(session.invoke().unwrap_err().to_string().ends_with("the input is infinite"));
}
