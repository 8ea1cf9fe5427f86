//! A prediction as text.

use edgerun_tasks::answer::{Class, Detection, Keypoint, Pose};
use edgerun_tasks::{Prediction, TaskKind};

use crate::table::Align::{self, Left, Right};
use crate::table::table;

const EDGES: [&str; 4] = ["x_min", "y_min", "x_max", "y_max"];

pub fn lines(prediction: &Prediction, task: Option<TaskKind>) -> Vec<String> {
    if task.is_none() || task == Some(TaskKind::WakeWord) && prediction.wake_words().is_empty() {
        return tensors(prediction);
    }
    let segments = prediction.segments().iter().map(|found| (found.share, found.index, found.bounds, &found.label));
    let tables = [
        classes(prediction.classes()),
        classes(prediction.wake_words()),
        detections(prediction.detections()),
        boxes("share", segments.collect()),
        poses(prediction.poses()),
    ];
    // A table that has only its headings is left out.
    let lines = Vec::from_iter(tables.into_iter().filter(|table| table.len() > 1).flatten());
    match prediction.summaries().iter().map(|output| output.nan_count).sum() {
        0 if lines.is_empty() => vec!["nothing reaches the threshold".into()],
        0 => lines,
        count => [lines, vec![format!("NaN (not a number) in {count} of the model's output values")]].concat(),
    }
}

fn tensors(prediction: &Prediction) -> Vec<String> {
    let mut lines = Vec::new();
    for (position, output) in prediction.summaries().iter().enumerate() {
        lines.push(format!("output {position}: {}", output.description));
        lines.extend(output.content().map(|content| format!("  {content}")));
    }
    lines
}

fn name(label: &Option<String>) -> String {
    label.as_deref().unwrap_or("-").to_owned()
}

fn classes(classes: &[Class]) -> Vec<String> {
    let rows = classes.iter().map(|class| [format!("{:.3}", class.score), class.index.to_string(), name(&class.label)]);
    table([("score", Right), ("class", Right), ("label", Left)], rows)
}

/// Each row has the number under `first`, a class, a box and a label.
fn boxes(first: &'static str, rows: Vec<(f32, usize, [f32; 4], &Option<String>)>) -> Vec<String> {
    let [left, top, right, bottom] = EDGES.map(|edge| (edge, Right));
    let cells = rows.into_iter().map(|(score, index, bounds, label)| {
        let [left, top, right, bottom] = bounds.map(|edge| format!("{edge:.0}"));
        [format!("{score:.3}"), index.to_string(), left, top, right, bottom, name(label)]
    });
    table([(first, Right), ("class", Right), left, top, right, bottom, ("label", Left)], cells)
}

fn detections(found: &[Detection]) -> Vec<String> {
    if found.iter().all(|found| found.turned_box.is_none()) {
        return boxes(
            "score",
            found.iter().map(|found| (found.score, found.index, found.bounds, &found.label)).collect(),
        );
    }
    let rows = found.iter().filter_map(|found| {
        let turned = found.turned_box?;
        let numbers = [turned.x, turned.y, turned.width, turned.height, turned.angle.to_degrees()];
        let [x, y, width, height, degrees] = numbers.map(|number| format!("{number:.0}"));
        Some([format!("{:.3}", found.score), found.index.to_string(), x, y, width, height, degrees, name(&found.label)])
    });
    let align = |heading: &'static str| -> (&str, Align) { (heading, if heading == "label" { Left } else { Right }) };
    table(["score", "class", "x", "y", "width", "height", "degrees", "label"].map(align), rows)
}

fn poses(poses: &[Pose]) -> Vec<String> {
    let points =
        poses.iter().enumerate().flat_map(|(person, pose)| pose.keypoints.iter().map(move |point| (person, point)));
    let rows = points.map(|(person, Keypoint { index, label, score, x, y, .. })| {
        let name = label.clone().unwrap_or_else(|| index.to_string());
        [person.to_string(), format!("{score:.3}"), format!("{x:.0}"), format!("{y:.0}"), name]
    });
    table([("person", Right), ("score", Right), ("x", Right), ("y", Right), ("keypoint", Left)], rows)
}
