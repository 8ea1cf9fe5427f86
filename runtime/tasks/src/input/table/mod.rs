//! Tables of real numbers, as spreadsheets and scripts save them, with a row for each invocation.
//!
//! Rows are read one at a time, so a table can be endless. All that is decided about it follows from the lines so far.

mod cells;
mod columns;
mod layout;
mod lines;
mod number;
mod preamble;
mod search;

use std::collections::VecDeque;

use cells::{have_fractions, is_total};
pub use columns::Columns;
use edgerun_session::TensorInfo;
use layout::Layout;
use lines::{Line, Lines, Splitter};
pub use number::DecimalMark;
pub(super) use number::is_number;
use number::{Notation, Number};
use preamble::{Preamble, SplitLine};

use super::lookahead::Lookahead;
use super::{Input, InputOptions, Origin, Series, clamping_warning};
use crate::Error;
use crate::values::Quantizer;

/// What is known about a table beforehand.
#[derive(Clone, Copy)]
struct Hints<'a> {
    /// The values of the first input, and those of all. A row has one of these widths.
    first_width: usize,
    total_width: usize,
    columns: Option<&'a Columns>,
    decimal_mark: Option<DecimalMark>,
}

impl Hints<'_> {
    fn fits(&self, width: usize) -> bool {
        width == self.first_width || width == self.total_width
    }
}

/// The rows of one table.
pub(super) struct Rows<'a> {
    lines: Lines<'a>,
    /// Those that have been read ahead.
    waiting: VecDeque<Line>,
    splitter: Splitter,
    layout: Layout,
    notation: Notation,
    conversion: Option<String>,
    /// For the next row to carry.
    warnings: Vec<String>,
    reported: Vec<Oddity>,
    /// Whether a blank line would lie within the table, and not above it.
    has_begun: bool,
    /// The first line, while it is all that has been read of a single column without a heading.
    lone_zero: Option<u64>,
}

/// What is worth a warning, but only at the first line that has it.
#[derive(Clone, Copy, PartialEq)]
enum Oddity {
    EmptyRow,
    Total,
    NotFinite,
    Clamped,
}

impl<'a> Rows<'a> {
    /// Rows fill the first of `tensors`, or all of them if they are that wide.
    pub(super) fn open(start: Lookahead<'a>, tensors: &[TensorInfo], options: &InputOptions) -> Result<Self, Error> {
        let hints = Hints {
            first_width: tensors[0].element_count(),
            total_width: tensors.iter().map(TensorInfo::element_count).sum(),
            columns: options.columns.as_ref(),
            decimal_mark: options.decimal_mark,
        };
        let mut lines = Lines::new(start, hints.total_width);
        let mut preamble = Preamble::read(&mut lines, hints)?;
        let layout = Layout::new(&mut preamble, tensors, hints)?;
        let headings = preamble.headings.as_ref();
        if let Some(SplitLine { number: line, cells }) = headings.filter(|_| options.columns.is_none()) {
            preamble.warnings.extend(layout.misplaced_heading(cells).map(|cause| format!("line {line}: {cause}")));
        }
        // That is how pandas heads a series without a name.
        let lone_zero = (headings.is_none() && preamble.sample.cells == ["0"]).then_some(preamble.sample.number);
        Ok(Self {
            conversion: headings.map(|headings| layout.description(&headings.cells)),
            lines,
            waiting: preamble.rows,
            notation: Notation::new(options.decimal_mark, preamble.delimiter),
            splitter: Splitter::new(preamble.delimiter),
            layout,
            warnings: preamble.warnings,
            reported: Vec::new(),
            has_begun: preamble.headings.is_some(),
            lone_zero,
        })
    }

    /// How many inputs a row fills.
    pub(super) fn width(&self) -> usize {
        self.layout.tensors.len()
    }

    pub(super) fn next(&mut self) -> Result<Option<Input>, Error> {
        // Spreadsheets end a table with empty rows. Before a further row, one could also be a row of missing values.
        let mut empty_row = None;
        loop {
            let line = match self.waiting.pop_front() {
                Some(line) => line,
                None => match self.lines.next()? {
                    Some(line) => line,
                    None => return Ok(None),
                },
            };
            if line.follows_blank && self.has_begun && self.splitter.delimiter.is_none() {
                empty_row.get_or_insert(line.number - 1);
            }
            if line.comment().is_some() {
                continue;
            }
            let cells = self.splitter.cells(&line.text);
            // pandas writes a missing value in a single column as two quotes.
            if cells.iter().all(String::is_empty) && line.text != "\"\"" {
                empty_row.get_or_insert(line.number);
                continue;
            }
            if let Some(number) = empty_row {
                self.warn_once(Oddity::EmptyRow, format!("line {number} has no values, and is skipped"));
            }
            self.has_begun = true;
            self.look_ahead_for_the_decimal_mark(&cells)?;
            return self.input_of(line.number, &cells).map(Some).map_err(|cause| fault(line.number, cause));
        }
    }

    fn numbers_in<'c>(&self, cells: &'c [String]) -> Vec<(Number, &'c str)> {
        let chosen = self.layout.positions.iter().flat_map(|&position| cells.get(position));
        chosen.filter_map(|cell| Some((Number::parse(cell)?, cell.as_str()))).collect()
    }

    /// If a row has a number such as 1,200 and nothing yet says what that means, the next rows may.
    fn look_ahead_for_the_decimal_mark(&mut self, cells: &[String]) -> Result<(), Error> {
        let with_comma = |cell: &&String| cell.contains(',');
        let doubtful = self.layout.positions.iter().flat_map(|&position| cells.get(position)).filter(with_comma);
        let doubtful =
            doubtful.filter_map(|cell| Number::parse(cell)).find(|&number| self.notation.is_in_doubt_about(number));
        let Some(doubtful) = doubtful else { return Ok(()) };
        let mut cells = cells.to_vec();
        let mut bytes = 0;
        for ahead in 0..search::MAX_LINES {
            for (number, cell) in self.numbers_in(&cells) {
                // A contradiction is reported when its row has its turn.
                let _ = self.notation.learn(number, cell);
            }
            if !self.notation.is_in_doubt_about(doubtful) || bytes > search::MAX_BYTES {
                break;
            }
            if ahead == self.waiting.len() {
                self.waiting.extend(self.lines.next()?);
            }
            let Some(line) = self.waiting.get(ahead) else { break };
            bytes += line.text.len();
            cells = if line.comment().is_some() { Vec::new() } else { self.splitter.cells(&line.text) };
        }
        Ok(())
    }

    fn warn_once(&mut self, oddity: Oddity, warning: String) {
        if !self.reported.contains(&oddity) {
            self.reported.push(oddity);
            self.warnings.push(format!("{warning} (later lines like it are not reported)"));
        }
    }

    /// The real numbers in a row's chosen cells.
    fn values(&mut self, cells: &[String]) -> Result<Vec<f64>, String> {
        self.layout.check(cells)?;
        let mut numbers = Vec::with_capacity(self.layout.positions.len());
        for &position in &self.layout.positions {
            let cell = cells.get(position).map_or("", String::as_str);
            let number = Number::parse(cell).ok_or_else(|| format!("{} is not a number", quoted(cell)));
            let number = number.and_then(|number| self.notation.learn(number, cell).map(|()| number));
            numbers.push(number.map_err(|cause| in_column(position, cause))?);
        }
        // Only now, since a later cell can show what an earlier one means.
        let value = |(number, &position): (Number, &usize)| {
            self.notation.value(number, &cells[position]).map_err(|cause| in_column(position, cause))
        };
        numbers.into_iter().zip(&self.layout.positions).map(value).collect()
    }

    fn input_of(&mut self, line: u64, cells: &[String]) -> Result<Input, String> {
        let values = self.values(cells)?;
        let mut columns = values.iter().zip(&self.layout.positions);
        let mut series = Vec::new();
        let mut clamping = None;
        for tensor in &self.layout.tensors {
            let mut quantizer = Quantizer::new(tensor);
            for (&value, &position) in columns.by_ref().take(tensor.element_count()) {
                quantizer.push(value).map_err(|error| in_column(position, error))?;
            }
            clamping = clamping.or_else(|| clamping_warning(tensor, &quantizer));
            series.push(Series::of(tensor, quantizer.bytes));
        }

        if let Some(warning) = clamping {
            self.warn_once(Oddity::Clamped, format!("line {line}: {warning}"));
        }
        if let Some(at) = values.iter().position(|&value| !(value as f32).is_finite()) {
            let position = self.layout.positions[at];
            let cause = format!("{} is not a finite float, and goes to the model as it is", quoted(&cells[position]));
            self.warn_once(Oddity::NotFinite, format!("line {line}: {}", in_column(position, cause)));
        }
        if let Some(cell) = cells.iter().find(|cell| is_total(cell)) {
            self.warn_once(Oddity::Total, format!("line {line} is taken for values, but says {}", quoted(cell)));
        }
        if let Some(first) = self.lone_zero.take_if(|first| *first < line).filter(|_| have_fractions(cells)) {
            self.warnings.push(format!("line {first} is taken for a value; remove it if it only numbers the column"));
        }
        if self.layout.reveals_index(cells) {
            self.warnings.push(format!("line {line}: column 1 is taken for values, but counts the rows like an index"));
        }
        self.warnings.extend(self.notation.guess.take().map(|guess| format!("line {line}: {guess}")));
        let warnings = std::mem::take(&mut self.warnings);
        Ok(Input { warnings, conversion: self.conversion.clone(), ..Input::new(series, 1, Origin::Rows(vec![line])) })
    }
}

fn fault(line: u64, cause: impl Into<String>) -> Error {
    Error::Csv { line, cause: cause.into() }
}

fn in_column(position: usize, cause: impl std::fmt::Display) -> String {
    format!("column {}: {cause}", position + 1)
}

/// A cell for a message, of which a long one shows its start.
fn quoted(cell: &str) -> String {
    format!("{:?}", String::from_iter(cell.chars().take(40)))
}
