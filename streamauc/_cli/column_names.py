"""Finds the columns that the user means, and the task that they make."""

from __future__ import annotations

import os
import re
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from typing import Any

from streamauc._cli.flags import ReportOptions
from streamauc._cli.parsing import MISSING, as_label
from streamauc._cli.wording import natural

# The first tier that has a match decides, since a "prediction" beside a "score" is a hard label.
_OBVIOUS = {
    "label": (
        "label labels ytrue truelabel target truth groundtruth actual",
        "y class outcome obs",
    ),
    "score": (
        "score scores yscore prob probs proba probability yprob yproba predprob predproba",
        "prediction pred ypred logit p",
    ),
    "id": ("id predictionid requestid eventid",),
    "time": ("timestamp time ts eventtime", "date datetime"),
}


def _loose(name: str) -> str:
    return re.sub(r"[\s_-]+", "", name.casefold())


def obvious(role: str, columns: Collection[str]) -> list[str]:
    tiers = ([c for c in columns if _loose(c) in tier.split()] for tier in _OBVIOUS[role])
    return next(filter(None, tiers), [])


def named(name: str, columns: Collection[str]) -> list[str]:
    """The column of just this name, or else those that differ only in case and spacing."""
    return [name] if name in columns else [c for c in columns if _loose(c) == _loose(name)]


def may_be_one(role: str, *names: str | None) -> bool:
    """Whether two flags could mean one field, where None leaves it to be found by its name."""
    given = [name for name in names if name]
    if len(given) == 1:
        return bool(obvious(role, given))
    return len(set(map(_loose, given))) < 2


class Finder:
    def __init__(self, columns: Collection[str], hint: str) -> None:
        """`hint` ends the error for a column that is not there."""
        self._columns, self._hint = columns, hint

    def one(self, name: str | None, flag: str) -> str | None:
        if name is None:
            return None
        found = named(name, self._columns)
        if found and found != [name]:
            # DuckDB adds _1 to a name that differs from an earlier one only in case.
            found += [c for c in self._columns if c.casefold() == f"{found[0].casefold()}_1"]
        if len(found) != 1:
            raise self._error(
                f"{flag} {name!r} matches {'several columns' if found else 'no column'}"
            )
        return found[0]

    def several(self, names: Sequence[str], role: str) -> list[str]:
        if not names:
            if len(found := obvious(role, self._columns)) != 1:
                raise self._error(f"say which column has the {role}s, with --{role}")
            return found
        found = []
        for name in names:
            for part in [name] if named(name, self._columns) else name.split(","):
                pattern = ".*".join(map(re.escape, part.casefold().split("*")))
                matches = [c for c in self._columns if re.fullmatch(pattern, c.casefold())]
                if "*" not in part or part in self._columns or not matches:
                    matches = [str(self.one(part, f"--{role}"))]
                found += sorted(matches, key=natural)
        if len(set(found)) < len(found):
            raise ValueError(f"--{role} names a column twice")
        return found

    def _error(self, cause: str) -> ValueError:
        listed = ", ".join(map(repr, self._columns))
        return ValueError(f"{cause}. The columns are {listed:.1000}{self._hint}")


@dataclass(frozen=True)
class ChosenColumns:
    """The columns to read from one file."""

    labels: list[str]
    scores: list[str]
    weight: str | None
    by: str | None
    time: str | None
    cluster: str | None

    @classmethod
    def of(cls, finder: Finder, options: ReportOptions) -> ChosenColumns:
        labels, scores = (
            finder.several(options.label, "label"),
            finder.several(options.score, "score"),
        )
        if both := set(labels) & set(scores):
            raise ValueError(f"{both.pop()!r} is named as both a label and a score")
        if len(labels) > 1:
            scores = _paired(labels, scores, any("*" in n for n in options.label + options.score))
        weight, by = finder.one(options.weight, "--weight"), finder.one(options.by, "--by")
        time, cluster = finder.one(options.time, "--time"), finder.one(options.cluster, "--cluster")
        return cls(labels, scores, weight, by, time, cluster)

    def same_as(self, other: ChosenColumns) -> bool:
        """Whether another file's columns mean the same."""
        pairs = (self.labels, other.labels), (self.scores, other.scores)
        return all(list(map(_loose, ours)) == list(map(_loose, theirs)) for ours, theirs in pairs)


def stems(names: list[str]) -> list[str]:
    """What tells each name from the others: cat and cow, of prob_cat and prob_cow."""
    prefix = _shared_start(names)
    numbered = all(name[len(prefix) :].isdigit() for name in names)
    start = len(prefix.rstrip("0123456789") if numbered else re.sub(r"[^\W_]*$", "", prefix))
    suffix = _shared_start([name[start:][::-1] for name in names])
    end = len(re.sub(r"[^\W_]*$", "", suffix))
    return [name[start : len(name) - end] for name in names]


def _shared_start(texts: list[str]) -> str:
    return os.path.commonprefix(texts)  # noqa: RUF071 (these are not paths)


def _paired(labels: list[str], scores: list[str], by_pattern: bool) -> list[str]:
    """Put each label's score in its place: by their names, or else in the order given."""
    if len(labels) != len(scores):
        raise ValueError(f"there are {len(labels)} labels but {len(scores)} scores; give one each")
    wanted, known = list(map(_loose, stems(labels))), list(map(_loose, stems(scores)))
    if sorted(wanted) == sorted(set(known)):
        return [scores[known.index(stem)] for stem in wanted]
    if by_pattern:
        raise ValueError("the names do not show which score is for which label; list both in order")
    return scores


def classes_of(scores: list[str], sample: list[str], options: ReportOptions) -> list[Any] | None:
    """The class of each score column, or None if each is a model of two classes."""
    if options.classes is not None:
        classes = list(map(as_label, options.classes.split(",")))
        if len(classes) != len(scores):
            raise ValueError(f"--classes lists {len(classes)}, but there are {len(scores)} scores")
        return classes
    met = {as_label(text) for text in sample if text.strip().lower() not in MISSING}
    met -= {options.ignore_label}
    # Labels of 0 and 1 beside m_0 and m_1 may be two models', but names are surely classes.
    plain = len(met) > 2 or any(isinstance(label, str) for label in met)
    if options.multiclass or options.softmax or (plain and options.pos_label is None):
        for names in (scores, stems(scores)):
            if len(scores) > 1 and met <= set(classes := list(map(as_label, names))):
                return classes
    if options.multiclass or options.softmax:
        raise ValueError(
            "the score columns' names do not show their classes; give a --score for each class, "
            "and their labels in that order with --classes"
        )
    return None
