use edgerun_edgetpu::{Error, UsbError};
use edgerun_test_support::TensorType::{Int8, Int16, Uint8};

use crate::with_rig;
use edgerun_test_support::compiled::{Program, SIGNED_8, SIGNED_16, SINGLE, UNSIGNED_8};

fn two_outputs() -> Vec<u8> {
    Program::new(
        &[("x", SIGNED_8, 3)],
        &[("a", SIGNED_8, 2), ("b", UNSIGNED_8, 8)],
        [&[(Int8, 3)], &[(Int8, 2), (Uint8, 8)]],
    )
    .model()
}

#[test]
fn signs_are_flipped_padding_is_zero_and_packets_may_end_anywhere() {
    let stream: Vec<u8> = (1..=16).collect();
    let test = |rig: &mut crate::Rig| {
        for cut in 0..16 {
            let sent = rig.run(&[0, 0x7f, 0x80], &[&stream[..cut], &[], &stream[cut..]]).unwrap();
            assert_eq!(sent, [[0x80, 0xff, 0, 0, 0, 0, 0, 0]]);
            assert_eq!((rig.output(0), rig.output(1)), (&[0x81, 0x82][..], &stream[8..]));
        }
    };
    with_rig(&two_outputs(), test).unwrap();
}

#[test]
fn too_little_or_too_much_data_is_an_error_and_ends_the_chips_use() {
    let missing = Error::Usb { doing: "reading results", cause: UsbError::Timeout };
    for (length, error) in [(15, missing), (17, Error::Protocol("the chip sent more results than the program has"))] {
        let test = |rig: &mut crate::Rig| {
            assert_eq!(rig.run(&[0; 3], &[&vec![0; length]]), Err(error));
            assert_eq!(rig.run(&[0; 3], &[&[0; 16]]), Err(Error::NeedsOpening));
        };
        with_rig(&two_outputs(), test).unwrap();
    }
}

#[test]
fn state_goes_back_to_the_chip_until_a_reset() {
    let (inputs, outputs) = (
        [("x", UNSIGNED_8, 1), ("cell", SIGNED_16, 2)],
        [("y", UNSIGNED_8, 1), ("cell_variable_output", SIGNED_16, 2)],
    );
    let model = Program::new(&inputs, &outputs, [&[(Uint8, 1), (Int16, 2)], &[(Uint8, 1)]]).model();
    let test = |rig: &mut crate::Rig| {
        rig.interpreter.input_mut(1).unwrap().copy_from_slice(&[1, 0, 2, 0]);
        let state_sent =
            |rig: &mut crate::Rig, next: u8| rig.run(&[9], &[&[0; 8], &[next; 8]]).unwrap()[1][..4].to_vec();
        assert_eq!([state_sent(rig, 5), state_sent(rig, 6), state_sent(rig, 7)], [[1, 0x80, 2, 0x80], [5; 4], [6; 4]]);
        rig.interpreter.reset().unwrap();
        assert_eq!(state_sent(rig, 8), [1, 0x80, 2, 0x80]);
    };
    with_rig(&model, test).unwrap();
}

#[test]
fn tensors_that_hold_several_items_run_once_for_each() {
    let model = Program::new(&[("x", UNSIGNED_8, 8)], &[("y", UNSIGNED_8, 2)], [&[(Uint8, 16)], &[(Uint8, 4)]]).model();
    let test = |rig: &mut crate::Rig| {
        assert_eq!(rig.run(&[[1; 8], [2; 8]].concat(), &[&[3; 8], &[4; 8]]).unwrap(), [[1; 8], [2; 8]]);
        assert_eq!(rig.output(0), [3, 3, 4, 4]);
    };
    with_rig(&model, test).unwrap();
}

#[test]
fn the_wide_outputs_of_old_compilers_become_bytes() {
    let model = Program::new(
        &[("x", UNSIGNED_8, 1)],
        &[("float", SINGLE, 2), ("short", 1, 3)],
        [&[(Uint8, 1)], &[(Uint8, 2), (Uint8, 3)]],
    )
    .model();
    let test = |rig: &mut crate::Rig| {
        rig.run(&[0], &[bytemuck::cast_slice(&[1.9f32, 900.0]), bytemuck::cast_slice(&[-3i16, 77, 300, 0])]).unwrap();
        assert_eq!((rig.output(0), rig.output(1)), (&[13, 255][..], &[0, 77, 255][..]));
    };
    with_rig(&model, test).unwrap();
}
