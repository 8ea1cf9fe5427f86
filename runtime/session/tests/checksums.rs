//! Every integer tensor of the corpus against its recorded checksum, since a saturated softmax hides errors.

use std::collections::HashMap;

use edgerun_core::host::{self, LoweredModel};
use edgerun_core::{Cpu, Host, Interpreter, Model, Monitor, OperatorSet, Planner, Step, Target};
use edgerun_kernels::ThreadPool;
use edgerun_test_support::{CorpusModel, corpus};

#[derive(Default)]
struct Checksums(HashMap<(u32, u32), u32>);

impl Monitor for Checksums {
    fn tensor_written(&mut self, step: Step, tensor: u32, bytes: &[u8]) {
        self.0.insert((step.operator, tensor), crc32fast::hash(bytes));
    }
}

/// Who makes the plan.
#[derive(Clone, Copy, Debug)]
enum Planning {
    Host,
    Device,
}

/// The plan of `model`, and the length of its workspace.
fn plan(model: &[u8], target: Target, planning: Planning) -> (Vec<u128>, usize) {
    let parsed = Model::parse(model).unwrap();
    let mut scratch = vec![0u128; Planner::scratch_length(&parsed).unwrap() / 16];
    let scratch = bytemuck::cast_slice_mut(&mut scratch);
    match planning {
        Planning::Host => {
            let lowered = LoweredModel::new(parsed, OperatorSet::ALL, target.into(), scratch, &mut |_| {}).unwrap();
            let compiled = lowered.compile().unwrap();
            let sizes = compiled.sizes();
            let mut plan = vec![0; sizes.plan / 16];
            compiled.write(bytemuck::cast_slice_mut(&mut plan)).unwrap();
            host::seal(bytemuck::cast_slice_mut(&mut plan), model, OperatorSet::ALL);
            (plan, sizes.workspace)
        }
        Planning::Device => {
            let mut planner = Planner::new(parsed, OperatorSet::ALL, target, scratch).unwrap();
            let mut plan = rubbish(planner.sizes().plan);
            planner.write(bytemuck::cast_slice_mut(&mut plan)).unwrap();
            (plan, planner.sizes().workspace)
        }
    }
}

/// Nothing may rely on memory being zero.
fn rubbish(length: usize) -> Vec<u128> {
    vec![u128::MAX / 3; length / 16]
}

/// How many recorded checksums were compared, and how many belong to tensors that the plan never shows.
#[derive(Default)]
struct Tally {
    compared: usize,
    hidden: usize,
}

/// Runs every case in one workspace, with resets in between.
fn check(model: &CorpusModel, target: Target, planning: Planning, threads: &ThreadPool, tally: &mut Tally) {
    let (plan, workspace_length) = plan(&model.bytes, target, planning);
    let mut workspace = rubbish(workspace_length);
    let workspace = bytemuck::cast_slice_mut(&mut workspace);
    let mut interpreter =
        Interpreter::planned(&model.bytes, OperatorSet::ALL, bytemuck::cast_slice(&plan), workspace).unwrap();
    for run in &model.runs {
        interpreter.reset().unwrap();
        for case in run {
            for (index, input) in case.inputs.iter().enumerate() {
                interpreter.input_mut(index).unwrap().copy_from_slice(input);
            }
            let (mut checksums, mut host) = (Checksums::default(), Host::default());
            host.threads = threads;
            host.monitor = Some(&mut checksums);
            interpreter.invoke_on(host).unwrap();
            for line in case.trace.iter().flat_map(|trace| trace.lines().skip(1)) {
                let fields: Vec<_> = line.split('\t').collect();
                let found = checksums.0.get(&(fields[0].parse().unwrap(), fields[2].parse().unwrap()));
                let Some(found) = found else {
                    tally.hidden += 1;
                    continue;
                };
                assert_eq!(format!("{found:08x}"), fields[5], "{} on {target:?}, {planning:?}: {line}", model.name);
                tally.compared += 1;
            }
        }
    }
}

/// Checks the corpus if it is there, and returns the number of tensors that were hidden.
fn check_corpus(target: Target, planning: Planning, threads: usize) -> Option<usize> {
    let pool = ThreadPool::new(threads).unwrap();
    let mut tally = Tally::default();
    // YAMNet's integers follow a float front end, whose last bits are not pinned down.
    for model in corpus()?.filter(|model| model.name != "yamnet_i8" && model.runs[0][0].trace.is_some()) {
        check(&model, target, planning, &pool, &mut tally);
    }
    assert!(tally.compared > 2000, "only {} checksums were compared", tally.compared);
    Some(tally.hidden)
}

fn check_every_tensor(target: Target, planning: Planning, threads: usize) {
    assert_eq!(check_corpus(target.observable(), planning, threads).unwrap_or(0), 0);
}

fn check_survivors(target: Target, planning: Planning) {
    assert_ne!(check_corpus(target.observable_when_fused(), planning, 1), Some(0), "nothing was fused");
}

#[test]
fn the_small_plan_matches() {
    check_every_tensor(Target::small(), Planning::Device, 1);
}

#[test]
fn every_instruction_set_matches() {
    for cpu in Cpu::available() {
        check_every_tensor(Target::fast(cpu.isa(), 1), Planning::Host, 1);
    }
}

#[test]
fn several_threads_match() {
    check_every_tensor(Target::fast(Cpu::best().isa(), 3), Planning::Host, 3);
}

#[test]
fn tensors_that_survive_fusion_match() {
    for planning in [Planning::Host, Planning::Device] {
        check_survivors(Target::fast(Cpu::best().isa(), 1), planning);
    }
}

#[test]
fn tensors_that_survive_blocks_match() {
    check_survivors(Target::small(), Planning::Host);
}
