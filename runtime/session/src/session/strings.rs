//! A session's string tensors.

use super::Session;
use crate::{Error, TensorInfo, TensorType};

fn check_is_strings(tensor: Option<&TensorInfo>) -> Result<(), Error> {
    match tensor.map(|tensor| tensor.element) {
        Some(found) if found != TensorType::String => Err(Error::WrongType { found, asked: TensorType::String }),
        _ => Ok(()),
    }
}

impl Session {
    /// Copies `strings` into input `index`, which must be a string tensor of as many elements.
    ///
    /// A model's strings are bytes, in no particular encoding. Unlike [`invoke`](Self::invoke), this allocates.
    pub fn set_input_strings(&mut self, index: usize, strings: &[impl AsRef<[u8]>]) -> Result<(), Error> {
        self.set_strings(index, &Vec::from_iter(strings.iter().map(AsRef::as_ref)))
    }

    fn set_strings(&mut self, index: usize, strings: &[&[u8]]) -> Result<(), Error> {
        check_is_strings(self.inputs().get(index))?;
        let needed = self.current.main.input_mut(index)?.len() / size_of::<u32>();
        if strings.len() != needed {
            return Err(Error::WrongCount { index, found: strings.len(), needed });
        }
        // The strings of all inputs are numbered anew, so that those of earlier calls do not pile up.
        let program = std::sync::Arc::clone(&self.current.main.program);
        let mut given = program.strings.continued();
        for position in
            (0..program.inputs.len()).filter(|&position| program.inputs[position].element == TensorType::String)
        {
            let numbers = bytemuck::cast_slice_mut::<_, u32>(self.current.main.input_mut(position)?);
            for (at, number) in numbers.iter_mut().enumerate() {
                let text = if position == index { Some(strings[at]) } else { self.strings.text(*number) };
                if let Some(text) = text {
                    *number = program.strings.number(text).unwrap_or_else(|| given.add(text));
                }
            }
        }
        self.strings = given;
        // The outputs hold numbers that no longer mean the same.
        self.lacks_outputs |= self.outputs().iter().any(|output| output.element == TensorType::String);
        Ok(())
    }

    /// The elements of output `index`, which must be a string tensor. They last until an input's strings are set again.
    pub fn output_strings(&self, index: usize) -> Result<Vec<&[u8]>, Error> {
        check_is_strings(self.outputs().get(index))?;
        let own = &self.current.main.program.strings;
        let numbers = bytemuck::cast_slice::<_, u32>(self.stored_output(index)?);
        numbers
            .iter()
            .map(|&number| own.text(number).or_else(|| self.strings.text(number)).ok_or(Error::NoResult))
            .collect()
    }
}
