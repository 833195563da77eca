"""Declares the commands `report`, `show`, `merge` and `watch`, with their flags and their help.

Each command puts its flags into a class of `flags.py`, and hands that to the module that does the
work. It imports that module only when it runs, so that `--help` is quick.
"""

import os
import sys
from pathlib import Path
from typing import Any

import click

from streamauc import __version__
from streamauc._cli import parsing, periods, wording, zones
from streamauc._cli.command_help import Command, option, section
from streamauc._cli.flags import OutputOptions, ReportOptions, WatchOptions

#: The exit status after a mistake in the flags or the files.
_EXIT_MISTAKE = 2
#: The exit status when `--min-auc` or `--fail-if-worse` fails, or no threshold meets the limits.
_EXIT_CHECK_FAILED = 3


class _CommandGroup(click.Group):
    """Runs the commands, and turns their errors into one line and an exit status."""

    command_class = Command

    def invoke(self, ctx: click.Context) -> Any:
        """Run the command that was named."""
        try:
            return super().invoke(ctx)
        except BrokenPipeError:
            # The reader of the output has gone, and click ends quietly for that.
            raise
        except (ValueError, OSError) as error:
            click.echo(f"Error: {wording.printable(wording.in_flags(error))}", err=True)
            sys.exit(_EXIT_MISTAKE)


def _check_writable(ctx: click.Context, param: click.Parameter, path: Path | None) -> Path | None:
    """As a callback for click, refuse a path that would otherwise fail only after a long run."""
    if path is not None and not os.access(path.parent, os.W_OK):
        raise click.BadParameter(f"its folder {str(path.parent)!r} is missing or read-only")
    return path


# These are settings of `option` for the types of value that several flags take.
_OUTPUT_PATH: dict[str, Any] = {
    "type": click.Path(dir_okay=False, path_type=Path),
    "callback": _check_writable,
}
_DURATION: dict[str, Any] = {"type": parsing.as_seconds, "metavar": "DURATION"}
_LABEL: dict[str, Any] = {"type": parsing.as_label, "metavar": "VALUE"}
_RATE: dict[str, Any] = {"type": click.FloatRange(0, 1), "metavar": "X"}
_ALERT_LEVEL: dict[str, Any] = {
    "type": click.FloatRange(0, 1, min_open=True, max_open=True),
    "metavar": "X",
}

# These are the flags that several commands have.
_threshold_option = option(
    "--threshold", "thresholds", type=float, multiple=True, help="Give the counts here; repeatable."
)
_label_options = (
    option("--pos-label", **_LABEL, help="The positive label, unless that is 1 or true."),
    option("--ignore-label", **_LABEL, help="Skip rows with this label."),
    option("--weight", metavar="COL", help="Each row's weight."),
)
_time_options = (
    option("--time", metavar="COL", help="Each row's date or time; UTC unless it has a zone."),
    option("--time-format", metavar="FORMAT", help="Such as %d/%m/%Y; or s, ms, us or ns."),
)
_as_is_option = option(
    "--as-is", is_flag=True, help="Take the columns as they stand, even if doubted."
)
_max_buckets_option = option(
    "--max-buckets", type=click.IntRange(4), metavar="N", help="More are more exact."
)
_output_section = section(
    "Output",
    _threshold_option,
    option("--json", "as_json", is_flag=True, help="Print strict JSON."),
    option("--html", **_OUTPUT_PATH, help="Also write a page, to send to anyone."),
)
_choice_section = section(
    f"Choose a threshold, or else exit with status {_EXIT_CHECK_FAILED}",
    option("--min-precision", **_RATE, help="The least precision to accept."),
    option("--min-recall", **_RATE, help="The least recall to accept."),
    option("--max-fpr", **_RATE, help="The greatest false positive rate to accept."),
    option("--confidence", **_ALERT_LEVEL, help="The chance that those hold on new rows too."),
)
_checks_section = section(
    f"Checks for CI, which exit with status {_EXIT_CHECK_FAILED}",
    option("--min-auc", **_RATE, help="Fail unless the AUC reaches this."),
    option("--fail-if-worse", is_flag=True, help="Fail if a later model is worse beyond noise."),
)

_FORMATS = click.Choice(["csv", "parquet", "feather", "json", "xlsx", "npy", "npz"])
_WEEKDAY = click.Choice(periods.WEEKDAYS, case_sensitive=False)
_ENCODINGS = click.Choice(["utf-8", "utf-16", "latin-1"])


@click.group(cls=_CommandGroup, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(__version__)
def streamauc() -> None:
    """ROC AUC and confusion counts from files and streams of any size.

    \b
    Examples:
      streamauc report predictions.csv --html report.html
      streamauc watch events.jsonl --span 1h --min-auc 0.7
      streamauc report --help
    """


@streamauc.command(short_help="Evaluate files of predictions.")
@click.argument("files", nargs=-1, metavar="FILE...")
@section(
    "Labels and scores",
    option(
        "--label", metavar="COL", multiple=True, help="The true labels; several for multilabel."
    ),
    option("--score", metavar="COL", multiple=True, help="The scores; several to compare models."),
    option("--predicted", metavar="COL", help="The class that the score is the confidence in."),
    *_label_options,
    option("--drop-missing", is_flag=True, help="Skip and count rows with a missing value."),
    _as_is_option,
)
@section(
    "Labels kept apart from the scores",
    option("--label-file", metavar="FILE", help="The labels; paired by row, unless by --id."),
    option(
        "--id", metavar="COL", help="The column to join by; A=B if the labels' has another name."
    ),
    option("--positives", metavar="FILE", multiple=True, help="The scores of the positive rows."),
    option("--negatives", metavar="FILE", multiple=True, help="And those of the negative rows."),
)
@section(
    "Several classes",
    option("--multiclass", is_flag=True, help="The scores are one model's, one for each class."),
    option("--classes", metavar="A,B,...", help="The class of each score, in their order."),
    option("--softmax", is_flag=True, help="The scores are logits."),
)
@section(
    "Groups and time",
    option("--by", metavar="COL", multiple=True, help="Also report each group; repeatable."),
    *_time_options,
    option("--every", metavar="PERIOD", help="Such as 6h, 1w, 1mo, 1q or 1y.  [default: 1d]"),
    option(
        "--week-start", type=_WEEKDAY, metavar="DAY", help="Such as monday.  [default: thursday]"
    ),
    option(
        "--zone",
        type=zones.zone_named,
        metavar="ZONE",
        help="Of the periods, and of times without one: Asia/Tokyo or +09:00.  [default: UTC]",
    ),
    option(
        "--cluster", metavar="COL", help="Let intervals allow for rows of one user or the like."
    ),
)
@_output_section
@section("Output", option("--save", **_OUTPUT_PATH, help="Save the state, for merge and show."))
@_choice_section
@_checks_section
@section(
    "Accuracy",
    _max_buckets_option,
    option("--adaptive", is_flag=True, help="Adapt buckets before the scores crowd."),
    option("--exact", is_flag=True, help="Keep every distinct score; memory grows."),
)
@section(
    "If a file is misread",
    option("--format", "kind", type=_FORMATS, help="If it is not as named."),
    option("--sheet", metavar="NAME", help="Of a workbook that has several tables."),
    option("--label-sheet", metavar="NAME", help="The same, for --label-file."),
    option("--delimiter", metavar="CHAR", help=r"Of a CSV file; \t for a tab."),
    option("--decimal", type=click.Choice([".", ","]), help="The decimal mark."),
    option("--header/--no-header", default=None, help="Whether the first row names the columns."),
    option("--skip", type=click.IntRange(0), metavar="N", help="Lines above the header."),
    option("--quote", metavar="CHAR", help="""The quote mark; '' for none.  [default: "]"""),
    option("--encoding", type=_ENCODINGS, default="utf-8"),
)
def report(**options: Any) -> None:
    """\b
    Examples:
      streamauc report rows.csv --html report.html
      streamauc report rows.csv --label fraud --score old,new --by city
      streamauc report rows.parquet --time day --every 1mo
      streamauc report scores.csv --label-file labels.csv --id id
      streamauc report probabilities.npy --label-file labels.npy
      streamauc report --positives genuine.txt --negatives impostor.txt

    Evaluates predictions in CSV or other text tables, Parquet, Feather, JSON, Excel or NumPy files.
    A FILE may be compressed, a glob, or - for standard input.

    A COL is a column, or a value within one, such as 'out[0].score'. To name several, repeat the
    flag or list them with commas. --label and --score also take patterns, such as 'prob_*'.
    """
    from streamauc._cli.reporting.report import report_on_files

    passed = report_on_files(ReportOptions(**options))
    sys.exit(0 if passed else _EXIT_CHECK_FAILED)


@streamauc.command()
@click.argument("state", type=click.Path(exists=True, dir_okay=False))
@_output_section
@_choice_section
@_checks_section
def show(state: str, **options: Any) -> None:
    """Report on a saved state or a checkpoint."""
    from streamauc._cli.reporting import saved

    passed = saved.show(state, OutputOptions(**options))
    sys.exit(0 if passed else _EXIT_CHECK_FAILED)


@streamauc.command()
@click.argument("states", nargs=-1, required=True, type=click.Path(exists=True, dir_okay=False))
@section(
    "Output",
    option("-o", "--output", required=True, **_OUTPUT_PATH, help="Where to save the result."),
)
def merge(states: tuple[str, ...], output: Path) -> None:
    """Merge saved states into one."""
    from streamauc._cli.reporting import saved

    saved.merge(states, output)


@streamauc.command(short_help="Follow a stream of predictions, and alert.")
@click.argument("file", default="-", type=click.Path(dir_okay=False, allow_dash=True))
@section(
    "Fields of an event",
    option("--label", metavar="COL", help="The field with the true label."),
    option(
        "--score", metavar="COL", multiple=True, help="The score; several for models or classes."
    ),
    option("--classes", metavar="A,B,...", help="The class of each score, or of each in a list."),
    option("--softmax", is_flag=True, help="Apply softmax to the classes' scores."),
    _as_is_option,
    *_label_options,
    option("--by", metavar="COL", multiple=True, help="Watch each group too; several for one key."),
    option("--cluster", metavar="COL", help="With several models, each row's user or the like."),
    *_time_options,
)
@section(
    "The window",
    option("--size", type=int, metavar="N", help="Keep the last N rows.  [default: 10000]"),
    option("--span", **_DURATION, help="Or keep this much time."),
    option("--step", **_DURATION, help="Of the span's panes; by default, 24 or more."),
    option("--delay", **_DURATION, help="End the span this long ago, so that labels can mature."),
    option("--keep", **_DURATION, help="Keep panes this long past the span, for show's history."),
    _max_buckets_option,
    option(
        "--max-skew",
        metavar="DURATION",
        help="Doubt an event this far ahead; or off.  [default: 10m]",
    ),
)
@section(
    "Labels that come later",
    option("--label-file", metavar="FILE", help="A file, folder or pattern of labels with ids."),
    option(
        "--id",
        metavar="COL",
        help="The field that joins a label to its score; A=B if --label-file has another name.",
    ),
    option(
        "--label-timeout",
        **_DURATION,
        help="Wait this long for a label.  [default: 30d; with --timeout-label, 1h]",
    ),
    option("--timeout-label", **_LABEL, help="The label of a score whose own never comes."),
    option(
        "--relabel/--no-relabel",
        default=None,
        help="Whether a later label corrects the first.  [default: relabel]",
    ),
    option(
        "--wait-for-labels/--no-wait-for-labels",
        default=None,
        help="Whether the span ends where most labels have come.  [default: wait]",
    ),
    option("--max-pending", type=int, metavar="N", help="Ids that may wait.  [default: 100000000]"),
)
@section(
    "Alerts",
    option("--min-auc", **_ALERT_LEVEL, help="Alert when the AUC is under this."),
    option(
        "--baseline", type=click.Path(exists=True), help="Alert on a drop from this saved state."
    ),
    option(
        "--min-precision",
        **_ALERT_LEVEL,
        help="Alert when precision at a --threshold is under this.",
    ),
    option(
        "--min-recall", **_ALERT_LEVEL, help="Alert when recall at a --threshold is under this."
    ),
    option(
        "--reference", type=click.Path(exists=True), help="Saved healthy rows, to judge scores by."
    ),
    option(
        "--max-psi", type=float, metavar="X", help="Alert on a drift from those.  [default: 0.1]"
    ),
    option(
        "--min-expected-auc",
        **_ALERT_LEVEL,
        help="Alert when the AUC to expect by those is under this.",
    ),
    option("--challengers", is_flag=True, help="Alert when a later --score beats the first."),
    option("--no-labels", **_DURATION, help="Alert when no label comes for this long."),
)
@section(
    "Output",
    _threshold_option,
    option("--interval", **_DURATION, default="1s", show_default=True, help="Between reports."),
    option(
        "--metrics-port", type=click.IntRange(1, 65_535), metavar="PORT", help="For Prometheus."
    ),
    option(
        "--metrics-host", default="127.0.0.1", show_default=True, help="The address to serve on."
    ),
)
@section(
    "Reading and resuming",
    option("--follow/--no-follow", default=True, help="Whether to wait for more."),
    option("--checkpoint", **_OUTPUT_PATH, help="Keep all in this file, and resume from it."),
    option("--checkpoint-every", **_DURATION, default="1s", help="Commit sooner than each second."),
    option("--kafka", metavar="SERVERS", help="Read from these brokers, in place of a FILE."),
    option("--topic", "topics", metavar="NAME", multiple=True, help="A topic to read; repeatable."),
    option("--kafka-option", "kafka_options", metavar="K=V", multiple=True, help="For its client."),
    option("--kafka-share", metavar="K/N", default="0/1", help="Be reader K of N, counted from 0."),
)
def watch(**options: Any) -> None:
    """\b
    Examples:
      tail -f events.jsonl | streamauc watch --size 1000
      streamauc watch events.jsonl --span 1h --min-auc 0.7 --by city
      streamauc watch scores.jsonl --label-file labels/ --span 14d --checkpoint watch.db
      streamauc watch --kafka HOST:9092 --topic events --span 1d

    Follows JSON Lines from a pipe, a growing FILE or Kafka. An event has a score and a label, or
    either one and an id. On a terminal the display is live; otherwise each report and alert is a
    line of JSON.
    """
    from streamauc._cli.watching import watch

    watch.watch(WatchOptions(**options))
