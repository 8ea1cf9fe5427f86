//! Finds an input or an output by its position or its name.

use crate::{InputKey, TensorInfo};

/// A position from 0 or a name: a `usize`, a string, or an [`InputKey`].
pub trait TensorKey: sealed::Sealed {}

pub(crate) mod sealed {
    /// A key that borrows its name, so that looking it up allocates nothing.
    #[derive(Clone, Copy)]
    pub enum Key<'a> {
        Position(usize),
        Name(&'a str),
    }

    pub trait Sealed {
        fn key(&self) -> Key<'_>;
    }
}

use sealed::{Key, Sealed};

impl TensorKey for usize {}
impl TensorKey for str {}
impl TensorKey for String {}
impl TensorKey for InputKey {}
impl<K: TensorKey + ?Sized> TensorKey for &K {}

impl Sealed for usize {
    fn key(&self) -> Key<'_> {
        Key::Position(*self)
    }
}

impl Sealed for str {
    fn key(&self) -> Key<'_> {
        Key::Name(self)
    }
}

impl Sealed for String {
    fn key(&self) -> Key<'_> {
        Key::Name(self)
    }
}

impl Sealed for InputKey {
    fn key(&self) -> Key<'_> {
        match self {
            Self::Position(position) => Key::Position(*position),
            Self::Name(name) => Key::Name(name),
        }
    }
}

impl<K: TensorKey + ?Sized> Sealed for &K {
    fn key(&self) -> Key<'_> {
        K::key(self)
    }
}

impl Key<'_> {
    /// The position of the one of `tensors` that it means.
    pub(crate) fn position(self, tensors: &[TensorInfo]) -> Option<usize> {
        match self {
            Self::Position(position) => (position < tensors.len()).then_some(position),
            Self::Name(name) => tensors.iter().position(|tensor| tensor.name == name),
        }
    }
}

impl From<Key<'_>> for InputKey {
    fn from(key: Key) -> Self {
        match key {
            Key::Position(position) => position.into(),
            Key::Name(name) => name.into(),
        }
    }
}
