//! TensorFlow Lite's life cycle (resize, allocate, invoke) on top of a [`Session`].
//!
//! The C library and the Python module are both built on it. It joins edgerun's own crates, and makes no promise.

mod memory;

use std::{mem, process};

use memory::Tensors;

use super::Session;
use crate::{Error, Interrupt, Model, Options, Pipeline, Variables};

/// Why a step failed. Programs match on TensorFlow Lite's phrases, so the messages have them.
#[derive(Debug, thiserror::Error)]
pub enum StepError {
    /// It was invoked before it was allocated, or after a resize.
    #[error("Invoke called on model that is not ready. The tensors must be allocated first")]
    NotAllocated,
    /// It is used in a child of `fork`, and runs on more than the CPU.
    #[error("the interpreter's device stayed in the parent process; make it after the fork")]
    Forked,
    /// Only inputs can be resized.
    #[error("tensor {0} cannot be resized: it is not an input")]
    NotAnInput(u32),
    /// The shape has a size below 1.
    #[error("an input cannot have the shape {0:?}")]
    EmptyShape(Vec<i32>),
    /// The session refused.
    #[error(transparent)]
    Session(#[from] Error),
}

/// What the graphs of one interpreter have in common.
#[derive(Clone)]
pub struct Settings {
    /// With the drivers of the build.
    pub options: Options,
    /// See [`variables_for`].
    pub variables: Option<Variables>,
    /// Whether a tensor that keeps its shape also keeps its address, when others are resized. C programs rely on that.
    pub keeps_addresses: bool,
}

/// The variables that the signatures of `model` share. A model with one entry point needs none, and is spared the copying.
pub fn variables_for(model: &Model) -> Result<Option<Variables>, Error> {
    let mut signatures = model.parse()?.signatures().map_err(|cause| model.blame(cause))?.flatten();
    Ok(signatures.any(|signature| signature.subgraph != 0).then(Variables::new))
}

/// One entry point of a model. Its inputs and outputs go by their numbers among all tensors, and live in its session.
///
/// The bytes of a tensor stay in their place until [`allocate`](Self::allocate) has work to do, or the graph is dropped.
pub struct Graph {
    model: Model,
    settings: Settings,
    tensors: Tensors,
    /// None until the tensors are first allocated.
    session: Option<Session>,
    /// The process that opened the session.
    process: u32,
    /// Whether the session has the present model and options.
    is_up_to_date: bool,
    /// Whether it also has the present shapes.
    is_allocated: bool,
    /// The fallback that was last told.
    told: Option<String>,
}

impl Graph {
    /// The graph of the signature that `model` has chosen, or else its first.
    pub fn new(model: &Model, settings: Settings) -> Result<Self, Error> {
        Ok(Self {
            tensors: Tensors::declared(model)?,
            model: model.clone(),
            settings,
            session: None,
            process: process::id(),
            is_up_to_date: false,
            is_allocated: false,
            told: None,
        })
    }

    /// The session, once the tensors have been allocated.
    pub fn session(&self) -> Option<&Session> {
        self.session.as_ref()
    }

    /// Whether it can be invoked.
    pub fn is_allocated(&self) -> bool {
        self.is_allocated
    }

    /// The present shape of an input or an output.
    pub fn shape(&self, number: u32) -> Option<&[usize]> {
        self.tensors.shape(number)
    }

    /// The bytes of an input or an output that is allocated. Strings have none.
    pub fn bytes_mut(&mut self, number: u32) -> Option<&mut [u8]> {
        self.tensors.bytes_mut(number, self.session.as_mut()?)
    }

    /// Sets the input at `position`, which holds strings.
    pub fn set_strings(&mut self, position: usize, strings: &[impl AsRef<[u8]>]) -> Result<(), StepError> {
        Ok(self.ready_session()?.set_input_strings(position, strings)?)
    }

    /// Gives an input another shape. It then has no bytes until the tensors are allocated again.
    pub fn resize(&mut self, number: u32, sizes: &[i32]) -> Result<(), StepError> {
        if !self.tensors.inputs().contains(&number) {
            return Err(StepError::NotAnInput(number));
        }
        if sizes.iter().any(|&size| size < 1) {
            return Err(StepError::EmptyShape(sizes.to_vec()));
        }
        let shape = Vec::from_iter(sizes.iter().map(|&size| size as usize));
        if self.shape(number) != Some(&shape) {
            self.tensors.reshape(number, shape);
            self.is_allocated = false;
        }
        Ok(())
    }

    /// Makes tensors from inside the graph outputs too, after the others, from the next allocation on.
    pub fn add_outputs(&mut self, numbers: &[u32]) -> Result<(), Error> {
        self.model = self.model.with_outputs(&[self.tensors.outputs(), numbers].concat())?;
        self.tensors.add_outputs(numbers);
        self.outdate();
        Ok(())
    }

    /// Uses other `options` from the next allocation on.
    pub fn set_options(&mut self, options: Options) {
        self.settings.options = options;
        self.outdate();
    }

    fn outdate(&mut self) {
        self.is_up_to_date = false;
        self.is_allocated = false;
    }

    /// Checks and plans the model at the shapes of its inputs, and opens its device. After an error no tensor has moved.
    pub fn allocate(&mut self) -> Result<(), StepError> {
        if self.is_allocated {
            return Ok(());
        }
        let shapes = self.tensors.chosen_shapes();
        let can_resize = self.is_up_to_date && !self.is_parents();
        match self.session.as_mut().filter(|_| can_resize) {
            Some(session) => {
                let shapes = Vec::from_iter(shapes.iter().map(|(position, shape)| (*position, &shape[..])));
                if let Some(mut retired) = session.exchange_shapes(&shapes)? {
                    let is_still_used = self.tensors.leave(&mut retired, session, self.settings.keeps_addresses);
                    if !is_still_used {
                        session.recent.keep(retired, &session.current);
                    }
                }
            }
            None => self.open(&shapes)?,
        }
        self.tensors.settle(self.session.as_ref().expect("it has just been resized or opened"))?;
        self.is_allocated = true;
        Ok(())
    }

    /// Makes a new session, which takes over the inputs of the old one.
    fn open(&mut self, shapes: &[(usize, Vec<usize>)]) -> Result<(), Error> {
        let mut options = self.settings.options.clone();
        for (position, shape) in shapes {
            options = options.input_shape(*position, shape);
        }
        let mut new = Session::with_options(&self.model, &options)?;
        if let Some(variables) = &self.settings.variables {
            new.share_variables(variables)?;
        }
        if let Some(old) = &mut self.session {
            let old = &mut old.current;
            new.current.main.continue_after_resize(&old.main);
            self.tensors.leave(old, &new, self.settings.keeps_addresses);
        }
        self.close();
        self.session = Some(new);
        self.process = process::id();
        self.is_up_to_date = true;
        Ok(())
    }

    fn close(&mut self) {
        if self.is_parents() {
            // Dropping it would put the parent's stick to sleep, or end the parent's work on a GPU.
            mem::forget(self.session.take());
        }
    }

    /// Whether the session has a device beside the CPU, which stayed in the parent of this process.
    fn is_parents(&self) -> bool {
        self.session.as_ref().is_some_and(|session| !session.device().is_cpu()) && self.process != process::id()
    }

    fn ready_session(&mut self) -> Result<&mut Session, StepError> {
        if self.is_parents() {
            return Err(StepError::Forked);
        }
        self.session.as_mut().filter(|_| self.is_allocated).ok_or(StepError::NotAllocated)
    }

    /// Runs the model once, unless `interrupt` ends it early. No tensor moves, but the data may decide an output's shape.
    pub fn invoke(&mut self, interrupt: Option<&Interrupt>) -> Result<(), StepError> {
        self.ready_session()?;
        let session = self.session.as_mut().expect("it is ready");
        self.tensors.deliver_inputs(session)?;
        session.run(interrupt, None)?;
        Ok(self.tensors.collect_outputs(session)?)
    }

    /// Puts the graph's state, and the variables of all signatures, back to how they were loaded.
    pub fn reset(&mut self) -> Result<(), StepError> {
        if self.is_parents() {
            return Err(StepError::Forked);
        }
        match (&mut self.session, &self.settings.variables) {
            (Some(session), _) => session.reset(),
            (None, Some(variables)) => variables.reset(),
            (None, None) => {}
        }
        Ok(())
    }

    /// Tells of a change of device once, since that must never pass in silence.
    pub fn take_notice(&mut self) -> Option<String> {
        let session = self.session.as_ref().filter(|session| session.fallback() != self.told.as_deref())?;
        self.told = session.fallback().map(Into::into);
        let device = session.device();
        Some(match &self.told {
            Some(reason) => format!("running on {device}, because {reason}"),
            None => format!("back on {device}"),
        })
    }

    /// A session with this graph's device and shapes, for a stage of a [`pipeline`].
    pub fn fork(&mut self) -> Result<Session, StepError> {
        Ok(self.ready_session()?.fork()?)
    }
}

impl Drop for Graph {
    fn drop(&mut self) {
        self.close();
    }
}

/// Runs `stages` one after another. Tensors pass between them by name.
pub fn pipeline(stages: Vec<Session>) -> Result<Pipeline, Error> {
    Pipeline::of_sessions(stages)
}
