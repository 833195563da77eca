"""Runs the command line in this process."""

import json
from pathlib import Path

from click.testing import CliRunner

from streamauc._cli.commands import streamauc


def written(content, name="rows.csv"):
    """Write text or bytes to a file, and return its name."""
    if isinstance(content, str):
        content = content.encode()
    Path(name).write_bytes(content)
    return name


def run(*arguments, status=0, input=None):
    """Run a command, check its exit status, and return click's result."""
    words = [str(argument) for argument in arguments]
    result = CliRunner().invoke(streamauc, words, input, catch_exceptions=False)
    assert result.exit_code == status, result.output
    return result


def strictly(text):
    """Parse JSON, and refuse the NaN and Infinity that Python's parser would allow."""

    def refuse(constant):
        raise AssertionError(f"{constant} is not JSON")

    return json.loads(text, parse_constant=refuse)


def json_of(*arguments, command="report", **options):
    """Run `report` or `show` with --json, and return what it prints."""
    return strictly(run(command, "--json", *arguments, **options).stdout)


def refusal(*arguments):
    """Run a command that must be refused, and return its message."""
    return run(*arguments, status=2).stderr
