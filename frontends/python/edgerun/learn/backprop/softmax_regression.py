"""A last layer that is trained on the outputs of an embedding extractor."""

from __future__ import annotations

import os
from collections.abc import Mapping

import numpy as np
from numpy.typing import ArrayLike, NDArray

from .._model_file import ModelFile
from .._rewriter import Rewriter


class SoftmaxRegression:
    """A dense layer and a softmax.

    The weights begin as normal noise times `weight_scale`, and `reg` is their L2 penalty.
    """

    def __init__(self, feature_dim: int, num_classes: int, weight_scale: float = 0.01, reg: float = 0.0) -> None:
        self._random = np.random.default_rng()
        self._weights = (weight_scale * self._random.standard_normal((num_classes, feature_dim))).astype(np.float32)
        self._biases = np.zeros(num_classes, np.float32)
        self._penalty = reg

    def get_accuracy(self, mat_x: ArrayLike, labels: ArrayLike) -> float:
        """The share of the rows of embeddings that get their label."""
        return float(np.mean(self._probabilities(np.asarray(mat_x)).argmax(axis=1) == np.asarray(labels)))

    def train_with_sgd(
        self,
        data: Mapping[str, ArrayLike],
        num_iter: int,
        learning_rate: float,
        batch_size: int = 100,
        print_every: int = 100,
    ) -> None:
        """Takes `num_iter` steps on `data_train` and `labels_train`. `data_val` and `labels_val` are for reports."""
        embeddings = np.asarray(data["data_train"], np.float32)
        labels = np.asarray(data["labels_train"])
        if len(embeddings) != len(labels) or not len(labels):
            raise ValueError(f"there are {len(embeddings)} embeddings to train on, and {len(labels)} labels")
        if labels.min() < 0 or labels.max() >= len(self._biases):
            raise ValueError(f"labels must be from 0 to {len(self._biases) - 1}")
        for step in range(num_iter):
            batch = self._random.integers(len(labels), size=batch_size)
            loss = self._descend(embeddings[batch], labels[batch], learning_rate)
            if print_every and step % print_every == 0:
                line = f"step {step}: loss {loss:.4f}, accuracy {self.get_accuracy(embeddings, labels):.3f}"
                if np.size(data["labels_val"]):
                    line += f", in validation {self.get_accuracy(data['data_val'], data['labels_val']):.3f}"
                print(line)

    def serialize_model(self, in_model_path: str | os.PathLike[str]) -> bytes:
        """The embedding extractor at that path, with this layer after it."""
        extractor = ModelFile(in_model_path)
        sizes = [extractor.size(output) for output in extractor.outputs]
        if sizes != [self._weights.shape[1]]:
            raise ValueError(f"the layer takes {self._weights.shape[1]} values, and the outputs have {sizes}")
        rewriter = Rewriter(extractor, len(extractor.operators), int(extractor.outputs[0]))
        rewriter.add_classifier(self._weights, self._biases)
        return rewriter.finish(extractor.description)

    def _probabilities(self, embeddings: NDArray[np.float32]) -> NDArray[np.float32]:
        logits = embeddings @ self._weights.T + self._biases
        powers = np.exp(logits - logits.max(axis=1, keepdims=True))
        return np.asarray(powers / powers.sum(axis=1, keepdims=True), np.float32)

    def _descend(self, embeddings: NDArray[np.float32], labels: NDArray[np.int64], learning_rate: float) -> float:
        """Takes one step, and gives the cross-entropy before it."""
        errors = self._probabilities(embeddings)
        right = (np.arange(len(labels)), labels)
        loss = -np.log(np.maximum(errors[right], np.finfo(np.float32).tiny)).mean()
        errors[right] -= 1
        self._weights -= learning_rate * (errors.T @ embeddings / len(labels) + self._penalty * self._weights)
        self._biases -= learning_rate * errors.mean(axis=0)
        return float(loss)
