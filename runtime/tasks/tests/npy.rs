//! Reading and writing `.npy` files.

use edgerun_session::{TensorInfo, TensorType};
use edgerun_tasks::npy::{decode, encode};

/// Written by NumPy.
const SAMPLE: &[u8] = include_bytes!("../../../examples/sample/expected.npy");

fn tensor(element: TensorType, shape: &[usize]) -> TensorInfo {
    TensorInfo::new("", element, shape, None)
}

fn file(descriptor: &str, fortran_order: &str, shape: &str, data: &[u8]) -> Vec<u8> {
    let header = format!("{{'descr': {descriptor}, 'fortran_order': {fortran_order}, 'shape': {shape}, }}\n");
    [b"\x93NUMPY\x01\x00", &(header.len() as u16).to_le_bytes()[..], header.as_bytes(), data].concat()
}

#[test]
fn a_file_from_numpy_is_written_again_byte_for_byte() {
    let scores = tensor(TensorType::Int8, &[1, 8]);
    assert_eq!(encode(&scores, &decode(SAMPLE, &scores).unwrap()).unwrap(), SAMPLE);
}

#[test]
fn every_type_and_rank_survives_a_round_trip() {
    use TensorType::*;
    let integers = [Bool, Int8, Int16, Int32, Int64, Uint8, Uint16, Uint32, Uint64];
    for element in integers.into_iter().chain([Float16, Float32, Float64, Complex64, Complex128]) {
        for shape in [&[][..], &[0], &[5], &[2, 1, 3]] {
            let tensor = tensor(element, shape);
            let data: Vec<u8> = (0..tensor.byte_count() as u8).collect();
            assert_eq!(decode(&encode(&tensor, &data).unwrap(), &tensor).unwrap(), data, "{tensor}");
        }
    }
    assert_eq!(encode(&tensor(Int4, &[2]), &[0]).unwrap_err().to_string(), "int4 tensors are not supported");
}

#[test]
fn big_endian_numbers_are_swapped() {
    let data = [1, 2, 3, 4, 5, 6, 7, 8];
    let words = decode(&file("'>i2'", "False", "(4,)", &data), &tensor(TensorType::Int16, &[4]));
    assert_eq!(words.unwrap(), [2, 1, 4, 3, 6, 5, 8, 7]);
    let complex = decode(&file("'>c8'", "False", "()", &data), &tensor(TensorType::Complex64, &[]));
    assert_eq!(complex.unwrap(), [4, 3, 2, 1, 8, 7, 6, 5]);
}

#[test]
fn fortran_order_is_transposed() {
    let stored = file("'|u1'", "True", "(2, 3, 2)", &[0, 6, 2, 8, 4, 10, 1, 7, 3, 9, 5, 11]);
    assert_eq!(decode(&stored, &tensor(TensorType::Uint8, &[2, 3, 2])).unwrap(), Vec::from_iter(0..12));
}

#[test]
fn later_versions_and_other_writers_are_read() {
    let header = br#"{"shape":(2L,1L),"fortran_order":False,"descr":"<u1"}"#;
    for version in [2, 3] {
        let stored = [&b"\x93NUMPY"[..], &[version, 0, header.len() as u8, 0, 0, 0], header, &[7, 9]].concat();
        assert_eq!(decode(&stored, &tensor(TensorType::Uint8, &[2, 1])).unwrap(), [7, 9]);
    }
}

#[test]
fn errors_name_what_was_found_and_what_is_needed() {
    let cases = [
        (file("'<f4'", "False", "(1, 2)", &[0; 8]), "holds float32[1, 2], and the input needs int8[1, 2]"),
        (file("'|i1'", "False", "(2,)", &[0; 2]), "holds int8[2], and the input needs int8[1, 2]"),
        (file("'|O'", "False", "(1, 2)", &[0; 2]), "holds \"|O\"[1, 2]"),
        (file("'|i1'", "False", "(1, 2)", &[0; 3]), "has 3 bytes of data, and int8[1, 2] takes 2"),
        (file("[('x', '|i1')]", "False", "(1, 2)", &[0; 2]), "does not describe a plain array"),
        (file("'|i1'", "1", "(1, 2)", &[0; 2]), "does not describe a plain array"),
        (file("'|i1'", "False", "(-1, 2)", &[0; 2]), "does not describe a plain array"),
        (b"\x93NUMPY\x04\x00\x00\x00".to_vec(), "format version 4"),
    ];
    for (stored, expected) in cases {
        let message = decode(&stored, &tensor(TensorType::Int8, &[1, 2])).unwrap_err().to_string();
        assert!(message.contains(expected), "{message}");
    }
}

#[test]
fn every_truncation_is_refused() {
    for length in 0..SAMPLE.len() {
        assert!(decode(&SAMPLE[..length], &tensor(TensorType::Int8, &[1, 8])).is_err(), "{length} bytes");
    }
}
