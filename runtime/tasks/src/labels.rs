//! The names of a model's classes.

use std::io::{Cursor, Read};

use edgerun_model::Model;
use zip::ZipArchive;

use crate::Error;
use crate::file::{decode_text, read_limited};

const MAX_FILE_BYTES: usize = 16 << 20;

/// One name for each class. A name is empty where the list has a gap.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Labels(Vec<String>);

impl Labels {
    /// Reads a text file with a label on each line, which may start with its index. A list that does not fit `classes`
    /// is refused, since every name in it might be off by one.
    pub fn read(file: impl Read, classes: usize) -> Result<Self, Error> {
        let text = text_of(file)?;
        let lines = lines(&text);
        let filled: Vec<&str> = lines.iter().copied().filter(|line| !line.is_empty()).collect();
        let indexed = indexed(&lines).unwrap_or_default();
        match indexed.iter().map(|(index, _)| index.saturating_add(1)).max() {
            Some(count) if count == classes => Self::by_index(&indexed, classes),
            // Numbers that do not fit as indices belong to the names, as in "30 km/h".
            _ if filled.len() == classes => Self::by_line(&filled, classes),
            Some(labels) => Err(Error::LabelCount { labels, classes }),
            None if filled.is_empty() => Err(Error::Empty),
            None => Self::by_line(&lines, classes),
        }
    }

    /// Reads the file `name` from the ZIP archive that is appended to `model`. Its lines never start with an index.
    pub(crate) fn embedded(model: &Model<'_>, name: &str, classes: usize) -> Result<Self, Error> {
        let unreadable = |cause: String| Error::EmbeddedLabels { name: name.to_owned(), cause };
        let mut archive = ZipArchive::new(Cursor::new(model.bytes())).map_err(|error| unreadable(error.to_string()))?;
        let entry = archive.by_name(name).map_err(|error| unreadable(error.to_string()))?;
        let text = text_of(entry).map_err(|error| unreadable(error.to_string()))?;
        Self::by_line(&lines(&text), classes)
    }

    /// The name of class `index`.
    pub fn get(&self, index: usize) -> Option<&str> {
        self.0.get(index).map(String::as_str).filter(|name| !name.is_empty())
    }

    fn by_line(lines: &[&str], classes: usize) -> Result<Self, Error> {
        if lines.len() != classes {
            return Err(Error::LabelCount { labels: lines.len(), classes });
        }
        Ok(Self(lines.iter().map(|&line| line.to_owned()).collect()))
    }

    fn by_index(entries: &[(usize, &str)], classes: usize) -> Result<Self, Error> {
        let mut names = vec![String::new(); classes];
        for &(index, name) in entries {
            if !names[index].is_empty() {
                return Err(Error::LabelIndexRepeated(index));
            }
            names[index] = name.to_owned();
        }
        Ok(Self(names))
    }
}

fn text_of(file: impl Read) -> Result<String, Error> {
    decode_text(&read_limited(file, MAX_FILE_BYTES)?)
}

/// Empty lines keep their place, except at the end.
fn lines(text: &str) -> Vec<&str> {
    text.trim_end().lines().map(str::trim).collect()
}

/// The entries, if every line is like `7 name`, `7: name` or a spreadsheet's `7,"name",`.
fn indexed<'a>(lines: &[&'a str]) -> Option<Vec<(usize, &'a str)>> {
    let is_separator = |character: char| character.is_whitespace() || [':', ',', ';'].contains(&character);
    let unquoted = |cell: &'a str| cell.strip_prefix('"').and_then(|rest| rest.strip_suffix('"')).unwrap_or(cell);
    let entry = |line: &'a str| {
        let (index, name) = line.split_once(is_separator)?;
        Some((unquoted(index).parse().ok()?, unquoted(name.trim_matches(is_separator))))
    };
    lines.iter().copied().filter(|line| !line.chars().all(is_separator)).map(entry).collect()
}
