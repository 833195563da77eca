"""Says in words what was read, how good it is, which model is better, and where it is weak."""

import math
import statistics
from collections.abc import Callable, Iterator

from streamauc._cli.rendering import coverage
from streamauc._cli.rendering.contents import Figures, Report, is_weighted
from streamauc._cli.rendering.paired import beyond_noise, is_untested
from streamauc._cli.wording import between, figure, key_text, listing, percent

_ROLES = {
    "weight": "Weights are from {}, so counts other than Rows are sums of weights.",
    "by": "Groups are by {}.",
    "cluster": "Clusters are by {}.",
    "time": "Times are from {}",
}


def what_was_read(report: Report) -> str:
    read, positive = report.read, report.figures[0].get("pos_label")
    if not read:
        said = [f"The positive label is {positive!r}."] * (positive is not None)
        said += ["Counts other than Rows are sums of weights."] * is_weighted(report.figures[0])
        said += coverage.sentences(report.figures[0])
        window = report.models[0].window
        if window is not None and not report.models[0].coverage:
            hours = window.span.total_seconds() / 3600
            said.append(f"Figures other than those by time are of a window of {hours:,g} hours.")
        return " ".join(said)

    def quoted(key: str) -> str:
        names = read[key] if isinstance(read[key], list) else [read[key]]
        return listing(list(map(repr, names)))

    if read["positives"]:
        labels = (
            f"Positives are from {quoted('positives')}, and negatives from {quoted('negatives')}"
        )
    else:
        labels = f"Labels are from {quoted('label')}"
        if read["label_file"]:
            pairing = f"joined by {quoted('id')}" if read["id"] else "paired by row"
            labels += f" in {read['label_file']}, {pairing}"
        if read["pos_label"] is not None:
            labels += f"; {read['pos_label']!r} is positive"
    said = [f"{labels}.", f"Scores are from {quoted('score')}"]
    if read["classes"]:
        alike = read["classes"] == read["score"]
        said[-1] += ", one for each class" if alike else f", for the classes {quoted('classes')}"
        said[-1] += ", after softmax" * read["softmax"]
    if read["predicted"]:
        said[-1] += f", as the confidence in the class in {quoted('predicted')}"
        said[-1] += "; a right prediction is positive" * (read["pos_label"] is None)
    said[-1] += "."
    said += [words.format(quoted(role)) for role, words in _ROLES.items() if read[role]]
    if read["time"]:
        said[-1] += f", read as {read['time_format']}" * bool(read["time_format"])
        said[-1] += f", in periods of {read['every']} in UTC"
        said[-1] += f" from {str(read['week_start']).title()}" * bool(read["week_start"]) + "."
    return " ".join(said)


def how_good(report: Report) -> Iterator[str]:
    """Of several models, it speaks of the best."""
    model = _best(report.figures)
    if "predicted_classes" in model and model["n"]:
        yield f"The model picks the right class for {percent(model['accuracy'])} of the rows."
    if "auc" not in model:
        return
    auc, scale = model["auc"], "0.5 is guessing and 1 is perfect"
    if math.isnan(auc):
        yield "These rows give no AUC, since that takes both positives and negatives."
    elif "by_class" in model:
        yield f"The mean AUC of the {len(model['by_class']):,} classes is {figure(auc)}; {scale}."
    else:
        who = model["name"] if len(report.figures) > 1 else "The model"
        pair = "a positive row above a negative one"
        if report.read.get("predicted") and report.read["pos_label"] is None:
            who, pair = "The confidence", "a right prediction above a wrong one"
            right = model["positives"] / (model["positives"] + model["negatives"])
            yield f"The model picks the right class for {percent(right)} of the rows."
        ends = interval_text(model)
        yield (
            f"{who} ranks {pair} {percent(auc)} of the time, with ties as half. "
            f"That is an AUC of {figure(auc)}"
            + f" (95% interval {ends})" * bool(ends)
            + f"; {scale}."
        )
    for row in model.get("confusions", [])[:1]:
        yield (
            f"Its commonest mistake is to take {row['true']} for {row['predicted']}, as it does "
            f"for {percent(row['share'])} of that class."
        )


def _best(models: list[Figures]) -> Figures:
    return max(models, key=lambda model: model.get("auc", 0))


def interval_text(figures: Figures) -> str:
    return between(figures.get("ci_lower", 1), figures.get("ci_upper", 0))


def at_midnight(periods: list[Figures]) -> bool:
    """Whether all start then, so that their dates are enough to name them."""
    return all(row["time"].endswith("T00:00:00Z") for row in periods)


def namer(key: str, model: Figures) -> Callable[[Figures], str]:
    """Gives the name of a class, a group or a period."""
    daily = key == "time" and at_midnight(model["by_time"])
    return lambda row: row[key][:-10] if daily else key_text(row[key])


def of_weakest(key: str, models: list[Figures]) -> Iterator[str]:
    """Where the best model is weaker than elsewhere beyond noise, and where only a rival is."""
    best = _best(models)
    rows, name_of, noun = best[f"by_{key}"], namer(key, best), key.replace("time", "period")
    whose = f" for {best['name']}" * (len(models) > 1)
    rows = [row for row in rows if not row.get("provisional")]
    if len(rows) < 2 or "auc" not in rows[0]:
        return
    if not (judged := [row for row in rows if row.get("judged")]):
        reason = ", as they have too few rows or clusters" * ("judged" in rows[0])
        yield f"No {noun} is judged against noise{reason}."
        return

    def against(some: list[Figures], side: str) -> str:
        others = [row for row in judged if row["stands_out"] != side]
        ours, theirs = (figure(statistics.median(r["auc"] for r in own)) for own in (some, others))
        typically = "typically " * (len(some) > 1)
        return f"an AUC of {typically}{ours} against {'typically ' * (len(others) > 1)}{theirs}"

    lower, higher = _standing_out(rows, "lower"), _standing_out(rows, "higher")
    if lower:
        name = ("starts on " if key == "time" else "is ") + name_of(lower[0])
        rest = f" Weaker too: {listing(list(map(name_of, lower[1:])), 3)}." * (len(lower) > 1)
        gap = against(lower[:1], "lower")
        yield f"The weakest {noun}{whose} beyond noise {name}, with {gap} elsewhere.{rest}"
    if higher and not (lower and (key == "class" or len(judged) == 2)):
        names = listing(list(map(name_of, higher[::-1])), 3)
        yield (
            f"By {noun}, the model{whose and ' ' + str(best['name'])} is stronger beyond noise in "
            f"{names}, with {against(higher, 'higher')} elsewhere."
        )
    if not lower and not higher:
        yield f"No {noun} is weaker than the others beyond noise{whose and ','}{whose}."
    if len(judged) < len(rows) and not lower:
        yield f"Only {len(judged):,} of the {len(rows):,} have enough rows or clusters to judge."
    known = set(map(name_of, lower))
    for rival in (model for model in models if model is not best):
        own = [r for r in _standing_out(rival[f"by_{key}"], "lower") if name_of(r) not in known]
        if own:
            known |= set(map(name_of, own))
            yield (
                f"{rival['name']} is weak beyond noise in the {noun} {name_of(own[0])}, with an "
                f"AUC of {figure(own[0]['auc'])}."
            )


def _standing_out(rows: list[Figures], side: str) -> list[Figures]:
    return sorted((r for r in rows if r.get("stands_out") == side), key=lambda row: row["auc"])


def p_value(difference: Figures) -> str:
    chance = difference["p_value"]
    return "" if math.isnan(chance) else "< 0.0001" if chance < 0.0001 else f"{chance:.4f}"


def better(difference: Figures) -> str:
    if beyond_noise(difference):
        return str(difference["a" if difference["value"] > 0 else "b"])
    return "(cannot tell)" if is_untested(difference) else "(within noise)"


def of_best(models: list[Figures], differences: list[Figures]) -> Iterator[str]:
    """Set the best model against its rivals. Of many, only the nearest in full."""
    best = _best(models)["name"]
    own = [d for d in differences if d["metric"] == "auc" and best in (d["a"], d["b"])]
    own.sort(key=lambda row: abs(row["value"]))
    told = len(own) if len(own) < 3 else 1
    for row in own[:told]:
        rival, sign = (row["b"], 1) if row["a"] == best else (row["a"], -1)
        gap, lower, upper = sign * row["value"], *sorted([sign * row["lower"], sign * row["upper"]])
        chance = p_value(row)
        noise = f"95% interval {between(lower, upper)}, p {'= ' * ('<' not in chance)}{chance}"
        if is_untested(row):
            yield f"These rows cannot show whether {best} or {rival} is better."
        elif gap > 0 and beyond_noise(row):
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
    if rest := own[told:]:
        close = [row["b" if row["a"] == best else "a"] for row in rest if better(row) != str(best)]
        yield (
            f"Of the other {len(rest)} models, it is not clearly better than {listing(close)}."
            if close
            else f"It is better than each of the other {len(rest)} models too, beyond noise."
        )
