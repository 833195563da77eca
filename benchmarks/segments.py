"""Check alerts on groups, clusters, challengers, and days and nights, by seeded simulation.

Each `*_stream` function plays one stream. It returns a dict that says, for each outcome, whether
the stream had it. The tables give the share of the streams that did.
"""

import argparse
import logging
import multiprocessing
from collections.abc import Callable
from functools import partial
from statistics import NormalDist
from typing import NamedTuple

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
#: The distance between two standard normal classes that gives an AUC of 0.8.
GAP = 2**0.5 * NormalDist().inv_cdf(0.8)
FOLDS = 16
HOUR = 3600 * 10**6  # in microseconds
ROWS_PER_PANE = 5000
#: Only so many of a challenger's streams also try a real lead.
STREAMS_WITH_A_LEAD = 200


def _grouped_rows(random, rows):
    """Draw labels, scores and groups. Each group's scores lie elsewhere, with an AUC of 0.8."""
    groups = random.choice(len(SHARES), rows, p=SHARES)
    y = random.random(rows) < 0.2
    scores = random.standard_normal(rows) + GAP * y + groups / 3
    return y, scores, groups


def groups_stream(seed, windows):
    """Say which alerts a steady stream fires, and how soon a break in one group is named."""
    logging.disable()
    random = np.random.default_rng(seed)
    events = []
    y, scores, groups = _grouped_rows(random, 100_000)
    healthy = GroupedAccumulator().update(y, scores, groups=groups)
    drift = alerts.ScoreDrift(per_group=True, on_fire=events.append)
    rules = [
        alerts.AucBelow(0.8, per_group=True, on_fire=events.append),
        alerts.AucDrop(healthy, per_group=True, on_fire=events.append),
        drift,
    ]
    window = TimeWindow(1, 1, of=GroupedAccumulator())
    monitor = Monitor(window, label_timeout=1, alerts=rules, reference=healthy)
    last_group = len(SHARES) - 1
    for pane in range(windows + 2):
        y, scores, groups = _grouped_rows(random, ROWS_PER_PANE)
        ids = ROWS_PER_PANE * pane + np.arange(ROWS_PER_PANE)
        if pane >= windows:
            scores[groups == last_group] += scores[groups == 0].std()
        monitor.log_predictions(ids, scores, groups=groups, timestamp=pane)
        monitor.log_labels(ids, y)
        monitor.advance(pane + 1)

    false_alarms = {event.name for event in events if event.timestamp <= windows}
    delays = {
        event.timestamp - windows
        for event in events
        if event.name == drift.name and event.group == last_group
    }
    outcomes = {}
    for rule in rules:
        outcomes[f"a false `{type(rule).__name__}` in any group"] = rule.name in false_alarms
    outcomes["a break named by `ScoreDrift` within one pane"] = 1 in delays
    outcomes["a break named by `ScoreDrift` within two"] = 1 in delays or 2 in delays
    return outcomes


def _comparison_view(rows, looks, in_folds):
    """`in_folds` counts the rows as a comparison does once it is past its limit of rows."""
    state, labels = rows._current()
    if in_folds:
        state = state.in_folds(0)
    return WindowView(state, labels, looks, None, None)


def _clustered(random, users, gap):
    """Return a comparison of one model, in which each user has 20 rows, 30% of them positive.

    Half of the scores' variance is the user's.
    """
    y = random.random((users, 20)) < 0.3
    of_user = random.standard_normal((users, 2))
    noise = np.where(y, of_user[:, :1], of_user[:, 1:]) + random.standard_normal(y.shape)
    scores = gap * y + noise / 2**0.5
    rows = ComparisonAccumulator(["model"], folds=FOLDS, thresholds=[GAP / 2])
    return rows.update(y.ravel(), scores.reshape(-1, 1), clusters=np.arange(y.size) // 20)


def clusters_stream(seed, windows, in_folds):
    """Say which alerts fire on windows of 100 users at the limit, and after a drop to 0.65."""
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

    false_alarms = fired(GAP, windows)
    caught = fired(2**0.5 * NormalDist().inv_cdf(0.65), 3)
    outcomes = {}
    for rule in rules:
        outcomes[f"a false alarm of {rule.name}"] = rule.name in false_alarms
    for rule in rules:
        outcomes[f"a drop caught by {rule.name}"] = rule.name in caught
    return outcomes


def _alike_models(random, shape, lead):
    """Give labels, scores and placements of two models whose skill varies from user to user.

    `shape` is (panes, rows of a pane), and each ten rows are one user's. A row's placement is the
    share of its pairs that are in order, if `lead` is 0.
    """
    panes, rows = shape
    y = random.random(shape) < 0.3
    skill = random.normal([GAP + lead, GAP], 0.4, (panes, rows // 10, 2)).repeat(10, axis=1)
    scores = skill * y[..., None] + random.standard_normal((panes, rows, 2))
    positives_spread = 1.16**0.5  # The noise has a variance of 1, and the skill one of 0.16.
    placements = ndtr(np.where(y[..., None], scores, (GAP - scores) / positives_spread))
    return y, scores, placements


def _uneven_models(random, shape, lead):
    """Give what `_alike_models` does, for a challenger that is reversed for 5% of the users.

    It is better for the other users, so that the two models have equal AUCs if `lead` is 0.
    """
    panes, rows = shape
    usual_gap = 1.6
    reversed_gap = -1
    auc = 0.95 * ndtr(usual_gap / 2**0.5) + 0.05 * ndtr(reversed_gap / 2**0.5)
    rival_gap = 2**0.5 * NormalDist().inv_cdf(auc)

    y = random.random(shape) < 0.3
    is_reversed = (random.random((panes, rows // 10)) < 0.05).repeat(10, axis=1)
    noise = random.standard_normal(shape)
    challenger = (np.where(is_reversed, reversed_gap, usual_gap) + lead) * y + noise
    rival = rival_gap * y + noise
    scores = np.stack([challenger, rival], axis=-1)

    above_in_challenger = 0.95 * ndtr(usual_gap - noise) + 0.05 * ndtr(reversed_gap - noise)
    above_in_rival = ndtr(rival_gap - noise)
    if_negative = np.stack([above_in_challenger, above_in_rival], axis=-1)
    return y, scores, np.where(y[..., None], ndtr(scores), if_negative)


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
    """Say whether the alert fires, on windows of 200 users with ten rows each.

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
    """Say whether equal models fire the alert, and for some seeds, whether a real lead does."""
    fires = partial(challenger_fires, np.random.default_rng(seed), models)
    outcomes = {"a false `ChallengerBetter`": fires(windows, looks, in_folds, lead=0.0)}
    if seed < STREAMS_WITH_A_LEAD:
        outcomes["a real lead found within three windows"] = fires(3, 2, in_folds, lead=0.36)
    return outcomes


def _hour_of_scores(random, hour, shift=0.0):
    """Draw an hour's scores. Nights have a quarter of the traffic, and lower scores."""
    if 7 <= hour % 24 < 22:
        return random.normal(shift, size=1000)
    return random.normal(shift - 1, size=250)


def nights_stream(seed, windows):
    """Say whether 14 days have an alarm after the first, and whether a break then fires."""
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


class Design(NamedTuple):
    """A function that plays one stream, and how many streams are played by default."""

    play: Callable
    streams: int


DESIGNS = {
    "groups": Design(groups_stream, streams=100),
    "clusters": Design(partial(clusters_stream, in_folds=False), streams=100),
    "clusters-in-folds": Design(partial(clusters_stream, in_folds=True), streams=100),
    "challenger": Design(
        partial(challenger_stream, models=_alike_models, looks=2, in_folds=False), streams=2000
    ),
    "challenger-uneven": Design(
        partial(challenger_stream, models=_uneven_models, looks=2, in_folds=False), streams=1000
    ),
    "challenger-in-folds": Design(
        partial(challenger_stream, models=_alike_models, looks=40, in_folds=True), streams=2000
    ),
    "nights": Design(nights_stream, streams=24),
}


def shares_of(streams):
    """Yield a row for each outcome, with its share among the streams that tried for it."""
    for title in streams[0]:
        tried = [outcomes[title] for outcomes in streams if title in outcomes]
        yield {"streams with": title, "share": f"{np.mean(tried):.1%}", "of": f"{len(tried):,}"}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--designs", nargs="+", choices=DESIGNS, default=list(DESIGNS))
    parser.add_argument("--streams", type=int, help="for each design, instead of its own number")
    parser.add_argument("--windows", type=int, default=100)
    parser.add_argument("--processes", type=int)
    options = parser.parse_args()
    with multiprocessing.get_context("spawn").Pool(options.processes) as pool:
        for name in options.designs:
            design = DESIGNS[name]
            seeds = range(options.streams or design.streams)
            streams = pool.starmap(design.play, [(seed, options.windows) for seed in seeds])
            print_table(name, shares_of(streams))


if __name__ == "__main__":
    main()
