"""Commands whose help groups the flags by job, and which refuse a flag that is given twice."""

from collections import Counter
from collections.abc import Callable
from typing import Any

import click

_Decorator = Callable[[Any], Any]


class _Option(click.Option):
    job = "Other"


def option(*names: str, **settings: Any) -> _Decorator:
    return click.option(*names, cls=_Option, **settings)


def job(title: str, *options: _Decorator) -> _Decorator:
    """Add these options under one heading."""

    def apply(command: Any) -> Any:
        for one in reversed(options):
            command = one(command)
            command.__click_params__[-1].job = title
        return command

    return apply


class Command(click.Command):
    def format_options(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        jobs: dict[str, list[tuple[str, str]]] = {}
        for parameter in self.get_params(ctx):
            if isinstance(parameter, click.Option) and (line := parameter.get_help_record(ctx)):
                jobs.setdefault(getattr(parameter, "job", _Option.job), []).append(line)
        for title, lines in jobs.items():
            with formatter.section(title):
                formatter.write_dl(lines)

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        *_, given = self.make_parser(ctx).parse_args(list(args))
        for parameter, times in Counter(given).items():
            valued = isinstance(parameter, click.Option) and not parameter.is_flag
            if times > 1 and valued and not parameter.multiple:
                text = f"{parameter.opts[-1]} takes one value, but is given {times}; keep one"
                raise click.UsageError(text, ctx)
        return super().parse_args(ctx, args)
