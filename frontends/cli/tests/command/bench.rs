use crate::harness::{edgerun, sample};

#[test]
fn json_has_the_figures_and_the_setup() {
    let model = sample("model.tflite");
    let report = edgerun(&["bench", &model, "--runs", "7", "--isa", "portable", "--threads", "2", "--json"]).json();
    assert_eq!([&report["device"], &report["isa"]], ["cpu", "portable"]);
    assert_eq!([&report["runs"], &report["threads"]], [7, 2]);
    for field in ["load_us", "first_us", "median_us", "p99_us", "arena_bytes"] {
        assert!(report[field].is_number(), "{field} in {report}");
    }
    assert!(report.get("profile").is_none());
}

#[test]
fn the_shortest_time_still_gives_one_run() {
    let report =
        edgerun(&["bench", &sample("model.tflite"), &sample("input.npy"), "--seconds", "1e-9", "--json"]).json();
    assert_eq!(report["runs"], 1);
}

#[test]
fn the_profile_has_a_row_for_each_operator() {
    let arguments = ["bench", &sample("model.tflite"), "--runs", "3", "--profile", "--json"];
    let report = edgerun(&arguments).json();
    let operators = report["profile"].as_array().unwrap();
    assert_eq!((operators.len(), operators[0]["op"].as_str()), (12, Some("CONV_2D")));
    let shares: f64 = operators.iter().map(|operator| operator["share"].as_f64().unwrap()).sum();
    assert!((shares - 1.0).abs() < 1e-9, "{shares}");
    for operator in operators {
        assert_eq!(
            operator["peak_gmacs_per_s"].as_f64().is_some_and(|peak| peak > 0.0),
            operator["macs"] != 0,
            "{operator}"
        );
    }

    let text = edgerun(&arguments[..5]).succeeded().stdout;
    assert!(
        text.contains("GMAC/s") && text.contains("of peak") && text.contains(operators[0]["kernel"].as_str().unwrap()),
        "{text}"
    );
}

#[test]
fn a_soak_names_its_answer_and_fails_if_an_awaited_loss_never_comes() {
    let soak =
        |flags: &[&str]| edgerun(&[&["soak", &sample("model.tflite"), "--seconds", "0.05", "--json"], flags].concat());
    let [first, same, other] =
        [["--threads", "1"], ["--threads", "2"], ["--seed", "1"]].map(|flags| soak(&flags).json());
    assert!(first["answer_sha256"] == same["answer_sha256"] && first["answer_sha256"] != other["answer_sha256"]);
    assert!(first["runs"].as_u64().unwrap() > 0 && first["wrong_answers"] == 0 && first["losses"] == 0);
    let outcome = soak(&["--until-recovered"]);
    assert!(outcome.code == Some(1) && outcome.stderr.contains("was never lost"));
    assert!(outcome.stderr.lines().any(|line| line == r#"{"event":"started"}"#), "{}", outcome.stderr);
}
