use bytemuck::{cast_slice, cast_slice_mut};
use edgerun_kernels::fast::blockwise::{Blockwise, Row};
use edgerun_kernels::input;
use edgerun_kernels::reference::arithmetic::Bounds;

use crate::draw::{CHANNELS, Draw, assert_same};

#[test]
fn products_with_blocks_of_nibbles_match() {
    let bounds = Bounds { min: -9000.5, max: 70_000.5 };
    for seed in 0..150 {
        let draw = &mut Draw(fastrand::Rng::with_seed(seed));
        let channels = draw.one_of(&CHANNELS) as usize;
        let block = draw.one_of(&[8, 32, 40, 4096]);
        let blocks = draw.0.usize(1..4);
        let depth = block * blocks;
        // Each nibble is at an extreme too.
        let weights = match draw.0.u8(..4) {
            0 => vec![draw.one_of(&[0x88, 0x77]); channels * depth / 2],
            _ => draw.values::<u8>(channels * depth / 2),
        };
        let scales = Vec::from_iter((0..channels * blocks).map(|_| draw.0.u16(0x3c00..0x4000)));
        let bias = draw.floats(channels);
        let row = Row { values: &draw.values(depth), mapping: draw.affine::<i8>() };

        let product = |channel: usize, k: usize| {
            let weight = (weights[(channel * depth + k) / 2] << (4 - k % 2 * 4)) as i8 >> 4;
            i32::from(weight) * (i32::from(row.values[k]) - row.mapping.zero_point)
        };
        let block_sum = |channel: usize, number: usize| {
            let sum: i32 = (number * block..(number + 1) * block).map(|k| product(channel, k)).sum();
            sum as f32 * f32::from_bits(u32::from(scales[channel * blocks + number]) << 16)
        };
        let shape = Blockwise::new(channels as u32, depth as u32, block as u32).unwrap();
        let mut packed = vec![0u32; shape.packed_length() as usize / 4];
        shape.pack(&weights, &|number| scales[number], cast_slice_mut(&mut packed));
        assert_same(
            shape,
            channels,
            |output: &mut [f32]| {
                for (channel, result) in output.iter_mut().enumerate() {
                    let sum: f32 = (0..blocks).map(|number| block_sum(channel, number)).sum();
                    *result = bounds.clamp(sum * row.mapping.scale + bias[channel]);
                }
            },
            |workers, output| {
                let constants = (cast_slice(&packed), input(&bias), bounds);
                shape.run(workers, constants, row, &mut vec![-1; blocks], cast_slice_mut(output));
            },
        );
    }
}
