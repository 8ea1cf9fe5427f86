//! Fits a picture into an input of another size, and remembers where it went.

use std::fmt;
use std::str::FromStr;

use super::Pixels;
use super::resize::Region;

/// What happens to a photo whose proportions are not the input's.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Fit {
    /// All of it is distorted to fill the input.
    Stretch,
    /// Its middle fills the input, and the rest is left out.
    Crop,
    /// All of it is centred in the input, between two bars.
    Letterbox,
}

impl FromStr for Fit {
    type Err = &'static str;

    fn from_str(name: &str) -> Result<Self, Self::Err> {
        match name.to_ascii_lowercase().as_str() {
            "stretch" => Ok(Self::Stretch),
            "crop" => Ok(Self::Crop),
            "letterbox" => Ok(Self::Letterbox),
            _ => Err("the choices are stretch, crop and letterbox"),
        }
    }
}

/// As a participle.
impl fmt::Display for Fit {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(match self {
            Self::Stretch => "stretched",
            Self::Crop => "cropped",
            Self::Letterbox => "letterboxed",
        })
    }
}

/// Where a photo lies in an input. Pairs are x, then y, and a *fraction* is of the input's width or height.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Frame {
    size: [u32; 2],
    /// The pixel of the photo at the input's corner, and how many the input spans.
    start: [f32; 2],
    span: [f32; 2],
}

impl Frame {
    /// A picture of `size` pixels that fills the input.
    pub fn whole(size: [u32; 2]) -> Self {
        Self { size, start: [0.0; 2], span: size.map(|side| side as f32) }
    }

    /// The upright photo's width and height.
    pub fn size(&self) -> [u32; 2] {
        self.size
    }

    /// The place in the photo's pixels that is nearest to `fraction`.
    pub fn point(&self, fraction: [f32; 2]) -> [f32; 2] {
        let place = self.place(fraction);
        [0, 1].map(|axis| place[axis].clamp(0.0, self.size[axis] as f32))
    }

    /// The place of `fraction` in the photo's pixels, even if that is outside the photo.
    pub(crate) fn place(&self, fraction: [f32; 2]) -> [f32; 2] {
        [0, 1].map(|axis| self.start[axis] + fraction[axis] * self.span[axis])
    }

    /// Like [`point`](Self::point), for a box: x_min, y_min, x_max, y_max.
    pub fn bounds(&self, [left, top, right, bottom]: [f32; 4]) -> [f32; 4] {
        let ([left, top], [right, bottom]) = (self.point([left, top]), self.point([right, bottom]));
        [left, top, right, bottom]
    }

    /// Where a place in the photo lies in the input, which is outside 0 to 1 if it was cropped off.
    pub(crate) fn fraction(&self, point: [f32; 2]) -> [f32; 2] {
        [0, 1].map(|axis| (point[axis] - self.start[axis]) / self.span[axis])
    }
}

impl Fit {
    /// The pixels of `photo` at `size`, with bars of the grey `fill`.
    pub(super) fn apply(self, photo: &Pixels, size: [u32; 2], channels: usize, fill: u8) -> (Vec<u8>, Frame) {
        let whole = photo.size();
        let scales = [0, 1].map(|axis| f64::from(size[axis]) / f64::from(whole[axis]));
        let scaled = |sides: [u32; 2], by: f64, most: [u32; 2]| {
            [0, 1].map(|axis| ((f64::from(sides[axis]) * by).round() as u32).clamp(1, most[axis]))
        };
        // This much of the photo goes into this much of the input, middle to middle.
        let (taken, filled) = match self {
            Self::Stretch => (whole, size),
            Self::Crop => (scaled(size, 1.0 / scales[0].max(scales[1]), whole), size),
            Self::Letterbox => (whole, scaled(whole, scales[0].min(scales[1]), size)),
        };
        let [from, to] =
            [(whole, taken), (size, filled)].map(|(outer, inner)| [0, 1].map(|axis| (outer[axis] - inner[axis]) / 2));
        let mut input = photo.resized(Region::new(from, taken), filled, channels);
        if filled != size {
            let bytes_in = |pixels: u32| pixels as usize * channels;
            let resized = std::mem::replace(&mut input, vec![fill; bytes_in(size[0]) * size[1] as usize]);
            let rows = input.chunks_exact_mut(bytes_in(size[0])).skip(to[1] as usize);
            for (row, part) in rows.zip(resized.chunks_exact(bytes_in(filled[0]))) {
                row[bytes_in(to[0])..][..part.len()].copy_from_slice(part);
            }
        }

        let step = [0, 1].map(|axis| taken[axis] as f32 / filled[axis] as f32);
        let start = [0, 1].map(|axis| from[axis] as f32 - to[axis] as f32 * step[axis]);
        (input, Frame { size: whole, start, span: [0, 1].map(|axis| size[axis] as f32 * step[axis]) })
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::PixelLayout;

    #[test]
    fn each_fit_places_the_photo_and_maps_back_to_it() {
        let photo = Pixels::new(vec![10, 20, 30, 40, 50, 60, 70, 80], [4, 2], PixelLayout::Grey).unwrap();
        let (pixels, frame) = Fit::Crop.apply(&photo, [2, 2], 1, 9);
        assert_eq!((pixels, frame.bounds([0.0, 0.0, 1.0, 1.0])), (vec![20, 30, 60, 70], [1.0, 0.0, 3.0, 2.0]));
        let (pixels, frame) = Fit::Letterbox.apply(&photo, [4, 4], 1, 9);
        assert_eq!(pixels, [[9; 4], [10, 20, 30, 40], [50, 60, 70, 80], [9; 4]].concat());
        assert_eq!(frame.bounds([0.25, 0.0, 0.5, 0.5]), [1.0, 0.0, 2.0, 1.0]);
        assert_eq!(frame.fraction([4.0, 2.0]), [1.0, 0.75]);
        assert_eq!(Fit::Stretch.apply(&photo, [8, 8], 1, 9).1.point([0.5, 0.5]), [2.0, 1.0]);
    }

    #[test]
    fn a_sliver_keeps_a_pixel() {
        let photo = Pixels::new(vec![7; 1000], [1000, 1], PixelLayout::Grey).unwrap();
        assert_eq!(Fit::Crop.apply(&photo, [2, 9], 1, 0).0, [7; 18]);
        assert_eq!(Fit::Letterbox.apply(&photo, [2, 3], 1, 0).0, [0, 0, 7, 7, 0, 0]);
    }
}
