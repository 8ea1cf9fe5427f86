//! The most that this CPU can multiply and add, as a yardstick for a profile.

use std::thread;
use std::time::{Duration, Instant};

use edgerun_kernels::Cpu;
use edgerun_kernels::fast::conv::{Precision, spin};
use edgerun_model::{Subgraph, TensorType};

use crate::Error;
use crate::runner::Runner;

/// A core takes a moment to reach its speed and may be interrupted, so the best of many short trials counts.
const PATIENCE: Duration = Duration::from_millis(40);
const ROUNDS_IN_TRIAL: u32 = 500;

/// See [`Session::peaks`](crate::Session::peaks).
pub(crate) fn of_operators(runner: &Runner) -> Result<Vec<Option<f64>>, Error> {
    let model = &runner.program.model;
    let setup = &runner.program.setup;
    let parsed = model.parse()?;
    let main = parsed.subgraph(parsed.main()).map_err(|cause| model.blame(cause))?;
    let cpu = Cpu::with(setup.isa).unwrap_or(Cpu::PORTABLE);
    let mut known = [None; 3];
    let peaks = runner.placement.iter().zip(0..).map(|(placed, index)| {
        let precision = precision(&main, index).filter(|_| placed.macs > 0 && placed.device.is_cpu())?;
        Some(*known[precision as usize].get_or_insert_with(|| measure(cpu, precision, setup.threads)))
    });
    Ok(peaks.collect())
}

fn precision(graph: &Subgraph, index: u32) -> Option<Precision> {
    let operator = graph.operator(index).ok()?;
    let factors = (0..operator.inputs.len().min(3)).flat_map(|position| graph.tensor(operator.input(position)?).ok());
    let types: Vec<_> = factors.map(|tensor| tensor.element).collect();
    let has_bytes = [TensorType::Int4, TensorType::Int8, TensorType::Uint8].iter().any(|kind| types.contains(kind));
    Some(match (types.contains(&TensorType::Int16), types.contains(&TensorType::Float32), has_bytes) {
        (true, ..) | (_, true, true) => Precision::Shorts,
        (_, false, true) => Precision::Bytes,
        _ => Precision::Floats,
    })
}

/// Multiply-adds a second, on as many of `threads` as there are cores.
fn measure(cpu: Cpu, precision: Precision, threads: usize) -> f64 {
    let on_one = || {
        let start = Instant::now();
        let mut best = 0f64;
        while best == 0.0 || start.elapsed() < PATIENCE {
            let trial = Instant::now();
            best = best.max(spin(cpu, precision, ROUNDS_IN_TRIAL) as f64 / trial.elapsed().as_secs_f64().max(1e-9));
        }
        best
    };
    let threads = threads.min(thread::available_parallelism().map_or(1, usize::from));
    thread::scope(|scope| {
        let others: Vec<_> = (1..threads).flat_map(|_| thread::Builder::new().spawn_scoped(scope, on_one)).collect();
        on_one() + others.into_iter().flat_map(|other| other.join()).sum::<f64>()
    })
}
