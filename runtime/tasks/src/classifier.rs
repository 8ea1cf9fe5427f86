//! Recognizes a classifier, and ranks its classes.

use std::io::Read;

use edgerun_model::{Builtin, Metadata, Model, OpCode};
use edgerun_session::TensorInfo;

use crate::{Error, Labels, real_values};

/// A model whose one output is a score for each class.
#[derive(Clone, Debug)]
pub struct Classifier {
    scores: TensorInfo,
    labels: Option<Labels>,
}

/// One answer of a classifier.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Class<'a> {
    /// Its position in the output.
    pub index: usize,
    /// Its name, if one is known.
    pub label: Option<&'a str>,
    /// Its score, dequantized.
    pub score: f64,
}

impl Classifier {
    /// Recognizes a model whose `outputs` are one list of scores, which its metadata labels or a softmax computes.
    pub fn recognize(model: &Model<'_>, outputs: &[TensorInfo]) -> Result<Option<Self>, Error> {
        let Some(scores) = score_list(outputs) else { return Ok(None) };
        let file = Metadata::read(model)?.output(0)?.axis_label_file()?;
        let labels = file.map(|name| Labels::embedded(model, name, scores.element_count())).transpose()?;
        Ok((labels.is_some() || ends_in_softmax(model)?).then(|| Self { scores: scores.clone(), labels }))
    }

    /// Treats the model with these `outputs` as a classifier of the classes that `label_file` lists.
    pub fn with_labels(outputs: &[TensorInfo], label_file: impl Read) -> Result<Self, Error> {
        let scores = score_list(outputs).ok_or_else(|| {
            Error::NotAClassifier(outputs.iter().map(TensorInfo::to_string).collect::<Vec<_>>().join(", "))
        })?;
        Ok(Self { scores: scores.clone(), labels: Some(Labels::read(label_file, scores.element_count())?) })
    }

    /// The `count` best classes in `output`, best first. Of equal scores the lower index comes first; NaN is left out.
    pub fn top(&self, output: &[u8], count: usize) -> Vec<Class<'_>> {
        let label = |index| self.labels.as_ref()?.get(index);
        let scores = real_values(&self.scores, output).into_iter().flatten().enumerate();
        let mut classes = Vec::new();
        let keep_best = |classes: &mut Vec<Class>| {
            classes.sort_by(|a, b| b.score.total_cmp(&a.score));
            classes.truncate(count);
        };
        for (index, score) in scores.filter(|(_, score)| !score.is_nan()) {
            classes.push(Class { index, label: label(index), score });
            // An output can be far larger than a list of all its classes could be.
            if classes.len() / 2 > count.max(1024) {
                keep_best(&mut classes);
            }
        }
        keep_best(&mut classes);
        classes
    }
}

fn score_list(outputs: &[TensorInfo]) -> Option<&TensorInfo> {
    let [scores] = outputs else { return None };
    let is_list = scores.shape.iter().filter(|&&size| size != 1).count() <= 1;
    (is_list && real_values(scores, &[]).is_some()).then_some(scores)
}

/// Follows the first output back through operators that only change its type or shape.
fn ends_in_softmax(model: &Model<'_>) -> Result<bool, Error> {
    let graph = model.subgraph(model.main())?;
    let mut tensor = graph.outputs.get(0);
    for index in (0..graph.operator_count()).rev() {
        let operator = graph.operator(index)?;
        if !operator.outputs.iter().any(|output| Some(output) == tensor) {
            continue;
        }
        match operator.code {
            OpCode::Builtin(Builtin::QUANTIZE | Builtin::DEQUANTIZE | Builtin::RESHAPE | Builtin::SQUEEZE) => {
                tensor = operator.input(0);
            }
            code => return Ok(matches!(code, OpCode::Builtin(Builtin::SOFTMAX | Builtin::LOG_SOFTMAX))),
        }
    }
    Ok(false)
}
