//! Which cells of a row are the model's values.

use edgerun_session::TensorInfo;

use super::cells::{UNNAMED, have_fractions};
use super::lines::filled;
use super::preamble::{Preamble, SplitLine};
use super::{Hints, fault, quoted};
use crate::Error;
use crate::input::bare_name;

/// What people call a column of the rows' numbers. One of these could also be a feature.
const LIKELY_INDEX_HEADINGS: [&str; 9] = ["index", "idx", "id", "row", "#", "no", "no.", "nr", "nr."];
/// A first column that has counted this many rows without a heading is worth a warning.
const COUNTED_ROWS: u64 = 3;

pub(super) struct Layout {
    /// The positions of the values in a row, from 0.
    pub(super) positions: Vec<usize>,
    /// The inputs that they fill.
    pub(super) tensors: Vec<TensorInfo>,
    shape: RowShape,
    /// While the first column has counted the rows, and nothing else explains it: its next number, and how many so far.
    counter: Option<(Option<u64>, u64)>,
}

/// What a row must look like for its positions to hold.
enum RowShape {
    /// `margin` empty cells, then as many of an `index`, and then only values.
    Values { margin: usize, index: usize },
    /// With chosen columns: between so many cells, if the empty ones at the end are left out or counted.
    Cells { least: usize, most: usize },
}

impl Layout {
    /// Rows fill the first of `tensors`, or all of them if they are that wide.
    pub(super) fn new(preamble: &mut Preamble, tensors: &[TensorInfo], hints: Hints) -> Result<Self, Error> {
        let filling = |width: usize| if width == hints.first_width { &tensors[..1] } else { tensors }.to_vec();
        let SplitLine { number: top_line, cells: top } = preamble.headings.as_ref().unwrap_or(&preamble.sample);
        if let Some(columns) = hints.columns {
            let positions = columns.positions(top).map_err(|cause| fault(*top_line, cause))?;
            let tensors = filling(positions.len());
            if !hints.fits(positions.len()) {
                return Err(fault(
                    *top_line,
                    format!("{} columns are chosen, and {}", positions.len(), needs(&tensors)),
                ));
            }
            let shape = RowShape::Cells { least: filled(top).len(), most: top.len() };
            return Ok(Self { positions, tensors, shape, counter: None });
        }

        let sample = filled(&preamble.sample.cells);
        let leading_gaps = |cells: &[String]| cells.iter().take_while(|cell| cell.is_empty()).count();
        // A table that starts in column B has an empty cell in front of each line. In a row that is wide enough as it
        // is, such a cell is a missing value.
        let gaps = leading_gaps(sample).min(leading_gaps(top));
        let margin = if hints.fits(sample.len() - gaps) { gaps } else { 0 };
        let width = sample.len() - margin;

        let headings = preamble.headings.as_ref().and_then(|headings| headings.cells.get(margin..)).unwrap_or_default();
        // pandas and R write no name above their index, and each trip through pandas adds another.
        let is_unnamed = |heading: &&String| heading.is_empty() || heading.starts_with(UNNAMED);
        let mut index = filled(headings).iter().take_while(is_unnamed).count();
        let may_be_index = |heading: &String| LIKELY_INDEX_HEADINGS.contains(&heading.to_lowercase().as_str());
        let fits_whole = hints.fits(width);
        if index > 0 {
            let left = width.saturating_sub(index);
            if !hints.fits(left) && (left..=width).any(|count| hints.fits(count)) {
                let cause = format!(
                    "column {} has no name, so it is an index and leaves {left} values, but {}; --columns chooses others",
                    margin + index,
                    needs(&filling(width)),
                );
                return Err(fault(*top_line, cause));
            }
        } else if headings.first().is_some_and(may_be_index) && (fits_whole || hints.fits(width.saturating_sub(1))) {
            index = usize::from(!fits_whole);
            let verdict =
                if fits_whole { "is taken for values, but may be an index" } else { "is left out as an index" };
            let warning = format!("line {top_line}: column {} {verdict}; --columns chooses the columns", margin + 1);
            preamble.warnings.push(warning);
        }

        let tensors = filling(width.saturating_sub(index));
        let count: usize = tensors.iter().map(TensorInfo::element_count).sum();
        let first = margin + index;
        let counter = (preamble.headings.is_none() && first == 0).then_some((None, 0));
        let positions = Vec::from_iter(first..first + count);
        Ok(Self { positions, tensors, shape: RowShape::Values { margin, index }, counter })
    }

    /// Which of the `headings` are used. A model does not name its values, so only the user can check their order.
    pub(super) fn description(&self, headings: &[String]) -> String {
        const MAX_SHOWN: usize = 12;
        let shown = Vec::from_iter(
            self.positions.iter().take(MAX_SHOWN).flat_map(|&at| headings.get(at)).map(|cell| quoted(cell)),
        );
        let more = if self.positions.len() > MAX_SHOWN { " and so on" } else { "" };
        format!("the values are the columns {}{more}, in this order (--columns changes that)", shown.join(", "))
    }

    /// A warning, if a column has the name of another input than it fills. Converters change the order of the inputs.
    pub(super) fn misplaced_heading(&self, headings: &[String]) -> Option<String> {
        let filled_by = self.tensors.iter().flat_map(|tensor| std::iter::repeat_n(tensor, tensor.element_count()));
        self.positions.iter().zip(filled_by).find_map(|(&position, own)| {
            let heading = headings.get(position)?;
            let is_named = |tensor: &TensorInfo| bare_name(tensor).eq_ignore_ascii_case(heading);
            (!is_named(own) && self.tensors.iter().any(is_named)).then(|| {
                format!(
                    "the column {} goes to the input {}; --columns sets the order",
                    quoted(heading),
                    quoted(bare_name(own))
                )
            })
        })
    }

    /// Why the positions do not hold for a row of these `cells`, if they do not.
    pub(super) fn check(&self, cells: &[String]) -> Result<(), String> {
        let count = filled(cells).len();
        match self.shape {
            RowShape::Cells { least, most } if cells.len() < least || count > most => {
                Err(format!("the row has {} cells, and the table has {least} columns", cells.len()))
            }
            RowShape::Cells { .. } => Ok(()),
            RowShape::Values { margin, index } => {
                let needed: usize = self.tensors.iter().map(TensorInfo::element_count).sum();
                let has_margin = cells.iter().take(margin).all(String::is_empty);
                let skipped = index + if has_margin { margin } else { 0 };
                // Empty cells at the end are missing values, as far as values are needed.
                let found = count.max(cells.len().min(skipped + needed)).saturating_sub(skipped);
                if found == needed && has_margin {
                    return Ok(());
                }
                if found == needed {
                    return Err(format!(
                        "the row begins in another column than the first row, which has {margin} empty"
                    ));
                }
                let advice = if found > needed { "; --columns chooses among them" } else { "" };
                Err(format!("the row has {found} values, and {}{advice}", needs(&self.tensors)))
            }
        }
    }

    /// Whether this row completes the signs of an index without a heading: whole numbers that count beside fractions.
    pub(super) fn reveals_index(&mut self, cells: &[String]) -> bool {
        let Some((expected, rows)) = self.counter.take() else { return false };
        let counts = |number: &u64| expected.map_or(*number <= 1, |expected| expected == *number);
        let Some(number) = cells[0].parse().ok().filter(counts).filter(|_| have_fractions(cells)) else { return false };
        self.counter = (rows + 1 < COUNTED_ROWS).then_some((Some(number + 1), rows + 1));
        self.counter.is_none()
    }
}

fn needs(tensors: &[TensorInfo]) -> String {
    let count: usize = tensors.iter().map(TensorInfo::element_count).sum();
    let inputs = Vec::from_iter(tensors.iter().map(TensorInfo::to_string)).join(" and ");
    format!("each invocation takes {count} for {inputs}")
}
