//! What `run` prints. Each result goes out as soon as it is there, and none is kept.

use edgerun_tasks::Scaling;
use serde::Serialize;

use super::answers::Answers;
use crate::failure::Failure;
use crate::inputs::{BadFile, Feed, FeedKind, Source};
use crate::loaded::{Ran, Setup};
use crate::tensors::Summary;
use crate::terminal::{self, Report};

#[derive(Serialize)]
pub struct Invocation {
    #[serde(flatten)]
    pub source: Source,
    #[serde(flatten)]
    pub ran: Ran,
    pub invoke_us: f64,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub scaling: Option<PixelScaling>,
    pub outputs: Vec<Summary>,
    #[serde(flatten)]
    pub answers: Option<Answers>,
}

#[derive(Serialize)]
pub struct PixelScaling {
    mean: Vec<f32>,
    std: Vec<f32>,
    source: String,
}

impl From<Scaling> for PixelScaling {
    fn from(scaling: Scaling) -> Self {
        Self { source: scaling.source.to_string(), mean: scaling.means, std: scaling.deviations }
    }
}

/// The fields of the JSON that follow the results, as they are known only then.
#[derive(Serialize)]
pub struct Closing<'a> {
    #[serde(flatten)]
    pub setup: &'a Setup,
    pub task: Option<String>,
    pub errors: &'a [BadFile],
    /// What ended the run, other than a bad file or a signal.
    pub failure: Option<&'a str>,
    pub interrupted: bool,
}

pub struct Printer {
    form: Form,
    has_begun: bool,
}

#[derive(Clone, Copy)]
enum Form {
    Text {
        has_headings: bool,
    },
    /// One JSON value. A reader of a live one may be waiting for the end of a line.
    Document {
        after_result: &'static str,
    },
    JsonLines,
}

const OPENING: &str = r#"{"results":["#;

impl Printer {
    pub fn new(feed: &Feed, as_json: bool) -> Self {
        let is_single = feed.kind == FeedKind::Single;
        let form = match feed.kind {
            FeedKind::Stream => Form::JsonLines,
            _ if as_json => Form::Document { after_result: if feed.is_live() && !is_single { "\n" } else { "" } },
            _ => Form::Text { has_headings: !is_single },
        };
        Self { form, has_begun: false }
    }

    /// Returns whether anyone still reads.
    pub fn print(&mut self, result: &Invocation) -> Result<bool, Failure> {
        let has_begun = std::mem::replace(&mut self.has_begun, true);
        match self.form {
            Form::JsonLines => terminal::print_while_read(result, true),
            Form::Text { has_headings: false } => terminal::print_while_read(result, false),
            Form::Text { has_headings: true } => {
                let indented = result.lines().into_iter().map(|line| format!("  {line}"));
                terminal::write_while_read(&terminal::text_of(
                    [format!("{}:", result.source)].into_iter().chain(indented),
                ))
            }
            Form::Document { after_result } => {
                let before = if has_begun { "," } else { OPENING };
                terminal::write_while_read(&format!("{before}{}{after_result}", terminal::json_of(result)))
            }
        }
    }

    /// Completes the JSON value. A run that failed before its first result prints nothing.
    pub fn close(self, closing: &Closing) -> Result<(), Failure> {
        if !matches!(self.form, Form::Document { .. }) || !self.has_begun && closing.failure.is_some() {
            return Ok(());
        }
        let before = if self.has_begun { "" } else { OPENING };
        let fields = terminal::json_of(closing);
        let without_brace = &fields[1..];
        terminal::write_while_read(&format!("{before}],{without_brace}\n")).map(drop)
    }
}

impl Report for Invocation {
    fn lines(&self) -> Vec<String> {
        if let Some(answers) = &self.answers {
            let lines = answers.lines();
            return match self.outputs.iter().map(|output| output.nan_count).sum() {
                0 if lines.is_empty() => vec!["nothing reaches the threshold".into()],
                0 => lines,
                count => [lines, vec![format!("NaN (not a number) in {count} of the model's output values")]].concat(),
            };
        }
        let mut lines = Vec::new();
        for (position, output) in self.outputs.iter().enumerate() {
            lines.push(format!("output {position}: {}", output.description));
            lines.extend(output.content().map(|content| format!("  {content}")));
        }
        lines
    }
}
