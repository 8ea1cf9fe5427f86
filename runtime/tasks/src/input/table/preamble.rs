//! Parts the first lines of a table into titles, headings and rows.
//!
//! A line that could be a faulty row is never skipped in silence. It is kept as a row, so that its fault is reported, or
//! it is skipped with a warning.

use std::collections::VecDeque;

use super::cells::{Census, count_from, have_fractions};
use super::lines::{Line, Lines, filled};
use super::search::{Sample, Search};
use super::{Hints, fault};
use crate::Error;

pub(super) struct Preamble {
    pub(super) delimiter: Option<u8>,
    pub(super) headings: Option<SplitLine>,
    /// A row that shows the table's width. It is the first, unless that is faulty.
    pub(super) sample: SplitLine,
    /// The rows that have been read on the way.
    pub(super) rows: VecDeque<Line>,
    pub(super) warnings: Vec<String>,
}

pub(super) struct SplitLine {
    pub(super) number: u64,
    pub(super) cells: Vec<String>,
}

/// What a line above the sample looks like, in the columns that hold values.
struct Appearance {
    census: Census,
    width: usize,
    /// Whether it has as many cells as the sample.
    is_as_wide: bool,
    begins_with_number: bool,
    /// In any column. Beside a time or a count, a word is a faulty value and no heading.
    has_digits: bool,
}

/// Where a line stands, seen from the headings.
#[derive(Clone, Copy, PartialEq)]
enum Place {
    Above,
    Headings,
    Below,
    NoHeadings,
}

#[derive(Clone, Copy, PartialEq)]
enum Role {
    Skipped,
    /// It is skipped, but could have been meant as a row.
    Doubtful,
    Row,
}

impl Preamble {
    pub(super) fn read(source: &mut Lines, hints: Hints) -> Result<Self, Error> {
        let mut search = Search::new(source, hints);
        let mut sample = search.find_sample()?;
        let mut warnings = Vec::new();
        let above = Appearance::of_all_above(&search, sample);
        let mut headings = search.named.as_ref().map(|named| named.line).or_else(|| likeliest_headings(&above));
        let mut roles = roles_of(&above, headings, search.named.is_some());
        if headings.is_none() && numbers_the_columns(&mut search, sample, &mut warnings)? {
            headings = Some(sample.line);
            roles.push(Role::Skipped);
            sample.line += 1;
        }

        let mut first_row = roles.iter().position(|&role| role == Role::Row).unwrap_or(sample.line);
        let number = |line: usize| search.lines[line].number;
        if let Some(doubtful) = roles[..first_row].iter().rposition(|&role| role == Role::Doubtful) {
            // The line that is nearest to the rows is the likeliest to be one.
            let nearest =
                headings.filter(|&headings| headings < first_row).map_or(doubtful, |headings| headings.max(doubtful));
            let [row, doubtful] = [first_row, nearest].map(number);
            warnings.push(format!("all above line {row} is taken for headings, line {doubtful} among them"));
        }
        // Headings of another width are the sign of a delimiter within numbers, as in 250,000 without quotes.
        let is_adjacent = headings.is_none() && first_row == sample.line && !search.lines[first_row].follows_blank;
        if let Some(title) = above.last().filter(|title| is_adjacent && !title.census.is_empty() && !title.is_as_wide) {
            let line = number(first_row - 1);
            let width = search.chosen(&search.cells(first_row, sample.delimiter)).len();
            warnings.push(format!(
                "line {line} is taken for a title, as its width is {} and that of the rows {width}",
                title.width
            ));
        }
        // Lines of bare delimiters are left to the rows' reader, which warns of them, unless they set off a title.
        let is_empty = |line: usize| above.get(line).is_some_and(|appearance| appearance.census.is_empty());
        let top = headings.map_or(0, |headings| headings + 1);
        if top < first_row && (top..first_row).all(is_empty) {
            first_row = top;
        }

        let split = |line: usize| SplitLine { number: number(line), cells: search.cells(line, sample.delimiter) };
        let headings = headings.map(split);
        let delimiter = sample.delimiter;
        let sample = split(sample.line);
        if let Some(columns) = hints.columns.filter(|columns| columns.has_headings()) {
            let top = headings.as_ref().unwrap_or(&sample);
            columns.positions(&top.cells).map_err(|cause| fault(top.number, cause))?;
        }
        Ok(Self { delimiter, headings, sample, rows: search.lines.split_off(first_row).into(), warnings })
    }
}

impl Appearance {
    fn of_all_above(search: &Search, sample: Sample) -> Vec<Self> {
        let sample_width = search.chosen(&search.cells(sample.line, sample.delimiter)).len();
        let by_position = search.hints.columns.filter(|columns| !columns.has_headings());
        let appearance = |line| {
            let cells = search.cells(line, sample.delimiter);
            let has_all_columns = by_position.is_none_or(|columns| columns.positions(filled(&cells)).is_ok());
            let chosen = search.chosen(&cells);
            Self {
                census: Census::of(&chosen),
                has_digits: Census::of(&cells).has_digits(),
                width: chosen.len(),
                is_as_wide: chosen.len() == sample_width && has_all_columns,
                begins_with_number: chosen.first().is_some_and(|cell| super::is_number(cell)),
            }
        };
        (0..sample.line).map(appearance).collect()
    }

    /// With `are_named`, the user has said which line has the headings.
    fn role(&self, place: Place, are_named: bool) -> Role {
        let census = self.census;
        match place {
            _ if census.is_empty() => Role::Skipped,
            Place::Above | Place::Headings if are_named => Role::Skipped,
            Place::Above if self.is_as_wide && census.is_wordless() => Role::Row,
            Place::Headings if self.has_digits => Role::Doubtful,
            Place::Headings => Role::Skipped,
            Place::Below if self.has_digits || census.is_wordless() => Role::Row,
            Place::Below => Role::Doubtful,
            Place::NoHeadings if census.is_wordless() || self.begins_with_number => Role::Row,
            Place::NoHeadings if self.is_as_wide && self.has_digits => Role::Row,
            Place::Above | Place::NoHeadings if self.is_as_wide => Role::Doubtful,
            Place::Above | Place::NoHeadings => Role::Skipped,
        }
    }
}

fn roles_of(lines: &[Appearance], headings: Option<usize>, are_named: bool) -> Vec<Role> {
    let place = |line: usize| match headings {
        None => Place::NoHeadings,
        Some(headings) if line < headings => Place::Above,
        Some(headings) if line == headings => Place::Headings,
        Some(_) => Place::Below,
    };
    lines.iter().enumerate().map(|(line, appearance)| appearance.role(place(line), are_named)).collect()
}

/// The last line that is as wide as the rows and has only words, or else the first that has mostly words.
fn likeliest_headings(lines: &[Appearance]) -> Option<usize> {
    let has_mostly_words = |line: &Appearance| line.is_as_wide && line.census.words > line.census.numbers;
    let has_only_words = |line: &Appearance| has_mostly_words(line) && !line.has_digits && line.census.missing == 0;
    lines.iter().rposition(has_only_words).or_else(|| lines.iter().position(has_mostly_words))
}

/// Whether `sample` is no row, but has the headings that pandas gives to columns without names: 0, 1, 2 and so on.
fn numbers_the_columns(search: &mut Search, sample: Sample, warnings: &mut Vec<String>) -> Result<bool, Error> {
    let all_cells = search.cells(sample.line, sample.delimiter);
    let cells = &search.chosen(&all_cells)[..];
    let line = search.lines[sample.line].number;
    let is_above_index = cells.first().is_some_and(String::is_empty) && count_from(&cells[1..], 0);
    let counts_from_0 = [cells, filled(&all_cells)].iter().any(|cells| cells.len() > 1 && count_from(cells, 0));
    if is_above_index || counts_from_0 {
        let has_next_line = sample.line + 1 < search.lines.len() || search.read_line()?;
        if !has_next_line || is_above_index {
            return Ok(has_next_line);
        }
        if cells.len() > 2 && have_fractions(&search.chosen(&search.cells(sample.line + 1, sample.delimiter))) {
            warnings.push(format!("line {line} counts from 0, and is taken for headings"));
            return Ok(true);
        }
    }
    let census = Census::of(&all_cells);
    // Such as years, beside the heading of a column that is not chosen.
    let counts_beside_words = cells.len() > 2
        && census.words > 0
        && census.spoilt == 0
        && cells[0].parse().is_ok_and(|first| count_from(cells, first));
    if counts_from_0 || counts_beside_words || cells.len() > 3 && count_from(cells, 1) {
        warnings.push(format!("line {line} is taken for values; remove it if it only numbers the columns"));
    }
    Ok(false)
}
