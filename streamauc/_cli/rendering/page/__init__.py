"""Renders a report as one HTML page that needs no other file.

`page.html` is the Jinja template. The styles and the scripts beside it are copied into the page,
and so is the JSON from which the scripts draw the charts. The files named `*_data.py` write that,
with the help of `packing.py` and `stop_choice.py`.
"""

import hashlib
import json
import re
from importlib.resources import files
from typing import Any, NamedTuple

import jinja2

from streamauc import ConfusionMatrix, MulticlassAccumulator
from streamauc._cli import wording
from streamauc._cli.rendering import sentences, tables, verdicts
from streamauc._cli.rendering.json_report import JsonObject, strict
from streamauc._cli.rendering.page import history_data, series_data
from streamauc._cli.rendering.page.packing import packed
from streamauc._cli.rendering.text_table import TextTable
from streamauc._cli.results.caught import caught_warnings
from streamauc._cli.results.report import Report

#: The scripts, each after those that it imports. They share one scope in the page.
_SCRIPTS = (
    "values.js",
    "axes.js",
    "charts.js",
    "tables.js",
    "stops.js",
    "curves.js",
    "gaps.js",
    "wishes.js",
    "threshold.js",
    "history.js",
    "matrix.js",
    "sections.js",
    "page.js",
)
_IMPORT_STATEMENT = re.compile(r"^import [^;]*;\n", re.MULTILINE)

#: A table with more rows than this starts collapsed.
_MOST_UNFOLDED_ROWS = 30
#: The page holds no more rows of a table than this.
_MOST_ROWS = 20_000
#: The size to aim for, of all the page's tables and data. The counts at thresholds get what the
#: rest leaves of it, up to `_THRESHOLD_BYTES`.
_PAGE_BYTES = 2_700_000
_THRESHOLD_BYTES = 2_200_000
#: The most that the groups' charts over time may take.
_GROUP_HISTORY_BYTES = 700_000
#: A confusion matrix is shown as a table if it is small enough, else as a picture, else not at all.
_MOST_CLASSES_IN_TABLE = 12
_MOST_CLASSES_IN_PICTURE = 300
_MOST_BARS = 15
#: The longest bar reaches this far from the middle, in percent of the axis.
_BAR_REACH = 48


class _DifferenceBar(NamedTuple):
    """A difference in AUC with its interval, on an axis from 0 to 100 whose middle is 0."""

    name: str
    text: str
    lower: float
    value: float
    upper: float


def render(report: Report, title: str) -> str:
    """Return the page's HTML."""
    all_tables = list(tables.of_report(report, most=_MOST_ROWS, shown_first=_MOST_UNFOLDED_ROWS))

    # The report has the warnings already.
    with caught_warnings():
        matrix = _confusion_matrix(report)
        if matrix is not None and len(matrix.classes) <= _MOST_CLASSES_IN_TABLE:
            all_tables.append(tables.of_model(_matrix_table(matrix), report.best, report))
            matrix = None
        data = _script_data(report, matrix, all_tables)

    # The times that a monitor covers go to the top, and so need not end the note on what was read.
    covered = " ".join(sentences.what_is_covered(report.models[0].monitor))
    return _template().render(
        title=title,
        cautions=sentences.cautions(report.models[0].monitor),
        covered=covered,
        opening=verdicts.of_report(report),
        read=sentences.what_was_read(report).removesuffix(covered),
        warnings=report.warnings,
        clustered=report.clustered,
        best=report.best,
        has_several_models=len(report.models) > 1,
        tables=all_tables,
        most_unfolded_rows=_MOST_UNFOLDED_ROWS,
        bars=_difference_bars(report),
        data=data,
        style=_source("page.css"),
        script="\n".join(_IMPORT_STATEMENT.sub("", _source(name)) for name in _SCRIPTS),
    )


def _template() -> jinja2.Template:
    """Load the template, which escapes all text and spells out its control characters."""
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader(__package__, "."),
        autoescape=True,
        trim_blocks=True,
        lstrip_blocks=True,
        # `type` excludes Jinja's Markup, a subclass of str, whose line breaks must not be escaped.
        finalize=lambda value: wording.printable(value) if type(value) is str else value,
    )
    environment.policies["json.dumps_function"] = _as_json
    return environment.get_template("page.html")


def _source(name: str) -> str:
    """Read one of the files beside this module."""
    return files(__package__).joinpath(name).read_text("utf-8")


def _script_data(
    report: Report, pictured_matrix: ConfusionMatrix | None, all_tables: list[TextTable]
) -> JsonObject:
    """Return what the scripts draw, with as many thresholds as the tables leave room for."""
    model = report.models[0]
    # `is_weighted` needs counts of positives, so with several classes it is asked of the first.
    binary_results = model if model.by_class is None else model.by_class.segments[0]
    data = {
        "matrix": None if pictured_matrix is None else _heat_map(pictured_matrix),
        "time": history_data.of_models(report),
        "groupHistories": history_data.of_groups(report, _GROUP_HISTORY_BYTES),
        "weighted": binary_results.is_weighted,
        "ofClasses": model.by_class is not None,
    }
    contents = [([table.heading, *table.rows], table.marks) for table in all_tables]
    of_tables = json.dumps(contents, ensure_ascii=False, separators=(",", ":"))
    bytes_taken = len((_as_json(data) + of_tables).encode(errors="replace"))
    series = series_data.all_series(report, min(_PAGE_BYTES - bytes_taken, _THRESHOLD_BYTES))
    # By this, a browser tells the reader's choices in this report from those in an earlier one.
    fingerprint = hashlib.sha256(_as_json(series).encode()).hexdigest()
    return {**data, "series": series, "fingerprint": fingerprint}


def _as_json(value: Any, **_jinja_options: Any) -> str:
    """Write compact JSON for Jinja's `tojson`, with control characters shown as in the HTML."""
    return json.dumps(_all_printable(strict(value)), ensure_ascii=False, separators=(",", ":"))


def _all_printable(value: Any) -> Any:
    """Spell out the control characters in all the text of nested values."""
    if isinstance(value, dict):
        return {key: _all_printable(item) for key, item in value.items()}
    if isinstance(value, list):
        return [_all_printable(item) for item in value]
    if isinstance(value, str):
        return wording.printable(value)
    return value


def _confusion_matrix(report: Report) -> ConfusionMatrix | None:
    """Return the best model's confusion matrix, if it has one with rows and of a size to show."""
    matrix = report.best.rows
    if isinstance(matrix, MulticlassAccumulator):
        matrix = matrix.confusion_matrix()
    if not isinstance(matrix, ConfusionMatrix):
        return None
    if matrix.n == 0 or len(matrix.classes) > _MOST_CLASSES_IN_PICTURE:
        return None
    return matrix


def _heat_map(matrix: ConfusionMatrix) -> JsonObject:
    """Return a confusion matrix that is too large for a table, for `matrix.js`."""
    return {"classes": [str(label) for label in matrix.classes], "counts": packed(matrix.matrix())}


def _matrix_table(matrix: ConfusionMatrix) -> TextTable:
    """Return a small confusion matrix as a table."""
    names = [str(label) for label in matrix.classes]
    rows = []
    for name, counts in zip(names, matrix.matrix().tolist(), strict=True):
        rows.append([name, *map(wording.count, counts)])
    return TextTable(
        key="matrix",
        title="Confusion matrix",
        heading=["True class", *names],
        rows=rows,
        note="Each row is a true class, and is shaded by its share in each predicted class.",
    )


def _difference_bars(report: Report) -> list[_DifferenceBar]:
    """Return a bar for each difference in AUC whose interval has any width."""
    differences = []
    farthest_end = 0.0
    for difference in report.differences:
        estimate = difference.estimate
        if difference.metric == "auc" and estimate.lower < estimate.upper:
            differences.append(difference)
            farthest_end = max(farthest_end, abs(estimate.lower), abs(estimate.upper))

    def position(value: float) -> float:
        return round(50 + _BAR_REACH * value / farthest_end, 2)

    return [
        _DifferenceBar(
            name=f"{difference.a} - {difference.b}",
            text=wording.number(difference.estimate.value),
            lower=position(difference.estimate.lower),
            value=position(difference.estimate.value),
            upper=position(difference.estimate.upper),
        )
        for difference in differences[:_MOST_BARS]
    ]
