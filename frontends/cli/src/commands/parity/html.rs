//! A parity run as one page.

use maud::{Markup, html};

use super::report::{ComparisonReport, LayerReport, ParityReport, TensorReport};
use crate::page::{self, Bar, page};
use crate::terminal::{counted, percent, printable};

pub fn render(report: &ParityReport) -> String {
    let content = html! {
        @if report.passed { p { "Passed, on " (counted(report.runs, "input")) "." } }
        @for fault in report.faults() { p.past { "Failed: " (printable(&fault)) "." } }
        ul { @for device in &report.devices { li { (printable(&device.to_string())) } } }
        @for comparison in &report.comparisons { (section(comparison)) }
    };
    page(&format!("Parity of {}", report.model), &content)
}

fn label(layer: &LayerReport) -> String {
    format!("{} {}", layer.index, layer.op)
}

fn section(comparison: &ComparisonReport) -> Markup {
    let layers = &comparison.layers;
    let in_unit = |unit| move |tensor: &TensorReport| (tensor.unit == unit).then_some(tensor.max_difference);
    html! {
        h2 { (printable(&comparison.title())) }
        (table("Output", comparison.outputs.iter().enumerate().map(|(index, output)| (index.to_string(), output))))
        @if let Some(verdict) = comparison.detection_verdict() { p { (verdict) } }
        @if let Some(verdict) = comparison.layer_verdict() {
            p { "Layer by layer, " (printable(&verdict)) "." }
            (plot(layers, "The share of values that differ", |tensor| Some(tensor.differing_share), percent))
            (plot(layers, "The largest difference, in quantization steps", in_unit("steps"), |steps| steps.to_string()))
            (plot(layers, "The largest difference of floats, as a fraction of their range", in_unit("fraction"), |part| format!("{part:.0e}")))
            details {
                summary { "Every layer" }
                (table("Operator", layers.iter().map(|layer| (label(layer), &layer.tensor))))
            }
        }
    }
}

fn table<'a>(heading: &str, rows: impl Iterator<Item = (String, &'a TensorReport)>) -> Markup {
    html! {
        table {
            tr { @for column in [heading, "Differ", "By up to", "Same top-1", "Tensor"] { th { (column) } } }
            @for (label, tensor) in rows {
                tr.past[!tensor.passed] {
                    @for cell in [label, percent(tensor.differing_share), tensor.largest(), percent(tensor.top1_agreement)] { td { (printable(&cell)) } }
                    td { (printable(&tensor.name)) }
                }
            }
        }
    }
}

/// A bar for each layer that has a `value`, or nothing if none has.
fn plot(
    layers: &[LayerReport],
    caption: &str,
    value: impl Fn(&TensorReport) -> Option<f64>,
    tick: fn(f64) -> String,
) -> Markup {
    let bar = |layer: &LayerReport| Bar {
        name: label(layer),
        value: value(&layer.tensor),
        details: layer.tensor.summary(),
        stands_out: !layer.tensor.passed,
    };
    page::plot(caption, &Vec::from_iter(layers.iter().map(bar)), tick)
}
