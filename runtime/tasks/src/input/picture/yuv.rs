//! The colours of cameras and video.

/// Fixed-point numbers have so many bits after the point.
const FRACTION_BITS: u32 = 16;

/// What the bytes of a YUV picture mean. The default is BT.601 with a limited range, which ffmpeg and V4L2 assume.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct YuvColours {
    /// Whether they follow BT.709, as HD video does, and not BT.601.
    pub is_bt709: bool,
    /// Whether black to white is 0 to 255, as in JPEG, and not 16 to 235.
    pub has_full_range: bool,
}

fn fixed(factor: f64) -> i32 {
    (factor * f64::from(1 << FRACTION_BITS)).round() as i32
}

fn level(fixed: i32) -> u8 {
    ((fixed + (1 << (FRACTION_BITS - 1))) >> FRACTION_BITS).clamp(0, 255) as u8
}

impl YuvColours {
    /// Takes a sample of luma to a level of grey, in fixed point.
    fn luma(self) -> impl Fn(u8) -> i32 {
        let (black, gain) = if self.has_full_range { (0, fixed(1.0)) } else { (16, fixed(255.0 / 219.0)) };
        move |luma| gain * (i32::from(luma) - black)
    }

    pub(super) fn to_grey(self, luma: &[u8]) -> Vec<u8> {
        luma.iter().copied().map(self.luma()).map(level).collect()
    }

    /// From three planes of one size.
    pub(super) fn to_rgb(self, [luma, blue, red]: &[Vec<u8>; 3]) -> Vec<u8> {
        // The shares of red and of blue in luma, from which the standards derive all else.
        let (red_share, blue_share) = if self.is_bt709 { (0.2126, 0.0722) } else { (0.299, 0.114) };
        let green_share = 1.0 - red_share - blue_share;
        let gain = if self.has_full_range { 2.0 } else { 2.0 * 255.0 / 224.0 };
        let red_to_red = fixed(gain * (1.0 - red_share));
        let blue_to_blue = fixed(gain * (1.0 - blue_share));
        let red_to_green = fixed(gain * (1.0 - red_share) * red_share / green_share);
        let blue_to_green = fixed(gain * (1.0 - blue_share) * blue_share / green_share);
        let grey_of = self.luma();
        let pixel = |((&luma, &blue), &red): ((&u8, &u8), &u8)| {
            let grey = grey_of(luma);
            let blue = i32::from(blue) - 128;
            let red = i32::from(red) - 128;
            let green = grey - red_to_green * red - blue_to_green * blue;
            [level(grey + red_to_red * red), level(green), level(grey + blue_to_blue * blue)]
        };
        Vec::from_iter(luma.iter().zip(blue).zip(red).map(pixel)).into_flattened()
    }
}
