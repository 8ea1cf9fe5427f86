//! What `run` prints.

use serde::Serialize;

use super::answers::Answers;
use crate::inputs::{BadFile, Source};
use crate::loaded::{Ran, Setup};
use crate::tensors::Summary;
use crate::terminal::Report;

#[derive(Serialize)]
pub struct RunReport<'a> {
    #[serde(flatten)]
    pub setup: &'a Setup,
    pub task: Option<String>,
    pub results: Vec<Invocation>,
    pub errors: &'a [BadFile],
    #[serde(skip)]
    pub is_single: bool,
}

#[derive(Serialize)]
pub struct Invocation {
    #[serde(flatten)]
    pub source: Source,
    #[serde(flatten)]
    pub ran: Ran,
    pub invoke_us: f64,
    pub outputs: Vec<Summary>,
    #[serde(flatten)]
    pub answers: Option<Answers>,
}

impl Report for RunReport<'_> {
    fn lines(&self) -> Vec<String> {
        if self.is_single {
            return self.results.iter().flat_map(Invocation::lines).collect();
        }
        let mut lines = Vec::new();
        for result in &self.results {
            lines.push(format!("{}:", result.source));
            lines.extend(result.lines().iter().map(|line| format!("  {line}")));
        }
        lines
    }
}

impl Report for Invocation {
    fn lines(&self) -> Vec<String> {
        if let Some(answers) = &self.answers {
            return answers.lines();
        }
        let mut lines = Vec::new();
        for (position, output) in self.outputs.iter().enumerate() {
            lines.push(format!("output {position}: {}", output.description));
            lines.extend(output.content().map(|content| format!("  {content}")));
        }
        lines
    }
}
