//! Typed operations. One struct says what an operation reads, writes and is told, to its lowering, the passes and its kernel.

use bytemuck::{Pod, cast_slice};

use super::{Operand, damaged_plan};

/// What one node, and later one step, computes. Declare it with [`operation!`].
pub(crate) trait Operation: Sized + 'static {
    /// The number of operands that it reads.
    const READS: usize;
    /// The number of operands that it writes, scratch included.
    const WRITES: usize;

    /// Hands each field's bytes to `put`: reads, then writes, then parameters.
    fn encode(&self, put: &mut impl FnMut(&[u8]));

    fn decode(fields: Fields) -> Self;
}

/// An operation whose type is not known.
#[derive(Clone, Copy)]
pub(crate) struct Fields<'a> {
    pub(crate) reads: &'a [Operand],
    pub(crate) writes: &'a [Operand],
    pub(crate) parameters: &'a [u8],
}

impl<'a> Fields<'a> {
    /// The bytes of so many reads, so many writes, and so many bytes of parameters. One check here saves one for each field.
    #[inline(always)]
    pub(crate) fn first(self, [reads, writes, parameters]: [usize; 3]) -> [&'a [u8]; 3] {
        if self.reads.len() < reads || self.writes.len() < writes || self.parameters.len() < parameters {
            damaged_plan();
        }
        [cast_slice(&self.reads[..reads]), cast_slice(&self.writes[..writes]), &self.parameters[..parameters]]
    }
}

/// Takes the next field off the front of `bytes`.
#[inline(always)]
pub(crate) fn next_field<T: Pod>(bytes: &mut &[u8]) -> T {
    const { assert!(size_of::<T>().is_multiple_of(4) && align_of::<T>() <= 4, "a plan is made of 32-bit words") };
    let (first, rest) = bytes.split_at(size_of::<T>());
    *bytes = rest;
    bytemuck::pod_read_unaligned(first)
}

/// Declares a struct that is an [`Operation`]. The fields under `reads` and `writes` are operands, or structs of them.
macro_rules! operation {
    (
        $(#[$about:meta])*
        $visibility:vis struct $name:ident $(<$generic:ident>)? {
            $(reads { $($(#[$read_about:meta])* $read:ident: $read_type:ty),* $(,)? })?
            $(writes { $($(#[$write_about:meta])* $write:ident: $write_type:ty),* $(,)? })?
            $(parameters { $($(#[$parameter_about:meta])* $parameter:ident: $parameter_type:ty),* $(,)? })?
        }
    ) => {
        $(#[$about])*
        #[derive(Clone, Copy)]
        $visibility struct $name $(<$generic>)? {
            $($($(#[$read_about])* $visibility $read: $read_type,)*)?
            $($($(#[$write_about])* $visibility $write: $write_type,)*)?
            $($($(#[$parameter_about])* $visibility $parameter: $parameter_type,)*)?
        }

        #[allow(unused_mut, unused_variables, reason = "an operation may lack reads, writes or parameters")]
        impl $(<$generic: bytemuck::Pod>)? $crate::plan::Operation for $name $(<$generic>)? {
            const READS: usize = (0 $($(+ size_of::<$read_type>())*)?) / size_of::<$crate::plan::Operand>();
            const WRITES: usize = (0 $($(+ size_of::<$write_type>())*)?) / size_of::<$crate::plan::Operand>();

            fn encode(&self, put: &mut impl FnMut(&[u8])) {
                $($(put(bytemuck::bytes_of(&self.$read));)*)?
                $($(put(bytemuck::bytes_of(&self.$write));)*)?
                $($(put(bytemuck::bytes_of(&self.$parameter));)*)?
            }

            #[inline(always)]
            fn decode(fields: $crate::plan::Fields) -> Self {
                let lengths = [Self::READS, Self::WRITES, 0 $($(+ size_of::<$parameter_type>())*)?];
                let [mut reads, mut writes, mut parameters] = fields.first(lengths);
                Self {
                    $($($read: $crate::plan::next_field(&mut reads),)*)?
                    $($($write: $crate::plan::next_field(&mut writes),)*)?
                    $($($parameter: $crate::plan::next_field(&mut parameters),)*)?
                }
            }
        }
    };
}
pub(crate) use operation;
