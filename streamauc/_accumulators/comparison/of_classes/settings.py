"""The settings of a comparison of classes or labels.

They are the template's own, with `models`, `folds`, and the template's kind as "template". So a
group or a time window finds `classes` or `max_buckets` there, as it does for the template itself.
"""

from streamauc._inputs.settings import Settings

#: The kinds of template that have several columns of scores.
KINDS_WITH_COLUMNS = ("multiclass", "multilabel")
_OF_THE_COMPARISON = ("models", "folds", "template")


def has_columns(settings: Settings) -> bool:
    """Say whether these settings are those of such a comparison, or of a holder of one."""
    return settings.get("template") is not None


def template_settings(settings: Settings) -> Settings:
    """Return the settings of each model's own state."""
    options = dict(settings.options)
    for name in _OF_THE_COMPARISON:
        del options[name]
    return Settings(settings["template"], options, settings.pins)


def is_multiclass(settings: Settings) -> bool:
    """Say whether each row has one class, and not several labels."""
    return bool(settings["template"] == "multiclass")


def width_of(settings: Settings) -> int:
    """Return the number of scores that one model gives for a row."""
    return len(settings["classes" if is_multiclass(settings) else "labels"])
