//! Whatever is wrong with a model is an error at load, which names the place and the cause.

use edgerun::{Device, Error, ErrorKind, Limit, Model, Options, Session, TensorType};
use edgerun_test_support::TensorType::{Float32, Int8, Int16};
use edgerun_test_support::{Builtin, Field, ModelBuilder, sample};

use crate::load;

/// The message for a model whose tensor 0 is its float input, and tensor 1 its output.
fn refusal(build: impl FnOnce(&mut ModelBuilder)) -> String {
    let mut model = ModelBuilder::default();
    let [input, output] = [(); 2].map(|()| model.tensor(Float32, &[1, 2, 2, 1]));
    build(&mut model);
    let error = load(model.finish(&[input], &[output])).unwrap_err();
    assert_eq!(error.kind(), ErrorKind::Model);
    error.to_string()
}

#[test]
fn all_unsupported_operators_are_listed_at_once() {
    let message = refusal(|model| {
        let [a, b, c] = [Float32, Float32, Int16].map(|element| model.tensor(element, &[4]));
        let d = model.tensor(Int16, &[4]);
        model.operator(Builtin::LSH_PROJECTION, &[0], &[a]);
        model.custom("Flex\u{1b}Thing", &[], &[a], &[b]);
        model.operator(Builtin(9999), &[b], &[c]);
        model.operator(Builtin::COMPLEX_ABS, &[c], &[d]);
        model.operator(Builtin::ADD, &[a, b], &[1]).options(11, &[(0, Field::Byte(5))]);
        model.custom("Mine", &[], &[a], &[]);
    });
    let expected = [
        "the model has operators that cannot run:",
        "  operator 0 (LSH_PROJECTION): this operator is not supported",
        "  operator 1 (Flex\\u{1b}Thing): this is a TensorFlow (Flex) operator, which only TensorFlow can run; replace it with built-in operators, and convert the model without SELECT_TF_OPS",
        "  operator 2 (BUILTIN_9999): this operator is not supported",
        "  operator 3 (COMPLEX_ABS): not supported from int16 to int16",
        "  operator 4 (ADD): fused activation 5 is not supported",
        "  operator 5 (Mine): this custom operator is unknown; register an implementation of it through the library, or convert the model without it",
    ];
    assert_eq!(Vec::from_iter(message.lines()), expected);
}

#[test]
fn the_list_reaches_past_unusable_inputs_and_into_subgraphs() {
    for element in [TensorType::String, Float32] {
        let mut model = ModelBuilder::default();
        let (input, output) = (model.tensor(element, &[1]), model.tensor(Float32, &[1]));
        model.operator(Builtin::CALL, &[input], &[output]);
        model.end_subgraph(&[input], &[output]);
        model.operator(Builtin::SKIP_GRAM, &[], &[]);
        let Err(Error::Unsupported(list)) = load(model.finish(&[], &[])) else { panic!("no list") };
        assert_eq!(Vec::from_iter(list.iter().map(|item| (item.subgraph, &*item.op))), [(0, "CALL"), (1, "SKIP_GRAM")]);
    }
}

#[test]
fn inspection_finds_what_only_folding_shows() {
    let mut model = ModelBuilder::default();
    let (table, indices, output) =
        (model.constant(Float32, &[1], &[1f32]), model.ints(&[9; 40]), model.tensor(Float32, &[40]));
    model.operator(Builtin::GATHER, &[table, indices], &[output]);
    let error =
        edgerun::inspect(&Model::from_bytes(model.finish(&[], &[output])).unwrap(), &Options::new()).unwrap_err();
    assert_eq!(error.to_string(), "operator 0 (GATHER): index 9 is outside an axis of length 1");
}

#[test]
fn unsound_graphs_name_their_fault() {
    type Build = fn(&mut ModelBuilder);
    let cases: [(&str, Build); 11] = [
        // An input that the operator ignores must not make it look constant in one pass and not in the next.
        ("operator 0 (RELU): tensor 1 is read before anything writes it", |model| {
            let (constant, folded) = (model.constant(Float32, &[1], &[1f32]), model.tensor(Float32, &[1]));
            model.operator(Builtin::RELU, &[constant, 1], &[folded]);
            model.operator(Builtin::RELU, &[0], &[1]);
        }),
        ("operator 0 (PADV2): tensor 1 is read before anything writes it", |model| {
            let (constant, margins) = (model.constant(Float32, &[1], &[1f32]), model.ints(&[0, 0]));
            model.operator(Builtin::PADV2, &[constant, margins, 1], &[1]);
        }),
        ("operator 1 (RELU): tensor 2 is written, and already has a value", |model| {
            let empty = model.tensor(Float32, &[0]);
            model.operator(Builtin::RELU, &[0, empty], &[1]);
            model.operator(Builtin::RELU, &[0], &[empty]);
        }),
        ("tensor 1 is read before anything writes it", |_| {}),
        ("operator 0 (ADD): input 1 is missing", |model| _ = model.operator(Builtin::ADD, &[0], &[1])),
        ("tensor 0 is written, and already has a value", |model| _ = model.operator(Builtin::SQRT, &[0], &[0])),
        ("it refers to tensor 7, and has 2", |model| _ = model.operator(Builtin::SQRT, &[7], &[1])),
        ("tensor 2 has fewer bytes than its shape needs", |model| {
            let short = model.constant(Float32, &[2], &[1f32]);
            model.operator(Builtin::ADD, &[0, short], &[1]);
        }),
        ("(MAX_POOL_2D): stride 0 is not supported", |model| {
            model.operator(Builtin::MAX_POOL_2D, &[0], &[1]).options(5, &[(3, Field::Int(1)), (4, Field::Int(1))]);
        }),
        ("tensor 2 has a scale that is not a positive number", |model| {
            let quantized = model.tensor(Int8, &[4]);
            model.quantize(quantized, f32::NAN, 0);
            model.operator(Builtin::QUANTIZE, &[0], &[quantized]);
        }),
        ("a subgraph calls itself", |model| _ = model.operator(Builtin::CALL_ONCE, &[], &[])),
    ];
    for (expected, build) in cases {
        let message = refusal(build);
        assert!(message.contains(expected), "{message:?} lacks {expected:?}");
    }
}

#[test]
fn quantization_that_running_relies_on_is_checked() {
    let cases: [(&[f32], &[i64], &str); 8] = [
        (&[0.0], &[0], "scale that is not a positive number"),
        (&[-1.0], &[0], "scale that is not a positive number"),
        (&[f32::INFINITY], &[0], "scale that is not a positive number"),
        (&[], &[], "must have one quantization scale"),
        (&[1.0], &[128], "zero point outside its type"),
        (&[1.0], &[0, 0], "more zero points than scales"),
        (&[1.0; 3], &[0; 3], "one scale, or one for each channel"),
        (&[1.0, f32::NAN, 1.0, 1.0], &[0; 4], "scale that is negative or not a number"),
    ];
    for (scales, zero_points, expected) in cases {
        let message = refusal(|model| {
            let stored = model.constant(Int8, &[4], &[0i8; 4]);
            model.set(
                stored,
                4,
                Field::Table(vec![(2, Field::Floats(scales.into())), (3, Field::Longs(zero_points.into()))]),
            );
            model.operator(Builtin::DEQUANTIZE, &[stored], &[1]);
        });
        assert!(message.contains(expected), "{message:?} lacks {expected:?}");
    }
}

#[test]
fn packed_weights_reach_no_operator_that_would_misread_them() {
    let message = refusal(|model| {
        let (packed, order) = (model.constant(TensorType::Int4, &[2, 2], &[0u8; 2]), model.ints(&[1, 0]));
        model.apply(Builtin::TRANSPOSE, &[packed, order], TensorType::Int4);
    });
    assert!(message.contains("tensor 2 is int4, and must be a number of 8 bits or more"), "{message}");
}

#[test]
fn a_damaged_model_is_refused_or_runs() {
    let (original, mut random) = (std::fs::read(sample("model.tflite")).unwrap(), fastrand::Rng::with_seed(0));
    let mut outcomes = [0; 2];
    for round in 0..1500 {
        let mut bytes = original.clone();
        for _ in 0..random.usize(1..6) {
            bytes[random.usize(..original.len())] = random.choice([0, 1, 2, 3, 0x80, 0xff]).unwrap();
        }
        let options = Options::new().threads(1).limit(Limit::ArenaBytes, 1 << 22);
        let options = options.device(if round % 8 == 0 { Device::CpuReference } else { Device::Cpu });
        let outcome = Model::from_bytes(bytes).and_then(|model| Session::with_options(&model, &options)?.invoke());
        outcomes[usize::from(outcome.is_ok())] += 1;
    }
    assert!(outcomes.iter().all(|&count| count > 100), "refused and ran: {outcomes:?}");
}

#[test]
fn integers_of_another_scale_are_not_copied_as_they_are() {
    let message = refusal(|model| {
        let input = model.constant(Int8, &[1], &[1i8]);
        let output = model.apply(Builtin::PACK, &[input], Int8);
        model.quantize(input, 1.0, 0);
        model.quantize(output, 2.0, 0);
    });
    assert!(message.contains("(PACK): tensor 2 must have the scale and zero point"), "{message}");
}
