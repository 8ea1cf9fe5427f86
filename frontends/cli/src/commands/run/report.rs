//! What `run` prints. Each result goes out as soon as it is there, and none is kept.

use std::fs::File;
use std::io::Write;
use std::path::PathBuf;

use edgerun_tasks::{Prediction, TaskKind};
use serde::Serialize;

use super::answers;
use super::arguments::RunArguments;
use super::drawing::STANDARD_OUTPUT;
use crate::failure::Failure;
use crate::inputs::{BadFile, Feed, FeedKind};
use crate::loaded::Setup;
use crate::output_files::Files;
use crate::terminal::{self, note};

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
    task: Option<TaskKind>,
    has_tensors: bool,
    has_begun: bool,
}

enum Form {
    Text {
        has_headings: bool,
    },
    /// One JSON value. A reader of a live one may be waiting for the end of a line.
    Document {
        after_result: &'static str,
    },
    JsonLines,
    JsonLinesInFile(PathBuf, File),
    /// Standard output carries pictures.
    Nothing,
}

const OPENING: &str = r#"{"results":["#;

impl Printer {
    pub fn new(
        feed: &Feed,
        arguments: &RunArguments,
        task: Option<TaskKind>,
        files: &mut Files,
    ) -> Result<Self, Failure> {
        let is_single = feed.kind == FeedKind::Single;
        let form = match (&arguments.json_file, feed.kind) {
            (Some(path), _) => {
                files.reserve(path)?;
                let file = File::create(path).map_err(|error| Failure::unwritable(path.display(), error))?;
                Form::JsonLinesInFile(path.clone(), file)
            }
            _ if arguments.draw.as_ref().is_some_and(|path| path == STANDARD_OUTPUT) => {
                note(
                    "standard output carries the pictures, so the results are not printed; --json-file FILE keeps them",
                );
                Form::Nothing
            }
            (None, FeedKind::Stream) => Form::JsonLines,
            _ if arguments.common.json => {
                Form::Document { after_result: if feed.is_live() && !is_single { "\n" } else { "" } }
            }
            _ => Form::Text { has_headings: !is_single },
        };
        Ok(Self { form, task, has_tensors: !arguments.no_tensors, has_begun: false })
    }

    /// Returns whether anyone still reads.
    pub fn print(&mut self, result: &Prediction) -> Result<bool, Failure> {
        let has_begun = std::mem::replace(&mut self.has_begun, true);
        let json = || if self.has_tensors { result.to_json() } else { result.to_json_without_tensors() };
        let text = match &mut self.form {
            Form::Nothing => return Ok(true),
            Form::JsonLinesInFile(path, file) => {
                let written = file.write_all((json() + "\n").as_bytes());
                return written.map(|()| true).map_err(|error| Failure::unwritable(path.display(), error));
            }
            Form::JsonLines => json() + "\n",
            Form::Document { after_result } => {
                format!("{}{}{after_result}", if has_begun { "," } else { OPENING }, json())
            }
            Form::Text { has_headings: false } => terminal::text_of(answers::lines(result, self.task)),
            Form::Text { has_headings: true } => {
                let indented = answers::lines(result, self.task).into_iter().map(|line| format!("  {line}"));
                terminal::text_of([format!("{}:", result.context())].into_iter().chain(indented))
            }
        };
        terminal::write_while_read(&text)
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
