import os
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[3]


def needed(is_there, what):
    if not is_there:
        assert "CI" not in os.environ, f"{what} is missing, and CI skips nothing"
        pytest.skip(f"{what} is missing")


@pytest.fixture
def sample():
    return ROOT / "examples/sample"


@pytest.fixture
def signatures():
    return ROOT / "test-support/signatures.tflite"


@pytest.fixture
def variables():
    return ROOT / "test-support/variables.tflite"


@pytest.fixture
def corpus():
    needed((ROOT / "../shared/corpus").is_dir(), "../shared/corpus")
    return ROOT / "../shared/corpus"


@pytest.fixture
def litert():
    try:
        from ai_edge_litert import interpreter
    except ImportError:
        needed(False, "ai-edge-litert")
    return interpreter
