"""Add labels and pixel normalization to a .tflite image classifier, in the TFLITE_METADATA format."""

import io
import zipfile

import flatbuffers
import numpy as np
from ai_edge_litert import schema_py_generated as schema

LABEL_FILE = "labels.txt"
NORMALIZATION = 1  # a kind of process unit
AXIS_LABELS = 2  # a kind of associated file


def table(builder: flatbuffers.Builder, offsets: dict[int, int], kinds: dict[int, int] | None = None) -> int:
    """A table of references and one-byte enumerations, each keyed by its field number."""
    kinds = kinds or {}
    builder.StartObject(max([*offsets, *kinds]) + 1)
    for field, offset in offsets.items():
        builder.PrependUOffsetTRelativeSlot(field, offset, 0)
    for field, kind in kinds.items():
        builder.PrependUint8Slot(field, kind, 0)
    return int(builder.EndObject())


def list_of_one(builder: flatbuffers.Builder, offset: int) -> int:
    builder.StartVector(4, 1, 4)
    builder.PrependUOffsetTRelative(offset)
    return int(builder.EndVector())


def describe(name: str, mean: float, std: float) -> bytes:
    """The metadata of a model with one image input and one output of scores."""
    builder = flatbuffers.Builder()
    means, stds = (builder.CreateNumpyVector(np.array([value], np.float32)) for value in (mean, std))
    unit = table(builder, {1: table(builder, {0: means, 1: stds})}, {0: NORMALIZATION})
    image = table(builder, {0: builder.CreateString("image"), 4: list_of_one(builder, unit)})
    labels = table(builder, {0: builder.CreateString(LABEL_FILE)}, {2: AXIS_LABELS})
    scores = table(builder, {0: builder.CreateString("probability"), 6: list_of_one(builder, labels)})
    graph = table(builder, {2: list_of_one(builder, image), 3: list_of_one(builder, scores)})
    builder.Finish(table(builder, {0: builder.CreateString(name), 3: list_of_one(builder, graph)}), b"M001")
    return bytes(builder.Output())


def with_metadata(model: bytes, name: str, labels: list[str], mean: float, std: float) -> bytes:
    parsed = schema.ModelT.InitFromPackedBuf(model)
    parsed.metadata.append(schema.MetadataT(name="TFLITE_METADATA", buffer=len(parsed.buffers)))
    parsed.buffers.append(schema.BufferT(data=np.frombuffer(describe(name, mean, std), np.uint8)))
    builder = flatbuffers.Builder()
    builder.Finish(parsed.Pack(builder), b"TFL3")

    file = io.BytesIO(builder.Output())
    with zipfile.ZipFile(file, "a") as archive:
        # A bare ZipInfo is stored, not deflated, and has a fixed date.
        archive.writestr(zipfile.ZipInfo(LABEL_FILE), "".join(f"{label}\n" for label in labels))
    return file.getvalue()
