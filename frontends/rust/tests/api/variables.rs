//! Resource variables that the sessions of a model's signatures share.

use edgerun::{Device, Error, Model, Options, Session, Variables};
use edgerun_test_support::variables;

use crate::run;

fn model() -> Model {
    Model::from_bytes(variables::model()).unwrap()
}

fn open(model: &Model, signature: &str) -> Session {
    Session::with_options(&model.with_signature(signature).unwrap(), &Options::new().threads(1)).unwrap()
}

fn sharing<const N: usize>(variables: &Variables, signatures: [&str; N]) -> [Session; N] {
    let model = model();
    signatures.map(|signature| {
        let mut session = open(&model, signature);
        session.share_variables(variables).unwrap();
        session
    })
}

#[test]
fn sessions_share_nothing_unless_they_are_asked_to() {
    let model = model();
    assert_eq!(run(&mut open(&model, "add"), &[5.0]), [105.0]);
    assert_eq!(run(&mut open(&model, "scale"), &[1.0]), [100.0]);
}

#[test]
fn the_initializer_runs_once_for_all_whichever_signature_is_first() {
    let [mut add, mut scale] = sharing(&Variables::new(), ["add", "scale"]);
    assert_eq!([run(&mut add, &[5.0]), run(&mut scale, &[2.0])], [[105.0], [210.0]]);

    let [mut add, mut scale] = sharing(&Variables::new(), ["add", "scale"]);
    assert_eq!([run(&mut scale, &[2.0]), run(&mut add, &[5.0]), run(&mut scale, &[2.0])], [[200.0], [105.0], [210.0]]);
}

#[test]
fn a_reset_of_one_session_or_of_the_variables_reaches_all() {
    let variables = Variables::new();
    let [mut add, mut scale] = sharing(&variables, ["add", "scale"]);
    run(&mut add, &[5.0]);
    scale.reset();
    assert_eq!(run(&mut add, &[1.0]), [101.0]);
    variables.reset();
    assert_eq!(run(&mut scale, &[1.0]), [100.0]);
}

#[test]
fn sharing_outlasts_a_resize_and_a_move_but_a_fork_starts_alone() {
    let variables = Variables::new();
    let [mut add, mut scale] = sharing(&variables, ["add", "scale"]);
    run(&mut add, &[5.0]);
    scale.resize(&[(0, &[2])]).unwrap();
    scale.move_to(Device::CpuReference).unwrap();
    assert_eq!(run(&mut scale, &[1.0, 2.0]), [105.0, 210.0]);

    let mut fork = add.fork().unwrap();
    assert_eq!([run(&mut fork, &[1.0]), run(&mut add, &[0.0])], [[101.0], [105.0]]);
    fork.share_variables(&variables).unwrap();
    assert_eq!(run(&mut fork, &[1.0]), [106.0]);
}

#[test]
fn a_variable_of_another_size_is_an_error_and_never_a_stale_value() {
    let [mut store, mut recall] = sharing(&Variables::new(), ["store", "recall"]);
    run(&mut store, &[7.0]);
    assert_eq!(run(&mut recall, &[1.0]), [8.0]);

    store.resize(&[(0, &[2])]).unwrap();
    run(&mut store, &[3.0, 4.0]);
    let message = recall.invoke().unwrap_err().to_string();
    assert_eq!(message, r#"another signature has given the variable "last" 8 bytes, and this one is planned for 4"#);
    assert!(matches!(recall.output_bytes(0), Err(Error::NoResult)));

    store.resize(&[(0, &[1])]).unwrap();
    run(&mut store, &[9.0]);
    assert_eq!(run(&mut recall, &[1.0]), [10.0]);
}

#[test]
fn the_variables_of_another_model_are_refused() {
    let variables = Variables::new();
    let [mut add] = sharing(&variables, ["add"]);
    run(&mut add, &[5.0]);
    let mut stranger = open(&model(), "scale");
    assert!(matches!(stranger.share_variables(&variables), Err(Error::VariablesOfAnotherModel)));
    assert_eq!(run(&mut stranger, &[1.0]), [100.0]);
}

#[test]
fn invocations_on_several_threads_lose_no_update() {
    let [mut first, mut second, mut scale] = sharing(&Variables::new(), ["add", "add", "scale"]);
    std::thread::scope(|scope| {
        for session in [&mut first, &mut second] {
            scope.spawn(|| (0..2000).for_each(|_| drop(run(session, &[1.0]))));
        }
    });
    assert_eq!(run(&mut scale, &[1.0]), [4100.0]);
}
