//! LiteRT's answers, from every kind of plan.

use edgerun::{Device, Model, Options, Session, TensorInfo, TensorType};
use edgerun_core::{Cpu, Interpreter, OperatorSet, Target};
use edgerun_test_support::{GeneratedModel, Golden, generated};

fn matches(tensor: &TensorInfo, found: &[u8], golden: &Golden) -> bool {
    let parts = match tensor.element {
        TensorType::Float32 => 1,
        TensorType::Complex64 => 2,
        _ => return found == golden.data.0,
    };
    let [found, expected] = [found, &golden.data.0]
        .map(|bytes| Vec::from_iter(bytes.as_chunks().0.iter().copied().map(f32::from_le_bytes)));
    let is_close =
        |(a, b): (&[f32], &[f32])| a.iter().zip(b).fold(0f32, |norm, (a, b)| norm.hypot(a - b)) <= golden.atol;
    found.len() == expected.len() && found.chunks(parts).zip(expected.chunks(parts)).all(is_close)
}

pub fn open(model: &GeneratedModel, options: &Options) -> Session {
    let session = Model::from_bytes(&*model.bytes).and_then(|parsed| Session::with_options(&parsed, options));
    session.unwrap_or_else(|error| panic!("{}: {error}", model.name))
}

/// Every step, and again after a reset.
pub fn check(model: &GeneratedModel, session: &mut Session) {
    for (number, step) in model.steps.iter().enumerate().chain(model.steps.iter().enumerate()) {
        if number == 0 {
            session.reset();
        }
        for (index, input) in step.inputs.iter().enumerate() {
            session.input_bytes_mut(index).unwrap().copy_from_slice(&input.0);
        }
        session.invoke().unwrap_or_else(|error| panic!("{}: {error}", model.name));
        assert_eq!(session.outputs().len(), step.outputs.len(), "{}", model.name);
        for (index, (tensor, golden)) in session.outputs().iter().zip(&step.outputs).enumerate() {
            let is_right =
                tensor.shape == golden.shape && matches(tensor, session.output_bytes(index).unwrap(), golden);
            assert!(is_right, "{}: output {index} of step {number}, with {session:?}", model.name);
        }
    }
}

#[test]
fn sessions_match_on_every_instruction_set_and_again_after_a_reset() {
    let mut choices = Vec::from_iter(Cpu::available().map(|cpu| Options::new().isa(cpu.isa()).threads(1)));
    choices.extend([Options::new().device(Device::CpuReference), Options::new().threads(3)]);
    for model in generated() {
        for options in &choices {
            check(&model, &mut open(&model, options));
        }
    }
}

#[test]
fn small_plans_match_in_an_arena_full_of_rubbish() {
    for model in generated().into_iter().filter(|model| !model.needs_session()) {
        let (tensors, mut arena) =
            (open(&model, &Options::new().threads(1)).outputs().to_vec(), vec![u128::MAX / 5; 1 << 13]);
        let arena = bytemuck::cast_slice_mut(&mut arena);
        let mut interpreter = Interpreter::new(&model.bytes, OperatorSet::ALL, Target::small(), arena).unwrap();
        for step in &model.steps {
            for (index, input) in step.inputs.iter().enumerate() {
                interpreter.input_mut(index).unwrap().copy_from_slice(&input.0);
            }
            interpreter.invoke().unwrap();
            for (index, (tensor, golden)) in tensors.iter().zip(&step.outputs).enumerate() {
                assert!(matches(tensor, interpreter.output(index).unwrap(), golden), "{}: output {index}", model.name);
            }
        }
    }
}
