//! Numbers as spreadsheets write them, where a point or a comma can mark decimals or part thousands.

use std::str::FromStr;

/// Besides points and commas: spaces of three kinds, and the apostrophes of Switzerland.
const THOUSANDS_SEPARATORS: [char; 5] = [' ', '\u{a0}', '\u{202f}', '\'', '\u{2019}'];

/// What stands before the decimals of a table's numbers. The other of the two then parts thousands.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum DecimalMark {
    /// As in 1,234.5.
    Point,
    /// As in 1.234,5.
    Comma,
}

impl FromStr for DecimalMark {
    type Err = &'static str;

    fn from_str(name: &str) -> Result<Self, Self::Err> {
        match name.to_ascii_lowercase().as_str() {
            "point" | "." => Ok(Self::Point),
            "comma" | "," => Ok(Self::Comma),
            _ => Err("the choices are point and comma"),
        }
    }
}

impl DecimalMark {
    fn character(self) -> char {
        match self {
            Self::Point => '.',
            Self::Comma => ',',
        }
    }

    fn other(self) -> Self {
        match self {
            Self::Point => Self::Comma,
            Self::Comma => Self::Point,
        }
    }
}

/// What one cell says by itself.
#[derive(Clone, Copy)]
pub(super) enum Number {
    /// It has neither a point nor a comma.
    Whole(f64),
    /// It shows the table's decimal mark, and perhaps that the other one parts thousands.
    Marked { value: f64, mark: DecimalMark, has_thousands: bool },
    /// Such as 1,200: a fraction if `separator` is the decimal mark, and otherwise 1000 times as much.
    Ambiguous { fraction: f64, separator: DecimalMark },
}

impl Number {
    pub(super) fn parse(cell: &str) -> Option<Self> {
        if cell.eq_ignore_ascii_case("true") || cell.eq_ignore_ascii_case("false") {
            return Some(Self::Whole(cell.eq_ignore_ascii_case("true").into()));
        }
        if let Some(magnitude) = cell.strip_prefix('\u{2212}').filter(|rest| !rest.starts_with('\u{2212}')) {
            return Self::parse(&format!("-{magnitude}"));
        }
        let with = |mark| value_with(cell, mark);
        let marked = |mark: DecimalMark, value| Self::Marked {
            value,
            mark,
            has_thousands: cell.contains(mark.other().character()),
        };
        if !cell.contains(['.', ',']) {
            return with(DecimalMark::Point).map(Self::Whole);
        }
        match (with(DecimalMark::Point), with(DecimalMark::Comma)) {
            (Some(fraction), Some(_)) if cell.contains('.') => {
                Some(Self::Ambiguous { fraction, separator: DecimalMark::Point })
            }
            (Some(_), Some(fraction)) => Some(Self::Ambiguous { fraction, separator: DecimalMark::Comma }),
            (Some(value), None) => Some(marked(DecimalMark::Point, value)),
            (None, Some(value)) => Some(marked(DecimalMark::Comma, value)),
            (None, None) => None,
        }
    }
}

pub(in crate::input) fn is_number(cell: &str) -> bool {
    Number::parse(cell).is_some()
}

/// The value of `cell`, if it is a number in which `mark` is the decimal mark.
fn value_with(cell: &str, mark: DecimalMark) -> Option<f64> {
    let is_separator = |found: char| found == mark.other().character() || THOUSANDS_SEPARATORS.contains(&found);
    if mark == DecimalMark::Point && !cell.contains(is_separator) {
        return cell.parse().ok();
    }
    let (whole, decimals) = cell.split_once(mark.character()).unwrap_or((cell, "0"));
    if whole.is_empty() && mark == DecimalMark::Comma || decimals.is_empty() || decimals.contains(is_separator) {
        return None;
    }
    if let Some((leading, groups)) = whole.split_once(is_separator) {
        let is_digits = |group: &str| group.bytes().all(|byte| byte.is_ascii_digit());
        let leading = leading.trim_start_matches(['+', '-']);
        let leads_well = (1..=3).contains(&leading.len()) && is_digits(leading) && !leading.starts_with('0');
        if !leads_well || !groups.split(is_separator).all(|group| group.len() == 3 && is_digits(group)) {
            return None;
        }
    }
    format!("{}.{decimals}", whole.replace(is_separator, "")).parse().ok()
}

/// How one table writes its numbers, as far as its rows have shown.
pub(super) struct Notation {
    mark: Option<DecimalMark>,
    is_given: bool,
    /// Whether the other mark is known to part thousands. If it is not, a table with both may have been pasted together.
    has_thousands: bool,
    delimiter: Option<u8>,
    /// What the user should be told, once.
    pub(super) guess: Option<String>,
}

const MIXED: &str = "numbers have both points and commas; --decimal point or --decimal comma says which marks decimals";

impl Notation {
    pub(super) fn new(given: Option<DecimalMark>, delimiter: Option<u8>) -> Self {
        let is_given = given.is_some();
        Self { mark: given, is_given, has_thousands: is_given, delimiter, guess: None }
    }

    /// Whether `number` cannot be read until the table has shown more.
    pub(super) fn is_in_doubt_about(&self, number: Number) -> bool {
        let has_comma = matches!(number, Number::Ambiguous { separator: DecimalMark::Comma, .. });
        has_comma && self.mark.is_none() && self.delimiter != Some(b';')
    }

    /// Takes note of what `number` proves.
    pub(super) fn learn(&mut self, number: Number, cell: &str) -> Result<(), String> {
        let Number::Marked { mark, has_thousands, .. } = number else { return Ok(()) };
        if *self.mark.get_or_insert(mark) != mark {
            return Err(if self.is_given { format!("{cell:?} does not agree with --decimal") } else { MIXED.into() });
        }
        self.has_thousands |= has_thousands;
        Ok(())
    }

    pub(super) fn value(&mut self, number: Number, cell: &str) -> Result<f64, String> {
        let (fraction, separator) = match number {
            Number::Whole(value) | Number::Marked { value, .. } => return Ok(value),
            Number::Ambiguous { fraction, separator } => (fraction, separator),
        };
        let whole = (fraction * 1000.0).round();
        let choice = "--decimal point or --decimal comma says which";
        let is_doubtful = match (self.mark, self.delimiter) {
            (Some(mark), _) if mark == separator => return Ok(fraction),
            (Some(_), _) if self.has_thousands => return Ok(whole),
            (Some(_), _) => return Err(MIXED.into()),
            // Spreadsheets part cells by semicolons where the comma marks decimals, but scripts do so anywhere.
            (None, Some(b';')) => true,
            (None, _) if separator == DecimalMark::Comma => {
                return Err(format!("{cell:?} could be {whole}, with a thousands separator, or {fraction}; {choice}"));
            }
            // Spreadsheets write tabs and single columns in any country. Round thousands are common, and round decimals rare.
            (None, Some(b'\t')) => true,
            (None, None) => cell.ends_with('0'),
            (None, _) => false,
        };
        if is_doubtful {
            self.guess = Some(format!("{cell:?} is taken for {fraction}, and could be {whole}; {choice}"));
        }
        self.mark = Some(separator);
        Ok(fraction)
    }
}
