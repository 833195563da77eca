"""Check alerts on groups, on scores alone and on challengers, by seeded simulation."""

import argparse
import logging
import multiprocessing
from statistics import NormalDist

import numpy as np
from harness import print_table

from streamauc import ComparisonAccumulator, GroupedAccumulator, Monitor, TimeWindow, alerts

#: The shares of ten groups, of which the last has 8%.
SHARES = np.array([20, 14, 10, 8, 8, 8, 8, 8, 8, 8]) / 100
GAP = 2**0.5 * NormalDist().inv_cdf(0.8)


def _draw(random, rows):
    """Each group's scores lie elsewhere, and have an AUC of 0.8."""
    groups, y = random.choice(len(SHARES), rows, p=SHARES), random.random(rows) < 0.2
    return y, random.standard_normal(rows) + GAP * y + groups / 3, groups


def groups_stream(seed, windows):
    """Which alerts a steady stream fires, and the panes that a break then takes to be named."""
    logging.disable()
    random, heard = np.random.default_rng(seed), []
    y, scores, groups = _draw(random, 100_000)
    healthy, each = (
        GroupedAccumulator().update(y, scores, groups=groups),
        {"per_group": True, "on_fire": heard.append},
    )
    rules = [
        alerts.AucBelow(0.8, **each),
        alerts.AucDrop(healthy, **each),
        alerts.ScoreDrift(**each),
    ]
    monitor = Monitor(
        TimeWindow(1, 1, of=GroupedAccumulator()), label_timeout=1, alerts=rules, reference=healthy
    )
    for pane in range(windows + 2):
        (y, scores, groups), ids = _draw(random, 5000), 5000 * pane + np.arange(5000)
        broken = (groups == len(SHARES) - 1) & (pane >= windows)
        monitor.log_predictions(
            ids, scores + broken * scores[groups == 0].std(), groups=groups, timestamp=pane
        )
        if pane < windows:
            monitor.log_labels(ids, y)
    monitor.advance(windows + 2)
    steady = {event.name for event in heard if event.timestamp <= windows}
    named = [
        e.timestamp - windows
        for e in heard
        if (e.name, e.group) == (rules[2].name, len(SHARES) - 1)
    ]
    return [*(rule.name in steady for rule in rules), 1 in named, bool({1, 2} & set(named))]


def challenger_stream(seed, windows):
    """Whether equal models fire the alert, when each user has ten rows."""
    random, heard = np.random.default_rng(seed), []
    window = TimeWindow(2, 1, of=ComparisonAccumulator(["a", "b"], folds=16))
    monitor = Monitor(
        window, label_timeout=1, alerts=[alerts.ChallengerBetter("a", "b", on_fire=heard.append)]
    )
    for pane in range(2 * windows):
        y, users = random.random(1000) < 0.3, np.arange(1000) // 10
        skill = random.normal(GAP, 0.4, (100, 2))[users]
        window.update(
            y, random.normal(skill * y[:, None]), clusters=users + 100 * pane, timestamp=pane
        )
        monitor.advance(pane + 1)
    return [bool(heard)]


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--streams", type=int, default=100)
    parser.add_argument("--windows", type=int, default=100)
    args = parser.parse_args()
    with multiprocessing.get_context("spawn").Pool() as pool:
        jobs = [(seed, args.windows) for seed in range(args.streams)]
        shares = np.concatenate(
            [np.mean(pool.starmap(own, jobs), axis=0) for own in (groups_stream, challenger_stream)]
        )
    titles = [
        f"a false `{name}`, in any of ten groups" for name in ("AucBelow", "AucDrop", "ScoreDrift")
    ]
    titles += [f"a break named by `ScoreDrift` within {own}" for own in ("one pane", "two")]
    titles += ["a false `ChallengerBetter`"]
    rows = (
        {"streams with": title, "share": f"{own:.1%}"}
        for title, own in zip(titles, shares, strict=True)
    )
    print_table(f"{args.streams} streams of {args.windows} windows", rows)
