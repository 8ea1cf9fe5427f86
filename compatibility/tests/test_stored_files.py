"""What users stored with the release opens whole."""

import json
import tomllib

import numpy as np
import pytest

from listing.build import RELEASE
from tools.frigate.peers import Client, serving

GOLDENS = sorted(str(path.relative_to(RELEASE)) for path in RELEASE.glob("rig/corpus/*/*/*expected_*.npy"))


def run_rig(build, stored, flags):
    """The exit code, and the rows."""
    outcome = build.run(f"edgerun-hil run rig/rig.toml --corpus rig/corpus --json rows.json {flags}", stored)
    assert (stored / "rows.json").exists(), outcome.stderr
    return outcome.returncode, json.loads((stored / "rows.json").read_text())


def test_the_rig_passes_against_its_corpus_and_its_baseline(build, stored):
    code, rows = run_rig(build, stored, "--targets host")
    assert code == 0
    suites = ["goldens", "parity", "latency", "soak"]
    expected = {(model, suite, "passed") for model in ["detector", "stateful"] for suite in suites}
    assert {(row["model"], row["suite"], row["status"]) for row in rows} == expected
    assert (stored / "rig/set-up").exists() and (stored / "rig/torn-down").exists()


def test_every_target_of_the_rig_is_read(build, stored):
    targets = tomllib.loads((stored / "rig/rig.toml").read_text())["target"]
    # Only the first two targets take this model, so the others are reported without being started.
    _, rows = run_rig(build, stored, "--only stateful")
    assert {row["target"] for row in rows} == {target["name"] for target in targets}
    assert {row["status"] for row in rows if row["target"] not in ("host", "goldens-only")} == {"skipped"}


def test_a_compiled_model_in_the_corpus_is_found(build, stored):
    _, rows = run_rig(build, stored, "--targets absent-stick")
    assert [(row["model"], row["status"]) for row in rows] == [("detector_edgetpu", "no-device")]


@pytest.mark.parametrize("golden", GOLDENS)
def test_every_golden_is_compared(build, stored, golden):
    np.save(stored / golden, np.load(stored / golden) + 1)
    code, rows = run_rig(build, stored, "--targets goldens-only")
    assert code == 1
    assert [row["model"] for row in rows if not row["passed"]] == [golden.split("/")[2]]


def test_the_manifest_gives_the_tolerance(build, stored):
    manifest = stored / "rig/corpus/manifest.json"
    (entry,) = json.loads(manifest.read_text())
    golden = stored / "rig/corpus" / entry["name"] / "case0/expected_0.npy"
    np.save(golden, np.load(golden) + np.float32(entry["tolerance"]["atol"][0] / 2))
    assert run_rig(build, stored, "--targets goldens-only")[0] == 0
    manifest.unlink()
    assert run_rig(build, stored, "--targets goldens-only")[0] == 1


def test_an_update_of_the_baseline_keeps_what_it_did_not_measure(build, stored):
    def entries():
        return {entry["model"]: entry for entry in json.loads(baseline.read_text())["entries"]}

    baseline = stored / "rig/rig.baseline.json"
    before = entries()
    written = baseline.stat().st_mtime_ns
    assert run_rig(build, stored, "--targets host --only detector --update-baseline")[0] == 0
    assert baseline.stat().st_mtime_ns != written
    assert entries()["stateful"].items() >= before["stateful"].items()


@pytest.mark.parametrize("name", ["format-1.jsonl", "format-2.jsonl"])
def test_every_record_of_a_trace_is_replayed(build, name):
    trace = RELEASE / "traces" / name
    kinds = [json.loads(line)["t"] for line in trace.read_text().splitlines()]
    summary = build.output("edgerun-hil", "replay", trace, "--models", RELEASE / "models")
    counts = f"{kinds.count('control')} control transfers, {kinds.count('bulk_out')} messages"
    assert f" {counts}, {kinds.count('result')} inference(s)" in summary


def test_serve_starts_with_the_upload_that_the_release_kept(build, stored):
    # The detector's output is its picture's first bytes: six rows of 21 cells.
    picture = np.zeros((32, 32, 3), np.uint8)
    centre_x, centre_y, width, height, first_score, second_score = (21 * row for row in range(6))
    picture.flat[[centre_x, centre_y, width, height, first_score, second_score]] = [100, 50, 40, 20, 0, 200]
    with serving(
        str(build.folder / "edgerun"), "--device", "cpu", "--state-dir", str(stored / "serve-state")
    ) as server:
        best = Client(server.endpoints[0]).detect(picture)[0]
    assert best[0] == 1
    assert list(np.round(best[1:] * 255)) == [200, 40, 80, 60, 120]
