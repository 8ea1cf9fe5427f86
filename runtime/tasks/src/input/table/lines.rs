//! A table's text, line by line as it arrives, and the cells of a line.

use std::io::{BufRead, BufReader, ErrorKind};

use csv_core::{ReadFieldResult, Terminator};
use encoding_rs_io::DecodeReaderBytesBuilder;

use super::fault;
use crate::Error;
use crate::input::content::END_OF_FILE;
use crate::input::lookahead::{Lookahead, Source};

/// A line may be this long, and longer by so much for each value that the model takes.
const MAX_LINE_BYTES: usize = 1 << 20;
const MAX_VALUE_BYTES: usize = 64;

/// One line that is not blank. A quoted cell can make it several of the file's.
#[derive(Clone)]
pub(super) struct Line {
    /// Where it begins, counted from 1.
    pub(super) number: u64,
    pub(super) text: String,
    pub(super) follows_blank: bool,
}

impl Line {
    /// The text of a comment. A spreadsheet's `#N/A` is none.
    pub(super) fn comment(&self) -> Option<&str> {
        self.text.trim_start().strip_prefix('#').filter(|rest| rest.is_empty() || rest.starts_with(' '))
    }
}

pub(super) struct Lines<'a> {
    source: BufReader<Source<'a>>,
    count: u64,
    /// Whether the last line ended in `\r`, so that a `\n` would still belong to it. Looking ahead for that could wait.
    follows_return: bool,
    limit_bytes: usize,
}

impl<'a> Lines<'a> {
    /// For a table whose rows have up to `row_values` values.
    pub(super) fn new(start: Lookahead<'a>, row_values: usize) -> Self {
        // The decoder would wait for three bytes, which can be more than a live table's first row.
        let source: Source = match encoding_rs::Encoding::for_bom(start.bytes()) {
            Some(_) => Box::new(DecodeReaderBytesBuilder::new().build(start.rewound())),
            None => start.rewound(),
        };
        let limit_bytes = MAX_LINE_BYTES.saturating_add(row_values.saturating_mul(MAX_VALUE_BYTES));
        Self { source: BufReader::new(source), count: 0, follows_return: false, limit_bytes }
    }

    pub(super) fn next(&mut self) -> Result<Option<Line>, Error> {
        let mut follows_blank = false;
        let mut bytes = Vec::new();
        while self.append_line(&mut bytes)? {
            let number = self.count;
            let mut is_open = !bytes.starts_with(b"# ") && ends_in_quotes(&bytes, false);
            while is_open {
                bytes.push(b' ');
                let known = bytes.len();
                if !self.append_line(&mut bytes)? || bytes.len() > self.limit_bytes / 2 {
                    return Err(fault(number, "a quote is opened and never closed"));
                }
                is_open = ends_in_quotes(&bytes[known..], true);
            }
            // Headings may be in any encoding, since only numbers are used.
            let text = String::from_utf8_lossy(&bytes).trim_end_matches(char::from(END_OF_FILE)).to_owned();
            if !text.trim_matches(' ').is_empty() {
                return Ok(Some(Line { number, text, follows_blank }));
            }
            follows_blank = true;
            bytes.clear();
        }
        Ok(None)
    }

    /// Adds the next line without its ending, or returns false if there is none.
    fn append_line(&mut self, line: &mut Vec<u8>) -> Result<bool, Error> {
        let known = line.len();
        loop {
            let available = match self.source.fill_buf() {
                Err(error) if error.kind() == ErrorKind::Interrupted => continue,
                other => other?,
            };
            if available.is_empty() {
                self.count += 1;
                return Ok(line.len() > known);
            }
            if std::mem::take(&mut self.follows_return) && available[0] == b'\n' {
                self.source.consume(1);
                continue;
            }
            let end = available.iter().position(|byte| matches!(byte, b'\n' | b'\r'));
            let length = end.unwrap_or(available.len());
            line.extend_from_slice(&available[..length]);
            self.follows_return = available.get(length) == Some(&b'\r');
            self.source.consume(length + usize::from(end.is_some()));
            if line.len() > self.limit_bytes {
                return Err(fault(
                    self.count + 1,
                    format!("it is longer than the limit of {} bytes", self.limit_bytes),
                ));
            }
            if end.is_some() {
                self.count += 1;
                return Ok(true);
            }
        }
    }
}

/// Whether `line` ends within a quoted cell. A quote in the middle of a cell, as in `5" disk`, opens none.
fn ends_in_quotes(line: &[u8], mut is_open: bool) -> bool {
    let mut may_open = true;
    for &byte in line {
        match byte {
            // Two quotes in a row close the cell and open it again.
            b'"' if is_open || may_open => {
                is_open = !is_open;
                may_open = true;
            }
            b' ' => {}
            _ => may_open = matches!(byte, b',' | b';' | b'\t' | b'|'),
        }
    }
    is_open
}

/// Cuts lines into cells, at one delimiter.
pub(super) struct Splitter {
    /// `None` for a table of one column, in which a comma can be a decimal mark.
    pub(super) delimiter: Option<u8>,
    parser: csv_core::Reader,
}

impl Splitter {
    pub(super) fn new(delimiter: Option<u8>) -> Self {
        // Neither of these bytes is left in a line.
        let mut builder = csv_core::ReaderBuilder::new();
        builder.delimiter(delimiter.unwrap_or(b'\r')).terminator(Terminator::Any(b'\n'));
        Self { delimiter, parser: builder.build() }
    }

    /// The cells without their quotes and surrounding spaces. There is at least one.
    pub(super) fn cells(&mut self, line: &str) -> Vec<String> {
        let mut cells = Vec::new();
        let mut unquoted = vec![0; line.len() + 1];
        let mut length = 0;
        let mut rest = line.as_bytes();
        self.parser.reset();
        loop {
            let (outcome, read, written) = self.parser.read_field(rest, &mut unquoted[length..]);
            rest = &rest[read..];
            length += written;
            match outcome {
                ReadFieldResult::Field { .. } => {
                    let cell = String::from_utf8_lossy(&unquoted[..std::mem::take(&mut length)]);
                    // The parser keeps quotes that follow a space.
                    cells.push(cell.trim().trim_matches('"').to_owned());
                }
                ReadFieldResult::InputEmpty => {}
                ReadFieldResult::OutputFull | ReadFieldResult::End => break,
            }
        }
        if self.delimiter == Some(b' ') {
            cells.retain(|cell| !cell.is_empty());
        }
        cells.resize(cells.len().max(1), String::new());
        cells
    }
}

/// `cells` without the empty ones at their end, which spreadsheets add.
pub(super) fn filled(cells: &[String]) -> &[String] {
    &cells[..cells.iter().rposition(|cell| !cell.is_empty()).map_or(0, |last| last + 1)]
}
