"""The plots draw the right points, on axes that show them."""

import io
import subprocess
import sys
from datetime import timedelta

import families
import numpy as np
import pytest
from matplotlib.figure import Figure
from monitors import nightly
from sklearn import metrics

import streamauc
from streamauc import BinaryAccumulator, ConfusionMatrix, MulticlassAccumulator, plot

CURVES = [plot.roc, plot.precision_recall, plot.threshold_metrics, plot.score_distribution]
LABELS = [0, 1, 0, 1]
SCORES = [0.2, 0.3, 0.6, 0.9]


@pytest.fixture
def ax():
    return Figure().subplots()


@pytest.fixture
def acc():
    return BinaryAccumulator().update(LABELS, SCORES)


@pytest.fixture(scope="module")
def monitor_and_days():
    return nightly()


def accumulator_of(family):
    return BinaryAccumulator().update(*families.draw(family, 20_000))


def render(ax):
    ax.figure.savefig(io.BytesIO(), format="svg")


def legend(ax):
    render(ax)
    return [text.get_text() for text in ax.get_legend().get_texts()]


def test_roc_draws_the_curve_and_one_diagonal_however_many_models_share_it(ax, acc):
    assert plot.roc(acc, ax=ax, label="old", color="red") is ax
    plot.roc({"new": acc}, ax=ax)
    diagonal, first, _ = ax.lines
    assert diagonal.get_xydata().tolist() == [[0, 0], [1, 1]]
    fpr, tpr, _ = metrics.roc_curve(LABELS, SCORES, drop_intermediate=False)
    assert np.array_equal(first.get_xydata().T, [fpr, tpr])
    assert legend(ax) == ["old: AUC 0.750", "new: AUC 0.750"]


def test_the_area_under_the_drawn_steps_is_the_average_precision(ax):
    acc = accumulator_of("balanced")
    x, y = plot.precision_recall(acc, ax=ax).lines[0].get_path().vertices.T
    assert -(np.diff(x) * y[1:]).sum() == pytest.approx(acc.average_precision())


def test_the_precision_axis_zooms_in_only_if_every_curve_is_low(ax, acc):
    rare = BinaryAccumulator().update(np.arange(1000) % 50 == 0, np.arange(1000))
    assert plot.precision_recall(rare, ax=ax).get_ylim()[1] < 0.05
    assert plot.precision_recall(acc, ax=ax).get_ylim()[1] > 1


def test_threshold_metrics_draws_the_rates(ax, acc):
    (line,) = plot.threshold_metrics(acc, metrics="recall", ax=ax).lines
    assert line.get_xydata().tolist() == [[0.2, 1], [0.3, 1], [0.6, 0.5], [0.9, 0.5]]


@pytest.mark.parametrize(
    ("family", "scale"),
    [("balanced", "linear"), ("logits", "linear"), ("ctr", "log"), ("overconfident", "logit")],
)
def test_skewed_scores_get_a_scale_that_spreads_them(ax, family, scale):
    plot.score_distribution(accumulator_of(family), ax=ax)
    assert ax.get_xscale() == scale
    assert len(ax.lines) == 2
    for line in ax.lines:
        assert line.get_ydata()[:-1].sum() == pytest.approx(1)
        assert line.get_ydata().max() < 0.25


def test_a_second_plot_of_scores_keeps_the_scale_and_the_range_of_the_first(ax, acc):
    left, _ = plot.score_distribution(accumulator_of("ctr"), ax=ax).get_xlim()
    plot.score_distribution(acc, ax=ax)
    assert ax.get_xscale() == "log"
    assert ax.get_xlim() == (left, 0.9)


def test_calibration_zooms_in_on_rare_events(ax):
    plot.calibration(accumulator_of("ctr"), ax=ax)
    assert len(ax.lines[0].get_xdata()) == 10
    assert ax.get_xlim()[1] < 0.05


@pytest.mark.parametrize("draw", [*CURVES, plot.calibration])
def test_classes_share_an_axis_and_their_names_stay_text(ax, draw):
    names = ["_hidden", r"$\oops$", "c"]
    acc = MulticlassAccumulator(names).update(names, np.eye(3) * 0.7 + 0.1)
    shown = {text.split(":")[0].strip() for text in legend(draw(acc, ax=ax))}
    assert shown == {"_hidden", r"\$\oops\$", "c"}


@pytest.mark.filterwarnings("ignore::streamauc.UndefinedMetricWarning")
@pytest.mark.parametrize("draw", CURVES)
@pytest.mark.parametrize(
    "rows", [([], []), ([0], [0.5]), ([0, 1], [0, 0]), ([0, 1, 1], [-np.inf, 1e308, np.inf])]
)
def test_degenerate_input_still_gives_a_picture(ax, draw, rows):
    render(draw(BinaryAccumulator().update(*rows), ax=ax))
    assert np.isfinite([ax.get_xlim(), ax.get_ylim()]).all()


def test_a_confusion_matrix_shows_its_counts_and_its_classes(ax):
    plot.confusion_matrix(ConfusionMatrix().update(list("AAB"), list("ABB")), ax=ax)
    assert [text.get_text() for text in ax.texts] == ["1", "1", "0", "1"]
    assert [text.get_text() for text in ax.get_yticklabels()] == ["A", "B"]


def test_one_thresholds_confusion_is_drawn_as_a_matrix(ax, acc):
    plot.confusion_matrix(acc.confusion(0.25), normalize="true", ax=ax)
    assert ax.images[0].get_array().tolist() == [[0.5, 0.5], [0, 1]]
    assert [text.get_text() for text in ax.texts] == ["0.50", "0.50", "0.00", "1.00"]


def test_a_matrix_of_many_classes_has_no_values_and_fewer_names(ax):
    plot.confusion_matrix(MulticlassAccumulator(99).update(range(99), np.eye(99)), ax=ax)
    assert np.array_equal(ax.images[0].get_array(), np.eye(99))
    assert len(ax.texts) == 0
    assert len(ax.get_xticks()) == 33


def test_what_cannot_be_drawn_is_refused(ax):
    with pytest.raises(ValueError, match="choose some"):
        plot.roc(MulticlassAccumulator(1000), ax=ax)
    with pytest.raises(TypeError, match="cannot plot a list"):
        plot.roc([0, 1], ax=ax)
    with pytest.raises(TypeError, match=r"acc\.confusion\(threshold\)"):
        plot.confusion_matrix(BinaryAccumulator(), ax=ax)
    assert not hasattr(streamauc, "plots")


def test_without_matplotlib_the_error_names_the_extra():
    script = "import sys; sys.modules['matplotlib'] = None; import streamauc; streamauc.plot"
    run = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert 'pip install ".[plot]"' in run.stderr


def test_det_draws_scikit_learns_points_on_normal_axes(ax):
    y, scores = families.draw("logits", 2000)
    acc = BinaryAccumulator().update(y, scores)
    curve, dot = plot.det({"ours": acc}, ax=ax).lines
    drawn = set(map(tuple, curve.get_xydata().round(12)))
    fpr, fnr, _ = metrics.det_curve(y, scores)
    assert drawn >= set(zip(fpr.round(12), fnr.round(12), strict=True))
    assert dot.get_xydata().tolist() == [[acc.eer()] * 2]
    assert ax.xaxis.get_transform().transform([0.5, 0.975]) == pytest.approx([0, 1.96], abs=1e-3)
    assert legend(ax) == [f"ours: EER {acc.eer():.2%}"]


def test_gains_and_lift_are_drawn_at_each_share_flagged(ax, acc):
    found = plot.gains(acc, bins=4, ax=ax).lines[1].get_xydata().tolist()
    assert found == [[0, 0], [0.25, 0.5], [0.5, 0.5], [0.75, 1], [1, 1]]
    lift = plot.gains(acc, bins=4, lift=True, ax=Figure().subplots()).lines[1]
    assert lift.get_ydata() == pytest.approx([2, 1, 4 / 3, 1])


def test_differences_are_drawn_with_their_intervals(ax):
    y, scores = families.draw("logits", 2000)
    acc = streamauc.ComparisonAccumulator(["a", "$b", "c"])
    acc.update(y, {"a": scores, "$b": scores + y, "c": scores.round()})
    render(plot.differences(acc, baseline="c", ax=ax))
    expected = [acc.difference(name, "c") for name in ("a", "$b")]
    assert ax.lines[1].get_xdata().tolist() == [difference.value for difference in expected]
    bars = [tuple(bar[:, 0]) for bar in ax.collections[0].get_segments()]
    assert bars == [(difference.lower, difference.upper) for difference in expected]
    assert len(legend(plot.roc(acc, ax=Figure().subplots()))) == 3
    with pytest.raises(TypeError, match="several models"):
        plot.differences(acc["a"], ax=ax)


def test_a_monitors_history_pools_its_groups_and_dots_what_is_provisional(ax, monitor_and_days):
    monitor, days = monitor_and_days
    ready, provisional = (line.get_ydata()[::2] for line in plot.history(monitor, ax=ax).lines)
    pooled = [metrics.roc_auc_score(day.y, day.scores) for day in days[:8]]
    assert ready[np.isfinite(ready)] == pytest.approx(pooled)
    assert np.flatnonzero(np.isfinite(provisional)).tolist() == [len(ready) - 1]
    assert legend(ax) == ["AUC, with its 95% interval", "Provisional"]
    assert ax.get_ylabel() == "AUC"


@pytest.mark.parametrize("bare", [False, True])
def test_the_history_of_one_group(ax, monitor_and_days, bare):
    monitor, days = monitor_and_days
    source = monitor.window if bare else monitor
    drawn = plot.history(source, group="canary", ax=ax).lines[0].get_ydata()[::2]
    assert drawn[np.isfinite(drawn)] == pytest.approx([day.auc_of("canary") for day in days[:8]])
    assert legend(ax)[0] == "AUC of canary, with its 95% interval"
    with pytest.raises(KeyError, match="typo"):
        plot.history(source, group="typo", ax=ax)


@pytest.mark.parametrize("bare", [False, True])
def test_a_history_of_means_over_groups_says_so(ax, monitor_and_days, bare):
    monitor, days = monitor_and_days
    if bare:
        plot.history(monitor.window, ax=ax)
    else:
        plot.history(monitor, metric="gauc", ax=ax)
    drawn = ax.lines[0].get_ydata()[::2]
    assert drawn[np.isfinite(drawn)] == pytest.approx([day.mean_auc() for day in days[:8]])
    assert ax.get_ylabel() == "Mean AUC of groups"


def test_the_band_of_a_history_is_the_confidence_interval(ax):
    columns = {
        "time": np.array(["2025-01-01"], "datetime64[s]"),
        "auc": [0.7],
        "ci_lower": [0.6],
        "ci_upper": [0.8],
    }
    (band,) = plot.history(columns, step=timedelta(days=1), ax=ax).collections
    assert set(band.get_paths()[0].vertices[:, 1]) == {0.6, 0.8}


def test_a_histogram_has_each_score_in_its_bin(ax, acc):
    positives, negatives = plot.score_distribution(acc, bins=3, scale="linear", ax=ax).lines
    assert positives.get_ydata()[:-1].tolist() == [0.5, 0, 0.5]
    assert negatives.get_ydata()[:-1].tolist() == [0.5, 0.5, 0]


@pytest.mark.parametrize(
    ("draw", "query"), [(plot.roc, "roc_band"), (plot.precision_recall, "pr_band")]
)
def test_a_curve_is_drawn_in_its_band_unless_there_is_no_level(ax, draw, query):
    acc = accumulator_of("balanced")
    assert not draw(acc, ax=ax, level=None).collections
    (shaded,) = draw(acc, ax=ax, level=0.8).collections
    band = getattr(acc, query)(0.8)
    corners = set(map(tuple, shaded.get_paths()[0].vertices))
    for end in ("lower", "upper"):
        assert set(zip(band["x"], band[end], strict=True)) <= corners


def test_differences_can_be_those_of_a_rate_at_a_threshold(ax):
    y, scores = families.draw("balanced", 2000)
    acc = streamauc.ComparisonAccumulator(["old", "new"])
    acc.update(y, {"old": scores, "new": scores + y / 10})
    plot.differences(acc, metric="recall", threshold=0.5, ax=ax)
    recalls = [metrics.recall_score(y, scores + lift >= 0.5) for lift in (0, y / 10)]
    assert ax.lines[-1].get_xdata() == pytest.approx(np.diff(recalls))


def test_a_compared_models_history_has_its_band(ax):
    y, scores = families.draw("balanced", 200)
    window = streamauc.TimeWindow(10, 10, of=streamauc.ComparisonAccumulator(["old", "new"]))
    window.update(y, {"old": scores, "new": scores + y / 10}, timestamp=0)
    (shaded,) = plot.history(window, metric="auc/new", ax=ax).collections
    interval = window.interval(model="new")
    assert set(shaded.get_paths()[0].vertices[:, 1]) == {interval.lower, interval.upper}
