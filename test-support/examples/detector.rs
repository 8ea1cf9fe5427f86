//! Writes the tiny detector to standard output.

use std::io::Write;

fn main() -> std::io::Result<()> {
    std::io::stdout().write_all(&edgerun_test_support::detector::model(false))
}
