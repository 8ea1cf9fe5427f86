"""Weight imprinting (Qi, Brown and Lowe, 2018): a class's weights are the direction of the sum of its embeddings."""

from __future__ import annotations

import os
import re

import numpy as np
from numpy.typing import ArrayLike, NDArray

from .. import _schema as schema
from .._model_file import ModelFile, Table
from .._rewriter import Rewriter
from .._schema import Builtin

# A model's description has a line for each imprinted class: its index, and the length of the sum of its embeddings.
_IMPRINTED = re.compile(r"^(\d+) (\d+(?:\.\d+)?(?:e[-+]\d+)?)$", re.MULTILINE)


class ImprintingEngine:
    """Teaches new classes to a model that ends in an L2 normalization, a dense layer and a softmax.

    With `keep_classes`, they come after the model's own classes. Otherwise they replace those.
    """

    def __init__(self, model_path: str | os.PathLike[str], keep_classes: bool = False) -> None:
        self._model = model = ModelFile(model_path)
        builtins = [model.builtin(operator) for operator in model.operators]
        if Builtin.L2_NORMALIZATION not in builtins:
            raise ValueError(f"{model_path} is not made for imprinting: it has no L2 normalization")
        self._extractor_length = len(builtins) - builtins[::-1].index(Builtin.L2_NORMALIZATION)
        normalization = model.operators[self._extractor_length - 1]
        self._embedding = int(normalization.array(schema.OPERATOR_OUTPUTS, "<i4")[0])
        weights, biases = self._last_layer(model.operators[self._extractor_length :])
        # Cosines lie between -1 and 1, so the model has learnt a factor that makes its softmax decisive.
        self._sharpness = float(np.median(np.linalg.norm(weights, axis=1)))
        self._weights = list(weights) if keep_classes else []
        self._biases = list(biases) if keep_classes else []
        lengths = {int(index): float(length) for index, length in _IMPRINTED.findall(model.description)}
        self._sums = {index: _unit(row) * lengths[index] for index, row in enumerate(self._weights) if index in lengths}

    @property
    def embedding_dim(self) -> int:
        """The number of values in an embedding."""
        return self._model.size(self._embedding)

    @property
    def num_classes(self) -> int:
        """The number of classes so far."""
        return len(self._weights)

    def serialize_extractor_model(self) -> bytes:
        """A model that gives the embedding of a photo."""
        return self._extractor().finish("")

    def serialize_model(self) -> bytes:
        """The model with all classes so far."""
        if not self._weights:
            raise RuntimeError("Model is not trained.")
        rewriter = self._extractor()
        rewriter.add_classifier(np.array(self._weights, np.float32), np.array(self._biases, np.float32))
        return rewriter.finish("".join(f"{index} {np.linalg.norm(total)}\n" for index, total in self._sums.items()))

    def train(self, embedding: ArrayLike, class_id: int) -> None:
        """Adds an embedding to a class that was imprinted, or begins the class `num_classes` with it."""
        values = np.asarray(embedding, np.float32).ravel()
        if len(values) != self.embedding_dim or not 0 < np.linalg.norm(values) < np.inf:
            raise ValueError(f"an embedding is {self.embedding_dim} finite values that are not all zero")
        if class_id == self.num_classes:
            self._sums[class_id] = np.zeros_like(values)
            self._weights.append(values)
            self._biases.append(0.0)
        elif class_id not in self._sums:
            raise ValueError(f"class {class_id} is neither an imprinted class nor the next one, {self.num_classes}")
        self._sums[class_id] += values
        self._weights[class_id] = self._sharpness * _unit(self._sums[class_id])

    def _extractor(self) -> Rewriter:
        return Rewriter(self._model, self._extractor_length, self._embedding)

    def _last_layer(self, operators: list[Table]) -> tuple[NDArray[np.float32], NDArray[np.float32]]:
        """Its weights and biases, times any factor that follows it."""
        weights: NDArray[np.float32] = np.zeros(0, np.float32)
        biases = weights
        factor = 1.0
        for operator in operators:
            inputs = operator.array(schema.OPERATOR_INPUTS, "<i4")
            constants = [self._model.constant(index) for index in inputs if index >= 0]
            if self._model.builtin(operator) in (Builtin.CONV_2D, Builtin.FULLY_CONNECTED):
                weights = constants[1].reshape(-1, self.embedding_dim)
                biases = constants[2] if len(constants) > 2 else np.zeros(len(weights), np.float32)
            elif self._model.builtin(operator) == Builtin.MUL:
                factor *= float(np.concatenate(constants).mean())
        if not weights.size:
            raise ValueError("the model is not made for imprinting: no dense layer follows its L2 normalization")
        return weights * factor, biases * factor


def _unit(vector: NDArray[np.float32]) -> NDArray[np.float32]:
    return np.asarray(vector / np.linalg.norm(vector), np.float32)
