//! Text in aligned columns.

use crate::terminal::printable;

#[derive(Clone, Copy)]
pub enum Align {
    Left,
    Right,
}

/// A line of headings, then a line for each row.
pub fn table<const N: usize>(columns: [(&str, Align); N], rows: impl Iterator<Item = [String; N]>) -> Vec<String> {
    let headings = columns.map(|(heading, _)| heading.to_owned());
    // Escaping makes a cell wider, so it comes before measuring.
    let rows: Vec<_> = std::iter::once(headings).chain(rows.map(|row| row.map(|cell| printable(&cell)))).collect();
    let widths: [usize; N] =
        std::array::from_fn(|column| rows.iter().map(|row| row[column].chars().count()).max().unwrap_or(0));
    let line = |row: &[String; N]| {
        let cells = row.iter().zip(widths).zip(columns).map(|((cell, width), (_, align))| {
            let padding = " ".repeat(width - cell.chars().count());
            match align {
                Align::Left => format!("{cell}{padding}  "),
                Align::Right => format!("{padding}{cell}  "),
            }
        });
        cells.collect::<String>().trim_end().to_owned()
    };
    rows.iter().map(line).collect()
}
