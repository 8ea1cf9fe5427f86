//! What the fast kernels are written with. A function gets its instruction set from the one that it is inlined into, so
//! most of these see to it that a closure is.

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

/// `core::array::from_fn`, with or without the length.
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

/// A closure to bind with `let`.
macro_rules! inlined {
    ($closure:expr $(,)?) => {
        core::convert::identity(
            #[inline(always)]
            $closure,
        )
    };
}

/// Runs `$body` with `$index` from 0 to 7, below the constant `$count`. Written out, so that sums stay in registers.
macro_rules! unrolled {
    ($index:ident < $count:expr => $body:expr) => {
        unrolled!($index < $count => $body; 0 1 2 3 4 5 6 7)
    };
    ($index:ident < $count:expr => $body:expr; $($value:literal)*) => {{$(
        if const { let count: usize = $count; count > $value } {
            let $index = core::convert::identity::<usize>($value);
            $body;
        }
    )*}};
}

/// Evaluates `$body` with `$simd` bound to the implementation for `$cpu` without dot products, and enabled.
macro_rules! dispatch {
    ($cpu:expr, |$simd:ident| $body:expr) => {
        choose!(plain $cpu, |$simd| enabled!($simd, $body))
    };
}

/// Evaluates a body that enables the instructions itself, with all that `$cpu` has or with the `plain` ones.
macro_rules! choose {
    (plain $cpu:expr, |$simd:ident| $body:expr) => {
        match $cpu {
            #[cfg(target_arch = "x86_64")]
            cpu if let Some($simd) = $crate::x86::Avx512::new(cpu) => $body,
            #[cfg(target_arch = "x86_64")]
            cpu if let Some($simd) = $crate::x86::Ymm::at_least(cpu) => $body,
            #[cfg(target_arch = "x86_64")]
            cpu if let Some($simd) = $crate::x86::Sse::new(cpu) => $body,
            #[cfg(target_arch = "aarch64")]
            cpu if let Some($simd) = $crate::aarch64::Neon::at_least(cpu) => $body,
            #[cfg(target_arch = "arm")]
            cpu if let Some($simd) = $crate::fast::portable::Portable::neon(cpu) => $body,
            _ => {
                let $simd = $crate::fast::portable::Portable::PLAIN;
                $body
            }
        }
    };
    ($cpu:expr, |$simd:ident| $body:expr) => {
        match $cpu {
            #[cfg(target_arch = "x86_64")]
            cpu if let Some($simd) = $crate::x86::Avx512::new(cpu) => $body,
            #[cfg(target_arch = "x86_64")]
            cpu if let Some($simd) = $crate::x86::Ymm::<true>::new(cpu) => $body,
            #[cfg(target_arch = "x86_64")]
            cpu if let Some($simd) = $crate::x86::Ymm::<false>::new(cpu) => $body,
            #[cfg(target_arch = "x86_64")]
            cpu if let Some($simd) = $crate::x86::Sse::new(cpu) => $body,
            #[cfg(target_arch = "aarch64")]
            cpu if let Some($simd) = $crate::aarch64::Neon::<8>::new(cpu) => $body,
            #[cfg(target_arch = "aarch64")]
            cpu if let Some($simd) = $crate::aarch64::Neon::<4>::new(cpu) => $body,
            #[cfg(target_arch = "aarch64")]
            cpu if let Some($simd) = $crate::aarch64::Neon::<0>::new(cpu) => $body,
            #[cfg(target_arch = "arm")]
            cpu if let Some($simd) = $crate::fast::portable::Portable::neon(cpu) => $body,
            _ => {
                let $simd = $crate::fast::portable::Portable::PLAIN;
                $body
            }
        }
    };
}

/// Evaluates `$body`, which is plain Rust, where the compiler may vectorize it with the widest registers of `$cpu`.
macro_rules! vectorized {
    ($cpu:expr, $body:expr) => {
        match $cpu {
            #[cfg(target_arch = "x86_64")]
            cpu if let Some(simd) = $crate::x86::Avx512::new(cpu) => enabled!(simd, $body),
            #[cfg(target_arch = "x86_64")]
            cpu if let Some(simd) = $crate::x86::Ymm::at_least(cpu) => enabled!(simd, $body),
            _ => $body,
        }
    };
}

/// Defines methods of `Simd` whose bodies use the instruction set on values alone, and touch no memory by pointer.
#[cfg(any(target_arch = "x86_64", target_arch = "aarch64"))]
macro_rules! register_methods {
    ($self:ident; $(fn $name:ident $(<const $flag:ident: $kind:ty>)? ($($argument:ident: $type:ty),*) -> $result:ty $body:block)*) => {$(
        #[inline(always)]
        #[allow(unused_unsafe)]
        fn $name $(<const $flag: $kind>)? ($self, $($argument: $type),*) -> $result {
            // SAFETY: `self` proves that the CPU has these instructions, and they have no other condition.
            unsafe { $body }
        }
    )*};
}
