//! Programs on a device, whichever way into XLA they took.

use std::ops::Range;

use edgerun_session::DeviceError;
use edgerun_session::driver::{Executable, Partition, Ran};

use crate::graph::{Graph, Type};
use crate::lower::{Argument, lower};

/// A way into XLA, with one device chosen.
pub(crate) trait Runtime: Send + Sync + 'static {
    type Program: Send + Sync;
    type Buffer: Send + Sync;

    fn compile(&self, graph: &Graph) -> Result<Self::Program, DeviceError>;

    /// Puts a tensor of one axis on the device.
    fn upload(&self, element: Type, bytes: &[u8]) -> Result<Self::Buffer, DeviceError>;

    /// Runs a program, whose one result is as many bytes as `result` has.
    fn execute(
        &self,
        program: &Self::Program,
        arguments: &[&Self::Buffer],
        result: &mut [u8],
    ) -> Result<(), DeviceError>;
}

enum Slot<B> {
    Resident(B),
    Workspace(Type, Range<usize>),
}

struct Loaded<R: Runtime> {
    program: R::Program,
    arguments: Vec<Slot<R::Buffer>>,
    outputs: Vec<Range<usize>>,
    /// The outputs, and then a byte that is set if the data was bad.
    result: Vec<u8>,
}

pub(crate) struct Compiled<R: Runtime> {
    partitions: Vec<Loaded<R>>,
    /// Last, so that it is dropped after what it has made.
    runtime: R,
}

impl<R: Runtime> Compiled<R> {
    pub(crate) fn boxed(runtime: R, partitions: &[Partition]) -> Result<Box<dyn Executable>, DeviceError> {
        let load = |partition: &Partition| {
            let lowered = lower(partition);
            let arguments = lowered.arguments.iter().map(|(element, argument)| match argument {
                Argument::Constant(bytes) => runtime.upload(*element, bytes).map(Slot::Resident),
                Argument::Value(value) => Ok(Slot::Workspace(*element, partition.values[*value].clone())),
            });
            let outputs = Vec::from_iter(partition.outputs.iter().map(|&value| partition.values[value].clone()));
            let result = vec![0; outputs.iter().map(Range::len).sum::<usize>() + 1];
            Ok(Loaded {
                arguments: arguments.collect::<Result<_, _>>()?,
                program: runtime.compile(&lowered.graph)?,
                outputs,
                result,
            })
        };
        let partitions = partitions.iter().map(load).collect::<Result<_, DeviceError>>()?;
        Ok(Box::new(Self { partitions, runtime }))
    }
}

impl<R: Runtime> Executable for Compiled<R> {
    fn run(&mut self, index: usize, workspace: &mut [u8]) -> Result<Ran, DeviceError> {
        let Loaded { program, arguments, outputs, result } = &mut self.partitions[index];
        let inputs = arguments.iter().map(|slot| match slot {
            Slot::Resident(_) => Ok(None),
            Slot::Workspace(element, range) => self.runtime.upload(*element, &workspace[range.clone()]).map(Some),
        });
        let inputs = inputs.collect::<Result<Vec<_>, _>>()?;
        let buffers = arguments.iter().zip(&inputs).flat_map(|(slot, input)| match slot {
            Slot::Resident(buffer) => Some(buffer),
            Slot::Workspace(..) => input.as_ref(),
        });
        self.runtime.execute(program, &Vec::from_iter(buffers), result)?;
        if result.last() != Some(&0) {
            return Ok(Ran::BadData);
        }
        let mut start = 0;
        for range in outputs {
            workspace[range.clone()].copy_from_slice(&result[start..][..range.len()]);
            start += range.len();
        }
        Ok(Ran::Done)
    }
}
