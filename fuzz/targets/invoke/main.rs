//! Loads a model and runs it, with each kind of plan. Where it has no floats, all must give the same bytes. Otherwise
//! the fast plan is compared as [`floats`] says.

#![no_main]

mod floats;

use edgerun::{Device, Error, Limit, Model, Options, Session, TensorType};
use edgerun_core::{Host, Interpreter, Isa, Monitor, OperatorSet, Step, Target};
use floats::{Agreement, Run, Tensors};

const INVOCATIONS: usize = 2;
const ARENA_BYTES: usize = 1 << 18;

/// The model's own last bytes serve as its inputs, so that the fuzzer steers both.
fn fill(input: &mut [u8], bytes: &[u8]) {
    input.iter_mut().zip(bytes.iter().rev().cycle()).for_each(|(slot, &byte)| *slot = byte);
}

fn in_session(model: &Model, device: Device) -> Result<Vec<Vec<u8>>, Error> {
    let options = Options::new().device(device).threads(1).limit(Limit::ArenaBytes, ARENA_BYTES as u64);
    let options =
        options.limit(Limit::MultiplyAdds, 1 << 19).limit(Limit::Operators, 500).limit(Limit::LoopIterations, 50);
    let mut session = Session::with_options(model, &options)?;
    for _ in 0..INVOCATIONS {
        for index in 0..session.inputs().len() {
            fill(session.input_bytes_mut(index)?, model.bytes());
        }
        session.invoke()?;
    }
    let output = |(index, tensor): (usize, &edgerun::TensorInfo)| {
        let bytes = session.output_bytes(index)?;
        assert_eq!(bytes.len(), tensor.byte_count());
        Ok(bytes.to_vec())
    };
    session.outputs().iter().enumerate().map(output).collect()
}

fn in_small_arena(bytes: &[u8]) -> Option<Vec<Vec<u8>>> {
    let mut arena = vec![u128::MAX / 5; ARENA_BYTES / 16];
    let mut interpreter =
        Interpreter::new(bytes, OperatorSet::ALL, Target::small(), bytemuck::cast_slice_mut(&mut arena)).ok()?;
    for _ in 0..INVOCATIONS {
        (0..interpreter.plan().inputs().len()).for_each(|index| fill(interpreter.input_mut(index).unwrap(), bytes));
        interpreter.invoke().unwrap();
    }
    Some((0..).map_while(|index| interpreter.output(index)).map(Vec::from).collect())
}

struct Recorder(Tensors);

impl Monitor for Recorder {
    fn tensor_written(&mut self, _: Step, tensor: u32, bytes: &[u8]) {
        self.0.insert(tensor, bytes.to_vec());
    }
}

/// Runs the model once without fusion, and keeps every tensor of its main graph.
fn observed(bytes: &[u8], target: Target) -> Option<Run<'_>> {
    let mut arena = vec![u128::MAX / 5; ARENA_BYTES / 16];
    let arena = bytemuck::cast_slice_mut(&mut arena);
    let mut interpreter = Interpreter::new(bytes, OperatorSet::ALL, target.observable(), arena).ok()?;
    let mut recorder = Recorder(Tensors::new());
    for index in 0..interpreter.plan().inputs().len() {
        let tensor = interpreter.plan().inputs()[index].tensor;
        let input = interpreter.input_mut(index)?;
        fill(input, bytes);
        recorder.0.insert(tensor, input.to_vec());
    }
    let mut host = Host::default();
    host.monitor = Some(&mut recorder);
    interpreter.invoke_on(host).ok()?;
    let model = edgerun_model::Model::parse(bytes).ok()?;
    Some(Run { graph: model.subgraph(model.main()).ok()?, tensors: recorder.0 })
}

/// Compares the operators of a model with floats, and then the sessions' outputs if all of those must be exact.
fn compare_floats(bytes: &[u8], fast_outputs: &[Vec<u8>], reference_outputs: &[Vec<u8>]) {
    let Some(reference) = observed(bytes, Target::reference()) else { return };
    let Some(fast) = observed(bytes, Target::fast(Isa::best(), 1)) else { return };
    if reference.compare(&fast) == Agreement::Exact {
        for (tensor, (found, expected)) in
            reference.graph.outputs.iter().zip(fast_outputs.iter().zip(reference_outputs))
        {
            let is_right =
                if reference.is_float(tensor) { floats::are_equal(found, expected) } else { found == expected };
            assert!(is_right, "the fast plan differs in tensor {tensor}");
        }
    }
}

fn has_floats(bytes: &[u8]) -> bool {
    let model = edgerun_model::Model::parse(bytes).unwrap();
    (0..model.subgraph_count()).flat_map(|number| model.subgraph(number)).any(|subgraph| {
        (0..subgraph.tensor_count())
            .flat_map(|index| subgraph.tensor(index))
            .any(|tensor| tensor.element == TensorType::Float32)
    })
}

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let Ok(model) = Model::from_bytes(bytes) else { return };
    let Ok(reference) = in_session(&model, Device::CpuReference) else { return };
    assert!(in_small_arena(bytes).is_none_or(|small| small == reference), "the small plan differs");
    match in_session(&model, Device::Cpu) {
        Ok(fast) if has_floats(bytes) => compare_floats(bytes, &fast, &reference),
        Ok(fast) => assert!(fast == reference, "the fast plan differs"),
        // Packed weights and scratch take more room.
        Err(error) => assert!(
            matches!(error, Error::Limit { .. }) || has_floats(bytes) || error.to_string().contains("GiB"),
            "{error}"
        ),
    }
});
