"""Extends click, so that help lists the flags in sections, and a flag given twice is refused.

`commands.py` declares each command's flags with `section` and `option`.
"""

from collections import Counter
from collections.abc import Callable
from typing import Any

import click

_Decorator = Callable[[Any], Any]
_DEFAULT_SECTION = "Other"


class _SectionOption(click.Option):
    """An option that knows under which title the help lists it."""

    section = _DEFAULT_SECTION


def option(*names: str, **settings: Any) -> _Decorator:
    """Declare an option for a `section`. The arguments are those of `click.option`."""
    return click.option(*names, cls=_SectionOption, **settings)


def section(title: str, *options: _Decorator) -> _Decorator:
    """Add options to a command, under one title in its help."""

    def add_options(command: Any) -> Any:
        # Click expects decorators to be applied from the last one up.
        for add_option in reversed(options):
            command = add_option(command)
            command.__click_params__[-1].section = title
        return command

    return add_options


class Command(click.Command):
    """Overrides how click lists a command's options, and how it parses them."""

    def format_options(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        """Write each section's options under its title."""
        sections: dict[str, list[tuple[str, str]]] = {}
        for parameter in self.get_params(ctx):
            if not isinstance(parameter, click.Option):
                continue
            record = parameter.get_help_record(ctx)
            if record is not None:
                title = getattr(parameter, "section", _DEFAULT_SECTION)
                sections.setdefault(title, []).append(record)
        for title, records in sections.items():
            with formatter.section(title):
                formatter.write_dl(records)

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        """Refuse a repeated flag that takes one value. Click would silently keep the last."""
        _values, _rest, given = self.make_parser(ctx).parse_args(list(args))
        for parameter, times in Counter(given).items():
            if times > 1 and _takes_one_value(parameter):
                message = f"{parameter.opts[-1]} takes one value, but is given {times}; keep one"
                raise click.UsageError(message, ctx)
        return super().parse_args(ctx, args)


def _takes_one_value(parameter: click.Parameter) -> bool:
    """Whether a parameter is an option with a value, and is not meant to be repeated."""
    return isinstance(parameter, click.Option) and not parameter.is_flag and not parameter.multiple
