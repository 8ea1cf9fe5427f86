//! A report as one page, which needs no script and no other file.

use maud::{DOCTYPE, Markup, PreEscaped, html};

use crate::terminal::printable;

/// The edges of a plot within its picture.
const LEFT: f64 = 70.0;
const RIGHT: f64 = 990.0;
const TOP: f64 = 12.0;
const BOTTOM: f64 = 172.0;
/// So many names of operators fit below a plot.
const MAX_NAMES: usize = 50;

pub fn page(title: &str, content: &Markup) -> String {
    let title = printable(title);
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
                (content)
            }
        }
    };
    page.into_string()
}

/// One operator in a plot.
pub struct Bar {
    pub name: String,
    /// Without a value, its place stays empty.
    pub value: Option<f64>,
    pub details: String,
    pub stands_out: bool,
}

/// Bars that rise from zero, or nothing if none has a value. `tick` writes a value on the axis.
pub fn plot(caption: &str, bars: &[Bar], tick: fn(f64) -> String) -> Markup {
    let values = || bars.iter().filter_map(|bar| bar.value);
    let largest = values().filter(|value| value.is_finite()).fold(0.0, f64::max);
    let scale = if largest > 0.0 { largest } else { 1.0 };
    let step = (RIGHT - LEFT) / bars.len() as f64;
    let number = |value: f64| format!("{value:.2}");
    let x = |at: usize, part: f64| number(LEFT + step * (at as f64 + part));
    html! {
        @if values().next().is_some() {
            figure {
                figcaption { (caption) ", by operator" }
                svg viewBox="0 0 1000 340" role="img" aria-label=(caption) {
                    @for (y, value) in [(TOP, scale), (BOTTOM, 0.0)] {
                        line x1=(LEFT) x2=(RIGHT) y1=(y) y2=(y) {}
                        text x=(LEFT - 8.0) y=(y + 4.0) text-anchor="end" { (tick(value)) }
                    }
                    @for (at, bar) in bars.iter().enumerate() {
                        @if let Some(value) = bar.value {
                            // Any value at all is visible.
                            @let height = if value == 0.0 { 0.0 } else { ((BOTTOM - TOP) * (value / scale).min(1.0)).max(2.0) };
                            @let class = if bar.stands_out { "past" } else { "within" };
                            rect class=(class) x=(x(at, 0.1)) y=(number(BOTTOM - height)) width=(number(0.8 * step)) height=(number(height)) {
                                title { (printable(&bar.name)) ": " (printable(&bar.details)) }
                            }
                        }
                    }
                    @for (at, bar) in bars.iter().enumerate().step_by(bars.len().div_ceil(MAX_NAMES)) {
                        @let place = format!("translate({} {}) rotate(-90)", x(at, 0.5), BOTTOM + 6.0);
                        text transform=(place) text-anchor="end" dominant-baseline="middle" { (printable(&bar.name)) }
                    }
                }
            }
        }
    }
}
