//! A whole model in another runtime.

use std::sync::Arc;

use super::Monitored;
use crate::driver::{Backend, Interpreter, ModelBackend};
use crate::program::Program;
use crate::{Device, DeviceError, DeviceHealth, Error, Trouble};

/// A model that a [`ModelBackend`] has loaded, and the outputs that it gave last.
pub(crate) struct Guest {
    device: Device,
    backend: Arc<dyn ModelBackend>,
    file: Arc<[u8]>,
    /// None after a reset, as loading anew is the one way to reset that every runtime has.
    interpreter: Option<Box<dyn Interpreter>>,
    /// In units that align any element.
    outputs: Vec<Vec<u128>>,
    /// Why the last invocation failed, if it did.
    failure: Option<DeviceError>,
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
        Ok(Some(Self {
            device: program.device.clone(),
            backend: Arc::clone(backend),
            file,
            interpreter,
            outputs,
            failure: None,
        }))
    }

    pub(crate) fn reset(&mut self) {
        self.interpreter = None;
    }

    pub(crate) fn output(&self, program: &Program, index: usize) -> Option<&[u8]> {
        Some(&bytemuck::cast_slice(self.outputs.get(index)?)[..program.outputs[index].byte_count()])
    }

    pub(crate) fn run(&mut self, program: &Program, inputs: &[&[u8]]) -> Result<(), DeviceError> {
        let outcome = self.load_and_run(program, inputs);
        self.failure = outcome.clone().err();
        outcome
    }

    fn load_and_run(&mut self, program: &Program, inputs: &[&[u8]]) -> Result<(), DeviceError> {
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

impl Monitored for Guest {
    fn status(&self) -> Result<(), DeviceError> {
        self.interpreter.as_ref().map_or(Ok(()), |interpreter| interpreter.status())
    }

    fn health(&self) -> DeviceHealth {
        let interpreter = self.interpreter.as_ref();
        DeviceHealth {
            device: self.device.clone(),
            status: self.status().and(self.failure.clone().map_or(Ok(()), Err)),
            temperature: interpreter.and_then(|interpreter| interpreter.temperature()),
            resets: interpreter.map_or(0, |interpreter| interpreter.resets()),
        }
    }
}
