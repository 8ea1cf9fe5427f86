//! What the fast kernels are written with.
//!
//! A function gets its instruction set from the one that it is inlined into, so most of these macros see to it that a
//! closure is inlined. Their arguments are ordinary expressions, which lets rustfmt format the code inside them.

/// Evaluates `$body` where the instructions of `$simd` can be inlined.
macro_rules! enabled {
    ($simd:expr, $body:expr $(,)?) => {
        $crate::fast::simd::Simd::enable(
            $simd,
            #[inline(always)]
            || $body,
        )
    };
}

/// Builds an array as `core::array::from_fn` does, but always inlined. The length may be given first.
macro_rules! each {
    (|$index:pat_param| $body:expr $(,)?) => {
        $crate::fast::simd::each(
            #[inline(always)]
            |$index| $body,
        )
    };
    ($length:expr, |$index:pat_param| $body:expr $(,)?) => {
        $crate::fast::simd::each::<_, { $length }>(
            #[inline(always)]
            |$index| $body,
        )
    };
}

/// Makes a closure that is always inlined, where Rust allows no attribute: in a `let`.
macro_rules! inlined {
    ($closure:expr $(,)?) => {
        core::convert::identity(
            #[inline(always)]
            $closure,
        )
    };
}

/// Writes out `for $index in 0..$count`, for a constant count of up to 4.
///
/// An array stays in registers only if every index into it is a constant, and the compiler does not unroll long bodies.
macro_rules! unroll4 {
    ($count:expr, |$index:ident| $body:expr $(,)?) => {
        unroll!([0 1 2 3], $count, $index, $body)
    };
}

/// Writes out `for $index in 0..$count`, for a constant count of up to 8. It takes longer to compile than `unroll4!`.
macro_rules! unroll8 {
    ($count:expr, |$index:ident| $body:expr $(,)?) => {
        unroll!([0 1 2 3 4 5 6 7], $count, $index, $body)
    };
}

macro_rules! unroll {
    ([$($value:literal)*], $count:expr, $index:ident, $body:expr) => {{
        debug_assert!(const { let count: usize = $count; count <= [$($value),*].len() });
        $(if const { let count: usize = $count; count > $value } {
            // Hidden from the lint against constant indices out of bounds, which does not see the condition.
            let $index = core::convert::identity::<usize>($value);
            $body;
        })*
    }};
}

/// Evaluates `$body` with `$simd` bound to the best implementation of a trait that `$cpu` can run. The body is compiled
/// once for each, and must enable the instructions itself.
///
/// These are the only lists of instruction sets. Where newer instructions add nothing to a trait, its list has only the
/// older type, and the CPUs share that code.
macro_rules! choose {
    // Also for `DepthwiseF32`.
    (Simd, $cpu:expr, |$simd:ident| $body:expr $(,)?) => {
        first_of!($cpu, |$simd| $body, [
            "x86_64": x86::Avx512::new,
            "x86_64": x86::Avx2::at_least,
            "x86_64": x86::Sse::new,
            "aarch64": aarch64::PlainNeon::at_least,
            "arm": arm::Neon32::new,
        ], {
            let $simd = $crate::fast::portable::Portable::PLAIN;
            $body
        })
    };
    // Also for `GemmF32`, on `Simd::Plain`. `NeonI8mm` is here for the shape of its tile.
    (GemmI16, $cpu:expr, |$simd:ident| $body:expr $(,)?) => {
        first_of!($cpu, |$simd| $body, [
            "x86_64": x86::Avx512::new,
            "x86_64": x86::AvxVnni::new,
            "x86_64": x86::Avx2::new,
            "x86_64": x86::Sse::new,
            "aarch64": aarch64::NeonI8mm::new,
            "aarch64": aarch64::PlainNeon::at_least,
            "arm": arm::Neon32::new,
        ], {
            let $simd = $crate::fast::portable::Portable::PLAIN;
            $body
        })
    };
    (DepthwiseI16, $cpu:expr, |$simd:ident| $body:expr $(,)?) => {
        first_of!($cpu, |$simd| $body, [
            "x86_64": x86::Avx512::new,
            "x86_64": x86::AvxVnni::new,
            "x86_64": x86::Avx2::new,
            "x86_64": x86::Sse::new,
            "aarch64": aarch64::PlainNeon::at_least,
            "arm": arm::Neon32::new,
        ], {
            let $simd = $crate::fast::portable::Portable::PLAIN;
            $body
        })
    };
    (GemmI8, $cpu:expr, |$simd:ident| $body:expr $(,)?) => {
        first_of!($cpu, |$simd| $body, [
            "x86_64": x86::Avx512::new,
            "x86_64": x86::AvxVnni::new,
            "aarch64": aarch64::NeonI8mm::new,
            "aarch64": aarch64::NeonDot::new,
            "aarch64": aarch64::PlainNeon::new,
        ], $crate::fast::micro_kernel::missing())
    };
    (NibbleDot, $cpu:expr, |$simd:ident| $body:expr $(,)?) => {
        first_of!($cpu, |$simd| $body, [
            "x86_64": x86::Avx512::new,
            "x86_64": x86::Avx2::at_least,
            "x86_64": x86::Sse::new,
            "aarch64": aarch64::NeonDot::at_least,
            "aarch64": aarch64::PlainNeon::new,
            "arm": arm::Neon32::new,
        ], {
            let $simd = $crate::fast::portable::Portable::PLAIN;
            $body
        })
    };
    (SlidingI16, $cpu:expr, |$simd:ident| $body:expr $(,)?) => {
        first_of!($cpu, |$simd| $body, [
            "aarch64": aarch64::PlainNeon::new,
        ], $crate::fast::micro_kernel::missing())
    };
    (DepthwiseI8, $cpu:expr, |$simd:ident| $body:expr $(,)?) => {
        first_of!($cpu, |$simd| $body, [
            "x86_64": x86::Avx512::new,
            "x86_64": x86::AvxVnni::new,
            "aarch64": aarch64::NeonDot::at_least,
        ], $crate::fast::micro_kernel::missing())
    };
}

/// Evaluates `$body` with what the first of the constructors gives for `$cpu`, or else `$otherwise`.
macro_rules! first_of {
    ($cpu:expr, |$simd:ident| $body:expr, [$($arch:literal: $($constructor:ident)::+,)*], $otherwise:expr) => {
        match $cpu {
            $(
                #[cfg(target_arch = $arch)]
                cpu if let Some($simd) = $crate::$($constructor)::+(cpu) => $body,
            )*
            _ => $otherwise,
        }
    };
}

/// Evaluates `$body` with `$simd` bound to the `Simd` of `$cpu`, and its instructions enabled.
macro_rules! dispatch {
    ($cpu:expr, |$simd:ident| $body:expr $(,)?) => {
        choose!(Simd, $cpu, |$simd| enabled!($simd, $body))
    };
}

/// Evaluates `$body`, which is plain Rust, where the compiler may vectorize it with the widest registers of `$cpu`.
macro_rules! vectorized {
    ($cpu:expr, $body:expr $(,)?) => {
        first_of!($cpu, |simd| enabled!(simd, $body), [
            "x86_64": x86::Avx512::new,
            "x86_64": x86::Avx2::at_least,
        ], $body)
    };
}

/// Defines a table of `Simd` methods that are one expression each, on registers alone. A method that touches memory
/// through a pointer, or takes more than a line, is written out.
#[cfg(any(target_arch = "x86_64", target_arch = "aarch64"))]
macro_rules! register_methods {
    ($(fn $name:ident($($argument:ident: $type:ty),*) -> $result:ty = $body:expr;)*) => {$(
        #[inline(always)]
        #[allow(unused_unsafe)]
        fn $name(self, $($argument: $type),*) -> $result {
            // SAFETY: `self` proves that the CPU has these instructions, and they have no other condition.
            unsafe { $body }
        }
    )*};
}
