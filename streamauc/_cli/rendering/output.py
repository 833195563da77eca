"""Delivers a report in the forms that the flags ask for, and guards the files that are written."""

import os
from collections.abc import Iterable
from pathlib import Path

from streamauc._cli.flags import OutputOptions
from streamauc._cli.rendering import json_report, terminal
from streamauc._cli.results import checks
from streamauc._cli.results.report import Report

#: How every SQLite file starts.
_STORE_HEADER = b"SQLite format 3\0"


def deliver(report: Report, title: str, options: OutputOptions) -> bool:
    """Write the page, and print the report and its warnings. Return whether its checks pass."""
    # A check that cannot apply is an error, which must come before any output.
    failures = checks.failures(report, options)
    if options.html:
        # Only a page needs the time that Jinja takes to load.
        from streamauc._cli.rendering import page

        check_no_store(options.html)
        options.html.write_text(page.render(report, title), encoding="utf-8", errors="replace")
    if options.as_json:
        json_report.print_json(json_report.of_report(report), indent=2)
    else:
        terminal.print_report(report)
    for warning in report.warnings:
        terminal.note(f"Warning: {warning}")
    for failure in failures:
        terminal.note(failure)
    return not failures


def check_apart(outputs: Iterable[Path | None], inputs: Iterable[str | Path]) -> None:
    """Refuse an output that is also an input or another output. None is one not asked for."""
    taken = {os.path.realpath(path) for path in inputs}
    for path in outputs:
        if path is None:
            continue
        real_path = os.path.realpath(path)
        if real_path in taken:
            raise ValueError(f"writing {str(path)!r} would overwrite another file of this command")
        taken.add(real_path)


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
