//! Where the bytes of a graph's inputs and outputs are.
//!
//! A tensor lives in the session's workspace if it can, so that an invocation copies nothing. It lives apart, and is
//! copied once, in three cases: another runtime writes it, it shares its bytes with another tensor or with the model's
//! state or constants, or it must keep its address although the session has moved to another workspace.

use std::collections::BTreeMap;
use std::mem;
use std::ops::Range;

use crate::buffer::Buffer;
use crate::recent_shapes::Prepared;
use crate::runner::Runner;
use crate::{Error, Model, Session, TensorInfo, TensorType};

pub(super) struct Tensors {
    inputs: Vec<u32>,
    outputs: Vec<u32>,
    /// By number. A tensor that is both an input and an output is there once.
    all: BTreeMap<u32, Tensor>,
    /// The memory of those that live apart. A place that no tensor uses is empty.
    buffers: Vec<Buffer>,
}

#[derive(Default)]
struct Tensor {
    shape: Vec<usize>,
    /// None until it is allocated, and for strings.
    place: Option<Place>,
}

struct Place {
    /// The position in `buffers`, or None for the workspace.
    buffer: Option<usize>,
    /// Where the data decides an output's size, this is the most that it can be.
    room: Range<usize>,
    length: usize,
}

impl Place {
    fn new(buffer: Option<usize>, room: Range<usize>) -> Self {
        Self { buffer, length: room.len(), room }
    }

    fn used(&self) -> Range<usize> {
        self.room.start..self.room.start + self.length
    }
}

impl Tensors {
    /// The inputs and outputs of `model`, with the shapes in its file and no bytes.
    pub(super) fn declared(model: &Model) -> Result<Self, Error> {
        let parsed = model.parse()?;
        let graph = parsed.subgraph(parsed.main()).map_err(|cause| model.blame(cause))?;
        let inputs = Vec::from_iter(graph.inputs.iter());
        let outputs = Vec::from_iter(graph.outputs.iter());
        let described = model.declared_tensors()?.into_iter().flatten();
        let tensors = described.map(|info| Tensor { shape: info.shape, place: None });
        let all = inputs.iter().chain(&outputs).copied().zip(tensors).collect();
        Ok(Self { inputs, outputs, all, buffers: Vec::new() })
    }

    pub(super) fn inputs(&self) -> &[u32] {
        &self.inputs
    }

    pub(super) fn outputs(&self) -> &[u32] {
        &self.outputs
    }

    pub(super) fn add_outputs(&mut self, numbers: &[u32]) {
        self.outputs.extend(numbers);
        for &number in numbers {
            self.all.entry(number).or_default();
        }
    }

    pub(super) fn shape(&self, number: u32) -> Option<&[usize]> {
        self.all.get(&number).map(|tensor| &tensor.shape[..])
    }

    pub(super) fn reshape(&mut self, number: u32, shape: Vec<usize>) {
        self.all.insert(number, Tensor { shape, place: None });
    }

    /// The shape of each input, by position. One with a size of 0 has not been resized, and is left to the session to refuse by name.
    pub(super) fn chosen_shapes(&self) -> Vec<(usize, Vec<usize>)> {
        let shapes = self.inputs.iter().map(|number| self.all[number].shape.clone());
        shapes.enumerate().filter(|(_, shape)| !shape.contains(&0)).collect()
    }

    pub(super) fn bytes_mut<'a>(&'a mut self, number: u32, session: &'a mut Session) -> Option<&'a mut [u8]> {
        let place = self.all.get(&number)?.place.as_ref()?;
        let memory = match place.buffer {
            Some(position) => &mut self.buffers[position],
            None => &mut session.current.main.workspace,
        };
        Some(&mut memory[place.used()])
    }

    /// Each input and output, by number, as `session` describes it.
    fn described<'s>(&self, session: &'s Session) -> Vec<(u32, &'s TensorInfo)> {
        let program = &session.current.main.program;
        let numbers = self.inputs.iter().chain(&self.outputs).copied();
        numbers.zip(program.inputs.iter().chain(&program.outputs)).collect()
    }

    /// Moves out of the workspace of `old`, since `session` takes its place.
    ///
    /// With `keeps_addresses`, the tensors that have the same shape there stay where they are. The workspace is then
    /// taken from `old`, which cannot run again, and the result is true.
    pub(super) fn leave(&mut self, old: &mut Prepared, session: &Session, keeps_addresses: bool) -> bool {
        let position = self.free_position();
        let mut is_kept = false;
        for (number, info) in self.described(session) {
            let tensor = self.all.get_mut(&number).expect("all inputs and outputs are listed");
            tensor.place.take_if(|_| !keeps_addresses || tensor.shape != info.shape || info.is_sized_by_data);
            if let Some(place) = tensor.place.as_mut().filter(|place| place.buffer.is_none()) {
                place.buffer = Some(position);
                is_kept = true;
            }
        }
        if is_kept {
            self.buffers[position] = mem::take(&mut old.main.workspace);
        }
        is_kept
    }

    /// Gives each tensor the shape that it has in `session`, and a place if it has none.
    pub(super) fn settle(&mut self, session: &Session) -> Result<(), Error> {
        let runner = &session.current.main;
        let state = 0..runner.program.sizes.state;
        let mut taken = vec![state];
        for (position, (number, info)) in self.described(session).into_iter().enumerate() {
            let room = match position.checked_sub(self.inputs.len()) {
                None => runner.inputs().nth(position).and_then(|bytes| range_in_workspace(runner, bytes)),
                Some(output) => output_room(runner, output).filter(|room| !overlaps_any(room, &taken)),
            };
            taken.extend(room.clone());
            if self.all[&number].place.is_some() {
                continue;
            }
            let place = match room {
                _ if info.element == TensorType::String => None,
                Some(room) => Some(Place::new(None, room)),
                None => Some(self.place_apart(info.byte_count())?),
            };
            self.all.insert(number, Tensor { shape: info.shape.clone(), place });
        }
        self.free_unused_buffers();
        Ok(())
    }

    fn place_apart(&mut self, length: usize) -> Result<Place, Error> {
        let position = self.free_position();
        self.buffers[position] = Buffer::new(length)?;
        Ok(Place::new(Some(position), 0..length))
    }

    fn is_used(&self, position: usize) -> bool {
        self.all.values().flat_map(|tensor| &tensor.place).any(|place| place.buffer == Some(position))
    }

    fn free_position(&mut self) -> usize {
        (0..self.buffers.len()).find(|&position| !self.is_used(position)).unwrap_or_else(|| {
            self.buffers.push(Buffer::default());
            self.buffers.len() - 1
        })
    }

    fn free_unused_buffers(&mut self) {
        for position in 0..self.buffers.len() {
            if !self.is_used(position) {
                self.buffers[position] = Buffer::default();
            }
        }
    }

    /// Copies the inputs that live apart into `session`.
    pub(super) fn deliver_inputs(&self, session: &mut Session) -> Result<(), Error> {
        for (position, number) in self.inputs.iter().enumerate() {
            if let Some(place @ Place { buffer: Some(buffer), .. }) = &self.all[number].place {
                session.set_input_bytes(position, &self.buffers[*buffer][place.used()])?;
            }
        }
        Ok(())
    }

    /// Copies the outputs that `session` has written elsewhere to their places, and takes the shapes that the data decided.
    pub(super) fn collect_outputs(&mut self, session: &mut Session) -> Result<(), Error> {
        for (position, number) in self.outputs.iter().enumerate() {
            let tensor = self.all.get_mut(number).expect("all outputs are listed");
            let info = &session.outputs()[position];
            if info.is_sized_by_data {
                tensor.shape.clone_from(&info.shape);
            }
            let Some(place) = &mut tensor.place else { continue };
            let written = session.stored_output(position)?;
            if written.len() > place.room.len() {
                return Err(Error::WrongLengths { found: vec![written.len()], needed: vec![place.room.len()] });
            }
            place.length = written.len();
            match (place.buffer, &session.on_stand_in) {
                (Some(buffer), _) => self.buffers[buffer][place.used()].copy_from_slice(written),
                (None, Some((stand_in, _))) => {
                    let Prepared { main, stand_ins } = &mut session.current;
                    main.workspace[place.used()].copy_from_slice(stand_ins[*stand_in].output(position)?);
                }
                (None, None) => {}
            }
        }
        Ok(())
    }
}

/// The room for an output in the workspace of `runner`, if it is written there.
fn output_room(runner: &Runner, position: usize) -> Option<Range<usize>> {
    if runner.is_in_another_runtime() {
        return None;
    }
    range_in_workspace(runner, runner.program.view().output(&runner.workspace, position)?)
}

fn range_in_workspace(runner: &Runner, bytes: &[u8]) -> Option<Range<usize>> {
    let start = bytes.as_ptr().addr().checked_sub(runner.workspace.as_ptr().addr())?;
    Some(start..start + bytes.len()).filter(|range| range.end <= runner.workspace.len())
}

fn overlaps_any(range: &Range<usize>, others: &[Range<usize>]) -> bool {
    others.iter().any(|other| other.start < range.end && range.start < other.end)
}
