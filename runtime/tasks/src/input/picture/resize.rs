//! Resizes with the antialiased bilinear filter of Pillow, in SIMD.

use std::borrow::Cow;
use std::cell::RefCell;

use fast_image_resize::images::{TypedImage, TypedImageRef};
use fast_image_resize::pixels::{U8, U8x3};
use fast_image_resize::{FilterType, PixelTrait, ResizeAlg, ResizeOptions, Resizer};

/// Enough for a 4K frame and a model of 640 x 640.
const MAX_KEPT_BYTES: usize = 8 << 20;

thread_local! {
    /// It keeps its buffer from frame to frame, since fresh pages cost about as much as a pass over them.
    static RESIZER: RefCell<Resizer> = RefCell::default();
}

/// A rectangle of a picture, in pixels.
#[derive(Clone, Copy)]
pub(super) struct Region {
    pub(super) start: [f64; 2],
    pub(super) size: [f64; 2],
}

impl Region {
    pub(super) fn new(start: [u32; 2], size: [u32; 2]) -> Self {
        Self { start: start.map(f64::from), size: size.map(f64::from) }
    }

    /// The same in a plane that has one sample for so many pixels.
    pub(super) fn subsampled(self, steps: [u32; 2]) -> Self {
        let divided = |pair: [f64; 2]| [0, 1].map(|axis| pair[axis] / f64::from(steps[axis]));
        Self { start: divided(self.start), size: divided(self.size) }
    }
}

/// Rows of pixels of one or three bytes.
pub(super) struct Plane<'a> {
    pub(super) bytes: Cow<'a, [u8]>,
    pub(super) size: [u32; 2],
    pub(super) channels: usize,
}

impl Plane<'_> {
    pub(super) fn resized(&self, region: Region, size: [u32; 2]) -> Vec<u8> {
        // Naming the two types keeps the code for eleven others out of the program. Each takes about 90 kB.
        if self.channels == 1 { self.resized_as::<U8>(region, size) } else { self.resized_as::<U8x3>(region, size) }
    }

    fn resized_as<P: PixelTrait>(&self, Region { start, size: taken }: Region, [width, height]: [u32; 2]) -> Vec<u8> {
        let mut bytes = vec![0; width as usize * height as usize * self.channels];
        let source =
            TypedImageRef::<P>::from_buffer(self.size[0], self.size[1], &self.bytes).expect("a plane is whole");
        let mut target = TypedImage::<P>::from_buffer(width, height, &mut bytes).expect("it was made to fit");
        let options = ResizeOptions::new().resize_alg(ResizeAlg::Convolution(FilterType::Bilinear)).use_alpha(false);
        let options = options.crop(start[0], start[1], taken[0], taken[1]);
        RESIZER.with_borrow_mut(|resizer| {
            resizer.resize_typed(&source, &mut target, &options).expect("the region lies in the plane");
            if resizer.size_of_internal_buffers() > MAX_KEPT_BYTES {
                resizer.reset_internal_buffers();
            }
        });
        bytes
    }
}
