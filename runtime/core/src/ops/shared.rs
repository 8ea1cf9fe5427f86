//! Fast kernels that serve several operators, and so belong to no row of the table. None of them can fail.

use edgerun_kernels::Multiplier;

use super::movement::StridedCopy;
use super::prelude::*;
use super::product::fast as product;
use super::unary::Lookup;
use crate::graph::Node;

macro_rules! kernels {
    ($($(#[$condition:meta])? $name:ident => $run:expr,)*) => {
        #[derive(Clone, Copy, PartialEq, Eq)]
        #[cfg_attr(not(host), allow(dead_code, reason = "only a host's plans borrow weights"))]
        pub(crate) enum Shared {
            $($(#[$condition])? $name,)*
        }

        /// In the order of [`Shared`].
        pub(crate) const SHARED: &[fn(Call) -> Outcome] = &[$($(#[$condition])? $run,)*];
    };
}

kernels! {
    Table => run_table,
    Copy => run_copy,
    Conv => product::run_conv::<Operand>,
    BorrowingConv => product::run_conv::<product::Borrowed>,
    DynamicConv => product::run_dynamic_conv::<Operand>,
    BorrowingDynamicConv => product::run_dynamic_conv::<product::Borrowed>,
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
    #[cfg(tuned_host)]
    ConvWithSequels => product::run_conv::<product::sequel::WithSequels>,
    #[cfg(tuned_host)]
    DynamicConvWithSequels => product::run_dynamic_conv::<product::sequel::WithSequels>,
}

impl Shared {
    /// The kernel that takes the operation of `node` as it is, whatever its operator, with the name to report.
    pub(crate) fn for_node(node: &Node) -> Option<(Self, &'static str)> {
        let table = node.get::<Lookup>().map(|_| (Self::Table, "simd table"));
        table.or_else(|| node.get::<StridedCopy>().map(|_| (Self::Copy, "copy")))
    }
}

fn run_table(call: Call) -> Outcome {
    let Lookup { input, table, output } = call.operation();
    let workers = call.workers();
    let (reads, [output]) = call.open([output]);
    fast::elementwise::lookup(workers, bytemuck::from_bytes(reads.bytes(table)), reads.bytes(input), output);
    DONE
}

fn run_copy(call: Call) -> Outcome {
    let StridedCopy { input, output, walk, width } = call.operation();
    let cpu = call.cpu;
    let (reads, [output]) = call.open([output]);
    fast::movement::copy(cpu, &walk, width as usize, reads.bytes(input), output);
    DONE
}
