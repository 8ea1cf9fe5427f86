//! Compiles the functions that stable Rust cannot express, and gives the shared library its name and its symbol versions.

use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, fs};

/// Programs that were linked with Google's libraries ask for these versions: TensorFlow Lite's, and then libedgetpu's.
const VERSIONS: [(&str, &[&str]); 2] = [("VERS_1.0", &["TfLite"]), ("VER_1.0", &["edgetpu_", "tflite_plugin_"])];

fn main() {
    println!("cargo::rerun-if-changed=src/report.c");
    println!("cargo::rerun-if-changed=include");
    cc::Build::new().file("src/report.c").compile("edgerun_report");
    if env::var("CARGO_CFG_TARGET_OS").is_ok_and(|system| system == "linux") {
        link_with("-Wl,-soname,libedgerun.so");
        add_symbol_versions();
    }
}

fn link_with(argument: &str) {
    println!("cargo::rustc-cdylib-link-arg={argument}");
}

/// rustc passes a version script of its own, and GNU ld takes no second one. lld does, and zig takes the last.
fn add_symbol_versions() {
    let functions = declared_functions(Path::new("include"));
    let links_with_zig = env::var("RUSTC_LINKER").is_ok_and(|linker| linker.contains("zig"));
    if !links_with_zig {
        let Some(lld) = folder_of_lld() else {
            return println!("cargo::warning=this Rust has no lld, so libedgerun.so gets no symbol versions");
        };
        link_with("-fuse-ld=lld");
        link_with(&format!("-B{}", lld.display()));
    }
    let mut script = String::new();
    for (version, prefixes) in VERSIONS {
        let patterns = String::from_iter(prefixes.iter().map(|prefix| format!("{prefix}*; ")));
        script += &format!("{version} {{ global: {patterns}local: *; }};\n");
        if !links_with_zig {
            // A name in rustc's script outranks a pattern in this one, and a name with a version outranks both.
            let own = functions.iter().filter(|name| prefixes.iter().any(|prefix| name.starts_with(prefix)));
            own.for_each(|name| link_with(&format!("-Wl,--undefined={name}@@{version}")));
        }
    }
    let path = PathBuf::from(env::var_os("OUT_DIR").expect("cargo sets it")).join("versions.map");
    fs::write(&path, script).expect("the build folder can be written");
    link_with(&format!("-Wl,--version-script={}", path.display()));
}

fn folder_of_lld() -> Option<PathBuf> {
    let sysroot = Command::new(env::var_os("RUSTC")?).args(["--print", "sysroot"]).output().ok()?.stdout;
    let tools = Path::new(str::from_utf8(&sysroot).ok()?.trim()).join("lib/rustlib").join(env::var_os("HOST")?);
    Some(tools.join("bin/gcc-ld")).filter(|folder| folder.is_dir())
}

/// Each name that stands right before a parenthesis in the headers below `path`.
fn declared_functions(path: &Path) -> Vec<String> {
    if let Ok(entries) = fs::read_dir(path) {
        return entries.flatten().flat_map(|entry| declared_functions(&entry.path())).collect();
    }
    let header = fs::read_to_string(path).expect("the headers are text");
    let before_parentheses = header.split_inclusive('(').filter_map(|text| text.strip_suffix('('));
    let last_word =
        |text: &str| text.rsplit(|letter: char| !letter.is_alphanumeric() && letter != '_').next().map(Into::into);
    before_parentheses.filter_map(last_word).collect()
}
