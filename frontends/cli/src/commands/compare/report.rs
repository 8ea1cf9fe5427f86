//! What a comparison found, as JSON, as text and as JUnit's XML.

use std::path::PathBuf;

use serde::Serialize;

use super::layers::falls;
use super::noise::MAX_DECIBELS;
use super::pair::{InputScore, Pair};
use crate::table::Align::{Left, Right};
use crate::table::table;
use crate::terminal::{Report, counted, percent};
use crate::{interrupt, junit};

#[derive(Serialize)]
pub struct CompareReport {
    pub models: [String; 2],
    devices: [String; 2],
    inputs: usize,
    agreement: f64,
    /// What the agreement is a share of.
    measure: &'static str,
    min: Option<f32>,
    passed: bool,
    interrupted: bool,
    pub worst_inputs: Vec<InputScore>,
    pub outputs: Vec<OutputReport>,
    pub layers: Vec<LayerReport>,
    pub largest_fall: Option<LayerReport>,
}

#[derive(Serialize)]
pub struct OutputReport {
    pub name: String,
    pub snr_db: f64,
}

/// `index` and `name` are those in the second model.
#[derive(Clone, PartialEq, Serialize)]
pub struct LayerReport {
    pub index: usize,
    index_in_a: usize,
    pub op: String,
    pub name: String,
    pub snr_db: f64,
    pub fall_db: f64,
}

pub fn decibels(ratio: f64) -> String {
    if ratio == MAX_DECIBELS { "equal".into() } else { format!("{ratio:.1} dB") }
}

impl CompareReport {
    pub fn new(models: [&PathBuf; 2], pair: Pair, min: Option<f32>) -> Self {
        let shared = pair.layers.as_ref().map_or(&[][..], |layers| &layers.shared);
        let layers = Vec::from_iter(shared.iter().zip(falls(shared)).map(|(layer, fall_db)| LayerReport {
            index: layer.operators[1],
            index_in_a: layer.operators[0],
            op: layer.op.clone(),
            name: layer.tensors[1].name.clone(),
            snr_db: layer.noise.decibels(),
            fall_db,
        }));
        let falling = layers.iter().filter(|layer| layer.fall_db > 0.0);
        let outputs = pair.sessions[0].outputs().iter().zip(&pair.outputs);
        let agreement = pair.total_agreement / pair.count as f64;
        let interrupted = interrupt::has_come();
        Self {
            models: models.map(|path| path.display().to_string()),
            devices: pair.sessions.each_ref().map(|session| session.device().to_string()),
            inputs: pair.count,
            agreement,
            measure: pair.measure,
            min,
            passed: min.is_none_or(|min| agreement as f32 >= min) && !interrupted,
            interrupted,
            outputs: outputs
                .map(|(tensor, noise)| OutputReport { name: tensor.name.clone(), snr_db: noise.decibels() })
                .collect(),
            largest_fall: falling.max_by(|a, b| a.fall_db.total_cmp(&b.fall_db)).cloned(),
            layers,
            worst_inputs: pair.worst,
        }
    }

    pub fn summary(&self) -> String {
        format!("agreement {} on {}: {}", percent(self.agreement), counted(self.inputs, "input"), self.measure)
    }

    pub fn layer_verdict(&self) -> String {
        match &self.largest_fall {
            Some(LayerReport { index, op, snr_db, .. }) => {
                format!("the signal-to-noise ratio falls most at operator {index} ({op}), to {}", decibels(*snr_db))
            }
            None if self.layers.is_empty() => "the models have no layers in common".into(),
            None => {
                format!("the ratio falls in none of the {} that the models share", counted(self.layers.len(), "layer"))
            }
        }
    }

    /// Why it has not passed.
    pub fn fault(&self) -> Option<String> {
        match self.min {
            _ if self.interrupted => Some(format!("it was interrupted after {}", counted(self.inputs, "input"))),
            Some(min) if !self.passed => {
                Some(format!("the agreement is {:.4}, which is below --min {min}", self.agreement))
            }
            _ => None,
        }
    }

    pub fn junit(&self) -> String {
        let message = self.fault().unwrap_or_else(|| self.summary());
        let mut case = junit::case(&self.models[1], &format!("agrees with {}", self.models[0]), self.passed, &message);
        case.set_system_out(crate::terminal::text_of(self.lines()));
        let mut suite = quick_junit::TestSuite::new("agreement");
        suite.add_test_case(case);
        let mut whole = quick_junit::Report::new("edgerun compare");
        whole.add_test_suite(suite);
        edgerun_output::junit_for_jenkins(whole.to_string().expect("a string takes any text"))
    }
}

impl Report for CompareReport {
    fn lines(&self) -> Vec<String> {
        let layers = self.layers.iter().map(|layer| {
            [layer.index.to_string(), layer.op.clone(), decibels(layer.snr_db), format!("{:.1}", layer.fall_db)]
        });
        let outputs = self.outputs.iter().map(|output| [decibels(output.snr_db), output.name.clone()]);
        let worst =
            self.worst_inputs.iter().map(|row| [percent(row.agreement), decibels(row.snr_db), row.input.clone()]);
        let tables = [
            table([("#", Right), ("operator", Left), ("SNR", Right), ("fall", Right)], layers),
            table([("SNR", Right), ("output", Left)], outputs),
            table([("agreement", Right), ("SNR", Right), ("worst inputs", Left)], worst),
        ];
        let with_rows = tables.into_iter().filter(|table| table.len() > 1);
        let mut lines = Vec::from_iter(with_rows.flat_map(|table| table.into_iter().chain([String::new()])));
        lines.extend([self.layer_verdict(), self.summary()]);
        lines
    }
}
