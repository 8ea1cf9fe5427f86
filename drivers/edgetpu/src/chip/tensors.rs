//! Between the caller's tensors and the buffers that travel.

use core::ops::Range;

use crate::package::{Executable, MAX_LAYERS, Refusal, ensure};

/// The memory of one invocation. [`with_tensors`](crate::with_tensors) makes it from what the engine planned.
pub struct Tensors<'a, 'b> {
    /// The operator's inputs, which are never changed. One that is state gives only the first value.
    pub inputs: &'a [&'b [u8]],
    /// The operator's outputs.
    pub outputs: &'a mut [&'b mut [u8]],
    /// The scale and the zero point of each output. Only the float outputs of old compilers need them.
    pub quantization: &'a [[f32; 2]],
    /// What the model carries from one invocation to the next; zeros at first.
    pub state: &'a mut [u8],
    /// Room for the buffers that travel.
    pub scratch: &'a mut [u8],
}

impl Tensors<'_, '_> {
    /// The lengths that `state` and `scratch` need for `program`.
    pub fn lengths(program: &Executable) -> Result<(usize, usize), Refusal> {
        Layout::of(program).map(|layout| (layout.state_length, layout.scratch_length))
    }
}

struct InputPlace {
    tensor_length: usize,
    /// Its copy in scratch, if it needs padding or its signs changed. Otherwise it goes out straight from the tensor.
    staged: Option<Range<usize>>,
    state: Option<Range<usize>>,
}

/// Where everything is. Scratch starts with what the chip spills, and state with a flag for whether it holds values.
pub(crate) struct Layout {
    inputs: heapless::Vec<InputPlace, MAX_LAYERS>,
    /// Each output's buffer in scratch, and the input that it is the next value of.
    outputs: heapless::Vec<(Range<usize>, Option<usize>), MAX_LAYERS>,
    pub(crate) state_length: usize,
    pub(crate) scratch_length: usize,
}

fn take(end: &mut usize, length: usize) -> Range<usize> {
    let start = core::mem::replace(end, end.saturating_add(length));
    start..*end
}

fn item_of(length: usize, item: usize) -> Range<usize> {
    item * length..(item + 1) * length
}

impl Layout {
    pub(crate) fn of(program: &Executable) -> Result<Self, Refusal> {
        let mut layout = Self {
            inputs: heapless::Vec::new(),
            outputs: heapless::Vec::new(),
            state_length: 0,
            scratch_length: program.scratch_length(),
        };
        for layer in program.inputs() {
            let layer = layer?;
            let is_staged = layer.is_flipped || layer.buffer_length > layer.tensor_length;
            let staged = is_staged.then(|| take(&mut layout.scratch_length, layer.buffer_length));
            let _ = layout.inputs.push(InputPlace { tensor_length: layer.tensor_length, staged, state: None });
        }
        for layer in program.outputs() {
            let layer = layer?;
            let feeds = program.state_input(&layer)?;
            if let Some(input) = feeds.map(|position| &mut layout.inputs[position]) {
                ensure(input.tensor_length == layer.tensor_length, "a state tensor comes back with another size")?;
                layout.state_length = layout.state_length.max(1);
                input.state = Some(take(&mut layout.state_length, layer.tensor_length));
            }
            ensure(feeds.is_some() || layout.state_length == 0, "an output comes after the state tensors")?;
            let _ = layout.outputs.push((take(&mut layout.scratch_length, layer.buffer_length), feeds));
        }
        Ok(layout)
    }

    /// The number of outputs that are not state.
    pub(crate) fn result_count(&self) -> usize {
        self.outputs.iter().filter(|(_, feeds)| feeds.is_none()).count()
    }

    /// How many times the program must run. This checks every length that the other methods rely on.
    pub(super) fn batch_size(&self, program: &Executable, tensors: &Tensors) -> Result<usize, Refusal> {
        let batch = tensors
            .inputs
            .first()
            .zip(self.inputs.first())
            .map_or(1, |(tensor, place)| tensor.len() / place.tensor_length);
        let mut fits = (tensors.inputs.len(), tensors.outputs.len()) == (self.inputs.len(), self.result_count())
            && tensors.state.len() >= self.state_length
            && tensors.scratch.len() >= self.scratch_length
            && (batch == 1 || (batch > 1 && self.state_length == 0))
            && tensors
                .inputs
                .iter()
                .zip(&self.inputs)
                .all(|(tensor, place)| tensor.len() == batch.saturating_mul(place.tensor_length));
        for (tensor, layer) in tensors.outputs.iter().zip(program.outputs()) {
            let layer = layer?;
            let whole = batch.saturating_mul(layer.tensor_length);
            fits &= tensor.len() == whole || (layer.narrows_to_bytes() && tensor.len() == whole / layer.width());
        }
        ensure(fits, "the tensors do not fit the program").map(|()| batch)
    }

    /// The bytes of input `position`, in the tensor's form.
    fn source<'t>(&self, position: usize, inputs: &[&'t [u8]], state: &'t [u8], item: usize) -> &'t [u8] {
        match &self.inputs[position] {
            InputPlace { state: Some(range), .. } if state[0] == 1 => &state[range.clone()],
            place => &inputs[position][item_of(place.tensor_length, item)],
        }
    }

    pub(super) fn stage_inputs(&self, program: &Executable, tensors: &mut Tensors, item: usize) -> Result<(), Refusal> {
        for (position, layer) in program.inputs().enumerate() {
            if let Some(staged) = self.inputs[position].staged.clone() {
                let source = self.source(position, tensors.inputs, tensors.state, item);
                let (values, padding) = tensors.scratch[staged].split_at_mut(source.len());
                values.copy_from_slice(source);
                layer?.flip(values);
                padding.fill(0);
            }
        }
        Ok(())
    }

    /// The bytes of input `position`, as they travel.
    pub(super) fn input<'t>(&self, position: usize, tensors: &'t Tensors, item: usize) -> &'t [u8] {
        match self.inputs[position].staged.clone() {
            Some(staged) => &tensors.scratch[staged],
            None => self.source(position, tensors.inputs, tensors.state, item),
        }
    }

    /// Where `range` of output `position` goes in scratch.
    pub(super) fn output(&self, position: usize, range: Range<usize>) -> Range<usize> {
        let start = self.outputs[position].0.start;
        start + range.start..start + range.end
    }

    pub(super) fn collect_outputs(
        &self,
        program: &Executable,
        tensors: &mut Tensors,
        item: usize,
    ) -> Result<(), Refusal> {
        let batch = self.batch_size(program, tensors)?;
        for (position, (layer, (buffer, feeds))) in program.outputs().zip(&self.outputs).enumerate() {
            let (layer, buffer) = (layer?, &tensors.scratch[buffer.clone()]);
            if let Some(range) = feeds.and_then(|input| self.inputs[input].state.clone()) {
                layer.arrange(buffer, &mut tensors.state[range])?;
                tensors.state[0] = 1;
                continue;
            }
            let length = tensors.outputs[position].len() / batch;
            let tensor = &mut tensors.outputs[position][item_of(length, item)];
            if length == layer.tensor_length {
                layer.arrange(buffer, tensor)?;
            } else {
                layer.narrow(
                    buffer,
                    *tensors.quantization.get(position).ok_or(Refusal("an output's scale is missing"))?,
                    tensor,
                );
            }
        }
        Ok(())
    }
}
