//! What a user can say that a stream holds.

use std::str::FromStr;

use super::picture::PixelLayout;
use super::sound::{RawSound, SampleEncoding};
use super::video::RawVideo;

/// What a stream's frames are.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum StreamFormat {
    /// Pictures with a byte for each channel of the model: `rgb24` or `gray`. They have the model's size, or this one.
    Pixels(Option<[u32; 2]>),
    /// Sound as `s16le`, at the model's rate.
    Samples,
    /// The bytes of each input in turn, used as they are.
    Tensors,
    /// Pictures in any layout.
    Video(RawVideo),
    /// One JPEG file after another.
    Mjpeg,
    /// YUV4MPEG2, which describes its own frames.
    Y4m,
    /// Sound at any rate, with any number of channels.
    Sound(RawSound),
}

const CHOICES: &str = "the choices are pixels, pixels:WIDTHxHEIGHT, samples and tensors; mjpeg and y4m; a layout and a \
    size, as in nv12:1280x720, with rgb, bgr, gray, nv12, i420 or yuyv; and samples:RATE:CHANNELS, or the same with \
    s32le or f32le";

impl FromStr for StreamFormat {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let text = text.to_ascii_lowercase();
        let words = Vec::from_iter(text.split(':'));
        match words[..] {
            ["pixels"] => Ok(Self::Pixels(None)),
            ["pixels", size] => Ok(Self::Pixels(Some(parse_size(size)?))),
            ["samples"] => Ok(Self::Samples),
            ["tensors"] => Ok(Self::Tensors),
            ["mjpeg" | "mjpg"] => Ok(Self::Mjpeg),
            ["y4m"] => Ok(Self::Y4m),
            [name, ref details @ ..] if let Some(layout) = PixelLayout::named(name) => video(layout, details),
            [name, ref details @ ..] if let Some(encoding) = SampleEncoding::named(name) => sound(encoding, details),
            _ => Err(CHOICES.into()),
        }
    }
}

fn parse_size(text: &str) -> Result<[u32; 2], String> {
    let size = text.split_once('x').and_then(|(width, height)| Some([width.parse().ok()?, height.parse().ok()?]));
    let size = size.ok_or(CHOICES)?;
    super::photo::check_size(size).map(|()| size).map_err(|error| error.to_string())
}

fn video(layout: PixelLayout, details: &[&str]) -> Result<StreamFormat, String> {
    let mut video = RawVideo::new(layout, None);
    for &detail in details {
        match detail {
            "bt601" | "bt709" => video.colours.is_bt709 = detail == "bt709",
            "limited" | "full" => video.colours.has_full_range = detail == "full",
            size => video.size = Some(parse_size(size)?),
        }
    }
    Ok(StreamFormat::Video(video))
}

fn sound(encoding: SampleEncoding, details: &[&str]) -> Result<StreamFormat, String> {
    let numbers = details.iter().flat_map(|detail| detail.split('x')).map(str::parse::<u32>);
    let sound = match numbers.collect::<Result<Vec<_>, _>>().map_err(|_| CHOICES)?[..] {
        [] => RawSound::new(encoding, None, None),
        [rate] => RawSound::new(encoding, Some(rate), None),
        [rate, channels] => RawSound::new(encoding, Some(rate), Some(channels as usize)),
        _ => return Err(CHOICES.into()),
    };
    sound.map(StreamFormat::Sound).map_err(|error| error.to_string())
}
