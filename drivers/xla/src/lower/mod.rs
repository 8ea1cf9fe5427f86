//! From a partition to a program. Weights are parameters, so they stay on the device and out of the program's text.

mod arithmetic;
mod elementwise;
mod movement;
mod product;
mod spatial;

use bytemuck::{Pod, cast_slice};
use edgerun_kernels::Window;
use edgerun_session::driver::{Node, Partition, Product, Source, Work};

use crate::graph::{Graph, Tensor, Type};

/// Each tap and each group is written out.
const MAX_PIECES: usize = 1024;

/// What a parameter is given.
pub(crate) enum Argument {
    Constant(Vec<u8>),
    /// An input of the partition.
    Value(usize),
}

/// A program whose result is the bytes of the partition's outputs, and then one that is set if the data was bad.
pub(crate) struct Lowered {
    pub(crate) graph: Graph,
    pub(crate) arguments: Vec<(Type, Argument)>,
}

pub(crate) fn refusal(work: &Work) -> Option<&'static str> {
    // Padding is written out too.
    let is_padding = |window: &Window| {
        [window.rows, window.columns].iter().any(|axis| axis.span(axis.output) > 4 * u64::from(axis.input) + 256)
    };
    match work {
        Work::Conv(shape, _) | Work::Depthwise(shape, _) => {
            let groups = if shape.groups == shape.input_channels { 1 } else { shape.groups as usize };
            (shape.window.size().saturating_mul(groups) > MAX_PIECES || is_padding(&shape.window))
                .then_some("takes no window this large")
        }
        Work::Average(shape, _) | Work::Maximum(shape, _) => {
            (shape.window.size() > 1 << 22 || is_padding(&shape.window)).then_some("takes no window this large")
        }
        Work::Copy(walk, _) if !movement::is_nested(walk) => Some("takes no copy whose rows interleave"),
        Work::Gather(gather) if gather.rank == 0 => Some("takes no gather without indices"),
        _ => None,
    }
}

pub(crate) fn lower(partition: &Partition) -> Lowered {
    let graph = Graph::default();
    let values = vec![None; partition.values.len()];
    let mut builder =
        Builder { graph: &graph, partition, values, arguments: Vec::new(), faults: graph.scalar(Type::I32, 0) };
    for node in &partition.nodes {
        builder.values[node.result] = Some(builder.node(node));
    }
    let mut parts = Vec::from_iter(partition.outputs.iter().map(|&value| builder.read(Source::Value(value), Type::I8)));
    parts.push(builder.faults.convert(Type::I8).flat());
    graph.concatenate(&parts, 0);
    let arguments = builder.arguments;
    Lowered { graph, arguments }
}

struct Builder<'g, 'p> {
    graph: &'g Graph,
    partition: &'p Partition<'p>,
    values: Vec<Option<Tensor<'g>>>,
    arguments: Vec<(Type, Argument)>,
    /// 1 once data has been bad.
    faults: Tensor<'g>,
}

impl<'g> Builder<'g, '_> {
    fn node(&mut self, node: &Node) -> Tensor<'g> {
        match node.work {
            Work::Conv(..) | Work::Depthwise(..) | Work::Dense(..) => {
                self.product(node, &Product::of(self.partition, node).expect("a product's weights are constant"))
            }
            Work::FloatDense(depth, bounds) => self.float_dense(node, depth as usize, bounds),
            Work::Add(walk, add) => self.add(node, &walk, &add),
            Work::Mul(walk, mul) => self.mul(node, &walk, &mul),
            Work::Integers(walk, function, bounds) => self.integers(node, &walk, function, bounds),
            Work::Softmax(depth, exponential) => self.softmax(node, depth as usize, &exponential),
            Work::Sum(reduction, scales) => self.sum(node, &reduction, &scales),
            Work::ArgMax(shape) => self.arg_max(node, shape),
            Work::Table => self
                .read(node.reads[1], Type::I8)
                .take(0, self.read(node.reads[0], Type::I8).convert(Type::I32).and(255)),
            Work::Average(shape, range) => self.average(node, &shape, range),
            Work::Maximum(shape, range) => self.maximum(node, &shape, range),
            Work::Bilinear(shape) => self.bilinear(node, &shape),
            Work::Nearest(shape, width) => self.nearest(node, &shape, Type::of_width(width)),
            Work::Copy(walk, width) => self.copy(node, &walk, Type::of_width(width)),
            Work::Fill(value, width) => {
                let (unused, count) = (64 - 8 * width, self.partition.values[node.result].len() / width as usize);
                self.graph.scalar(Type::of_width(width), (value as i64) << unused >> unused).broadcast(&[count], &[])
            }
            Work::Gather(gather) => self.gather(node, &gather),
        }
    }

    fn parameter(&mut self, element: Type, length: usize, argument: Argument) -> Tensor<'g> {
        self.arguments.push((element, argument));
        self.graph.parameter(self.arguments.len() - 1, element, length / element.width())
    }

    fn constant<T: Pod>(&mut self, element: Type, values: impl IntoIterator<Item = T>) -> Tensor<'g> {
        let bytes: Vec<u8> = cast_slice(&Vec::from_iter(values)).to_vec();
        self.parameter(element, bytes.len(), Argument::Constant(bytes))
    }

    /// An operand, as one axis of integers.
    fn read(&mut self, source: Source, element: Type) -> Tensor<'g> {
        match source {
            Source::Constant(bytes) => self.constant(element, bytes.iter().copied()),
            Source::Value(value) => {
                let tensor = self.values[value]
                    .unwrap_or_else(|| self.parameter(element, self.partition.length(source), Argument::Value(value)));
                self.values[value].insert(tensor).reinterpret(element)
            }
        }
    }

    /// The 8-bit operand at `position`, in 32 bits.
    fn decode(&mut self, node: &Node, position: usize) -> Tensor<'g> {
        let values = self.read(node.reads[position], Type::I8).convert(Type::I32);
        if node.is_signed { values } else { values.and(255) }
    }

    /// Notes that the data is bad if any of `conditions` holds.
    fn fail_if(&mut self, conditions: Tensor<'g>) {
        self.faults = self.faults.at_least(conditions.convert(Type::I32).flat().reduce("maximum", 0));
    }
}
