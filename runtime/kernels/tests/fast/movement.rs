use edgerun_kernels::reference::movement;
use edgerun_kernels::{Walk, fast};

use crate::draw::{CHANNELS, Draw, assert_same};

/// A corner of a tensor of three axes, with its axes in any order.
#[test]
fn slices_and_transpositions_match() {
    let draw = &mut Draw(fastrand::Rng::with_seed(0));
    for _ in 0..600 {
        let sizes = [draw.0.u32(1..4), draw.one_of(&CHANNELS[..13]), draw.one_of(&CHANNELS)];
        let (width, line) = (draw.one_of(&[1, 2, 4, 8]), (sizes[2] + draw.one_of(&[0, 3])) as i32);
        let (from, mut order) = ([sizes[1] as i32 * line, line, 1], [0, 1, 2]);
        draw.0.shuffle(&mut order);
        let to = [sizes[order[1]] * sizes[order[2]], sizes[order[2]], 1];
        let walk =
            Walk::new([0, 0], order.into_iter().zip(to).map(|(axis, to)| (sizes[axis], [from[axis], to as i32])));
        let values = draw.values::<u8>(sizes[0] as usize * from[0] as usize * width);
        assert_same(
            (walk, width),
            walk.count() * width,
            |output| movement::copy(&walk, width, &values, output),
            |workers, output| fast::movement::copy(workers.cpu, &walk, width, &values, output),
        );
    }
}
