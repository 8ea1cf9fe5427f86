//! The one block of memory that a model has on the device, and the launches that work on it.
//!
//! The block has a word that kernels set on bad data, a mirror of the part of the workspace that the partitions use, and then
//! their constants and jobs.

use std::ops::Range;

use bytemuck::{Pod, bytes_of, cast_slice};
use edgerun_kernels::reference::resize::{Between, ResizeShape, Stretch};
use edgerun_session::driver::{Factors, Node, Partition, Product, Source, Work};

/// Every operand starts at a multiple of this, as in the workspace.
const ALIGNMENT: usize = 8;

/// One run of a kernel of `kernels.cu`.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Launch {
    pub(crate) operator: usize,
    pub(crate) kernel: &'static str,
    pub(crate) threads: u32,
    /// Where its job is in the block.
    pub(crate) job: usize,
}

/// What one partition does. Ranges are in the workspace.
#[derive(Clone, Debug)]
pub(crate) struct Pass {
    pub(crate) inputs: Vec<Range<usize>>,
    pub(crate) launches: Vec<Launch>,
    pub(crate) outputs: Vec<Range<usize>>,
}

pub(crate) struct Image {
    /// The part of the workspace that is mirrored.
    pub(crate) mirrored: Range<usize>,
    /// The bytes that follow the mirror.
    pub(crate) constants: Vec<u8>,
    pub(crate) passes: Vec<Pass>,
}

impl Image {
    pub(crate) fn of(partitions: &[Partition]) -> Self {
        let values = partitions.iter().flat_map(|partition| &partition.values);
        let (start, end) = (
            values.clone().map(|value| value.start).min().unwrap_or(0),
            values.map(|value| value.end).max().unwrap_or(0),
        );
        let mirrored = start / ALIGNMENT * ALIGNMENT..end.next_multiple_of(ALIGNMENT);
        let mut image = Self { mirrored, constants: Vec::new(), passes: Vec::new() };
        for partition in partitions {
            let places = |values: &[usize]| values.iter().map(|&value| partition.values[value].clone()).collect();
            let launches = partition.nodes.iter().map(|node| image.launch(partition, node)).collect();
            image.passes.push(Pass {
                inputs: places(&partition.inputs),
                launches,
                outputs: places(&partition.outputs),
            });
        }
        image
    }

    /// Where byte `offset` of the workspace is in the block.
    pub(crate) fn mirror(&self, offset: usize) -> usize {
        ALIGNMENT + offset - self.mirrored.start
    }

    pub(crate) fn constants_start(&self) -> usize {
        self.mirror(self.mirrored.end)
    }

    pub(crate) fn length(&self) -> usize {
        self.constants_start() + self.constants.len()
    }

    fn constant<T: Pod>(&mut self, values: &[T]) -> usize {
        let start = self.length();
        self.constants.extend(cast_slice::<_, u8>(values));
        self.constants.resize(self.constants.len().next_multiple_of(ALIGNMENT), 0);
        start
    }

    fn launch(&mut self, partition: &Partition, node: &Node) -> Launch {
        let (output, product) = (&partition.values[node.result], Product::of(partition, node));
        let mut reads =
            Vec::from_iter(node.reads.iter().take(if product.is_some() { 1 } else { 3 }).map(|source| match *source {
                Source::Value(value) => self.mirror(partition.values[value].start),
                Source::Constant(bytes) => self.constant(bytes),
            }));
        let (bytes, join) = (output.len(), |parts: &[&[u8]]| parts.concat());
        let (kernel, threads, parameters) = match &node.work {
            Work::Conv(..) | Work::Depthwise(..) | Work::Dense(..) => {
                ("product", bytes, self.product(&product.expect("a product's weights are constant"), &mut reads))
            }
            Work::FloatDense(depth, bounds) => {
                let [weights, bias] = [1, 2].map(|position| partition.length(node.reads[position]) as u32 / 4);
                ("float_dense", bytes / 4, join(&[bytes_of(&[*depth, weights / depth, bias]), bytes_of(bounds)]))
            }
            Work::Add(walk, add) => ("add", bytes, join(&[bytes_of(walk), bytes_of(add)])),
            Work::Mul(walk, mul) => ("mul", bytes, join(&[bytes_of(walk), bytes_of(mul)])),
            Work::Integers(walk, function, bounds) => {
                ("integers", bytes / 4, join(&[bytes_of(walk), bytes_of(&(*function as u32)), bytes_of(bounds)]))
            }
            Work::Average(shape, range) => ("pool", bytes, join(&[bytes_of(shape), bytes_of(range), bytes_of(&1u32)])),
            Work::Maximum(shape, range) => ("pool", bytes, join(&[bytes_of(shape), bytes_of(range), bytes_of(&0u32)])),
            Work::Softmax(depth, exponential) => {
                reads.push(self.constant(&Vec::from_iter((0..=255).map(|distance| exponential.at(distance)))));
                ("softmax", bytes / *depth as usize, join(&[bytes_of(depth)]))
            }
            Work::Bilinear(shape) if node.is_signed => {
                ("bilinear", bytes, self.resize(shape, 1, &mut reads, |stretch, at| words(stretch.fixed(at))))
            }
            Work::Bilinear(shape) => {
                ("bilinear", bytes, self.resize(shape, 1, &mut reads, |stretch, at| words(stretch.float(at))))
            }
            Work::Nearest(shape, width) => {
                ("nearest", bytes, self.resize(shape, *width, &mut reads, |stretch, at| stretch.nearest(at) as u32))
            }
            Work::Sum(reduction, scales) => (
                "sum",
                bytes,
                join(&[bytes_of(reduction), bytes_of(scales), bytes_of(&(reduction.reduced.count() as u32))]),
            ),
            Work::ArgMax(shape) => ("arg_max", bytes / shape[2] as usize, join(&[bytes_of(shape)])),
            Work::Table => ("lookup", bytes, vec![0; 4]),
            Work::Copy(walk, width) => ("copy", walk.count(), join(&[bytes_of(walk), bytes_of(width)])),
            Work::Fill(value, width) => ("fill", bytes, join(&[bytes_of(value), bytes_of(width)])),
            Work::Gather(gather) => ("gather", bytes, join(&[bytes_of(gather)])),
        };
        reads.resize(4, 0);
        let job = [threads, if node.is_signed { 0 } else { 128 }, self.mirror(output.start)].into_iter().chain(reads);
        let job = Vec::from_iter(job.flat_map(|word| (word as u32).to_le_bytes()).chain(parameters));
        Launch { operator: node.operator, kernel, threads: threads as u32, job: self.constant(&job) }
    }

    /// Adds the weights, the bias and the factors to `reads`, and returns the parameters.
    fn product(&mut self, product: &Product, reads: &mut Vec<usize>) -> Vec<u8> {
        let (shape, channels) = (product.shape, product.shape.output_channels as usize);
        let (taps, depth) = (shape.window.size(), (shape.input_channels / shape.groups) as usize);
        let lanes = if depth == 1 { 1 } else { 4 };
        let mut weights = vec![0; taps * depth.next_multiple_of(lanes) * channels];
        for (at, &weight) in product.weights.iter().enumerate() {
            let (channel, tap, input) = (at / depth / taps, at / depth % taps, at % depth);
            weights[((tap * depth.div_ceil(lanes) + input / lanes) * channels + channel) * lanes + input % lanes] =
                weight;
        }
        let (factors, is_real) = match &product.factors {
            Factors::Fixed(multipliers) => (self.constant(multipliers), 0u32),
            Factors::Real(factors) => (self.constant(factors), 1),
        };
        reads.extend([self.constant(&weights), self.constant(&product.bias), factors]);
        [
            bytes_of(&shape),
            bytes_of(&[product.padding, product.weight_zero]),
            bytes_of(&product.output),
            bytes_of(&is_real),
        ]
        .concat()
    }

    /// Adds an `entry` for each output row and column to `reads`, and returns the parameters.
    fn resize<T: Pod>(
        &mut self,
        shape: &ResizeShape,
        width: u32,
        reads: &mut Vec<usize>,
        entry: fn(&Stretch, usize) -> T,
    ) -> Vec<u8> {
        let ResizeShape { rows, columns, channels } = shape;
        reads.extend(
            [rows, columns].map(|stretch| {
                self.constant(&Vec::from_iter((0..stretch.output as usize).map(|at| entry(stretch, at))))
            }),
        );
        bytes_of(&[rows.input, rows.output, columns.input, columns.output, channels * width]).to_vec()
    }
}

fn words<W: Pod>(Between { positions, weights }: Between<W>) -> [[u32; 2]; 2] {
    [positions.map(|position| position as u32), weights.map(bytemuck::cast)]
}
