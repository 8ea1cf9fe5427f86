//! How the core that runs this thread issues instructions. Cores with one instruction set share their packed weights,
//! so this can be asked anew for each band, on whichever core a thread happens to be.

/// What the order of a micro-kernel's instructions is chosen by.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[cfg_attr(
    not(all(feature = "std", feature = "tuned", target_arch = "aarch64", target_os = "linux")),
    allow(dead_code)
)]
pub(crate) enum Pipeline {
    /// Any core that has no order of its own here.
    Other,
    CortexA53,
    CortexA55,
}

#[cfg(not(all(feature = "std", feature = "tuned", target_arch = "aarch64", target_os = "linux")))]
impl Pipeline {
    pub(crate) fn detect() {}

    pub(crate) fn current() -> Self {
        Self::Other
    }
}

#[cfg(all(feature = "std", feature = "tuned", target_arch = "aarch64", target_os = "linux"))]
mod linux {
    use std::sync::OnceLock;

    use super::{Cores, Pipeline};

    static CORES: OnceLock<Cores> = OnceLock::new();

    unsafe extern "C" {
        safe fn sched_getcpu() -> core::ffi::c_int;
    }

    impl Pipeline {
        /// Reads what cores there are, once. It allocates, which [`Pipeline::current`] must not.
        pub(crate) fn detect() {
            CORES.get_or_init(|| Cores::parse(&std::fs::read_to_string("/proc/cpuinfo").unwrap_or_default()));
        }

        pub(crate) fn current() -> Self {
            CORES.get().map_or(Self::Other, |cores| cores.pipeline(|| sched_getcpu() as u32))
        }
    }
}

/// The cores of each kind, with one bit for each of the first 64.
#[cfg(any(test, all(feature = "std", feature = "tuned", target_arch = "aarch64", target_os = "linux")))]
#[derive(Default)]
struct Cores {
    a53: u64,
    a55: u64,
    all: u64,
}

#[cfg(any(test, all(feature = "std", feature = "tuned", target_arch = "aarch64", target_os = "linux")))]
impl Cores {
    fn parse(cpuinfo: &str) -> Self {
        const ARM: &str = "0x41";
        const QUALCOMM: &str = "0x51";
        let mut cores = Self::default();
        let mut bit = 0;
        let mut implementer = "";
        for (key, value) in cpuinfo.lines().filter_map(|line| line.split_once(':')) {
            match (key.trim_ascii(), implementer, value.trim_ascii()) {
                ("processor", _, number) => {
                    bit = number.parse().ok().and_then(|number| 1u64.checked_shl(number)).unwrap_or(0);
                    cores.all |= bit;
                }
                ("CPU implementer", _, name) => implementer = name,
                // Qualcomm's Kryo Silver cores are Arm's under another number.
                ("CPU part", ARM, "0xd03") | ("CPU part", QUALCOMM, "0x801") => cores.a53 |= bit,
                ("CPU part", ARM, "0xd05") | ("CPU part", QUALCOMM, "0x803" | "0x805") => cores.a55 |= bit,
                _ => {}
            }
        }
        cores
    }

    /// `current` gives the number of the thread's core. That can take a system call, so it is asked only if cores differ.
    fn pipeline(&self, current: impl FnOnce() -> u32) -> Pipeline {
        let are_alike = [self.a53, self.a55].iter().all(|&kind| kind == 0 || kind == self.all);
        let candidates = if are_alike { self.all } else { 1u64.checked_shl(current()).unwrap_or(0) };
        if candidates & self.a53 != 0 {
            Pipeline::CortexA53
        } else if candidates & self.a55 != 0 {
            Pipeline::CortexA55
        } else {
            Pipeline::Other
        }
    }
}

#[cfg(test)]
mod tests {
    use std::format;
    use std::string::String;

    use super::*;

    fn board(parts: &[&str]) -> Cores {
        let describe = |(number, part)| {
            format!("processor\t: {number}\nBogoMIPS\t: 48.00\nCPU implementer\t: 0x41\nCPU part\t: {part}\n\n")
        };
        Cores::parse(&String::from_iter(parts.iter().enumerate().map(describe)))
    }

    #[test]
    fn each_core_of_a_mixed_board_has_its_own_pipeline() {
        let rk3588 = board(&["0xd05", "0xd05", "0xd0b", "0xd0b"]);
        let found = [0, 1, 2, 3, 64, u32::MAX].map(|core| rk3588.pipeline(|| core));
        assert_eq!(found[..2], [Pipeline::CortexA55; 2]);
        assert_eq!(found[2..], [Pipeline::Other; 4]);
    }

    /// `.ci/as-core` names the core that it claims. If the claim were lost, no test would reach that core's kernels.
    #[test]
    fn an_emulated_core_is_recognized() {
        Pipeline::detect();
        match std::env::var("EMULATED_CORE").as_deref() {
            Ok("cortex-a53") => assert_eq!(Pipeline::current(), Pipeline::CortexA53),
            Ok("cortex-a55") => assert_eq!(Pipeline::current(), Pipeline::CortexA55),
            _ => assert!(cfg!(target_arch = "aarch64") || Pipeline::current() == Pipeline::Other),
        }
    }

    #[test]
    fn a_board_of_one_kind_is_never_asked_for_the_core() {
        for (parts, expected) in
            [(&["0xd03"; 4][..], Pipeline::CortexA53), (&["0xd08"; 4], Pipeline::Other), (&[], Pipeline::Other)]
        {
            assert_eq!(board(parts).pipeline(|| unreachable!()), expected);
        }
    }
}
