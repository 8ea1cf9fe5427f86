use crate::UsbError;
use crate::package::Refusal;

/// Why the stick did not do what was asked.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
#[allow(missing_docs, reason = "the messages say what the fields are")]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
pub enum Error {
    /// A USB call failed.
    #[error("{cause} while {doing}")]
    Usb { doing: &'static str, cause: UsbError },
    /// A register did not reach the value that it should.
    #[error("register {address:#x} stayed at {value:#x}")]
    Stuck { address: u32, value: u64 },
    /// The stick said something that the protocol does not allow.
    #[error("{0}")]
    Protocol(&'static str),
    /// The chip stopped itself.
    #[error("the chip overheated and shut down")]
    Overheated,
    /// The chip reported a fault that spoils its results.
    #[error("the chip reported a fault (word {word:#x}, status {status:#x})")]
    Fault { word: u32, status: u64 },
    /// The stick is on a USB 1 link.
    #[error("the link is USB 1, which the stick does not work on")]
    TooSlow,
    /// An earlier call failed, which leaves the chip in an unknown state.
    #[error("the chip must be opened again after a failure")]
    NeedsOpening,
    /// The model or its tensors do not fit.
    #[error(transparent)]
    Model(#[from] Refusal),
    /// The chip works on, but how hot it is cannot be told.
    #[error("the temperature sensor gives no reading")]
    NoTemperature,
}

/// Names what a failed USB call was for.
pub(crate) trait Doing<T> {
    fn doing(self, doing: &'static str) -> Result<T, Error>;
}

impl<T> Doing<T> for Result<T, UsbError> {
    fn doing(self, doing: &'static str) -> Result<T, Error> {
        self.map_err(|cause| Error::Usb { doing, cause })
    }
}
