//! What `/metrics` tells, in Prometheus' text format.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt::{Display, Write};
use std::sync::Mutex;
use std::time::Duration;

use edgerun::Device;

use crate::lock;
use crate::queue::Dropped;

/// The upper bounds of the latency histogram, in seconds.
const BUCKETS: [f64; 12] = [0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1.0, 2.5, 10.0];
/// Clients can upload without end, so later models share the label `other`.
const MAX_MODEL_LABELS: usize = 256;

/// How a request came.
#[derive(Clone, Copy)]
pub(crate) enum Protocol {
    Http,
    Zmq,
}

impl Protocol {
    fn name(self) -> &'static str {
        match self {
            Self::Http => "http",
            Self::Zmq => "zmq",
        }
    }
}

#[derive(Default)]
pub(crate) struct Metrics(Mutex<Series>);

/// The values of each metric, by their labels as they are printed.
#[derive(Default)]
struct Series {
    models: BTreeSet<String>,
    requests: BTreeMap<String, u64>,
    dropped: BTreeMap<String, u64>,
    latencies: BTreeMap<String, Histogram>,
    fallbacks: BTreeMap<String, u64>,
    resets: BTreeMap<String, u64>,
    temperatures: BTreeMap<String, f32>,
}

#[derive(Default)]
struct Histogram {
    within: [u64; BUCKETS.len()],
    count: u64,
    seconds: f64,
}

/// One inference that was answered.
pub(crate) struct Answered<'a> {
    pub(crate) model: &'a str,
    pub(crate) device: &'a Device,
    pub(crate) is_fallback: bool,
    pub(crate) latency: Duration,
}

fn labels(pairs: &[(&str, &str)]) -> String {
    let escaped = |value: &str| value.replace('\\', r"\\").replace('"', r#"\""#).replace('\n', r"\n");
    Vec::from_iter(pairs.iter().map(|(name, value)| format!("{name}=\"{}\"", escaped(value)))).join(",")
}

impl Metrics {
    pub(crate) fn count_request(&self, protocol: Protocol, status: &str) {
        *lock(&self.0).requests.entry(labels(&[("protocol", protocol.name()), ("status", status)])).or_default() += 1;
    }

    pub(crate) fn count_drop(&self, protocol: Protocol, reason: Dropped) {
        let reason = match reason {
            Dropped::Abandoned => "abandoned",
            Dropped::TooOld => "too_old",
            Dropped::Crowded => "crowded",
        };
        *lock(&self.0).dropped.entry(labels(&[("protocol", protocol.name()), ("reason", reason)])).or_default() += 1;
    }

    pub(crate) fn count_answer(&self, protocol: Protocol, answered: &Answered) {
        let mut series = lock(&self.0);
        if series.models.len() < MAX_MODEL_LABELS {
            series.models.insert(answered.model.into());
        }
        let model = if series.models.contains(answered.model) { answered.model } else { "other" };
        let key = labels(&[("protocol", protocol.name()), ("model", model), ("device", &answered.device.to_string())]);
        *series.fallbacks.entry(key.clone()).or_default() += u64::from(answered.is_fallback);

        let seconds = answered.latency.as_secs_f64();
        let histogram = series.latencies.entry(key).or_default();
        histogram.count += 1;
        histogram.seconds += seconds;
        for (count, bound) in histogram.within.iter_mut().zip(BUCKETS) {
            *count += u64::from(seconds <= bound);
        }
    }

    pub(crate) fn note_health(&self, device: &Device, resets: u64, temperature: Option<f32>) {
        let key = labels(&[("device", &device.to_string())]);
        let mut series = lock(&self.0);
        match temperature {
            Some(celsius) => series.temperatures.insert(key.clone(), celsius),
            None => series.temperatures.remove(&key),
        };
        series.resets.insert(key, resets);
    }

    /// All series, and then these `gauges`, each with its name and its meaning.
    pub(crate) fn text(&self, gauges: &[(&str, &str, usize)]) -> String {
        let series = lock(&self.0);
        let mut page = Page::default();
        page.family("requests_total", "counter", "Requests that were answered or refused.", &series.requests);
        page.family("dropped_total", "counter", "Requests that did not get their turn.", &series.dropped);
        page.family("fallbacks_total", "counter", "Inferences on a stand-in for the first device.", &series.fallbacks);
        page.family("device_resets_total", "counter", "How often a device failed and was reset.", &series.resets);
        page.family("device_temperature_celsius", "gauge", "A device's temperature.", &series.temperatures);
        page.heading("latency_seconds", "histogram", "From receiving an inference request to having its reply.");
        for (labels, histogram) in &series.latencies {
            for (bound, count) in BUCKETS.iter().zip(histogram.within) {
                page.sample("latency_seconds_bucket", &format!("{labels},le=\"{bound}\""), count);
            }
            page.sample("latency_seconds_bucket", &format!("{labels},le=\"+Inf\""), histogram.count);
            page.sample("latency_seconds_sum", labels, histogram.seconds);
            page.sample("latency_seconds_count", labels, histogram.count);
        }
        for (name, meaning, value) in gauges {
            page.heading(name, "gauge", meaning);
            let _ = writeln!(page.0, "edgerun_{name} {value}");
        }
        page.0
    }
}

#[derive(Default)]
struct Page(String);

impl Page {
    fn heading(&mut self, name: &str, kind: &str, meaning: &str) {
        let _ = writeln!(self.0, "# HELP edgerun_{name} {meaning}\n# TYPE edgerun_{name} {kind}");
    }

    fn sample(&mut self, name: &str, labels: &str, value: impl Display) {
        let _ = writeln!(self.0, "edgerun_{name}{{{labels}}} {value}");
    }

    fn family(&mut self, name: &str, kind: &str, meaning: &str, values: &BTreeMap<String, impl Display>) {
        self.heading(name, kind, meaning);
        values.iter().for_each(|(labels, value)| self.sample(name, labels, value));
    }
}

#[cfg(test)]
#[test]
fn a_name_stays_within_its_label_and_labels_are_bounded() {
    let metrics = Metrics::default();
    let names = ["a\"} 1\n\\".to_owned()].into_iter().chain((0..300).map(|number| number.to_string()));
    for model in names {
        let latency = Duration::from_millis(3);
        metrics.count_answer(
            Protocol::Http,
            &Answered { model: &model, device: &Device::Cpu, is_fallback: false, latency },
        );
    }
    let text = metrics.text(&[]);
    assert!(text.contains(r#"_count{protocol="http",model="a\"} 1\n\\",device="cpu"} 1"#), "{text}");
    assert!(text.contains(r#"model="other",device="cpu",le="0.0025"} 0"#));
    assert!(text.contains(r#"model="other",device="cpu",le="0.005"} 45"#));
}
