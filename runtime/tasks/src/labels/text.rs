//! Label files with a name on each line, which may start with its index, or be a row of a spreadsheet.

use super::Listing;

const NAME_HEADINGS: [&str; 8] =
    ["displayname", "name", "classname", "labelname", "label", "class", "category", "description"];
const INDEX_HEADINGS: [&str; 8] = ["index", "id", "classid", "labelid", "classindex", "idx", "number", ""];

pub(super) fn listings(text: &str) -> Vec<Listing> {
    let lines = lines(text);
    let filled = Vec::from_iter(lines.iter().copied().filter(|line| !line.chars().all(is_separator)));
    let Some((first, rest)) = filled.split_first() else { return Vec::new() };
    let in_order = |lines: &[&str]| Listing::InOrder(lines.iter().map(|line| unquoted(line).to_owned()).collect());
    // Numbers that do not fit as indices belong to the names, as in "30 km/h", but not if they count from 0 or 1.
    if let Some(entries) = indexed(&filled) {
        let is_counting = |from| entries.iter().enumerate().all(|(at, (index, _))| *index == at + from);
        let as_names = (!is_counting(0) && !is_counting(1)).then(|| in_order(&filled));
        return [Listing::Indexed(entries)].into_iter().chain(as_names).collect();
    }
    if let Some(table) = table(text) {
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

/// A table with a heading for its names and at least one more. Titles may stand above.
fn table(text: &str) -> Option<Listing> {
    [b',', b';', b'\t'].into_iter().find_map(|delimiter| {
        let mut builder = csv::ReaderBuilder::new();
        let reader = builder.has_headers(false).flexible(true).trim(csv::Trim::All).delimiter(delimiter);
        let records = reader.from_reader(text.as_bytes()).into_records().map_while(Result::ok);
        let mut rows = records.filter(|row| row.iter().any(|cell| !cell.is_empty()));
        let (names, indices) = rows.by_ref().take(5).find_map(|row| {
            let column =
                |known: &[&str]| known.iter().find_map(|known| row.iter().position(|cell| heading(cell) == *known));
            let names = column(&NAME_HEADINGS).filter(|_| row.len() > 1)?;
            Some((names, column(&INDEX_HEADINGS).or((names > 0).then_some(0))))
        })?;
        let rows: Vec<_> = rows.collect();
        let name = |row: &csv::StringRecord| row.get(names).unwrap_or_default().to_owned();
        let entries = rows.iter().map(|row| Some((row.get(indices?)?.parse().ok()?, name(row)))).collect::<Option<_>>();
        Some(entries.map_or_else(|| Listing::InOrder(rows.iter().map(name).collect()), Listing::Indexed))
    })
}
