//! Resource variables that several sessions of one model have in common.
//!
//! Each session keeps its own copy in its workspace, where its plan expects it. An invocation copies the shared values
//! in, runs, and copies them out again, all under one lock.

use std::fmt;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use crate::program::Program;
use crate::runner::Runner;
use crate::state::{self, Name, NamedState};
use crate::{Device, Error, Model};

/// The resource variables of one model, for the sessions of its signatures to share, as they do in LiteRT. Clones are
/// the same variables. See [`Session::share_variables`](crate::Session::share_variables).
#[derive(Clone, Default)]
pub struct Variables(Arc<Mutex<Store>>);

#[derive(Default)]
pub(crate) struct Store {
    /// The [origin](Model::origin) of the model, once a session has joined.
    model: Option<u64>,
    /// The other runtime that has the variables, in a form that nothing else can read.
    kept_by: Option<Device>,
    /// Sorted by name.
    values: Vec<Value>,
}

struct Value {
    name: Name,
    /// Empty until a session has run, which stands for zeros of any length.
    bytes: Vec<u8>,
}

impl Variables {
    /// Variables that no session has used yet.
    pub fn new() -> Self {
        Self::default()
    }

    /// Puts the variables back to how the model was loaded, so that its initializers run again.
    pub fn reset(&self) {
        for value in &mut self.lock().values {
            value.bytes.clear();
        }
    }

    /// A custom operator that panics leaves the values as they were before its invocation.
    pub(crate) fn lock(&self) -> MutexGuard<'_, Store> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl fmt::Debug for Variables {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.debug_struct("Variables").finish_non_exhaustive()
    }
}

impl Store {
    /// Admits a session of `model`. After an error nothing has changed.
    pub(crate) fn join(&mut self, model: &Model, runner: &Runner) -> Result<(), Error> {
        if self.model.is_some_and(|origin| origin != model.origin()) {
            return Err(Error::VariablesOfAnotherModel);
        }
        if !runner.program.shared_state.is_empty() {
            if let Some(from) = self.kept_by.clone() {
                return Err(Error::StateCannotMove { from, to: runner.device() });
            }
            if runner.is_in_another_runtime() {
                if !self.values.is_empty() {
                    return Err(Error::StateCannotMove { from: Device::Cpu, to: runner.device() });
                }
                self.kept_by = Some(runner.device());
            }
        }
        self.model = Some(model.origin());
        self.make_room(&runner.program);
        Ok(())
    }

    /// Allocates all that [`save`](Self::save) will need for `program`.
    fn make_room(&mut self, program: &Program) {
        for NamedState { name, range } in &program.shared_state {
            let position = self.position(name).unwrap_or_else(|position| {
                self.values.insert(position, Value { name: name.clone(), bytes: Vec::new() });
                position
            });
            let bytes = &mut self.values[position].bytes;
            bytes.reserve_exact(range.len().saturating_sub(bytes.len()));
        }
    }

    /// Follows a session from the shapes of `before` to those of `after`. A variable that this gives another size
    /// starts anew, unless another signature has already given it that size.
    pub(crate) fn follow_resize(&mut self, before: &Program, after: &Program) {
        self.make_room(after);
        for (position, NamedState { name, range }) in after.shared_state.iter().enumerate() {
            let old = state::find(&before.shared_state, name, position);
            let bytes = self.bytes_mut(name);
            if old.is_some_and(|old| old.range.len() != range.len()) && bytes.len() != range.len() {
                bytes.clear();
            }
        }
    }

    /// Copies the values into a workspace that has this `state`.
    pub(crate) fn load(&mut self, state: &[NamedState], workspace: &mut [u8]) -> Result<(), Error> {
        for NamedState { name, range } in state {
            let own = &mut workspace[range.clone()];
            match &self.bytes_mut(name)[..] {
                [] => own.fill(0),
                shared if shared.len() == own.len() => own.copy_from_slice(shared),
                shared => {
                    return Err(Error::VariableSize { name: name.to_string(), found: shared.len(), needed: own.len() });
                }
            }
        }
        Ok(())
    }

    /// Copies the values out of a workspace that has this `state`.
    pub(crate) fn save(&mut self, state: &[NamedState], workspace: &[u8]) {
        for NamedState { name, range } in state {
            let shared = self.bytes_mut(name);
            shared.clear();
            shared.extend_from_slice(&workspace[range.clone()]);
        }
    }

    fn position(&self, name: &Name) -> Result<usize, usize> {
        self.values.binary_search_by(|value| value.name.cmp(name))
    }

    fn bytes_mut(&mut self, name: &Name) -> &mut Vec<u8> {
        let position = self.position(name).expect("a session makes room for its state when it joins or is resized");
        &mut self.values[position].bytes
    }
}
