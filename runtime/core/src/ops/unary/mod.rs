//! Functions of one value.

pub(super) mod plain;
pub(super) mod quantized;

use edgerun_kernels::reference::{elementwise, table};

use super::prelude::*;

operation! {
    /// An operation with one input and one output.
    pub(crate) struct Unary<P> {
        reads { input: Operand }
        writes { output: Operand }
        parameters { parameters: P }
    }
}

operation! {
    /// An operation with one input and one output, and a table in the plan.
    pub(super) struct Tabled<P> {
        reads { input: Operand, table: Operand }
        writes { output: Operand }
        parameters { parameters: P }
    }
}

operation! {
    /// Replaces each byte by its entry in a table of 256.
    pub(crate) struct Lookup {
        reads { input: Operand, table: Operand }
        writes { output: Operand }
    }
}

/// The input and the output of an operator that has one of each.
#[derive(Clone, Copy)]
pub(super) struct Ends<'a> {
    pub(super) input: Value<'a>,
    pub(super) output: Value<'a>,
}

impl<'a> Ends<'a> {
    /// Input 0, and output 0 with the same shape and the type `output`.
    #[inline(never)]
    pub(super) fn lower(op: &mut Lowering<'_, '_, 'a>, output: TensorType) -> Result<Self> {
        let input = op.input(0)?;
        Ok(Self { input, output: op.output(0, input.shape)?.of_type(output)? })
    }

    pub(super) fn with<P>(&self, parameters: P) -> Unary<P> {
        Unary { input: self.input.operand, output: self.output.operand, parameters }
    }

    pub(super) fn with_table<P>(&self, table: Operand, parameters: P) -> Tabled<P> {
        Tabled { input: self.input.operand, table, output: self.output.operand, parameters }
    }

    fn lookup(&self, table: Operand) -> Lookup {
        Lookup { input: self.input.operand, table, output: self.output.operand }
    }
}

/// Lowers an operator whose kernel has no parameters.
pub(super) fn lower_plain<U: Element>(op: &mut Lowering) -> Result<()> {
    let ends = Ends::lower(op, U::TYPE)?;
    op.emit(REFERENCE, &ends.with(()))
}

/// A kernel that works element by element, and has a result for every value.
pub(super) const fn elementwise(name: &'static str, run: fn(Call) -> Outcome) -> Kernel {
    Kernel::new(name, run).with_access(Access::Unary)
}

/// The body of a kernel that applies `function` to each element of a [`Unary`], with its parameters.
#[inline(always)]
pub(super) fn map_with<P: Pod, T: Pod, U: Pod>(call: Call, function: impl Fn(&P, T) -> U) -> Outcome {
    let Unary { input, output, parameters } = call.operation();
    let (reads, [output]) = call.open([output]);
    elementwise::map(reads.get(input), typed(output), |value| function(&parameters, value));
    DONE
}

/// The body of a kernel that applies `function` to each element of a [`Unary`] without parameters.
#[inline(always)]
pub(super) fn map<T: Pod, U: Pod>(call: Call, function: impl Fn(T) -> U) -> Outcome {
    map_with(call, |(), value| function(value))
}

/// [`map_with`], vectorized and on all threads.
#[cfg(feature = "fast")]
pub(super) fn fast_map<P: Pod + Sync, T: Pod + Sync, U: Pod + Send>(
    call: Call,
    function: impl Fn(&P, T) -> U + Sync + Copy,
) -> Outcome {
    let Unary { input, output, parameters } = call.operation::<Unary<P>>();
    let workers = call.workers();
    let (reads, [output]) = call.open([output]);
    fast::elementwise::map(
        workers,
        reads.get(input),
        typed(output),
        #[inline(always)]
        move |value| function(&parameters, value),
    );
    DONE
}

pub(super) const LOOKUP: Kernel = elementwise("table", run_lookup).with_work(|_| Some(Work::Table));

fn run_lookup(call: Call) -> Outcome {
    let Lookup { input, table, output } = call.operation();
    let (reads, [output]) = call.open([output]);
    table::lookup(bytemuck::from_bytes(reads.bytes(table)), reads.bytes(input), output);
    DONE
}
