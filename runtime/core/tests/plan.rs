//! What a plan checks when it is opened, what it says of its inputs and outputs, and how it moves between threads.

use std::sync::atomic::{AtomicU8, Ordering};

use edgerun_core::TensorType::{Float32, Int8};
use edgerun_core::{
    Arena, Builtin, CustomCall, CustomNode, CustomOperator, Error, Interpreter, Model, OpCode, Operator, OperatorSet,
    Plan, Planner, Settings, Target, Types,
};
use edgerun_test_support::{Field, ModelBuilder};

type Memory = Arena<4096>;

/// RELU on four int8 values, whose output has this `scale`.
fn relu(scale: f32) -> Vec<u8> {
    let mut model = ModelBuilder::default();
    let input = model.tensor(Int8, &[1, 4]);
    model.set(input, 3, Field::Text("levels".into()));
    model.quantize(input, 0.5, -3);
    let output = model.apply(Builtin::RELU, &[input], Int8);
    model.quantize(output, scale, 7);
    model.finish(&[input], &[output])
}

fn plan_of(model: &[u8], operators: OperatorSet) -> Memory {
    let mut scratch = Memory::new();
    let mut plan = Memory::new();
    Planner::new(Model::parse(model).unwrap(), operators, Target::small(), &mut scratch)
        .unwrap()
        .write(&mut plan)
        .unwrap();
    plan
}

#[test]
fn a_plan_is_refused_for_a_retrained_model_of_the_same_length() {
    let planned = relu(0.5);
    let retrained = relu(0.25);
    assert_eq!(planned.len(), retrained.len());
    let plan = plan_of(&planned, OperatorSet::ALL);
    assert!(Plan::open(&planned, OperatorSet::ALL, &plan).is_ok());
    assert_eq!(Plan::open(&retrained, OperatorSet::ALL, &plan).err(), Some(Error::Mismatch("model")));
}

#[test]
fn a_plan_is_refused_for_as_many_operators_in_another_order() {
    const RELU: Operator = Operator::of(OpCode::Builtin(Builtin::RELU), Types::Of(Int8));
    const FLOAT_RELU: Operator = Operator::of(OpCode::Builtin(Builtin::RELU), Types::Of(Float32));
    let model = relu(0.5);
    let plan = plan_of(&model, OperatorSet::new(&[RELU, FLOAT_RELU]));
    let refusal = Plan::open(&model, OperatorSet::new(&[FLOAT_RELU, RELU]), &plan).err();
    assert_eq!(refusal, Some(Error::Mismatch("operator set")));
}

#[test]
fn a_plan_of_another_version_is_refused() {
    /// The first release kept the high byte of its instruction set's number here, which was always 0.
    const VERSION_BYTE: usize = 33;
    let model = relu(0.5);
    let mut plan = plan_of(&model, OperatorSet::ALL);
    plan[VERSION_BYTE] = 0;
    assert_eq!(Plan::open(&model, OperatorSet::ALL, &plan).err(), Some(Error::Mismatch("version of edgerun")));
}

#[test]
fn inputs_and_outputs_have_their_types_shapes_and_scales() {
    let model = relu(0.25);
    let mut arena = Memory::new();
    let interpreter = Interpreter::new(&model, OperatorSet::ALL, Target::small(), &mut arena).unwrap();
    let input = interpreter.input_info(0).unwrap();
    assert_eq!((input.name, input.element, &*input.shape), ("levels", Int8, &[1, 4][..]));
    assert_eq!((input.quantization.scales.get(0), input.quantization.zero_points.get(0)), (Some(0.5), Some(-3)));
    let output = interpreter.output_info(0).unwrap();
    assert_eq!((&*output.shape, output.quantization.scales.get(0)), (&[1, 4][..], Some(0.25)));
    assert!(interpreter.input_info(1).is_none() && interpreter.output_info(1).is_none());
}

#[test]
fn a_signature_has_the_inputs_of_its_own_graph() {
    let mut model = ModelBuilder::default();
    let first = model.tensor(Int8, &[2]);
    model.end_subgraph(&[first], &[first]);
    model.signature("second");
    let second = model.tensor(Float32, &[3]);
    model.name_tensors(&[("x", second)], &[("y", second)]);
    let model = model.finish(&[second], &[second]);
    let mut settings = Settings::from(Target::small());
    settings.signature = Some("second");
    let mut arena = Memory::new();
    let interpreter = Interpreter::new(&model, OperatorSet::ALL, settings, &mut arena).unwrap();
    assert_eq!(interpreter.input_info(0).unwrap().element, Float32);
}

/// Gives the number of its calls, under the name that it is given.
struct Counter(AtomicU8, &'static str);

impl CustomOperator for Counter {
    fn name(&self) -> &str {
        self.1
    }

    fn prepare(&self, _: &mut CustomNode) -> Result<(), &'static str> {
        Ok(())
    }

    fn invoke(&self, call: CustomCall) -> Result<(), &'static str> {
        call.outputs[0].fill(self.0.fetch_add(1, Ordering::Relaxed) + 1);
        Ok(())
    }
}

#[test]
fn a_plan_is_refused_for_its_custom_operators_in_another_order() {
    let [first, second] = ["First", "Second"].map(|name| Counter(0.into(), name));
    let model = relu(0.5);
    let plan = plan_of(&model, OperatorSet::ALL.with_custom(&[&first as &dyn CustomOperator, &second]));
    let swapped = [&second as &dyn CustomOperator, &first];
    let refusal = Plan::open(&model, OperatorSet::ALL.with_custom(&swapped), &plan).err();
    assert_eq!(refusal, Some(Error::Mismatch("operator set")));
}

#[test]
fn an_interpreter_moves_to_another_thread_only_with_its_custom_operators() {
    let mut model = ModelBuilder::default();
    let input = model.tensor(Int8, &[1]);
    let output = model.tensor(Int8, &[1]);
    model.custom("Counter", &[], &[input], &[output]);
    let model = model.finish(&[input], &[output]);
    let counter = Counter(0.into(), "Counter");
    let planned_with = [&counter as &dyn CustomOperator];
    let operators = OperatorSet::ALL.with_custom(&planned_with);
    let mut arena = Memory::new();

    let refusal = Interpreter::new(&model, operators, Target::small(), &mut arena).unwrap().into_send().err();
    assert_eq!(refusal, Some(Error::Mismatch("operator set")));

    let shown_to_be_sync = [&counter as &(dyn CustomOperator + Sync)];
    let interpreter = Interpreter::new(&model, operators, Target::small(), &mut arena).unwrap();
    let mut interpreter = interpreter.into_send_with(&shown_to_be_sync).unwrap();
    std::thread::scope(|scope| scope.spawn(|| interpreter.invoke()).join()).unwrap().unwrap();
    assert_eq!(interpreter.output(0), Some(&[1][..]));
}
