//! Times each operator of the main graph.

use std::time::{Duration, Instant};

use edgerun_core::{Monitor, Step};

use crate::runner::Runner;

pub(crate) struct Stopwatch {
    pub(crate) times: Vec<Duration>,
    main_graph: u32,
    /// The operator of the main graph that is running, which a subgraph's steps count towards.
    operator: usize,
    since: Instant,
}

impl Stopwatch {
    pub(crate) fn new() -> Self {
        Self { times: Vec::new(), main_graph: 0, operator: 0, since: Instant::now() }
    }

    pub(crate) fn restart(&mut self, runner: &Runner) -> &mut Self {
        let times = vec![Duration::ZERO; runner.placement.len()];
        *self = Self { times, main_graph: runner.program.main_graph, ..Self::new() };
        self
    }
}

impl Monitor for Stopwatch {
    fn step_done(&mut self, step: Step) {
        if step.subgraph == self.main_graph {
            self.operator = step.operator as usize;
        }
        let now = Instant::now();
        self.times[self.operator] += now - std::mem::replace(&mut self.since, now);
    }
}
