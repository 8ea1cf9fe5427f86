//! Plans a model, damages the plan, and runs it. It may give an error or panic, but must neither hang nor touch memory
//! that it was not given.
//!
//! The input is a model, and then [`EDITS`] edits of six bytes each. All buffers end at a guard page.

#![no_main]

use std::panic::{self, AssertUnwindSafe};
use std::sync::atomic::{AtomicU32, Ordering};

use edgerun_core::host::{self, LoweredModel};
use edgerun_core::{
    ALIGNMENT, Cpu, Error, Host, Limit, Limits, Model, OperatorSet, Plan, Planner, Settings, Stop, Target, Threads,
};

const EDITS: usize = 4;
const ARENA_BYTES: u64 = 1 << 18;
/// The polls after which a run is stopped. A damaged plan may loop for ever, as long as it polls.
const POLLS: u32 = 200;

/// Zeroed memory between two pages that cannot be touched, which ends within [`ALIGNMENT`] of the second.
struct Guarded {
    mapping: *mut u8,
    mapped: usize,
    start: usize,
    length: usize,
}

impl Guarded {
    fn new(length: usize) -> Self {
        // SAFETY: the call only reads a constant of the system.
        let page = unsafe { libc::sysconf(libc::_SC_PAGESIZE) } as usize;
        let usable = length.next_multiple_of(page);
        let mapped = usable + 2 * page;
        // SAFETY: the mapping is new, and the part that is opened up lies within it.
        let mapping = unsafe {
            let flags = libc::MAP_PRIVATE | libc::MAP_ANONYMOUS;
            let mapping = libc::mmap(std::ptr::null_mut(), mapped, libc::PROT_NONE, flags, -1, 0);
            assert!(mapping != libc::MAP_FAILED);
            assert!(libc::mprotect(mapping.add(page), usable, libc::PROT_READ | libc::PROT_WRITE) == 0);
            mapping.cast()
        };
        Self { mapping, mapped, start: page + usable - length.next_multiple_of(ALIGNMENT), length }
    }

    fn bytes(&mut self) -> &mut [u8] {
        // SAFETY: these bytes lie in the part that was opened up, which the system has zeroed.
        unsafe { std::slice::from_raw_parts_mut(self.mapping.add(self.start), self.length) }
    }
}

impl Drop for Guarded {
    fn drop(&mut self) {
        // SAFETY: this is the whole mapping, and no borrow of it outlives `self`.
        unsafe { libc::munmap(self.mapping.cast(), self.mapped) };
    }
}

/// One thread, which is told to stop by a condition.
struct Stoppable<'a>(&'a (dyn Fn() -> bool + Sync));

impl Threads for Stoppable<'_> {
    fn count(&self) -> usize {
        1
    }

    fn broadcast(&self, job: &(dyn Fn() + Sync)) {
        job();
    }

    fn stop(&self) -> Stop<'_> {
        Stop::when(self.0)
    }
}

/// Changes one word of the plan. Positions count from the end, where the steps are.
fn apply([low, high, value @ ..]: [u8; 6], plan: &mut [u8]) {
    let words = plan.as_chunks_mut::<4>().0;
    let position = words.len() - 1 - usize::from(u16::from_le_bytes([low, high])) % words.len();
    words[position].iter_mut().zip(value).for_each(|(byte, flip)| *byte ^= flip);
}

fn run(model: &[u8], plan: &[u8], workspace: &mut [u8]) -> Result<(), Error> {
    let plan = Plan::open(model, OperatorSet::ALL, plan)?;
    plan.reset(workspace)?;
    let polls = AtomicU32::new(0);
    let threads = Stoppable(&|| polls.fetch_add(1, Ordering::Relaxed) >= POLLS);
    let mut host = Host::default();
    host.threads = &threads;
    plan.invoke(workspace, host)
}

fn settings_for(target: Target) -> Settings<'static> {
    let mut settings = Settings::from(target);
    settings.limits = Limits::DEFAULT
        .with(Limit::ArenaBytes, ARENA_BYTES)
        .with(Limit::MultiplyAdds, 1 << 19)
        .with(Limit::Tensors, 2000)
        .with(Limit::Operators, 500)
        .with(Limit::LoopIterations, 50);
    settings
}

/// Plans as a host does, whose plans have every kind of step, blocks included.
fn damage_and_run(bytes: &[u8], target: Target, edits: &[[u8; 6]]) -> Result<(), Error> {
    let Ok(model) = Model::parse(bytes) else { return Ok(()) };
    let settings = settings_for(target);
    settings.limits.admit(&model)?;
    let mut scratch = Guarded::new(Planner::scratch_length(&model)?);
    let compiled = LoweredModel::new(model, OperatorSet::ALL, settings, scratch.bytes(), &mut |_| {})?.compile()?;
    let mut plan = Guarded::new(compiled.sizes().plan);
    let mut workspace = Guarded::new(compiled.sizes().workspace);
    compiled.write(plan.bytes())?;
    host::seal(plan.bytes(), bytes, OperatorSet::ALL);
    edits.iter().for_each(|&edit| apply(edit, plan.bytes()));

    // libFuzzer's hook would end the process at a panic, which is allowed from here on.
    let hook = panic::take_hook();
    panic::set_hook(Box::new(|_| {}));
    let outcome = panic::catch_unwind(AssertUnwindSafe(|| run(bytes, plan.bytes(), workspace.bytes())));
    panic::set_hook(hook);
    outcome.unwrap_or(Ok(()))
}

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    let Some((model, edits)) = input.split_last_chunk::<{ 6 * EDITS }>() else { return };
    let mut guarded = Guarded::new(model.len());
    guarded.bytes().copy_from_slice(model);
    for target in Cpu::available().map(|cpu| Target::fast(cpu.isa(), 1)).chain([Target::small()]) {
        let _ = damage_and_run(guarded.bytes(), target, edits.as_chunks().0);
    }
});

// Nearly every change to a model makes it invalid, so seven of eight mutations go to the edits alone.
libfuzzer_sys::fuzz_mutator!(|input: &mut [u8], length: usize, max_length: usize, seed: u32| {
    match length.checked_sub(6 * EDITS).filter(|_| !seed.is_multiple_of(8)) {
        Some(start) => {
            libfuzzer_sys::fuzzer_mutate(&mut input[start..length], 6 * EDITS, 6 * EDITS);
            length
        }
        None => libfuzzer_sys::fuzzer_mutate(input, length, max_length),
    }
});
