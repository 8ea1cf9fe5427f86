use core::ops::Range;

use edgerun_model::flatbuffer::{Table, Tables};

use super::{Layer, MAX_LAYERS, Refusal, ensure};

/// Real programs have a few dozen.
const MAX_HINTS: u32 = 1 << 16;
/// Reads that are out of order take a pass each to join up, as there is no memory to sort them in.
const MAX_PASSES: usize = 64;

/// One step of running a program.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Hint<'a> {
    /// Send these instructions.
    Instructions(&'a [u8]),
    /// Send these weights.
    Parameters(&'a [u8]),
    /// Send these bytes of the input layer at this position.
    Input(usize, Range<usize>),
    /// Read these bytes of the output layer at this position.
    Output(usize, Range<usize>),
    /// Send these bytes of scratch.
    ScratchToChip(Range<usize>),
    /// Read these bytes of scratch.
    ScratchFromChip(Range<usize>),
    /// Let everything before finish.
    Fence,
    /// Read the event of this interrupt. Number 0 ends the program.
    Interrupt(u8),
}

/// One program.
#[derive(Clone, Copy)]
pub struct Executable<'a> {
    table: Table<'a>,
    hints: Tables<'a>,
    inputs: Tables<'a>,
    outputs: Tables<'a>,
    scratch_length: u32,
    token: u64,
}

fn find(layers: &Tables, name: &[u8]) -> Result<Option<usize>, Refusal> {
    for index in 0..layers.len() {
        if layers.get(index, "layer")?.span(0, 1)?.bytes == name {
            return Ok(Some(index as usize));
        }
    }
    Ok(None)
}

impl<'a> Executable<'a> {
    pub(super) fn open(bytes: &'a [u8]) -> Result<Self, Refusal> {
        let table = Table::root(bytes)?;
        let (hints, inputs, outputs) =
            (table.table(7)?.unwrap_or_default().tables(0)?, table.tables(8)?, table.tables(9)?);
        ensure(
            inputs.len().max(outputs.len()) as usize <= MAX_LAYERS,
            "a program with more than 32 inputs or outputs is not supported",
        )?;
        ensure(hints.len() <= MAX_HINTS, "the program has more than 65,536 transfers")?;
        Ok(Self { table, hints, inputs, outputs, scratch_length: table.scalar(4, 0)?, token: table.scalar(14, 0)? })
    }

    /// 0 for stand-alone, 1 for caching, 2 for execution only.
    pub(super) fn kind(&self) -> Result<usize, Refusal> {
        Ok(self.table.scalar::<u16>(13, 0)?.into())
    }

    /// Programs with equal tokens were compiled together. 0 means that nothing is cached.
    pub fn token(&self) -> u64 {
        self.token
    }

    /// The bytes of host memory that the chip spills into.
    pub fn scratch_length(&self) -> usize {
        self.scratch_length as usize
    }

    /// The input layers, in the order of the operator's inputs.
    pub fn inputs(&self) -> impl ExactSizeIterator<Item = Result<Layer<'a>, Refusal>> + use<'a> {
        layers(self.inputs)
    }

    /// The output layers: those of the operator's outputs in order, and then the new values of state.
    pub fn outputs(&self) -> impl ExactSizeIterator<Item = Result<Layer<'a>, Refusal>> + use<'a> {
        layers(self.outputs)
    }

    /// The position of the input whose next value `output` is, if it is state.
    pub fn state_input(&self, output: &Layer) -> Result<Option<usize>, Refusal> {
        output.name.strip_suffix(b"_variable_output").map_or(Ok(None), |name| find(&self.inputs, name))
    }

    /// The steps of a run, each with its range checked.
    pub fn hints(&self) -> impl Iterator<Item = Result<Hint<'a>, Refusal>> + Clone + use<'a> {
        let this = *self;
        (0..self.hints.len()).map(move |index| this.hint(index))
    }

    fn hint(&self, index: u32) -> Result<Hint<'a>, Refusal> {
        let hint = self.hints.get(index, "hint")?;
        let details = hint.table(1)?.unwrap_or_default();
        match hint.scalar::<u8>(0, 0)? {
            1 => self.transfer(&details, hint.scalar::<u16>(2, 0)? == 1),
            2 => {
                let chunk = self.table.tables(5)?.get(details.scalar(0, 0)?, "instruction chunk")?.span(0, 1)?.bytes;
                ensure(!chunk.is_empty(), "a chunk of instructions is empty").map(|()| Hint::Instructions(chunk))
            }
            3 if let number @ 0..4 = details.scalar::<u16>(0, 0)? => Ok(Hint::Interrupt(number as u8)),
            4 => Ok(Hint::Fence),
            _ => Err(Refusal("the program has a hint of an unknown kind")),
        }
    }

    fn transfer(&self, details: &Table<'a>, from_chip: bool) -> Result<Hint<'a>, Refusal> {
        let (buffer, start, size) =
            (details.table(0)?.unwrap_or_default(), details.scalar::<u32>(1, 0)?, details.scalar::<u32>(2, 0)?);
        let within = |length: usize| {
            let end = start.checked_add(size).filter(|&end| size > 0 && end as usize <= length);
            end.map(|end| start as usize..end as usize)
                .ok_or(Refusal("a transfer is empty, or reaches outside its buffer"))
        };
        let layer = |layers: &Tables<'a>| {
            let position = find(layers, buffer.span(2, 1)?.bytes)?
                .ok_or(Refusal("a transfer names a tensor that the program lacks"))?;
            Ok::<_, Refusal>((position, within(Layer::read(layers.get(position as u32, "layer")?)?.buffer_length)?))
        };
        match buffer.scalar::<u16>(0, 0)? {
            0 => layer(&self.outputs).map(|(position, range)| Hint::Output(position, range)),
            1 => layer(&self.inputs).map(|(position, range)| Hint::Input(position, range)),
            2 => {
                let parameters = self.table.span(6, 1)?.bytes;
                Ok(Hint::Parameters(&parameters[within(parameters.len())?]))
            }
            3 => within(self.scratch_length()).map(if from_chip { Hint::ScratchFromChip } else { Hint::ScratchToChip }),
            _ => Err(Refusal("a transfer names a buffer of an unknown kind")),
        }
    }

    pub(super) fn check(&self) -> Result<(), Refusal> {
        ensure(
            self.table.table(7)?.unwrap_or_default().scalar(1, false)?,
            "the program's list of transfers is incomplete, as it is for LSTMs, so the chip would have to ask for them; \
             over USB that is not supported. Run the uncompiled model on the CPU",
        )?;
        ensure(self.table.scalar(3, 0)? == 1, "a program with a batch size other than 1 is not supported")?;
        self.inputs().try_for_each(|layer| layer.map(drop))?;

        let (mut instructed, mut endings) = (false, 0);
        for hint in self.hints() {
            match hint? {
                Hint::Instructions(_) => instructed = true,
                Hint::Interrupt(0) => endings += 1,
                _ => {}
            }
        }
        ensure(instructed && endings == 1, "the program lacks instructions, or does not end exactly once")?;
        self.outputs().zip(self.delivered()).try_for_each(|(layer, delivered)| {
            ensure(delivered >= layer?.check_layout()?, "the program never delivers one of its outputs in full")
        })
    }

    /// How far the reads fill each output's buffer without a gap, in which stale bytes would pass for results.
    fn delivered(&self) -> [usize; MAX_LAYERS] {
        let mut filled = [0; MAX_LAYERS];
        for _ in 0..MAX_PASSES {
            let before = filled;
            for hint in self.hints() {
                if let Ok(Hint::Output(position, range)) = hint
                    && range.contains(&filled[position])
                {
                    filled[position] = range.end;
                }
            }
            if filled == before {
                break;
            }
        }
        filled
    }
}

fn layers<'a>(list: Tables<'a>) -> impl ExactSizeIterator<Item = Result<Layer<'a>, Refusal>> {
    (0..list.len()).map(move |index| Layer::read(list.get(index, "layer")?))
}
