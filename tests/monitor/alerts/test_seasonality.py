"""Alerts on scores whose days, nights and weekends differ."""

import json

import numpy as np
import pytest
from monitors import quick_and_slow

import streamauc
from streamauc import BinaryAccumulator, GroupedAccumulator, Monitor, ScoreAccumulator, TimeWindow
from streamauc._monitor.alerts.base import WindowView
from streamauc._monitor.alerts.states import AlertStates
from streamauc.alerts import ExpectedAucBelow, ScoreDrift

pytestmark = pytest.mark.filterwarnings("error")
HOUR = 3600 * 10**6
#: Hours are counted from this Monday's start.
MONDAY = 4 * 24


def is_night(hour):
    return not 7 <= hour % 24 < 22


def nights(hour):
    """Give the scores' mean, and the rows in an hour."""
    return (-1.0, 300) if is_night(hour) else (0.0, 600)


def flat(hour):
    return 0.0, 500


def weekends(hour):
    mean, rows = nights(hour)
    return (mean - 0.6, rows) if hour // 24 % 7 >= 5 else (mean, rows)


def shifted(shape, shift, when=None):
    """Give a shape whose mean has moved: in the hours that `when` picks, or in all."""

    def changed(hour):
        mean, rows = shape(hour)
        if when is None or when(hour):
            mean += shift
        return mean, rows

    return changed


class Stream:
    """An alert that is shown each pane, and saved after each."""

    def __init__(self, healthy, rule=None, step=1.0):
        self.random = np.random.default_rng(0)
        self.step = step
        self.hour = 0.0
        self.reference = self.reference_of(healthy)._state()
        self.states = AlertStates.of([rule or ScoreDrift()], {})
        self.panes = []
        #: The hours at which it has begun to fire, and at which it has recovered.
        self.fired = []
        self.recovered = []

    def reference_of(self, healthy):
        return ScoreAccumulator(max_buckets=4096).update(self.scores(healthy, 0, 168))

    def scores(self, shape, start, end):
        part = min(end - start, 1)
        hours = map(shape, np.arange(start, end, part))
        return np.concatenate([self.random.normal(mean, size=int(n * part)) for mean, n in hours])

    def newest(self, count):
        return ScoreAccumulator().update(np.concatenate(self.panes[-count:]))._state()

    def check(self):
        end = round((MONDAY + self.hour) * HOUR)
        view = WindowView(None, None, 24, self.newest, self.reference, round(self.step * HOUR), end)
        after = self.states.after_scores(view, end)
        for event in after.unannounced:
            if event.state == "firing":
                self.fired.append(self.hour)
            else:
                self.recovered.append(self.hour)
        self.states = AlertStates.decode(json.loads(json.dumps(after.encode(), allow_nan=False)))

    def run(self, shape, until):
        while self.hour < until:
            self.panes.append(self.scores(shape, self.hour, self.hour + self.step))
            self.hour += self.step
            self.check()
        return self

    def is_quiet_after(self, hour):
        return max(self.fired, default=0) <= hour and len(self.fired) == len(self.recovered)


def test_nights_raise_no_alarm_after_the_first_day_and_a_break_is_named_at_any_hour():
    stream = Stream(nights).run(nights, 14 * 24)
    assert stream.fired
    assert stream.is_quiet_after(24)
    assert len(json.dumps(stream.states.encode())) < 3000
    # Each is as large as the gap between day and night, and makes one look like the other.
    for hour, shift in [(2, 1), (12, -1), (22, 1), (31, -1), (36, 1), (47, -1)]:
        start = 14 * 24 + hour
        stream.run(nights, start)
        stream.run(shifted(nights, shift), start + 2)
        assert stream.fired[-1] in (start + 1, start + 2)
        stream.run(nights, start + 3)
        assert stream.recovered[-1] == start + 3


@pytest.mark.parametrize("healthy", [nights, flat])
@pytest.mark.parametrize("start", quick_and_slow([30], [0, 22, 165]))
def test_a_break_fires_for_as_long_as_it_lasts(healthy, start):
    stream = Stream(healthy).run(healthy, start)
    stream.run(shifted(healthy, -1), start + 60)
    assert stream.fired[-1] <= start + 2
    assert len(stream.recovered) == len(stream.fired) - 1
    stream.run(healthy, start + 60 + 26)
    assert stream.is_quiet_after(start + 60 + 24)


@pytest.mark.slow
def test_a_break_in_a_few_hours_of_each_night_never_becomes_usual():
    broken = shifted(nights, 1, lambda hour: hour > 48 and 1 <= hour % 24 < 4)
    stream = Stream(nights).run(broken, 10 * 24)
    assert [hour for hour in stream.fired if hour > 24] == [24 * day + 2 for day in range(2, 10)]


def test_a_slow_drift_never_becomes_usual():
    def drifting(hour):
        mean, rows = nights(hour)
        return mean + hour / 800, rows

    stream = Stream(nights, step=3).run(drifting, 21 * 24)
    assert stream.states.states == {"score_drift": "firing"}


@pytest.mark.slow
def test_a_short_break_on_the_first_day_is_not_expected_on_the_next():
    stream = Stream(flat).run(shifted(flat, 1, lambda hour: 10 <= hour < 13), 9 * 24)
    assert (stream.fired, stream.recovered) == ([11], [14])


def test_weekends_are_usual_only_at_the_weekend():
    stream = Stream(weekends, step=2).run(weekends, 15 * 24 + 10)
    assert stream.is_quiet_after(24)
    stream.run(shifted(weekends, -0.6), 15 * 24 + 12)
    assert stream.fired[-1] == 15 * 24 + 12


def test_the_clocks_may_change():
    stream = Stream(nights).run(nights, 48).run(lambda hour: nights(hour + 1), 96)
    assert stream.is_quiet_after(24)


@pytest.mark.parametrize(
    ("step", "panes"),
    [pytest.param(0.25, 1, marks=pytest.mark.slow), (1.5, 1), (6, 1), (24, 1), (1, 3)],
)
def test_other_lengths_of_pane(step, panes):
    stream = Stream(nights, ScoreDrift(panes=panes), step).run(nights, 60)
    assert stream.is_quiet_after(24)
    start = stream.hour
    stream.run(shifted(nights, 1), start + 2 * step)
    assert stream.fired[-1] > start


def test_a_second_check_of_a_pane_changes_nothing():
    stream = Stream(nights, step=0.5).run(nights, 30)
    before = stream.states.encode()
    stream.check()
    assert stream.states.encode() == before


def test_what_is_learned_goes_by_the_alerts_name():
    stream = Stream(nights).run(nights, 30)
    assert "rhythms" not in stream.states.handed_to([ScoreDrift(name="other")]).encode()
    stream.states = stream.states.handed_to([ScoreDrift(0.12)])
    assert stream.run(nights, 60).is_quiet_after(24)


@pytest.mark.parametrize(
    ("text", "cause"),
    [("not base64!", "base64"), ("AAAA", "cannot be read"), ("eJxjYGBgAAAABAAB", "reshape")],
)
def test_damaged_hours_are_refused(text, cause):
    tree = Stream(nights).run(nights, 2).states.encode()
    ((_, saved),) = tree["rhythms"]["score_drift"]
    saved["recent"] = text
    with pytest.raises(ValueError, match=cause):
        AlertStates.decode(tree)


class NarrowNights(Stream):
    """The scores are logits. A shape gives their spread, which is what their AUC depends on."""

    def reference_of(self, healthy):
        logits = self.scores(healthy, 0, 168)
        return BinaryAccumulator().update(self.random.logistic(size=len(logits)) < logits, logits)

    def scores(self, shape, start, end):
        return np.concatenate(
            [self.random.normal(0, shape(hour), 800) for hour in np.arange(start, end)]
        )


def test_an_expected_auc_that_is_low_each_night_is_usual_and_one_that_is_low_by_day_is_not():
    def spread(hour):
        return 0.7 if is_night(hour) else 2.0

    stream = NarrowNights(spread, ExpectedAucBelow(0.76)).run(spread, 84)
    assert stream.fired
    assert stream.is_quiet_after(24)
    assert stream.run(lambda _: 0.7, 85).fired[-1] == 85


def test_an_expected_auc_that_is_always_low_never_becomes_usual():
    stream = NarrowNights(lambda _: 1.5, ExpectedAucBelow(0.8)).run(lambda _: 1.0, 60)
    assert (stream.fired, stream.recovered) == ([1], [])


@pytest.mark.slow
def test_each_group_has_its_own_nights_and_a_restart_keeps_them():
    random = np.random.default_rng(0)

    def pane(hour, shift=0.0):
        means = [nights(hour)[0], nights(hour + 12)[0] + shift]
        return random.normal(np.repeat(means, 300)), np.repeat(["east", "west"], 300)

    reference = GroupedAccumulator(of=ScoreAccumulator())
    for hour in range(168):
        scores, groups = pane(hour)
        reference.update(scores, groups=groups)
    events = []
    rules = [ScoreDrift(per_group=True, on_fire=events.append)]
    window = TimeWindow(4 * 3600, 3600, of=GroupedAccumulator())
    monitor = Monitor(window, label_timeout=3600, reference=reference, alerts=rules)
    for hour in range(64):
        if hour == 30:
            monitor = streamauc.from_bytes(monitor.to_bytes())
            monitor.alerts = rules
        scores, groups = pane(hour, shift=1.0 if hour >= 62 else 0.0)
        ids = 600 * hour + np.arange(600)
        monitor.log_predictions(ids, scores, groups=groups, timestamp=3600 * hour)
        monitor.advance(3600 * (hour + 1))
    assert monitor.firing_groups == {"score_drift_per_group": ["west"]}
    later = [(event.group, event.timestamp / 3600) for event in events if event.timestamp > 86_400]
    assert later == [("west", 63)]
