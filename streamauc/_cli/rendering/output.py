"""Delivers a report in the ways that were asked for."""

import os
from collections.abc import Iterable
from pathlib import Path

from streamauc._cli.flags import OutputOptions
from streamauc._cli.rendering import doubts, paired, tables, terminal, verdicts
from streamauc._cli.rendering.contents import Report

_MOST_ROWS = 40


def check_apart(outputs: Iterable[Path | None], inputs: Iterable[str | Path]) -> None:
    taken = set(map(os.path.realpath, inputs))
    for path in filter(None, outputs):
        if os.path.realpath(path) in taken:
            raise ValueError(f"writing {str(path)!r} would overwrite another file of this command")
        taken.add(os.path.realpath(path))


def deliver(report: Report, title: str, options: OutputOptions) -> bool:
    """Say whether it passes the checks."""
    failures = [] if options.min_auc is None else report.shortfalls(options.min_auc)
    if options.fail_if_worse:
        sizes = report.models[0].rows.effective_rows() if report.differences else [0]
        failures += paired.worse_than_first(report.differences, round(min(sizes), 6))
    report.warnings[:0] = doubts.about(report)
    if options.html:
        from streamauc._cli.rendering import page

        options.html.write_text(page.render(report, title), "utf-8", "replace")
    if options.as_json:
        several = {"models": report.figures} if len(report.figures) > 1 else {}
        reading = {"read": report.read, "left_out": report.left_out} if report.read else {}
        rest = {"differences": report.differences, **reading, "warnings": report.warnings}
        terminal.print_json(report.figures[0] | several | rest, 2)
    else:
        terminal.print_report(verdicts.what_was_read(report), tables.of_report(report, _MOST_ROWS))
    for line in [*(f"Warning: {warning}" for warning in report.warnings), *failures]:
        terminal.note(line)
    return not failures
