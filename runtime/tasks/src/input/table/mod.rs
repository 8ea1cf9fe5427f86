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

use cells::is_total;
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
    /// Those that were read with the headings.
    first_lines: VecDeque<Line>,
    splitter: Splitter,
    layout: Layout,
    notation: Notation,
    conversion: Option<String>,
    /// For the next row to carry.
    warnings: Vec<String>,
    reported: Vec<Oddity>,
    has_begun: bool,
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
        Ok(Self {
            conversion: headings.map(|headings| layout.description(&headings.cells)),
            lines,
            first_lines: preamble.rows,
            notation: Notation::new(options.decimal_mark, preamble.delimiter),
            splitter: Splitter::new(preamble.delimiter),
            layout,
            warnings: preamble.warnings,
            reported: Vec::new(),
            has_begun: false,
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
            let line = match self.first_lines.pop_front() {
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
            return self.input_of(line.number, &cells).map(Some).map_err(|cause| fault(line.number, cause));
        }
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
