//! Compiles the one function that stable Rust cannot express, and names the shared library.

fn main() {
    println!("cargo::rerun-if-changed=src/report.c");
    cc::Build::new().file("src/report.c").compile("edgerun_report");
    if std::env::var("CARGO_CFG_TARGET_OS").is_ok_and(|system| system == "linux") {
        println!("cargo::rustc-cdylib-link-arg=-Wl,-soname,libedgerun.so");
    }
}
