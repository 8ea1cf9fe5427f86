//! `edgerun run`: invokes a model on each group of inputs, and reports the answers.

use std::fs::File;
use std::path::Path;

use edgerun_tasks::Classifier;
use serde::Serialize;

use crate::arguments::RunArguments;
use crate::failure::Failure;
use crate::inputs::read_groups;
use crate::loaded::{Answer, Loaded, Ran, Setup};
use crate::output_files::write_outputs;
use crate::table::{Align, table};
use crate::tensors::Summary;
use crate::terminal::{self, Report, counted, note, readable_time};

#[derive(Serialize)]
struct RunReport {
    #[serde(flatten)]
    setup: Setup,
    results: Vec<Invocation>,
}

#[derive(Serialize)]
struct Invocation {
    inputs: Vec<String>,
    #[serde(flatten)]
    ran: Ran,
    invoke_us: f64,
    outputs: Vec<Summary>,
    #[serde(skip_serializing_if = "Option::is_none")]
    classes: Option<Vec<Class>>,
}

#[derive(Serialize)]
struct Class {
    index: usize,
    label: Option<String>,
    score: f64,
}

pub fn run(arguments: &RunArguments) -> Result<(), Failure> {
    let mut loaded = Loaded::open(&arguments.model, &arguments.spread, &arguments.common)?;
    let classifier = classifier(&loaded, arguments.labels.as_deref())?;
    let (groups, tensors) =
        (read_groups(&arguments.inputs, loaded.first(), loaded.inputs())?, loaded.outputs().to_vec());
    let paced = groups.iter().enumerate().map(|(number, group)| {
        arguments.interval.filter(|_| number > 0).into_iter().for_each(std::thread::sleep);
        &group.tensors[..]
    });

    let mut results = Vec::new();
    loaded.invoke_all(paced, |Answer { outputs, microseconds, ran }| {
        if let Some(folder) = &arguments.output_dir {
            write_outputs(
                &tensors,
                &outputs,
                &if groups.len() > 1 { folder.join(results.len().to_string()) } else { folder.clone() },
            )?;
        }
        results.push(Invocation {
            inputs: groups[results.len()].files.clone(),
            ran,
            invoke_us: microseconds,
            outputs: tensors.iter().zip(&outputs).map(|(tensor, bytes)| Summary::new(tensor, bytes)).collect(),
            classes: classifier.as_ref().map(|known| top_classes(known, outputs[0], arguments.top.get())),
        });
        Ok(())
    })?;

    let report = RunReport { setup: loaded.setup, results };
    terminal::print(&report, arguments.common.json)?;
    note(&report.timing());
    Ok(())
}

fn classifier(loaded: &Loaded, label_path: Option<&Path>) -> Result<Option<Classifier>, Failure> {
    let outputs = loaded.outputs();
    if let Some(path) = label_path {
        let file = File::open(path).map_err(|error| Failure::bad_file(path, error))?;
        return Classifier::with_labels(outputs, file).map(Some).map_err(|error| Failure::bad_file(path, error));
    }
    // The tensors are still right when the embedded labels are not.
    Ok(Classifier::recognize(&loaded.output_view()?, outputs).unwrap_or_else(|error| {
        note(&format!("warning: the model's own labels are not used (--labels gives others): {error}"));
        None
    }))
}

fn top_classes(classifier: &Classifier, scores: &[u8], count: usize) -> Vec<Class> {
    let top = classifier.top(scores, count).into_iter();
    top.map(|class| Class { index: class.index, label: class.label.map(Into::into), score: class.score }).collect()
}

impl RunReport {
    fn timing(&self) -> String {
        let invocations = counted(self.results.len(), "invocation");
        let invoking = readable_time(self.results.iter().map(|result| result.invoke_us).sum());
        format!("{}: loaded in {}, {invocations} in {invoking}", self.setup, readable_time(self.setup.load_us))
    }
}

impl Report for RunReport {
    fn lines(&self) -> Vec<String> {
        if let [only] = &self.results[..] {
            return only.lines();
        }
        let mut lines = Vec::new();
        for result in &self.results {
            lines.push(format!("{}:", result.inputs.join(", ")));
            lines.extend(result.lines().iter().map(|line| format!("  {line}")));
        }
        lines
    }
}

impl Invocation {
    fn lines(&self) -> Vec<String> {
        if let Some(classes) = &self.classes {
            let rows = classes.iter().map(|Class { index, label, score }| {
                [format!("{score:.3}"), index.to_string(), label.as_deref().unwrap_or("-").to_owned()]
            });
            return table([("score", Align::Right), ("class", Align::Right), ("label", Align::Left)], rows);
        }
        let mut lines = Vec::new();
        for (position, output) in self.outputs.iter().enumerate() {
            lines.push(format!("output {position}: {}", output.description));
            lines.extend(output.content().map(|content| format!("  {content}")));
        }
        lines
    }
}
