//! Finds an input or an output by its position or its name.

use crate::{InputKey, Model, TensorInfo};

/// An input or an output, by its position from 0 or by its name: a `usize`, a string, or an [`InputKey`].
///
/// A name is that of the tensor, such as `serving_default_image:0`, or else the signature's for it, such as `image`.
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
    /// The position of the one that it means among the `inputs` of `model`.
    pub(crate) fn input_position(self, model: &Model, inputs: &[TensorInfo]) -> Option<usize> {
        self.position(inputs, || &model.aliases().inputs)
    }

    /// The position of the one that it means among the `outputs` of `model`.
    pub(crate) fn output_position(self, model: &Model, outputs: &[TensorInfo]) -> Option<usize> {
        self.position(outputs, || &model.aliases().outputs)
    }

    fn position<'a>(self, tensors: &[TensorInfo], aliases: impl FnOnce() -> &'a [Alias]) -> Option<usize> {
        match self {
            Self::Position(position) => (position < tensors.len()).then_some(position),
            Self::Name(name) => {
                let by_alias = || aliases().iter().find(|alias| alias.name == name).map(|alias| alias.position);
                tensors.iter().position(|tensor| tensor.name == name).or_else(by_alias)
            }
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

/// What a signature calls the inputs and the outputs of its graph.
#[derive(Default)]
pub(crate) struct Aliases {
    pub(crate) inputs: Vec<Alias>,
    pub(crate) outputs: Vec<Alias>,
}

pub(crate) struct Alias {
    pub(crate) name: String,
    position: usize,
}

impl Aliases {
    /// Those of the signature that `model` has chosen, or else of the first for its first graph, if it has one.
    pub(crate) fn of(model: &Model) -> Option<Self> {
        let parsed = model.parse().ok()?;
        let graph = parsed.subgraph(parsed.main()).ok()?;
        let signature = parsed.signatures().ok()?.flatten().find(|signature| match model.signature() {
            Some(chosen) => signature.name == chosen,
            None => signature.subgraph == parsed.main(),
        })?;
        let inputs = signature.inputs().ok()?.flatten();
        let outputs = signature.outputs().ok()?.flatten();
        Some(Self {
            inputs: inputs.filter_map(|(name, tensor)| Alias::new(name, tensor, graph.inputs.iter())).collect(),
            outputs: outputs.filter_map(|(name, tensor)| Alias::new(name, tensor, graph.outputs.iter())).collect(),
        })
    }
}

impl Alias {
    /// `name` for the tensor numbered `tensor`, if that is one of `tensors`.
    fn new(name: &str, tensor: u32, mut tensors: impl Iterator<Item = u32>) -> Option<Self> {
        Some(Self { name: name.into(), position: tensors.position(|number| number == tensor)? })
    }
}
