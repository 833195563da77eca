"""Starts the `streamauc` command, which `_cli/commands.py` defines."""

import io
import sys

from streamauc._extras import needs


class _WithoutPandas:
    """An import hook that hides pandas.

    DuckDB and Arrow load pandas if they can, which takes longer than a small report does.
    """

    def find_spec(self, name: str, *_: object) -> None:
        """Refuse pandas, and leave every other module to the usual finders."""
        if name == "pandas":
            raise ModuleNotFoundError("the command does without pandas", name=name)


def main() -> None:
    """Run the command, or say which extra to install if its libraries are missing."""
    if isinstance(sys.stdout, io.TextIOWrapper):
        # A name from a file may have characters that the terminal's encoding lacks.
        sys.stdout.reconfigure(errors="backslashreplace")
    sys.meta_path.insert(0, _WithoutPandas())
    try:
        with needs("cli"):
            from streamauc._cli.commands import streamauc

            streamauc(prog_name="streamauc")
    except ModuleNotFoundError as error:
        print(f"Error: {error}", file=sys.stderr)
        sys.exit(2)


if __name__ == "__main__":
    main()
