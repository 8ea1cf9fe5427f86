//! The names of a model's classes.

mod embedded;
mod structured;
mod text;

use std::io::Read;

pub(crate) use embedded::{Export, embedded_list};

use crate::Error;
use crate::file::{decode_text, read_limited};

const MAX_FILE_BYTES: usize = 16 << 20;
/// Bounds the memory of a list with gaps.
const MAX_CLASSES: usize = 1 << 22;

/// One name for each class. A name is empty where the list has a gap.
#[derive(Clone, Debug, Default, Eq)]
pub struct Labels {
    names: Vec<String>,
    warnings: Vec<String>,
}

/// Two lists are equal if their names are, however their files were read.
impl PartialEq for Labels {
    fn eq(&self, other: &Self) -> bool {
        self.names == other.names
    }
}

/// One way to read a file.
#[derive(Clone, Debug)]
pub(crate) enum Listing {
    InOrder(Vec<String>),
    Indexed(Vec<(usize, String)>),
    /// A list, without the text from that line on.
    AboveFootnote(Box<Listing>, usize),
}

impl Labels {
    /// Reads a list of names, a table, JSON, YAML or a `.pbtxt` label map. If the number of `classes` is known, a list
    /// that does not fit is refused, since every name in it might be off by one. A leading "background" or a
    /// footnote is left out if the rest then fits, with a [warning](Self::warnings).
    pub fn read(file: impl Read, classes: Option<usize>) -> Result<Self, Error> {
        Self::first_that_fits(listings(file)?, classes, false)
    }

    /// The name of class `index`.
    pub fn get(&self, index: usize) -> Option<&str> {
        self.names.get(index).map(String::as_str).filter(|name| !name.is_empty())
    }

    /// What was left out of the file to make it fit, for the user.
    pub fn warnings(&self) -> &[String] {
        &self.warnings
    }

    /// The classes that have this name, in any case.
    pub(crate) fn indices_of(&self, name: &str) -> Vec<usize> {
        let has_name = |index: &usize| self.get(*index).is_some_and(|own| own.to_lowercase() == name.to_lowercase());
        (0..self.names.len()).filter(has_name).collect()
    }

    /// What can be named, for a message. The model has `count` classes, if that is known.
    pub(crate) fn sample(&self, count: Option<usize>) -> String {
        let names = Vec::from_iter(self.names.iter().filter(|name| !name.is_empty()).take(4));
        let indices = count.map_or("an index".into(), |count| format!("an index below {count}"));
        if names.is_empty() {
            format!("{indices}, as it has no labels")
        } else {
            format!("{indices}, or a label such as {names:?}")
        }
    }

    /// These as the names of the classes from 1 on.
    pub(crate) fn behind_background(mut self) -> Self {
        self.names.insert(0, "background".into());
        self
    }

    pub(crate) fn without_warnings(self) -> Self {
        Self { warnings: Vec::new(), ..self }
    }

    /// If none fits, the error is about the first. A detector never reports the background that a list may begin with.
    pub(crate) fn first_that_fits(
        listings: Vec<Listing>,
        classes: Option<usize>,
        is_detector: bool,
    ) -> Result<Self, Error> {
        let mut first_error = None;
        for listing in listings {
            match listing.into_labels(classes) {
                Ok(mut labels) => {
                    if classes.map_or(is_detector, |classes| labels.names.len() == classes + 1) {
                        labels.drop_background(is_detector);
                    }
                    match classes.filter(|&classes| classes != labels.names.len()) {
                        None => return Ok(labels),
                        Some(classes) => {
                            first_error.get_or_insert(Error::LabelCount { labels: labels.names.len(), classes })
                        }
                    }
                }
                Err(error @ Error::LabelIndexRepeated(_)) => return Err(error),
                Err(error) => first_error.get_or_insert(error),
            };
        }
        Err(first_error.unwrap_or(Error::Empty))
    }

    /// A detector's list may also leave the background's place empty.
    fn drop_background(&mut self, is_detector: bool) {
        match self.names.first() {
            Some(name) if is_background(name) => {
                self.warnings.push(format!("the first label, {name:?}, is left out, as the model has no class for it"));
            }
            Some(name) if name.is_empty() && is_detector => {}
            _ => return,
        }
        self.names.remove(0);
    }
}

impl Listing {
    fn into_labels(self, classes: Option<usize>) -> Result<Labels, Error> {
        let entries = match self {
            Self::InOrder(names) => return Ok(Labels { names, warnings: Vec::new() }),
            Self::Indexed(entries) => entries,
            Self::AboveFootnote(listing, line) => {
                let warnings = vec![format!("the text from line {line} on is taken for a footnote, and left out")];
                return Ok(Labels { warnings, ..listing.into_labels(classes)? });
            }
        };
        let indices = || entries.iter().map(|(index, _)| *index);
        let last = indices().max().ok_or(Error::Empty)?;
        if last >= MAX_CLASSES.min(classes.map_or(usize::MAX, |classes| classes + 1)) {
            return Err(Error::LabelCount { labels: last.saturating_add(1), classes: classes.unwrap_or(MAX_CLASSES) });
        }
        // A list that lacks 0 and ends at the number of classes counts from 1.
        let first = usize::from(Some(last) == classes && indices().all(|index| index > 0));
        let mut names = vec![None; last + 1 - first];
        for (index, name) in entries {
            if names[index - first].replace(name).is_some() {
                return Err(Error::LabelIndexRepeated(index));
            }
        }
        Ok(Labels { names: names.into_iter().map(Option::unwrap_or_default).collect(), warnings: Vec::new() })
    }
}

/// The ways to read `file`, the likeliest first.
pub(crate) fn listings(file: impl Read) -> Result<Vec<Listing>, Error> {
    let text = text_of(file)?;
    let text = without_fence(&text);
    match structured::listing(text) {
        Some(Ok(listing)) => Ok(vec![listing]),
        Some(Err(error)) => Err(error),
        None => Ok(text::listings(text)),
    }
}

/// A list that is copied from a README or a chat can come with Markdown's fence around it.
fn without_fence(text: &str) -> &str {
    let within = || text.trim().strip_prefix("```")?.split_once('\n')?.1.strip_suffix("```");
    within().unwrap_or(text)
}

fn text_of(file: impl Read) -> Result<String, Error> {
    decode_text(&read_limited(file, MAX_FILE_BYTES)?)
}

fn is_background(name: &str) -> bool {
    ["???", "background", "unlabeled", "unlabelled", "bg", "void"]
        .contains(&name.trim_matches(['_', '<', '>']).to_lowercase().as_str())
}
