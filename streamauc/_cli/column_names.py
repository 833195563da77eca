"""Finds the columns that the user means, and the task that they make."""

from __future__ import annotations

import os
import re
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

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


# In a file, these do where none of the above is there.
_LESS_OBVIOUS = {"label": "true gold", "score": "conf confidence logits probabilities"}
_STEP = re.compile(r"\[(\d{1,9})\]|\.([^.\[]+)|\[(\w+)=([^\]]*)\]")


class Entry(NamedTuple):
    """The step [label=cat], to the object in a list that has this label under this key."""

    key: str
    label: str


def loose(name: str) -> str:
    return re.sub(r"[\s_-]+", "", name.casefold())


def obvious(role: str, columns: Collection[str]) -> list[str]:
    tiers = ([c for c in columns if loose(c) in tier.split()] for tier in _OBVIOUS[role])
    return next(filter(None, tiers), [])


def named(name: str, columns: Collection[str]) -> list[str]:
    """The column of just this name, or else those that differ only in case and spacing."""
    return [name] if name in columns else [c for c in columns if loose(c) == loose(name)]


def nested(name: str, columns: Collection[str]) -> tuple[str, list[int | str | Entry]] | None:
    """For a name such as out[0].score: the column, and the steps to the value within it."""
    if name in columns:
        return None
    for cut in reversed([mark.start() for mark in re.finditer(r"[.\[]", name)]):
        roots, rest = named(name[:cut], columns), name[cut:]
        if len(roots) == 1 and not _STEP.sub("", rest):
            return roots[0], [_step(*parts) for parts in _STEP.findall(rest)]
    return None


def _step(place: str, field: str, key: str, label: str) -> int | str | Entry:
    return int(place) if place else field or Entry(key, label)


def like_predictions(name: str) -> bool:
    """Whether a column's name suggests a model's output, and not the truth."""
    return bool(re.search("pred|guess|yhat|decision", loose(name)))


def is_score_name(name: str) -> bool:
    """Whether the column would be taken for the scores by its name."""
    return bool(obvious("score", [name])) or loose(name) in _LESS_OBVIOUS["score"].split()


def like_scores(columns: Collection[str]) -> list[str]:
    return [c for c in columns if re.search("prob|score|conf|logit", c.casefold())]


def rivals(label: str, columns: Collection[str]) -> list[str]:
    """The other columns whose names would do for the labels."""
    names = " ".join(_OBVIOUS["label"]).split()
    return [c for c in columns if c != label and loose(c) in names]


def may_be_one(role: str, *names: str | None) -> bool:
    """Whether two flags could mean one field, where None leaves it to be found by its name."""
    given = [name for name in names if name]
    if len(given) == 1:
        return bool(obvious(role, given))
    return len(set(map(loose, given))) < 2


class NoColumnError(ValueError):
    """A column that is needed cannot be found."""


class Finder:
    def __init__(self, file: str, columns: Collection[str], hint: str = "") -> None:
        """`hint` ends the error for a column that is not there."""
        self._file, self.columns, self._hint = file, columns, hint

    def has(self, name: str) -> bool:
        return bool(named(name, self.columns) or nested(name, self.columns))

    def one(self, name: str, flag: str) -> str:
        found = named(name, self.columns)
        if not found and nested(name, self.columns):
            return name
        if found and found != [name]:
            # DuckDB adds _1 to a name that differs from an earlier one only in case.
            found += [c for c in self.columns if c.casefold() == f"{found[0].casefold()}_1"]
        if len(found) != 1:
            raise self._error(
                f"{flag} {name!r} matches {'several columns' if found else 'no column'}"
            )
        return found[0]

    def listed(self, names: Sequence[str]) -> list[str]:
        """Part the names at their commas, but for those that a column has."""
        return [p for n in names for p in ([n] if named(n, self.columns) else n.split(","))]

    def several(
        self, names: Sequence[str], role: str, spare: Sequence[str] = (), never: str | None = None
    ) -> list[str]:
        """Without `names`, the obvious column other than `never`, or else the only `spare` one."""
        if not names:
            free = [column for column in self.columns if column != never]
            found = obvious(role, free)
            found = found or [c for c in free if loose(c) in _LESS_OBVIOUS[role].split()]
            if len(found := found or list(spare)) != 1:
                raise self._error(f"say which column has the {role}s, with --{role}")
            return found
        found = []
        for part in self.listed(names):
            pattern = ".*".join(map(re.escape, part.casefold().split("*")))
            matches = [c for c in self.columns if re.fullmatch(pattern, c.casefold())]
            if "*" not in part or part in self.columns or not matches:
                matches = [self.one(part, f"--{role}")]
            found += sorted(matches, key=natural)
        if len(set(found)) < len(found):
            raise ValueError(f"{self._file}: --{role} names a column twice")
        return found

    def _error(self, cause: str) -> NoColumnError:
        listed = ", ".join(map(repr, self.columns))
        return NoColumnError(f"{self._file}: {cause}. The columns are {listed:.1000}{self._hint}")


@dataclass(frozen=True)
class ChosenColumns:
    """The columns to read from one file of scores, and from the file of labels if there is one."""

    labels: list[str]
    scores: list[str]
    by: list[str]
    weight: str | None
    time: str | None
    cluster: str | None
    predicted: str | None
    #: With a file of labels: the column of ids in each of the two files, if they have one.
    ids: tuple[str, str] | None
    #: Those besides the labels that only the file of labels has.
    with_labels: frozenset[str]

    @classmethod
    def of(
        cls, own: Finder, other: Finder | None, options: ReportOptions, ids: tuple[str, str] | None
    ) -> ChosenColumns:
        """`ids` are those that the files seem to share, if `--id` names none."""
        with_labels = set()

        def find(name: str, flag: str) -> str:
            if other is None or own.has(name) or not other.has(name):
                return own.one(name, flag)
            with_labels.add(found := other.one(name, flag))
            return found

        further = {
            role: None if (name := getattr(options, role)) is None else find(name, f"--{role}")
            for role in ("weight", "time", "cluster", "predicted")
        }
        by = list(dict.fromkeys(find(name, "--by") for name in own.listed(options.by)))
        if other and options.id is not None:
            ours, _, theirs = (
                (options.id, "", "") if own.has(options.id) else options.id.partition("=")
            )
            ids = own.one(ours, "--id"), other.one(theirs or ours, "--id")

        def several(names: Sequence[str], role: str, finder: Finder) -> list[str]:
            used = {c for c in (*further.values(), *by) if (c in with_labels) == (finder is other)}
            never = further["predicted"] if further["predicted"] in used else None
            used |= {ids[finder is other]} if ids else set()
            spare = [c for c in finder.columns if c not in used and (other or options.positives)]
            return finder.several(names, role, spare, never)

        labels = [] if options.positives else several(options.label, "label", other or own)
        scores = several(options.score, "score", own)
        if both := set() if other else set(labels) & set(scores):
            raise ValueError(f"{both.pop()!r} is named as both a label and a score")
        if len(labels) > 1:
            scores = _paired(labels, scores, any("*" in n for n in options.label + options.score))
        return cls(labels, scores, by, **further, ids=ids, with_labels=frozenset(with_labels))

    def same_as(self, other: ChosenColumns) -> bool:
        """Whether another file's columns mean the same."""
        pairs = (self.labels, other.labels), (self.scores, other.scores)
        return all(list(map(loose, ours)) == list(map(loose, theirs)) for ours, theirs in pairs)


def shared_id(ours: Collection[str], theirs: Collection[str]) -> tuple[str, str] | None:
    """A column that both files have, and that is named like an id."""
    shared = [c for c in ours if len(named(c, theirs)) == 1]
    found = obvious("id", shared) or [c for c in shared if loose(c).endswith("id")]
    return (found[0], named(found[0], theirs)[0]) if found else None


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
    wanted, known = list(map(loose, stems(labels))), list(map(loose, stems(scores)))
    if sorted(wanted) == sorted(set(known)):
        return [scores[known.index(stem)] for stem in wanted]
    if by_pattern:
        raise ValueError("the names do not show which score is for which label; list both in order")
    return scores


def classes_of(
    scores: list[str], sample: list[str], options: ReportOptions, *, in_a_list: bool
) -> list[Any] | None:
    """The class of each score, or None if each is a model of two classes."""
    if options.classes is not None:
        classes = list(map(as_label, options.classes.split(",")))
        if len(classes) != len(scores):
            raise ValueError(f"--classes lists {len(classes)}, but there are {len(scores)} scores")
        return classes
    met = {as_label(text) for text in sample if text.strip().lower() not in MISSING}
    met -= {options.ignore_label}
    if in_a_list:
        if strays := sorted(met - set(range(len(scores))), key=str):
            raise ValueError(
                f"the scores are lists of {len(scores)}, but the label {strays[0]!r:.80} is no "
                "place in them, counted from 0; give the classes in their order with --classes"
            )
        return list(range(len(scores)))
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
