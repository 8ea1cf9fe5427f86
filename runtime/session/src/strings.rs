//! Strings. Within a graph each is a 32-bit number: 0 for the empty one, then the model's own, then the caller's.

use std::collections::HashMap;
use std::sync::Arc;

/// Strings with their numbers, which go on from those of an earlier list.
#[derive(Clone, Default)]
pub(crate) struct Strings {
    numbers: HashMap<Arc<[u8]>, u32>,
    texts: Vec<Arc<[u8]>>,
    /// The number of the first.
    first: u32,
}

impl Strings {
    /// The empty string, and then those of a model.
    pub(crate) fn of_model(constants: Vec<&[u8]>) -> Self {
        let mut strings = Self { first: 1, ..Self::default() };
        constants.into_iter().for_each(|text| _ = strings.add(text));
        strings
    }

    /// An empty list that goes on from this one.
    pub(crate) fn continued(&self) -> Self {
        Self { first: self.first + self.texts.len() as u32, ..Self::default() }
    }

    pub(crate) fn number(&self, text: &[u8]) -> Option<u32> {
        if text.is_empty() { Some(0) } else { self.numbers.get(text).copied() }
    }

    pub(crate) fn text(&self, number: u32) -> Option<&[u8]> {
        if number == 0 {
            Some(&[])
        } else {
            self.texts.get(number.checked_sub(self.first)? as usize).map(|text| &**text)
        }
    }

    /// The number of `text`, which is added if it is new.
    pub(crate) fn add(&mut self, text: &[u8]) -> u32 {
        self.number(text).unwrap_or_else(|| {
            let number = self.first + self.texts.len() as u32;
            let text = Arc::<[u8]>::from(text);
            self.numbers.insert(Arc::clone(&text), number);
            self.texts.push(text);
            number
        })
    }
}
