//! Reads everything in a `TFLITE_METADATA` buffer.

#![no_main]

use std::hint::black_box;

use edgerun_model::Metadata;

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    for metadata in (0..2).flat_map(|subgraph| Metadata::parse(bytes, subgraph)) {
        for tensor in [0, 1, 2, usize::MAX]
            .into_iter()
            .flat_map(|position| [metadata.input(position), metadata.output(position)])
            .flatten()
        {
            if let Ok(Some(normalization)) = tensor.normalization() {
                black_box(normalization.means.iter().chain(normalization.deviations.iter()).sum::<f32>());
            }
            _ = black_box((tensor.axis_label_file(), tensor.value_label_file()));
        }
    }
});
