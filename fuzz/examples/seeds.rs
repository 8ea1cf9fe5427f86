//! Writes each target's first inputs to `corpus/`. All are models of this project's own making.

use std::fs;
use std::path::Path;

use edgerun_test_support::Field::{Int, Ints, Table};
use edgerun_test_support::TensorType::{Float32, Int8, Int16, Uint8};
use edgerun_test_support::compiled::{INPUT, Program, SIGNED_8, SIGNED_16, SINGLE, UNSIGNED_8, set, transfer};
use edgerun_test_support::{generated, sample};

fn write(target: &str, name: &str, bytes: &[u8]) {
    let folder = Path::new(env!("CARGO_MANIFEST_DIR")).join("corpus").join(target);
    fs::create_dir_all(&folder).and_then(|()| fs::write(folder.join(name), bytes)).expect("the corpus can be written");
}

fn programs() -> [Program; 5] {
    let bytes = || Program::new(&[("in", UNSIGNED_8, 4)], &[("out", SIGNED_8, 4)], [&[(Uint8, 4)], &[(Int8, 4)]]);
    let mut in_pieces = bytes();
    in_pieces.hints.splice(1..2, [transfer(INPUT, "in", 0, 4), transfer(INPUT, "in", 4, 4)]);
    // Two pixels side by side, each from a tile of its own.
    let mut tiled = bytes();
    let layout: [&[i32]; 6] = [&[0], &[0, 1], &[0, 4], &[0, 0], &[0], &[4, 4]];
    set(&mut tiled.outputs[0], 3, Int(2));
    set(&mut tiled.outputs[0], 8, Table(vec![(0, Table((0..).zip(layout.map(|list| Ints(list.into()))).collect()))]));
    tiled.tensors[1] = vec![(Int8, 8)];
    [
        bytes(),
        in_pieces,
        tiled,
        Program::new(&[("in", SIGNED_16, 2)], &[("out", SINGLE, 2)], [&[(Int16, 6)], &[(Float32, 6)]]),
        Program::new(
            &[("in", UNSIGNED_8, 4), ("cell", SIGNED_8, 4)],
            &[("out", UNSIGNED_8, 4), ("cell_variable_output", SIGNED_8, 4)],
            [&[(Uint8, 4), (Int8, 4)], &[(Uint8, 4)]],
        ),
    ]
}

fn main() {
    for model in generated() {
        ["model", "invoke"].into_iter().for_each(|target| write(target, &model.name, &model.bytes));
        // Four edits that change nothing.
        write("plan", &model.name, &[&model.bytes[..], &[0; 24]].concat());
    }
    for (number, model) in programs().map(Program::model).iter().enumerate() {
        ["model", "edgetpu_package"].into_iter().for_each(|target| write(target, &format!("compiled_{number}"), model));
    }
    let sample = fs::read(sample("model.tflite")).expect("the sample can be read");
    let metadata = edgerun_model::Model::parse(&sample).and_then(|model| model.metadata("TFLITE_METADATA"));
    write("metadata", "sample", metadata.ok().flatten().expect("the sample has metadata"));
}
