//! What a newcomer meets first: the help, and the answer to a mistyped command.

use std::fs;

use crate::harness::{Outcome, Scratch, command, edgerun, sample};

#[test]
fn help_opens_with_examples_and_then_the_everyday_options() {
    let help = edgerun(&["--help"]).succeeded().stdout;
    assert_eq!(help.lines().nth(2), Some("Examples:"), "{help}");

    let (_, options) = help.split_once("\nOptions:\n").unwrap();
    let (everyday, others) = options.split_once("\n\n").unwrap();
    let flags = everyday.lines().filter_map(|line| line.strip_prefix("      --")?.split(' ').next());
    assert_eq!(Vec::from_iter(flags), ["labels", "top", "threshold", "classes", "draw", "device", "json", "threads"]);
    assert!(others.contains("--place") && others.contains("--clock"), "{others}");
}

#[test]
fn the_examples_are_valid_command_lines() {
    let help = edgerun(&["--help"]).succeeded().stdout;
    let (_, examples) = help.split_once("Examples:\n").unwrap();
    for line in examples.lines().take_while(|line| !line.is_empty()) {
        let (example, _comment) = line.strip_prefix("  edgerun ").unwrap().split_once("  ").unwrap();
        // Clap refuses an unknown word before it reaches `--help`, and no device is touched.
        let words = Vec::from_iter(example.split(' ').chain(["--help"]));
        edgerun(&words).succeeded();
    }
}

#[test]
fn a_mistyped_command_gets_a_suggestion() {
    let model = sample("model.tflite");
    // The first release gave these exit codes: 3 for a missing model, and 2 for an option that `run` lacks.
    for (arguments, code, meant) in [
        (&["benhc", &model][..], 3, "bench"),
        (&["benhc", &model, "--runs", "5"], 2, "bench"),
        (&["docter"], 3, "doctor"),
        (&["Doctor"], 3, "doctor"),
        (&["device"], 3, "devices"),
        (&["--json", "inpsect", &model], 3, "inspect"),
    ] {
        edgerun(arguments).assert_fails(code, &[&format!("did you mean `edgerun {meant}`?")]);
    }
}

#[test]
fn other_mistakes_get_no_suggestion() {
    for (arguments, code, cause) in [
        (&["bench.tflite"][..], 3, "cannot read"),
        (&["./benhc"], 3, "cannot read"),
        (&["run", "benhc"], 3, "cannot read"),
        (&["yolo"], 3, "cannot read"),
        (&["bench"], 2, "<MODEL>"),
        (&["doctor", "--runs", "5"], 2, "--runs"),
    ] {
        let outcome = edgerun(arguments);
        outcome.assert_fails(code, &[cause]);
        assert!(!outcome.stderr.contains("did you mean `edgerun"), "{}", outcome.stderr);
    }
}

#[test]
fn a_model_whose_name_resembles_a_command_still_runs() {
    let scratch = Scratch::new();
    scratch.file("benhc", fs::read(sample("model.tflite")).unwrap());
    Outcome::of(command(&["benhc"]).current_dir(scratch.path(""))).succeeded();
}
