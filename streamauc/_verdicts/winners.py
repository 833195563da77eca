"""Says when one model is better than another beyond noise, however many models were tried."""

from typing import Protocol

#: If all models are alike, any one is called better than another with at most this chance.
_CHANCE = 0.05


class PairedTest(Protocol):
    """A difference between two models, with its 95% interval and its two-sided p value."""

    @property
    def lower(self) -> float: ...
    @property
    def upper(self) -> float: ...
    @property
    def p_value(self) -> float: ...


def is_beyond_noise(difference: PairedTest, models: int = 2) -> bool:
    """Say whether a difference is real, given that its two models were picked among so many.

    Some of many pairs always differ by luck, so the chance is shared among all pairs. The interval
    must agree, as it is more cautious than the p value where there are few positives.
    """
    pairs = models * (models - 1) // 2
    excludes_zero = difference.lower > 0 or difference.upper < 0
    return bool(excludes_zero and difference.p_value < _CHANCE / pairs)
