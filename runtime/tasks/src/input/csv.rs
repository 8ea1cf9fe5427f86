//! Tables of real numbers, as spreadsheets and scripts save them, with a row for each invocation.

use edgerun_session::TensorInfo;

use super::{Input, Origin, Series, clamping_warning};
use crate::Error;
use crate::values::Quantizer;

/// Cells take many times the memory of their text.
const MAX_BYTES: usize = 128 << 20;
/// Ctrl-Z, with which old programs end a file.
const END_OF_FILE: u8 = 0x1a;

/// The file as text, unless it is binary. Headings may be in any encoding, since only numbers are used.
pub(super) fn as_text(file: &[u8]) -> Option<String> {
    let is_control = |byte: u8| byte.is_ascii_control() && !byte.is_ascii_whitespace();
    // Decoding a raw tensor can take longer than running the model. Only UTF-16 has control bytes within its characters.
    if encoding_rs::Encoding::for_bom(file).is_none()
        && file.iter().any(|&byte| is_control(byte) && byte != END_OF_FILE)
    {
        return None;
    }
    let (text, _, _) = encoding_rs::UTF_8.decode(file);
    let text = text.trim_end_matches(char::from(END_OF_FILE));
    (!text.bytes().any(is_control)).then(|| text.replace("\r\n", "\n").replace('\r', "\n"))
}

/// Whether text that has the length of a raw tensor is too regular to be one by chance.
pub(super) fn is_clearly_a_table(text: &str) -> bool {
    let is_numeric = |line: &str| line.chars().all(|character| "0123456789+-.eE,;\t \"".contains(character));
    text.len() > 2
        && text.contains(['\n', ',', ';'])
        && text
            .trim_end()
            .lines()
            .last()
            .is_some_and(|last| is_numeric(last) && last.contains(|digit: char| digit.is_ascii_digit()))
}

struct Row {
    line: u64,
    cells: Vec<String>,
}

impl Row {
    fn fault(&self, cause: String) -> Error {
        Error::Csv { line: self.line, cause }
    }

    fn numbers(&self) -> usize {
        self.cells.iter().filter(|cell| number(cell).is_some()).count()
    }
}

/// Whether `cells` count up from `first`, as the headings of pandas do.
fn counts(cells: &[String], first: usize) -> bool {
    !cells.is_empty() && cells.iter().zip(first..).all(|(cell, number)| *cell == number.to_string())
}

/// Whether a spreadsheet or a script has left a mark in place of a number.
fn is_missing(cell: &str) -> bool {
    let is_error = cell.starts_with('#') && cell.ends_with(['!', '?']);
    is_error || ["", "#n/a", "#nv", "n/a", "na", "null", "none", "-", "?"].contains(&cell.to_lowercase().as_str())
}

/// Fills the first of `tensors`, or all of them if the rows are that wide. There is no table in text without numbers.
pub(super) fn read(text: &str, tensors: &[TensorInfo]) -> Result<Option<Input>, Error> {
    let widths = [tensors[0].element_count(), tensors.iter().map(TensorInfo::element_count).sum()];
    if text.len() > MAX_BYTES {
        return Err(Error::TooLarge { limit_bytes: MAX_BYTES });
    }
    let mut rows = rows(text, delimiter(text, widths))?;
    // A first row with a slip in it must be reported, and not skipped as a heading.
    let is_data = |row: &Row| {
        let is_half_numbers = 2 * row.numbers() == row.cells.len() && row.cells.len() == widths[0];
        row.cells.len() >= widths[0] && 2 * row.numbers() > row.cells.len()
            || is_half_numbers && number(&row.cells[0]).is_some()
    };
    let first = rows.iter().position(is_data).or_else(|| rows.iter().position(|row| row.numbers() == row.cells.len()));
    let Some(mut first) = first.or_else(|| rows.iter().rposition(|row| row.numbers() > 0)) else { return Ok(None) };

    // Rows that are too short, or that mark their values as missing, are no titles either.
    let is_faulty = |row: &&Row| {
        (row.cells.len() > 1 && row.numbers() == row.cells.len()) || row.cells.iter().all(|cell| is_missing(cell))
    };
    first -= rows[..first].iter().rev().take_while(is_faulty).count();

    let (mut warnings, top, below) = (Vec::new(), &rows[first], &rows[first + 1..]);
    let has_headings = first > 0 && rows[first - 1].cells.len() == top.cells.len();
    let may_be_headings = top.cells.len() > 2 && !below.is_empty() && !has_headings;
    if top.cells[0].is_empty() && counts(&top.cells[1..], 0) && !below.is_empty() {
        first += 1;
    } else if may_be_headings && counts(&top.cells, 0) && has_fractions(below) {
        warnings.push(format!("line {} counts from 0, and is taken for headings", top.line));
        first += 1;
    } else if may_be_headings && (counts(&top.cells, 0) || counts(&top.cells, 1)) {
        warnings.push(format!("line {} is taken for values; remove it if it only numbers the columns", top.line));
    } else if first > 1 && widths[1] == 1 {
        warnings.push(format!("all above line {} is taken for titles", top.line));
    }
    // pandas puts the number of each row under an empty heading.
    let heading = first.checked_sub(1).map(|above| &rows[above].cells);
    let width = rows[first].cells.len();
    let skipped = usize::from(heading.is_some_and(|cells| cells[0].is_empty()) && !widths.contains(&width));
    let rows = rows.split_off(first);

    let tensors = if width - skipped == widths[0] { &tensors[..1] } else { tensors };
    let needed: usize = tensors.iter().map(TensorInfo::element_count).sum();
    let mut quantizers: Vec<_> = tensors.iter().map(Quantizer::new).collect();
    let mut decimal_mark = None;
    for row in &rows {
        if row.cells.len() != needed + skipped {
            let inputs = Vec::from_iter(tensors.iter().map(TensorInfo::to_string)).join(" and ");
            let found = row.cells.len().saturating_sub(skipped);
            return Err(
                row.fault(format!("the row has {found} values, and each invocation takes {needed} for {inputs}"))
            );
        }
        let mut cells = row.cells.iter().enumerate().skip(skipped);
        for (tensor, quantizer) in tensors.iter().zip(&mut quantizers) {
            for (column, cell) in cells.by_ref().take(tensor.element_count()) {
                let fault = |cause: &str| row.fault(format!("column {}: {cause}", column + 1));
                let shown = || String::from_iter(cell.chars().take(40));
                let value = number(cell).ok_or_else(|| fault(&format!("{:?} is not a number", shown())))?;
                let mark = cell.chars().find(|character| ['.', ','].contains(character));
                if mark.is_some_and(|mark| *decimal_mark.get_or_insert(mark) != mark) {
                    return Err(fault("numbers have both points and commas; save them without thousands separators"));
                }
                quantizer.push(value).map_err(|error| fault(&error.to_string()))?;
            }
        }
    }
    warnings
        .extend(tensors.iter().zip(&quantizers).flat_map(|(tensor, quantizer)| clamping_warning(tensor, quantizer)));
    let series = tensors.iter().zip(quantizers).map(|(tensor, quantizer)| Series::of(tensor, quantizer.bytes));
    let lines = Origin::Rows(rows.iter().map(|row| row.line).collect());
    Ok(Some(Input { warnings, ..Input::new(series.collect(), rows.len(), lines) }))
}

fn has_fractions(rows: &[Row]) -> bool {
    rows.iter().flat_map(|row| &row.cells).any(|cell| cell.contains(['.', ',']))
}

fn number(cell: &str) -> Option<f64> {
    cell.parse().ok().or_else(|| match cell.to_ascii_lowercase().as_str() {
        "true" => Some(1.0),
        "false" => Some(0.0),
        _ => cell.replacen(',', ".", 1).replace('\u{2212}', "-").parse().ok(),
    })
}

/// Told from the last line of numbers, since titles can hold anything.
fn delimiter(text: &str, widths: [usize; 2]) -> u8 {
    let has_digits = |line: &&str| line.contains(|character: char| character.is_ascii_digit());
    let is_numeric = |line: &&str| !line.contains(|letter: char| letter.is_alphabetic() && !"eE".contains(letter));
    let numeric = || text.lines().rev().filter(has_digits).filter(is_numeric);
    let last = numeric().next().or_else(|| text.lines().rfind(has_digits)).unwrap_or_default().trim_matches(' ');
    // One column with decimal commas has no delimiter. It differs from two by its heading, or by a whole number.
    let is_one_column = || {
        let heading = text.lines().rfind(|line| !is_numeric(line) && !line.starts_with('#'));
        heading.is_some_and(|heading| !heading.contains(',')) || numeric().any(|line| !line.contains(','))
    };
    match [b';', b'\t', b',', b' '].into_iter().find(|&delimiter| last.contains(char::from(delimiter))) {
        Some(b',') | None if widths[1] == 1 && is_one_column() => b';',
        found => found.unwrap_or(b','),
    }
}

/// The rows that are not empty or comments, without the empty cells at their ends.
fn rows(text: &str, delimiter: u8) -> Result<Vec<Row>, Error> {
    let mut builder = csv::ReaderBuilder::new();
    builder.has_headers(false).flexible(true).delimiter(delimiter).trim(csv::Trim::All);
    let (mut reader, mut record, mut rows) =
        (builder.from_reader(text.as_bytes()), csv::StringRecord::new(), Vec::new());
    let fault = |error: csv::Error| Error::Csv {
        line: error.position().map_or(0, csv::Position::line),
        cause: error.to_string(),
    };
    while reader.read_record(&mut record).map_err(fault)? {
        // A record's own position is that of the empty lines before it.
        let end = reader.position();
        let line = end.line() - u64::from(text.as_bytes()[..end.byte() as usize].ends_with(b"\n"));
        let mut cells =
            Vec::from_iter(record.iter().filter(|cell| delimiter != b' ' || !cell.is_empty()).map(String::from));
        cells.truncate(cells.iter().rposition(|cell| !cell.is_empty()).map_or(0, |last| last + 1));
        // pandas writes a missing value in a single column as two quotes.
        if record.len() == 1 && cells.is_empty() && text[..end.byte() as usize].trim_end_matches('\n').ends_with('"') {
            cells.push(String::new());
        }
        let is_comment = cells.first().is_some_and(|cell| cell == "#" || cell.starts_with("# "));
        if !cells.is_empty() && !is_comment {
            rows.push(Row { line, cells });
        }
    }
    // A table that starts in column B has an empty cell in front of each row of numbers.
    let margin = |row: &Row| row.cells.iter().position(|cell| !cell.is_empty()).unwrap_or(0);
    let margin = rows.iter().map(margin).min().unwrap_or(0);
    rows.iter_mut().for_each(|row| drop(row.cells.drain(..margin)));
    Ok(rows)
}
