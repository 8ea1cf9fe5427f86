//! Reads a table up to a line that is clearly a row, which shows its delimiter and its width.

use super::cells::{Census, UNNAMED};
use super::lines::{Line, Lines, Splitter, filled};
use super::{Hints, fault};
use crate::Error;

/// Of two that fit a line equally well, the earlier is taken. `None` is a single column.
const DELIMITERS: [Option<u8>; 6] = [None, Some(b';'), Some(b'\t'), Some(b','), Some(b'|'), Some(b' ')];
/// How far the search goes.
pub(super) const MAX_LINES: usize = 200;
pub(super) const MAX_BYTES: usize = 4 << 20;
/// So many lines are read however long they are: two of headings, and a row.
const MIN_LINES: usize = 3;

/// The first lines of a table, without its comments. A `usize` for a line is its position among these.
pub(super) struct Search<'a, 's> {
    source: &'a mut Lines<'s>,
    pub(super) hints: Hints<'a>,
    pub(super) lines: Vec<Line>,
    /// The line in which the headings of `--columns` were found.
    pub(super) named: Option<NamedHeadings>,
    /// The last comment, in which NumPy writes the headings.
    comment: Option<Line>,
}

pub(super) struct NamedHeadings {
    pub(super) line: usize,
    delimiter: Option<u8>,
    positions: Vec<usize>,
}

/// A line that is a row, and its delimiter.
#[derive(Clone, Copy)]
pub(super) struct Sample {
    pub(super) line: usize,
    pub(super) delimiter: Option<u8>,
}

impl<'a, 's> Search<'a, 's> {
    pub(super) fn new(source: &'a mut Lines<'s>, hints: Hints<'a>) -> Self {
        Self { source, hints, lines: Vec::new(), named: None, comment: None }
    }

    /// Adds the next line that is no comment, if there is one and room for it.
    pub(super) fn read_line(&mut self) -> Result<bool, Error> {
        let bytes: usize = self.lines.iter().map(|line| line.text.len()).sum();
        while self.lines.len() < MAX_LINES && (self.lines.len() < MIN_LINES || bytes < MAX_BYTES) {
            let Some(line) = self.source.next()? else { break };
            match line.comment() {
                Some(text) => self.comment = Some(Line { text: text.into(), ..line }),
                None => {
                    self.lines.push(line);
                    return Ok(true);
                }
            }
        }
        Ok(false)
    }

    pub(super) fn cells(&self, line: usize, delimiter: Option<u8>) -> Vec<String> {
        Splitter::new(delimiter).cells(&self.lines[line].text)
    }

    /// Those of a line's `cells` that hold values, if it is a row.
    pub(super) fn chosen(&self, cells: &[String]) -> Vec<String> {
        let positions = match &self.named {
            Some(named) => Some(named.positions.clone()),
            None => self.hints.columns.and_then(|columns| columns.positions(cells).ok()),
        };
        match positions {
            Some(positions) => positions.iter().map(|&at| cells.get(at).cloned().unwrap_or_default()).collect(),
            None => filled(cells).to_vec(),
        }
    }

    /// The first line that is clearly a row, or else the last with anything like a value.
    pub(super) fn find_sample(&mut self) -> Result<Sample, Error> {
        let mut doubtful = None;
        while self.read_line()? {
            if self.look_for_named_headings() {
                doubtful = None;
            }
            let line = self.lines.len() - 1;
            if self.named.as_ref().is_some_and(|named| named.line == line) {
                continue;
            }
            let delimiter = self.best_delimiter(line);
            self.add_heading_of_row_names(line, delimiter);
            let census = Census::of(&self.chosen(&self.cells(line, delimiter)));
            // Between spaces, numbers and words are more often a title.
            let most_words = if delimiter == Some(b' ') { 0 } else { census.numbers.saturating_sub(1) };
            let is_full = census.numbers >= self.hints.first_width.max(1) && census.words <= most_words;
            if is_full || census.is_wordless() && census.numbers > 1 {
                return self.with_decimal_commas(Sample { line, delimiter });
            }
            if census.has_digits() || census.missing > 0 {
                doubtful = Some(Sample { line, delimiter });
            }
        }
        match (doubtful, self.lines.get(MAX_LINES - 1)) {
            (Some(sample), _) => Ok(sample),
            (None, Some(last)) => Err(fault(last.number, "no line so far has numbers")),
            (None, None) => Err(Error::NoRows),
        }
    }

    /// Whether the last line, or the comment above it, is the first to have all the headings of `--columns`.
    fn look_for_named_headings(&mut self) -> bool {
        let Some(columns) = self.hints.columns.filter(|columns| columns.has_headings() && self.named.is_none()) else {
            return false;
        };
        let line = self.lines.len() - 1;
        let found_in = |text: &str| {
            DELIMITERS.into_iter().find_map(|delimiter| {
                let positions = columns.positions(&Splitter::new(delimiter).cells(text)).ok()?;
                Some(NamedHeadings { line, delimiter, positions })
            })
        };
        self.named = found_in(&self.lines[line].text);
        if let Some(comment) = self.comment.take().filter(|_| self.named.is_none()) {
            self.named = found_in(&comment.text);
            if self.named.is_some() {
                self.lines.insert(line, comment);
            }
        }
        self.named.is_some()
    }

    /// The delimiter that makes the most sense of a whole line.
    fn best_delimiter(&self, line: usize) -> Option<u8> {
        if let Some(named) = &self.named {
            return named.delimiter;
        }
        let merit = |&delimiter: &Option<u8>| {
            let cells = self.cells(line, delimiter);
            let census = Census::of(&cells);
            let values = census.numbers + census.missing;
            let is_clean = census.words == 0 && values > 1;
            let matches_above = line > 0 && cells.len() > 1 && self.cells(line - 1, delimiter).len() == cells.len();
            // Dates and names have spaces and numbers in them, so spaces are the last resort.
            let is_usual = delimiter != Some(b' ') && (cells.len() > 1 || values == 1);
            (is_clean, matches_above, is_usual, values, std::cmp::Reverse(census.words))
        };
        // Of equals, the last is the maximum.
        DELIMITERS.into_iter().rev().max_by_key(merit).expect("there is a delimiter")
    }

    /// R's `write.table` quotes its headings and the names of its rows, and writes no heading at all above those.
    fn add_heading_of_row_names(&mut self, line: usize, delimiter: Option<u8>) {
        let Some((above, mark)) = line.checked_sub(1).zip(delimiter) else { return };
        let headings = self.cells(above, delimiter);
        let are_quoted = self.lines[above..=line].iter().all(|line| line.text.starts_with('"'));
        let is_one_short = headings.len() + 1 == self.cells(line, delimiter).len();
        if !(are_quoted && is_one_short && Census::of(&headings).words == headings.len()) {
            return;
        }
        self.lines[above].text.insert_str(0, &format!("\"{UNNAMED}\"{}", char::from(mark)));
        let headings = self.cells(above, delimiter);
        if let Some((named, columns)) = self.named.as_mut().zip(self.hints.columns) {
            named.positions = columns.positions(&headings).unwrap_or_default();
        }
    }

    /// If the model takes a single value, `0,5` can be one. Its heading shows that, or a whole number further down.
    fn with_decimal_commas(&mut self, sample: Sample) -> Result<Sample, Error> {
        let could_be = sample.delimiter == Some(b',') && self.hints.total_width == 1 && self.hints.columns.is_none();
        let cells = self.cells(sample.line, sample.delimiter);
        if !could_be || filled(&cells).len() == 1 || cells[0].is_empty() {
            return Ok(sample);
        }
        let one_column = Sample { delimiter: None, ..sample };
        let lacks_comma = |line: &Line| !line.text.contains(',');
        if let Some(above) = sample.line.checked_sub(1) {
            return Ok(if lacks_comma(&self.lines[above]) { one_column } else { sample });
        }
        while self.hints.decimal_mark.is_none() && !self.lines.iter().any(lacks_comma) {
            if !self.read_line()? {
                return Ok(sample);
            }
        }
        Ok(one_column)
    }
}
