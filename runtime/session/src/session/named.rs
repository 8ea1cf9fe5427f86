//! A session's tensors by name.

use super::Session;
use crate::names::Alias;
use crate::names::sealed::Key;
use crate::program::Program;
use crate::{Element, Error, TensorInfo};

impl Session {
    /// The position of the input called `name`, for the methods that take one.
    ///
    /// A name is that of the tensor, such as `serving_default_image:0`, or else the signature's for it, such as `image`.
    pub fn input_position(&self, name: &str) -> Result<usize, Error> {
        let Program { model, inputs, .. } = &*self.current.main.program;
        let position = Key::Name(name).input_position(model, inputs);
        position.ok_or_else(|| no_such_name("input", name, inputs, &model.aliases().inputs))
    }

    /// The position of the output called `name`, for the methods that take one.
    ///
    /// A name is that of the tensor, such as `StatefulPartitionedCall:0`, or else the signature's for it, such as `scores`.
    pub fn output_position(&self, name: &str) -> Result<usize, Error> {
        let Program { model, outputs, .. } = &*self.current.main.program;
        let position = Key::Name(name).output_position(model, outputs);
        position.ok_or_else(|| no_such_name("output", name, outputs, &model.aliases().outputs))
    }

    /// The elements of the input [called](Self::input_position) `name`. `T` must be its type.
    pub fn named_input<T: Element>(&self, name: &str) -> Result<&[T], Error> {
        self.input(self.input_position(name)?)
    }

    /// The elements of the input [called](Self::input_position) `name`, to fill. `T` must be its type.
    pub fn named_input_mut<T: Element>(&mut self, name: &str) -> Result<&mut [T], Error> {
        self.input_mut(self.input_position(name)?)
    }

    /// Copies `values` into the input [called](Self::input_position) `name`. They must have its type and its length.
    pub fn set_named_input<T: Element>(&mut self, name: &str, values: &[T]) -> Result<(), Error> {
        self.set_input(self.input_position(name)?, values)
    }

    /// The bytes of the input [called](Self::input_position) `name`.
    pub fn named_input_bytes(&self, name: &str) -> Result<&[u8], Error> {
        self.input_bytes(self.input_position(name)?)
    }

    /// The bytes of the input [called](Self::input_position) `name`, to fill.
    pub fn named_input_bytes_mut(&mut self, name: &str) -> Result<&mut [u8], Error> {
        self.input_bytes_mut(self.input_position(name)?)
    }

    /// The elements of the output [called](Self::output_position) `name`. `T` must be its type.
    pub fn named_output<T: Element>(&self, name: &str) -> Result<&[T], Error> {
        self.output(self.output_position(name)?)
    }

    /// The bytes of the output [called](Self::output_position) `name`.
    pub fn named_output_bytes(&self, name: &str) -> Result<&[u8], Error> {
        self.output_bytes(self.output_position(name)?)
    }
}

fn no_such_name(side: &'static str, name: &str, tensors: &[TensorInfo], aliases: &[Alias]) -> Error {
    let known = tensors.iter().map(|tensor| &tensor.name).chain(aliases.iter().map(|alias| &alias.name));
    Error::NoSuchName { side, name: name.into(), known: known.cloned().collect() }
}
