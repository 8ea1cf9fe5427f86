use bytemuck::cast_slice;
use edgerun_kernels::fast::resize as fast;
use edgerun_kernels::input;
use edgerun_kernels::reference::resize::{self, ResizeShape, Stretch};

use crate::draw::{CHANNELS, Draw, assert_same};

#[test]
fn bilinear_matches() {
    let draw = &mut Draw(fastrand::Rng::with_seed(0));
    for _ in 0..300 {
        let (align, half) = draw.one_of(&[(false, false), (true, false), (false, true)]);
        let [from, to] = [(); 2].map(|()| [draw.one_of(&[1, 2, 5, 12]), draw.one_of(&[1, 3, 8, 63, 64, 65])]);
        let [rows, columns] = [0, 1].map(|axis| Stretch::new(from[axis], to[axis], align, half).unwrap());
        let shape = ResizeShape { rows, columns, channels: draw.one_of(&CHANNELS) };
        let batches = draw.0.u32(1..3);
        let [inputs, outputs] = [from, to].map(|[height, width]| (batches * height * width * shape.channels) as usize);
        let (unsigned, signed) = (draw.values::<u8>(inputs), draw.values::<i8>(inputs));
        assert_same(
            shape,
            outputs,
            |output| resize::bilinear_uint8(&shape, input(&unsigned), output),
            |workers, output| fast::bilinear_uint8(workers, &shape, &unsigned, output),
        );
        assert_same(
            shape,
            outputs,
            |output| resize::bilinear_fixed(&shape, input(&signed), output),
            |workers, output| fast::bilinear_int8(workers, &shape, cast_slice(&signed), output),
        );
        let floats = draw.floats(inputs);
        assert_same(
            shape,
            outputs,
            |output| resize::bilinear_float(&shape, input(&floats), output),
            |workers, output| fast::bilinear_float(workers, &shape, cast_slice(&floats), output),
        );
    }
}
