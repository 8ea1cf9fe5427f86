//! Stable Rust has no `cfg` for Arm's DSP instructions, so this tells them from the target's name.

fn main() {
    println!("cargo::rerun-if-changed=build.rs");
    println!("cargo::rustc-check-cfg=cfg(arm_dsp)");
    let target = std::env::var("TARGET").unwrap_or_default();
    if ["thumbv7em-", "thumbv7neon-", "armv7"].iter().any(|family| target.starts_with(family)) {
        println!("cargo::rustc-cfg=arm_dsp");
    }
}
