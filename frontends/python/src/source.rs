//! What the package hands a predictor.

use std::fs::File;
use std::path::PathBuf;

use edgerun::tasks::{PixelLayout, Pixels, Source};
use pyo3::prelude::*;
use pyo3::pybacked::PyBackedBytes;

use crate::value_error;

/// The classes of `_sources.py`, by their attributes.
#[derive(FromPyObject)]
pub enum Given<'py> {
    Picture { pixels: Bound<'py, PyAny>, size: [u32; 2], layout: String },
    Sound { floats: PyBackedBytes, rate: Option<u32>, channels: usize },
    Encoded { content: PyBackedBytes },
    Stored { path: PathBuf, format: Option<String> },
}

impl Given<'_> {
    /// The pixels of a picture, which stay in their array.
    pub fn pixels(&self) -> PyResult<Pixels<'_>> {
        let Self::Picture { pixels, size, layout } = self else { return Err(value_error("a picture is needed")) };
        let layout = PixelLayout::named(layout).ok_or_else(|| value_error(format!("there is no layout {layout:?}")))?;
        Pixels::new(bytes_of(pixels)?, *size, layout).map_err(value_error)
    }

    pub fn borrowed(&self) -> PyResult<Source<'_>> {
        if let Self::Picture { .. } = self { Ok(self.pixels()?.into()) } else { self.owned() }
    }

    /// For a stream, which reads it later, when the caller may have filled the array anew.
    pub fn owned(&self) -> PyResult<Source<'static>> {
        Ok(match self {
            Self::Picture { .. } => self.pixels()?.into_owned().into(),
            Self::Sound { floats, rate, channels } => {
                let samples = Vec::from_iter(floats.as_chunks().0.iter().map(|&word| f32::from_le_bytes(word)));
                Source::samples(&samples, *rate, *channels).map_err(value_error)?
            }
            Self::Encoded { content } => content.to_vec().into(),
            Self::Stored { path, format: None } => path.into(),
            Self::Stored { path, format: Some(format) } => Source::pipe(
                File::open(path)?,
                Some(format.parse::<edgerun::tasks::StreamFormat>().map_err(value_error)?),
            ),
        })
    }
}

/// The memory of a contiguous array of bytes. Copying a camera's frame would take half as long as resizing it, and the
/// stable ABI of Python 3.9 has no buffer protocol.
#[expect(unsafe_code, reason = "it reads memory that NumPy owns")]
fn bytes_of<'a>(array: &'a Bound<PyAny>) -> PyResult<&'a [u8]> {
    let interface = array.getattr("__array_interface__")?;
    let (address, _is_read_only): (usize, bool) = interface.get_item("data")?.extract()?;
    let length: usize = interface.get_item("shape")?.extract::<Vec<usize>>()?.iter().product();
    if interface.get_item("typestr")?.ne("|u1")? || !interface.get_item("strides")?.is_none() || address == 0 {
        return Err(value_error("a picture must be a contiguous array of uint8"));
    }
    // SAFETY: by NumPy's protocol, so many bytes lie at that address for as long as the array lives, which is for 'a. As
    // with NumPy's own functions, the caller must not write to it from another thread meanwhile.
    Ok(unsafe { std::slice::from_raw_parts(std::ptr::with_exposed_provenance(address), length) })
}
