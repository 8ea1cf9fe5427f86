//! A damaged model gives an error or a result, and never a panic.

use std::cell::Cell;

use edgerun::{Device, Error, Limit, Model, Options, Session};
use edgerun_test_support::generated;
use proptest::prelude::*;
use proptest::sample::{Index, select};
use proptest::test_runner::{RngSeed, TestRunner};

/// Values that are at the edge of something, as integers or as floats.
const EDGES: [u32; 12] = [
    u32::MAX,
    u32::MAX - 1,
    1 << 31,
    (1 << 31) - 1,
    1 << 30,
    1 << 16,
    255,
    0x7fc0_0000,
    0x7f80_0000,
    0x7f7f_ffff,
    0xbf80_0000,
    0x0080_0000,
];

fn load_and_run(bytes: Vec<u8>, device: Device, fill: u8) -> Result<(), Error> {
    let options =
        Options::new().device(device).threads(1).limit(Limit::ArenaBytes, 1 << 22).limit(Limit::MultiplyAdds, 1 << 22);
    let mut session = Session::with_options(&Model::from_bytes(bytes)?, &options)?;
    for index in 0..session.inputs().len() {
        session.input_bytes_mut(index)?.fill(fill);
    }
    session.invoke()?;
    for (index, tensor) in session.outputs().iter().enumerate() {
        assert_eq!(session.output_bytes(index)?.len(), tensor.byte_count());
    }
    Ok(())
}

#[test]
fn a_mutated_model_is_refused_or_runs() {
    let (models, outcomes) = (generated(), [Cell::new(0), Cell::new(0)]);
    let value = prop_oneof![3 => 0..10u32, 2 => select(&EDGES[..]), 1 => any::<u32>()];
    let edits = prop::collection::vec((any::<Index>(), value, any::<bool>()), 1..4);
    let cases = (0..models.len(), edits, any::<bool>(), select(&[0, 1, 0x7f, 0x80, 0xff][..]));
    let config = ProptestConfig {
        cases: 200_000,
        rng_seed: RngSeed::Fixed(0),
        failure_persistence: None,
        ..ProptestConfig::default()
    };
    let outcome = TestRunner::new(config).run(&cases, |(number, edits, is_reference, fill)| {
        let mut bytes = models[number].bytes.clone();
        for (place, value, is_word) in edits {
            match is_word {
                true => *place.get_mut(bytes.as_chunks_mut().0) = value.to_le_bytes(),
                false => *place.get_mut(&mut bytes) = value as u8,
            }
        }
        let outcome = load_and_run(bytes, if is_reference { Device::CpuReference } else { Device::Cpu }, fill);
        outcomes[usize::from(outcome.is_ok())].update(|count| count + 1);
        Ok(())
    });
    outcome.unwrap();
    assert!(outcomes.iter().all(|count| count.get() > 10_000), "refused and ran: {outcomes:?}");
}
