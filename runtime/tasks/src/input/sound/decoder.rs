//! Decodes WAV, FLAC, MP3 and Ogg Vorbis, a packet at a time.

use std::io::{Cursor, ErrorKind, Read};
use std::ops::RangeInclusive;
use std::panic::{AssertUnwindSafe, catch_unwind};

use symphonia::core::codecs::audio::well_known::*;
use symphonia::core::codecs::audio::{AudioCodecParameters, AudioDecoder};
use symphonia::core::errors::Error as DecodingError;
use symphonia::core::formats::probe::Hint;
use symphonia::core::formats::{FormatReader, TrackType};
use symphonia::core::io::{MediaSourceStream, ReadOnlySource};
use symphonia::core::packet::Packet;
use symphonia::core::units::{Duration, Timestamp};
use symphonia::default::{get_codecs, get_probe};

use super::RATES;
use crate::Error;
use crate::input::lookahead::Source;
use crate::input::lookahead::up_to;

/// Floats may clip a little, but beyond this they are the numbers of an integer format.
const MAX_PEAK: f32 = 64.0;
/// A recorder that writes to a pipe cannot know the length. It claims nearly 2 GiB (arecord, SoX, GStreamer) or 4 GiB.
const OPEN_ENDED_BYTES: [RangeInclusive<u64>; 2] = [0x7f00_0000..=0x8000_0000, 0xff00_0000..=0xffff_ffff];
/// The length that an MP3 file states is exact only to a few of its packets.
const MP3_SLACK_FRAMES: u64 = 4 * 1152;
/// Vorbis' blocks overlap, so their times need not join exactly.
const MAX_GAP_FRAMES: i64 = 1024;
/// How far behind its samples a WAV file is searched for another. Tags take far less.
const MAX_TRAILER_BYTES: u64 = 1 << 20;
/// Behind the samples, this much of anything is ignored.
const MAX_JUNK_BYTES: usize = 512;

/// Interleaved samples from -1 to 1.
pub(super) struct Decoder<'a> {
    packets: Packets<'a>,
    codec: Box<dyn AudioDecoder>,
    pub(super) rate: u32,
    pub(super) channels: usize,
    /// The samples of each channel so far, and how many the file says that it has.
    pub(super) frames: u64,
    stated_frames: Option<u64>,
    samples: Vec<f32>,
}

enum Packets<'a> {
    Compressed {
        reader: Box<dyn FormatReader + 'a>,
        track: u32,
        /// When the last packet ended.
        end: Option<i64>,
    },
    /// The samples behind a WAV header. Symphonia would wait for packets of a fixed size, and stop at a false length.
    Pcm { stream: MediaSourceStream<'a>, frame_bytes: u64, max_frames: u64 },
}

impl<'a> Decoder<'a> {
    pub(super) fn open(source: Source<'a>, is_wav: bool) -> Result<Self, Error> {
        guarded(|| Self::read_header(source, is_wav))
    }

    fn read_header(mut source: Source<'a>, is_wav: bool) -> Result<Self, Error> {
        if is_wav {
            let mut start = up_to(&mut source, 24)?;
            // The length of the whole file is not needed, and a recorder that is interrupted leaves a wrong one.
            start[4..8].fill(0xff);
            // Symphonia keeps channels as 32 bits, and takes more for fewer.
            if matches!(start[12..], [b'f', b'm', b't', b' ', .., low, high] if low > 31 || high > 0) {
                return Err(fault("it has more than 31 channels"));
            }
            source = Box::new(Cursor::new(start).chain(source));
        }
        let stream = MediaSourceStream::new(Box::new(ReadOnlySource::new(source)), Default::default());
        let reader =
            get_probe().probe(&Hint::new(), stream, Default::default(), Default::default()).map_err(damaged)?;
        let track = reader.default_track(TrackType::Audio).ok_or_else(|| fault("it has no sound that is known"))?;
        let parameters = track.codec_params.as_ref().and_then(|codec| codec.audio());
        let parameters = parameters.ok_or_else(|| fault("it has no sound that is known"))?;
        if parameters.codec == CODEC_ID_OPUS {
            return Err(Error::SoundFormat("Opus"));
        }
        let rate = parameters.sample_rate.unwrap_or(0);
        if !RATES.contains(&rate) {
            return Err(fault(format!("it has {rate} samples a second, and {RATES:?} are supported")));
        }
        let channels = parameters.channels.as_ref().map(|channels| channels.count()).filter(|&count| count > 0);
        let channels = channels.ok_or_else(|| fault("it has no channels"))?;
        let codec = get_codecs().make_audio_decoder(parameters, &Default::default()).map_err(damaged)?;

        let mut stated_frames = track.num_frames.filter(|&frames| frames > 0);
        let packets = match sample_bytes(parameters).filter(|_| is_wav) {
            Some(sample_bytes) => {
                let frame_bytes = sample_bytes * channels as u64;
                let is_real =
                    |frames: &u64| !OPEN_ENDED_BYTES.iter().any(|bytes| bytes.contains(&(frames * frame_bytes)));
                stated_frames = stated_frames.filter(is_real);
                let max_frames = parameters.max_frames_per_packet.unwrap_or(1);
                Packets::Pcm { stream: reader.into_inner(), frame_bytes, max_frames }
            }
            None => Packets::Compressed { track: track.id, reader, end: None },
        };
        Ok(Self { packets, codec, rate, channels, frames: 0, stated_frames, samples: Vec::new() })
    }

    /// The next samples, or `None` at the end. Of a WAV file, no more than `wanted_frames` are waited for.
    pub(super) fn next(&mut self, wanted_frames: usize) -> Result<Option<&[f32]>, Error> {
        let has_samples = guarded(|| {
            let Some(packet) = self.next_packet(wanted_frames as u64)? else { return Ok(false) };
            let decoded = self.codec.decode(&packet).map_err(damaged)?;
            if decoded.num_planes() != self.channels || decoded.spec().rate() != self.rate {
                return Err(fault("its rate or its channels change on the way"));
            }
            decoded.copy_to_vec_interleaved(&mut self.samples);
            Ok(true)
        })?;
        if !has_samples {
            return self.check_end().map(|()| None);
        }
        if !self.samples.iter().all(|sample| sample.is_finite()) {
            return Err(fault("a sample is not a finite number"));
        }
        if self.samples.iter().any(|sample| sample.abs() > MAX_PEAK) {
            return Err(fault("its floats reach far past 1; scale them to -1..1"));
        }
        self.frames += (self.samples.len() / self.channels) as u64;
        Ok(Some(&self.samples))
    }

    fn next_packet(&mut self, wanted_frames: u64) -> Result<Option<Packet>, Error> {
        match &mut self.packets {
            Packets::Compressed { reader, track, end } => {
                let packet = loop {
                    match reader.next_packet().map_err(damaged)? {
                        Some(packet) if packet.track_id == *track => break packet,
                        Some(_) => {}
                        None => return Ok(None),
                    }
                };
                let start = packet.pts.get();
                // The reader passes over damaged packets, and the decoder over those behind the stated length.
                if end.is_some_and(|end| start.saturating_sub(end) > MAX_GAP_FRAMES) {
                    return Err(fault(format!(
                        "a part is damaged or missing, after {:.2} s",
                        self.seconds(self.frames)
                    )));
                }
                if self.stated_frames.is_some_and(|stated| start > (stated + MP3_SLACK_FRAMES) as i64) {
                    return Err(fault(JOINED));
                }
                *end = Some(start.saturating_add_unsigned(packet.block_dur().get()));
                Ok(Some(packet))
            }
            Packets::Pcm { stream, frame_bytes, max_frames } => {
                let left = self.stated_frames.map_or(u64::MAX, |stated| stated - self.frames);
                let mut bytes = Vec::new();
                stream.take(wanted_frames.clamp(1, *max_frames).min(left) * *frame_bytes).read_to_end(&mut bytes)?;
                let frames = bytes.len() as u64 / *frame_bytes;
                bytes.truncate((frames * *frame_bytes) as usize);
                Ok((frames > 0).then(|| Packet::new(0, Timestamp::ZERO, Duration::from(frames), bytes)))
            }
        }
    }

    fn seconds(&self, frames: u64) -> f64 {
        frames as f64 / f64::from(self.rate)
    }

    fn check_end(&mut self) -> Result<(), Error> {
        let slack = if self.codec.codec_params().codec == CODEC_ID_MP3 { MP3_SLACK_FRAMES } else { 0 };
        match self.stated_frames {
            Some(stated) if self.frames + slack < stated => {
                let [found, stated] = [self.frames, stated].map(|frames| self.seconds(frames));
                return Err(fault(format!("it is cut short or damaged, and has {found:.2} of {stated:.2} s")));
            }
            Some(stated) if self.frames > stated + slack => return Err(fault(JOINED)),
            _ => {}
        }
        if let (Packets::Pcm { stream, .. }, Some(_)) = (&mut self.packets, self.stated_frames) {
            let mut trailer = up_to(&mut *stream, MAX_JUNK_BYTES)?;
            if trailer.len() == MAX_JUNK_BYTES && !is_tag_or_padding(&trailer) {
                let stated = self.seconds(self.frames);
                return Err(fault(format!("its header states {stated:.2} s, but more samples follow")));
            }
            stream.take(MAX_TRAILER_BYTES).read_to_end(&mut trailer)?;
            if trailer.windows(12).any(|bytes| bytes.starts_with(b"RIFF") && bytes.ends_with(b"WAVE")) {
                return Err(fault(JOINED));
            }
        }
        if self.frames == 0 { Err(fault("it has no samples")) } else { Ok(()) }
    }
}

const JOINED: &str = "it holds several recordings, one after another; give each as a file of its own";

/// A tag begins with its name, perhaps after a byte that makes the length even.
fn is_tag_or_padding(trailer: &[u8]) -> bool {
    let name = &trailer.strip_prefix(&[0]).unwrap_or(trailer)[..3];
    name.iter().all(|byte| byte.is_ascii_alphanumeric() || *byte == b'_') || trailer.iter().all(|&byte| byte == 0)
}

/// The bytes that one sample takes, if the sound is not compressed.
fn sample_bytes(parameters: &AudioCodecParameters) -> Option<u64> {
    match parameters.codec {
        CODEC_ID_PCM_U8 | CODEC_ID_PCM_ALAW | CODEC_ID_PCM_MULAW => Some(1),
        CODEC_ID_PCM_S16LE => Some(2),
        CODEC_ID_PCM_S24LE => Some(3),
        CODEC_ID_PCM_S32LE | CODEC_ID_PCM_F32LE => Some(4),
        CODEC_ID_PCM_F64LE => Some(8),
        _ => None,
    }
}

/// Symphonia panics on some damaged headers, which must not end the caller's program.
fn guarded<T>(decode: impl FnOnce() -> Result<T, Error>) -> Result<T, Error> {
    catch_unwind(AssertUnwindSafe(decode)).unwrap_or_else(|_| Err(fault("it is damaged")))
}

fn fault(cause: impl Into<String>) -> Error {
    Error::SoundDamaged(cause.into())
}

fn damaged(error: DecodingError) -> Error {
    match error {
        DecodingError::IoError(cause) if cause.kind() == ErrorKind::UnexpectedEof => fault("it is cut short"),
        DecodingError::ResetRequired => fault(JOINED),
        other => fault(other.to_string()),
    }
}
