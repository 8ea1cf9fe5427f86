"""A server's process, and a client of Frigate's protocol."""

import json
import re
import subprocess
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
import zmq
from numpy.typing import NDArray

# Only keeps a broken run from hanging.
PATIENCE_S = 30


def require(condition: object, what: str) -> None:
    if not condition:
        raise SystemExit(f"FAILED: {what}")


@dataclass
class Server:
    process: "subprocess.Popen[bytes]"
    log: Path
    endpoints: list[str]

    def loads(self) -> int:
        return len(re.findall(r"^loaded ", self.log.read_text(), re.MULTILINE))

    def resident_kb(self) -> int:
        return int(Path(f"/proc/{self.process.pid}/status").read_text().split("VmRSS:")[1].split()[0])


@contextmanager
def serving(edgerun: str, *flags: str) -> Iterator[Server]:
    """A server on ipc and on loopback, which must end cleanly at SIGTERM."""
    with TemporaryDirectory() as folder:
        log, socket = Path(folder, "log"), Path(folder, "socket")
        with log.open("w") as file:
            process = subprocess.Popen(
                [edgerun, "serve", "--zmq", f"ipc://{socket}", "--zmq", "0", *flags], stderr=file
            )
        try:
            deadline = time.monotonic() + PATIENCE_S
            while len(endpoints := re.findall(r"^listening on (.+)\n", log.read_text(), re.MULTILINE)) < 2:
                require(process.poll() is None and time.monotonic() < deadline, f"no server: {log.read_text()}")
                time.sleep(0.02)
            yield Server(process, log, endpoints)
            process.terminate()
            require(process.wait(PATIENCE_S) == 0 and not socket.exists(), f"no clean end: {log.read_text()}")
        finally:
            process.kill()


class Client:
    def __init__(self, endpoint: str) -> None:
        self.socket: zmq.Socket[bytes] = zmq.Context.instance().socket(zmq.REQ)
        self.socket.setsockopt(zmq.RCVTIMEO, PATIENCE_S * 1000)
        self.socket.setsockopt(zmq.LINGER, 0)
        self.socket.connect(endpoint)

    def ask(self, *frames: bytes) -> list[bytes]:
        self.socket.send_multipart(frames)
        return self.socket.recv_multipart()

    def status(self, header: dict[str, Any], *frames: bytes) -> dict[str, Any]:
        (reply,) = self.ask(json.dumps(header).encode(), *frames)
        return dict(json.loads(reply))

    def has(self, name: str) -> bool:
        status = self.status({"model_request": True, "model_name": name})
        return status["model_available"] is True and status["model_loaded"] is True

    def upload(self, name: str, file: bytes) -> bool:
        status = self.status({"model_data": True, "model_name": name}, file)
        return status["model_saved"] is True and status["model_loaded"] is True

    def detect(self, picture: NDArray[np.uint8]) -> NDArray[np.float32]:
        reply = self.ask(*request(picture))
        require(len(reply) == 1, f"the request was refused: {reply[0]!r}")
        return np.frombuffer(reply[0], np.float32).reshape(20, 6)


def request(picture: NDArray[np.uint8]) -> list[bytes]:
    return [json.dumps({"shape": picture.shape, "dtype": "uint8", "model_type": "ssd"}).encode(), picture.tobytes()]
