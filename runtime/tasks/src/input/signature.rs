//! The first bytes by which file formats are known.
//!
//! Raw frames can begin with anything, and a live one must not wait for its successors. So each signature here is long
//! enough not to occur by chance, and further bytes are asked for only while one could still match.

use std::io::Cursor;

use symphonia::core::formats::probe::{Score, Scoreable};
use symphonia::core::io::{MediaSourceStream, ScopedStream};
use symphonia::default::formats::MpaReader;

/// What a signature announces. A name is for messages.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Format {
    Npy,
    Zip,
    Photo,
    Y4m,
    /// JPEG files between the boundaries of a multipart body, as network cameras send them.
    MjpegOverHttp,
    Wav,
    CompressedSound,
    OtherPhoto(&'static str),
    OtherSound(&'static str),
    /// Video, or a container that may hold it.
    Video(&'static str),
    /// A file that must be unpacked or exported first.
    Packed(&'static str),
}

/// What the start of a file shows.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Match {
    Found(Format),
    /// A signature could still match.
    NeedsMore,
    Nothing,
}

struct Signature {
    /// A `?` stands for any byte.
    magic: &'static [u8],
    format: Format,
    /// How many bytes `confirm` wants to see. It gets fewer only from a shorter file.
    length: usize,
    confirm: fn(&[u8]) -> bool,
}

const fn plain(magic: &'static [u8], format: Format) -> Signature {
    Signature { magic, format, length: magic.len(), confirm: |_| true }
}

const fn confirmed(magic: &'static [u8], format: Format, length: usize, confirm: fn(&[u8]) -> bool) -> Signature {
    Signature { magic, format, length, confirm }
}

/// Holds two of the longest frames of MP3, AAC or AC-3 as encoders write them.
const SOUND_FRAMES_BYTES: usize = 4096;
const TRANSPORT_PACKET_BYTES: usize = 188;

/// The first that matches counts.
const SIGNATURES: &[Signature] = {
    use Format::*;
    &[
        plain(crate::npy::MAGIC, Npy),
        plain(b"PK\x03\x04", Zip),
        plain(b"\x89PNG", Photo),
        plain(b"RIFF????WEBP", Photo),
        confirmed(b"\xff\xd8\xff", Photo, 5, has_jpeg_segment),
        // The high bytes of the pixels' offset and of the header's length.
        plain(b"BM???????????\0??\0\0", Photo),
        plain(b"GIF8?a", OtherPhoto("GIF")),
        plain(b"II*\0", OtherPhoto("TIFF")),
        plain(b"MM\0*", OtherPhoto("TIFF")),
        plain(b"qoif\0", OtherPhoto("QOI")),
        plain(b"v/1\x01", OtherPhoto("OpenEXR")),
        plain(b"\0\0\0\x0cjP  ", OtherPhoto("JPEG 2000")),
        plain(b"\0\0\0\x0cJXL ", OtherPhoto("JPEG XL")),
        plain(b"P7\nWIDTH", OtherPhoto("PNM")),
        confirmed(b"P4", OtherPhoto("PNM"), 12, has_pnm_size),
        confirmed(b"P5", OtherPhoto("PNM"), 12, has_pnm_size),
        confirmed(b"P6", OtherPhoto("PNM"), 12, has_pnm_size),
        plain(b"RIFF????WAVE", Wav),
        plain(b"fLaC", CompressedSound),
        plain(b"OggS", CompressedSound),
        confirmed(b"ID3", CompressedSound, 4, |start| matches!(start.get(3), Some(2..=4))),
        plain(b"RF64????WAVE", OtherSound("RF64")),
        plain(b"RIFX????WAVE", OtherSound("big-endian WAV")),
        plain(b"riff.\x91\xcf\x11", OtherSound("Wave64")),
        plain(b"FORM????AIF", OtherSound("AIFF")),
        plain(b"caff\0\x01", OtherSound("CAF")),
        plain(b".snd\0", OtherSound("AU")),
        plain(b"#!AMR", OtherSound("AMR")),
        plain(b"wvpk???\0", OtherSound("WavPack")),
        confirmed(b"\x0b\x77", OtherSound("AC-3"), SOUND_FRAMES_BYTES, has_second_ac3_frame),
        confirmed(b"\xff\xf1", OtherSound("AAC"), SOUND_FRAMES_BYTES, has_second_adts_frame),
        confirmed(b"\xff\xf9", OtherSound("AAC"), SOUND_FRAMES_BYTES, has_second_adts_frame),
        // Layer III of MPEG 1, 2 and 2.5, without a checksum and with one.
        mp3(b"\xff\xfb"),
        mp3(b"\xff\xfa"),
        mp3(b"\xff\xf3"),
        mp3(b"\xff\xf2"),
        mp3(b"\xff\xe3"),
        mp3(b"\xff\xe2"),
        confirmed(b"\xff\xfd", OtherSound("MP2"), SOUND_FRAMES_BYTES, has_second_mp2_frame),
        confirmed(b"\xff\xf5", OtherSound("MP2"), SOUND_FRAMES_BYTES, has_second_mp2_frame),
        plain(b"\0\0\0?ftypM4A ", OtherSound("M4A")),
        plain(b"\0\0\0?ftypavi", OtherPhoto("AVIF")),
        plain(b"\0\0\0?ftyphe", OtherPhoto("HEIC")),
        plain(b"\0\0\0?ftypm?f1", OtherPhoto("HEIC")),
        plain(b"\0\0\0?ftyp", Video("MP4")),
        plain(b"YUV4MPEG2", Y4m),
        plain(b"RIFF????AVI ", Video("AVI")),
        plain(b"\x1a\x45\xdf\xa3", Video("Matroska or WebM")),
        plain(b"\x30\x26\xb2\x75", Video("ASF")),
        plain(b"FLV\x01", Video("FLV")),
        plain(b"DKIF\0", Video("IVF")),
        plain(b"nut/multimedia", Video("NUT")),
        confirmed(b"\0\0\x01\xba", Video("MPEG"), 32, has_second_start_code),
        confirmed(b"\0\0\x01\xb3", Video("MPEG"), 256, has_second_start_code),
        confirmed(b"\0\0\0\x01", Video("H.264 or H.265"), 128, is_annex_b),
        confirmed(b"G@", Video("MPEG-TS"), 2 * TRANSPORT_PACKET_BYTES + 1, is_transport_stream),
        confirmed(b"\0\0\x01\xb0", Video("MPEG"), 32, has_second_start_code),
        confirmed(b"\x1f\x8b\x08", Packed("gzip"), 4, |start| matches!(start.get(3), Some(0 | 8))),
        plain(b"\x28\xb5\x2f\xfd", Packed("Zstandard")),
        plain(b"\xfd7zXZ\0", Packed("xz")),
        plain(b"BZh?1AY&SY", Packed("bzip2")),
        plain(b"PAR1\x15", Packed("Parquet")),
        plain(b"\x89HDF", Packed("HDF5")),
        plain(b"\xd0\xcf\x11\xe0", Packed("old Excel")),
        plain(b"%PDF-", Packed("PDF")),
    ]
};

const fn mp3(sync: &'static [u8]) -> Signature {
    confirmed(sync, Format::CompressedSound, SOUND_FRAMES_BYTES, has_second_mp3_frame)
}

/// The format of a file that begins with `start`, which `is_complete` if nothing follows.
pub(super) fn find(start: &[u8], is_complete: bool) -> Match {
    // An MP4 file begins with the length of a short box. Any other fourth byte is that of a round float, such as 2.0.
    if let [0, 0, 0, length, ..] = start
        && ![1, 0x0c, 0x10, 0x14, 0x18, 0x1c, 0x20, 0x24, 0x28, 0x2c].contains(length)
    {
        return Match::Nothing;
    }
    // An ESP32 camera ends a line before its first boundary.
    let line = start.strip_prefix(b"\r").unwrap_or(start);
    let line = line.strip_prefix(b"\n").unwrap_or(line);
    if b"--".starts_with(&line[..line.len().min(2)]) && !start.is_empty() {
        return multipart(line, is_complete);
    }
    for signature in SIGNATURES {
        if !signature.magic.iter().zip(start).all(|(&wanted, &found)| wanted == b'?' || wanted == found) {
            continue;
        }
        if start.len() < signature.length && !is_complete {
            return Match::NeedsMore;
        }
        let seen = &start[..start.len().min(signature.length)];
        if seen.len() >= signature.magic.len() && (signature.confirm)(seen) {
            return Match::Found(signature.format);
        }
    }
    Match::Nothing
}

fn has_jpeg_segment(start: &[u8]) -> bool {
    matches!(start, [_, _, _, 0xc0..=0xc4 | 0xdb | 0xdd | 0xe0..=0xef | 0xfe, 0..=0xfd])
        || matches!(start, [_, _, _, 0xe1 | 0xe2, _])
}

/// A comment, or a width and a height. A column headed "P5" has one number on each line.
fn has_pnm_size(start: &[u8]) -> bool {
    let [_, _, b'\n' | b' ', rest @ ..] = start else { return false };
    let digits = rest.iter().take_while(|byte| byte.is_ascii_digit()).count();
    matches!((digits, &rest[digits..]), (0, [b'#', ..]) | (1.., [b' ', b'1'..=b'9', ..]))
}

fn has_second_mp3_frame(start: &[u8]) -> bool {
    // No encoder asks for emphasis, while a picture of one colour repeats its first byte here.
    let has_emphasis = start.get(3).is_none_or(|byte| byte & 0b11 != 0);
    let mut stream = MediaSourceStream::new(Box::new(Cursor::new(start)), Default::default());
    let score = MpaReader::score(ScopedStream::new(&mut stream, start.len() as u64));
    !has_emphasis && matches!(score, Ok(Score::Supported(u8::MAX)))
}

/// ISO/IEC 13818-7, 6.2: a frame states its length in 13 bits, and the next begins with the same three bytes.
fn has_second_adts_frame(start: &[u8]) -> bool {
    const HEADER_BYTES: usize = 7;
    let Some(&[_, _, _, high, middle, low]) = start.first_chunk() else { return false };
    let length = usize::from(high & 0b11) << 11 | usize::from(middle) << 3 | usize::from(low >> 5);
    length > HEADER_BYTES && start.get(length..).is_some_and(|next| next.starts_with(&start[..3]))
}

/// ATSC A/52, 5.3: after the sync word come a checksum, and then the same fields in each frame.
fn has_second_ac3_frame(start: &[u8]) -> bool {
    header_recurs(start, &[0xff, 0xff, 0, 0, 0, 0xff, 0xff])
}

/// ISO/IEC 11172-3, 2.4.1.3: only the bits for padding and for joint stereo change from frame to frame.
fn has_second_mp2_frame(start: &[u8]) -> bool {
    header_recurs(start, &[0xff, 0xff, 0xfd, 0xcf])
}

/// Whether the bits of `mask` at the start are found again, and no sooner than a frame could have ended.
fn header_recurs(start: &[u8], mask: &[u8]) -> bool {
    const SHORTEST_FRAME_BYTES: usize = 96;
    let is_like_first = |header: &[u8]| (0..mask.len()).all(|at| (header[at] ^ start[at]) & mask[at] == 0);
    let next = start.windows(mask.len()).enumerate().skip(1).find(|(_, header)| is_like_first(header));
    next.is_some_and(|(distance, _)| distance >= SHORTEST_FRAME_BYTES)
}

fn has_second_start_code(start: &[u8]) -> bool {
    start[4..].windows(4).any(|bytes| matches!(bytes, [0, 0, 1, 0xb2..=0xff]))
}

/// A parameter set or a delimiter comes first, and it is short.
fn is_annex_b(start: &[u8]) -> bool {
    let is_first_unit = matches!(start[4..], [0x09 | 0x27 | 0x47 | 0x67, ..] | [0x40 | 0x46, 0x01, ..]);
    is_first_unit && start[4..].windows(3).any(|bytes| bytes == [0, 0, 1])
}

/// The first packet holds one of the tables with the lowest numbers, and each begins with the same byte.
fn is_transport_stream(start: &[u8]) -> bool {
    start.len() > 2 * TRANSPORT_PACKET_BYTES
        && matches!(start[2], 0x00 | 0x11)
        && start.iter().step_by(TRANSPORT_PACKET_BYTES).all(|&byte| byte == b'G')
}

/// As web cameras serve their pictures: a line with a boundary of up to 70 characters (RFC 2046), and then headers.
fn multipart(start: &[u8], is_complete: bool) -> Match {
    const MAX_BOUNDARY_LINE_BYTES: usize = 74;
    const HEADER: &[u8] = b"content-";
    let second_line = match start.iter().take(MAX_BOUNDARY_LINE_BYTES).position(|&byte| byte == b'\n') {
        Some(end) => &start[end + 1..],
        None if start.len() < MAX_BOUNDARY_LINE_BYTES
            && !start.iter().any(|byte| byte.is_ascii_control() && *byte != b'\r') =>
        {
            &[]
        }
        None => return Match::Nothing,
    };
    let known = second_line.len().min(HEADER.len());
    match second_line[..known].eq_ignore_ascii_case(&HEADER[..known]) {
        true if known == HEADER.len() => Match::Found(Format::MjpegOverHttp),
        true if !is_complete => Match::NeedsMore,
        _ => Match::Nothing,
    }
}
