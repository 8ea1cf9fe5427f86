use std::fs;

use edgerun_test_support::{Builtin, Field, ModelBuilder, TensorType, detector};
use serde_json::json;

use crate::harness::{Scratch, edgerun, sample};

/// Multiplies four values by each of `factors` in turn. With `scale`, all tensors are int8.
fn chain(factors: [f32; 3], scale: Option<f32>) -> Vec<u8> {
    let mut builder = ModelBuilder::default();
    let tensor = |builder: &mut ModelBuilder| {
        let tensor = builder.tensor(if scale.is_some() { TensorType::Int8 } else { TensorType::Float32 }, &[1, 4]);
        scale.into_iter().for_each(|scale| builder.quantize(tensor, scale, 0));
        tensor
    };
    let input = tensor(&mut builder);
    let mut last = input;
    for factor in factors {
        let constant = if scale.is_some() {
            let one = builder.constant(TensorType::Int8, &[1], &[1_i8]);
            builder.quantize(one, factor, 0);
            one
        } else {
            builder.constant(TensorType::Float32, &[1], &[factor])
        };
        let product = tensor(&mut builder);
        builder.operator(Builtin::MUL, &[last, constant], &[product]);
        last = product;
    }
    builder.finish(&[input], &[last])
}

#[test]
fn a_spoilt_layer_is_found_in_real_values() {
    let scratch = Scratch::new();
    let float = scratch.file("float.tflite", chain([0.9, 1.0, 1.1], None));
    let spoilt = scratch.file("spoilt.tflite", chain([0.9, 0.8, 1.1], Some(0.01)));
    let rows = scratch.file("rows.csv", "0.511,-0.733,0.977,0.2\n0.012,0.004,-0.013,0.003\n");
    let [junit, html] = ["compare.xml", "compare.html"].map(|name| scratch.path(name));
    for [a, b] in [[&float, &spoilt], [&spoilt, &float]] {
        let report = edgerun(&["compare", a, b, &rows, "--json"]).json();
        assert_eq!([&report["largest_fall"]["index"], &report["inputs"]], [&json!(1), &json!(2)], "{report}");
    }
    let report = edgerun(&["compare", &float, &spoilt, &rows, "--json"]).json();
    // An error of a fifth.
    assert!((report["outputs"][0]["snr_db"].as_f64().unwrap() - 14.0).abs() < 0.3, "{report}");
    assert!(report["worst_inputs"][0]["input"].as_str().unwrap().ends_with("line 2"), "{report}");

    let failed = edgerun(&["compare", &float, &spoilt, &rows, "--min", "0.9", "--junit", &junit, "--html", &html]);
    assert!(failed.code == Some(1) && failed.stdout.contains("falls most at operator 1 (MUL)"), "{}", failed.stdout);
    assert!(fs::read_to_string(junit).unwrap().contains("<failure"));
    assert!(fs::read_to_string(html).unwrap().contains(">1 MUL</text>"));
}

#[test]
fn a_model_agrees_with_itself_and_not_with_a_stranger() {
    let [model, photo] = [sample("model.tflite"), sample("cat.jpg")];
    let report = edgerun(&["compare", &model, &model, &photo, "--json"]).json();
    assert_eq!([&report["agreement"], &report["largest_fall"]], [&json!(1.0), &json!(null)]);
    assert_eq!(report["layers"].as_array().unwrap().len(), 12);
    let scratch = Scratch::new();
    let stranger = scratch.file("detector.tflite", detector::model(false));
    edgerun(&["compare", &model, &stranger, &photo]).assert_fails(3, &["unrelated"]);
}

#[test]
fn an_activation_is_the_same_inside_an_operator_and_after_it() {
    const ADD_OPTIONS: u8 = 11;
    const RELU: u8 = 1;
    let scratch = Scratch::new();
    let [fused, apart] = [true, false].map(|is_fused| {
        let mut builder = ModelBuilder::default();
        let [input, sum] = [(); 2].map(|()| builder.tensor(TensorType::Float32, &[1, 4]));
        builder
            .operator(Builtin::ADD, &[input, input], &[sum])
            .options(ADD_OPTIONS, &[(0, Field::Byte(RELU * u8::from(is_fused)))]);
        let output = if is_fused { sum } else { builder.apply(Builtin::RELU, &[sum], TensorType::Float32) };
        scratch.file(&format!("{is_fused}.tflite"), builder.finish(&[input], &[output]))
    });
    let report = edgerun(&["compare", &apart, &fused, &scratch.file("row.csv", "1,-2,3,-4\n"), "--json"]).json();
    assert_eq!([&report["layers"][0]["snr_db"], &report["largest_fall"]], [&json!(150.0), &json!(null)], "{report}");
}
