use std::io::{Cursor, Write};

use edgerun_session::{TensorInfo, TensorType};
use edgerun_tasks::{InputOptions, npy};

use crate::{assert_refused, floats, halves, read, reader, values};

pub fn array(shape: &[usize], values: &[f64]) -> Vec<u8> {
    let bytes = Vec::from_iter(values.iter().flat_map(|value| value.to_le_bytes()));
    npy::encode(&TensorInfo::new("", TensorType::Float64, shape, None), &bytes).unwrap()
}

fn archive(arrays: &[(&str, Vec<u8>)]) -> Vec<u8> {
    let mut archive = zip::ZipWriter::new(Cursor::new(Vec::new()));
    for (name, file) in arrays {
        archive.start_file(format!("{name}.npy"), zip::write::SimpleFileOptions::default()).unwrap();
        archive.write_all(file).unwrap();
    }
    archive.finish().unwrap().into_inner()
}

#[test]
fn floats_are_quantized_and_a_batch_is_dealt_out() {
    let tensors = [halves(&[1, 2])];
    assert_eq!(read(array(&[2], &[0.6, -1.3]), &tensors).unwrap(), [[0.5, -1.5]]);
    let input = reader(&tensors, InputOptions::default()).read(&array(&[2, 2], &[1.0, 2.0, 3.0, 99.0])[..], 0).unwrap();
    assert_eq!(values(&input, &tensors), [[1.0, 2.0], [3.0, 63.5]]);
    assert!(input.warnings[0].starts_with("1 of 4 values lie outside"), "{:?}", input.warnings);
}

#[test]
fn arrays_that_could_mean_several_things_are_refused() {
    let integers = npy::encode(&TensorInfo::new("", TensorType::Uint8, &[2], None), &[1, 2]).unwrap();
    assert_refused(read(&integers, &[halves(&[2])]), "save it as int8 to have it used as is, or as floats");
    assert_eq!(read(&integers, &[floats("", &[2])]).unwrap(), [[1.0, 2.0]]);
    assert_refused(read(array(&[3, 2], &[0.0; 6]), &[halves(&[2, 3])]), "holds float64[3, 2]");
    assert_refused(read(array(&[0, 2], &[]), &[halves(&[2])]), "holds float64[0, 2]");
    assert_refused(read(array(&[1], &[f64::NAN]), &[halves(&[1])]), "NaN cannot be stored as int8");
    assert_refused(
        read(array(&[1], &[0.5]), &[TensorInfo::new("", TensorType::Int32, &[1], None)]),
        "0.5 cannot be stored",
    );
}

#[test]
fn an_archive_fills_the_inputs_by_name() {
    let tensors = [floats("serving_default_b:0", &[1]), floats("a", &[2])];
    let (b, a) = (array(&[1], &[1.0]), array(&[2], &[2.0, 3.0]));
    for [second, first] in [["a", "serving_default_b:0"], ["a", "b"], ["arr_1", "arr_0"]] {
        assert_eq!(read(archive(&[(second, a.clone()), (first, b.clone())]), &tensors).unwrap(), [[1.0, 2.0, 3.0]]);
    }
    assert_refused(read(archive(&[("a", a.clone()), ("c", b.clone())]), &tensors), r#"has the arrays ["a", "c"]"#);
    assert_refused(read(archive(&[("a", a.clone()), ("b", a.clone())]), &tensors), "different numbers of invocations");
    assert_refused(read(archive(&[("a", b.clone()), ("b", b)]), &tensors), r#"array "a": the .npy file holds"#);
}

#[test]
fn a_large_batch_is_read_in_parts() {
    let tensors = [floats("", &[1000])];
    let numbers = Vec::from_iter((0..300_000).map(f64::from));
    let file = array(&[300, 1000], &numbers);
    let reader = reader(&tensors, InputOptions::default());
    let parts = Vec::from_iter(reader.open(&file[..], 0).unwrap().map(Result::unwrap));
    assert_eq!(Vec::from_iter(parts.iter().map(|part| part.invocations())), [131, 131, 38]);
    assert_eq!(Vec::from_iter(parts.iter().flat_map(|part| values(part, &tensors).concat())), numbers);
    for wrong in [&file[..file.len() - 1], &[&file[..], b"x"].concat()] {
        let error = reader.open(wrong, 0).unwrap().check().unwrap_err().to_string();
        assert!(error.contains("bytes of data, and float64[300, 1000] takes 2400000"), "{error}");
    }
}
