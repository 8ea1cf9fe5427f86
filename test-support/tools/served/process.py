"""A server's process."""

import re
import subprocess
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from tempfile import NamedTemporaryFile

from ..frigate.peers import PATIENCE_S, Server, require


@contextmanager
def serving(command: Sequence[str]) -> Iterator[Server]:
    """The server that `command` starts, once it listens at each of its addresses."""
    count = sum(word in ("--http", "--zmq") for word in command)
    with NamedTemporaryFile("w") as file:
        log, process = Path(file.name), subprocess.Popen(command, stderr=file)
        try:
            deadline = time.monotonic() + PATIENCE_S
            while len(endpoints := re.findall(r"^listening on (.+)\n", log.read_text(), re.MULTILINE)) < count:
                require(process.poll() is None and time.monotonic() < deadline, f"no server: {log.read_text()}")
                time.sleep(0.01)
            yield Server(process, log, endpoints)
            if process.poll() is None:
                process.terminate()
                require(process.wait(PATIENCE_S) == 0, f"no clean end: {log.read_text()}")
        finally:
            process.kill()
