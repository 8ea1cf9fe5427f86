//! The outline of a JPEG file, which the decoder does not show.

const START_OF_SCAN: u8 = 0xda;
const END_OF_IMAGE: [u8; 2] = [0xff, 0xd9];
const APP1: u8 = 0xe1;
const APP2: u8 = 0xe2;

pub(super) struct Jpeg<'a> {
    file: &'a [u8],
    /// The marker and the content of each segment before the first scan.
    segments: Vec<(u8, &'a [u8])>,
    /// From that scan on. It is empty if the file ends earlier.
    scans: &'a [u8],
}

impl<'a> Jpeg<'a> {
    /// Segments are skipped whole, because a thumbnail inside one has markers of its own.
    pub(super) fn parse(file: &'a [u8]) -> Self {
        let mut segments = Vec::new();
        let mut rest = file.get(2..).unwrap_or_default();
        loop {
            rest = match rest {
                [] | [0xff, START_OF_SCAN, ..] => return Self { file, segments, scans: rest },
                [0xff, marker @ 0xc0..=0xfe, high, low, ..] => {
                    let end = 2 + usize::from(u16::from_be_bytes([*high, *low]));
                    segments.extend(rest.get(4..end).map(|content| (*marker, content)));
                    rest.get(end..).unwrap_or_default()
                }
                [_padding, after @ ..] => after,
            };
        }
    }

    /// The bytes up to and with the end marker, if there is one.
    pub(super) fn length(&self) -> Option<usize> {
        let end = memchr::memmem::find(self.scans, &END_OF_IMAGE)?;
        Some(self.file.len() - self.scans.len() + end + END_OF_IMAGE.len())
    }

    fn segment(&self, marker: u8, name: &[u8]) -> Option<&'a [u8]> {
        self.segments.iter().filter(|(found, _)| *found == marker).find_map(|(_, content)| content.strip_prefix(name))
    }

    pub(super) fn exif(&self) -> Option<&'a [u8]> {
        self.segment(APP1, b"Exif\0\0")
    }

    /// Whether it says that previews or maps follow it (CIPA DC-007).
    pub(super) fn is_multi_picture(&self) -> bool {
        self.segment(APP2, b"MPF\0").is_some()
    }

    /// Whether another picture of the same size begins anywhere after its header, even if it is itself cut short.
    pub(super) fn has_successor(&self) -> bool {
        /// Each try may have to pass over the rest of the file.
        const MAX_TRIES: usize = 4;
        let mut starts = memchr::memmem::find_iter(self.scans, &[0xff, 0xd8, 0xff]).take(MAX_TRIES);
        self.area().is_some() && starts.any(|start| Self::parse(&self.scans[start..]).area() == self.area())
    }

    /// How many pixels it has.
    pub(super) fn area(&self) -> Option<u32> {
        self.segments.iter().find_map(|segment| match *segment {
            (0xc0..=0xc3, &[_precision, a, b, c, d, ..]) => {
                Some(u32::from(u16::from_be_bytes([a, b])) * u32::from(u16::from_be_bytes([c, d])))
            }
            _ => None,
        })
    }
}
