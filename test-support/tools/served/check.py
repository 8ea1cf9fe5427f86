"""NVIDIA's client, the command as a client, and Frigate beside them."""

import json
import os
import subprocess
import sys
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any
from urllib.request import Request, urlopen

import numpy as np
import tritonclient.http as triton
from numpy.typing import NDArray

from ..frigate.peers import Client, require
from .process import serving

TOKEN = "only-for-this-check"
HEADERS = {"Authorization": f"Bearer {TOKEN}"}
MODELS = {"kws": "mlperf_kws_i8", "resnet": "mlperf_resnet8_f32", "wake word": "mww_okay_nabu_i8"}


def infer(client: Any, name: str, values: NDArray[Any], binary: bool, **sequence: Any) -> NDArray[Any]:
    metadata = client.get_model_metadata(name, headers=HEADERS)
    (described,), output = metadata["inputs"], metadata["outputs"][0]["name"]
    given = triton.InferInput(described["name"], list(values.shape), described["datatype"])
    given.set_data_from_numpy(values, binary_data=binary)
    wanted = [triton.InferRequestedOutput(output, binary_data=binary)]
    return np.asarray(client.infer(name, [given], outputs=wanted, headers=HEADERS, **sequence).as_numpy(output))


def with_triton(url: str, corpus: Path) -> None:
    client = triton.InferenceServerClient(url.removeprefix("http://"))
    require(not client.is_server_live() and client.is_server_ready(headers=HEADERS), "the token decides nothing")
    listed = [model["name"] for model in client.get_model_repository_index(headers=HEADERS)]
    require(listed == list(MODELS), f"the models are {listed}")
    require(
        [client.is_model_ready(name, headers=HEADERS) for name in ("kws", "no")] == [True, False], "wrong readiness"
    )
    require(client.get_model_config("kws", headers=HEADERS)["input"][0]["dims"] == [-1, 49, 10, 1], "wrong dimensions")
    for binary in (False, True):
        for name in ("kws", "resnet"):
            given, expected = (np.load(corpus / MODELS[name] / f"case0/{side}_0.npy") for side in ("input", "expected"))
            found = infer(client, name, given, binary)
            require(found.dtype == expected.dtype and np.allclose(found, expected, atol=1e-4), f"{name} gave {found}")
        steps = sorted((corpus / MODELS["wake word"]).glob("sequence/*_input_0.npy"))
        for step in steps:
            ends = {"sequence_start": step == steps[0], "sequence_end": step == steps[-1]}
            found = infer(client, "wake word", np.load(step), binary, sequence_id=7, **ends)
            require(np.array_equal(found, np.load(str(step).replace("_input_", "_expected_"))), f"{step} gave {found}")
    print(f"tritonclient: listed, described and ran {len(MODELS)} models, in JSON and in binary")


def with_the_command(edgerun: str, url: str, corpus: Path) -> None:
    def ask(*arguments: str | Path) -> Any:
        return json.loads(subprocess.run([edgerun, *arguments, "--json"], stdout=subprocess.PIPE, check=True).stdout)

    model, given = (corpus / MODELS["kws"] / file for file in ("model.tflite", "case0/input_0.npy"))
    ran = ask("run", model, given, "--device", url)
    require((ran["device"], ran["remote_device"]) == (url, "cpu"), f"the devices are not named in {ran}")
    require(ask("devices", "--device", url)[-1]["server"]["models"] == list(MODELS), "devices lists other models")
    ask("parity", model, given, "--devices", f"cpu,{url}", "--per-layer")


def check(edgerun: str, corpus: Path) -> None:
    os.environ["EDGERUN_TOKEN"] = TOKEN
    with TemporaryDirectory() as folder:
        for name, source in MODELS.items():
            Path(folder, f"{name}.tflite").symlink_to((corpus / source / "model.tflite").resolve())
        # As PowerShell saves it.
        Path(folder, "token").write_text(f"{TOKEN}\r\n", "utf-16")
        flags = ["--http", "0", "--zmq", "0", "--models", folder, "--token-file", f"{folder}/token"]
        with serving([edgerun, "serve", *flags]) as server:
            zmq, url = server.endpoints
            with_triton(url, corpus)
            with_the_command(edgerun, url, corpus)
            checker = corpus.parent / "tools/check_corpus.py"
            subprocess.run([sys.executable, checker, edgerun, corpus, "--flags", f"--device {url}"], check=True)

            frigate = Client(zmq)
            frigate.upload("ssd", (corpus / "ssd_mobilenet_v1_coco_u8/model.tflite").read_bytes())
            frigate.detect(np.zeros((1, 300, 300, 3), np.uint8))
            metrics = urlopen(Request(f"{url}/metrics", headers=HEADERS)).read().decode()
            require('_count{protocol="zmq",model="frigate",device="cpu"} 1\n' in metrics, f"no frame in {metrics}")
            require(TOKEN not in server.log.read_text(), "the token is in the log")
