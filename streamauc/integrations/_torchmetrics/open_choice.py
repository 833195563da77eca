"""Puts off the choice between logits and probabilities, until the device has told what it has.

To read a first batch at once would mean waiting for its device. So the batches go to an accumulator
of each sort, until the answer for the first one that counts has arrived.
"""

from __future__ import annotations

from typing import Any, NamedTuple

from torch import Tensor

from streamauc._accumulators.device import transfer


class OpenChoice(NamedTuple):
    """The accumulator to take if the scores are logits, and what is on its way of each batch."""

    for_logits: Any
    answers: tuple[transfer.Download, ...] = ()

    def with_answer(self, decides: Tensor, has_logits: Tensor) -> OpenChoice:
        """Start copying whether a batch decides, and whether it has logits."""
        # This stays on the caller's stream, on which those two are being worked out.
        answer = transfer.Download({"decides": decides, "has_logits": has_logits})
        return self._replace(answers=(*self.answers, answer))

    def without_idle_answers(self, *, wait: bool) -> OpenChoice:
        """Drop the first answers, as far as they have arrived and decide nothing."""
        answers = self.answers
        while answers and answers[0].has_arrived(wait=wait) and not answers[0].arrays["decides"]:
            answers = answers[1:]
        return self._replace(answers=answers)

    def are_logits(self) -> bool | None:
        """Say what the first answer found, or None unless that has arrived and decides."""
        if not self.answers or not self.answers[0].has_arrived(wait=False):
            return None
        answer = self.answers[0].arrays
        return bool(answer["has_logits"]) if answer["decides"] else None
