//! One entry point of a model, with the structures through which C sees its tensors.

use std::collections::BTreeMap;
use std::ffi::c_int;
use std::sync::{Arc, Mutex};

use edgerun::{Interrupt, Model, Options, TensorType};
use edgerun_session::life_cycle;

use crate::boundary::{Fault, Reporter, notify};
use crate::fork::{Brief, Calls, lock};
use crate::handles::Handle;
use crate::tensor::Tensor;

/// What the graphs of one interpreter have in common.
pub struct Shared {
    pub settings: life_cycle::Settings,
    pub reporter: Reporter,
    pub is_cancellable: bool,
    /// They have their variables in common too, so a call on one graph can hold a lock that another needs.
    pub calls: Calls,
}

pub struct Graph {
    model: Model,
    subgraph: u32,
    pub shared: Arc<Shared>,
    pub inputs: Vec<c_int>,
    pub outputs: Vec<c_int>,
    /// The inputs and the outputs, by their numbers.
    endpoints: BTreeMap<c_int, Arc<Tensor>>,
    /// The other tensors that have been asked for.
    others: Brief<BTreeMap<c_int, Arc<Tensor>>>,
    life: Mutex<life_cycle::Graph>,
    /// Ends the invocation that is under way, if cancellation is enabled.
    interrupt: Brief<Interrupt>,
}

impl Graph {
    /// `subgraph` is that of the signature which `model` has chosen.
    pub fn new(model: Model, subgraph: u32, shared: Arc<Shared>) -> Result<Arc<Self>, Fault> {
        let life = life_cycle::Graph::new(&model, shared.settings.clone())?;
        let declared = edgerun_model::Model::reopen(model.bytes())?.subgraph(subgraph)?;
        let inputs = Vec::from_iter(declared.inputs.iter().map(u32::cast_signed));
        let outputs = Vec::from_iter(declared.outputs.iter().map(u32::cast_signed));
        let mut endpoints = BTreeMap::new();
        for &number in inputs.iter().chain(&outputs) {
            endpoints.insert(number, Tensor::new(&declared.tensor(number.cast_unsigned())?)?);
        }
        let graph = Arc::new(Self {
            model,
            subgraph,
            shared,
            inputs,
            outputs,
            endpoints,
            others: Brief::default(),
            life: life.into(),
            interrupt: Brief::default(),
        });
        graph.endpoints.values().for_each(|tensor| tensor.register(Arc::downgrade(&graph)));
        Ok(graph)
    }

    /// Does `work`, whose fault goes to the graph's reporter.
    pub fn reporting<T>(self: &Arc<Self>, work: impl FnOnce(&Arc<Self>) -> Result<T, Fault>) -> Result<T, Fault> {
        work(self).map_err(|fault| fault.to(self.shared.reporter))
    }

    fn declared(&self) -> Result<edgerun_model::Subgraph<'_>, Fault> {
        Ok(edgerun_model::Model::reopen(self.model.bytes())?.subgraph(self.subgraph)?)
    }

    pub fn handle(self: &Arc<Self>, number: c_int) -> Result<Handle, Fault> {
        let known = self.endpoints.get(&number).cloned();
        if let Some(known) = known.or_else(|| self.others.with(|others| others.get(&number).cloned())) {
            return Ok(known.handle());
        }
        let new = Tensor::new(&self.declared()?.tensor(number.cast_unsigned())?)?;
        let tensor = self.others.with(|others| Arc::clone(others.entry(number).or_insert(new)));
        tensor.register(Arc::downgrade(self));
        Ok(tensor.handle())
    }

    /// The numbers of the tensors that keep their values from one invocation to the next.
    pub fn variable_tensors(&self) -> Result<Vec<c_int>, Fault> {
        let declared = self.declared()?;
        let is_variable = |number: &u32| declared.tensor(*number).is_ok_and(|tensor| tensor.is_variable);
        Ok((0..declared.tensor_count()).filter(is_variable).map(u32::cast_signed).collect())
    }

    /// Does `work` while no other thread uses the graph or moves its tensors.
    pub fn exclusively<T>(&self, work: impl FnOnce(&mut life_cycle::Graph) -> Result<T, Fault>) -> Result<T, Fault> {
        let _call = self.shared.calls.begin()?;
        work(&mut lock(&self.life))
    }

    /// Takes a step in the life cycle, and then shows C where that has left the tensors, even if it failed.
    fn step(&self, step: impl FnOnce(&mut life_cycle::Graph) -> Result<(), Fault>) -> Result<(), Fault> {
        self.exclusively(|life| {
            let outcome = step(life);
            for (&number, tensor) in &self.endpoints {
                let data = life.bytes_mut(number.cast_unsigned()).map(|bytes| bytes.as_mut_ptr());
                tensor.show(life.shape(number.cast_unsigned()).unwrap_or_default(), data);
            }
            life.take_notice().iter().for_each(|notice| notify(notice));
            outcome
        })
    }

    pub fn resize(&self, number: c_int, sizes: &[c_int]) -> Result<(), Fault> {
        if let Some(tensor) = self.endpoints.get(&number) {
            tensor.check_size(sizes)?;
        }
        self.step(|life| Ok(life.resize(number.cast_unsigned(), sizes)?))
    }

    pub fn allocate(&self) -> Result<(), Fault> {
        self.step(|life| Ok(life.allocate()?))
    }

    /// Moves to other `options`, at once if the tensors are allocated.
    pub fn set_options(&self, options: &Options) -> Result<(), Fault> {
        self.step(|life| {
            let was_allocated = life.is_allocated();
            life.set_options(options.clone());
            Ok(if was_allocated { life.allocate() } else { Ok(()) }?)
        })
    }

    pub fn invoke(&self) -> Result<(), Fault> {
        if self.endpoints.values().any(|tensor| tensor.element() == TensorType::String) {
            return Err("the C library has no string tensors".into());
        }
        self.step(|life| {
            let interrupt = self.shared.is_cancellable.then(Interrupt::new);
            if let Some(interrupt) = &interrupt {
                self.interrupt.with(|current| *current = interrupt.clone());
            }
            Ok(life.invoke(interrupt.as_ref())?)
        })
    }

    pub fn cancel(&self) -> Result<(), Fault> {
        if !self.shared.is_cancellable {
            return Err("cancellation is not enabled in the options".into());
        }
        self.interrupt.with(|current| current.cancel());
        Ok(())
    }

    pub fn reset(&self) -> Result<(), Fault> {
        self.exclusively(|life| Ok(life.reset()?))
    }
}

impl Drop for Graph {
    fn drop(&mut self) {
        let others = self.others.with(std::mem::take);
        self.endpoints.values().chain(others.values()).for_each(|tensor| tensor.retire());
    }
}

/// The entry of `list` at a position that comes from C.
pub fn at<T>(list: &[T], position: i32) -> Result<&T, Fault> {
    let entry = usize::try_from(position).ok().and_then(|position| list.get(position));
    entry.ok_or_else(|| format!("there is nothing at position {position} of {}", list.len()).into())
}
