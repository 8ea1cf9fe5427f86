//! One entry point of a model, through TensorFlow Lite's life cycle: resize, allocate, invoke.

use std::collections::BTreeMap;
use std::ffi::c_int;
use std::sync::{Arc, Mutex};

use edgerun::{Interrupt, Model, Options, Session, TensorInfo};

use crate::boundary::{Fault, Reporter};
use crate::handles::{Handle, lock};
use crate::tensor::Tensor;

pub struct Graph {
    model: Model,
    options: Options,
    subgraph: u32,
    pub reporter: Reporter,
    pub inputs: Vec<c_int>,
    pub outputs: Vec<c_int>,
    /// Those that have been asked for, by their numbers.
    tensors: Mutex<BTreeMap<c_int, Arc<Tensor>>>,
    /// None until the tensors are allocated, and again after a resize.
    session: Mutex<Option<Session>>,
    /// The process that made it. A child of `fork` has neither its threads nor its device.
    owner: u32,
    /// The fallback that was last reported.
    told: Mutex<Option<String>>,
    /// Ends the invocation that is under way, if cancellation is enabled.
    interrupt: Option<Mutex<Interrupt>>,
}

impl Graph {
    pub fn new(
        model: Model,
        subgraph: u32,
        options: Options,
        reporter: Reporter,
        is_cancellable: bool,
    ) -> Result<Self, Fault> {
        let graph = edgerun_model::Model::parse(model.bytes())?.subgraph(subgraph)?;
        let [inputs, outputs] = [graph.inputs, graph.outputs].map(|list| list.iter().map(u32::cast_signed).collect());
        let (tensors, session, told, interrupt) =
            (Mutex::default(), Mutex::default(), Mutex::default(), is_cancellable.then(Mutex::default));
        Ok(Self {
            model,
            options,
            subgraph,
            reporter,
            inputs,
            outputs,
            tensors,
            session,
            owner: std::process::id(),
            told,
            interrupt,
        })
    }

    /// The same model and settings, from one of its signatures.
    pub fn for_signature(&self, name: &str, subgraph: u32) -> Result<Self, Fault> {
        Self::new(
            self.model.with_signature(name)?,
            subgraph,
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
        let declared =
            edgerun_model::Model::parse(self.model.bytes())?.subgraph(self.subgraph)?.tensor(number.cast_unsigned())?;
        Ok(Arc::clone(tensors.entry(number).or_insert(Tensor::new(&declared, self.reporter)?)))
    }

    pub fn handle(&self, number: c_int) -> Result<Handle, Fault> {
        Ok(self.tensor(number)?.handle())
    }

    pub fn resize(&self, number: c_int, sizes: &[c_int]) -> Result<(), Fault> {
        if sizes.iter().any(|&size| size < 1) {
            return Err(format!("an input cannot have the shape {sizes:?}").into());
        }
        let (mut session, tensor) = (lock(&self.session), self.tensor(number)?);
        if tensor.shape() != sizes {
            *session = None;
            tensor.reshape(sizes, false)?;
        }
        Ok(())
    }

    pub fn allocate(&self) -> Result<(), Fault> {
        let mut slot = lock(&self.session);
        if slot.is_some() {
            return Ok(());
        }
        let mut options = self.options.clone();
        for (position, &number) in self.inputs.iter().enumerate() {
            let sizes = Vec::from_iter(self.tensor(number)?.shape().into_iter().map(|size| size as usize));
            if !sizes.contains(&0) {
                options = options.input_shape(position, &sizes);
            }
        }
        let session = Session::with_options(&self.model, &options)?;
        let described = session.inputs().iter().zip(&self.inputs).chain(session.outputs().iter().zip(&self.outputs));
        for (TensorInfo { shape, .. }, &number) in described {
            self.tensor(number)?.reshape(&Vec::from_iter(shape.iter().map(|&size| size as c_int)), true)?;
        }
        let news = self.news(slot.insert(session));
        drop(slot);
        news.iter().for_each(|news| self.reporter.say(news));
        Ok(())
    }

    /// Tensors have buffers of their own, since C keeps their addresses, and a twin's outputs lie elsewhere than the stick's.
    pub fn invoke(&self) -> Result<(), Fault> {
        let mut slot = lock(&self.session);
        let session = slot.as_mut().ok_or("the tensors must be allocated first")?;
        if (session.threads() > 1 || !session.device().is_cpu()) && self.owner != std::process::id() {
            return Err(
                "the interpreter's threads and device stayed in the parent process; make it after the fork".into()
            );
        }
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
            self.tensor(number)?.copy_from(session.output_bytes(position)?)?;
        }
        let news = self.news(session);
        drop(slot);
        news.iter().for_each(|news| self.reporter.say(news));
        Ok(())
    }

    pub fn cancel(&self) -> Result<(), Fault> {
        lock(self.interrupt.as_ref().ok_or("cancellation is not enabled in the options")?).cancel();
        Ok(())
    }

    pub fn reset(&self) {
        lock(&self.session).iter_mut().for_each(|session| session.reset());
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
            std::mem::forget(lock(&self.session).take());
        }
        lock(&self.tensors).values().for_each(|tensor| tensor.retire());
    }
}

/// The entry of `list` at a position that comes from C.
pub fn at<T>(list: &[T], position: i32) -> Result<&T, Fault> {
    let entry = usize::try_from(position).ok().and_then(|position| list.get(position));
    entry.ok_or_else(|| format!("there is nothing at position {position} of {}", list.len()).into())
}
