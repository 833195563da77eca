"""Finds the columns that the user means, and the classes that their names stand for.

Only names are looked at here, so the same rules serve a file's columns and an event's fields. A
column's role is the part that it plays, such as "label", "score", "id" or "time".
"""

from __future__ import annotations

import os
import re
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from streamauc._cli.flags import ReportOptions
from streamauc._cli.parsing import MISSING, as_label
from streamauc._cli.wording import natural_sort_key

# The names that need no flag, as `loose` spells them, in tiers for each role. The first tier that
# has a match decides, since a "prediction" beside a "score" is a predicted class.
_OBVIOUS = {
    "label": (
        {"label", "labels", "ytrue", "truelabel", "target", "truth", "groundtruth", "actual"},
        {"y", "class", "outcome", "obs"},
    ),
    "score": (
        {"score", "scores", "yscore"}
        | {"prob", "probs", "proba", "probability", "yprob", "yproba", "predprob", "predproba"},
        {"prediction", "pred", "ypred", "logit", "p"},
    ),
    "id": ({"id", "predictionid", "requestid", "eventid"},),
    "time": ({"timestamp", "time", "ts", "eventtime"}, {"date", "datetime"}),
}
# A file's columns fall back on these if none of the above is there. An event's fields do not.
_LESS_OBVIOUS = {
    "label": {"true", "gold"},
    "score": {"conf", "confidence", "logits", "probabilities"},
}
#: One step into a nested value: [0], .score or [label=cat].
_STEP = re.compile(
    r"\[(?P<position>\d{1,9})\]|\.(?P<field>[^.\[]+)|\[(?P<key>\w+)=(?P<label>[^\]]*)\]"
)
#: Two names around the first = that is outside brackets.
_TWO_NAMES = re.compile(r"((?:[^=\[]|\[[^\]]*\])*)=(.*)")
#: The loose names of columns that hold numbers or classes, but are neither labels nor scores.
_SIDE_NAMES = re.compile(r"|index|idx|\(row\)|row|unnamed:0|(sample)?weights?|w|fold|split|group")


# Matching names


def loose(name: str) -> str:
    """Return a name without its letter case, spaces, underscores and hyphens."""
    return re.sub(r"[\s_-]+", "", name.casefold())


def named(name: str, columns: Collection[str]) -> list[str]:
    """Return the column of just this name, or else those that differ only in case and spacing."""
    if name in columns:
        return [name]
    wanted = loose(name)
    return [column for column in columns if loose(column) == wanted]


def obvious(role: str, columns: Collection[str]) -> list[str]:
    """Return the columns whose names say that they have this role."""
    for tier in _OBVIOUS[role]:
        found = _among(tier, columns)
        if found:
            return found
    return []


def by_usual_name(role: str, columns: Collection[str]) -> list[str]:
    """Return the columns of a file that would be taken for this role if no flag named any."""
    return obvious(role, columns) or _among(_LESS_OBVIOUS.get(role, set()), columns)


def _among(names: set[str], columns: Collection[str]) -> list[str]:
    """Return the columns that have one of these loose names."""
    return [column for column in columns if loose(column) in names]


def is_score_name(name: str) -> bool:
    """Return whether a file's column would be taken for the scores by its name."""
    return bool(by_usual_name("score", [name]))


def has_role(name: str) -> bool:
    """Return whether a name is a usual one for the labels, the scores or the ids."""
    return any(by_usual_name(role, [name]) for role in ("label", "score", "id"))


def has_side_role(name: str) -> bool:
    """Return whether a name is that of ids, times, weights or the like."""
    ends_in_id = re.search(r"(?i:(^|[\W_])id)$|[a-z]I[dD]$", name) is not None
    is_usual = bool(obvious("id", [name]) or obvious("time", [name]))
    return ends_in_id or is_usual or _SIDE_NAMES.fullmatch(loose(name)) is not None


def like_labels(columns: Collection[str]) -> list[str]:
    """Return the columns that have an obvious name for labels, of any tier."""
    return [column for column in columns if obvious("label", [column])]


def like_scores(columns: Collection[str]) -> list[str]:
    """Return the columns that have a word for scores anywhere in their names."""
    return [column for column in columns if re.search("prob|score|conf|logit", column.casefold())]


def like_predictions(name: str) -> bool:
    """Return whether a column's name suggests a model's output, and not the truth."""
    return bool(re.search("pred|guess|yhat|decision", loose(name)))


def may_be_same_field(role: str, *names: str | None) -> bool:
    """Return whether two values of a flag could mean one field. None means any `obvious` name."""
    given = [name for name in names if name]
    if len(given) == 1:
        return bool(obvious(role, given))
    return len(set(map(loose, given))) < 2


# Values within other values


class LabelStep(NamedTuple):
    """The step [label=cat], to the object in a list that has this label under this key."""

    key: str
    label: str


#: A position in a list, a key of an object, or an entry that is picked by its label.
Step = int | str | LabelStep


class NestedName(NamedTuple):
    """A name such as out[0].score, taken apart."""

    column: str
    steps: list[Step]


def nested(name: str, columns: Collection[str]) -> NestedName | None:
    """Take apart a name that reaches into a column. Return None for any other name."""
    if name in columns:
        return None
    # A column's name may have dots and brackets too, so the longest match wins.
    cuts = [mark.start() for mark in re.finditer(r"[.\[]", name)]
    for cut in reversed(cuts):
        roots = named(name[:cut], columns)
        rest = name[cut:]
        is_all_steps = not _STEP.sub("", rest)
        if len(roots) == 1 and is_all_steps:
            return NestedName(roots[0], [_step(match) for match in _STEP.finditer(rest)])
    return None


def _step(match: re.Match[str]) -> Step:
    """Convert a match of `_STEP`."""
    if match["position"]:
        return int(match["position"])
    if match["field"]:
        return match["field"]
    return LabelStep(match["key"], match["label"])


# Choosing a file's columns


class NoColumnError(ValueError):
    """A column that is needed cannot be found."""


class UnnamedColumnsError(NoColumnError):
    """No flag names the column of labels or that of scores, and no usual name shows it."""

    def __init__(self, found: dict[str, list[str]], in_doubt: list[str], taken: set[str]) -> None:
        super().__init__(found, in_doubt, taken)
        #: The columns that the flags or the usual names give for "label" and for "score".
        self.found = found
        #: Which of those two roles have no column, or have several that it could be.
        self.in_doubt = in_doubt
        #: The columns that have some other role.
        self.taken = taken


class ColumnFinder:
    """Looks up the names from flags among one file's columns."""

    def __init__(self, file: str, columns: Collection[str], hint: str = "") -> None:
        """`file` starts the error for a column that is not there, and `hint` ends it."""
        self.columns = columns
        self._file = file
        self._hint = hint

    def has(self, name: str) -> bool:
        """Return whether a name matches a column, or reaches into one."""
        return bool(named(name, self.columns) or nested(name, self.columns))

    def one(self, name: str, flag: str) -> str:
        """Return the one column or nested value that a `flag` names."""
        found = named(name, self.columns)
        if not found:
            if nested(name, self.columns):
                return name
            raise self.error(f"{flag} {name!r} matches no column")
        if found != [name]:
            # DuckDB adds _1 to a name that differs from an earlier one only in case.
            renamed = f"{found[0].casefold()}_1"
            found += [column for column in self.columns if column.casefold() == renamed]
        if len(found) > 1:
            raise self.error(f"{flag} {name!r} matches several columns")
        return found[0]

    def split(self, names: Sequence[str]) -> list[str]:
        """Split names at their commas, except where a column has the whole name."""
        parts = []
        for name in names:
            if named(name, self.columns):
                parts.append(name)
            else:
                parts += name.split(",")
        return parts

    def several(self, names: Sequence[str], role: str, spare: Sequence[str] = ()) -> list[str]:
        """Return the columns for some names, in which * stands for any text.

        Without names, guess one: the column with a usual name for the role. Failing that, take the
        only one of `spare`, the columns that have no other role.
        """
        if not names:
            guesses = self.guesses(role, spare, never=None)
            if len(guesses) != 1:
                raise self.error(f"say which column has the {role}s, with --{role}")
            return guesses
        found = []
        for name in self.split(names):
            found += self._wildcard_matches(name) or [self.one(name, f"--{role}")]
        if len(set(found)) < len(found):
            raise ValueError(f"{self._file}: --{role} names a column twice")
        return found

    def guesses(self, role: str, spare: Sequence[str], never: str | None) -> list[str]:
        """Return the columns that could have a role which no flag names."""
        columns = [column for column in self.columns if column != never]
        return by_usual_name(role, columns) or list(spare)

    def mentioned(self, names: Sequence[str]) -> set[str]:
        """Return the columns that any of these names matches or reaches into."""
        found: set[str] = set()
        for name in self.split(names):
            inner = nested(name, self.columns)
            found.update(named(inner.column if inner else name, self.columns))
            found.update(self._wildcard_matches(name))
        return found

    def _wildcard_matches(self, name: str) -> list[str]:
        """Return the columns that a name with a * matches, in natural order."""
        if "*" not in name or name in self.columns:
            return []
        pattern = ".*".join(map(re.escape, name.casefold().split("*")))
        matches = [column for column in self.columns if re.fullmatch(pattern, column.casefold())]
        return sorted(matches, key=natural_sort_key)

    def error(self, cause: str) -> NoColumnError:
        """Return an error that lists the columns."""
        listed = ", ".join(map(repr, self.columns))
        return NoColumnError(f"{self._file}: {cause}. The columns are {listed:.1000}{self._hint}")


class IdColumns(NamedTuple):
    """The column of ids in a file of scores, and that in the file of labels."""

    in_scores: str
    in_labels: str


@dataclass(frozen=True)
class ReportColumns:
    """The columns to read from one file of scores, and from the file of labels if there is one."""

    labels: list[str]
    scores: list[str]
    by: list[str]
    weight: str | None
    time: str | None
    cluster: str | None
    predicted: str | None
    ids: IdColumns | None
    #: The columns besides the labels that only the file of labels has.
    in_label_file: frozenset[str]

    def same_as(self, other: ReportColumns) -> bool:
        """Return whether another file's labels and scores have the same names."""
        same_labels = list(map(loose, self.labels)) == list(map(loose, other.labels))
        same_scores = list(map(loose, self.scores)) == list(map(loose, other.scores))
        return same_labels and same_scores


def choose(
    scores_file: ColumnFinder,
    label_file: ColumnFinder | None,
    options: ReportOptions,
    ids: IdColumns | None,
) -> ReportColumns:
    """Choose all of a report's columns. `ids` are used if --id names none."""
    # The columns besides the labels and the scores, by the file that has them.
    in_scores_file: set[str] = set()
    in_label_file: set[str] = set()

    def find(name: str, flag: str) -> str:
        if label_file and not scores_file.has(name) and label_file.has(name):
            column = label_file.one(name, flag)
            in_label_file.add(column)
        else:
            column = scores_file.one(name, flag)
            in_scores_file.add(column)
        return column

    weight = None if options.weight is None else find(options.weight, "--weight")
    time = None if options.time is None else find(options.time, "--time")
    cluster = None if options.cluster is None else find(options.cluster, "--cluster")
    predicted = None if options.predicted is None else find(options.predicted, "--predicted")
    by = [find(name, "--by") for name in scores_file.split(options.by)]
    if label_file and options.id is not None:
        ids = _named_ids(options.id, scores_file, label_file)

    def main_columns(role: str, names: Sequence[str], file: ColumnFinder) -> list[str]:
        used = in_label_file if file is label_file else in_scores_file
        never = predicted if predicted in used else None
        if ids:
            used = used | {ids.in_labels if file is label_file else ids.in_scores}
        # Where labels and scores are kept apart, a file's only unused column needs no flag.
        spare = []
        if label_file or options.positives:
            spare = [column for column in file.columns if column not in used]
        if names:
            return file.several(names, role)
        guesses = file.guesses(role, spare, never)
        if len(guesses) != 1:
            in_doubt.append(role)
        return guesses

    in_doubt: list[str] = []
    labels = []
    if not options.positives:
        labels = main_columns("label", options.label, label_file or scores_file)
    scores = main_columns("score", options.score, scores_file)
    if in_doubt:
        taken = in_scores_file | in_label_file | set(ids or ())
        raise UnnamedColumnsError({"label": labels, "score": scores}, in_doubt, taken)
    both = set(labels) & set(scores)
    if both and not label_file:
        raise ValueError(f"{both.pop()!r} is named as both a label and a score")
    if len(labels) > 1:
        has_wildcard = any("*" in name for name in options.label + options.score)
        scores = _scores_in_order_of(labels, scores, has_wildcard)
    return ReportColumns(
        labels=labels,
        scores=scores,
        by=list(dict.fromkeys(by)),
        weight=weight,
        time=time,
        cluster=cluster,
        predicted=predicted,
        ids=ids,
        in_label_file=frozenset(in_label_file),
    )


def _named_ids(flag: str, scores_file: ColumnFinder, label_file: ColumnFinder) -> IdColumns:
    """Find the columns of --id, which is one name for both files or two names around an =."""
    # An = may also be in a column's own name, or in a step such as [label=cat].
    two_names = _TWO_NAMES.fullmatch(flag)
    if two_names and not named(flag, scores_file.columns):
        in_scores, in_labels = two_names.groups()
    else:
        in_scores = in_labels = flag
    return IdColumns(
        scores_file.one(in_scores, "--id"), label_file.one(in_labels or in_scores, "--id")
    )


def shared_id(in_scores: Collection[str], in_labels: Collection[str]) -> IdColumns | None:
    """Return a column that both files have and that is named like an id, if there is one."""
    shared = [column for column in in_scores if len(named(column, in_labels)) == 1]
    found = obvious("id", shared) or [column for column in shared if loose(column).endswith("id")]
    if not found:
        return None
    return IdColumns(found[0], named(found[0], in_labels)[0])


def _scores_in_order_of(labels: list[str], scores: list[str], has_wildcard: bool) -> list[str]:
    """Match a score to each label by their names, or else keep the order that was given."""
    if len(labels) != len(scores):
        raise ValueError(f"there are {len(labels)} labels but {len(scores)} scores; give one each")
    label_stems = [loose(stem) for stem in stems(labels)]
    score_stems = [loose(stem) for stem in stems(scores)]
    if sorted(label_stems) == sorted(set(score_stems)):
        return [scores[score_stems.index(stem)] for stem in label_stems]
    if has_wildcard:
        raise ValueError("the names do not show which score is for which label; list both in order")
    return scores


# The classes that scores stand for


def stems(names: list[str]) -> list[str]:
    """Strip what all names share at their start and end: prob_cat and prob_cow give cat and cow."""
    prefix = _common_prefix(names)
    if all(name[len(prefix) :].isdigit() for name in names):
        prefix = prefix.rstrip("0123456789")  # p10 and p11 are 10 and 11
    else:
        prefix = _without_last_word(prefix)
    rests = [name[len(prefix) :] for name in names]
    reversed_suffix = _without_last_word(_common_prefix([rest[::-1] for rest in rests]))
    return [rest[: len(rest) - len(reversed_suffix)] for rest in rests]


def _common_prefix(texts: list[str]) -> str:
    """Return the longest text with which all these start."""
    return os.path.commonprefix(texts)  # noqa: RUF071 (these are not paths)


def _without_last_word(text: str) -> str:
    """Drop the letters and digits at the end, which may be the start of a longer word."""
    return re.sub(r"[^\W_]*$", "", text)


def classes_of_list(length: int, sample: list[str], options: ReportOptions) -> list[Any]:
    """Return the class of each position in a list of scores. `sample` has some true labels."""
    if options.classes is not None:
        return _listed_classes(options.classes, length)
    positions = list(range(length))
    strays = labels_in(sample, options) - set(positions)
    if strays:
        raise ValueError(
            f"the scores are lists of {length}, but the label {min(strays, key=str)!r:.80} is no "
            "place in them, counted from 0; give the classes in their order with --classes"
        )
    return positions


def classes_of_columns(
    scores: list[str], sample: list[str], options: ReportOptions
) -> list[Any] | None:
    """Return the class of each column of scores, or None if each column is a binary model."""
    if options.classes is not None:
        return _listed_classes(options.classes, len(scores))
    classes = classes_by_name(scores, sample, options)
    if classes is None and (options.multiclass or options.softmax):
        raise ValueError(
            "the score columns' names do not show their classes; give a --score for each class, "
            "and their labels in that order with --classes"
        )
    return classes


def classes_by_name(
    scores: list[str], sample: list[str], options: ReportOptions
) -> list[Any] | None:
    """Return the classes that the names of columns show, or None if they may be no classes."""
    labels = labels_in(sample, options)
    is_asked_for = options.multiclass or options.softmax
    # With the labels 0 and 1, columns m_0 and m_1 may be two models. With the labels cat and dog,
    # p_cat and p_dog are surely classes.
    words = {label for label in labels if isinstance(label, str)}
    is_evident = (len(labels) > 2 or bool(words)) and options.pos_label is None
    if len(scores) < 2 or not (is_asked_for or is_evident):
        return None

    spellings = [scores, stems(scores)]
    if words:
        # The labels may share a start too, as class0 and class1 do in p_class0 and p_class1.
        for cut in range(1, len(_common_prefix(scores)) + 1):
            spellings.append([name[cut:] for name in scores])
    for names in spellings:
        classes = [as_label(name) for name in names]
        if labels <= set(classes):
            return classes
    return None


def _listed_classes(flag: str, score_count: int) -> list[Any]:
    """Parse --classes, which must have a class for each score."""
    classes = [as_label(name) for name in flag.split(",")]
    if len(classes) != score_count:
        raise ValueError(f"--classes lists {len(classes)}, but there are {score_count} scores")
    return classes


def labels_in(sample: list[str], options: ReportOptions) -> set[Any]:
    """Return the labels among some texts, without missing and ignored ones."""
    labels = {as_label(text) for text in sample if text.strip().lower() not in MISSING}
    return labels - {options.ignore_label}
