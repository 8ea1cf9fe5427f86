//! A run of lowered operators, as a graph of values.

use std::ops::Range;

use edgerun_core::steps::{Place, StepView, Work};

/// Steps that follow each other in a plan, and that one device takes over.
#[derive(Clone, Debug, Default)]
pub struct Partition<'a> {
    /// In the order in which they run.
    pub nodes: Vec<Node<'a>>,
    /// Each value's place in the workspace. Values that are live at once do not overlap.
    pub values: Vec<Range<usize>>,
    /// The values that are there before it runs.
    pub inputs: Vec<usize>,
    /// The values that must be there afterwards.
    pub outputs: Vec<usize>,
    pub(crate) offsets: Range<u32>,
    /// The values that nothing has overwritten so far.
    present: Vec<usize>,
}

/// One step.
#[derive(Clone, Debug)]
pub struct Node<'a> {
    /// The position of its operator in the main graph.
    pub operator: usize,
    /// What it computes.
    pub work: Work,
    /// Whether 8-bit values are int8.
    pub is_signed: bool,
    /// What it reads.
    pub reads: Vec<Source<'a>>,
    /// The value that it writes. An operator's later steps write into the value of its earlier ones.
    pub result: usize,
}

/// What a node reads.
#[derive(Clone, Copy, Debug)]
pub enum Source<'a> {
    /// The value of this number.
    Value(usize),
    /// These bytes. An operand that is absent has none.
    Constant(&'a [u8]),
}

fn overlap(a: &Range<usize>, b: &Range<usize>) -> bool {
    a.start.max(b.start) < a.end.min(b.end)
}

fn in_workspace(place: Place) -> Option<Range<usize>> {
    if let Place::Workspace(range) = place { Some(range) } else { None }
}

impl<'a> Partition<'a> {
    /// The length of `source` in bytes.
    pub fn length(&self, source: Source) -> usize {
        match source {
            Source::Value(value) => self.values[value].len(),
            Source::Constant(bytes) => bytes.len(),
        }
    }

    /// Whether it ends where the steps of `operator` start, and they read only whole values.
    pub(crate) fn can_take(&self, operator: &[StepView]) -> bool {
        let is_whole = |read: Range<usize>| {
            self.present.iter().map(|&value| &self.values[value]).all(|value| *value == read || !overlap(value, &read))
        };
        self.offsets.end == operator[0].offsets.start
            && operator.iter().flat_map(StepView::reads).flat_map(in_workspace).all(is_whole)
    }

    /// Appends the steps of `operator`, each of which has work and writes one operand.
    pub(crate) fn take(&mut self, operator: &[StepView<'a>]) {
        let mut written = Vec::<usize>::new();
        for (step, work, range) in operator.iter().flat_map(|step| Some((step, step.work?, step.writes().next()?))) {
            let reads = step.reads().map(|place| self.read(place)).collect();
            let result = written.iter().copied().find(|&value| self.values[value] == range).unwrap_or_else(|| {
                self.present.retain(|&value| !overlap(&self.values[value], &range));
                self.add(range)
            });
            written.push(result);
            self.offsets =
                if self.nodes.is_empty() { step.offsets.start } else { self.offsets.start }..step.offsets.end;
            self.nodes.push(Node {
                operator: step.step.operator as usize,
                work,
                is_signed: step.is_signed,
                reads,
                result,
            });
        }
    }

    fn add(&mut self, range: Range<usize>) -> usize {
        self.present.push(self.values.len());
        self.values.push(range);
        self.values.len() - 1
    }

    fn read(&mut self, place: Place<'a>) -> Source<'a> {
        match place {
            Place::Constant(bytes) => Source::Constant(bytes),
            Place::Workspace(range) => {
                Source::Value(match self.present.iter().find(|&&value| self.values[value] == range) {
                    Some(&value) => value,
                    None => {
                        self.inputs.push(self.values.len());
                        self.add(range)
                    }
                })
            }
        }
    }

    /// Finds the outputs: what one of the `later` steps reads before its place is reused, or what is `lasting`.
    pub(crate) fn close(&mut self, later: &[StepView], lasting: &[Range<usize>]) {
        let is_needed = |range: &Range<usize>| {
            for step in later {
                if step.reads().flat_map(in_workspace).any(|read| overlap(&read, range)) {
                    return true;
                }
                // State is changed in place, and the last of `lasting` is the state.
                if step.writes().any(|write| overlap(&write, range)) {
                    return lasting.last().is_some_and(|state| overlap(state, range));
                }
            }
            lasting.iter().any(|kept| overlap(kept, range))
        };
        let computed = self.present.iter().copied().filter(|value| !self.inputs.contains(value));
        self.outputs = computed.filter(|&value| is_needed(&self.values[value])).collect();
    }
}
