//! A model whose signatures have resource variables in common.

use edgerun_model::Builtin;
use edgerun_model::TensorType::{Float32, Resource};

use crate::{Field, ModelBuilder};

/// The schema's numbers for the options of operators.
const ADD_OPTIONS: u8 = 11;
const MUL_OPTIONS: u8 = 21;
const REDUCER_OPTIONS: u8 = 27;
const CALL_ONCE_OPTIONS: u8 = 103;
const VAR_HANDLE_OPTIONS: u8 = 111;

/// The subgraph that follows the four signatures.
const INITIALIZER: i32 = 4;

/// `test-support/variables.tflite`. Each signature takes a list `x` of any length, and gives `y`.
///
/// | Signature | Does |
/// | --- | --- |
/// | `add` | Adds the sum of `x` to the variable `total`, which CALL_ONCE starts at 100, and gives that |
/// | `scale` | Gives `x * total` |
/// | `store` | Assigns `x` to the variable `last`, and gives `x + x` |
/// | `recall` | Gives `x + last`, where `last` is declared to have one element |
pub fn model() -> Vec<u8> {
    let mut model = ModelBuilder::default();
    signature(&mut model, "add", |model, x, y| {
        initialize(model);
        let first_axis = model.ints(&[0]);
        let sum = model.tensor(Float32, &[1]);
        model.operator(Builtin::SUM, &[x, first_axis], &[sum]).options(REDUCER_OPTIONS, &[(0, Field::Byte(1))]);
        let before = read(model, "total");
        model.operator(Builtin::ADD, &[before, sum], &[y]).options(ADD_OPTIONS, &[]);
        assign(model, "total", y);
    });
    signature(&mut model, "scale", |model, x, y| {
        // This comes first in the state, so that `total` lies elsewhere than it does for `add`.
        let one = model.constant(Float32, &[1], &[1_f32]);
        assign(model, "has scaled", one);
        initialize(model);
        let total = read(model, "total");
        model.operator(Builtin::MUL, &[x, total], &[y]).options(MUL_OPTIONS, &[]);
    });
    signature(&mut model, "store", |model, x, y| {
        assign(model, "last", x);
        model.operator(Builtin::ADD, &[x, x], &[y]).options(ADD_OPTIONS, &[]);
    });
    signature(&mut model, "recall", |model, x, y| {
        let last = read(model, "last");
        model.operator(Builtin::ADD, &[x, last], &[y]).options(ADD_OPTIONS, &[]);
    });
    let start = model.constant(Float32, &[1], &[100_f32]);
    assign(&mut model, "total", start);
    model.finish(&[], &[])
}

/// Adds a subgraph, whose operators `body` writes from `x` to `y`. As converters do, it calls the tensors themselves
/// otherwise than the signature does.
fn signature(model: &mut ModelBuilder, name: &str, body: impl FnOnce(&mut ModelBuilder, i32, i32)) {
    let [x, y] = ["x", "y"].map(|alias| {
        let tensor = model.tensor(Float32, &[1]);
        model.set(tensor, 3, Field::Text(format!("{name}_{alias}:0")));
        model.set(tensor, 7, Field::Ints(vec![-1]));
        tensor
    });
    body(model, x, y);
    model.signature(name);
    model.name_tensors(&[("x", x)], &[("y", y)]);
    model.end_subgraph(&[x], &[y]);
}

fn initialize(model: &mut ModelBuilder) {
    model.operator(Builtin::CALL_ONCE, &[], &[]).options(CALL_ONCE_OPTIONS, &[(0, Field::Int(INITIALIZER))]);
}

fn handle(model: &mut ModelBuilder, variable: &str) -> i32 {
    let handle = model.tensor(Resource, &[]);
    let name = [(1, Field::Text(variable.into()))];
    model.operator(Builtin::VAR_HANDLE, &[], &[handle]).options(VAR_HANDLE_OPTIONS, &name);
    handle
}

fn read(model: &mut ModelBuilder, variable: &str) -> i32 {
    let handle = handle(model, variable);
    let value = model.tensor(Float32, &[1]);
    model.operator(Builtin::READ_VARIABLE, &[handle], &[value]);
    value
}

fn assign(model: &mut ModelBuilder, variable: &str, value: i32) {
    let handle = handle(model, variable);
    model.operator(Builtin::ASSIGN_VARIABLE, &[handle, value], &[]);
}
