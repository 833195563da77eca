"""Check alerts on groups, clusters, challengers, and days and nights, by seeded simulation."""

import argparse
import logging
import multiprocessing
from functools import partial
from statistics import NormalDist

import numpy as np
from harness import print_table
from scipy.special import ndtr

from streamauc import (
    ComparisonAccumulator,
    GroupedAccumulator,
    Monitor,
    ScoreAccumulator,
    TimeWindow,
    alerts,
)
from streamauc._inputs.hashing import folds_of, hashes_of
from streamauc._monitor.alerts.base import WindowView
from streamauc._monitor.alerts.states import AlertStates

#: The shares of ten groups, of which the last has 8%.
SHARES = np.array([20, 14, 10, 8, 8, 8, 8, 8, 8, 8]) / 100
GAP = 2**0.5 * NormalDist().inv_cdf(0.8)
FOLDS = 16
HOUR = 3600 * 10**6


def _draw(random, rows):
    """Each group's scores lie elsewhere, and have an AUC of 0.8."""
    groups = random.choice(len(SHARES), rows, p=SHARES)
    y = random.random(rows) < 0.2
    return y, random.standard_normal(rows) + GAP * y + groups / 3, groups


def groups_stream(seed, windows):
    """Which alerts a steady stream fires, and the panes that a break then takes to be named."""
    logging.disable()
    random = np.random.default_rng(seed)
    heard = []
    y, scores, groups = _draw(random, 100_000)
    healthy = GroupedAccumulator().update(y, scores, groups=groups)
    each = {"per_group": True, "on_fire": heard.append}
    drift = alerts.ScoreDrift(**each)
    rules = [alerts.AucBelow(0.8, **each), alerts.AucDrop(healthy, **each), drift]
    window = TimeWindow(1, 1, of=GroupedAccumulator())
    monitor = Monitor(window, label_timeout=1, alerts=rules, reference=healthy)
    last_group = len(SHARES) - 1
    for pane in range(windows + 2):
        y, scores, groups = _draw(random, 5000)
        ids = 5000 * pane + np.arange(5000)
        if pane >= windows:
            scores[groups == last_group] += scores[groups == 0].std()
        monitor.log_predictions(ids, scores, groups=groups, timestamp=pane)
        monitor.log_labels(ids, y)
        monitor.advance(pane + 1)

    steady = {event.name for event in heard if event.timestamp <= windows}
    delays = {
        event.timestamp - windows
        for event in heard
        if event.name == drift.name and event.group == last_group
    }
    found = {f"a false `{type(rule).__name__}` in any group": rule.name in steady for rule in rules}
    found["a break named by `ScoreDrift` within one pane"] = 1 in delays
    found["a break named by `ScoreDrift` within two"] = bool({1, 2} & delays)
    return found


def _comparison_view(rows, looks, in_folds):
    """`in_folds` counts the rows as a comparison does once it is past its limit of rows."""
    state, labels = rows._current()
    if in_folds:
        state = state.in_folds(0)
    return WindowView(state, labels, looks, None, None)


def _clustered(random, users, gap):
    """Each user has 20 rows, 30% of them positive. Half of the scores' variance is the user's."""
    y = random.random((users, 20)) < 0.3
    of_user = random.standard_normal((users, 2))
    noise = np.where(y, of_user[:, :1], of_user[:, 1:]) + random.standard_normal(y.shape)
    scores = gap * y + noise / 2**0.5
    rows = ComparisonAccumulator(["model"], folds=FOLDS, thresholds=[GAP / 2])
    return rows.update(y.ravel(), scores.reshape(-1, 1), clusters=np.arange(y.size) // 20)


def clusters_stream(seed, windows, in_folds):
    """Which alerts fire on windows of 100 users at the limit, and on three after a drop to 0.65."""
    random = np.random.default_rng(seed)
    recall = NormalDist().cdf(GAP / 2)
    precision = 0.3 * recall / (0.3 * recall + 0.7 * (1 - recall))
    rules = [
        alerts.AucBelow(0.8, name="`AucBelow`"),
        alerts.AucDrop(_clustered(random, 300, GAP)["model"], name="`AucDrop`"),
        alerts.MetricBelow("recall", recall, threshold=GAP / 2, name="recall"),
        alerts.MetricBelow("precision", precision, threshold=GAP / 2, name="precision"),
    ]

    def fired(gap, count):
        states = AlertStates.of(rules, {})
        for _ in range(count):
            view = _comparison_view(_clustered(random, 100, gap), 1, in_folds)
            states = states.after_rows(view, 0)
        return {event.name for event in states.unannounced}

    steady = fired(GAP, windows)
    dropped = fired(2**0.5 * NormalDist().inv_cdf(0.65), 3)
    found = {f"a false alarm of {rule.name}": rule.name in steady for rule in rules}
    return found | {f"a drop caught by {rule.name}": rule.name in dropped for rule in rules}


def _alike_models(random, shape, lead):
    """Give labels, scores and placements of two models whose skill varies from user to user.

    A row's placement is the share of its pairs that are in order, if `lead` is 0.
    """
    y = random.random(shape) < 0.3
    skill = random.normal([GAP + lead, GAP], 0.4, (shape[0], shape[1] // 10, 2)).repeat(10, axis=1)
    scores = skill * y[..., None] + random.standard_normal((*shape, 2))
    return y, scores, ndtr(np.where(y[..., None], scores, (GAP - scores) / 1.16**0.5))


def _uneven_models(random, shape, lead):
    """The same, if the challenger is better for most users, and reversed for 5% of them."""
    area = 0.95 * ndtr(1.6 / 2**0.5) + 0.05 * ndtr(-1 / 2**0.5)
    rival_gap = 2**0.5 * NormalDist().inv_cdf(area)
    y = random.random(shape) < 0.3
    fails = (random.random((shape[0], shape[1] // 10)) < 0.05).repeat(10, axis=1)
    noise = random.standard_normal(shape)
    scores = np.stack([(np.where(fails, -1, 1.6) + lead) * y + noise, rival_gap * y + noise], -1)
    of_negatives = [0.95 * ndtr(1.6 - noise) + 0.05 * ndtr(-1 - noise), ndtr(rival_gap - noise)]
    return y, scores, np.where(y[..., None], ndtr(scores), np.stack(of_negatives, -1))


def _rough_leads(y, placements, looks, in_folds):
    """Give the lead at each look, in standard errors, by Hajek's projection."""
    influences = (placements[..., 0] - placements[..., 1]) / np.where(y, 0.3, 0.7)
    by_user = influences.reshape(len(y), -1, 10).sum(axis=2)

    def in_window(by_pane):
        totals = by_pane.cumsum(axis=0)
        return np.concatenate([totals[:looks], totals[looks:] - totals[:-looks]])

    if not in_folds:
        return in_window(by_user.sum(axis=1)) / in_window(np.square(by_user).sum(axis=1)) ** 0.5
    folds = folds_of(hashes_of(np.arange(by_user.size)), FOLDS).reshape(by_user.shape)
    by_fold = np.zeros((len(y), FOLDS))
    np.add.at(by_fold, (np.arange(len(y))[:, None], folds), by_user)
    by_fold = in_window(by_fold)
    return by_fold.sum(axis=1) / (by_fold.std(axis=1, ddof=1) * FOLDS**0.5)


def challenger_fires(random, models, windows, looks, in_folds, lead):
    """Whether the alert fires, on windows of 200 users with ten rows each.

    It needs over 3.6 standard errors, or with folds over 5. To save time, equal models are shown to
    it only in windows whose rough lead is three quarters of that.
    """
    y, scores, placements = models(random, (windows * looks, 2000 // looks), lead)
    users = np.arange(y.size).reshape(y.shape) // 10
    if lead:
        panes = range(len(y))
    else:
        rough = _rough_leads(y, placements, looks, in_folds)
        panes = np.flatnonzero(rough > (3.7 if in_folds else 2.7))
    states = AlertStates.of([alerts.ChallengerBetter("a", "b")], {})
    for pane in panes:
        span = slice(max(pane + 1 - looks, 0), pane + 1)
        rows = ComparisonAccumulator(["a", "b"], folds=FOLDS)
        rows.update(y[span].ravel(), scores[span].reshape(-1, 2), clusters=users[span].ravel())
        if states.after_rows(_comparison_view(rows, looks, in_folds), 0).unannounced:
            return True
    return False


def challenger_stream(seed, windows, models, looks, in_folds):
    """Whether equal models fire the alert; and for some seeds, whether a real lead soon does."""
    fires = partial(challenger_fires, np.random.default_rng(seed), models)
    found = {"a false `ChallengerBetter`": fires(windows, looks, in_folds, lead=0.0)}
    if seed < 200:
        found["a real lead found within three windows"] = fires(3, 2, in_folds, lead=0.36)
    return found


def _hour_of_scores(random, hour, shift=0.0):
    """Nights have a quarter of the traffic, and scores that are lower by a standard deviation."""
    if 7 <= hour % 24 < 22:
        return random.normal(shift, size=1000)
    return random.normal(shift - 1, size=250)


def nights_stream(seed, windows):
    """Whether 14 days have an alarm after the first, and how a break at some hour then fares."""
    random = np.random.default_rng(seed)
    week = np.concatenate([_hour_of_scores(random, hour) for hour in range(168)])
    reference = ScoreAccumulator().update(week)._state()
    break_at = 14 * 24 + seed % 24
    states = AlertStates.of([alerts.ScoreDrift()], {})
    firing = []
    for hour in range(break_at + 48):
        scores = _hour_of_scores(random, hour, shift=1.0 if hour >= break_at else 0.0)
        pane = ScoreAccumulator().update(scores)._state()
        end = (hour + 1) * HOUR
        view = WindowView(None, None, 24, lambda _, pane=pane: pane, reference, HOUR, end)
        states = states.after_scores(view, end)
        firing.append(states.states["score_drift"] == "firing")
    return {
        "a false `ScoreDrift` after the first day": any(firing[24:break_at]),
        "a break named within two panes": firing[break_at + 1],
        "that break firing for all of two days": all(firing[break_at + 1 :]),
    }


#: Each one's function, and how many streams it has by default.
DESIGNS = {
    "groups": (groups_stream, 100),
    "clusters": (partial(clusters_stream, in_folds=False), 100),
    "clusters-in-folds": (partial(clusters_stream, in_folds=True), 100),
    "challenger": (partial(challenger_stream, models=_alike_models, looks=2, in_folds=False), 2000),
    "challenger-uneven": (
        partial(challenger_stream, models=_uneven_models, looks=2, in_folds=False),
        1000,
    ),
    "challenger-in-folds": (
        partial(challenger_stream, models=_alike_models, looks=40, in_folds=True),
        2000,
    ),
    "nights": (nights_stream, 24),
}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--designs", nargs="+", choices=DESIGNS, default=list(DESIGNS))
    parser.add_argument("--streams", type=int, help="for each design, instead of its own number")
    parser.add_argument("--windows", type=int, default=100)
    parser.add_argument("--processes", type=int)
    args = parser.parse_args()
    with multiprocessing.get_context("spawn").Pool(args.processes) as pool:
        for name in args.designs:
            stream, count = DESIGNS[name]
            count = args.streams or count
            outcomes = pool.starmap(stream, [(seed, args.windows) for seed in range(count)])
            rows = []
            for title in outcomes[0]:
                tried = [outcome[title] for outcome in outcomes if title in outcome]
                share = f"{np.mean(tried):.1%}"
                rows.append({"streams with": title, "share": share, "of": f"{len(tried):,}"})
            print_table(name, rows)
