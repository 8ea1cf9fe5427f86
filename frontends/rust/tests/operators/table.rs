//! What follows from the table of operators.

use std::collections::BTreeSet;
use std::{env, fs};

use edgerun_core::host::LoweredModel;
use edgerun_core::{Model, Operator, OperatorSet, Planner, Target};
use edgerun_test_support::generated;

#[test]
fn every_row_has_a_model() {
    let mut unused = BTreeSet::from_iter(Operator::ALL.iter().map(|row| format!("{row:?}")));
    assert_eq!(unused.len(), Operator::ALL.len(), "a row is there twice");
    for model in generated() {
        let model = Model::parse(&model.bytes).unwrap();
        let mut scratch = vec![0u128; Planner::scratch_length(&model).unwrap() / 16];
        let scratch = bytemuck::cast_slice_mut(&mut scratch);
        let lowered = LoweredModel::new(model, OperatorSet::ALL, Target::reference().into(), scratch, &mut |_| {});
        for operator in lowered.unwrap().compile().unwrap().operators() {
            unused.remove(&format!("{:?}", operator.operator.unwrap()));
        }
    }
    assert!(unused.is_empty(), "the differential generator needs recipes for {unused:?}");
}

#[test]
fn the_manual_lists_the_table() {
    const HEADING: &str = "\n## The table\n";
    let operators = Vec::from_iter(Operator::ALL.chunk_by(|a, b| a.code() == b.code()));
    let columns = "| Operator | Types |\n| --- | --- |\n";
    let mut table = format!("{HEADING}\n{} operators.\n\n### Common\n\n{columns}", operators.len());
    for rows in operators {
        if rows[0].code() == Operator::ALL[Operator::COMMON.len()].code() {
            table += &format!("\n### Rare\n\n{columns}");
        }
        let types = Vec::from_iter(rows.iter().map(|row| format!("`{}`", row.types())));
        table += &format!("| {} | {} |\n", rows[0].code(), types.join(", "));
    }
    let path = concat!(env!("CARGO_MANIFEST_DIR"), "/../../docs/operators.md");
    let page = fs::read_to_string(path).unwrap().replace("\r\n", "\n");
    let current = page.split(HEADING).next().unwrap().to_owned() + &table;
    if env::var_os("UPDATE_DOCS").is_some() {
        return fs::write(path, current).unwrap();
    }
    assert!(
        page == current,
        "docs/operators.md is out of date: run `UPDATE_DOCS=1 cargo test -p edgerun --test operators`"
    );
}
