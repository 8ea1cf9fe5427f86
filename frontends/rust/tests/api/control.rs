//! Branches and loops that the differential generator does not draw.

use edgerun::TensorType::{Bool, Float32, Resource};
use edgerun_test_support::{Builtin, Field, ModelBuilder};

use crate::graphs::handle;
use crate::{load, run};

pub fn branch(model: &mut ModelBuilder, inputs: &[i32], [then, otherwise]: [i32; 2]) -> i32 {
    let output = model.apply(Builtin::IF, inputs, Float32);
    model.options(92, &[(0, Field::Int(then)), (1, Field::Int(otherwise))]);
    output
}

fn repeat(model: &mut ModelBuilder, inputs: &[i32], outputs: &[i32], [test, body]: [i32; 2]) {
    model.operator(Builtin::WHILE, inputs, outputs).options(93, &[(0, Field::Int(test)), (1, Field::Int(body))]);
}

fn floats<const N: usize>(model: &mut ModelBuilder) -> [i32; N] {
    [(); N].map(|()| model.tensor(Float32, &[1]))
}

pub fn number(model: &mut ModelBuilder, value: f32) -> i32 {
    model.constant(Float32, &[1], &[value])
}

pub fn is_positive(model: &mut ModelBuilder, value: i32) -> i32 {
    let zero = number(model, 0.0);
    model.apply(Builtin::GREATER, &[value, zero], Bool)
}

fn one_less(model: &mut ModelBuilder, value: i32) -> i32 {
    let one = number(model, 1.0);
    model.apply(Builtin::SUB, &[value, one], Float32)
}

/// Ends the open subgraph as a loop's test: whether the first of `count` values is positive.
fn end_test(model: &mut ModelBuilder, count: usize) {
    let inputs = Vec::from_iter((0..count).map(|_| floats::<1>(model)[0]));
    let condition = is_positive(model, inputs[0]);
    model.end_subgraph(&inputs, &[condition]);
}

/// Counts its input down to zero, while three values take turns and a fourth is handed through.
pub fn rotation() -> Vec<u8> {
    let mut model = ModelBuilder::default();
    let ([count], starts, outputs) =
        (floats(&mut model), [1.0, 2.0, 3.0, 9.0].map(|value| number(&mut model, value)), floats::<5>(&mut model));
    repeat(&mut model, &[&[count][..], &starts].concat(), &outputs, [1, 2]);
    let joined = model.apply(Builtin::CONCATENATION, &outputs[1..], Float32);
    model.end_subgraph(&[count], &[joined]);
    end_test(&mut model, 5);
    let inputs @ [count, a, b, c, fixed] = floats(&mut model);
    let next = one_less(&mut model, count);
    model.finish(&inputs, &[next, b, c, a, fixed])
}

#[test]
fn a_loop_may_hand_its_values_round() {
    let mut session = load(rotation()).unwrap();
    let found = [0.0, 1.0, 2.0, 300.0].map(|turns| run(&mut session, &[turns]));
    assert_eq!(found, [[1.0, 2.0, 3.0, 9.0], [2.0, 3.0, 1.0, 9.0], [3.0, 1.0, 2.0, 9.0], [1.0, 2.0, 3.0, 9.0]]);
}

#[test]
fn nested_loops_may_share_their_test() {
    let mut model = ModelBuilder::default();
    let ([count, end, total], zero) = (floats(&mut model), number(&mut model, 0.0));
    repeat(&mut model, &[count, zero], &[end, total], [1, 2]);
    model.end_subgraph(&[count], &[total]);
    end_test(&mut model, 2);
    let [count, before, end, after] = floats(&mut model);
    repeat(&mut model, &[count, before], &[end, after], [1, 3]);
    let next = one_less(&mut model, count);
    model.end_subgraph(&[count, before], &[next, after]);
    let inputs @ [count, before] = floats(&mut model);
    let outputs = [one_less(&mut model, count), model.apply(Builtin::ADD, &[before, count], Float32)];
    let mut session = load(model.finish(&inputs, &outputs)).unwrap();
    // The sums of the triangular numbers.
    assert_eq!([0.0, 1.0, 4.0].map(|count| run(&mut session, &[count])), [[0.0], [1.0], [20.0]]);
}

/// Two branches in a row on the same two subgraphs. The second takes a constant of `length` elements.
fn shared_branches(length: i32) -> Vec<u8> {
    let mut model = ModelBuilder::default();
    let ([input], three) = (floats(&mut model), model.constant(Float32, &[length], &vec![3f32; length as usize]));
    let condition = is_positive(&mut model, input);
    let results = [input, three].map(|argument| branch(&mut model, &[condition, argument], [1, 2]));
    let joined = model.apply(Builtin::CONCATENATION, &results, Float32);
    model.end_subgraph(&[input], &[joined]);
    let [input] = floats(&mut model);
    let square = model.apply(Builtin::SQUARE, &[input], Float32);
    model.end_subgraph(&[input], &[square]);
    let [input] = floats(&mut model);
    model.finish(&[input], &[input])
}

#[test]
fn a_subgraph_may_be_called_twice_with_the_same_shapes() {
    let mut session = load(shared_branches(1)).unwrap();
    assert_eq!([2.0, -2.0].map(|input| run(&mut session, &[input])), [[4.0, 9.0], [-2.0, 3.0]]);
    assert!(load(shared_branches(2)).unwrap_err().to_string().contains("called with different shapes"));
}

#[test]
fn a_branch_may_take_a_variable() {
    let mut model = ModelBuilder::default();
    let ([input], variable) = (floats(&mut model), handle(&mut model, "last"));
    let condition = is_positive(&mut model, input);
    let output = branch(&mut model, &[condition, variable, input], [1, 2]);
    model.end_subgraph(&[input], &[output]);
    let (variable, [input]) = (model.tensor(Resource, &[]), floats(&mut model));
    model.operator(Builtin::ASSIGN_VARIABLE, &[variable, input], &[]);
    model.end_subgraph(&[variable, input], &[input]);
    let (variable, [input]) = (model.tensor(Resource, &[]), floats(&mut model));
    let last = model.apply(Builtin::READ_VARIABLE, &[variable], Float32);
    let mut session = load(model.finish(&[variable, input], &[last])).unwrap();
    assert_eq!([-1.0, 4.0, -1.0].map(|input| run(&mut session, &[input])), [[0.0], [4.0], [4.0]]);
}

/// A branch between its input and that twice over, on a constant or on the data.
fn uneven_branches(condition: Option<u8>) -> Vec<u8> {
    let mut model = ModelBuilder::default();
    let [input] = floats(&mut model);
    let condition = match condition {
        Some(flag) => model.constant(Bool, &[], &[flag]),
        None => is_positive(&mut model, input),
    };
    let output = branch(&mut model, &[condition, input], [1, 2]);
    model.end_subgraph(&[input], &[output]);
    let [input] = floats(&mut model);
    model.end_subgraph(&[input], &[input]);
    let [input] = floats(&mut model);
    let twice = model.apply(Builtin::CONCATENATION, &[input, input], Float32);
    model.finish(&[input], &[twice])
}

#[test]
fn branches_may_differ_in_shape_only_if_the_choice_is_known_at_load() {
    assert_eq!(run(&mut load(uneven_branches(Some(1))).unwrap(), &[5.0]), [5.0]);
    assert_eq!(run(&mut load(uneven_branches(Some(0))).unwrap(), &[5.0]), [5.0, 5.0]);
    let message = load(uneven_branches(None)).unwrap_err().to_string();
    assert!(message.contains("(IF): the size of an output of a branch or a loop depends on the data"), "{message}");
}

#[test]
fn subgraphs_that_call_each_other_are_refused() {
    let mut model = ModelBuilder::default();
    for callee in [1, 2, 1] {
        let [input] = floats(&mut model);
        let condition = is_positive(&mut model, input);
        let output = branch(&mut model, &[condition, input], [callee; 2]);
        model.end_subgraph(&[input], &[output]);
    }
    let message = load(model.finish(&[], &[])).unwrap_err().to_string();
    assert!(message.contains("(IF) of subgraph 2: a subgraph calls itself"), "{message}");
}
