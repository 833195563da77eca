"""The `streamauc` command."""

import io
import sys

from streamauc._extras import needs


class _WithoutPandas:
    """DuckDB and Arrow load pandas if they can, which takes longer than a small report does."""

    def find_spec(self, name: str, *_: object) -> None:
        if name == "pandas":
            raise ModuleNotFoundError("the command does without pandas", name=name)


def main() -> None:
    if isinstance(sys.stdout, io.TextIOWrapper):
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
