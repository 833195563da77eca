"""Tells whether logits for each token may be a causal language model's, which are one place out.

Their shapes are those of token classification, so the model is asked where it can be found.
"""

from __future__ import annotations

import inspect
import math
import sys
from typing import Any, NamedTuple

import numpy as np

from streamauc._inputs.columns import to_array

#: With so many classes, they may be a vocabulary. That of a model of bytes is the smallest.
LEAST_VOCABULARY = 256


def model_is_causal() -> bool | None:
    """Ask the model of the `Trainer` that is calling. None if there is none, or it cannot say."""
    trainers = sys.modules.get("transformers.trainer")
    frame = inspect.currentframe() if trainers else None
    while trainers and frame is not None:
        if frame.f_globals is vars(trainers):
            model = getattr(frame.f_locals.get("self"), "model", None)
            if hasattr(model, "can_generate") and model is not None:
                return bool(model.can_generate() and not model.config.is_encoder_decoder)
        frame = frame.f_back
    return None


class Hits(NamedTuple):
    """How often the top class was the label at its own place, and how often the next label.

    Only places where the two labels differ count, so a model that knows nothing hits both alike.
    """

    own: int = 0
    following: int = 0

    def plus(self, labels: Any, logits: Any) -> Hits:
        top = to_array(logits.argmax(-1), "the logits")[:, :-1]
        given = to_array(labels, "the labels")
        own, following = given[:, :-1], given[:, 1:]
        telling = (own != following) & (own >= 0) & (following >= 0)
        return Hits(
            self.own + int(np.count_nonzero(telling & (top == own))),
            self.following + int(np.count_nonzero(telling & (top == following))),
        )

    @property
    def predict_the_next(self) -> bool:
        noise = math.sqrt(self.own + self.following)
        return self.following - self.own > max(self.own, 3 * noise)
