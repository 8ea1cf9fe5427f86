//! Label files with a name on each line, which may start with its index, or be a row of a spreadsheet.

use std::borrow::Cow;

use super::Listing;

const MAX_COLUMNS: usize = 64;
const NAME_HEADINGS: [&str; 8] =
    ["displayname", "name", "classname", "labelname", "label", "class", "category", "description"];
const INDEX_HEADINGS: [&str; 8] = ["index", "id", "classid", "labelid", "classindex", "idx", "number", ""];
/// A line of this many words, below shorter names, is a sentence.
const MIN_SENTENCE_WORDS: usize = 6;
/// How many empty lines are tried as the end of the list.
const MAX_FOOTNOTE_PARAGRAPHS: usize = 8;

/// The ways to read `text`, the likeliest first.
pub(super) fn listings(text: &str) -> Vec<Listing> {
    let text = &*without_line_numbers(text);
    let lines = lines(text);
    let mut listings = listings_of_all(text);
    let starts_paragraph = |&at: &usize| lines[at - 1].is_empty() && !lines[at].is_empty();
    for start in (1..lines.len()).rev().filter(starts_paragraph).take(MAX_FOOTNOTE_PARAGRAPHS) {
        let (above, footnote) = lines.split_at(start);
        let shorter = listings_of_all(&above.join("\n"));
        // Otherwise the last paragraph is more of the list, behind a gap, if the model has that many classes.
        let lacks_indices = matches!(shorter.first(), Some(Listing::Indexed(_))) && indexed(&footnote[..1]).is_none();
        let is_prose =
            words(footnote[0]) >= MIN_SENTENCE_WORDS && above.iter().all(|line| words(line) < MIN_SENTENCE_WORDS);
        let place = if lacks_indices || is_prose { 0 } else { listings.len() };
        listings.splice(place..place, shorter.into_iter().map(|list| Listing::AboveFootnote(list.into(), start + 1)));
    }
    listings
}

fn words(line: &str) -> usize {
    line.split_whitespace().count()
}

/// Removes the numbers from a file in which every line begins with its own, as in `0background`, with nothing between.
fn without_line_numbers(text: &str) -> Cow<'_, str> {
    let rests = lines(text).into_iter().enumerate().map(|(index, line)| {
        line.strip_prefix(&index.to_string()).filter(|rest| rest.chars().next().is_none_or(char::is_alphabetic))
    });
    match rests.collect::<Option<Vec<_>>>() {
        // Without a numbered empty line, the numbers could belong to the names, as in 0V and 1V.
        Some(rests) if rests.first().is_some_and(|rest| !rest.is_empty()) && rests.contains(&"") => {
            rests.join("\n").into()
        }
        _ => text.into(),
    }
}

fn listings_of_all(text: &str) -> Vec<Listing> {
    let lines = lines(text);
    let filled = Vec::from_iter(lines.iter().copied().filter(|line| !line.chars().all(is_separator)));
    let Some((first, rest)) = filled.split_first() else { return Vec::new() };
    let in_order = |lines: &[&str]| Listing::InOrder(lines.iter().map(|line| unquoted(line).to_owned()).collect());
    // Numbers that do not fit as indices belong to the names, as in "30 km/h", but not if they count from 0 or 1.
    if let Some(entries) = indexed(&filled) {
        let as_names = (!counts_from(&entries, 0) && !counts_from(&entries, 1)).then(|| in_order(&filled));
        return [Listing::Indexed(entries)].into_iter().chain(as_names).collect();
    }
    if let Some(table) = table(text).or_else(|| index_last(&filled)) {
        return vec![table];
    }
    let mut listings = vec![in_order(&lines), in_order(&filled)];
    let first = heading(first);
    if NAME_HEADINGS
        .iter()
        .any(|known| first.strip_prefix(known).is_some_and(|ending| ["", "s", "es"].contains(&ending)))
    {
        listings.push(in_order(rest));
    }
    listings
}

/// Empty lines keep their place, except at the end.
pub(super) fn lines(text: &str) -> Vec<&str> {
    text.trim_end().lines().map(str::trim).collect()
}

fn is_separator(character: char) -> bool {
    character.is_whitespace() || [':', ',', ';'].contains(&character)
}

fn unquoted(cell: &str) -> &str {
    cell.strip_prefix('"').and_then(|rest| rest.strip_suffix('"')).unwrap_or(cell)
}

fn heading(cell: &str) -> String {
    cell.chars().filter(|letter| letter.is_alphanumeric()).flat_map(char::to_lowercase).collect()
}

/// The entries, if every line is like `7 name`, `7: name` or a spreadsheet's `7,"name",`.
fn indexed(lines: &[&str]) -> Option<Vec<(usize, String)>> {
    let entry = |line: &&str| {
        let (index, name) = line.split_once(is_separator)?;
        Some((unquoted(index).parse().ok()?, unquoted(name.trim_matches(is_separator)).to_owned()))
    };
    lines.iter().map(entry).collect()
}

/// Lines like `name,7` or `name: 7`, if their numbers are all the indices from 0 or 1.
fn index_last(lines: &[&str]) -> Option<Listing> {
    let entry = |line: &&str| {
        let (name, index) = line.rsplit_once([':', ',', ';', '\t'])?;
        Some((unquoted(index.trim()).parse().ok()?, unquoted(name.trim()).to_owned()))
    };
    let mut entries: Vec<(usize, String)> = lines.iter().map(entry).collect::<Option<_>>()?;
    entries.sort();
    (counts_from(&entries, 0) || counts_from(&entries, 1)).then_some(Listing::Indexed(entries))
}

fn counts_from(entries: &[(usize, String)], first: usize) -> bool {
    entries.iter().zip(first..).all(|((index, _), expected)| *index == expected)
}

/// A table with a heading for its names and at least one more. Titles may stand above.
fn table(text: &str) -> Option<Listing> {
    [b',', b';', b'\t'].into_iter().find_map(|delimiter| {
        let mut builder = csv::ReaderBuilder::new();
        let reader = builder.has_headers(false).flexible(true).trim(csv::Trim::All).delimiter(delimiter);
        let records = reader.from_reader(text.as_bytes()).into_records().map_while(Result::ok);
        let mut rows = records.filter(|row| row.iter().any(|cell| !cell.is_empty()));
        let is_heading = |cell: &str| NAME_HEADINGS.contains(&&*heading(cell));
        let is_headings = |row: &csv::StringRecord| {
            row.len() > 1 && row.iter().any(is_heading) && !row.iter().any(|cell| cell.parse::<usize>().is_ok())
        };
        let headings = Vec::from_iter(rows.by_ref().take(5).find(is_headings)?.iter().take(MAX_COLUMNS).map(heading));
        let rows: Vec<_> = rows.collect();

        // Words such as "label" head names in one file and numbers in the next, so the cells decide.
        let indices =
            |column: usize| rows.iter().map(|row| row.get(column)?.parse().ok()).collect::<Option<Vec<usize>>>();
        let preferring = |known: &'static [&str]| {
            let named = known.iter().flat_map(|known| headings.iter().position(|heading| heading == known));
            named.chain(0..headings.len())
        };
        let names = preferring(&NAME_HEADINGS)
            .find(|&column| indices(column).is_none())
            .or(preferring(&NAME_HEADINGS).next())?;
        let indices = preferring(&INDEX_HEADINGS).filter(|&column| column != names).find_map(indices);
        let names = rows.iter().map(|row| row.get(names).unwrap_or_default().to_owned());
        Some(match indices {
            Some(indices) => Listing::Indexed(indices.into_iter().zip(names).collect()),
            None => Listing::InOrder(names.collect()),
        })
    })
}
