//! The reader on the sample model: moved, extended, cut and damaged.

use edgerun_model::{Builtin, Error, Metadata, Model, OpCode};

const SAMPLE: &[u8] = include_bytes!("../../../examples/sample/model.tflite");

#[derive(Debug, PartialEq)]
struct Content<'a> {
    operators: Vec<OpCode<'a>>,
    tensors: Vec<(&'a str, Vec<i32>, &'a [u8])>,
}

/// Panics if a model that was accepted turns out to be unreadable.
fn content(file: &[u8]) -> Result<Content<'_>, Error> {
    let graph = Model::parse(file)?.subgraph(0).unwrap();
    let tensors = (0..graph.tensor_count()).map(|index| graph.tensor(index).unwrap());
    Ok(Content {
        operators: (0..graph.operator_count()).map(|index| graph.operator(index).unwrap().code).collect(),
        tensors: tensors.map(|tensor| (tensor.name(), tensor.shape.iter().collect(), tensor.data.bytes)).collect(),
    })
}

fn position_of(pattern: &[u8]) -> usize {
    SAMPLE.windows(pattern.len()).position(|bytes| bytes == pattern).unwrap()
}

fn flatbuffer() -> &'static [u8] {
    &SAMPLE[..position_of(b"PK\x03\x04")]
}

/// The sample, with these values in the old and the new field of its first operator code.
fn with_code_fields(old: i8, new: i32) -> Vec<u8> {
    let word = |at: usize| i32::from_le_bytes(*SAMPLE[at..].first_chunk().unwrap());
    let follow = |at: usize| at + word(at) as usize;
    let field = |table: usize, number: usize| {
        let layout = (table as i32 - word(table)) as usize;
        table + usize::from(word(layout + 4 + 2 * number) as u16)
    };
    let code = follow(follow(field(follow(0), 1)) + 4);
    let mut file = SAMPLE.to_vec();
    file[field(code, 0)] = old.cast_unsigned();
    file[field(code, 3)..][..4].copy_from_slice(&new.to_le_bytes());
    file
}

#[test]
fn the_sample_is_read() {
    let Content { operators, tensors } = content(SAMPLE).unwrap();
    assert_eq!(operators.len(), 12);
    assert_eq!([operators[0], operators[11]], [Builtin::CONV_2D, Builtin::SOFTMAX].map(OpCode::Builtin));
    assert_eq!(tensors[0], ("serving_default_image:0", vec![1, 64, 64, 3], &[][..]));
}

#[test]
fn a_model_may_lie_at_any_address() {
    for shift in 1..16 {
        let shifted = [&vec![0; shift], SAMPLE].concat();
        assert_eq!(content(&shifted[shift..]), content(SAMPLE));
    }
}

#[test]
fn trailing_bytes_change_nothing() {
    assert_eq!(content(flatbuffer()), content(SAMPLE));
    assert_eq!(content(&[SAMPLE, &[0xff; 333]].concat()), content(SAMPLE));
}

#[test]
fn every_truncation_is_an_error_or_the_whole_model() {
    let whole = content(SAMPLE).unwrap();
    for length in 0..SAMPLE.len() {
        match (length, content(&SAMPLE[..length])) {
            (0, Err(Error::Empty)) | (1..8, Err(Error::NotTflite)) | (8.., Err(Error::Truncated { .. })) => {}
            (8.., Ok(found)) => assert_eq!(found, whole, "{length} bytes"),
            (_, other) => panic!("{length} bytes gave {other:?}"),
        }
    }
}

#[test]
fn a_damaged_byte_is_refused_at_once_or_leaves_a_readable_model() {
    let mut file = flatbuffer().to_vec();
    let mut refused = 0;
    for at in 0..file.len() {
        file[at] ^= 0x80;
        refused += usize::from(content(&file).is_err());
        file[at] ^= 0x80;
    }
    assert!(0 < refused && refused < file.len(), "{refused} refused");
}

#[test]
fn either_field_can_hold_the_operator_code() {
    let cases = [(17, 0, Builtin::MAX_POOL_2D), (0, 17, Builtin::MAX_POOL_2D), (127, 150, Builtin::GELU)];
    for (old, new, expected) in cases {
        assert_eq!(content(&with_code_fields(old, new)).unwrap().operators[0], OpCode::Builtin(expected));
    }
}

#[test]
fn metadata_gives_normalization_and_the_label_file() {
    let metadata = Metadata::read(&Model::parse(SAMPLE).unwrap()).unwrap();
    let normalization = metadata.input(0).unwrap().normalization().unwrap().unwrap();
    assert_eq!(Vec::from_iter(normalization.means.iter().chain(normalization.deviations.iter())), [127.5, 127.5]);
    let scores = metadata.output(0).unwrap();
    assert_eq!((scores.axis_label_file(), scores.value_label_file()), (Ok(Some("labels.txt")), Ok(None)));
    assert!(scores.normalization().unwrap().is_none());
    assert_eq!(metadata.output(1).unwrap().axis_label_file(), Ok(None));
}

#[test]
fn damaged_metadata_is_an_error_that_spares_the_model() {
    let identifier = position_of(b"M001");
    for at in [identifier, identifier - 1] {
        let mut file = SAMPLE.to_vec();
        file[at] ^= 0x40;
        assert!(Metadata::read(&Model::parse(&file).unwrap()).is_err());
    }
}
