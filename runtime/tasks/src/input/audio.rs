//! Decodes WAV files, and cuts them into the windows that a model takes.

use std::io::{Cursor, ErrorKind, Read};

use edgerun_model::Audio;
use edgerun_session::{TensorInfo, TensorType};
use rubato::audioadapter_buffers::direct::InterleavedSlice;
use rubato::{Async, FixedAsync, Resampler, SincInterpolationParameters};
use symphonia::core::errors::Error as DecodingError;
use symphonia::core::formats::FormatReader;
use symphonia::core::io::{MediaSourceStream, ReadOnlySource};
use symphonia::default::formats::WavReader;

use super::{Input, InputOptions, Origin, Series};
use crate::Error;
use crate::values::{Quantizer, is_float};

const DEFAULT_RATE: u32 = 16_000;
const RATES: std::ops::RangeInclusive<u32> = 1000..=768_000;
/// A shorter list without metadata is more likely features than samples.
const SHORTEST_UNDECLARED_WINDOW: usize = 4000;
/// Floats may clip a little, but beyond this they are the numbers of an integer format.
const MAX_PEAK: f32 = 64.0;
/// After resampling, over all channels.
const MAX_SAMPLES: f64 = (1 << 28) as f64;

/// Interleaved samples from -1 to 1.
pub(super) struct Sound {
    samples: Vec<f32>,
    channels: usize,
    rate: u32,
}

/// The sound in `file`, or `None` if it does not begin like sound.
pub(super) fn decode(file: &[u8]) -> Option<Result<Sound, Error>> {
    let other = match (file.get(..4)?, file.get(8..12)?) {
        (b"RIFF", b"WAVE") => return Some(decode_wav(file).map_err(Error::SoundDamaged)),
        (b"RF64" | b"RIFX", b"WAVE") => "RF64 or big-endian WAV",
        (b"FORM", b"AIFF" | b"AIFC") => "AIFF",
        (b"fLaC", _) => "FLAC",
        (b"OggS", _) => "Ogg",
        ([b'I', b'D', b'3', 2..=4], _) => "MP3",
        (_, b"M4A ") => "M4A",
        _ => return None,
    };
    Some(Err(Error::SoundFormat(other)))
}

/// The chunks with the format and the samples. The decoder is shown no others, and no length that the file lacks.
fn essential_chunks(file: &[u8]) -> Result<[&[u8]; 2], String> {
    // A program that writes to a pipe cannot know the length, and claims 2 or 4 GB.
    const OPEN_ENDED: usize = 0x7f00_0000;
    let (mut rest, mut format) = (&file[12..], None);
    while let Some((&[a, b, c, d, length @ ..], body)) = rest.split_first_chunk::<8>() {
        let length = u32::from_le_bytes(length) as usize;
        match (&[a, b, c, d], body.get(..length)) {
            (b"fmt ", Some(chunk @ [_, _, 1..=31, 0, ..])) if length <= 1024 => format = Some(chunk),
            (b"fmt ", Some(_)) => return Err("its format is damaged, or has more than 31 channels".into()),
            (b"data", None) if length < OPEN_ENDED => {
                return Err(format!("it is cut short, after {} of {length} bytes of sound", body.len()));
            }
            (b"data", chunk) => {
                // A recorder that is interrupted leaves the length 0.
                let samples = chunk.filter(|chunk| !chunk.is_empty() || body.starts_with(b"LIST")).unwrap_or(body);
                return Ok([format.ok_or("it does not state its format")?, samples]);
            }
            _ => {}
        }
        rest = body.get(length.saturating_add(length % 2)..).unwrap_or_default();
    }
    Err("it is cut short before its samples".into())
}

fn decode_wav(file: &[u8]) -> Result<Sound, String> {
    let is_end = |error: &DecodingError| matches!(error, DecodingError::IoError(cause) if cause.kind() == ErrorKind::UnexpectedEof);
    let explain = |error: DecodingError| error.to_string();
    let [format, data] = essential_chunks(file)?;
    let [format_length, data_length] = [format, data].map(|chunk| (chunk.len() as u32).to_le_bytes());
    let header =
        [b"RIFF\xff\xff\xff\xffWAVEfmt ", &format_length[..], format, &[0][..format.len() % 2], b"data", &data_length]
            .concat();
    let source =
        MediaSourceStream::new(Box::new(ReadOnlySource::new(Cursor::new(header).chain(data))), Default::default());
    let mut reader = WavReader::try_new(source, Default::default()).map_err(explain)?;
    let track = reader.tracks().first().ok_or("it has no sound")?;
    let parameters = track.codec_params.as_ref().and_then(|codec| codec.audio()).ok_or("it has no sound")?;
    let rate = parameters.sample_rate.unwrap_or(0);
    if !RATES.contains(&rate) {
        return Err(format!("it has {rate} samples a second, and {RATES:?} are supported"));
    }
    let mut decoder =
        symphonia::default::get_codecs().make_audio_decoder(parameters, &Default::default()).map_err(explain)?;

    let (mut sound, mut packet_samples) = (Sound { samples: Vec::new(), channels: 1, rate }, Vec::<f32>::new());
    loop {
        let packet = match reader.next_packet() {
            Ok(Some(packet)) => packet,
            Err(error) if !is_end(&error) => return Err(error.to_string()),
            _ => break,
        };
        let decoded = decoder.decode(&packet).map_err(explain)?;
        sound.channels = decoded.num_planes().max(1);
        decoded.copy_to_vec_interleaved(&mut packet_samples);
        sound.samples.extend(&packet_samples);
    }
    match sound.samples.len() {
        0 => Err("it has no samples".into()),
        _ if !sound.samples.iter().all(|sample| sample.is_finite()) => Err("a sample is not a finite number".into()),
        _ if sound.samples.iter().any(|sample| sample.abs() > MAX_PEAK) => {
            Err("its floats reach far past 1; scale them to -1..1".into())
        }
        _ => Ok(sound),
    }
}

impl Sound {
    /// Other counts than the model's are mixed to one channel, which each of the model's then gets.
    fn with_channels(self, channels: usize) -> Self {
        if channels == self.channels {
            return self;
        }
        let mixed =
            self.samples.chunks_exact(self.channels).map(|frame| frame.iter().sum::<f32>() / frame.len() as f32);
        Self { samples: mixed.flat_map(|sample| std::iter::repeat_n(sample, channels)).collect(), channels, ..self }
    }

    fn at_rate(self, rate: u32) -> Result<Vec<f32>, Box<dyn std::error::Error>> {
        if rate == self.rate {
            return Ok(self.samples);
        }
        let (ratio, frames) = (f64::from(rate) / f64::from(self.rate), self.samples.len() / self.channels);
        let filter = SincInterpolationParameters::default();
        let mut resampler = Async::<f32>::new_sinc(ratio, 1.0, &filter, 4096, self.channels, FixedAsync::Input)?;
        Ok(resampler
            .process_all(&InterleavedSlice::new(&self.samples, self.channels, frames)?, frames, None)?
            .take_data())
    }
}

/// The rate, channels and windows of an input that takes samples.
#[derive(Clone, Debug)]
pub(super) struct SoundFormat {
    tensor: TensorInfo,
    rate: u32,
    rate_origin: &'static str,
    channels: usize,
    /// In samples over all channels, as the window is the tensor's element count.
    pub(super) hop: usize,
}

impl SoundFormat {
    pub(super) fn new(tensor: &TensorInfo, declared: Option<Audio>, options: &InputOptions) -> Result<Self, Error> {
        let (rate, rate_origin) = match (options.sample_rate, declared.map(|audio| audio.sample_rate)) {
            (Some(rate), _) => (rate, "as given"),
            (None, Some(rate @ 1..)) => (rate, "from the model's metadata"),
            _ => (DEFAULT_RATE, "the default"),
        };
        let (channels, length) = (declared.map_or(1, |audio| audio.channels.max(1) as usize), tensor.element_count());
        let axes = Vec::from_iter(tensor.shape.iter().copied().filter(|&size| size != 1));
        let is_list = (axes == [length] || axes == [length / channels, channels]) && length.is_multiple_of(channels);
        let is_meant = declared.is_some() || options.sample_rate.is_some() || length >= SHORTEST_UNDECLARED_WINDOW;
        let holds_samples =
            is_float(tensor.element) || tensor.quantization.is_some() || tensor.element == TensorType::Int16;
        if !(is_list && length > 0 && is_meant && holds_samples && RATES.contains(&rate) && channels <= 64) {
            return Err(Error::NotASoundInput(tensor.clone()));
        }
        let frames =
            |seconds: f64| (seconds * f64::from(rate)).round().clamp(1.0, MAX_SAMPLES / channels as f64) as usize;
        let hop = options.hop_seconds.map_or(length, |seconds| frames(seconds) * channels);
        Ok(Self { tensor: tensor.clone(), rate, rate_origin, channels, hop })
    }

    pub(super) fn window(&self) -> usize {
        self.tensor.element_count()
    }

    fn seconds(&self, samples: usize) -> f64 {
        samples as f64 / self.channels as f64 / f64::from(self.rate)
    }

    pub(super) fn windows(&self, sound: Sound) -> Result<Input, Error> {
        let seconds = (sound.samples.len() / sound.channels) as f64 / f64::from(sound.rate);
        let most = MAX_SAMPLES * self.seconds(1);
        if seconds > most {
            return Err(Error::SoundTooLong { minutes: seconds / 60.0, most: most / 60.0 });
        }
        let samples = sound.with_channels(self.channels).at_rate(self.rate);
        self.input_of(&samples.map_err(|error| Error::SoundDamaged(error.to_string()))?, 0)
    }

    /// Windows over `samples`, which follow `before` others. The last is filled up with silence.
    pub(super) fn input_of(&self, samples: &[f32], before: u64) -> Result<Input, Error> {
        let (window, hop) = (self.window(), self.hop);
        let count = (samples.len().saturating_sub(window).div_ceil(hop) + 1).min(samples.len().div_ceil(hop).max(1));
        // Such a tensor holds the samples of a 16-bit file, and not fractions.
        let is_pcm =
            self.tensor.element == TensorType::Int16 && self.tensor.quantization.is_none_or(|given| given.scale == 1.0);
        let gain = if is_pcm { 32768.0 } else { 1.0 };
        let mut quantizer = Quantizer::rounding(&self.tensor);
        let padded = samples.iter().map(|&sample| gain * f64::from(sample)).chain(std::iter::repeat(0.0));
        quantizer.extend(padded.take((count - 1) * hop + window))?;

        let series =
            Series { stride: hop * (self.tensor.element.bits() / 8), ..Series::of(&self.tensor, quantizer.bytes) };
        let start = before as f64 / self.channels as f64 / f64::from(self.rate);
        let [hop, window, length] = [hop, window, samples.len()].map(|samples| self.seconds(samples));
        let conversion = format!(
            "sound becomes {} at {} Hz ({}), in windows of {window:.3} s every {hop:.3} s",
            if self.channels == 1 { "mono".into() } else { format!("{} channels", self.channels) },
            self.rate,
            self.rate_origin
        );
        let origin = Origin::Sound { start, hop, window, end: start + length };
        Ok(Input { conversion: Some(conversion), ..Input::new(vec![series], count, origin) })
    }
}
