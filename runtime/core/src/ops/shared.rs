//! Fast kernels that serve several operators, and so belong to no row of the table. None of them can fail.

use edgerun_kernels::Multiplier;

use super::prelude::*;
use super::product::fast as product;

macro_rules! kernels {
    ($($name:ident => $run:expr,)*) => {
        #[derive(Clone, Copy)]
        pub(crate) enum Shared {
            $($name,)*
        }

        /// In the order of [`Shared`].
        pub(crate) const SHARED: &[fn(Call) -> Outcome] = &[$($run,)*];
    };
}

kernels! {
    Table => run_table,
    Copy => run_copy,
    Conv => product::run_conv,
    DynamicConv => product::run_dynamic_conv,
    Matrices => product::run_matrices,
    ShortMatrices => product::run_short_matrices,
    FloatRows => product::run_float_rows,
    DynamicRows => product::run_dynamic_rows,
    Int8Rows => product::run_byte_rows::<i8, f64>,
    Uint8Rows => product::run_byte_rows::<u8, f64>,
    FixedInt8Rows => product::run_byte_rows::<i8, Multiplier>,
    FixedUint8Rows => product::run_byte_rows::<u8, Multiplier>,
    NarrowShortRows => product::run_short_rows::<i32>,
    WideShortRows => product::run_short_rows::<i64>,
}

fn run_table(call: Call) -> Outcome {
    let workers = call.workers();
    let (reads, [output]) = call.open();
    fast::elementwise::lookup(workers, bytemuck::from_bytes(reads.bytes(1)), reads.bytes(0), output);
    DONE
}

fn run_copy(mut call: Call) -> Outcome {
    let (walk, width, cpu) = (call.parameter(), *call.parameter::<u32>(), call.cpu);
    let (reads, [output]) = call.open();
    fast::movement::copy(cpu, walk, width as usize, reads.bytes(0), output);
    DONE
}
