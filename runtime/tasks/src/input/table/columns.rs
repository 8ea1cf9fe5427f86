//! The user's choice of a table's columns.

use std::str::FromStr;

/// Bounds the memory that a range such as `1-99999999999` could ask for.
const MAX_POSITION: usize = 1 << 24;

/// Which columns of a table hold the values, in the order in which the model takes them.
///
/// It is parsed from a list with commas, such as `speed,load` or `2-4,7`. An entry is a heading, a position counted
/// from 1, or a range of positions. `2-` runs to the last column.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Columns(Vec<Entry>);

#[derive(Clone, Debug, PartialEq, Eq)]
enum Entry {
    Heading(String),
    /// Both ends are included, and counted from 0.
    Range {
        first: usize,
        last: Option<usize>,
    },
}

impl FromStr for Columns {
    type Err = String;

    fn from_str(list: &str) -> Result<Self, String> {
        let cells = super::lines::Splitter::new(Some(b',')).cells(&list.replace(['\n', '\r'], ","));
        cells.iter().map(|cell| Entry::parse(cell)).collect::<Result<_, _>>().map(Self)
    }
}

impl Entry {
    fn parse(text: &str) -> Result<Self, String> {
        if text.is_empty() {
            return Err("name the columns as in speed,load or 2-4,7".into());
        }
        let (first, last) = text.split_once('-').unwrap_or((text, text));
        let position = |digits: &str| digits.trim().parse::<usize>();
        let (first, last) = match (position(first), position(last)) {
            (Ok(first), Ok(last)) => (first, Some(last)),
            (Ok(first), _) if last.is_empty() => (first, None),
            _ => return Ok(Self::Heading(text.into())),
        };
        if first == 0 {
            return Err("columns are counted from 1".into());
        }
        if !(first..=MAX_POSITION).contains(&last.unwrap_or(first)) {
            return Err(format!("{text} is no range of columns"));
        }
        Ok(Self::Range { first: first - 1, last: last.map(|last| last - 1) })
    }
}

impl Columns {
    pub(super) fn has_headings(&self) -> bool {
        self.0.iter().any(|entry| matches!(entry, Entry::Heading(_)))
    }

    /// The positions from 0, in a table whose columns have these `headings`. For positions alone, any row will do.
    pub(super) fn positions(&self, headings: &[String]) -> Result<Vec<usize>, String> {
        let mut positions = Vec::new();
        for entry in &self.0 {
            match *entry {
                Entry::Heading(ref name) => positions.push(position_of(name, headings)?),
                Entry::Range { first, last } => {
                    let last = last.unwrap_or(super::lines::filled(headings).len().max(first + 1) - 1);
                    if last >= headings.len() {
                        return Err(format!("there is no column {}, as the row has {}", last + 1, headings.len()));
                    }
                    positions.extend(first..=last);
                }
            }
        }
        Ok(positions)
    }
}

/// Letter case counts only where it tells two headings apart.
fn position_of(name: &str, headings: &[String]) -> Result<usize, String> {
    const MAX_SHOWN: usize = 20;
    let all = |is_same: &dyn Fn(&str) -> bool| Vec::from_iter((0..headings.len()).filter(|&at| is_same(&headings[at])));
    let mut found = all(&|heading| heading == name);
    if found.is_empty() {
        found = all(&|heading| heading.to_lowercase() == name.to_lowercase());
    }
    match found[..] {
        [position] => Ok(position),
        [] => {
            let shown = Vec::from_iter(headings.iter().take(MAX_SHOWN).map(|heading| super::quoted(heading)));
            Err(format!("no column is headed {name:?}; this line has {}", shown.join(", ")))
        }
        [first, second, ..] => {
            Err(format!("columns {} and {} are both headed {name:?}; choose by position", first + 1, second + 1))
        }
    }
}
