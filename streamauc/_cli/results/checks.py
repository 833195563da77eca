"""The checks for CI, such as `--min-auc` and `--fail-if-worse`. Each failure is a sentence."""

from collections.abc import Sequence

from streamauc._cli.flags import OutputOptions
from streamauc._cli.results.report import ModelDifference, ModelReport, Report
from streamauc._verdicts import winners

NEEDS_SEVERAL_MODELS = "--fail-if-worse needs several models of two classes, each a --score"
#: If an AUC's error bounds are further apart than this, the lower one must pass too.
_WIDE_BOUNDS = 0.002
#: With fewer rows than this of a class, a test would pass nearly any model.
_FEWEST_TO_TEST = 5


def failures(report: Report, options: OutputOptions) -> list[str]:
    """Run the checks that the flags ask for. Raise ValueError if the report cannot have one."""
    found = []
    if options.min_auc is not None:
        found += _under_min_auc(report.models, options.min_auc)
    if options.fail_if_worse:
        if not report.differences:
            raise ValueError(NEEDS_SEVERAL_MODELS)
        # Rounding keeps five rows of equal weight from counting as 4.999999999.
        rarer_rows = round(min(report.models[0].rows.effective_rows()), 6)
        found += worse_than_first(report.differences, rarer_rows)
    if options.goal:
        found += _without_threshold(report)
    return found


def _without_threshold(report: Report) -> list[str]:
    """Fail each model or class that has no threshold within the limits of the flags."""
    named_details = report.binary_details()
    if not named_details:
        raise ValueError("a threshold needs labels and scores, and this kind of state lacks them")
    return [
        f"{name}: {details.why_none_chosen}"
        for name, details in named_details
        if details.why_none_chosen
    ]


def _under_min_auc(models: Sequence[ModelReport], min_auc: float) -> list[str]:
    """Fail each model whose AUC is undefined, too low, or too uncertain to tell."""
    found = []
    for model in models:
        if not model.has_auc:
            raise ValueError("--min-auc needs an AUC, and this kind of state has none")
        lower = model.summary.get("auc_lower", model.auc)
        upper = model.summary.get("auc_upper", model.auc)
        if not model.auc >= min_auc:
            found.append(f"{model.name}: the AUC is {model.auc:.6g}, short of --min-auc {min_auc}")
        elif lower < min_auc and upper - lower > _WIDE_BOUNDS:
            found.append(f"{model.name}: the AUC may be {lower:.6g}, under --min-auc {min_auc}")
    return found


def worse_than_first(differences: Sequence[ModelDifference], rarer_rows: float) -> list[str]:
    """Fail each model that is worse than the first beyond noise, or may be and cannot be tested.

    `rarer_rows` is the effective number of rows in the smaller class.
    """
    first = differences[0].b
    found = []
    for difference in differences:
        if difference.metric != "auc" or difference.b != first:
            continue
        gain = difference.estimate.value
        cannot_tell = difference.is_untested or rarer_rows < _FEWEST_TO_TEST
        # A check should miss no worse model, so it does not allow for their number.
        if gain < 0 and winners.is_beyond_noise(difference.estimate):
            found.append(
                f"{difference.a}: the AUC is under that of {first} by {-gain:.3g}, beyond noise"
            )
        elif cannot_tell and not gain >= 0:
            found.append(f"{difference.a}: these rows cannot show that it is no worse than {first}")
    return found
