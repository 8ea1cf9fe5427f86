//! The executor: the one loop that runs every plan.

use edgerun_model::Builtin;

use super::{Call, Fields, Flow, Operand, Plan, StepHeader, block, builtin_of, check_buffer, operation};
use crate::error::ensure;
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
    pub(super) fn check_stop(&self) -> Result<(), Error> {
        let must_stop = self.threads.stop().is_due() || self.should_stop.is_some_and(|should_stop| should_stop());
        if must_stop { Err(Error::Stopped) } else { Ok(()) }
    }

    fn step_done(&mut self, header: &StepHeader) {
        if let Some(monitor) = &mut self.monitor {
            monitor.step_done(header.step());
        }
    }
}

impl Plan<'_> {
    /// Runs the model once. It fails only on data that makes no sense, such as an index past its axis, when a loop
    /// passes a [`Limit`], when it is stopped, or when a custom operator fails; the outputs and the state are then unspecified.
    pub fn invoke(&self, workspace: &mut [u8], mut host: Host) -> Result<(), Error> {
        check_buffer(workspace, self.workspace_length())?;
        let mut cursor = self.cursor();
        let mut iterations = 0;
        let mut work_so_far = self.header.work;
        loop {
            let offset = cursor.offset();
            let Some((header, fields)) = cursor.next() else { break };
            host.check_stop()?;
            if let Some(deputy) = &mut host.deputy
                && let Some(next) = deputy.take_over(offset, workspace)?
            {
                cursor.go_to(next);
                host.step_done(&header);
                continue;
            }
            if header.kernel == StepHeader::BLOCK {
                block::run(self, block::stages(fields), &mut cursor, workspace, &mut host)?;
                continue;
            }
            let blame = |problem| self.blame(&header, problem);
            match self.run_step(&header, fields, workspace, &mut host)? {
                Flow::Next => {}
                Flow::Jump(target) => {
                    // Only loops go back, and their turns are counted.
                    ensure(target > offset, Problem::Invalid("the plan is damaged")).map_err(blame)?;
                    cursor.go_to(target);
                }
                Flow::Repeat { start, work } => {
                    // The first turn's work is in the header's figure.
                    work_so_far = work_so_far.saturating_add(if iterations == 0 { 0 } else { work });
                    iterations += 1;
                    Limit::LoopIterations.check(iterations, self.header.max_iterations).map_err(blame)?;
                    Limit::MultiplyAdds.check(work_so_far, self.header.max_work).map_err(blame)?;
                    cursor.go_to(start);
                }
            }
        }
        // The last step may have given up, or have finished too late.
        if host.threads.stop().is_due() { Err(Error::Stopped) } else { Ok(()) }
    }

    pub(super) fn run_step(
        &self,
        header: &StepHeader,
        fields: Fields,
        workspace: &mut [u8],
        host: &mut Host,
    ) -> Result<Flow, Error> {
        let row = usize::from(header.row);
        let call = Call { fields, constants: &self.constants, workspace, cpu: self.cpu, threads: host.threads };
        let outcome = match header.kernel {
            StepHeader::OBSERVE => {
                let Observe { value, tensor } = call.operation();
                let (reads, [_]) = call.open([Operand::EMPTY]);
                if let Some(monitor) = &mut host.monitor {
                    monitor.tensor_written(header.step(), tensor, reads.bytes(value));
                }
                return Ok(Flow::Next);
            }
            StepHeader::CUSTOM => self.operators.invoke_custom(row, call).map(|()| Flow::Next),
            #[cfg(feature = "fast")]
            StepHeader::SHARED => crate::ops::SHARED[row](call),
            kernel => self.operators.builtin[row].kernel(kernel)(call),
        };
        let flow = outcome.map_err(|problem| self.blame(header, problem))?;
        host.step_done(header);
        Ok(flow)
    }

    #[cold]
    fn blame(&self, header: &StepHeader, problem: Problem) -> Error {
        let builtin = match header.kernel {
            ..StepHeader::BLOCK => builtin_of(self.operators.builtin[usize::from(header.row)].code),
            _ => Builtin::CUSTOM,
        };
        OperatorError { subgraph: header.subgraph, index: header.operator, builtin, problem }.into()
    }
}
