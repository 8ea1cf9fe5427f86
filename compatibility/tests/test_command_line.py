"""The release's flags, exit codes and JSON fields are all still there."""

import json

import pytest

from listing.build import RELEASE
from listing.outcomes import observe

OUTCOMES = json.loads((RELEASE / "outcomes.json").read_text())


def is_accepted(build, line):
    """Arguments are parsed in order, so `--help` is reached only if those before it are good. Nothing is run."""
    return build.run(f"{line} --help").returncode == 0


def test_every_flag_is_accepted(build):
    lines = (RELEASE / "flags.txt").read_text().splitlines()
    assert lines
    assert [line for line in lines if not is_accepted(build, line)] == []


@pytest.mark.parametrize("flag", ["--no-such-flag", "--json=1", "--threads", "--fit=no-such-value"])
def test_the_check_of_flags_notices_a_bad_one(build, flag):
    assert not is_accepted(build, f"edgerun run {flag}")


def still_fits(released, found):
    """A field that the release left null may have any type, and a whole number is a number too."""
    return released in (None, found) or (released, found) == ("number", "integer")


@pytest.mark.parametrize("command", OUTCOMES)
def test_exit_code_and_json_fields(build, command):
    released = OUTCOMES[command]
    found = observe(build, command, RELEASE)
    assert found["exit_code"] == released["exit_code"]
    assert released["fields"].keys() - found["fields"].keys() == set()
    retyped = {path: kind for path, kind in released["fields"].items() if not still_fits(kind, found["fields"][path])}
    assert retyped == {}
