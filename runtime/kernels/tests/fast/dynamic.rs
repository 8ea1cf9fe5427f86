use bytemuck::cast_slice_mut;
use edgerun_kernels::fast::dynamic;
use edgerun_kernels::input;
use edgerun_kernels::reference::arithmetic::quantize_dynamically;

use crate::draw::{CHANNELS, Draw, assert_same};

#[test]
fn quantizing_matches() {
    let draw = &mut Draw(fastrand::Rng::with_seed(0));
    for _ in 0..300 {
        let count = draw.one_of(&CHANNELS) as usize * draw.one_of(&[1, 1, 1, 9, 1200]);
        let gain = draw.one_of(&[1.0, 1.0, 0.0, 1e-42, 1e30]);
        let offset = draw.one_of(&[0.0, 0.0, 500.0, -500.0]);
        let mut values = Vec::from_iter(draw.floats(count).into_iter().map(|value| (value + offset) * gain));
        let place = draw.0.usize(..count);
        values[place] = draw.one_of(&[values[place], 127.0, -255.0, f32::NAN, f32::INFINITY]);
        let asymmetric = draw.0.bool();

        let mut stored = vec![0; count];
        let mapping = quantize_dynamically(values.iter().copied(), asymmetric, &mut stored);
        assert_same(
            (count, mapping),
            count,
            |output| output.copy_from_slice(&stored),
            |workers, output| {
                assert_eq!(dynamic::to_bytes(workers, input(&values), asymmetric, cast_slice_mut(output)), mapping);
            },
        );
        let distances = Vec::from_iter(stored.iter().map(|&value| i16::from(value) - mapping.zero_point as i16));
        assert_same(
            (count, mapping),
            count,
            |output| output.copy_from_slice(&distances),
            |workers, output| {
                assert_eq!(dynamic::to_distances(workers, input(&values), asymmetric, cast_slice_mut(output)), mapping);
            },
        );
    }
}
