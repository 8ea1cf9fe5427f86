"""A client and a server in two network namespaces, with the link cut and the server killed.

It must be started in a network namespace of its own, with the Python package on its path.
"""

import os
import socket
import subprocess
import time
from collections.abc import Callable
from pathlib import Path
from tempfile import NamedTemporaryFile
from typing import Any

import numpy as np

from ..frigate.peers import PATIENCE_S, require
from .process import serving

# From the range that is kept for documentation.
NEAR, FAR = "192.0.2.1", "192.0.2.2"
URL = f"http://{FAR}:8000"
MAX_RETURN_S = 2
MAX_CALL_S = 5


class Caller:
    """Runs a model on `URL,cpu`, and checks each answer against the CPU's."""

    def __init__(self, model: Path) -> None:
        self.local = interpreter(model, "cpu")
        self.remote = interpreter(model, f"{URL},cpu")
        self.random = np.random.default_rng(0)
        self.answers, self.slowest = 0, 0.0

    def seconds_until(self, device: str) -> float:
        start = time.monotonic()
        while True:
            given = self.random.integers(-128, 128, self.local.get_input_details()[0]["shape"], np.int8)
            called = time.monotonic()
            found = invoke(self.remote, given)
            self.answers, self.slowest = self.answers + 1, max(self.slowest, time.monotonic() - called)
            require(np.array_equal(found, invoke(self.local, given)), "an answer is wrong")
            require(time.monotonic() - start < PATIENCE_S, f"{device} does not answer")
            if self.remote.device == device:
                return time.monotonic() - start

    def require_return(self, cause: str) -> None:
        seconds = self.seconds_until(URL)
        print(f"{cause}: back after {seconds:.2f} s")
        require(seconds < MAX_RETURN_S, "that is too late")


def interpreter(model: Path, devices: str) -> Any:
    from edgerun import Interpreter

    os.environ["EDGERUN_DEVICE"] = devices
    opened = Interpreter(str(model))
    opened.allocate_tensors()
    del os.environ["EDGERUN_DEVICE"]
    return opened


def invoke(model: Any, given: Any) -> Any:
    model.set_tensor(model.get_input_details()[0]["index"], given)
    model.invoke()
    return model.get_tensor(model.get_output_details()[0]["index"])


def join(holder: int) -> Callable[[str], object]:
    """Links this namespace to that of the process `holder`, and returns what runs `ip` there."""

    def ip(command: str, process: int = holder) -> None:
        subprocess.run(["nsenter", "--net", "--target", str(process), "ip", *command.split()], check=True)

    ip(f"link add name near type veth peer name far netns {holder}", os.getpid())
    for process, name, address in [(os.getpid(), "near", NEAR), (holder, "far", FAR)]:
        ip(f"address add {address}/24 dev {name}", process)
        ip(f"link set {name} up", process)
    return ip


def cut(edgerun: str, corpus: Path) -> None:
    require([name for _, name in socket.if_nameindex()] == ["lo"], "this is not a network namespace of its own")
    holding = ["unshare", "--net", "sh", "-c", "echo; exec cat"]
    with (
        subprocess.Popen(holding, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as holder,
        NamedTemporaryFile("w", buffering=1) as token,
    ):
        require(holder.stdout and holder.stdout.readline(), "there is no second namespace")
        far_ip = join(holder.pid)
        os.environ["EDGERUN_TOKEN"] = "only-for-this-check"
        print(os.environ["EDGERUN_TOKEN"], file=token)
        command = ["nsenter", "--net", "--target", str(holder.pid), edgerun, "serve", "--http", f"{FAR}:8000"]
        command += ["--token-file", token.name]
        caller = Caller(corpus / "mlperf_kws_i8/model.tflite")
        for outage_s in (0.1, 1.3, 4.6):
            with serving(command) as server:
                caller.require_return("server started")
                far_ip("link set far down")
                caller.seconds_until("cpu")
                time.sleep(outage_s)
                far_ip("link set far up")
                caller.require_return("link mended")
                server.process.kill()
                server.process.wait()
                caller.seconds_until("cpu")
        print(f"{caller.answers} answers, all right; the slowest took {caller.slowest:.2f} s")
        require(caller.slowest < MAX_CALL_S, "a call hung")
