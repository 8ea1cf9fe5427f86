//! Folding, shape inference and state.

use edgerun_test_support::TensorType::{Float32, Int32, Resource};
use edgerun_test_support::{Builtin, Field, ModelBuilder};

use crate::{load, run};

#[test]
fn constants_are_folded_and_can_give_a_shape() {
    let mut model = ModelBuilder::default();
    let (input, weights) = (model.tensor(Float32, &[4]), model.constant(Float32, &[4], &[1f32, 4.0, 9.0, 16.0]));
    let [roots, sum] = [(); 2].map(|()| model.tensor(Float32, &[4]));
    // The declared shape is wrong, and must not be believed.
    let (ones, sizes, output) = (model.ints(&[1, 1]), model.tensor(Int32, &[2]), model.tensor(Float32, &[9]));
    model.operator(Builtin::SQRT, &[weights], &[roots]);
    model.operator(Builtin::ADD, &[input, roots], &[sum]);
    model.operator(Builtin::ADD, &[ones, ones], &[sizes]);
    model.operator(Builtin::RESHAPE, &[sum, sizes], &[output]);
    let mut session = load(model.finish(&[input], &[output, roots, weights])).unwrap();

    assert_eq!(
        Vec::from_iter(session.placement().iter().map(|placed| placed.kernel)),
        ["folded", "simd arithmetic", "folded", "none"]
    );
    assert_eq!(session.outputs()[0].shape, [2, 2]);
    assert_eq!(run(&mut session, &[10.0; 4]), [11.0, 12.0, 13.0, 14.0]);
    assert_eq!(session.output::<f32>(1).unwrap(), [1.0, 2.0, 3.0, 4.0]);
    assert_eq!(session.output::<f32>(2).unwrap(), [1.0, 4.0, 9.0, 16.0]);
}

pub fn handle(model: &mut ModelBuilder, name: &str) -> i32 {
    let handle = model.tensor(Resource, &[]);
    model.operator(Builtin::VAR_HANDLE, &[], &[handle]).options(111, &[(1, Field::Text(name.into()))]);
    handle
}

/// A running total that CALL_ONCE starts at 100.
pub fn accumulator() -> Vec<u8> {
    let mut model = ModelBuilder::default();
    let [input, before, after] = [(); 3].map(|()| model.tensor(Float32, &[1]));
    model.operator(Builtin::CALL_ONCE, &[], &[]).options(103, &[(0, Field::Int(1))]);
    let total = handle(&mut model, "total");
    model.operator(Builtin::READ_VARIABLE, &[total], &[before]);
    model.operator(Builtin::ADD, &[before, input], &[after]);
    model.operator(Builtin::ASSIGN_VARIABLE, &[total, after], &[]);
    model.end_subgraph(&[input], &[after]);
    for (name, start) in [("total", 100f32), ("other", 7.0)] {
        let (variable, start) = (handle(&mut model, name), model.constant(Float32, &[1], &[start]));
        model.operator(Builtin::ASSIGN_VARIABLE, &[variable, start], &[]);
    }
    model.finish(&[], &[])
}

#[test]
fn state_persists_until_a_reset_and_is_not_shared_with_forks() {
    let mut session = load(accumulator()).unwrap();
    assert_eq!([run(&mut session, &[1.0]), run(&mut session, &[2.0])], [[101.0], [103.0]]);
    assert_eq!(run(&mut session.fork().unwrap(), &[5.0]), [105.0]);
    assert_eq!(run(&mut session, &[1.0]), [104.0]);
    session.reset();
    assert_eq!(run(&mut session, &[1.0]), [101.0]);
}
