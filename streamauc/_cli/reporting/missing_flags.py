"""Makes one message of all the flags that a file needs, so that nobody finds them one at a time.

Each `MissingFlagError` has a likely value for its flag. The first rows are tried again with that
value, which shows what would be refused next. No result of such a trial is ever reported.
"""

from collections.abc import Callable
from dataclasses import replace

from streamauc._cli import wording
from streamauc._cli.flags import MissingFlagError, ReportOptions


def with_all_flags(
    first: MissingFlagError, options: ReportOptions, trial: Callable[[ReportOptions], object]
) -> ValueError:
    """Return an error that says what `first` does, and then what each further `trial` runs into."""
    sentences = [str(first)]
    tried_fields: set[str] = set()
    tried_flags: list[str] = []
    error: ValueError = first
    # A flag is tried only once, so this ends.
    while isinstance(error, MissingFlagError) and tried_fields.isdisjoint(error.likely):
        tried_fields.update(error.likely)
        tried_flags += error.as_typed()
        options = replace(options, **error.likely)
        try:
            trial(options)
        except ValueError as next_error:
            error = next_error
        else:
            if len(sentences) > 1:
                sentences.append(f"In all, it may need {' '.join(tried_flags)}")
            break
        sentences.append(f"Then, with {' '.join(tried_flags)}: {wording.in_flags(error)}")
    return ValueError(". ".join(sentences))
