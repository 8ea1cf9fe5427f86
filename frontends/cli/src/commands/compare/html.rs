//! A comparison as one page.

use maud::html;

use super::noise::MAX_DECIBELS;
use super::report::{CompareReport, LayerReport, decibels};
use crate::page::{Bar, page, plot};
use crate::terminal::{percent, printable};

pub fn render(report: &CompareReport) -> String {
    let is_largest_fall = |layer: &LayerReport| report.largest_fall.as_ref() == Some(layer);
    let label = |layer: &LayerReport| format!("{} {}", layer.index, layer.op);
    let bars = Vec::from_iter(report.layers.iter().map(|layer| Bar {
        name: label(layer),
        // A bar without end reaches the top, and leaves the scale to the others.
        value: Some(if layer.snr_db == MAX_DECIBELS { f64::INFINITY } else { layer.snr_db }),
        details: decibels(layer.snr_db),
        stands_out: is_largest_fall(layer),
    }));
    let content = html! {
        @if let Some(fault) = report.fault() { p.past { "Failed: " (fault) "." } }
        ul {
            li { (report.summary()) }
            li { (printable(&report.layer_verdict())) }
        }
        (plot("The signal-to-noise ratio", &bars, |ratio| format!("{ratio:.0} dB")))
        table {
            tr { th { "Worst inputs" } th { "Agreement" } th { "SNR" } }
            @for row in &report.worst_inputs {
                tr { td { (printable(&row.input)) } td { (percent(row.agreement)) } td { (decibels(row.snr_db)) } }
            }
        }
        table {
            tr { th { "Output" } th { "SNR" } }
            @for output in &report.outputs { tr { td { (printable(&output.name)) } td { (decibels(output.snr_db)) } } }
        }
        details {
            summary { "Every layer" }
            table {
                tr { th { "Operator" } th { "SNR" } th { "Tensor" } }
                @for layer in &report.layers {
                    tr.past[is_largest_fall(layer)] {
                        @for cell in [&label(layer), &decibels(layer.snr_db), &layer.name] { td { (printable(cell)) } }
                    }
                }
            }
        }
    };
    page(&format!("{} against {}", report.models[1], report.models[0]), &content)
}
