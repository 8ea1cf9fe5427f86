use bytemuck::{Pod, cast_slice, cast_slice_mut};
use edgerun_kernels::fast::conv::{Constants, Conv, Filter, Numbers, Packed, Scaling};
use edgerun_kernels::fast::{ByteType, Workers};
use edgerun_kernels::reference::arithmetic::{
    Accumulator, Arithmetic, Bounds, Dynamic, Factor, Float, Integer, ZeroPoints,
};
use edgerun_kernels::reference::matrix;
use edgerun_kernels::{Affine, Axis, ConvShape, Isa, Multiplier, OutputRange, Quantized, Window, input};

use crate::draw::{CHANNELS, Draw, assert_same, input_pixels};

const UNMAPPED: &[Affine] = &[Affine { scale: 0.0, zero_point: 0 }];

#[derive(Clone, Copy, Debug)]
struct Layer {
    shape: ConvShape,
    is_depthwise: bool,
    threads: u32,
    /// Whether it is laid out by [`Conv::quickest`].
    has_room: bool,
}

/// What the fast kernel gets in place of an [`Arithmetic`].
struct Operands<'a> {
    numbers: Numbers,
    values: (&'a [u8], &'a [Affine]),
    bias: &'a [u8],
    factors: &'a [f64],
}

impl Layer {
    fn draw(draw: &mut Draw, window: Window, threads: u32) -> Self {
        let (inputs, outputs) = (draw.one_of(&CHANNELS[..13]), draw.one_of(&CHANNELS));
        let (input_channels, output_channels, groups, is_depthwise) = match draw.0.u8(..9) {
            0..4 => (inputs, outputs, 1, false),
            4 => (3 * inputs, 3 * outputs.min(17), 3, false),
            _ => (outputs, outputs * draw.one_of(&[1, 1, 1, 1, 2, 3, 8]), outputs, true),
        };
        Self {
            shape: ConvShape { window, input_channels, output_channels, groups },
            is_depthwise,
            threads,
            has_room: draw.0.bool(),
        }
    }

    /// The number of values, of output channels, and of weights for each.
    fn sizes(&self) -> [usize; 3] {
        let ConvShape { window, input_channels, output_channels, groups } = self.shape;
        let depth = window.size() * (input_channels / groups) as usize;
        [input_pixels(&window) * input_channels as usize, output_channels as usize, depth]
    }

    fn check<A: Arithmetic<Output: Pod>>(
        &self,
        arithmetic: &A,
        values: &[A::Value],
        filter: &[A::Weight],
        fast: Operands,
    ) {
        self.check_any(arithmetic, values, filter, &[fast]);
    }

    /// Each instruction set runs the first of `choices` that it has a layout for.
    fn check_any<A: Arithmetic<Output: Pod>>(
        &self,
        arithmetic: &A,
        values: &[A::Value],
        filter: &[A::Weight],
        choices: &[Operands],
    ) {
        let reference = if self.is_depthwise { matrix::depthwise } else { matrix::conv };
        assert_same(
            (self, choices[0].numbers),
            self.shape.window.output_pixels() * self.shape.output_channels as usize,
            |output| reference(&self.shape, arithmetic, input(values), input(filter), output),
            |workers, output| assert!(choices.iter().any(|fast| self.run(workers, cast_slice(filter), fast, output))),
        );
    }

    /// Runs the fast kernel, if it has a layout.
    fn run(&self, workers: Workers, filter: &[u8], fast: &Operands, output: &mut [u8]) -> bool {
        let [_, channels, depth] = self.sizes();
        let taps = self.shape.window.size();
        let locate = |channel, tap| {
            Some(if self.is_depthwise { tap * channels + channel } else { channel * depth + tap * depth / taps })
        };
        let isa = workers.cpu.isa();
        let numbers = match self.has_room && !self.is_depthwise {
            true => fast.numbers.for_rows(isa, filter, depth),
            false => fast.numbers.for_weights(isa, filter),
        };
        let lay_out = if self.has_room { Conv::quickest } else { Conv::new };
        let Some(conv) = lay_out(&self.shape, numbers, isa, self.threads) else { return false };
        let filter = Filter { bytes: filter, locate: &locate, step: 1 };
        let mut packed = vec![0u32; conv.packed_length() as usize / 4];
        let constants = Constants { filter, bias: fast.bias, factor: &|channel| fast.factors[channel] };
        conv.pack(&constants, cast_slice_mut(&mut packed));
        let (weights, geometry) = cast_slice(&packed).split_at(conv.weights_length() as usize);
        let mut scratch = vec![u32::MAX; conv.scratch_length() as usize / 4];
        conv.run_mapped(
            workers,
            Packed { weights, geometry },
            fast.values,
            output,
            cast_slice_mut(&mut scratch),
            &|_, _| {},
        );
        true
    }
}

fn integers<T: Quantized, W: Quantized, S: Accumulator, F: Factor>(draw: &mut Draw, layer: Layer, scaling: Scaling) {
    let ([count, channels, depth], wild) = (layer.sizes(), draw.0.u8(..4) == 0);
    let (values, mut filter) = (draw.values::<T>(count), draw.values::<W>(depth * channels));
    // Converters leave out the lowest weight, and one tile counts on that.
    let least = W::LOWEST + draw.0.i32(0..=1);
    filter.iter_mut().for_each(|weight| *weight = W::saturate(least.max((*weight).into())));
    // That tile can take one in each channel.
    if draw.0.bool() {
        filter.chunks_mut(depth).for_each(|row| row[draw.0.usize(..depth)] = W::saturate(W::LOWEST));
    }
    let gain = if size_of::<S>() == 8 { draw.one_of(&[1, 300, 1 << 14]) } else { 1 };
    let bias = Vec::from_iter(draw.bias(channels, wild).into_iter().map(|bias| S::wrapped(i64::from(bias) * gain)));
    let mut factors = draw.factors(channels, depth, wild);
    let (zero_points, numbers) = if size_of::<T>() == 1 {
        let mut zero_points = draw.zero_points::<T>();
        // Weights that are centred on zero take shorter ways.
        zero_points.weights = draw.one_of(&[zero_points.weights, T::LOWEST + 128]);
        (zero_points, Numbers::bytes(ByteType::of::<T>(), zero_points, scaling))
    } else {
        factors.iter_mut().for_each(|factor| *factor = factor.min(8000.0));
        let zero_points =
            ZeroPoints { input: 0, weights: 0, output: OutputRange { zero_point: 0, ..draw.range::<T>() } };
        (zero_points, Numbers::shorts(zero_points, scaling, size_of::<S>() == 8, 8000.0).unwrap())
    };
    let exact = Vec::from_iter(factors.iter().map(|&real| F::from_real(real).unwrap()));
    let fast =
        Operands { numbers, values: (cast_slice(&values), UNMAPPED), bias: cast_slice(&bias), factors: &factors };
    layer.check(&Integer::<T, W, S, F>::new(zero_points, input(&bias), input(&exact)), &values, &filter, fast);
}

fn bytes(draw: &mut Draw, layer: Layer) {
    match draw.0.u8(..8) {
        0 => integers::<i8, i8, i32, f64>(draw, layer, Scaling::Real),
        1 => integers::<u8, u8, i32, f64>(draw, layer, Scaling::Real),
        2..5 => integers::<i8, i8, i32, Multiplier>(draw, layer, Scaling::Fixed),
        _ => integers::<u8, u8, i32, Multiplier>(draw, layer, Scaling::Fixed),
    }
}

fn shorts(draw: &mut Draw, layer: Layer) {
    match draw.0.u8(..4) {
        0 => integers::<i16, i8, i32, f64>(draw, layer, Scaling::Real),
        1 => integers::<i16, i8, i64, f64>(draw, layer, Scaling::Real),
        2 => integers::<i16, i8, i32, Multiplier>(draw, layer, Scaling::Fixed),
        _ => integers::<i16, i8, i64, Multiplier>(draw, layer, Scaling::Fixed),
    }
}

const BOUNDS: Bounds = Bounds { min: -2000.5, max: 3000.5 };

fn floats(draw: &mut Draw, layer: Layer) {
    let [count, channels, depth] = layer.sizes();
    let [values, filter, mut bias] = [count, depth * channels, channels].map(|count| draw.floats(count));
    // No sum of quarters cancels an eighth.
    bias.iter_mut().for_each(|bias| *bias += 0.125);
    let (numbers, factors) = (Numbers::floats(BOUNDS), &vec![1.0; channels]);
    let fast = Operands { numbers, values: (cast_slice(&values), UNMAPPED), bias: cast_slice(&bias), factors };
    layer.check(&Float { bias: input(&bias), bounds: BOUNDS }, &values, &filter, fast);
}

fn dynamic(draw: &mut Draw, layer: Layer) {
    let ([count, channels, depth], mapping): (_, Affine) = (layer.sizes(), draw.affine::<i8>());
    let (values, filter, bias) = (draw.values::<i8>(count), draw.values::<i8>(depth * channels), draw.floats(channels));
    let scales = Vec::from_iter((0..channels).map(|_| draw.factor(0.1) as f32));
    let centred = Vec::from_iter(values.iter().map(|&value| i16::from(value) - mapping.zero_point as i16));
    let factors = &Vec::from_iter(scales.iter().map(|&scale| f64::from(scale)));
    let mappings = &[mapping][..];
    let choices =
        [(Numbers::dynamic_bytes(BOUNDS), cast_slice(&values)), (Numbers::dynamic(BOUNDS), cast_slice(&centred))].map(
            |(numbers, values)| Operands { numbers, values: (values, mappings), bias: cast_slice(&bias), factors },
        );
    let float = Float { bias: input(&bias), bounds: BOUNDS };
    let arithmetic = Dynamic { input: mapping, weight_scales: input(&scales), float };
    layer.check_any(&arithmetic, &values, &filter, &choices[draw.0.usize(..2)..]);
}

fn on_small_images(rounds: u64, case: fn(&mut Draw, Layer)) {
    for seed in 0..rounds {
        let draw = &mut Draw(fastrand::Rng::with_seed(seed));
        let window = draw.window(true);
        let layer = Layer::draw(draw, window, 1);
        case(draw, layer);
    }
}

#[test]
fn bytes_match() {
    on_small_images(2000, bytes);
}

#[test]
fn shorts_match() {
    on_small_images(500, shorts);
}

#[test]
fn floats_match() {
    on_small_images(300, floats);
}

#[test]
fn dynamic_range_matches() {
    on_small_images(500, dynamic);
}

#[test]
fn each_row_of_dynamic_range_may_have_its_own_mapping() {
    let draw = &mut Draw(fastrand::Rng::with_seed(0));
    for _ in 0..60 {
        let rows = Axis::pointwise(draw.one_of(&[1, 2, 7, 121, 600]));
        let window = Window { batches: 1, rows, columns: Axis::pointwise(1) };
        let [input_channels, output_channels] = [(); 2].map(|()| draw.one_of(&CHANNELS));
        let shape = ConvShape { window, input_channels, output_channels, groups: 1 };
        let layer = Layer { shape, is_depthwise: false, threads: draw.one_of(&[1, 7]), has_room: true };
        let [count, channels, depth] = layer.sizes();
        let values = draw.values::<i8>(count);
        let filter = draw.values::<i8>(depth * channels);
        let mappings = &Vec::from_iter((0..rows.output).map(|_| draw.affine::<i8>()))[..];
        let distance = |(at, &value): (usize, &i8)| i16::from(value) - mappings[at / depth].zero_point as i16;
        let centred = Vec::from_iter(values.iter().enumerate().map(distance));
        let factors = &vec![0.25; channels];
        let choices =
            [(Numbers::dynamic_bytes(BOUNDS), cast_slice(&values)), (Numbers::dynamic(BOUNDS), cast_slice(&centred))]
                .map(|(numbers, values)| Operands { numbers, values: (values, mappings), bias: &[], factors });
        assert_same(
            layer,
            mappings.len() * channels,
            |output| {
                for ((&mapping, row), results) in
                    mappings.iter().zip(values.chunks(depth)).zip(output.chunks_mut(channels))
                {
                    let float = Float { bias: &[], bounds: BOUNDS };
                    let arithmetic = Dynamic { input: mapping, weight_scales: input(&[0.25]), float };
                    matrix::fully_connected(depth, &arithmetic, input(row), input(&filter), results);
                }
            },
            |workers, output| assert!(choices.iter().any(|fast| layer.run(workers, cast_slice(&filter), fast, output))),
        );
    }
}

#[test]
fn images_of_many_bands_match_on_any_number_of_threads() {
    for seed in 0..48 {
        let draw = &mut Draw(fastrand::Rng::with_seed(seed));
        let (size, stride) = (draw.one_of(&[1, 3]), draw.one_of(&[1, 2]));
        let [rows, columns] = [67, 59].map(|length: u32| Axis {
            size,
            stride,
            padding: size / 2,
            output: length.div_ceil(stride),
            ..Axis::pointwise(length)
        });
        let threads = draw.one_of(&[1, 2, 7]);
        let layer = Layer::draw(draw, Window { batches: 1, rows, columns }, threads);
        [bytes, bytes, shorts, floats][seed as usize % 4](draw, layer);
    }
}

#[test]
fn sliding_windows_match_with_any_padding_and_over_many_bands() {
    for seed in 0..400 {
        let draw = &mut Draw(fastrand::Rng::with_seed(seed));
        let mut window = draw.window_of((3, 3), true);
        for axis in [&mut window.rows, &mut window.columns] {
            // A PAD that was fused in can make whole windows of padding.
            if draw.0.u8(..4) == 0 {
                axis.input = draw.0.u32(1..50);
                axis.padding = draw.0.u32(..5);
                axis.output = (axis.input + axis.padding + draw.0.u32(..4)).div_ceil(axis.stride);
            }
        }
        let channels = draw.one_of(&CHANNELS);
        let shape = ConvShape { window, input_channels: channels, output_channels: channels, groups: channels };
        let layer = Layer { shape, is_depthwise: true, threads: draw.one_of(&[1, 2, 7]), has_room: true };
        [bytes, bytes, floats][seed as usize % 3](draw, layer);
    }
}

#[test]
fn winograd_matches_on_even_and_odd_sides() {
    for seed in 0..60 {
        let draw = &mut Draw(fastrand::Rng::with_seed(seed));
        let [rows, columns] = [[9, 10, 31], [11, 12, 14]].map(|sides| {
            let output = draw.one_of(&sides);
            let padding = draw.0.u32(..3);
            Axis { input: output + draw.0.u32(..3) - padding, output, size: 3, padding, ..Axis::pointwise(1) }
        });
        let [input_channels, output_channels] = [[32, 33, 47], [32, 41, 73]].map(|counts| draw.one_of(&counts));
        let shape =
            ConvShape { window: Window { batches: 1, rows, columns }, input_channels, output_channels, groups: 1 };
        let layer = Layer { shape, is_depthwise: false, threads: draw.one_of(&[1, 7]), has_room: true };
        [bytes, bytes, floats, dynamic][seed as usize % 4](draw, layer);
    }
}

/// With the extremes of uint8, four times a sum of 512 channels is over half of what 32 bits hold.
#[test]
fn winograd_holds_the_largest_sums() {
    let axis = Axis { input: 12, size: 3, ..Axis::pointwise(10) };
    let window = Window { batches: 1, rows: axis, columns: axis };
    let shape = ConvShape { window, input_channels: 512, output_channels: 17, groups: 1 };
    let zero_points = ZeroPoints { input: 255, weights: 0, output: OutputRange::full::<u8>(255) };
    let multiplier = [Multiplier::new(5e-7).unwrap()];
    let arithmetic = Integer::<u8, u8, i32, _>::new(zero_points, &[], input(&multiplier));
    let values = &vec![0u8; 144 * 512];
    let numbers = Numbers::bytes(ByteType::of::<u8>(), zero_points, Scaling::Fixed);
    let fast = Operands { numbers, values: (values, UNMAPPED), bias: &[], factors: &[5e-7; 17] };
    Layer { shape, is_depthwise: false, threads: 1, has_room: true }.check(
        &arithmetic,
        values,
        &vec![255; 17 * 9 * 512],
        fast,
    );
}

/// Joined pixels have taps without a weight, which get the zero point.
#[test]
fn missing_taps_do_not_overflow_where_the_zero_point_is_the_lowest_weight() {
    let columns = Axis { size: 3, padding: 1, ..Axis::pointwise(8) };
    let window = Window { batches: 1, rows: Axis::pointwise(2), columns };
    let shape = ConvShape { window, input_channels: 4, output_channels: 4, groups: 1 };
    let zero_points = ZeroPoints { input: 100, weights: 0, output: OutputRange::full::<u8>(128) };
    let (values, factors, multiplier) = ([0u8; 64], &[0.001; 4], [Multiplier::new(0.001).unwrap()]);
    let numbers = Numbers::bytes(ByteType::of::<u8>(), zero_points, Scaling::Fixed);
    let arithmetic = Integer::<u8, u8, i32, _>::new(zero_points, &[], input(&multiplier));
    let fast = Operands { numbers, values: (&values, UNMAPPED), bias: &[], factors };
    Layer { shape, is_depthwise: false, threads: 1, has_room: false }.check(&arithmetic, &values, &[9; 48], fast);
}

#[test]
fn a_window_that_is_nearly_all_padding_has_no_layout() {
    let dilated = |dilation| Axis { size: 3, dilation, padding: dilation, ..Axis::pointwise(1) };
    let numbers = Numbers::bytes(ByteType::of::<i8>(), bytemuck::Zeroable::zeroed(), Scaling::Fixed);
    for (rows, columns, groups) in [(dilated(2500), dilated(2500), 1), (dilated(1_500_000), Axis::pointwise(1), 2)] {
        let shape =
            ConvShape { window: Window { batches: 9, rows, columns }, input_channels: 2, output_channels: 2, groups };
        assert!(Isa::ALL.iter().all(|&isa| Conv::new(&shape, numbers, isa, 1).is_none()), "{shape:?}");
    }
}
