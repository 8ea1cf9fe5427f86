"""The programs and libraries of one build."""

import importlib
import os
import shlex
import shutil
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
RELEASE = ROOT / "compatibility/43d761e"
# Only keeps a broken build from hanging the tests.
PATIENCE_S = 120


@dataclass
class Build:
    folder: Path

    def run(self, command: str, within: Path = ROOT) -> subprocess.CompletedProcess[str]:
        """Runs a line of shell, in which `edgerun` and `edgerun-hil` are this build's."""
        environment = {name: value for name, value in os.environ.items() if not name.startswith("EDGERUN_")}
        # edgerun finds the back ends' libraries in the Python environment that is on the path.
        environment["PATH"] = f"{self.folder}:{Path(sys.executable).parent}:{os.defpath}"
        return subprocess.run(
            ["sh", "-c", command],
            cwd=within,
            env=environment,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
            timeout=PATIENCE_S,
        )

    def output(self, *words: str | Path, within: Path = ROOT) -> str:
        """What a command that must succeed prints."""
        outcome = self.run(shlex.join(map(str, words)), within)
        if outcome.returncode != 0:
            raise RuntimeError(f"{words} exited with {outcome.returncode}: {outcome.stderr}")
        return outcome.stdout

    def install_python_package(self, site: Path) -> None:
        """Makes `import edgerun` give the checkout's package, with this build of its native part."""
        shutil.copytree(ROOT / "frontends/python/edgerun", site / "edgerun")
        shutil.copy(self.folder / "lib_native.so", site / "edgerun/_native.abi3.so")
        sys.path.insert(0, str(site))
        importlib.invalidate_caches()
