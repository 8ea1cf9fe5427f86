//! One inference: its inputs from the trace, and its outputs against it.

use std::cell::RefCell;

use edgerun_edgetpu::package::{Executable, Refusal};
use edgerun_edgetpu::{Chip, Owner, Package, Tensors};

use super::models::{Models, Operator};
use super::player::Player;
use super::residency::Residency;
use super::script::Script;
use crate::Difference;
use crate::trace::{Bytes, Hash, Input, Invoke, Outcome, Record, generate};

/// Plays the inference that starts with `invoke` at `line`.
pub(super) fn play(
    script: &RefCell<Script>,
    chip: &mut Chip<Player>,
    residency: &mut Residency,
    models: &Models,
    line: usize,
    invoke: &Invoke,
) -> Result<(), Difference> {
    let operator = models.operator(invoke);
    let loaded = load(operator);
    if skip_if_refused(&mut script.borrow_mut(), residency, operator, loaded.is_ok())? {
        return Ok(());
    }
    let (package, (state_length, scratch_length)) = loaded.map_err(|refusal| {
        Difference::new(line, format!("an inference of {:?}", invoke.model), format!("a refusal at load: {refusal}"))
    })?;
    let inputs = inputs(operator, invoke).map_err(|[expected, found]| Difference::new(line, expected, found))?;
    let (owner, mut state) = match &invoke.placed {
        Some(placed) => (
            Owner { model: placed.instance, operator: placed.options_offset, is_segment: placed.segment },
            placed.state.0.clone(),
        ),
        // With a fresh state, the driver takes the values of state tensors from the inputs.
        None => (residency.prepare(&mut script.borrow_mut(), &invoke.model, &package), vec![0; state_length]),
    };
    let mut outputs = Vec::from_iter(operator.output_lengths.iter().map(|&length| vec![0xa5; length]));

    script.borrow_mut().is_inferring = true;
    // The inputs are lent immutably, so unlike libedgetpu's they cannot come back changed.
    let mut tensors = Tensors {
        inputs: &Vec::from_iter(inputs.iter().map(Vec::as_slice)),
        outputs: &mut Vec::from_iter(outputs.iter_mut().map(Vec::as_mut_slice)),
        quantization: &operator.quantization,
        state: &mut state,
        // Not zeros, so that padding must really be written.
        scratch: &mut vec![0xa5; scratch_length],
    };
    let outcome = chip.invoke(&package, owner, &mut tensors);
    let mut script = script.borrow_mut();
    script.is_inferring = false;
    script.verdict()?;
    match (script.next(), outcome) {
        _ if script.is_cut_short() => {}
        (Some(Record::Result(recorded)), Ok(())) => {
            compare(recorded, &package.main, &outputs, &state)
                .map_err(|[expected, found]| Difference { expected, ..script.instead(found) })?;
            script.summary.inferences += 1;
        }
        (Some(Record::Error { message }), Err(error)) if script.is_own && *message == error.to_string() => {}
        (_, Ok(())) => return Err(script.instead("the end of the inference, with its result")),
        (_, Err(error)) => return Err(script.instead(Record::Error { message: error.to_string() })),
    }
    script.advance();
    Ok(())
}

/// The package, and the lengths of its state and its scratch.
fn load(operator: &Operator) -> Result<(Package<'_>, (usize, usize)), Refusal> {
    let package = Package::open(&operator.options)?;
    package.check()?;
    Ok((package, Tensors::lengths(&package.main)?))
}

/// A model that libedgetpu refused to run must be refused at load, which spares the traffic before the refusal.
fn skip_if_refused(
    script: &mut Script,
    residency: &mut Residency,
    operator: &Operator,
    is_accepted: bool,
) -> Result<bool, Difference> {
    let length = script.traffic_length();
    if script.is_own || !script.steps.get(length).is_some_and(|step| matches!(step.record, Record::Error { .. })) {
        return Ok(false);
    }
    script.steps.drain(..length);
    if is_accepted {
        return Err(script.instead("a driver that accepts the model"));
    }
    if length > 0 {
        residency.displace(Package::open(&operator.options).map_or(0, |package| package.main.token()));
    }
    script.advance();
    script.summary.refusals += 1;
    Ok(true)
}

/// What the trace has, and what was found.
type Mismatch = [String; 2];

fn same<T: PartialEq>(expected: T, found: T, describe: impl Fn(T) -> String) -> Result<(), Mismatch> {
    if expected == found { Ok(()) } else { Err([expected, found].map(describe)) }
}

fn inputs(operator: &Operator, invoke: &Invoke) -> Result<Vec<Vec<u8>>, Mismatch> {
    same(invoke.inputs.len(), operator.input_lengths.len(), |count| format!("{count} input(s)"))?;
    let input = |(index, (input, &needed)): (usize, (&Input, &usize))| {
        let fits = |length| same(length, needed, |length| format!("input {index} of {length} bytes"));
        match *input {
            Input::Generated { seed, length, sha256 } => {
                fits(length)?;
                let bytes = Vec::from_iter(generate(seed, 0..length));
                same(sha256, Hash::of(&bytes), |hash| format!("input {index} with SHA-256 {hash}")).map(|()| bytes)
            }
            Input::Literal { data: Bytes(ref bytes) } | Input::State { state: Bytes(ref bytes) } => {
                fits(bytes.len()).map(|()| bytes.clone())
            }
        }
    };
    invoke.inputs.iter().zip(&operator.input_lengths).enumerate().map(input).collect()
}

fn compare(recorded: &Outcome, program: &Executable, outputs: &[Vec<u8>], state: &[u8]) -> Result<(), Mismatch> {
    same(recorded.outputs.len(), outputs.len(), |count| format!("{count} output(s)"))?;
    for (index, (expected, found)) in recorded.outputs.iter().zip(outputs).enumerate() {
        same((expected.length, expected.sha256), (found.len(), Hash::of(found)), |(length, hash)| {
            format!("output {index} of {length} bytes with SHA-256 {hash}")
        })?;
        let head = Bytes(found[..found.len().min(expected.head.0.len())].into());
        same(&expected.head, &head, |head| format!("output {index} starting with {head}"))?;
    }
    if let Some(whole) = &recorded.state {
        return same(whole, &Bytes(state.into()), |state| format!("the state {state}"));
    }
    let found = state_tensors(program, state);
    same(recorded.states.len(), found.len(), |count| format!("{count} state tensor(s)"))?;
    recorded.states.iter().try_for_each(|expected| {
        let found = found.iter().find(|(name, _)| *name == expected.name.as_bytes());
        let found = found.map(|(_, bytes)| Bytes(bytes.to_vec())).unwrap_or_default();
        same(&expected.state, &found, |state| format!("{state} in the state tensor {:?}", expected.name))
    })
}

/// The name and the value of each state tensor. They follow a flag, in the order of the program's outputs.
fn state_tensors<'a>(program: &Executable<'a>, state: &'a [u8]) -> Vec<(&'a [u8], &'a [u8])> {
    let mut rest = state.get(1..).unwrap_or_default();
    let tensor = |output| {
        let input = program.inputs().nth(program.state_input(&output).ok()??)?.ok()?;
        Some((input.name, rest.split_off(..input.tensor_length)?))
    };
    program.outputs().flatten().filter_map(tensor).collect()
}
