"""The `streamauc` command."""

import io
import sys

from streamauc._extras import needs


def main() -> None:
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        with needs("cli"):
            from streamauc._cli.commands import streamauc

            streamauc(prog_name="streamauc")
    except ModuleNotFoundError as error:
        print(f"Error: {error}", file=sys.stderr)
        sys.exit(2)


if __name__ == "__main__":
    main()
