"""Says in words which model is better."""

import math
from collections.abc import Iterator

from streamauc._cli.rendering.contents import Figures
from streamauc._cli.wording import between, figure

_MOST_SENTENCES = 5


def p_value(difference: Figures) -> str:
    chance = difference["p_value"]
    return "" if math.isnan(chance) else "< 0.0001" if chance < 0.0001 else f"{chance:.4f}"


def better(difference: Figures) -> str:
    if difference["lower"] > 0 or difference["upper"] < 0:
        return str(difference["a" if difference["value"] > 0 else "b"])
    return "(cannot tell)" if math.isnan(difference["p_value"]) else "(within noise)"


def of_best(models: list[Figures], differences: list[Figures]) -> Iterator[str]:
    """Set the model with the highest AUC against its nearest rivals."""
    best = max(models, key=lambda model: model["auc"])["name"]
    own = [d for d in differences if d["metric"] == "auc" and best in (d["a"], d["b"])]
    for row in sorted(own, key=lambda row: abs(row["value"]))[:_MOST_SENTENCES]:
        rival, sign = (row["b"], 1) if row["a"] == best else (row["a"], -1)
        gap, lower, upper = sign * row["value"], *sorted([sign * row["lower"], sign * row["upper"]])
        chance = p_value(row)
        noise = f"95% interval {between(lower, upper)}, p {'= ' * ('<' not in chance)}{chance}"
        if not chance:
            yield f"These rows cannot show whether {best} or {rival} is better."
        elif lower > 0:
            yield (
                f"{best} is better than {rival}: its AUC is higher by {figure(gap)}, which is "
                f"beyond noise ({noise})."
            )
        elif lower == upper:
            yield f"{best} and {rival} rank the rows alike."
        else:
            yield (
                f"{best} is not clearly better than {rival}: their AUCs differ by "
                f"{figure(abs(gap))}, which is within noise ({noise})."
            )
