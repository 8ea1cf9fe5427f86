//! Measures the model on the host, and hands the firmware its arena size, its operators and its goldens.

use std::collections::BTreeSet;
use std::error::Error;
use std::path::PathBuf;
use std::{env, fs};

use edgerun_core::{Model, OperatorSet, Planner, Target};
use edgerun_test_support::{npy_data, shared};

fn main() -> Result<(), Box<dyn Error>> {
    let folder = shared("corpus/mlperf_kws_i8").ok_or("the firmware needs ../shared/corpus/mlperf_kws_i8")?;
    println!("cargo::rerun-if-changed={}", folder.display());
    println!("cargo::rerun-if-changed=memory.x");
    println!("cargo::rustc-link-search={}", env::var("CARGO_MANIFEST_DIR")?);
    println!("cargo::rustc-link-arg=-Tlink.x");

    let path = folder.join("model.tflite");
    let bytes = fs::read(&path)?;
    let model = Model::parse(&bytes)?;
    let mut scratch = vec![0u128; Planner::scratch_length(&model)? / 16];
    let mut planner = Planner::new(model, OperatorSet::ALL, Target::small(), bytemuck::cast_slice_mut(&mut scratch))?;
    let mut operators = BTreeSet::new();
    planner.describe(&mut |lowered| {
        operators.extend(lowered.operator.map(|operator| {
            format!("Operator::of(OpCode::Builtin(Builtin::{}), Types::{:?})", operator.code(), operator.types())
        }));
    })?;
    let cases = ["case0", "case1"].map(|case| {
        let [input, expected] = ["input_0.npy", "expected_0.npy"].map(|file| npy_data(&folder.join(case).join(file)));
        format!("(&{input:?}, &{expected:?})")
    });

    let source = format!(
        "pub static MODEL: &[u8] = include_bytes!({path:?});
         pub const ARENA_BYTES: usize = {};
         pub const OPERATORS: OperatorSet = OperatorSet::new(&[{}]);
         pub static CASES: &[(&[u8], &[u8])] = &[{}];",
        planner.sizes().arena(),
        Vec::from_iter(operators).join(", "),
        cases.join(", "),
    );
    Ok(fs::write(PathBuf::from(env::var("OUT_DIR")?).join("measured.rs"), source)?)
}
