"""Delivers a report in the ways that were asked for."""

import os
from collections.abc import Iterable
from pathlib import Path

from streamauc._cli.flags import OutputOptions
from streamauc._cli.rendering import coverage, doubts, paired, tables, terminal, verdicts
from streamauc._cli.rendering.contents import Report

_MOST_ROWS = 40
#: How every SQLite file starts.
_STORE_HEADER = b"SQLite format 3\0"


def check_apart(outputs: Iterable[Path | None], inputs: Iterable[str | Path]) -> None:
    taken = set(map(os.path.realpath, inputs))
    for path in filter(None, outputs):
        if os.path.realpath(path) in taken:
            raise ValueError(f"writing {str(path)!r} would overwrite another file of this command")
        taken.add(os.path.realpath(path))


def check_no_store(path: Path | None) -> None:
    """Refuse to write over a monitor's store, which holds events that nothing else has."""
    if path is None or not path.is_file():
        return
    with path.open("rb") as file:
        is_store = file.read(len(_STORE_HEADER)) == _STORE_HEADER
    if is_store:
        raise ValueError(
            f"{path} is a monitor's store or another database, so it is not replaced; write to "
            "another path"
        )


def deliver(report: Report, title: str, options: OutputOptions) -> bool:
    """Say whether it passes the checks."""
    failures = [] if options.min_auc is None else report.shortfalls(options.min_auc)
    if options.fail_if_worse:
        sizes = report.models[0].rows.effective_rows() if report.differences else [0]
        failures += paired.worse_than_first(report.differences, round(min(sizes), 6))
    report.warnings[:0] = doubts.about(report)
    if options.html:
        from streamauc._cli.rendering import page

        check_no_store(options.html)
        options.html.write_text(page.render(report, title), "utf-8", "replace")
    if options.as_json:
        several = {"models": report.figures} if len(report.figures) > 1 else {}
        reading = {"read": report.read, "left_out": report.left_out} if report.read else {}
        rest = {"differences": report.differences, **reading, "warnings": report.warnings}
        terminal.print_json(report.figures[0] | several | rest, 2)
    else:
        cautions = list(coverage.cautions(report.figures[0]))
        opening = verdicts.what_was_read(report)
        terminal.print_report(cautions, opening, tables.of_report(report, _MOST_ROWS))
    for line in [*(f"Warning: {warning}" for warning in report.warnings), *failures]:
        terminal.note(line)
    return not failures
