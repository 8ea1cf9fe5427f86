//! The one form that convolutions and fully connected layers take on a device: signed bytes, with the zero points folded.

use edgerun_kernels::{Axis, ConvShape, Multiplier, OutputRange, Window};

use super::{Node, Partition, Source, Work};

/// For each output, with values whose top bit is flipped if they are uint8 and with `padding` outside the image:
///
/// `sum = bias + Σ value * weight - weight_zero * Σ value`, in wrapping 32-bit arithmetic.
#[derive(Clone, Debug)]
pub struct Product {
    /// Its shape. The rows of a fully connected layer are the rows of an image.
    pub shape: ConvShape,
    /// By output channel, tap, and input channel of the group.
    pub weights: Vec<i8>,
    /// For each output channel.
    pub bias: Vec<i32>,
    /// The value that stands for zero.
    pub padding: i32,
    /// The weight that does.
    pub weight_zero: i32,
    /// From sums to steps of the output.
    pub factors: Factors,
    /// The output.
    pub output: OutputRange,
}

/// A factor for each output channel.
#[derive(Clone, Debug)]
pub enum Factors {
    /// As [`Multiplier::apply`] does it.
    Fixed(Vec<Multiplier>),
    /// The product is rounded to an f64, and that to an integer, with ties away from zero.
    Real(Vec<f64>),
}

impl Product {
    /// What `node` computes, if it is a product of its first operand with constants.
    pub fn of(partition: &Partition, node: &Node) -> Option<Self> {
        let &[input, Source::Constant(stored), Source::Constant(bias), Source::Constant(factors)] = &node.reads[..]
        else {
            return None;
        };
        let (shape, zero_points) = match node.work {
            Work::Conv(shape, zero_points) | Work::Depthwise(shape, zero_points) => (shape, zero_points),
            Work::Dense(depth, zero_points) => {
                let rows = Axis::pointwise(partition.length(input) as u32 / depth);
                let window = Window { batches: 1, rows, columns: Axis::pointwise(1) };
                (
                    ConvShape {
                        window,
                        input_channels: depth,
                        output_channels: stored.len() as u32 / depth,
                        groups: 1,
                    },
                    zero_points,
                )
            }
            _ => return None,
        };
        let channels = shape.output_channels as usize;
        let flip = if node.is_signed { 0 } else { 128 };
        let length = stored.len() / channels;
        let is_depthwise = matches!(node.work, Work::Depthwise(..));
        let source = |at: usize| if is_depthwise { at % length * channels + at / length } else { at };
        let weights = Vec::from_iter((0..stored.len()).map(|at| (stored[source(at)] ^ flip) as i8));
        let [padding, weight_zero] = [zero_points.input, zero_points.weights].map(|zero| zero - i32::from(flip));
        let bias = weights.chunks(length).zip(for_each_channel::<i32>(bias, channels)).map(|(weights, bias)| {
            let sum = weights.iter().fold(0i32, |sum, &weight| sum.wrapping_add(i32::from(weight) - weight_zero));
            bias.wrapping_sub(sum.wrapping_mul(padding))
        });
        let factors = match node.work {
            Work::Dense(..) => Factors::Real(for_each_channel(factors, channels)),
            _ => Factors::Fixed(for_each_channel(factors, channels)),
        };
        Some(Self { shape, bias: bias.collect(), weights, padding, weight_zero, factors, output: zero_points.output })
    }
}

/// A table may have one entry for all channels, or none, which stands for zeros.
fn for_each_channel<T: bytemuck::Pod>(bytes: &[u8], channels: usize) -> Vec<T> {
    let entries = bytes.chunks_exact(size_of::<T>()).map(bytemuck::pod_read_unaligned).cycle();
    entries.chain(std::iter::repeat(T::zeroed())).take(channels).collect()
}
