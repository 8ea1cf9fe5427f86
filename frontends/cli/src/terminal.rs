//! Standard output carries results, and standard error everything else.

use std::io::{self, Write};

use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};
use serde::Serialize;

use crate::failure::Failure;

/// What a command found.
pub trait Report: Serialize {
    /// The report as text for people.
    fn lines(&self) -> Vec<String>;
}

pub fn print(report: &impl Report, as_json: bool) -> Result<(), Failure> {
    print_while_read(report, as_json).map(drop)
}

/// Prints `report`, and returns whether anyone still reads.
pub fn print_while_read(report: &impl Report, as_json: bool) -> Result<bool, Failure> {
    write_while_read(&if as_json { json_of(report) + "\n" } else { text_of(report.lines()) })
}

pub fn json_of(report: &impl Serialize) -> String {
    serde_json::to_string(report).expect("a report has only names as keys")
}

pub fn text_of(lines: impl IntoIterator<Item = String>) -> String {
    lines.into_iter().map(|line| printable(&line) + "\n").collect()
}

/// Sends `text` out at once, and returns whether anyone still reads.
pub fn write_while_read(text: &str) -> Result<bool, Failure> {
    send_while_read(text.as_bytes())
}

pub fn send_while_read(bytes: &[u8]) -> Result<bool, Failure> {
    let mut output = io::stdout().lock();
    match output.write_all(bytes).and_then(|()| output.flush()) {
        // A reader such as `head` may leave early.
        Err(error) if error.kind() != io::ErrorKind::BrokenPipe => Err(Failure::unwritable("standard output", error)),
        outcome => Ok(outcome.is_ok()),
    }
}

pub fn note(line: &str) {
    // There is nowhere to report that standard error is closed.
    let _ = writeln!(io::stderr(), "{}", printable(line));
}

/// A bar that counts `things`. It shows only on a terminal, and is gone when it is dropped.
pub fn progress(total: usize, things: &str) -> ProgressBar {
    let style = ProgressStyle::with_template(&format!("{{wide_bar}} {{pos}}/{{len}} {things}, {{eta}} left"));
    ProgressBar::new(total as u64)
        .with_style(style.expect("the template is well formed"))
        .with_finish(ProgressFinish::AndClear)
}

/// Escapes what could steer a terminal or reorder a line, and what XML forbids: names and labels come from other people's files.
pub fn printable(text: &str) -> String {
    let mut escaped = String::with_capacity(text.len());
    for character in text.chars() {
        if character.is_control()
            || matches!(character, '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}' | '\u{fffe}' | '\u{ffff}')
        {
            escaped.extend(character.escape_default());
        } else {
            escaped.push(character);
        }
    }
    escaped
}

/// A count and its noun, as in "1 thread" or "2 threads".
pub fn counted(count: usize, noun: &str) -> String {
    format!("{count} {noun}{}", if count == 1 { "" } else { "s" })
}

/// A time in the unit that suits it.
pub fn readable_time(microseconds: f64) -> String {
    match microseconds {
        _ if microseconds.is_nan() => "not measured".into(),
        ..1e3 => format!("{microseconds:.1} us"),
        ..1e6 => format!("{:.2} ms", microseconds / 1e3),
        _ => format!("{:.2} s", microseconds / 1e6),
    }
}

/// A share that reads as 0% or as 100% only if it is.
pub fn percent(share: f64) -> String {
    match 100.0 * share {
        0.0 | 100.0 => format!("{}%", 100.0 * share),
        ..0.01 => "<0.01%".into(),
        99.99.. => ">99.99%".into(),
        percent => format!("{percent:.2}%"),
    }
}
