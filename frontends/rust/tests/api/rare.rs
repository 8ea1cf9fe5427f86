//! Strings, sizes that depend on the data, and sparse constants, where the differential generator cannot reach.

use edgerun::TensorType::{self, Bool, Float32, Int32, Int64};
use edgerun::{Error, Model, Options, Session};
use edgerun_core::{Interpreter, OperatorSet, Target};
use edgerun_test_support::{Builtin, Field, ModelBuilder};

use crate::control::{branch, is_positive};
use crate::{load, run};

/// The positive elements of five.
fn positive_elements() -> Vec<u8> {
    let mut model = ModelBuilder::default();
    let input = model.tensor(Float32, &[5]);
    let passes = is_positive(&mut model, input);
    let places = model.apply(Builtin::WHERE, &[passes], Int64);
    let output = model.apply(Builtin::GATHER_ND, &[input, places], Float32);
    model.finish(&[input], &[output])
}

#[test]
fn an_output_has_its_largest_shape_and_then_its_real_one() {
    let mut session = load(positive_elements()).unwrap();
    let output = &session.outputs()[0];
    assert_eq!((&*output.shape, &*output.free_axes, output.is_sized_by_data), (&[5][..], &[0][..], true));
    for (input, expected) in
        [([1.0, -1.0, 2.0, 0.0, 3.0], &[1.0, 2.0, 3.0][..]), ([-1.0; 5], &[]), ([4.0; 5], &[4.0; 5])]
    {
        assert_eq!(run(&mut session, &input), expected);
        assert_eq!(session.outputs()[0].shape, [expected.len()]);
    }
}

#[test]
fn firmware_refuses_a_size_that_depends_on_the_data() {
    let mut arena = vec![0u128; 1024];
    let model = positive_elements();
    let refusal = Interpreter::new(&model, OperatorSet::ALL, Target::small(), bytemuck::cast_slice_mut(&mut arena));
    assert!(refusal.err().unwrap().to_string().contains("depends on the data"));
}

#[test]
fn a_length_or_an_index_past_the_real_size_is_an_error() {
    let mut model = ModelBuilder::default();
    let [length, index] = [(); 2].map(|()| model.tensor(Int32, &[1]));
    let [values, start] = [&[7, 8, 9][..], &[0]].map(|list| model.ints(list));
    let head = model.apply(Builtin::SLICE, &[values, start, length], Int32);
    let output = model.apply(Builtin::GATHER, &[head, index], Int32);
    let mut session = load(model.finish(&[length, index], &[output])).unwrap();
    let mut pick = |length: i32, index: i32| {
        session.set_input(0, &[length]).and(session.set_input(1, &[index])).unwrap();
        session.invoke().map(|()| session.output::<i32>(0).unwrap()[0]).ok()
    };
    assert_eq!([pick(2, 1), pick(-1, 2), pick(3, 0)], [Some(8), Some(9), Some(7)]);
    assert_eq!([pick(2, 2), pick(0, 0), pick(2, -1), pick(4, 0), pick(-2, 0), pick(i32::MAX, 0)], [None; 6]);
}

/// A model of `build`'s function of the first rows of input 0, as many as input 1 says.
fn of_first_rows(shape: &[i32], build: impl FnOnce(&mut ModelBuilder, i32) -> Vec<i32>) -> Session {
    let mut model = ModelBuilder::default();
    let input = model.tensor(Float32, shape);
    let count = model.tensor(Int32, &[1]);
    let [start, step] = [0, 1].map(|value| model.ints(&[value]));
    let rows = model.apply(Builtin::STRIDED_SLICE, &[input, start, count, step], Float32);
    let outputs = build(&mut model, rows);
    load(model.finish(&[input, count], &outputs)).unwrap()
}

#[test]
fn flattened_rows_keep_their_fixed_length() {
    let mut session = of_first_rows(&[20_000, 2, 2], |model, rows| {
        let [start, one, rest] = [0, 1, -1].map(|value| model.ints(&[value]));
        let shape = model.apply(Builtin::SHAPE, &[rows], Int32);
        let count = model.apply(Builtin::SLICE, &[shape, start, one], Int32);
        let wanted = model.apply(Builtin::CONCATENATION, &[count, rest], Int32);
        vec![model.apply(Builtin::RESHAPE, &[rows, wanted], Float32)]
    });
    assert_eq!(session.outputs()[0].shape, [20_000, 4]);
    for count in [3, 0] {
        session.set_input(1, &[count]).unwrap();
        session.invoke().unwrap();
        assert_eq!(session.outputs()[0].shape, [count as usize, 4]);
    }
}

#[test]
fn nothing_past_the_real_size_wins_against_nan() {
    let mut session = of_first_rows(&[3], |model, rows| {
        let [axis, two] = [0, 2].map(|value| model.constant(Int32, &[], &[value]));
        let best = [Float32, Int32].map(|element| model.tensor(element, &[]));
        model.operator(Builtin::TOPK_V2, &[rows, two], &best);
        let extremes = [Builtin::ARG_MAX, Builtin::ARG_MIN].map(|builtin| model.apply(builtin, &[rows, axis], Int32));
        vec![best[1], extremes[0], extremes[1]]
    });
    session.set_input(0, &[-f32::NAN, -f32::NAN, 1.0]).and(session.set_input(1, &[2])).unwrap();
    session.invoke().unwrap();
    assert_eq!([0, 1, 2].map(|index| session.output::<i32>(index).unwrap()), [&[0, 1][..], &[0], &[0]]);
}

#[test]
fn suppression_may_keep_no_box_at_all() {
    let mut model = ModelBuilder::default();
    let [boxes, scores] = [&[2, 4][..], &[2]].map(|shape| model.tensor(Float32, shape));
    let most = model.constant(Int32, &[], &[0]);
    let threshold = model.constant(Float32, &[], &[-1f32]);
    let outputs = [(); 2].map(|()| model.tensor(Int32, &[]));
    model.operator(Builtin::NON_MAX_SUPPRESSION_V4, &[boxes, scores, most, threshold, threshold], &outputs);
    let mut session = load(model.finish(&[boxes, scores], &outputs)).unwrap();
    session.invoke().unwrap();
    assert_eq!([0, 1].map(|index| session.output::<i32>(index).unwrap()), [&[][..], &[0]]);
}

#[test]
fn a_bad_constant_index_fails_only_when_its_branch_is_taken() {
    let mut model = ModelBuilder::default();
    let condition = model.tensor(Bool, &[1]);
    let output = branch(&mut model, &[condition], [1, 2]);
    model.end_subgraph(&[condition], &[output]);
    for index in [5, 1] {
        let indices = model.constant(Int32, &[1, 1], &[index]);
        let updates = model.constant(Float32, &[1], &[7f32]);
        let shape = model.ints(&[2]);
        let result = model.apply(Builtin::SCATTER_ND, &[indices, updates, shape], Float32);
        model.end_subgraph(&[], &[result]);
    }
    let mut session = load(model.finish(&[], &[])).unwrap();
    session.invoke().unwrap();
    assert_eq!(session.output::<f32>(0).unwrap(), [0.0, 7.0]);
    session.set_input_bytes(0, &[1]).unwrap();
    assert!(session.invoke().unwrap_err().to_string().contains("index 5"));
}

#[test]
fn a_tensor_without_elements_goes_through_arithmetic_and_out() {
    let mut model = ModelBuilder::default();
    let input = model.tensor(Float32, &[2, 3]);
    let [start, sizes] = [[0, 0], [0, 3]].map(|list| model.ints(&list));
    let none = model.apply(Builtin::SLICE, &[input, start, sizes], Float32);
    let doubled = model.apply(Builtin::ADD, &[none, none], Float32);
    let joined = model.apply(Builtin::CONCATENATION, &[doubled, input], Float32);
    let mut session = load(model.finish(&[input], &[joined, doubled, none])).unwrap();
    assert_eq!(run(&mut session, &[1.0, 2.0, 3.0, 4.0, 5.0, 6.0]), [1.0, 2.0, 3.0, 4.0, 5.0, 6.0]);
    for index in [1, 2] {
        assert_eq!((&*session.outputs()[index].shape, session.output::<f32>(index).unwrap()), (&[0, 3][..], &[][..]));
    }
}

#[test]
fn strings_go_in_and_out_whether_or_not_the_model_knows_them() {
    let mut model = ModelBuilder::default();
    let words = model.tensor(TensorType::String, &[3]);
    let stored = [bytemuck::cast_slice(&[2, 16, 18, 21]), &b"onoff"[..]].concat();
    let own = model.constant(TensorType::String, &[2], &stored);
    let joined = model.apply(Builtin::CONCATENATION, &[words, own], TensorType::String);
    let [different, positions] = [TensorType::String, Int32].map(|element| model.tensor(element, &[]));
    model.operator(Builtin::UNIQUE, &[joined], &[different, positions]);
    let mut session = load(model.finish(&[words], &[different])).unwrap();
    for (given, expected) in
        [(["lämp", "off", "lämp"], &["lämp", "off", "on"][..]), (["", "a", "b"], &["", "a", "b", "on", "off"])]
    {
        session.set_input_strings(0, &given).unwrap();
        session.invoke().unwrap();
        assert_eq!(session.output_strings(0).unwrap(), Vec::from_iter(expected.iter().map(|word| word.as_bytes())));
    }
    assert!(matches!(session.set_input_strings(0, &["one"]), Err(Error::WrongCount { found: 1, needed: 3, .. })));
    assert!(matches!(session.output_bytes(0), Err(Error::StringsAsBytes)));
}

/// Two rows of three, each with the columns between two of its `segments`.
fn densified(segments: &[i32], columns: &[i32], values: &[f32]) -> Result<Session, Error> {
    const SPARSITY: u16 = 6;
    let list = |numbers: &[i32]| Field::Table(vec![(0, Field::Ints(numbers.into()))]);
    let rows = vec![(1, Field::Int(2))];
    let compressed =
        vec![(0, Field::Byte(1)), (2, Field::Byte(1)), (3, list(segments)), (4, Field::Byte(1)), (5, list(columns))];
    let mut model = ModelBuilder::default();
    let input = model.tensor(Float32, &[1]);
    let sparse = model.constant(Float32, &[2, 3], values);
    model.set(
        sparse,
        SPARSITY,
        Field::Table(vec![(0, Field::Ints(vec![0, 1])), (2, Field::Tables(vec![rows, compressed]))]),
    );
    let dense = model.apply(Builtin::DENSIFY, &[sparse], Float32);
    let output = model.apply(Builtin::MUL, &[dense, input], Float32);
    load(model.finish(&[input], &[output]))
}

#[test]
fn bad_sparse_indices_are_errors() {
    let values = [1.0, 2.0, 3.0];
    assert_eq!(run(&mut densified(&[0, 2, 3], &[0, 2, 1], &values).unwrap(), &[1.0]), [1.0, 0.0, 2.0, 0.0, 3.0, 0.0]);
    let bad: [(&[i32], &[i32]); 6] = [
        (&[0, 2, 3], &[0, 3, 1]),
        (&[0, 2, 3], &[0, -1, 1]),
        (&[0, 2, 1], &[0, 2, 1]),
        (&[0, 2], &[0, 2, 1]),
        (&[0, 2, i32::MAX], &[0, 2, 1]),
        (&[0, 2, 4], &[0, 2, 1, 2]),
    ];
    for (segments, columns) in bad {
        let error = densified(segments, columns, &values).unwrap_err().to_string();
        assert!(error.contains("indices do not fit"), "{segments:?} and {columns:?}: {error}");
    }
}

#[test]
fn a_constant_that_cannot_be_computed_fails_only_when_its_branch_is_taken() {
    for length in [1, 100] {
        let mut model = ModelBuilder::default();
        let condition = model.tensor(Bool, &[1]);
        let output = branch(&mut model, &[condition], [1, 2]);
        model.end_subgraph(&[condition], &[output]);
        let mut end_branch = |divisor: i32| {
            let [dividends, divisor] = [&vec![6; length], &vec![divisor]].map(|list| model.ints(list));
            let quotients = model.apply(Builtin::DIV, &[dividends, divisor], Int32);
            let result = model.apply(Builtin::CAST, &[quotients], Float32);
            model.end_subgraph(&[], &[result]);
        };
        end_branch(0);
        end_branch(2);
        let mut session = load(model.finish(&[], &[])).unwrap();
        session.invoke().unwrap();
        assert_eq!(session.output::<f32>(0).unwrap(), vec![3.0; length]);
        session.set_input_bytes(0, &[1]).unwrap();
        assert!(session.invoke().unwrap_err().to_string().contains("division by zero"));
    }
}

#[test]
fn a_model_that_does_not_fit_its_declared_free_sizes_says_how_to_choose_others() {
    const SHAPE_SIGNATURE: u16 = 7;
    let mut model = ModelBuilder::default();
    let input = model.tensor(Float32, &[1, 1, 1, 1]);
    model.set(input, SHAPE_SIGNATURE, Field::Ints(vec![1, -1, -1, 1]));
    let weights = model.constant(Float32, &[1, 3, 3, 1], &[1f32; 9]);
    let output = model.apply(Builtin::CONV_2D, &[input, weights], Float32);
    model.options(1, &[(0, Field::Byte(1)), (1, Field::Int(1)), (2, Field::Int(1))]);
    let model = Model::from_bytes(model.finish(&[input], &[output])).unwrap();
    let error = Session::new(&model).unwrap_err().to_string();
    assert!(error.contains("declared shape [1, 1, 1, 1]") && error.contains("--shape"), "{error}");
    assert!(Session::with_options(&model, &Options::new().input_shape(0, &[1, 3, 3, 1])).is_ok());
}
