//! Label files in JSON, YAML, Python's notation, or the `.pbtxt` of TensorFlow's detection models.

use yaml_rust2::parser::{Event, Parser};
use yaml_rust2::{Yaml, YamlLoader};

use super::Listing;
use crate::Error;

const MAX_DEPTH: usize = 32;
/// Where data sets and exported models keep their list.
const LIST_KEYS: [&str; 5] = ["names", "id2label", "labels", "classes", "categories"];

/// The labels, or `None` if `text` is in none of these forms.
pub(super) fn listing(text: &str) -> Option<Result<Listing, Error>> {
    let mut lines = text.lines().map(str::trim).filter(|line| !line.is_empty() && !line.starts_with('#'));
    let first = lines.next()?;
    let opens =
        |line: &str| line.strip_prefix("item").is_some_and(|rest| rest.trim_start_matches([' ', ':']).starts_with('{'));
    if opens(first) || first == "item" && lines.next() == Some("{") {
        return Some(label_map(text));
    }
    let has_key =
        |line: &str| LIST_KEYS.iter().any(|key| line.strip_prefix(key).is_some_and(|rest| rest.starts_with(':')));
    let is_dashed = first == "---" || first.starts_with("- ") && lines.clone().all(|line| line.starts_with("- "));
    // A plain list can begin with a name such as "[PAD]".
    let is_bracketed =
        first.starts_with('{') || first.starts_with('[') && !(first.ends_with(']') && lines.next().is_some());
    (is_bracketed || is_dashed || text.lines().any(has_key)).then(|| {
        names_in(&document(text)?)
            .ok_or_else(|| Error::LabelSyntax("it has no list of names, or names by index".into()))
    })
}

/// JSON is nearly YAML, but for tabs and for how it escapes rare characters.
pub(super) fn document(text: &str) -> Result<Yaml, Error> {
    let plain = serde_json::from_str::<serde_json::Value>(text).map(|value| format!("{value:#}"));
    let text = plain.as_deref().unwrap_or(text);
    let malformed = |error: yaml_rust2::ScanError| Error::LabelSyntax(error.to_string());
    // Aliases could multiply a small file without bound, and nesting could exhaust the stack.
    let (mut parser, mut depth) = (Parser::new_from_str(text), 0);
    loop {
        match parser.next_token().map_err(malformed)?.0 {
            Event::StreamEnd => break,
            Event::Alias(_) => return Err(Error::LabelSyntax("YAML aliases are not supported".into())),
            Event::SequenceStart(..) | Event::MappingStart(..) if depth == MAX_DEPTH => {
                return Err(Error::LabelSyntax("it is nested too deeply".into()));
            }
            Event::SequenceStart(..) | Event::MappingStart(..) => depth += 1,
            Event::SequenceEnd | Event::MappingEnd => depth -= 1,
            _ => {}
        }
    }
    YamlLoader::load_from_str(text).map_err(malformed)?.into_iter().next().ok_or(Error::Empty)
}

pub(super) fn names_in(document: &Yaml) -> Option<Listing> {
    let index =
        |value: &Yaml| value.as_i64().and_then(|index| index.try_into().ok()).or_else(|| value.as_str()?.parse().ok());
    let list = LIST_KEYS.iter().map(|key| &document[*key]).find(|list| list.is_array() || list.is_hash());
    match list.unwrap_or(document) {
        Yaml::Array(items) if items.iter().all(|item| index(&item["id"]).is_some()) => {
            items.iter().map(|item| index(&item["id"]).zip(name(item))).collect::<Option<_>>().map(Listing::Indexed)
        }
        Yaml::Array(items) => items.iter().map(name).collect::<Option<_>>().map(Listing::InOrder),
        Yaml::Hash(entries) => {
            let by_index: Option<_> = entries.iter().map(|(key, value)| index(key).zip(name(value))).collect();
            // Keras saves the index of each name.
            by_index
                .or_else(|| entries.iter().map(|(key, value)| index(value).zip(name(key))).collect())
                .map(Listing::Indexed)
        }
        _ => None,
    }
}

fn name(value: &Yaml) -> Option<String> {
    match value {
        Yaml::String(text) | Yaml::Real(text) => Some(text.clone()),
        Yaml::Integer(number) => Some(number.to_string()),
        Yaml::Boolean(truth) => Some(truth.to_string()),
        // ImageNet's index has an identifier and then the name.
        Yaml::Array(parts) => name(parts.last()?),
        Yaml::Hash(_) => name(&value["name"]),
        _ => None,
    }
}

/// Items with an `id` and a `display_name` or `name`. Id 0 is the background, so class 0 has id 1.
fn label_map(text: &str) -> Result<Listing, Error> {
    let (mut entries, mut depth, mut fields) = (Vec::new(), 0_usize, Vec::new());
    for token in tokens(text) {
        match token {
            "{" => depth += 1,
            "}" if depth == 1 => {
                let field = |key| fields.windows(2).find(|pair: &&[&str]| pair[0] == key).map(|pair| pair[1]);
                let name = field("display_name")
                    .or_else(|| field("name"))
                    .and_then(|name| name.get(1..name.len().checked_sub(1)?));
                let entry = field("id").and_then(|id| id.parse::<usize>().ok()).zip(name);
                let (id, name) = entry
                    .ok_or_else(|| Error::LabelSyntax(format!("item {} lacks an id or a name", entries.len() + 1)))?;
                entries.extend(id.checked_sub(1).map(|index| (index, name.replace("\\'", "'").replace("\\\"", "\""))));
                (depth, fields) = (0, Vec::new());
            }
            "}" => depth = depth.saturating_sub(1),
            field if depth == 1 => fields.push(field),
            _ => {}
        }
    }
    if depth > 0 {
        Err(Error::LabelSyntax("the last item is not closed".into()))
    } else {
        Ok(Listing::Indexed(entries))
    }
}

/// Braces, words, and strings with their quotes.
fn tokens(mut text: &str) -> impl Iterator<Item = &str> {
    let is_gap = |character: char| character.is_whitespace() || ":,;".contains(character);
    std::iter::from_fn(move || {
        text = text.trim_start_matches(is_gap);
        while text.starts_with('#') {
            text = text.split_once('\n')?.1.trim_start_matches(is_gap);
        }
        let length = match text.chars().next()? {
            '{' | '}' => Some(1),
            quote @ ('"' | '\'') => {
                text.match_indices(quote).skip(1).find(|(at, _)| !text[..*at].ends_with('\\')).map(|(at, _)| at + 1)
            }
            _ => text.find(|character| is_gap(character) || "{}#".contains(character)),
        };
        let (token, rest) = text.split_at(length.unwrap_or(text.len()));
        text = rest;
        Some(token)
    })
}
