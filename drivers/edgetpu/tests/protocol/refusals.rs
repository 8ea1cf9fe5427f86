use edgerun_test_support::Field::{Int, Ints, Short, Table};
use edgerun_test_support::TensorType::{Int8, Uint8};

use crate::with_rig;
use edgerun_test_support::compiled::{INPUT, OUTPUT, Program, UNSIGNED_8, set, transfer};

/// Its output is two pixels, 4 bytes apart. The hints are instructions, input, output and interrupt.
fn sound() -> Program {
    let mut program = Program::new(&[("x", UNSIGNED_8, 4)], &[("y", UNSIGNED_8, 2)], [&[(Uint8, 4)], &[(Uint8, 4)]]);
    set(&mut program.outputs[0], 3, Int(2));
    lay_out(&mut program, 4);
    program
}

fn lay_out(program: &mut Program, second_pixel: i32) {
    let lists = [vec![0], vec![0, 0], vec![0], vec![0, second_pixel], vec![0], vec![8, 8]];
    set(&mut program.outputs[0], 8, Table(vec![(0, Table((0..).zip(lists.map(Ints)).collect()))]));
}

#[test]
fn each_fault_is_refused_at_load_with_its_reason() {
    type Damage = fn(&mut Program);
    let cases: [(&str, Damage); 15] = [
        ("list of transfers is incomplete", |program| program.is_complete = false),
        ("newer than 14", |program| program.runtime_version = 15),
        ("reaches outside its buffer", |program| program.hints[1] = transfer(INPUT, "x", 1, 8)),
        ("reaches outside its buffer", |program| program.hints[2] = transfer(OUTPUT, "y", -1, 2)),
        ("names a tensor that the program lacks", |program| program.hints[1] = transfer(INPUT, "y", 0, 8)),
        ("never delivers one of its outputs", |program| _ = program.hints.remove(2)),
        ("outputs in full", |program| program.hints[2] = transfer(OUTPUT, "y", 0, 5)),
        ("outputs in full", |program| program.hints[2] = transfer(OUTPUT, "y", 5, 3)),
        ("does not end exactly once", |program| _ = program.hints.pop()),
        ("layout reaches outside", |program| lay_out(program, 7)),
        ("a type that is not supported", |program| set(&mut program.inputs[0], 6, Short(3))),
        ("used several times", |program| set(&mut program.inputs[0], 9, Int(2))),
        ("type or size differs", |program| program.tensors[0] = vec![(Int8, 4)]),
        ("type or size differs", |program| program.tensors[1] = vec![(Uint8, 8)]),
        ("different numbers of tensors", |program| program.tensors[1].push((Uint8, 4))),
    ];
    for (reason, damage) in cases {
        let mut program = sound();
        damage(&mut program);
        let message = with_rig(&program.model(), |_| {}).unwrap_err().to_string();
        assert!(message.contains(reason), "{message:?} lacks {reason:?}");
    }
}

#[test]
fn the_reads_of_an_output_may_come_in_any_order_but_may_leave_no_gap() {
    let load = |reads: &[(i32, i32)]| {
        let mut program = sound();
        program.hints.splice(2..3, reads.iter().map(|&(offset, size)| transfer(OUTPUT, "y", offset, size)));
        with_rig(&program.model(), |_| {}).map_err(|error| error.to_string())
    };
    assert_eq!([load(&[(0, 4), (4, 4)]), load(&[(5, 1), (2, 4), (0, 2)])], [Ok(()), Ok(())]);
    for reads in [&[(2, 6)][..], &[(0, 4), (5, 3)], &[(4, 2), (4, 2)]] {
        assert!(load(reads).unwrap_err().contains("outputs in full"), "{reads:?}");
    }
}

#[test]
fn several_items_are_refused_at_load_where_they_cannot_run() {
    let (inputs, outputs) =
        ([("cell", UNSIGNED_8, 2)], [("y", UNSIGNED_8, 2), ("cell_variable_output", UNSIGNED_8, 2)]);
    let with_state = Program::new(&inputs, &outputs, [&[(Uint8, 4)], &[(Uint8, 4)]]);
    let without_inputs = Program::new(&[], &outputs[..1], [&[], &[(Uint8, 4)]]);
    for program in [with_state, without_inputs] {
        let message = with_rig(&program.model(), |_| {}).unwrap_err().to_string();
        assert!(message.contains("several items"), "{message}");
    }
}

#[test]
fn a_damaged_package_is_refused_or_runs() {
    let (original, mut outcomes) = (sound().model(), [0; 2]);
    let intact = with_rig(&original, |rig| {
        rig.run(&[0; 4], &[&[1, 2, 3, 4, 5, 6, 7, 8]]).unwrap();
        assert_eq!(rig.output(0), [1, 2, 5, 6]);
    });
    intact.unwrap();
    for at in 0..original.len() {
        for value in [0, 1, 4, 0x7f, 0xff] {
            let mut model = original.clone();
            model[at] = value;
            let loaded = with_rig(&model, |rig| {
                rig.operator.chip.borrow_mut().transport_mut().packets.push_back(vec![0; 8]);
                let _ = rig.interpreter.invoke();
            });
            outcomes[usize::from(loaded.is_ok())] += 1;
        }
    }
    assert!(outcomes.iter().all(|&count| count > 500), "refused and ran: {outcomes:?}");
}
