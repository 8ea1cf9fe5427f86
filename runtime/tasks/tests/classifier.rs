//! Recognizing a classifier, and ranking its classes.

use edgerun_model::Model;
use edgerun_session::{Quantization, TensorInfo, TensorType};
use edgerun_tasks::{Class, Classifier, Error};

const MODEL: &[u8] = include_bytes!("../../../examples/sample/model.tflite");

fn recognize(model: &[u8], shape: &[usize]) -> Result<Option<Classifier>, Error> {
    let quantization = Quantization { scale: 1.0 / 256.0, zero_point: -128 };
    Classifier::recognize(&Model::parse(model)?, &[TensorInfo::new("", TensorType::Int8, shape, Some(quantization))])
}

#[test]
fn classes_are_ranked_with_embedded_labels_and_real_scores() {
    let classifier = recognize(MODEL, &[1, 8]).unwrap().unwrap();
    let output = [-128, -64, -128, -128, 0, -128, -128, -64].map(i8::cast_unsigned);
    let expected = [(4, "grass", 0.5), (1, "cat", 0.25), (7, "tissue", 0.25)];
    assert_eq!(
        classifier.top(&output, 3),
        expected.map(|(index, name, score)| Class { index, label: Some(name), score })
    );
    assert_eq!(classifier.top(&output, 100).len(), 8);
}

#[test]
fn a_softmax_without_metadata_has_classes_without_labels() {
    let mut model = MODEL.to_vec();
    let name = model.windows(15).position(|bytes| bytes == b"TFLITE_METADATA").unwrap();
    model[name] = b'_';
    let classifier = recognize(&model, &[1, 8]).unwrap().unwrap();
    assert_eq!(classifier.top(&[0, 0, 64, 0, 0, 0, 0, 0], 1), [Class { index: 2, label: None, score: 0.75 }]);
}

#[test]
fn a_table_of_scores_is_not_a_classifier() {
    assert!(recognize(MODEL, &[1, 2, 4]).unwrap().is_none());
    let table = TensorInfo::new("", TensorType::Float32, &[2, 2], None);
    assert!(matches!(Classifier::with_labels(&[table], &b"a\nb"[..]), Err(Error::NotAClassifier(_))));
}

#[test]
fn embedded_labels_that_are_missing_or_do_not_fit_are_reported() {
    assert!(matches!(recognize(MODEL, &[1, 9]), Err(Error::LabelCount { labels: 8, classes: 9 })));
    assert!(matches!(recognize(&MODEL[..MODEL.len() - 30], &[1, 8]), Err(Error::EmbeddedLabels { .. })));
}

#[test]
fn nan_is_never_the_best_class() {
    let scores = TensorInfo::new("", TensorType::Float32, &[2], None);
    let classifier = Classifier::with_labels(&[scores], &b"a\nb"[..]).unwrap();
    let output = [f32::NAN, -1.0].map(f32::to_le_bytes).concat();
    assert_eq!(classifier.top(&output, 2), [Class { index: 1, label: Some("b"), score: -1.0 }]);
}
