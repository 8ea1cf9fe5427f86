//! The evidence from which a task is recognized.

use edgerun_model::{Builtin, Metadata, Model, OpCode, Operator};
use edgerun_session::TensorInfo;

use crate::graph::Graph;
use crate::labels::Export;
use crate::{Error, ImageShape};

pub(super) struct Subject<'a> {
    pub(super) model: Model<'a>,
    /// How many values the first input has.
    pub(super) input_values: usize,
    pub(super) outputs: &'a [TensorInfo],
    /// The input, if that is one picture.
    pub(super) image: Option<ImageShape>,
    /// Whether the one input takes features of sound, a few at a time.
    pub(super) streams_features: bool,
    pub(super) export: Export,
    /// Whether the user has named the task, so that fitting shapes are evidence enough.
    pub(super) is_named: bool,
}

impl<'a> Subject<'a> {
    pub(super) fn new(
        model: &'a edgerun_session::Model,
        inputs: &[TensorInfo],
        outputs: &'a [TensorInfo],
        is_named: bool,
    ) -> Result<Self, Error> {
        let model = crate::view(model)?;
        // Damage is reported when the labels are loaded.
        let export = Export::read(&model).ok().flatten().unwrap_or_default();
        let input_values = inputs.first().map_or(0, TensorInfo::element_count);
        let image = inputs.first().and_then(ImageShape::of);
        let streams_features = matches!(inputs, [input] if crate::input::streams_features(input));
        Ok(Self { model, input_values, outputs, image, streams_features, export, is_named })
    }

    /// Whether every output has real numbers.
    pub(super) fn has_numbers(&self) -> bool {
        self.outputs.iter().all(|output| crate::real_values(output, &[]).is_some() && output.element_count() > 0)
    }

    pub(super) fn has_labels(&self) -> bool {
        label_file(&self.model, self.outputs.len()).is_ok_and(|name| name.is_some())
    }

    /// The operator behind an output, past those that only change its type or shape, and which of its outputs that is.
    pub(super) fn producer(&self, output: usize) -> Option<(Operator<'a>, usize)> {
        let graph = Graph::of(&self.model)?;
        graph.producer(graph.0.outputs.get(output)?)
    }

    /// Whether the first output comes from a softmax. In a compiled model only the scale shows it, which a sigmoid has too.
    pub(super) fn ends_in_softmax(&self) -> bool {
        match self.producer(0).map(|(operator, _)| operator.code) {
            Some(OpCode::Builtin(code)) => [Builtin::SOFTMAX, Builtin::LOG_SOFTMAX].contains(&code),
            Some(OpCode::Custom(_)) => self.outputs[0].quantization.is_some_and(|given| given.scale == 1.0 / 256.0),
            None => false,
        }
    }
}

/// The first file that the metadata of any output names as its labels.
pub(super) fn label_file<'a>(model: &Model<'a>, outputs: usize) -> Result<Option<&'a str>, Error> {
    let metadata = Metadata::read(model)?;
    for position in 0..outputs {
        let output = metadata.output(position)?;
        if let Some(name) = output.axis_label_file()?.or(output.value_label_file()?) {
            return Ok(Some(name));
        }
    }
    Ok(None)
}
