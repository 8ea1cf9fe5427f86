//! Recognizes a classifier, and ranks its classes.

use edgerun_model::{Builtin, OpCode, Operator};
use edgerun_session::TensorInfo;

use super::{Outputs, Selection, Subject, Wanted};
use crate::graph::{Graph, has_activation, quantized_range};
use crate::real_values;

const DEFAULT_TOP: usize = 5;
/// With more outputs than this, as many as it has inputs, a model is taken for an autoencoder.
const MAX_CLASSES_LIKE_FEATURES: usize = 16;

/// One answer of a classifier.
#[derive(Clone, Copy, Debug, PartialEq)]
#[non_exhaustive]
pub struct Class {
    /// Its position in the output. Of a single score with two labels, 0 is "no" and 1 is "yes".
    pub index: usize,
    /// Its score, dequantized. That of a LOG_SOFTMAX is given as a probability.
    pub score: f64,
}

#[derive(Clone, Copy, Debug)]
pub(super) struct Classifier {
    scores: Scores,
    /// Whether nothing but its last layer suggests that it is one. A regression or an embedding can end in the same.
    pub(super) is_guess: bool,
    /// Whether its one score is that of the second of two classes.
    is_binary: bool,
}

/// What the last layer gives.
#[derive(Clone, Copy, Debug, PartialEq)]
enum Scores {
    Probabilities,
    LogProbabilities,
    Logits,
    Unknown,
}

impl Classifier {
    /// One list of scores, which has labels or comes from a softmax or a layer that gives logits.
    pub(super) fn recognize(subject: &Subject) -> Option<Self> {
        let [output] = subject.outputs else { return None };
        if output.shape.iter().filter(|&&size| size != 1).count() > 1 {
            return None;
        }
        let scores = Scores::of(subject).unwrap_or(Scores::Unknown);
        let is_exported = subject.export.task.as_deref() == Some("classify");
        let is_evident = subject.is_named
            || is_exported
            || subject.has_labels()
            || subject.ends_in_softmax()
            || scores == Scores::LogProbabilities;
        let count = output.element_count();
        let is_autoencoder = count == subject.input_values && count > MAX_CLASSES_LIKE_FEATURES;
        let has_logits = scores == Scores::Logits && count > 1 && !is_autoencoder;
        (is_evident || has_logits).then_some(Self { scores, is_guess: !is_evident, is_binary: false })
    }

    /// One probability, from a model that takes the micro front end's features a few at a time.
    pub(super) fn of_wake_word(subject: &Subject) -> Option<Self> {
        let has_one_score = matches!(subject.outputs, [output] if output.element_count() == 1);
        let is_evident = subject.is_named || subject.streams_features;
        let classifier = Self { scores: Scores::Probabilities, is_guess: false, is_binary: false };
        (has_one_score && is_evident).then_some(classifier)
    }

    /// This as a choice between two classes, if its `output` is one sigmoid, or the logit of one.
    pub(super) fn as_binary(self, output: &TensorInfo) -> Option<Self> {
        let is_possible = output.element_count() == 1 && matches!(self.scores, Scores::Probabilities | Scores::Logits);
        is_possible.then_some(Self { is_binary: true, ..self })
    }

    /// This with a class for each score.
    pub(super) fn as_list(self) -> Self {
        Self { is_binary: false, ..self }
    }

    pub(super) fn class_count(&self, output: &TensorInfo) -> usize {
        if self.is_binary { 2 } else { output.element_count() }
    }

    pub(super) fn decode(&self, outputs: &Outputs, wanted: &Wanted) -> Vec<Class> {
        let (tensor, output) = outputs.raw(0);
        let values = real_values(tensor, output).into_iter().flatten();
        let scores = values.map(|value| match self.scores {
            Scores::LogProbabilities => value.exp(),
            Scores::Logits if self.is_binary => 1.0 / (1.0 + (-value).exp()),
            _ => value,
        });
        let scores = scores.flat_map(|score| self.is_binary.then_some(1.0 - score).into_iter().chain([score]));
        let classes = scores.enumerate().map(|(index, score)| Class { index, score });
        best(&mut classes.filter(|class| wanted.classes.has(class.index)), wanted.selection)
    }
}

impl Scores {
    fn of(subject: &Subject) -> Option<Self> {
        let graph = Graph::of(&subject.model)?;
        let (last, _) = subject.producer(0)?;
        let before = |operator: &Operator| Some(graph.producer(operator.input(0)?)?.0);
        let OpCode::Builtin(code) = last.code else {
            return subject.ends_in_softmax().then_some(Self::Probabilities);
        };
        match code {
            Builtin::SOFTMAX | Builtin::LOGISTIC => Some(Self::Probabilities),
            Builtin::LOG_SOFTMAX => Some(Self::LogProbabilities),
            Builtin::LOG => {
                (before(&last)?.code == OpCode::Builtin(Builtin::SOFTMAX)).then_some(Self::LogProbabilities)
            }
            // A bias that was not fused, or the mean over a map of logits.
            Builtin::ADD if has_activation(&last) || graph.constant(last.input(1)?).is_none() => None,
            Builtin::ADD | Builtin::MEAN | Builtin::AVERAGE_POOL_2D => {
                is_linear_layer(&graph, &before(&last)?).then_some(Self::Logits)
            }
            _ => is_linear_layer(&graph, &last).then_some(Self::Logits),
        }
    }
}

/// Whether `operator` is a dense layer or a 1x1 convolution, without an activation.
fn is_linear_layer(graph: &Graph, operator: &Operator) -> bool {
    let weights = || graph.tensor(operator.input(1)?);
    let is_layer = match operator.code {
        OpCode::Builtin(Builtin::FULLY_CONNECTED) => true,
        OpCode::Builtin(Builtin::CONV_2D) => {
            weights().is_some_and(|filter| filter.shape.iter().skip(1).take(2).eq([1, 1]))
        }
        OpCode::Builtin(Builtin::BATCH_MATMUL) => operator.input(1).and_then(|index| graph.constant(index)).is_some(),
        _ => false,
    };
    // In a quantized model, a ReLU may be no more than a range that ends at zero.
    let range = operator.outputs.get(0).and_then(|output| quantized_range(&graph.tensor(output)?));
    is_layer && !has_activation(operator) && range.is_none_or(|[least, _]| least < 0.0)
}

/// Of equal scores the lower index comes first. NaN is left out.
pub(crate) fn best(all: &mut dyn Iterator<Item = Class>, selection: Selection) -> Vec<Class> {
    let count = selection.top.unwrap_or(DEFAULT_TOP);
    let least = selection.threshold.unwrap_or(f32::NEG_INFINITY);
    let mut classes = Vec::new();
    let keep_best = |classes: &mut Vec<Class>| {
        classes.sort_by(|a, b| b.score.total_cmp(&a.score));
        classes.truncate(count);
    };
    for class in all.filter(|class| class.score as f32 >= least) {
        classes.push(class);
        // An output can be far larger than a list of all its classes could be.
        if classes.len() / 2 > count.max(1024) {
            keep_best(&mut classes);
        }
    }
    keep_best(&mut classes);
    classes
}
