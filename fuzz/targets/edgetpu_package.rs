//! Loads a compiled model, and runs what is accepted on a scripted stick.

#![no_main]

#[path = "../../drivers/edgetpu/tests/protocol/script.rs"]
mod script;

use std::cell::RefCell;

use edgerun_core::{CustomCall, CustomNode, CustomOperator, Interpreter, OperatorSet, Target};
use edgerun_edgetpu::{Chip, OPERATOR_NAME, Owner, Settings, prepare, with_tensors};
use script::Script;

struct OnChip(RefCell<Chip<Script>>);

impl CustomOperator for OnChip {
    fn name(&self) -> &str {
        OPERATOR_NAME
    }

    fn prepare(&self, node: &mut CustomNode) -> Result<(), &'static str> {
        prepare(node)
    }

    fn invoke(&self, call: CustomCall) -> Result<(), &'static str> {
        let (mut chip, owner) = (self.0.borrow_mut(), Owner { model: 0, operator: 0, is_segment: false });
        chip.transport_mut().take_activations();
        chip.transport_mut().packets = (0..64).map(|byte| vec![byte; 8]).collect();
        with_tensors(call, |package, mut tensors| chip.invoke(package, owner, &mut tensors))?
            .map_err(|_| "the stick failed")
    }
}

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let operator = OnChip(Chip::open(Script::default(), Settings::default()).unwrap().into());
    let (custom, mut arena) = ([&operator as &dyn CustomOperator], vec![0u128; 1 << 10]);
    let operators = OperatorSet::new(&[]).with_custom(&custom);
    if let Ok(mut interpreter) =
        Interpreter::new(bytes, operators, Target::reference(), bytemuck::cast_slice_mut(&mut arena))
    {
        _ = interpreter.invoke().and_then(|()| interpreter.invoke());
    }
});
