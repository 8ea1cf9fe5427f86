//! The promises about memory that firmware relies on.

use edgerun_core::{ALIGNMENT, Builtin, Error, Interpreter, OpCode, Operator, OperatorSet, Problem, Target, Types};
use edgerun_test_support::{corpus, npy_data, sample};

fn arena(length: usize) -> Vec<u128> {
    vec![u128::MAX / 5; length.div_ceil(ALIGNMENT) + 1]
}

fn error_in(model: &[u8], operators: OperatorSet, length: usize) -> Option<Error> {
    Interpreter::new(model, operators, Target::small(), &mut bytemuck::cast_slice_mut(&mut arena(length))[..length])
        .err()
}

/// Follows the errors from an empty arena to the size that works, and checks that one byte less does not.
fn exact_size(model: &[u8]) -> usize {
    let Some(Error::ArenaTooSmallToPlan { at_least, available: 0 }) = error_in(model, OperatorSet::ALL, 0) else {
        panic!("no lower bound")
    };
    let Some(Error::ArenaTooSmall { needed, .. }) = error_in(model, OperatorSet::ALL, at_least) else {
        panic!("no exact size")
    };
    assert_eq!(
        error_in(model, OperatorSet::ALL, needed - 1),
        Some(Error::ArenaTooSmall { needed, available: needed - 1 })
    );
    assert_eq!([0, 1, 15].map(|extra| error_in(model, OperatorSet::ALL, needed + extra)), [None; 3]);
    needed
}

fn first_output(model: &[u8], length: usize, inputs: &[Vec<u8>]) -> Vec<u8> {
    let mut arena = arena(length);
    let mut interpreter =
        Interpreter::new(model, OperatorSet::ALL, Target::small(), &mut bytemuck::cast_slice_mut(&mut arena)[..length])
            .unwrap();
    inputs.iter().enumerate().for_each(|(index, input)| interpreter.input_mut(index).unwrap().copy_from_slice(input));
    interpreter.invoke().unwrap();
    interpreter.output(0).unwrap().to_vec()
}

/// The model at every address modulo 8 needs the same arena, and gives the same answer in it.
fn check_anywhere(model: &[u8], inputs: &[Vec<u8>], expected: &[u8]) {
    let needed = exact_size(model);
    for shift in 0..8 {
        let moved = [&[0; 8][..shift], model].concat();
        assert_eq!(first_output(&moved[shift..], needed, inputs), expected);
    }
}

#[test]
fn the_sample_runs_in_exactly_the_size_reported() {
    let model = std::fs::read(sample("model.tflite")).unwrap();
    check_anywhere(&model, &[npy_data(&sample("input.npy"))], &npy_data(&sample("expected.npy")));
}

#[test]
fn every_corpus_model_has_an_exact_size() {
    for model in corpus().into_iter().flatten() {
        exact_size(&model.bytes);
        // Its 64-bit biases are the widest constants of any model.
        if model.name == "ds_cnn_kws_i16" {
            check_anywhere(&model.bytes, &model.runs[0][0].inputs, &model.runs[0][0].expected[0]);
        }
    }
}

#[test]
fn a_misaligned_arena_is_refused() {
    let (model, mut arena) = (std::fs::read(sample("model.tflite")).unwrap(), arena(1 << 20));
    let outcome =
        Interpreter::new(&model, OperatorSet::ALL, Target::small(), &mut bytemuck::cast_slice_mut(&mut arena)[4..]);
    assert_eq!(outcome.err(), Some(Error::Misaligned));
}

#[test]
fn an_operator_outside_the_set_is_refused_by_name() {
    const ONLY_RESHAPE: OperatorSet = OperatorSet::new(&[Operator::of(OpCode::Builtin(Builtin::RESHAPE), Types::Any)]);
    let Some(Error::Operator(error)) = error_in(&std::fs::read(sample("model.tflite")).unwrap(), ONLY_RESHAPE, 1 << 20)
    else {
        panic!()
    };
    assert_eq!((error.index, error.builtin, error.problem), (0, Builtin::CONV_2D, Problem::UnknownOperator));
}
