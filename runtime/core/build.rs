//! Sets `cfg(host)`, under which the planner has an allocator and keeps the whole graph. Under `cfg(full_host)` it also
//! takes strings and sizes that depend on the data, and under `cfg(tuned_host)` it spends memory and code on speed.

use std::env;

fn main() {
    println!("cargo::rerun-if-changed=build.rs");
    println!("cargo::rustc-check-cfg=cfg(host, full_host, tuned_host)");
    // Cargo's first resolver gives firmware the features that its build script asks for, and firmware has no allocator.
    let is_bare_metal = env::var("CARGO_CFG_TARGET_OS").is_ok_and(|system| system == "none");
    if env::var_os("CARGO_FEATURE_HOST").is_some() && !is_bare_metal {
        println!("cargo::rustc-cfg=host");
        if env::var_os("CARGO_FEATURE_FULL_HOST").is_some() {
            println!("cargo::rustc-cfg=full_host");
        }
        if env::var_os("CARGO_FEATURE_TUNED").is_some() {
            println!("cargo::rustc-cfg=tuned_host");
        }
    }
}
