//! How tensors pass from stage to stage. They go by name, as an output can skip a stage, and orders differ.

use crate::{Error, Session, TensorInfo};

/// Each tensor that enters, leaves or passes between stages has a *slot* in a frame.
#[derive(Default)]
pub(super) struct Wiring {
    slots: Vec<TensorInfo>,
    /// For each stage, the slots of its inputs and of its outputs.
    pub(super) stages: Vec<[Vec<usize>; 2]>,
    pub(super) inputs: Vec<TensorInfo>,
    pub(super) input_slots: Vec<usize>,
    pub(super) outputs: Vec<TensorInfo>,
    pub(super) output_slots: Vec<usize>,
}

impl Wiring {
    pub(super) fn connect<'a>(stages: impl Iterator<Item = &'a Session>) -> Result<Self, Error> {
        let mut wiring = Self::default();
        for (stage, session) in stages.enumerate() {
            if session.outputs().iter().any(|output| output.is_sized_by_data) {
                return Err(Error::Segments(format!("the data decides the shape of an output of segment {stage}")));
            }
            if session
                .inputs()
                .iter()
                .chain(session.outputs())
                .any(|tensor| tensor.element == crate::TensorType::String)
            {
                return Err(Error::StringsAsBytes);
            }
            let earlier = wiring.slots.len();
            let reads: Vec<_> =
                session.inputs().iter().map(|input| wiring.source(stage, input, earlier)).collect::<Result<_, _>>()?;
            if stage > 0 && reads.iter().all(|slot| wiring.input_slots.contains(slot)) {
                return Err(Error::Segments(format!("segment {stage} reads no output of those before it")));
            }
            wiring.output_slots.retain(|slot| !reads.contains(slot));
            let writes: Vec<_> = session.outputs().iter().map(|output| wiring.add(output)).collect();
            wiring.output_slots.extend(&writes);
            wiring.stages.push([reads, writes]);
        }
        let describe = |slots: &[usize]| slots.iter().map(|&slot| wiring.slots[slot].clone()).collect();
        (wiring.inputs, wiring.outputs) = (describe(&wiring.input_slots), describe(&wiring.output_slots));
        Ok(wiring)
    }

    fn add(&mut self, tensor: &TensorInfo) -> usize {
        self.slots.push(tensor.clone());
        self.slots.len() - 1
    }

    /// The slot that `input` is read from: the last of its name among the `earlier` ones, or else a new input.
    fn source(&mut self, stage: usize, input: &TensorInfo, earlier: usize) -> Result<usize, Error> {
        match self.slots[..earlier].iter().rposition(|slot| slot.name == input.name) {
            Some(slot) if self.slots[slot].holds_the_same_as(input) => Ok(slot),
            Some(slot) => Err(Error::Segments(format!(
                "segment {stage} takes {:?} as {input:#}, and gets {:#}",
                input.name, self.slots[slot]
            ))),
            None => {
                let slot = self.add(input);
                self.input_slots.push(slot);
                Ok(slot)
            }
        }
    }

    pub(super) fn new_tensors(&self) -> Vec<Vec<u8>> {
        self.slots.iter().map(|slot| vec![0; slot.byte_count()]).collect()
    }
}
