//! Tells what kind of file an input is, by its content.

use std::io::Read;

use edgerun_model::Model;
use edgerun_session::TensorInfo;

use crate::file::read_limited;
use crate::{Error, PixelFormat, npy, photo};

/// By how much a file may exceed its tensor: room for a large, uncompressed photo.
const MAX_EXCESS_BYTES: usize = 512 << 20;

/// The data for one input tensor.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Input {
    /// Exactly as many bytes as the tensor takes.
    pub bytes: Vec<u8>,
    /// How the file was converted, if it was a photo.
    pub pixel_format: Option<PixelFormat>,
}

/// Reads a `.npy` file, a photo or raw bytes for `tensor`, which is the input of `model` at `position`.
pub fn read_input(file: impl Read, model: &Model<'_>, position: usize, tensor: &TensorInfo) -> Result<Input, Error> {
    let bytes = read_limited(file, tensor.byte_count().saturating_add(MAX_EXCESS_BYTES))?;
    if bytes.starts_with(npy::MAGIC) {
        return Ok(Input { bytes: npy::decode(&bytes, tensor)?, pixel_format: None });
    }
    let fits_as_raw = bytes.len() == tensor.byte_count();
    match photo::decode(&bytes) {
        Ok(Some(photo)) => {
            let format = PixelFormat::of_input(model, position, tensor)?;
            Ok(Input { bytes: format.tensor_of(&photo), pixel_format: Some(format) })
        }
        // Raw data can begin with a photo's signature by chance: that of BMP has only two bytes.
        _ if fits_as_raw => Ok(Input { bytes, pixel_format: None }),
        Err(error) => Err(error),
        Ok(None) if bytes.is_empty() => Err(Error::Empty),
        Ok(None) => Err(Error::RawLength { found_bytes: bytes.len(), needed: tensor.clone() }),
    }
}
