//! Loads a model and runs it, with each kind of plan. Where it has no floats, all must give the same bytes.

#![no_main]

use edgerun::{Device, Error, Limit, Model, Options, Session, TensorType};
use edgerun_core::{Interpreter, OperatorSet, Target};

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
            fill(session.input_bytes_mut(index).unwrap(), model.bytes());
        }
        session.invoke()?;
    }
    let output = |(index, tensor): (usize, &edgerun::TensorInfo)| {
        let bytes = session.output_bytes(index).unwrap();
        assert_eq!(bytes.len(), tensor.byte_count());
        bytes.to_vec()
    };
    Ok(session.outputs().iter().enumerate().map(output).collect())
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
        Ok(fast) => assert!(fast == reference || has_floats(bytes), "the fast plan differs"),
        // Packed weights and scratch take more room.
        Err(error) => assert!(
            matches!(error, Error::Limit { .. }) || has_floats(bytes) || error.to_string().contains("GiB"),
            "{error}"
        ),
    }
});
