//! Reads a table up to its first numbers, and finds its delimiter, its headings and its first row.
//!
//! A line that could be a faulty row is never skipped in silence. It is kept as a row, so that its fault is reported, or
//! it is skipped with a warning.

use std::collections::VecDeque;

use super::cells::{Census, count_from, have_fractions};
use super::lines::{Line, Lines, Splitter, filled};
use super::{Columns, DecimalMark, fault};
use crate::Error;

/// Of two that fit a line equally well, the earlier is taken. `None` is a single column.
const DELIMITERS: [Option<u8>; 6] = [None, Some(b';'), Some(b'\t'), Some(b','), Some(b'|'), Some(b' ')];
/// How far the search for a first row of numbers goes.
const MAX_LINES: usize = 200;
const MAX_BYTES: usize = 4 << 20;

/// What is known about the table beforehand.
#[derive(Clone, Copy)]
pub(super) struct Hints<'a> {
    /// The values of the first input, and those of all.
    pub(super) widths: [usize; 2],
    pub(super) columns: Option<&'a Columns>,
    pub(super) decimal_mark: Option<DecimalMark>,
}

pub(super) struct Preamble {
    pub(super) splitter: Splitter,
    /// The line of the headings, and its cells.
    pub(super) headings: Option<(u64, Vec<String>)>,
    /// The line and the cells of a row that shows the table's width. It is the first, unless that is faulty.
    pub(super) sample: (u64, Vec<String>),
    /// The rows that have been read on the way.
    pub(super) rows: VecDeque<Line>,
    pub(super) warnings: Vec<String>,
}

struct Search<'a, 's> {
    source: &'a mut Lines<'s>,
    hints: Hints<'a>,
    splitters: Vec<Splitter>,
    lines: Vec<Line>,
    /// Which of the splitters found the chosen headings, and in which of the lines.
    named: Option<(usize, usize)>,
    /// The last comment, in which NumPy writes the headings.
    comment: Option<Line>,
}

impl Preamble {
    pub(super) fn read(source: &mut Lines, hints: Hints) -> Result<Self, Error> {
        let splitters = DELIMITERS.into_iter().map(Splitter::new).collect();
        let mut search = Search { source, hints, splitters, lines: Vec::new(), named: None, comment: None };
        let sample = search.find_sample()?;
        let mut splitter = search.best_splitter(sample).0;
        if search.may_be_one_column(splitter) && search.is_one_column(sample)? {
            splitter = 0;
        }
        search.divide(sample, splitter)
    }
}

impl Search<'_, '_> {
    /// Adds the next line that is no comment, if there is one and room for it.
    fn read_line(&mut self) -> Result<bool, Error> {
        let bytes: usize = self.lines.iter().map(|line| line.text.len()).sum();
        while self.lines.len() < MAX_LINES && (self.lines.len() < 3 || bytes < MAX_BYTES) {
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

    fn cells(&mut self, line: usize, splitter: usize) -> Vec<String> {
        self.splitters[splitter].cells(&self.lines[line].text)
    }

    /// The cells of a line that hold values, if it is a row.
    fn chosen_cells(&mut self, line: usize, splitter: usize) -> Vec<String> {
        let cells = self.cells(line, splitter);
        let headings = self.named.map(|(splitter, line)| self.cells(line, splitter));
        match self.hints.columns.map(|columns| columns.positions(headings.as_ref().unwrap_or(&cells))) {
            Some(Ok(positions)) => positions.iter().map(|&at| cells.get(at).cloned().unwrap_or_default()).collect(),
            _ => filled(&cells).to_vec(),
        }
    }

    /// The splitter that finds the most numbers in a line, and what it finds.
    fn best_splitter(&mut self, line: usize) -> (usize, Census) {
        let candidates = self.named.map_or(0..DELIMITERS.len(), |(splitter, _)| splitter..splitter + 1);
        let found = Vec::from_iter(candidates.map(|at| (at, Census::of(&self.chosen_cells(line, at)))));
        let merit = |census: &Census| {
            let values = census.numbers + census.missing;
            (census.words == 0 && values > 1, values, std::cmp::Reverse(census.words))
        };
        found.into_iter().rev().max_by_key(|(_, census)| merit(census)).expect("there is a splitter")
    }

    /// The splitter with which `text` has all the chosen headings.
    fn splitter_with_headings(&mut self, text: &str) -> Option<usize> {
        let columns = self.hints.columns.filter(|columns| columns.has_headings() && self.named.is_none())?;
        self.splitters.iter_mut().position(|splitter| columns.positions(&splitter.cells(text)).is_ok())
    }

    /// The first line that is clearly a row, or else the last with anything like a value.
    fn find_sample(&mut self) -> Result<usize, Error> {
        let mut doubtful = None;
        while self.read_line()? {
            if let Some(comment) = self.comment.take()
                && let Some(splitter) = self.splitter_with_headings(&comment.text)
            {
                self.named = Some((splitter, self.lines.len() - 1));
                self.lines.insert(self.lines.len() - 1, comment);
            }
            let last = self.lines.len() - 1;
            if let Some(splitter) = self.splitter_with_headings(&self.lines[last].text.clone()) {
                self.named = Some((splitter, last));
                doubtful = None;
                continue;
            }
            let (_, census) = self.best_splitter(last);
            let is_full = census.numbers >= self.hints.widths[0] && census.numbers > census.words;
            if is_full || census.is_wordless() && census.numbers > 1 {
                return Ok(last);
            }
            if census.has_digits() || census.missing > 0 {
                doubtful = Some(last);
            }
        }
        let last = self.lines.last().ok_or(Error::NoRows)?.number;
        doubtful.ok_or(if self.lines.len() < MAX_LINES {
            Error::NoRows
        } else {
            fault(last, "no line so far has numbers")
        })
    }

    /// Whether commas could be decimal marks, as the model takes a single value.
    fn may_be_one_column(&self, splitter: usize) -> bool {
        DELIMITERS[splitter] == Some(b',') && self.hints.widths[1] == 1 && self.hints.columns.is_none()
    }

    /// One column with decimal commas differs from two by its heading, or by a whole number further down.
    fn is_one_column(&mut self, sample: usize) -> Result<bool, Error> {
        let lacks_comma = |line: &Line| !line.text.contains(',');
        if let Some(above) = sample.checked_sub(1) {
            return Ok(lacks_comma(&self.lines[above]));
        }
        if filled(&self.splitters[3].cells(&self.lines[sample].text)).len() == 1 {
            return Ok(false);
        }
        while self.hints.decimal_mark.is_none() && !self.lines.iter().any(lacks_comma) {
            if !self.read_line()? {
                return Ok(false);
            }
        }
        Ok(true)
    }

    /// Parts the lines into titles, headings and rows.
    fn divide(mut self, mut sample: usize, splitter: usize) -> Result<Preamble, Error> {
        let mut warnings = Vec::new();
        let mut headings = self.named.map(|(_, line)| line).or_else(|| self.find_headings(sample, splitter));
        if headings.is_none() && self.numbers_the_columns(sample, splitter, &mut warnings)? {
            headings = Some(sample);
            sample += 1;
        }
        let width = self.chosen_cells(sample, splitter).len();
        let mut rows = VecDeque::new();
        let mut has_begun = false;
        let mut doubtful = Vec::new();
        for at in 0..self.lines.len() {
            let cells = self.chosen_cells(at, splitter);
            let census = Census::of(&cells);
            let is_as_wide = cells.len() == width && self.has_chosen_columns(at, splitter);
            let is_row = match headings {
                Some(headings) if at == headings => false,
                Some(headings) if at < headings => self.named.is_none() && is_as_wide && census.is_wordless(),
                Some(_) => census.has_digits() || census.is_wordless(),
                None => {
                    let begins_with_number = Census::of(&cells[..cells.len().min(1)]).numbers > 0;
                    census.is_wordless() || begins_with_number || is_as_wide && census.has_digits()
                }
            };
            has_begun |= is_row || at == sample;
            let is_below_headings = headings.is_some_and(|headings| at > headings);
            if has_begun || census.is_empty() && (is_below_headings || headings.is_none() && rows.len() == at) {
                rows.push_back(self.lines[at].clone());
            } else if Some(at) == headings {
                let looks_like_row = census.has_digits() && !census.is_wordless() && self.named.is_none();
                doubtful.extend(looks_like_row.then_some(self.lines[at].number));
            } else if is_below_headings || is_as_wide && self.named.is_none() && !census.is_empty() {
                doubtful.push(self.lines[at].number);
            } else if headings.is_none() && at + 1 == sample && !self.lines[sample].follows_blank && cells.len() > 1 {
                warnings.push(format!(
                    "line {} is taken for a title, as it has {} cells and the rows have {width}",
                    self.lines[at].number,
                    cells.len()
                ));
            }
        }
        if !doubtful.is_empty() {
            let first = rows.front().map_or(0, |row| row.number);
            warnings.push(format!("all above line {first} is taken for headings, line {} among them", doubtful[0]));
        }
        let mut numbered = |line: usize| (self.lines[line].number, self.cells(line, splitter));
        let headings = headings.map(&mut numbered);
        let sample = numbered(sample);
        if let Some(columns) = self.hints.columns.filter(|columns| columns.has_headings() && self.named.is_none()) {
            let (line, cells) = headings.as_ref().unwrap_or(&sample);
            columns.positions(cells).map_err(|cause| fault(*line, cause))?;
        }
        Ok(Preamble { splitter: self.splitters.swap_remove(splitter), headings, sample, rows, warnings })
    }

    fn has_chosen_columns(&mut self, line: usize, splitter: usize) -> bool {
        let cells = self.cells(line, splitter);
        self.hints.columns.is_none_or(|columns| columns.has_headings() || columns.positions(filled(&cells)).is_ok())
    }

    /// The last line above `sample` that is as wide and has only words, or else the first that has mostly words.
    fn find_headings(&mut self, sample: usize, splitter: usize) -> Option<usize> {
        let width = self.chosen_cells(sample, splitter).len();
        let mut candidates = Vec::new();
        for at in 0..sample {
            let cells = self.chosen_cells(at, splitter);
            let census = Census::of(&cells);
            if cells.len() == width && census.words > census.numbers && self.has_chosen_columns(at, splitter) {
                candidates.push((at, census));
            }
        }
        let clean = candidates.iter().rfind(|(_, census)| !census.has_digits() && census.missing == 0);
        clean.or(candidates.first()).map(|(at, _)| *at)
    }

    /// Whether the line `sample` has the headings that pandas gives to columns without names: 0, 1, 2 and so on.
    fn numbers_the_columns(
        &mut self,
        sample: usize,
        splitter: usize,
        warnings: &mut Vec<String>,
    ) -> Result<bool, Error> {
        let cells = self.cells(sample, splitter);
        let cells = filled(&cells);
        let line = self.lines[sample].number;
        let is_above_index = cells.first().is_some_and(String::is_empty) && count_from(&cells[1..], 0);
        if is_above_index || cells.len() > 1 && count_from(cells, 0) {
            if sample + 1 == self.lines.len() && !self.read_line()? {
                return Ok(false);
            }
            if is_above_index {
                return Ok(true);
            }
            if cells.len() > 2 && have_fractions(&self.cells(sample + 1, splitter)) {
                warnings.push(format!("line {line} counts from 0, and is taken for headings"));
                return Ok(true);
            }
            warnings.push(format!("line {line} is taken for values; remove it if it only numbers the columns"));
        } else if cells.len() > 3 && count_from(cells, 1) {
            warnings.push(format!("line {line} is taken for values; remove it if it only numbers the columns"));
        }
        Ok(false)
    }
}
