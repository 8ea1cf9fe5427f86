//! Shapes that are computed or chosen, and signatures.

use edgerun::TensorType::{Float32, Int32};
use edgerun::{ErrorKind, Model, Options, Session};
use edgerun_test_support::{Builtin, Field, ModelBuilder, npy_data, shared};

use crate::{load, run};

/// Flattens all but the first axis of its input, `[-1, 2, 3]`, the way that converters write it.
fn flatten() -> Model {
    let mut model = ModelBuilder::default();
    let input = model.tensor(Float32, &[1, 2, 3]);
    model.set(input, 3, Field::Text("frames".into()));
    model.set(input, 7, Field::Ints(vec![-1, 2, 3]));
    let [zero, one, rest] = [0, 1, -1].map(|value| model.ints(&[value]));
    let shape = model.apply(Builtin::SHAPE, &[input], Int32);
    let [nothing, batch, others] = [[zero, zero], [zero, one], [one, rest]]
        .map(|[begin, size]| model.apply(Builtin::SLICE, &[shape, begin, size], Int32));
    let product = model.apply(Builtin::REDUCE_PROD, &[others, zero], Int32);
    model.options(27, &[(0, Field::Byte(1))]);
    let sizes = model.apply(Builtin::CONCATENATION, &[nothing, batch, product], Int32);
    let output = model.apply(Builtin::RESHAPE, &[input, sizes], Float32);
    Model::from_bytes(model.finish(&[input], &[output])).unwrap()
}

#[test]
fn a_free_axis_is_chosen_by_position_or_by_name_and_the_rest_follows() {
    let session = Session::new(&flatten()).unwrap();
    assert_eq!([&session.inputs()[0].free_axes, &session.outputs()[0].shape], [&vec![0], &vec![1, 6]]);
    assert!(session.placement().iter().all(|placed| ["folded", "none"].contains(&placed.kernel)));
    for options in [Options::new().input_shape(0, &[5, 2, 3]), Options::new().input_shape("frames", &[5, 2, 3])] {
        let mut session = Session::with_options(&flatten(), &options).unwrap();
        assert_eq!([&session.inputs()[0].shape, &session.outputs()[0].shape], [&vec![5, 2, 3], &vec![5, 6]]);
        assert_eq!(run(&mut session, &[2.0; 30]), [2.0; 30]);
    }
}

#[test]
fn a_shape_that_the_model_does_not_allow_is_refused() {
    let cases = [
        (Options::new().input_shape(0, &[5, 3, 3]), "the model gives it [-1, 2, 3]"),
        (Options::new().input_shape(0, &[5, 2]), "the model gives it [-1, 2, 3]"),
        (Options::new().input_shape(0, &[0, 2, 3]), "each size must be from 1"),
        (Options::new().input_shape(1, &[1]), r#"the model's inputs are ["frames"]"#),
        (Options::new().input_shape("frame", &[1]), r#"input "frame" cannot"#),
    ];
    for (options, cause) in cases {
        let error = Session::with_options(&flatten(), &options).unwrap_err();
        assert!(error.kind() == ErrorKind::Usage && error.to_string().contains(cause), "{error}");
    }
}

#[test]
fn a_size_that_nothing_bounds_is_refused_by_name() {
    let cases = [
        (Builtin::RESHAPE, [0, 1, -1], "(RESHAPE): tensor 1 depends on the data"),
        (Builtin::TILE, [0, 1, -1], "(TILE): tensor 1 depends on the data"),
        (Builtin::FILL, [1, 0, -1], "(FILL): tensor 1 depends on the data"),
        (Builtin::RANGE, [2, 1, 2], "(RANGE): tensor 1 depends on the data"),
    ];
    for (builtin, [a, b, c], cause) in cases {
        let mut model = ModelBuilder::default();
        let (values, size, one) = (model.tensor(Int32, &[4]), model.tensor(Int32, &[1]), model.ints(&[1]));
        let output = model.apply(builtin, &[a, b, c, one], Int32);
        let message = load(model.finish(&[values, size], &[output])).unwrap_err().to_string();
        assert!(message.contains(cause), "{message:?} lacks {cause:?}");
    }
}

#[test]
fn a_signature_is_chosen_by_name() {
    let mut model = ModelBuilder::default();
    for (name, builtin, length) in [("negate", Builtin::NEG, 1), ("square", Builtin::SQUARE, 2)] {
        let input = model.tensor(Float32, &[length]);
        let output = model.apply(builtin, &[input], Float32);
        model.signature(name);
        model.end_subgraph(&[input], &[output]);
    }
    let model = Model::from_bytes(model.finish(&[], &[])).unwrap();
    assert_eq!(model.signatures(), ["negate", "square"]);
    assert_eq!(run(&mut Session::new(&model).unwrap(), &[3.0]), [-3.0]);

    let mut session = Session::new(&model.with_signature("square").unwrap()).unwrap();
    assert_eq!(run(&mut session, &[3.0, 4.0]), [9.0, 16.0]);
    assert_eq!((&*session.placement()[0].op, session.outputs()[0].shape.len()), ("SQUARE", 1));
    assert_eq!(session.profile().unwrap().len(), 1);
    let error = model.with_signature("cube").unwrap_err();
    assert_eq!(error.to_string(), r#"the model has no signature "cube": it has ["negate", "square"]"#);
}

/// Runs `session` on the inputs in `folder`, and returns each output beside its golden.
fn beside_goldens(mut session: Session, folder: &std::path::Path) -> Vec<[Vec<u8>; 2]> {
    for index in 0..session.inputs().len() {
        session.input_bytes_mut(index).unwrap().copy_from_slice(&npy_data(&folder.join(format!("input_{index}.npy"))));
    }
    session.invoke().unwrap();
    let pair =
        |index| [session.output_bytes(index).unwrap().into(), npy_data(&folder.join(format!("expected_{index}.npy")))];
    (0..session.outputs().len()).map(pair).collect()
}

#[test]
fn a_larger_batch_matches_its_golden() {
    let Some(folder) = shared("operators/format_any_batch_i8") else { return };
    let (model, options) =
        (Model::open(folder.join("model.tflite")).unwrap(), Options::new().input_shape(0, &[3, 7, 3]));
    let [[found, expected]] =
        &beside_goldens(Session::with_options(&model, &options).unwrap(), &folder.join("batch3"))[..]
    else {
        panic!()
    };
    assert_eq!(found, expected);
}

#[test]
fn a_second_signature_matches_its_golden() {
    let Some(folder) = shared("operators/format_two_signatures_f32") else { return };
    let model = Model::open(folder.join("model.tflite")).unwrap().with_signature("score").unwrap();
    let pairs = beside_goldens(Session::new(&model).unwrap(), &folder.join("signature_score"));
    assert!(!pairs.is_empty());
    for pair in pairs {
        let [found, expected] =
            pair.map(|bytes| Vec::from_iter(bytes.as_chunks().0.iter().copied().map(f32::from_le_bytes)));
        let tolerance = 2e-6 * expected.iter().fold(0f32, |largest, value| largest.max(value.abs()));
        assert!(found.len() == expected.len() && found.iter().zip(&expected).all(|(a, b)| (a - b).abs() <= tolerance));
    }
}
