//! Tells a file with a signature, a table and raw data apart, from as few bytes as will do.
//!
//! The first byte that decides the matter does so, whatever follows. So a pipe gets the verdict of the whole file.

use std::io;

use super::lookahead::Lookahead;
use super::signature::{self, Format, Match};
use super::table::is_number;

/// No word of a heading is this long, while a bright picture has no separator at all.
const MAX_WORD_BYTES: usize = 1024;
/// The text that may stand above the first row of numbers: titles, and a heading for each value.
const MAX_TITLE_BYTES: usize = 64 << 10;
const MAX_HEADING_BYTES: usize = 32;
/// A dark grey picture is full of digits and commas, but has far more other words between them than a row has.
const WIDE_ROW_NUMBERS: usize = 64;
const MAX_WORDS_IN_WIDE_ROW: usize = 8;
const ESCAPE: u8 = 0x1b;
/// Ctrl-Z, with which old programs end a text file.
pub(super) const END_OF_FILE: u8 = 0x1a;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Content {
    Signed(Format),
    Table,
    Raw,
}

/// What the model makes of a source that has no signature.
#[derive(Clone, Copy)]
pub(super) struct Expectation {
    /// The fewest values that a table's row can have.
    pub(super) row_values: usize,
    /// The length of one raw frame.
    pub(super) frame_bytes: usize,
}

/// Reads until the format is known, or that there is none.
pub(super) fn format_of(start: &mut Lookahead) -> io::Result<Option<Format>> {
    loop {
        match signature::find(start.bytes(), start.is_complete()) {
            Match::Found(format) => return Ok(Some(format)),
            Match::Nothing => return Ok(None),
            Match::NeedsMore => start.read_more()?,
        }
    }
}

/// Reads until the content is known.
pub(super) fn content_of(start: &mut Lookahead, expected: Expectation) -> io::Result<Content> {
    if let Some(format) = format_of(start)? {
        return Ok(Content::Signed(format));
    }
    loop {
        if let Some(content) = table_or_raw(start.bytes(), start.is_complete(), expected) {
            return Ok(content);
        }
        start.read_more()?;
    }
}

/// `None` if it takes more than `start` to tell.
pub(super) fn table_or_raw(start: &[u8], is_complete: bool, expected: Expectation) -> Option<Content> {
    let decoded;
    let text = match encoding_rs::Encoding::for_bom(start) {
        Some((encoding, length)) => {
            decoded = encoding.decode_without_bom_handling(&start[length..]).0;
            // The last character may have been cut in two.
            decoded.trim_end_matches(char::REPLACEMENT_CHARACTER).as_bytes()
        }
        None => start,
    };
    let limit = MAX_TITLE_BYTES.saturating_add(expected.row_values.saturating_mul(MAX_HEADING_BYTES));
    let text = &text[..text.len().min(limit)];
    let is_wide = expected.row_values >= WIDE_ROW_NUMBERS;

    let mut line = Tally::default();
    let mut word_start = 0;
    for (at, &byte) in text.iter().enumerate() {
        let ends_line = matches!(byte, b'\n' | b'\r' | END_OF_FILE);
        // A serial port adds these: a NUL when it is opened, and the codes for a terminal's colours.
        let is_line_noise = match &text[at..] {
            [0] | [0, b'0'..=b'9' | b'A'..=b'Z' | b'a'..=b'z', ..] => at == 0 && expected.frame_bytes > 2,
            [ESCAPE] | [ESCAPE, b'[', ..] => true,
            _ => false,
        };
        if ends_line || matches!(byte, b',' | b';' | b'\t' | b' ' | b'|' | b'"') {
            line.add(&text[word_start..at]);
            word_start = at + 1;
        } else if byte.is_ascii_control() && !is_line_noise || at - word_start > MAX_WORD_BYTES {
            return Some(Content::Raw);
        }
        if (ends_line || is_wide) && line.is_row(expected) {
            return Some(Content::Table);
        }
        if byte == END_OF_FILE {
            return Some(Content::Raw);
        }
        if ends_line {
            line = Tally::default();
        }
    }

    if is_complete || text.len() == limit {
        line.add(&text[word_start..]);
        let ends_in_row = line.is_row(expected);
        // One or two bytes are digits too often to prove anything.
        let is_tiny_tensor = start.len() == expected.frame_bytes && start.len() <= 2;
        // Such text has no row that could be used, and the table's reader will say why.
        let has_lines = text.contains(&b'\n') && text.iter().any(u8::is_ascii_alphanumeric) && !is_mostly_binary(text);
        let is_table = ends_in_row && !is_tiny_tensor || has_lines && start.len() != expected.frame_bytes;
        return Some(if is_table { Content::Table } else { Content::Raw });
    }
    // A program may be waiting for the answer to a short frame, in which no control byte happens to occur. Headings
    // look like this only in an old code page of another script.
    (start.len().is_multiple_of(expected.frame_bytes) && is_mostly_binary(text)).then_some(Content::Raw)
}

/// The cells of a line so far.
#[derive(Default)]
struct Tally {
    numbers: usize,
    words: usize,
}

impl Tally {
    fn add(&mut self, cell: &[u8]) {
        let is_numeric = str::from_utf8(cell).is_ok_and(is_number);
        self.numbers += usize::from(is_numeric);
        self.words += usize::from(!is_numeric && !cell.is_empty());
    }

    fn is_row(&self, expected: Expectation) -> bool {
        match expected.row_values {
            WIDE_ROW_NUMBERS.. => self.numbers >= WIDE_ROW_NUMBERS && self.words <= MAX_WORDS_IN_WIDE_ROW,
            values => self.numbers >= values.clamp(1, 2),
        }
    }
}

/// Whether `bytes` are not UTF-8, and have more beyond ASCII than a few accents would explain.
fn is_mostly_binary(bytes: &[u8]) -> bool {
    let is_invalid = str::from_utf8(bytes).is_err_and(|error| error.error_len().is_some());
    is_invalid && 3 * bytes.iter().filter(|byte| !byte.is_ascii()).count() >= bytes.len()
}
