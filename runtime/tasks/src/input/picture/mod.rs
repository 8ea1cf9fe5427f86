//! From pixels in any layout to the tensor that a model takes.

mod fit;
mod format;
mod pixels;
mod resize;
mod yuv;

pub use fit::{Fit, Frame};
pub use format::ImageShape;
pub(super) use format::PixelFormat;
pub use pixels::{PixelLayout, Pixels};
pub use yuv::YuvColours;
