//! TFLite_Detection_PostProcess.

use edgerun_kernels::reference::detection::{Candidate, Detection, Detections};
use edgerun_model::FlexMap;

use super::prelude::*;

pub(super) const fn post_process<T: Element + PartialOrd + Into<f32>>() -> Implementation {
    Implementation::new(lower, const { &[Kernel::new("detection", run::<T>)] })
}

operation! {
    struct PostProcess {
        reads { encodings: Operand, class_scores: Operand, anchors: Operand }
        writes { boxes: Operand, classes: Operand, scores: Operand, count: Operand, candidates: Operand }
        parameters { settings: Detection }
    }
}

struct Settings<'a>(FlexMap<'a>);

impl Settings<'_> {
    fn number(&self, name: &'static str) -> Result<f32> {
        Ok(self.0.number(name)?.ok_or(Problem::Invalid("a threshold or a box scale is missing from the options"))?
            as f32)
    }

    fn count(&self, name: &'static str, default: f64) -> Result<u32> {
        let value = self.0.number(name)?.unwrap_or(default) as i64;
        u32::try_from(value).ok().filter(|&count| count > 0).ok_or(Problem::Option { name, value })
    }
}

fn lower(op: &mut Lowering) -> Result<()> {
    let options = Settings(FlexMap::parse(op.operator.custom_options.bytes)?);
    let encodings = op.input(0)?;
    let scores = op.input(1)?.of_type(encodings.element)?;
    let anchors = op.input(2)?.of_type(encodings.element)?;
    let classes = options.count("num_classes", 0.0)?;
    let [batches, count, encoding_length] = encodings.dimensions()?;
    let [_, _, score_length] = scores.dimensions()?;
    ensure(
        batches == 1 && encoding_length >= 4,
        encodings.wrong_shape("one image, and 4 values or more for each anchor"),
    )?;
    ensure(
        scores.shape[..2] == [1, count] && score_length >= classes,
        scores.wrong_shape("a score for each anchor and class"),
    )?;
    ensure(*anchors.shape == [count, 4], anchors.wrong_shape("4 values for each anchor"))?;

    let quantization = |value: &Value| {
        if value.element == TensorType::Float32 { Ok(Affine { scale: 1.0, zero_point: 0 }) } else { value.affine() }
    };
    let is_regular = options.0.number("use_regular_nms")?.is_some_and(|flag| flag != 0.0);
    let settings = Detection {
        anchors: count,
        encoding_length,
        score_length,
        classes,
        max_detections: options.count("max_detections", 0.0)?,
        rows_per_box: options.count("max_classes_per_detection", 0.0)?,
        per_class: if is_regular { options.count("detections_per_class", 100.0)? } else { 0 },
        score_threshold: options.number("nms_score_threshold")?,
        overlap_threshold: options.number("nms_iou_threshold")?,
        scales: [
            options.number("y_scale")?,
            options.number("x_scale")?,
            options.number("h_scale")?,
            options.number("w_scale")?,
        ],
        quantization: [quantization(&encodings)?, quantization(&scores)?, quantization(&anchors)?],
    };
    // Each pass sorts the anchors, and compares each with the boxes that it has kept.
    let (passes, kept) = if is_regular { (classes, settings.per_class) } else { (1, settings.max_detections) };
    let comparisons =
        u64::from(count) * u64::from(kept.min(count) + count.ilog2()) + u64::from(settings.max_detections);
    op.add_work(comparisons.saturating_mul(passes.into()).saturating_add(scores.shape.count().into()));
    let rows = settings.max_detections.checked_mul(settings.rows_per_box).ok_or(Problem::TooLarge)?;
    let candidates = op.scratch(settings.scratch_length() * size_of::<Candidate>() as u64)?;
    let mut output = |position, sizes: &[u32]| -> Result<Operand> {
        Ok(op.output(position, Shape::new(sizes.iter().copied())?)?.of_type(TensorType::Float32)?.operand)
    };
    let operation = PostProcess {
        encodings: encodings.operand,
        class_scores: scores.operand,
        anchors: anchors.operand,
        boxes: output(0, &[1, rows, 4])?,
        classes: output(1, &[1, rows])?,
        scores: output(2, &[1, rows])?,
        count: output(3, &[1])?,
        candidates,
        settings,
    };
    op.emit(REFERENCE, &operation)
}

fn run<T: Element + PartialOrd + Into<f32>>(call: Call) -> Outcome {
    let PostProcess { encodings, class_scores, anchors, boxes, classes, scores, count, candidates, settings } =
        call.operation();
    let (reads, [boxes, classes, scores, count, candidates]) = call.open([boxes, classes, scores, count, candidates]);
    let output = Detections {
        boxes: typed(boxes),
        classes: typed(classes),
        scores: typed(scores),
        count: bytemuck::from_bytes_mut(count),
    };
    settings.run::<T>([encodings, class_scores, anchors].map(|input| reads.get(input)), output, typed(candidates));
    DONE
}
