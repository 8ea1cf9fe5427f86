"""Many clients at once, among garbage and disconnects."""

import json
import random
import socket
import time
from concurrent.futures import ThreadPoolExecutor
from http.client import HTTPConnection
from pathlib import Path

import numpy as np

from ..frigate.peers import PATIENCE_S, require
from .process import serving

CLIENTS = 16
# Memory is read after each, and the first two warm the allocator up.
ROUNDS = 10
MAX_GROWTH_KB = 2000
PATH = "/v2/models/signatures/infer"


def misbehave(port: int, body: bytes, chance: random.Random) -> None:
    """Sends noise, half a request, a damaged one or a whole one, and leaves without the reply."""
    head = f"POST {PATH} HTTP/1.1\r\nHost: x\r\nContent-Length: {len(body)}\r\n\r\n".encode()
    with socket.create_connection(("127.0.0.1", port), PATIENCE_S) as connection:
        choices = [
            chance.randbytes(200),
            head + body[: len(body) // 2],
            head + chance.randbytes(len(body)),
            head + body,
        ]
        connection.sendall(chance.choice(choices))


def client(port: int, seed: int, count: int) -> int:
    """Has lists of several lengths negated, and returns how many came back right."""
    chance, connection, right = random.Random(seed), HTTPConnection("127.0.0.1", port, PATIENCE_S), 0
    for _ in range(count):
        values = np.array([chance.random() for _ in range(chance.randint(1, 20))], np.float32)
        tensor = {"name": "x", "datatype": "FP32", "shape": values.shape, "data": values.tolist()}
        body = json.dumps({"inputs": [tensor]}).encode()
        if chance.random() < 0.02:
            misbehave(port, body, chance)
            connection.close()
        connection.request("POST", PATH, body)
        reply = json.loads(connection.getresponse().read())
        right += "outputs" in reply and np.array_equal(np.array(reply["outputs"][0]["data"], np.float32), -values)
    connection.close()
    return right


def soak(edgerun: str, model: Path, requests: int) -> None:
    with serving([edgerun, "serve", str(model), "--http", "0"]) as server, ThreadPoolExecutor(CLIENTS) as pool:
        port, each = int(server.endpoints[0].rsplit(":", 1)[1]), -(-requests // (CLIENTS * ROUNDS))
        right, resident = 0, []
        for first in range(0, ROUNDS * CLIENTS, CLIENTS):
            right += sum(pool.map(lambda seed: client(port, seed, each), range(first, first + CLIENTS)))
            time.sleep(0.2)
            resident.append(server.resident_kb())
        print(f"{right} of {each * CLIENTS * ROUNDS} answers right; resident kB after each tenth: {resident}")
        require(right == each * CLIENTS * ROUNDS, "requests were lost")
        require(max(resident) - resident[1] < MAX_GROWTH_KB, "memory grows")
