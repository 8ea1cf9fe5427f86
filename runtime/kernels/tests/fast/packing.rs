//! Packed weights are shared among convolutions of one layout. Packing needs no particular CPU, so these tests cover
//! every instruction set.

use std::collections::HashMap;

use bytemuck::cast_slice_mut;
use edgerun_kernels::fast::ByteType;
use edgerun_kernels::fast::conv::{Constants, Conv, Filter, Numbers, Scaling};
use edgerun_kernels::reference::arithmetic::Bounds;
use edgerun_kernels::{Axis, ConvShape, Isa, Window};

use crate::draw::Draw;

/// A layer without the size of its image.
#[derive(Clone, Copy, Debug)]
struct Layer {
    taps: u32,
    input_channels: u32,
    output_channels: u32,
    groups: u32,
    numbers: Numbers,
}

impl Layer {
    fn draw(draw: &mut Draw) -> Self {
        let output_channels = draw.one_of(&[2, 4, 8, 16, 24, 64]);
        let is_depthwise = draw.0.bool();
        let systems = [
            Numbers::bytes(ByteType::of::<i8>(), draw.zero_points::<i8>(), Scaling::Fixed),
            Numbers::bytes(ByteType::of::<u8>(), draw.zero_points::<u8>(), Scaling::Fixed),
            Numbers::dynamic(Bounds::NONE),
            Numbers::floats(Bounds::NONE),
        ];
        Self {
            taps: draw.one_of(&[1, 3, 5]),
            input_channels: if is_depthwise { output_channels } else { draw.one_of(&[1, 3, 17]) },
            output_channels,
            groups: if is_depthwise { output_channels } else { 1 },
            numbers: draw.one_of(&systems),
        }
    }

    fn axis(&self, input: u32, stride: u32, dilation: u32) -> Axis {
        let padding = self.taps / 2 * dilation;
        Axis { input, output: input.div_ceil(stride), size: self.taps, stride, dilation, padding }
    }

    fn conv(&self, window: Window, isa: Isa, threads: u32) -> Conv {
        let Self { input_channels, output_channels, groups, .. } = *self;
        Conv::new(&ConvShape { window, input_channels, output_channels, groups }, self.numbers, isa, threads).unwrap()
    }

    fn pack(&self, conv: &Conv, weights: &[u8]) -> Vec<u32> {
        let taps = (self.taps * self.taps) as usize;
        let tap_depth = (self.input_channels / self.groups) as usize;
        let locate = |channel, tap| Some((channel * taps + tap) * tap_depth);
        let constants = Constants {
            filter: Filter { bytes: weights, locate: &locate, step: 1 },
            bias: &weights[..4 * self.output_channels as usize],
            factor: &|channel| 0.01 / (channel + 1) as f64,
        };
        assert_eq!(conv.weights_length() % 4, 0);
        assert!(conv.weights_length() + conv.geometry_length() <= conv.packed_length());
        let mut packed = vec![0u32; conv.weights_length() as usize / 4];
        conv.pack_weights(&constants, cast_slice_mut(&mut packed));
        packed
    }
}

#[test]
fn equal_layouts_pack_to_equal_bytes() {
    let mut shared = 0;
    for seed in 0..90 {
        let draw = &mut Draw(fastrand::Rng::with_seed(seed));
        let layer = Layer::draw(draw);
        let isa = Isa::ALL[seed as usize % Isa::ALL.len()];
        let weights = Vec::from_iter((0..4 * 64 * 25 * 17).map(|_| draw.0.u8(..)));
        let mut packed_by_layout = HashMap::new();
        for _ in 0..20 {
            let [rows, columns] = [(); 2].map(|()| layer.axis(draw.0.u32(1..40), draw.0.u32(1..3), draw.0.u32(1..3)));
            let conv = layer.conv(Window { batches: draw.0.u32(1..3), rows, columns }, isa, draw.0.u32(1..9));
            let packed = layer.pack(&conv, &weights);
            if let Some(earlier) = packed_by_layout.insert(conv.weight_layout(), packed.clone()) {
                assert!(earlier == packed, "{conv:?}");
                shared += 1;
            }
        }
    }
    assert!(shared > 1000, "only {shared} layouts recurred");
}

#[test]
fn the_layout_depends_on_the_image_only_where_the_bytes_do() {
    for seed in 0..180 {
        let draw = &mut Draw(fastrand::Rng::with_seed(seed));
        let layer = Layer::draw(draw);
        let isa = Isa::ALL[seed as usize % Isa::ALL.len()];
        let weights = Vec::from_iter((0..4 * 64 * 25 * 17).map(|_| draw.0.u8(..)));
        let stride = draw.0.u32(1..3);
        let mut any_image = |width| {
            let rows = layer.axis(draw.0.u32(1..300), stride, 1);
            let window = Window { batches: draw.0.u32(1..3), rows, columns: layer.axis(width, stride, 1) };
            layer.conv(window, isa, draw.0.u32(1..9))
        };
        let first = any_image(64);
        assert_eq!(first.weight_layout(), any_image(64).weight_layout(), "{layer:?}");
        for other in [1, 7, 30, 96, 224].map(any_image) {
            let has_equal_bytes = layer.pack(&first, &weights) == layer.pack(&other, &weights);
            assert_eq!(first.weight_layout() == other.weight_layout(), has_equal_bytes, "{first:?} and {other:?}");
        }
    }
}
