//! Every integer tensor of the corpus against its recorded checksum, since a saturated softmax hides errors.

use std::collections::HashMap;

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

/// Runs every case in one arena, with resets in between, and returns the number of checksums compared.
fn check(model: &CorpusModel, target: Target, threads: &ThreadPool) -> usize {
    let parsed = Model::parse(&model.bytes).unwrap();
    let mut scratch = vec![0u128; Planner::scratch_length(&parsed).unwrap() / 16];
    let planner = Planner::new(parsed, OperatorSet::ALL, target, bytemuck::cast_slice_mut(&mut scratch));
    // Nothing may rely on memory being zero.
    let mut arena =
        vec![u128::MAX / 3; planner.unwrap_or_else(|error| panic!("{}: {error}", model.name)).sizes().arena() / 16];
    let mut interpreter =
        Interpreter::new(&model.bytes, OperatorSet::ALL, target, bytemuck::cast_slice_mut(&mut arena)).unwrap();
    let mut compared = 0;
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
                assert_eq!(
                    found.map(|sum| format!("{sum:08x}")).as_deref(),
                    Some(fields[5]),
                    "{} on {target:?}: {line}",
                    model.name
                );
                compared += 1;
            }
        }
    }
    compared
}

fn check_corpus(target: Target, threads: usize) {
    let Some(models) = corpus() else { return };
    let pool = ThreadPool::new(threads).unwrap();
    // YAMNet's integers follow a float front end, whose last bits are not pinned down.
    let traced = models.filter(|model| model.name != "yamnet_i8" && model.runs[0][0].trace.is_some());
    let compared: usize = traced.map(|model| check(&model, target.observable(), &pool)).sum();
    assert!(compared > 2000, "only {compared} checksums were compared");
}

#[test]
fn the_small_plan_matches() {
    check_corpus(Target::small(), 1);
}

#[test]
fn every_instruction_set_matches() {
    for cpu in Cpu::available() {
        check_corpus(Target::fast(cpu.isa(), 1), 1);
    }
}

#[test]
fn several_threads_match() {
    check_corpus(Target::fast(Cpu::best().isa(), 3), 3);
}
