//! Gives a session other input shapes.

use std::mem;

use super::Session;
use crate::choice::check_twin;
use crate::program::Program;
use crate::recent_shapes::Prepared;
use crate::{Error, TensorKey, placement, shapes};

impl Session {
    /// Gives inputs, by position or by name, other shapes. Only their [free axes](crate::TensorInfo::free_axes) may differ
    /// from the model's, and all other shapes follow from them. After an error nothing has changed.
    ///
    /// The session keeps its threads, its devices and its packed weights. It keeps its state too, unless the size of
    /// that changes: then only resource variables of unchanged size stay. Inputs that change are zeros, the
    /// others keep their contents, and all get new addresses. There are no outputs until the next invocation. If no
    /// shape changes, nothing does.
    ///
    /// It also keeps the plans for the 8 shapes that it had last, as far as those fit in 64 MiB and within
    /// [`Limit::ArenaBytes`](crate::Limit::ArenaBytes). Going back to one of them plans nothing and allocates nothing.
    ///
    /// Another runtime, such as LiteRT, keeps the state in a form of its own, so there it starts anew.
    pub fn resize<K: TensorKey>(&mut self, shapes: &[(K, &[usize])]) -> Result<(), Error> {
        if let Some(retired) = self.exchange_shapes(shapes)? {
            self.recent.keep(retired, &self.current);
        }
        Ok(())
    }

    /// Resizes, and returns what ran the old shapes, if any has changed.
    pub(super) fn exchange_shapes<K: TensorKey>(
        &mut self,
        shapes: &[(K, &[usize])],
    ) -> Result<Option<Prepared>, Error> {
        let Program { model, inputs, .. } = &*self.current.main.program;
        let position_of = |input: &K| input.key().input_position(model, inputs);
        if let Some((input, shape)) = shapes.iter().find(|(input, _)| position_of(input).is_none()) {
            return Err(shapes::no_such_input(input.key().into(), shape, inputs));
        }
        let wanted = (0..inputs.len()).map(|position| {
            let chosen = shapes.iter().rfind(|(input, _)| position_of(input) == Some(position));
            chosen.map_or(&inputs[position].shape[..], |(_, shape)| shape)
        });
        let is_wanted =
            |prepared: &Prepared| prepared.main.program.inputs.iter().map(|input| &input.shape[..]).eq(wanted.clone());
        if is_wanted(&self.current) {
            return Ok(None);
        }
        let prepared = match self.recent.take(is_wanted) {
            Some(prepared) => prepared,
            None => self.prepare(wanted.collect())?,
        };
        Ok(Some(self.switch_to(prepared)))
    }

    /// Plans for these `shapes`, one for each input.
    fn prepare(&self, shapes: Vec<&[usize]>) -> Result<Prepared, Error> {
        let main = self.current.main.resized(&shapes)?;
        let stand_ins =
            self.current.stand_ins.iter().map(|runner| runner.resized(&shapes)).collect::<Result<Vec<_>, _>>()?;
        stand_ins.iter().try_for_each(|runner| check_twin(&runner.program, &main.program))?;
        placement::log(&main.placement);
        Ok(Prepared { main, stand_ins })
    }

    fn switch_to(&mut self, mut prepared: Prepared) -> Prepared {
        prepared.main.continue_after_resize(&self.current.main);
        if let Some(variables) = &self.variables {
            variables.lock().follow_resize(&self.current.main.program, &prepared.main.program);
        }
        self.lacks_outputs = true;
        mem::replace(&mut self.current, prepared)
    }
}
