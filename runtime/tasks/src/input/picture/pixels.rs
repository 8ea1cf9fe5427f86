//! A picture in memory, as a camera or a library holds it.

use std::borrow::Cow;
use std::fmt;

use image::{DynamicImage, RgbImage};

use super::YuvColours;
use super::resize::{Plane, Region};
use crate::Error;
use crate::input::photo::check_size;

/// The order of a picture's bytes. Rows follow each other without gaps.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum PixelLayout {
    /// Red, green and blue for each pixel.
    Rgb,
    /// Blue, green and red, as in OpenCV.
    Bgr,
    /// Like `Rgb`, with a fourth byte that is ignored.
    Rgba,
    /// Like `Bgr`, with a fourth byte that is ignored.
    Bgra,
    /// One byte for each pixel.
    Grey,
    /// A plane of Y, and then U and V in turn for each 2 x 2 pixels.
    Nv12,
    /// Like `Nv12`, with V before U.
    Nv21,
    /// A plane of Y, and then a plane of U and one of V for each 2 x 2 pixels.
    I420,
    /// Like `I420`, with U and V for each 2 x 1 pixels.
    I422,
    /// Like `I420`, with U and V for each pixel.
    I444,
    /// Y, U, Y and V for each 2 x 1 pixels.
    Yuyv,
    /// U, Y, V and Y for each 2 x 1 pixels.
    Uyvy,
}

/// ffmpeg's name for each comes first, and then those of V4L2 and rpicam-vid.
const NAMES: [(PixelLayout, &[&str]); 12] = [
    (PixelLayout::Rgb, &["rgb24", "rgb"]),
    (PixelLayout::Bgr, &["bgr24", "bgr"]),
    (PixelLayout::Rgba, &["rgba", "rgb0"]),
    (PixelLayout::Bgra, &["bgra", "bgr0"]),
    (PixelLayout::Grey, &["gray", "grey"]),
    (PixelLayout::Nv12, &["nv12"]),
    (PixelLayout::Nv21, &["nv21"]),
    (PixelLayout::I420, &["yuv420p", "i420", "yuv420", "yu12"]),
    (PixelLayout::I422, &["yuv422p", "i422"]),
    (PixelLayout::I444, &["yuv444p", "i444"]),
    (PixelLayout::Yuyv, &["yuyv422", "yuyv", "yuy2"]),
    (PixelLayout::Uyvy, &["uyvy422", "uyvy"]),
];

impl PixelLayout {
    /// The layout that ffmpeg, V4L2 or rpicam-vid call `name`, such as `rgb24`, `bgr`, `nv12` or `yuyv`.
    pub fn named(name: &str) -> Option<Self> {
        let has_name = |names: &[&str]| names.iter().any(|known| known.eq_ignore_ascii_case(name));
        NAMES.iter().find(|(_, names)| has_name(names)).map(|(layout, _)| *layout)
    }

    /// How many pixels across and down share a sample of U and V. None if it is not YUV.
    pub(in crate::input) fn chroma_steps(self) -> Option<[u32; 2]> {
        match self {
            Self::Nv12 | Self::Nv21 | Self::I420 => Some([2, 2]),
            Self::I422 | Self::Yuyv | Self::Uyvy => Some([2, 1]),
            Self::I444 => Some([1, 1]),
            Self::Rgb | Self::Bgr | Self::Rgba | Self::Bgra | Self::Grey => None,
        }
    }

    /// The length of a picture of `size`, which must have been checked.
    pub(in crate::input) fn byte_count(self, size: [u32; 2]) -> usize {
        let chroma = self.chroma_steps().map_or(0, |steps| area(subsampled(size, steps)));
        match self {
            Self::Rgb | Self::Bgr => 3 * area(size),
            Self::Rgba | Self::Bgra => 4 * area(size),
            Self::Yuyv | Self::Uyvy => 4 * chroma,
            _ => area(size) + 2 * chroma,
        }
    }
}

/// As ffmpeg calls it.
impl fmt::Display for PixelLayout {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(NAMES.iter().find(|(layout, _)| layout == self).map_or("", |(_, names)| names[0]))
    }
}

fn area([width, height]: [u32; 2]) -> usize {
    width as usize * height as usize
}

fn subsampled(size: [u32; 2], steps: [u32; 2]) -> [u32; 2] {
    [0, 1].map(|axis| size[axis].div_ceil(steps[axis]))
}

/// One byte of each two. The compiler vectorizes a shift, but not an index that it does not know.
fn of_each_two(bytes: &[u8], offset: usize) -> Cow<'static, [u8]> {
    bytes.as_chunks().0.iter().map(|&pair| (u16::from_le_bytes(pair) >> (8 * offset)) as u8).collect()
}

fn of_each_four(bytes: &[u8], offset: usize) -> Cow<'static, [u8]> {
    bytes.as_chunks().0.iter().map(|&group| (u32::from_le_bytes(group) >> (8 * offset)) as u8).collect()
}

/// The bytes of a picture, borrowed or owned, with its size and its layout.
#[derive(Clone)]
pub struct Pixels<'a> {
    bytes: Cow<'a, [u8]>,
    size: [u32; 2],
    layout: PixelLayout,
    colours: YuvColours,
}

impl<'a> Pixels<'a> {
    /// A picture of `size`, which is its width and its height. `bytes` must have exactly the length that this takes.
    pub fn new(bytes: impl Into<Cow<'a, [u8]>>, size: [u32; 2], layout: PixelLayout) -> Result<Self, Error> {
        let bytes = bytes.into();
        check_size(size)?;
        let needed = layout.byte_count(size);
        if bytes.len() != needed {
            return Err(Error::PixelCount { found_bytes: bytes.len(), needed_bytes: needed, layout, size });
        }
        Ok(Self { bytes, size, layout, colours: YuvColours::default() })
    }

    /// Says what its bytes mean, if it is YUV.
    pub fn with_colours(self, colours: YuvColours) -> Self {
        Self { colours, ..self }
    }

    /// Its width and its height.
    pub fn size(&self) -> [u32; 2] {
        self.size
    }

    /// This with bytes of its own, which are copied if they were borrowed.
    pub fn into_owned(self) -> Pixels<'static> {
        Pixels { bytes: self.bytes.into_owned().into(), size: self.size, layout: self.layout, colours: self.colours }
    }

    pub(crate) fn is_borrowed(&self) -> bool {
        matches!(self.bytes, Cow::Borrowed(_))
    }

    /// Transparency is ignored.
    pub(in crate::input) fn of_decoded(picture: DynamicImage) -> Self {
        let size = [picture.width(), picture.height()];
        let (bytes, layout) = match picture.color().has_color() {
            true => (picture.into_rgb8().into_raw(), PixelLayout::Rgb),
            false => (picture.into_luma8().into_raw(), PixelLayout::Grey),
        };
        Self { bytes: bytes.into(), size, layout, colours: YuvColours::default() }
    }

    pub(crate) fn to_rgb(&self) -> RgbImage {
        let bytes = self.resized(Region::new([0; 2], self.size), self.size, 3);
        RgbImage::from_raw(self.size[0], self.size[1], bytes).expect("it was resized to fit")
    }

    /// A `region` at `size`, in RGB or with one channel of grey.
    ///
    /// YUV is converted after resizing, when a model's input has far fewer pixels than a camera's frame.
    pub(super) fn resized(&self, region: Region, size: [u32; 2], channels: usize) -> Vec<u8> {
        if let Some(steps) = self.layout.chroma_steps() {
            let luma = self.luma().resized(region, size);
            if channels == 1 {
                return self.colours.to_grey(&luma);
            }
            let [blue, red] = [0, 1].map(|which| self.chroma(which, steps).resized(region.subsampled(steps), size));
            return self.colours.to_rgb(&[luma, blue, red]);
        }
        let plane = |bytes, channels| Plane { bytes, size: self.size, channels }.resized(region, size);
        if self.layout == PixelLayout::Grey {
            return plane(Cow::Borrowed(&self.bytes), 1)
                .iter()
                .flat_map(|&level| [level; 3].into_iter().take(channels))
                .collect();
        }
        let triples: Cow<[u8]> = match self.layout {
            PixelLayout::Rgba | PixelLayout::Bgra => {
                Vec::from_iter(self.bytes.as_chunks().0.iter().map(|&[a, b, c, _]| [a, b, c])).into_flattened().into()
            }
            _ => Cow::Borrowed(&self.bytes),
        };
        let has_blue_first = matches!(self.layout, PixelLayout::Bgr | PixelLayout::Bgra);
        if channels == 1 {
            return plane(grey(&triples, has_blue_first).into(), 1);
        }
        let mut resized = plane(triples, 3);
        if has_blue_first {
            resized.as_chunks_mut::<3>().0.iter_mut().for_each(|pixel| pixel.swap(0, 2));
        }
        resized
    }

    fn luma(&self) -> Plane<'_> {
        // With an odd width, the packed layouts have one column to spare.
        let padded = [self.size[0].next_multiple_of(2), self.size[1]];
        let (bytes, size) = match self.layout {
            PixelLayout::Yuyv => (of_each_two(&self.bytes, 0), padded),
            PixelLayout::Uyvy => (of_each_two(&self.bytes, 1), padded),
            _ => (Cow::Borrowed(&self.bytes[..area(self.size)]), self.size),
        };
        Plane { bytes, size, channels: 1 }
    }

    /// U if `which` is 0, and V if it is 1.
    fn chroma(&self, which: usize, steps: [u32; 2]) -> Plane<'_> {
        let size = subsampled(self.size, steps);
        let after_luma = &self.bytes[area(self.size)..];
        let bytes = match self.layout {
            PixelLayout::Nv12 => of_each_two(after_luma, which),
            PixelLayout::Nv21 => of_each_two(after_luma, 1 - which),
            PixelLayout::Yuyv => of_each_four(&self.bytes, 1 + 2 * which),
            PixelLayout::Uyvy => of_each_four(&self.bytes, 2 * which),
            _ => Cow::Borrowed(&after_luma[which * area(size)..][..area(size)]),
        };
        Plane { bytes, size, channels: 1 }
    }
}

impl fmt::Debug for Pixels<'_> {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "Pixels({} x {} {})", self.size[0], self.size[1], self.layout)
    }
}

/// With the weights of ITU-R BT.601, as in Pillow, OpenCV and TensorFlow. The image crate's are those of BT.709.
fn grey(triples: &[u8], has_blue_first: bool) -> Vec<u8> {
    /// 0.299, 0.587 and 0.114, times 65,536.
    const WEIGHTS: [u32; 3] = [19_595, 38_470, 7471];
    let weights = if has_blue_first { [WEIGHTS[2], WEIGHTS[1], WEIGHTS[0]] } else { WEIGHTS };
    let luma = |&[first, second, third]: &[u8; 3]| {
        let sum = weights[0] * u32::from(first) + weights[1] * u32::from(second) + weights[2] * u32::from(third);
        ((sum + (1 << 15)) >> 16) as u8
    };
    triples.as_chunks().0.iter().map(luma).collect()
}
