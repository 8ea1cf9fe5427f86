//! The work that a runner hands to back ends.

use std::collections::HashMap;
use std::sync::Arc;

use edgerun_core::Deputy;

use crate::driver::{Backend, Executable, Interpreter, ModelBackend, Ran};
use crate::program::Program;
use crate::{DeviceError, Error, Trouble, placement};

/// Compiled partitions, which take over steps of the plan.
#[derive(Default)]
pub(crate) struct Offload {
    executables: Vec<Box<dyn Executable>>,
    /// By the offset of a partition's first step: its executable, its number there, and the offset after it.
    partitions: HashMap<u32, (usize, usize, u32)>,
    pub(crate) failure: Option<DeviceError>,
    /// Whether a device found bad data, which the CPU must then find too.
    pub(crate) met_bad_data: bool,
}

impl Offload {
    pub(crate) fn compile(program: &Program) -> Result<Option<Self>, Error> {
        let mut offload = Self::default();
        for (device, partitions) in placement::partitions(program) {
            if let Backend::Partitions(backend) = program.options.backend_for(&device)? {
                for (index, partition) in partitions.iter().enumerate() {
                    offload
                        .partitions
                        .insert(partition.offsets.start, (offload.executables.len(), index, partition.offsets.end));
                }
                offload.executables.push(backend.compile(&device, &partitions)?);
            }
        }
        Ok((!offload.executables.is_empty()).then_some(offload))
    }

    /// For a device that stopped on data that the CPU has a result for.
    pub(crate) fn false_alarm() -> DeviceError {
        DeviceError::new(
            Trouble::Failed,
            "the device found bad data where the CPU finds none",
            "Please report this model.",
        )
    }
}

impl Deputy for Offload {
    fn take_over(&mut self, offset: u32, workspace: &mut [u8]) -> Result<Option<u32>, edgerun_core::Error> {
        let Some(&(executable, index, next)) = self.partitions.get(&offset) else { return Ok(None) };
        let ran = self.executables[executable].run(index, workspace).map_err(|failure| {
            self.failure = Some(failure);
            edgerun_core::Error::Stopped
        })?;
        self.met_bad_data |= ran == Ran::BadData;
        Ok((ran == Ran::Done).then_some(next))
    }
}

/// The whole model in another runtime.
pub(crate) struct Guest {
    backend: Arc<dyn ModelBackend>,
    file: Arc<[u8]>,
    /// None after a reset, as loading anew is the one way to reset that every runtime has.
    interpreter: Option<Box<dyn Interpreter>>,
    /// In units that align any element.
    outputs: Vec<Vec<u128>>,
}

impl Guest {
    pub(crate) fn load(program: &Program) -> Result<Option<Self>, Error> {
        let Ok(Backend::Models(backend)) = program.options.backend_for(&program.device) else { return Ok(None) };
        if program.main_graph != 0 {
            let reason = format!("{} is only given a model's first graph", program.device);
            return Err(DeviceError::new(
                Trouble::Failed,
                &reason,
                "Leave the signature out, or choose another device.",
            )
            .into());
        }
        // Without signatures, inputs and outputs are in the graph's order.
        let file: Arc<[u8]> = program.model.rewritten(None)?.into();
        let interpreter = Some(backend.load(
            &program.device,
            Arc::clone(&file),
            [&program.inputs, &program.outputs],
            program.setup.threads,
        )?);
        let outputs = program.outputs.iter().map(|tensor| vec![0; tensor.byte_count().div_ceil(16)]).collect();
        Ok(Some(Self { backend: Arc::clone(backend), file, interpreter, outputs }))
    }

    pub(crate) fn reset(&mut self) {
        self.interpreter = None;
    }

    pub(crate) fn output(&self, program: &Program, index: usize) -> Option<&[u8]> {
        Some(&bytemuck::cast_slice(self.outputs.get(index)?)[..program.outputs[index].byte_count()])
    }

    pub(crate) fn run(&mut self, program: &Program, inputs: &[&[u8]]) -> Result<(), DeviceError> {
        let interpreter = match &mut self.interpreter {
            Some(interpreter) => interpreter,
            none => none.insert(self.backend.load(
                &program.device,
                Arc::clone(&self.file),
                [&program.inputs, &program.outputs],
                program.setup.threads,
            )?),
        };
        let outputs = self.outputs.iter_mut().zip(&program.outputs);
        let outputs = outputs.map(|(words, tensor)| &mut bytemuck::cast_slice_mut(words)[..tensor.byte_count()]);
        interpreter.run(inputs, &mut Vec::from_iter(outputs))
    }
}
