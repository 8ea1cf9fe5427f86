//! A parity run as one page, which needs no script and no other file.

use maud::{DOCTYPE, Markup, PreEscaped, html};

use super::report::{ComparisonReport, LayerReport, ParityReport, TensorReport, percent};
use crate::terminal::{counted, printable};

/// The edges of a plot within its picture.
const LEFT: f64 = 70.0;
const RIGHT: f64 = 990.0;
const TOP: f64 = 12.0;
const BOTTOM: f64 = 172.0;

pub fn render(report: &ParityReport) -> String {
    let title = format!("Parity of {}", printable(&report.model));
    let page = html! {
        (DOCTYPE)
        html lang="en" {
            head {
                meta charset="utf-8";
                meta name="viewport" content="width=device-width, initial-scale=1";
                title { (title) }
                style { (PreEscaped(include_str!("page.css"))) }
            }
            body {
                h1 { (title) }
                @if report.passed { p { "Passed, on " (counted(report.runs, "input")) "." } }
                @for fault in report.faults() { p.past { "Failed: " (printable(&fault)) "." } }
                ul { @for device in &report.devices { li { (printable(&device.to_string())) } } }
                @for comparison in &report.comparisons { (section(comparison)) }
            }
        }
    };
    page.into_string()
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
    let bars =
        Vec::from_iter(layers.iter().enumerate().flat_map(|(at, layer)| Some((at, layer, value(&layer.tensor)?))));
    let largest = bars.iter().map(|(_, _, value)| *value).filter(|value| value.is_finite()).fold(0.0, f64::max);
    let (scale, step) = (if largest > 0.0 { largest } else { 1.0 }, (RIGHT - LEFT) / layers.len() as f64);
    let number = |value: f64| format!("{value:.2}");
    html! {
        @if !bars.is_empty() {
            figure {
                figcaption { (caption) ", by operator" }
                svg viewBox="0 0 1000 200" role="img" aria-label=(caption) {
                    @for (y, value) in [(TOP, scale), (BOTTOM, 0.0)] {
                        line x1=(LEFT) x2=(RIGHT) y1=(y) y2=(y) {}
                        text x=(LEFT - 8.0) y=(y + 4.0) text-anchor="end" { (tick(value)) }
                    }
                    @for &(at, layer, value) in &bars {
                        // Any difference at all is visible.
                        @let height = if value > 0.0 { ((BOTTOM - TOP) * (value / scale).min(1.0)).max(2.0) } else { 0.0 };
                        @let class = if layer.tensor.passed { "within" } else { "past" };
                        rect class=(class) x=(number(LEFT + step * (at as f64 + 0.1))) y=(number(BOTTOM - height)) width=(number(0.8 * step)) height=(number(height)) {
                            title { (printable(&label(layer))) ": " (layer.tensor.summary()) }
                        }
                    }
                    @for (at, layer) in layers.iter().enumerate().step_by(layers.len().div_ceil(20)) {
                        text x=(number(LEFT + step * (at as f64 + 0.5))) y=(BOTTOM + 18.0) text-anchor="middle" { (layer.index) }
                    }
                }
            }
        }
    }
}
