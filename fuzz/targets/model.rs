//! Reads everything in a model file. What `Model::parse` accepted must be readable.

#![no_main]

use std::hint::black_box;

use edgerun_model::{FlexMap, Model, options};

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let Ok(model) = Model::parse(bytes) else { return };
    _ = black_box((model.description(), model.metadata("TFLITE_METADATA")));
    for signature in model.signatures().unwrap().take(8) {
        _ = black_box(model.with_signature(signature.unwrap().name));
    }
    for number in 0..model.subgraph_count() {
        let subgraph = model.subgraph(number).unwrap();
        for index in (0..subgraph.tensor_count()).chain(subgraph.inputs.iter()).chain(subgraph.outputs.iter()) {
            let tensor = subgraph.tensor(index).unwrap();
            assert_eq!(&bytes[tensor.data.offset as usize..][..tensor.data.bytes.len()], tensor.data.bytes);
            let quantization = tensor.quantization;
            black_box((
                tensor.name(),
                tensor.shape_signature().iter().last(),
                quantization.scales.get(0),
                quantization.zero_points.get(0),
            ));
        }
        for index in 0..subgraph.operator_count() {
            let operator = subgraph.operator(index).unwrap();
            let inputs = (0..operator.inputs.len()).filter_map(|position| operator.input(position));
            assert!(inputs.chain(operator.outputs.iter()).all(|tensor| tensor < subgraph.tensor_count()));
            black_box(operator.code.to_string());
            _ = black_box((
                operator.options::<options::Conv2D>(),
                operator.options::<options::Reshape>(),
                operator.options::<options::VarHandle>(),
            ));
            if let Ok(map) = FlexMap::parse(operator.custom_options.bytes) {
                _ = black_box((
                    map.number("num_classes"),
                    map.number("y_scale"),
                    map.bytes("4"),
                    map.vector_length("7"),
                ));
            }
        }
    }
});
