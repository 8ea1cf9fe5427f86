//! The executor: the one loop that runs every plan.

use edgerun_model::Builtin;

use super::{Call, Flow, Operand, Outcome, Plan, StepHeader, block, builtin_of, check_buffer, operation};
use crate::error::{Result, ensure};
use crate::{Error, Host, Limit, OperatorError, Problem};

operation! {
    /// Shows a tensor to the monitor.
    pub(crate) struct Observe {
        reads { value: Operand }
        parameters {
            /// Its index in the main graph.
            tensor: u32,
        }
    }
}

impl Host<'_> {
    fn must_stop(&self) -> bool {
        self.threads.stop().is_due() || self.should_stop.is_some_and(|should_stop| should_stop())
    }

    fn step_done(&mut self, header: &StepHeader) {
        if let Some(monitor) = &mut self.monitor {
            monitor.step_done(header.step());
        }
    }
}

/// What the loops of one invocation have taken so far.
struct Spent {
    iterations: u64,
    work: u64,
}

impl Plan<'_> {
    /// Runs the model once. It fails only on data that makes no sense, such as an index past its axis, when a loop
    /// passes a [`Limit`], when it is stopped, or when a custom operator fails; the outputs and the state are then unspecified.
    pub fn invoke(&self, workspace: &mut [u8], mut host: Host) -> Result<(), Error> {
        check_buffer(workspace, self.workspace_length())?;
        let mut cursor = self.cursor();
        let mut spent = Spent { iterations: 0, work: self.header.work };
        let mut block = None::<block::Running>;
        loop {
            let offset = cursor.offset();
            let row = block.as_mut().and_then(|block| block.next_row(workspace));
            let is_row = row.is_some();
            let Some((header, fields)) = row.or_else(|| cursor.next()) else { break };
            if host.must_stop() {
                return Err(Error::Stopped);
            }
            if let Some(deputy) = host.deputy.as_mut().filter(|_| !is_row)
                && let Some(next) = deputy.take_over(offset, workspace)?
            {
                cursor.go_to(next);
                host.step_done(header);
                continue;
            }
            let call = Call { fields, constants: &self.constants, workspace, cpu: self.cpu, threads: host.threads };
            match header.kernel {
                StepHeader::BLOCK if !is_row => {
                    cursor.go_to(offset);
                    block = block::Running::start(&mut cursor);
                }
                StepHeader::OBSERVE => observe(header, call, &mut host),
                _ => {
                    match self.run(header, call).and_then(|flow| self.follow(flow, offset, &mut spent)) {
                        Ok(Some(target)) => cursor.go_to(target),
                        Ok(None) => {}
                        Err(problem) => return Err(self.blame(header, problem)),
                    }
                    host.step_done(header);
                }
            }
        }
        // The last step may have given up, or have finished too late.
        if host.threads.stop().is_due() { Err(Error::Stopped) } else { Ok(()) }
    }

    fn run(&self, header: &StepHeader, call: Call) -> Outcome {
        let row = usize::from(header.row);
        match header.kernel {
            StepHeader::CUSTOM => self.operators.invoke_custom(row, call).map(|()| Flow::Next),
            #[cfg(feature = "fast")]
            StepHeader::SHARED => crate::ops::SHARED[row](call),
            #[cfg(full_host)]
            kernel @ StepHeader::FIRST_RAGGED.. => {
                crate::ragged::KERNELS[usize::from(kernel - StepHeader::FIRST_RAGGED)](call)
            }
            kernel => self.operators.builtin[row].kernel(kernel)(call),
        }
    }

    /// Where the step at `offset` jumps to, if it does.
    fn follow(&self, flow: Flow, offset: u32, spent: &mut Spent) -> Result<Option<u32>> {
        match flow {
            Flow::Next => Ok(None),
            Flow::Jump(target) => {
                // Only loops go back, and their turns are counted.
                ensure(target > offset, Problem::Invalid("the plan is damaged"))?;
                Ok(Some(target))
            }
            Flow::Repeat { start, work } => {
                // The first turn's work is in the header's figure.
                spent.work = spent.work.saturating_add(if spent.iterations == 0 { 0 } else { work });
                spent.iterations += 1;
                Limit::LoopIterations.check(spent.iterations, self.header.max_iterations)?;
                Limit::MultiplyAdds.check(spent.work, self.header.max_work)?;
                Ok(Some(start))
            }
        }
    }

    fn blame(&self, header: &StepHeader, problem: Problem) -> Error {
        let row = self.operators.builtin.get(usize::from(header.row)).filter(|_| header.kernel < StepHeader::BLOCK);
        let builtin = row.map_or(Builtin::CUSTOM, |row| builtin_of(row.code));
        OperatorError { subgraph: header.subgraph, index: header.operator, builtin, problem }.into()
    }
}

fn observe(header: &StepHeader, call: Call, host: &mut Host) {
    let Observe { value, tensor } = call.operation();
    let (reads, []) = call.open([]);
    if let Some(monitor) = &mut host.monitor {
        monitor.tensor_written(header.step(), tensor, reads.bytes(value));
    }
}
