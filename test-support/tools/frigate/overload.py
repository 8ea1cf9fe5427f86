"""Detectors that behave as Frigate's do, and ask for three times what the server can compute."""

import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from statistics import median

import numpy as np
from numpy.typing import NDArray

from .peers import Client, request, require, serving

TIMEOUT_S = 0.2
LOAD = 3
MIN_SHARE = 0.8
# The speed of a shared machine drifts, so capacity and overload take turns.
ROUNDS = 7
ROUND_S = 3.0


def detect_until(end: float, endpoint: str, name: str, picture: NDArray[np.uint8]) -> tuple[int, int]:
    """The frames sent, and those answered in time. After a time-out it leaves, connects anew and shakes hands."""
    client = Client(endpoint)
    frames = request(picture)
    sent = answered = 0
    while time.monotonic() < end:
        client.socket.send_multipart(frames)
        sent += 1
        if client.socket.poll(round(TIMEOUT_S * 1000)):
            answered += len(client.socket.recv_multipart()) == 1 and time.monotonic() < end
        else:
            client.socket.close()
            client = Client(endpoint)
            require(client.has(name), "a handshake failed")
    client.socket.close()
    return sent, answered


def overload(edgerun: str, model: Path, picture: NDArray[np.uint8], flags: list[str]) -> None:
    with serving(edgerun, str(model), "--threads", "1", *flags) as server:

        def work(detectors: int) -> list[tuple[int, int]]:
            end = time.monotonic() + ROUND_S
            with ThreadPoolExecutor(detectors) as pool:
                return list(
                    pool.map(lambda _: detect_until(end, server.endpoints[0], model.name, picture), range(detectors))
                )

        shares, loads = [], []
        for _ in range(ROUNDS):
            ((_, capacity),) = work(1)
            require(capacity > 0, "one frame alone takes longer than Frigate waits")
            # Each detector sends at least one frame in a time-out.
            detectors = max(2, round(LOAD * capacity * TIMEOUT_S / ROUND_S))
            sent, answered = zip(*work(detectors), strict=True)
            shares.append(sum(answered) / capacity)
            loads.append(sum(sent) / capacity)
        print(
            f"{1000 * ROUND_S / capacity:.0f} ms a frame, {detectors} detectors, "
            f"{median(loads):.1f} times the capacity sent: "
            f"{median(shares):.0%} of it answered in time ({min(shares):.0%} to {max(shares):.0%}); "
            f"{min(answered)} to {max(answered)} answers a detector in the last round"
        )
        require("request_timeout_ms" in server.log.read_text(), "the log does not name Frigate's setting")
        require(median(shares) >= MIN_SHARE, f"less than {MIN_SHARE:.0%} of the capacity was answered in time")
