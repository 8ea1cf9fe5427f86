//! Tensors by name.

use edgerun::{Error, ErrorKind, Model, Options, Session};
use edgerun_test_support::variables;

fn signatures() -> Model {
    Model::from_static(include_bytes!("../../../../test-support/signatures.tflite")).unwrap()
}

#[test]
fn inputs_and_outputs_are_found_by_name_as_values_and_as_bytes() {
    let mut session = Session::new(&signatures().with_signature("add").unwrap()).unwrap();
    assert_eq!(["x", "y"].map(|name| session.input_position(name).unwrap()), [1, 0]);
    session.set_named_input("x", &[1_f32]).unwrap();
    session.named_input_mut::<f32>("x").unwrap()[0] += 1.0;
    session.named_input_bytes_mut("y").unwrap().copy_from_slice(&10_f32.to_le_bytes());
    session.invoke().unwrap();
    assert_eq!(session.named_input::<f32>("y").unwrap(), [10.0]);
    assert_eq!(session.named_input_bytes("x").unwrap(), 2_f32.to_le_bytes());
    assert_eq!(session.named_output::<f32>("sum").unwrap(), [12.0]);
    assert_eq!(session.named_output_bytes("sum").unwrap(), 12_f32.to_le_bytes());
    assert!(matches!(session.named_output::<i8>("sum"), Err(Error::WrongType { .. })));
}

#[test]
fn a_signatures_own_names_work_wherever_a_name_does() {
    let first = Model::from_bytes(variables::model()).unwrap();
    for model in [first.clone(), first.with_signature("scale").unwrap()] {
        let mut session = Session::with_options(&model, &Options::new().input_shape("x", &[2])).unwrap();
        assert_eq!(session.named_input::<f32>("x").unwrap().len(), 2);
        session.resize(&[("x", &[3])]).unwrap();
        assert_eq!(session.named_input::<f32>("x").unwrap().len(), 3);
        assert_eq!(session.output_position("y").unwrap(), 0);
    }
}

#[test]
fn an_unknown_name_is_answered_with_the_known_ones() {
    let session = Session::new(&Model::from_bytes(variables::model()).unwrap()).unwrap();
    let error = session.named_input_bytes("y").unwrap_err();
    assert_eq!(error.kind(), ErrorKind::Usage);
    assert_eq!(error.to_string(), r#"the model has no input "y": it has ["add_x:0", "x"]"#);
    let error = session.output_position("scale_y:0").unwrap_err();
    assert_eq!(error.to_string(), r#"the model has no output "scale_y:0": it has ["add_y:0", "y"]"#);
}
