import os
import shutil
from pathlib import Path

import pytest

from listing.build import RELEASE, Build


@pytest.fixture(scope="session")
def build():
    return Build(Path(os.environ["EDGERUN_BUILD"]))


@pytest.fixture
def stored(tmp_path):
    """A copy of the files that the release wrote."""
    return shutil.copytree(RELEASE, tmp_path / "stored")
