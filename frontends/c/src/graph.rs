//! One entry point of a model, through TensorFlow Lite's life cycle: resize, allocate, invoke.

use std::collections::BTreeMap;
use std::ffi::c_int;
use std::sync::{Arc, Mutex};

use edgerun::{Interrupt, Model, Options, Session, TensorInfo, Variables};

use crate::boundary::{Fault, Reporter};
use crate::handles::{Handle, lock};
use crate::tensor::Tensor;

pub struct Graph {
    model: Model,
    options: Options,
    subgraph: u32,
    /// Those of the interpreter, if it has several entry points. One alone is spared the copying.
    variables: Option<Variables>,
    pub reporter: Reporter,
    pub inputs: Vec<c_int>,
    pub outputs: Vec<c_int>,
    /// Those that have been asked for, by their numbers.
    tensors: Mutex<BTreeMap<c_int, Arc<Tensor>>>,
    stage: Mutex<Stage>,
    /// The process that made it. A child of `fork` has neither its threads nor its device.
    owner: u32,
    /// The fallback that was last reported.
    told: Mutex<Option<String>>,
    /// Ends the invocation that is under way, if cancellation is enabled.
    interrupt: Option<Mutex<Interrupt>>,
}

/// How far a graph is in its life cycle.
#[derive(Default)]
struct Stage {
    /// None until the tensors are first allocated.
    session: Option<Session>,
    /// Whether the session and the tensors have the same shapes. Resizing an input ends that.
    is_allocated: bool,
}

impl Graph {
    /// The first graph of `model`.
    pub fn main(model: &Model, options: Options, reporter: Reporter, is_cancellable: bool) -> Result<Self, Fault> {
        let mut signatures = edgerun_model::Model::reopen(model.bytes())?.signatures()?.flatten();
        let variables = signatures.any(|signature| signature.subgraph != 0).then(Variables::new);
        Self::new(model.clone(), 0, variables, options, reporter, is_cancellable)
    }

    fn new(
        model: Model,
        subgraph: u32,
        variables: Option<Variables>,
        options: Options,
        reporter: Reporter,
        is_cancellable: bool,
    ) -> Result<Self, Fault> {
        let graph = edgerun_model::Model::reopen(model.bytes())?.subgraph(subgraph)?;
        let [inputs, outputs] = [graph.inputs, graph.outputs].map(|list| list.iter().map(u32::cast_signed).collect());
        Ok(Self {
            model,
            options,
            subgraph,
            variables,
            reporter,
            inputs,
            outputs,
            tensors: Mutex::default(),
            stage: Mutex::default(),
            owner: std::process::id(),
            told: Mutex::default(),
            interrupt: is_cancellable.then(Mutex::default),
        })
    }

    /// The graph of a signature, with this one's settings and variables.
    pub fn for_signature(&self, name: &str, subgraph: u32) -> Result<Self, Fault> {
        Self::new(
            self.model.with_signature(name)?,
            subgraph,
            self.variables.clone(),
            self.options.clone(),
            self.reporter,
            self.interrupt.is_some(),
        )
    }

    /// Does `work`, whose fault goes to the graph's reporter.
    pub fn reporting<T>(&self, work: impl FnOnce(&Self) -> Result<T, Fault>) -> Result<T, Fault> {
        work(self).map_err(|fault| fault.to(self.reporter))
    }

    fn tensor(&self, number: c_int) -> Result<Arc<Tensor>, Fault> {
        let mut tensors = lock(&self.tensors);
        if let Some(known) = tensors.get(&number) {
            return Ok(Arc::clone(known));
        }
        let declared = edgerun_model::Model::reopen(self.model.bytes())?
            .subgraph(self.subgraph)?
            .tensor(number.cast_unsigned())?;
        Ok(Arc::clone(tensors.entry(number).or_insert(Tensor::new(&declared, self.reporter)?)))
    }

    pub fn handle(&self, number: c_int) -> Result<Handle, Fault> {
        Ok(self.tensor(number)?.handle())
    }

    pub fn resize(&self, number: c_int, sizes: &[c_int]) -> Result<(), Fault> {
        if sizes.iter().any(|&size| size < 1) {
            return Err(format!("an input cannot have the shape {sizes:?}").into());
        }
        let mut stage = lock(&self.stage);
        let tensor = self.tensor(number)?;
        if tensor.shape() != sizes {
            stage.is_allocated = false;
            tensor.reshape(sizes, false)?;
        }
        Ok(())
    }

    pub fn allocate(&self) -> Result<(), Fault> {
        let mut stage = lock(&self.stage);
        if stage.is_allocated {
            return Ok(());
        }
        let session = self.fit_to_inputs(&mut stage.session)?;
        let described = session.inputs().iter().zip(&self.inputs).chain(session.outputs().iter().zip(&self.outputs));
        for (TensorInfo { shape, .. }, &number) in described {
            self.tensor(number)?.reshape(&Vec::from_iter(shape.iter().map(|&size| size as c_int)), true)?;
        }
        let news = self.news(session);
        stage.is_allocated = true;
        drop(stage);
        news.iter().for_each(|news| self.reporter.say(news));
        Ok(())
    }

    /// Resizes the session to the shapes of the input tensors, or makes it if there is none.
    fn fit_to_inputs<'s>(&self, session: &'s mut Option<Session>) -> Result<&'s Session, Fault> {
        let mut shapes = Vec::new();
        for &number in &self.inputs {
            shapes.push(Vec::from_iter(self.tensor(number)?.shape().into_iter().map(|size| size as usize)));
        }
        // An input with a size of 0 has not been resized, and the model's own shape for it is refused by name.
        let chosen = shapes.iter().map(Vec::as_slice).enumerate().filter(|(_, shape)| !shape.contains(&0));
        match session {
            Some(session) => {
                self.check_process(session)?;
                session.resize(&Vec::from_iter(chosen))?;
                Ok(session)
            }
            None => {
                let options = chosen
                    .fold(self.options.clone(), |options, (position, shape)| options.input_shape(position, shape));
                let mut new = Session::with_options(&self.model, &options)?;
                if let Some(variables) = &self.variables {
                    new.share_variables(variables)?;
                }
                Ok(session.insert(new))
            }
        }
    }

    fn check_process(&self, session: &Session) -> Result<(), Fault> {
        if (session.threads() > 1 || !session.device().is_cpu()) && self.owner != std::process::id() {
            return Err(
                "the interpreter's threads and device stayed in the parent process; make it after the fork".into()
            );
        }
        Ok(())
    }

    /// Tensors have buffers of their own, since C keeps their addresses, and a twin's outputs lie elsewhere than the stick's.
    pub fn invoke(&self) -> Result<(), Fault> {
        let mut stage = lock(&self.stage);
        let Stage { session: Some(session), is_allocated: true } = &mut *stage else {
            return Err("the tensors must be allocated first".into());
        };
        self.check_process(session)?;
        for (position, &number) in self.inputs.iter().enumerate() {
            self.tensor(number)?.copy_to(session.input_bytes_mut(position)?)?;
        }
        match &self.interrupt {
            Some(current) => {
                let interrupt = Interrupt::new();
                *lock(current) = interrupt.clone();
                session.invoke_until(&interrupt)?;
            }
            None => session.invoke()?,
        }
        for (position, &number) in self.outputs.iter().enumerate() {
            let TensorInfo { shape, is_sized_by_data, .. } = &session.outputs()[position];
            if *is_sized_by_data {
                self.tensor(number)?.reshape(&Vec::from_iter(shape.iter().map(|&size| size as c_int)), true)?;
            }
            self.tensor(number)?.copy_from(session.output_bytes(position)?)?;
        }
        let news = self.news(session);
        drop(stage);
        news.iter().for_each(|news| self.reporter.say(news));
        Ok(())
    }

    pub fn cancel(&self) -> Result<(), Fault> {
        lock(self.interrupt.as_ref().ok_or("cancellation is not enabled in the options")?).cancel();
        Ok(())
    }

    pub fn reset(&self) {
        if let Some(session) = &mut lock(&self.stage).session {
            session.reset();
        } else if let Some(variables) = &self.variables {
            variables.reset();
        }
    }

    /// A change of device, which must never pass in silence.
    fn news(&self, session: &Session) -> Option<String> {
        let mut told = lock(&self.told);
        (told.as_deref() != session.fallback()).then(|| {
            *told = session.fallback().map(Into::into);
            let device = session.device();
            told.as_ref().map_or(format!("back on {device}"), |why| format!("running on {device}, because {why}"))
        })
    }
}

impl Drop for Graph {
    fn drop(&mut self) {
        if self.owner != std::process::id() {
            // It would wait for threads that this process lacks, and put the parent's stick to sleep.
            std::mem::forget(lock(&self.stage).session.take());
        }
        lock(&self.tensors).values().for_each(|tensor| tensor.retire());
    }
}

/// The entry of `list` at a position that comes from C.
pub fn at<T>(list: &[T], position: i32) -> Result<&T, Fault> {
    let entry = usize::try_from(position).ok().and_then(|position| list.get(position));
    entry.ok_or_else(|| format!("there is nothing at position {position} of {}", list.len()).into())
}
