use std::io::{Cursor, Write};

use edgerun_session::{Model, Quantization, TensorInfo, TensorType};
use edgerun_tasks::{Input, InputOptions, Reader, ScalingSource};
use edgerun_test_support::{Builtin, ModelBuilder};
use image::{ImageFormat, RgbImage};

use crate::{floats, values};

/// One of a model's first operators.
#[derive(Clone, Copy, Debug)]
enum Step {
    /// To int8, for this range.
    Quantize(f32, f32),
    With(Builtin, f32),
    Transpose,
}

fn model(steps: &[Step]) -> Vec<u8> {
    let mut builder = ModelBuilder::default();
    let input = builder.tensor(TensorType::Float32, &[1, 1, 2, 3]);
    let output = steps.iter().fold(input, |tensor, step| match *step {
        Step::Quantize(least, greatest) => {
            let quantized = builder.apply(Builtin::QUANTIZE, &[tensor], TensorType::Int8);
            let scale = (greatest - least) / 255.0;
            builder.quantize(quantized, scale, (-128.0 - least / scale).round() as i64);
            quantized
        }
        Step::With(operator, value) => {
            let constant = builder.constant(TensorType::Float32, &[], &[value]);
            builder.apply(operator, &[tensor, constant], TensorType::Float32)
        }
        Step::Transpose => {
            let order = builder.ints(&[0, 3, 1, 2]);
            builder.apply(Builtin::TRANSPOSE, &[tensor, order], TensorType::Float32)
        }
    });
    builder.finish(&[input], &[output])
}

fn with_export(model: Vec<u8>, metadata: &str) -> Vec<u8> {
    let mut file = Cursor::new(model);
    file.set_position(file.get_ref().len() as u64);
    let mut archive = zip::ZipWriter::new(file);
    archive.start_file("metadata.json", zip::write::SimpleFileOptions::default()).unwrap();
    archive.write_all(metadata.as_bytes()).unwrap();
    archive.finish().unwrap().into_inner()
}

/// A photo of one row of `pixels`.
fn convert(model: Vec<u8>, tensor: &TensorInfo, pixels: &[[u8; 3]], options: InputOptions) -> (Input, Vec<f64>) {
    let mut photo = Cursor::new(Vec::new());
    RgbImage::from_raw(pixels.len() as u32, 1, pixels.concat())
        .unwrap()
        .write_to(&mut photo, ImageFormat::Png)
        .unwrap();
    let tensors = std::slice::from_ref(tensor);
    let input =
        Reader::new(&Model::from_bytes(model).unwrap(), tensors, options).read(&photo.get_ref()[..], 0).unwrap();
    let values = values(&input, tensors).remove(0);
    (input, values)
}

/// What the red of black and of white become, to two decimals, and how that is known.
fn ends_of(model: Vec<u8>, tensor: &TensorInfo, options: InputOptions) -> ([f64; 2], ScalingSource, String) {
    let (input, values) = convert(model, tensor, &[[0; 3], [255; 3]], options);
    let ends = [values[0], values[3]].map(|value| (value * 100.0).round() / 100.0);
    (ends, input.scaling.unwrap().source, input.conversion_warnings.join("\n"))
}

fn ends(model: Vec<u8>) -> ([f64; 2], ScalingSource, String) {
    ends_of(model, &floats("", &[1, 1, 2, 3]), InputOptions::default())
}

#[test]
fn the_first_operators_show_the_range() {
    use Step::*;
    let cases: [(&[Step], [f64; 2]); 13] = [
        (&[Quantize(0.0, 255.0)], [0.0, 255.0]),
        (&[Quantize(0.0, 1.0)], [0.0, 1.0]),
        (&[Transpose, Quantize(-1.0, 1.0)], [-1.0, 1.0]),
        (&[Quantize(-128.0, 127.0)], [-128.0, 127.0]),
        (&[Quantize(-2.118, 2.64)], [-2.12, 2.25]),
        (&[With(Builtin::MUL, 1.0 / 255.0)], [0.0, 255.0]),
        (&[With(Builtin::DIV, 127.5), With(Builtin::SUB, 1.0)], [0.0, 255.0]),
        (&[With(Builtin::ADD, -116.0)], [0.0, 255.0]),
        // Batch normalizations.
        (&[With(Builtin::MUL, 0.021), With(Builtin::ADD, -3.4)], [0.0, 255.0]),
        (&[With(Builtin::MUL, 4.4), With(Builtin::ADD, -1.3)], [0.0, 1.0]),
        (&[With(Builtin::MUL, 2.0), With(Builtin::SUB, 1.0)], [0.0, 1.0]),
        (&[With(Builtin::ADD, 1.0), With(Builtin::MUL, 127.5)], [-1.0, 1.0]),
        (&[With(Builtin::MUL, 3.0), Quantize(0.0, 3.0)], [0.0, 1.0]),
    ];
    for (steps, expected) in cases {
        assert_eq!(ends(model(steps)), (expected, ScalingSource::Graph, String::new()), "{steps:?}");
    }
}

#[test]
fn without_evidence_the_range_is_called_a_guess_and_the_other_choices_are_named() {
    for steps in [&[][..], &[Step::With(Builtin::MUL, 2.0)], &[Step::With(Builtin::DIV, 65535.0)]] {
        let (ends, source, warning) = ends(model(steps));
        assert_eq!((ends, source), ([-1.0, 1.0], ScalingSource::Guess));
        assert!(
            ["-1 to 1 is a guess", "--mean 0 --std 255", "--mean 0 --std 1"].iter().all(|part| warning.contains(part))
        );
    }
    let (ends, source, _) = ends(model(&[Step::Quantize(0.0, 6.0)]));
    assert_eq!((ends, source), ([0.0, 6.0], ScalingSource::Guess));
}

#[test]
fn pixels_that_the_graph_would_clamp_get_a_warning() {
    // Its calibration saw no white.
    let (found, _, warning) = ends(model(&[Step::Quantize(0.0, 0.9)]));
    assert!(found == [0.0, 1.0] && warning.contains("only the levels 0 to 230 fit"), "{warning}");

    let mut options = InputOptions::default();
    options.means = Some(vec![127.5]);
    options.deviations = Some(vec![127.5]);
    let bytes =
        TensorInfo::new("", TensorType::Uint8, &[1, 1, 2, 3], Some(Quantization { scale: 1.0 / 255.0, zero_point: 0 }));
    for (steps, tensor) in [(&[Step::Quantize(0.0, 1.0)][..], floats("", &[1, 1, 2, 3])), (&[], bytes)] {
        let (_, source, warning) = ends_of(model(steps), &tensor, options.clone());
        assert!(source == ScalingSource::Given && warning.starts_with("pixels are clamped"), "{warning}");
        assert!(convert(model(steps), &tensor, &[[200; 3]; 2], options.clone()).0.conversion_warnings.is_empty());
    }
}

#[test]
fn bytes_that_hold_a_part_of_a_usual_range_get_that_range() {
    let ends = |scale: f32, zero_point: i32| {
        let mut builder = ModelBuilder::default();
        let input = builder.tensor(TensorType::Uint8, &[1, 1, 2, 3]);
        builder.quantize(input, scale, zero_point.into());
        let tensor = TensorInfo::new("", TensorType::Uint8, &[1, 1, 2, 3], Some(Quantization { scale, zero_point }));
        let (input, values) =
            convert(builder.finish(&[input], &[input]), &tensor, &[[51; 3], [153; 3]], InputOptions::default());
        ([values[0], values[3]].map(|value| (value * 50.0).round() / 50.0), input.scaling.unwrap().source)
    };
    assert_eq!(ends(0.8 / 255.0, 0), ([0.2, 0.6], ScalingSource::Graph));
    assert_eq!(ends(1.0 / 128.0, 128), ([-0.6, 0.2], ScalingSource::InputType));
}

#[test]
fn every_task_of_ultralytics_takes_0_to_1_and_its_classifiers_the_middle() {
    let export =
        |task| with_export(model(&[Step::Quantize(0.0, 255.0)]), &format!(r#"{{"task": "{task}", "names": ["a"]}}"#));
    for task in ["classify", "detect", "segment", "pose", "obb"] {
        assert_eq!(ends(export(task)), ([0.0, 1.0], ScalingSource::Metadata, String::new()), "{task}");
    }
    let pixels = [[0; 3], [255; 3], [255; 3], [0; 3]];
    assert_eq!(convert(export("classify"), &floats("", &[1, 1, 2, 3]), &pixels, InputOptions::default()).1, [1.0; 6]);
    assert_eq!(ends(with_export(model(&[]), r#"{"task": "my own"}"#)).1, ScalingSource::Guess);
}

#[test]
fn grey_has_the_weights_of_bt_601() {
    let tensor = TensorInfo::new("", TensorType::Uint8, &[1, 1, 4, 1], None);
    let pixels = [[255, 0, 0], [0, 255, 0], [0, 0, 255], [255; 3]];
    assert_eq!(convert(model(&[]), &tensor, &pixels, InputOptions::default()).1, [76.0, 150.0, 29.0, 255.0]);
}
