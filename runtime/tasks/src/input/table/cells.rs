//! What the cells of a line look like, for telling values from headings.

use super::is_number;

/// What programs write in place of a missing number. `Na` is left out, as it heads a column of sodium.
const MISSING: [&str; 13] = ["NA", "na", "N/A", "n/a", "#N/A", "#NV", "<NA>", "NULL", "null", "None", "none", "-", "?"];

/// What pandas calls an index without a heading, when it reads a table back.
pub(super) const UNNAMED: &str = "Unnamed: 0";

/// How many cells there are of each kind. Empty ones are not counted.
#[derive(Clone, Copy, Default)]
pub(super) struct Census {
    pub(super) numbers: usize,
    pub(super) missing: usize,
    pub(super) words: usize,
    /// Those of the words that begin like a number, as `12 kg` and `$5` do.
    pub(super) spoilt: usize,
}

impl Census {
    pub(super) fn of(cells: &[String]) -> Self {
        let mut census = Self::default();
        for cell in cells.iter().filter(|cell| !cell.is_empty()) {
            let is_formula_error = cell.starts_with('#') && cell.ends_with(['!', '?']);
            if is_number(cell) {
                census.numbers += 1;
            } else if is_formula_error || MISSING.contains(&cell.as_str()) {
                census.missing += 1;
            } else {
                census.words += 1;
                let first = cell.chars().find(|character| character.is_alphanumeric());
                census.spoilt += usize::from(first.is_some_and(char::is_numeric));
            }
        }
        census
    }

    pub(super) fn is_empty(self) -> bool {
        self.numbers + self.missing + self.words == 0
    }

    /// Whether any cell is a number, or was meant to be one.
    pub(super) fn has_digits(self) -> bool {
        self.numbers + self.spoilt > 0
    }

    /// Whether it can only be a row of values, though some may be missing.
    pub(super) fn is_wordless(self) -> bool {
        self.words == 0 && !self.is_empty()
    }
}

/// Whether `cells` count up from `first`, as the headings of pandas do.
pub(super) fn count_from(cells: &[String], first: usize) -> bool {
    !cells.is_empty() && cells.iter().enumerate().all(|(at, cell)| *cell == first.saturating_add(at).to_string())
}

pub(super) fn have_fractions(cells: &[String]) -> bool {
    cells.iter().any(|cell| cell.contains(['.', ',']))
}

/// Whether `cell` marks a row that sums up the others.
pub(super) fn is_total(cell: &str) -> bool {
    const TOTALS: [&str; 7] = ["total", "totals", "grand total", "subtotal", "sum", "mean", "average"];
    TOTALS.iter().any(|word| cell.trim_end_matches(':').eq_ignore_ascii_case(word))
}
