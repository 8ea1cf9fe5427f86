//! What the Edge TPU Compiler puts inside its operator: programs, and the transfers that run them.

mod executable;
mod layer;

use edgerun_model::FlexMap;
use edgerun_model::flatbuffer::Table;

pub use executable::{Executable, Hint};
pub use layer::Layer;

/// The most inputs, and the most outputs, that a program may have.
pub const MAX_LAYERS: usize = 32;
/// The newest version of Google's runtime, whose formats are all known.
const RUNTIME_VERSION: i32 = 14;

/// Why a compiled model cannot run.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{0}")]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
pub struct Refusal(pub &'static str);

impl From<edgerun_model::Error> for Refusal {
    fn from(_: edgerun_model::Error) -> Self {
        Self("the compiled program is truncated or damaged")
    }
}

pub(crate) fn ensure(condition: bool, otherwise: &'static str) -> Result<(), Refusal> {
    if condition { Ok(()) } else { Err(Refusal(otherwise)) }
}

/// The programs of one operator, borrowed from the model.
#[derive(Clone, Copy)]
pub struct Package<'a> {
    /// The program that loads weights into the chip, if they stay there between inferences.
    pub caching: Option<Executable<'a>>,
    /// The program of every inference.
    pub main: Executable<'a>,
}

impl<'a> Package<'a> {
    /// Finds the programs in the operator's options. This is quick; [`Package::check`] is the thorough part.
    pub fn open(options: &'a [u8]) -> Result<Self, Refusal> {
        let options = FlexMap::parse(options)?;
        let bytes = options
            .bytes("4")?
            .filter(|bytes| bytes.get(4..8) == Some(b"DWN1"))
            .ok_or(Refusal("the operator holds no compiled program"))?;
        let package = Table::root(bytes)?;
        ensure(
            package.scalar(0, 0)? <= RUNTIME_VERSION,
            "the model was compiled for an Edge TPU runtime newer than 14",
        )?;
        let for_one_chip = package.scalar(5, 0)? != -1 && options.vector_length("7")?.unwrap_or(0) == 0;
        ensure(for_one_chip, "a package for several chips is not supported; compile the model into segments")?;

        let list = Table::root(package.span(1, 1)?.bytes)?.tables(0)?;
        let mut by_kind = [None; 3];
        for index in 0..list.len() {
            let executable = Executable::open(list.bytes(index, "executable")?)?;
            let slot = by_kind.get_mut(executable.kind()?).filter(|slot| slot.is_none());
            *slot.ok_or(Refusal("the package has two programs of one kind, or one of an unknown kind"))? =
                Some(executable);
        }
        match by_kind {
            [Some(main), None, None]
            | [None, Some(main), None]
            | [None, None, Some(main)]
            | [Some(main), Some(_), Some(_)] => Ok(Self { caching: None, main }),
            [None, caching @ Some(_), Some(main)] => Ok(Self { caching, main }),
            _ => Err(Refusal("the package's programs do not belong together")),
        }
    }

    /// Checks everything that running relies on, since a message that is abandoned half-way leaves the chip waiting.
    pub fn check(&self) -> Result<(), Refusal> {
        self.main.check()?;
        let Some(caching) = self.caching else { return Ok(()) };
        caching.check()?;
        ensure(
            caching.token() != 0 && caching.token() == self.main.token(),
            "the weights and the program have different caching tokens",
        )?;
        let only_loads =
            |hint| matches!(hint, Ok(Hint::Instructions(_) | Hint::Parameters(_) | Hint::Fence | Hint::Interrupt(_)));
        ensure(caching.hints().all(only_loads), "the program that loads the weights also moves tensors")
    }
}
