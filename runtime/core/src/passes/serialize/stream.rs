//! A plan that a device writes as nodes arrive.

use super::{Extents, LastConstant, endpoints, padding, tables_end, write_endpoint, write_header, write_step};
use crate::Lowered;
use crate::error::Result;
use crate::graph::{Graph, Node, Sink};
use crate::plan::{Operand, Space, advance};

/// The plan so far. Without a buffer, it only counts.
pub(crate) struct Stream<'a> {
    plan: Option<&'a mut [u8]>,
    /// What counting found, once there is a plan to write.
    extents: Extents,
    alignment: u32,
    constants_end: u32,
    constant_count: u32,
    pub(super) steps_length: u32,
    /// Where in the plan the parameters of the last step are.
    pub(super) last_parameters: usize,
    pub(crate) scratch_start: u32,
    /// The most scratch that any operator has taken.
    pub(crate) scratch_length: u32,
    listener: Option<&'a mut dyn FnMut(Lowered)>,
}

impl<'a> Stream<'a> {
    pub(crate) fn counting(alignment: u32, listener: Option<&'a mut dyn FnMut(Lowered)>) -> Self {
        Self {
            plan: None,
            extents: Extents::default(),
            alignment,
            constants_end: 0,
            constant_count: 0,
            steps_length: 0,
            last_parameters: 0,
            scratch_start: 0,
            scratch_length: 0,
            listener,
        }
    }

    pub(crate) fn writing(alignment: u32, plan: &'a mut [u8], extents: Extents, scratch_start: u32) -> Self {
        let constants_end = extents.tables_end;
        Self { plan: Some(plan), extents, constants_end, scratch_start, ..Self::counting(alignment, None) }
    }

    pub(crate) fn reserve(&mut self, length: u64) -> Result<Operand> {
        self.constant_count += 1;
        let last = &mut self.extents.last_constant;
        if self.plan.is_some() && self.constant_count == last.turn {
            return Operand::new(Space::Plan, last.offset, length);
        }
        let range = advance(&mut self.constants_end, length, self.alignment)?;
        let length = length as u32;
        if self.plan.is_none()
            && (last.turn == 0 || padding(length, self.alignment) > padding(last.length, self.alignment))
        {
            *last = LastConstant { turn: self.constant_count, length, offset: 0 };
        }
        Operand::new(Space::Plan, range.start, length.into())
    }

    pub(crate) fn report(&mut self, lowered: Lowered) {
        if let Some(listener) = &mut self.listener {
            listener(lowered);
        }
    }
}

impl<'a> Sink<'a> {
    pub(super) fn stream(&mut self) -> &mut Stream<'a> {
        match self {
            Self::Stream(stream) => stream,
            #[cfg(host)]
            Self::Kept(_) => unreachable!("only a device streams"),
        }
    }

    /// The plan that a device is writing, if it is.
    pub(crate) fn plan(&mut self) -> Option<&mut [u8]> {
        self.stream().plan.as_deref_mut()
    }
}

impl Extents {
    /// The extents of what a device has counted.
    pub(crate) fn of_stream(graph: &mut Graph, activations_end: u32) -> Result<Self> {
        endpoints(graph, |_, _| ())?;
        let tables_end = tables_end(graph)?;
        let stream = graph.sink.stream();
        // Counting starts constants and scratch at 0, as what comes before them is not known yet.
        let after = |mut start: u32, length: u32| match length {
            0 => Ok(start),
            _ => advance(&mut start, length.into(), stream.alignment).map(|range| range.end),
        };
        let last = stream.extents.last_constant;
        let padded_length = stream.constants_end.next_multiple_of(stream.alignment);
        let constants_end = after(tables_end, padded_length - padding(last.length, stream.alignment))?;
        let workspace_end = after(activations_end, stream.scratch_length)?;
        let extents = Self::new(tables_end, constants_end, stream.steps_length, workspace_end)?;
        Ok(Self { last_constant: LastConstant { offset: constants_end - last.length, ..last }, ..extents })
    }

    /// Writes the header and the tables of the plan whose steps a device has written.
    pub(crate) fn finish_stream(&self, graph: &mut Graph) -> Result<()> {
        let mut position = 0;
        endpoints(graph, |graph, endpoint| {
            let mut plan = graph.sink.stream().plan.take();
            write_endpoint(graph, position, endpoint, plan.as_deref_mut().unwrap_or_default());
            graph.sink.stream().plan = plan;
            position += 1;
        })?;
        let plan = graph.sink.stream().plan.take();
        write_header(graph, self, plan.unwrap_or_default())
    }
}

pub(super) fn add_step(graph: &mut Graph, step: &Node) -> Result<()> {
    let stream = graph.sink.stream();
    let offset = (stream.extents.steps_start + stream.steps_length) as usize;
    let mut plan = stream.plan.take();
    let length = write_step(graph, step, plan.as_mut().map(|plan| &mut plan[offset..]));
    let stream = graph.sink.stream();
    stream.plan = plan;
    stream.last_parameters = offset + length? as usize - step.fields().parameters.len();
    advance(&mut stream.steps_length, length?.into(), 1).map(drop)
}
