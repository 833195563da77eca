"""Runs the command line in this process."""

import json
from pathlib import Path

from click.testing import CliRunner

from streamauc._cli.commands import streamauc


def written(content, name="rows.csv"):
    Path(name).write_bytes(content if isinstance(content, bytes) else content.encode())
    return name


def run(*arguments, status=0, input=None):
    result = CliRunner().invoke(streamauc, list(map(str, arguments)), input, catch_exceptions=False)
    assert result.exit_code == status, result.output
    return result


def strictly(text):
    def refuse(constant):
        raise AssertionError(f"{constant} is not JSON")

    return json.loads(text, parse_constant=refuse)


def figures(*arguments, command="report", **options):
    return strictly(run(command, "--json", *arguments, **options).stdout)


def refusal(*arguments):
    return run(*arguments, status=2).stderr
