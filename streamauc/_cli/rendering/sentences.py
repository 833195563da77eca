"""Says in words what a reader needs besides the results: what was read, and a monitor's status.

`verdicts.py` has the sentences about the results themselves.
"""

import math

from streamauc._cli import wording
from streamauc._cli.results.report import InputDescription, MonitorStatus, Report


def cautions(status: MonitorStatus | None) -> list[str]:
    """Return what a reader must know of a monitor before any of its results."""
    if status is None:
        return []
    sentences = [f"Problem: {problem}" for problem in status.problems]
    if status.provisional:
        sentences.append(
            "The results are provisional: more labels are to come, and the quick ones may not be "
            "a fair sample."
        )
    return sentences


def what_is_covered(status: MonitorStatus | None) -> list[str]:
    """Say which times a monitor's results cover, and how many predictions have a label."""
    if status is None:
        return []
    sentences = []
    if status.has_span:
        start = wording.moment(status.covers_from)
        end = wording.moment(status.covers_until)
        sentences.append(f"The results are of the predictions from {start} until {end} UTC.")
    if not math.isnan(status.labelled):
        share = wording.percent(status.labelled)
        sentences.append(f"Of the window's predictions, {share} have a label.")
    return sentences


def what_was_read(report: Report) -> str:
    """Say which columns were read as what, or for a saved state, as much as it tells."""
    read = report.read
    if read is None:
        return " ".join(_about_saved_state(report))
    sentences = [_about_labels(read), _about_scores(read)]
    if read.weight:
        sentences.append(
            f"Weights are from {read.weight!r}, so counts other than Rows are sums of weights."
        )
    if read.by:
        sentences.append(f"Groups are by {_quoted(read.by)}.")
    if read.cluster:
        sentences.append(f"Clusters are by {read.cluster!r}.")
    if read.time:
        sentences.append(_about_times(read))
    return " ".join(sentences)


def _about_saved_state(report: Report) -> list[str]:
    """Say what is positive, whether the rows have weights, and which times are covered."""
    model = report.models[0]
    sentences = []
    if model.pos_label is not None:
        sentences.append(f"The positive label is {model.pos_label!r}.")
    if model.is_weighted:
        sentences.append("Counts other than Rows are sums of weights.")
    if model.monitor is not None:
        sentences += what_is_covered(model.monitor)
    elif model.span is not None:
        hours = model.span.total_seconds() / 3600
        sentences.append(f"Figures other than those by time are of a window of {hours:,g} hours.")
    return sentences


def _about_labels(read: InputDescription) -> str:
    """Say where the labels are from, and which is positive."""
    if read.positives:
        positives = _quoted(read.positives)
        negatives = _quoted(read.negatives)
        return f"Positives are from {positives}, and negatives from {negatives}."
    text = f"Labels are from {_quoted(read.label)}"
    if read.label_file:
        pairing = f"joined by {read.id!r}" if read.id else "paired by row"
        text += f" in {read.label_file}, {pairing}"
    if read.pos_label is not None:
        text += f"; {read.pos_label!r} is positive"
    return text + "."


def _about_scores(read: InputDescription) -> str:
    """Say where the scores are from, and what they are scores of."""
    text = f"Scores are from {_quoted(read.score)}"
    if read.classes:
        if read.classes == read.score:
            text += ", one for each class"
        else:
            text += f", for the classes {_quoted(read.classes)}"
        if read.softmax:
            text += ", after softmax"
    if read.predicted:
        text += f", as the confidence in the class in {read.predicted!r}"
    if read.right_is_positive:
        text += "; a right prediction is positive"
    return text + "."


def _about_times(read: InputDescription) -> str:
    """Say where the times are from, and how they are cut into periods."""
    text = f"Times are from {read.time!r}"
    if read.time_format:
        text += f", read as {read.time_format}"
    text += f", in periods of {read.every} in {_zone_in_words(read.zone)}"
    if read.week_start:
        text += f" from {read.week_start.title()}"
    if read.zone:
        text += "; a time without an offset is taken to be in that zone"
    return text + "."


def _zone_in_words(zone: str | None) -> str:
    """Name a time zone. An offset is written as UTC+09:00."""
    if zone is None:
        return "UTC"
    return f"UTC{zone}" if zone.startswith(("+", "-")) else zone


def _quoted(names: list[str]) -> str:
    """List names, each in quotes."""
    return wording.listing([repr(name) for name in names])
