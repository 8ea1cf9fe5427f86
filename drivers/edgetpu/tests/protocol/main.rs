//! What no published model shows: made-up programs, run through the engine without `std`'s part of the driver.

mod refusals;
mod script;
mod tensors;

use std::cell::RefCell;

use edgerun_core::{CustomCall, CustomNode, CustomOperator, Error, Interpreter, OperatorSet, Target};
use edgerun_edgetpu::{Chip, OPERATOR_NAME, Owner, Settings, prepare, with_tensors};
use script::Script;

/// The operator as firmware would write it.
struct OnChip {
    chip: RefCell<Chip<Script>>,
    failure: RefCell<Option<edgerun_edgetpu::Error>>,
}

impl CustomOperator for OnChip {
    fn name(&self) -> &str {
        OPERATOR_NAME
    }

    fn prepare(&self, node: &mut CustomNode) -> Result<(), &'static str> {
        prepare(node)
    }

    fn invoke(&self, call: CustomCall) -> Result<(), &'static str> {
        let owner = Owner { model: 0, operator: 0, is_segment: false };
        let outcome =
            with_tensors(call, |package, mut tensors| self.chip.borrow_mut().invoke(package, owner, &mut tensors))?;
        outcome.map_err(|error| (self.failure.replace(Some(error)), "the stick failed").1)
    }
}

/// A model on a scripted stick.
struct Rig<'a> {
    interpreter: Interpreter<'a>,
    operator: &'a OnChip,
}

fn with_rig(model: &[u8], test: impl FnOnce(&mut Rig)) -> Result<(), Error> {
    let operator =
        OnChip { chip: Chip::open(Script::default(), Settings::default()).unwrap().into(), failure: None.into() };
    let (custom, mut arena) = ([&operator as &dyn CustomOperator], vec![u128::MAX / 3; 4096]);
    let operators = OperatorSet::new(&[]).with_custom(&custom);
    let interpreter = Interpreter::new(model, operators, Target::reference(), bytemuck::cast_slice_mut(&mut arena))?;
    test(&mut Rig { interpreter, operator: &operator });
    Ok(())
}

impl Rig<'_> {
    /// Runs with the stick answering in `packets`, and returns the activations that it was sent.
    fn run(&mut self, input: &[u8], packets: &[&[u8]]) -> Result<Vec<Vec<u8>>, edgerun_edgetpu::Error> {
        self.interpreter.input_mut(0).unwrap().copy_from_slice(input);
        self.operator.chip.borrow_mut().transport_mut().packets =
            packets.iter().map(|packet| packet.to_vec()).collect();
        self.interpreter.invoke().map_err(|_| self.operator.failure.take().unwrap())?;
        assert_eq!(self.interpreter.input_mut(0).unwrap(), input, "the input was changed");
        Ok(self.operator.chip.borrow_mut().transport_mut().take_activations())
    }

    fn output(&self, index: usize) -> &[u8] {
        self.interpreter.output(index).unwrap()
    }
}
