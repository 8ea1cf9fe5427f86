//! Neighbouring nodes that together are a function of one byte, such as `x * logistic(x)`, become one table.

use edgerun_kernels::Walk;
use edgerun_model::{Builtin, TensorType};

use super::{Fit, is_free};
use crate::error::Result;
use crate::graph::{Code, Graph, Node, NodeId, Site, Storage};
use crate::ops::Shared;
use crate::ops::operations::Lookup;
use crate::passes::choose;
use crate::plan::{Access, Operand};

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
pub(super) fn tabulate_chain(graph: &mut Graph, id: NodeId, node: &Node) -> Fit {
    let source = byte_source(graph, node)?;
    let mut links = [Link { id, output: Operand::EMPTY, inputs: 0, other_readers: 0 }; MAX_NODES];
    let length = longest_chain(graph, (id, *node), source, &mut links);
    let (last, earlier) = links[..length].split_last()?;

    Some(fold_over_all_bytes(graph, source, &links[..length]).map(|table| {
        earlier.iter().for_each(|link| graph.absorb(link.id));
        let lookup = Lookup { input: source, table, output: last.output };
        let origin = graph.nodes.get(last.id).origin;
        graph.replace(last.id, &Node::new(origin, Code::Shared(Shared::Table, "simd table"), &lookup));
    }))
}

/// The inputs of `node`, if it works element by element and may be fused.
fn inputs<'n>(graph: &Graph, node: &'n Node) -> Option<&'n [Operand]> {
    let may_fuse = is_free(node) && (graph.is_on_host() || is_in_released_tables(graph, node));
    match graph.kernel_of(node).filter(|_| may_fuse)?.access {
        Access::Unary => Some(&node.fields().reads[..1]),
        Access::Binary => Some(&node.fields().reads[..2]),
        _ => None,
    }
}

/// Whether the first release made tables of this operator too. The others that work element by element came later.
fn is_in_released_tables(graph: &Graph, node: &Node) -> bool {
    use Builtin as B;
    let input = node.fields().reads.first().and_then(|&input| graph.tensor(&node.origin, input));
    match graph.builtin(node) {
        B::DIV | B::SQRT | B::RSQRT => input.is_some_and(|input| input.element == TensorType::Float32),
        B::ADD | B::SUB | B::MUL | B::MAXIMUM | B::MINIMUM | B::SQUARED_DIFFERENCE | B::PRELU => true,
        B::QUANTIZE | B::DEQUANTIZE | B::CAST | B::LOGISTIC | B::TANH | B::HARD_SWISH | B::GELU | B::ELU => true,
        B::RELU | B::RELU6 | B::RELU_N1_TO_1 | B::RELU_0_TO_1 | B::LEAKY_RELU | B::ABS | B::NEG | B::SQUARE => true,
        B::EXP | B::LOG | B::FLOOR | B::CEIL | B::ROUND | B::SIN | B::COS => true,
        _ => false,
    }
}

/// Whether `value` is a constant of one element. A device takes only one that the file has as such.
fn is_single_constant(graph: &Graph, value: Operand, source: Operand) -> bool {
    let Some((number, source)) = value.number().zip(source.number()) else { return false };
    let record = &graph.values[number];
    let is_released = record.storage() == Storage::File && record.shape.len() <= graph.values[source].shape.len();
    record.shape.count() == 1 && graph.values.is_constant(value) && (is_released || graph.is_on_host())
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
    let mut longest = 0;
    for (position, (id, node)) in
        [first].into_iter().chain(graph.following(first.0, &first.1)).take(MAX_NODES).enumerate()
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
            } else if is_single_constant(graph, input, source) {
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
