//! Lets one node do the work of several, so that a tensor between them need never be stored.
//!
//! A fusion is a pattern: a function that is shown each node in turn, looks at the nodes after it, and rewrites them if
//! they fit. It must give the very bytes that the nodes would have given. To add one, write it here and list it in
//! [`HOST_FUSIONS`].
//!
//! A fusion can cost memory, such as a table's. A device plans in an arena that was sized by the first release, so it makes
//! just the fusions of that release, between operators that follow each other in the file.

#[cfg(tuned_host)]
mod slice;
#[cfg(feature = "fast")]
mod table;

use edgerun_model::Builtin;

use crate::error::Result;
use crate::graph::{Code, Graph, Node, NodeId, Origin, Site, Storage};
use crate::ops::operations::*;
use crate::plan::{Operand, Operation};

type Fusion = fn(&mut Graph, NodeId, &Node) -> Fit;

/// None if a pattern does not fit. Otherwise it has rewritten the graph, or failed to, as when a limit is reached.
type Fit = Option<Result<()>>;

/// The fusions that only a host makes. The first that fits a node wins, and these come before all others.
const HOST_FUSIONS: &[Fusion] = &[
    clamp_into_arithmetic,
    clamp_into_convolution,
    swish,
    #[cfg(tuned_host)]
    slice::slice_in_place,
];

/// The fusions that a device makes too.
const RELEASED_FUSIONS: &[Fusion] = &[
    pad_into_convolution,
    #[cfg(feature = "fast")]
    concatenate_in_place,
    #[cfg(feature = "fast")]
    table::tabulate_chain,
];

/// Whether this graph is fused at all. A microcontroller that plans for itself has neither the flash nor the stack for it.
pub(crate) fn is_enabled(graph: &Graph) -> bool {
    let target = &graph.settings.target;
    let is_fast = cfg!(feature = "fast") && target.isa.is_some();
    let is_worthwhile = is_fast || cfg!(host) && target.is_small && graph.is_on_host();
    is_worthwhile && target.may_fuse && graph.settings.plain_operators.is_empty()
}

/// Tries each fusion on the node `id`.
pub(crate) fn at(graph: &mut Graph, id: NodeId) -> Result<()> {
    if !matches!(graph.nodes.code(id), Code::Own(_)) {
        return Ok(());
    }
    let node = graph.nodes.get(id);
    let on_host = if graph.is_on_host() { HOST_FUSIONS } else { &[] };
    on_host
        .iter()
        .chain(RELEASED_FUSIONS)
        .filter(|_| is_free(&node))
        .find_map(|fusion| fusion(graph, id, &node))
        .unwrap_or(Ok(()))
}

/// Whether a fusion may change `node`. So a pin turns off only the fusions that it cuts.
pub(super) fn is_free(node: &Node) -> bool {
    node.origin.site == Site::Cpu && !node.origin.is_shared
}

/// What patterns are written with.
impl Graph<'_> {
    /// The nodes after `node`, whose number is `id`, as far as a fusion may look.
    fn following(&self, id: NodeId, node: &Node) -> impl Iterator<Item = (NodeId, Node)> {
        let mut moment = node.origin.moment;
        self.nodes.after(id).take_while(move |(_, later)| {
            let is_next_operator = later.origin.moment == moment + 1;
            moment = later.origin.moment;
            is_next_operator || self.is_on_host()
        })
    }

    /// The node after `id`, if a fusion may change it and nothing else reads `value`.
    fn sole_reader(&self, id: NodeId, value: Operand) -> Option<(NodeId, Node)> {
        let (next_id, next) = self.following(id, &self.nodes.get(id)).next()?;
        let is_sole = self.values.readers(value) == Some(1) && next.fields().reads.contains(&value);
        (is_sole && is_free(&next)).then_some((next_id, next))
    }

    /// Takes node `id` out, with what it writes, as a later node does its work.
    fn absorb(&mut self, id: NodeId) {
        let mut node = self.nodes.get(id);
        for number in node.fields().writes.iter().filter_map(|written| written.number()) {
            self.values[number].set_storage(Storage::Fused);
        }
        node.code = Code::Fused;
        self.nodes.set(id, &node);
    }

    /// Puts `node` in the place of node `id`, and keeps what it reads alive until it runs.
    fn replace(&mut self, id: NodeId, node: &Node) {
        for number in node.fields().reads.iter().filter_map(|read| read.number()) {
            self.values.keep_until(number, node.origin.moment);
        }
        self.nodes.set(id, node);
    }

    /// Has node `id` do the work of its [sole reader](Self::sole_reader) too, with `operation`, which writes what that
    /// reader wrote. Its own result is never stored.
    fn absorb_reader<O: Operation>(&mut self, id: NodeId, reader_id: NodeId, operation: &O) {
        let fused = self.nodes.get(id).with(operation);
        self.absorb(id);
        self.replace(id, &fused);
        for number in fused.fields().writes.iter().filter_map(|written| written.number()) {
            self.values[number].first = self.values[number].first.min(fused.origin.moment);
        }
        let mut reader = self.nodes.get(reader_id);
        reader.code = Code::Fused;
        self.nodes.set(reader_id, &reader);
    }

    /// Whether the subgraph of `origin` returns `value`, perhaps under another shape.
    pub(super) fn is_subgraph_output(&self, origin: &Origin, value: Operand) -> bool {
        let base = self.values.base(origin.step.subgraph);
        let is_value = |tensor| Some(self.values.owner(base + tensor)) == value.number();
        self.model.subgraph(origin.step.subgraph).map_or(true, |subgraph| subgraph.outputs.iter().any(is_value))
    }

    /// Whether `value` keeps its contents for the rest of an invocation. State does not.
    fn is_settled(&self, value: Operand) -> bool {
        self.values.storage(value).is_some_and(|storage| storage.is_activation() || storage.is_constant())
    }
}

/// The node after `id` that clamps the floats of `value`, with its result and its bounds, if `own` bounds are none.
fn sole_clamp(graph: &Graph, id: NodeId, value: Operand, own: Bounds) -> Option<(NodeId, Operand, Bounds)> {
    let (reader_id, reader) = graph.sole_reader(id, value)?;
    let clamp = reader.get::<Unary<f32>>()?;
    let max = match graph.builtin(&reader) {
        Builtin::RELU => f32::INFINITY,
        Builtin::RELU6 => 6.0,
        _ => return None,
    };
    let is_unclamped = own.min == f32::NEG_INFINITY && own.max == f32::INFINITY;
    is_unclamped.then_some((reader_id, clamp.output, Bounds { min: 0.0, max }))
}

/// Every float function of two tensors clamps its results, so it can do the work of a RELU or RELU6 after it.
fn clamp_into_arithmetic(graph: &mut Graph, id: NodeId, node: &Node) -> Fit {
    let arithmetic = node.get::<Pairwise<Bounds>>()?;
    let (reader_id, output, parameters) = sole_clamp(graph, id, arithmetic.output, arithmetic.parameters)?;
    graph.absorb_reader(id, reader_id, &Pairwise { output, parameters, ..arithmetic });
    Some(Ok(()))
}

/// A convolution that gives floats clamps them, so it can do the work of a RELU or RELU6 after it.
fn clamp_into_convolution(graph: &mut Graph, id: NodeId, node: &Node) -> Fit {
    let conv = node.get::<Product<ConvShape>>().filter(|_| graph.has_ample_room())?;
    let (reader_id, output, bounds) = sole_clamp(graph, id, conv.output, conv.bounds)?;
    graph.absorb_reader(id, reader_id, &Product { output, bounds, ..conv });
    Some(Ok(()))
}

/// A float LOGISTIC can multiply by its input too. Converters spell swish, or SiLU, as those two operators.
fn swish(graph: &mut Graph, id: NodeId, node: &Node) -> Fit {
    let logistic = node.get::<Unary<f32>>().filter(|_| graph.builtin(node) == Builtin::LOGISTIC)?;
    let (reader_id, reader) = graph.sole_reader(id, logistic.output)?;
    let mul = reader.get::<Pairwise<Bounds>>().filter(|_| graph.builtin(&reader) == Builtin::MUL)?;
    let is_unclamped = mul.parameters.min == f32::NEG_INFINITY && mul.parameters.max == f32::INFINITY;
    // With other shapes, two views of the same values would be broadcast.
    let is_in_step = mul.output.length() == logistic.input.length();
    (reader.fields().reads.contains(&logistic.input) && is_unclamped && is_in_step && graph.has_ample_room())
        .then_some(())?;
    let fused = Unary { output: mul.output, parameters: Logistic::TIMES_INPUT, ..logistic };
    graph.absorb_reader(id, reader_id, &fused);
    // If the MUL was the last to read the input, then this node now is, and it can be a convolution's sequel.
    let is_next = reader.origin.moment == node.origin.moment + 1;
    let is_inner =
        !graph.is_subgraph_output(&node.origin, logistic.input) && graph.tensor(&node.origin, logistic.input).is_some();
    let record = &mut graph.values[logistic.input.number()?];
    if record.last == reader.origin.moment && is_next && is_inner {
        record.last = node.origin.moment;
    }
    Some(Ok(()))
}

/// A convolution pads its own input with zeros, so a PAD of rows and columns before it only needs to widen that padding.
fn pad_into_convolution(graph: &mut Graph, id: NodeId, node: &Node) -> Fit {
    let pad = node.get::<Pad>()?;
    let [rows, columns] = pad.zeros_around_image()?;
    let (reader_id, reader) = graph.sole_reader(id, pad.output)?;
    let mut conv = reader.get::<Product<ConvShape>>()?;
    let is_convolution = matches!(graph.builtin(&reader), Builtin::CONV_2D | Builtin::DEPTHWISE_CONV_2D);
    (is_convolution && conv.input == pad.output && graph.is_settled(pad.input)).then_some(())?;

    conv.input = pad.input;
    for (axis, margin) in [(&mut conv.shape.window.rows, rows), (&mut conv.shape.window.columns, columns)] {
        axis.input -= margin.before + margin.after;
        axis.padding += margin.before;
    }
    graph.absorb(id);
    graph.replace(reader_id, &reader.with(&conv));
    Some(Ok(()))
}

/// An input of CONCATENATION that is one stretch of the result is computed right there, and needs no copy.
#[cfg(feature = "fast")]
fn concatenate_in_place(graph: &mut Graph, id: NodeId, node: &Node) -> Fit {
    graph.settings.target.isa?;
    let join = node.get::<Join>()?;
    let part = graph.values.owner(join.input.number()?);
    let whole = join.output.number()?;
    let offset = graph.values[whole].offset + join.start;
    let is_local = graph.tensor(&node.origin, graph.values.operand(part)).is_some();
    let rewritten = match graph.values[part].storage() {
        Storage::Activation { is_movable: true } if is_local => {
            let first = graph.values[part].first;
            let last = graph.values[part].last;
            graph.values[part].set_storage(Storage::Part { whole });
            graph.values[part].offset = offset;
            // A whole never becomes a part in turn, so that finding a value's bytes takes one step.
            let record = &mut graph.values[whole];
            record.set_storage(Storage::Activation { is_movable: false });
            record.first = record.first.min(first);
            record.last = record.last.max(last);
            Node::new(node.origin, Code::Removed, &join)
        }
        // The input is listed twice, and a kernel cannot read one operand while it writes another around it.
        Storage::Part { whole: other } if other == whole => {
            let source = graph.values[part].offset - graph.values[whole].offset;
            let copy = CopyWithin::of_stretch(join.output, source, join.start, join.input.length());
            Node::new(node.origin, Code::Own(Join::WITHIN.into()), &copy)
        }
        _ => return None,
    };
    graph.nodes.set(id, &rewritten);
    Some(Ok(()))
}
