"""Check the report's verdicts against a known truth, by seeded simulation, and time a large report.

A negative's score is standard normal, and a positive's is shifted up as far as its AUC needs.
Each simulation goes from accumulators to verdicts as the command does, but renders nothing.
"""

import subprocess
import sys
import tempfile
import warnings
from statistics import NormalDist
from typing import NamedTuple

import numpy as np
import pandas as pd
from harness import Experiment, option_parser, race, run_experiments

from streamauc import BinaryAccumulator, ComparisonAccumulator, GroupedAccumulator, TimeWindow
from streamauc._cli.periods import Periods
from streamauc._cli.results import breakdowns, history
from streamauc._cli.results.judging import FALSE_MARKS, Judge
from streamauc._cli.results.models import Comparisons, ModelAccumulators
from streamauc._cli.results.window_histories import WindowHistories

HOUR = 3600
DAY = 24 * HOUR
JUDGE = Judge(FALSE_MARKS)


def scores_for(labels, aucs, random):
    """Draw scores whose true AUCs are as given. `aucs` is one number, or one for each row."""
    distinct, places = np.unique(aucs, return_inverse=True)
    shifts = np.array([NormalDist().inv_cdf(auc) for auc in distinct]) * 2**0.5
    return random.normal(labels * shifts[places])


class Segments(NamedTuple):
    """Groups or periods that all have the same true AUC."""

    count: int
    rows: int
    prevalence: float = 0.5
    auc: float = 0.8
    #: Whether their sizes are log-normal around `rows`, and spread by a factor of 4.
    is_unequal: bool = False
    is_weighted: bool = False

    def __str__(self):
        size = f"about {self.rows:,}, very unequal" if self.is_unequal else f"{self.rows:,}"
        text = f"{self.count:,} of {size}, {self.prevalence:.0%} positive, AUC {self.auc}"
        return text + (", weights" if self.is_weighted else "")

    def draw(self, random):
        """Return each row's segment, label, score and weight."""
        sizes = np.full(self.count, self.rows)
        if self.is_unequal:
            sizes = np.ceil(sizes * 4 ** random.normal(size=self.count)).astype(int)
        keys = np.repeat(np.arange(self.count), sizes)
        labels = random.random(len(keys)) < self.prevalence
        weights = random.lognormal(size=len(keys)) if self.is_weighted else None
        return keys, labels, scores_for(labels, self.auc, random), weights

    def counted(self, random):
        """Return an accumulator with a group for each segment."""
        keys, *columns = self.draw(random)
        return GroupedAccumulator().update(*columns, groups=keys)


def has_false_group(design, random):
    """Say whether any of the like groups is marked."""
    groups = breakdowns.by_group("model", design.counted(random), None, JUDGE)
    return any(group.stands_out for group in groups.segments)


def has_false_period(design, random):
    """Say whether any of the like periods is marked, singly or in a stretch."""
    periods = design.counted(random)
    model = ModelAccumulators("model", None, periods=periods, every=Periods.of("1h", None))
    return any(period.stands_out for period in history.by_time(model, None, JUDGE).segments)


def names_weak_group(others, random):
    """Say whether a group of 2,000 balanced rows, 0.15 under the others, is marked as weak."""
    labels = random.random(2000) < 0.5
    scores = scores_for(labels, others.auc - 0.15, random)
    grouped = others.counted(random).update(labels, scores, groups=-1)
    return breakdowns.by_group("model", grouped, None, JUDGE).segments[0].stands_out == "lower"


class Week(NamedTuple):
    """A week of balanced rows, in which the AUC drops by 0.1 for good at a random time."""

    #: The length of a period, in seconds.
    step: int
    rows_a_day: int = 2000
    auc: float = 0.8
    is_window: bool = True
    is_weighted: bool = False

    def __str__(self):
        periods = "panes" if self.is_window else "periods"
        text = (
            f"{self.rows_a_day:,} rows a day, {periods} of {self.step / HOUR:.2g} h, AUC {self.auc}"
        )
        return text + (", weights" if self.is_weighted else "")

    def counted(self, times, *columns):
        """Return the rows as `show` has those of a window, or as `report --time` has them."""
        if self.is_window:
            window = TimeWindow(7 * DAY, self.step).update(*columns, timestamp=times)
            return ModelAccumulators("model", window, histories=WindowHistories(window, None, None))
        every = Periods.of(f"{self.step}s", None)
        periods = GroupedAccumulator().update(*columns, groups=every.numbers(times))
        return ModelAccumulators("model", BinaryAccumulator(), periods=periods, every=every)


def dates_the_drop(week, random):
    """Say whether the only stretch is "weaker from" a time within half a day of the drop."""
    times = np.sort(random.uniform(0, 7 * DAY, 7 * week.rows_a_day))
    drop = random.uniform(DAY, 6 * DAY)
    labels = random.random(len(times)) < 0.5
    scores = scores_for(labels, week.auc - 0.1 * (times >= drop), random)
    weights = random.lognormal(0, 0.5, len(times)) if week.is_weighted else None
    found = history.by_time(week.counted(times, labels, scores, weights), None, JUDGE).stretches
    if len(found) != 1 or found[0].direction != "lower" or found[0].end or not found[0].start:
        return False
    start = pd.Timestamp(found[0].start).timestamp()
    if found[0].starts_midway:
        start += week.step / 2
    return abs(start - drop) <= DAY / 2


class Models(NamedTuple):
    """Models that have the same true AUC, and half of whose noise is shared."""

    count: int
    rows: int
    prevalence: float = 0.5

    def __str__(self):
        return f"{self.count:,} models, {self.rows:,} rows, {self.prevalence:.0%} positive"


def has_false_winner(design, random):
    """Say whether the best of the like models is called better than any other."""
    labels = random.random(design.rows) < design.prevalence
    shared = scores_for(labels, 0.9, random)
    scores = shared[:, None] + random.normal(size=(design.rows, design.count))
    comparison = ComparisonAccumulator(design.count).update(labels, scores)
    best = max(comparison, key=lambda model: comparison[model].auc())
    return any(
        difference.metric == "auc" and best in (difference.a, difference.b)
        for difference in Comparisons(comparison, clustered=False).differences(best)
        if difference.is_beyond_noise
    )


def share_of(check, design, samples):
    """Return the share of so many seeded samples for which a check says yes."""
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", UserWarning)
        return np.mean([check(design, np.random.default_rng(seed)) for seed in range(samples)])


#: Each design, with its number of samples.
LIKE_SEGMENTS = {
    Segments(3, 2000): 2000,
    Segments(3, 300, 0.1, is_unequal=True): 1000,
    Segments(30, 200, 0.1, auc=0.95): 1000,
    Segments(30, 200, is_unequal=True, is_weighted=True): 500,
    Segments(300, 500, 0.05, is_unequal=True): 200,
    Segments(3000, 100, auc=0.6): 200,
    Segments(3000, 30, 0.3, is_unequal=True): 200,
}
OTHER_GROUPS = {
    Segments(2, 2000): 500,
    Segments(30, 12): 500,
    Segments(300, 100, auc=0.65, is_unequal=True): 200,
    Segments(2999, 30, 0.05): 100,
    Segments(2999, 100, auc=0.95): 100,
    Segments(2999, 1): 100,
}
WEEKS = {
    Week(HOUR): 300,
    Week(HOUR, auc=0.65): 300,
    Week(HOUR, is_weighted=True): 300,
    Week(300): 100,
    Week(HOUR, is_window=False): 500,
    Week(DAY, is_window=False): 1000,
    Week(HOUR, rows_a_day=300): 300,
}
LIKE_MODELS = {
    Models(2, 1000): 10_000,
    Models(3, 1000): 5000,
    Models(12, 1000, 0.1): 200,
    Models(100, 300): 50,
}


def simulation(check, designs):
    """Return an experiment's function, which runs a check on each design."""

    def measure(options):
        for design, samples in designs.items():
            samples = max(round(samples * options.scale), 1)
            yield {
                "design": design,
                "reports": samples,
                "share": f"{share_of(check, design, samples):.1%}",
            }

    return measure


def speed(options):
    """Time the whole command on five models, without groups and periods and with 8,650 of them."""
    random = np.random.default_rng(0)
    rows = max(round(500_000 * options.scale), 100)
    labels = random.random(rows) < 0.3
    frame = pd.DataFrame({f"m{number}": scores_for(labels, 0.8, random) for number in range(5)})
    frame["label"] = labels
    frame["group"] = random.integers(0, 4325, rows)
    frame["time"] = pd.Timestamp("2026-01-01") + pd.to_timedelta(
        random.integers(0, 4325, rows), "h"
    )

    with tempfile.TemporaryDirectory() as folder:
        frame.to_parquet(f"{folder}/rows.parquet")
        command = [sys.executable, "-m", "streamauc", "report", "rows.parquet", "--score", "m*"]
        segments = ["--by", "group", "--time", "time", "--every", "1h"]

        def run(*flags):
            return lambda: subprocess.run(
                [*command, *flags], cwd=folder, check=True, capture_output=True
            )

        contenders = {
            "no segments": run(),
            "4,325 groups and 4,325 periods": run(*segments),
            "those, and a page": run(*segments, "--html", "page.html"),
        }
        for name, seconds in race(contenders, options.rounds).items():
            yield {"report": name, "time": f"{seconds:.1f} s"}


EXPERIMENTS = {
    "groups": Experiment("Like groups: any is marked", simulation(has_false_group, LIKE_SEGMENTS)),
    "periods": Experiment(
        "Like periods: any is marked", simulation(has_false_period, LIKE_SEGMENTS)
    ),
    "models": Experiment("Like models: any wins", simulation(has_false_winner, LIKE_MODELS)),
    "weak": Experiment(
        "A weak group is named, among these", simulation(names_weak_group, OTHER_GROUPS)
    ),
    "drop": Experiment("A drop is dated to half a day", simulation(dates_the_drop, WEEKS)),
    "speed": Experiment("Five models on 500,000 rows", speed),
}

if __name__ == "__main__":
    run_experiments(EXPERIMENTS, option_parser(__doc__, rounds=3, tables=EXPERIMENTS).parse_args())
