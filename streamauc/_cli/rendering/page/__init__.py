"""The report as one HTML page that needs no other file."""

import json
from importlib.resources import files
from typing import Any

import jinja2

from streamauc._cli import wording
from streamauc._cli.rendering import coverage, tables, verdicts
from streamauc._cli.rendering.contents import Report, collected, is_weighted
from streamauc._cli.rendering.page import chart_data

#: The most rows of a table that all show at first, and that the page holds at all.
_FIRST_ROWS, _MOST_ROWS = 30, 20_000
#: Thresholds get what the rest leaves of this many bytes, up to a share of their own.
_PAGE_BYTES, _THRESHOLD_BYTES = 2_700_000, 1_500_000
_MOST_PAIRS = 15


def render(report: Report, title: str) -> str:
    every = tables.of_report(report, _MOST_ROWS, _FIRST_ROWS)
    with collected():  # the report has the warnings already
        matrix = chart_data.matrix_of(report)
        data: dict[str, Any] = {
            "matrix": chart_data.heat_map(matrix),
            "time": chart_data.over_time(report),
            "weighted": is_weighted(report.figures[0].get("by_class", report.figures)[0]),
            "ofClasses": "by_class" in report.figures[0],
        }
        every += chart_data.matrix_table(matrix)
        taken = len(_as_json([data, [(table.rows, table.marks) for table in every]]).encode())
        data["series"] = chart_data.series(report, min(_PAGE_BYTES - taken, _THRESHOLD_BYTES))
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader(__package__, "."),
        autoescape=True,
        trim_blocks=True,
        finalize=lambda value: wording.printable(value) if type(value) is str else value,
    )
    environment.policies["json.dumps_function"] = _as_json
    return environment.get_template("page.html").render(
        title=title,
        opening=[*verdicts.how_good(report), *(said for t in every for said in t.verdicts)],
        read=verdicts.what_was_read(report),
        cautions=list(coverage.cautions(report.figures[0])),
        warnings=report.warnings,
        tables=every,
        first=_FIRST_ROWS,
        bars=_bars(report),
        data=data,
        source=lambda name: files(__package__).joinpath(name).read_text("utf-8"),
    )


def _as_json(value: Any, **_: Any) -> str:
    def legible(part: Any) -> Any:
        if isinstance(part, dict):
            return {key: legible(inner) for key, inner in part.items()}
        if isinstance(part, list):
            return list(map(legible, part))
        return wording.printable(part) if isinstance(part, str) else part

    return json.dumps(legible(wording.strict(value)), ensure_ascii=False, separators=(",", ":"))


def _bars(report: Report) -> list[dict[str, Any]]:
    """The differences in AUC, placed from 0 to 100 on an axis whose middle is no difference."""
    rows = [d for d in report.differences if d["metric"] == "auc" and d["lower"] < d["upper"]]
    reach = max((abs(row[end]) for row in rows for end in ("lower", "upper")), default=0)
    return [
        {key: round(50 + 48 * row[key] / reach, 2) for key in ("lower", "value", "upper")}
        | {"name": f"{row['a']} - {row['b']}", "text": wording.figure(row["value"])}
        for row in rows[:_MOST_PAIRS]
    ]
