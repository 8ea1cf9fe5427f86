//! The reader on layouts that other writers produce. These need `../shared`, and are skipped without it.

use edgerun_model::{Builtin, Error, Metadata, Model, OpCode};
use edgerun_test_support::shared;

fn model_file(folder: &str) -> Option<Vec<u8>> {
    shared(folder).map(|folder| std::fs::read(folder.join("model.tflite")).unwrap())
}

fn operators(file: &[u8], subgraph: u32) -> Vec<OpCode<'_>> {
    let graph = Model::parse(file).unwrap().subgraph(subgraph).unwrap();
    (0..graph.operator_count()).map(|index| graph.operator(index).unwrap().code).collect()
}

#[test]
fn constants_behind_the_flatbuffer_are_found_and_checked() {
    let Some(file) = model_file("operators/format_outside_buffers_i8") else { return };
    let graph = Model::parse(&file).unwrap().subgraph(0).unwrap();
    for (tensor, range) in [(1, 1344..1728), (2, 1312..1344), (4, 1296..1312)] {
        let data = graph.tensor(tensor).unwrap().data;
        assert_eq!((data.offset as usize, data.bytes), (range.start, &file[range]));
    }
    assert_eq!(Model::parse(&file[..1727]).unwrap_err(), Error::Truncated { needed: 1728, length: 1727 });
}

#[test]
fn each_subgraph_of_a_file_with_both_code_fields_is_read() {
    let Some(file) = model_file("operators/format_two_signatures_f32") else { return };
    assert_eq!(operators(&file, 0), [Builtin::FULLY_CONNECTED, Builtin::ADD].map(OpCode::Builtin));
    assert_eq!(operators(&file, 1), [Builtin::FULLY_CONNECTED, Builtin::MUL].map(OpCode::Builtin));
}

#[test]
fn an_old_detector_has_one_byte_codes_and_value_labels() {
    let Some(file) = model_file("corpus/ssd_mobilenet_v1_coco_u8") else { return };
    let operators = operators(&file, 0);
    assert_eq!(operators.first(), Some(&OpCode::Builtin(Builtin::CONV_2D)));
    assert_eq!(operators.last(), Some(&OpCode::Custom("TFLite_Detection_PostProcess")));
    let classes = Metadata::read(&Model::parse(&file).unwrap()).unwrap().output(1).unwrap();
    assert_eq!(classes.value_label_file(), Ok(Some("labelmap.txt")));
}
