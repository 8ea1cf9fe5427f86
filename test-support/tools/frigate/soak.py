"""Four clients, with reconnects and garbage among their requests, on the tiny detector of test-support."""

import random
import socket
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import zmq
from numpy.typing import NDArray

from .peers import Client, request, require, serving

CLIENTS = 4
ROUNDS = 10
CELLS = 21
# Between the end of the second round and that of any later one.
MAX_GROWTH_KB = 2048


def picture(x: int, y: int, score: int) -> NDArray[np.uint8]:
    """One in which the detector finds a box of 20/255 a side around x, y."""
    pixels = np.zeros(32 * 32 * 3, np.uint8)
    pixels[: 6 * CELLS : CELLS] = [x, y, 20, 20, 0, score]
    return pixels.reshape(1, 32, 32, 3)


def send_noise(endpoint: str, noise: bytes) -> None:
    """Connects to the server without ZeroMQ."""
    scheme, place = endpoint.split("://")
    host, _, port = place.rpartition(":")
    with socket.socket(socket.AF_UNIX if scheme == "ipc" else socket.AF_INET) as raw:
        raw.connect(place if scheme == "ipc" else (host, int(port)))
        raw.sendall(noise)


def work(endpoint: str, model: bytes, requests: int, seed: int) -> None:
    """Every request must get its own answer, or the client times out."""
    chance, client = random.Random(seed), Client(endpoint)
    for _ in range(requests):
        x, y, score = chance.randrange(10, 245), chance.randrange(10, 245), chance.randrange(128, 256)
        rows = client.detect(picture(x, y, score))
        expected = [255, score, y - 10, x - 10, y + 10, x + 10]
        require(np.allclose(rows[0] * 255, expected, atol=0.01) and not rows[1:].any(), f"a wrong reply: {rows[0]}")
        match chance.randrange(200):
            case 0 | 1:
                # As after a late reply: it leaves with a request under way.
                client.socket.send_multipart(request(picture(x, y, 255)), zmq.DONTWAIT)
                client.socket.close()
                client = Client(endpoint)
                require(client.has("tiny.tflite") or client.upload("tiny.tflite", model), "a handshake failed")
            case 2 | 3 | 4:
                garbage = [chance.randbytes(chance.randrange(300)) for _ in range(chance.randrange(1, 4))]
                require(client.ask(*garbage)[-1] == bytes(480), "garbage got rows")
            case 5:
                require(not client.upload("tiny.tflite", chance.randbytes(5000)), "garbage was loaded")
            case 6:
                send_noise(endpoint, chance.choice([b"", b"\xff" + bytes(8) + b"\x7f\x03"]) + chance.randbytes(200))
    client.socket.close()


def soak(edgerun: str, model: bytes, requests: int) -> None:
    with serving(edgerun, "--threads", "1") as server, ThreadPoolExecutor(CLIENTS) as pool:
        require(Client(server.endpoints[0]).upload("tiny.tflite", model), "the upload failed")
        start, each, resident = time.monotonic(), requests // (CLIENTS * ROUNDS), []
        for first in range(0, ROUNDS * CLIENTS, CLIENTS):
            seeds = range(first, first + CLIENTS)
            list(pool.map(lambda seed: work(server.endpoints[seed % 2], model, each, seed), seeds))
            resident.append(server.resident_kb())
        print(f"{each * CLIENTS * ROUNDS} detections in {time.monotonic() - start:.1f} s, all answered rightly")
        print(f"resident kB after each tenth: {resident}")
        require(max(resident[1:]) - resident[1] <= MAX_GROWTH_KB, "memory grew")
        require(server.loads() == 1, "the model was loaded again")
