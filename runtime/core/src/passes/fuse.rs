//! Lets one node do the work of several, so that a tensor between them need never be stored.
//!
//! A fusion is a pattern: a function that is shown each node in turn, looks at the nodes after it, and rewrites them if
//! they fit. It must give the very bytes that the nodes would have given. To add one, write it here and list it in
//! [`FUSIONS`].

use edgerun_kernels::ConvShape;
use edgerun_model::Builtin;

use crate::error::Result;
use crate::graph::{Code, Graph, Node, NodeId, Site, Storage};
use crate::ops::{Pad, Product};
use crate::plan::Operand;

type Fusion = fn(&mut Graph, NodeId, &Node) -> Result<Fit>;

/// `Some` if a pattern has rewritten the graph.
type Fit = Option<()>;

/// The first that fits a node wins.
const FUSIONS: &[Fusion] = &[
    pad_into_convolution,
    #[cfg(feature = "fast")]
    concatenate_in_place,
    #[cfg(feature = "fast")]
    tabulate_chain,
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
    for fusion in FUSIONS.iter().filter(|_| is_free(&node)) {
        if fusion(graph, id, &node)?.is_some() {
            break;
        }
    }
    Ok(())
}

/// Whether a fusion may change `node`. So a pin turns off only the fusions that it cuts.
fn is_free(node: &Node) -> bool {
    node.origin.site == Site::Cpu && !node.origin.is_shared
}

/// What patterns are written with.
impl Graph<'_> {
    /// The node after `id`, if a fusion may change it and nothing else reads `value`.
    fn sole_reader(&self, id: NodeId, value: Operand) -> Option<(NodeId, Node)> {
        let (next_id, next) = self.nodes.after(id).next()?;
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

    /// Whether `value` keeps its contents for the rest of an invocation. State does not.
    fn is_settled(&self, value: Operand) -> bool {
        self.values.storage(value).is_some_and(|storage| storage.is_activation() || storage.is_constant())
    }
}

/// A convolution pads its own input with zeros, so a PAD of rows and columns before it only needs to widen that padding.
fn pad_into_convolution(graph: &mut Graph, id: NodeId, node: &Node) -> Result<Fit> {
    let mut rewrite = || {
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
        Some(())
    };
    Ok(rewrite())
}

/// An input of CONCATENATION that is one stretch of the result is computed right there, and needs no copy.
#[cfg(feature = "fast")]
fn concatenate_in_place(graph: &mut Graph, id: NodeId, node: &Node) -> Result<Fit> {
    use crate::ops::{CopyWithin, Join};

    let mut rewrite = || {
        graph.settings.target.isa?;
        let join = node.get::<Join>()?;
        let part = graph.values.owner(join.input.number()?);
        let whole = join.output.number()?;
        let offset = graph.values[whole].offset + join.start;
        let is_local = graph.tensor(&node.origin, graph.values.operand(part)).is_some();
        let rewritten = match graph.values[part].storage() {
            Storage::Activation { is_movable: true } if is_local => {
                let crate::graph::Record { first, last, .. } = graph.values[part];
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
        Some(())
    };
    Ok(rewrite())
}

#[cfg(feature = "fast")]
use table::tabulate_chain;

/// Neighbouring nodes that together are a function of one byte, such as `x * logistic(x)`, become one table.
#[cfg(feature = "fast")]
mod table {
    use edgerun_kernels::Walk;
    use edgerun_model::TensorType;

    use super::*;
    use crate::ops::{Lookup, Shared};
    use crate::passes::choose;
    use crate::plan::Access;

    const MAX_NODES: usize = 8;
    /// Below this many elements, a table would take longer to make than it ever saves.
    const MIN_ELEMENTS: u32 = 64;
    const ENTRIES: u32 = 256;

    /// A node of a chain.
    #[derive(Clone, Copy)]
    struct Link {
        id: NodeId,
        output: Operand,
        /// How many of its first reads are data.
        inputs: usize,
        /// The readers of its output that are not in the chain so far.
        other_readers: u8,
    }

    /// The table is made by folding the chain over all 256 bytes. So it holds just what the reference kernels give,
    /// whatever types lie in between.
    pub(super) fn tabulate_chain(graph: &mut Graph, id: NodeId, node: &Node) -> Result<Fit> {
        let Some(source) = byte_source(graph, node) else { return Ok(None) };
        let mut links = [Link { id, output: Operand::EMPTY, inputs: 0, other_readers: 0 }; MAX_NODES];
        let length = longest_chain(graph, (id, *node), source, &mut links);
        let Some((last, earlier)) = links[..length].split_last() else { return Ok(None) };

        let table = fold_over_all_bytes(graph, source, &links[..length])?;
        earlier.iter().for_each(|link| graph.absorb(link.id));
        let lookup = Lookup { input: source, table, output: last.output };
        let origin = graph.nodes.get(last.id).origin;
        graph.replace(last.id, &Node::new(origin, Code::Shared(Shared::Table, "simd table"), &lookup));
        Ok(Some(()))
    }

    /// The inputs of `node`, if it works element by element and may be fused.
    fn inputs<'n>(graph: &Graph, node: &'n Node) -> Option<&'n [Operand]> {
        match graph.kernel_of(node).filter(|_| is_free(node))?.access {
            Access::Unary => Some(&node.fields().reads[..1]),
            Access::Binary => Some(&node.fields().reads[..2]),
            _ => None,
        }
    }

    /// The type of `value`, unless it has a scale for each channel and so is no function of its bytes alone.
    fn uniform_type(graph: &Graph, node: &Node, value: Operand) -> Option<TensorType> {
        graph
            .tensor(&node.origin, value)
            .filter(|tensor| tensor.quantization.scales.len() <= 1)
            .map(|tensor| tensor.element)
    }

    fn is_byte(element: TensorType) -> bool {
        matches!(element, TensorType::Int8 | TensorType::Uint8)
    }

    /// The 8-bit activation that a chain from `node` on would be a function of.
    fn byte_source(graph: &Graph, node: &Node) -> Option<Operand> {
        graph.settings.target.isa?;
        let is_activation = |input: &Operand| graph.values.storage(*input).is_some_and(Storage::is_activation);
        let source = inputs(graph, node)?.iter().copied().find(is_activation)?;
        (source.length() >= MIN_ELEMENTS && is_byte(uniform_type(graph, node, source)?)).then_some(source)
    }

    /// Fills `links` with nodes that read only `source`, each other and single constants. It returns the length of the
    /// longest chain among them that ends in bytes and is the only reader of all its other results.
    fn longest_chain(graph: &Graph, first: (NodeId, Node), source: Operand, links: &mut [Link; MAX_NODES]) -> usize {
        let is_single_constant = |value: Operand| {
            graph.values.is_constant(value)
                && value.number().is_some_and(|number| graph.values[number].shape.count() == 1)
        };
        let mut longest = 0;
        for (position, (id, node)) in [first].into_iter().chain(graph.nodes.after(first.0)).take(MAX_NODES).enumerate()
        {
            let Some(inputs) = inputs(graph, &node) else { break };
            let output = node.fields().writes[0];
            let mut linked = 0;
            let mut constants = 0;
            for &input in inputs {
                if let Some(link) = links[..position].iter_mut().find(|link| link.output == input) {
                    link.other_readers -= 1;
                    linked += 1;
                } else if input == source {
                    linked += 1;
                } else if is_single_constant(input) {
                    constants += 1;
                }
            }
            let Some((element, other_readers)) = uniform_type(graph, &node, output).zip(graph.values.readers(output))
            else {
                break;
            };
            if linked == 0 || linked + constants < inputs.len() {
                break;
            }
            // One node of one input is a table already.
            let saves_work = position > 0 || inputs.len() == 2;
            if is_byte(element) && saves_work && links[..position].iter().all(|link| link.other_readers == 0) {
                longest = position + 1;
            }
            links[position] = Link { id, output, inputs: inputs.len(), other_readers };
        }
        longest
    }

    /// Folds a copy of each link in which `source` is the list of all bytes, and returns the last one's result.
    fn fold_over_all_bytes(graph: &mut Graph, source: Operand, links: &[Link]) -> Result<Operand> {
        let all_bytes = graph.table(ENTRIES as usize, |bytes: &mut [u8]| {
            bytes.iter_mut().zip(0..=255).for_each(|(entry, byte)| *entry = byte);
        })?;
        let mut results = [Operand::EMPTY; MAX_NODES];
        for (position, link) in links.iter().enumerate() {
            let mut node = graph.nodes.get(link.id);
            let reads = node.fields().reads.len();
            let mut strides = [0; 2];
            for (input, stride) in node.operands_mut()[..link.inputs].iter_mut().zip(&mut strides) {
                let earlier = links.iter().position(|link| link.output == *input).map(|position| results[position]);
                if let Some(list) = earlier.or((*input == source).then_some(all_bytes)) {
                    *input = list;
                    *stride = 1;
                }
            }
            if link.inputs == 2 {
                *node.first_parameter_mut() = Walk::new([0, 0], [(ENTRIES, strides)].into_iter());
            }
            let element_bytes = link.output.length() / source.length();
            results[position] = graph.reserve((ENTRIES * element_bytes).into())?;
            node.operands_mut()[reads] = results[position];
            node.origin.site = Site::Load;
            choose::kernel(graph, &node)?;
        }
        Ok(results[links.len() - 1])
    }
}
