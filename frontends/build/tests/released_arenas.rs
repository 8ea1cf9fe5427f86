//! Firmware may have the size of its arena written down, so the sizes that the release reported must stay enough.

use std::fs;
use std::path::Path;

use edgerun_build::Needs;
use edgerun_core::{ALIGNMENT, Error, Interpreter, OperatorSet, Target};

const RELEASED: &str = include_str!("../../../compatibility/43d761e/arenas.tsv");

fn aligned(length: usize) -> Vec<u128> {
    vec![0; length.div_ceil(ALIGNMENT)]
}

fn open_planned_at_build(model: &[u8], arena_bytes: usize) -> Result<(), Error> {
    let needs = Needs::of(model)?;
    let mut plan = aligned(needs.plan().len());
    let plan = bytemuck::cast_slice_mut(&mut plan);
    plan.copy_from_slice(needs.plan());
    let mut arena = aligned(arena_bytes);
    let arena = &mut bytemuck::cast_slice_mut(&mut arena)[..arena_bytes];
    Interpreter::planned(model, OperatorSet::new(needs.operators()), plan, arena).map(drop)
}

fn open_planning_on_device(model: &[u8], arena_bytes: usize) -> Result<(), Error> {
    let mut arena = aligned(arena_bytes);
    let arena = &mut bytemuck::cast_slice_mut(&mut arena)[..arena_bytes];
    Interpreter::new(model, OperatorSet::ALL, Target::small(), arena).map(drop)
}

#[test]
fn every_model_opens_in_the_arenas_that_the_release_reported() {
    let root = Path::new(env!("CARGO_MANIFEST_DIR")).join("../..");
    let rows = Vec::from_iter(RELEASED.lines().skip(1));
    assert!(!rows.is_empty());
    for row in rows {
        let [path, at_build, on_device] = Vec::from_iter(row.split('\t'))[..] else { panic!("a bad row: {row}") };
        let model = fs::read(root.join(path)).unwrap();
        assert_eq!(open_planned_at_build(&model, at_build.parse().unwrap()), Ok(()), "{path}");
        assert_eq!(open_planning_on_device(&model, on_device.parse().unwrap()), Ok(()), "{path}");
    }
}
