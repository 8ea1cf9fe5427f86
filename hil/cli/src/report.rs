//! The result of each suite on each model and target: as a line, as JSON and as JUnit XML.

use std::io::{self, Write};
use std::time::Duration;

use quick_junit::{NonSuccessKind, Report, TestCase, TestCaseStatus, TestSuite};
use serde::Serialize;
use serde_json::{Map, Value};

use crate::Failure;

/// Why a step did not pass.
#[derive(Clone, Debug)]
pub(crate) enum Stop {
    Failed(String),
    /// It failed, and nothing more is tried on this target.
    Hung(String),
    NoDevice(String),
    Skipped(String),
}

impl From<io::Error> for Stop {
    fn from(cause: io::Error) -> Self {
        Self::Failed(cause.to_string())
    }
}

impl From<String> for Stop {
    fn from(cause: String) -> Self {
        Self::Failed(cause)
    }
}

impl Stop {
    pub(crate) fn reason(&self) -> &str {
        let (Self::Failed(reason) | Self::Hung(reason) | Self::NoDevice(reason) | Self::Skipped(reason)) = self;
        reason
    }

    /// For the rig's own programs, whose absence is a mistake and no missing device.
    pub(crate) fn into_failure(self) -> Self {
        if let Self::NoDevice(reason) = self { Self::Failed(reason) } else { self }
    }

    pub(crate) fn during(mut self, step: &str) -> Self {
        let (Self::Failed(reason) | Self::Hung(reason) | Self::NoDevice(reason) | Self::Skipped(reason)) = &mut self;
        *reason = format!("{step}: {reason}");
        self
    }
}

#[derive(Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "kebab-case")]
pub(crate) enum Status {
    Passed,
    Failed,
    NoDevice,
    Skipped,
}

pub(crate) type Figures = Map<String, Value>;

#[derive(Clone, Serialize)]
pub(crate) struct Row {
    pub(crate) target: String,
    pub(crate) device: String,
    pub(crate) link: Option<String>,
    pub(crate) emulated: bool,
    pub(crate) model: String,
    pub(crate) model_sha256: String,
    pub(crate) suite: String,
    pub(crate) passed: bool,
    pub(crate) status: Status,
    pub(crate) reason: Option<String>,
    pub(crate) seconds: f64,
    #[serde(flatten)]
    pub(crate) figures: Figures,
}

/// Escapes what would steer a terminal, or is not allowed in XML. Names and messages come from other people's files and machines.
pub(crate) fn printable(text: &str) -> String {
    let needs_escape = |character: char| {
        character.is_control()
            || matches!(character, '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}' | '\u{fffe}' | '\u{ffff}')
    };
    text.chars()
        .map(
            |character| if needs_escape(character) { character.escape_default().to_string() } else { character.into() },
        )
        .collect()
}

pub(crate) fn note(line: &str) {
    let _ = writeln!(io::stderr(), "{}", printable(line));
}

pub(crate) fn warn(message: &str) {
    note(&format!("warning: {message}"));
}

impl Row {
    /// A row that has not passed yet.
    pub(crate) fn new(target: &str, device: String, emulated: bool) -> Self {
        let (model, model_sha256, suite) = Default::default();
        let (link, reason, figures, status) = (None, None, Map::new(), Status::Skipped);
        Self {
            target: target.into(),
            device,
            link,
            emulated,
            model,
            model_sha256,
            suite,
            passed: false,
            status,
            reason,
            seconds: 0.0,
            figures,
        }
    }

    /// Takes the outcome, and prints the row.
    pub(crate) fn conclude(mut self, outcome: &Result<(), Stop>, time: Duration) -> Self {
        let (status, word) = match outcome {
            Ok(()) => (Status::Passed, "passed"),
            Err(Stop::Failed(_) | Stop::Hung(_)) => (Status::Failed, "FAILED"),
            Err(Stop::NoDevice(_)) => (Status::NoDevice, "NO DEVICE"),
            Err(Stop::Skipped(_)) => (Status::Skipped, "SKIPPED"),
        };
        (self.status, self.passed, self.seconds) = (status, outcome.is_ok(), time.as_secs_f64());
        self.reason = outcome.as_ref().err().map(|stop| stop.reason().into());
        let figures =
            self.figures.iter().filter(|(_, value)| value.is_number()).map(|(name, value)| format!("{name}={value}"));
        let detail = self.reason.clone().unwrap_or_else(|| Vec::from_iter(figures).join(" "));
        let Self { target, model, suite, .. } = &self;
        let line =
            format!("{word:10}{target}{} {model} {suite}  {detail}", if self.emulated { " (emulated)" } else { "" });
        let _ = writeln!(io::stdout(), "{}", printable(line.trim_end()));
        self
    }
}

pub(crate) fn json(rows: &[Row]) -> String {
    serde_json::to_string_pretty(rows).expect("rows are plain data") + "\n"
}

pub(crate) fn junit(rows: &[Row]) -> String {
    let mut report = Report::new("edgerun-hil");
    for rows in rows.chunk_by(|a, b| a.target == b.target) {
        let (first, mut suite) = (&rows[0], TestSuite::new(printable(&rows[0].target)));
        suite.add_property(("device", printable(&first.device).as_str()));
        suite.add_property(("emulated", first.emulated.to_string().as_str()));
        suite.add_properties(first.link.as_deref().map(|link| ("link", link)));
        for row in rows {
            // A missing device is an error, so that a dashboard that overlooks skips does not turn green.
            let mut status = match row.status {
                Status::Passed => TestCaseStatus::success(),
                Status::Failed => TestCaseStatus::non_success(NonSuccessKind::Failure),
                Status::NoDevice => TestCaseStatus::non_success(NonSuccessKind::Error),
                Status::Skipped => TestCaseStatus::skipped(),
            };
            status.set_message(printable(row.reason.as_deref().unwrap_or_default()));
            let mut case = TestCase::new(printable(&format!("{} {}", row.model, row.suite)), status);
            case.set_classname(printable(&row.target)).set_time(Duration::from_secs_f64(row.seconds));
            // Jenkins' schema allows properties only in a suite.
            let figures = row.figures.iter().map(|(name, value)| printable(&format!("{name}: {value}")) + "\n");
            case.set_system_out(format!("model_sha256: {}\n{}", row.model_sha256, String::from_iter(figures)));
            suite.add_test_case(case);
        }
        report.add_test_suite(suite);
    }
    edgerun_output::junit_for_jenkins(report.to_string().expect("a string takes any text"))
}

/// Prints the counts. A failure outranks a missing device.
pub(crate) fn verdict(rows: &[Row]) -> Result<(), Failure> {
    let [passed, failed, absent, skipped] = [Status::Passed, Status::Failed, Status::NoDevice, Status::Skipped]
        .map(|status| rows.iter().filter(|row| row.status == status).count());
    let counts = format!("{passed} passed, {failed} failed, {absent} without a device, {skipped} skipped");
    match (failed, absent) {
        (1.., _) => Err(Failure::Failed(counts)),
        (_, 1..) => Err(Failure::NoDevice(counts)),
        _ => writeln!(io::stdout(), "{counts}").or(Ok(())),
    }
}
