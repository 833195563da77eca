"""The `streamauc` command."""

import sys

from streamauc._extras import needs


def main() -> None:
    try:
        with needs("cli"):
            from streamauc._cli.commands import streamauc

            streamauc(prog_name="streamauc")
    except ModuleNotFoundError as error:
        print(f"Error: {error}", file=sys.stderr)
        sys.exit(2)


if __name__ == "__main__":
    main()
